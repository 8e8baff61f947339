//! Replays decisions recorded from several releases of kube-scheduler. `data/README.md` describes the recordings.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};

use plimsoll_manifest::{Input, Options};
use plimsoll_model::{DeviceAllocation, Object, Release};
use plimsoll_plan::{Answer, Eviction, Outcome, Settings, Target};
use plimsoll_scheduler::{Plugin, Profiles, Scheduler, Verdict};
use serde_json::{Value, json};

/// The scores of each feasible node, by plugin. Scores of 0 are left out, as a plugin may as well have been skipped.
type Scores<'a> = BTreeMap<&'a str, BTreeMap<&'a str, i64>>;

#[test]
fn the_decisions_of_1_29_are_reproduced() {
    assert_eq!(replay_all(include_bytes!("data/scheduler-decisions-1.29.jsonl.gz")), 600);
}

#[test]
fn the_decisions_of_1_32_are_reproduced() {
    assert_eq!(replay_all(include_bytes!("data/scheduler-decisions-1.32.jsonl.gz")), 600);
}

#[test]
fn the_decisions_of_1_34_are_reproduced() {
    assert_eq!(replay_all(include_bytes!("data/scheduler-decisions.jsonl.gz")), 4000);
}

#[test]
fn the_decisions_of_1_36_are_reproduced() {
    assert_eq!(replay_all(include_bytes!("data/scheduler-decisions-1.36.jsonl.gz")), 1200);
}

#[test]
fn the_decisions_on_devices_are_reproduced() {
    assert_eq!(replay_all(include_bytes!("data/device-decisions.jsonl.gz")), 1200);
}

/// Returns how many decisions it checked.
fn replay_all(recording: &'static [u8]) -> usize {
    let n_shares = std::thread::available_parallelism().unwrap().get();
    let spawn = |share| std::thread::spawn(move || replay(recording, share, n_shares));
    let threads: Vec<_> = (0..n_shares).map(spawn).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).sum()
}

/// Replays one of `n_shares` shares of the recorded clusters, and returns how many decisions it checked.
fn replay(recording: &[u8], share: usize, n_shares: usize) -> usize {
    let mut n_steps = 0;
    for line in BufReader::new(flate2::read::GzDecoder::new(recording)).lines().skip(share).step_by(n_shares) {
        let case: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let release = case["kubernetes"].as_str().unwrap().parse().unwrap();
        let settings = settings_with(&case["profile"], release);
        let mut cluster = read(&case["objects"]);
        for step in case["steps"].as_array().unwrap() {
            let n_lasting = cluster.objects.len();
            cluster.objects.extend(list(&step["claims"]).map(read_one));
            let pod = read_one(&step["pod"]);
            let target = Target {
                kind: "Pod".into(),
                name: pod.meta().name.clone(),
                namespace: Some(pod.meta().namespace.clone()),
            };
            cluster.objects.push(pod);
            cluster.follow_release(Some(release));
            // Some also go through the search for fixes, which must cope with any cluster and change no answer.
            let answer = if n_steps % 25 == 0 {
                plimsoll_plan::explain(&cluster, &settings, &target, &mut |_, _| {}).unwrap()
            } else {
                plimsoll_plan::explain_without_fixes(&cluster, &settings, &target).unwrap()
            };
            if let Some(node) = step["node"].as_str().filter(|_| step.get("storedClaims").is_some()) {
                assert_same_devices(step, node, &cluster, release);
            }
            cluster.objects.truncate(n_lasting);
            assert_same_decision(step, &answer, &format!("seed {} {}", case["seed"], target.name));

            // The next step starts from what the real cluster held after this one.
            let victims = answer.preemption.map(|eviction| eviction.victims).unwrap_or_default();
            cluster.objects.retain(|object| !matches!(object, Object::Pod(pod) if victims.contains(&pod.meta.key())));
            for claim in list(&step["storedClaims"]).map(read_one) {
                cluster
                    .objects
                    .retain(|other| other.kind() != claim.kind() || other.meta().key() != claim.meta().key());
                cluster.objects.push(claim);
            }
            if let Some(stored) = step.get("stored") {
                cluster.objects.push(read_one(stored));
            }
            n_steps += 1;
        }
    }
    n_steps
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// kube-scheduler tries a node's pools in no fixed order, so only the alternatives that it met are compared.
fn assert_same_devices(step: &Value, node: &str, cluster: &Input, release: Release) {
    let mut scheduler = Scheduler::new(Profiles::default().with_release(release));
    cluster.objects.iter().for_each(|object| scheduler.apply(object));
    let is_new = |claim: &&Value| list(&step["claims"]).any(|it| it["metadata"]["name"] == claim["metadata"]["name"]);
    let as_claim = |claim| if let Object::ResourceClaim(claim) = read_one(claim) { claim } else { panic!() };
    let theirs: Vec<_> = list(&step["storedClaims"]).filter(is_new).map(as_claim).collect();
    let demand: Vec<_> = theirs.iter().map(|claim| &*claim.devices).collect();
    let solution = scheduler.devices().allocate(&demand, scheduler.node(node).unwrap(), release).ok().unwrap();
    let requests = |it: &DeviceAllocation| it.results.iter().map(|result| result.request.clone()).collect::<Vec<_>>();
    for (ours, claim) in solution.allocations().iter().zip(&theirs) {
        assert_eq!(requests(ours), requests(claim.allocation.as_ref().unwrap()), "{}", claim.meta.key());
    }
}

fn read(value: &Value) -> Input {
    let options = Options { known_plugins: Plugin::names().collect(), ..Options::default() };
    let input = Input::parse("case", &value.to_string(), &options);
    assert!(!input.has_errors(), "{:?}", input.diagnostics);
    input
}

fn read_one(value: &Value) -> Object {
    read(value).objects.remove(0)
}

fn settings_with(profile: &Value, release: Release) -> Settings {
    let input = read(&json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [profile],
    }));
    let (config, _) = input.config.unwrap();
    Settings { profiles: Profiles::new(&config).unwrap().with_release(release), ..Settings::default() }
}

