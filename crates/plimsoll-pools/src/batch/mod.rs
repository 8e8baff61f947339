//! Plans nodes for the pods that are Pending together.
//!
//! The pods go from the largest to the smallest. Each tries the nodes that are planned already, and then a new one from
//! the first pool that suits it. A planned node keeps every type that could hold all its pods, and gets the cheapest of
//! those at the end. Meanwhile it stands in the scheduler with its pods, so that spreads and affinities count them.
//!
//! Upstream: `pkg/controllers/provisioning/scheduling/scheduler.go` and `nodeclaim.go` in kubernetes-sigs/karpenter, and
//! `estimator/binpacking_estimator.go` and `expander/waste/waste.go` in cluster-autoscaler.

mod domains;
mod opening;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_model::{Labels, Node, Object, Pod, PodSpec, Shared, Str};
use plimsoll_scheduler::{NodeId, PodId, Scheduler};

use crate::amounts::Amounts;
use crate::pool::{Manager, PoolIndex, PoolUsage};
use crate::pools::Pools;
use crate::preferences;
use crate::refusal::PoolRefusal;
use crate::rooms::Rooms;
use crate::wants::Wants;

/// As many nodes as Kubernetes supports in a cluster. A pool with no limit would otherwise never stop.
pub const MAX_ADDED_NODES: usize = 5000;

/// A pod that has no node.
#[derive(Clone, Debug)]
pub struct WaitingPod {
    /// The number by which the caller knows the pod.
    pub id: usize,
    /// The pod as admission left it.
    pub pod: Arc<Pod>,
}

/// A node that a pool launches.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The pool that launches it.
    pub pool: PoolIndex,
    /// The node as its kubelet will register it.
    pub node: Arc<Node>,
    /// The pods that it is for.
    pub pods: Vec<WaitingPod>,
    site: usize,
    offer: usize,
    chosen_labels: Labels,
}

/// What bounds one batch, besides the pools themselves.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// The zones in which no node comes up.
    pub lost_zones: BTreeSet<Str>,
    /// How many nodes the model has added so far.
    pub n_added: usize,
    /// A node has at most so many millicores, unless one pod needs more.
    pub max_node_cpu: Option<i64>,
}

/// One round of planning. It leaves the scheduler as it found it, once it is [finished](Self::finish).
pub struct Batch<'a> {
    pools: &'a Pools,
    scheduler: &'a mut Scheduler,
    rooms: &'a mut Rooms,
    limits: Limits,
    /// What each pool has, with the largest type of each node that is planned.
    usage: Vec<PoolUsage>,
    planned: Vec<Planned>,
    assumed: Vec<PodId>,
    domain_markers: Vec<Arc<Node>>,
    /// Whether a refusal by the scheduler comes with its reasons, which take a look at every node.
    wants_reasons: bool,
}

/// A node that is planned.
struct Planned {
    pool: PoolIndex,
    site: usize,
    /// What stands for the node in the scheduler.
    stand_in: Arc<Node>,
    id: NodeId,
    chosen_labels: Labels,
    /// The places of the site's offers that could hold all the pods, in the pool's order.
    offers: Vec<usize>,
    rooms: Arc<[Amounts]>,
    /// Of each resource, the most room that any of those has.
    most_room: Amounts,
    used: Amounts,
    pods: Vec<WaitingPod>,
}

/// A pod with one set of its preferences required.
struct Attempt {
    pod: Pod,
    needs: Amounts,
    wants: Wants,
    /// Whether this is the pod as it is written, which is all that Cluster Autoscaler goes by.
    is_as_written: bool,
    /// How many pods with these needs are still to be planned, with this one.
    n_alike: usize,
}

impl<'a> Batch<'a> {
    /// Starts a round. `usage` has an entry for each pool.
    pub fn new(
        pools: &'a Pools,
        scheduler: &'a mut Scheduler,
        rooms: &'a mut Rooms,
        usage: Vec<PoolUsage>,
        limits: Limits,
    ) -> Self {
        Self {
            pools,
            scheduler,
            rooms,
            limits,
            usage,
            planned: Vec::new(),
            assumed: Vec::new(),
            domain_markers: Vec::new(),
            wants_reasons: false,
        }
    }

