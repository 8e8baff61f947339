//! A pod's own rules, softened or dropped.

use plimsoll_cluster::{Cluster, Obstacle};
use plimsoll_model::{MAX_TERM_WEIGHT, NodeSelectorTerm, Pod, PodAffinity, Selector, Str, Weighted};
use plimsoll_scheduler::{Cause, Failure, Plugin, Reason};

use super::write::{PodFields, edit_pods};
use crate::fixes::evidence::{Evidence, RejectedNode};
use crate::fixes::remedy::{Inapplicable, MAX_OF_A_KIND, Remedy, Scope};
use crate::problem::Problem;

/// Softens or drops one rule of the pods.
#[derive(Clone, Debug, PartialEq)]
pub enum Relax {
    /// Turns `nodeSelector` and required node affinity into preferences.
    PreferNodeAffinity,
    /// Turns required pod affinity into a preference.
    PreferPodAffinity,
    /// Adds the workload's own selector to its required pod anti-affinity, so that its pods avoid only each other.
    NarrowAntiAffinity,
    /// Turns required pod anti-affinity into a preference.
    PreferPodAntiAffinity,
    /// Sets `whenUnsatisfiable: ScheduleAnyway` on the spread constraint with this topology key.
    SpreadAnyway(Str),
    /// Sets `nodeTaintsPolicy: Honor`, so that nodes which the pod cannot use are no longer empty domains.
    SpreadHonorsTaints,
    /// Removes every `hostPort`, and `hostNetwork`.
    DropHostPorts,
    /// Removes the `schedulingGates`.
    DropSchedulingGates,
    /// Removes `nodeName`.
    DropNodeName,
    /// Removes `schedulerName`.
    UseDefaultScheduler,
}

impl Remedy for Relax {
    const EDITS_PODS: bool = true;
    const SUITS_ANY_TEMPLATE: bool = true;

    fn suggest(evidence: &Evidence, cluster: &mut Cluster) -> Vec<Self> {
        if matches!(evidence.problem, Problem::Returns) {
            return vec![Self::DropNodeName];
        }
        let Problem::Stuck(Obstacle::Pending(pod, failure)) = &evidence.problem else { return Vec::new() };
        match &**failure {
            Failure::Gated(_) => return vec![Self::DropSchedulingGates],
            Failure::UnknownScheduler(_) | Failure::Untouched { .. } => return vec![Self::UseDefaultScheduler],
            _ if failure.plugin() == Some(Plugin::NodeAffinity) => return vec![Self::PreferNodeAffinity],
            _ => {}
        }
        let mut edits = Vec::new();
        if evidence.has_reason(&[Reason::NodeAffinity, Reason::NotNamed]) && !needs_its_node_affinity(evidence) {
            edits.push(Self::PreferNodeAffinity);
        }
        if evidence.has_reason(&[Reason::Spread]) && evidence.has_reason(&[Reason::Taint, Reason::Unschedulable]) {
            edits.push(Self::SpreadHonorsTaints);
        }
        if evidence.has_reason(&[Reason::PodAffinity]) {
            edits.push(Self::PreferPodAffinity);
        }
        let has_anti_affinity = !pod.spec.pod_anti_affinity.required.is_empty();
        if has_anti_affinity && evidence.has_reason(&[Reason::PodAntiAffinity, Reason::ExistingAntiAffinity]) {
            if avoids_other_workloads(evidence, pod, cluster) {
                edits.push(Self::NarrowAntiAffinity);
            }
            edits.push(Self::PreferPodAntiAffinity);
        }
        if evidence.has_reason(&[Reason::Ports]) {
            edits.push(Self::DropHostPorts);
        }
        if pod.node_name.is_some() {
            edits.push(Self::DropNodeName);
        }
        edits.extend(evidence.commonest(MAX_OF_A_KIND, spread_key).into_iter().map(|(key, _)| Self::SpreadAnyway(key)));
        edits
    }

