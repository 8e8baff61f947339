//! The flags that say where a Prometheus is, and what it asks of its callers.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueHint};
use plimsoll_live::{Prometheus, PrometheusAccess, PrometheusAddress, PrometheusCredentials};

#[derive(Args)]
#[command(next_help_heading = "Prometheus")]
pub(super) struct PrometheusArgs {
    /// A Prometheus to read past usage from, such as http://prometheus.monitoring:9090
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url)]
    prometheus_address: Option<PrometheusAddress>,
    /// Send the token in this file, which is read for each query
    #[arg(long, value_name = "FILE", requires = "prometheus_address", conflicts_with = "prometheus_username")]
    prometheus_bearer_token_file: Option<PathBuf>,
    /// Use basic authentication, as this user
    #[arg(long, value_name = "NAME", requires_all = ["prometheus_address", "prometheus_password_file"])]
    prometheus_username: Option<String>,
    /// The file with that user's password, which is read for each query
    #[arg(long, value_name = "FILE", requires = "prometheus_username")]
    prometheus_password_file: Option<PathBuf>,
    /// The authority of its certificate [default: the system's]
    #[arg(long, value_name = "FILE", requires = "prometheus_address")]
    prometheus_ca_file: Option<PathBuf>,
    /// A header for each query, such as X-Scope-OrgID=shop for a tenant; repeat it for more
    #[arg(long, value_name = "NAME=VALUE", requires = "prometheus_address")]
    prometheus_header: Vec<String>,
}

impl PrometheusArgs {
    /// Returns `None` if no Prometheus is named.
    pub(super) fn client(&self) -> Result<Option<Prometheus>> {
        let Some(address) = self.prometheus_address.clone() else { return Ok(None) };
        let basic = self.prometheus_username.clone().zip(self.prometheus_password_file.clone());
        let credentials = match (&self.prometheus_bearer_token_file, basic) {
            (Some(file), _) => Some(PrometheusCredentials::Bearer { token_file: file.clone() }),
            (None, Some((username, password_file))) => Some(PrometheusCredentials::Basic { username, password_file }),
            (None, None) => None,
        };
        let access = PrometheusAccess {
            credentials,
            ca_file: self.prometheus_ca_file.clone(),
            headers: self.prometheus_header.clone(),
        };
        Prometheus::new(address, access).map(Some)
    }
}
