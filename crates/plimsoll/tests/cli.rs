//! Runs the real binary.

use std::io::Write;

use serde_json::{Value, json};

use crate::common::*;

const THIRD_REPLICA: &str = "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 node(s) didn't match pod anti-affinity rules. \
    preemption: 0/3 nodes are available: 1 Preemption is not helpful for scheduling, 2 No preemption victims found for incoming pod.";
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 1}}}]}}";

#[test]
fn cranes_annotations_count_until_they_expire_in_the_zone_of_tz() {
    let node = |name: &str, cpu: &str| {
        let metadata =
            json!({"name": name, "annotations": {"cpu_usage_avg_5m": format!("{cpu},2023-10-17T15:00:00Z")}});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": {"cpu": 4, "pods": 9}}})
    };
    let input = format!("{}\n---\n{}\n---\n{POD}", node("a", "0.70000"), node("b", "0.50000"));
    let explain = |zone: &str, flags: &str| {
        let mut command = command(format!("explain pod/p -f - --scheduler crane-scheduler -o json {flags}").trim_end());
        finish(command.env("TZ", zone), &input)
    };
    for flags in ["", "--config examples/crane/scheduler-config.yaml", "--now 2023-10-17T07:07:59Z"] {
        let answer = explain("", flags).json();
        assert_eq!(answer["nodes"][0]["reasons"], json!(["Load[cpu_usage_avg_5m] of node[a] is too high"]), "{flags}");
        assert_eq!(answer["node"], "b");
        assert_eq!(answer["nodes"][1]["scores"]["Dynamic"], 15);
    }
    let late = explain("", "--now 2023-10-17T15:01:00Z");
    assert_eq!(late.json()["nodes"][0]["scores"]["Dynamic"], 0);
    assert!(late.stderr.contains("8h behind") && late.stderr.contains("no node has a fresh"), "{}", late.stderr);
    assert_eq!(explain("UTC", "--now 2023-10-17T15:01:00Z").json()["nodes"][0]["feasible"], false);
}

#[test]
fn a_setting_that_has_no_effect_is_reported() {
    let head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration";
    let limit = "pluginConfig: [{name: LoadAware, args: {hardLimit: {cpu: 30}}}]";
    let input = format!("{head}\nprofiles: [{{schedulerName: a, {limit}}}]\n---\n{POD}");
    let stderr = run("plan -f - --add-nodes 1:cpu=4,memory=16Gi", &input).stderr;
    assert!(stderr.contains("profile a: LoadAware is not enabled"), "{stderr}");
}

#[test]
fn the_example_places_two_replicas_apart_and_leaves_the_third_pending() {
    let run = run("plan -f examples/three-nodes -o json", "");
    let plan = run.json();
    assert_eq!(run.code, 1);
    assert_eq!(plan["summary"]["nodes"], 3);
    assert_eq!(plan["summary"]["scheduled"], 2);
    assert_eq!(plan["summary"]["pending"], 1);
    let mut nodes: Vec<_> = plan["pods"].as_array().unwrap().iter().filter_map(|pod| pod["node"].as_str()).collect();
    nodes.sort_unstable();
    assert_eq!(nodes, ["multi-node-cluster-worker", "multi-node-cluster-worker2"]);
    assert_eq!(plan["pods"][2]["workload"], "Deployment/web");
    assert_eq!(plan["pods"][2]["message"], THIRD_REPLICA);
}

#[test]
fn the_readme_shows_what_the_example_prints() {
    let readme = include_str!("../../../README.md").replace("\r\n", "\n");
    let printed = run("explain deployment/web -f examples/three-nodes", "").stdout;
    assert!(printed.contains("3. Make the pod anti-affinity preferred"), "{printed}");
    for line in printed.lines().filter(|line| !line.starts_with("0/3")) {
        assert!(readme.contains(line), "the README lacks: {line}");
    }
}

#[test]
fn a_pod_that_fits_has_weighted_scores_that_add_up() {
    let run = run("explain po/p -f - --add-nodes 1:cpu=4 --add-nodes 1:taint=a:NoSchedule -o json", POD);
    let answer = run.json();
    assert_eq!(run.code, 0);
    assert_eq!(answer["pod"], "default/p");
    assert_eq!(answer["node"], "node-1");
    assert_eq!(answer["preemption"], Value::Null);
    let scores = json!({"TaintToleration": 300, "NodeResourcesFit": 86, "NodeResourcesBalancedAllocation": 68, "ImageLocality": 0});
    assert_eq!(answer["nodes"][0], json!({"name": "node-1", "feasible": true, "scores": scores, "total": 454}));
    assert_eq!(answer["nodes"][1]["plugin"], "TaintToleration");
    assert_eq!(answer["nodes"][1]["details"], json!(["has the taint a:NoSchedule"]));
}

