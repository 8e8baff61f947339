//! The node autoscalers: once all else rests, the pools add nodes for the pods that are still Pending.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{
    CsiNode, Labels, Meta, Node, NodeChoice, Object, Pod, PodSpec, Shared, Str, ZONE_LABEL, format_str,
};
use plimsoll_pools::{
    Batch, Halt, Launch, Limits, MAX_ADDED_NODES, Pool, PoolIndex, PoolRefusal, PoolUsage, Pools, Refusal, Rooms,
    WaitingPod,
};
use plimsoll_scheduler::{Failure, Reason};

use super::Cluster;
use crate::doubt::Doubt;
use crate::ids::PodIndex;
use crate::report::{AddedNode, Event};
use crate::workload::Presence;

/// A pod for which so many nodes have come in vain gets no more. Something that the plan does not see keeps it off.
const MAX_NODES_FOR_A_POD: u8 = 3;
/// A pod that has been Pending for longer than this would have had its node by now.
const OVERDUE_SECONDS: i64 = 600;

/// What the node autoscalers go by. A trial takes back any change to it.
#[derive(Clone, Default)]
pub(super) struct Growth {
    pub(super) pools: Arc<Pools>,
    pub(super) is_on: bool,
    /// The zones that a driver has said are lost.
    lost_zones: BTreeSet<Str>,
    max_node_cpu: Option<i64>,
}

impl Growth {
    pub(super) fn new(pools: Pools, is_on: bool) -> Self {
        Self { pools: Arc::new(pools), is_on, ..Self::default() }
    }
}

/// The room that the pools' types have, with what it was worked out from.
#[derive(Default)]
pub(super) struct KnownRooms {
    pools: Arc<Pools>,
    daemon_specs: Vec<Shared<PodSpec>>,
    rooms: Rooms,
}

/// What the node autoscalers have yet to do.
#[derive(Default)]
pub(super) struct ScaleUps {
    /// The pods that have been left Pending since the last round.
    waiting: BTreeSet<PodIndex>,
    /// The nodes on their way, each with the time at which it is there.
    starting: Vec<(i64, Launch)>,
    /// The pods that are tried again once the DaemonSets have their pods on the new nodes.
    to_wake: Vec<PodIndex>,
    /// The node that each pod tries first.
    nominations: HashMap<PodIndex, Str>,
    n_nodes_by_pod: HashMap<PodIndex, u8>,
}

impl ScaleUps {
    /// When the next node is there.
    pub(super) fn next_arrival(&self) -> Option<i64> {
        self.starting.iter().map(|(time, _)| *time).min()
    }
}

impl Cluster {
    /// The pools and the groups that the input shows, whether or not they grow.
    pub fn pools(&self) -> &Arc<Pools> {
        &self.growth.pools
    }

    /// What a pool's nodes come to.
    pub fn pool_usage(&self, pool: PoolIndex) -> &PoolUsage {
        &self.pool_usage[pool.get()]
    }

    /// Whether some pool adds nodes for Pending pods.
    pub fn grows(&self) -> bool {
        self.growth.is_on && self.pools().iter().any(|(_, pool)| pool.grows())
    }

    /// Turns the node autoscalers off, or on again. Returns whether they were on.
    pub fn set_growth(&mut self, is_on: bool) -> bool {
        std::mem::replace(&mut self.growth.is_on, is_on)
    }

    /// Keeps new nodes to so many millicores, unless one pod needs more.
    pub fn set_max_node_cpu(&mut self, max_cpu: Option<i64>) {
        self.growth.max_node_cpu = max_cpu;
    }

    /// Puts a changed pool in the place of one, as an edit of its limits or its types does.
    pub fn set_pool(&mut self, index: PoolIndex, pool: Pool) {
        self.growth.pools = Arc::new(self.growth.pools.with(index, pool));
        self.agenda.has_room = true;
    }

    /// Keeps the pools from adding nodes in a zone, if that is what has been chosen to fail.
    pub fn lose_zone(&mut self, choice: &NodeChoice) {
        if let NodeChoice::Label(key, zone) = choice
            && key == ZONE_LABEL
        {
            self.growth.lost_zones.insert(zone.clone());
        }
    }

    /// The nodes that the pools have added, in that order.
    pub fn added_nodes(&self) -> &[AddedNode] {
        &self.added_nodes
    }

    /// The node that a pool would add for a pod, or else what each pool says. It changes nothing.
    pub fn ask_pools(&mut self, pod: &Arc<Pod>, failure: &Failure) -> Result<AddedNode, Vec<PoolRefusal>> {
        if !self.growth.is_on || !may_get_node(pod, failure) {
            return Err(Vec::new());
        }
        let waiting = WaitingPod { id: 0, pod: pod.clone() };
        let (refusals, mut launches) = self.in_batch(&[], |batch| batch.ask(waiting));
        launches.pop().map(|launch| self.describe(launch.pool, launch.node)).ok_or(refusals)
    }

