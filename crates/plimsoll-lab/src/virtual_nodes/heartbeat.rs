//! One node's signs of life: its port, its status and its Lease.
//!
//! These share no queue with the writes to pods, so that a node does not seem lost while many pods start.
//!
//! Upstream: `pkg/kubelet/kubelet_node_status.go`.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_client::{ApiPath, Backoff, Client, Error, Patch};
use plimsoll_model::{Kind, Node};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use super::node_status;
use super::observed::{ConditionStatus, ObservedNode};
use super::server::NodeServer;
use crate::clock;

/// A kubelet renews its Lease four times in the Lease's duration.
const RENEW_INTERVAL: Duration = Duration::from_secs(10);
const MAX_STATUS_WRITES_AT_ONCE: usize = 8;
const MAX_LEASE_WRITES_AT_ONCE: usize = 32;
/// The fractional parts of its multiples spread any number of nodes evenly over an interval.
const INVERSE_GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// The latest copy of a node.
#[derive(Clone)]
pub(super) struct LatestNode {
    /// The node in the scheduler's model.
    pub(super) node: Arc<Node>,
    /// What else is read from it.
    pub(super) observed: ObservedNode,
}

/// What the heartbeats of all the nodes share.
pub(super) struct HeartbeatContext {
    client: Client,
    kubernetes: String,
    /// Every node's renewals are timed from this.
    created_at: Instant,
    status_writes: Semaphore,
    lease_writes: Semaphore,
}

impl HeartbeatContext {
    /// Prepares for nodes that report the release `kubernetes`.
    pub(super) fn new(client: &Client, kubernetes: &str) -> Self {
        Self {
            client: client.with_timeout(RENEW_INTERVAL),
            kubernetes: kubernetes.into(),
            created_at: Instant::now(),
            status_writes: Semaphore::new(MAX_STATUS_WRITES_AT_ONCE),
            lease_writes: Semaphore::new(MAX_LEASE_WRITES_AT_ONCE),
        }
    }
}

/// What a node's status should say.
#[derive(Clone, Copy)]
enum Health {
    /// The node is Ready, offers what its capacity allows, and its kubelet listens on this port.
    Ready { port: u16 },
    /// Nothing is known of the node, as it has no power.
    Unknown,
}

impl Health {
    fn is_shown_by(self, node: &ObservedNode) -> bool {
        match self {
            Self::Ready { port } => {
                node.ready == Some(ConditionStatus::True) && node.port == port && node.allocatable_changes.is_empty()
            }
            Self::Unknown => node.ready == Some(ConditionStatus::Unknown),
        }
    }
}

/// The task that keeps one node alive, or dead while it is failed.
pub(super) struct Heartbeat {
    /// What it shares with the other nodes' heartbeats.
    pub(super) context: Arc<HeartbeatContext>,
    /// What answers on the node's port.
    pub(super) server: NodeServer,
    /// The node. The task ends when the sender is dropped.
    pub(super) latest: watch::Receiver<LatestNode>,
    /// How many heartbeats were started before this one.
    pub(super) n_earlier: u32,
}

impl Heartbeat {
    /// Runs until the node is gone.
    pub(super) async fn run(self) {
        let mut latest = self.latest.clone();
        loop {
            let is_failed = latest.borrow().observed.is_failed;
            let work = async { if is_failed { self.keep_status(Health::Unknown).await } else { self.live().await } };
            let switched = async { latest.wait_for(|node| node.observed.is_failed != is_failed).await.map(drop) };
            // When the node fails or recovers, its work is dropped. That closes its port, as a loss of power would.
            let node_is_gone = tokio::select! {
                biased;
                switched = switched => switched.is_err(),
                never = work => match never {},
            };
            if node_is_gone {
                return;
            }
        }
    }

    /// Does all that a node with power does.
    async fn live(&self) -> Infallible {
        let (listener, port) = loop {
            match listen_on_any_port().await {
                Ok(listening) => break listening,
                Err(error) => tracing::warn!("node {} cannot open a port: {error}", self.server.node_name),
            }
            sleep(RENEW_INTERVAL).await;
        };
        tokio::select! {
            never = self.server.serve(listener) => never,
            never = self.keep_status(Health::Ready { port }) => never,
            never = self.keep_lease() => never,
        }
    }

