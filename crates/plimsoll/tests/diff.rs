//! `diff`, the formats for pull requests, and `explain` of a whole cluster. The verdicts are model-labelled.

#[allow(dead_code, reason = "other test files use the rest")]
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::Run;

/// Three nodes of 4 CPUs, each in a zone of its own.
const NODES: &str = "--add-nodes 3:cpu=4,zones=3,label=pool=apps";

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: main
        image: example.com/web:1
        resources:
          requests:
            cpu: 500m # Measured in May.
";

fn object(api_version: &str, kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\nspec:\n{spec}\n")
}

fn budget(limit: &str) -> String {
    object("policy/v1", "PodDisruptionBudget", "web", &format!("  selector: {{matchLabels: {{app: web}}}}\n  {limit}"))
}

fn autoscaler(max_replicas: u32) -> String {
    let spec = format!(
        "  scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}\n  maxReplicas: {max_replicas}"
    );
    object("autoscaling/v2", "HorizontalPodAutoscaler", "web", &spec)
}

fn sized(replicas: u32, cpu: &str) -> String {
    WEB.replace("replicas: 2", &format!("replicas: {replicas}")).replace("500m", cpu)
}

fn with_in_pod(manifest: &str, fields: &str) -> String {
    manifest.replace("      containers:", &format!("      {fields}\n      containers:"))
}

/// A folder with a cluster, a base and a head.
struct PullRequest(TempDir);

impl PullRequest {
    fn new(base: &str, head: &str) -> Self {
        Self::on("{apiVersion: v1, kind: Namespace, metadata: {name: default}}", base, head)
    }

    fn on(cluster: &str, base: &str, head: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [("cluster.yaml", cluster), ("base.yaml", base), ("head.yaml", head)] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Self(folder)
    }

    fn run(&self, arguments: &str) -> Run {
        crate::common::finish(crate::common::command(arguments).current_dir(self.0.path()), "")
    }

    fn diff(&self, flags: &str) -> Run {
        self.run(format!("diff -f cluster.yaml {NODES} --base base.yaml --head head.yaml {flags}").trim())
    }

    #[track_caller]
    fn json(&self) -> Value {
        let run = self.diff("-o json");
        let answer = run.json();
        assert_eq!(run.code, i32::from(answer["new"] != json!([])), "{answer}");
        answer
    }

    #[track_caller]
    fn new_ids(&self) -> Vec<String> {
        self.json()["new"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap().into()).collect()
    }
}

#[test]
fn what_was_broken_before_is_counted_and_what_is_mended_is_credited() {
    let blocked = format!("{WEB}{}", budget("minAvailable: 2"));
    let unchanged = PullRequest::new(&blocked, &blocked).diff("");
    assert_eq!((unchanged.code, unchanged.stdout.lines().count(), unchanged.stderr.as_str()), (0, 2, ""));
    for head in [blocked.replace("web:1", "web:2"), blocked.replace("500m", "600m")] {
        let answer = PullRequest::new(&blocked, &head).json();
        assert_eq!([&answer["new"], &answer["fixed"], &answer["existing"]], [&json!([]), &json!([]), &json!(1)]);
    }
    let mended = PullRequest::new(&blocked, &blocked.replace("replicas: 2", "replicas: 3")).json();
    assert_eq!(mended["fixed"][0]["subject"], "PodDisruptionBudget/web");
}

#[test]
fn a_finding_has_the_line_of_its_field_and_the_id_that_check_gives_it() {
    let head = format!("{}{}", WEB.replace("web:1", "web:2"), budget("minAvailable: 2"));
    let request = PullRequest::new(&format!("{WEB}{}", budget("minAvailable: 1")), &head);
    let finding = &request.json()["new"][0];
    assert_eq!((&finding["file"], &finding["line"]), (&json!("head.yaml"), &json!(head.lines().count())));
    let checked = request.run(&format!("check -f head.yaml {NODES} --only drain -o json")).json();
    assert_eq!(checked["findings"][0]["id"], finding["id"]);

    let finding = &PullRequest::new(WEB, &sized(2, "8").replace("web:1", "web:2")).json()["new"][0];
    assert_eq!(finding["line"], WEB.lines().count());
    assert!(
        finding["brief"].to_string().contains("it needs 8 CPUs, and the most that a node has free is 4."),
        "{finding}"
    );
}

