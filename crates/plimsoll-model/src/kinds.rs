//! The table of kinds: one row for each kind of object that Plimsoll reads, watches or writes.
//!
//! API paths, the versions that a file may use, the contents of a snapshot, the watches of each part and the right to
//! make those watches all come from these rows. After a row is added, the compiler asks for the kind's decoder.

use std::fmt;

use self::Need::{Expected, Optional, Required};
use crate::parts::{Part, Parts};

/// The parts that play each of their steps on a model of the whole cluster.
const PLAYERS: &[Part] = &[Part::Sizer, Part::Rebalancer];
const SCHEDULER_AND_PLAYERS: &[Part] = &[Part::Scheduler, Part::Sizer, Part::Rebalancer];
const AUTOSCALER_AND_PLAYERS: &[Part] = &[Part::Autoscaler, Part::Sizer, Part::Rebalancer];
const OLD_APPS: &[&str] = &["extensions/v1beta1", "apps/v1beta1", "apps/v1beta2"];
const CLUSTER_API: &[&str] = &["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1alpha4"];
const BETA_DEVICES: &[&str] = &["resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1"];
const OLD_STORAGE: &[&str] = &["storage.k8s.io/v1beta1", "storage.k8s.io/v1alpha1"];

/// Makes [`Kind`], with a variant for each row, and the array of rows in the same order.
macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident = $row:expr;)*) => {
        /// A kind of object in one API group, as `kubectl api-resources` lists them. It is displayed as its name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Kind {
            $($(#[$doc])* $variant,)*
        }

        impl Kind {
            /// Every kind, in the order of the table, so that `kind as usize` is its position.
            pub const ALL: [Self; ROWS.len()] = [$(Self::$variant),*];
        }

        const ROWS: &[Row] = &[$($row),*];
    };
}

