//! A kind config, as a plan and as a lab read it.

use plimsoll_manifest::{Input, KindCluster, KindNode, KindPortMapping, NodeSize, Options, Severity};
use plimsoll_model::{CONTROL_PLANE_LABEL, HOSTNAME_LABEL, Node};

use crate::common::*;

const HEAD: &str = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n";

/// The worker is on line 5, and its patch on line 7.
fn with_worker_patch(patch: &str) -> String {
    format!("{HEAD}nodes:\n- role: control-plane\n- role: worker\n  kubeadmConfigPatches:\n  - '{patch}'\n")
}

fn joining(arguments: &str) -> String {
    with_worker_patch(&format!("{{kind: JoinConfiguration, nodeRegistration: {{kubeletExtraArgs: {arguments}}}}}"))
}

fn taint_keys(node: &Node) -> Vec<&str> {
    node.taints.iter().map(|taint| taint.key.as_str()).collect()
}

#[test]
fn no_nodes_means_one_control_plane_without_its_taint() {
    let input = accepted(HEAD);
    let [node] = nodes(&input)[..] else { panic!() };
    assert_eq!((label(node, HOSTNAME_LABEL), label(node, CONTROL_PLANE_LABEL)), (Some("kind-control-plane"), Some("")));
    assert!(node.taints.is_empty());
    says(&input, Severity::Note, 1, &["4 CPUs and 16Gi", "--node-size"]);
}

#[test]
fn nodes_are_numbered_by_role_and_default_to_the_control_plane() {
    let input = accepted(&format!("{HEAD}name: c\nnodes: [{{role: worker}}, {{}}, {{role: worker}}, {{}}]"));
    assert_eq!(names(&input), ["c-worker", "c-control-plane", "c-worker2", "c-control-plane2", "standard"]);
    assert_eq!((taint_keys(nodes(&input)[0]), taint_keys(nodes(&input)[1])), (vec![], vec![CONTROL_PLANE_LABEL]));
}

#[test]
fn what_kind_would_refuse_is_reported() {
    refused(&format!("{HEAD}nodes: [{{role: worker}}]"), 3, &["no control-plane"]);
    refused(&format!("{HEAD}nodes: [{{role: master}}]"), 3, &["worker, control-plane"]);
    refused(&HEAD.replace("Cluster", "cluster"), 1, &["write `kind: Cluster`"]);
    warned(&format!("{HEAD}nodes: [{{cpu: 2}}]"), 3, &["unknown field"]);
    warned(&format!("{HEAD}name: My_Cluster"), 3, &["refuse this name"]);
    warned(&format!("{HEAD}nodes:\n- role: worker\n  role: control-plane"), 5, &["duplicate key"]);
    warned(&joining("{node-labels: node-role.kubernetes.io/worker=}"), 5, &["would not start"]);
    accepted(&joining("{node-labels: \"topology.kubernetes.io/zone=a,node.kubernetes.io/pool=b,x-k8s.io/c=d\"}"));
}

#[test]
fn labels_need_no_quotes() {
    let input = accepted(&format!("{HEAD}nodes:\n- labels: {{ready: true, ssd: yes, version: 1.10}}"));
    assert_eq!(["ready", "ssd", "version"].map(|key| label(nodes(&input)[0], key).unwrap()), ["true", "yes", "1.10"]);
}

#[test]
fn a_patch_replaces_the_labels_in_either_form() {
    for arguments in ["{node-labels: \"a=b,c=d\"}", "[{name: node-labels, value: \"a=b,c=d\"}]"] {
        let input = accepted(&(joining(arguments) + "  labels: {e: f}\n"));
        assert_eq!(["a", "c", "e"].map(|key| label(nodes(&input)[1], key)), [Some("b"), Some("d"), None]);
    }
}

#[test]
fn a_patch_taints_and_shrinks_a_node() {
    let text =
        joining("{register-with-taints: \"gpu=yes:NoSchedule\", system-reserved: \"cpu=1500m\", max-pods: \"9\"}");
    let options = Options { node_size: "cpu=2".parse().unwrap(), ..Options::default() };
    let input = clean(Input::parse("kind.yaml", &text, &options));
    assert_eq!(nodes(&input).iter().map(|node| node.allocatable.amount("cpu")).collect::<Vec<_>>(), [2000, 500]);
    assert_eq!((taint_keys(nodes(&input)[1]), nodes(&input)[1].allocatable.amount("pods")), (vec!["gpu"], 9));
    warned(&joining("{system-reserved: cpu=8}"), 5, &["leaves nothing", "--node-size"]);
}