#[test]
fn a_removal_frees_room_and_needs_a_base() {
    let large = sized(3, "3").replace("  selector:", "  strategy: {type: Recreate}\n  selector:");
    let request = PullRequest::new(&large, &large.replace("web", "shop"));
    let answer = request.json();
    assert_eq!(answer["removed"], json!([{"subject": "Deployment/web", "namespace": "default"}]));
    assert!(!answer["new"].to_string().contains(r#""apply""#), "{answer}");
    let without_base = request.run(&format!("diff -f base.yaml {NODES} --head head.yaml -o json")).json();
    assert_eq!((&without_base["removed"], &without_base["new"][0]["check"]), (&json!([]), &json!("apply")));
}

#[test]
fn an_empty_head_is_an_error_and_a_broken_base_is_not() {
    for head in ["", "---\n# Source: chart/templates/none.yaml\n", "{apiVersion: v1, kind: List, items: []}"] {
        let run = PullRequest::new(WEB, head).diff("");
        assert!(run.code == 2 && run.stderr.contains("the head is empty"), "{head}: {}", run.stderr);
    }
    assert_eq!(PullRequest::new("kind: [", WEB).diff("").code, 0);
}

#[test]
fn an_old_snapshot_is_a_warning_or_on_request_an_error() {
    let header = "{apiVersion: plimsoll.dev/v1alpha1, kind: Snapshot, format: 1, takenAt: '2026-01-01T00:00:00Z'}";
    let request = PullRequest::on(header, WEB, WEB);
    assert_eq!(request.diff("--now 2026-01-01T23:00:00Z --require-fresh").code, 0);
    let stale = request.diff("--now 2026-01-03T00:00:00Z");
    assert!(stale.code == 0 && stale.stderr.contains("48 hours old"), "{}", stale.stderr);
    assert_eq!(request.diff("--now 2026-01-03T00:00:00Z --require-fresh").code, 2);
}

#[test]
fn only_the_hooks_of_an_upgrade_run_and_none_is_removed() {
    let hook = |event: &str| {
        let pod = "{spec: {restartPolicy: Never, containers: [{name: c, image: i, resources: {requests: {cpu: 9}}}]}}";
        let name = format!("migrate\n  annotations: {{helm.sh/hook: '{event}'}}");
        format!("{WEB}{}", object("batch/v1", "Job", &name, &format!("  template: {pod}")))
    };
    assert_eq!(
        PullRequest::new(WEB, &hook("pre-install,pre-upgrade")).new_ids(),
        ["apply:pending:default/Job/migrate"]
    );
    for event in ["test", "pre-install", "post-delete"] {
        assert_eq!(PullRequest::new(WEB, &hook(event)).json()["new"], json!([]), "{event}");
    }
    assert_eq!(PullRequest::new(&hook("pre-upgrade"), WEB).json()["removed"], json!([]));
}

#[test]
fn strict_fails_only_on_a_changed_object_that_may_shape_pods() {
    let with =
        |api_version, kind, size| format!("{WEB}{}", object(api_version, kind, "it", &format!("  size: {size}")));
    for (api_version, kind, code) in [("postgresql.cnpg.io/v1", "Cluster", 1), ("cert-manager.io/v1", "Certificate", 0)]
    {
        let base = with(api_version, kind, 1);
        assert_eq!(PullRequest::new(&base, &base).diff("--strict").code, 0);
        let request = PullRequest::new(&base, &with(api_version, kind, 2));
        assert_eq!([request.diff("").code, request.diff("--strict").code], [0, code], "{kind}");
    }
}

fn rollout(deployment: &str, strategy: &str) -> String {
    let argo = deployment.replace("apps/v1", "argoproj.io/v1alpha1").replace("Deployment", "Rollout");
    argo.replace("  selector:", &format!("  strategy: {strategy}\n  selector:"))
}

#[test]
fn a_rollout_needs_room_for_all_its_pods_twice_only_where_the_old_ones_stay() {
    let steps = "steps: [{setWeight: 25}, {setWeight: 50}, {pause: {}}, {setWeight: 75}]";
    for (strategy, is_stuck) in [
        (format!("{{canary: {{{steps}}}}}"), false),
        (format!("{{canary: {{{steps}, trafficRouting: {{istio: {{}}}}, dynamicStableScale: true}}}}"), false),
        (format!("{{canary: {{{steps}, trafficRouting: {{istio: {{}}}}}}}}"), true),
        ("{blueGreen: {activeService: web}}".into(), true),
    ] {
        let base = rollout(&sized(4, "2"), &strategy);
        let ids = PullRequest::new(&base, &base.replace("web:1", "web:2")).new_ids();
        assert_eq!(ids == ["apply:pending:default/Rollout/web"], is_stuck, "{strategy}: {ids:?}");
        assert_eq!(ids.len(), usize::from(is_stuck));
    }
}

#[test]
fn a_rollout_follows_the_deployment_in_its_workload_ref() {
    let spec =
        "  replicas: 2\n  workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}\n  strategy: {canary: {}}";
    let with = |cpu| object("argoproj.io/v1alpha1", "Rollout", "web", spec) + "---\n" + &sized(0, cpu);
    assert_eq!(PullRequest::new(&with("1"), &with("9")).new_ids(), ["apply:pending:default/Rollout/web"]);
    assert_eq!(PullRequest::new(&with("1"), &with("2")).json()["new"], json!([]));
}

#[test]
fn keda_raises_a_workload_from_zero_and_has_its_maximum_checked() {
    let with = |bounds: &str| {
        let spec = format!("  scaleTargetRef: {{name: web}}\n  triggers: [{{type: kafka}}]\n  {bounds}");
        sized(0, "1") + &object("keda.sh/v1alpha1", "ScaledObject", "web", &spec)
    };
    let base = with("minReplicaCount: 1\n  maxReplicaCount: 4");
    let ids = |head: &str| PullRequest::new(&base, &with(head)).new_ids();
    assert_eq!(ids("minReplicaCount: 20\n  maxReplicaCount: 20"), ["apply:pending:default/Deployment/web"]);
    for least in ["minReplicaCount: 1", "minReplicaCount: 0"] {
        assert_eq!(ids(least), ["autoscale-max:pending:default/Deployment/web"]);
    }
}

#[test]
fn on_a_large_cluster_the_cases_of_the_changed_workload_are_played() {
    let spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, \
        whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]";
    let request = PullRequest::new(&sized(3, "1"), &with_in_pod(&sized(3, "1"), spread));
    let answer = request.diff("--add-nodes 300:zones=3,name=more -o json").json();
    assert_eq!((&answer["narrowed"], &answer["new"][0]["check"]), (&json!(true), &json!("zone-loss")), "{answer}");
}

#[test]
fn on_a_large_cluster_a_change_answers_for_the_room_that_it_takes_from_others() {
    let other = sized(2, "3") + &autoscaler(20);
    let shop = |replicas| sized(replicas, "3").replace("web", "shop");
    let ids = |replicas, nodes: &str| {
        let request = PullRequest::on(&other, &shop(2), &shop(replicas));
        let answer = request.diff(&format!("--add-nodes {nodes}:cpu=4,name=more -o json")).json();
        assert_eq!(answer["narrowed"], true);
        let ids = answer["new"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap().to_owned());
        ids.filter(|id| id.ends_with("/web")).collect::<Vec<_>>()
    };
    assert_eq!(ids(20, "207"), [""; 0]);
    assert_eq!(ids(200, "207"), ["autoscale-max:pending:default/Deployment/web"]);
    assert!(ids(208, "207").contains(&"rollout:pending:default/Deployment/web".to_owned()));
}

#[test]
fn on_a_large_cluster_a_zone_is_lost_in_full_once_the_change_makes_room_scarce() {
    let shop = |replicas| {
        with_in_pod(&sized(replicas, "3"), "priorityClassName: system-cluster-critical").replace("web", "shop")
    };
    let answer = |before, after| {
        let request = PullRequest::on(&sized(100, "3"), &shop(before), &shop(after));
        request.diff("--add-nodes 207:cpu=4,zones=3,name=more -o json").json()
    };
    assert_eq!(answer(10, 20)["new"], json!([]));
    assert!(answer(10, 80)["new"].to_string().contains("zone-loss:pending:default/Deployment/web"));
    assert!(answer(95, 100)["unjudged"].to_string().contains("already too few for a zone's loss"));
}

#[test]
fn a_pool_that_no_longer_describes_its_nodes_is_unjudged() {
    let node = "{apiVersion: v1, kind: Node, metadata: {name: old, labels: {karpenter.sh/nodepool: apps, kubernetes.io/arch: amd64}}, \
        status: {allocatable: {cpu: 4, memory: 4Gi, pods: 9}}}";
    let pool = |architectures: &str| {
        let requirements = format!("[{{key: kubernetes.io/arch, operator: In, values: [{architectures}]}}]");
        let class = "{group: karpenter.k8s.aws, name: default}";
        let spec = format!("  template: {{spec: {{nodeClassRef: {class}, requirements: {requirements}}}}}");
        format!("{WEB}{}", object("karpenter.sh/v1", "NodePool", "apps", &spec))
    };
    for (architectures, code) in [("amd64, arm64", 0), ("arm64", 1)] {
        let run = PullRequest::on(node, &pool("amd64"), &pool(architectures)).diff("--strict");
        assert_eq!((run.code, run.stdout.contains("Karpenter replaces")), (code, code == 1), "{}", run.stdout);
    }
}

/// Applies the patch of the fix that has an edit of this type, as a user would, and sees that its finding goes.
#[track_caller]
fn assert_patch_cures(edit: &str, cluster: &str, base: &str, head: &str) {
    let request = PullRequest::on(cluster, base, head);
    let answer = request.json();
    let findings = answer["new"].as_array().unwrap().iter();
    let mut fixes = findings.flat_map(|it| it["fixes"].as_array().unwrap().iter().map(move |fix| (it, fix)));
    let has_edit = |fix: &Value| fix["edits"].as_array().unwrap().iter().any(|it| it["type"] == edit);
    let found = fixes.find(|(_, fix)| has_edit(fix) && fix["patch"].is_string());
    let (finding, fix) = found.unwrap_or_else(|| panic!("no patch for {edit}: {answer:#}"));
    std::fs::write(request.0.path().join("fix.patch"), fix["patch"].as_str().unwrap()).unwrap();
    let applied = Command::new("git").args(["apply", "fix.patch"]).current_dir(request.0.path()).status().unwrap();
    assert!(applied.success(), "{fix}");
    assert!(!request.new_ids().iter().any(|id| finding["id"] == *id), "{edit}: {:#}", request.json());
    assert!(std::fs::read_to_string(request.0.path().join("head.yaml")).unwrap().contains("# Measured in May."));
}

#[test]
fn each_patch_of_a_pod_template_cures_its_finding() {
    let cluster = "\
{apiVersion: v1, kind: List, items: [
  {apiVersion: v1, kind: Node, metadata: {name: gpu, labels: {pool: gpu, kubernetes.io/hostname: gpu}},
   spec: {taints: [{key: gpu, effect: NoSchedule}]}, status: {allocatable: {cpu: 4, memory: 4Gi, pods: 9}}},
  {apiVersion: v1, kind: LimitRange, metadata: {name: most}, spec: {limits: [{type: Container, default: {memory: 512Mi}}]}}]}";
    let term =
        |app| format!("[{{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: {{app: {app}}}}}}}]");
    let affinity =
        |kind, app| format!("affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: {}}}}}", term(app));
    let spread = "topologySpreadConstraints:\n      - maxSkew: 1\n        topologyKey: topology.kubernetes.io/zone\n        \
        whenUnsatisfiable: DoNotSchedule\n        labelSelector: {matchLabels: {app: web}}";
    for (edit, head) in [
        ("lowerRequest", sized(2, "8")),
        ("setResources", format!("{WEB}            memory: 1Gi\n")),
        ("tolerate", with_in_pod(WEB, "nodeSelector: {pool: gpu}")),
        ("preferNodeAffinity", with_in_pod(WEB, "nodeSelector: {pool: none}")),
        ("preferPodAffinity", with_in_pod(WEB, &affinity("podAffinity", "none"))),
        ("preferPodAntiAffinity", with_in_pod(&sized(5, "500m"), &affinity("podAntiAffinity", "web"))),
        ("dropNodeName", with_in_pod(WEB, "nodeName: gpu")),
        ("spreadAnyway", with_in_pod(&sized(3, "500m"), spread)),
        ("spreadHonorsTaints", with_in_pod(&sized(3, "500m"), spread)),
    ] {
        assert_patch_cures(edit, cluster, WEB, &head);
    }
}

