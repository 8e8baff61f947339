//! The shape of an EC2 instance type, as far as its name tells it.
//!
//! AWS names a type by its series, generation, options and size, and sizes most families by the same few rules. A
//! family that follows none of the rules here is unknown, and is never guessed at.

use super::{InstanceShape, Network};
use crate::{Str, format_str};

/// The sizes of a burstable `t` instance. The first has 512 MiB, and each has twice the memory of the one before.
const BURSTABLE_SIZES: [&str; 7] = ["nano", "micro", "small", "medium", "large", "xlarge", "2xlarge"];
/// No later generation is known to follow the rules here.
const LATEST_GENERATION: u32 = 9;

/// Works out the shape from a name such as `m5.large`. Returns `None` for a name that follows no rule known here.
pub fn shape_of(instance_type: &str) -> Option<InstanceShape> {
    let (family, size) = instance_type.split_once('.')?;
    let family = Family::parse(family)?;
    if family.series == "t" {
        return family.burstable_shape(size);
    }
    let cpus = family.cpus(size)?;
    Some(InstanceShape {
        cpus,
        memory_mib: family.memory_mib(cpus)?,
        gpus: family.gpus(cpus),
        is_arm: family.is_arm(),
        is_nitro: family.is_nitro(),
        network: family.network(cpus),
    })
}

/// The families that stand for all of EC2 in a pool that names none: the general, compute and memory series in
/// recent generations and for each maker of processors, and one or two of each other series that has a rule here.
pub fn usual_families() -> Vec<Str> {
    let mut families = Vec::new();
    for generation in ["5", "5a", "6i", "6a", "6g", "7i", "7a", "7g", "8i", "8g"] {
        families.extend(["c", "m", "r"].map(|series| format_str!("{series}{generation}")));
    }
    families.extend(["t3", "t3a", "t4g", "g4dn", "g5", "g5g", "g6", "g6e", "p4d", "p5", "i4i", "x2idn"].map(Str::from));
    families
}

/// The types that a family such as `m6i` has, as far as its sizes follow the usual steps.
pub fn types_of(family: &str) -> Vec<Str> {
    let Some(parsed) = Family::parse(family) else { return Vec::new() };
    if parsed.series == "t" {
        return BURSTABLE_SIZES.iter().map(|size| format_str!("{family}.{size}")).collect();
    }
    let size = |cpus: i64| match cpus {
        1 => format_str!("{family}.medium"),
        2 => format_str!("{family}.large"),
        4 => format_str!("{family}.xlarge"),
        _ => format_str!("{family}.{}xlarge", cpus / 4),
    };
    let is_flex = family.ends_with("-flex");
    let steps = [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 384].into_iter();
    steps.filter(|cpus| parsed.has_size(*cpus) && (!is_flex || *cpus <= 64)).map(size).collect()
}

impl Network {
    const fn new(interfaces: i64, addresses: i64) -> Self {
        Self { interfaces, addresses }
    }

    /// Returns the limits that most families give to a size with this many CPUs.
    pub(super) fn usual(cpus: i64) -> Self {
        match cpus {
            ..2 => Self::new(2, 4),
            2..4 => Self::new(3, 10),
            4..16 => Self::new(4, 15),
            16..64 => Self::new(8, 30),
            64.. => Self::new(15, 50),
        }
    }

    /// Returns the higher limits that came with Intel's eighth generation and Graviton's ninth.
    fn raised(cpus: i64, is_arm: bool) -> Self {
        match cpus {
            ..2 => Self::new(2, 20),
            2..4 => Self::new(3, 20),
            4..16 => Self::new(4, 30),
            16..32 => Self::new(8, 50),
            32..48 => Self::new(10, 50),
            48..64 => Self::new(12, 50),
            64..96 => Self::new(16, 64),
            96 if !is_arm => Self::new(16, 64),
            96.. => Self::new(24, 64),
        }
    }

    /// Returns the limits of AMD's eighth generation.
    fn raised_for_amd(cpus: i64) -> Self {
        match cpus {
            ..2 => Self::new(2, 4),
            2..4 => Self::new(3, 20),
            4..8 => Self::new(4, 20),
            8..16 => Self::new(4, 40),
            16..32 => Self::new(8, 40),
            32..48 => Self::new(10, 40),
            48..64 => Self::new(12, 64),
            64..192 => Self::new(16, 64),
            192.. => Self::new(24, 64),
        }
    }
}

