use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use plimsoll_client::{Client, Credentials};
use plimsoll_model::{CPU, Key, MEMORY, Object, PodUsage, Quantity, Str};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::sync::Notify;

use crate::Scraping;
use crate::series::Usage;
use crate::store::Store;

/// The usage of a cluster's nodes and pods. Clones share it.
#[derive(Clone)]
pub struct Collector(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) settings: Scraping,
    pub(crate) client: Client,
    store: Mutex<Store>,
    credentials: Mutex<Credentials>,
    /// The store has something to do sooner than it had.
    pub(crate) changed: Notify,
    /// A kubelet did not accept the credentials.
    pub(crate) refused: Notify,
    pub(crate) scrapes: Family<[(&'static str, &'static str); 1], Counter>,
    pub(crate) durations: Histogram,
    /// One moment, also as the time since the Unix epoch.
    started: (Instant, Duration),
}

impl Collector {
    #[allow(clippy::disallowed_methods, reason = "this is the driver's clock")]
    pub async fn new(settings: &Scraping, client: &Client) -> Result<Self> {
        let credentials = client.credentials(&settings.trust).await.context("cannot set up TLS for kubelets")?;
        Ok(Self(Arc::new(Shared {
            settings: settings.clone(),
            client: client.clone(),
            store: Store::new(settings.clone()).into(),
            credentials: credentials.into(),
            changed: Notify::new(),
            refused: Notify::new(),
            scrapes: Family::default(),
            durations: Histogram::new(exponential_buckets(0.001, 2.0, 15)),
            started: (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
        })))
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("plimsoll_kubelet_scrapes", "Scrapes of kubelets", self.0.scrapes.clone());
        registry.register(
            "plimsoll_kubelet_scrape_duration_seconds",
            "From request to reply",
            self.0.durations.clone(),
        );
    }

    /// Takes pods and nodes, and passes over the rest.
    pub fn handle_applied(&self, object: &Object) {
        self.change(|store| store.handle_applied(object));
    }

    pub fn handle_deleted(&self, object: &Object) {
        self.change(|store| store.handle_deleted(object));
    }

    /// An eager node is scraped as often as its kubelet has news. It need not be known yet.
    pub fn set_eager(&self, node: &Str, is_eager: bool) {
        self.change(|store| store.set_eager(node, is_eager));
    }

    /// What the API serves, with CPU rounded up to a millicore as its clients round it.
    pub fn pod_usage(&self, pod: &Key) -> Option<PodUsage> {
        let containers = self.store().pod(pod)?.usage()?;
        let Usage { timestamp, window, .. } = Usage::total(&containers);
        let resources = |(name, usage): (Str, Usage)| {
            let cpu = Quantity::from_milli((usage.nanocores + 999_999) / 1_000_000);
            (name, [(CPU, cpu), (MEMORY, Quantity::from_bytes(usage.bytes))].into_iter().collect())
        };
        Some(PodUsage { timestamp, window, containers: containers.into_iter().map(resources).collect() })
    }

    /// Millicores and bytes, with the sample's timestamp.
    pub fn node_load(&self, node: &str) -> Option<([f32; 2], Duration)> {
        self.store().node(node).map(|(_, usage)| (usage.amounts(), usage.timestamp))
    }

    /// Millicores and bytes.
    pub fn pod_load(&self, pod: &Key) -> Option<[f32; 2]> {
        Some(Usage::total(&self.store().pod(pod)?.usage()?).amounts())
    }

    /// False until scraping has gone on long enough for every node to give rates, which is at most 40 s.
    pub fn is_warm(&self) -> bool {
        self.store().is_warm(self.now())
    }

    /// False while another server has `metrics.k8s.io`.
    pub fn is_scraping(&self) -> bool {
        self.store().is_scraping()
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut Store)) {
        let mut store = self.store();
        let due = store.poll_timeout();
        change(&mut store);
        if store.poll_timeout() != due {
            self.0.changed.notify_one();
        }
    }

    pub(crate) fn store(&self) -> MutexGuard<'_, Store> {
        self.0.store.lock().expect("a panic ends the process")
    }

    pub(crate) fn credentials(&self) -> MutexGuard<'_, Credentials> {
        self.0.credentials.lock().expect("a panic ends the process")
    }

    /// Since the Unix epoch, but unmoved when the system's clock is set.
    pub(crate) fn now(&self) -> Duration {
        self.0.started.1 + self.0.started.0.elapsed()
    }
}