#[test]
fn each_patch_of_a_size_or_a_policy_cures_its_finding() {
    let cluster = "{apiVersion: v1, kind: Namespace, metadata: {name: default}}";
    let quota =
        |cpu| format!("{WEB}{}", object("v1", "ResourceQuota", "team", &format!("  hard:\n    requests.cpu: {cpu}")));
    let pool = |cpu| {
        let template =
            "{metadata: {labels: {pool: new}}, spec: {nodeClassRef: {group: karpenter.k8s.aws, name: default}}}";
        let pool =
            object("karpenter.sh/v1", "NodePool", "new", &format!("  limits: {{cpu: 8}}\n  template: {template}"));
        with_in_pod(&sized(1, cpu), "nodeSelector: {pool: new}") + &pool
    };
    let with_budget = |limit| format!("{WEB}{}", budget(limit));
    for (edit, base, head) in [
        ("noSurge", sized(3, "1"), sized(3, "3")),
        ("allowDisruption", with_budget("minAvailable: 1"), with_budget("minAvailable: 2")),
        ("addReplica", with_budget("minAvailable: 1"), with_budget("minAvailable: 2")),
        ("maxReplicas", format!("{WEB}{}", autoscaler(4)), format!("{WEB}{}", autoscaler(400))),
        ("raiseQuota", quota(4), quota(1)),
        ("raisePoolLimit", pool("1"), pool("12")),
    ] {
        assert_patch_cures(edit, cluster, &base, &head);
    }
}

