//! What the model expects of workloads and nodes, from made-up usage.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::{Model, Outlook, Round, WorkloadId};
use plimsoll_model::*;

const HOUR: u64 = 3600;
const REQUESTS: [f32; 2] = [1000.0, 1e9];

fn id(name: &str) -> WorkloadId {
    WorkloadId::new("default", "StatefulSet", name)
}

fn pod(workload: &str, started: i64) -> Pod {
    let requests =
        [(CPU, Quantity::from_milli(1000)), (MEMORY, Quantity::from_bytes(1_000_000_000))].into_iter().collect();
    let container = Container { resources: Resources { requests, ..Resources::default() }, ..Container::default() };
    let controller = Some(Arc::new(Owner { kind: "StatefulSet".into(), name: workload.into() }));
    Pod {
        meta: Meta { controller, ..Meta::named("default", "pod") },
        spec: PodSpec { containers: vec![container], ..PodSpec::default() }.into(),
        status: PodStatus { phase: Some(Phase::Running), start_time: Some(started), ..PodStatus::default() },
        node_name: None,
    }
}

/// Shows the model a round of one node, with the CPU that the node and each of its pods use.
fn observe(model: &mut Model, second: u64, node: f32, pods: &[(&Pod, Option<f32>)]) {
    let now = Duration::from_secs(second);
    let mut round = Round::new(now);
    round.add_node(&"a".into(), Some(([node, 0.0], now)));
    for (pod, cpu) in pods {
        round.add_pod(pod, cpu.map(|cpu| [cpu, 0.0]));
    }
    model.observe(&round);
}

fn outlook(model: &Model, second: u64, workload: &str) -> Outlook {
    model.forecast(Duration::from_secs(second)).pod(id(workload), REQUESTS)
}

fn unaccounted(model: &Model) -> f32 {
    model.forecast(Duration::ZERO).node("a").unwrap().unaccounted[0]
}

#[test]
fn a_workload_is_the_same_through_rollouts_and_runs() {
    let of = |kind: &str, name: &str| {
        let labels = [(POD_TEMPLATE_HASH_LABEL, "abc")].into_iter().collect();
        let controller = Some(Arc::new(Owner { kind: kind.into(), name: name.into() }));
        WorkloadId::of(&Meta { controller, labels, ..Meta::named("shop", "pod") })
    };
    let named = |kind, name| WorkloadId::new("shop", kind, name);
    assert_eq!(of("ReplicaSet", "my-web-abc"), named("Deployment", "my-web"));
    assert_eq!(of("ReplicaSet", "my-web"), named("ReplicaSet", "my-web"));
    assert_eq!(of("Job", "report-29012345"), named("CronJob", "report"));
    assert_eq!(of("Job", "report-2"), named("Job", "report-2"));
    assert_eq!(of("Node", "a"), named("Pod", "pod"));
}

#[test]
fn the_daily_peak_is_expected_at_its_hour() {
    let mut model = Model::default();
    let at = |second: u64| if (12..15).contains(&(second / HOUR % 24)) { 3000.0 } else { 500.0 };
    for second in (0..(48 + 9) * HOUR).step_by(300) {
        model.observe_workload(id("web"), Duration::from_secs(second), [at(second), 0.0]);
    }
    // It is 09:00, and the fifth span is from 13:00 to 14:30.
    let outlook = outlook(&model, (48 + 9) * HOUR, "web");
    assert_eq!([outlook.present()[0], outlook.usage[4], outlook.usage[8]].map(f32::round), [500.0, 3000.0, 500.0]);
}

#[test]
fn a_spike_that_never_came_back_at_its_hour_is_not_expected() {
    let mut model = Model::default();
    // Each day has one busy hour, and never the same.
    let at = |second: u64| if second / HOUR % 24 == second / HOUR / 24 * 3 + 2 { 5000.0 } else { 500.0 };
    for second in (0..6 * 24 * HOUR).step_by(300) {
        model.observe_workload(id("web"), Duration::from_secs(second), [at(second), 0.0]);
    }
    let peak = outlook(&model, 6 * 24 * HOUR, "web").peak()[0];
    assert!(peak < 900.0, "{peak}");
}

#[test]
fn a_weekly_peak_is_expected_on_its_day_only() {
    const DAY: u64 = 24 * HOUR;
    let mut model = Model::default();
    let at =
        |second: u64| if second / DAY % 7 == 3 && (8..20).contains(&(second / HOUR % 24)) { 3000.0 } else { 500.0 };
    let mut peaks = Vec::new();
    for second in (0..28 * DAY).step_by(600) {
        model.observe_workload(id("web"), Duration::from_secs(second), [at(second), 0.0]);
        if second >= 21 * DAY && second % DAY == 0 {
            peaks.push(outlook(&model, second, "web").peak()[0]);
        }
    }
    let is_right = |(day, peak): (usize, &f32)| if day == 3 { *peak > 2700.0 } else { *peak < 700.0 };
    assert!(peaks.iter().enumerate().all(is_right), "{peaks:?}");
}

