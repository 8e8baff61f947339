//! Measures how fast pods are bound while the autoscaler of the same process waits for a metrics adapter.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use plimsoll_serve::{Reply, Request, Tls};
use serde_json::{Value, json};

use crate::lab::deployment;
use crate::peer::Peer;
use crate::run_bench::drain;
use crate::workloads::{Backlog, nodes};

const GROUP: &str = "external.metrics.k8s.io";
const N_AUTOSCALERS: usize = 50;

/// A server of external metrics, which answers for its discovery in any case, so that it stays registered.
#[derive(Default)]
struct Adapter {
    hangs: AtomicBool,
    n_queries: AtomicUsize,
}

impl Adapter {
    /// Starts to serve on loopback, and returns the port.
    fn serve(self: Arc<Self>) -> Result<u16> {
        let made = rcgen::generate_simple_self_signed(["localhost".into()])?;
        let tls = Tls::new(&made.cert.pem(), &made.signing_key.serialize_pem(), "")?;
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        std::thread::spawn(move || {
            plimsoll_client::block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener)?;
                std::io::Result::Ok(tls.serve(&listener, move |request| self.clone().answer(request)).await)
            })
        });
        Ok(port)
    }

    async fn answer(self: Arc<Self>, request: Request) -> Reply {
        let mut body = json!({"kind": "APIResourceList", "groupVersion": format!("{GROUP}/v1beta1"), "resources": []});
        if request.head.uri.path().ends_with("/queue") {
            self.n_queries.fetch_add(1, Relaxed);
            if self.hangs.load(Relaxed) {
                std::future::pending::<()>().await;
            }
            body = json!({"items": [{"metricName": "queue", "timestamp": "2025-01-01T00:00:00Z", "value": "1"}]});
        }
        Reply { status: http::StatusCode::OK, media: "application/json", body: body.to_string() }
    }
}

pub(crate) fn run(options: &Backlog) -> Result<()> {
    let binary = crate::build("release")?;
    let binary = binary.to_str().context("the path is not UTF-8")?;
    let command = [binary, "run", "--replace-kube-scheduler", "--only=scheduler,autoscaler", "--manage-hpa"];
    println!("| Workload | The adapter | Pods a second | Queries that it got |\n|---|---|---|---|");
    for workload in options.workloads_with_room() {
        let peer = Peer::start(&nodes(options.nodes))?;
        let adapter = Arc::new(Adapter::default());
        register(&peer, adapter.clone().serve()?)?;
        let pods = workload.pods(options.pods);
        for (hangs, words) in [(false, "Answers"), (true, "Never answers")] {
            adapter.hangs.store(hangs, Relaxed);
            let rate = drain(&peer, &command, &pods)?.pods_a_second;
            let n_queries = adapter.n_queries.swap(0, Relaxed);
            ensure!(n_queries > 0, "no query has reached the adapter");
            println!("| {} | {words} | {rate:.0} | {n_queries} |", workload.name());
        }
    }
    Ok(())
}

/// Registers the adapter, and makes autoscalers that ask it.
fn register(peer: &Peer, port: u16) -> Result<()> {
    let service =
        json!({"metadata": {"name": "adapter"}, "spec": {"type": "ExternalName", "externalName": "localhost"}});
    peer.create("/api/v1/namespaces/default/services", &[service], 1)?;
    let spec = json!({
        "group": GROUP, "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "adapter", "port": port},
    });
    let api_service = json!({"metadata": {"name": format!("v1beta1.{GROUP}")}, "spec": spec});
    peer.create("/apis/apiregistration.k8s.io/v1/apiservices", &[api_service], 1)?;

    let names: Vec<String> = (0..N_AUTOSCALERS).map(|number| format!("worker-{number}")).collect();
    let template = json!({"spec": {"containers": [{"name": "main", "image": "worker"}]}});
    let workloads: Vec<Value> = names.iter().map(|name| deployment(name, 1, template.clone())).collect();
    peer.create("/apis/apps/v1/namespaces/default/deployments", &workloads, 1)?;
    let hpa = |name: &String| {
        let external = json!({"metric": {"name": "queue"}, "target": {"type": "AverageValue", "averageValue": "10"}});
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        let spec = json!({"scaleTargetRef": target, "maxReplicas": 2, "metrics": [{"type": "External", "external": external}]});
        json!({"metadata": {"name": name}, "spec": spec})
    };
    peer.create(
        "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers",
        &Vec::from_iter(names.iter().map(hpa)),
        1,
    )
}