#[test]
fn each_patch_that_needs_a_cluster_in_some_state_cures_its_finding() {
    let list = |items: &[&str]| format!("{{apiVersion: v1, kind: List, items: [{}]}}", items.join(","));
    let owned = |name: &str, kind: &str, more: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, uid: {name}, labels: {{app: web}}, \
             ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: web, uid: w, controller: true}}]}}, {more}}}"
        )
    };
    let node = |name: &str, ready: &str| {
        format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: {name}, labels: {{kubernetes.io/hostname: {name}}}}}, \
             status: {{allocatable: {{cpu: 4, memory: 4Gi, pods: 9}}, conditions: [{{type: Ready, status: '{ready}'}}]}}}}"
        )
    };
    let running = |node: &str, ready: &str| {
        format!(
            "spec: {{nodeName: {node}, containers: [{{name: main, image: 'example.com/web:1', resources: {{requests: {{cpu: 500m}}}}}}]}}, \
             status: {{phase: Running, conditions: [{{type: Ready, status: '{ready}'}}]}}"
        )
    };

    let class = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10}";
    let spare = "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: spare}, value: -5}\n";
    let filler = with_in_pod(&sized(3, "3"), "priorityClassName: spare").replace("web", "filler");
    let meek = with_in_pod(&sized(1, "2"), "priorityClassName: spare");
    assert_patch_cures("raisePriority", &format!("{class}\n{spare}---\n{filler}"), &sized(1, "1"), &meek);

    let waiting = "{apiVersion: plimsoll.dev/v1alpha1, kind: Snapshot, format: 1, kinds: [], takenAt: '2026-01-02T00:00:00Z'}, \
        {apiVersion: v1, kind: Pod, metadata: {name: old, creationTimestamp: '2026-01-01T00:00:00Z'}, \
         spec: {schedulerName: plimsoll, containers: [{name: c, image: i}]}, status: {phase: Pending}}";
    assert_patch_cures("useDefaultScheduler", &list(&[waiting]), WEB, &with_in_pod(WEB, "schedulerName: plimsoll"));

    let volume = list(&[
        "{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, \
         csi: {driver: ebs.csi.aws.com, volumeHandle: v}}}",
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, uid: d, annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, \
         spec: {accessModes: [ReadWriteOnce], volumeName: disk, resources: {requests: {storage: 1Gi}}}, status: {phase: Bound}}",
    ]);
    let mounting = with_in_pod(&sized(1, "3"), "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]");
    assert_patch_cures("recreate", &volume, &mounting, &mounting.replace("web:1", "web:2"));

    let job = owned("done", "Job", "spec: {containers: [{name: c, image: i}]}, status: {phase: Succeeded}");
    let with_budget = |manifest: &str, limit| format!("{manifest}{}", budget(limit));
    assert_patch_cures("stateMinimum", &list(&[&job]), WEB, &with_budget(WEB, "maxUnavailable: 1"));

    let stateful = WEB.replace("Deployment", "StatefulSet");
    let unready = ["web-0", "web-1"].map(|name| owned(name, "StatefulSet", &running("old", "False")));
    let cluster = list(&[&node("old", "True"), &unready[0], &unready[1]]);
    assert_patch_cures("evictUnhealthy", &cluster, &stateful, &with_budget(&stateful, "maxUnavailable: 1"));

    let daemons = WEB.replace("Deployment", "DaemonSet").replace("  replicas: 2\n", "");
    let cluster = list(&[&node("dead", "Unknown"), &owned("web-a", "DaemonSet", &running("dead", "False"))]);
    assert_patch_cures("raiseMaxUnavailable", &cluster, &daemons, &daemons.replace("web:1", "web:2"));
}