#[test]
fn explain_names_the_scores_that_set_the_best_node_apart_from_the_next() {
    let explain = |nodes: &str| run(&format!("explain po/p -f - {nodes}"), POD).stdout;
    // The larger nodes would win on room, were it not for their taint.
    let printed = explain("--add-nodes 2:cpu=4,name=small --add-nodes 2:cpu=8,name=big,taint=a:PreferNoSchedule");
    let lead = printed.lines().find(|line| line.contains(" beats ")).unwrap();
    assert!(lead.starts_with("small-") && lead.contains(" beats big-"), "{printed}");
    assert!(lead.ends_with(" by 291: TaintToleration +300, BalancedAllocation -3, Fit -6."), "{printed}");
    assert!(printed.contains("2 nodes tie") && printed.contains("The highest total wins"), "{printed}");

    let all_alike = explain("--add-nodes 3");
    assert!(all_alike.contains("3 nodes tie") && !all_alike.contains(" beats "), "{all_alike}");
    assert!(!explain("--add-nodes 1").contains("The highest total wins"));
}

#[test]
fn bad_input_exits_2_with_every_error_its_line_and_its_cure() {
    let run = run(
        "plan -f - --add-nodes 1",
        format!("{}\n---\n{}\n", POD.replace("cpu: 1", "memory: 512MB"), POD.replace("Pod", "pod")),
    );
    assert_eq!(run.code, 2);
    assert_eq!(run.stdout, "");
    for expected in ["<stdin>:1", "512MB", "write `512Mi`", "<stdin>:3", "write `kind: Pod`"] {
        assert!(run.stderr.contains(expected), "{expected} is not in {}", run.stderr);
    }
}

#[test]
fn what_is_missing_is_named_with_the_way_to_give_it() {
    for (arguments, stdin, expected) in [
        ("plan -f -", POD, "--add-nodes 3:cpu=4,memory=16Gi"),
        ("plan -f - --add-nodes 1", "# nothing\n", "the input is empty"),
        ("plan -f - --add-nodes 1 --scheduler mine", POD, "the profiles are default-scheduler, plimsoll"),
        ("explain pod/q -f - --add-nodes 1", POD, "the input has p"),
        ("explain p -f - --add-nodes 1", POD, "write KIND/NAME"),
    ] {
        let run = run(arguments, stdin);
        assert!(run.code == 2 && run.stderr.contains(expected), "{arguments}: {}", run.stderr);
    }
}

