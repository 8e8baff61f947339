//! The names of the objects that an installation makes or grants rights on, and that its replicas look for.

/// The name of the Deployment that serves the metrics API, and of its Service and ServiceAccount.
pub const NAME: &str = "plimsoll";
/// The name of the APIService that registers a server of `metrics.k8s.io`, whoever's it is.
pub const METRICS_API_SERVICE: &str = "v1beta1.metrics.k8s.io";
/// The name of the Lease that the leading scheduler holds, unless it stands in for kube-scheduler.
pub const SCHEDULER_LEASE: &str = "plimsoll";
/// The name of the Lease that the leading autoscaler holds. It is not the scheduler's, since that one may be held by
/// kube-scheduler, or by a process that is only a scheduler.
pub const AUTOSCALER_LEASE: &str = "plimsoll-autoscaler";
/// The name of the Lease that the leading sizer holds.
pub const SIZER_LEASE: &str = "plimsoll-sizer";
/// The name of the Lease that the leading rebalancer holds.
pub const REBALANCER_LEASE: &str = "plimsoll-rebalancer";
/// The name of the MutatingWebhookConfiguration by which new pods are sized.
pub const SIZER_WEBHOOK: &str = "plimsoll-sizer";
/// The path at which the sizer answers that webhook.
pub const SIZER_WEBHOOK_PATH: &str = "/size-pod";

/// Returns the name of the Secret in which the replicas behind a Service keep their serving certificate.
pub fn tls_secret(service: &str) -> String {
    format!("{service}-tls")
}
