//! Why a scrape failed, and how that is told: once for each cause, however many nodes have it and however long.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use plimsoll_model::Str;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    NoAddress,
    Unreachable,
    Timeout,
    Untrusted,
    WrongName,
    Expired,
    Unauthorized,
    Forbidden,
    Status,
    TooLarge,
    Garbage,
    NoUsage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) cause: Cause,
    pub(crate) detail: String,
}

impl Cause {
    pub(crate) fn because(self, detail: impl Display) -> Failure {
        // It may quote a node's address or certificate.
        let detail = detail.to_string().chars().take(300).map(|it| if it.is_control() { ' ' } else { it }).collect();
        Failure { cause: self, detail }
    }

    /// A label for it, what happened, and what to do.
    #[rustfmt::skip]
    pub(crate) fn words(self) -> [&'static str; 3] {
        match self {
            Self::NoAddress => ["no_address", "the node has no usable address",
                "see its status.addresses and --kubelet-preferred-address-types"],
            Self::Unreachable => ["unreachable", "the kubelet cannot be reached",
                "check the node, firewalls, --kubelet-preferred-address-types and --kubelet-port"],
            Self::Timeout => ["timeout", "the kubelet does not answer in time",
                "check the node and firewalls, or raise --kubelet-request-timeout"],
            Self::Untrusted => ["untrusted", "the kubelet's certificate is not from a trusted authority",
                "set serverTLSBootstrap: true in the kubelet's configuration and approve its request (kubectl get csr), \
                 or pass --kubelet-certificate-authority; --kubelet-insecure-tls skips the check"],
            Self::WrongName => ["wrong_name", "the kubelet's certificate is not for this address",
                "pick an address that it names with --kubelet-preferred-address-types, or set serverTLSBootstrap: true \
                 in the kubelet's configuration; --kubelet-insecure-tls skips the check"],
            Self::Expired => ["expired", "the kubelet's certificate is out of date",
                "check the clocks, and approve any request for a new one (kubectl get csr)"],
            Self::Unauthorized => ["unauthorized", "the kubelet does not accept our credentials",
                "turn on its authentication.webhook, or pass --kubelet-client-certificate and --kubelet-client-key"],
            Self::Forbidden => ["forbidden", "we have no right to the kubelet's metrics",
                "grant get on nodes/metrics, or leave `metrics` out with --only"],
            Self::Status => ["status", "the kubelet answers with an error", "see its log"],
            Self::TooLarge => ["too_large", "the reply is too large", "check that a kubelet is what listens there"],
            Self::Garbage => ["garbage", "the reply is not Prometheus text", "check that a kubelet is what listens there"],
            Self::NoUsage => ["no_usage", "the kubelet reports no usage", "see its log, and its container runtime's"],
        }
    }
}

/// The causes that have been logged and still last.
#[derive(Default)]
pub(crate) struct Complaints(BTreeSet<Cause>);

impl Complaints {
    /// Takes every node that is failing. Returns warnings of the causes that are new, and notes of those that are over.
    pub(crate) fn update<'a>(&mut self, failing: impl Iterator<Item = (&'a Str, &'a Failure)>) -> [Vec<String>; 2] {
        let mut causes = BTreeMap::new();
        for (node, failure) in failing {
            causes.entry(failure.cause).or_insert((node, failure, 0)).2 += 1;
        }
        let warnings = causes.iter().filter(|(cause, _)| !self.0.contains(cause)).map(|(cause, (node, failure, n))| {
            let [_, what, cure] = cause.words();
            let others = if *n > 1 { format!(" and {} more", n - 1) } else { String::new() };
            format!("no metrics from node {node}{others}: {what} ({}); {cure}", failure.detail)
        });
        let over = self.0.iter().filter(|cause| !causes.contains_key(cause));
        let lines =
            [warnings.collect(), over.map(|it| format!("no longer so for any node: {}", it.words()[1])).collect()];
        self.0 = causes.into_keys().collect();
        lines
    }
}
