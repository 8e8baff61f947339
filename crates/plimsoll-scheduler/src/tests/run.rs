//! One seeded history of a cluster, told to both the engine and the reference.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::{Node, Object, Pod, Str, format_str};

use super::generate::{self, Dice, EXCLUSIVE_CLAIM};
use super::reference::{self, Eviction, Outcome, Placed, Profile, World};
use crate::kernel::Isa;
use crate::{Decision, Failure, PodId, Preemption, Profiles, Scheduler, Verdict};

/// In how many decisions each thing happened.
pub(super) type Coverage = BTreeMap<String, usize>;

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
        let mut engine = Scheduler::new(Profiles::new(&generate::configuration(&profiles)).unwrap());
        let isas = Isa::available();
        engine.scores.isa = isas[seed as usize % isas.len()];
        if seed % 4 == 3 {
            (engine.classes.capacity, engine.scores.capacity) = (3, 2);
        }
        let dice = Dice { favours_storage, ..Dice::new(seed, n_nodes + 2 + n_nodes / 16) };
        let (world, templates) = (World::default(), Vec::new());
        let mut run = Self { seed, step: 0, dice, engine, world, profiles, templates, n_pods_made: 0, coverage };
        run.templates = (0..10).map(|_| run.template()).collect();
        for _ in 0..90 {
            let object = run.dice.object();
            run.set(object, true);
        }
        for i in 0..n_nodes {
            let node = run.dice.node(generate::node_name(i));
            run.set(Object::Node(Arc::new(node)), true);
        }
        (0..(2 * n_nodes).min(80)).for_each(|_| run.add_stray_pod(false));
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
            Some(i) if self.dice.chance(20) => Pod::clone(&self.world.nominated[i].pod),
            _ => self.replica(),
        }
    }

    fn set(&mut self, object: Object, present: bool) {
        if present {
            self.engine.apply(&object)
        } else {
            self.engine.delete(&object)
        }
        self.world.set(&object, present);
    }

    fn add(&mut self, mut pod: Pod, node: Str, nominated: bool) {
        let is_exclusive = |it: &Pod| it.claim_names().any(|name| name == EXCLUSIVE_CLAIM);
        let is_rival = |it: &Placed| it.pod.meta.namespace == pod.meta.namespace && is_exclusive(&it.pod);
        if is_exclusive(&pod) && self.world.pods.iter().chain(&self.world.nominated).any(is_rival) {
            return;
        }
        pod.status.nominated_node_name = nominated.then(|| node.clone());
        let pod = Arc::new(pod);
        if nominated {
            self.world.nominated.push(Placed::new(self.engine.nominate(pod.clone(), &node), pod, node));
        } else {
            self.world.pods.push(Placed::new(self.engine.add_pod(pod.clone(), &node), pod, node));
        }
    }

    /// Puts a pod anywhere: where it does not fit, or on a node that is not known.
    fn add_stray_pod(&mut self, nominated: bool) {
        let (pod, node) = (self.replica(), self.dice.node_name());
        self.add(pod, node, nominated);
    }

    fn remove(&mut self, id: PodId) -> (Pod, Str) {
        let pods =
            if self.world.pods.iter().any(|it| it.id == id) { &mut self.world.pods } else { &mut self.world.nominated };
        let placed = pods.remove(pods.iter().position(|it| it.id == id).unwrap());
        assert!(Arc::ptr_eq(&self.engine.remove_pod(id), &placed.pod));
        (Pod::clone(&placed.pod), placed.node)
    }

    fn remove_any(&mut self, nominated: bool) -> Option<(Pod, Str)> {
        let pods = if nominated { &self.world.nominated } else { &self.world.pods };
        let id = pods[self.dice.index(pods.len())?].id;
        Some(self.remove(id))
    }

    /// Returns `None` if there was nothing of the chosen kind to change.
    fn change_something(&mut self) -> Option<()> {
        let (dice, world) = (&mut self.dice, &self.world);
        match dice.rng.u32(..if dice.favours_storage { 200 } else { 100 }) {
            0..8 => {
                let absent = (0..dice.n_names).map(generate::node_name).filter(|it| self.engine.node(it).is_none());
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
            46..53 => self.add_stray_pod(false),
            53..57 => self.add_stray_pod(true),
            57..63 => drop(self.remove_any(true)),
            63..82 => drop(self.remove_any(false)),
            82..91 => {
                let (mut pod, node) = self.remove_any(false)?;
                match self.dice.rng.u32(..3) {
                    0 => pod.meta.terminating = true,
                    1 => pod.meta.labels = self.dice.pod_labels(),
                    _ => pod.status.resize = Some(Box::new(self.dice.resize(&pod))),
                }
                self.add(pod, node, false);
            }
            91..97 => {
                let i = dice.index(self.templates.len())?;
                self.templates[i] = self.template();
            }
            _ => {}
        }
        Some(())
    }

    fn act_on(&mut self, pod: Pod, decision: Decision) {
        let (node, victims) = match &decision {
            Decision::Bind(node) => (*node, None),
            Decision::Pending(failure) => match &**failure {
                Failure::Unfit { preemption: Preemption::Evict { node, victims, .. }, .. } => (*node, Some(victims)),
                _ => return,
            },
        };
        let node = self.engine.node_name(node).clone();
        if let Some(nomination) = self.world.nominated.iter().find(|it| it.pod.meta.name == pod.meta.name) {
            self.remove(nomination.id);
        }
        for victim in victims.into_iter().flatten() {
            let (mut victim, node) = self.remove(*victim);
            if self.dice.chance(50) {
                (victim.meta.terminating, victim.status.preempted) = (true, true);
                self.add(victim, node, false);
            }
        }
        self.add(pod, node, victims.is_some());
    }

    fn compare(&mut self, pod: &Pod) -> Decision {
        let at = format!("seed {}, step {}", self.seed, self.step);
        let profile = self.profiles.iter().find(|it| it.name == pod.spec.scheduler_name()).unwrap();
        let (verdicts, outcome) = self.world.decide(pod, profile);
        // First, or `explain` would refresh what `schedule` remembers.
        let decision = self.engine.schedule(pod);
        let explanation = self.engine.explain(pod);

        assert_eq!(explanation.nodes.len(), verdicts.len(), "{at}");
        let reports: BTreeMap<_, _> = explanation.nodes.iter().map(|it| (&it.name, &it.verdict)).collect();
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
                if let Failure::Unfit { preemption: Preemption::Evict { node, victims, n_budget_violations }, .. } =
                    &**failure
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
            *self.coverage.entry(event).or_default() += 1;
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

fn events(verdicts: &[reference::Verdict], outcome: &Outcome) -> Vec<String> {
    let mut events = Vec::new();
    for verdict in verdicts {
        match verdict {
            reference::Verdict::Feasible(scores) => events.extend(scores.iter().map(|it| format!("score {}", it.0))),
            reference::Verdict::Rejected(_, reasons) => events.extend(reasons.iter().map(|it| format!("{it:?}"))),
            reference::Verdict::NotTried => events.push("refusal".into()),
        }
    }
    let happened = match outcome {
        Outcome::Bind(_) => vec![("bind", true)],
        Outcome::Pending(message, best) => vec![
            ("preemption", !best.is_empty()),
            ("several victims", best.iter().any(|it| it.victims.len() > 1)),
            ("budget violation", best.iter().any(|it| it.n_budget_violations > 0)),
            ("no victims", message.contains("No preemption victims")),
            ("never preempts", message.contains("preemptionPolicy=Never")),
            ("awaits victims", message.contains("terminating pod")),
        ],
    };
    events.extend(happened.into_iter().filter(|it| it.1).map(|it| it.0.into()));
    events.sort();
    events.dedup();
    events
}
