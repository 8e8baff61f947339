//! A KubeSchedulerConfiguration: the profiles, their plugins, and how the scheduler runs.
//!
//! Upstream: `pkg/scheduler/apis/config/types.go`, and `types_pluginargs.go` beside it.

use std::sync::Arc;
use std::time::Duration;

use crate::{
    CPU, DEFAULT_SCHEDULER, DynamicPolicy, Extender, HardLimit, MEMORY, NodeAffinity, Str, TopologySpreadConstraint,
};

/// The largest weight that a plugin may have. It keeps the weighted resource scores within 32 bits.
pub const MAX_PLUGIN_WEIGHT: i32 = 1_000_000;

/// The parts of a KubeSchedulerConfiguration that Plimsoll obeys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SchedulerConfiguration {
    /// The profiles, each with a `schedulerName` of its own. An empty list stands for one default profile.
    pub profiles: Vec<ProfileConfiguration>,
    /// The extenders, which apply to every profile of this configuration.
    pub extenders: Vec<Extender>,
    /// How many of the nodes kube-scheduler scores, or 0 for its own rule. Plimsoll scores every node, but judges
    /// kube-scheduler by this.
    pub percentage_of_nodes_to_score: u8,
    /// How long a pod backs off after a failure, and how long it waits for its volumes.
    pub timeouts: SchedulerTimeouts,
    /// How the scheduler reaches the API server.
    pub client_connection: ClientConnection,
    /// How replicas of the scheduler choose their leader.
    pub leader_election: LeaderElection,
}

/// How long the scheduler waits before it tries a pod again, or gives up on binding it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchedulerTimeouts {
    /// The backoff after a pod's first failed attempt. It doubles with each further one.
    pub initial_backoff: Duration,
    /// The longest that a pod's backoff grows.
    pub max_backoff: Duration,
    /// How long a pod may wait for its claims to be bound.
    pub bind_timeout: Duration,
}

impl Default for SchedulerTimeouts {
    fn default() -> Self {
        Self {
            initial_backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(10),
            bind_timeout: Duration::from_secs(600),
        }
    }
}

/// The configuration's `clientConnection`. A field is `None` where it has not been set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClientConnection {
    /// The path of the kubeconfig file to connect with.
    pub kubeconfig: Option<Str>,
    /// The time from one request to the next, which is the inverse of `qps`.
    pub interval: Option<Duration>,
    /// How many requests may be sent at once, ahead of that pace.
    pub burst: Option<u32>,
}

impl ClientConnection {
    /// The time between requests at this many a second. It is `None`, for no limit, unless `qps` is above zero.
    pub fn interval_at(qps: f64) -> Option<Duration> {
        (qps > 0.0).then(|| Duration::from_secs_f64(qps.max(0.001).recip()))
    }
}

/// The configuration's `leaderElection`. A field is `None` where it has not been set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LeaderElection {
    /// Whether a replica must hold the Lease before it schedules.
    pub leader_elect: Option<bool>,
    /// How long other replicas wait for a Lease that is not renewed.
    pub lease_duration: Option<Duration>,
    /// How long the leader tries to renew its Lease before it stops leading.
    pub renew_deadline: Option<Duration>,
    /// The time between two tries to take or renew the Lease.
    pub retry_period: Option<Duration>,
    /// The name of the Lease.
    pub resource_name: Option<Str>,
    /// The namespace of the Lease.
    pub resource_namespace: Option<Str>,
}

/// One entry of `profiles`, as it is written. The scheduler merges it with the default plugins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProfileConfiguration {
    /// The `schedulerName` of the pods that the profile schedules.
    pub scheduler_name: Str,
    /// What the profile enables and disables, by extension point.
    pub plugins: Vec<(ExtensionPoint, PluginSet)>,
    /// What the profile gives under `pluginConfig`.
    pub args: PluginArgs,
}

impl Default for ProfileConfiguration {
    fn default() -> Self {
        Self { scheduler_name: DEFAULT_SCHEDULER.into(), plugins: Vec::new(), args: PluginArgs::default() }
    }
}

/// A step of the scheduling cycle at which plugins run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtensionPoint {
    /// Stands for every point that a plugin extends.
    MultiPoint,
    /// Decides whether a pod may join the queue.
    PreEnqueue,
    /// Orders the queue.
    QueueSort,
    /// Looks at the pod before any node, and may refuse it.
    PreFilter,
    /// Rejects the nodes that cannot run the pod.
    Filter,
    /// Looks for a way out when no node is left, such as preemption.
    PostFilter,
    /// Prepares for scoring.
    PreScore,
    /// Ranks the nodes that are left.
    Score,
    /// Sets aside what the pod will need on the chosen node.
    Reserve,
    /// Allows or denies the pod's binding.
    Permit,
    /// Makes the writes that must come before the binding.
    PreBind,
    /// Binds the pod to its node.
    Bind,
    /// Follows a binding.
    PostBind,
}

impl ExtensionPoint {
    /// Every extension point with its key under `plugins`, in the order of the variants.
    pub const NAMES: [(&str, Self); 13] = [
        ("multiPoint", Self::MultiPoint),
        ("preEnqueue", Self::PreEnqueue),
        ("queueSort", Self::QueueSort),
        ("preFilter", Self::PreFilter),
        ("filter", Self::Filter),
        ("postFilter", Self::PostFilter),
        ("preScore", Self::PreScore),
        ("score", Self::Score),
        ("reserve", Self::Reserve),
        ("permit", Self::Permit),
        ("preBind", Self::PreBind),
        ("bind", Self::Bind),
        ("postBind", Self::PostBind),
    ];

