//! `diff --live --server-dry-run`, with a webhook that injects a sidecar.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::{ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::harness::*;

/// The webhook gives its sidecar as much CPU as this annotation of the pod says.
const SIDECAR_CPU: &str = "example.com/sidecar-cpu";

#[test]
fn the_dry_run_catches_a_large_sidecar_and_a_refused_pod_and_stores_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let lab = audited_lab(folder);
    lab.kubectl("label namespace default pod-security.kubernetes.io/enforce=baseline");
    lab.apply([start_webhook()]);
    until("the webhook to be called", || {
        lab.kubectl("run probe --image=example.com/app --dry-run=server -o json").contains(r#""proxy""#)
    });
    let web = |template: Value| {
        let mut web = workload("Deployment", "web", 2, json!({}));
        web["spec"]["template"]["metadata"]["annotations"] = template["annotations"].clone();
        web["spec"]["template"]["spec"]["hostPID"] = template["hostPID"].clone();
        web
    };
    lab.apply([web(json!({}))]);
    lab.all_run("web", 2);
    let version = lab.get("deployment web")["metadata"]["generation"].clone();
    std::fs::write(folder.join("base.json"), web(json!({})).to_string()).unwrap();

    let diff = |template: Value, flags: &str| {
        std::fs::write(folder.join("head.json"), web(template).to_string()).unwrap();
        let mut command = plimsoll(&format!("diff --live --base base.json --head head.json -o json {flags}"));
        let output = output(command.current_dir(folder).env("KUBECONFIG", &lab.kubeconfig));
        let answer: Value = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
        assert_eq!(output.status.success(), answer["new"] == json!([]), "{answer}");
        answer
    };
    let large_sidecar = json!({"annotations": {SIDECAR_CPU: "500"}});
    let host_pid = json!({"hostPID": true});
    // Without the server, neither can be seen, and the answer says that Pod Security is open.
    assert_eq!(diff(large_sidecar.clone(), "")["new"], json!([]));
    assert_contains(&diff(host_pid.clone(), "")["unjudged"].to_string(), "Pod Security");

    assert_contains(&diff(large_sidecar, "--server-dry-run")["new"][0]["brief"].to_string(), "it needs 500");
    assert_contains(&diff(host_pid, "--server-dry-run")["new"][0]["message"].to_string(), "violates PodSecurity");
    let harmless = diff(json!({"annotations": {SIDECAR_CPU: "20m"}}), "--server-dry-run --strict");
    assert_eq!([&harmless["new"], &harmless["unjudged"]], [&json!([]); 2]);

    assert_eq!(lab.get("deployment web")["metadata"]["generation"], version);
    let log = std::fs::read_to_string(folder.join("audit.log")).unwrap();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    // The virtual kubelets are Plimsoll too, and write the pods' status.
    let events =
        events.filter(|event| event["objectRef"]["subresource"] != "status" && event["stage"] != "RequestReceived");
    let writes: Vec<Value> = events.filter(|event| text(&event["userAgent"]).starts_with("plimsoll")).collect();
    assert!(writes.len() >= 6, "{log}");
    for write in writes {
        assert_contains(text(&write["requestURI"]), "dryRun=All");
    }
}

/// A lab that logs every write to the namespace `default`, and every review of a right.
fn audited_lab(folder: &Path) -> Lab {
    let verbs = ["create", "update", "patch", "delete", "deletecollection"];
    let rules = json!([
        {"level": "Metadata", "verbs": verbs, "namespaces": ["default"]},
        {"level": "Metadata", "verbs": verbs, "resources": [{"group": "authorization.k8s.io", "resources": ["selfsubjectaccessreviews"]}]},
    ]);
    Lab::audited("gate", "--stock --no-metrics", &rules, folder)
}

/// Serves the webhook on loopback, and returns its configuration.
fn start_webhook() -> Value {
    let (tls, authority) = self_signed_tls();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://localhost:{}/", listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream);
            std::thread::spawn(move || inject(stream));
        }
    });
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": "mesh"},
        "webhooks": [{
            "name": "mesh.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": authority},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        }],
    })
}

/// Answers one AdmissionReview.
fn inject(stream: StreamOwned<ServerConnection, TcpStream>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok())?;
    let request = serde_json::from_reader::<_, Value>(reader.by_ref().take(length)).ok()?["request"].take();
    let cpu = request["object"]["metadata"]["annotations"][SIDECAR_CPU].as_str().unwrap_or("10m");
    let sidecar = json!({"name": "proxy", "image": "example.com/proxy", "resources": {"requests": {"cpu": cpu}}});
    let patch =
        BASE64_STANDARD.encode(json!([{"op": "add", "path": "/spec/containers/-", "value": sidecar}]).to_string());
    let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string();
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: {}",
        body.len()
    );
    reader.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()?;
    reader.get_mut().flush().ok()
}
