//! One seeded history: a driver between the dispatcher and a server, whose writes are slow and can fail.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{ClaimRef, DEFAULT_SCHEDULER, Key, NO_PROVISIONER, Object, Pod, SchedulerTimeouts, Str};

use super::server::{CLAIM, KINDS, NODE, POD, Server, VOLUME, global};
use crate::tests::coverage::Coverage;
use crate::tests::fixtures::{class, ms, object};
use crate::tests::generate::Dice;
use crate::{Action, ClaimBinding, Dispatcher, PreBindWrite, Profiles, Report, Scheduler};

/// How many writes may be under way at once.
const MAX_WRITES: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weather {
    /// Nobody but the controllers changes anything, and no write fails without a reason.
    Calm,
    /// Pods, nodes and volumes churn, and writes fail at random.
    Storm,
}

/// The versions that two watches had reached.
#[derive(Clone, Copy)]
pub(super) struct WatchPositions {
    pub(super) pods: u64,
    pub(super) nodes: u64,
}

/// A write that has failed, by the name under which the coverage counts it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Fault(&'static str);

pub(super) struct History<'a> {
    pub(super) seed: u64,
    pub(super) dice: Dice,
    pub(super) server: Server,
    pub(super) dispatcher: Dispatcher,
    pub(super) templates: Vec<Pod>,
    pub(super) changes_nodes: bool,
    /// By UID, the version at which another last changed what the pod means to its neighbours.
    pub(super) disturbed: BTreeMap<Str, u64>,
    /// By UID, the last report that the dispatcher gave.
    pub(super) reports: BTreeMap<Str, Report>,
    /// By UID, how far the watches of pods and of nodes had got when the pod's node was chosen.
    decided_at: BTreeMap<Str, WatchPositions>,
    /// The claim that a version of a volume has been given to, by a write that has not failed.
    promises: BTreeMap<(Key, u64), Key>,
    writes: Vec<Write>,
    /// How far the watch of each kind is behind.
    lags: [Duration; KINDS.len()],
    weather: Weather,
    coverage: &'a mut Coverage,
}

struct Write {
    action: Action,
    /// The versions of the claims and volumes that it writes, as they were shown.
    versions: Vec<u64>,
    /// When it lands, and then when it is answered.
    due: Duration,
    outcome: Option<Result<(), Fault>>,
}

fn claim_bindings(writes: &[PreBindWrite]) -> impl Iterator<Item = &ClaimBinding> {
    writes.iter().map(|write| match write {
        PreBindWrite::BindClaim(binding) => binding,
        PreBindWrite::ReserveClaim(_) => panic!("no pod has a ResourceClaim"),
    })
}

/// The kind and the key of the object that the binding writes.
fn subject(binding: &ClaimBinding) -> (&'static str, Key) {
    binding.volume.as_ref().map_or((CLAIM, binding.claim.clone()), |name| (VOLUME, global(name)))
}

impl<'a> History<'a> {
    pub(super) fn new(seed: u64, coverage: &'a mut Coverage) -> Self {
        let mut dice = Dice::new(seed, 3 + seed as usize % 4);
        let templates = (0..5).map(|_| dice.pod(DEFAULT_SCHEDULER)).collect();
        let scheduler = Scheduler::new(Profiles::default());
        let mut history = Self {
            seed,
            dice,
            server: Server::new(),
            dispatcher: Dispatcher::new(scheduler, vec![DEFAULT_SCHEDULER.into()], SchedulerTimeouts::default()),
            templates,
            changes_nodes: seed.is_multiple_of(3),
            disturbed: BTreeMap::new(),
            reports: BTreeMap::new(),
            decided_at: BTreeMap::new(),
            promises: BTreeMap::new(),
            writes: Vec::new(),
            lags: [Duration::ZERO; KINDS.len()],
            weather: Weather::Calm,
            coverage,
        };
        for _ in 0..8 {
            history.add_node();
        }
        history.server.put(class("local", NO_PROVISIONER));
        history.server.put(class("standard", "disk.example.com"));
        for kind in KINDS {
            history.server.watch(kind, Duration::ZERO, &mut history.dispatcher);
        }
        history
    }