/// The part of a name before its dot. In `g4dn`, the series is `g`, the generation is 4 and the options are `dn`.
#[derive(Clone, Copy)]
pub struct Family<'a> {
    /// The letters before the number.
    pub series: &'a str,
    /// The number.
    pub generation: u32,
    /// The letters after it, of which the first may name the processor's maker.
    pub options: &'a str,
}

impl<'a> Family<'a> {
    /// It is `None` for text that is no family's name, or that of a generation which is too new.
    pub fn parse(family: &'a str) -> Option<Self> {
        // A flex family has the shapes of the one that it is named after.
        let family = family.strip_suffix("-flex").unwrap_or(family);
        let (series, rest) = family.split_at(family.find(|letter: char| letter.is_ascii_digit())?);
        let options = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let generation = rest[..rest.len() - options.len()].parse().ok()?;
        let is_known = generation <= LATEST_GENERATION && options.bytes().all(|byte| byte.is_ascii_lowercase());
        is_known.then_some(Self { series, generation, options })
    }

    /// Whether the family has a size with this many CPUs.
    fn has_size(self, cpus: i64) -> bool {
        let is_amd = self.options.starts_with('a');
        let (least, most) = match (self.series, self.generation) {
            ("c", 5) if !is_amd && matches!(cpus, 32 | 64) => return false,
            ("c" | "m" | "r", 5) if self.options.contains('z') || (self.series, self.options) == ("c", "n") => (2, 8),
            ("c" | "m" | "r", ..5) => (2, 16),
            ("c" | "m" | "r", 5) => (2, 96),
            ("c" | "m" | "r", 6 | 7) if self.is_arm() => (1, 64),
            ("c" | "m" | "r", 6) => (2, if is_amd { 192 } else { 128 }),
            ("c" | "m" | "r", _) if self.is_arm() => (1, if cpus == 128 { 0 } else { 192 }),
            ("c" | "m" | "r", _) if is_amd => (1, if cpus == 128 && self.generation > 7 { 0 } else { 192 }),
            ("c" | "m" | "r", 7) => (2, if cpus == 128 { 0 } else { 192 }),
            ("c" | "m" | "r", _) => (2, 384),
            ("g", _) if self.is_arm() => (4, if cpus == 48 { 0 } else { 64 }),
            ("g", 4) => (4, 64),
            ("g", _) => (4, if cpus == 128 { 0 } else { 192 }),
            ("p", 4) => (96, 96),
            ("p", 5) => (192, 192),
            ("i", 4) if !self.is_arm() => (2, 128),
            ("x", 2) if self.options == "idn" => (64, 128),
            _ => return false,
        };
        (least..=most).contains(&cpus)
    }

    /// Whether the family's processors are AWS's own.
    pub fn is_arm(self) -> bool {
        self.options.starts_with('g') || self.series == "a"
    }

    fn is_nitro(self) -> bool {
        match self.series {
            "c" | "m" | "r" => self.generation >= 5,
            "t" => self.generation >= 3,
            "i" | "p" => self.generation >= 4 || !self.options.is_empty(),
            "x" => self.generation >= 2,
            _ => true,
        }
    }

    /// Returns the shape of a `t` instance, whose small sizes differ in memory and not in CPUs.
    fn burstable_shape(self, size: &str) -> Option<InstanceShape> {
        if self.generation < 2 {
            return None;
        }
        let memory_mib = 512 << BURSTABLE_SIZES.iter().position(|known| *known == size)?;
        let is_t2 = self.generation == 2;
        let cpus = if is_t2 && memory_mib < 4096 { 1 } else { (memory_mib / 4096).max(2) };
        let network = match size {
            "nano" | "micro" => Network::new(2, 2),
            "small" if self.options == "a" => Network::new(2, 4),
            "small" => Network::new(3, 4),
            "medium" => Network::new(3, 6),
            "large" => Network::new(3, 12),
            _ if is_t2 => Network::new(3, 15),
            _ => Network::usual(cpus),
        };
        let is_arm = self.is_arm();
        Some(InstanceShape { cpus, memory_mib, gpus: 0, is_arm, is_nitro: self.is_nitro(), network: Some(network) })
    }

    fn cpus(self, size: &str) -> Option<i64> {
        let multiple_of_xlarge = match size {
            "medium" => return Some(1),
            "large" => return Some(2),
            "metal" => return self.cpus_of_host(),
            "8xlarge" if (self.series, self.generation) == ("c", 4) => return Some(36),
            "xlarge" => "1",
            _ => size.strip_suffix("xlarge").or_else(|| size.strip_prefix("metal-")?.strip_suffix("xl"))?,
        };
        let multiple: u8 = multiple_of_xlarge.parse().ok().filter(|multiple| *multiple > 0)?;
        Some(4 * i64::from(multiple))
    }

