use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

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
        // Oldest first, each with whether its certificate names someone.
        let mut open: Vec<(AbortHandle, Arc<AtomicBool>)> = Vec::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => {
                        make_room(&mut open);
                        let is_known = Arc::new(AtomicBool::new(false));
                        let conversation = self.clone().converse(stream, answer.clone(), is_known.clone());
                        open.push((connections.spawn(conversation), is_known));
                    }
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                },
            }
        }
    }

    async fn converse<F: Future<Output = Reply>>(
        self,
        stream: TcpStream,
        answer: impl Fn(Request) -> F,
        is_known: Arc<AtomicBool>,
    ) {
        _ = stream.set_nodelay(true);
        let Ok(Ok(stream)) = tokio::time::timeout(MAX_HANDSHAKE, self.acceptor.accept(stream)).await else { return };
        let peer = Peer::new(stream.get_ref().1.peer_certificates().unwrap_or_default());
        let service = hyper::service::service_fn(move |request: http::Request<_>| {
            let head = request.into_parts().0;
            let user = peer.user(&self.authorities(), &head.headers);
            is_known.fetch_or(user.is_some(), Relaxed);
            let reply = answer(Request { user, head });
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

/// Whoever holds every connection open must not lock out the API server or a probe.
fn make_room(open: &mut Vec<(AbortHandle, Arc<AtomicBool>)>) {
    open.retain(|(task, _)| !task.is_finished());
    if open.len() >= MAX_CONNECTIONS {
        let stranger = open.iter().position(|(_, is_known)| !is_known.load(Relaxed));
        open.remove(stranger.unwrap_or(0)).0.abort();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn at_the_limit_the_oldest_stranger_is_put_out() {
        let connection =
            |i| (tokio::spawn(std::future::pending::<()>()).abort_handle(), Arc::new(AtomicBool::new(i < 2)));
        let mut open = Vec::from_iter((0..MAX_CONNECTIONS).map(connection));
        let third = open[2].0.id();
        (0..2).for_each(|_| make_room(&mut open));
        assert!(open.len() == MAX_CONNECTIONS - 1 && open.iter().all(|(task, _)| task.id() != third));
    }
}
