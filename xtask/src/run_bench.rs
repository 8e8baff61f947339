//! Prints the table of `docs/performance.md` for a live cluster.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::peer::Peer;
use crate::workloads::{Backlog, nodes};

/// How fast a scheduler bound a backlog, and at what cost.
pub(crate) struct Drain {
    pub(crate) pods_a_second: f64,
    cpu_millis_a_pod: f64,
    peak_mib: u64,
}

pub(crate) fn run(options: &Backlog) -> Result<()> {
    let binary = crate::build("release")?;
    let binary = binary.to_str().context("the path is not UTF-8")?;
    let nodes = nodes(options.nodes);
    println!("| Workload | Pods a second | Binding alone | CPU a pod, ms | Peak MiB |\n|---|---|---|---|---|");
    for workload in options.workloads_with_room() {
        let peer = Peer::start(&nodes)?;
        let pods = workload.pods(options.pods);
        peer.create_pods(&pods)?;
        let started = Instant::now();
        peer.bind(&pods, &nodes)?;
        let ceiling = pods.len() as f64 / started.elapsed().as_secs_f64();
        let ours = drain(&peer, &[binary, "run", "--replace-kube-scheduler"], &pods)?;
        let theirs = drain(&peer, &["kube-scheduler"], &pods)?;
        println!(
            "| {} | {:.0} / {:.0} | {ceiling:.0} | {:.2} / {:.1} | {} / {} |",
            workload.name(),
            ours.pods_a_second,
            theirs.pods_a_second,
            ours.cpu_millis_a_pod,
            theirs.cpu_millis_a_pod,
            ours.peak_mib,
            theirs.peak_mib
        );
    }
    Ok(())
}

/// Times a scheduler from its start, so with the reading of the cluster, until it has bound a fresh backlog.
pub(crate) fn drain(peer: &Peer, command: &[&str], pods: &[Value]) -> Result<Drain> {
    peer.delete_pods()?;
    peer.create_pods(pods)?;
    let started = Instant::now();
    let scheduler = peer.start_scheduler(command, 0)?;
    peer.wait_until_bound(pods.len())?;
    let seconds = started.elapsed().as_secs_f64();
    let pid = scheduler.0.id();
    Ok(Drain {
        pods_a_second: pods.len() as f64 / seconds,
        cpu_millis_a_pod: crate::cpu_millis(pid)? / pods.len() as f64,
        peak_mib: crate::peak_mib(pid)?,
    })
}
