//! Small clusters on which it is known what Kubernetes does. Their files are in `data/answers`, a folder for each.

#[allow(dead_code, reason = "other test files use the rest")]
use serde_json::{Value, json};

use crate::common::Run;

/// Runs the binary in a case's folder, and checks its exit status.
fn ask(case: &str, arguments: &str, status: i32) -> (Value, Run) {
    let mut command = crate::common::command(&format!("{arguments} -o json"));
    command.current_dir(format!("{}/tests/data/answers/{case}", env!("CARGO_MANIFEST_DIR")));
    let run = crate::common::finish(&mut command, "");
    assert_eq!(run.code, status, "{}{}", run.stdout, run.stderr);
    (run.json(), run)
}

fn says(value: &Value, text: &str) -> bool {
    value.to_string().contains(text)
}

fn has_fix(answer: &Value, text: &str) -> bool {
    answer["fixes"].to_string().to_lowercase().contains(text)
}

/// Ran it, with a script as the CSI driver: 4 of 9 pods ran, and adding one, two and three nodes like a gave 6, 8 and
/// 9.
#[test]
fn attach_limit() {
    let (answer, _) = ask("attach-limit", "explain deployment/echo -f cluster.yaml", 1);
    assert!(has_fix(&answer, "add 3 nodes") && !has_fix(&answer, "add 1 node"), "{}", answer["fixes"]);
}

/// The autoscaler names a Deployment that does not exist, so it scales nothing.
#[test]
fn autoscaler_target_misspelt() {
    let (_, run) = ask("autoscaler-target-misspelt", "check -f app.yaml", 1);
    assert!(run.stderr.contains("has no Deployment/wbe"), "{}", run.stderr);
}

/// A Job has no scale, so the budget cannot be worked out and allows nothing: the drain never ends. Run on Kubernetes
/// 1.34.3.
#[test]
fn budget_shared_with_a_finished_job() {
    let (answer, _) = ask("budget-shared-with-a-finished-job", "plan -f cluster.json --drain answers-worker2", 1);
    let blocker = &answer["drains"][0]["blockers"][0];
    assert_eq!(blocker["reason"], "disruptionBudget");
    assert!(says(&blocker["message"], "selects the finished pod"), "{blocker}");
}

/// One workload lacks a GPU, one its zonal volume and one only CPU, so they do not share a cause, and only one new
/// node needs a GPU.
#[test]
fn check_merges_unrelated_causes() {
    let (answer, _) = ask("check-merges-unrelated-causes", "check -f cluster.yaml --only zone-loss", 1);
    for finding in answer["findings"].as_array().unwrap() {
        assert!(
            !(says(&finding["affected"], "Deployment/gpu") && says(&finding["affected"], "Deployment/prom")),
            "{finding}"
        );
    }
}

/// The API server refuses a change to volumeClaimTemplates. Run on Kubernetes 1.34.3.
#[test]
fn claim_template_cannot_change() {
    let (answer, _) = ask("claim-template-cannot-change", "plan -f cluster.json -f update.yaml", 1);
    assert!(says(&answer["refused"], "volumeClaimTemplates"), "{answer}");
}

/// A claim template replaces the pod template's volume of the same name, so no claim `data` is needed. Run on
/// Kubernetes 1.34.3.
#[test]
fn claim_template_replaces_a_volume() {
    let (answer, _) = ask("claim-template-replaces-a-volume", "plan -f cluster.json -f update.yaml", 0);
    assert_eq!(answer["summary"]["scheduled"], 3);
}

/// Ran it: with one node unreachable its pod stayed Terminating and no other pod was updated in 6 minutes;
/// maxUnavailable: 2 finished the rollout.
#[test]
fn daemonset_dead_node() {
    let (answer, _) = ask("daemonset-dead-node", "plan -f cluster.yaml -f update.yaml", 1);
    assert_eq!(answer["rollouts"][0]["state"], "stuck");
    assert_eq!(answer["rollouts"][0]["updated"], 0);
}

