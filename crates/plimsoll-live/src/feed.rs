//! One watch on each kind that a part needs. The scheduler's are kube-scheduler's, but for dynamic resource allocation.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_client::{Client, Error, Event, Watch};
use plimsoll_manifest::StoredDecoder;
use serde_json::value::RawValue;
use tokio::task::JoinSet;

use crate::Parts;
use crate::cache::Cache;

pub(crate) const LOAD_POLICIES: &str = "/apis/plimsoll.dev/v1alpha1/loadpolicies";
const UNFINISHED: &str = "?fieldSelector=status.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed";
/// One 404 may be a proxy's.
const MISSES_UNTIL_ABSENT: u64 = 3;
/// How often a kind that the cluster lacks is asked for again.
const ABSENT_RETRY: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Pod,
    Node,
    Namespace,
    Service,
    ReplicationController,
    ReplicaSet,
    StatefulSet,
    PodDisruptionBudget,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    CsiNode,
    CsiDriver,
    CsiStorageCapacity,
    VolumeAttachment,
    HorizontalPodAutoscaler,
    Autoscaler,
    LoadPolicy,
}

impl Kind {
    /// In the order of the variants, each with its name in the API and its path.
    pub(crate) const ALL: [(Self, &str, &str); 18] = [
        (Self::Pod, "Pod", "/api/v1/pods"),
        (Self::Node, "Node", "/api/v1/nodes"),
        (Self::Namespace, "Namespace", "/api/v1/namespaces"),
        (Self::Service, "Service", "/api/v1/services"),
        (Self::ReplicationController, "ReplicationController", "/api/v1/replicationcontrollers"),
        (Self::ReplicaSet, "ReplicaSet", "/apis/apps/v1/replicasets"),
        (Self::StatefulSet, "StatefulSet", "/apis/apps/v1/statefulsets"),
        (Self::PodDisruptionBudget, "PodDisruptionBudget", "/apis/policy/v1/poddisruptionbudgets"),
        (Self::PersistentVolume, "PersistentVolume", "/api/v1/persistentvolumes"),
        (Self::PersistentVolumeClaim, "PersistentVolumeClaim", "/api/v1/persistentvolumeclaims"),
        (Self::StorageClass, "StorageClass", "/apis/storage.k8s.io/v1/storageclasses"),
        (Self::CsiNode, "CSINode", "/apis/storage.k8s.io/v1/csinodes"),
        (Self::CsiDriver, "CSIDriver", "/apis/storage.k8s.io/v1/csidrivers"),
        (Self::CsiStorageCapacity, "CSIStorageCapacity", "/apis/storage.k8s.io/v1/csistoragecapacities"),
        (Self::VolumeAttachment, "VolumeAttachment", "/apis/storage.k8s.io/v1/volumeattachments"),
        (Self::HorizontalPodAutoscaler, "HorizontalPodAutoscaler", "/apis/autoscaling/v2/horizontalpodautoscalers"),
        (Self::Autoscaler, "Autoscaler", "/apis/plimsoll.dev/v1alpha1/autoscalers"),
        (Self::LoadPolicy, "LoadPolicy", LOAD_POLICIES),
    ];

    pub(crate) fn is_needed_by(self, parts: Parts) -> bool {
        match self {
            Self::Pod => true,
            Self::Node => parts.scheduler || parts.metrics,
            _ if self.is_autoscaler() => parts.autoscaler,
            _ => parts.scheduler,
        }
    }

    pub(crate) fn is_autoscaler(self) -> bool {
        matches!(self, Self::HorizontalPodAutoscaler | Self::Autoscaler)
    }

    /// Whether to go on without the kind. One that exists and cannot be read may hold constraints, so it is awaited.
    fn is_absent(self, error: &Error) -> bool {
        match self {
            Self::Pod | Self::Node | Self::HorizontalPodAutoscaler => false,
            // One who runs only HorizontalPodAutoscalers needs neither the definition nor the right.
            Self::Autoscaler => matches!(error.code(), Some(403 | 404)),
            // Nor does one who has only kube-scheduler's rights.
            Self::LoadPolicy => matches!(error.code(), Some(403 | 404)),
            // Before 1.32 kube-scheduler did not read these, and its role does not allow it.
            Self::VolumeAttachment => matches!(error.code(), Some(403 | 404)),
            _ => error.is_not_found(),
        }
    }
}

pub(crate) async fn run_all(client: &Client, cache: &Arc<Cache>, parts: Parts) -> Infallible {
    let kinds = Kind::ALL.into_iter().filter(|(kind, ..)| kind.is_needed_by(parts));
    let mut feeds: JoinSet<_> = kinds.map(|kind| run(kind, client.clone(), cache.clone(), parts)).collect();
    loop {
        feeds.join_next().await.map(crate::joined);
    }
}