    /// The room that each type of the pools has for pods besides those of DaemonSets.
    pub fn rooms(&mut self) -> &mut Rooms {
        let defined =
            self.daemon_sets().filter(|it| it.presence() == Presence::Defined && !it.object().meta.terminating);
        let daemons: Vec<Arc<Pod>> = defined.map(|workload| workload.prototype().clone()).collect();
        let known = &self.known_rooms;
        if !Arc::ptr_eq(&known.pools, self.pools()) || !daemons.iter().map(|pod| &pod.spec).eq(&known.daemon_specs) {
            let daemon_specs = daemons.iter().map(|pod| pod.spec.clone()).collect();
            let rooms = Rooms::new(daemons.into_iter().map(|pod| self.admit(pod).0).collect());
            self.known_rooms = KnownRooms { pools: self.pools().clone(), daemon_specs, rooms };
        }
        &mut self.known_rooms.rooms
    }

    /// Tells the node autoscalers of a pod that the scheduler has found no node for.
    pub(super) fn await_node(&mut self, index: PodIndex, failure: &Failure) {
        if self.growth.is_on && !self.pools().is_empty() && may_get_node(&self[index].pod, failure) {
            self.agenda.scale_ups.waiting.insert(index);
        }
    }

    /// The new node that was planned for a pod, the first time that it is asked for.
    pub(super) fn take_nomination(&mut self, index: PodIndex) -> Option<Str> {
        let nominations = &mut self.agenda.scale_ups.nominations;
        if nominations.is_empty() { None } else { nominations.remove(&index) }
    }

    /// Takes the next step of a scale-up. Returns false if there is none.
    pub(super) fn advance_scale_up(&mut self) -> bool {
        let scale_ups = &mut self.agenda.scale_ups;
        if !scale_ups.to_wake.is_empty() {
            for pod in std::mem::take(&mut scale_ups.to_wake) {
                self.push(pod);
            }
            return true;
        }
        if scale_ups.waiting.is_empty() {
            return false;
        }
        self.plan_nodes();
        true
    }

    fn plan_nodes(&mut self) {
        let mut waiting = std::mem::take(&mut self.agenda.scale_ups.waiting);
        let mut starting = std::mem::take(&mut self.agenda.scale_ups.starting);
        for (_, launch) in &mut starting {
            launch.pods.retain(|planned| self[PodIndex::new(planned.id)].state.is_unbound());
            launch.pods.iter().for_each(|planned| _ = waiting.remove(&PodIndex::new(planned.id)));
        }
        let n_nodes_for = |pod: &PodIndex| self.agenda.scale_ups.n_nodes_by_pod.get(pod).copied().unwrap_or(0);
        waiting.retain(|pod| self[*pod].state.is_unbound() && n_nodes_for(pod) < MAX_NODES_FOR_A_POD);
        let pods = waiting.into_iter().map(|pod| WaitingPod { id: pod.get(), pod: self[pod].pod.clone() }).collect();
        let (left, launches) = self.in_batch(&starting, |batch| batch.plan(pods));

        let has_launched = launches.len() > starting.len();
        for (pod, refusals) in left {
            let pod = PodIndex::new(pod.id);
            // A batch counts the largest type of each new node, so there may be more to have in the next.
            if has_launched && refusals.iter().any(|it| matches!(it.refusal, Refusal::Limit { .. })) {
                self.agenda.scale_ups.waiting.insert(pod);
            }
            for PoolRefusal { name, gap, .. } in refusals {
                gap.into_iter().for_each(|gap| self.doubt_pod(pod, Doubt::PoolMayHelp(name.clone(), gap)));
            }
        }
        let now = self.now.unwrap_or(0);
        let arrivals =
            starting.iter().map(|(time, _)| *time).chain(std::iter::repeat(now + i64::from(self.node_startup_delay)));
        self.agenda.scale_ups.starting = arrivals.zip(launches).collect();
        self.add_nodes_due_by(now);
    }

