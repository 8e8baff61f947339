//! The settings of an installation. They are the chart's values, and have their defaults from its `values.yaml`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use plimsoll_client::json::items;
use plimsoll_model::{DEFAULT_SCHEDULER, Part, Parts};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const DEFAULTS: &str = include_str!("../embedded/values.yaml");
/// With `hostNetwork`, the two ports after the given one are used too, and two more by the parts that evict.
const MAX_PORT: u16 = u16::MAX - 2;

/// Every setting, with the default for each that was not given. `values.yaml` says what each is for.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Values {
    pub(crate) image: String,
    pub(crate) image_pull_secrets: Vec<Map<String, Value>>,
    pub(crate) only: Vec<String>,
    pub(crate) single_deployment: bool,
    pub(crate) manage_hpa: bool,
    pub(crate) manage_vpa: bool,
    pub(crate) rebalance: bool,
    pub(crate) kubelet_insecure_tls: bool,
    pub(crate) scheduler_config: Map<String, Value>,
    pub(crate) extra_args: Vec<String>,
    pub(crate) extra_volumes: Vec<Value>,
    pub(crate) extra_volume_mounts: Vec<Value>,
    pub(crate) replicas: u32,
    pub(crate) resources: Map<String, Value>,
    pub(crate) priority_class_name: String,
    pub(crate) node_selector: BTreeMap<String, String>,
    pub(crate) tolerations: Vec<Map<String, Value>>,
    pub(crate) affinity: Map<String, Value>,
    pub(crate) pod_labels: BTreeMap<String, String>,
    pub(crate) pod_annotations: BTreeMap<String, String>,
    pub(crate) port: u16,
    pub(crate) host_network: bool,
}

impl Values {
    /// Returns the parts that are wanted. The two that evict pods never come unasked, as they would with an upgrade.
    pub(crate) fn parts(&self) -> Parts {
        let is_implied = |part: Part| match part {
            Part::Scheduler | Part::Metrics | Part::Autoscaler => self.only.is_empty(),
            Part::Sizer => self.manage_vpa,
            Part::Rebalancer => self.rebalance,
        };
        Part::ALL.into_iter().filter(|part| is_implied(*part) || self.names(*part)).collect()
    }

    /// Says whether a part was asked for by name.
    pub(crate) fn names(&self, part: Part) -> bool {
        self.only.iter().any(|name| name == part.name())
    }

    fn check(&self) -> Result<()> {
        if let Some(name) = self.only.iter().find(|name| Part::ALL.iter().all(|part| part.name() != *name)) {
            bail!("only: {name:?} is no part; the parts are {}", Parts::ALL);
        }
        let is_plain = self.image.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_plain, "image: write a reference such as example.com/plimsoll:1.0");
        ensure!(self.replicas > 0, "replicas: write 1 or more");
        let max_port = if self.parts().sizer || self.parts().rebalancer { MAX_PORT - 2 } else { MAX_PORT };
        ensure!(self.port <= max_port, "port: write at most {max_port}");
        if !self.scheduler_config.is_empty() {
            // With no profile or no name, a configuration means the default scheduler.
            let mut profiles = items(self.scheduler_config.get("profiles").unwrap_or(&Value::Null)).peekable();
            let is_own =
                |profile: &Value| profile["schedulerName"].as_str().is_some_and(|name| name != DEFAULT_SCHEDULER);
            ensure!(
                profiles.peek().is_some() && profiles.all(is_own),
                "schedulerConfig would serve default-scheduler beside kube-scheduler; give it profiles with other names"
            );
        }
        Ok(())
    }
}

/// The settings that someone has given. Each that they have not has its default, which may change with a release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides(Map<String, Value>);

impl Overrides {
    /// Lays other settings over these, as Helm does: maps are merged, and all else is replaced.
    pub fn merge(&mut self, later: Value) -> Result<()> {
        let Value::Object(later) = later else { bail!("write a map of settings, such as `replicas: 3`") };
        merge(&mut self.0, later);
        Ok(())
    }

