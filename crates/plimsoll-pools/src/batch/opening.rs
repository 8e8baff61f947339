//! Finds the pool, the site and the types of a new node for one pod, or why there are none.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_model::{CPU, Labels, Object, Str, ZONE_LABEL, amount_of, format_str};
use plimsoll_scheduler::{Reason, Verdict};

use super::{Attempt, Batch, MAX_ADDED_NODES};
use crate::amounts::Amounts;
use crate::fleet::names_a_place;
use crate::machines;
use crate::pool::{Gap, Halt, Manager, Offer, Pool, PoolIndex, Site};
use crate::refusal::{PoolRefusal, Refusal};

/// The default of Cluster Autoscaler's `--expendable-pods-priority-cutoff`.
const LEAST_PRIORITY: i32 = -10;

/// A site's place among its pool's, with the places of those of its offers that are still in question.
type Choice = (usize, Vec<usize>);

impl Batch<'_> {
    /// Plans a node from the first pool that suits the pod, and returns its place.
    pub(super) fn open_node(&mut self, attempt: &Attempt) -> Result<usize, Vec<PoolRefusal>> {
        let pools = self.pools;
        let mut order: Vec<(f64, PoolIndex)> = Vec::new();
        for (index, pool) in pools.iter() {
            match pool.manager {
                Manager::Karpenter => order.push((f64::NEG_INFINITY, index)),
                Manager::ClusterAutoscaler if attempt.is_as_written => order.push((self.waste(index, attempt), index)),
                Manager::ClusterAutoscaler => {}
            }
        }
        order.sort_by(|left, right| left.0.total_cmp(&right.0));
        let mut refusals = Vec::new();
        for (_, index) in order {
            match self.open_in(index, attempt) {
                Ok(place) => return Ok(place),
                Err(refusal) => {
                    let pool = &pools[index];
                    let gap = gap_behind(&refusal, pool, attempt);
                    refusals.push(PoolRefusal { pool: index, name: pool.name.clone(), refusal, gap });
                }
            }
        }
        refusals.sort_by_key(|refusal| refusal.pool);
        Err(refusals)
    }

    /// The share of the CPU plus the share of the memory that a group's new nodes would leave idle with the pods that
    /// are like this one.
    fn waste(&mut self, index: PoolIndex, attempt: &Attempt) -> f64 {
        let Some(site) = self.pools[index].sites.first() else { return f64::MAX };
        let room = &self.rooms.at(self.pools, index, 0)[0];
        let needs = &attempt.needs;
        let n_on_a_node =
            needs.iter().filter_map(|(name, needed)| room.get(name).checked_div(needed)).min().unwrap_or(0);
        let n_nodes = attempt.n_alike.div_ceil(n_on_a_node.max(1) as usize) as f64;
        let capacity = Amounts::of(&site.offers[0].capacity);
        let idle =
            |needed: i64, each: i64| 1.0 - needed as f64 * attempt.n_alike as f64 / (n_nodes * each.max(1) as f64);
        idle(needs.cpu, capacity.cpu) + idle(needs.memory, capacity.memory)
    }

    fn open_in(&mut self, index: PoolIndex, attempt: &Attempt) -> Result<usize, Refusal> {
        let pools = self.pools;
        let pool = &pools[index];
        let repelling = pool.taints.iter().filter(|taint| taint.repels(&attempt.pod.spec.tolerations));
        let taints: Vec<_> = repelling.cloned().collect();
        if !taints.is_empty() {
            return Err(Refusal::Taints(taints));
        }
        if let Some(halt) = pool.halt.filter(|halt| *halt != Halt::BoundsUnknown) {
            return Err(Refusal::Halted(halt));
        }
        let chosen_labels = attempt.wants.choose(&pool.open_labels);
        let mut choices = self.suitable(index, attempt, &chosen_labels)?;
        if let Some(halt) = pool.halt {
            return Err(Refusal::Halted(halt));
        }
        if pool.manager == Manager::ClusterAutoscaler && attempt.pod.priority() < LEAST_PRIORITY {
            return Err(Refusal::LowPriority);
        }
        choices.retain(|(site, _)| pool.sites[*site].zone().is_none_or(|zone| !self.limits.lost_zones.contains(zone)));
        if choices.is_empty() {
            return Err(Refusal::LostZone);
        }
        self.keep_within_limits(index, &mut choices)?;

        let n_in_zone = |site: &Site| self.usage[index.0].n_nodes_by_zone.get(&site.zone().cloned()).copied();
        choices.sort_by_key(|(site, offers)| {
            let site = &pool.sites[*site];
            (site.offers[offers[0]].is_unlisted, site.rank, n_in_zone(site).unwrap_or(0))
        });
        self.open_at_first_accepted(index, choices, attempt, chosen_labels)
    }

    /// The sites and their types that have the labels and the room for the pod.
    fn suitable(
        &mut self,
        index: PoolIndex,
        attempt: &Attempt,
        chosen_labels: &Labels,
    ) -> Result<Vec<Choice>, Refusal> {
        let pool = &self.pools[index];
        if pool.sites.iter().all(|site| site.offers.is_empty()) {
            return Err(Refusal::NothingOffered);
        }
        let mut choices = Vec::new();
        let mut most_room = None;
        for (place, site) in pool.sites.iter().enumerate() {
            let rooms = self.rooms.at(self.pools, index, place);
            let has_labels =
                |offer: &usize| attempt.wants.are_met([&site.offers[*offer].labels, chosen_labels, &site.labels]);
            let mut offers: Vec<usize> = (0..site.offers.len()).filter(has_labels).collect();
            let holds_pod = |offer: &usize| rooms[*offer].holds(&Amounts::default(), &attempt.needs);
            if offers.iter().any(holds_pod) {
                offers.retain(holds_pod);
                choices.push((place, offers));
            } else {
                offers.iter().for_each(|offer| most_room.get_or_insert_with(Amounts::default).raise_to(&rooms[*offer]));
            }
        }
        if !choices.is_empty() {
            return Ok(choices);
        }
        let Some(most_room) = most_room else {
            let nodes = pool
                .sites
                .iter()
                .flat_map(|site| site.offers.iter().map(|it| [&it.labels, chosen_labels, &site.labels]));
            return Err(Refusal::Label(attempt.wants.unmet(nodes).cloned()));
        };
        let share = |(name, needed): &(&str, i64)| *needed as f64 / (most_room.get(name) as f64).max(0.5);
        let scarcest = attempt.needs.iter().max_by(|left, right| share(left).total_cmp(&share(right)));
        let (resource, needed) = scarcest.unwrap_or_default();
        Err(Refusal::TooSmall { resource: resource.into(), needed, most: most_room.get(resource) })
    }

    /// Takes out the types that would take the pool over a limit.
    fn keep_within_limits(&self, index: PoolIndex, choices: &mut Vec<Choice>) -> Result<(), Refusal> {
        let pool = &self.pools[index];
        let usage = &self.usage[index.0];
        if let Some(max_nodes) = pool.max_nodes.filter(|max_nodes| usage.n_nodes >= *max_nodes) {
            return Err(Refusal::MaxNodes(max_nodes));
        }
        for (resource, limit) in pool.limits.iter() {
            let remaining = amount_of(resource, limit).saturating_sub(usage.capacity.get(resource));
            choices.retain_mut(|(site, offers)| {
                offers.retain(|offer| pool.sites[*site].offers[*offer].capacity.amount(resource) <= remaining);
                !offers.is_empty()
            });
            if choices.is_empty() {
                return Err(Refusal::Limit { resource: resource.clone(), limit });
            }
        }
        let lacking = |(site, offers): &Choice| lacking_min_values(pool, &pool.sites[*site], offers);
        let key = choices.first().and_then(lacking).cloned();
        choices.retain(|choice| lacking(choice).is_none());
        match key {
            Some(key) if choices.is_empty() => Err(Refusal::MinValues(key)),
            _ if self.limits.n_added + self.planned.len() >= MAX_ADDED_NODES => Err(Refusal::TooManyNodes),
            _ => Ok(()),
        }
    }

    /// Plans the node at the first site at which the scheduler would let the pod on to it.
    fn open_at_first_accepted(
        &mut self,
        index: PoolIndex,
        choices: Vec<Choice>,
        attempt: &Attempt,
        chosen_labels: Labels,
    ) -> Result<usize, Refusal> {
        let pools = self.pools;
        let pool = &pools[index];
        let name = self.free_name(pool);
        let mut reasons = Vec::new();
        let mut refused = None;
        for (place, mut offers) in choices {
            let site = &pool.sites[place];
            self.narrow(site, &mut offers);
            let stand_in = Arc::new(pool.node(&name, site, &site.offers[offers[0]], &chosen_labels));
            let id = self.scheduler.add_node(stand_in.clone());
            if self.scheduler.hosts_given_room(&attempt.pod).contains(id) {
                // Until the node has its type, the largest counts towards the limits.
                let mut largest = Amounts::default();
                offers.iter().for_each(|offer| largest.raise_to(&Amounts::of(&site.offers[*offer].capacity)));
                self.usage[index.0].add(site.zone(), &largest);
                return Ok(self.plan_node(index, place, stand_in, chosen_labels, offers));
            }
            if self.wants_reasons && attempt.is_as_written {
                reasons.extend(self.reasons_against(&name, attempt));
            }
            refused = Some(stand_in);
        }
        if let Some(stand_in) = refused {
            self.scheduler.delete(&Object::Node(stand_in));
        }
        reasons.sort();
        reasons.dedup();
        Err(Refusal::Rules(reasons))
    }

    /// Keeps a node to the types that the price file has, if any of those will do, and to the size that is asked for.
    fn narrow(&self, site: &Site, offers: &mut Vec<usize>) {
        let first = &site.offers[offers[0]];
        let cpu_of = |offer: &Offer| offer.capacity.amount(CPU);
        let max_cpu = self.limits.max_node_cpu.map_or(i64::MAX, |max_cpu| max_cpu.max(cpu_of(first)));
        offers.retain(|offer| {
            site.offers[*offer].is_unlisted == first.is_unlisted && cpu_of(&site.offers[*offer]) <= max_cpu
        });
    }

    fn free_name(&self, pool: &Pool) -> Str {
        let mut number = self.limits.n_added + self.planned.len();
        loop {
            number += 1;
            let name = format_str!("{}-new-{number}", pool.name);
            if self.scheduler.node_id(&name).is_none() {
                return name;
            }
        }
    }

    fn reasons_against(&mut self, node: &Str, attempt: &Attempt) -> Vec<Reason> {
        let reports = self.scheduler.explain(&attempt.pod).nodes;
        match reports.into_iter().find(|report| report.name == *node).map(|report| report.verdict) {
            Some(Verdict::Rejected { reasons, .. }) => reasons,
            _ => Vec::new(),
        }
    }
}