#[test]
fn a_file_that_git_cannot_patch_gets_its_fix_without_a_patch() {
    let head = sized(2, "8");
    let in_utf16 = format!("\u{feff}{head}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [in_utf16, head.replace('\n', "\r").into_bytes()] {
        let request = PullRequest::new(WEB, "");
        std::fs::write(request.0.path().join("head.yaml"), bytes).unwrap();
        let fix = &request.json()["new"][0]["fixes"][0];
        assert!(fix["summary"].is_string() && fix["patch"].is_null(), "{fix}");
    }
}

#[test]
fn text_from_the_input_stays_inside_an_annotation_a_comment_and_a_result() {
    let request = PullRequest::new(WEB, &sized(2, "8"));
    let name = "a,b:%0A\n::stop-commands::x ``` @all [link](1).yaml";
    std::fs::rename(request.0.path().join("head.yaml"), request.0.path().join(name)).unwrap();
    let written = |format: &str| {
        let mut command =
            crate::common::command(&format!("diff -f cluster.yaml {NODES} --base base.yaml -o {format} --head"));
        crate::common::finish(command.arg(name).current_dir(request.0.path()), "").stdout
    };
    let annotations = written("github");
    let starts: Vec<_> = annotations.lines().map(|line| line.split_once(' ').unwrap().0).collect();
    assert_eq!(starts, ["::error", "::notice"]);
    assert!(annotations.starts_with(r"::error file=a%2Cb%3A%250A\n%3A%3Astop"), "{annotations}");

    let comment = written("markdown");
    let outside: String = comment.split("````").step_by(2).collect();
    assert!(comment.contains("@all") && !outside.contains("@all"), "{comment}");

    let log: Value = serde_json::from_str(&written("sarif")).unwrap();
    let result = &log["runs"][0]["results"][0];
    let place = &result["locations"][0]["physicalLocation"];
    assert!(place["artifactLocation"]["uri"].as_str().unwrap().starts_with("a%2Cb%3A%250A%0A"), "{place}");
    assert_eq!(
        (&place["region"]["startLine"], &result["ruleId"]),
        (&json!(18), &log["runs"][0]["tool"]["driver"]["rules"][0]["id"])
    );
}

