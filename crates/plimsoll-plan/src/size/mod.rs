//! `size`: what each container should request, and what the fleet comes to once that has been rolled out.

mod advice;
mod answer;
mod history;

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_cluster::{Cluster, Doubt, Presence, Unjudged, WorkloadId, WorkloadIndex};
use plimsoll_load::{Resource, per_resource};
use plimsoll_manifest::Diagnostic;
use plimsoll_model::{Str, Strategy, WorkloadKind};
use plimsoll_pools::{Price, RATES};
use plimsoll_sizing::{Histories, Sizes};

use crate::check;
use crate::packing::Effort;
use crate::settings::Progress;
use crate::settled::Settled;
use crate::shrinking::{Checking, Removal};
use crate::target::Target;
use advice::Adviser;
pub use answer::{Amount, NamespaceCost, Risk, SizedContainer, SizedWorkload, Sizing, Verdict};
pub use history::stored_histories;

type Change = (WorkloadIndex, Arc<Sizes>);

impl Settled<'_> {
    /// The workloads that `size` is about: the target, or else all that have pods or will have.
    pub fn workloads_to_size(&self, target: Option<&Target>) -> Result<Vec<WorkloadIndex>, Box<Diagnostic>> {
        let workloads = self.cluster.workloads().filter(|(_, it)| it.presence() != Presence::Absent);
        if let Some(target) = target {
            let named = workloads.filter(|(_, it)| target.is(&it.id.kind, &it.id.key.name));
            let found = named.map(|(index, it)| (it.id.key.namespace.clone(), index)).collect();
            return Ok(vec![target.pick(found, self.recipe.input)?]);
        }
        let has_pods = workloads.filter(|(_, it)| it.pods().next().is_some() || it.awaits_next_run());
        Ok(has_pods.filter(|(_, it)| it.id.kind != "Node").map(|(index, _)| index).collect())
    }

    /// Sizes these workloads, rolls the sizes out, and packs the fleet again.
    pub fn size<'h>(
        &mut self,
        workloads: &[WorkloadIndex],
        histories: &'h Histories,
        checking: Checking,
        progress: Progress<'_>,
    ) -> Sizing<'h> {
        self.let_time_pass();
        let mut sizing = Sizing { unjudged: self.unjudged(), ..Sizing::default() };
        let adviser = Adviser::new(self.recipe.input, self.recipe.time(), histories);
        let mut changes = Vec::new();
        for &index in workloads {
            changes.extend(adviser.advise(&mut self.cluster, index, &mut sizing).map(|sizes| (index, Arc::new(sizes))));
        }
        sizing.containers.sort_by(|one, other| other.risk.cmp(&one.risk).then(other.saving.total_cmp(&one.saving)));
        if workloads.len() != 1 {
            sizing.unjudged.extend(bare_pods(&self.cluster));
        }
        let requests_before = requests_by_namespace(&self.cluster);
        let (n_before, cost_before) = fleet(&self.cluster, &Removal::default());
        sizing.removal = if changes.is_empty() {
            Removal { gives_up: Some(Vec::new()), ..Removal::default() }
        } else {
            self.play_sizes(&changes, checking, &mut sizing, progress)
        };
        let (n_after, cost_after) = fleet(&self.cluster, &sizing.removal);
        sizing.n_nodes = [n_before, n_after];
        sizing.hourly_cost = [cost_before, cost_after];
        sizing.namespaces = share_costs([requests_before, requests_by_namespace(&self.cluster)], sizing.hourly_cost);
        sizing
    }

    fn play_sizes(
        &mut self,
        changes: &[Change],
        checking: Checking,
        sizing: &mut Sizing<'_>,
        progress: Progress<'_>,
    ) -> Removal {
        let n_added_before = self.cluster.added_nodes().len();
        let Self { recipe, cluster, .. } = self;
        // A packing uses its cluster up, so it gets one of its own.
        let pack = || {
            let mut copy = recipe.play()?;
            copy.let_time_pass();
            roll_out(&mut copy.cluster, changes);
            Some(copy.pack(Effort::Brief, &mut |_, _| {}).removable)
        };
        let (known, removable) = std::thread::scope(|scope| {
            let packing = scope.spawn(pack);
            let known = checking.covers(cluster).then(|| check::findings_without_fixes(cluster, &[]));
            let stuck = roll_out(cluster, changes);
            sizing.stuck = check::findings_of_stuck(cluster, stuck);
            (known, packing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let nodes_added = self.cluster.added_nodes()[n_added_before..].to_vec();
        let known = known.map(|known| [known, sizing.stuck.clone()].concat());
        let removal = self.drain_order_after_change(&removable.unwrap_or_default(), known.as_deref(), progress);
        Removal { nodes_added, ..removal }
    }
}

/// Replaces the pods of all the workloads at once, as a merge of the patch would. Returns those that are worse off.
fn roll_out(cluster: &mut Cluster, changes: &[Change]) -> Vec<WorkloadIndex> {
    let lack = |cluster: &Cluster, index: WorkloadIndex| cluster[index].shortfall() + cluster[index].n_to_replace();
    let before: Vec<_> = cluster.workloads().map(|(index, _)| (index, lack(cluster, index))).collect();
    let grew = cluster.set_growth(false);
    for (index, sizes) in changes {
        let sizes = sizes.clone();
        cluster.size_new_pods(*index, Some(Arc::new(move |spec| sizes.give_to_new(spec))));
        let workload = &cluster[*index];
        let rollout = workload.object().rollout;
        let rolls = workload.presence() == Presence::Defined && workload.kind().is_some_and(WorkloadKind::has_rollouts);
        if rolls && rollout.strategy != Strategy::OnDelete && !rollout.paused {
            cluster.restart(*index);
        } else {
            for pod in workload.pods().collect::<Vec<_>>() {
                cluster.delete_pod(pod);
            }
        }
    }
    cluster.settle();
    // The pools act only now, so that they add no node for a surge that the smaller pods make room for.
    cluster.set_growth(grew);
    cluster.resume_waiting();
    cluster.settle();
    let is_worse = |(index, lack_before): &(WorkloadIndex, usize)| lack(cluster, *index) > *lack_before;
    before.into_iter().filter(is_worse).map(|(index, _)| index).collect()
}

fn bare_pods(cluster: &Cluster) -> impl Iterator<Item = Unjudged> {
    let pods = cluster.pods().map(|(_, pod)| pod).filter(|pod| pod.workload.is_none() && pod.state.is_running());
    let doubt = || Doubt::Unread("a pod with no controller is not sized".into());
    pods.filter(|pod| !pod.pod.belongs_to_its_node())
        .map(move |pod| Unjudged { subject: WorkloadId::of_pod(&pod.pod), doubt: doubt() })
}

/// How many nodes are left after the drains, and what they cost.
fn fleet(cluster: &Cluster, removal: &Removal) -> (usize, Price) {
    let drained: foldhash::HashSet<&Str> = removal.drain_order.iter().collect();
    let kept = || cluster.nodes().filter(|node| !drained.contains(&node.meta.name));
    (kept().count(), kept().map(|node| cluster.pools().price_of(node)).sum())
}

/// What an hour of so many millicores and bytes is estimated to cost.
fn worth(amounts: [i64; 2]) -> f64 {
    amounts[Resource::Cpu] as f64 / 1000.0 * RATES[0] + amounts[Resource::Memory] as f64 / f64::from(1 << 30) * RATES[1]
}

fn requests_by_namespace(cluster: &Cluster) -> BTreeMap<Str, [i64; 2]> {
    let mut totals = BTreeMap::<Str, [i64; 2]>::new();
    for (_, pod) in cluster.pods().filter(|(_, pod)| pod.state.is_running()) {
        let requests = pod.pod.spec.requests();
        let total = totals.entry(pod.pod.meta.namespace.clone()).or_default();
        *total = per_resource(|resource| total[resource].saturating_add(requests.amount(resource.name())));
    }
    totals
}

/// Shares the fleet's cost out among the namespaces by what they request, with the dearest first.
fn share_costs(requests: [BTreeMap<Str, [i64; 2]>; 2], costs: [Price; 2]) -> Vec<NamespaceCost> {
    let mut namespaces = BTreeMap::<&Str, NamespaceCost>::new();
    for (side, (requests, cost)) in requests.iter().zip(costs).enumerate() {
        let total: f64 = requests.values().copied().map(worth).sum();
        for (name, amounts) in requests.iter().filter(|_| total > 0.0) {
            let entry =
                namespaces.entry(name).or_insert_with(|| NamespaceCost { name: name.clone(), ..Default::default() });
            entry.requests[side] = *amounts;
            entry.hourly_cost[side] = Price { hourly: cost.hourly * worth(*amounts) / total, ..cost };
        }
    }
    let mut namespaces: Vec<_> = namespaces.into_values().collect();
    namespaces.sort_by(|one, other| other.hourly_cost[0].hourly.total_cmp(&one.hourly_cost[0].hourly));
    namespaces
}
