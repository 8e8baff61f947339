//! The parts of a KubeSchedulerConfiguration that matter only on a live cluster.

use std::time::Duration;

use plimsoll_model::{ClientConnection, LeaderElection, SchedulerTimeouts};

use crate::syntax::{Value, ValueType};

const SECONDS_PER_DAY: u32 = 86_400;

/// Decodes how long the scheduler waits: between tries of a pod, and for its volumes and devices.
///
/// Upstream: `pkg/scheduler/apis/config/validation/validation.go`.
pub(super) fn timeouts(config: Value<'_>) -> SchedulerTimeouts {
    // One queue serves all the profiles, so the longest of their timeouts applies.
    let plugin_configs = config.peek("profiles").items().flat_map(|profile| profile.peek("pluginConfig").items());
    let bind_timeouts = plugin_configs.filter_map(|plugin| match plugin.peek("name").text() {
        "VolumeBinding" => seconds(plugin.peek("args").peek("bindTimeoutSeconds"), 0),
        "DynamicResources" => duration(plugin.peek("args").peek("bindingTimeout")),
        _ => None,
    });
    let default = SchedulerTimeouts::default();
    let timeouts = SchedulerTimeouts {
        initial_backoff: seconds(config.get("podInitialBackoffSeconds"), 1).unwrap_or(default.initial_backoff),
        max_backoff: seconds(config.get("podMaxBackoffSeconds"), 1).unwrap_or(default.max_backoff),
        bind_timeout: bind_timeouts.max().unwrap_or(default.bind_timeout),
    };
    if timeouts.max_backoff < timeouts.initial_backoff {
        config.get("podMaxBackoffSeconds").fail("it is less than podInitialBackoffSeconds", "raise it");
    }
    timeouts
}

/// Reads a whole number of seconds, from `least` up to a day.
fn seconds(value: Value<'_>, least: u32) -> Option<Duration> {
    value.int(least..=SECONDS_PER_DAY).map(|seconds| Duration::from_secs(seconds.into()))
}

pub(super) fn client_connection(value: Value<'_>) -> ClientConnection {
    let qps = value.get("qps");
    if !qps.is_null() && qps.kind() != ValueType::Number {
        qps.mismatch("a number");
    }
    ClientConnection {
        kubeconfig: Some(value.get("kubeconfig").str()).filter(|path| !path.is_empty()).map(Into::into),
        interval: qps.text().parse().ok().and_then(ClientConnection::interval_at),
        burst: value.get("burst").int(0..=u32::MAX).filter(|burst| *burst > 0),
    }
}

pub(super) fn leader_election(value: Value<'_>) -> LeaderElection {
    // Leases are the only lock, so this is read only to refuse any other.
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

/// Reads a duration. Zero stands for the default, as in kube-scheduler.
fn duration(value: Value<'_>) -> Option<Duration> {
    value.duration().filter(|duration| !duration.is_zero())
}
