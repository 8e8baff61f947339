use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::access::User;

/// For each port.
const MAX_CONNECTIONS: usize = 256;
const MAX_HANDSHAKE: Duration = Duration::from_secs(10);
/// Longer than a scraper waits between scrapes.
const MAX_IDLE: Duration = Duration::from_secs(90);

pub struct Request {
    pub head: Parts,
    /// Whom the connection's verified certificate names.
    pub(crate) user: Option<Arc<User>>,
}

pub struct Reply {
    pub status: StatusCode,
    pub media: &'static str,
    pub body: String,
}

impl Reply {
    pub fn text(status: StatusCode, body: impl Into<String>) -> Self {
        Self { status, media: "text/plain; charset=utf-8", body: body.into() }
    }
}

/// A server's identity, which many ports can share.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    /// All in PEM. Callers may show a certificate from `client_ca`, which may be empty.
    pub fn new(certificate: &str, key: &str, client_ca: &str) -> Result<Self> {
        let provider = plimsoll_client::install_crypto();
        let certificates = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
        let verifier = if client_ca.is_empty() {
            WebPkiClientVerifier::no_client_auth()
        } else {
            let mut roots = rustls::RootCertStore::empty();
            roots.add_parsable_certificates(certificates(client_ca)?);
            // A caller without a certificate may have a token.
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).allow_unauthenticated();
            verifier.build().context("cannot use the clients' authority")?
        };
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).context("the key is not in PEM")?;
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier);
        Ok(Self(Arc::new(config.with_single_cert(certificates(certificate)?, key)?).into()))
    }

    /// Dropping this closes every connection.
    pub async fn serve<F>(
        &self,
        listener: &TcpListener,
        answer: impl Fn(Request) -> F + Clone + Send + 'static,
    ) -> Infallible
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => _ = connections.spawn(self.clone().converse(stream, answer.clone())),
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                },
            }
        }
    }

    async fn converse<F: Future<Output = Reply>>(self, stream: TcpStream, answer: impl Fn(Request) -> F) {
        _ = stream.set_nodelay(true);
        let Ok(Ok(stream)) = tokio::time::timeout(MAX_HANDSHAKE, self.0.accept(stream)).await else { return };
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let user = certificate.and_then(|der| User::of_certificate(der)).map(Arc::new);
        let service = hyper::service::service_fn(move |request: http::Request<_>| {
            let reply = answer(Request { head: request.into_parts().0, user: user.clone() });
            async move {
                let Reply { status, media, body } = reply.await;
                let mut response = Response::new(Full::new(Bytes::from(body)));
                *response.status_mut() = status;
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media));
                Ok::<_, Infallible>(response)
            }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(MAX_IDLE).max_buf_size(64 << 10);
        if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
            tracing::debug!("a connection ended: {error}");
        }
    }
}
