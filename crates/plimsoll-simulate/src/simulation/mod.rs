//! The loop of a run.

mod events;
mod summary;

use std::sync::Arc;

use plimsoll_cluster::{Cluster, Denial, Drain, Event, NodeRemover, Staging, WorkloadIndex};
use plimsoll_manifest::{Diagnostic, Input, Script};
use plimsoll_model::{ListedPrice, Object, Pod};
use plimsoll_scheduler::Profiles;

use crate::autoscaling::Autoscalers;
use crate::clock::{Clock, HOUR, MINUTE};
use crate::load::Load;
use crate::monitor::Monitor;
use crate::notes::{Notes, Topic};
use crate::outcome::Outcome;
use crate::policy::{Policy, has_autoscaler};
use crate::rebalancing::Rebalancing;
use crate::sizing::Sizing;
use crate::steps::{self, Steps};
use crate::tally::Tally;

/// What all runs of a comparison have in common besides their input.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The scheduler's profiles.
    pub profiles: Profiles,
    /// When the run starts, in seconds since the Unix epoch. By default it is a midnight after all of the input.
    pub start: Option<i64>,
    /// Whether no node autoscaler acts.
    pub has_fixed_nodes: bool,
    /// The user's prices, with the shapes of some instance types.
    pub prices: Arc<[ListedPrice]>,
    /// Whether the rebalancer runs.
    pub rebalances: bool,
}

/// One run of a Scenario under one policy.
///
/// Time jumps from one second at which something is due to the next. Within a second, what measures usage looks first,
/// and so sees only the past. Then the load changes and the events happen, and then the cluster settles.
pub struct Simulation<'a> {
    script: &'a Script,
    policy: Policy,
    clock: Clock,
    cluster: Cluster,
    load: Load<'a>,
    monitor: Monitor,
    autoscalers: Autoscalers,
    sizing: Sizing,
    rebalancing: Option<Rebalancing>,
    /// The drains that are not over.
    drains: Vec<Drain>,
    /// What removes idle nodes, if any pool grows.
    node_remover: Option<NodeRemover>,
    /// Whether the input has terminating pods that have not ended yet.
    has_terminating_pods: bool,
    /// How many more pods the workloads that were scaled in this second are about to make.
    n_pods_to_come: u64,
    /// What stands in the cluster for each pod that has been deleted.
    forgotten_pod: Arc<Pod>,
    tally: Tally,
    notes: Notes,
    steps: Steps,
}

impl<'a> Simulation<'a> {
    /// Sets the run up. It is an error if the input has no nodes, or if the run would take too long.
    pub fn new(
        input: &Input,
        script: &'a Script,
        settings: &Settings,
        policy: &Policy,
    ) -> Result<Self, Box<Diagnostic>> {
        let clock = Clock::new(settings.start, &input.objects);
        let mut cluster = set_up_cluster(input, script, settings, policy, clock)?;
        cluster.begin_next_stage();
        let load = Load::new(&script.trace, &cluster);
        let has_terminating_pods = cluster.pods().any(|(_, pod)| pod.pod.meta.terminating && pod.state.is_running());
        let mut simulation = Self {
            script,
            policy: policy.clone(),
            clock,
            tally: Tally::new(&script.scenario, &load),
            load,
            monitor: Monitor::new(&settings.profiles, &policy.scheduler_names(input, script), settings.rebalances),
            sizing: Sizing::new(&input.objects),
            rebalancing: settings.rebalances.then(|| Rebalancing::new(&input.objects, &settings.profiles)),
            autoscalers: Autoscalers::new(policy.autoscaler),
            drains: Vec::new(),
            node_remover: cluster.grows().then(NodeRemover::default),
            has_terminating_pods,
            n_pods_to_come: 0,
            forgotten_pod: Arc::default(),
            notes: Notes::default(),
            steps: Steps::new(script.origin.clone()),
            cluster,
        };
        simulation.follow_cluster();
        for object in &input.objects {
            if let Object::Autoscaler(autoscaler) = object {
                simulation.autoscalers.apply(
                    autoscaler,
                    &mut simulation.load,
                    &simulation.cluster,
                    &mut simulation.notes,
                );
            }
        }
        if policy.autoscaler.is_some() && !has_autoscaler(input, script) {
            let warning = Diagnostic::warning("--autoscaler changes nothing, as the input has no autoscaler");
            simulation.notes.add_single(warning.help("add a HorizontalPodAutoscaler or an Autoscaler with -f"));
        }
        simulation.steps.check(simulation.n_steps_ahead())?;
        Ok(simulation)
    }

    /// The steps that the run would take if the cluster stayed as it is.
    fn n_steps_ahead(&self) -> u64 {
        let duration = self.script.scenario.duration;
        let n_columns = self.script.trace.times.partition_point(|time| *time < duration) as u64;
        let n_series = self.load.series_from(0).count() as u64;
        self.load.n_steps_of_a_look() * (duration / MINUTE + n_columns)
            + n_series * n_columns
            + self.sizing.n_steps_of_a_pass() * (duration / MINUTE)
            + self.autoscalers.n_steps(&self.load, &self.cluster, duration)
    }

