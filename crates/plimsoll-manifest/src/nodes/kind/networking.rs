//! A kind config's `networking` and port mappings, as a lab uses them.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;

use plimsoll_model::Str;

use super::unhonoured::ignored;
use crate::decode::Fields;
use crate::syntax::Value;

#[rustfmt::skip]
const NETWORKING: Fields = Fields::new(&[
    "ipFamily", "apiServerAddress", "apiServerPort", "podSubnet", "serviceSubnet", "disableDefaultCNI", "kubeProxyMode",
    "dnsSearch",
]);
const PORT_MAPPING: Fields = Fields::new(&["containerPort", "hostPort", "listenAddress", "protocol"]);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KindNetworking {
    /// `None` for any free port.
    pub api_server_port: Option<u16>,
    /// The first address, and the length of the prefix.
    pub pod_subnet: (Ipv4Addr, u8),
    pub service_subnet: (Ipv4Addr, u8),
    /// `iptables`, `nftables` or `none`.
    pub kube_proxy_mode: Str,
}

/// A TCP port of a node that the host reaches on loopback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KindPortMapping {
    pub container_port: u16,
    /// 0 for any free port.
    pub host_port: u16,
}

impl Default for KindNetworking {
    fn default() -> Self {
        Self {
            api_server_port: None,
            pod_subnet: (Ipv4Addr::new(10, 244, 0, 0), 16),
            service_subnet: (Ipv4Addr::new(10, 96, 0, 0), 16),
            kube_proxy_mode: "iptables".into(),
        }
    }
}

impl KindNetworking {
    pub(super) fn decode(value: Value<'_>) -> Self {
        let (default, family) = (Self::default(), value.only(&NETWORKING).get("ipFamily"));
        if !matches!(family.str(), "" | "ipv4") {
            family.fail("a lab has only IPv4", "write `ipFamily: ipv4`");
        }
        warn_unless_loopback(value.get("apiServerAddress"));
        if value.get("disableDefaultCNI").flag() {
            ignored(value.get("disableDefaultCNI"), "remove it; a lab always sets up its own pod network");
        }
        if let Some(search) = value.get("dnsSearch").present() {
            ignored(search, "remove it, and give the pods that need it a `dnsConfig`");
        }
        let mode = value.get("kubeProxyMode");
        let chosen = mode.choice(&["iptables", "nftables", "ipvs", "none"].map(|it| (it, it)));
        if chosen == Some("ipvs") {
            mode.warn("a lab has no ipvs mode, and uses iptables", "write iptables or nftables");
        }
        let pod_subnet = subnet(value.get("podSubnet"), 8..=22, default.pod_subnet);
        let service_subnet = subnet(value.get("serviceSubnet"), 12..=28, default.service_subnet);
        let shorter = pod_subnet.1.min(service_subnet.1);
        if first_address(pod_subnet.0, shorter) == first_address(service_subnet.0, shorter) {
            let culprit = value.peek("podSubnet").present().unwrap_or(value.peek("serviceSubnet"));
            culprit
                .fail("the pod and service subnets overlap", "keep them apart, as 10.244.0.0/16 and 10.96.0.0/16 are");
        }
        Self {
            api_server_port: host_port(value.get("apiServerPort")),
            pod_subnet,
            service_subnet,
            kube_proxy_mode: chosen.filter(|it| *it != "ipvs").map_or(default.kube_proxy_mode, Str::from),
        }
    }
}

impl KindPortMapping {
    /// `taken` holds the host's ports that the config has used so far.
    pub(super) fn decode(value: Value<'_>, taken: &mut BTreeSet<u16>) -> Option<Self> {
        let protocol = value.only(&PORT_MAPPING).get("protocol");
        match protocol.str().to_ascii_uppercase().as_str() {
            "" | "TCP" => {}
            "UDP" | "SCTP" => {
                protocol.warn("a lab maps only TCP ports, so this mapping is left out", "remove the mapping");
                return None;
            }
            _ => protocol.fail("this is not a protocol", "write TCP"),
        }
        warn_unless_loopback(value.get("listenAddress"));
        let host_port = host_port(value.get("hostPort"));
        if let Some(port) = host_port.filter(|port| !taken.insert(*port)) {
            value.get("hostPort").fail(format!("the host's port {port} is used twice"), "choose another, or 0 for any");
        }
        if value.get("containerPort").is_null() {
            value.fail("`containerPort` is missing", "add the node's port as `containerPort`");
        }
        Some(Self { container_port: value.get("containerPort").int(1..=u16::MAX)?, host_port: host_port.unwrap_or(0) })
    }
}

/// kind takes both 0 and -1 for any port.
fn host_port(value: Value<'_>) -> Option<u16> {
    value.int(-1..=i32::from(u16::MAX)).and_then(|port| u16::try_from(port).ok()).filter(|port| *port != 0)
}

fn warn_unless_loopback(address: Value<'_>) {
    if !address.str().is_empty() && address.text().parse() != Ok(IpAddr::V4(Ipv4Addr::LOCALHOST)) {
        address.warn("a lab listens on 127.0.0.1 only", "remove it; from another machine, use an SSH tunnel");
    }
}

fn subnet(value: Value<'_>, lengths: RangeInclusive<u8>, default: (Ipv4Addr, u8)) -> (Ipv4Addr, u8) {
    let text = value.str();
    let parsed = text.split_once('/').and_then(|(address, length)| Some((address.parse().ok()?, length.parse().ok()?)));
    match parsed {
        Some((address, length)) if lengths.contains(&length) => return (first_address(address, length), length),
        _ if text.is_empty() => {}
        _ => value.fail(
            format!("this is not an IPv4 subnet from /{} to /{}", lengths.start(), lengths.end()),
            format!("write it as in {}/{}", default.0, default.1),
        ),
    }
    default
}

fn first_address(address: Ipv4Addr, length: u8) -> Ipv4Addr {
    Ipv4Addr::from_bits(address.to_bits() & !(u32::MAX >> length))
}
