//! One process that plays the kubelet for many nodes. No container runs on them.
//!
//! | Module | Its job |
//! |---|---|
//! | `driver` | Feeds `kubelet` from watches, sends its requests, and keeps a heartbeat going for each node |
//! | `heartbeat`, `server` | One node's status and Lease, and its HTTPS port |
//! | `kubelet` | The pods of all the nodes, and what follows from each change to them |
//! | `admission`, `lifecycle`, `pod_ips` | Whether a node takes a pod, when the pod starts and ends, and its address |
//! | `observed`, `annotations` | What is read from pods and nodes |
//! | `pod_status`, `node_status`, `patch` | What is written to them |
//! | `usage`, `workload`, `demand`, `meter`, `exposition` | What pods use, and how a scraper is shown it |
//! | `load`, `power` | What `lab load` and `lab fail-node` write, for the driver's watches to find |
//!
//! `kubelet` and the modules that it calls do no IO, and are told the time.

mod admission;
mod allocatable;
mod annotations;
mod attachments;
mod demand;
mod driver;
mod exposition;
mod heartbeat;
mod kubelet;
mod lifecycle;
mod load;
mod meter;
mod node_status;
mod observed;
mod patch;
mod pod_ips;
mod pod_status;
mod power;
mod server;
mod usage;
mod workload;

use std::net::Ipv4Addr;
use std::time::Duration;

pub(crate) use driver::run;
pub use load::Load;
pub(crate) use load::set_load;
pub(crate) use node_status::node_object;
pub(crate) use power::set_failed;
use serde::{Deserialize, Serialize};

use crate::pki;
use crate::subnet::Subnet;

/// The API server refuses to proxy to a loopback address, so each node also lists this one, which the lab tunnels.
pub(crate) const STAND_IN_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

/// A Node is virtual if this annotation of it is `true`.
pub(crate) const VIRTUAL_ANNOTATION: &str = "lab.plimsoll.dev/virtual";
/// A virtual node has lost its power while this annotation of it is `true`.
const FAILED_ANNOTATION: &str = "lab.plimsoll.dev/failed";
/// What a virtual node keeps back from its pods, as a JSON object of amounts. It stands for a kubelet's configuration.
const RESERVED_ANNOTATION: &str = "lab.plimsoll.dev/reserved";

/// How fast things happen on virtual nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pace {
    /// How long a pod takes from its binding to being Ready, unless an annotation of it says otherwise.
    pub startup_delay: Duration,
    /// How often the nodes take a sample of their pods' usage.
    pub sample_interval: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { startup_delay: Duration::ZERO, sample_interval: Duration::from_secs(1) }
    }
}

/// What all the virtual nodes of a lab have in common.
pub(crate) struct Settings {
    /// The release of Kubernetes that the nodes report, such as `1.34.3`.
    pub(crate) kubernetes: String,
    /// How fast pods start, and how often usage is sampled.
    pub(crate) pace: Pace,
    /// The certificate of the nodes' ports. It must be valid for 127.0.0.1 and [`STAND_IN_ADDRESS`].
    pub(crate) serving: pki::Identity,
    /// The authority that signs the certificates of those who call the ports, in PEM.
    pub(crate) client_ca: String,
    /// The addresses that pods are given.
    pub(crate) pod_subnet: Subnet,
}
