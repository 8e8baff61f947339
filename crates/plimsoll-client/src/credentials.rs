//! The cluster's credentials, for calling one of its other servers, such as a kubelet.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use kube::client::ConfigExt;
use kube::client::middleware::AuthLayer;
use kube::config::AuthInfo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tower::{BoxError, Layer, ServiceExt};

use crate::{Client, Error};

/// The `Authorization` header of a request, as the answer to it.
type Echo = Response<Option<HeaderValue>>;

/// What differs from calling the API server.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    pub is_insecure: bool,
    pub authority: Option<PathBuf>,
    /// The files of a certificate and its key. With them no token is sent.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone)]
pub struct Credentials {
    pub tls: Arc<rustls::ClientConfig>,
    pub authorization: Option<HeaderValue>,
}

impl Client {
    /// Reads every file anew, so a later call picks up what has been rotated.
    pub async fn credentials(&self, trust: &Trust) -> Result<Credentials, Error> {
        let (mut config, server) = crate::pool::configure(&self.pool.source).await?;
        if server != self.pool.server {
            return Err(unusable("the kubeconfig now names another cluster"));
        }
        config.accept_invalid_certs = trust.is_insecure;
        if let Some(path) = &trust.authority {
            (config.root_cert, config.root_cert_file) = (Some(certificates(path)?), None);
        }
        if let Some((certificate, key)) = &trust.identity {
            let [client_certificate, client_key] = [certificate, key].map(|path| Some(path.display().to_string()));
            config.auth_info = AuthInfo { client_certificate, client_key, ..AuthInfo::default() };
        }
        // These may run a kubeconfig's plugin.
        let made = tokio::task::spawn_blocking(move || {
            Ok::<_, Error>((config.rustls_client_config().map_err(unusable)?, config.auth_layer().map_err(unusable)?))
        });
        let (tls, layer) = made.await.map_err(unusable)??;
        let authorization = match layer {
            Some(layer) => blank_request(&layer).await.map_err(unusable)?.into_body(),
            None => None,
        };
        Ok(Credentials { tls: tls.into(), authorization })
    }
}

/// kube gives a token out only by putting it on a request. Without the box, the compiler cannot see that this is `Send`.
fn blank_request(layer: &AuthLayer) -> Pin<Box<dyn Future<Output = Result<Echo, BoxError>> + Send>> {
    let echo = tower::service_fn(|request: Request<String>| {
        std::future::ready(Ok::<_, BoxError>(Response::new(request.headers().get(AUTHORIZATION).cloned())))
    });
    Box::pin(layer.layer(echo).oneshot(Request::default()))
}

fn certificates(path: &Path) -> Result<Vec<Vec<u8>>, Error> {
    let read = || CertificateDer::pem_file_iter(path)?.map(|der| Ok(der?.to_vec())).collect();
    match read() {
        Ok::<Vec<_>, rustls::pki_types::pem::Error>(all) if !all.is_empty() => Ok(all),
        Ok(_) => Err(unusable(format_args!("{} holds no certificate in PEM", path.display()))),
        Err(error) => Err(unusable(format_args!("cannot read {}: {error}", path.display()))),
    }
}

fn unusable(error: impl Display) -> Error {
    Error::Credentials(error.to_string())
}
