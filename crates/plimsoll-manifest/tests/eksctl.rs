//! The nodes of an eksctl config.

use plimsoll_manifest::Input;
use plimsoll_model::{ARCH_LABEL, OS_LABEL, Object, ZONE_LABEL};

use crate::common::*;

/// The group is on line 5.
fn with_group(fields: &str) -> String {
    let head = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: c, region: eu-west-1}";
    format!("{head}\nmanagedNodeGroups:\n- {{name: g, {fields}}}\n")
}

fn with_unmanaged_group(fields: &str) -> String {
    with_group(fields).replace("managedNodeGroups", "nodeGroups")
}

fn with_cni(config: &str, values: &str) -> String {
    format!("{config}addons: [{{name: vpc-cni, configurationValues: '{values}'}}]\n")
}

const PREFIXES: &str = r#"{"env": {"ENABLE_PREFIX_DELEGATION": "true"}}"#;

/// What a node offers to pods.
#[derive(Debug, PartialEq)]
struct Offer {
    millicores: i64,
    mib: i64,
    pods: i64,
}

#[track_caller]
fn offer(config: &str) -> Offer {
    let input = accepted(config);
    let of = |name| nodes(&input)[0].allocatable.amount(name);
    Offer { millicores: of("cpu"), mib: of("memory") >> 20, pods: of("pods") }
}

fn doubts(config: &str) -> String {
    let input = parse(config);
    assert!(!input.has_errors(), "{:#?}", input.diagnostics);
    Vec::from_iter(input.coverage.unjudged.iter().map(|entry| entry.reason.as_str())).join("\n")
}

/// Returns each pod as `APP@NODE`.
fn placements(input: &Input) -> Vec<String> {
    let mut placements = Vec::new();
    for object in &input.objects {
        if let Object::Pod(pod) = object {
            placements.push(format!("{}@{}", pod.meta.labels.get("k8s-app").unwrap(), pod.node_name.as_ref().unwrap()));
        }
    }
    placements
}

#[test]
fn the_count_falls_back_on_the_bounds() {
    for (fields, count) in [("desiredCapacity: 3, minSize: 1", 3), ("minSize: 0", 0), ("maxSize: 1", 1), ("", 2)] {
        assert_eq!(nodes(&accepted(&with_group(fields))).len(), count, "{fields}");
    }
}

#[test]
fn sizes_come_from_the_instance_type_or_selector() {
    // The memory is 92.5% of the type's, less 255Mi, 11Mi for each pod, and the eviction threshold of 100Mi.
    let cases = [
        ("", [1930, 7577 - 674, 0], "amd64"),
        ("instanceType: t3.medium", [1930, 3788 - 542, 0], "amd64"),
        ("instanceType: t2.small", [940, 1894 - 476, 0], "amd64"),
        ("instanceType: c6g.2xlarge", [7910, 15_155 - 993, 0], "arm64"),
        ("instanceType: c5.9xlarge", [35_840, 68_198 - 2929, 0], "amd64"),
        ("instanceTypes: [r5.xlarge, m5.large]", [3920, 30_310 - 993, 0], "amd64"),
        ("instanceType: g5.12xlarge", [47_810, 181_862 - 8462, 4], "amd64"),
        ("instanceSelector: {vCPUs: 8, memory: 32GiB, gpus: 1}", [7910, 30_310 - 993, 1], "amd64"),
    ];
    for (fields, size, arch) in cases {
        let input = accepted(&with_group(fields));
        let of = |name| nodes(&input)[0].allocatable.amount(name);
        assert_eq!([of("cpu"), of("memory") >> 20, of("nvidia.com/gpu")], size, "{fields}");
        assert_eq!(label(nodes(&input)[0], ARCH_LABEL), Some(arch));
    }
    warned(&with_group("instanceType: z9.metal"), 5, &["not known", "--node-size"]);
}

