//! The rebalancer on drawn clusters, judged by where each pod was at each time.

use std::collections::BTreeSet;

use plimsoll_simulate::{Outcome, Stay};

use crate::case::*;
use crate::common::*;

const STARTUP: u64 = 90;
const HOURS: u64 = 8;

/// What a workload asks of its pods' places.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    None,
    Apart,
    Spread,
    OnSsd,
    NoDisruption,
}

struct App {
    name: String,
    replicas: usize,
    rule: Rule,
}

impl App {
    fn objects(&self, scheduler: &str) -> Vec<String> {
        let name = &self.name;
        let rule = match self.rule {
            Rule::None | Rule::NoDisruption => String::new(),
            Rule::Apart => required("podAntiAffinity", name, ""),
            Rule::Spread => spread_by_host(name),
            Rule::OnSsd => "nodeSelector: {disk: ssd}".into(),
        };
        let spec = format!("schedulerName: {scheduler}, {}, {rule}", cpu("200m"));
        let limit = if self.rule == Rule::NoDisruption { "maxUnavailable: 0" } else { "maxUnavailable: 1" };
        vec![workload("Deployment", name, &format!("replicas: {}", self.replicas), &spec), budget(name, name, limit)]
    }

    #[track_caller]
    fn assert_kept(&self, outcome: &Outcome, n_nodes: usize, seed: u64) {
        let stays =
            Vec::from_iter(outcome.stays.iter().filter(|stay| *stay.workload == format!("default/{}", self.name)));
        let context = format!("seed {seed}, {:?}: {stays:#?}", self.rule);
        if self.rule == Rule::NoDisruption || self.replicas == 1 {
            assert_eq!(stays.len(), self.replicas, "{context}");
        }
        for time in stays.iter().map(|stay| stay.bound).filter(|time| *time > 0) {
            let is_there = |stay: &&&Stay| stay.bound <= time && stay.ended.is_none_or(|ended| ended > time);
            let there = Vec::from_iter(stays.iter().filter(is_there));
            assert_eq!(there.len(), self.replicas, "{context}");
            assert!(there.iter().filter(|stay| stay.bound + STARTUP > time).count() <= 1, "{context}");
            let nodes = BTreeSet::from_iter(there.iter().map(|stay| &stay.node));
            match self.rule {
                Rule::Apart | Rule::Spread => assert_eq!(nodes.len(), self.replicas.min(n_nodes), "{context}"),
                Rule::OnSsd => assert!(nodes.iter().all(|node| node.starts_with("ssd")), "{context}"),
                Rule::None | Rule::NoDisruption => {}
            }
        }
    }
}

#[test]
fn on_a_steady_cluster_it_stops_and_no_move_breaks_a_budget_or_a_rule() {
    let mut n_with_moves = 0;
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let n_nodes = rng.usize(5..9);
        let rules = [Rule::None, Rule::None, Rule::Apart, Rule::Spread, Rule::OnSsd, Rule::NoDisruption];
        let draw =
            |i| App { name: format!("app{i}"), replicas: rng.usize(1..5), rule: rules[rng.usize(..rules.len())] };
        let apps = Vec::from_iter((0..10).map(draw));
        let weights = Vec::from_iter(apps.iter().map(|_| rng.f64().powi(2) + 0.02));
        let total: f64 = apps.iter().zip(&weights).map(|(app, weight)| app.replicas as f64 * weight).sum();
        let mut load = "series,metric,0\n".to_owned();
        for (app, weight) in apps.iter().zip(weights) {
            load += &format!("default/{},cpu_milli,{:.0}\n", app.name, weight / total * 0.62 * 8000.0 * n_nodes as f64);
        }
        let scheduler = if seed % 3 == 0 { "default-scheduler" } else { "plimsoll" };
        let objects = Vec::from_iter(apps.iter().flat_map(|app| app.objects(scheduler)));
        let nodes = format!("3:cpu=8,name=ssd,label=disk=ssd {}:cpu=8", n_nodes - 3);
        let spec = format!("duration: {HOURS}h, warmup: {}h, startupDelay: {STARTUP}s", HOURS / 2);
        let [without, with] =
            [false, true].map(|rebalances| Case { load: &load, rebalances, ..case(&nodes, &objects, &spec) }.run());

        let moved_at = Vec::from_iter(with.stays.iter().filter_map(|stay| stay.ended));
        assert_eq!(Some(moved_at.len()), with.n_moves);
        assert!(moved_at.iter().all(|time| *time < HOURS / 2 * 3600), "seed {seed}: {moved_at:?}");
        assert!(
            without.figures.hot_node_minutes > 0 || moved_at.is_empty(),
            "seed {seed}: a balanced cluster got moves"
        );
        assert!(peak(&with) <= peak(&without), "seed {seed}");
        assert_eq!(with.figures.pending_hours, 0.0, "seed {seed}");
        for app in &apps {
            app.assert_kept(&with, n_nodes, seed);
        }
        n_with_moves += usize::from(!moved_at.is_empty());
    }
    assert!(n_with_moves >= 15, "only {n_with_moves} clusters tried the rebalancer");
}

/// The load of the hottest node at the end.
fn peak(outcome: &Outcome) -> f32 {
    outcome.timeline.nodes.iter().map(|node| *node.cpu.last().unwrap()).fold(0.0, f32::max)
}
