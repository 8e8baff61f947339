//! One seeded history of a cluster, told to both the engine and the reference.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_model::{Node, Object, Pod, Str, format_str};

use super::coverage::Coverage;
use super::generate::{self, Dice, EXCLUSIVE_CLAIM};
use super::reference::{self, Eviction, Outcome, Placed, Profile, World};
use crate::kernel::Isa;
use crate::plugins::ListedPlugin;
use crate::plugins::node_resources::NodeResourcesFit;
use crate::state::Placement::{self, Nominated, Running};
use crate::{Decision, Failure, PodId, Preemption, Profiles, Scheduler, Verdict};

pub(super) struct Run<'a> {
    seed: u64,
    step: usize,
    dice: Dice,
    engine: Scheduler,
    world: World,
    profiles: Vec<Profile>,
    /// Most pods are replicas of these, so that the engine's caches are hit long after they were filled.
    templates: Vec<Pod>,
    n_pods_made: i64,
    coverage: &'a mut Coverage,
}

impl<'a> Run<'a> {
    pub(super) fn new(seed: u64, n_nodes: usize, favours_storage: bool, coverage: &'a mut Coverage) -> Self {
        let profiles = generate::profiles();
        let release = if seed % 7 < 3 { "1.34" } else { "1.36" }.parse().unwrap();
        let mut engine =
            Scheduler::new(Profiles::new(&generate::configuration(&profiles)).unwrap().with_release(release));
        let isas = Isa::available();
        engine.cache.isa = isas[seed as usize % isas.len()];
        if seed % 4 == 3 {
            // Caches this small are evicted from all the time.
            engine.classes.capacity = 3;
            NodeResourcesFit::plugin_state_mut(&mut engine.cache.plugin_states).capacity = 2;
        }
        let dice = Dice { favours_storage, ..Dice::new(seed, n_nodes + 2 + n_nodes / 16) };
        let world = World { release, ..World::default() };
        let mut run =
            Self { seed, step: 0, dice, engine, world, profiles, templates: Vec::new(), n_pods_made: 0, coverage };
        run.templates = (0..10).map(|_| run.template()).collect();
        for _ in 0..90 {
            let object = run.dice.object();
            run.set(object, true);
        }
        for number in 0..n_nodes {
            let node = run.dice.node(generate::node_name(number));
            run.set(Object::Node(Arc::new(node)), true);
        }
        for _ in 0..(2 * n_nodes).min(80) {
            run.add_stray_pod(Running);
        }
        run
    }

    pub(super) fn go(mut self, n_steps: usize) {
        let mut pod = self.replica();
        for step in 0..n_steps {
            self.step = step;
            self.change_something();
            let decision = self.compare(&pod);
            // Asking about the same pod again shows whether that one change got through to what was cached.
            if self.dice.chance(70) {
                self.act_on(pod, decision);
                pod = self.next_pod();
            }
        }
    }

    fn template(&mut self) -> Pod {
        let profile = self.dice.pick(&[0, 0, 0, 1, 1, 2, 3]);
        self.dice.pod(self.profiles[profile].name)
    }

    fn replica(&mut self) -> Pod {
        let mut pod = self.dice.pick(&self.templates);
        self.n_pods_made += 1;
        pod.meta.name = format_str!("pod-{}", self.n_pods_made);
        pod.meta.uid = pod.meta.name.clone();
        // Distinct, since victims that tie have no order, and unrelated to the order of arrival.
        pod.status.start_time = Some(self.dice.rng.i64(0..1000) * 100_000 + self.n_pods_made);
        if self.dice.chance(12) {
            pod.meta.labels = self.dice.pod_labels();
        }
        pod
    }

    fn next_pod(&mut self) -> Pod {
        match self.dice.index(self.world.nominated.len()) {
            Some(position) if self.dice.chance(20) => Pod::clone(&self.world.nominated[position].pod),
            _ => self.replica(),
        }
    }

    fn set(&mut self, object: Object, is_present: bool) {
        if is_present {
            self.engine.apply(&object);
        } else {
            self.engine.delete(&object);
        }
        self.world.set(&object, is_present);
    }