#[test]
fn cluster_patches_go_first_and_the_first_nodes_kubelet_configuration_is_for_all() {
    let input = accepted(&format!(
        "{HEAD}kubeadmConfigPatches:
- '{{kind: JoinConfiguration, nodeRegistration: {{kubeletExtraArgs: {{node-labels: from=cluster}}}}}}'
- '{{kind: KubeletConfiguration, systemReserved: {{cpu: 1}}}}'
nodes:
- kubeadmConfigPatches: ['{{kind: KubeletConfiguration, systemReserved: {{memory: 1Gi}}}}']
- role: worker
- role: worker
  kubeadmConfigPatches: ['{{kind: JoinConfiguration, nodeRegistration: {{kubeletExtraArgs: {{node-labels: from=node}}}}}}']"
    ));
    let nodes = nodes(&input);
    assert_eq!(nodes.iter().map(|node| label(node, "from")).collect::<Vec<_>>(), [None, Some("cluster"), Some("node")]);
    assert_eq!(["cpu", "memory"].map(|name| nodes[2].allocatable.amount(name)), [3000, 15 << 30]);
}

#[test]
fn a_patch_that_does_nothing_is_reported() {
    warned(&with_worker_patch("{kind: InitConfiguration}"), 7, &["write `kind: JoinConfiguration`"]);
    warned(&joining("{}").replace("kubeletExtraArgs", "kubeletExtraArg"), 7, &["did you mean `kubeletExtraArgs`?"]);
    refused(&with_worker_patch("a: b: c"), 7, &["in this patch"]);
    refused(&joining("{register-with-taints: gpu=yes:Never}"), 7, &["KEY=VALUE:EFFECT"]);
}

#[test]
fn two_nodes_cannot_share_a_name() {
    let patch = "{kind: JoinConfiguration, nodeRegistration: {name: kind-control-plane}}";
    refused(&with_worker_patch(patch), 5, &["a second node is named"]);
}

/// The diagnostics come in an `Input`, which is what the assertions take.
fn lab_named(text: &str, name: Option<&str>) -> (Option<KindCluster>, Input) {
    let folder = folder(&[("kind.yaml", text.as_bytes())]);
    let (cluster, diagnostics) = KindCluster::read(&folder.path().join("kind.yaml"), name, &NodeSize::default());
    let mut input = Input::default();
    input.diagnostics = diagnostics;
    (cluster, input)
}

#[track_caller]
fn lab(text: &str) -> KindCluster {
    let (cluster, input) = lab_named(text, None);
    assert_eq!(input.diagnostics, []);
    cluster.unwrap()
}

#[test]
fn a_lab_has_the_nodes_of_a_plan() {
    let text = joining("{node-labels: a=b, system-reserved: cpu=1, max-pods: \"9\"}");
    let cluster = lab(&text);
    assert_eq!(cluster.nodes.iter().map(|member| &member.node).collect::<Vec<_>>(), nodes(&accepted(&text)));
    assert_eq!(["cpu", "pods"].map(|name| cluster.nodes[1].capacity.amount(name)), [4000, 9]);
    assert_eq!(lab(HEAD), KindCluster::single("kind", &NodeSize::default()));
}

/// Returns a config of one node, whose kubelet has this `configuration` and these `arguments`.
fn with_kubelet(configuration: &str, arguments: &str) -> String {
    format!(
        "{HEAD}kubeadmConfigPatches:
- '{{kind: KubeletConfiguration, {configuration}}}'
- '{{kind: InitConfiguration, nodeRegistration: {{kubeletExtraArgs: {{{arguments}}}}}}}'"
    )
}

#[test]
fn hard_eviction_thresholds_are_not_allocatable_in_a_plan_or_a_lab() {
    const GIB: i64 = 1 << 30;
    let reserved = "kubeReserved: {memory: 1Gi}, systemReserved: {memory: 2Gi, ephemeral-storage: 1Gi}";
    for (configuration, arguments, memory, disk) in [
        ("evictionHard: {memory.available: 4Gi}", "", 12 * GIB, 100 * GIB),
        ("evictionHard: {memory.available: 25%, nodefs.available: 50%}", "", 12 * GIB, 50 * GIB),
        // The kubelet's 10% is a little more than a tenth.
        ("evictionHard: {nodefs.available: 10%}", "", 16 * GIB, 96_636_764_000),
        ("evictionHard: {memory.available: 100%, imagefs.available: 50%}", "", 16 * GIB, 100 * GIB),
        (&format!("{reserved}, evictionHard: {{memory.available: 1Gi}}"), "", 12 * GIB, 99 * GIB),
        ("evictionHard: {nodefs.available: 50%}", "eviction-hard: memory.available<1Gi", 15 * GIB, 100 * GIB),
    ] {
        let text = with_kubelet(configuration, arguments);
        let input = accepted(&text);
        let allocatable = &nodes(&input)[0].allocatable;
        assert_eq!([allocatable.amount("memory"), allocatable.amount("ephemeral-storage")], [memory, disk], "{text}");
        let lab_node = &lab(&text).nodes[0];
        assert_eq!(lab_node.node.allocatable, *allocatable);
        assert_eq!(lab_node.capacity.amount("memory"), 16 * GIB);
    }
    refused(&with_kubelet("evictionHard: {memory.available: lots}", ""), 4, &["not an eviction threshold"]);
    refused(&with_kubelet("", "eviction-hard: memory.available=1Gi"), 5, &["SIGNAL<AMOUNT"]);
}

