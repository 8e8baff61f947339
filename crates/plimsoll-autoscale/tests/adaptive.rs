//! The adaptive mode over hours of made-up load, with one sample and one decision in each period.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_autoscale::*;
use plimsoll_manifest::{Input, Options};
use plimsoll_model::*;

const HOUR: u32 = 3600;
/// When each test begins, in seconds since the Unix epoch.
const EPOCH: u32 = 1_000_000;
const ADAPTIVE: &str = "adaptive: {}";

/// One autoscaler and its pods, which share a load evenly.
struct Cluster {
    autoscaler: Autoscaler,
    /// The spec of each pod, which requests 1000m.
    spec: Shared<PodSpec>,
    pods: Vec<Arc<Pod>>,
    samples: Samples,
    history: History,
    /// The present time, in seconds since the Unix epoch.
    time: u32,
    /// How many seconds pass from one sample and decision to the next.
    period: u32,
    /// How many seconds a pod takes to become ready.
    startup: u32,
    adaptive: Option<AdaptiveStatus>,
    events: Vec<Event>,
}

/// How well one run was served, and by how many pods.
struct Outcome {
    unserved_percent: f64,
    mean_size: f64,
    /// The number of pods after each decision.
    sizes: Vec<usize>,
}

fn cpu(milli: i64) -> ResourceList {
    [(CPU, Quantity::from_milli(milli))].into_iter().collect()
}

fn now(time: u32) -> Now {
    Now { unix: Duration::from_secs(time.into()), steady: Duration::from_secs(time.into()) }
}

fn pod_spec(limits: ResourceList) -> Shared<PodSpec> {
    let resources = Resources { requests: cpu(1000), limits };
    PodSpec { containers: vec![Container { resources, ..Container::default() }], ..PodSpec::default() }.into()
}

/// Returns a load of ten cores, with a long tail of bursts.
fn noisy() -> impl FnMut(u32) -> f64 {
    let mut rng = fastrand::Rng::with_seed(1);
    move |_| 6000.0 - 2000.0 * ((1.0 - rng.f64()) * (1.0 - rng.f64())).ln()
}

impl Cluster {
    /// Starts with 12 pods, and an `Autoscaler` with this spec. Its utilisation target is 80% unless the spec has
    /// metrics.
    fn new(spec: &str) -> Self {
        let head = "apiVersion: plimsoll.dev/v1alpha1, kind: Autoscaler, metadata: {name: a}";
        let target = "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}";
        let most = if spec.contains("maxReplicas") { "" } else { "maxReplicas: 2147483647, " };
        let input = Input::parse("spec", &format!("{{{head}, spec: {{{target}, {most}{spec}}}}}"), &Options::default());
        assert!(input.diagnostics.is_empty(), "{:?}", input.diagnostics);
        let Object::Autoscaler(autoscaler) = &input.objects[0] else { panic!("{:?}", input.objects) };
        let mut cluster = Self {
            history: History::new(autoscaler, 12, now(EPOCH)),
            autoscaler: Autoscaler::clone(autoscaler),
            spec: pod_spec(ResourceList::default()),
            pods: Vec::new(),
            samples: Samples::default(),
            time: EPOCH - HOUR,
            period: 15,
            startup: 120,
            adaptive: None,
            events: Vec::new(),
        };
        cluster.resize(12);
        cluster.time = EPOCH;
        cluster
    }

    fn resize(&mut self, size: u32) {
        self.pods.truncate(size as usize);
        while self.pods.len() < size as usize {
            let status = PodStatus {
                phase: Some(Phase::Running),
                start_time: Some(self.time.into()),
                readiness: Some(Readiness { status: Some(false), since: self.time.into() }),
                ..PodStatus::default()
            };
            let meta = Meta::named("default", format!("web-{}", self.pods.len()));
            self.pods.push(Pod { meta, spec: self.spec.clone(), status, node_name: None }.into());
        }
    }