#[test]
fn explain_with_no_target_lists_what_is_stuck_worst_first() {
    let cordoned = "---\n{apiVersion: v1, kind: Node, metadata: {name: old}, spec: {unschedulable: true}, \
        status: {allocatable: {cpu: 4, memory: 4Gi, pods: 9}}}\n";
    let held = "---\n{apiVersion: v1, kind: Pod, metadata: {name: held, uid: u}, status: {phase: Running}, \
        spec: {nodeName: old, containers: [{name: c, image: i}]}}\n";
    let blind = autoscaler(4).replace("  name: web\n", "  name: web\n  uid: u\n")
        + "status: {conditions: [{type: ScalingActive, status: 'False', reason: FailedGetExternalMetric}]}\n";
    let request = PullRequest::on(&[&sized(2, "8"), cordoned, held, &blind].concat(), "", WEB);
    let run = request.run(&format!("explain -f cluster.yaml {NODES} -o json"));
    let findings = run.json()["findings"].as_array().unwrap().clone();
    let ids: Vec<_> = findings.iter().map(|it| it["id"].as_str().unwrap()).collect();
    let expected = [
        "now:pending:default/Deployment/web",
        "drain:not-evicted:default/Pod/held",
        "now:no-size:default/HorizontalPodAutoscaler/web",
    ];
    assert_eq!((run.code, ids), (1, expected.into()));
    assert!(findings[2]["brief"].to_string().contains("its external metric has no value"));

    assert!(
        request.run(&format!("explain node/old -f cluster.yaml {NODES}")).stdout.contains("Pod/held has no controller")
    );
    assert_eq!(request.run(&format!("explain node/none -f cluster.yaml {NODES}")).code, 2);
    assert_eq!(request.run(&format!("explain -f head.yaml {NODES}")).stdout, "Nothing is stuck.\n");
}

#[test]
fn the_action_gives_the_verdict_and_a_summary() {
    let request = PullRequest::new(WEB, &sized(2, "8"));
    let binary = std::path::Path::new(env!("CARGO_BIN_EXE_plimsoll")).parent().unwrap().display();
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/gate/action.sh"))
        .current_dir(request.0.path())
        .env("PATH", format!("{binary}:{}", std::env::var("PATH").unwrap()))
        .envs([("HEAD_MANIFESTS", "head.yaml"), ("BASE_MANIFESTS", "base.yaml"), ("CLUSTER", "cluster.yaml")])
        .envs([("MORE_ARGUMENTS", "--add-nodes=3:cpu=4\n--strict\n"), ("GITHUB_STEP_SUMMARY", "summary.md")])
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(1) && output.stdout.starts_with(b"::error file=head.yaml,line=18,"),
        "{output:?}"
    );
    assert!(std::fs::read_to_string(request.0.path().join("summary.md")).unwrap().contains("1 new finding"));
}