#[test]
fn reserved_cpus_replace_the_reserved_cpu_and_pods_may_be_limited_by_core() {
    let input = accepted(&with_kubelet("kubeReserved: {cpu: 500m}, reservedSystemCPUs: \"0-1,3\", podsPerCore: 5", ""));
    assert_eq!(["cpu", "pods"].map(|name| nodes(&input)[0].allocatable.amount(name)), [1000, 20]);
    refused(&with_kubelet("", "reserved-cpus: 3-1"), 5, &["not a list of CPUs"]);
}

#[test]
fn a_json_patch_of_the_kubelet_leaves_the_cluster_unjudged() {
    let input = warned(&format!("{HEAD}kubeadmConfigPatchesJSON6902: [{{kind: InitConfiguration}}]"), 3, &["6902"]);
    assert!(input.coverage.unjudged[0].reason.contains("JSON 6902"));
    assert_eq!(accepted(HEAD).coverage.unjudged, []);
}

#[test]
fn a_lab_can_be_given_another_name() {
    let text = format!("{HEAD}name: Not_Valid");
    assert_eq!(lab_named(&text, Some("mine")).0, Some(KindCluster::single("mine", &NodeSize::default())));
    says(&lab_named(HEAD, Some("..")).1, Severity::Error, 0, &["not a valid cluster name"]);
}

#[test]
fn a_lab_reads_networking_mounts_and_ports() {
    let cluster = lab(&format!(
        "{HEAD}networking: {{apiServerPort: 7443, podSubnet: 10.8.1.1/16, kubeProxyMode: none}}
nodes:
- extraMounts: [{{hostPath: data, containerPath: /data, readOnly: true}}]
  extraPortMappings: [{{containerPort: 80, hostPort: 8080, protocol: tcp}}, {{containerPort: 81, hostPort: -1}}]"
    ));
    let networking = &cluster.networking;
    let node = &cluster.nodes[0];
    assert_eq!((networking.api_server_port, networking.kube_proxy_mode.as_str()), (Some(7443), "none"));
    assert_eq!(networking.pod_subnet, ([10, 8, 0, 0].into(), 16));
    assert_eq!(node.extra_mounts[0].host_path, std::env::current_dir().unwrap().join("data"));
    assert!(node.extra_mounts[0].read_only);
    let mapping = |(container_port, host_port)| KindPortMapping { container_port, host_port };
    assert_eq!(node.extra_port_mappings, [(80, 8080), (81, 0)].map(mapping));
}

#[test]
fn a_lab_reads_the_control_planes_settings() {
    let cluster = lab(&format!(
        "{HEAD}featureGates: {{A: true, B: false}}
runtimeConfig: {{api/alpha: false}}
kubeadmConfigPatches: ['{{kind: ClusterConfiguration, apiServer: {{extraArgs: {{v: 2, --profiling: false}}}}}}']
nodes:
- kubeadmConfigPatches:
  - '{{kind: ClusterConfiguration, apiServer: {{extraArgs: [{{name: v, value: \"4\"}}]}}}}'
  - '{{kind: ClusterConfiguration, scheduler: {{extraArgs: {{v: 5}}}}}}'"
    ));
    assert_eq!(cluster.feature_gates, [("A".into(), true), ("B".into(), false)]);
    assert_eq!(cluster.runtime_config, [("api/alpha".into(), "false".into())]);
    assert_eq!(cluster.api_server_args, [("profiling".into(), "false".into()), ("v".into(), "4".into())]);
    assert_eq!((cluster.controller_manager_args, cluster.scheduler_args), (vec![], vec![("v".into(), "5".into())]));
}

