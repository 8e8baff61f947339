//! Karpenter spreads pods over every domain in which a pool could add a node, and kube-scheduler only over those that
//! have one. So while a batch is planned, a node with no room stands in each of those domains.
//!
//! Upstream: `buildDomainGroups` in `pkg/controllers/provisioning/scheduling/topology.go` of kubernetes-sigs/karpenter.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_model::{HOSTNAME_LABEL, Labels, Node, ResourceList, Str, ZONE_LABEL, format_str};

use super::{Batch, WaitingPod};
use crate::pool::Manager;

impl Batch<'_> {
    /// Has the scheduler count the pools' domains for the keys over which these pods spread.
    pub(super) fn mark_domains(&mut self, pods: &[WaitingPod]) {
        let constraints = pods.iter().flat_map(|waiting| waiting.pod.spec.topology_spread_constraints.iter());
        let keys: BTreeSet<&Str> = constraints.map(|it| &it.topology_key).filter(|it| *it != HOSTNAME_LABEL).collect();
        let pools = self.pools;
        for (index, pool) in pools.iter().filter(|(_, it)| it.manager == Manager::Karpenter && it.halt.is_none()) {
            let mut seen = BTreeSet::new();
            for site in pool.sites.iter().filter(|site| !site.offers.is_empty()) {
                let has_node_in_zone = self.usage[index.0].n_nodes_by_zone.contains_key(&site.zone().cloned());
                let unmarked = keys.iter().filter(|key| !(**key == ZONE_LABEL && has_node_in_zone));
                let domains = unmarked.filter_map(|key| Some((*key, site.labels.get(key)?)));
                if domains.filter(|domain| seen.insert(*domain)).count() > 0 {
                    // No real node has a name with a space.
                    let name = format_str!("domain {}", self.domain_markers.len());
                    let node = pool.node(&name, site, &site.offers[0], &Labels::default());
                    let marker = Arc::new(Node { allocatable: ResourceList::default(), ..node });
                    self.scheduler.add_node(marker.clone());
                    self.domain_markers.push(marker);
                }
            }
        }
    }
}
