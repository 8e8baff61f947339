//! All that a process is told by its flags and its configuration file.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use plimsoll_client::{Election, Source};
use plimsoll_metrics::ScrapeSettings;
use plimsoll_model::{Parts, Release, SchedulerTimeouts, Str};
use plimsoll_scheduler::{Plugin, Profiles};
use plimsoll_serve::CertificateFiles;

use crate::prometheus::Prometheus;
use crate::rate_limit::RateLimit;

/// The settings of one `plimsoll run`.
pub struct Settings {
    /// Where the cluster is found.
    pub source: Source,
    /// The parts that the process runs.
    pub parts: Parts,
    /// The release to decide as, or `None` for that of the API server.
    pub release: Option<Release>,
    /// Whether to write nothing. The scheduler then judges another's placements, and autoscalers are dry runs.
    pub shadow: bool,
    /// The limit on each part's writes, if there is one.
    pub rate_limit: Option<RateLimit>,
    /// The scheduler's Lease, or `None` for no election. The other parts' Leases have its namespace and timing.
    pub election: Option<Election>,
    /// The process's port, if it has one.
    pub server: Option<ServerSettings>,
    /// A Prometheus that past load and Crane's figures can be read from.
    pub prometheus: Option<Prometheus>,
    /// The settings of the scheduler part.
    pub scheduler: SchedulerSettings,
    /// The settings of the metrics part.
    pub metrics: ScrapeSettings,
    /// The settings of the autoscaler part.
    pub autoscaler: AutoscalerSettings,
    /// The settings of the sizer part.
    pub sizer: SizerSettings,
    /// Whether the rebalancer moves nothing, whatever its policy says.
    pub rebalance_dry_run: bool,
}

/// The settings that apply to all VerticalPodAutoscalers.
#[derive(Clone, Copy, Debug)]
pub struct SizerSettings {
    /// Whether only statuses and events are written.
    pub dry_run: bool,
    /// What is served, and how much may be done.
    pub rules: plimsoll_sizing::Settings,
}

/// What a KubeSchedulerConfiguration says about scheduling.
pub struct SchedulerSettings {
    /// Every profile that is known, whether it is served or not.
    pub profiles: Profiles,
    /// The names of the profiles whose pods this process schedules.
    pub served: Vec<Str>,
    /// The `percentageOfNodesToScore` of the scheduler that is judged in shadow.
    pub percentage_of_nodes_to_score: u8,
    /// The backoffs of pods, and how long their volumes may take to be bound.
    pub timeouts: SchedulerTimeouts,
}

impl Settings {
    /// Returns the names of the profiles that the scheduler places or judges pods with.
    pub(crate) fn profiles_in_use(&self) -> impl Iterator<Item = &Str> {
        self.scheduler.profiles.names().filter(|name| self.shadow || self.scheduler.served.contains(name))
    }

    /// Returns the names of the profiles in use that have this plugin.
    pub(crate) fn profiles_with(&self, plugin: Plugin) -> impl Iterator<Item = &Str> {
        self.profiles_in_use().filter(move |name| self.scheduler.profiles.uses(name, plugin))
    }
}

/// The settings that apply to all autoscalers.
#[derive(Clone, Debug, PartialEq)]
pub struct AutoscalerSettings {
    /// Whether HorizontalPodAutoscalers are run as well as Autoscalers.
    pub manage_hpa: bool,
    /// The longest time between two decisions of one autoscaler.
    pub sync_period: Duration,
    /// The settings of kube-controller-manager that bear on a decision.
    pub rules: plimsoll_autoscale::Settings,
}

/// Where health, `/metrics` and the metrics API are served, and to whom.
pub struct ServerSettings {
    /// The address to listen on.
    pub address: SocketAddr,
    /// For how long the port is still served once the process is asked to end.
    pub shutdown_delay: Duration,
    /// The certificate to serve with. Without one, the process makes its own.
    pub certificate: Option<CertificateFiles>,
    /// The Service of an installation whose certificate is to be served, rotated and published, if there is one.
    pub certificate_service: Option<String>,
    /// The cluster that says who a caller is, and what they may do.
    pub auth_source: Source,
    /// Whether callers of `/metrics` are checked too, and not only those of the metrics API.
    pub guards_metrics: bool,
    /// The file of the authority that signs callers' certificates. Without it, the cluster's is used.
    pub client_ca: Option<PathBuf>,
}