// A snapshot holds its kinds in the order of these rows.
kinds! {
    /// A Namespace has the labels that pod affinity selects namespaces by.
    Namespace = cluster_scoped("v1", "Namespace", "namespaces").short_names(&["ns"])
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A Node is a machine that runs pods.
    Node = cluster_scoped("v1", "Node", "nodes").short_names(&["no"])
        .in_snapshots(Required).watched_by(&[Part::Scheduler, Part::Metrics, Part::Sizer, Part::Rebalancer], Required);
    /// A PriorityClass gives pods their priority.
    PriorityClass = cluster_scoped("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses").short_names(&["pc"])
        .removed_versions(&["scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha1"])
        .in_snapshots(Expected).watched_by(PLAYERS, Expected);
    /// A RuntimeClass adds overhead and scheduling constraints to the pods that name it.
    RuntimeClass = cluster_scoped("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")
        .removed_versions(&["node.k8s.io/v1beta1"])
        .in_snapshots(Expected).watched_by(PLAYERS, Expected);
    /// A ServiceAccount is who a pod is to the API server, which refuses a pod whose account does not exist.
    ServiceAccount = namespaced("v1", "ServiceAccount", "serviceaccounts").short_names(&["sa"])
        .in_snapshots(Optional);
    /// A LimitRange sets defaults and bounds for the resources of a namespace's pods.
    LimitRange = namespaced("v1", "LimitRange", "limitranges").short_names(&["limits"])
        .in_snapshots(Expected).watched_by(PLAYERS, Expected);
    /// A ResourceQuota caps what a namespace's objects may ask for in all.
    ResourceQuota = namespaced("v1", "ResourceQuota", "resourcequotas").short_names(&["quota"])
        .in_snapshots(Expected).watched_by(PLAYERS, Expected);
    /// A StorageClass says how and when volumes are made for claims.
    StorageClass = cluster_scoped("storage.k8s.io/v1", "StorageClass", "storageclasses").short_names(&["sc"])
        .removed_versions(OLD_STORAGE)
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A CSIDriver says whether a storage driver reports its capacity.
    CsiDriver = cluster_scoped("storage.k8s.io/v1", "CSIDriver", "csidrivers")
        .removed_versions(OLD_STORAGE)
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A CSINode lists a node's storage drivers, and how many volumes each can attach.
    CsiNode = cluster_scoped("storage.k8s.io/v1", "CSINode", "csinodes")
        .removed_versions(OLD_STORAGE)
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A CSIStorageCapacity gives the room that a storage class has on some nodes.
    CsiStorageCapacity = namespaced("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities")
        .removed_versions(OLD_STORAGE)
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A PersistentVolume is a piece of storage, which only some nodes may reach.
    PersistentVolume = cluster_scoped("v1", "PersistentVolume", "persistentvolumes").short_names(&["pv"])
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A PersistentVolumeClaim asks for a volume on behalf of pods.
    PersistentVolumeClaim = namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims").short_names(&["pvc"])
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A VolumeAttachment ties a volume to a node. Before 1.32, kube-scheduler's role does not allow reading them.
    VolumeAttachment = cluster_scoped("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments")
        .removed_versions(OLD_STORAGE)
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Optional);
    /// A DeviceClass is a sort of device. Before 1.34 there are none, nor any of the next four kinds.
    DeviceClass = cluster_scoped("resource.k8s.io/v1", "DeviceClass", "deviceclasses")
        .older_versions(BETA_DEVICES)
        .in_snapshots(Optional).watched_by(SCHEDULER_AND_PLAYERS, Optional);
    /// A ResourceSlice lists devices that a driver offers.
    ResourceSlice = cluster_scoped("resource.k8s.io/v1", "ResourceSlice", "resourceslices")
        .older_versions(BETA_DEVICES)
        .in_snapshots(Optional).watched_by(SCHEDULER_AND_PLAYERS, Optional);
    /// A DeviceTaintRule taints devices, from 1.37 on.
    DeviceTaintRule = cluster_scoped("resource.k8s.io/v1", "DeviceTaintRule", "devicetaintrules")
        .older_versions(&["resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"])
        .in_snapshots(Optional).watched_by(SCHEDULER_AND_PLAYERS, Optional);
    /// A ResourceClaimTemplate says what claim each pod gets. On a live cluster a controller makes the claims.
    ResourceClaimTemplate = namespaced("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates")
        .older_versions(BETA_DEVICES)
        .in_snapshots(Optional).watched_by(PLAYERS, Optional);
    /// A ResourceClaim asks for devices on behalf of pods.
    ResourceClaim = namespaced("resource.k8s.io/v1", "ResourceClaim", "resourceclaims")
        .older_versions(BETA_DEVICES)
        .in_snapshots(Optional).watched_by(SCHEDULER_AND_PLAYERS, Optional);
    /// A Service selects pods, which are then spread by default.
    Service = namespaced("v1", "Service", "services").short_names(&["svc"])
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A PodDisruptionBudget limits how many of some pods may be evicted at a time.
    PodDisruptionBudget = namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets").short_names(&["pdb"])
        .removed_versions(&["policy/v1beta1"])
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A HorizontalPodAutoscaler is Kubernetes' own way to size a workload by its metrics.
    HorizontalPodAutoscaler = namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
        .short_names(&["hpa"])
        .older_versions(&["autoscaling/v1"])
        .removed_versions(&["autoscaling/v2beta1", "autoscaling/v2beta2", "extensions/v1beta1"])
        .in_snapshots(Expected).watched_by(AUTOSCALER_AND_PLAYERS, Required);
    /// An Autoscaler is Plimsoll's own way to size a workload. One who runs only HPAs needs no right to read them.
    Autoscaler = namespaced("plimsoll.dev/v1alpha1", "Autoscaler", "autoscalers")
        .in_snapshots(Optional).watched_by(AUTOSCALER_AND_PLAYERS, Optional);
    /// A LoadPolicy sets how pods are placed by load. kube-scheduler's role does not allow reading them.
    LoadPolicy = cluster_scoped("plimsoll.dev/v1alpha1", "LoadPolicy", "loadpolicies")
        .in_snapshots(Optional).watched_by(SCHEDULER_AND_PLAYERS, Optional);
    /// A VerticalPodAutoscaler asks for a workload's requests to follow what its pods use.
    VerticalPodAutoscaler = namespaced("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "verticalpodautoscalers")
        .short_names(&["vpa"])
        .older_versions(&["autoscaling.k8s.io/v1beta2"])
        .in_snapshots(Optional).watched_by(&[Part::Sizer], Optional);
    /// A RebalancePolicy says when pods are moved, and how many.
    RebalancePolicy = cluster_scoped("plimsoll.dev/v1alpha1", "RebalancePolicy", "rebalancepolicies")
        .in_snapshots(Optional).watched_by(&[Part::Rebalancer], Optional);
    /// A Move is one eviction by the rebalancer, with the room that the scheduler holds for the replacement.
    Move = namespaced("plimsoll.dev/v1alpha1", "Move", "moves")
        .in_snapshots(Optional).watched_by(&[Part::Scheduler, Part::Rebalancer], Optional);
    /// A DaemonSet keeps a pod on each node.
    DaemonSet = namespaced("apps/v1", "DaemonSet", "daemonsets").short_names(&["ds"])
        .removed_versions(OLD_APPS)
        .in_snapshots(Expected).watched_by(PLAYERS, Expected);
    /// A Deployment rolls pods out through ReplicaSets.
    Deployment = namespaced("apps/v1", "Deployment", "deployments").short_names(&["deploy"])
        .removed_versions(OLD_APPS)
        .in_snapshots(Expected).watched_by(PLAYERS, Expected);
    /// A Rollout is Argo's Deployment, with canary and blue-green updates.
    Rollout = namespaced("argoproj.io/v1alpha1", "Rollout", "rollouts").short_names(&["ro"])
        .in_snapshots(Optional).watched_by(PLAYERS, Optional);
    /// A ScaledObject has KEDA scale a workload by events.
    ScaledObject = namespaced("keda.sh/v1alpha1", "ScaledObject", "scaledobjects")
        .in_snapshots(Optional).watched_by(PLAYERS, Optional);
    /// A ReplicaSet keeps a number of equal pods.
    ReplicaSet = namespaced("apps/v1", "ReplicaSet", "replicasets").short_names(&["rs"])
        .removed_versions(OLD_APPS)
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A ReplicationController is the forerunner of the ReplicaSet.
    ReplicationController = namespaced("v1", "ReplicationController", "replicationcontrollers").short_names(&["rc"])
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A StatefulSet keeps numbered pods, each with claims of its own.
    StatefulSet = namespaced("apps/v1", "StatefulSet", "statefulsets").short_names(&["sts"])
        .removed_versions(OLD_APPS)
        .in_snapshots(Expected).watched_by(SCHEDULER_AND_PLAYERS, Expected);
    /// A ControllerRevision holds a template that a StatefulSet or a DaemonSet has had.
    ControllerRevision = namespaced("apps/v1", "ControllerRevision", "controllerrevisions")
        .removed_versions(OLD_APPS)
        .in_snapshots(Optional).watched_by(PLAYERS, Optional);
    /// A CronJob makes Jobs on a schedule.
    CronJob = namespaced("batch/v1", "CronJob", "cronjobs").short_names(&["cj"])
        .removed_versions(&["batch/v1beta1", "batch/v2alpha1"])
        .in_snapshots(Expected).watched_by(PLAYERS, Expected);
    /// A Job runs pods until enough of them have succeeded.
    Job = namespaced("batch/v1", "Job", "jobs")
        .removed_versions(&["extensions/v1beta1"])
        .in_snapshots(Expected).watched_by(PLAYERS, Expected);
    /// A Pod is a group of containers that run together on one node.
    Pod = namespaced("v1", "Pod", "pods").short_names(&["po"])
        .in_snapshots(Required).watched_by(&Part::ALL, Required);
    /// PodMetrics give what a pod's containers use now.
    PodMetrics = namespaced("metrics.k8s.io/v1beta1", "PodMetrics", "pods")
        .in_snapshots(Optional);
    /// NodeMetrics give what a node uses now.
    NodeMetrics = cluster_scoped("metrics.k8s.io/v1beta1", "NodeMetrics", "nodes")
        .in_snapshots(Optional);
    /// A NodePool says which nodes Karpenter may launch.
    NodePool = cluster_scoped("karpenter.sh/v1", "NodePool", "nodepools")
        .older_versions(&["karpenter.sh/v1beta1"])
        .in_snapshots(Optional);
    /// A NodeOverlay corrects the prices and the resources that Karpenter knows of.
    NodeOverlay = cluster_scoped("karpenter.sh/v1alpha1", "NodeOverlay", "nodeoverlays")
        .in_snapshots(Optional);
    /// An EC2NodeClass has the image, the disks and the subnets of Karpenter's nodes on AWS.
    Ec2NodeClass = cluster_scoped("karpenter.k8s.aws/v1", "EC2NodeClass", "ec2nodeclasses")
        .older_versions(&["karpenter.k8s.aws/v1beta1"])
        .in_snapshots(Optional);
    /// A NodeClass has the same for EKS Auto Mode.
    AutoModeNodeClass = cluster_scoped("eks.amazonaws.com/v1", "NodeClass", "nodeclasses")
        .in_snapshots(Optional);
    /// An AKSNodeClass has the same on Azure.
    AksNodeClass = cluster_scoped("karpenter.azure.com/v1beta1", "AKSNodeClass", "aksnodeclasses")
        .older_versions(&["karpenter.azure.com/v1alpha2"])
        .in_snapshots(Optional);
    /// A MachineDeployment is a group of nodes under Cluster API.
    MachineDeployment = namespaced("cluster.x-k8s.io/v1beta1", "MachineDeployment", "machinedeployments")
        .older_versions(CLUSTER_API)
        .in_snapshots(Optional);
    /// A MachineSet is one revision of such a group, or a group by itself.
    MachineSet = namespaced("cluster.x-k8s.io/v1beta1", "MachineSet", "machinesets")
        .older_versions(CLUSTER_API)
        .in_snapshots(Optional);
    /// A MachinePool is a group whose machines the cloud looks after.
    MachinePool = namespaced("cluster.x-k8s.io/v1beta1", "MachinePool", "machinepools")
        .older_versions(CLUSTER_API)
        .in_snapshots(Optional);
    /// A ConfigMap holds free text. A snapshot takes only the histories of load and of sizes, and Cluster Autoscaler's status.
    ConfigMap = namespaced("v1", "ConfigMap", "configmaps").short_names(&["cm"])
        .in_snapshots(Optional);

    /// A Secret holds an installation's serving certificate.
    Secret = namespaced("v1", "Secret", "secrets");
    /// An Event of the core group is what kubelets and the HorizontalPodAutoscaler controller write.
    CoreEvent = namespaced("v1", "Event", "events").short_names(&["ev"]);
    /// An Event of `events.k8s.io` is what kube-scheduler writes.
    EventsEvent = namespaced("events.k8s.io/v1", "Event", "events");
    /// Endpoints list the addresses behind a Service, in the older form.
    Endpoints = namespaced("v1", "Endpoints", "endpoints").short_names(&["ep"]);
    /// An EndpointSlice lists some of the addresses behind a Service.
    EndpointSlice = namespaced("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
    /// A Lease names a leader, or shows that a node is alive.
    Lease = namespaced("coordination.k8s.io/v1", "Lease", "leases");
    /// A Role is a set of rights in one namespace.
    Role = namespaced("rbac.authorization.k8s.io/v1", "Role", "roles");
    /// A RoleBinding grants a role in one namespace.
    RoleBinding = namespaced("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings");
    /// A ClusterRole is a set of rights that belongs to no namespace.
    ClusterRole = cluster_scoped("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles");
    /// A ClusterRoleBinding grants a role in the whole cluster.
    ClusterRoleBinding = cluster_scoped("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings");
    /// A TokenReview asks the API server whose a token is.
    TokenReview = cluster_scoped("authentication.k8s.io/v1", "TokenReview", "tokenreviews");
    /// A SubjectAccessReview asks the API server whether a user has a right.
    SubjectAccessReview = cluster_scoped("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews");
    /// An APIService hands an API group over to another server.
    ApiService = cluster_scoped("apiregistration.k8s.io/v1", "APIService", "apiservices");
    /// A MutatingWebhookConfiguration has the API server ask another server to change new objects.
    MutatingWebhookConfiguration =
        cluster_scoped("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations");
    /// A CustomResourceDefinition adds a kind to the API.
    CustomResourceDefinition =
        cluster_scoped("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
        .short_names(&["crd", "crds"]);
    /// A FlowSchema says how the API server queues some callers' requests when it is busy.
    FlowSchema = cluster_scoped("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "flowschemas");
    /// A ServiceMonitor tells the Prometheus operator what to scrape.
    ServiceMonitor = namespaced("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors");
    /// An Installation holds the settings of Calico's operator.
    CalicoInstallation = cluster_scoped("operator.tigera.io/v1", "Installation", "installations");
    /// An IPPool is a range from which Calico gives pods their addresses.
    CalicoIpPool = cluster_scoped("crd.projectcalico.org/v1", "IPPool", "ippools");
    /// An IPAMConfig says how Calico shares addresses out among nodes.
    CalicoIpamConfig = cluster_scoped("crd.projectcalico.org/v1", "IPAMConfig", "ipamconfigs");
}

/// How much a snapshot or a watch depends on being able to read a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Nothing works without the kind. A snapshot fails, and a part waits until it can be watched.
    Required,
    /// Answers may be wrong without the kind. A snapshot that lacks it says so. A part goes on without it if the
    /// cluster has no such kind, and waits if it is forbidden, since its objects may hold constraints.
    Expected,
    /// Many clusters lack the kind, or the right to read it. A snapshot or a part goes on without it.
    Optional,
}

/// What the table says of one kind. The methods of [`Kind`] explain the fields.
struct Row {
    api_version: &'static str,
    name: &'static str,
    plural: &'static str,
    is_namespaced: bool,
    short_names: &'static [&'static str],
    older_versions: &'static [&'static str],
    removed_versions: &'static [&'static str],
    snapshot_need: Option<Need>,
    watchers: &'static [Part],
    watch_need: Option<Need>,
}