    /// Adds the pod to both, unless it would be a second user of a `ReadWriteOncePod` claim, which no cluster allows.
    fn add(&mut self, mut pod: Pod, node: Str, placement: Placement) {
        let uses_exclusive_claim = |pod: &Pod| pod.claim_names().any(|name| name == EXCLUSIVE_CLAIM);
        let is_user =
            |other: &Placed| other.pod.meta.namespace == pod.meta.namespace && uses_exclusive_claim(&other.pod);
        if uses_exclusive_claim(&pod) && self.world.pods.iter().chain(&self.world.nominated).any(is_user) {
            return;
        }
        pod.status.nominated_node_name = (placement == Nominated).then(|| node.clone());
        let pod = Arc::new(pod);
        match placement {
            Nominated => self.world.nominated.push(Placed::new(self.engine.nominate(pod.clone(), &node), pod, node)),
            Running => self.world.pods.push(Placed::new(self.engine.add_pod(pod.clone(), &node), pod, node)),
        }
    }

    /// Puts a pod anywhere: where it does not fit, or on a node that is not known.
    fn add_stray_pod(&mut self, placement: Placement) {
        let pod = self.replica();
        let node = self.dice.node_name();
        self.add(pod, node, placement);
    }

    /// Removes a pod from both, and returns it with its node.
    fn remove(&mut self, id: PodId) -> (Pod, Str) {
        let is_running = self.world.pods.iter().any(|placed| placed.id == id);
        let pods = if is_running { &mut self.world.pods } else { &mut self.world.nominated };
        let placed = pods.remove(pods.iter().position(|placed| placed.id == id).unwrap());
        assert!(Arc::ptr_eq(&self.engine.remove_pod(id), &placed.pod));
        (Pod::clone(&placed.pod), placed.node)
    }

    fn remove_any(&mut self, placement: Placement) -> Option<(Pod, Str)> {
        let pods = if placement == Nominated { &self.world.nominated } else { &self.world.pods };
        let id = pods[self.dice.index(pods.len())?].id;
        Some(self.remove(id))
    }

    /// Returns `None` if there was nothing of the chosen kind to change.
    fn change_something(&mut self) -> Option<()> {
        let dice = &mut self.dice;
        let world = &self.world;
        match dice.rng.u32(..if dice.favours_storage { 200 } else { 100 }) {
            0..8 => {
                let absent = (0..dice.n_names).map(generate::node_name).filter(|name| self.engine.node(name).is_none());
                let name = dice.rng.choice(absent.collect::<Vec<_>>())?;
                let node = dice.node(name);
                self.set(Object::Node(Arc::new(node)), true);
            }
            8..14 => {
                let node = world.nodes[dice.index(world.nodes.len())?].clone();
                self.set(Object::Node(node), false);
            }
            14..32 => {
                let mut node = Node::clone(&world.nodes[dice.index(world.nodes.len())?]);
                dice.change_node(&mut node);
                self.set(Object::Node(Arc::new(node)), true);
            }
            32..44 | 100.. => {
                let object = dice.object();
                self.set(object, true);
            }
            44..46 => {
                let object = world.objects[dice.index(world.objects.len())?].clone();
                self.set(object, false);
            }
            46..53 => self.add_stray_pod(Running),
            53..57 => self.add_stray_pod(Nominated),
            57..63 => {
                self.remove_any(Nominated)?;
            }
            63..82 => {
                self.remove_any(Running)?;
            }
            82..91 => {
                let (mut pod, node) = self.remove_any(Running)?;
                match self.dice.rng.u32(..3) {
                    0 => pod.meta.terminating = true,
                    1 => pod.meta.labels = self.dice.pod_labels(),
                    _ => pod.status.resize = Some(Box::new(self.dice.resize(&pod))),
                }
                self.add(pod, node, Running);
            }
            91..97 => {
                let position = dice.index(self.templates.len())?;
                self.templates[position] = self.template();
            }
            _ => {}
        }
        Some(())
    }

    /// Does what the decision says. Some victims linger, as terminating pods do.
    fn act_on(&mut self, pod: Pod, decision: Decision) {
        let (node, victims) = match &decision {
            Decision::Bind(node) => (*node, None),
            Decision::Pending(failure) => match &**failure {
                Failure::Unfit { preemption: Preemption::Evict { node, victims, .. }, .. } => (*node, Some(victims)),
                _ => return,
            },
        };
        let node = self.engine.node_name(node).clone();
        if let Some(nomination) = self.world.nominated.iter().find(|other| other.pod.meta.name == pod.meta.name) {
            self.remove(nomination.id);
        }
        for victim in victims.into_iter().flatten() {
            let (mut victim, node) = self.remove(*victim);
            if self.dice.chance(50) {
                victim.meta.terminating = true;
                victim.status.preempted = true;
                self.add(victim, node, Running);
            }
        }
        self.add(pod, node, if victims.is_some() { Nominated } else { Running });
    }