#[test]
fn what_a_lab_does_not_honour_gets_one_warning_and_none_from_a_plan() {
    for (line, words) in [
        ("nodes: [{image: kindest/node}]", "--kubernetes"),
        ("nodes: [{}, {}]", "one API server"),
        ("containerdConfigPatches: [a]", "load-image"),
        ("kubeadmConfigPatchesJSON6902: [{kind: ClusterConfiguration}]", "JSON 6902"),
        ("kubeadmConfigPatches: ['kind: KubeProxyConfiguration']", "KubeProxyConfiguration"),
        ("kubeadmConfigPatches: ['{kind: ClusterConfiguration, etcd: {}}']", "etcd"),
        ("kubeadmConfigPatches: ['{kind: ClusterConfiguration, apiServer: {certSANs: []}}']", "certSANs"),
        ("kubeadmConfigPatches: ['{kind: KubeletConfiguration, evictionSoft: {}}']", "evictionSoft"),
        ("kubeadmConfigPatches: ['{kind: InitConfiguration, nodeRegistration: {kubeletExtraArgs: {v: a}}}']", "--v"),
        ("nodes: [{}, {role: worker, kubeadmConfigPatches: ['kind: KubeletConfiguration']}]", "first control-plane"),
        ("networking: {dnsSearch: []}", "dnsConfig"),
        ("networking: {disableDefaultCNI: true}", "pod network"),
        ("networking: {apiServerAddress: 0.0.0.0}", "127.0.0.1"),
        ("networking: {kubeProxyMode: ipvs}", "uses iptables"),
        ("nodes: [extraMounts: [{hostPath: /a, containerPath: /a, propagation: Bidirectional}]]", "propagation"),
        ("nodes: [extraMounts: [{hostPath: /a, containerPath: /a, selinuxRelabel: true}]]", "selinuxRelabel"),
        ("nodes: [extraPortMappings: [{containerPort: 53, protocol: UDP}]]", "left out"),
        ("nodes: [extraPortMappings: [{containerPort: 80, listenAddress: 0.0.0.0}]]", "127.0.0.1"),
    ] {
        let text = format!("{HEAD}{line}");
        let (cluster, input) = lab_named(&text, None);
        says(&input, Severity::Warning, 3, &[words]);
        assert!(cluster.is_some() && input.diagnostics.len() == 1, "{:#?}", input.diagnostics);
        accepted(&text);
    }
}

#[test]
fn what_a_lab_cannot_build_gets_one_error() {
    for (line, words) in [
        ("name: My_Cluster", "cluster name"),
        ("nodes: [kubeadmConfigPatches: ['{kind: InitConfiguration, nodeRegistration: {name: ../a}}']]", "node name"),
        ("kubeadmConfigPatches: ['a: b: c']", "in this patch"),
        ("networking: {ipFamily: dual}", "only IPv4"),
        ("networking: {podSubnet: 10.0.0.0/24}", "/8 to /22"),
        ("networking: {serviceSubnet: banana}", "/12 to /28"),
        ("networking: {podSubnet: 10.0.0.0/8}", "overlap"),
        ("nodes: [extraMounts: [{hostPath: /a, containerPath: a}]]", "absolute"),
        ("nodes: [extraMounts: [{hostPath: /a, containerPath: /a/../b}]]", "`..`"),
        ("nodes: [extraMounts: [{containerPath: /a}]]", "hostPath"),
        ("nodes: [extraPortMappings: [{containerPort: 1, hostPort: 80}, {containerPort: 2, hostPort: 80}]]", "twice"),
    ] {
        let (cluster, input) = lab_named(&format!("{HEAD}{line}"), None);
        says(&input, Severity::Error, 3, &[words]);
        assert!(cluster.is_none() && input.diagnostics.len() == 1, "{:#?}", input.diagnostics);
    }
}

#[test]
fn a_lab_takes_exactly_one_kind_config() {
    says(&lab_named("", None).1, Severity::Error, 0, &["no kind config"]);
    says(&lab_named(&pod("a"), None).1, Severity::Error, 0, &["no kind config"]);
    says(&lab_named(&format!("{HEAD}---\n{HEAD}"), None).1, Severity::Error, 4, &["more than one"]);
    says(&lab_named(&format!("{HEAD}---\n{}", pod("a")), None).1, Severity::Warning, 4, &["kubectl"]);
}

#[test]
fn an_added_worker_is_checked() {
    let worker = |name, key: &str, taint: &str| {
        KindNode::worker(name, &NodeSize::default(), &[(key.into(), "b".into())], &[taint.parse().unwrap()])
    };
    let node = worker("w", "a", "t:NoSchedule").unwrap().node;
    assert_eq!((label(&node, "a"), label(&node, HOSTNAME_LABEL), taint_keys(&node)), (Some("b"), Some("w"), vec!["t"]));
    assert!(worker("../w", "a", "t:NoSchedule").unwrap_err().to_string().contains("node name"));
    assert!(worker("w", "a a", "t:NoSchedule").unwrap_err().to_string().contains("valid label"));
    assert!(worker("w", "a", "t=?:NoSchedule").unwrap_err().to_string().contains("valid taint"));
}

#[test]
fn an_empty_patch_changes_nothing() {
    for patch in ["''", "null", "'# to do'"] {
        assert_eq!(lab(&format!("{HEAD}kubeadmConfigPatches: [{patch}]")), lab(HEAD), "{patch}");
    }
}