    /// Plays the Scenario to its end. `progress` is told how many hours have passed, and of how many.
    ///
    /// The first second is played even in a Scenario of no duration.
    pub fn run(&mut self, progress: &mut dyn FnMut(usize, usize)) -> Result<Outcome, Box<Diagnostic>> {
        let scenario = &self.script.scenario;
        let mut events: Vec<_> = scenario.events.iter().enumerate().collect();
        events.sort_by_key(|(_, event)| event.at);
        let mut events = events.into_iter().peekable();
        loop {
            let now = self.clock.elapsed;
            self.measure_and_autoscale()?;
            while let Some((number, event)) = events.next_if(|(_, event)| event.at <= now) {
                self.play_event(number, &event.change)?;
            }
            self.settle()?;
            self.remove_idle_nodes()?;
            // The input's next update comes once all before it is ready.
            while self.cluster.next_wakeup().is_none() && self.cluster.begin_next_stage() {
                self.settle()?;
            }

            let next_event = events.peek().map_or(u64::MAX, |(_, event)| event.at);
            self.pass_time_until(self.next_wakeup().min(next_event).min(scenario.duration));
            if now.is_multiple_of(HOUR) {
                progress((now / HOUR) as usize, scenario.duration.div_ceil(HOUR) as usize);
            }
            if self.clock.elapsed == scenario.duration {
                return Ok(self.outcome());
            }
        }
    }

