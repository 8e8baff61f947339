//! What a caller's certificate makes it: a user, the API server's front proxy, which speaks for users, or nobody.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use http::{HeaderMap, HeaderValue};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

use crate::access::User;

/// A certificate may expire while its connection lasts.
const RECHECK: Duration = Duration::from_secs(60);

/// The data of the ConfigMap `extension-apiserver-authentication`.
pub(crate) type Published = BTreeMap<String, String>;

pub(crate) struct Authorities {
    users: Option<Arc<dyn ClientCertVerifier>>,
    proxies: Option<Arc<dyn ClientCertVerifier>>,
    /// Empty for any name.
    proxy_names: Vec<String>,
    username_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl Authorities {
    /// Only the front proxy's settings are taken from `published`.
    pub(crate) fn new(client_ca: &str, published: &Published) -> Result<Self> {
        let text = |key: &str| published.get(&format!("requestheader-{key}")).map_or("", String::as_str);
        let list = |key| match text(key) {
            "" => Ok(Vec::new()),
            json => serde_json::from_str(json)
                .map(Option::unwrap_or_default)
                .with_context(|| format!("requestheader-{key} is not a list")),
        };
        Ok(Self {
            users: verifier(client_ca).context("cannot use the clients' authority")?,
            proxies: verifier(text("client-ca-file")).context("cannot use the front proxy's authority")?,
            proxy_names: list("allowed-names")?,
            username_headers: list("username-headers")?,
            uid_headers: list("uid-headers")?,
            group_headers: list("group-headers")?,
            extra_prefixes: list("extra-headers-prefix")?,
        })
    }

    fn standing(&self, chain: &[CertificateDer<'_>]) -> Option<Standing> {
        let (own, rest) = chain.split_first()?;
        let [is_user, is_proxy] = [&self.users, &self.proxies]
            .map(|it| it.as_ref().is_some_and(|it| it.verify_client_cert(own, rest, UnixTime::now()).is_ok()));
        let (username, groups) = (is_user || is_proxy).then(|| crate::subject::read(own))??;
        Some(Standing {
            is_proxy: is_proxy && (self.proxy_names.is_empty() || self.proxy_names.contains(&username)),
            user: is_user.then(|| authenticated(User { username, groups, ..User::default() })),
        })
    }

    fn user_in(&self, headers: &HeaderMap) -> Option<Arc<User>> {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let all = |names: &[String]| -> Vec<_> {
            names.iter().flat_map(|name| headers.get_all(name)).filter(|it| !it.is_empty()).map(text).collect()
        };
        let mut user = User {
            username: all(&self.username_headers).into_iter().next()?,
            uid: all(&self.uid_headers).into_iter().next().unwrap_or_default(),
            groups: all(&self.group_headers),
            extra: BTreeMap::new(),
        };
        for prefix in self.extra_prefixes.iter().map(|prefix| prefix.to_ascii_lowercase()) {
            for (key, value) in headers.iter().filter_map(|(name, it)| Some((name.as_str().strip_prefix(&prefix)?, it)))
            {
                let key = percent_encoding::percent_decode_str(key).decode_utf8_lossy();
                user.extra.entry(key.into()).or_default().push(text(value));
            }
        }
        Some(authenticated(user))
    }
}

fn verifier(pem: &str) -> Result<Option<Arc<dyn ClientCertVerifier>>> {
    if pem.is_empty() {
        return Ok(None);
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()?);
    Ok(Some(WebPkiClientVerifier::builder_with_provider(roots.into(), plimsoll_client::install_crypto()).build()?))
}

/// The API server's own calls come with no group, and count on this one.
fn authenticated(mut user: User) -> Arc<User> {
    let is_settled = |group: &String| matches!(group.as_str(), "system:authenticated" | "system:unauthenticated");
    if user.username != "system:anonymous" && !user.groups.iter().any(is_settled) {
        user.groups.push("system:authenticated".into());
    }
    user.into()
}

#[derive(Default)]
struct Standing {
    is_proxy: bool,
    user: Option<Arc<User>>,
}

/// The other end of a connection.
pub(crate) struct Peer {
    chain: Vec<CertificateDer<'static>>,
    /// With by whom and when it was judged.
    standing: Mutex<Option<(Standing, Arc<Authorities>, Instant)>>,
}

impl Peer {
    pub(crate) fn new(chain: &[CertificateDer<'static>]) -> Self {
        Self { chain: chain.into(), standing: Mutex::default() }
    }

    pub(crate) fn user(&self, authorities: &Arc<Authorities>, headers: &HeaderMap) -> Option<Arc<User>> {
        let mut known = self.standing.lock().unwrap_or_else(PoisonError::into_inner);
        known.take_if(|(_, judge, at)| !Arc::ptr_eq(judge, authorities) || at.elapsed() > RECHECK);
        let (standing, ..) = known.get_or_insert_with(|| {
            (authorities.standing(&self.chain).unwrap_or_default(), authorities.clone(), Instant::now())
        });
        standing.is_proxy.then(|| authorities.user_in(headers)).flatten().or_else(|| standing.user.clone())
    }
}
