//! A node's HTTPS port.

use std::convert::Infallible;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use http::StatusCode;
use plimsoll_client::Client;
use plimsoll_model::Str;
use plimsoll_serve::{Access, Reply, Request, Subject, Tls};
use tokio::net::TcpListener;

use super::usage::Meter;
use super::{Settings, exposition};

/// What all the nodes' ports share.
pub(super) struct Server {
    tls: Tls,
    access: Access,
    pub(super) sampled_at: AtomicI64,
}

#[derive(Clone)]
pub(super) struct Site {
    pub(super) server: Arc<Server>,
    pub(super) node: Str,
    pub(super) meter: Arc<Mutex<Meter>>,
}

impl Server {
    pub(super) fn new(client: &Client, settings: &Settings) -> Result<Self> {
        let tls = Tls::new(&settings.serving.certificate, &settings.serving.key, &settings.client_ca)?;
        Ok(Self { tls, access: Access::new(client), sampled_at: AtomicI64::new(0) })
    }
}

impl Site {
    /// Dropping this closes the port and every connection to it.
    pub(super) async fn serve(&self, listener: TcpListener) -> Infallible {
        let site = self.clone();
        self.server.tls.serve(&listener, move |request| site.clone().answer(request)).await
    }

    async fn answer(self, request: Request) -> Reply {
        let path = request.head.uri.path();
        let root = path.split('/').nth(1).unwrap_or_default();
        let subresources: &[_] = match root {
            "metrics" => &["metrics"],
            "stats" => &["stats"],
            "healthz" => &["healthz", "proxy"],
            _ => &["proxy"],
        };
        // A scraper may read every node, and then one answer does for them all.
        let on_nodes = |subresource| ["", &self.node].map(|name| Subject::Node { subresource, name: name.into() });
        let subjects: Vec<_> = subresources.iter().copied().flat_map(on_nodes).collect();
        if let Err(refusal) = self.server.access.check(&request, &subjects).await {
            return refusal;
        }
        match (path, root) {
            ("/metrics/resource", _) => {
                let meter = self.meter.lock().unwrap_or_else(PoisonError::into_inner);
                let body = exposition::render(&meter, self.server.sampled_at.load(Ordering::Relaxed));
                Reply { status: StatusCode::OK, media: "text/plain; version=0.0.4; charset=utf-8", body }
            }
            ("/healthz", _) => Reply::text(StatusCode::OK, "ok"),
            // With this code the API server passes the text on to kubectl.
            (_, "containerLogs" | "exec" | "attach" | "portForward" | "run" | "logs") => Reply::text(
                StatusCode::BAD_REQUEST,
                format!("{} is a virtual node, where no container runs; use `plimsoll lab up --real`", self.node),
            ),
            _ => Reply::text(StatusCode::NOT_FOUND, "a virtual node serves only /metrics/resource and /healthz"),
        }
    }
}
