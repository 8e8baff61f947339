//! A node's HTTPS port.

use std::convert::Infallible;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use plimsoll_client::{Client, Error};
use plimsoll_model::Str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::access::{Access, Question, User};
use super::usage::Meter;
use super::{Settings, exposition};

/// For each node.
const MAX_CONNECTIONS: usize = 64;
const MAX_HANDSHAKE: Duration = Duration::from_secs(10);
/// Longer than a scraper waits between scrapes.
const MAX_IDLE: Duration = Duration::from_secs(90);

/// What all the nodes' ports share.
pub(super) struct Server {
    tls: TlsAcceptor,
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
        let certificates = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
        #[allow(deprecated, reason = "its successor, aws-lc, adds minutes of C to every build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&settings.client_ca)?);
        // A caller without a certificate may have a token.
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let verifier = verifier.allow_unauthenticated().build().context("cannot use the clients' authority")?;
        let key = PrivateKeyDer::from_pem_slice(settings.serving.key.as_bytes())?;
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates(&settings.serving.certificate)?, key)?;
        Ok(Self { tls: Arc::new(config).into(), access: Access::new(client), sampled_at: AtomicI64::new(0) })
    }
}

impl Site {
    /// Dropping this closes the port and every connection to it.
    pub(super) async fn serve(&self, listener: TcpListener) -> Infallible {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => _ = connections.spawn(self.clone().converse(stream)),
                    Err(error) => {
                        tracing::warn!("node {} cannot accept a connection: {error}", self.node);
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                },
            }
        }
    }

    async fn converse(self, stream: TcpStream) {
        _ = stream.set_nodelay(true);
        let Ok(Ok(stream)) = tokio::time::timeout(MAX_HANDSHAKE, self.server.tls.accept(stream)).await else { return };
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let user = certificate.and_then(|der| User::of_certificate(der)).map(Arc::new);
        let service = hyper::service::service_fn(|request: Request<_>| {
            let (site, user, (head, _)) = (self.clone(), user.clone(), request.into_parts());
            async move {
                let (status, text) = site.answer(&head, user).await.unwrap_or_else(|error| {
                    (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot check the caller's rights: {error}"))
                });
                let mut response = Response::new(Full::new(Bytes::from(text)));
                *response.status_mut() = status;
                let media = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
                response.headers_mut().insert(CONTENT_TYPE, media);
                Ok::<_, Infallible>(response)
            }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(MAX_IDLE).max_buf_size(64 << 10);
        if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
            tracing::debug!("a connection to node {} ended: {error}", self.node);
        }
    }

    async fn answer(&self, request: &Parts, user: Option<Arc<User>>) -> Result<(StatusCode, String), Error> {
        let access = &self.server.access;
        let user = match (user, bearer_token(request)) {
            (None, Some(token)) => access.user_of(token).await?,
            (user, _) => user,
        };
        let Some(user) = user else { return Ok((StatusCode::UNAUTHORIZED, "Unauthorized".into())) };
        let path = request.uri.path();
        let root = path.split('/').nth(1).unwrap_or_default();
        let verb = if matches!(request.method, Method::GET | Method::HEAD) { "get" } else { "create" };
        let subresource = ["metrics", "stats", "healthz"].into_iter().find(|it| *it == root).unwrap_or("proxy");
        let question = Question { user, verb, subresource, node: self.node.clone() };
        let is_allowed = access.allows(&question).await?
            || (root == "healthz" && access.allows(&Question { subresource: "proxy", ..question.clone() }).await?);
        if !is_allowed {
            let user = &question.user.username;
            let text = format!("Forbidden (user={user}, verb={verb}, resource=nodes, subresource(s)=[{subresource}])");
            return Ok((StatusCode::FORBIDDEN, text));
        }
        Ok(match (path, root) {
            ("/metrics/resource", _) => {
                let meter = self.meter.lock().unwrap_or_else(PoisonError::into_inner);
                (StatusCode::OK, exposition::render(&meter, self.server.sampled_at.load(Ordering::Relaxed)))
            }
            ("/healthz", _) => (StatusCode::OK, "ok".into()),
            // With this code the API server passes the text on to kubectl.
            (_, "containerLogs" | "exec" | "attach" | "portForward" | "run" | "logs") => (
                StatusCode::BAD_REQUEST,
                format!("{} is a virtual node, where no container runs; use `plimsoll lab up --real`", self.node),
            ),
            _ => (StatusCode::NOT_FOUND, "a virtual node serves only /metrics/resource and /healthz".into()),
        })
    }
}

fn bearer_token(request: &Parts) -> Option<&str> {
    let (scheme, token) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}
