//! What a server's handler is given, and what it gives back.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::AUTHORIZATION;
use http::request::Parts;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;

use crate::user::User;

const MAX_BODY_TIME: Duration = Duration::from_secs(10);

/// A request, whose body is read only if it is asked for. Nothing has been checked of it: pass it to [`Access::check`](crate::Access::check).
pub struct Request {
    /// The request's method, URL and headers.
    pub head: Parts,
    /// Whom the connection's certificate names, or the front proxy speaks for.
    pub(crate) user: Option<Arc<User>>,
    pub(crate) body: Mutex<Option<Incoming>>,
}

impl Request {
    /// Reads the body, once. Returns `None` if it is longer than `max_bytes`, or does not come in time.
    pub async fn body(&self, max_bytes: usize) -> Option<Bytes> {
        let body = self.body.lock().ok()?.take()?;
        let whole = tokio::time::timeout(MAX_BODY_TIME, Limited::new(body, max_bytes).collect()).await;
        Some(whole.ok()?.ok()?.to_bytes())
    }

    pub(crate) fn bearer_token(&self) -> Option<&str> {
        let header = self.head.headers.get(AUTHORIZATION)?.to_str().ok()?;
        let (scheme, token) = header.split_once(' ')?;
        let token = token.trim();
        (scheme.eq_ignore_ascii_case("bearer") && !token.is_empty()).then_some(token)
    }
}

/// A whole response.
pub struct Reply {
    /// The response's status code.
    pub status: StatusCode,
    /// The media type of the body, which is sent as `Content-Type`.
    pub media: &'static str,
    /// The response's body.
    pub body: String,
}

impl Reply {
    /// Makes a reply in plain text.
    pub fn text(status: StatusCode, body: impl Into<String>) -> Self {
        Self { status, media: "text/plain; charset=utf-8", body: body.into() }
    }
}