const fn namespaced(api_version: &'static str, name: &'static str, plural: &'static str) -> Row {
    Row {
        api_version,
        name,
        plural,
        is_namespaced: true,
        short_names: &[],
        older_versions: &[],
        removed_versions: &[],
        snapshot_need: None,
        watchers: &[],
        watch_need: None,
    }
}

const fn cluster_scoped(api_version: &'static str, name: &'static str, plural: &'static str) -> Row {
    Row { is_namespaced: false, ..namespaced(api_version, name, plural) }
}

impl Row {
    const fn short_names(self, short_names: &'static [&'static str]) -> Self {
        Self { short_names, ..self }
    }

    const fn older_versions(self, older_versions: &'static [&'static str]) -> Self {
        Self { older_versions, ..self }
    }

    const fn removed_versions(self, removed_versions: &'static [&'static str]) -> Self {
        Self { removed_versions, ..self }
    }

    const fn in_snapshots(self, need: Need) -> Self {
        Self { snapshot_need: Some(need), ..self }
    }

    const fn watched_by(self, watchers: &'static [Part], need: Need) -> Self {
        Self { watchers, watch_need: Some(need), ..self }
    }
}

impl Kind {
    const fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// Finds the kind whose objects have this `kind` field. Where two groups share a name, it is the earlier row's.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// Finds the kind whose objects have these `apiVersion` and `kind` fields, in the version that Plimsoll uses.
    pub fn from_type(api_version: &str, name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name && kind.api_version() == api_version)
    }

    /// Finds the kind that kubectl means by `word`, which is singular, plural or short, in any case, and has no group.
    pub fn from_kubectl_word(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| {
            let mut spellings = [kind.name(), kind.plural()].into_iter().chain(kind.row().short_names.iter().copied());
            spellings.any(|spelling| spelling.eq_ignore_ascii_case(word))
        })
    }

    /// Returns the `kind` field of its objects, such as `CSINode`.
    pub const fn name(self) -> &'static str {
        self.row().name
    }

    /// Returns the `apiVersion` that Plimsoll asks for and writes, such as `apps/v1`.
    pub const fn api_version(self) -> &'static str {
        self.row().api_version
    }

    /// Returns the API group, such as `apps`. The core group's name is empty.
    pub fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    /// Returns the other `apiVersion`s under which a current API server still takes the kind.
    pub fn older_versions(self) -> &'static [&'static str] {
        self.row().older_versions
    }

    /// Returns the `apiVersion`s that earlier releases of Kubernetes had for the kind, and a current one refuses.
    pub fn removed_versions(self) -> &'static [&'static str] {
        self.row().removed_versions
    }

    /// Returns the name of the kind's resource in paths and roles, such as `deployments`.
    pub const fn plural(self) -> &'static str {
        self.row().plural
    }

    /// Returns the plural with its group, as kubectl takes it and the API server prints it: `deployments.apps`.
    pub fn qualified_plural(self) -> String {
        match self.group() {
            "" => self.plural().to_owned(),
            group => format!("{}.{group}", self.plural()),
        }
    }

    /// Says whether each object of the kind belongs to a namespace.
    pub fn is_namespaced(self) -> bool {
        self.row().is_namespaced
    }

    /// Returns how much a snapshot needs the kind, or `None` if snapshots do not take it.
    pub fn snapshot_need(self) -> Option<Need> {
        self.row().snapshot_need
    }

    /// Says whether `part` keeps a watch on the kind, and so is granted `list` and `watch` on it.
    pub fn is_watched_by(self, part: Part) -> bool {
        self.row().watchers.contains(&part)
    }

    /// Returns how much the parts that watch the kind need it, or `None` if no part watches it.
    pub fn watch_need(self) -> Option<Need> {
        self.row().watch_need
    }
}

impl Parts {
    /// Says whether any of these parts keeps a watch on `kind`.
    pub fn watches(self, kind: Kind) -> bool {
        self.iter().any(|part| kind.is_watched_by(part))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