    /// Takes one `KEY=VALUE`. Dots in the key lead into maps unless a backslash is before them, and the value is YAML.
    pub fn set(&mut self, assignment: &str) -> Result<()> {
        let (key, text) = assignment.split_once('=').context("write KEY=VALUE, such as replicas=3")?;
        let mut value = if text.is_empty() { json!("") } else { serde_saphyr::from_str(text)? };
        // No argument can hold a NUL, so one can stand in for each escaped dot.
        for name in key.replace("\\.", "\0").rsplit('.') {
            value = json!({name.replace('\0', "."): value});
        }
        self.merge(value)
    }

    /// Returns the setting of this name, which is null if it was not given.
    pub(crate) fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    /// Returns these settings, laid over those that an installation was last given.
    pub(crate) fn over(&self, mut earlier: Self) -> Self {
        for (name, value) in &self.0 {
            // A configuration is one document, of which a new version keeps nothing.
            if name == "schedulerConfig" {
                earlier.0.remove(name);
            }
            merge(&mut earlier.0, Map::from_iter([(name.clone(), value.clone())]));
        }
        earlier
    }

    /// Fills in the defaults, and checks the result. A null takes a default away.
    pub(crate) fn values(&self) -> Result<Values> {
        let mut all: Map<String, Value> = serde_saphyr::from_str(DEFAULTS)?;
        merge(&mut all, self.0.clone());
        remove_nulls(&mut all);
        // Helm passes this to a subchart, so a file that is shared with it may have it.
        all.remove("global");
        // An error does not say where it is, so each setting is first read alone.
        for (name, value) in &all {
            Values::deserialize(json!({name: value})).with_context(|| format!("cannot use the setting {name:?}"))?;
        }
        let values = Values::deserialize(Value::Object(all))?;
        values.check()?;
        Ok(values)
    }

    /// Refuses a setting that has just been given for a part that does not run.
    pub(crate) fn check_against(&self, parts: Parts) -> Result<()> {
        ensure!(
            parts.autoscaler || self.get("manageHpa") != true,
            "--manage-hpa needs the autoscaler; name it in --only"
        );
        ensure!(
            parts.metrics || self.get("kubeletInsecureTls") != true,
            "--kubelet-insecure-tls needs `metrics` in --only"
        );
        Ok(())
    }
}

fn merge(earlier: &mut Map<String, Value>, later: Map<String, Value>) {
    for (name, value) in later {
        match (earlier.get_mut(&name), value) {
            (Some(Value::Object(earlier)), Value::Object(later)) => merge(earlier, later),
            (_, value) => drop(earlier.insert(name, value)),
        }
    }
}

fn remove_nulls(fields: &mut Map<String, Value>) {
    fields.retain(|_, value| !value.is_null());
    for inner in fields.values_mut().filter_map(Value::as_object_mut) {
        remove_nulls(inner);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(assignments: &[&str]) -> Overrides {
        let mut overrides = Overrides::default();
        for assignment in assignments {
            overrides.set(assignment).unwrap();
        }
        overrides
    }

    #[test]
    fn an_upgrade_keeps_what_it_is_not_given_and_a_null_removes_a_setting() {
        let first = given(&[
            "image=a:1",
            "resources.limits.memory=1Gi",
            r"podLabels.example\.com/team=shop",
            "podLabels.old=x",
        ]);
        let values =
            given(&["replicas=3", "podLabels.old=null", "resources.requests.cpu=null"]).over(first).values().unwrap();
        assert_eq!((values.image.as_str(), values.replicas), ("a:1", 3));
        assert_eq!(json!(values.pod_labels), json!({"example.com/team": "shop"}));
        assert_eq!(json!(values.resources), json!({"requests": {"memory": "200Mi"}, "limits": {"memory": "1Gi"}}));
    }

    #[test]
    fn a_bad_setting_is_named() {
        for (assignment, words) in [
            ("replica=3", "\"replica\""),
            ("replicas=two", "\"replicas\""),
            ("replicas=0", "1 or more"),
            ("podLabels.on=true", "\"podLabels\""),
            ("only=[sheduler]", "no part"),
            ("schedulerConfig.kind=KubeSchedulerConfiguration", "default-scheduler"),
            ("schedulerConfig.profiles=[{schedulerName: a}, {}]", "default-scheduler"),
        ] {
            let error = format!("{:#}", given(&[assignment]).values().unwrap_err());
            assert!(error.contains(words), "{assignment}: {error}");
        }
    }
}