    /// Returns the CPUs of the size `metal`, which is a whole host.
    fn cpus_of_host(self) -> Option<i64> {
        if !matches!(self.series, "c" | "m" | "r") {
            return None;
        }
        match (self.generation, self.options) {
            (5, "zn") => Some(48),
            (5, "n") if self.series == "c" => Some(72),
            (5, _) => Some(96),
            (6 | 7, _) if self.is_arm() => Some(64),
            (6, "a") => Some(192),
            (6, _) => Some(128),
            _ => None,
        }
    }

    fn memory_mib(self, cpus: i64) -> Option<i64> {
        let mib_per_cpu = match (self.series, self.generation, self.options) {
            ("c", 4, _) if cpus == 36 => return Some(60 << 10),
            ("c", 5, "n") if cpus >= 36 => return Some((cpus * 8 / 3) << 10),
            ("r", 3, _) if cpus == 2 => return Some(15 << 10),
            ("p", 5, _) if cpus == 192 => return Some(2048 << 10),
            ("c", 3 | 4, _) => 1920,
            ("c", 5, "n") => 2688,
            ("c", 5.., _) | ("a", 1, _) | ("g", 5, "g") => 2048,
            ("m", 3, _) => 3840,
            ("m", 4.., _) | ("im", 4, _) | ("g", 4, "dn") | ("g", 5 | 6, "") => 4096,
            ("is", 4, _) => 6144,
            ("r", 3 | 4, _) | ("i", 2 | 3, "") | ("p", 3, "") => 7808,
            ("r" | "i", 3.., _) | ("z", 1, _) | ("g", 6, "e") | ("gr", 6, "") | ("p", 3, "dn") => 8192,
            ("p", 4, _) => 12_288,
            ("x", 2.., options) if options.contains('e') => 32_768,
            ("x", 2.., _) => 16_384,
            _ => return None,
        };
        Some(cpus * mib_per_cpu)
    }

    fn gpus(self, cpus: i64) -> i64 {
        match (self.series, cpus) {
            ("g", 64) if self.is_arm() => 2,
            ("g", 48 | 96) => 4,
            ("g", 192) => 8,
            ("g" | "gr", _) => 1,
            ("p", _) => (cpus / 8).min(8),
            _ => 0,
        }
    }

    fn network(self, cpus: i64) -> Option<Network> {
        let usual = Network::usual(cpus);
        match (self.series, self.generation, self.options) {
            // The options `n` and `b` buy bandwidth, which large and recent types spread over several network cards.
            (_, 8.., options) if options.contains(['n', 'b', 'e']) => None,
            (_, 6, "in" | "idn") if cpus >= 128 => None,
            ("i", 9.., _) | ("i", 7, "ie") | ("p", 5.., _) => None,
            ("c" | "m" | "r" | "x", 8, "a") => Some(Network::raised_for_amd(cpus)),
            ("c" | "m" | "r" | "x", 8, "i" | "id") | (_, 9, "g" | "gd") => Some(Network::raised(cpus, self.is_arm())),
            (_, 8, "g" | "gd") => Some(usual),
            (_, 8.., _) => None,
            // The hosts of the high-frequency families have fewer cores, so a size is a larger share of one.
            ("z", ..) | (_, _, "zn" | "iezn") => Some(Network::usual(cpus * 4 / 3)),
            ("m", 3, _) if cpus == 1 => Some(Network::new(2, 6)),
            ("m", 3, _) if cpus == 8 => Some(Network::new(4, 30)),
            ("m", 4, _) if cpus == 2 => Some(Network::new(2, 10)),
            ("m", 4, _) | ("p", 3, "") if cpus == 64 => Some(Network::new(8, 30)),
            ("i", 4, "i") if cpus == 96 => Some(Network::new(15, 30)),
            ("g", 4, _) if cpus <= 16 => Some(Network::new(3, 10)),
            ("g", 4, _) if cpus != 48 => Some(Network::new(4, 15)),
            ("g", 5, "") if cpus == 48 => Some(Network::new(15, 50)),
            ("g", 5, "") if cpus == 64 => Some(Network::new(8, 30)),
            ("g", 5, "") if cpus == 192 => Some(Network::new(7, 50)),
            ("g", 6, "e") if cpus == 48 => Some(Network::new(10, 30)),
            ("g", 6, "e") if cpus >= 96 => Some(Network::new(10, 50)),
            _ => Some(usual),
        }
    }
}
