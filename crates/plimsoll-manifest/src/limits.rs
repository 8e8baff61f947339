//! The bounds on input. Each is well above real use, and is checked before the work that it bounds.

/// The most bytes in one file, since offsets into a file are 32 bits wide.
pub const MAX_FILE_BYTES: u64 = u32::MAX as u64;
/// The most bytes in one log. A kubelet's log is rotated at about 10 MiB.
pub(crate) const MAX_LOG_BYTES: u64 = 256 << 20;
/// The most levels that maps and lists may nest. The deepest schemas of real CRDs nest about 50.
pub const MAX_DEPTH: usize = 200;
/// How many values YAML aliases may add to any document, however small it is.
pub const ALIAS_ALLOWANCE: usize = 10_000;
/// How many more values YAML aliases may add for each value that a document writes out.
pub const ALIAS_RATIO: usize = 100;
/// The most values that YAML aliases may add to one document, however large it is.
pub const MAX_ALIASED: usize = 5_000_000;
/// The most entries in one list or map that scheduling reads.
pub const MAX_ENTRIES: usize = 10_000;
/// The most affinity terms, or spread constraints, of one kind in one pod.
pub const MAX_TERMS: usize = 100;
pub use plimsoll_model::MAX_PODS;
/// The most nodes in the whole input, made-up ones included. Kubernetes supports 5,000 in a cluster.
pub const MAX_NODES: u32 = 100_000;
/// The most labels and taints on all the nodes of the input's cluster configs, or of `--add-nodes`, where each node gets its own copy.
pub(crate) const MAX_NODE_ENTRIES: usize = 1_000_000;
/// This much text counts as one more value in [`ALIAS_ALLOWANCE`].
pub(crate) const BYTES_PER_VALUE: usize = 64;
/// The most kind and eksctl configs in one run.
pub(crate) const MAX_CLUSTERS: usize = 100;
/// The most days that a Scenario may last.
pub(crate) const MAX_DAYS: u64 = 400;
/// The most events in one Scenario.
pub(crate) const MAX_EVENTS: usize = 100_000;
/// The most columns of times in one load file.
pub(crate) const MAX_TIMES: usize = 1_000_000;
/// The most values in all the rows of one load file.
pub(crate) const MAX_CELLS: usize = 50_000_000;
/// The most rows in a price file. All of AWS in every region comes to about 100,000.
pub(crate) const MAX_PRICES: usize = 500_000;
