//! ImageLocality: favours nodes that hold the pod's images, the more so the larger and the more widespread they are.

use plimsoll_model::{PodSpec, Str, format_str};

use super::Scored;
use crate::attempt::Attempt;
use crate::sets::{NodeSet, Tiers};
use crate::state::Cluster;

const MIB: i64 = 1 << 20;
const LEAST: i64 = 23 * MIB;
const MOST_PER_CONTAINER: i64 = 1000 * MIB;

/// Each container's image, with its tag spelt out.
pub(crate) fn compile(spec: &PodSpec) -> Vec<Str> {
    let tagged = |image: &Str| {
        if image.bytes().rfind(|byte| b":/".contains(byte)) == Some(b':') {
            image.clone()
        } else {
            format_str!("{image}:latest")
        }
    };
    spec.all_containers().map(|container| tagged(&container.image)).collect()
}

pub(super) fn score(attempt: &Attempt<'_>, cluster: &Cluster, feasible: &NodeSet) -> Scored {
    let (images, mut raw) = (&attempt.class.images, None);
    for (size, members) in images.iter().filter_map(|image| cluster.nodes.image(image)) {
        let scaled = (*size as f64 * (members.len() as f64 / cluster.nodes.all.len() as f64)) as i64;
        let raw = raw.get_or_insert_with(|| Tiers::uniform(feasible.clone(), 0i64));
        raw.update(&members.to_set(), |sum| sum.saturating_add(scaled));
    }
    let most = MOST_PER_CONTAINER * images.len() as i64;
    raw.map_or(Scored::Uniform(0), |raw| {
        Scored::Tiers(raw.map(|sum| 100 * (sum.clamp(LEAST, most) - LEAST) / (most - LEAST)))
    })
}
