//! The connections to an API server, and the credentials that they were made with.

use std::fmt::Display;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::Uri;
use kube::config::KubeConfigOptions;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::error::Error;
use crate::kubeconfig;
use crate::runtime::install_crypto;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// When many requests fail together, the connections are replaced once and not for each.
const MIN_TIME_BETWEEN_REPLACEMENTS: Duration = Duration::from_secs(2);

/// Where to find a cluster. With neither field set: `$KUBECONFIG`, `~/.kube/config`, then the pod's service account.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// The kubeconfig file to read, in place of the usual ones.
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use, in place of its current one.
    pub context: Option<String>,
}

impl Source {
    /// Reads the cluster's address and credentials, as they are in the files now.
    pub(crate) async fn load(&self) -> Result<kube::Config, Error> {
        install_crypto();
        let mut config = self.read_config().await?;
        // kube would send an eviction or a binding again, up to 15 times.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // Requests have timeouts of their own, and a watch may be silent for long.
        config.read_timeout = None;
        Ok(config)
    }

    async fn read_config(&self) -> Result<kube::Config, Error> {
        let from_files = self.read_kubeconfig().await;
        if self.kubeconfig.is_some() || self.context.is_some() {
            return from_files;
        }
        let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        let mut config = match from_files {
            Err(of_files) if is_in_pod => kube::Config::incluster()
                .map_err(|of_pod| config_error(format_args!("{of_files}, and in this pod: {of_pod}")))?,
            _ => from_files?,
        };
        config.apply_debug_overrides();
        Ok(config)
    }

    async fn read_kubeconfig(&self) -> Result<kube::Config, Error> {
        let file = match &self.kubeconfig {
            Some(path) => kubeconfig::read_file(path)?,
            None => kubeconfig::read_usual_files()?,
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let clusters = file.clusters.iter().filter_map(|named| named.cluster.as_ref());
        let stated_proxies: Vec<Uri> =
            clusters.filter_map(|cluster| cluster.proxy_url.as_ref()?.parse().ok()).collect();
        let mut config = kube::Config::from_custom_kubeconfig(file, &options).await.map_err(config_error)?;
        // As in Go, the environment's proxy is not for this machine. The file's may be a tunnel to another's loopback.
        if is_loopback(&config.cluster_url) {
            config.proxy_url.take_if(|proxy| !stated_proxies.contains(proxy));
        }
        Ok(config)
    }
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

pub(crate) fn config_error(error: impl Display) -> Error {
    Error::Config(error.to_string())
}

pub(crate) fn server_of(config: &kube::Config) -> String {
    config.cluster_url.to_string().trim_end_matches('/').into()
}

pub(crate) struct Pool {
    pub(crate) source: Source,
    pub(crate) server: String,
    pub(crate) namespace: String,
    connections: Mutex<Connections>,
    /// Tells each watch that its connection may be dead.
    pub(crate) replaced: Notify,
}

struct Connections {
    client: kube::Client,
    /// When they were made, or a try was last made to replace them.
    since: Instant,
}

impl Pool {
    pub(crate) async fn new(source: &Source) -> Result<Self, Error> {
        let config = source.load().await?;
        let server = server_of(&config);
        let client = kube::Client::try_from(config).map_err(config_error)?;
        Ok(Self {
            source: source.clone(),
            server,
            namespace: client.default_namespace().into(),
            connections: Mutex::new(Connections { client, since: Instant::now() }),
            replaced: Notify::new(),
        })
    }

    fn connections(&self) -> MutexGuard<'_, Connections> {
        self.connections.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn client(&self) -> kube::Client {
        self.connections().client.clone()
    }

    /// Reads the credentials again, which may have been renewed, and drops the connections, which may all be dead, as
    /// after a load balancer has failed over.
    pub(crate) async fn replace(&self) {
        {
            let mut connections = self.connections();
            if connections.since.elapsed() < MIN_TIME_BETWEEN_REPLACEMENTS {
                return;
            }
            connections.since = Instant::now();
        }
        // Someone may have switched the kubeconfig to another cluster.
        if let Ok(config) = self.source.load().await
            && server_of(&config) == self.server
            && let Ok(client) = kube::Client::try_from(config)
        {
            self.connections().client = client;
            self.replaced.notify_waiters();
        }
    }
}