/// A scale-down takes the pod of the lowest deletion cost. Run on Kubernetes 1.34.3.
#[test]
fn deletion_cost_picks_the_pod() {
    let (answer, _) = ask("deletion-cost-picks-the-pod", "plan -f cluster.json -f update.yaml", 0);
    let node = answer["nodes"].as_array().unwrap().iter().find(|node| node["name"] == "answers-worker3").unwrap();
    assert_eq!(node["requested"]["cpu"], 0);
}

/// No kubelet confirms the deletions on an unreachable node, so kubectl drain waits for ever (seen in the lab after
/// fail-node).
#[test]
fn drain_of_dead_node() {
    let (answer, _) = ask("drain-of-dead-node", "plan -f cluster.yaml --drain a", 1);
    assert_eq!(answer["drains"][0]["drained"], false);
    assert_eq!(answer["drains"][0]["blockers"][0]["reason"], "terminating");
}

/// Ran it: kubectl drain exited 0 twice, and each time the replacement, which tolerates every taint, came straight
/// back to the cordoned node.
#[test]
fn drain_tolerates_everything() {
    let (answer, _) = ask("drain-tolerates-everything", "check -f cluster.yaml --only drain", 1);
    let finding =
        answer["findings"].as_array().unwrap().iter().find(|it| it["subject"] == "Deployment/operator").unwrap();
    assert!(says(&finding["nodes"], "\"a\"") && has_fix(finding, "toleration"), "{finding}");
}

/// Read that a t3.small takes 11 pods on EKS; ran three nodes of 11 pods, on which 33 of 40 ran and 7 stayed Pending
/// with 'Too many pods'.
#[test]
fn eksctl_max_pods() {
    let (answer, _) = ask("eksctl-max-pods", "plan -f cluster.yaml", 1);
    assert!(answer["summary"]["scheduled"].as_u64().unwrap() <= 33);
    assert!(says(&answer["pods"], "Too many pods"));
}

/// A failed node stays in the cluster, so its zone counts as an empty domain and both replacements stay Pending. Run
/// on Kubernetes 1.34.3.
#[test]
fn failed_zone_stays_a_domain() {
    let (answer, _) = ask("failed-zone-stays-a-domain", "plan -f cluster.json --fail topology.kubernetes.io/zone=c", 1);
    assert_eq!(answer["summary"]["pending"], 2);
}

/// A surge pod of 8 CPUs fits no 4-CPU node, so a fix that lowers the request must go to 3 CPUs (4 with no surge).
#[test]
fn fix_lowers_cpu_by_1m() {
    let (answer, _) = ask("fix-lowers-cpu-by-1m", "explain deployment/web -f cluster.yaml -f pr.yaml", 1);
    assert!(has_fix(&answer, "lower the cpu request from 8 to 3"), "{}", answer["fixes"]);
}

/// Ran it: a client-side apply of the manifest without `replicas` cut the autoscaled Deployment from 6 pods to 1, as
/// the last applied manifest had the field. The autoscaler then raises it to its minimum.
#[test]
fn hpa_replicas_removed() {
    let (answer, run) = ask("hpa-replicas-removed", "plan -f cluster.yaml -f update.yaml", 0);
    assert_eq!(answer["rollouts"][0]["replicas"], 2);
    assert!(run.stderr.contains("falls from 6 to 1 replica until its autoscaler acts"), "{}", run.stderr);
}

/// The change rolls out and the CronJob is idle and untouched, so the change should pass.
#[test]
fn idle_cronjob_fails_every_plan() {
    let (answer, _) = ask("idle-cronjob-fails-every-plan", "plan -f cluster.yaml -f pr.yaml", 0);
    assert_eq!(answer["rollouts"][0]["state"], "complete");
    assert_eq!(answer["summary"]["pending"], 0);
}

/// The Job needs three pods, whatever its parallelism.
#[test]
fn job_with_unbounded_parallelism() {
    let (answer, _) = ask("job-with-unbounded-parallelism", "plan -f job.json --add-nodes 4:cpu=4", 0);
    assert_eq!(answer["summary"]["scheduled"], 3);
}