    /// Counts a node that an earlier round has launched and that is not there yet. Its spare room is used first.
    pub fn add_starting(&mut self, launch: &Launch) {
        self.usage[launch.pool.0].count(&launch.node, true);
        let place = self.plan_node(
            launch.pool,
            launch.site,
            launch.node.clone(),
            launch.chosen_labels.clone(),
            vec![launch.offer],
        );
        for waiting in &launch.pods {
            self.seat(place, waiting.clone(), &Amounts::needed_by(&waiting.pod));
        }
    }

    /// Plans for all the pods. Returns those for which no node is planned, each with what every pool has said. A pod
    /// that turns out to fit one of the cluster's nodes, once the others have their places, comes with nothing.
    pub fn plan(&mut self, pods: Vec<WaitingPod>) -> Vec<(WaitingPod, Vec<PoolRefusal>)> {
        self.mark_domains(&pods);
        let mut pods: Vec<_> = pods.into_iter().map(|waiting| (Amounts::needed_by(&waiting.pod), waiting)).collect();
        pods.sort_by_key(|(needs, waiting)| (Reverse((needs.cpu, needs.memory)), waiting.id));
        let mut left = Vec::new();
        let mut last_specs: Vec<Shared<PodSpec>> = Vec::new();
        for alike in pods.chunk_by(|(left, _), (right, _)| left == right) {
            for (place, (needs, waiting)) in alike.iter().enumerate() {
                if last_specs.last() != Some(&waiting.pod.spec) {
                    last_specs = preferences::from_strict_to_loose(&waiting.pod.spec);
                }
                if let Err(refusals) = self.plan_pod(waiting, needs, &mut last_specs, alike.len() - place) {
                    left.push((waiting.clone(), refusals));
                }
            }
        }
        left
    }

    /// Plans for one pod. If no node is planned, it returns what each pool has said, with the scheduler's reasons.
    pub fn ask(&mut self, waiting: WaitingPod) -> Vec<PoolRefusal> {
        self.wants_reasons = true;
        self.plan(vec![waiting]).pop().map(|(_, refusals)| refusals).unwrap_or_default()
    }

    /// A preference that cannot be met is taken out of `specs`, since it cannot be met for the next replica either.
    fn plan_pod(
        &mut self,
        waiting: &WaitingPod,
        needs: &Amounts,
        specs: &mut Vec<Shared<PodSpec>>,
        n_alike: usize,
    ) -> Result<(), Vec<PoolRefusal>> {
        if self.fits_present_node(&waiting.pod) {
            return Err(Vec::new());
        }
        loop {
            let pod = Pod { spec: specs[0].clone(), ..Pod::clone(&waiting.pod) };
            let is_as_written = specs.len() == 1;
            let attempt = Attempt { wants: Wants::of(&pod.spec), pod, needs: needs.clone(), is_as_written, n_alike };
            match self.join_planned(&attempt).map_or_else(|| self.open_node(&attempt), Ok) {
                Ok(place) => {
                    self.seat(place, waiting.clone(), needs);
                    return Ok(());
                }
                Err(refusals) if is_as_written => return Err(refusals),
                Err(_) => _ = specs.remove(0),
            }
        }
    }

    /// A spread or an affinity may let a pod on to a node that is there, now that others have been planned for.
    fn fits_present_node(&mut self, pod: &Arc<Pod>) -> bool {
        let spec = &pod.spec;
        let follows_others =
            !spec.pod_affinity.required.is_empty() || spec.topology_spread_constraints.iter().any(|it| it.hard);
        if !follows_others || self.planned.is_empty() {
            return false;
        }
        let hosts = self.scheduler.hosts_with_room(pod);
        let Some(node) = hosts.iter().find(|node| self.planned.iter().all(|planned| planned.id != *node)) else {
            return false;
        };
        self.assumed.push(self.scheduler.assume(pod.clone(), node));
        true
    }

