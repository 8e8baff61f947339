//! Adding, removing and failing nodes, whether virtual or real.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use plimsoll_client::json::text;
use plimsoll_client::{ApiPath, Client, block_on};
use plimsoll_manifest::{KindNode, NodeSize};
use plimsoll_model::{Kind, MEMORY, Str, Taint, some_of};
use serde_json::{Value, json};

use crate::control::MachineRequest;
use crate::devices::{self, Devices};
use crate::lab::Lab;
use crate::machine::{self, Machine};
use crate::node_readiness::{node_names, wait_until_ready};
use crate::progress::Reporter;
use crate::slot::MAX_REAL_NODES;
use crate::{real, virtual_nodes};

/// This is as many as Kubernetes itself supports.
const MAX_VIRTUAL_NODES: usize = 5000;
const VIRTUAL_NODES_ADDED_AT_ONCE: usize = 16;
/// Less memory than this comes from a number whose unit was left out.
const MIN_MEMORY_BYTES: i64 = 1 << 20;

/// Workers that are alike, for [`Lab::add_nodes`] to add.
pub struct NewNodes {
    /// How many to add.
    pub count: usize,
    /// The resources of each.
    pub size: NodeSize,
    /// The labels that each has besides the usual ones, as keys and values.
    pub labels: Vec<(Str, Str)>,
    /// The taints of each.
    pub taints: Vec<Taint>,
    /// The devices of each.
    pub devices: Vec<Devices>,
}

impl Lab {
    /// Adds workers, and returns their names once they are ready for pods.
    pub fn add_nodes(&self, new: &NewNodes, report: Reporter<'_>) -> Result<Vec<String>> {
        self.with_client(async |client| {
            // Without this lock, two commands at once would pick the same names.
            let lock = std::fs::File::open(self.folder.path())?;
            lock.lock()?;
            let taken = node_names(client).await?;
            // The count is checked before that many names are made.
            check_count(taken.len().saturating_add(new.count), self.is_real())?;
            let names: Vec<_> =
                worker_names(self.name()).filter(|name| !taken.contains(name)).take(new.count).collect();
            let mut nodes = Vec::new();
            for name in &names {
                nodes.push(KindNode::worker(name, &new.size, &new.labels, &new.taints)?);
            }
            check_and_fit(&mut nodes, self.is_real(), report)?;
            devices::check(client, &new.devices, self.is_real()).await?;
            self.create_nodes(client, &nodes).await?;
            for name in &names {
                devices::publish(client, &new.devices, name).await?;
            }
            Ok(names)
        })
    }

    /// Creates nodes that [`check_and_fit`] has passed, and waits until they are ready for pods.
    pub(crate) async fn create_nodes(&self, client: &Client, nodes: &[KindNode]) -> Result<()> {
        let create = async |kind_node: &KindNode| {
            let created = self.create_node(client, kind_node).await;
            created.with_context(|| format!("cannot add the node {}", kind_node.node.meta.name))
        };
        // Port mappings count on real nodes taking their slots in order.
        let at_once = if self.is_real() { 1 } else { VIRTUAL_NODES_ADDED_AT_ONCE };
        stream::iter(nodes).map(create).buffer_unordered(at_once).try_collect::<()>().await?;
        let names = nodes.iter().map(|kind_node| kind_node.node.meta.name.to_string());
        wait_until_ready(client, names.collect()).await
    }

