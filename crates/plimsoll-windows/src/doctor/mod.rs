//! Rules observe faults; this merges the observations, and works out which follow from which.

mod check;
mod cluster_rules;
mod node_rules;
mod pod_rules;
mod scan;
mod signatures;

use std::collections::{BTreeMap, BTreeSet};

pub use check::Check;
use check::Reach;
use plimsoll_model::{Key, Pod, Str};

use crate::Facts;
use crate::facts::Role;

const MOST_QUOTES: usize = 3;

#[derive(Clone, Debug)]
pub struct Diagnosis {
    /// Causes, in the order in which to mend them, and then symptoms.
    pub findings: Vec<Finding>,
    /// The logs in which no signature was found, but for those of pods that are well.
    pub unknown_logs: Vec<String>,
    /// What to gather next, if something is still unexplained.
    pub collect: &'static [&'static str],
    pub n_windows_nodes: usize,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub check: Check,
    /// `KIND/NAME`, where the kind may also be `Log`.
    pub subject: String,
    pub namespace: Option<Str>,
    /// Empty if they are not known, or if all are affected.
    pub nodes: BTreeSet<Str>,
    pub message: String,
    /// The input suggests it, and does not show it.
    pub is_inference: bool,
    pub evidence: Vec<Quote>,
    pub fixes: Vec<Fix>,
    /// The index of the finding that this one follows from.
    pub symptom_of: Option<usize>,
    reach: Reach,
    /// It is about whatever wrote the text, which is not known, so it may add to a finding about an object.
    is_loose: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fix {
    pub summary: String,
    /// Nobody is known to have tried it.
    pub is_inference: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quote {
    pub source: String,
    pub text: String,
}

/// What a finding is about.
#[derive(Clone, Default)]
struct Subject {
    name: String,
    namespace: Option<Str>,
    node: Option<Str>,
    role: Option<Role>,
    is_loose: bool,
}

impl Subject {
    fn object(kind: &str, key: &Key) -> Self {
        let namespace = Some(key.namespace.clone()).filter(|it| !it.is_empty());
        Self { name: format!("{kind}/{}", key.name), namespace, ..Self::default() }
    }

    fn node(name: &Str) -> Self {
        Self { name: format!("Node/{name}"), node: Some(name.clone()), ..Self::default() }
    }

    /// A pod stands for its controller, so that replicas make one finding.
    fn pod(pod: &Pod) -> Self {
        let (kind, name) = pod.meta.controller.as_ref().map_or(("Pod", &pod.meta.name), |it| (&it.kind, &it.name));
        let (node, role) = (pod.node_name.clone(), Role::of(&pod.meta.name, &pod.spec));
        Self { node, role, ..Self::object(kind, &Key::new(&pod.meta.namespace, name)) }
    }

    fn has(&self, check: Check, message: impl Into<String>) -> Finding {
        let reach = match (check.reach(), self.role) {
            (Reach::Subject, Some(Role::Network(_))) if !check.lacks_cause() => Reach::Network,
            (Reach::Subject, Some(Role::KubeProxy)) if !check.lacks_cause() => Reach::KubeProxy,
            (reach, _) => reach,
        };
        Finding {
            check,
            subject: self.name.clone(),
            namespace: self.namespace.clone(),
            nodes: self.node.iter().cloned().collect(),
            message: message.into(),
            is_inference: false,
            evidence: Vec::new(),
            fixes: Vec::new(),
            symptom_of: None,
            reach,
            is_loose: self.is_loose,
        }
    }
}

impl Finding {
    fn fix(mut self, summary: impl Into<String>) -> Self {
        self.fixes.push(Fix { summary: summary.into(), is_inference: false });
        self
    }

    fn untried_fix(mut self, summary: impl Into<String>) -> Self {
        self.fixes.push(Fix { summary: summary.into(), is_inference: true });
        self
    }

    fn inferred(self) -> Self {
        Self { is_inference: true, ..self }
    }

    fn may_share_a_node_with(&self, other: &Self) -> bool {
        self.nodes.is_empty() || other.nodes.is_empty() || !self.nodes.is_disjoint(&other.nodes)
    }

    fn absorb(&mut self, other: Self) {
        self.is_inference &= other.is_inference;
        self.nodes.extend(other.nodes);
        self.evidence.extend(other.evidence);
        self.evidence.dedup_by(|a, b| a.text == b.text);
        self.evidence.truncate(MOST_QUOTES);
    }
}

const COLLECT: [&str; 5] = [
    "The logs of the node's network pod, and then of kube-proxy's: kubectl logs --previous -n NAMESPACE POD",
    "From the node: C:\\var\\log\\kubelet\\kubelet.err.log",
    "From the node: containerd --version; containerd config dump; Get-HnsNetwork; dir C:\\etc\\cni\\net.d",
    "The cluster's objects, events and logs: kubectl cluster-info dump -A > dump.txt",
    "flannel's settings, which that dump lacks: kubectl get configmap -A --field-selector metadata.name=kube-flannel-cfg -o yaml",
];

pub fn diagnose(facts: &Facts) -> Diagnosis {
    let (matched, unknown_logs) = signatures::observe(facts);
    let server = node_rules::ServerVersion::of(facts);
    let observed =
        [cluster_rules::observe(facts), node_rules::observe(facts, server), pod_rules::observe(facts, server), matched];
    let findings = order(merge(observed.into_iter().flatten().collect()));
    let is_unexplained = |it: &Finding| it.check.lacks_cause() && it.symptom_of.is_none();
    let has_gaps = findings.iter().any(is_unexplained) || findings.is_empty() && !unknown_logs.is_empty();
    let collect: &[&str] = if has_gaps { &COLLECT } else { &[] };
    Diagnosis { findings, unknown_logs, collect, n_windows_nodes: facts.windows_nodes().count() }
}

/// Nodes with the same fault make one finding, and so do the pods of one workload.
fn merge(mut observed: Vec<Finding>) -> Vec<Finding> {
    observed.sort_by_key(|it| (it.check, it.is_loose));
    let (mut merged, mut places, mut first_of_check) = (Vec::<Finding>::new(), BTreeMap::new(), BTreeMap::new());
    for finding in observed {
        let is_by_message = finding.is_loose || finding.subject.starts_with("Node/");
        let key = if is_by_message {
            (None, finding.message.clone())
        } else {
            (finding.namespace.clone(), finding.subject.clone())
        };
        let first = *first_of_check.entry(finding.check).or_insert(merged.len());
        let fits = |it: &Finding| !it.is_loose && it.may_share_a_node_with(&finding);
        let known = if finding.is_loose { (first..merged.len()).find(|i| fits(&merged[*i])) } else { None };
        match known.unwrap_or_else(|| *places.entry((finding.check, key)).or_insert(merged.len())) {
            place if place < merged.len() => merged[place].absorb(finding),
            _ => merged.push(finding),
        }
    }
    merged
}

/// `findings` are in the order of their checks, so a cause comes before its symptoms.
fn link(findings: &mut [Finding]) {
    // Most findings of a large cluster are about single workloads, and can only be causes for their own.
    let is_wide = |it: &Finding| it.reach != Reach::Subject || it.check < Check::NetworkDown;
    let (mut everywhere, mut by_node) = (Vec::new(), BTreeMap::<Str, Vec<usize>>::new());
    let (mut wide, mut by_subject) = (Vec::new(), BTreeMap::<_, Vec<usize>>::new());
    for i in 0..findings.len() {
        let finding = &findings[i];
        let own = by_subject.entry((finding.namespace.clone(), finding.subject.clone())).or_default();
        let on_its_nodes = finding.nodes.iter().filter_map(|node| by_node.get(node)).flatten();
        let others = if finding.nodes.is_empty() { &wide } else { &everywhere };
        let own_here = own.iter().filter(|j| findings[**j].may_share_a_node_with(finding));
        let causes = on_its_nodes.chain(others).chain(own_here).filter_map(|j| {
            let cause = &findings[*j];
            Some((finding.check.follows(cause.check, cause.reach, own.contains(j))?, *j))
        });
        let cause = causes.min().map(|(_, j)| j);
        own.push(i);
        if is_wide(finding) {
            wide.push(i);
            everywhere.extend(finding.nodes.is_empty().then_some(i));
            finding.nodes.iter().for_each(|node| by_node.entry(node.clone()).or_default().push(i));
        }
        findings[i].symptom_of = cause;
    }
}

fn order(mut findings: Vec<Finding>) -> Vec<Finding> {
    link(&mut findings);
    let mut ordered = Vec::from_iter(findings.into_iter().enumerate());
    ordered.sort_by_key(|(_, finding)| finding.symptom_of.is_some());
    let places = BTreeMap::from_iter(ordered.iter().enumerate().map(|(new, (old, _))| (*old, new)));
    let settle = |(_, mut finding): (usize, Finding)| {
        finding.symptom_of = finding.symptom_of.map(|old| places[&old]);
        if let Some(cause) =
            finding.symptom_of.filter(|_| finding.check.lacks_cause() || finding.check == Check::CniConfig)
        {
            let summary = format!("Mend the cause, finding {}, and look again", cause + 1);
            finding.fixes = vec![Fix { summary, is_inference: false }];
        }
        finding
    };
    ordered.into_iter().map(settle).collect()
}
