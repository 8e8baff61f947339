//! What a pass has decided, with its reasons.

use std::sync::Arc;

use plimsoll_cluster::{PodIndex, WorkloadId};
use plimsoll_load::Resource;
use plimsoll_model::{Meta, Move, MoveSpec, MoveStatus, Pod, Str, Time, format_str, name_suffix, stable_hash};

/// A replacement has this long to become ready, counted from the plan.
const MAX_MOVE_SECONDS: i64 = 600;

/// The answer of one pass.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The moves, in the order in which they were played.
    pub moves: Vec<PlannedMove>,
    /// The pods whose move would have helped, and which stay.
    pub held: Vec<Held>,
    /// The nodes that the moves leave hot, with the hottest first.
    pub still_hot: Vec<HotNode>,
    /// Why nothing at all is moved.
    pub pause: Option<Pause>,
    /// The nodes whose load is not known, and which are therefore neither cooled nor given pods.
    pub unmeasured: Vec<Str>,
}

/// A node that is over the policy's line.
#[derive(Clone, Debug)]
pub struct HotNode {
    /// Its name.
    pub name: Str,
    /// The resource that is furthest over the line.
    pub resource: Resource,
    /// How much of that is used.
    pub percent: u32,
}

/// One eviction, and where its replacement lands.
#[derive(Clone, Debug)]
pub struct PlannedMove {
    /// The pod's index in the cluster.
    pub index: PodIndex,
    /// The pod that is evicted.
    pub pod: Arc<Pod>,
    /// Its workload.
    pub workload: WorkloadId,
    /// The node that it leaves.
    pub from: Str,
    /// The node that its replacement gets. Another scheduler may choose any that it scores as high.
    pub to: Str,
    /// Whether Plimsoll schedules the replacement, and so can hold its room.
    pub holds_room: bool,
    /// What the move is for.
    pub goal: Goal,
    /// When the newest pod of the same controller was created.
    pub(crate) newest_pod_at: i64,
}

/// What is wrong with where a pod is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Its node no longer meets its node selector or its required node affinity.
    NodeAffinity,
    /// Its required pod affinity or anti-affinity no longer holds.
    PodAffinity,
    /// Its domain of this topology key has too many pods for a spread constraint.
    Spread(Str),
    /// Its node is to be emptied.
    Empty,
    /// Its node uses this percentage of the resource.
    Cool(Resource, u32),
}

impl Goal {
    pub(crate) fn is_for_a_rule(&self) -> bool {
        !matches!(self, Self::Cool(..) | Self::Empty)
    }
}

/// A pod that stays, though something is wrong with where it is.
#[derive(Clone, Debug)]
pub struct Held {
    /// The pod's index in the cluster.
    pub(crate) index: PodIndex,
    /// The pod.
    pub pod: Arc<Pod>,
    /// What its move would be for.
    pub goal: Goal,
    /// What keeps it.
    pub hold: Hold,
}

/// Why one pod is not moved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Nothing would replace it.
    Bare,
    /// It is a DaemonSet's or a static pod.
    BelongsToNode,
    /// It is a Job's, and would lose its work.
    Job,
    /// Its controller is this one, whose ways are not known.
    UnknownController(WorkloadId),
    /// Its workload has no other ready pod.
    OnlyReadyPod,
    /// It has an `emptyDir` or a `hostPath` volume.
    LocalData,
    /// It has a generic ephemeral volume, which is deleted with it.
    EphemeralVolume,
    /// It has devices, which cannot be held for its replacement.
    Devices,
    /// Its workload is being rolled out.
    Rolling,
    /// Its workload has another number of ready pods than it wants, or its autoscaler is about to change that.
    Scaling,
    /// It is being resized.
    Resizing,
    /// An annotation asks for it not to be evicted.
    OptedOut,
    /// It has one of the system's own priorities.
    Critical,
    /// The policy excludes its namespace.
    Excluded,
    /// A disruption budget allows no eviction.
    Budget,
    /// The API server would refuse its replacement, with this message.
    Refused(String),
    /// No node that has room would be an improvement.
    NoBetterNode,
    /// The nodes that would be an improvement are left for a node autoscaler to remove.
    SparesNode,
    /// How the scheduler of this name decides is not known.
    UnknownScheduler(Str),
    /// The scheduler of this name might choose a node that is no improvement.
    OtherScheduler(Str),
    /// The move would break a rule of another pod.
    HarmsOthers,
    /// Its node cannot be emptied, because of the pod with this name.
    NodeStays(Str),
    /// Its workload or its node has a move under way.
    Busy,
    /// One of the policy's limits has been reached.
    Limit,
}

impl Hold {
    /// Whether it ends by itself within moments, and so is not worth an event.
    pub fn is_brief(&self) -> bool {
        *self == Self::Busy
    }
}

/// Why no pod is moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// A recent move's replacement has not become ready.
    ReplacementFailed,
    /// So many of so many nodes have no fresh usage.
    StaleUsage(usize, usize),
    /// So many of so many nodes are not ready.
    UnhealthyNodes(usize, usize),
}

impl PlannedMove {
    /// The object that records this move.
    pub fn record(&self, now: i64) -> Move {
        let meta = &self.pod.meta;
        let prefix = meta.name[..meta.name.floor_char_boundary(240)].trim_end_matches(['.', '-']);
        let name = format_str!("{prefix}-{}", name_suffix(stable_hash(&(&meta.uid, now)), 5));
        let (controller_kind, controller_name) =
            meta.controller.as_ref().map(|owner| (owner.kind.clone(), owner.name.clone())).unwrap_or_default();
        let spec = MoveSpec {
            pod: meta.name.clone(),
            pod_uid: meta.uid.clone(),
            workload: format_str!("{}", self.workload),
            controller_kind,
            controller_name,
            newest_pod_at: Time(self.newest_pod_at),
            from: self.from.clone(),
            to: self.to.clone(),
            holds_room: self.holds_room,
            reason: format_str!("{}", self.goal),
            planned_at: Time(now),
            expires_at: Time(now + MAX_MOVE_SECONDS),
        };
        Move { meta: Meta::named(meta.namespace.clone(), name), spec, status: MoveStatus::default() }
    }
}
