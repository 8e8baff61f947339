//! Replays decisions recorded from kube-scheduler 1.34.3. `data/README.md` describes the recording.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};

use plimsoll_manifest::{Input, Options};
use plimsoll_model::Object;
use plimsoll_plan::{Answer, Outcome, Settings, Target};
use plimsoll_scheduler::{Plugin, Profiles, Verdict};
use serde_json::{Value, json};

fn read(value: &Value) -> Input {
    let input = Input::parse(
        "case",
        &value.to_string(),
        &Options { known_plugins: Plugin::names().collect(), ..Options::default() },
    );
    assert!(!input.has_errors(), "{:?}", input.diagnostics);
    input
}

fn check(step: &Value, answer: &Answer, place: &str) {
    let feasible = answer.nodes.iter().filter_map(|node| match &node.verdict {
        Verdict::Feasible(scores) => {
            Some((node.name.as_str(), scores.iter().filter(|it| it.1 != 0).map(|it| (it.0.name(), it.1)).collect()))
        }
        _ => None,
    });
    let ours: BTreeMap<&str, BTreeMap<&str, i64>> = feasible.collect();
    let recorded = step["scores"].as_object().unwrap().iter().map(|(node, scores)| {
        let scores =
            scores.as_object().unwrap().iter().map(|(plugin, score)| (plugin.as_str(), score.as_i64().unwrap()));
        (node.as_str(), scores.filter(|it| it.1 != 0).collect())
    });
    let recorded: BTreeMap<&str, BTreeMap<&str, i64>> = recorded.collect();
    match (&answer.outcome, step["node"].as_str()) {
        (Outcome::Fits(_), Some(theirs)) if recorded.is_empty() => {
            assert!(ours.keys().eq([&theirs]), "{place}: {ours:?}")
        }
        (Outcome::Fits(node), Some(theirs)) => {
            assert_eq!(ours, recorded, "{place}");
            assert_eq!(ours[node.as_str()].values().sum::<i64>(), ours[theirs].values().sum::<i64>(), "{place}");
        }
        (Outcome::Pending(failure), None) => {
            let eviction = answer.preemption.as_ref().map(|eviction| {
                let mut victims: Vec<_> = eviction.victims.iter().map(ToString::to_string).collect();
                victims.sort();
                json!([eviction.node.as_str(), victims])
            });
            assert_eq!(eviction, step.get("nominated").map(|node| json!([node, step["victims"]])), "{place}");
            let message = step["message"].as_str().unwrap().replace("no new claims to deallocate, ", "");
            assert_eq!(failure.to_string(), message.strip_suffix(" not found").unwrap_or(&message), "{place}");
        }
        (ours, theirs) => panic!("{place}: {ours:?}, but kube-scheduler chose {theirs:?}"),
    }
}

#[test]
fn every_recorded_decision_is_reproduced() {
    let n_shares = std::thread::available_parallelism().unwrap().get();
    let threads: Vec<_> = (0..n_shares).map(|share| std::thread::spawn(move || replay(share, n_shares))).collect();
    assert_eq!(threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>(), 4000);
}

/// Returns how many decisions it checked.
fn replay(share: usize, n_shares: usize) -> usize {
    let recording = flate2::read::GzDecoder::new(&include_bytes!("data/scheduler-decisions.jsonl.gz")[..]);
    let mut n_steps = 0;
    for line in BufReader::new(recording).lines().skip(share).step_by(n_shares) {
        let case: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let config = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [case["profile"]]});
        let settings =
            Settings { profiles: Profiles::new(&read(&config).config.unwrap().0).unwrap(), ..Settings::default() };
        let mut cluster = read(&case["objects"]);
        for step in case["steps"].as_array().unwrap() {
            let pod = read(&step["pod"]).objects.remove(0);
            let target = Target {
                kind: "Pod".into(),
                name: pod.meta().name.clone(),
                namespace: Some(pod.meta().namespace.clone()),
            };
            cluster.objects.push(pod);
            // Some also go through the search for fixes, which must cope with any cluster and change no answer.
            let answer = match n_steps % 25 {
                0 => plimsoll_plan::explain(&cluster, &settings, &target, &mut |_, _| {}),
                _ => plimsoll_plan::explain_without_fixes(&cluster, &settings, &target),
            };
            let answer = answer.unwrap();
            check(step, &answer, &format!("seed {} {}", case["seed"], target.name));
            cluster.objects.pop();
            let victims = answer.preemption.map(|eviction| eviction.victims).unwrap_or_default();
            cluster.objects.retain(|object| !matches!(object, Object::Pod(pod) if victims.contains(&pod.meta.key())));
            cluster.objects.extend(step.get("stored").map(|stored| read(stored).objects.remove(0)));
            n_steps += 1;
        }
    }
    n_steps
}
