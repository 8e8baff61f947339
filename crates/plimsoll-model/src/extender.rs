//! The `extenders` of a KubeSchedulerConfiguration.
//!
//! Upstream: `pkg/scheduler/apis/config/types.go`, and `pkg/scheduler/extender.go`.

use std::time::Duration;

use crate::{PodSpec, Str};

/// A web service that has a say in where pods go. A verb is the last part of a URL, and is `None` if it is not called.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extender {
    /// The address at which the extender is served.
    pub url_prefix: Str,
    /// The verb that rejects nodes.
    pub filter_verb: Option<Str>,
    /// The verb that scores nodes.
    pub prioritize_verb: Option<Str>,
    /// The verb that narrows down the victims of a preemption.
    pub preempt_verb: Option<Str>,
    /// The verb that binds a pod.
    pub bind_verb: Option<Str>,
    /// What the extender's scores are multiplied by.
    pub weight: i64,
    /// Whether the extender knows the nodes, so that their names are enough.
    pub node_cache_capable: bool,
    /// Whether scheduling goes on without the extender when it fails.
    pub ignorable: bool,
    /// How long one call may take.
    pub http_timeout: Duration,
    /// The extender sees only the pods that ask for one of these resources, or all pods if there are none.
    pub managed_resources: Vec<Str>,
    /// Those of them that NodeResourcesFit leaves to the extender.
    pub ignored_resources: Vec<Str>,
    /// How the connection is secured, if the address is one of HTTPS.
    pub tls: ExtenderTls,
}

/// An extender's `tlsConfig`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExtenderTls {
    /// Whether the extender's certificate goes unchecked, as it does with `enableHTTPS` and no authority.
    pub insecure: bool,
    /// The name that the certificate must have, in place of the address's.
    pub server_name: Option<Str>,
    /// The authority that has signed the certificate.
    pub authority: Pem,
    /// The scheduler's own certificate.
    pub certificate: Pem,
    /// That certificate's key.
    pub key: Pem,
}

/// A certificate or a key, as a configuration gives it. It prints as nothing, since it may be a secret.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Pem {
    /// The file that holds it.
    pub file: Option<Str>,
    /// The text itself, in Base64. It wins over the file.
    pub data: Option<Str>,
}

impl std::fmt::Debug for Pem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pem").finish_non_exhaustive()
    }
}

impl Extender {
    /// Whether the extender is called for such a pod.
    pub fn is_interested_in(&self, spec: &PodSpec) -> bool {
        let is_asked_for = |resource: &Str| {
            let mut all = spec.all_containers().map(|container| &container.resources);
            all.any(|resources| resources.requests.get(resource).is_some() || resources.limits.get(resource).is_some())
        };
        self.managed_resources.is_empty() || self.managed_resources.iter().any(is_asked_for)
    }
}
