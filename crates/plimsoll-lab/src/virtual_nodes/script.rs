//! What a pod's annotations say that its containers would do.

use std::collections::BTreeMap;

use plimsoll_model::Quantity;

use super::usage::Amounts;
use super::{Millis, millis};

const PREFIX: &str = "lab.plimsoll.dev/";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Script {
    pub(super) startup_delay: Option<Millis>,
    pub(super) shutdown_delay: Millis,
    pub(super) run_time: Option<Millis>,
    pub(super) exit_code: u8,
    pub(super) is_unready: bool,
    pub(super) usage: Amounts,
    /// One sentence for each annotation that was ignored.
    pub(super) problems: Vec<String>,
}

impl Script {
    pub(super) fn read(annotations: &BTreeMap<String, String>) -> Self {
        let mut script = Self::default();
        // KWOK's names sort first, so ours win.
        for (key, value) in annotations {
            let name = match key.as_str() {
                "kwok.x-k8s.io/usage-cpu" => Some("cpu"),
                "kwok.x-k8s.io/usage-memory" => Some("memory"),
                _ => key.strip_prefix(PREFIX),
            };
            if let Some(Err(help)) = name.map(|name| script.set(name, value.trim())) {
                let shown: String = value.chars().take(60).collect();
                script.problems.push(format!("Ignoring the annotation {key}: {shown:?}: {help}"));
            }
        }
        script
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        match name {
            "startup-delay" => self.startup_delay = Some(duration(value)?),
            "shutdown-delay" => self.shutdown_delay = duration(value)?,
            "run-time" => self.run_time = Some(duration(value)?),
            "exit-code" => self.exit_code = value.parse().map_err(|_| "write a number from 0 to 255")?,
            "ready" => self.is_unready = !value.parse::<bool>().map_err(|_| "write \"true\" or \"false\"")?,
            "cpu" => self.usage.cpu = Some(quantity(value)?.milli()),
            "memory" => self.usage.memory = Some(quantity(value)?.units()),
            _ => return Err("the names are startup-delay, shutdown-delay, run-time, exit-code, ready, cpu and memory"),
        }
        Ok(())
    }
}

fn duration(text: &str) -> Result<Millis, &'static str> {
    let parsed = if text == "0" { Some(jiff::SignedDuration::ZERO) } else { text.parse().ok() };
    parsed.and_then(|it| it.try_into().ok()).map(millis).ok_or("write a duration such as 500ms, 30s or 1m30s")
}

pub(super) fn quantity(text: &str) -> Result<Quantity, &'static str> {
    text.parse().ok().filter(|it| *it >= Quantity::ZERO).ok_or("write a quantity such as 250m or 64Mi")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> Script {
        Script::read(&pairs.iter().map(|(key, value)| (key.replace('~', PREFIX), value.to_string())).collect())
    }

    #[test]
    fn our_annotations_win_over_kwoks() {
        let kwok = [("kwok.x-k8s.io/usage-cpu", "1"), ("kwok.x-k8s.io/usage-memory", "1Ki")];
        let script = read(&[kwok[0], kwok[1], ("~cpu", "250m"), ("~run-time", "1m30s"), ("~startup-delay", "0")]);
        assert_eq!(script.usage, Amounts { cpu: Some(250), memory: Some(1024) });
        assert_eq!((script.run_time, script.startup_delay, script.problems.len()), (Some(90_000), Some(0), 0));
    }

    #[test]
    fn what_cannot_be_read_is_ignored_and_named() {
        for pair in [("~run-time", "5"), ("~run-time", "-1s"), ("~cpu", "-1"), ("~exit-code", "256"), ("~redy", "")] {
            let script = read(&[pair, ("other", "x")]);
            assert_eq!(script.problems.len(), 1, "{pair:?}");
            assert_eq!(Script { problems: Vec::new(), ..script }, Script::default());
        }
    }
}
