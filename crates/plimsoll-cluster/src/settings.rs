//! What a driver chooses when it sets a cluster up.

use std::sync::Arc;

use plimsoll_model::{Coverage, ListedPrice, Str};
use plimsoll_scheduler::Profiles;

/// How a [`Cluster`](crate::Cluster) behaves.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The scheduler's profiles.
    pub profiles: Profiles,
    /// The scheduler that every unbound pod is taken to name, in place of its own.
    pub scheduler_name: Option<Str>,
    /// The time at the start, in seconds since the Unix epoch. With `None`, new pods start after all others.
    pub now: Option<i64>,
    /// The seconds from a pod's binding until it is ready, for a driver that moves time on.
    ///
    /// With `None` no time passes: pods are ready and available as soon as the scheduler and the controllers rest.
    pub startup_delay: Option<u32>,
    /// Whether no node autoscaler acts.
    pub has_fixed_nodes: bool,
    /// The seconds from a node autoscaler's asking for a node until it is there. It is 0 unless time is moved on.
    pub node_startup_delay: u32,
    /// The user's prices, with the shapes of some instance types.
    pub prices: Arc<[ListedPrice]>,
    /// What is held back until the rest has settled.
    pub staging: Staging,
    /// How complete the input is, and what reading it has found out.
    pub coverage: Coverage,
    /// When the input's snapshot was taken, in seconds since the Unix epoch. Without it, the newest time in a dump counts.
    pub taken_at: Option<i64>,
}

/// Which objects of the input's updates are held back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Staging {
    /// Each update brings its workloads, pods, quotas, limit ranges and changes to nodes.
    #[default]
    All,
    /// Only workloads are held back, so that a single pod is judged by the newest nodes and rules.
    Workloads,
}