    /// Writes the node's status whenever it does not show this health.
    async fn keep_status(&self, health: Health) -> Infallible {
        let mut receiver = self.latest.clone();
        let mut backoff = Backoff::default();
        loop {
            let latest = receiver.borrow_and_update().clone();
            let mut pause = Duration::MAX;
            if !health.is_shown_by(&latest.observed) {
                // The request's large future is boxed, so that thousands of idle nodes do not each keep room for it.
                pause = match Box::pin(self.write_status(&latest, health)).await {
                    Ok(()) => {
                        backoff.reset();
                        RENEW_INTERVAL
                    }
                    Err(error) => {
                        self.log_failure("write its status", &error);
                        backoff.after(&error)
                    }
                };
            }
            let node_is_gone = matches!(timeout(pause, receiver.changed()).await, Ok(Err(_)));
            if node_is_gone {
                // `run` sees that too, and drops this future.
                return std::future::pending().await;
            }
        }
    }

    async fn write_status(&self, latest: &LatestNode, health: Health) -> Result<(), Error> {
        let _permit = self.context.status_writes.acquire().await;
        let LatestNode { node, observed } = latest;
        let now = clock::now();
        let patch = match health {
            Health::Ready { port } => node_status::ready_patch(node, observed, port, &self.context.kubernetes, now),
            Health::Unknown => node_status::unknown_patch(node, now),
        };
        let path = ApiPath::all(Kind::Node).join(&node.meta.name).join("status");
        self.context.client.patch(&path, Patch::Strategic, &patch).await?;
        Ok(())
    }

    async fn keep_lease(&self) -> Infallible {
        let mut backoff = Backoff::new(Duration::from_millis(500), RENEW_INTERVAL / 2);
        let mut is_first_write = true;
        loop {
            let pause = match Box::pin(self.write_lease(is_first_write)).await {
                Ok(()) => {
                    backoff.reset();
                    self.time_until_renewal()
                }
                Err(error) => {
                    self.log_failure("renew its lease", &error);
                    backoff.after(&error)
                }
            };
            is_first_write = false;
            sleep(pause).await;
        }
    }

    /// Each node renews at a point of its own in the interval, so that nodes added together do not write together.
    fn time_until_renewal(&self) -> Duration {
        let offset = RENEW_INTERVAL.mul_f64((f64::from(self.n_earlier) * INVERSE_GOLDEN_RATIO).fract());
        let elapsed = self.context.created_at.elapsed() + offset;
        let seconds_into_interval = elapsed.as_secs_f64() % RENEW_INTERVAL.as_secs_f64();
        RENEW_INTERVAL.saturating_sub(Duration::from_secs_f64(seconds_into_interval))
    }

    async fn write_lease(&self, is_first_write: bool) -> Result<(), Error> {
        let _permit = self.context.lease_writes.acquire().await;
        let client = &self.context.client;
        let lease = node_status::lease(&self.latest.borrow().node, clock::now());
        let leases = ApiPath::collection(Kind::Lease, "kube-node-lease");
        // A new node has no Lease, so trying to create it first saves a request.
        if is_first_write && client.post(&leases, &lease).await.is_ok() {
            return Ok(());
        }
        match client.patch(&leases.clone().join(&self.server.node_name), Patch::Merge, &lease).await {
            Err(error) if error.is_not_found() => client.post(&leases, &lease).await.map(drop),
            renewed => renewed.map(drop),
        }
    }

    /// The watches report an outage once, so it is no warning here, where every node would repeat it.
    fn log_failure(&self, action: &str, error: &Error) {
        if error.is_transient() || error.is_not_found() {
            tracing::debug!("node {} cannot {action}: {error}", self.server.node_name);
        } else {
            tracing::warn!("node {} cannot {action}: {error}", self.server.node_name);
        }
    }
}

/// Returns a listener on loopback, and the port that the system picked for it.
async fn listen_on_any_port() -> std::io::Result<(TcpListener, u16)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let port = listener.local_addr()?.port();
    Ok((listener, port))
}