/// The key of which these types have fewer values than the pool asks for, if there is one.
pub(super) fn lacking_min_values<'a>(pool: &'a Pool, site: &Site, offers: &[usize]) -> Option<&'a Str> {
    let n_values =
        |key: &Str| offers.iter().filter_map(|it| site.offers[*it].labels.get(key)).collect::<BTreeSet<_>>().len();
    pool.min_values.iter().find(|(key, least)| n_values(key) < *least).map(|(key, _)| key)
}

/// What is not known of the pool, and might get the pod a node in spite of this refusal.
fn gap_behind(refusal: &Refusal, pool: &Pool, attempt: &Attempt) -> Option<Gap> {
    let is_karpenter = pool.manager == Manager::Karpenter;
    let has_no_zone = || pool.sites.iter().all(|site| site.zone().is_none());
    match refusal {
        Refusal::Halted(Halt::BoundsUnknown) => Some(Gap::Bounds),
        Refusal::Halted(Halt::NodePoolUnknown) => Some(Gap::NodePool),
        Refusal::TooManyNodes => Some(Gap::TooManyNodes),
        Refusal::Label(Some(it)) if is_karpenter && machines::is_known_only_to_cloud(&it.key) => {
            Some(Gap::Label(it.key.clone()))
        }
        Refusal::Label(Some(it)) if pool.has_unknown_zones && names_a_place(&it.key) => {
            Some(Gap::Label(it.key.clone()))
        }
        Refusal::Label(Some(it)) if is_karpenter && machines::is_of_type(&it.key) && pool.min_values.is_empty() => {
            let names_its_types = pool.node_pool.iter().flat_map(|it| &it.requirements).any(|own| own.key == it.key);
            pool.gap.clone().or((!names_its_types).then_some(Gap::OtherTypes))
        }
        Refusal::TooSmall { resource, .. } if is_karpenter && machines::is_resource_known_only_to_cloud(resource) => {
            Some(Gap::Resource(resource.clone()))
        }
        Refusal::TooSmall { .. } | Refusal::NothingOffered => pool.gap.clone(),
        Refusal::Rules(_) if pool.has_unknown_zones && has_no_zone() && attempt.is_as_written => {
            Some(Gap::Label(ZONE_LABEL.into()))
        }
        _ => None,
    }
}