async fn run((kind, name, path): (Kind, &str, &str), client: Client, cache: Arc<Cache>, parts: Parts) -> Infallible {
    // Only an autoscaler looks at pods that have finished.
    let path = &format!("{path}{}", if kind == Kind::Pod && !parts.autoscaler { UNFINISHED } else { "" });
    let (mut watch, mut decoder) = (Watch::new(&client, path), StoredDecoder::default());
    // The last error, so that each is logged once however long it lasts.
    let (mut complaint, mut n_misses) = (None, 0u64);
    loop {
        let mut failure = None;
        let handle = |event: Event<'_>| match event {
            Event::Relisting => cache.lock().begin_list(kind),
            Event::Synced => cache.lock().end_list(kind),
            Event::Applied(text) | Event::Deleted(text) => {
                match decoder.decode(name, text).or_else(|| decoder.decode(name, &without_managed_fields(text)?)) {
                    Some(stored) if matches!(event, Event::Applied(_)) => cache.lock().apply(kind, stored),
                    Some(stored) => cache.lock().delete(kind, stored.object),
                    None => tracing::error!("cannot read a {name}, so it is left out"),
                }
            }
            Event::Failed(error) => failure = Some(error),
        };
        tokio::select! {
            () = watch.next(handle) => {}
            () = cache.relist_pods.notified(), if kind == Kind::Pod => watch = Watch::new(&client, path),
        }
        cache.lock().set_current(kind, watch.is_current());
        cache.changed.notify_one();

        let Some(error) = failure else {
            if watch.is_current() && complaint.take().is_some() {
                tracing::info!("watching {name} again");
            }
            continue;
        };
        // A 404 after a kind has been read is more likely a server that is starting than one that has dropped it.
        let seems_absent = kind.is_absent(&error) && cache.lock().len(kind) == 0;
        let is_new = complaint.replace(error.code()) != Some(error.code());
        n_misses = if is_new { 1 } else { n_misses + 1 };
        if seems_absent {
            if n_misses == MISSES_UNTIL_ABSENT {
                tracing::warn!("doing without {name}, which this cluster does not offer: {error}");
                cache.lock().end_list(kind);
                cache.changed.notify_one();
            }
            // A definition that is missing may be installed at any moment.
            let is_ours = matches!(kind, Kind::Autoscaler | Kind::LoadPolicy);
            if n_misses > 2 * MISSES_UNTIL_ABSENT && !(is_ours && error.is_not_found()) {
                tokio::time::sleep(ABSENT_RETRY).await;
            }
        } else if is_new && error.code() == Some(403) {
            let cure = if kind.is_autoscaler() {
                "nothing is autoscaled until list and watch are granted; --only leaves the autoscaler out"
            } else if kind == Kind::LoadPolicy {
                "the policies last seen hold until list and watch are granted"
            } else if parts.scheduler {
                "bind the roles system:kube-scheduler and system:volume-scheduler"
            } else {
                "grant list and watch on them"
            };
            tracing::error!("cannot watch {name}: {error}; {cure}");
        } else if is_new {
            tracing::warn!("cannot watch {name}, and will try again: {error}");
        }
    }
}

/// The one part of an object that its author can nest more deeply than the decoder reads.
fn without_managed_fields(text: &str) -> Option<String> {
    let fields = |text| serde_json::from_str::<BTreeMap<&str, &RawValue>>(text).ok();
    let mut object = fields(text)?;
    let mut metadata = fields(object.get("metadata")?.get())?;
    metadata.remove("managedFields");
    let metadata = serde_json::value::to_raw_value(&metadata).ok()?;
    object.insert("metadata", &metadata);
    serde_json::to_string(&object).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_pod_cannot_hide_behind_deep_managed_fields() {
        let deep = format!("{}1{}", r#"{"f:a":"#.repeat(5000), "}".repeat(5000));
        let text = format!(r#"{{"metadata":{{"name":"a","managedFields":[{{"fieldsV1":{deep}}}]}},"spec":{{}}}}"#);
        let shallow = super::without_managed_fields(&text);
        assert_eq!(shallow.as_deref(), Some(r#"{"metadata":{"name":"a"},"spec":{}}"#));
    }

    #[test]
    fn kinds_are_listed_in_the_order_of_their_variants() {
        assert!(super::Kind::ALL.iter().enumerate().all(|(i, (kind, ..))| *kind as usize == i));
    }
}
