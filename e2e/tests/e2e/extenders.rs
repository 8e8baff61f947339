//! One extender, called by the real kube-scheduler and by Plimsoll for the same pods.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::api::{Api, PODS};
use crate::harness::*;
use crate::scheduler::Scheduler;

const WIDGET: &str = "example.com/widget";

/// It refuses `worker`, prefers `worker3`, allows a preemption only on `worker2`, and binds. Under `/slow` it hangs.
#[derive(Clone)]
struct Extender {
    url: String,
    authority: String,
    api: Api,
    /// The path and the body of each call.
    calls: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Extender {
    fn start(api: &Api) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (tls, authority) = self_signed_tls();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let extender = Self { url, authority, api: api.clone(), calls: Arc::default() };
        let server = extender.clone();
        std::thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let server = server.clone();
                let tls = tls.clone();
                std::thread::spawn(move || server.converse(caller, tls));
            }
        });
        extender
    }

    fn converse(&self, caller: TcpStream, tls: Arc<ServerConfig>) -> io::Result<()> {
        let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), caller));
        loop {
            let head: Vec<_> =
                (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = head.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::UnexpectedEof)?;
            let length =
                head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap()];
            stream.read_exact(&mut body)?;
            let request: Value = serde_json::from_slice(&body).unwrap();
            self.calls.lock().unwrap().push((path.into(), request.clone()));
            let (code, reply) =
                self.answer(path, &request).map_or((500, "no".into()), |reply| (200, reply.to_string()));
            write!(stream.get_mut(), "HTTP/1.1 {code} Extender\r\nContent-Length: {}\r\n\r\n{reply}", reply.len())?;
        }
    }

    fn answer(&self, path: &str, request: &Value) -> Option<Value> {
        let nodes = request["Nodes"]["items"].as_array().cloned().unwrap_or_default();
        let names = request["NodeNames"]
            .as_array()
            .cloned()
            .unwrap_or_else(|| nodes.iter().map(|it| name_of(it).into()).collect());
        Some(match path {
            "/names/filter" => {
                let (refused, passed): (Vec<_>, Vec<_>) = names.iter().partition(|name| text(name).ends_with("worker"));
                let failed: Value = refused.iter().map(|name| (text(name), "has no widgets")).collect();
                json!({"nodenames": passed, "failedAndUnresolvableNodes": failed})
            }
            "/whole/filter" => json!({"nodes": {"items": nodes}}),
            "/whole/prioritize" => names
                .iter()
                .map(|name| json!({"host": name, "score": if text(name).ends_with('3') { 10 } else { 0 }}))
                .collect(),
            "/names/preempt" => {
                let all = request["NodeNameToMetaVictims"].as_object().unwrap().clone();
                json!({"NodeNameToMetaVictims": all.into_iter().filter(|(node, _)| node.ends_with('2')).collect::<Value>()})
            }
            "/names/bind" => {
                let binding = json!({"metadata": {"name": request["PodName"]}, "target": {"name": request["Node"]}});
                assert!(self.api.create(&format!("{PODS}/{}/binding", text(&request["PodName"])), &binding));
                json!({})
            }
            "/slow/filter" => {
                std::thread::sleep(Duration::from_secs(30));
                return None;
            }
            _ => return None,
        })
    }

    fn config(&self, lab: &Lab, path: &Path) {
        let entry = |name: &str, resource: &str, mut fields: Value| {
            fields["urlPrefix"] = format!("{}/{name}", self.url).into();
            fields["enableHTTPS"] = true.into();
            fields["tlsConfig"] = json!({"caData": self.authority, "serverName": "localhost"});
            fields["managedResources"] = json!([{"name": resource, "ignoredByScheduler": true}]);
            fields
        };
        let extenders = [
            entry("broken", "example.com/broken", json!({"filterVerb": "filter", "ignorable": true})),
            entry(
                "names",
                WIDGET,
                json!({"filterVerb": "filter", "preemptVerb": "preempt", "bindVerb": "bind", "nodeCacheCapable": true}),
            ),
            entry(
                "whole",
                "example.com/whole",
                json!({"filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 3}),
            ),
            entry("slow", "example.com/slow", json!({"filterVerb": "filter", "httpTimeout": "8s"})),
        ];
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": lab.kubeconfig}, "leaderElection": {"leaderElect": false},
            "profiles": [{"schedulerName": "extended"}], "extenders": extenders,
        });
        std::fs::write(path, config.to_string()).unwrap();
    }

    /// The calls so far. What differs from one pod or moment to the next is blanked, and the nodes are sorted.
    fn take_calls(&self) -> Vec<(String, Value)> {
        let mut calls = std::mem::take(&mut *self.calls.lock().unwrap());
        calls.iter_mut().for_each(|(_, body)| normalize(body));
        calls
    }
}

