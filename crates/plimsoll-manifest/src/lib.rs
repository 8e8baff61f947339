//! Bytes to objects as kubectl reads them, with the API server's defaults.
//!
//! Reading never stops at the first problem: it returns what it could read, with a [`Diagnostic`] for the rest.
//! This crate knows nothing of scheduling.

#![deny(missing_docs)]

mod annotation;
mod change;
mod config_file;
mod csv;
mod decode;
mod defaults;
mod diagnostic;
mod dump;
mod encoding;
mod file;
mod input;
mod kind_file;
mod kind_name;
pub mod limits;
mod node_size;
mod options;
mod prices;
mod schema;
mod script;
mod source;
mod syntax;
mod trace;
mod uncounted;

pub use annotation::{is_figure, newest_figure, zone_warning};
pub use change::{Change, Manifest, ManifestId, Manifests};
pub use config_file::read_documents;
pub use decode::nodes::kind::{KindCluster, KindMount, KindNetworking, KindNode, KindNodeError, KindPortMapping};
pub use decode::nodes::{NodeGroup, NodeGroupError};
pub use decode::{SnapshotHeader, SnapshotItem, Stored, StoredDecoder, go_duration};
pub use diagnostic::{Diagnostic, Excerpt, Origin, Severity};
pub use dump::{Dump, Log};
pub use input::{Input, Side};
pub use kind_name::{KindNameError, kind_and_name};
pub use node_size::{NodeSize, NodeSizeError};
pub use options::Options;
pub use prices::{parse_prices, read_prices};
pub use script::Script;
pub use trace::{Trace, TraceMetric, TraceRow};
pub use uncounted::Uncounted;
