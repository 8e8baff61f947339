//! JSON calls to a web service that is not the API server, such as a scheduler's extender.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use plimsoll_model::ExtenderTls;
use serde::Serialize;
use serde_json::json;

use crate::error::Error;
use crate::pool::config_error;

/// An answer may repeat every node of a large cluster.
const MAX_ANSWER_BYTES: usize = 256 << 20;

/// A client of one service. It sends no credentials but its own certificate, and uses no proxy.
pub struct Webhook {
    client: kube::Client,
    url: String,
    timeout: Duration,
}

/// A call that has failed. Displayed, it is kube-scheduler's text.
#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    /// There was no answer, or not a whole one.
    #[error("Post \"{url}\": {source}")]
    NoAnswer {
        /// The address that was called.
        url: String,
        /// What happened.
        source: Error,
    },
    /// The answer's status is not 200.
    #[error("failed {verb} with extender at URL {url}, code {code}")]
    Status {
        /// The last part of the address.
        verb: String,
        /// The address that was called.
        url: String,
        /// The HTTP status.
        code: u16,
    },
}

impl Webhook {
    /// Reads the certificates. No connection is made until the first call.
    pub async fn new(url: &str, tls: &ExtenderTls, timeout: Duration) -> Result<Self, Error> {
        let url = url.trim_end_matches('/');
        let cluster = json!({
            "server": url,
            "insecure-skip-tls-verify": tls.insecure,
            "tls-server-name": tls.server_name,
            "certificate-authority": tls.authority.file,
            "certificate-authority-data": tls.authority.data,
        });
        let user = json!({
            "client-certificate": tls.certificate.file,
            "client-certificate-data": tls.certificate.data,
            "client-key": tls.key.file,
            "client-key-data": tls.key.data,
        });
        let kubeconfig = serde_json::from_value(json!({
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": cluster}],
            "users": [{"name": "only", "user": user}],
        }))?;
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.map_err(config_error)?;
        config.proxy_url = None;
        config.default_retry = false;
        Ok(Self { client: kube::Client::try_from(config).map_err(config_error)?, url: url.into(), timeout })
    }

    /// Posts to the verb's address, once, and returns the answer.
    pub async fn call(&self, verb: &str, body: &impl Serialize) -> Result<serde_json::Value, WebhookError> {
        let url = format!("{}/{verb}", self.url);
        let answer = tokio::time::timeout(self.timeout, self.post(verb, body)).await;
        match answer.unwrap_or(Err(Error::TimedOut(self.timeout))) {
            Ok((StatusCode::OK, body)) => {
                serde_json::from_slice(&body).map_err(|error| WebhookError::NoAnswer { url, source: error.into() })
            }
            Ok((status, _)) => Err(WebhookError::Status { verb: verb.into(), url, code: status.as_u16() }),
            Err(source) => Err(WebhookError::NoAnswer { url, source }),
        }
    }

    async fn post(&self, verb: &str, body: &impl Serialize) -> Result<(StatusCode, Bytes), Error> {
        let request = Request::post(format!("/{verb}")).header(CONTENT_TYPE, "application/json");
        let request = request.body(Body::from(serde_json::to_vec(body)?)).map_err(config_error)?;
        let (head, body) = self.client.send(request).await.map_err(|error| Error::transport(&error))?.into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(|error| Error::transport(&*error))?;
        Ok((head.status, body.to_bytes()))
    }
}
