//! A local cluster: Kubernetes' own control plane, with virtual or real nodes. It knows nothing of scheduling.
//!
//! A lab is a folder and a supervisor, which is this program run again in the background. The supervisor starts the
//! other processes and plays the virtual kubelets. [`Lab`] is the handle that commands use from outside.
//!
//! | Modules | Their job |
//! |---|---|
//! | `up`, `lab`, `nodes`, `exec`, `removal` | The commands, which run in the user's own process |
//! | `options`, `define`, `extra_args`, `programs` | From what `up` is asked for to the lab's definition |
//! | `supervisor`, `control` | The background process, and the socket over which commands ask things of it |
//! | `control_plane`, `addons`, `storage`, `tunnel` | What the supervisor starts, installs and serves |
//! | `virtual_nodes` | Nodes on which no container runs |
//! | `real`, `machine`, `slot` | Nodes with a real kubelet |
//! | `folder`, `definition`, `process`, `pki`, `kubeconfig` | What is kept on disk |

#![cfg(unix)]
#![deny(missing_docs)]
#![allow(clippy::disallowed_methods, reason = "a lab runs on the real clock")]
#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "some items serve only real nodes"))]

mod addons;
mod clock;
mod component;
mod control;
mod control_plane;
mod define;
mod definition;
mod devices;
mod event;
mod exec;
mod extra_args;
mod files;
mod folder;
mod kubeconfig;
mod lab;
mod machine;
mod node_readiness;
mod nodes;
mod options;
mod pki;
mod process;
mod programs;
mod progress;
#[cfg_attr(not(target_os = "linux"), path = "real/unsupported.rs")]
mod real;
mod removal;
mod slot;
mod storage;
mod subnet;
mod supervisor;
mod tunnel;
mod up;
mod vertical;
mod virtual_nodes;
mod wait;

pub use component::INTERNAL_COMMAND;
pub use definition::PortMapping;
pub use devices::Devices;
pub use lab::{Lab, State, Summary};
pub use nodes::NewNodes;
pub use options::Options;
pub use progress::{Progress, Reporter};
pub use supervisor::run_internal;
pub use virtual_nodes::{Load, Pace};

/// The name of a lab that is given none.
pub const DEFAULT_NAME: &str = "lab";
