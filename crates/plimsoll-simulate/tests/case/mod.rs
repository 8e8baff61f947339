//! A scenario in a few lines.

use plimsoll_manifest::{Diagnostic, Options, Script, Trace};
use plimsoll_simulate::{Outcome, Policy, Settings, Simulation};

use crate::common::{input, object};

/// `applied` is what each `apply` event applies.
#[derive(Default)]
pub(crate) struct Case<'a> {
    pub(crate) nodes: &'a str,
    pub(crate) objects: Vec<String>,
    pub(crate) spec: &'a str,
    pub(crate) load: &'a str,
    pub(crate) applied: Vec<String>,
    pub(crate) rebalances: bool,
}

impl Case<'_> {
    pub(crate) fn read(&self) -> (plimsoll_manifest::Input, Script) {
        let scenario = object("plimsoll.dev/v1alpha1", "Scenario", "s", &format!("spec: {{{}}}", self.spec));
        let all = input(self.nodes, &[self.objects.clone(), vec![scenario]].concat());
        let (scenario, origin) = all.scenario.clone().unwrap();
        let trace = match self.load {
            "" => Trace::default(),
            text => Trace::parse("load", text, &Options::default().namespace).unwrap(),
        };
        let manifests = [("next".into(), input("", &self.applied).objects)].into();
        (all, Script { scenario, origin, trace, manifests, diagnostics: Vec::new() })
    }

    pub(crate) fn under(&self, policy: &Policy) -> Result<Outcome, Box<Diagnostic>> {
        let (input, script) = self.read();
        Simulation::new(&input, &script, &Settings { rebalances: self.rebalances, ..Settings::default() }, policy)?
            .run(&mut |_, _| {})
    }

    pub(crate) fn run(&self) -> Outcome {
        self.under(&Policy::default()).unwrap()
    }
}

pub(crate) fn case<'a>(nodes: &'a str, objects: &[String], spec: &'a str) -> Case<'a> {
    Case { nodes, objects: objects.into(), spec, ..Case::default() }
}

pub(crate) fn hpa(name: &str) -> String {
    let metric = "{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}";
    let spec =
        format!("spec: {{scaleTargetRef: {{kind: Deployment, name: {name}}}, maxReplicas: 20, metrics: [{metric}]}}");
    object("autoscaling/v2", "HorizontalPodAutoscaler", name, &spec)
}

/// A load file with a column for each five minutes of so many hours. Each row gives its value by the second.
pub(crate) fn load_file(hours: u64, rows: &[(&str, &dyn Fn(u64) -> f64)]) -> String {
    let times = || (0..=hours * 3600).step_by(300);
    let mut text = format!("series,metric{}\n", String::from_iter(times().map(|time| format!(",{time}"))));
    for (name, value_at) in rows {
        text += &format!("{name}{}\n", String::from_iter(times().map(|time| format!(",{:.0}", value_at(time)))));
    }
    text
}
