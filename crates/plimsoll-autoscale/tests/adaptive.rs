//! The adaptive mode over hours of made-up load, with one sample and one decision in each period.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_autoscale::*;
use plimsoll_manifest::{Input, Options};
use plimsoll_model::*;

const HOUR: u32 = 3600;
const EPOCH: u32 = 1_000_000;
const ADAPTIVE: &str = "adaptive: {}";

struct World {
    autoscaler: Autoscaler,
    /// Of a pod that requests 1000m.
    spec: Shared<PodSpec>,
    pods: Vec<Arc<Pod>>,
    samples: Samples,
    history: History,
    /// In seconds, as are the next two.
    time: u32,
    period: u32,
    startup: u32,
    outlook: Option<Outlook>,
    events: Vec<Event>,
}

/// Of one run.
struct Outcome {
    unserved_percent: f64,
    mean_size: f64,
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

/// Ten cores, with a long tail of bursts.
fn noisy() -> impl FnMut(u32) -> f64 {
    let mut rng = fastrand::Rng::with_seed(1);
    move |_| 6000.0 - 2000.0 * ((1.0 - rng.f64()) * (1.0 - rng.f64())).ln()
}

impl World {
    /// The utilisation target is 80% unless `spec` has metrics.
    fn new(spec: &str) -> Self {
        let head = "apiVersion: plimsoll.dev/v1alpha1, kind: Autoscaler, metadata: {name: a}";
        let input = Input::parse("spec", &format!("{{{head}, spec: {{{spec}}}}}"), &Options::default());
        let (Object::Autoscaler(autoscaler), []) = (&input.objects[0], &input.diagnostics[..]) else {
            panic!("{:?}", input.diagnostics)
        };
        let mut world = Self {
            history: History::new(autoscaler, 12, now(EPOCH)),
            autoscaler: Autoscaler::clone(autoscaler),
            spec: pod_spec(ResourceList::default()),
            pods: Vec::new(),
            samples: Samples::default(),
            time: EPOCH - HOUR,
            period: 15,
            startup: 120,
            outlook: None,
            events: Vec::new(),
        };
        world.resize(12);
        world.time = EPOCH;
        world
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

    /// Gives what the ready pods could not serve within their requests.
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
        let seen = Observation {
            autoscaler: &self.autoscaler,
            scale: &Scale { replicas, status_replicas: replicas, selector: "a".into() },
            pods: &self.pods,
            samples: &self.samples,
            obstacle: None,
            settings: &Settings::default(),
            now: now(self.time),
        };
        let decision = decide(&seen, &self.history);
        self.history.record(&seen, &decision, true);
        let (status, events) = report(&seen, &decision, None, &self.autoscaler.status);
        (self.autoscaler.status, self.outlook) = (status, decision.outlook);
        self.events.extend(events);
        self.resize(decision.rescale().unwrap_or(replicas));
    }

    /// `load` is given the seconds since this run began.
    fn run(&mut self, seconds: u32, mut load: impl FnMut(u32) -> f64) -> Outcome {
        let (mut unserved, mut total, mut sizes) = (0.0, 0.0, Vec::new());
        for second in (0..seconds).step_by(self.period as usize) {
            let demand = load(second);
            (unserved, total) = (unserved + self.serve(demand), total + demand);
            self.decide();
            sizes.push(self.pods.len());
        }
        let mean_size = sizes.iter().sum::<usize>() as f64 / sizes.len() as f64;
        Outcome { unserved_percent: 100.0 * unserved / total, mean_size, sizes }
    }

    /// After two hours of this load.
    fn settled(mut self, demand: f64) -> Self {
        self.run(2 * HOUR, |_| demand);
        self
    }

