//! The rebalancer's settings, and its record of each move.
//!
//! The doc comments of the specs and the status are the descriptions in their CustomResourceDefinitions.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Meta, Object, Pod, Str, Time};

/// A RebalancePolicy, which holds the rebalancer's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RebalancePolicy {
    /// The policy's name.
    pub meta: Meta,
    /// The settings.
    pub spec: RebalancePolicySpec,
}

impl RebalancePolicy {
    /// The name of the one policy that a cluster may have.
    pub const NAME: &str = "default";
}

/// When pods are moved, and how many.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RebalancePolicySpec {
    /// Move nothing, and say in events and in the log what would be moved.
    pub dry_run: bool,
    /// A node is hot while it uses more than this share of its allocatable CPU.
    #[schemars(range(min = 1, max = 100))]
    pub hot_cpu_percent: u8,
    /// A node is hot while it uses more than this share of its allocatable memory.
    #[schemars(range(min = 1, max = 100))]
    pub hot_memory_percent: u8,
    /// For how long a node must be hot before a pod is moved off it.
    #[schemars(range(max = 86_400))]
    pub hot_for_seconds: u32,
    /// Empty a node of which less than this share of both CPU and memory is requested, so that a node autoscaler can
    /// remove it. With 0, no node is emptied.
    #[schemars(range(max = 100))]
    pub empty_below_percent: u8,
    /// The most moves in the whole cluster within an hour.
    #[schemars(range(max = 10_000))]
    pub max_moves_per_hour: u32,
    /// The most moves off one node, or on to it, within an hour.
    #[schemars(range(max = 10_000))]
    pub max_moves_per_node: u32,
    /// The most moves of one workload's pods within an hour.
    #[schemars(range(max = 10_000))]
    pub max_moves_per_workload: u32,
    /// The namespaces whose pods are never moved.
    #[schemars(length(max = 1000))]
    pub excluded_namespaces: Vec<Str>,
}

impl Default for RebalancePolicySpec {
    fn default() -> Self {
        Self {
            dry_run: false,
            hot_cpu_percent: 80,
            hot_memory_percent: 90,
            hot_for_seconds: 60,
            empty_below_percent: 0,
            max_moves_per_hour: 120,
            max_moves_per_node: 12,
            max_moves_per_workload: 20,
            excluded_namespaces: Vec::new(),
        }
    }
}

impl RebalancePolicySpec {
    /// Returns the settings of the policy among these objects, or the defaults if there is none.
    pub fn among<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let spec_of = |object: &Object| match object {
            Object::RebalancePolicy(policy) => Some(policy.spec.clone()),
            _ => None,
        };
        objects.into_iter().find_map(spec_of).unwrap_or_default()
    }
}

/// A Move, by which the rebalancer asks the scheduler to hold room, and remembers what it has done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Move {
    /// The move's name, and the namespace of its pod.
    pub meta: Meta,
    /// What is moved, and where.
    pub spec: MoveSpec,
    /// How far the move has come.
    pub status: MoveStatus,
}

/// Which pod is moved, and where. The rebalancer writes this once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MoveSpec {
    /// The name of the pod that is evicted.
    pub pod: Str,
    /// That pod's UID, so that no later pod of its name is evicted.
    pub pod_uid: Str,
    /// The pod's workload, such as Deployment/web.
    pub workload: Str,
    /// The kind of the controller that makes the replacement.
    pub controller_kind: Str,
    /// That controller's name.
    pub controller_name: Str,
    /// When the controller's newest pod was created. One that is created later is the replacement.
    pub newest_pod_at: Time,
    /// The node that the pod leaves.
    pub from: Str,
    /// The node that the replacement is meant for.
    pub to: Str,
    /// Whether Plimsoll's scheduler places the replacement, and so holds its room.
    pub holds_room: bool,
    /// Why the pod is moved.
    pub reason: Str,
    /// When the move was planned.
    pub planned_at: Time,
    /// When the room is given up, and the move has failed unless the replacement is ready.
    pub expires_at: Time,
}

/// How far the move has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MoveStatus {
    /// Planned, Held and Evicted in turn, and then Completed, Cancelled or Failed.
    pub phase: MovePhase,
    /// How the move ended.
    pub message: Str,
}

/// The stages of a [`Move`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub enum MovePhase {
    /// Nothing has happened yet.
    #[default]
    Planned,
    /// The scheduler holds the destination's room.
    Held,
    /// The pod has been evicted, and its replacement is awaited.
    Evicted,
    /// The replacement is ready.
    Completed,
    /// The move was given up before the eviction, or its replacement is no longer needed.
    Cancelled,
    /// The replacement did not become ready in time.
    Failed,
}

impl MovePhase {
    /// Whether nothing more will happen.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Cancelled | Self::Failed)
    }
}

impl Move {
    /// Whether the pod has the same controller as the one that is moved, or is that one.
    pub fn is_about_controller_of(&self, pod: &Pod) -> bool {
        let Some(owner) = &pod.meta.controller else { return false };
        pod.meta.namespace == self.meta.namespace
            && owner.name == self.spec.controller_name
            && owner.kind == self.spec.controller_kind
    }

    /// Whether this is the very pod that is moved.
    pub fn is_of(&self, pod: &Pod) -> bool {
        pod.meta.name == self.spec.pod && pod.meta.uid == self.spec.pod_uid && pod.meta.namespace == self.meta.namespace
    }

    /// Whether the pod can stand for the one that is moved. A StatefulSet's has the same name.
    pub fn is_replaced_by(&self, pod: &Pod) -> bool {
        let has_right_name = self.spec.controller_kind != "StatefulSet" || pod.meta.name == self.spec.pod;
        self.is_about_controller_of(pod)
            && has_right_name
            && !pod.meta.terminating
            && !pod.is_finished()
            && pod.meta.created_at > Some(self.spec.newest_pod_at.0)
    }
}