    async fn create_node(&self, client: &Client, kind_node: &KindNode) -> Result<()> {
        let virtual_node = virtual_nodes::node_object(&kind_node.node, &kind_node.capacity);
        if !self.is_real() {
            client.post(&ApiPath::all(Kind::Node), &virtual_node).await?;
            return Ok(());
        }
        // A kubelet may not give its Node every label, such as a role, so the Node is there before the kubelet is.
        // Upstream: `plugin/pkg/admission/noderestriction/admission.go`.
        let node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": { "name": *kind_node.node.meta.name, "labels": virtual_node["metadata"]["labels"] },
            "spec": { "taints": virtual_node["spec"]["taints"] },
        });
        self.ask_of_machines(MachineRequest::AddMachine { machine: Machine::for_node(kind_node), node }).await
    }

    /// Deletes a node and its pods without draining it, as when a machine is destroyed.
    pub fn remove_node(&self, name: &str) -> Result<()> {
        self.with_client(async |client| {
            // A machine outlives its Node, if someone has deleted that with kubectl.
            if machine::exists(&self.folder, name) {
                self.ask_of_machines(MachineRequest::RemoveMachine(name.into())).await?;
            } else {
                check_exists(client, name).await?;
            }
            delete_if_there(client, &ApiPath::all(Kind::Node).join(name), &json!({})).await?;
            delete_pods_on(client, name).await
        })
    }

    /// Stops a node at once, as when a machine loses power.
    pub fn fail_node(&self, name: &str) -> Result<()> {
        self.with_client(async |client| {
            check_exists(client, name).await?;
            if self.is_real() {
                self.ask_of_machines(MachineRequest::StopMachine(name.into())).await
            } else {
                virtual_nodes::set_failed(client, name, true).await
            }
        })
    }

    /// Starts a failed node again, and returns once it is ready for pods.
    pub fn recover_node(&self, name: &str) -> Result<()> {
        self.running_supervisor()?;
        // `with_client` would blame any error on the lab's being broken, which it is if this node stopped by itself.
        block_on(async {
            let client = self.folder.client().await?;
            check_exists(&client, name).await?;
            if self.is_real() {
                self.ask_of_machines(MachineRequest::StartMachine(name.into())).await?;
            } else {
                virtual_nodes::set_failed(&client, name, false).await?;
            }
            wait_until_ready(&client, BTreeSet::from([name.to_owned()])).await
        })?
    }
}

/// Returns the names that kind gives to workers: `LAB-worker`, `LAB-worker2` and so on.
fn worker_names(lab_name: &str) -> impl Iterator<Item = String> {
    let numbered = (2..).map(move |number: usize| format!("{lab_name}-worker{number}"));
    std::iter::once(format!("{lab_name}-worker")).chain(numbered)
}

/// Refuses nodes that cannot be made, and shrinks real ones to what this machine has.
pub(crate) fn check_and_fit(nodes: &mut [KindNode], is_real: bool, report: Reporter<'_>) -> Result<()> {
    check_count(nodes.len(), is_real)?;
    for kind_node in nodes.iter() {
        let bytes = kind_node.capacity.amount(MEMORY);
        ensure!(bytes >= MIN_MEMORY_BYTES, "a node would have {bytes} bytes of memory; give a unit, as in 16Gi");
    }
    if is_real {
        real::fit_to_host(nodes, report)?;
    }
    Ok(())
}

fn check_count(n_nodes: usize, is_real: bool) -> Result<()> {
    let most = if is_real { MAX_REAL_NODES.into() } else { MAX_VIRTUAL_NODES };
    let sort = if is_real { "real" } else { "virtual" };
    ensure!(n_nodes <= most, "that would make {n_nodes} nodes, and a lab has at most {most} {sort} ones");
    Ok(())
}

async fn check_exists(client: &Client, name: &str) -> Result<()> {
    let names = node_names(client).await?;
    ensure!(names.contains(name), "the lab has no node named {name}; it has {}", some_of(&names, 8));
    Ok(())
}

/// Does at once what the pod garbage collector would do a minute after a node is deleted.
///
/// Upstream: `pkg/controller/podgc/gc_controller.go`.
async fn delete_pods_on(client: &Client, node_name: &str) -> Result<()> {
    let on_node = ApiPath::all(Kind::Pod).query("fieldSelector", format!("spec.nodeName={node_name}"));
    for pod in client.list(&on_node, |json| serde_json::from_str::<Value>(json).ok()).await? {
        let metadata = &pod["metadata"];
        let path = ApiPath::collection(Kind::Pod, text(&metadata["namespace"])).join(text(&metadata["name"]));
        let options = json!({ "gracePeriodSeconds": 0, "preconditions": { "uid": text(&metadata["uid"]) } });
        delete_if_there(client, &path, &options).await?;
    }
    Ok(())
}

/// Deletes an object. It is no error if it is gone, or if another has taken its name.
async fn delete_if_there(client: &Client, path: &ApiPath, options: &Value) -> Result<()> {
    match client.delete(path, options).await {
        Err(error) if !error.is_not_found() && !error.is_conflict() => Err(error.into()),
        _ => Ok(()),
    }
}
