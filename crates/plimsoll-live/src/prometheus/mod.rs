//! A client of Prometheus' query API.

mod access;
mod sizes;
mod workload;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use http::StatusCode;
use plimsoll_model::Str;
use serde::Deserialize;
use ureq::RequestBuilder;
use ureq::typestate::WithoutBody;

pub use access::{AddressError, PrometheusAccess, PrometheusAddress, PrometheusCredentials};
pub(crate) use workload::{Failures, Workload};

const INSTANT_TIMEOUT: Duration = Duration::from_secs(10);
const RANGE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: u64 = 128 << 20;
const MAX_QUOTED_BYTES: usize = 300;

/// A Prometheus server. It is displayed as its address.
#[derive(Clone)]
pub struct Prometheus {
    agent: ureq::Agent,
    address: PrometheusAddress,
    access: PrometheusAccess,
}

/// A query that failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot query Prometheus at {url}: {failure}")]
pub(crate) struct QueryError {
    url: String,
    failure: Failure,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Transport(#[from] ureq::Error),
    /// The thread that makes the request could not be started, or has panicked.
    #[error(transparent)]
    Thread(#[from] std::io::Error),
    #[error("{0:#}")]
    Credentials(anyhow::Error),
    /// Prometheus gave an error, or a warning that the result may be partial.
    #[error("it says \"{}\"", .0.escape_debug())]
    Complaint(String),
    #[error("it answered {0}; check --prometheus-address, and the credentials")]
    Status(StatusCode),
    #[error("the answer is not a list of series; check --prometheus-address")]
    NotSeries,
}

/// One series in the result of a query.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Series {
    pub(crate) labels: BTreeMap<Str, Str>,
    /// An instant query gives one.
    pub(crate) points: Vec<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Point {
    /// Seconds since the Unix epoch.
    pub(crate) time: f64,
    /// It may be NaN or infinite.
    pub(crate) value: f64,
}

impl Series {
    /// Returns the value of a label, which is empty if the series lacks it.
    pub(crate) fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", Str::as_str)
    }
}

impl fmt::Display for Prometheus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(out)
    }
}

impl Prometheus {
    /// Makes a client, and checks that its files can be read. No connection is made until the first query.
    pub fn new(address: PrometheusAddress, access: PrometheusAccess) -> anyhow::Result<Self> {
        access.headers()?;
        Ok(Self { agent: access.agent(&address)?, address, access })
    }

    /// Evaluates a query at the server's present time.
    pub(crate) async fn query(&self, query: &str) -> Result<Vec<Series>, QueryError> {
        self.send(self.request("query", query), INSTANT_TIMEOUT).await
    }

    /// Evaluates a query at each `step` of a range of times since the Unix epoch.
    pub(crate) async fn query_range(
        &self,
        query: &str,
        range: RangeInclusive<Duration>,
        step: Duration,
    ) -> Result<Vec<Series>, QueryError> {
        let request = self
            .request("query_range", query)
            .query("start", range.start().as_secs().to_string())
            .query("end", range.end().as_secs().to_string())
            .query("step", step.as_secs().to_string());
        self.send(request, RANGE_TIMEOUT).await
    }

    fn request(&self, endpoint: &str, query: &str) -> RequestBuilder<WithoutBody> {
        self.agent.get(format!("{}/api/v1/{endpoint}", self.address.url)).query("query", query)
    }

    async fn send(&self, request: RequestBuilder<WithoutBody>, timeout: Duration) -> Result<Vec<Series>, QueryError> {
        plimsoll_client::install_crypto();
        let failed = |failure| QueryError { url: self.to_string(), failure };
        let mut request = request.config().timeout_global(Some(timeout)).build();
        for (name, value) in &self.access.headers().map_err(|error| failed(Failure::Credentials(error)))? {
            request = request.header(name, value);
        }
        call_on_thread(request).await.map_err(failed)
    }
}

/// It is not one of the runtime's blocking tasks, which the process would wait for when it is told to end.
async fn call_on_thread(request: RequestBuilder<WithoutBody>) -> Result<Vec<Series>, Failure> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        // The caller may have given up.
        _ = sender.send(call(request));
    })?;
    receiver.await.map_err(std::io::Error::other)?
}

fn call(request: RequestBuilder<WithoutBody>) -> Result<Vec<Series>, Failure> {
    let mut response = request.call()?;
    let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
    parse_reply(response.status(), &body)
}

#[derive(Default, Deserialize)]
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

/// An instant query gives `value`, and a range query gives `values`. Each is a time and the text of a number.
#[derive(Deserialize)]
struct RawSeries {
    metric: BTreeMap<Str, Str>,
    value: Option<(f64, Str)>,
    #[serde(default)]
    values: Vec<(f64, Str)>,
}

impl From<RawSeries> for Series {
    fn from(raw: RawSeries) -> Self {
        let pairs = raw.value.into_iter().chain(raw.values);
        let points = pairs.map(|(time, text)| Point { time, value: text.parse().unwrap_or(f64::NAN) });
        Self { labels: raw.metric, points: points.collect() }
    }
}

fn parse_reply(status: StatusCode, body: &[u8]) -> Result<Vec<Series>, Failure> {
    let reply: Reply = serde_json::from_slice(body).unwrap_or_default();
    if let Some(complaint) = reply.error.as_ref().or(reply.warnings.first()) {
        return Err(Failure::Complaint(complaint[..complaint.floor_char_boundary(MAX_QUOTED_BYTES)].into()));
    }
    if !status.is_success() {
        return Err(Failure::Status(status));
    }
    let data = reply.data.ok_or(Failure::NotSeries)?;
    Ok(data.result.into_iter().map(Series::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectors_and_matrices_are_read() {
        let body = br#"{"status":"success","data":{"result":[
            {"metric":{"instance":"a"},"value":[1.5,"0.25"]}, {"metric":{},"values":[[1,"2"],[2,"+Inf"]]}]}}"#;
        let series = parse_reply(StatusCode::OK, body).unwrap();
        assert_eq!(series[0].label("instance"), "a");
        assert_eq!(series[0].points, [Point { time: 1.5, value: 0.25 }]);
        assert_eq!(series[1].label("instance"), "");
        assert_eq!(series[1].points, [Point { time: 1.0, value: 2.0 }, Point { time: 2.0, value: f64::INFINITY }]);
    }

    #[test]
    fn anything_else_says_what_is_wrong() {
        let error = |status, body: &str| parse_reply(status, body.as_bytes()).unwrap_err().to_string();
        assert_eq!(error(StatusCode::BAD_REQUEST, r#"{"error":"bad\nquery"}"#), r#"it says "bad\nquery""#);
        assert!(error(StatusCode::OK, r#"{"data":{"result":[]},"warnings":["partial"]}"#).contains("partial"));
        assert!(error(StatusCode::NOT_FOUND, "404 page not found").contains("404 Not Found"));
        assert!(error(StatusCode::OK, "<html>").contains("not a list of series"));
    }
}
