//! Records the decisions of `crates/plimsoll/tests/data` again: the same clusters and pods, on the kube-scheduler at hand.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use plimsoll_client::ApiPath;
use plimsoll_client::json::text;
use plimsoll_model::Kind;
use serde_json::{Value, json};

use crate::peer::{Peer, free_port};

#[derive(Args)]
pub(crate) struct Options {
    /// A recording, whose clusters and pods are played
    input: PathBuf,
    /// Where to write the new recording
    output: PathBuf,
    /// Play only so many of the clusters
    #[arg(long, default_value_t = usize::MAX, hide_default_value = true)]
    clusters: usize,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let mut cases = Vec::new();
    for line in BufReader::new(GzDecoder::new(File::open(&options.input)?)).lines().take(options.clusters) {
        // A server for each cluster is slower than emptying one, but no cluster can then bear on the next.
        let case = record_case(&Peer::start(&[])?, serde_json::from_str(&line?)?)?;
        eprintln!("recorded seed {} on {}", case["seed"], text(&case["kubernetes"]));
        cases.push(case);
    }
    let mut output = GzEncoder::new(File::create(&options.output)?, Compression::best());
    for case in cases {
        writeln!(output, "{case}")?;
    }
    output.finish()?;
    Ok(())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn record_case(peer: &Peer, mut case: Value) -> Result<Value> {
    case["kubernetes"] = peer.request("GET", "/version", &Value::Null)?["gitVersion"].take();
    case["objects"] = list(&case["objects"]).iter().map(|object| restore(peer, object)).collect::<Result<_>>()?;
    let config =
        peer.write_scheduler_config(json!({"profiles": [case["profile"]], "percentageOfNodesToScore": 100}))?;
    let _scheduler =
        peer.start_scheduler(&["kube-scheduler", &config, "-v=10", "--logging-format=json"], free_port()?)?;
    let mut log = BufReader::new(peer.open_log("kube-scheduler")?);
    let steps = list(&case["steps"]).iter().enumerate().map(|(number, step)| record_step(peer, &mut log, step, number));
    case["steps"] = steps.filter_map(Result::transpose).collect::<Result<_>>()?;
    Ok(case)
}

fn collection_of(object: &Value) -> Result<ApiPath> {
    let kind =
        Kind::from_name(text(&object["kind"])).with_context(|| format!("no kind is named {}", object["kind"]))?;
    Ok(ApiPath::collection(kind, text(&object["metadata"]["namespace"])))
}

fn path_of(object: &Value) -> Result<String> {
    Ok(collection_of(object)?.join(text(&object["metadata"]["name"])).to_string())
}

fn trimmed(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|name, _| !matches!(name.as_str(), "managedFields" | "resourceVersion"));
    }
    object
}

/// Creates an object as another API server had stored it, and returns it as this one does.
fn restore(peer: &Peer, stored: &Value) -> Result<Value> {
    let mut object = stored.clone();
    forget_first_server(&mut object);
    // The scheduler reads only the selector, and an address may be outside the new server's range.
    if object["kind"] == "Service" {
        object["spec"] = json!({"selector": object["spec"]["selector"], "clusterIP": "None"});
    }
    let path = path_of(&object)?;
    let mut created = match peer.request("GET", &path, &Value::Null) {
        Ok(built_in) => built_in,
        Err(_) => peer.request("POST", &collection_of(&object)?.to_string(), &object)?,
    };
    if object["status"].as_object().is_some_and(|status| !status.is_empty()) {
        created = peer.request("PATCH", &format!("{path}/status"), &json!({"status": object["status"]}))?;
    }
    Ok(trimmed(created))
}

/// Removes the UIDs, which a new server chooses anew, and the label keys that the first has merged into selectors.
fn forget_first_server(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, _| !matches!(name.as_str(), "uid" | "matchLabelKeys" | "mismatchLabelKeys"));
        fields
            .iter_mut()
            .filter(|(name, _)| *name != "ownerReferences")
            .for_each(|(_, value)| forget_first_server(value));
    }
    value.as_array_mut().into_iter().flatten().for_each(forget_first_server);
}

