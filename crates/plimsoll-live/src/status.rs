//! `/livez`, `/readyz`, `/healthz` and `/metrics`, as kube-scheduler serves them.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http::StatusCode;
use plimsoll_client::Client;
use plimsoll_serve::{Access, Reply, Request, Subject, Tls};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::Listen;
use crate::cache::Cache;
use crate::metrics::Metrics;

struct Site {
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
    access: Option<Access>,
}

/// Opens the port, and returns the work of serving it.
pub(crate) async fn open(
    listen: &Listen,
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
) -> Result<impl Future<Output = Infallible> + use<>> {
    let read = |path: &Path| std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
    let (certificate, key) = match &listen.identity {
        Some((certificate, key)) => (read(certificate)?, read(key)?),
        None => {
            let made = rcgen::generate_simple_self_signed(["localhost".into(), listen.address.ip().to_string()])?;
            (made.cert.pem(), made.signing_key.serialize_pem())
        }
    };
    let reviewer = match &listen.reviewer {
        Some(source) => Some(Client::connect(source).await?),
        None => None,
    };
    let client_ca = match (&listen.client_ca, &reviewer) {
        (Some(path), _) => Some(read(path)?),
        (None, Some(client)) => client_ca_of_cluster(client)
            .await
            .inspect_err(|error| {
                tracing::warn!(
                    "callers of /metrics need a token until the cluster's client authority can be read: {error}"
                );
            })
            .ok(),
        (None, None) => Some(String::new()),
    };
    let tls = Tls::new(&certificate, &key, client_ca.as_deref().unwrap_or_default());
    let mut tls = tls.context("cannot use the certificate and key to serve with")?;
    let listener = TcpListener::bind(listen.address).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {}; pick another with --listen", listen.address))?;
    tracing::info!("listening on https://{}", listener.local_addr()?);
    let site = Arc::new(Site { cache, metrics, access: reviewer.as_ref().map(Access::new) });
    let answer = move |request| site.clone().answer(request);
    Ok(async move {
        // A static pod starts beside the API server, and must answer its probes meanwhile.
        if let (None, Some(client)) = (client_ca, reviewer) {
            let with_client_ca = async {
                loop {
                    tokio::time::sleep(Duration::from_secs(10)).await;
                    if let Some(tls) =
                        client_ca_of_cluster(&client).await.ok().and_then(|ca| Tls::new(&certificate, &key, &ca).ok())
                    {
                        return tls;
                    }
                }
            };
            tls = tokio::select! {
                never = tls.serve(&listener, answer.clone()) => match never {},
                tls = with_client_ca => tls,
            };
        }
        tls.serve(&listener, answer).await
    })
}

async fn client_ca_of_cluster(client: &Client) -> Result<String, plimsoll_client::Error> {
    let path = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
    let config: Value = client.with_timeout(Duration::from_secs(3)).read(path).await?;
    Ok(config["data"]["client-ca-file"].as_str().unwrap_or_default().into())
}

impl Site {
    async fn answer(self: Arc<Self>, request: Request) -> Reply {
        match request.head.uri.path() {
            "/readyz" if !self.cache.lock().has_synced() => Reply::text(
                StatusCode::INTERNAL_SERVER_ERROR,
                "[-]informer-sync failed: the cluster has not been read yet\n",
            ),
            // This is answered by the thread that schedules, so it fails if that is stuck.
            "/livez" | "/healthz" | "/readyz" => Reply::text(StatusCode::OK, "ok"),
            "/metrics" => {
                if let Some(access) = &self.access
                    && let Err(refusal) = access.check(&request, &[Subject::Path("/metrics".into())]).await
                {
                    return refusal;
                }
                let backlog = self.cache.lock().dispatcher().map(|core| core.backlog()).unwrap_or_default();
                let media = "application/openmetrics-text; version=1.0.0; charset=utf-8";
                Reply { status: StatusCode::OK, media, body: self.metrics.render(backlog) }
            }
            _ => Reply::text(StatusCode::NOT_FOUND, "this serves /livez, /readyz, /healthz and /metrics\n"),
        }
    }
}
