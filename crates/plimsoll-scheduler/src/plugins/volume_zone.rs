//! VolumeZone: a bound volume with zone or region labels can be used only where the node's labels agree.

use plimsoll_model::{Operator, REGION_LABEL, Requirement, Str, ZONE_LABEL};

use super::volume_restrictions::named_claims;
use crate::attempt::Attempt;
use crate::failure::Reason;
use crate::sets::NodeSet;
use crate::sieve::Sieve;
use crate::state::Cluster;

/// Each label, with the one that stands in for it on a node that lacks it.
const LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", ZONE_LABEL),
    ("failure-domain.beta.kubernetes.io/region", REGION_LABEL),
    (ZONE_LABEL, ZONE_LABEL),
    (REGION_LABEL, REGION_LABEL),
];

fn volume_names<'a>(attempt: &'a Attempt<'_>, cluster: &'a Cluster) -> impl Iterator<Item = &'a Str> {
    named_claims(attempt.pod).filter_map(|key| cluster.storage.claim(&key)?.spec.volume_name.as_ref())
}

pub(super) fn pre_filter(attempt: &Attempt<'_>, cluster: &Cluster) -> Option<String> {
    let missing = volume_names(attempt, cluster).find(|name| cluster.storage.volume(name).is_none())?;
    Some(format!("persistentvolume \"{missing}\" not found"))
}

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    let nodes = &cluster.nodes;
    for volume in volume_names(attempt, cluster).filter_map(|name| cluster.storage.volume(name)) {
        for (key, fallback) in LABELS {
            let Some(value) = volume.meta.labels.get(key) else { continue };
            let values: Vec<Str> = value.split("__").map(|zone| zone.trim().into()).collect();
            if values.iter().any(Str::is_empty) {
                continue;
            }
            let within = |key: &str| {
                nodes.meeting(&Requirement { key: key.into(), operator: Operator::In, values: values.clone() })
            };
            let mut elsewhere = NodeSet::new();
            LABELS.iter().for_each(|(key, _)| elsewhere.unite(nodes.with_key(key)));
            elsewhere.subtract(&within(key));
            elsewhere.subtract(&within(fallback).minus(nodes.with_key(key)));
            sieve.reject(&elsewhere, Reason::VolumeZone);
        }
    }
}