/// The numbers are those of `eni-max-pods.txt` in amazon-vpc-cni-k8s.
#[test]
fn a_node_takes_as_many_pods_as_it_has_addresses() {
    #[rustfmt::skip]
    let cases = [
        ("t3.micro", 4), ("t3.small", 11), ("t3a.small", 8), ("t4g.medium", 17), ("t3.large", 35), ("t2.xlarge", 44),
        ("m6g.medium", 8), ("m4.large", 20), ("m5.large", 29), ("m7i-flex.xlarge", 58), ("r8g.4xlarge", 234),
        ("c5.18xlarge", 737), ("m5.metal", 737), ("m7i.metal-24xl", 737), ("g4dn.xlarge", 29), ("z1d.3xlarge", 234),
    ];
    for (instance_type, pods) in cases {
        let config = with_unmanaged_group(&format!("instanceType: {instance_type}"));
        assert_eq!(offer(&config).pods, pods, "{instance_type}");
        assert_eq!(doubts(&config), "", "{instance_type}");
    }
}

#[test]
fn a_managed_group_is_capped_and_takes_its_smallest_limit() {
    for (fields, pods) in [
        ("instanceType: m5.4xlarge", 110),
        ("instanceType: m5.8xlarge", 234),
        ("instanceType: m5.16xlarge", 250),
        ("instanceType: m5.16xlarge, ami: ami-0123", 737),
        ("instanceTypes: [m5.large, m4.large]", 20),
        ("maxPodsPerNode: 12", 12),
    ] {
        assert_eq!(offer(&with_group(fields)).pods, pods, "{fields}");
    }
}

#[test]
fn prefixes_raise_the_limit_of_a_managed_group_on_nitro() {
    let pods = |config: String| offer(&with_cni(&config, PREFIXES)).pods;
    assert_eq!(pods(with_group("instanceType: t3.small")), 110);
    assert_eq!(pods(with_group("instanceType: t3.micro")), 34);
    assert_eq!(pods(with_group("instanceType: t2.small")), 11);
    assert_eq!(pods(with_unmanaged_group("instanceType: t3.small")), 11);
    assert_eq!(offer(&(with_group("") + "kubernetesNetworkConfig: {ipFamily: IPv6}")).pods, 110);
    assert_eq!(offer(&with_cni(&with_group(""), "env: {AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG: true}")).pods, 20);
    refused(&with_cni(&with_group(""), "{env"), 6, &["in these values"]);
}

#[test]
fn the_kubelets_extra_config_replaces_only_what_it_names() {
    let extra = "{maxPods: 20, kubeReserved: {cpu: 300m}, systemReserved: {cpu: 200m, memory: 300Mi}, \
        evictionHard: {memory.available: 200Mi}}";
    let config = with_unmanaged_group(&format!("kubeletExtraConfig: {extra}"));
    assert_eq!(offer(&config), Offer { millicores: 1500, mib: 7577 - 574 - 300 - 200, pods: 20 });
    assert_eq!(nodes(&accepted(&config))[0].allocatable.amount("ephemeral-storage"), 76_235_669_376);
    warned(&with_group("kubeletExtraConfig: {}"), 5, &["eksctl would refuse"]);
    warned(&with_unmanaged_group("kubeletExtraConfig: {kubeReserved: {cpu: 2}}"), 5, &["leaves nothing"]);
}

#[test]
fn only_bottlerocket_reserves_memory_for_the_stated_number_of_pods() {
    assert_eq!(offer(&with_group("maxPodsPerNode: 10")).mib, 7577 - 674);
    assert_eq!(offer(&with_group("maxPodsPerNode: 10, amiFamily: Bottlerocket")).mib, 7577 - 465);
    let settings = "{kubernetes: {kube-reserved: {cpu: 500m}, eviction-hard: {nodefs.available: 5%}}}";
    let config = with_group(&format!("amiFamily: Bottlerocket, bottlerocket: {{settings: {settings}}}"));
    assert_eq!(offer(&config), Offer { millicores: 1500, mib: 7577 - 574, pods: 29 });
}

#[test]
fn windows_has_the_addresses_of_one_interface_and_no_system_pods() {
    let config = with_group("amiFamily: WindowsServer2022CoreContainer");
    assert_eq!(offer(&config), Offer { millicores: 2000, mib: 7577 - 500, pods: 9 });
    assert_eq!(offer(&with_cni(&config, "enableWindowsPrefixDelegation: \"true\"")).pods, 110);
    assert_eq!(placements(&accepted(&config)), [""; 0]);
}

