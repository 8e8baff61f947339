//! The central type, and the calls by which a driver tells it of the cluster and reads that back.

use std::sync::Arc;

use plimsoll_devices::Inventory;
use plimsoll_model::{CsiNode, Node, Object, PODS, Pod, Release, Str};

use crate::cache::Cache;
use crate::class::PodClasses;
use crate::profile::Profiles;
use crate::sets::NodeId;
use crate::state::{Placement, PodId, Storage};

/// How full one resource of a node is, in millicores for CPU and in whole units for the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usage {
    /// The resource's name, which is `pods` for the node's limit on their number.
    pub resource: Str,
    /// What the node's pods request together.
    pub requested: i64,
    /// What the node offers to pods.
    pub allocatable: i64,
}

/// A cluster's state, and the decisions that follow from it.
///
/// A driver feeds it objects with [`apply`](Self::apply) and [`delete`](Self::delete), and bound pods with
/// [`add_pod`](Self::add_pod) and [`remove_pod`](Self::remove_pod), in any order. [`schedule`](Self::schedule) and
/// [`explain`](Self::explain) say where a pod would go, and change nothing.
///
/// # The scheduling cycle
///
/// To place a pod, a driver makes these calls, in this order.
///
/// | Step | Call | What the driver does with the result |
/// |---|---|---|
/// | PreEnqueue to Permit | [`run_cycle`](Self::run_cycle) | Parks the pod, evicts its victims, or goes on with its [`Reservation`](crate::Reservation) |
/// | Assume | [`add_pod`](Self::add_pod) | Keeps the [`PodId`]. This comes before the next pod's cycle |
/// | PreBind | [`pre_bind_tasks`](crate::Reservation::pre_bind_tasks) | Makes each write, and applies the objects that come of it |
/// | Bind | [`poll_binding`](Self::poll_binding) | Waits and asks again, or writes the binding |
/// | Unreserve, after a failure | [`unreserve`](Self::unreserve) and [`remove_pod`](Self::remove_pod) | Tries the pod again later |
///
/// Other pods' cycles may run once the pod is assumed. [`Dispatcher`](crate::Dispatcher) makes these calls for a live
/// cluster. A driver without a cluster plays the controllers itself, so each step succeeds at once:
///
/// ```
/// # use std::sync::Arc;
/// # use plimsoll_model::{Meta, Node, Object, PODS, Pod, PodSpec, quantity_of};
/// # use plimsoll_scheduler::{CycleOutcome, PreBindWrite, PreemptionMode, Profiles, Scheduler};
/// # let pod_of_priority = |name: &str, priority| {
/// #     let spec = PodSpec { priority: Some(priority), ..PodSpec::default() };
/// #     Arc::new(Pod { meta: Meta::named("shop", name), spec: spec.into(), ..Pod::default() })
/// # };
/// # let allocatable = [(PODS, quantity_of(PODS, 1))].into_iter().collect();
/// # let node_for_one_pod = Node { meta: Meta::named("", "small"), allocatable, ..Node::default() };
/// # let bind_or_provision = |_: &mut Scheduler, _| {};
/// # let allocate = |_: &mut Scheduler, _| {};
/// let mut scheduler = Scheduler::new(Profiles::default());
/// scheduler.apply(&Object::Node(Arc::new(node_for_one_pod)));
/// scheduler.add_pod(pod_of_priority("batch", 0), &"small".into());
///
/// let mut pod = pod_of_priority("web", 100);
/// let mut outcome = scheduler.run_cycle(&pod, PreemptionMode::On);
/// if let CycleOutcome::Preempting(nomination) = outcome {
///     for id in nomination.victims.into_iter().chain(nomination.nominations_to_clear) {
///         scheduler.remove_pod(id);
///     }
///     Arc::make_mut(&mut pod).status.nominated_node_name = Some(nomination.node_name);
///     outcome = scheduler.run_cycle(&pod, PreemptionMode::Off);
/// }
/// let CycleOutcome::Reserved(reservation) = outcome else { panic!("the pod stays Pending") };
/// let id = scheduler.add_pod(pod, reservation.node_name());
/// for task in reservation.pre_bind_tasks() {
///     match &task.write {
///         PreBindWrite::BindClaim(binding) => bind_or_provision(&mut scheduler, binding),
///         PreBindWrite::ReserveClaim(reservation) => allocate(&mut scheduler, reservation),
///     }
/// }
/// assert_eq!(scheduler.pods_on("small"), [id]);
/// ```
///
/// A driver that undoes its steps records the `before` of each of the reservation's
/// [`assumptions`](crate::Reservation::assumptions), ahead of its own writes. The cycle changes nothing else.
pub struct Scheduler {
    pub(crate) profiles: Profiles,
    pub(crate) cache: Cache,
    pub(crate) classes: PodClasses,
}

