//! The size of an EC2 instance type, as far as its name tells it.

pub(super) struct InstanceType {
    pub(super) cpus: i64,
    pub(super) memory_mib: i64,
    pub(super) gpus: i64,
    pub(super) arm: bool,
}

impl InstanceType {
    /// `None` for a family or size that follows no rule known here.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        let (family, size) = name.split_once('.')?;
        let (series, rest) = family.split_at(family.find(|letter: char| letter.is_ascii_digit())?);
        let (generation, options) = rest.split_at(1);
        let cpus = match size {
            "nano" | "micro" | "small" | "medium" => 1,
            "large" => 2,
            "xlarge" => 4,
            _ => 4 * i64::from(size.strip_suffix("xlarge")?.parse::<u8>().ok().filter(|times| *times > 0)?),
        };
        let arm = options.starts_with('g');
        if series == "t" {
            let memory_mib = 512
                << ["nano", "micro", "small", "medium", "large", "xlarge", "2xlarge"]
                    .iter()
                    .position(|it| *it == size)?;
            let cpus = if generation == "2" && memory_mib < 4096 { 1 } else { cpus.max(2) };
            return Some(Self { cpus, memory_mib, gpus: 0, arm });
        }
        let gpus_of_g = match cpus {
            48 | 96 => 4,
            192 => 8,
            _ => 1,
        };
        let (mib_per_cpu, gpus) = match (series, generation, options) {
            ("c", "3" | "4", _) => (1920, 0),
            ("c", "5", "n") => (2688, 0),
            ("c", ..) | ("a", "1", _) => (2048, 0),
            ("m", "3", _) => (3840, 0),
            ("m", ..) => (4096, 0),
            ("r", "3" | "4", _) | ("i", "3", "") => (7808, 0),
            ("r" | "i", ..) => (8192, 0),
            ("g", "6", "e") => (8192, gpus_of_g),
            ("g", "4", "dn") | ("g", "5" | "6", "") => (4096, gpus_of_g),
            ("p", "3", "") => (7808, cpus / 8),
            _ => return None,
        };
        Some(Self { cpus, memory_mib: cpus * mib_per_cpu, gpus, arm: arm || series == "a" })
    }
}
