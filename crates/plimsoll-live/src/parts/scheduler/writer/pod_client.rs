//! The single requests that the scheduler makes about a pod.

use std::sync::Arc;

use plimsoll_client::{ApiPath, Client, Error, Patch};
use plimsoll_model::{Kind, Pod, Str};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::leader_client::{LeaderClient, LeaseLost};

/// How often a write is repeated on a newer version, for a pod that others keep writing to.
pub(super) const MAX_CONFLICTS: u32 = 5;

/// Where a pod is, as the API server has just said.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum PodState {
    Unbound {
        resource_version: Str,
    },
    Bound {
        node: Str,
    },
    /// It was deleted. Another pod may have its name by now.
    Gone,
}

impl PodState {
    /// Reads the answer to a request that returns the pod.
    fn from_answer(pod: &Pod, answer: Result<impl AsRef<[u8]>, Error>) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Current {
            metadata: Metadata,
            spec: Spec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Metadata {
            uid: Str,
            resource_version: Str,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            node_name: Str,
        }

        let body = match answer {
            Err(Error::Refused(status)) if status.is_missing_object(Kind::Pod, &pod.meta.name) => {
                return Ok(Self::Gone);
            }
            answer => answer?,
        };
        let Current { metadata, spec } = serde_json::from_slice(body.as_ref())?;
        if metadata.uid != pod.meta.uid {
            Ok(Self::Gone)
        } else if spec.node_name.is_empty() {
            Ok(Self::Unbound { resource_version: metadata.resource_version })
        } else {
            Ok(Self::Bound { node: spec.node_name })
        }
    }
}

pub(super) struct PodClient {
    client: Arc<LeaderClient>,
}

impl PodClient {
    pub(super) fn new(client: Arc<LeaderClient>) -> Self {
        Self { client }
    }

    /// Returns the client for one request. Every request goes through here just before it is sent.
    pub(super) async fn permit(&self) -> &Client {
        match self.client.permit().await {
            Ok(client) => client,
            // The term is about to end, and with it the task that is waiting here.
            Err(LeaseLost) => std::future::pending().await,
        }
    }

    pub(super) async fn read(&self, pod: &Pod) -> Result<PodState, Error> {
        PodState::from_answer(pod, self.permit().await.get(&path_of(pod)).await)
    }

    /// Upstream: `pkg/scheduler/framework/plugins/defaultbinder/default_binder.go`.
    pub(super) async fn post_binding(&self, pod: &Pod, resource_version: &str, node: &str) -> Result<(), Error> {
        let metadata = json!({"name": pod.meta.name, "uid": pod.meta.uid, "resourceVersion": resource_version});
        let binding = json!({"metadata": metadata, "target": {"kind": "Node", "name": node}});
        self.permit().await.post(&path_of(pod).join("binding"), &binding).await?;
        Ok(())
    }

    /// Patches the status of a pod that is still at this version, and returns where the pod is then.
    pub(super) async fn patch_status(
        &self,
        pod: &Pod,
        resource_version: &str,
        status: &Value,
    ) -> Result<PodState, Error> {
        let patch = json!({"metadata": {"resourceVersion": resource_version}, "status": status});
        let answer = self.permit().await.patch(&path_of(pod).join("status"), Patch::Strategic, &patch).await;
        PodState::from_answer(pod, answer)
    }

    /// Patches the status of this pod, at whatever version it is. A later pod of its name is spared.
    pub(super) async fn patch_any_status(&self, pod: &Pod, status: &Value) -> Result<(), Error> {
        let patch = json!({"metadata": {"uid": pod.meta.uid}, "status": status});
        self.permit().await.patch(&path_of(pod).join("status"), Patch::Strategic, &patch).await?;
        Ok(())
    }

    /// Gives a pod a condition that says why it is going, and deletes it. A later pod of its name is spared.
    pub(super) async fn delete_with_condition(&self, pod: &Pod, condition: &Value) -> Result<(), Error> {
        self.patch_any_status(pod, &json!({"conditions": [condition]})).await?;
        self.permit().await.delete(&path_of(pod), &json!({"preconditions": {"uid": pod.meta.uid}})).await?;
        Ok(())
    }
}

fn path_of(pod: &Pod) -> ApiPath {
    ApiPath::object(Kind::Pod, &pod.meta.key())
}

/// Returns the condition of a pod that is not scheduled.
pub(super) fn not_scheduled(reason: &str, message: &str) -> Value {
    json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message})
}

/// Returns the present time, as a condition holds it.
pub(super) fn condition_time() -> Value {
    json!(format!("{:.0}", jiff::Timestamp::now()))
}
