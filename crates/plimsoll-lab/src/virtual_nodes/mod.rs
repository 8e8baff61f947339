//! One process that plays the kubelet for many nodes. Nothing runs on them.
//!
//! The rules are in `kubelet` and the modules that it calls, which do no IO and are told the time. `driver` feeds them
//! from watches and sends their writes, and `machine` is one node's status, lease and port.

mod addresses;
mod admission;
mod driver;
pub(crate) mod event;
mod exposition;
mod kubelet;
mod lifecycle;
mod load;
mod machine;
mod node_status;
mod observed;
mod pod_status;
mod script;
mod server;
mod usage;

use std::net::Ipv4Addr;
use std::time::Duration;

pub(crate) use driver::run;
pub use load::Load;
pub(crate) use load::set_load;
pub(crate) use machine::set_failed;
pub(crate) use node_status::node_object;
use serde::{Deserialize, Serialize};

use crate::pki;

/// The API server refuses to proxy to a loopback address, so each node also lists this one, which the lab tunnels.
pub(crate) const STAND_IN_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

const VIRTUAL_ANNOTATION: &str = "lab.plimsoll.dev/virtual";
const FAILED_ANNOTATION: &str = "lab.plimsoll.dev/failed";

/// How fast things happen on virtual nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pace {
    /// From a pod's binding to its being Ready.
    pub startup_delay: Duration,
    pub sample_interval: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { startup_delay: Duration::ZERO, sample_interval: Duration::from_secs(1) }
    }
}

pub(crate) struct Settings {
    /// Such as `1.34.3`.
    pub(crate) kubernetes: String,
    pub(crate) pace: Pace,
    /// Valid for 127.0.0.1 and [`STAND_IN_ADDRESS`].
    pub(crate) serving: pki::Identity,
    /// In PEM.
    pub(crate) client_ca: String,
    pub(crate) pod_subnet: (Ipv4Addr, u8),
}

/// A length of time, or a time since the Unix epoch.
type Millis = i64;

fn clock() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}

/// In whole seconds, as the API writes times.
fn rfc3339(time: Millis) -> String {
    jiff::Timestamp::from_second(time.div_euclid(1000)).unwrap_or_default().to_string()
}
