//! The bounds on input. Each is well above real use, and is checked before the work that it bounds.

/// Offsets into a file are 32 bits wide.
pub const MAX_FILE_BYTES: u64 = u32::MAX as u64;
/// A kubelet's log is rotated at about 10 MiB.
pub(crate) const MAX_LOG_BYTES: u64 = 256 << 20;
/// The deepest schemas of real CRDs nest about 50 levels.
pub const MAX_DEPTH: usize = 200;
/// Aliases may add this many values to a document, plus [`ALIAS_RATIO`] for each value that is written out.
pub const ALIAS_ALLOWANCE: usize = 10_000;
pub const ALIAS_RATIO: usize = 100;
pub const MAX_ALIASED: usize = 5_000_000;
/// Entries in one list or map that scheduling reads.
pub const MAX_ENTRIES: usize = 10_000;
/// Affinity terms or spread constraints of one kind in one pod.
pub const MAX_TERMS: usize = 100;
/// Pods that one plan makes. Kubernetes supports 150,000 in a cluster.
pub const MAX_PODS: u32 = 1_000_000;
/// Nodes in one made-up group. Kubernetes supports 5,000 in a cluster.
pub const MAX_NODES: u32 = 100_000;
/// Labels and taints on all the nodes of one cluster config, where each node gets its own copy.
pub(crate) const MAX_NODE_ENTRIES: usize = 1_000_000;
/// This much text counts as one more value in [`ALIAS_ALLOWANCE`].
pub(crate) const BYTES_PER_VALUE: usize = 64;
/// kind and eksctl configs in one run.
pub(crate) const MAX_CLUSTERS: usize = 100;
/// The length of a Scenario.
pub(crate) const MAX_DAYS: u64 = 400;
pub(crate) const MAX_EVENTS: usize = 100_000;
/// The columns of a load file, and the values in all its rows.
pub(crate) const MAX_TIMES: usize = 1_000_000;
pub(crate) const MAX_CELLS: usize = 50_000_000;