    /// Plays one period of `demand`, and returns what the ready pods could not serve within their requests.
    fn serve(&mut self, demand: f64) -> f64 {
        for pod in self.pods.iter_mut().filter(|pod| !pod.status.is_ready()) {
            let since = pod.status.start_time.unwrap() + i64::from(self.startup);
            if since <= self.time.into() {
                Arc::make_mut(pod).status.readiness = Some(Readiness { status: Some(true), since });
            }
        }
        self.time += self.period;
        let ready = || self.pods.iter().filter(|pod| pod.status.is_ready());
        let limit = self.spec.limits().get(CPU).map_or(i64::MAX, Quantity::milli);
        let containers = vec![(Str::default(), cpu(limit.min(demand as i64 / ready().count() as i64)))];
        let usage = PodUsage { timestamp: now(self.time).unix, window: now(self.period).unix, containers };
        self.samples.usage = Ok(ready().map(|pod| (pod.meta.name.clone(), usage.clone())).collect());
        (demand - 1000.0 * ready().count() as f64).max(0.0)
    }

    fn decide(&mut self) {
        let replicas = self.pods.len() as u32;
        let observation = Observation {
            autoscaler: &self.autoscaler,
            scale: &Scale { replicas, status_replicas: replicas, selector: "a".into() },
            pods: &self.pods,
            samples: &self.samples,
            obstacle: None,
            settings: &Settings::default(),
            now: now(self.time),
        };
        let decision = decide(&observation, &self.history);
        self.history.record(&observation, &decision, true);
        let (status, events) = report(&observation, &decision, None, &self.autoscaler.status);
        self.autoscaler.status = status;
        self.adaptive = decision.adaptive;
        self.events.extend(events);
        self.resize(decision.rescale().unwrap_or(replicas));
    }

    /// Plays this many seconds. `load` is given the seconds since this run began.
    fn run(&mut self, seconds: u32, mut load: impl FnMut(u32) -> f64) -> Outcome {
        let mut unserved = 0.0;
        let mut total = 0.0;
        let mut sizes = Vec::new();
        for second in (0..seconds).step_by(self.period as usize) {
            let demand = load(second);
            unserved += self.serve(demand);
            total += demand;
            self.decide();
            sizes.push(self.pods.len());
        }
        let mean_size = sizes.iter().sum::<usize>() as f64 / sizes.len() as f64;
        Outcome { unserved_percent: 100.0 * unserved / total, mean_size, sizes }
    }

    /// Returns the cluster after two hours of this load.
    fn settled(mut self, demand: f64) -> Self {
        self.run(2 * HOUR, |_| demand);
        self
    }

    /// Lets this many seconds pass with a decision in each period, while the metrics API repeats its last sample.
    fn run_on_last_sample(&mut self, seconds: u32) {
        for _ in 0..seconds / self.period {
            self.time += self.period;
            self.decide();
        }
    }

    /// Returns the headroom of the last decision's plan.
    fn headroom(&self) -> f64 {
        let Some(AdaptiveStatus::Planned(plan)) = self.adaptive else { panic!("{:?}", self.adaptive) };
        plan.headroom
    }