    /// Checks that the engine agrees with the reference on every node and on the outcome, and returns its decision.
    fn compare(&mut self, pod: &Pod) -> Decision {
        let at = format!("seed {}, step {}", self.seed, self.step);
        let profile = self.profiles.iter().find(|profile| profile.name == pod.spec.scheduler_name()).unwrap();
        let (verdicts, outcome) = reference::decide(&self.world, pod, profile);
        // First, or `explain` would refresh what `schedule` remembers.
        let decision = self.engine.schedule(pod);
        let explanation = self.engine.explain(pod);

        assert_eq!(explanation.nodes.len(), verdicts.len(), "{at}");
        let reports: BTreeMap<_, _> = explanation.nodes.iter().map(|report| (&report.name, &report.verdict)).collect();
        for (node, expected) in self.world.nodes.iter().zip(&verdicts) {
            assert_eq!(&comparable(reports[&node.meta.name]), expected, "{at}\n{node:?}\n{pod:?}");
        }
        assert_eq!(decision, explanation.decision, "{at}");
        match (&decision, &outcome) {
            (Decision::Bind(node), Outcome::Bind(best)) => {
                let node = self.engine.node_name(*node);
                assert!(best.contains(node), "{at}: {node} is not among {best:?}\n{pod:?}");
            }
            (Decision::Pending(failure), Outcome::Pending(message, best)) => {
                assert_eq!(failure.to_string(), *message, "{at}\n{pod:?}");
                if let Failure::Unfit {
                    preemption: Preemption::Evict { node, victims, n_budget_violations, .. }, ..
                } = &**failure
                {
                    let node = self.engine.node_name(*node).clone();
                    let chosen = Eviction { node, victims: victims.clone(), n_budget_violations: *n_budget_violations };
                    assert!(best.contains(&chosen), "{at}: {chosen:?} is not among {best:?}\n{pod:?}");
                } else {
                    assert_eq!(best[..], [], "{at}");
                }
            }
            _ => panic!("{at}: {decision:?} instead of {outcome:?}\n{pod:?}"),
        }
        for event in events(&verdicts, &outcome) {
            self.coverage.count(&event);
        }
        decision
    }
}

fn comparable(verdict: &Verdict) -> reference::Verdict {
    match verdict.clone() {
        Verdict::Feasible(mut scores) => {
            scores.retain(|(_, score)| *score != 0);
            scores.sort();
            reference::Verdict::Feasible(scores)
        }
        Verdict::Rejected { plugin, mut reasons, .. } => {
            reasons.sort();
            reference::Verdict::Rejected(plugin, reasons)
        }
        Verdict::NotTried => reference::Verdict::NotTried,
    }
}

/// The things that have happened in one decision, for the coverage.
fn events(verdicts: &[reference::Verdict], outcome: &Outcome) -> BTreeSet<String> {
    let mut events = BTreeSet::new();
    for verdict in verdicts {
        match verdict {
            reference::Verdict::Feasible(scores) => {
                events.extend(scores.iter().map(|(plugin, _)| format!("score {plugin}")))
            }
            reference::Verdict::Rejected(_, reasons) => {
                events.extend(reasons.iter().map(|reason| format!("{reason:?}")))
            }
            reference::Verdict::NotTried => events.extend(["refusal".into()]),
        }
    }
    let mut note = |event: &str, has_happened: bool| {
        if has_happened {
            events.insert(event.into());
        }
    };
    match outcome {
        Outcome::Bind(_) => note("bind", true),
        Outcome::Pending(message, best) => {
            note("preemption", !best.is_empty());
            note("several victims", best.iter().any(|eviction| eviction.victims.len() > 1));
            note("budget violation", best.iter().any(|eviction| eviction.n_budget_violations > 0));
            note("no victims", message.contains("No preemption victims"));
            note("never preempts", message.contains("preemptionPolicy=Never"));
            note("awaits victims", message.contains("terminating pod"));
        }
    }
    events
}
