//! What the parts of one process share.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use plimsoll_client::{Client, Election, Elector, Source, Webhook};
use plimsoll_metrics::Collector;
use plimsoll_model::Extender;
use prometheus_client::registry::Registry;

use crate::election::{Candidate, ElectionMetrics};
use crate::events::EventMetrics;
use crate::release::ServerRelease;
use crate::settings::Settings;
use crate::store::{Store, SyncState};
use crate::task::Latch;

pub(crate) struct Context {
    pub(crate) settings: Settings,
    pub(crate) client: Client,
    pub(crate) store: Arc<Store>,
    pub(crate) release: ServerRelease,
    /// The extenders that the scheduler calls, in that order. In shadow there are none.
    pub(crate) extenders: Vec<(Extender, Webhook)>,
    /// The usage that the metrics part scrapes, if this process runs that part.
    pub(crate) collector: Option<Collector>,
    /// It is set when the process is asked to end.
    pub(crate) stop: Arc<Latch>,
    pub(crate) event_metrics: EventMetrics,
    election_metrics: ElectionMetrics,
}

impl Context {
    pub(crate) async fn new(settings: Settings, stop: Arc<Latch>, registry: &mut Registry) -> Result<Self> {
        let client = connect(&settings.source).await?;
        let collector =
            if settings.parts.metrics { Some(Collector::new(&settings.metrics, &client).await?) } else { None };
        Ok(Self {
            release: ServerRelease::new(settings.release),
            extenders: connect_extenders(&settings).await?,
            settings,
            client,
            store: Arc::default(),
            collector,
            stop,
            event_metrics: EventMetrics::register(registry),
            election_metrics: ElectionMetrics::register(registry),
        })
    }

    /// Returns the collector if usage is to be read from it, and `None` if that must come from the metrics API.
    pub(crate) fn active_collector(&self) -> Option<&Collector> {
        self.collector.as_ref().filter(|collector| collector.is_scraping())
    }

    /// Returns the election for the Lease of this name, unless there is none, as in shadow.
    pub(crate) fn election(&self, lease: &str) -> Option<Election> {
        self.settings.election.as_ref().filter(|_| !self.settings.shadow).map(|election| election.with_name(lease))
    }

    /// Enters an election, for a part that can lead only while `is_watching` holds. With no election it always leads.
    pub(crate) async fn candidate(
        &self,
        election: Option<&Election>,
        is_watching: fn(&SyncState) -> bool,
    ) -> Candidate<'_> {
        let elector = match election {
            Some(election) => Some(Elector::new(election, &self.client).await),
            None => None,
        };
        Candidate { elector, store: &self.store, is_watching, stop: &self.stop, metrics: &self.election_metrics }
    }
}

async fn connect_extenders(settings: &Settings) -> Result<Vec<(Extender, Webhook)>> {
    let mut clients = Vec::new();
    // Every profile that is served has the same ones.
    let profile = settings.scheduler.served.first().filter(|_| settings.parts.scheduler && !settings.shadow);
    for extender in profile.into_iter().flat_map(|name| settings.scheduler.profiles.extenders(name)) {
        let client = Webhook::new(&extender.url_prefix, &extender.tls, extender.http_timeout).await;
        let problem =
            |error| anyhow!("cannot call the extender at {}: {error}; check its tlsConfig", extender.url_prefix);
        clients.push((extender.clone(), client.map_err(problem)?));
    }
    Ok(clients)
}

pub(crate) async fn connect(source: &Source) -> Result<Client> {
    Client::connect(source).await.map_err(|error| anyhow!("{error}; pass --kubeconfig, or set KUBECONFIG"))
}