    /// Returns the reason of the `Adaptive` condition.
    fn state(&self) -> &str {
        let condition = self.autoscaler.status.conditions.iter().find(|condition| condition.r#type == "Adaptive");
        condition.map_or("", |condition| &condition.reason)
    }
}

#[test]
fn the_unserved_share_follows_the_setting() {
    for percent in [0.3, 2.0] {
        let mut cluster = Cluster::new(&format!("adaptive: {{unservedPercent: {percent}}}"));
        let mut load = noisy();
        cluster.run(4 * HOUR, &mut load);
        let unserved = cluster.run(10 * HOUR, &mut load).unserved_percent;
        assert!((percent / 2.0..percent * 1.5).contains(&unserved), "{unserved} for {percent}");
    }
}

#[test]
fn noisy_load_is_served_better_by_fewer_pods_than_with_a_target() {
    let [adaptive, plain] = ["adaptive: {unservedPercent: 0.2}", "minReplicas: 1"].map(|spec| {
        let mut cluster = Cluster::new(spec);
        let mut load = noisy();
        cluster.run(3 * HOUR, &mut load);
        cluster.run(6 * HOUR, &mut load)
    });
    assert!(
        adaptive.unserved_percent < plain.unserved_percent,
        "{} against {}",
        adaptive.unserved_percent,
        plain.unserved_percent
    );
    assert!(adaptive.mean_size < plain.mean_size, "{} against {}", adaptive.mean_size, plain.mean_size);
}

#[test]
fn the_target_applies_for_an_hour_and_then_the_size_falls_by_degrees() {
    for period in [5, 15, 20] {
        let mut cluster = Cluster { period, ..Cluster::new(ADAPTIVE) };
        assert_eq!((cluster.run(HOUR - 60, |_| 20_000.0).sizes.last(), cluster.state()), (Some(&25), "Learning"));
        let sizes = cluster.run(1200, |_| 20_000.0).sizes;
        assert_eq!((sizes.last(), cluster.state()), (Some(&21), "Forecasting"), "{period}");
        assert!(sizes.windows(2).all(|pair| pair[1] <= pair[0] && pair[0] <= pair[1] + 1), "{sizes:?}");
        assert_eq!(
            cluster.events.last().unwrap().message,
            "New size: 21; reason: expected cpu demand and headroom below capacity"
        );
    }
}

#[test]
fn a_restart_or_a_long_gap_brings_the_target_back() {
    let restart = |cluster: &mut Cluster| cluster.history = History::new(&cluster.autoscaler, 9, now(cluster.time));
    for interrupt in [restart, |cluster: &mut Cluster| cluster.time += HOUR] {
        let mut cluster = Cluster::new(ADAPTIVE).settled(8500.0);
        assert_eq!(cluster.pods.len(), 9);
        interrupt(&mut cluster);
        assert_eq!((cluster.run(60, |_| 8500.0).sizes, cluster.state()), (vec![11; 4], "Learning"));
    }
}

#[test]
fn an_outage_of_the_metrics_does_not_make_noisy_load_seem_calm() {
    let without_decisions = |cluster: &mut Cluster| cluster.time += 540;
    let on_one_sample = |cluster: &mut Cluster| cluster.run_on_last_sample(540);
    for outage in [without_decisions, on_one_sample] {
        let mut cluster = Cluster::new(ADAPTIVE);
        cluster.run(4 * HOUR, noisy());
        cluster.run(15, |_| 10_000.0);
        let before = cluster.headroom();
        outage(&mut cluster);
        cluster.run(15, |_| 10_000.0);
        assert!(cluster.headroom() > 0.98 * before, "{} after {before}", cluster.headroom());
    }
}

#[test]
fn a_sample_that_is_served_for_ten_minutes_brings_the_target_back() {
    let mut cluster = Cluster::new(ADAPTIVE).settled(8500.0);
    cluster.run_on_last_sample(585);
    assert_eq!(cluster.state(), "Forecasting");
    cluster.run_on_last_sample(45);
    assert_eq!(cluster.state(), "Learning");
}

#[test]
fn the_unserved_share_holds_with_one_sample_a_minute() {
    let mut cluster = Cluster { period: 60, startup: 0, ..Cluster::new("adaptive: {unservedPercent: 0.3}") };
    let mut load = noisy();
    cluster.run(8 * HOUR, &mut load);
    let unserved = cluster.run(40 * HOUR, &mut load).unserved_percent;
    assert!((0.15..0.45).contains(&unserved), "{unserved}");
}

#[test]
fn a_jump_in_load_is_met_within_a_minute_and_not_paid_for_all_day() {
    let mut cluster = Cluster::new(ADAPTIVE).settled(5000.0);
    let sizes = cluster.run(2 * HOUR, |_| 15_000.0).sizes;
    assert!(sizes[3] >= 15 && sizes.iter().all(|size| *size <= 30) && sizes.last() <= Some(&20), "{sizes:?}");
}

#[test]
fn slower_pods_are_asked_for_earlier() {
    let [quick, slow] = [30, 600].map(|startup| {
        let mut cluster = Cluster { startup, ..Cluster::new(ADAPTIVE) };
        let ramp = |second| 5000.0 + 2.0 * f64::from(second);
        cluster.run(HOUR + 900, ramp);
        let unserved = cluster.run(HOUR, |second| ramp(HOUR + 900 + second)).unserved_percent;
        let Some(AdaptiveStatus::Planned(plan)) = cluster.adaptive else { panic!("{:?}", cluster.adaptive) };
        assert!(plan.startup.as_secs() == u64::from(startup) && unserved < 0.1, "{plan:?} leaves {unserved}");
        plan.expected
    });
    assert!(slow > quick + 600.0, "{slow} and {quick}");
}

#[test]
fn demand_that_cpu_limits_hide_is_found() {
    let mut cluster = Cluster { spec: pod_spec(cpu(1000)), ..Cluster::new(ADAPTIVE) };
    for pod in &mut cluster.pods {
        Arc::make_mut(pod).spec = cluster.spec.clone();
    }
    let mut cluster = cluster.settled(8000.0);
    assert_eq!(cluster.run(600, |_| 8000.0).sizes, [10; 40]);
    cluster.run(30, |_| 25_000.0);
    assert_eq!(cluster.state(), "Throttled");
    cluster.run(900, |_| 25_000.0);
    assert_eq!(cluster.run(600, |_| 25_000.0).unserved_percent, 0.0);
}

#[test]
fn bounds_policies_and_other_metrics_still_hold() {
    let behavior = "behavior: {scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 60}]}}";
    let mut cluster = Cluster::new(&format!("{ADAPTIVE}, minReplicas: 7, maxReplicas: 12, {behavior}")).settled(2000.0);
    assert_eq!(cluster.pods.len(), 7);
    let sizes = cluster.run(600, |_| 40_000.0).sizes;
    assert_eq!([sizes[3], sizes[7], sizes[39]], [8, 9, 12]);

    let cpu = |target| format!("{{type: Resource, resource: {{name: cpu, target: {target}}}}}");
    let metrics = [cpu("{type: AverageValue, averageValue: 500m}"), cpu("{type: Utilization, averageUtilization: 20}")]
        .join(", ");
    let cluster = Cluster::new(&format!("{ADAPTIVE}, metrics: [{metrics}]")).settled(3000.0);
    assert_eq!((cluster.pods.len(), cluster.state()), (6, "Forecasting"));
}

#[test]
fn a_long_start_is_believed_unless_a_pod_that_is_no_older_was_quick() {
    let startup = |times: [u32; 3]| {
        let mut cluster = Cluster::new(ADAPTIVE);
        cluster.resize(3);
        for ((pod, taken), age) in cluster.pods.iter_mut().zip(times).zip([9 * HOUR, 8 * HOUR, 7 * HOUR]) {
            let status = &mut Arc::make_mut(pod).status;
            status.start_time = Some((EPOCH - age).into());
            status.readiness = Some(Readiness { status: Some(true), since: (EPOCH - age + taken).into() });
        }
        match cluster.settled(2400.0).adaptive {
            Some(AdaptiveStatus::Planned(plan)) => plan.startup.as_secs(),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!([[1860; 3], [20, 3000, 3000], [3000, 3000, 20], [5 * HOUR; 3]].map(startup), [1860, 3000, 20, 60]);
}

#[test]
fn a_jump_that_has_been_seen_before_is_overshot_by_a_quarter_at_most() {
    let hourly = |second| if second % HOUR < 600 { 12_000.0 } else { 4000.0 };
    let mut cluster = Cluster::new(ADAPTIVE);
    cluster.run(3 * HOUR, hourly);
    assert_eq!(cluster.run(3 * HOUR, hourly).sizes.iter().max(), Some(&15));
}

/// Four times the load from 09:00 to 12:00.
fn jumping(since: u32) -> impl Fn(u32) -> f64 {
    move |second| if (9..12).contains(&((since + second) / HOUR % 24)) { 20_000.0 } else { 5000.0 }
}

#[test]
fn a_jump_at_a_fixed_hour_stops_surprising_it_and_a_restart_forgets_nothing() {
    let mut cluster = Cluster::new(ADAPTIVE);
    cluster.period = 30;
    let play_a_day = |cluster: &mut Cluster| cluster.run(24 * HOUR, jumping(cluster.time)).unserved_percent;
    let first = play_a_day(&mut cluster);
    play_a_day(&mut cluster);
    let third = play_a_day(&mut cluster);
    assert!(first > 0.2 && third < first / 10.0, "{first} and {third}");

    let mut status = cluster.autoscaler.status.clone();
    cluster.history.store_in(&mut status);
    cluster.autoscaler.status = status;
    cluster.history = History::new(&cluster.autoscaler, cluster.pods.len() as u32, now(cluster.time));
    let after_a_restart = play_a_day(&mut cluster);
    assert!(after_a_restart < first / 10.0, "{first} and {after_a_restart}");
}
