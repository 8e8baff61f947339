use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::{HOSTNAME_LABEL, Operator, Pod, Selector, Str, TopologySpreadConstraint, ZONE_LABEL};

use super::filters::{Check, require, unless};
use super::{Attempt, Resident, all, on};
use crate::{Plugin, Reason};

pub(super) struct Spread {
    /// With the selector that is in force.
    rule: TopologySpreadConstraint,
    /// For each node, whether it takes part.
    counted: Vec<bool>,
}

impl<'a> Attempt<'a> {
    fn has_system_defaults(&self) -> bool {
        self.pod.spec.topology_spread_constraints.is_empty() && self.args.default_constraints.is_none()
    }

    fn default_constraints(&self) -> Vec<TopologySpreadConstraint> {
        let meta = &self.pod.meta;
        let services = all!(self.world, Service).filter(|it| it.meta.namespace == meta.namespace);
        let services = services.map(|it| Selector::from(&it.selector)).filter(|it| it.matches(&meta.labels));
        let owners = all!(self.world, Workload).filter(|it| {
            it.meta.namespace == meta.namespace
                && meta
                    .controller
                    .as_ref()
                    .is_some_and(|owner| owner.name == it.meta.name && owner.kind == it.kind.as_str())
        });
        let selector = Selector(services.chain(owners.map(|it| it.selector.clone())).flat_map(|it| it.0).collect());
        if selector.is_empty() {
            return Vec::new();
        }
        let system =
            [(HOSTNAME_LABEL, 3), (ZONE_LABEL, 5)].map(|(key, skew)| TopologySpreadConstraint::new(key, skew, false));
        let rules = self.args.default_constraints.as_deref().unwrap_or(&system).iter().cloned();
        rules.map(|rule| TopologySpreadConstraint { label_selector: Some(selector.clone()), ..rule }).collect()
    }

    pub(super) fn spreads(&self, hard: bool) -> Vec<Spread> {
        let own = &self.pod.spec.topology_spread_constraints;
        let mut rules = if own.is_empty() { self.default_constraints() } else { own.clone() };
        rules.retain(|rule| rule.hard == hard);
        let spread = |rule: &TopologySpreadConstraint| {
            let mut rule = rule.clone();
            if let Some(selector) = &mut rule.label_selector {
                selector.require_own_values(&rule.match_label_keys, Operator::In, &self.pod.meta.labels);
            }
            let counted = self.world.nodes.iter().map(|node| {
                (self.has_system_defaults() || rules.iter().all(|it| node.meta.labels.get(&it.topology_key).is_some()))
                    && (!rule.honor_node_affinity || self.selects(node))
                    && (!rule.honor_node_taints || self.tolerates(node))
            });
            Spread { counted: counted.collect(), rule }
        };
        rules.iter().map(spread).collect()
    }

    fn counts(&self, spread: &Spread, pod: &Pod) -> bool {
        pod.meta.namespace == self.pod.meta.namespace
            && !pod.meta.terminating
            && spread.rule.label_selector.as_ref().is_some_and(|it| !it.is_empty() && it.matches(&pod.meta.labels))
    }

    fn count_by_domain(&self, spread: &Spread, pods: &[Resident<'a>]) -> BTreeMap<&'a Str, i32> {
        let mut by_node = vec![0; self.world.nodes.len()];
        pods.iter().filter(|it| self.counts(spread, &it.1.pod)).for_each(|it| by_node[it.0] += 1);
        let mut by_domain = BTreeMap::new();
        for (node, count) in by_node.into_iter().enumerate().filter(|it| spread.counted[it.0]) {
            if let Some(domain) = self.world.label(node, &spread.rule.topology_key) {
                *by_domain.entry(domain).or_default() += count;
            }
        }
        by_domain
    }

    pub(super) fn check_spread(&self, node: usize, pods: &[Resident<'a>]) -> Check {
        for spread in &self.hard_spread {
            let rule = &spread.rule;
            let Some(domain) = self.world.label(node, &rule.topology_key) else {
                return require(false, Plugin::PodTopologySpread, Reason::SpreadLabel);
            };
            let counts = self.count_by_domain(spread, pods);
            let least = if counts.len() < rule.min_domains as usize { 0 } else { *counts.values().min().unwrap() };
            let own = i32::from(rule.label_selector.as_ref().is_some_and(|it| it.matches(&self.pod.meta.labels)));
            let skew = counts.get(domain).unwrap_or(&0) + own - least;
            unless(skew <= rule.max_skew, Plugin::PodTopologySpread, Reason::Spread)?;
        }
        Ok(())
    }

    pub(super) fn spread_scores(&self, feasible: &[usize]) -> Vec<i64> {
        let (world, spreads) = (self.world, self.spreads(false));
        if spreads.is_empty() {
            return vec![0; feasible.len()];
        }
        let has_keys = |node| spreads.iter().all(|it| world.label(node, &it.rule.topology_key).is_some());
        let scored = feasible.iter().filter(|node| self.has_system_defaults() || has_keys(**node));
        let mut sums: BTreeMap<usize, f64> = scored.map(|node| (*node, 0.0)).collect();
        for spread in &spreads {
            let key = &spread.rule.topology_key;
            let domains: BTreeSet<_> = sums.keys().map(|node| world.label(*node, key)).collect();
            let size = if key == HOSTNAME_LABEL { sums.len() } else { domains.len() };
            let counts = self.count_by_domain(spread, &self.residents);
            for (node, sum) in &mut sums {
                let Some(domain) = world.label(*node, key) else { continue };
                let count = if key == HOSTNAME_LABEL {
                    on(*node, &self.residents).iter().filter(|it| self.counts(spread, &it.pod)).count() as i32
                } else {
                    *counts.get(domain).unwrap_or(&0)
                };
                *sum += f64::from(count) * ((size + 2) as f64).ln() + f64::from(spread.rule.max_skew - 1);
            }
        }
        let raw = || sums.values().map(|sum| sum.round() as i64);
        let (min, max) = (raw().min().unwrap_or(0), raw().max().unwrap_or(0));
        let normalise = |sum: &f64| if max == 0 { 100 } else { 100 * (max + min - sum.round() as i64) / max };
        feasible.iter().map(|node| sums.get(node).map_or(0, normalise)).collect()
    }
}
