//! The `extenders` of a KubeSchedulerConfiguration.

use std::time::Duration;

use plimsoll_model::{Extender, ExtenderTls, Pem};

use crate::syntax::Value;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn extender(value: Value<'_>) -> Extender {
    let url_prefix = value.require("urlPrefix");
    let resources = || value.get("managedResources").list();
    let ignored = resources().filter(|resource| resource.get("ignoredByScheduler").flag());
    Extender {
        url_prefix: url_prefix.str().into(),
        filter_verb: value.get("filterVerb").optional_name(),
        prioritize_verb: value.get("prioritizeVerb").optional_name(),
        preempt_verb: value.get("preemptVerb").optional_name(),
        bind_verb: value.get("bindVerb").optional_name(),
        weight: value.get("weight").int(i64::MIN..=i64::MAX).unwrap_or(0),
        node_cache_capable: value.get("nodeCacheCapable").flag(),
        ignorable: value.get("ignorable").flag(),
        http_timeout: value.get("httpTimeout").duration().filter(|it| !it.is_zero()).unwrap_or(DEFAULT_TIMEOUT),
        managed_resources: resources().map(|resource| resource.get("name").name()).collect(),
        ignored_resources: ignored.map(|resource| resource.get("name").name()).collect(),
        tls: tls(value),
    }
}

/// Upstream: `makeTransport` in `pkg/scheduler/extender.go`.
fn tls(extender: Value<'_>) -> ExtenderTls {
    let config = extender.get("tlsConfig");
    let pem = |file, data| Pem { file: config.get(file).optional_name(), data: config.get(data).optional_name() };
    let authority = pem("caFile", "caData");
    ExtenderTls {
        insecure: config.get("insecure").flag() || (extender.get("enableHTTPS").flag() && authority == Pem::default()),
        server_name: config.get("serverName").optional_name(),
        authority,
        certificate: pem("certFile", "certData"),
        key: pem("keyFile", "keyData"),
    }
}