    fn state(&self) -> &str {
        self.autoscaler.status.conditions.iter().find(|it| it.r#type == "Adaptive").map_or("", |it| &it.reason)
    }
}

#[test]
fn the_unserved_share_follows_the_setting() {
    for percent in [0.3, 2.0] {
        let (mut world, mut load) = (World::new(&format!("adaptive: {{unservedPercent: {percent}}}")), noisy());
        world.run(4 * HOUR, &mut load);
        let unserved = world.run(10 * HOUR, &mut load).unserved_percent;
        assert!((percent / 2.0..percent * 1.5).contains(&unserved), "{unserved} for {percent}");
    }
}

#[test]
fn noisy_load_is_served_better_by_fewer_pods_than_with_a_target() {
    let [adaptive, plain] = ["adaptive: {unservedPercent: 0.2}", "minReplicas: 1"].map(|spec| {
        let (mut world, mut load) = (World::new(spec), noisy());
        world.run(3 * HOUR, &mut load);
        let outcome = world.run(6 * HOUR, &mut load);
        (outcome.unserved_percent, outcome.mean_size)
    });
    assert!(adaptive.0 < plain.0 && adaptive.1 < plain.1, "{adaptive:?} against {plain:?}");
}

#[test]
fn the_target_applies_for_an_hour_and_then_the_size_falls_by_degrees() {
    for period in [5, 15, 20] {
        let mut world = World { period, ..World::new(ADAPTIVE) };
        assert_eq!((world.run(HOUR - 60, |_| 20_000.0).sizes.last(), world.state()), (Some(&25), "Learning"));
        let sizes = world.run(1200, |_| 20_000.0).sizes;
        assert_eq!((sizes.last(), world.state()), (Some(&21), "Forecasting"), "{period}");
        assert!(sizes.windows(2).all(|it| it[1] <= it[0] && it[0] <= it[1] + 1), "{sizes:?}");
        assert_eq!(
            world.events.last().unwrap().message,
            "New size: 21; reason: expected cpu demand and headroom below capacity"
        );
    }
}

#[test]
fn a_restart_or_a_long_gap_brings_the_target_back() {
    let restart = |world: &mut World| world.history = History::new(&world.autoscaler, 9, now(world.time));
    for interrupt in [restart, |world: &mut World| world.time += HOUR] {
        let mut world = World::new(ADAPTIVE).settled(8500.0);
        assert_eq!(world.pods.len(), 9);
        interrupt(&mut world);
        assert_eq!((world.run(60, |_| 8500.0).sizes, world.state()), (vec![11; 4], "Learning"));
    }
}

#[test]
fn a_jump_in_load_is_met_within_a_minute_and_not_paid_for_all_day() {
    let mut world = World::new(ADAPTIVE).settled(5000.0);
    let sizes = world.run(2 * HOUR, |_| 15_000.0).sizes;
    assert!(sizes[3] >= 15 && sizes.iter().all(|it| *it <= 30) && sizes.last() <= Some(&20), "{sizes:?}");
}

#[test]
fn slower_pods_are_asked_for_earlier() {
    let [quick, slow] = [30, 600].map(|startup| {
        let mut world = World { startup, ..World::new(ADAPTIVE) };
        let ramp = |second| 5000.0 + 2.0 * f64::from(second);
        world.run(HOUR + 900, ramp);
        let unserved = world.run(HOUR, |second| ramp(HOUR + 900 + second)).unserved_percent;
        let Some(Outlook::Planned(plan)) = world.outlook else { panic!("{:?}", world.outlook) };
        assert!(plan.startup.as_secs() == u64::from(startup) && unserved < 0.1, "{plan:?} leaves {unserved}");
        plan.expected
    });
    assert!(slow > quick + 600.0, "{slow} and {quick}");
}

#[test]
fn demand_that_cpu_limits_hide_is_found() {
    let mut world = World { spec: pod_spec(cpu(1000)), ..World::new(ADAPTIVE) };
    world.pods.iter_mut().for_each(|pod| Arc::make_mut(pod).spec = world.spec.clone());
    let mut world = world.settled(8000.0);
    assert_eq!(world.run(600, |_| 8000.0).sizes, [10; 40]);
    world.run(30, |_| 25_000.0);
    assert_eq!(world.state(), "Throttled");
    world.run(900, |_| 25_000.0);
    assert_eq!(world.run(600, |_| 25_000.0).unserved_percent, 0.0);
}

#[test]
fn bounds_policies_and_other_metrics_still_hold() {
    let behavior = "behavior: {scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 60}]}}";
    let mut world = World::new(&format!("{ADAPTIVE}, minReplicas: 7, maxReplicas: 12, {behavior}")).settled(2000.0);
    assert_eq!(world.pods.len(), 7);
    let sizes = world.run(600, |_| 40_000.0).sizes;
    assert_eq!([sizes[3], sizes[7], sizes[39]], [8, 9, 12]);

    let cpu = |target| format!("{{type: Resource, resource: {{name: cpu, target: {target}}}}}");
    let metrics = [cpu("{averageValue: 500m}"), cpu("{averageUtilization: 20}")].join(", ");
    let world = World::new(&format!("{ADAPTIVE}, metrics: [{metrics}]")).settled(3000.0);
    assert_eq!((world.pods.len(), world.state()), (6, "Forecasting"));
}

#[test]
fn a_long_start_is_believed_unless_a_pod_that_is_no_older_was_quick() {
    let startup = |times: [u32; 3]| {
        let mut world = World::new(ADAPTIVE);
        world.resize(3);
        for ((pod, taken), age) in world.pods.iter_mut().zip(times).zip([9 * HOUR, 8 * HOUR, 7 * HOUR]) {
            let status = &mut Arc::make_mut(pod).status;
            status.start_time = Some((EPOCH - age).into());
            status.readiness = Some(Readiness { status: Some(true), since: (EPOCH - age + taken).into() });
        }
        match world.settled(2400.0).outlook {
            Some(Outlook::Planned(plan)) => plan.startup.as_secs(),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!([[1860; 3], [20, 3000, 3000], [3000, 3000, 20], [5 * HOUR; 3]].map(startup), [1860, 3000, 20, 60]);
}

#[test]
fn a_jump_that_has_been_seen_before_is_overshot_by_a_quarter_at_most() {
    let hourly = |second| if second % HOUR < 600 { 12_000.0 } else { 4000.0 };
    let mut world = World::new(ADAPTIVE);
    world.run(3 * HOUR, hourly);
    assert_eq!(world.run(3 * HOUR, hourly).sizes.iter().max(), Some(&15));
}
