//! Accepts connections on a port, up to a bound, and passes each request to a handler.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Response};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

use crate::authorities::Peer;
use crate::message::{Reply, Request};
use crate::tls::Tls;

/// The most that one port has open.
const MAX_CONNECTIONS: usize = 256;
const MAX_HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// It is longer than a scraper waits between two scrapes.
const MAX_IDLE_TIME: Duration = Duration::from_secs(90);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// Accepting fails when the process is out of files, which does not pass at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

struct OpenConnection {
    task: AbortHandle,
    /// Whether its certificate has named someone.
    is_authenticated: Arc<AtomicBool>,
}

impl Tls {
    /// Serves HTTPS on a port for ever, replying to each request with what `answer` gives.
    ///
    /// Dropping the future closes every connection.
    pub async fn serve<F>(
        &self,
        listener: &TcpListener,
        answer: impl Fn(Request) -> F + Clone + Send + 'static,
    ) -> Infallible
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let mut tasks = JoinSet::new();
        // The oldest is first.
        let mut open = Vec::new();
        loop {
            let accepted = tokio::select! {
                Some(_) = tasks.join_next() => continue,
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok((stream, _)) => {
                    make_room(&mut open);
                    let is_authenticated = Arc::new(AtomicBool::new(false));
                    let task =
                        tasks.spawn(self.clone().serve_connection(stream, answer.clone(), is_authenticated.clone()));
                    open.push(OpenConnection { task, is_authenticated });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }

    /// From now on each reply closes its connection, so that callers connect again and reach another replica.
    pub fn stop_keep_alive(&self) {
        self.keeps_alive.store(false, Relaxed);
    }

    async fn serve_connection<F: Future<Output = Reply>>(
        self,
        stream: TcpStream,
        answer: impl Fn(Request) -> F,
        is_authenticated: Arc<AtomicBool>,
    ) {
        _ = stream.set_nodelay(true);
        let Ok(Ok(stream)) = tokio::time::timeout(MAX_HANDSHAKE_TIME, self.acceptor.accept(stream)).await else {
            return;
        };
        let (_, session) = stream.get_ref();
        let peer = Peer::new(session.peer_certificates().unwrap_or_default());
        let service = hyper::service::service_fn(move |request: http::Request<_>| {
            let (head, body) = request.into_parts();
            let user = peer.user(&self.authorities(), &head.headers);
            is_authenticated.fetch_or(user.is_some(), Relaxed);
            let reply = answer(Request { user, head, body: Some(body).into() });
            let keeps_alive = self.keeps_alive.load(Relaxed);
            async move { Ok::<_, Infallible>(to_response(reply.await, keeps_alive)) }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(MAX_IDLE_TIME).max_buf_size(MAX_HEAD_BYTES);
        if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
            tracing::debug!("a connection ended: {error}");
        }
    }
}

fn to_response(reply: Reply, keeps_alive: bool) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(Bytes::from(reply.body)));
    *response.status_mut() = reply.status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(reply.media));
    if !keeps_alive {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Closes a connection if they are at their bound: the oldest that is not authenticated, or else the oldest of all.
///
/// So whoever holds every connection open cannot lock out the API server or a probe.
fn make_room(open: &mut Vec<OpenConnection>) {
    open.retain(|connection| !connection.task.is_finished());
    if open.len() >= MAX_CONNECTIONS {
        let oldest_anonymous = open.iter().position(|connection| !connection.is_authenticated.load(Relaxed));
        open.remove(oldest_anonymous.unwrap_or(0)).task.abort();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn at_the_limit_the_oldest_anonymous_connection_is_closed() {
        let connection = |number| OpenConnection {
            task: tokio::spawn(std::future::pending::<()>()).abort_handle(),
            is_authenticated: Arc::new(AtomicBool::new(number < 2)),
        };
        let mut open: Vec<_> = (0..MAX_CONNECTIONS).map(connection).collect();
        let third = open[2].task.id();
        make_room(&mut open);
        make_room(&mut open);
        assert_eq!(open.len(), MAX_CONNECTIONS - 1);
        assert!(open.iter().all(|connection| connection.task.id() != third));
    }
}
