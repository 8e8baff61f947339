//! The process's port: `/livez`, `/readyz`, `/healthz` and `/metrics` as kube-scheduler serves them, and the parts'
//! paths.
//!
//! Upstream: `cmd/kube-scheduler/app/server.go`.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result};
use http::StatusCode;
use plimsoll_client::Client;
use plimsoll_model::installed;
use plimsoll_serve::{Access, Attributes, Caller, ManagedCertificate, Reply, Request, Tls, keep_certificate};
use prometheus_client::registry::Registry;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

use crate::driver::PartDriver;
use crate::settings::ServerSettings;

/// How many connections may wait to be accepted.
const BACKLOG: i32 = 1024;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Opens the port, and starts the tasks that serve it and keep its certificates fresh.
///
/// It returns a future to await once the process is asked to end, which lasts for as long as the port must stay open.
pub(crate) async fn start(
    settings: &ServerSettings,
    parts: Vec<Arc<dyn PartDriver>>,
    registry: Registry,
) -> Result<impl Future<Output = ()> + use<>> {
    let tls = first_certificate(settings)?;
    let client = Client::connect(&settings.auth_source).await?;
    let callers: Vec<Caller> = parts.iter().filter_map(|part| part.caller()).collect();
    let is_aggregated = callers.iter().any(|caller| matches!(caller, Caller::ApiService(_)));
    if settings.guards_metrics || is_aggregated {
        tokio::spawn(tls.follow_authorities(&client, settings.client_ca.clone(), is_aggregated).await?);
    }
    if let Some(files) = &settings.certificate {
        tokio::spawn(tls.clone().follow_files(files.clone()));
    }
    if let Some(service) = settings.certificate_service.clone() {
        let names = ManagedCertificate { secret: installed::tls_secret(&service), service, callers };
        tokio::spawn(keep_certificate(&client, &tls, names).await);
    }

    let address = settings.address;
    let listener =
        listen(address).with_context(|| format!("cannot listen on {address}; pick another with --listen"))?;
    tracing::info!("listening on https://{}", listener.local_addr()?);
    let router =
        Arc::new(Router { parts, registry, access: Access::new(&client), guards_metrics: settings.guards_metrics });
    let server = tls.clone();
    tokio::spawn(async move { server.serve(&listener, move |request| router.clone().answer(request)).await });

    let delay = settings.shutdown_delay;
    Ok(async move {
        // Callers are sent here until each has learnt that this replica has left its Service.
        tls.stop_keep_alive();
        tokio::time::sleep(delay).await;
    })
}

/// Opens a port. The address `::` stands for every address of both families, as in Go, on a host with no IPv6 too.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let open = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        // A port is otherwise taken for a minute after the last process that had it. On Windows this would share it.
        socket.set_reuse_address(cfg!(unix))?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        TcpListener::from_std(socket.into())
    };
    match open(address) {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => open((Ipv4Addr::UNSPECIFIED, address.port()).into()),
        opened => opened,
    }
}

fn first_certificate(settings: &ServerSettings) -> Result<Tls> {
    if let Some(files) = &settings.certificate {
        return Tls::from_files(files);
    }
    let made = rcgen::generate_simple_self_signed(["localhost".into(), settings.address.ip().to_string()])?;
    Tls::new(&made.cert.pem(), &made.signing_key.serialize_pem(), "")
}

struct Router {
    parts: Vec<Arc<dyn PartDriver>>,
    registry: Registry,
    access: Access,
    guards_metrics: bool,
}

impl Router {
    async fn answer(self: Arc<Self>, request: Request) -> Reply {
        for part in &self.parts {
            if let Some(reply) = part.answer(&request, &self.access).await {
                return reply;
            }
        }
        match request.head.uri.path() {
            // This is answered by the thread that schedules, so it fails if that is stuck.
            "/livez" | "/healthz" => Reply::text(StatusCode::OK, "ok"),
            "/readyz" => self.readiness(),
            "/metrics" => self.guarded(&request, || self.metrics()).await,
            "/shadow" => self.guarded(&request, || self.summary()).await,
            _ => Reply::text(StatusCode::NOT_FOUND, "this serves /livez, /readyz, /healthz and /metrics\n"),
        }
    }

    fn readiness(&self) -> Reply {
        match self.parts.iter().filter_map(|part| part.readiness().err()).min() {
            Some(reason) => Reply::text(StatusCode::INTERNAL_SERVER_ERROR, format!("{reason}\n")),
            None => Reply::text(StatusCode::OK, "ok"),
        }
    }

    /// Gives one of the pages about the process itself, which are all open to those who may read `/metrics`.
    async fn guarded(&self, request: &Request, page: impl FnOnce() -> Reply) -> Reply {
        if self.guards_metrics
            && let Err(refusal) = self.access.check(request, &[Attributes::Path("/metrics".into())]).await
        {
            return refusal;
        }
        page()
    }

    fn summary(&self) -> Reply {
        match self.parts.iter().find_map(|part| part.shadow_summary()) {
            Some(summary) => Reply { status: StatusCode::OK, media: "application/json", body: format!("{summary}\n") },
            None => Reply::text(StatusCode::NOT_FOUND, "only `run --shadow` serves this\n"),
        }
    }

    fn metrics(&self) -> Reply {
        for part in &self.parts {
            part.refresh_metrics();
        }
        let mut body = String::new();
        // Writing to a string cannot fail.
        _ = prometheus_client::encoding::text::encode(&mut body, &self.registry);
        Reply { status: StatusCode::OK, media: OPEN_METRICS, body }
    }
}
