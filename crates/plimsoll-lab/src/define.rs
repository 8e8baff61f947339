//! Turns the options of `up` into a lab's definition: it checks the host, finds the programs and picks the ports.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use plimsoll_manifest::KindNode;

use crate::component::Component;
use crate::definition::{Definition, FORMAT, PortMapping};
use crate::extra_args::ExtraArgs;
use crate::options::Options;
use crate::programs::Programs;
use crate::progress::{Progress, Reporter};
use crate::real;
use crate::slot::Slot;
use crate::subnet::Subnet;

/// These are below the ports that the system hands out itself, which could be taken before the lab listens on one.
const PORTS: Range<u16> = 20_000..30_000;
const METRICS_PORTS: Range<u16> = 11_000..PORTS.start;
const MAX_PORTS_TRIED: usize = 100;

/// Returns the definition of the lab that the options ask for. It may download programs, and makes nothing else.
pub(crate) fn define(options: &Options, report: Reporter<'_>) -> Result<Definition> {
    let cluster = &options.cluster;
    let networking = &cluster.networking;
    let pod_subnet = Subnet::from(networking.pod_subnet);
    let service_subnet = Subnet::from(networking.service_subnet);
    ensure!(!pod_subnet.overlaps(service_subnet), "podSubnet and serviceSubnet overlap; change one of them");

    let mut port_mappings = Vec::new();
    if options.real {
        real::check_host(&networking.kube_proxy_mode, [pod_subnet, service_subnet])?;
        port_mappings = map_ports(&cluster.nodes)?;
    } else if cluster.nodes.iter().any(|node| !node.extra_mounts.is_empty() || !node.extra_port_mappings.is_empty()) {
        report(Progress::Warning("extraMounts and extraPortMappings have no effect on virtual nodes; pass --real"));
    }

    let extra_args = ExtraArgs::assign(options, report);
    let mut metrics_port = None;
    if options.metrics {
        metrics_port = Some(pick_port(extra_args.metrics_port, "secure-port", METRICS_PORTS)?);
    }
    let programs = Programs::find(&needed_programs(options), options.kubernetes.as_deref(), report)?;
    // This is picked after any download, during which a free port could be taken.
    let api_server_port = pick_port(networking.api_server_port, "apiServerPort", PORTS)?;
    Ok(Definition {
        format: FORMAT,
        name: cluster.name.to_string(),
        id: fastrand::u32(..),
        real: options.real,
        stock: options.stock,
        metrics: options.metrics,
        sizer: options.metrics,
        rebalance: options.rebalance,
        metrics_port,
        programs,
        api_server_port,
        pod_subnet,
        service_subnet,
        kube_proxy_mode: networking.kube_proxy_mode.to_string(),
        feature_gates: cluster.feature_gates.iter().map(|(gate, is_on)| (gate.to_string(), *is_on)).collect(),
        extra_args: extra_args.by_component,
        port_mappings,
        pace: options.pace.clone(),
    })
}

fn needed_programs(options: &Options) -> Vec<&'static str> {
    let mut needed = vec![Component::Etcd.name(), Component::ApiServer.name(), Component::ControllerManager.name()];
    if options.stock {
        needed.push(Component::KubeScheduler.name());
    }
    if options.real {
        needed.extend(["kubelet", "kube-proxy"]);
    }
    needed
}

/// Picks the host's port for each of the nodes' `extraPortMappings`.
fn map_ports(nodes: &[KindNode]) -> Result<Vec<PortMapping>> {
    let mut mappings = Vec::new();
    for (slot, kind_node) in Slot::all().zip(nodes) {
        for wanted in &kind_node.extra_port_mappings {
            let host_port = pick_port(Some(wanted.host_port), "hostPort", PORTS)?;
            mappings.push(PortMapping { host_port, node: slot, node_port: wanted.container_port });
        }
    }
    Ok(mappings)
}

/// Returns the port that the config's `field` gives, if it is free. Where that is none or 0, any free one of `usual`.
fn pick_port(configured: Option<u16>, field: &str, usual: Range<u16>) -> Result<u16> {
    let try_listening = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    if let Some(port) = configured.filter(|port| *port != 0) {
        try_listening(port).with_context(|| format!("cannot use port {port}; change `{field}` in the config"))?;
        return Ok(port);
    }
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(usual.clone())).take(MAX_PORTS_TRIED);
    candidates.find(|port| try_listening(*port).is_ok()).context("found no free port")
}
