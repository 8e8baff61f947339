//! Each replica keeps the Secret, each caller's `caBundle` and what it serves in step.
//!
//! None leads: every write names the version that it was decided on, so of two that race one reads again. An
//! installation has only `get` and `patch` on those objects, so they are read once a period and not watched.

mod caller;
mod keyring;

use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_client::{ApiPath, Client, Error, Patch};
use plimsoll_model::Kind;
use serde_json::Value;

pub use self::caller::Caller;
use self::keyring::Keyring;
use crate::tls::Tls;

const PERIOD: Duration = Duration::from_secs(10);
/// The period after a failure, and while a caller's object is yet to come.
const SHORT_PERIOD: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// The names of the objects through which a Service's replicas share a certificate, and have it trusted.
#[derive(Clone, Debug)]
pub struct ManagedCertificate {
    /// The Service that the certificate is for, in the client's namespace.
    pub service: String,
    /// The Secret that holds the certificate and its key, in the client's namespace. It must exist.
    pub secret: String,
    /// The objects whose `caBundle` is kept up to date, for as long as they point at the Service.
    pub callers: Vec<Caller>,
}

/// Gives `tls` the shared certificate, and returns the work of keeping it fresh and trusted.
pub async fn keep_certificate(
    client: &Client,
    tls: &Tls,
    names: ManagedCertificate,
) -> impl Future<Output = Infallible> + use<> {
    let mut keeper =
        Keeper { client: client.with_timeout(REQUEST_TIMEOUT), tls: tls.clone(), names, logged_failure: None };
    let mut wait = keeper.refresh().await;
    async move {
        loop {
            tokio::time::sleep(wait).await;
            wait = keeper.refresh().await;
        }
    }
}

/// The step of a refresh that failed.
#[derive(Debug, thiserror::Error)]
enum RefreshError {
    #[error("cannot read the {0}: {1}")]
    ReadCaller(Kind, Error),
    #[error("cannot read the serving certificate: {0}")]
    ReadSecret(Error),
    #[error("cannot save a new certificate: {0}")]
    WriteSecret(Error),
    #[error("cannot set the {0}'s caBundle: {1}")]
    WriteCaBundle(Kind, Error),
    #[error("{0:#}")]
    Certificate(#[from] anyhow::Error),
}

impl RefreshError {
    /// Says whether another replica wrote first, so that reading again will show what it wrote.
    fn is_lost_race(&self) -> bool {
        matches!(self, Self::WriteSecret(error) | Self::WriteCaBundle(_, error) if error.is_conflict())
    }
}

/// Whether the cluster has the object of every caller.
enum Registration {
    Present,
    Missing,
}

struct Keeper {
    client: Client,
    tls: Tls,
    names: ManagedCertificate,
    /// The message of the failure that has been logged and still lasts.
    logged_failure: Option<String>,
}

impl Keeper {
    /// Brings everything into step, and returns how long to wait before doing so again.
    async fn refresh(&mut self) -> Duration {
        let mut outcome = self.try_refresh().await;
        if outcome.as_ref().is_err_and(RefreshError::is_lost_race) {
            outcome = self.try_refresh().await;
        }
        let failure = outcome.as_ref().err().filter(|error| !error.is_lost_race()).map(ToString::to_string);
        if let Some(message) = &failure
            && failure != self.logged_failure
        {
            tracing::warn!("{message}; the old certificate is kept, and installing again restores what is missing");
        }
        self.logged_failure = failure;
        match outcome {
            Ok(Registration::Present) => PERIOD,
            Ok(Registration::Missing) | Err(_) => SHORT_PERIOD,
        }
    }

    async fn try_refresh(&self) -> Result<Registration, RefreshError> {
        // They are read before the Secret, so that a bundle is never replaced by one from an older Secret.
        let mut callers: Vec<(Caller, Value)> = Vec::new();
        for &caller in &self.names.callers {
            match self.client.read(&caller.path()).await {
                Ok(object) => callers.push((caller, object)),
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(RefreshError::ReadCaller(caller.kind(), error)),
            }
        }
        let keyring = self.current_keyring(&callers).await?;
        self.tls.set_certificate(&keyring.current.certificate, &keyring.current.key)?;
        for (caller, object) in callers.iter().filter(|caller| self.lacks_bundle(caller, &keyring)) {
            let patched =
                self.patch_unless_changed(&caller.path(), object, caller.patch(object, keyring.ca_bundle())).await;
            patched.map_err(|error| RefreshError::WriteCaBundle(caller.kind(), error))?;
        }
        Ok(if callers.len() < self.names.callers.len() { Registration::Missing } else { Registration::Present })
    }

    /// Returns the Secret's keyring, after rotating it if that is due, or making one if it has none.
    async fn current_keyring(&self, callers: &[(Caller, Value)]) -> Result<Keyring, RefreshError> {
        let namespace = self.client.namespace();
        let path = ApiPath::collection(Kind::Secret, namespace).join(&self.names.secret);
        let secret: Value = self.client.read(&path).await.map_err(RefreshError::ReadSecret)?;

        let now = Timestamp::now();
        let host = format!("{}.{namespace}.svc", self.names.service);
        let new = match Keyring::from_secret(&secret, now) {
            // The next certificate is served only once the API server has been told to trust it.
            Some(old) if old.is_due(now) && !callers.iter().any(|caller| self.lacks_bundle(caller, &old)) => {
                old.rotated(&host, now)?
            }
            Some(old) => return Ok(old),
            None => Keyring::new(&host, now)?,
        };
        self.patch_unless_changed(&path, &secret, new.to_secret_patch()).await.map_err(RefreshError::WriteSecret)?;
        tracing::info!("there is a new serving certificate in the Secret {namespace}/{}", self.names.secret);
        Ok(new)
    }

    /// Says whether a caller's object points at our Service, and does not have this keyring's bundle.
    fn lacks_bundle(&self, (caller, object): &(Caller, Value), keyring: &Keyring) -> bool {
        let config = caller.client_config(object);
        let is_ours = config["service"]["namespace"] == self.client.namespace()
            && config["service"]["name"] == self.names.service;
        is_ours && config["caBundle"] != keyring.ca_bundle()
    }

    async fn patch_unless_changed(&self, path: &ApiPath, old: &Value, mut patch: Value) -> Result<(), Error> {
        patch["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
        let path = path.clone().query("fieldManager", format!("{}-certificate", self.names.service));
        self.client.patch(&path, Patch::Merge, &patch).await?;
        Ok(())
    }
}
