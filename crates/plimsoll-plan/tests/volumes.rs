use crate::common::*;

const UNBOUND: &str = "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.";

fn class(provisioner: &str, more: &str) -> String {
    let default = "c, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}";
    object(
        "storage.k8s.io/v1",
        "StorageClass",
        default,
        &format!("provisioner: {provisioner}, volumeBindingMode: WaitForFirstConsumer, {more}"),
    )
}

fn claim(spec: &str, more: &str) -> String {
    object(
        "v1",
        "PersistentVolumeClaim",
        "data",
        &format!("spec: {{resources: {{requests: {{storage: 5Gi}}}}, {spec}}}, {more}"),
    )
}

fn local_volume(name: &str, size: &str, class: &str, node: &str) -> String {
    let term = format!("{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]}}");
    let spec = format!(
        "capacity: {{storage: {size}}}, storageClassName: {class}, nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}"
    );
    object("v1", "PersistentVolume", name, &format!("spec: {{{spec}}}"))
}

fn users(replicas: u32) -> String {
    let spec = format!("volumes: [{{name: v, persistentVolumeClaim: {{claimName: data}}}}], {}", cpu("3"));
    workload("Deployment", "web", &format!("replicas: {replicas}"), &spec)
}

#[test]
fn a_manifest_claim_is_bound_and_a_dumped_one_is_taken_as_it_is() {
    let volumes = [
        local_volume("small", "1Gi", "manual", "node-1"),
        local_volume("right", "6Gi", "manual", "node-2"),
        local_volume("large", "9Gi", "manual", "node-1"),
    ];
    let with = |claim| places(&plan("2", &[&volumes[..], &[claim, users(1)]].concat()));
    assert_eq!(with(claim("storageClassName: manual", "")), ["node-2"]);
    assert_eq!(with(claim("storageClassName: manual", "status: {phase: Pending}")), [UNBOUND]);
    assert_eq!(with(claim("storageClassName: ''", "")), [UNBOUND]);
}

#[test]
fn a_volume_made_for_the_first_consumer_holds_later_ones_to_its_node_or_zone() {
    let with = |provisioner| counts(&plan("4:zones=a+b", &[class(provisioner, ""), claim("", ""), users(4)]));
    assert_eq!(
        [with("rancher.io/local-path"), with("ebs.csi.aws.com"), with("efs.csi.aws.com")],
        [(1, 3), (2, 2), (4, 0)]
    );
}

#[test]
fn each_local_volume_serves_one_claim_of_a_stateful_set() {
    let set = workload("StatefulSet", "db", "replicas: 3, volumeClaimTemplates: [{metadata: {name: d}}]", &cpu("1m"));
    let volumes = [local_volume("a", "1Gi", "c", "node-2"), local_volume("b", "1Gi", "c", "node-2")];
    let places = places(&plan("2", &[&volumes[..], &[class("kubernetes.io/no-provisioner", ""), set]].concat()));
    assert_eq!(places[..2], ["node-2", "node-2"]);
    assert!(places[2].contains("2 node(s) didn't find available persistent volumes to bind"), "{places:?}");
}

#[test]
fn provisioning_needs_an_allowed_topology_with_capacity() {
    let allowed = "allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [b]}]}]";
    let with = |size| {
        let driver = object("storage.k8s.io/v1", "CSIDriver", "d.example.com", "spec: {storageCapacity: true}");
        let capacity = object(
            "storage.k8s.io/v1",
            "CSIStorageCapacity",
            "s",
            &format!("storageClassName: c, nodeTopology: {{}}, capacity: {size}"),
        );
        places(&plan("2:zones=a+b", &[class("d.example.com", allowed), driver, capacity, claim("", ""), users(1)]))
            .remove(0)
    };
    assert_eq!(with("5Gi"), "node-2");
    assert!(with("4Gi").contains(
        "1 node(s) did not have enough free storage, 1 node(s) didn't find available persistent volumes to bind"
    ));
}

#[test]
fn ephemeral_volumes_count_against_the_nodes_limit() {
    let limit = object(
        "storage.k8s.io/v1",
        "CSINode",
        "node-1",
        "spec: {drivers: [{name: d.example.com, allocatable: {count: 2}}]}",
    );
    let spec =
        format!("volumes: [{{name: scratch, ephemeral: {{volumeClaimTemplate: {{spec: {{}}}}}}}}], {}", cpu("1m"));
    let plan = plan("1", &[class("d.example.com", ""), limit, workload("Deployment", "web", "replicas: 3", &spec)]);
    assert!(counts(&plan) == (2, 1) && places(&plan)[2].contains("1 node(s) exceed max volume count"));
}

