//! NodeResourcesFit and NodeResourcesBalancedAllocation.
//!
//! These are the plain formulas. For CPU and memory under the two linear strategies, the kernel gives the same integers.

use plimsoll_model::{PODS, PluginArgs, PodSpec, ScoringStrategy, is_extended, is_scalar};

use super::Plugin;
use crate::attempt::Attempt;
use crate::explanation::Cause;
use crate::failure::Reason;
use crate::kernel::{Formula, MAX_EXACT};
use crate::profile::Profile;
use crate::sets::{NodeId, NodeSet};
use crate::sieve::Sieve;
use crate::state::{Cluster, Demand, FIXED, Ledger, Resource};

/// All that a node's fit and resource scores depend on. Many classes of pods share one shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    profile: usize,
    demand: Demand,
    /// The scalars that must fit: all but those that the profile ignores.
    checked: Vec<usize>,
}

impl Shape {
    pub(crate) fn new(spec: &PodSpec, profile_idx: usize, profile: &Profile) -> Self {
        let (demand, args) = (Demand::of_incoming(spec), &profile.args);
        let ignored = |name: &str| {
            let group = name.split('/').next().unwrap_or_default();
            is_extended(name)
                && (args.ignored_resources.iter().any(|it| it == name)
                    || args.ignored_resource_groups.iter().any(|it| it == group))
        };
        let checked = (0..demand.scalars.len()).filter(|i| !ignored(&demand.scalars[*i].0)).collect();
        Self { profile: profile_idx, demand, checked }
    }

    pub(crate) fn non_zero(&self) -> [i64; 2] {
        self.demand.non_zero
    }

    /// The resources that must be free, each with its amount.
    pub(crate) fn needs(&self) -> impl Iterator<Item = (Resource, i64)> {
        let fixed = self.demand.fixed.into_iter().enumerate().map(|(i, amount)| (Resource::Fixed(i), amount));
        let scalars = self.checked.iter().map(|i| &self.demand.scalars[*i]);
        fixed
            .filter(|(_, amount)| *amount > 0)
            .chain(scalars.map(|(name, amount)| (Resource::Scalar(name.clone()), *amount)))
    }

    /// Whether the requests fit. The number of pods is checked apart.
    pub(crate) fn fits(&self, ledger: &Ledger) -> bool {
        self.needs().all(|(resource, amount)| i128::from(amount) <= ledger.account(&resource).free())
    }

    /// Whether anything must fit that the kernel does not look at.
    pub(crate) fn needs_more_than_cpu_and_memory(&self) -> bool {
        self.demand.fixed[2] > 0 || !self.checked.is_empty()
    }
}

/// Where the filter learns what is free.
#[derive(Clone, Copy)]
pub(crate) enum Room<'a> {
    /// The cluster as it is: the nodes on which the requests fit.
    Known(&'a NodeSet),
    /// One node as it would be, in a trial.
    Supposed(&'a Ledger),
    Unlimited,
}

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, room: Room<'_>, sieve: &mut Sieve) {
    let (shape, resources) = (&attempt.class.shape, &cluster.resources);
    let (short, ledger_of): (_, &dyn Fn(NodeId) -> _) = match room {
        Room::Unlimited => return,
        Room::Supposed(ledger) if ledger.has_pod_room() && shape.fits(ledger) => return,
        Room::Supposed(ledger) => (sieve.alive.clone(), &move |_| ledger),
        Room::Known(fits) if !sieve.is_recording() => {
            sieve.alive.intersect(fits);
            return sieve.alive.intersect(&resources.has_pod_room);
        }
        Room::Known(fits) => (sieve.alive.minus(&fits.and(&resources.has_pod_room)), &|node| resources.ledger(node)),
    };
    if sieve.is_recording() {
        sieve.record(short.filter(|node| !ledger_of(node).has_pod_room()), Reason::TooManyPods);
        for (resource, amount) in shape.needs() {
            let lacking = short.filter(|node| i128::from(amount) > ledger_of(node).account(&resource).free());
            sieve.mark_unresolvable(&lacking.filter(|node| amount > ledger_of(node).account(&resource).allocatable));
            sieve.record(lacking, Reason::Insufficient(resource.name()));
        }
    }
    sieve.alive.subtract(&short);
}

pub(super) fn causes(reason: &Reason, attempt: &Attempt<'_>, cluster: &Cluster, node: NodeId) -> Vec<Cause> {
    let ledger = cluster.resources.ledger(node);
    let (resource, requested, free, allocatable) = match reason {
        Reason::Insufficient(name) => {
            let resource = Resource::named(name);
            let account = ledger.account(&resource);
            (name.clone(), attempt.class.shape.demand.get(&resource), account.free().max(0) as i64, account.allocatable)
        }
        _ => (PODS.into(), 1, 0, ledger.max_pods),
    };
    vec![Cause::Shortfall { resource, requested, free, allocatable }]
}

/// A profile's settings for the two plugins. A weight of 0 means that the plugin does not score.
#[derive(Clone, Debug)]
pub(crate) struct ResourceScoring {
    strategy: ScoringStrategy,
    scored: Vec<(Resource, i64)>,
    balanced: Vec<Resource>,
    fit_weight: i64,
    balance_weight: i64,
}

