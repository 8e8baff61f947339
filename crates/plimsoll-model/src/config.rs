//! A KubeSchedulerConfiguration.

use std::sync::Arc;
use std::time::Duration;

use crate::{CPU, DEFAULT_SCHEDULER, DynamicPolicy, MEMORY, NodeAffinity, Str, TopologySpreadConstraint};

/// The largest plugin weight. It keeps the weighted resource scores within 32 bits.
pub const MAX_PLUGIN_WEIGHT: i32 = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SchedulerConfiguration {
    pub profiles: Vec<ProfileConfiguration>,
    pub extenders: Vec<Extender>,
    /// 0 for kube-scheduler's own rule. Plimsoll scores every node, but judges kube-scheduler by this.
    pub percentage_of_nodes_to_score: u8,
    pub patience: Patience,
    pub client_connection: ClientConnection,
    pub leader_election: LeaderElection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patience {
    pub initial_backoff: Duration,
    pub max_backoff: Duration,
    /// For a pod's claims to be bound.
    pub bind_timeout: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        let [initial_backoff, max_backoff, bind_timeout] = [1, 10, 600].map(Duration::from_secs);
        Self { initial_backoff, max_backoff, bind_timeout }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClientConnection {
    pub kubeconfig: Option<Str>,
    /// From one request to the next, which is the inverse of `qps`.
    pub interval: Option<Duration>,
    pub burst: Option<u32>,
}

impl ClientConnection {
    /// `None`, for no limit, unless `qps` is above zero.
    pub fn interval_at(qps: f64) -> Option<Duration> {
        (qps > 0.0).then(|| Duration::from_secs_f64(qps.max(0.001).recip()))
    }
}

/// What is `None` has not been set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LeaderElection {
    pub leader_elect: Option<bool>,
    pub lease_duration: Option<Duration>,
    pub renew_deadline: Option<Duration>,
    pub retry_period: Option<Duration>,
    pub resource_name: Option<Str>,
    pub resource_namespace: Option<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extender {
    pub url_prefix: Str,
    /// It sees only the pods that ask for one of these, or all pods if there are none.
    pub managed_resources: Vec<Str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProfileConfiguration {
    pub scheduler_name: Str,
    pub plugins: Vec<(ExtensionPoint, PluginSet)>,
    pub args: PluginArgs,
}

impl Default for ProfileConfiguration {
    fn default() -> Self {
        Self { scheduler_name: DEFAULT_SCHEDULER.into(), plugins: Vec::new(), args: PluginArgs::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtensionPoint {
    MultiPoint,
    PreEnqueue,
    QueueSort,
    PreFilter,
    Filter,
    PostFilter,
    PreScore,
    Score,
    Reserve,
    Permit,
    PreBind,
    Bind,
    PostBind,
}

impl ExtensionPoint {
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

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PluginSet {
    /// Names with their weights; 0 where none was given.
    pub enabled: Vec<(Str, i32)>,
    pub disabled: Vec<Str>,
}

/// The arguments of all plugins, with kube-scheduler's defaults.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PluginArgs {
    pub scoring_strategy: ScoringStrategy,
    /// The resources that NodeResourcesFit scores, with their weights.
    pub scored_resources: Vec<(Str, i64)>,
    pub ignored_resources: Vec<Str>,
    pub ignored_resource_groups: Vec<Str>,
    pub balanced_resources: Vec<Str>,
    pub added_affinity: NodeAffinity,
    /// `None` for `defaultingType: System`.
    pub default_constraints: Option<Vec<TopologySpreadConstraint>>,
    pub hard_pod_affinity_weight: i32,
    pub ignore_preferred_terms_of_existing_pods: bool,
    pub load: LoadAwareArgs,
    pub policy_config_path: Option<Str>,
    /// What a driver has read from there. Without it, Dynamic follows the policy that Crane ships.
    pub dynamic_policy: Option<Arc<DynamicPolicy>>,
    /// As JSON, by plugin, for those that a program has registered and that read their own.
    pub others: Vec<(Str, String)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoadAwareArgs {
    /// A node whose last sample is older counts by its requests.
    pub max_sample_age: Option<Duration>,
    /// For CPU and memory, in percent of allocatable.
    pub hard_limit: [Option<u8>; 2],
}

impl Default for PluginArgs {
    fn default() -> Self {
        Self {
            scoring_strategy: ScoringStrategy::LeastAllocated,
            scored_resources: vec![(CPU.into(), 1), (MEMORY.into(), 1)],
            ignored_resources: Vec::new(),
            ignored_resource_groups: Vec::new(),
            balanced_resources: vec![CPU.into(), MEMORY.into()],
            added_affinity: NodeAffinity::default(),
            default_constraints: None,
            hard_pod_affinity_weight: 1,
            ignore_preferred_terms_of_existing_pods: false,
            load: LoadAwareArgs::default(),
            policy_config_path: None,
            dynamic_policy: None,
            others: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScoringStrategy {
    LeastAllocated,
    MostAllocated,
    /// Points of utilisation (0 to 100, rising) and score (0 to 10).
    RequestedToCapacityRatio(Vec<(i64, i64)>),
}
