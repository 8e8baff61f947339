//! Real nodes: a kubelet, containerd and kube-proxy each, in Linux namespaces and a cgroup of their own.
//!
//! A kubelet that runs as root rewrites kernel settings of the whole machine. Each node therefore has a user namespace
//! whose root is an unprivileged user of the host, and checks that it can write none of them before it starts anything.

mod agent;
mod cgroups;
mod configs;
mod dns;
mod host;
mod images;
mod machine;
mod machines;
mod network;
mod sandbox;

pub(crate) use cgroups::remove_all as remove_cgroups;
pub(crate) use host::{check_host, fit_to_host};
pub(crate) use images::store as store_image;
pub(crate) use machine::{MAX_MACHINES, Machine, describe, has_machine, make_volume, wipe_volume};
pub(crate) use machines::Machines;
pub(crate) use network::{GATEWAY, Network, enter as enter_network};
pub(crate) use sandbox::become_machine;
