use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::Tls;
use crate::access::User;
use crate::authorities::Peer;

/// For each port.
const MAX_CONNECTIONS: usize = 256;
const MAX_HANDSHAKE: Duration = Duration::from_secs(10);
/// Longer than a scraper waits between scrapes.
const MAX_IDLE: Duration = Duration::from_secs(90);

pub struct Request {
    pub head: Parts,
    /// Whom the connection's certificate names, or the front proxy speaks for.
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

impl Tls {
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
        let Ok(Ok(stream)) = tokio::time::timeout(MAX_HANDSHAKE, self.acceptor.accept(stream)).await else { return };
        let peer = Peer::new(stream.get_ref().1.peer_certificates().unwrap_or_default());
        let service = hyper::service::service_fn(move |request: http::Request<_>| {
            let head = request.into_parts().0;
            let reply = answer(Request { user: peer.user(&self.authorities(), &head.headers), head });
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