    /// Plays one batch, with the nodes that are starting. Returns its result, and all the nodes that are planned.
    fn in_batch<T>(&mut self, starting: &[(i64, Launch)], play: impl FnOnce(&mut Batch<'_>) -> T) -> (T, Vec<Launch>) {
        self.rooms();
        let limits = Limits {
            lost_zones: self.lost_zones(),
            n_added: self.added_nodes.len(),
            max_node_cpu: self.growth.max_node_cpu,
        };
        let usage = self.pool_usage.clone();
        let mut batch = Batch::new(&self.growth.pools, &mut self.scheduler, &mut self.known_rooms.rooms, usage, limits);
        for (_, launch) in starting {
            batch.add_starting(launch);
        }
        (play(&mut batch), batch.finish())
    }

    /// The zones that a driver has named, and those in which all of several nodes are unreachable.
    fn lost_zones(&self) -> BTreeSet<Str> {
        let mut n_unreachable = HashMap::<&Str, usize>::default();
        for zone in self.evicting_nodes.values().filter(|node| node.is_unreachable()).filter_map(|node| node.zone()) {
            *n_unreachable.entry(zone).or_default() += 1;
        }
        let is_lost = |zone: &Str, n_unreachable: usize| {
            self.growth.lost_zones.contains(zone)
                || (n_unreachable > 1 && self.nodes().filter(|node| node.zone() == Some(zone)).count() == n_unreachable)
        };
        let lost = n_unreachable.into_iter().filter(|(zone, count)| is_lost(zone, *count)).map(|(zone, _)| zone);
        lost.chain(&self.growth.lost_zones).cloned().collect()
    }

    /// Adds the nodes that have started by this time, and has their pods try them first.
    pub(super) fn add_nodes_due_by(&mut self, time: i64) {
        let due: Vec<_> = self.agenda.scale_ups.starting.extract_if(.., |(arrival, _)| *arrival <= time).collect();
        for (_, Launch { pool, node, pods, .. }) in due {
            for pod in pods.into_iter().map(|planned| PodIndex::new(planned.id)) {
                for doubt in self.doubts_of_new_node(pod, pool) {
                    self.doubt_pod(pod, doubt);
                }
                let scale_ups = &mut self.agenda.scale_ups;
                scale_ups.nominations.insert(pod, node.meta.name.clone());
                scale_ups.to_wake.push(pod);
                *scale_ups.n_nodes_by_pod.entry(pod).or_default() += 1;
            }
            self.add_node(pool, node);
        }
    }

    /// What it rests on that this pool adds a node for this pod.
    pub fn doubts_of_new_node(&self, index: PodIndex, pool: PoolIndex) -> Vec<Doubt> {
        let Pool { name, assumptions, .. } = &self.pools()[pool];
        let mut doubts: Vec<Doubt> =
            assumptions.iter().map(|gap| Doubt::PoolAssumed(name.clone(), gap.clone())).collect();
        let pod = &self[index].pod;
        let waited = self.dumped_at.zip(pod.meta.created_at).map_or(0, |(now, created_at)| now - created_at);
        if pod.status.unscheduled && waited > OVERDUE_SECONDS && !self.has_changed {
            doubts.push(Doubt::PoolHasNotActed(name.clone()));
        }
        doubts
    }

    /// Adds a node of a pool, with the storage drivers that the pool's other nodes have.
    pub fn add_node(&mut self, pool: PoolIndex, node: Arc<Node>) {
        let name = node.meta.name.clone();
        let example = self.pools()[pool].example.as_ref();
        if let Some(csi_node) = example.and_then(|example| self.scheduler.csi_node(example)) {
            self.put(&Object::CsiNode(Arc::new(CsiNode {
                meta: Meta::named("", name.clone()),
                ..CsiNode::clone(csi_node)
            })));
        }
        self.put(&Object::Node(node.clone()));
        self.added_nodes.push(self.describe(pool, node));
        self.record_event(Event::NodeAdded(name));
        // Other Pending pods may fit there too.
        self.agenda.has_stale_failures = true;
    }

    /// Deletes a node that its pool no longer needs, with whatever pods it still has.
    pub(crate) fn remove_node(&mut self, node: &Arc<Node>) {
        self.delete_nodes(std::slice::from_ref(node));
        self.record_event(Event::NodeRemoved(node.meta.name.clone()));
    }

    /// Counts a node in the usage of its pool, or with `is_present` false, out of it.
    pub(super) fn count_in_pool(&mut self, node: &Node, is_present: bool) {
        if let Some(pool) = self.growth.pools.of_node(node) {
            self.pool_usage[pool.get()].count(node, is_present);
        }
    }

    fn describe(&self, pool: PoolIndex, node: Arc<Node>) -> AddedNode {
        AddedNode { pool, pool_name: self.pools()[pool].name.clone(), price: self.pools().price_of(&node), node }
    }

    /// Brings each pool that has `replicas` up to that size.
    pub(super) fn fill_static_pools(&mut self) {
        let pools = self.pools().clone();
        for (index, pool) in
            pools.iter().filter(|(_, pool)| self.growth.is_on && pool.node_pool.is_some()).collect::<Vec<_>>()
        {
            let Some(Halt::Static(replicas)) = pool.halt else { continue };
            let size = replicas.min(pool.max_nodes.unwrap_or(u32::MAX)).min(MAX_ADDED_NODES as u32);
            for number in self.pool_usage(index).n_nodes..size {
                let Some(site) = pools.first_site(index, number as usize) else { break };
                let name = format_str!("{}-new-{}", pool.name, self.added_nodes.len() + 1);
                self.add_node(index, Arc::new(pool.node(&name, site, &site.offers[0], &Labels::default())));
            }
        }
    }
}

/// Whether a node autoscaler would add a node for a pod that has failed in this way. Neither adds one for a pod that
/// fits by its requests, as one does that is kept off a node only by its load.
fn may_get_node(pod: &Pod, failure: &Failure) -> bool {
    let is_of_load = |(reason, _): &(Reason, usize)| matches!(reason, Reason::LoadLimit(_) | Reason::Overloaded(..));
    let lacks_node = match failure {
        Failure::NoNodes => true,
        Failure::Unfit { rejections, .. } => !rejections.counts.iter().any(is_of_load),
        _ => false,
    };
    // Nothing says which devices a new node would have.
    lacks_node && !pod.belongs_to_its_node() && pod.node_name.is_none() && pod.spec.resource_claims.is_empty()
}