#[test]
fn a_rise_is_believed_at_once_and_a_fall_slowly() {
    let after = |usage: f32| {
        let mut model = Model::default();
        for second in (0..2 * HOUR + 120).step_by(15) {
            model.observe_workload(
                id("web"),
                Duration::from_secs(second),
                [if second < 2 * HOUR { 1000.0 } else { usage }, 0.0],
            );
        }
        outlook(&model, 2 * HOUR + 120, "web").present()[0]
    };
    assert!(after(2000.0) > 1950.0 && after(100.0) > 900.0, "{} and {}", after(2000.0), after(100.0));
}

#[test]
fn a_workload_never_seen_starts_from_its_requests_times_what_others_use_of_theirs() {
    let mut model = Model::default();
    assert_eq!(outlook(&model, 0, "new").present(), REQUESTS);
    observe(&mut model, HOUR, 600.0, &[(&pod("old", 0), Some(600.0))]);
    assert_eq!(outlook(&model, HOUR, "new").present()[0], 600.0);
}

#[test]
fn a_new_pod_is_believed_only_when_it_is_busy() {
    let expected = |cpu| {
        let mut model = Model::default();
        observe(&mut model, HOUR, cpu, &[(&pod("new", HOUR as i64 - 10), Some(cpu))]);
        outlook(&model, HOUR, "new").present()[0] + unaccounted(&model)
    };
    assert_eq!(expected(0.0), 1000.0);
    assert_eq!(expected(2500.0), 2500.0);
}

#[test]
fn a_node_keeps_what_its_pods_do_not_account_for() {
    let web = pod("web", 0);
    let after = |pods: &[(&Pod, Option<f32>)]| {
        let mut model = Model::default();
        observe(&mut model, HOUR, 1500.0, pods);
        unaccounted(&model)
    };
    assert_eq!(after(&[]), 1500.0);
    assert_eq!(after(&[(&web, Some(400.0))]), 1100.0);
    assert_eq!(after(&[(&web, None); 2]), -500.0);
}

#[test]
fn no_samples_give_a_forecast_that_is_not_a_number() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut model = Model::default();
    let pods = [pod("a", 0), pod("b", i64::MAX), pod("a", i64::MIN)];
    let mut second = 10 * HOUR;
    for _ in 0..3000 {
        second = second.saturating_add_signed([0, 15, 900, -4000, 90_000][rng.usize(..5)]);
        let mut amount = || [0.0, 1.0, 1e5, 9e17, -1.0, f32::NAN, f32::INFINITY][rng.usize(..7)];
        let samples = pods.each_ref().map(|pod| (pod, Some(amount())));
        observe(&mut model, second, amount(), &samples);
        let forecast = model.forecast(Duration::from_secs(second));
        let Outlook { usage } = forecast.pod(id("a"), REQUESTS);
        assert!(usage.iter().all(|amount| amount.is_finite() && *amount >= 0.0), "{usage:?}");
        assert!(forecast.nodes().all(|(_, node)| node.unaccounted[0].is_finite()));
    }
}

#[test]
fn what_has_not_been_seen_for_long_is_forgotten() {
    let mut model = Model::default();
    observe(&mut model, HOUR, 0.0, &[(&pod("gone", 0), Some(1.0))]);
    model.observe(&Round::new(Duration::from_secs(7 * 24 * HOUR)));
    assert_eq!(model.n_workloads(), 1);
    model.observe(&Round::new(Duration::from_secs(9 * 24 * HOUR)));
    assert_eq!(model.n_workloads(), 0);
    assert_eq!(model.forecast(Duration::ZERO).nodes().count(), 0);
}

#[test]
fn a_pod_that_only_its_nodes_sample_shows_is_not_counted_twice() {
    let new = pod("new", HOUR as i64);
    let after = |node: f32| {
        let mut model = Model::default();
        observe(&mut model, HOUR, 500.0, &[]);
        observe(&mut model, HOUR + 10, node, &[(&new, None)]);
        unaccounted(&model)
    };
    // Its outlook, of 1000m, stands for the rise up to that much.
    assert_eq!([after(500.0), after(1300.0), after(1900.0)], [500.0, 500.0, 900.0]);
}