impl Scheduler {
    /// A scheduler with these profiles, for a cluster that is still empty.
    pub fn new(profiles: Profiles) -> Self {
        let mut cache = Cache::new(&profiles.configured_plugins(), profiles.release());
        for policy in profiles.load_policies() {
            cache.set_object(&Object::LoadPolicy(policy.clone()), true);
        }
        Self { profiles, cache, classes: PodClasses::default() }
    }

    /// Whether it knows how the scheduler of this name decides.
    pub fn has_profile(&self, name: &str) -> bool {
        self.profiles.names().any(|known| known == name)
    }

    /// Adds an object, or replaces the one with its name. Pods have methods of their own, and are passed over here,
    /// as are the kinds that no plugin reads.
    pub fn apply(&mut self, object: &Object) {
        self.cache.set_object(object, true);
    }

    /// Adds or replaces a node as [`apply`](Self::apply) does, and returns its id.
    pub fn add_node(&mut self, node: Arc<Node>) -> NodeId {
        let id = self.cache.cluster.nodes.acquire_id(&node.meta.name);
        self.apply(&Object::Node(node));
        self.cache.cluster.nodes.release_id(id);
        id
    }

    /// Removes the object with this one's kind and name.
    pub fn delete(&mut self, object: &Object) {
        self.cache.set_object(object, false);
    }

    /// Puts a pod on the node of this name, which need not be known yet. To update a pod, remove it and add it again.
    pub fn add_pod(&mut self, pod: Arc<Pod>, node: &Str) -> PodId {
        self.place_by_name(pod, node, Placement::Running)
    }

    /// Puts a pod on a node that exists. It is [`add_pod`](Self::add_pod) without the look-up of a name.
    pub fn assume(&mut self, pod: Arc<Pod>, node: NodeId) -> PodId {
        self.cache.add_pod(pod, node, Placement::Running)
    }

    /// Keeps room on a node for a pod that has preempted there, against pods of the same or lower priority.
    pub fn nominate(&mut self, pod: Arc<Pod>, node: &Str) -> PodId {
        self.place_by_name(pod, node, Placement::Nominated)
    }

    fn place_by_name(&mut self, pod: Arc<Pod>, node: &Str, placement: Placement) -> PodId {
        let node = self.cache.cluster.nodes.acquire_id(node);
        let id = self.cache.add_pod(pod, node, placement);
        self.cache.cluster.nodes.release_id(node);
        id
    }

    /// Takes a pod off its node, or ends its nomination, and returns it.
    pub fn remove_pod(&mut self, id: PodId) -> Arc<Pod> {
        self.cache.remove_pod(id)
    }

    /// Every node, in the order of their ids.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Arc<Node>)> {
        let nodes = &self.cache.cluster.nodes;
        nodes.all.iter().filter_map(|id| Some((id, nodes.get(id)?)))
    }

    /// The node of this name.
    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.cache.cluster.nodes.get(self.node_id(name)?)
    }

    /// The id of the node of this name, if that node exists.
    pub fn node_id(&self, name: &str) -> Option<NodeId> {
        self.cache.cluster.nodes.find(name)
    }

    /// The name of the node with this id.
    pub fn node_name(&self, id: NodeId) -> &Str {
        self.cache.cluster.nodes.name(id)
    }

    /// The CSINode of this name.
    pub fn csi_node(&self, name: &str) -> Option<&Arc<CsiNode>> {
        self.cache.cluster.csi_node(name)
    }

    /// The pod with this id, as it was added or nominated.
    pub fn pod(&self, id: PodId) -> &Arc<Pod> {
        &self.cache.cluster.placed(id).pod
    }

    /// The name of the node that the pod is on, or is nominated for.
    pub(crate) fn node_of(&self, id: PodId) -> &Str {
        self.node_name(self.cache.cluster.placed(id).node)
    }

    /// The pods that take room on the node of this name, whether or not that node exists, in the order that they came.
    pub fn pods_on(&self, node: &str) -> &[PodId] {
        let cluster = &self.cache.cluster;
        cluster.nodes.id_of(node).map_or(&[], |node| cluster.pods_on(node))
    }

    /// The claims, volumes and storage classes, with what Reserve has assumed of them.
    pub fn storage(&self) -> &Storage {
        &self.cache.cluster.storage
    }

    /// The device classes, slices and claims, with what Reserve has assumed of them.
    pub fn devices(&self) -> &Inventory {
        self.cache.cluster.devices.inventory()
    }

    /// The release of Kubernetes that the scheduler decides as.
    pub fn release(&self) -> Release {
        self.cache.cluster.release
    }

    /// How full a node is, starting with its number of pods, its CPU and its memory.
    pub fn usage(&self, node: NodeId) -> Vec<Usage> {
        let node_info = self.cache.cluster.resources.node_info(node);
        let mut usage =
            vec![Usage { resource: PODS.into(), requested: node_info.n_pods, allocatable: node_info.max_pods }];
        for resource in node_info.resources() {
            let allocation = node_info.allocation(&resource);
            let requested = allocation.requested.try_into().unwrap_or(i64::MAX);
            usage.push(Usage { resource: resource.name(), requested, allocatable: allocation.allocatable });
        }
        usage
    }
}
