use plimsoll_model::{
    CPU, Effect, MEMORY, PodAffinity, PodAffinityTerm, ResourceList, ScoringStrategy, Str, is_scalar,
};

use super::{Attempt, Placed, SCORERS, holds, on};
use crate::Plugin;

const MIB: i64 = 1 << 20;

impl Attempt<'_> {
    /// For each feasible node, the weighted scores that are not 0.
    pub(super) fn scores(&self, feasible: &[usize], weights: &[i32; 7]) -> Vec<Vec<(Plugin, i64)>> {
        let each = |score: &dyn Fn(usize) -> i64| feasible.iter().map(|node| score(*node)).collect::<Vec<_>>();
        let scored_requests = self.pod.spec.scored_requests();
        let columns = [
            share_of_max(each(&|node| self.n_soft_taints(node))).into_iter().map(|it| 100 - it).collect(),
            share_of_max(each(&|node| self.node_preference(node))),
            each(&|node| self.fit(node, &scored_requests)),
            self.spread_scores(feasible),
            self.pod_affinity_scores(feasible),
            each(&|node| self.balance(node)),
            each(&|node| self.image_locality(node)),
        ];
        let row = |i: usize| {
            let weighted = (0..7).map(|j| (SCORERS[j], columns[j][i] * i64::from(weights[j])));
            weighted.filter(|(_, score)| *score != 0).collect()
        };
        (0..feasible.len()).map(row).collect()
    }

    fn n_soft_taints(&self, node: usize) -> i64 {
        let soft = self.world.nodes[node].taints.iter().filter(|it| it.effect == Effect::PreferNoSchedule);
        soft.filter(|it| !it.is_tolerated_by(&self.pod.spec.tolerations)).count() as i64
    }

    fn node_preference(&self, node: usize) -> i64 {
        let terms = self.pod.spec.node_affinity.preferred.iter().chain(&self.args.added_affinity.preferred);
        terms.filter(|it| holds(&it.term, &self.world.nodes[node])).map(|it| i64::from(it.weight)).sum()
    }

    /// Requested and allocatable with the pod in place, unless the resource drops out.
    fn usage(&self, node: usize, name: &Str, own: &ResourceList, non_zero: bool) -> Option<(i64, i64)> {
        let allocatable = self.world.nodes[node].allocatable.amount(name);
        if allocatable == 0 || (is_scalar(name) && own.amount(name) == 0) {
            return None;
        }
        let non_zero = non_zero && (name == CPU || name == MEMORY);
        let held = |it: &Placed| if non_zero { it.non_zero_requests.amount(name) } else { it.requests.amount(name) };
        Some((on(node, &self.residents).into_iter().map(held).sum::<i64>() + own.amount(name), allocatable))
    }

    fn fit(&self, node: usize, own: &ResourceList) -> i64 {
        let strategy = &self.args.scoring_strategy;
        let is_ratio = matches!(strategy, ScoringStrategy::RequestedToCapacityRatio(_));
        let (mut sum, mut weights) = (0, 0);
        for (name, weight) in &self.args.scored_resources {
            let Some((requested, allocatable)) = self.usage(node, name, own, true) else { continue };
            let requested = requested.min(allocatable);
            let score = match strategy {
                ScoringStrategy::LeastAllocated => (allocatable - requested) * 100 / allocatable,
                ScoringStrategy::MostAllocated => requested * 100 / allocatable,
                ScoringStrategy::RequestedToCapacityRatio(shape) => interpolate(shape, requested * 100 / allocatable),
            };
            if score > 0 || !is_ratio {
                sum += score * weight;
                weights += weight;
            }
        }
        match weights {
            0 => 0,
            _ if is_ratio => (sum as f64 / weights as f64).round() as i64,
            _ => sum / weights,
        }
    }

    fn balance(&self, node: usize) -> i64 {
        let names = &self.args.balanced_resources;
        if names.iter().all(|name| self.requests.amount(name) == 0) {
            return 0;
        }
        let usages = names.iter().filter_map(|name| self.usage(node, name, &self.requests, false));
        let fractions: Vec<_> =
            usages.map(|(requested, allocatable)| (requested as f64 / allocatable as f64).min(1.0)).collect();
        let deviation = match fractions[..] {
            [] | [_] => 0.0,
            [a, b] => ((a - b) / 2.0).abs(),
            _ => {
                let n = fractions.len() as f64;
                let mean = fractions.iter().sum::<f64>() / n;
                (fractions.iter().map(|it| (it - mean) * (it - mean)).sum::<f64>() / n).sqrt()
            }
        };
        ((1.0 - deviation) * 100.0) as i64
    }

    fn image_locality(&self, node: usize) -> i64 {
        let nodes = &self.world.nodes;
        let (mut sum, mut most) = (0, 0);
        for container in self.pod.spec.all_containers() {
            let is_tagged = container.image.rsplit('/').next().unwrap().contains(':');
            let image = format!("{}{}", container.image, if is_tagged { "" } else { ":latest" });
            if let Some((_, size)) = nodes[node].images.iter().find(|it| it.0 == image) {
                let n_holders = nodes.iter().filter(|other| other.images.iter().any(|it| it.0 == image)).count();
                sum += (*size as f64 * (n_holders as f64 / nodes.len() as f64)) as i64;
            }
            most += 1000 * MIB;
        }
        100 * (sum.clamp(23 * MIB, most) - 23 * MIB) / (most - 23 * MIB)
    }

    fn pod_affinity_scores(&self, feasible: &[usize]) -> Vec<i64> {
        let (world, spec) = (self.world, &self.pod.spec);
        let own = preferences(&spec.pod_affinity, &spec.pod_anti_affinity);
        if own.is_empty() && self.args.ignore_preferred_terms_of_existing_pods {
            return vec![0; feasible.len()];
        }
        let mut pulls = Vec::new();
        for (at, Placed { pod, .. }) in &self.residents {
            let mut theirs = preferences(&pod.spec.pod_affinity, &pod.spec.pod_anti_affinity);
            theirs.extend(pod.spec.pod_affinity.required.iter().map(|term| (term, self.args.hard_pod_affinity_weight)));
            theirs.retain(|(term, _)| world.term_matches(term, pod, self.pod));
            let ours = own.iter().copied().filter(|(term, _)| self.own_term_matches(term, pod));
            pulls.extend(ours.chain(theirs).map(|(term, weight)| (*at, &term.topology_key, weight)));
        }
        let sum =
            |node: &usize| pulls.iter().filter(|(at, key, _)| world.same_domain(*node, *at, key)).map(|it| it.2).sum();
        let raw: Vec<i32> = feasible.iter().map(sum).collect();
        let (min, max) = (*raw.iter().min().unwrap_or(&0), *raw.iter().max().unwrap_or(&0));
        let normalise =
            |raw| if max == min { 0 } else { (100.0 * (f64::from(raw - min) / f64::from(max - min))) as i64 };
        raw.into_iter().map(normalise).collect()
    }
}

fn preferences<'a>(affinity: &'a PodAffinity, anti_affinity: &'a PodAffinity) -> Vec<(&'a PodAffinityTerm, i32)> {
    let attracting = affinity.preferred.iter().map(|it| (&it.term, it.weight));
    attracting.chain(anti_affinity.preferred.iter().map(|it| (&it.term, -it.weight))).collect()
}

fn share_of_max(raw: Vec<i64>) -> Vec<i64> {
    let max = raw.iter().copied().max().unwrap_or(0).max(1);
    raw.into_iter().map(|it| 100 * it / max).collect()
}

fn interpolate(shape: &[(i64, i64)], utilisation: i64) -> i64 {
    match shape.iter().position(|point| utilisation <= point.0) {
        None => shape[shape.len() - 1].1 * 10,
        Some(0) => shape[0].1 * 10,
        Some(i) => {
            let ((u0, s0), (u1, s1)) = (shape[i - 1], shape[i]);
            s0 * 10 + (s1 - s0) * 10 * (utilisation - u0) / (u1 - u0)
        }
    }
}