    /// The extension point's key under `plugins`.
    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

/// What a profile changes at one extension point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PluginSet {
    /// The plugins to run there, in order.
    pub enabled: Vec<EnabledPlugin>,
    /// The names of the default plugins not to run there. `*` stands for all of them.
    pub disabled: Vec<Str>,
}

/// One entry of the plugins that a profile enables at an extension point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EnabledPlugin {
    /// The plugin's name, such as `NodeResourcesFit`.
    pub name: Str,
    /// What the plugin's scores are multiplied by. It is 0 where the entry gives no weight.
    pub weight: i32,
}

/// The arguments of all of a profile's plugins, with kube-scheduler's defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PluginArgs {
    /// The arguments of NodeResourcesFit.
    pub node_resources_fit: NodeResourcesFitArgs,
    /// The arguments of NodeResourcesBalancedAllocation.
    pub balanced_allocation: BalancedAllocationArgs,
    /// The arguments of NodeAffinity.
    pub node_affinity: NodeAffinityArgs,
    /// The arguments of PodTopologySpread.
    pub pod_topology_spread: PodTopologySpreadArgs,
    /// The arguments of InterPodAffinity.
    pub inter_pod_affinity: InterPodAffinityArgs,
    /// VolumeBinding's `shape`, by which it scores. An empty one stands for the default, which prefers free storage.
    pub volume_binding_shape: Vec<UtilizationShapePoint>,
    /// The arguments of LoadAware.
    pub load_aware: LoadAwareArgs,
    /// The arguments of Dynamic.
    pub dynamic: DynamicArgs,
    /// The arguments of any other plugin as JSON, by the plugin's name. Such a plugin reads them itself.
    pub others: Vec<(Str, String)>,
}

/// How NodeResourcesFit filters and scores.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeResourcesFitArgs {
    /// Whether emptier or fuller nodes score higher.
    pub scoring_strategy: ScoringStrategy,
    /// The resources that count towards the score.
    pub scored_resources: Vec<ResourceWeight>,
    /// The extended resources that need not fit.
    pub ignored_resources: Vec<Str>,
    /// The prefixes, as in `example.com`, of further extended resources that need not fit.
    pub ignored_resource_groups: Vec<Str>,
}

impl Default for NodeResourcesFitArgs {
    fn default() -> Self {
        Self {
            scoring_strategy: ScoringStrategy::LeastAllocated,
            scored_resources: [CPU, MEMORY].map(|name| ResourceWeight { name: name.into(), weight: 1 }).into(),
            ignored_resources: Vec::new(),
            ignored_resource_groups: Vec::new(),
        }
    }
}

/// A resource that NodeResourcesFit scores.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ResourceWeight {
    /// The resource's name, such as `cpu`.
    pub name: Str,
    /// The resource's weight in the mean of all resources' scores.
    pub weight: i64,
}

/// How NodeResourcesFit turns the share of a resource that is requested into a score.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ScoringStrategy {
    /// The emptier a node, the higher it scores.
    LeastAllocated,
    /// The fuller a node, the higher it scores.
    MostAllocated,
    /// The score follows the line through these points, whose utilization rises.
    RequestedToCapacityRatio(Vec<UtilizationShapePoint>),
}

/// A point of the shape of [`ScoringStrategy::RequestedToCapacityRatio`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UtilizationShapePoint {
    /// How much of the resource is requested, from 0 to 100.
    pub utilization: i64,
    /// The score at that utilization, from 0 to 10.
    pub score: i64,
}

/// How NodeResourcesBalancedAllocation scores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BalancedAllocationArgs {
    /// The resources that should be equally full.
    pub resources: Vec<Str>,
}

impl Default for BalancedAllocationArgs {
    fn default() -> Self {
        Self { resources: vec![CPU.into(), MEMORY.into()] }
    }
}

/// What the NodeAffinity plugin adds to each pod's own rules.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeAffinityArgs {
    /// An affinity that applies to every pod of the profile.
    pub added_affinity: NodeAffinity,
}

/// How PodTopologySpread treats pods that have no constraints of their own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodTopologySpreadArgs {
    /// The constraints that such pods get. `None` stands for `defaultingType: System`.
    pub default_constraints: Option<Vec<TopologySpreadConstraint>>,
}

/// How InterPodAffinity scores the terms of the pods that are on nodes already.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InterPodAffinityArgs {
    /// The weight of such a pod's required affinity for the incoming pod.
    pub hard_pod_affinity_weight: i32,
    /// Whether to skip scoring for an incoming pod that has no preferred terms itself.
    pub ignore_preferred_terms_of_existing_pods: bool,
}

impl Default for InterPodAffinityArgs {
    fn default() -> Self {
        Self { hard_pod_affinity_weight: 1, ignore_preferred_terms_of_existing_pods: false }
    }
}

/// How LoadAware treats samples and hot nodes, unless a LoadPolicy says otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoadAwareArgs {
    /// A node whose last sample is older than this counts by its requests.
    pub max_sample_age: Option<Duration>,
    /// A node is rejected if, with the pod, it is expected to use more than this.
    pub hard_limit: HardLimit,
}

/// Which policy Crane's Dynamic plugin follows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DynamicArgs {
    /// The path of the file that holds the policy.
    pub policy_config_path: Option<Str>,
    /// The policy that a driver has read from that file. Without it, Dynamic follows the one that Crane ships.
    pub policy: Option<Arc<DynamicPolicy>>,
}