    /// Finds the planned node with the fewest pods that can take this one too, and narrows its types.
    fn join_planned(&mut self, attempt: &Attempt) -> Option<usize> {
        let has_room = |planned: &Planned| {
            planned.most_room.holds(&planned.used, &attempt.needs)
                && (attempt.is_as_written || self.pools[planned.pool].manager == Manager::Karpenter)
        };
        let mut places: Vec<usize> = (0..self.planned.len()).filter(|place| has_room(&self.planned[*place])).collect();
        if places.is_empty() {
            return None;
        }
        let hosts = self.scheduler.hosts_given_room(&attempt.pod);
        places.retain(|place| hosts.contains(self.planned[*place].id));
        places.sort_by_key(|place| self.planned[*place].pods.len());
        places.into_iter().find(|place| {
            let planned = &mut self.planned[*place];
            let site = &self.pools[planned.pool].sites[planned.site];
            let suits = |offer: &usize| {
                planned.rooms[*offer].holds(&planned.used, &attempt.needs)
                    && attempt.wants.are_met([&site.offers[*offer].labels, &planned.chosen_labels, &site.labels])
            };
            let offers: Vec<usize> = planned.offers.iter().copied().filter(suits).collect();
            let is_enough = opening::lacking_min_values(&self.pools[planned.pool], site, &offers).is_none();
            if offers.is_empty() || !is_enough {
                return false;
            }
            planned.set_offers(offers);
            true
        })
    }

    /// Adds a node to the plan, and to the scheduler if it does not stand there yet. Returns its place.
    fn plan_node(
        &mut self,
        pool: PoolIndex,
        site: usize,
        stand_in: Arc<Node>,
        chosen_labels: Labels,
        offers: Vec<usize>,
    ) -> usize {
        let id = self.scheduler.add_node(stand_in.clone());
        let rooms = self.rooms.at(self.pools, pool, site);
        let empty = Amounts::default();
        let mut planned = Planned {
            pool,
            site,
            stand_in,
            id,
            chosen_labels,
            offers: Vec::new(),
            rooms,
            most_room: empty.clone(),
            used: empty,
            pods: Vec::new(),
        };
        planned.set_offers(offers);
        self.planned.push(planned);
        self.planned.len() - 1
    }

    fn seat(&mut self, place: usize, waiting: WaitingPod, needs: &Amounts) {
        let planned = &mut self.planned[place];
        self.assumed.push(self.scheduler.assume(waiting.pod.clone(), planned.id));
        planned.used.add(needs);
        planned.pods.push(waiting);
    }

    /// Takes all that was planned out of the scheduler. Returns the nodes, with those that were starting first.
    pub fn finish(self) -> Vec<Launch> {
        for pod in self.assumed.into_iter().rev() {
            self.scheduler.remove_pod(pod);
        }
        for planned in self.planned.iter().rev() {
            self.scheduler.delete(&Object::Node(planned.stand_in.clone()));
        }
        for marker in self.domain_markers.into_iter().rev() {
            self.scheduler.delete(&Object::Node(marker));
        }
        let launch = |planned: Planned| {
            let pool = &self.pools[planned.pool];
            let site = &pool.sites[planned.site];
            let offer = planned.offers[0];
            let node = pool.node(&planned.stand_in.meta.name, site, &site.offers[offer], &planned.chosen_labels);
            let chosen_labels = planned.chosen_labels;
            Launch {
                pool: planned.pool,
                node: Arc::new(node),
                chosen_labels,
                pods: planned.pods,
                site: planned.site,
                offer,
            }
        };
        self.planned.into_iter().map(launch).collect()
    }
}

impl Planned {
    fn set_offers(&mut self, offers: Vec<usize>) {
        if offers.len() != self.offers.len() {
            self.most_room = Amounts::default();
            for &offer in &offers {
                self.most_room.raise_to(&self.rooms[offer]);
            }
        }
        self.offers = offers;
    }
}