#[test]
fn a_claim_over_its_quota_is_refused_and_its_pod_waits_for_it() {
    let plan = plan(
        "2",
        &[object("v1", "ResourceQuota", "q", "spec: {hard: {requests.storage: 1Gi}}"), claim("", ""), users(1)],
    );
    assert!(plan.refusals[0].rejection.to_string().starts_with("exceeded quota: q, requested: requests.storage=5Gi"));
    assert_eq!(places(&plan), ["0/2 nodes are available: persistentvolumeclaim \"data\" not found."]);
}

/// A node of one zone, which only the EBS driver's label names, and a CSINode with these annotations.
fn node_with_driver(name: &str, annotations: &str) -> [String; 2] {
    let labels = format!("topology.ebs.csi.aws.com/zone: {name}, topology.kubernetes.io/region: r");
    let status = "status: {allocatable: {cpu: 4, pods: 9}}";
    let drivers = format!("spec: {{drivers: [{{name: ebs.csi.aws.com, nodeID: {name}}}]}}");
    [
        object("v1", "Node", &format!("{name}, labels: {{{labels}}}"), status),
        object("storage.k8s.io/v1", "CSINode", &format!("{name}, uid: u, annotations: {{{annotations}}}"), &drivers),
    ]
}

const MIGRATED: &str = "storage.alpha.kubernetes.io/migrated-plugins: 'kubernetes.io/aws-ebs,kubernetes.io/azure-disk'";

#[test]
fn an_in_tree_volume_goes_by_its_drivers_zone_on_a_node_that_has_migrated() {
    let beta = "failure-domain.beta.kubernetes.io";
    let expressions =
        format!("[{{key: {beta}/zone, operator: In, values: [b]}}, {{key: {beta}/region, operator: In, values: [r]}}]");
    let affinity = format!("nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: {expressions}}}]}}}}");
    let place = |header: &[String], annotations: &str, source: &str| {
        let spec = format!("spec: {{capacity: {{storage: 5Gi}}, accessModes: [ReadWriteOnce], {source}, {affinity}}}");
        let storage = [object("v1", "PersistentVolume", "v", &spec), claim("volumeName: v", ""), users(1)];
        let objects = [header, &node_with_driver("a", annotations), &node_with_driver("b", annotations), &storage];
        places(&plan("", &objects.concat())).remove(0)
    };
    let ebs = "awsElasticBlockStore: {volumeID: v}";
    assert_eq!(place(&[], MIGRATED, ebs), "b");
    assert!(place(&[], "", ebs).contains("PersistentVolume's node affinity"));
    assert!(place(&[], MIGRATED, "azureDisk: {diskName: v, diskURI: v}").contains("PersistentVolume's node affinity"));
    // The first snapshots left the annotation out.
    assert_eq!(place(&[dump::snapshot("Node")], "", ebs), "b");
}

#[test]
fn an_in_tree_volume_gets_its_drivers_zone_from_its_labels_or_from_its_class() {
    let place = |storage: &[String]| {
        let nodes = ["a", "b", "c"].map(|name| node_with_driver(name, MIGRATED)).concat();
        // A node with a region and no zone would fail VolumeZone.
        let nodes = Vec::from_iter(nodes.iter().map(|it| it.replace(", topology.kubernetes.io/region: r", "")));
        places(&plan("", &[&nodes[..], storage, &[users(1)]].concat())).remove(0)
    };
    for zone in ["a", "b", "c"] {
        let name = format!("v, labels: {{failure-domain.beta.kubernetes.io/zone: {zone}__x}}");
        let spec =
            "spec: {capacity: {storage: 5Gi}, accessModes: [ReadWriteOnce], awsElasticBlockStore: {volumeID: v}}";
        assert_eq!(place(&[object("v1", "PersistentVolume", &name, spec), claim("volumeName: v", "")]), zone);

        let expression = format!("{{key: failure-domain.beta.kubernetes.io/zone, values: [{zone}]}}");
        let body = format!(
            "provisioner: kubernetes.io/aws-ebs, allowedTopologies: [{{matchLabelExpressions: [{expression}]}}]"
        );
        let class = object("storage.k8s.io/v1", "StorageClass", "gp2", &body);
        assert_eq!(place(&[class, claim("storageClassName: gp2", "")]), zone);
    }
}