/// The `place` names the step in the message of a failure.
fn assert_same_decision(step: &Value, answer: &Answer, place: &str) {
    let ours = our_scores(answer);
    let recorded = recorded_scores(step);
    match (&answer.outcome, step["node"].as_str()) {
        // kube-scheduler does not score a node that is the only feasible one.
        (Outcome::Fits(_), Some(their_node)) if recorded.is_empty() => {
            assert!(ours.keys().eq([&their_node]), "{place}: {ours:?}");
        }
        (Outcome::Fits(our_node), Some(their_node)) => {
            assert_eq!(ours, recorded, "{place}");
            // It picks at random among the best nodes, so the two need only tie.
            let total = |node: &str| ours[node].values().sum::<i64>();
            assert_eq!(total(our_node), total(their_node), "{place}");
        }
        (Outcome::Pending(failure), None) => {
            let their_preemption = step.get("nominated").map(|node| json!([node, step["victims"]]));
            assert_eq!(answer.preemption.as_ref().map(node_and_victims), their_preemption, "{place}");
            let message = step["message"].as_str().unwrap().replace("no new claims to deallocate, ", "");
            let message = message.replace("still not schedulable, ", "");
            assert_eq!(failure.to_string(), message.strip_suffix(" not found").unwrap_or(&message).trim(), "{place}");
        }
        (outcome, their_node) => panic!("{place}: {outcome:?}, but kube-scheduler chose {their_node:?}"),
    }
}

fn our_scores(answer: &Answer) -> Scores<'_> {
    let mut by_node = Scores::new();
    for node in &answer.nodes {
        if let Verdict::Feasible(scores) = &node.verdict {
            let scores = scores.iter().map(|(plugin, score)| (plugin.name(), *score));
            by_node.insert(&node.name, scores.filter(|(_, score)| *score != 0).collect());
        }
    }
    by_node
}

fn recorded_scores(step: &Value) -> Scores<'_> {
    let mut by_node = Scores::new();
    for (node, scores) in step["scores"].as_object().unwrap() {
        let scores = scores.as_object().unwrap().iter();
        let scores = scores.map(|(plugin, score)| (plugin.as_str(), score.as_i64().unwrap()));
        by_node.insert(node, scores.filter(|(_, score)| *score != 0).collect());
    }
    by_node
}

fn node_and_victims(eviction: &Eviction) -> Value {
    let mut victims: Vec<_> = eviction.victims.iter().map(ToString::to_string).collect();
    victims.sort();
    json!([eviction.node.as_str(), victims])
}
