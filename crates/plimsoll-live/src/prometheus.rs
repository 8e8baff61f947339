//! A client of Prometheus' query API.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use plimsoll_model::Str;
use serde::Deserialize;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const INSTANT_TIMEOUT: Duration = Duration::from_secs(10);
const RANGE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: u64 = 128 << 20;

/// Parsed from an address, which may have a path and `user:password@`. Displayed, it has no password.
#[derive(Clone)]
pub struct Prometheus {
    agent: ureq::Agent,
    address: String,
    shown: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub labels: BTreeMap<Str, Str>,
    /// Seconds since the Unix epoch, each with a value that may be NaN. An instant query gives one.
    pub samples: Vec<(f64, f64)>,
}

impl Series {
    /// Empty if it has none.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", Str::as_str)
    }
}

impl FromStr for Prometheus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write a URL with no query, such as http://prometheus.monitoring:9090";
        let uri: http::Uri = text.parse().map_err(|_| FORM)?;
        let (Some(scheme @ ("http" | "https")), Some(authority), None, false) =
            (uri.scheme_str(), uri.authority(), uri.query(), text.contains('#'))
        else {
            return Err(FORM);
        };
        let host = authority.host().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let proxy = ureq::Proxy::try_from_env().filter(|_| !is_local);
        let mut config = ureq::Agent::config_builder().proxy(proxy).http_status_as_error(false).max_redirects(0);
        if scheme == "https" {
            config = config.tls_config(TlsConfig::builder().root_certs(authorities()).build());
        }
        let place = authority.as_str().rsplit('@').next().unwrap_or_default();
        Ok(Self {
            agent: config.build().into(),
            address: text.trim_end_matches('/').into(),
            shown: format!("{scheme}://{place}{}", uri.path().trim_end_matches('/')),
        })
    }
}

/// The system's, which `SSL_CERT_FILE` replaces, or else Mozilla's.
fn authorities() -> RootCerts {
    let found = rustls_native_certs::load_native_certs().certs;
    let found = Vec::from_iter(found.iter().map(|der| Certificate::from_der(der).to_owned()));
    if found.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&found) }
}

impl fmt::Display for Prometheus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl Prometheus {
    /// At the server's present time.
    pub async fn query(&self, query: &str) -> Result<Vec<Series>> {
        self.ask("query", vec![("query", query.into())], INSTANT_TIMEOUT).await
    }

    /// `start` and `end` are since the Unix epoch.
    pub async fn query_range(
        &self,
        query: &str,
        start: Duration,
        end: Duration,
        step: Duration,
    ) -> Result<Vec<Series>> {
        let times = [("start", start), ("end", end), ("step", step)].map(|(name, it)| (name, it.as_secs().to_string()));
        self.ask("query_range", [("query", query.into())].into_iter().chain(times).collect(), RANGE_TIMEOUT).await
    }

    async fn ask(&self, path: &str, pairs: Vec<(&'static str, String)>, timeout: Duration) -> Result<Vec<Series>> {
        plimsoll_client::install_crypto();
        let request = self.agent.get(format!("{}/api/v1/{path}", self.address)).query_pairs(pairs);
        let request = request.config().timeout_global(Some(timeout)).build();
        let call = move || {
            let mut response = request.call()?;
            let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
            parse(response.status(), &body)
        };
        // Not a blocking task, which the process would wait for when it is told to end.
        let (sender, reply) = tokio::sync::oneshot::channel();
        std::thread::Builder::new().spawn(move || _ = sender.send(call()))?;
        reply.await?.map_err(|error| anyhow!("cannot query Prometheus at {self}: {error:#}"))
    }
}

#[derive(Deserialize)]
struct Reply {
    data: Option<Data>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<RawSeries>,
}

#[derive(Deserialize)]
struct RawSeries {
    metric: BTreeMap<Str, Str>,
    value: Option<(f64, Str)>,
    #[serde(default)]
    values: Vec<(f64, Str)>,
}

/// A reply with warnings is a failure, since it may be partial.
fn parse(status: http::StatusCode, body: &[u8]) -> Result<Vec<Series>> {
    let reply = serde_json::from_slice::<Reply>(body).ok();
    if let Some(complaint) = reply.as_ref().and_then(|it| it.error.as_ref().or(it.warnings.first())) {
        bail!("it says \"{}\"", complaint[..complaint.floor_char_boundary(300)].escape_debug());
    }
    ensure!(status.is_success(), "it answered {status}; check --prometheus-address");
    let data =
        reply.and_then(|it| it.data).context("the answer is not a list of series; check --prometheus-address")?;
    let series = |raw: RawSeries| {
        let samples = raw.value.into_iter().chain(raw.values).map(|(at, text)| (at, text.parse().unwrap_or(f64::NAN)));
        Series { labels: raw.metric, samples: samples.collect() }
    };
    Ok(data.result.into_iter().map(series).collect())
}

#[cfg(test)]
mod tests {
    use http::StatusCode;

    use super::*;

    #[test]
    fn an_address_is_checked_and_shown_without_its_password() {
        let shown = |text: &str| text.parse::<Prometheus>().map(|it| it.to_string()).ok();
        assert_eq!(shown("http://me:secret@127.0.0.1:9090/prom/").unwrap(), "http://127.0.0.1:9090/prom");
        assert_eq!(["", "localhost:9090", "ftp://localhost", "http://localhost/?a=b"].map(shown), [const { None }; 4]);
    }

    #[test]
    fn vectors_and_matrices_are_read() {
        let body = br#"{"status":"success","data":{"result":[
            {"metric":{"instance":"a"},"value":[1.5,"0.25"]}, {"metric":{},"values":[[1,"2"],[2,"+Inf"]]}]}}"#;
        let series = parse(StatusCode::OK, body).unwrap();
        assert_eq!((series[0].label("instance"), &series[0].samples[..]), ("a", &[(1.5, 0.25)][..]));
        assert_eq!(
            (series[1].label("instance"), &series[1].samples[..]),
            ("", &[(1.0, 2.0), (2.0, f64::INFINITY)][..])
        );
    }

    #[test]
    fn anything_else_says_what_is_wrong() {
        let error = |status, body: &str| parse(status, body.as_bytes()).unwrap_err().to_string();
        assert_eq!(error(StatusCode::BAD_REQUEST, r#"{"error":"bad\nquery"}"#), r#"it says "bad\nquery""#);
        assert!(error(StatusCode::OK, r#"{"data":{"result":[]},"warnings":["partial"]}"#).contains("partial"));
        assert!(error(StatusCode::NOT_FOUND, "404 page not found").contains("404 Not Found"));
        assert!(error(StatusCode::OK, "<html>").contains("not a list of series"));
    }
}
