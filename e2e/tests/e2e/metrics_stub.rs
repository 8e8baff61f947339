//! Another's server for the three metrics APIs, which says what a test tells it to.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::api::Api;
use crate::harness::*;

/// Group, version, and a resource with its kind.
const APIS: [[&str; 4]; 3] = [
    ["metrics.k8s.io", "v1beta1", "pods", "PodMetrics"],
    ["custom.metrics.k8s.io", "v1beta2", "pods/requests", "MetricValueList"],
    ["external.metrics.k8s.io", "v1beta1", "queue", "ExternalMetricValueList"],
];

struct Series {
    value: u64,
    /// The time of every sample, in place of the time of the request.
    frozen_at: Option<Timestamp>,
    n_reads: usize,
}

/// A series is named by the request for it, decoded, from after the namespace: `queue?labelSelector=a=b`. So a request
/// with the wrong path or selector gets a 404. Every namespace has the same series.
#[derive(Clone)]
pub(crate) struct MetricsStub {
    api: Api,
    series: Arc<Mutex<HashMap<String, Series>>>,
}

impl MetricsStub {
    /// Returns once the API server passes requests on to it.
    pub(crate) fn register(lab: &Lab, api: &Api) -> Self {
        let stub = Self { api: api.clone(), series: Arc::default() };
        let listener = TcpListener::bind("127.0.0.1:0");
        let listener = listener.unwrap();
        let server = stub.clone();
        let (tls, _) = self_signed_tls();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let server = server.clone();
                let tls = tls.clone();
                std::thread::spawn(move || server.converse(caller, tls));
            }
        });
        lab.kubectl("create service externalname stub -n kube-system --external-name localhost");
        lab.apply(APIS.map(|[group, version, ..]| {
            let spec = json!({
                "group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100,
                "insecureSkipTLSVerify": true, "service": {"namespace": "kube-system", "name": "stub", "port": port},
            });
            let metadata = json!({"name": format!("{version}.{group}")});
            json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec})
        }));
        for [group, version, _, kind] in APIS {
            until(group, || api.get(&format!("/apis/{group}/{version}"))["resources"][0]["kind"] == kind);
        }
        until("discovery", || {
            attempt(&mut lab.kubectl_command("api-versions"))
                .is_ok_and(|all| APIS.iter().all(|[group, version, ..]| all.contains(&format!("\n{group}/{version}"))))
        });
        stub
    }

    /// Of a series about pods, the oldest pod has it all, so the sum is the same whichever new pods a reader knows of.
    /// It is then also millicores and mebibytes of the container `main`.
    pub(crate) fn set(&self, series: &str, value: u64) {
        self.series.lock().unwrap().insert(series.into(), Series { value, frozen_at: None, n_reads: 0 });
    }

    /// One sample, taken now, is the answer from now on.
    pub(crate) fn freeze(&self, series: &str, value: u64) {
        let frozen = Series { value, frozen_at: Some(Timestamp::now()), n_reads: 0 };
        self.series.lock().unwrap().insert(series.into(), frozen);
    }

    pub(crate) fn n_reads(&self, series: &str) -> usize {
        self.series.lock().unwrap()[series].n_reads
    }

    fn converse(&self, caller: TcpStream, tls: Arc<ServerConfig>) -> io::Result<()> {
        caller.set_nodelay(true)?;
        let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), caller));
        loop {
            let head: Vec<_> =
                (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let target = head.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::UnexpectedEof)?;
            let missing = json!({
                "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 404, "reason": "NotFound",
                "message": "the stub has no such series",
            });
            let (code, body) = self.answer(&decoded(target)).map_or((404, missing), |body| (200, body));
            let body = body.to_string();
            let media = "Content-Type: application/json";
            let reply = format!("HTTP/1.1 {code} Stub\r\n{media}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            stream.get_mut().write_all(reply.as_bytes())?;
        }
    }

    fn answer(&self, target: &str) -> Option<Value> {
        let (api_version, rest) = target.strip_prefix("/apis/")?.split_once("/namespaces/").unzip();
        let [group, version, resource, kind] =
            *APIS.iter().find(|[group, version, ..]| target.starts_with(&format!("/apis/{group}/{version}")))?;
        let Some((namespace, name)) = rest.and_then(|rest| rest.split_once('/')) else {
            let resources = json!([{"name": resource, "kind": kind, "namespaced": true, "verbs": ["get", "list"]}]);
            let version = format!("{group}/{version}");
            return Some(
                json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": resources}),
            );
        };
        let (value, at) = self.series.lock().unwrap().get_mut(name).map(|series| {
            series.n_reads += 1;
            (series.value, format!("{:.0}", series.frozen_at.unwrap_or_else(Timestamp::now)))
        })?;
        let metric = name.split('?').next()?.rsplit('/').next()?;
        let custom = |object: Value, value: u64| json!({"describedObject": object, "metric": {"name": metric}, "timestamp": at, "value": value.to_string()});
        let items: Vec<_> = match resource {
            "pods" => Vec::from_iter(self.shares(namespace, name, value)?.map(|(pod, share)| {
                let usage = json!({"cpu": format!("{share}m"), "memory": format!("{share}Mi")});
                let metadata = json!({"namespace": namespace, "name": pod});
                let main = json!({"name": "main", "usage": usage});
                json!({"metadata": metadata, "timestamp": at, "window": "1s", "containers": [main]})
            })),
            // In two parts, which a reader must add up.
            "queue" => Vec::from_iter([value / 2, value - value / 2].map(
                |part| json!({"metricName": metric, "metricLabels": {}, "timestamp": at, "value": part.to_string()}),
            )),
            _ if name.starts_with("pods/*/") => Vec::from_iter(
                self.shares(namespace, name, value)?
                    .map(|(pod, share)| custom(json!({"kind": "Pod", "namespace": namespace, "name": pod}), share)),
            ),
            _ => vec![custom(json!({"namespace": namespace, "name": name.split('/').nth(1)}), value)],
        };
        let kind = format!("{}List", kind.trim_end_matches("List"));
        Some(json!({"apiVersion": api_version, "kind": kind, "metadata": {}, "items": items}))
    }

    fn shares(&self, namespace: &str, series: &str, total: u64) -> Option<impl Iterator<Item = (String, u64)>> {
        let selector = series.split_once('?')?.1.split('&').next()?;
        let mut pods = self.api.items(&format!("/api/v1/namespaces/{namespace}/pods?{selector}"))?;
        pods.sort_by_key(|pod| text(&pod["metadata"]["creationTimestamp"]).to_owned());
        Some(pods.into_iter().enumerate().map(move |(i, pod)| (name_of(&pod), if i == 0 { total } else { 0 })))
    }
}

fn decoded(target: &str) -> String {
    let target = target.replace('+', " ");
    let mut parts = target.split('%');
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |all, part| {
        format!("{all}{}{}", char::from(u8::from_str_radix(&part[..2], 16).unwrap()), &part[2..])
    })
}
