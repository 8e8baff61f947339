//! DefaultPreemption finds the node where evicting pods of lower priority makes room with the least disruption.
//!
//! kube-scheduler stops at a sample of candidates on a large cluster. Here the answer is that of trying every node,
//! though bounds rule most of them out untried.
//!
//! Upstream: `pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go`, and
//! `pkg/scheduler/framework/preemption/preemption.go`.

mod bounds;
mod budgets;
#[cfg(test)]
pub(crate) mod reference;
mod search;
mod table;
mod trial;
mod victims;

use plimsoll_model::ExtensionPoint::{self, PostFilter, PreEnqueue};
use plimsoll_model::Object;

use crate::framework::{BuiltInPlugin, Change, Code, Context, DefaultIn, Handle, PostFilterResult, Status};
use crate::sets::{Delta, NodeId, NodeSet};
use crate::state::{ClusterState, NodeUpdate, PlacedPod, PodMatcher, ReplicaGroup};
use budgets::Budgets;
use search::Search;
use table::{Outcomes, Table};
pub(crate) use victims::Disruption;

/// More priorities than this are seldom waiting at once.
const MAX_TABLES: usize = 16;

#[derive(Clone, Debug, Default)]
pub(crate) struct DefaultPreemption;

/// What is kept from one search to the next.
#[derive(Default)]
pub(crate) struct Evictable {
    budgets: Budgets,
    /// One for each priority that has preempted lately. The last is the one used last.
    tables: Vec<(Table, Outcomes)>,
}

impl Evictable {
    fn forget(&mut self, node: NodeId) {
        for (table, _) in &mut self.tables {
            table.forget(node);
        }
    }

    fn search(&mut self, handle: &mut impl Handle<DefaultPreemption>, nodes: &NodeSet) -> PostFilterResult {
        let priority = handle.context().pod.priority();
        let (mut table, mut outcomes) = match self.tables.iter().position(|(table, _)| table.priority == priority) {
            Some(place) => self.tables.remove(place),
            None => (Table::new(priority), Outcomes::default()),
        };
        let changed = table.refresh(nodes, handle.context().cluster, &self.budgets);
        let needs = handle.needs();
        outcomes.keep_for(needs.clone(), &changed);
        let result = Search::run(handle, &table, &mut outcomes, &needs, nodes);
        if self.tables.len() == MAX_TABLES {
            self.tables.remove(0);
        }
        self.tables.push((table, outcomes));
        result
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("Preemption is not helpful for scheduling")]
    PreemptionNotHelpful,
    #[error("No preemption victims found for incoming pod")]
    NoVictims,
}

impl Status for Rejection {
    fn code(&self) -> Code {
        Code::UnschedulableAndUnresolvable
    }

    fn queueing_hints(&self) -> &'static [Change] {
        &[]
    }
}

impl BuiltInPlugin for DefaultPreemption {
    const NAME: &'static str = "DefaultPreemption";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[PreEnqueue, PostFilter];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;

    type Rejection = Rejection;
    type PluginState = Evictable;
    type ClassState = ();
    type CycleState = ();

    fn handle_object(evictable: &mut Evictable, cluster: &mut ClusterState, object: &Object, is_present: bool) {
        let Object::PodDisruptionBudget(budget) = object else { return };
        for selector in evictable.budgets.set(budget, is_present) {
            if evictable.tables.is_empty() {
                return;
            }
            let matcher = PodMatcher::within(&budget.meta.namespace, Some(selector));
            for node in cluster.pod_counts.hosts_of_matching(&matcher).iter() {
                evictable.forget(node);
            }
        }
    }

    fn handle_node(evictable: &mut Evictable, update: &NodeUpdate) {
        evictable.forget(update.id);
    }

    fn handle_pod(evictable: &mut Evictable, placed: &PlacedPod, _: &ReplicaGroup, _: Delta) {
        evictable.forget(placed.node);
    }

    fn post_filter(&self, handle: &mut impl Handle<Self>, unresolvable: &NodeSet) -> PostFilterResult {
        let context = handle.context();
        if context.pod.spec.never_preempts {
            return PostFilterResult::PolicyNever;
        }
        let resolvable = context.cluster.nodes.all.minus(unresolvable);
        if is_awaiting_victims(&context, &resolvable) {
            return PostFilterResult::AwaitingVictims;
        }
        let has_lower_pods = context.cluster.pod_counts.priorities_below(context.pod.priority()).next().is_some();
        handle.count_rejection(Rejection::PreemptionNotHelpful, unresolvable.len());
        if !has_lower_pods {
            handle.count_rejection(Rejection::NoVictims, resolvable.len());
            return PostFilterResult::Useless;
        }
        // While it is taken out, it does not hear of the pods that a trial takes away and puts back.
        let mut evictable = std::mem::take(handle.plugin_state_mut());
        let result = evictable.search(handle, &resolvable);
        *handle.plugin_state_mut() = evictable;
        result
    }
}

/// Whether the pod has preempted before, and its victims are still terminating on a node that it could yet use.
fn is_awaiting_victims(context: &Context<'_, DefaultPreemption>, resolvable: &NodeSet) -> bool {
    let Context { pod, cluster, .. } = *context;
    let Some(node) = pod.status.nominated_node_name.as_ref().and_then(|name| cluster.nodes.find(name)) else {
        return false;
    };
    let is_earlier_victim =
        |other: &PlacedPod| other.priority < pod.priority() && other.pod.meta.terminating && other.pod.status.preempted;
    resolvable.contains(node) && cluster.pods_on(node).iter().any(|id| is_earlier_victim(cluster.placed(*id)))
}