/// It is `None` if the step cannot be played.
fn record_step(peer: &Peer, log: &mut impl BufRead, old: &Value, number: usize) -> Result<Option<Value>> {
    let mut step = json!({"pod": old["pod"]});
    let create = |object: &Value| peer.request("POST", &collection_of(object)?.to_string(), object);
    for claim in list(&old["claims"]) {
        create(claim)?;
        step["claims"] = old["claims"].clone();
    }
    let claim_path = |entry: &Value| {
        let metadata = json!({"namespace": old["pod"]["metadata"]["namespace"], "name": entry["resourceClaimName"]});
        path_of(&json!({"kind": "ResourceClaim", "metadata": metadata}))
    };
    // The pod may share the claim of one that was bound in the first recording, and not in this one.
    for entry in list(&old["pod"]["spec"]["resourceClaims"]) {
        if peer.request("GET", &claim_path(entry)?, &Value::Null).is_err() {
            return Ok(None);
        }
    }
    let path = path_of(&create(&old["pod"])?)?;
    let pod = wait_for_decision(peer, &path)?;
    step["node"] = pod["spec"]["nodeName"].clone();
    step["scores"] = logged_scores(log, &pod["metadata"]["name"]);
    if step["node"].is_string() {
        // No two pods start together, so that no preemption hangs on a tie.
        let status =
            json!({"phase": "Running", "startTime": format!("2025-01-02T{:02}:{:02}:00Z", number / 60, number % 60)});
        step["stored"] = trimmed(peer.request("PATCH", &format!("{path}/status"), &json!({"status": status}))?);
        let read = |entry| Ok(trimmed(peer.request("GET", &claim_path(entry)?, &Value::Null)?));
        step["storedClaims"] = list(&pod["spec"]["resourceClaims"]).iter().map(read).collect::<Result<_>>()?;
        return Ok(Some(step));
    }

    step["message"] = pod["status"]["conditions"][0]["message"].clone();
    let mut gone = vec![path];
    if pod["status"]["nominatedNodeName"].is_string() {
        // kube-scheduler evicts in the background.
        std::thread::sleep(Duration::from_secs(1));
        let mut victims = Vec::new();
        for other in list(&peer.request("GET", "/api/v1/pods", &Value::Null)?["items"]) {
            let metadata = &other["metadata"];
            if metadata["deletionTimestamp"].is_string() {
                victims.push(format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"])));
                gone.push(path_of(&json!({"kind": "Pod", "metadata": metadata}))?);
            }
        }
        victims.sort();
        step["nominated"] = pod["status"]["nominatedNodeName"].clone();
        step["victims"] = victims.into();
    }
    for claim in list(&old["claims"]) {
        gone.push(path_of(claim)?);
    }
    for path in gone {
        peer.request("DELETE", &path, &json!({"gracePeriodSeconds": 0}))?;
    }
    Ok(Some(step))
}

fn wait_for_decision(peer: &Peer, path: &str) -> Result<Value> {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let pod = peer.request("GET", path, &Value::Null)?;
        if pod["status"]["conditions"].is_array() {
            return Ok(pod);
        }
        ensure!(Instant::now() < deadline, "kube-scheduler has not decided on {path}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Reads the log to its end, and returns the pod's scores by node and plugin.
fn logged_scores(log: &mut impl BufRead, pod: &Value) -> Value {
    let mut scores = json!({});
    let lines = log.lines().map_while(Result::ok).filter(|line| line.contains("Plugin scored node for pod"));
    for entry in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
        if entry["pod"]["name"] == *pod {
            scores[text(&entry["node"])][text(&entry["plugin"])] = entry["score"].clone();
        }
    }
    scores
}