#[test]
fn utf_16_on_standard_input_reads_like_utf_8() {
    let bytes: Vec<_> = format!("\u{feff}{POD}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(run("plan -f - --add-nodes 1 -o json", bytes).json()["pods"][0]["node"], "node-1");
}

#[test]
fn a_config_picks_the_strategy() {
    let mut config = tempfile::NamedTempFile::new().unwrap();
    let profile = "{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]}";
    write!(
        config,
        "{{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{profile}]}}"
    )
    .unwrap();
    let plan = "plan -f - --add-nodes 1:cpu=2,memory=400Mi,name=small --add-nodes 1:cpu=64,name=large -o json";
    assert_eq!(run(plan, POD).json()["pods"][0]["node"], "large-1");
    assert_eq!(run(&format!("{plan} --config {}", config.path().display()), POD).json()["pods"][0]["node"], "small-1");
}

#[test]
fn the_table_of_a_large_plan_fits_a_screen_or_two() {
    let pods = (0..2000).map(|i| POD.replace("name: p}", &format!("name: p{i}, labels: {{app: a{}}}}}", i % 200)));
    let run =
        run("plan -f - --add-nodes 400:label=pool=general --add-nodes 50", pods.collect::<Vec<_>>().join("\n---\n"));
    assert!(run.stdout.lines().count() < 60, "{}", run.stdout);
    assert!(
        run.stdout.contains("1800 pods scheduled, 200 Pending, on 450 nodes.")
            && run.stdout.contains("1600/1600 (100%)"),
        "{}",
        run.stdout
    );
}

#[test]
fn names_cannot_drive_the_terminal() {
    let pod = POD.replace("name: p}", r#"name: "p\e[2J;x"}"#).replace("cpu: 1", "cpu: 9");
    for arguments in ["plan -f - --add-nodes 1", "plan -f - --add-nodes 1 -o wide", "explain pod/q -f - --add-nodes 1"]
    {
        let run = run(arguments, &pod);
        let all = run.stdout + &run.stderr;
        assert!(all.contains(r"p\u{1b}[2J") && !all.contains('\u{1b}'), "{all}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let mut child = command("plan -f - --add-nodes 2000 -o json").spawn().unwrap();
    drop(child.stdout.take());
    child.stdin.take().unwrap().write_all(POD.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    assert_eq!(output.stderr, b"");
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(run(&format!("completion {shell}"), "").stdout.contains("add-nodes"), "{shell}");
    }
}

#[test]
fn an_autoscaler_is_explained_as_the_manual_shows() {
    let dump = include_str!("data/autoscaler.yaml");
    let manual = include_str!("../../../docs/autoscaling.md");
    let shown = manual.split("$ plimsoll explain hpa/web --live\n").nth(1).unwrap().split("```").next().unwrap();
    let text = run("explain hpa/web -f -", dump);
    assert_eq!(text.code, 0);
    assert_eq!(text.stdout, shown);
    let answer = run("explain horizontalpodautoscalers.autoscaling/web -f - -o json", dump).json();
    assert_eq!(answer["proposal"], 9);
    assert_eq!(answer["desiredReplicas"], 4);
    assert_eq!(answer["limit"], "doubling");

    let falling = run("explain hpa/web -f -", dump.replace("449999999n", "10m"));
    assert!(falling.stdout.contains("The scale-down window holds it at 2"), "{}", falling.stdout);
}

#[test]
fn an_autoscaler_says_when_it_counts_the_pods_of_another_workload() {
    let owned = |name: &str, owner: &str| {
        let reference = format!("{{kind: ReplicaSet, name: {owner}-abc, controller: true}}");
        format!("{{name: {name}, labels: {{app: web, pod-template-hash: abc}}, ownerReferences: [{reference}]}}")
    };
    let dump = include_str!("data/autoscaler.yaml");
    let with = |second_owner: &str| {
        let first = dump.replace("{name: web-0, labels: {app: web}}", &owned("web-0", "web"));
        first.replace("{name: web-1, labels: {app: web}}", &owned("web-1", second_owner))
    };
    let others = |input: &str| run("explain hpa/web -f - -o json", input).json()["otherWorkloads"].clone();
    assert_eq!(others(&with("web")), json!([]));
    assert_eq!(others(&with("web-worker"))[0]["pods"], json!(["web-1"]));
    let text = run("explain hpa/web -f -", with("web-worker")).stdout;
    assert!(text.contains("It also counts 1 pod of Deployment/web-worker, which the selector of"), "{text}");

    let manifests = dump.rsplit_once("---").unwrap().0;
    let worker = dump.split_once("---").unwrap().0.replace("{name: web}", "{name: worker}");
    assert_eq!(others(&format!("{manifests}---\n{worker}"))[0]["subject"], "Deployment/worker");
}

#[test]
fn an_adaptive_autoscaler_is_explained_from_its_status() {
    let explain = |status: &str| {
        let spec =
            "{scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 12, adaptive: {}}";
        let own = format!(
            "{{apiVersion: plimsoll.dev/v1alpha1, kind: Autoscaler, metadata: {{name: own}}, spec: {spec}, status: {status}}}"
        );
        let mut documents: Vec<_> = include_str!("data/autoscaler.yaml").split("---\n").collect();
        documents.retain(|document| !document.contains("HorizontalPod"));
        documents.push(&own);
        run("explain autoscaler/own -f -", documents.join("---\n")).stdout
    };
    let learning = explain("{}");
    assert!(learning.contains("while the workload is learnt") && learning.contains("The proposal is 6."), "{learning}");
    let planned = explain("{desiredReplicas: 3, conditions: [{type: Adaptive, status: 'True', reason: Forecasting}]}");
    assert!(planned.contains("from 2 to 3") && planned.contains("proposes 3 in its place"), "{planned}");
}

#[test]
fn the_container_that_makes_a_target_unknown_is_named() {
    let dump = include_str!("data/autoscaler.yaml").replace("200m}}}]", "200m}}}, {name: proxy, image: proxy}]");
    let manifests = dump.rsplit_once("---").unwrap().0;
    for input in [&dump, manifests] {
        let answer = run("explain hpa/web -f - -o json", input);
        assert_eq!(answer.code, 1);
        assert_eq!(answer.json()["metrics"][0]["pods"][0]["containersWithoutRequest"], json!(["proxy"]));
    }
    let defaults = "---\n{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Container, default: {cpu: 1}}]}}";
    let answer = run("explain hpa/web -f - -o json", format!("{manifests}{defaults}")).json();
    assert_eq!(answer["metrics"][0]["pods"][0]["request"], "1200m");
}

#[test]
fn the_reported_clusters_end_as_they_did_on_kubernetes() {
    let folders = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/reports")).unwrap();
    for name in folders.map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        let folder = format!("crates/plimsoll/tests/data/reports/{name}");
        let text = std::fs::read_to_string(format!("{}/../../{folder}/expected.json", env!("CARGO_MANIFEST_DIR")));
        let expected: Value =
            serde_json::from_str(&text.unwrap().replace("no new claims to deallocate, ", "")).unwrap();
        let mut plan = run(&format!("plan -o json -f {folder}/cluster.yaml"), "").json();
        for field in ["scheduled", "pending"] {
            assert_eq!(plan["summary"][field], expected[field], "{name}");
        }
        if let Some(completes) = expected["rolloutCompletes"].as_bool() {
            let update = run(&format!("plan -o json -f {folder}/cluster.yaml -f {folder}/update.yaml"), "");
            let check = run(&format!("check --only rollout -o json -f {folder}/cluster.yaml"), "");
            let expected_code = if completes { 0 } else { 1 };
            assert_eq!(update.code, expected_code, "{name}");
            assert_eq!(check.code, expected_code, "{name}");
            plan = update.json();
            assert_eq!(plan["rollouts"][0]["state"], if completes { "complete" } else { "stuck" });
        }
        let mut messages =
            Vec::from_iter(plan["pods"].as_array().unwrap().iter().filter_map(|pod| pod["message"].as_str()));
        messages.dedup();
        assert_eq!(json!(messages), expected["messagesAtEnd"], "{name}");
    }
}

#[test]
fn drains_findings_and_capacity_have_their_fields() {
    let cluster = "-o json -f crates/plimsoll/tests/data/reports/rollout-anti-affinity/cluster.yaml";
    let drain = run(&format!("plan {cluster} --drain a --add-nodes 1"), "");
    assert_eq!(drain.code, 0);
    assert_eq!(drain.json()["drains"][0]["drained"], true);
    assert_eq!(run(&format!("plan {cluster} --fail a"), "").code, 1);
    assert_eq!(run(&format!("plan {cluster} --fail nowhere"), "").code, 2);

    let finding = run(&format!("check {cluster}"), "").json()["findings"][0].take();
    assert_eq!(finding["check"], "rollout");
    assert_eq!(finding["subject"], "Deployment/web");
    assert_eq!(finding["namespace"], "default");
    assert!(finding["message"].as_str().unwrap().contains("anti-affinity"));
    assert_eq!(finding["fixes"][1]["summary"], "Add 1 node like a");

    let capacity = run(&format!("capacity deploy/web {cluster} --add-nodes 2"), "");
    assert_eq!(capacity.code, 0);
    assert_eq!(capacity.json()["more"], 2);
}

#[test]
fn hostile_names_stay_text_on_a_terminal_and_on_the_page() {
    for command in ["plan --drain role=old --fail role=weak", "check"] {
        for format in ["table", "wide", "html"] {
            let run = run(&format!("{command} -f crates/plimsoll/tests/data/hostile-names.yaml -o {format}"), "");
            assert_eq!(run.code, 1, "{}", run.stderr);
            let all = format!("{}{}", run.stdout, run.stderr);
            let drives_terminal = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
            assert!(!all.contains(drives_terminal), "{all:?}");
            assert!(run.stdout.contains(r"\u{1b}[31m"), "{all}");
            assert_eq!(run.stdout.contains("<img"), format != "html", "{all}");
        }
    }
}

#[test]
fn explain_and_capacity_have_no_page() {
    for command in ["explain", "capacity"] {
        let run = run(&format!("{command} deployment/web -f examples/three-nodes -o html"), "");
        assert!(run.code == 2 && run.stderr.contains("invalid value 'html'"), "{}", run.stderr);
    }
}

#[test]
fn a_dry_run_of_install_needs_no_cluster_and_obeys_its_flags() {
    let dry_run = |flags: &str| run(&format!("install --dry-run --kubeconfig /absent {flags}"), "");
    let Run { code, stdout, .. } = dry_run("-n own --only scheduler --image a/b:1");
    assert_eq!(code, 0);
    for expected in ["namespace: own", "--only=scheduler", "a/b:1"] {
        assert!(stdout.contains(expected), "{expected} is not in {stdout}");
    }
    assert!(!stdout.contains("APIService") && !dry_run("--crds-only").stdout.contains("kind: Deployment\n"));
    for flags in ["-n Own", "-n a/b", "--only metrics --manage-hpa", "--crds-only --only metrics"] {
        assert_eq!(dry_run(flags).code, 2, "{flags}");
    }
}