    /// The cluster as the run has left it so far.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    fn measure_and_autoscale(&mut self) -> Result<(), Box<Diagnostic>> {
        self.monitor.observe(&mut self.load, self.clock);
        self.autoscalers.scrape(&self.load, self.clock, &mut self.steps);
        if self.clock.elapsed > 0 && self.clock.elapsed.is_multiple_of(MINUTE) {
            self.size_and_rebalance()?;
        }
        self.load.follow_trace(self.clock, &mut self.steps);
        for (workload, size) in self.autoscalers.decide(&self.load, &self.cluster, self.clock, &mut self.notes) {
            self.scale(workload, size)?;
        }
        Ok(())
    }

    /// Has the sizer and the rebalancer each make a pass, while usage is still as it was before this second.
    fn size_and_rebalance(&mut self) -> Result<(), Box<Diagnostic>> {
        if self.sizing.has_work() {
            self.sizing.observe(&self.load, self.clock);
            self.settle()?;
            self.sizing.pass(&mut self.cluster, &mut self.autoscalers, &self.load, self.clock);
            self.steps.take(self.sizing.n_steps_of_a_pass());
        }
        if self.rebalancing.is_some() {
            self.settle()?;
            self.monitor.inform(&mut self.cluster, self.clock);
        }
        if let Some((rebalancing, forecast)) = self.rebalancing.as_mut().zip(self.monitor.forecast.as_deref()) {
            rebalancing.pass(&mut self.cluster, forecast, &self.load, self.clock);
            self.steps.take(self.load.n_steps_of_a_look());
        }
        self.follow_cluster();
        Ok(())
    }

    /// Scales a workload, unless the pods that this and others are about to make are too many.
    fn scale(&mut self, workload: WorkloadIndex, size: u32) -> Result<(), Box<Diagnostic>> {
        self.n_pods_to_come += u64::from(size.saturating_sub(self.cluster[workload].replicas()));
        self.steps.check(self.n_pods_to_come * steps::PER_NEW_POD)?;
        self.cluster.scale(workload, size);
        Ok(())
    }

    /// Runs the controllers, the scheduler and the drains until none has anything more to do in this second.
    fn settle(&mut self) -> Result<(), Box<Diagnostic>> {
        self.cluster.advance_to(self.clock.unix());
        if self.clock.elapsed > 0 && std::mem::take(&mut self.has_terminating_pods) {
            self.cluster.let_time_pass();
        }
        loop {
            self.schedule()?;
            self.follow_cluster();
            let now = self.clock.unix();
            if !self.advance_drains()
                && !self.node_remover.as_mut().is_some_and(|it| it.advance(&mut self.cluster, now))
            {
                break;
            }
        }
        self.n_pods_to_come = 0;
        self.steps.check(0)
    }

    /// Lets the node autoscalers look for nodes to remove, on each whole minute.
    fn remove_idle_nodes(&mut self) -> Result<(), Box<Diagnostic>> {
        let Some(remover) = self.node_remover.as_mut().filter(|_| self.clock.elapsed.is_multiple_of(MINUTE)) else {
            return Ok(());
        };
        let n_pods_tried = remover.look(&mut self.cluster, self.clock.unix());
        self.steps.take(self.load.n_steps_of_a_look() + n_pods_tried as u64 * steps::PER_NEW_POD);
        self.settle()
    }

    fn schedule(&mut self) -> Result<(), Box<Diagnostic>> {
        // News of the load may let a Pending pod run, and any other pod needs it only when its turn comes.
        let mut is_informed = self.cluster.n_unbound() > 0;
        if is_informed {
            self.monitor.inform(&mut self.cluster, self.clock);
        }
        while let Some(pod) = self.cluster.next_pod() {
            if !std::mem::replace(&mut is_informed, true) {
                self.monitor.inform(&mut self.cluster, self.clock);
            }
            self.cluster.schedule(pod);
            self.steps.take(steps::PER_CYCLE);
            self.steps.check(0)?;
        }
        Ok(())
    }

    /// Lets the first drain that can take a step take it. Returns whether one has.
    fn advance_drains(&mut self) -> bool {
        for drain in &mut self.drains {
            self.steps.take(drain.evacuations().map(|evacuation| evacuation.denied.len() as u64 + 1).sum());
            if drain.advance(&mut self.cluster) {
                return true;
            }
            for evacuation in drain.evacuations() {
                if matches!(evacuation.denied.first(), Some((_, Denial::Bare | Denial::EmptyDir))) {
                    self.notes.add(Topic::UNDRAINABLE, &evacuation.node);
                }
            }
        }
        self.drains.retain(|drain| !drain.is_over());
        false
    }

    /// Brings the load up to date with what has happened in the cluster.
    fn follow_cluster(&mut self) {
        for event in self.cluster.take_events() {
            match event {
                Event::Created(pod) => {
                    self.steps.take(steps::PER_NEW_POD);
                    self.load.handle_created(pod, &self.cluster);
                }
                Event::Bound(pod, node) => {
                    if !self.cluster[pod].is_given {
                        self.monitor.handle_bind(&node, self.clock);
                    }
                    self.load.handle_bound(pod, node, &self.cluster, self.clock);
                }
                Event::Ready(pod) => self.load.handle_ready(pod, &self.cluster, self.clock),
                Event::Resized(pod) => self.load.handle_resized(pod, &self.cluster),
                Event::Stalled(pod) => self.load.handle_deleted(pod, self.clock),
                Event::Deleted(pod) => {
                    self.load.handle_deleted(pod, self.clock);
                    self.cluster.forget_pod(pod, &self.forgotten_pod);
                }
                Event::NodeAdded(name) => self.load.handle_node_added(&name, &self.cluster),
                Event::NodeRemoved(name) => self.load.handle_node_removed(&name),
                Event::Refused(refusal) => self.notes.add_refusal(&refusal),
            }
        }
        self.load.share_out(self.clock, &mut self.steps);
    }

    /// The next second at which something is due besides an event. It is no later than the next whole minute.
    fn next_wakeup(&self) -> u64 {
        if self.has_terminating_pods {
            return self.clock.elapsed + 1;
        }
        let due = [
            self.cluster.next_wakeup().map(|time| self.clock.elapsed_at(time)),
            self.load.next_column_at(),
            self.autoscalers.next_wakeup(self.clock),
        ];
        due.into_iter().flatten().fold(self.clock.next_multiple_of(MINUTE), u64::min)
    }

    /// Counts the time until then, in which nothing changes.
    fn pass_time_until(&mut self, next: u64) {
        self.load.note_sizes(self.clock);
        let span = self.clock.elapsed..next;
        if span.is_empty() {
            return;
        }
        if span.start.is_multiple_of(MINUTE) {
            self.load.measure_nodes();
            self.tally.add_nodes(&self.load, span.start);
            self.steps.take(self.load.n_steps_of_a_look());
        }
        self.steps.take(self.tally.add_pods(&span, &self.load, &self.cluster, &mut self.notes));
        for target in self.autoscalers.targets() {
            self.tally.add_autoscaled(&span, target, &self.load, &self.cluster);
        }
        self.clock.elapsed = next;
    }
}

fn set_up_cluster(
    input: &Input,
    script: &Script,
    settings: &Settings,
    policy: &Policy,
    clock: Clock,
) -> Result<Cluster, Box<Diagnostic>> {
    let mut objects = input.objects.clone();
    let mut updates = input.updates.clone();
    // Only what is measured in the run counts, and Crane's annotations in a dump would hide that.
    for object in objects.iter_mut().chain(updates.iter_mut().flat_map(|update| update.replaced.values_mut())) {
        if let Object::Node(node) = object
            && !node.figures.is_empty()
        {
            Arc::make_mut(node).figures.clear();
        }
    }
    let settings = plimsoll_cluster::Settings {
        profiles: settings.profiles.clone(),
        scheduler_name: policy.scheduler.clone(),
        now: Some(clock.unix()),
        startup_delay: Some(script.scenario.startup_delay as u32),
        has_fixed_nodes: settings.has_fixed_nodes,
        node_startup_delay: script.scenario.node_startup_delay as u32,
        prices: settings.prices.clone(),
        staging: Staging::All,
        coverage: input.coverage.clone(),
        taken_at: input.taken_at,
    };
    Cluster::new(&objects, &updates, &settings).map_err(|error| {
        let origin = error.position().and_then(|position| input.origin(position.get())).cloned();
        Box::new(Diagnostic { origin, ..Diagnostic::error(error.to_string()).help(error.cure()) })
    })
}