    fn apply(&self, cluster: &mut Cluster, scope: &Scope) -> Result<(), Inapplicable> {
        edit_pods(cluster, scope, &|pod| self.change(pod))
    }

    fn is_variant_of(&self, other: &Self) -> bool {
        self == other
    }
}

impl Relax {
    fn change(&self, PodFields { spec, node_name, selector }: PodFields<'_>) {
        let required_spreads = spec.topology_spread_constraints.iter_mut().filter(|constraint| constraint.hard);
        match self {
            Self::PreferNodeAffinity => {
                let selector = NodeSelectorTerm::of_labels(Selector::from(&std::mem::take(&mut spec.node_selector)).0);
                let terms = spec.node_affinity.required.take().into_iter().flatten().chain([selector]);
                spec.node_affinity.preferred.extend(terms.map(|term| Weighted { weight: MAX_TERM_WEIGHT, term }));
            }
            Self::PreferPodAffinity => prefer(&mut spec.pod_affinity),
            Self::NarrowAntiAffinity => {
                for term in spec.pod_anti_affinity.required.iter_mut().filter_map(|term| term.label_selector.as_mut()) {
                    for requirement in &selector.0 {
                        term.require(requirement.clone());
                    }
                }
            }
            Self::PreferPodAntiAffinity => prefer(&mut spec.pod_anti_affinity),
            Self::SpreadAnyway(key) => {
                for constraint in required_spreads.filter(|constraint| constraint.topology_key == *key) {
                    constraint.hard = false;
                    constraint.min_domains = 1;
                }
            }
            Self::SpreadHonorsTaints => {
                for constraint in required_spreads {
                    constraint.honor_node_taints = true;
                }
            }
            Self::DropHostPorts => {
                spec.host_network = false;
                for port in spec.all_containers_mut().flat_map(|container| &mut container.ports) {
                    port.host_port = 0;
                }
            }
            Self::DropSchedulingGates => spec.scheduling_gates.clear(),
            Self::DropNodeName => *node_name = None,
            Self::UseDefaultScheduler => spec.scheduler_name = None,
        }
    }
}

/// Whether the pod's anti-affinity selects its own kind, and also keeps it from a pod of another workload.
fn avoids_other_workloads(evidence: &Evidence, pod: &Pod, cluster: &Cluster) -> bool {
    let mut selectors = pod.spec.pod_anti_affinity.required.iter().filter_map(|term| term.label_selector.as_ref());
    let own = evidence.workloads.first().map(|(workload, _)| *workload);
    let is_of_another = |cause: &Cause| {
        let Cause::Avoids { pod, .. } = cause else { return false };
        cluster.find_pod(pod).is_some_and(|avoided| cluster[avoided].workload != own)
    };
    selectors.any(|selector| selector.matches(&pod.meta.labels))
        && evidence.rejections.iter().flat_map(|rejected| &rejected.causes).any(is_of_another)
}

fn prefer(affinity: &mut PodAffinity) {
    affinity.preferred.extend(affinity.required.drain(..).map(|term| Weighted { weight: MAX_TERM_WEIGHT, term }));
}

/// Whether the pod would be of no use on other nodes: it is a DaemonSet's, or it selects a system or an architecture.
fn needs_its_node_affinity(evidence: &Evidence) -> bool {
    let selects_platform = |cause: &Cause| {
        let (Cause::NodeSelector(wanted) | Cause::NodeAffinity(wanted)) = cause else { return false };
        wanted.key.ends_with("kubernetes.io/os") || wanted.key.ends_with("kubernetes.io/arch")
    };
    evidence.is_daemon_pod() || evidence.rejections.iter().flat_map(|rejected| &rejected.causes).any(selects_platform)
}

/// The topology key of the spread constraint that has turned the node down.
fn spread_key(rejected: &RejectedNode) -> Option<Str> {
    match rejected.causes.first().filter(|_| rejected.plugin == Plugin::PodTopologySpread)? {
        Cause::Skew { key, .. } | Cause::MissingLabel(key) => Some(key.clone()),
        _ => None,
    }
}