#[test]
fn the_default_addons_run_on_the_nodes() {
    let config = with_group("") + "- {name: gpu, desiredCapacity: 1, taints: {gpu: 'yes:NoSchedule'}}\n";
    #[rustfmt::skip]
    let expected = [
        "aws-node@c-g-1", "aws-node@c-g-2", "aws-node@c-gpu-1", "kube-proxy@c-g-1", "kube-proxy@c-g-2", "kube-proxy@c-gpu-1",
        "coredns@c-g-1", "coredns@c-g-2", "metrics-server@c-g-1", "metrics-server@c-g-2",
    ];
    assert_eq!(placements(&accepted(&config)), expected);

    let only_dns = with_group("") + "addonsConfig: {disableDefaultAddons: true}\naddons: [{name: coredns}]\n";
    assert_eq!(placements(&accepted(&only_dns)), ["coredns@c-g-1", "coredns@c-g-2"]);
    let own_dns = DEPLOYMENT.replace("name: web", "name: coredns, namespace: kube-system");
    assert_eq!(placements(&accepted(&format!("{only_dns}---\n{own_dns}"))), [""; 0]);
}

#[test]
fn what_cannot_be_known_is_unjudged() {
    for (fields, words) in [
        ("instanceType: trn1.2xlarge", "node group g: the size of its instance type is not known"),
        ("instanceType: m12i.large", "the size of its instance type is not known"),
        ("instanceType: c8gn.large", "assumed to take 29 pods"),
        ("instanceSelector: {vCPUs: 4}", "assumed to take 58 pods"),
        ("instanceTypes: [m5.large, c5.large]", "differ in size"),
        ("maxPodsPerNode: 110", "addresses for only 29 pods"),
        ("amiFamily: WindowsServer2022CoreContainer", "what Windows keeps"),
        ("launchTemplate: {id: lt-1}", "launch template"),
        ("overrideBootstrapCommand: bootstrap.sh --use-max-pods false", "a script"),
    ] {
        assert!(doubts(&with_group(fields)).contains(words), "{fields}: {}", doubts(&with_group(fields)));
    }
    assert!(doubts(&(with_group("") + "addons: [{name: coredns}, {name: adot}]")).ends_with("not known: adot"));
    assert!(doubts(&(with_group("") + "fargateProfiles: [{name: f}]")).contains("Fargate"));
    for fields in ["instanceTypes: [m5.large, m6a.large]", "instanceType: trn1.2xlarge, minSize: 0"] {
        assert_eq!(doubts(&with_group(fields)), "", "{fields}");
    }
    assert_eq!(doubts(&with_cni(&with_group("maxPodsPerNode: 110"), PREFIXES)), "");
}

#[test]
fn nodes_get_their_labels_and_take_zones_in_turn() {
    let input = accepted(&with_group("spot: true, amiFamily: WindowsServer2022CoreContainer, labels: {ci: true}"));
    let keys = [ZONE_LABEL, OS_LABEL, "eks.amazonaws.com/capacityType", "ci"];
    assert_eq!(keys.map(|key| label(nodes(&input)[1], key).unwrap()), ["eu-west-1b", "windows", "SPOT", "true"]);
    assert_eq!(label(nodes(&input)[1], "node.kubernetes.io/windows-build").unwrap(), "10.0.20348");
    assert_eq!(names(&input), ["c-g-1", "c-g-2", "g"]);
}

#[test]
fn taints_are_a_list_or_a_map() {
    for taints in ["taints: [{key: a, value: b, effect: NoExecute}]", "taints: {a: 'b:NoExecute'}"] {
        assert_eq!(nodes(&accepted(&with_group(taints)))[0].taints, ["a=b:NoExecute".parse().unwrap()]);
    }
}

#[test]
fn what_would_change_the_nodes_unseen_is_reported() {
    warned(&with_group("desiredcapacity: 9"), 5, &["did you mean `desiredCapacity`?"]);
    warned(&with_group("").replace("managedNodeGroups", "managedNodegroups"), 4, &["`managedNodeGroups`?"]);
    warned(&(with_group("") + "fargateProfiles: [{name: f}]"), 6, &["Fargate is not simulated"]);
    refused(&(with_group("") + "- name: g"), 6, &["a second node group"]);
    refused(&with_group("instanceSelector: {memory: lots}"), 5, &["not an amount of memory"]);
}