    pub(super) fn at(&self) -> String {
        format!("seed {}, at {:?}", self.seed, self.server.now)
    }

    pub(super) fn count(&mut self, event: &str) {
        self.coverage.count(event);
    }

    /// Whether something goes wrong, which it does by this chance in a storm.
    pub(super) fn fails(&mut self, percent: u32) -> bool {
        self.weather == Weather::Storm && self.dice.chance(percent)
    }

    /// Lets time go by.
    pub(super) fn pass(&mut self, seconds: u64, weather: Weather) {
        self.weather = weather;
        let is_stormy = weather == Weather::Storm;
        let step = if is_stormy { 100 } else { 250 };
        for tick in 0..seconds * 1000 / step {
            self.server.now += ms(step);
            if is_stormy {
                self.churn();
            }
            if tick % 3 == 0 {
                self.run_controllers();
            }
            for (position, kind) in KINDS.into_iter().enumerate() {
                if self.dice.chance(8) {
                    self.lags[position] = ms(self.dice.pick(&[0, 0, 100, 500, 3000]));
                }
                if self.fails(2) && self.server.relist(kind, &mut self.dispatcher) > 0 {
                    self.count("collapsed");
                }
                self.server.watch(
                    kind,
                    if is_stormy { self.lags[position] } else { self.lags[position] / 4 },
                    &mut self.dispatcher,
                );
            }
            self.advance_writes();
            self.start_writes();
        }
    }

    fn delay(&mut self) -> Duration {
        self.server.now + ms(if self.fails(15) { 1500 } else { self.dice.pick(&[0, 0, 200]) })
    }

    fn start_writes(&mut self) {
        while self.writes.len() < MAX_WRITES {
            let Some(action) = self.dispatcher.poll_action(self.server.now) else {
                return assert!(
                    self.dispatcher.poll_timeout() > self.server.now,
                    "{}: the driver would spin",
                    self.at()
                );
            };
            let Some(uid) = action.pod().map(|pod| pod.meta.uid.clone()) else { continue };
            let mut others = self.writes.iter().filter_map(|write| write.action.pod());
            assert!(others.all(|pod| pod.meta.uid != uid), "{}: a second write: {action:?}", self.at());
            let reached =
                WatchPositions { pods: self.server.tables[POD].reached, nodes: self.server.tables[NODE].reached };
            let mut versions = Vec::new();
            match &action {
                Action::Report(report) => {
                    self.decided_at.remove(&uid);
                    self.reports.insert(uid, report.clone());
                }
                _ => {
                    self.decided_at.entry(uid).or_insert(reached);
                }
            }
            if let Action::PreBind { writes, .. } = &action {
                for binding in claim_bindings(writes) {
                    let (kind, key) = subject(binding);
                    let version = self.server.tables[kind].shown[&key].version;
                    let earlier = self.promises.insert((key, version), binding.claim.clone());
                    assert_eq!(earlier, None, "{}: promised twice: {binding:?}", self.at());
                    versions.push(version);
                }
            }
            let due = self.delay();
            self.writes.push(Write { action, versions, due, outcome: None });
        }
    }