/// Ran it: no pod was created, as the LimitRange's default limit of 200m is below the 700m request.
#[test]
fn limitrange_default_limit() {
    let (answer, _) = ask("limitrange-default-limit", "explain deployment/web -f cluster.yaml", 1);
    assert!(says(&answer["message"], "LimitRange") && has_fix(&answer, "cpu limit of"), "{answer}");
}

/// Of several default storage classes the newest is taken, and it serves zone b alone. Run on Kubernetes 1.34.3.
#[test]
fn newest_default_storage_class() {
    let (answer, _) = ask("newest-default-storage-class", "plan -f cluster.json -f update.yaml", 0);
    assert_eq!(answer["pods"][0]["node"], "answers-worker2");
}

/// A new NoExecute taint evicts the node's pod, and its replacement fits nowhere. Run on Kubernetes 1.34.3.
#[test]
fn no_execute_taint_evicts() {
    let (answer, _) = ask("no-execute-taint-evicts", "plan -f cluster.json -f update.yaml", 1);
    assert_eq!(answer["summary"]["pending"], 1);
}

/// The cluster reports ReplicaFailure/FailedCreate for this very template, so no pod is made (seen in the lab for a
/// ServiceAccount, a PriorityClass and Pod Security).
#[test]
fn replica_failure_ignored() {
    let (answer, _) = ask("replica-failure-ignored", "explain deployment/web -f cluster.yaml", 1);
    assert!(answer["node"].is_null() && says(&answer["message"], "forbidden"), "{answer}");
}

/// The Pending pod blocks an ordered StatefulSet even after a rollback. The two that run already have the template.
/// Run on Kubernetes 1.34.3.
#[test]
fn rollback_of_a_stuck_statefulset() {
    let (answer, _) = ask("rollback-of-a-stuck-statefulset", "plan -f cluster.json -f update.yaml", 1);
    let rollout = &answer["rollouts"][0];
    assert_eq!((&rollout["state"], &rollout["updated"], &rollout["old"]), (&json!("stuck"), &json!(2), &json!(1)));
}

/// Ran the scheduler and attach controller: the new pod went to the other node and got a Multi-Attach error and no
/// attachment; that a kubelet then never starts it is read from the report.
#[test]
fn rwo_rolling_update() {
    let (answer, _) = ask("rwo-rolling-update", "plan -f cluster.yaml -f update.yaml", 1);
    assert_eq!(answer["rollouts"][0]["state"], "stuck");
    assert!(says(&answer["rollouts"][0]["message"], "ReadWriteOnce"));
}

/// Ran it: after the request was lowered (to 1Gi, and in another run to 8Gi) db-2 stayed Pending on the bad template,
/// and only deleting db-2 finished the rollout.
#[test]
fn statefulset_rollback() {
    let (answer, _) = ask("statefulset-rollback", "explain statefulset/db -f cluster.yaml -f update.yaml", 1);
    let fixes = answer["fixes"].as_array().unwrap();
    assert!(!fixes.is_empty() && fixes.iter().all(|fix| says(fix, "elete the pod db-2")), "{fixes:?}");
}

/// The snapshot lists every storage class, and `fast` is not one: the pod stays Pending. Run on Kubernetes 1.34.3.
#[test]
fn storage_class_that_does_not_exist() {
    let (answer, _) = ask("storage-class-that-does-not-exist", "plan -f cluster.json -f update.yaml", 1);
    assert_eq!(answer["summary"]["pending"], 1);
    assert_eq!(answer["unjudged"], json!([]));
}

/// ExtendedResourceToleration gives each pod a toleration that its template lacks, as the running pods show. The
/// rollout completes. Run on Kubernetes 1.34.3.
#[test]
fn toleration_added_on_admission() {
    let (answer, _) = ask("toleration-added-on-admission", "plan -f cluster.json -f update.yaml", 0);
    assert_eq!(answer["rollouts"][0]["state"], "complete");
}
