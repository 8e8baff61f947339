//! The parts of a KubeSchedulerConfiguration that matter only on a live cluster.

use std::time::Duration;

use plimsoll_model::{ClientConnection, LeaderElection, Patience};

use super::Fields;
use crate::syntax::{Kind, Value};

const A_DAY: u32 = 86_400;

pub(super) fn patience(config: Value<'_>) -> Patience {
    let seconds = |value: Value<'_>, least| value.int(least..=A_DAY).map(|seconds| Duration::from_secs(seconds.into()));
    let plugins = config.peek("profiles").items().flat_map(|profile| profile.peek("pluginConfig").items());
    let binding = plugins.filter(|plugin| plugin.peek("name").text() == "VolumeBinding");
    let timeouts = binding.filter_map(|plugin| seconds(plugin.peek("args").peek("bindTimeoutSeconds"), 0));
    let usual = Patience::default();
    let patience = Patience {
        initial_backoff: seconds(config.get("podInitialBackoffSeconds"), 1).unwrap_or(usual.initial_backoff),
        max_backoff: seconds(config.get("podMaxBackoffSeconds"), 1).unwrap_or(usual.max_backoff),
        bind_timeout: timeouts.max().unwrap_or(usual.bind_timeout),
    };
    if patience.max_backoff < patience.initial_backoff {
        config.get("podMaxBackoffSeconds").fail("it is less than podInitialBackoffSeconds", "raise it");
    }
    patience
}

pub(super) fn client_connection(value: Value<'_>) -> ClientConnection {
    value.only(&Fields::new(&["kubeconfig", "acceptContentTypes", "contentType", "qps", "burst"]));
    let qps = value.get("qps");
    if !qps.is_null() && qps.kind() != Kind::Number {
        qps.mismatch("a number");
    }
    ClientConnection {
        kubeconfig: Some(value.get("kubeconfig").str().into()).filter(|path: &plimsoll_model::Str| !path.is_empty()),
        interval: qps.text().parse().ok().and_then(ClientConnection::interval_at),
        burst: value.get("burst").int(0..=u32::MAX).filter(|burst| *burst > 0),
    }
}

pub(super) fn leader_election(value: Value<'_>) -> LeaderElection {
    #[rustfmt::skip]
    value.only(&Fields::new(&[
        "leaderElect", "leaseDuration", "renewDeadline", "retryPeriod", "resourceLock", "resourceName", "resourceNamespace",
    ]));
    value.get("resourceLock").choice(&[("leases", ())]);
    LeaderElection {
        leader_elect: value.get("leaderElect").present().map(Value::flag),
        lease_duration: duration(value.get("leaseDuration")),
        renew_deadline: duration(value.get("renewDeadline")),
        retry_period: duration(value.get("retryPeriod")),
        resource_name: value.get("resourceName").optional_name(),
        resource_namespace: value.get("resourceNamespace").optional_name(),
    }
}

/// Zero means the default, as in kube-scheduler.
fn duration(value: Value<'_>) -> Option<Duration> {
    value.duration().filter(|duration| !duration.is_zero())
}
