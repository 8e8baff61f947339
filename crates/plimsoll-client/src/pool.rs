//! The connections to an API server, and the credentials that they were made with.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::Error;

const SHORTEST_LIFE: Duration = Duration::from_secs(2);

/// Where to find a cluster. With neither set: `$KUBECONFIG`, `~/.kube/config`, then the pod's service account.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

pub(crate) struct Pool {
    pub(crate) source: Source,
    pub(crate) server: String,
    pub(crate) namespace: String,
    /// With when it was made.
    current: Mutex<(kube::Client, Instant)>,
    pub(crate) replaced: Notify,
}

impl Pool {
    pub(crate) async fn new(source: &Source) -> Result<Self, Error> {
        let (client, server) = open(source).await?;
        let (source, namespace) = (source.clone(), client.default_namespace().into());
        Ok(Self { source, server, namespace, current: (client, Instant::now()).into(), replaced: Notify::new() })
    }

    pub(crate) fn client(&self) -> kube::Client {
        self.current.lock().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    /// Reads the credentials again, which may have been renewed, and drops the connections, which may all be dead, as
    /// after a load balancer has failed over.
    pub(crate) async fn replace(&self) {
        {
            let (_, made) = &mut *self.current.lock().unwrap_or_else(PoisonError::into_inner);
            if made.elapsed() < SHORTEST_LIFE {
                return;
            }
            *made = Instant::now();
        }
        // Someone may have switched the kubeconfig to another cluster.
        if let Ok((client, server)) = open(&self.source).await
            && server == self.server
        {
            self.current.lock().unwrap_or_else(PoisonError::into_inner).0 = client;
            self.replaced.notify_waiters();
        }
    }
}

async fn open(source: &Source) -> Result<(kube::Client, String), Error> {
    let (config, server) = configure(source).await?;
    Ok((kube::Client::try_from(config).map_err(|error| Error::Config(error.to_string()))?, server))
}

pub(crate) async fn configure(source: &Source) -> Result<(kube::Config, String), Error> {
    crate::install_crypto();
    let options = KubeConfigOptions { context: source.context.clone(), ..Default::default() };
    let fail = |error: &dyn std::error::Error| Error::Config(error.to_string());
    let mut config = match (&source.kubeconfig, &source.context) {
        (Some(path), _) => {
            let file = Kubeconfig::read_from(path).map_err(|it| fail(&it))?;
            kube::Config::from_custom_kubeconfig(file, &options).await.map_err(|it| fail(&it))?
        }
        (None, Some(_)) => kube::Config::from_kubeconfig(&options).await.map_err(|it| fail(&it))?,
        (None, None) => kube::Config::infer().await.map_err(|error| {
            // Outside a pod, only the kubeconfig's half of the error is of any use.
            let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
            fail(std::error::Error::source(&error).filter(|_| !is_in_pod).unwrap_or(&error))
        })?,
    };
    // kube would send an eviction or a binding again, up to 15 times.
    config.default_retry = false;
    (config.connect_timeout, config.read_timeout) = (Some(Duration::from_secs(10)), None);
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
        config.proxy_url = None;
    }
    let server = config.cluster_url.to_string().trim_end_matches('/').into();
    Ok((config, server))
}