impl ResourceScoring {
    pub(crate) fn new(args: &PluginArgs, scores: &[(Plugin, i64)]) -> Self {
        let weight = |plugin| scores.iter().find(|(other, _)| *other == plugin).map_or(0, |(_, weight)| *weight);
        let known = |name: &str| FIXED.contains(&name) || is_scalar(name);
        let scored = args.scored_resources.iter().filter(|(name, _)| known(name));
        Self {
            strategy: args.scoring_strategy.clone(),
            scored: scored.map(|(name, weight)| (Resource::named(name), *weight)).collect(),
            balanced: args.balanced_resources.iter().filter(|name| known(name)).map(Resource::named).collect(),
            fit_weight: weight(Plugin::NodeResourcesFit),
            balance_weight: weight(Plugin::NodeResourcesBalancedAllocation),
        }
    }

    /// The most that [`Self::total`] can be.
    pub(crate) fn most(&self) -> i64 {
        100 * (self.fit_weight + self.balance_weight)
    }

    /// Both scores, weighted.
    pub(crate) fn total(&self, shape: &Shape, ledger: &Ledger) -> i32 {
        (self.fit_weight * self.fit(shape, ledger) + self.balance_weight * self.balance(shape, ledger).unwrap_or(0))
            as i32
    }

    pub(crate) fn fit(&self, shape: &Shape, ledger: &Ledger) -> i64 {
        let (demand, mut sum, mut weights) = (&shape.demand, 0, 0);
        for (resource, weight) in self.scored.iter().filter(|(resource, _)| applies(resource, demand)) {
            let account = ledger.account(resource);
            let (allocatable, used) = match *resource {
                _ if account.allocatable == 0 => continue,
                Resource::Fixed(i @ 0..2) => (account.allocatable, ledger.non_zero[i] + i128::from(demand.non_zero[i])),
                _ => (account.allocatable, account.requested + i128::from(demand.get(resource))),
            };
            let used = used.min(allocatable.into()) as i64;
            let score = match &self.strategy {
                ScoringStrategy::LeastAllocated => (allocatable - used) * 100 / allocatable,
                ScoringStrategy::MostAllocated => used * 100 / allocatable,
                ScoringStrategy::RequestedToCapacityRatio(points) => {
                    match interpolate(points, used * 100 / allocatable) {
                        0 => continue,
                        score => score,
                    }
                }
            };
            (sum, weights) = (sum + score * weight, weights + weight);
        }
        match self.strategy {
            _ if weights == 0 => 0,
            ScoringStrategy::RequestedToCapacityRatio(_) => (sum as f64 / weights as f64).round() as i64,
            _ => sum / weights,
        }
    }

    /// `None` for a pod that requests none of the resources.
    pub(crate) fn balance(&self, shape: &Shape, ledger: &Ledger) -> Option<i64> {
        let demand = &shape.demand;
        let fractions = || {
            self.balanced.iter().filter(|resource| applies(resource, demand)).filter_map(|resource| {
                let account = ledger.account(resource);
                let used = (account.requested + i128::from(demand.get(resource))).min(account.allocatable.into());
                (account.allocatable != 0).then(|| used as i64 as f64 / account.allocatable as f64)
            })
        };
        let mut first = fractions();
        let deviation = match (first.next(), first.next(), first.count()) {
            (Some(a), Some(b), 0) => ((a - b) / 2.0).abs(),
            (Some(_), Some(_), more) => {
                let n = (more + 2) as f64;
                let mean = fractions().sum::<f64>() / n;
                (fractions().map(|fraction| (fraction - mean) * (fraction - mean)).sum::<f64>() / n).sqrt()
            }
            _ => 0.0,
        };
        self.balances(demand).then_some(((1.0 - deviation) * 100.0) as i64)
    }

    fn balances(&self, demand: &Demand) -> bool {
        self.balanced.iter().any(|resource| demand.get(resource) != 0)
    }

    /// The kernel's form of these scores, where they involve CPU and memory alone.
    pub(crate) fn formula(&self, shape: &Shape) -> Option<Formula> {
        let demand = &shape.demand;
        let mut resource_weights = [0.0; 2];
        for (resource, weight) in self.scored.iter().filter(|(it, _)| self.fit_weight > 0 && applies(it, demand)) {
            let Resource::Fixed(i @ 0..2) = *resource else { return None };
            resource_weights[i] += *weight as f64;
        }
        let balance_weight = if self.balances(demand) { self.balance_weight } else { 0 };
        let balanced = || self.balanced.iter().filter(|resource| applies(resource, demand));
        let both = balanced().count() == 2 && (0..2).all(|i| balanced().any(|it| *it == Resource::Fixed(i)));
        let linear = !matches!(self.strategy, ScoringStrategy::RequestedToCapacityRatio(_));
        let float = |amount: i64| amount.min(2 * MAX_EXACT) as f64;
        ((both || balance_weight == 0) && (linear || self.fit_weight == 0)).then(|| Formula {
            request: [float(demand.fixed[0]), float(demand.fixed[1])],
            non_zero: demand.non_zero.map(float),
            most_allocated: self.strategy == ScoringStrategy::MostAllocated,
            resource_weights,
            fit_weight: self.fit_weight as f64,
            balance_weight: balance_weight as f64,
        })
    }
}

/// A scalar resource has no say in the score of a pod that does not request it.
fn applies(resource: &Resource, demand: &Demand) -> bool {
    matches!(resource, Resource::Fixed(_)) || demand.get(resource) != 0
}

fn interpolate(points: &[(i64, i64)], utilization: i64) -> i64 {
    match points.iter().position(|(at, _)| utilization <= *at) {
        None => points.last().map_or(0, |(_, score)| score * 10),
        Some(0) => points[0].1 * 10,
        Some(i) => {
            let ((u0, s0), (u1, s1)) = (points[i - 1], points[i]);
            s0 * 10 + (s1 - s0) * 10 * (utilization - u0) / (u1 - u0)
        }
    }
}
