//! The answer of `size`. Each pair that is not of CPU and memory is of now and after.

use plimsoll_cluster::{Unjudged, WorkloadId};
use plimsoll_model::{PodSpec, Shared, Str};
use plimsoll_pools::Price;
use plimsoll_sizing::{Basis, ContainerHistory, Lack, Retarget, Size};

use crate::check::Finding;
use crate::shrinking::Removal;

/// What the containers should request, and what comes of it.
#[derive(Default)]
pub struct Sizing<'h> {
    /// Those at risk come first, and then those that would save most.
    pub containers: Vec<SizedContainer<'h>>,
    /// The workloads whose requests change.
    pub changed: Vec<SizedWorkload>,
    /// How many nodes there are.
    pub n_nodes: [usize; 2],
    /// What an hour of them costs.
    pub hourly_cost: [Price; 2],
    /// Each namespace's share of that.
    pub namespaces: Vec<NamespaceCost>,
    /// The rollouts of the new sizes that do not finish.
    pub stuck: Vec<Finding>,
    /// The nodes that come and go, and what `check` finds afterwards that it does not now.
    pub removal: Removal,
    /// What the answer could not cover.
    pub unjudged: Vec<Unjudged>,
}

/// One container of a workload.
pub struct SizedContainer<'h> {
    /// The workload.
    pub subject: WorkloadId,
    /// The container's name.
    pub name: Str,
    /// How many pods the workload has.
    pub n_pods: usize,
    /// Whether a webhook adds the container, so that no patch of the workload changes it.
    pub is_injected: bool,
    /// Whether its pods have been resized, and its template has another size, which should change.
    pub has_stale_template: bool,
    /// Its CPU in millicores, and its memory in bytes.
    pub amounts: [Amount; 2],
    /// What threatens it as it is.
    pub risk: Option<Risk>,
    /// An estimate of what an hour of all its pods would cost less.
    pub saving: f64,
    /// What it has used, if that is known.
    pub history: Option<&'h ContainerHistory>,
}

/// One resource of one container.
#[derive(Clone, Debug)]
pub struct Amount {
    /// Its request and its limit.
    pub now: Size,
    /// What they should be, if that can be said.
    pub recommended: Option<Size>,
    /// The most that one pod has used, in the history or else in the input's one sample.
    pub peak: Option<f32>,
    /// Why that is recommended, or why nothing is.
    pub verdict: Verdict,
}

/// What has decided an [`Amount`].
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The request follows from this.
    Sized(Basis),
    /// The request is near enough to the right one.
    Right,
    /// There is too little history.
    Unknown(Lack),
    /// A VerticalPodAutoscaler's policy or a LimitRange bounds the request.
    Bounded,
    /// A VerticalPodAutoscaler's policy says to leave the resource alone.
    Excluded,
    /// The request cannot change, as the API server would refuse that with this message.
    Refused(String),
    /// The pod requests nothing, and a request would change its class.
    BestEffort,
    /// The pod has resources of its own.
    PodLevel,
}

/// What threatens a container. A worse one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    /// It needs more CPU than it requests, and so slows down on a full node.
    ShortOfCpu,
    /// It has come near its CPU limit.
    Throttling,
    /// It has used more memory than it requests, and so is among the first to be evicted.
    ShortOfMemory,
    /// It has come near its memory limit.
    NearOom,
    /// It has been killed for lack of memory.
    Killed,
}

/// A workload whose requests change.
pub struct SizedWorkload {
    /// The workload.
    pub id: WorkloadId,
    /// The spec of its template with the new sizes, unless the input lacks the template.
    pub spec: Option<Shared<PodSpec>>,
    /// The containers of that spec that have changed.
    pub containers: Vec<Str>,
    /// The changes to its autoscalers that keep the number of replicas as it is.
    pub retargets: Vec<Retarget>,
}

/// One namespace's part in the fleet.
#[derive(Default)]
pub struct NamespaceCost {
    /// The namespace's name.
    pub name: Str,
    /// The millicores and the bytes that its pods request, now and after.
    pub requests: [[i64; 2]; 2],
    /// Its share of the nodes' cost, by those requests.
    pub hourly_cost: [Price; 2],
}