fn normalize(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (name, value) in fields {
                let is_passing = name.to_lowercase().ends_with("uid")
                    || name.to_lowercase().contains("time")
                    || name == "resourceVersion";
                if is_passing { *value = Value::Null } else { normalize(value) }
            }
        }
        Value::Array(items) => {
            items.iter_mut().for_each(normalize);
            items.sort_by_key(|item| (name_of(item), item.to_string()));
        }
        _ => {}
    }
}

fn asking(name: &str, resources: &[&str], cpu: &str, mut spec: Value) -> Value {
    let mut limits: Value = resources.iter().map(|resource| (*resource, "1")).collect();
    limits["cpu"] = cpu.into();
    spec["resources"] = json!({"limits": limits});
    spec["schedulerName"] = "extended".into();
    spec["automountServiceAccountToken"] = false.into();
    pod(name, spec)
}

/// Plays the same pods for whichever scheduler runs. Returns the calls and the outcomes.
fn play(lab: &Lab, extender: &Extender) -> Vec<(String, Value)> {
    let mut record = Vec::new();
    let all = [WIDGET, "example.com/whole", "example.com/broken"];
    lab.apply([asking("first", &all, "3", json!({}))]);
    record.push(("first".into(), lab.runs("first").into()));
    lab.apply([asking("second", &all, "3", json!({}))]);
    record.push(("second".into(), lab.runs("second").into()));
    record.extend(extender.take_calls());

    // These are tried again and again, so only their first calls are compared.
    lab.apply([asking("third", &[WIDGET], "3", json!({}))]);
    lab.stays_pending("third", "has no widgets");
    let message = condition(&lab.get("pod third"), "PodScheduled")["message"].take();
    record.push(("third".into(), text(&message).replace("no new claims to deallocate, ", "").into()));
    lab.kubectl("delete pod third");
    record.extend(extender.take_calls().into_iter().take(1));

    lab.apply([asking("urgent", &[WIDGET], "3", json!({"priorityClassName": "urgent"}))]);
    record.push(("urgent".into(), lab.runs("urgent").into()));
    record.extend(extender.take_calls().into_iter().filter(|(_, body)| name_of(&body["Pod"]) == "urgent").take(2));
    lab.kubectl("delete pods --all");
    record
}

#[test]
fn an_extender_gets_kube_schedulers_requests_and_a_slow_one_holds_up_only_its_own_pods() {
    let lab = Lab::up("extended", "--stock --no-metrics");
    lab.lab("add-node --count 3");
    lab.kubectl(&format!("cordon {}", lab.node("control-plane")));
    lab.kubectl("create priorityclass urgent --value 1000");
    let extender = Extender::start(&Api::of(&lab, ""));
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config.json");
    extender.config(&lab, &config);

    let mut stock = Command::new(lab.program("kube-scheduler"));
    stock.arg("--config").arg(&config).arg("--secure-port=0").stdout(Stdio::null()).stderr(Stdio::null());
    // With it, 1.34 can miss the deletion of a victim that goes at once, and leaves the preemptor waiting for minutes.
    stock.arg("--feature-gates=SchedulerAsyncPreemption=false");
    let stock = Owned(stock.spawn().unwrap());
    let theirs = play(&lab, &extender);
    drop(stock);
    extender.take_calls();
    let _scheduler = Scheduler::start(&format!("--only scheduler --config {}", config.display()));
    let ours = play(&lab, &extender);
    for (our_entry, their_entry) in ours.iter().zip(&theirs) {
        assert_eq!(our_entry, their_entry);
    }
    assert_eq!(ours.len(), theirs.len());
    for path in ["/names/filter", "/whole/prioritize", "/broken/filter", "/names/preempt", "/names/bind"] {
        assert!(ours.iter().any(|(called, _)| called == path), "{path}");
    }

    extender.take_calls();
    lab.apply([asking("held", &["example.com/slow"], "1", json!({}))]);
    until("the slow call", || !extender.take_calls().is_empty());
    lab.apply([asking("quick", &[WIDGET], "1", json!({}))]);
    until("the other pod's bind", || !node_of(&lab.get("pod quick")).is_empty());
    let scheduled = || condition(&lab.get("pod held"), "PodScheduled");
    assert!(scheduled().is_null(), "the slow call ended before the other pod was bound");
    until("the time-out", || scheduled()["reason"] == "SchedulerError");

    // No offline command calls an extender.
    lab.kubectl("delete pod quick");
    let manifest = folder.path().join("pod.json");
    std::fs::write(&manifest, asking("planned", &[WIDGET], "1", json!({})).to_string()).unwrap();
    let flags = format!(
        "--live --kubeconfig {} --config {} -f {}",
        lab.kubeconfig.display(),
        config.display(),
        manifest.display()
    );
    let plan: Value = serde_json::from_slice(&output(&mut plimsoll(&format!("plan -o json {flags}"))).stdout).unwrap();
    assert_contains(&plan["unjudged"].to_string(), "Pod/planned");
    assert!(extender.take_calls().iter().all(|(_, body)| name_of(&body["Pod"]) != "planned"));
}