    fn advance_writes(&mut self) {
        let mut writes = std::mem::take(&mut self.writes);
        self.dice.rng.shuffle(&mut writes);
        for mut write in writes {
            if write.due <= self.server.now && write.outcome.is_none() {
                write.outcome = Some(self.land(&write));
                write.due = self.delay();
            }
            let Some(outcome) = write.outcome.take_if(|_| write.due <= self.server.now) else {
                self.writes.push(write);
                continue;
            };
            if let Action::PreBind { writes, .. } = &write.action
                && outcome.is_err()
            {
                for (binding, version) in claim_bindings(writes).zip(write.versions) {
                    let (_, key) = subject(binding);
                    self.promises.remove(&(key, version));
                }
            }
            match outcome {
                Ok(()) => self.dispatcher.handle_outcome(&write.action, Ok(()), self.server.now),
                Err(fault) => {
                    self.count(fault.0);
                    self.dispatcher.handle_outcome(&write.action, Err(&fault), self.server.now);
                }
            }
        }
    }

    /// Does to the server what the write asks.
    fn land(&mut self, write: &Write) -> Result<(), Fault> {
        match &write.action {
            Action::Bind { pod, node, .. } => self.bind(pod, node),
            Action::PreBind { writes, node, .. } => {
                for (binding, version) in claim_bindings(writes).zip(&write.versions) {
                    self.bind_claim(binding, *version, node)?;
                }
                Ok(())
            }
            Action::Report(report) => self.report(report),
            Action::Consult { .. } => panic!("no profile has an extender"),
            Action::Pass => Ok(()),
        }
    }

    fn bind(&mut self, pod: &Pod, node: &Str) -> Result<(), Fault> {
        let Some(mut pod) = self.server.current(pod).filter(|pod| pod.node_name.is_none()) else {
            self.count("bind overtaken");
            return Ok(());
        };
        if pod.meta.terminating || self.fails(12) {
            return Err(Fault("bind failed"));
        }
        self.check_bind(&pod, node, self.decided_at[&pod.meta.uid]);
        pod.node_name = Some(node.clone());
        pod.status.unschedulable_message = None;
        self.server.put(object(pod));
        Ok(())
    }

    fn bind_claim(&mut self, binding: &ClaimBinding, version: u64, node: &Str) -> Result<(), Fault> {
        let (kind, key) = subject(binding);
        let stored = self.server.tables[kind].truth.get(&key).filter(|stored| stored.version == version);
        let mut object = stored.ok_or(Fault("claim conflict"))?.object.clone();
        match &mut object {
            _ if self.fails(8) => return Err(Fault("claim failed")),
            Object::PersistentVolume(volume) => {
                assert_eq!(volume.claim_ref, None, "{}", self.at());
                self.count("volume reserved");
                let claim = ClaimRef { key: binding.claim.clone(), uid: binding.claim.name.clone() };
                Arc::make_mut(volume).claim_ref = Some(claim);
            }
            Object::PersistentVolumeClaim(claim) => Arc::make_mut(claim).selected_node = Some(node.clone()),
            _ => unreachable!(),
        }
        self.server.put(object);
        if self.fails(8) { Err(Fault("answer lost")) } else { Ok(()) }
    }

    fn report(&mut self, report: &Report) -> Result<(), Fault> {
        if report.message.contains("provisioning failed") {
            self.count("provisioning failed");
        }
        if self.fails(8) {
            return Err(Fault("report failed"));
        }
        if report.is_news {
            let Some(mut pod) = self.server.current(&report.pod).filter(|pod| pod.node_name.is_none()) else {
                return if report.victims.is_empty() { Ok(()) } else { Err(Fault("victims spared")) };
            };
            pod.status.unschedulable_message = (!report.is_error).then(|| report.message.clone());
            pod.status.nominated_node_name = report.nominated_node.clone();
            self.server.put(object(pod));
        }
        for victim in &report.victims {
            assert!(victim.priority() < report.pod.priority(), "{}", self.at());
            if self.fails(8) {
                return Err(Fault("eviction failed"));
            }
            if let Some(mut victim) = self.server.current(victim) {
                self.count("preempted");
                victim.meta.terminating = true;
                victim.status.preempted = true;
                self.server.put(object(victim));
            }
        }
        if self.fails(4) { Err(Fault("answer lost")) } else { Ok(()) }
    }
}
