//! One try at placing one pod: filter, score, choose.

use std::cell::Cell;

use plimsoll_load::Outlook;
use plimsoll_model::{Key, Pod, Selector, stable_hash};

use crate::class::Class;
use crate::failure::Reason;
use crate::kernel::{Isa, Scores};
use crate::plugins::node_resources::Room;
use crate::plugins::{Scored, inter_pod_affinity, load_aware, volume_restrictions};
use crate::profile::Profile;
use crate::sets::{NodeId, NodeSet, Tiers};
use crate::sieve::Sieve;
use crate::state::{Cluster, Ledger, PodId, TermId};
use crate::{Failure, Plugin, Preemption, Rejections};

pub(crate) struct Attempt<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) class: &'a Class,
    pub(crate) profile: &'a Profile,
    /// The affinity terms of placed pods that are about this one.
    pub(crate) held_terms: Vec<TermId>,
    pub(crate) exclusive_claims: Vec<Key>,
    /// Trials adjust this as they take pods away and put them back.
    pub(crate) exclusive_claims_in_use: Cell<i32>,
    /// What the pod is expected to use, if load has a say.
    pub(crate) outlook: Option<Outlook>,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(pod: &'a Pod, class: &'a Class, profile: &'a Profile, cluster: &mut Cluster) -> Self {
        let outlook = load_aware::outlook(pod, class.shape.non_zero(), profile, cluster);
        let exclusive_claims =
            if class.has_volumes { volume_restrictions::exclusive_claims(pod, cluster) } else { Vec::new() };
        let n_in_use = exclusive_claims.iter().filter(|claim| cluster.attachments.is_used(claim)).count();
        let held_terms = cluster.census.terms_matching(&pod.meta.namespace, &pod.meta.labels);
        Self {
            pod,
            class,
            profile,
            held_terms,
            exclusive_claims,
            exclusive_claims_in_use: Cell::new(n_in_use as i32),
            outlook,
        }
    }

    /// `None` unless load is scored, in place of requests.
    pub(crate) fn load_weight(&self) -> Option<i64> {
        self.outlook.as_ref()?;
        self.profile.scores.iter().find(|(plugin, _)| *plugin == Plugin::LoadAware).map(|(_, weight)| *weight)
    }

    pub(crate) fn weigh(&self, plugin: Plugin, weight: i64) -> impl Fn(i64) -> i64 + use<> {
        let is_unasked =
            plugin == Plugin::ImageLocality || plugin == Plugin::PodTopologySpread && self.class.spread.system_defaults;
        let yields = is_unasked && self.load_weight().is_some();
        move |score| if yields { score * weight / load_aware::UNASKED_DIVISOR } else { score * weight }
    }

    pub(crate) fn pre_filter(&self, cluster: &Cluster) -> Result<(), Failure> {
        if !self.class.has_volumes && self.class.node_affinity.named.is_none() {
            return Ok(());
        }
        for &plugin in &self.profile.pre_filters {
            if let Some(message) = plugin.pre_filter(self, cluster) {
                return Err(Failure::Refused { n_nodes: cluster.nodes.all.len(), plugin, message });
            }
        }
        Ok(())
    }

    /// Filters the whole cluster. `fits` holds the nodes with room for the pod's requests.
    pub(crate) fn filter(&self, cluster: &mut Cluster, fits: &NodeSet, recording: bool) -> Sieve {
        let mut sieve = self.sift(cluster, cluster.nodes.all.clone(), Room::Known(fits), recording);
        let mut reserved: Vec<_> = self.rivals(cluster).map(|id| cluster.placed(id).node).collect();
        reserved.sort_unstable();
        reserved.dedup();
        for node in reserved {
            if cluster.nodes.all.contains(node) {
                let ledger = cluster.resources.ledger(node).clone();
                sieve.overrule(&NodeSet::only(node), self.filter_node(cluster, node, &ledger, recording));
            }
        }
        sieve
    }

    /// Filters one node, as if `ledger` were its own. With rivals nominated there, it must pass with and without them.
    pub(crate) fn filter_node(&self, cluster: &mut Cluster, node: NodeId, ledger: &Ledger, recording: bool) -> Sieve {
        let rivals: Vec<_> = self.rivals(cluster).filter(|id| cluster.placed(*id).node == node).collect();
        if !rivals.is_empty() {
            let mut ledger = ledger.clone();
            rivals.iter().for_each(|id| _ = self.suppose(cluster, &mut ledger, *id, 1));
            let crowded = self.sift(cluster, NodeSet::only(node), Room::Supposed(&ledger), recording);
            rivals.iter().for_each(|id| _ = self.suppose(cluster, &mut ledger, *id, -1));
            if crowded.alive.is_empty() {
                return crowded;
            }
        }
        self.sift(cluster, NodeSet::only(node), Room::Supposed(ledger), recording)
    }

    /// Other nominated pods, of the same priority or higher.
    pub(crate) fn rivals<'c>(&'c self, cluster: &'c Cluster) -> impl Iterator<Item = PodId> {
        cluster.nominated.iter().copied().filter(|id| {
            let (other, own) = (cluster.placed(*id), &self.pod.meta);
            let is_self = (&other.pod.meta.name, &other.pod.meta.namespace) == (&own.name, &own.namespace);
            other.priority >= self.class.priority && !is_self && !self.profile.is_kubelet
        })
    }

    /// Supposes that a pod has come (`delta` 1) or gone (-1), until the opposite call.
    /// Returns whether that can change any filter but NodeResourcesFit; if not, only `ledger` is touched.
    pub(crate) fn suppose(&self, cluster: &mut Cluster, ledger: &mut Ledger, id: PodId, delta: i32) -> bool {
        let group = cluster.group_of(id);
        ledger.add(&group.demand, delta);
        let entangled = (group.holds_things && (self.class.has_volumes || !self.class.ports.is_empty()))
            || group.questions.iter().any(|question| self.class.filters_by(*question))
            || inter_pod_affinity::repelling(self, cluster).any(|term| group.terms.contains(&term));
        if entangled {
            let shared = volume_restrictions::named_claims(&cluster.placed(id).pod)
                .filter(|it| self.exclusive_claims.contains(it));
            self.exclusive_claims_in_use.update(|n| n + delta * shared.count() as i32);
            cluster.count(id, delta);
        }
        entangled
    }

    pub(crate) fn sift(&self, cluster: &Cluster, nodes: NodeSet, room: Room<'_>, recording: bool) -> Sieve {
        let mut sieve = Sieve::new(nodes, recording);
        if let Some(names) = &self.class.node_affinity.named {
            sieve.keep(&names.iter().filter_map(|name| cluster.nodes.find(name)).collect(), Reason::NotNamed);
        }
        for &plugin in &self.profile.filters {
            sieve.plugin = plugin;
            plugin.filter(self, cluster, room, &mut sieve);
        }
        sieve
    }

    /// The selectors of pods whose arrival could lift one of these rejections, or one that preemption met behind them.
    pub(crate) fn awaits(&self, rejections: &Rejections, preemption: &Preemption) -> Vec<Selector> {
        let hidden = if let Preemption::Useless(still) = preemption { &still.counts[..] } else { &[] };
        let gave = |reason| rejections.counts.iter().chain(hidden).any(|(given, _)| *given == reason);
        let spread = self.class.spread.hard.iter().filter(|_| gave(Reason::Spread)).map(|it| &it.spec.label_selector);
        let affinity = self.pod.spec.pod_affinity.required.first().filter(|_| gave(Reason::PodAffinity));
        spread.chain(affinity.map(|term| &term.label_selector)).flatten().cloned().collect()
    }

    /// The feasible node with the highest total, or `None` if none is feasible.
    pub(crate) fn choose(&self, cluster: &Cluster, feasible: NodeSet, scores: &mut Scores, isa: Isa) -> Option<NodeId> {
        if feasible.is_empty() {
            return None;
        }
        if let Some(nominated) = self.pod.status.nominated_node_name.as_ref().and_then(|name| cluster.nodes.find(name))
            && feasible.contains(nominated)
        {
            return Some(nominated);
        }
        let mut bonuses: Option<Tiers<i64>> = None;
        for &(plugin, weight) in &self.profile.scores {
            let weigh = self.weigh(plugin, weight);
            match (Plugin::score(plugin, self, cluster, &feasible), &mut bonuses) {
                (Scored::Tiers(tiers), None) if tiers.len() > 1 => bonuses = Some(tiers.map(weigh)),
                (Scored::Tiers(tiers), Some(sum)) if tiers.len() > 1 => {
                    sum.combine(&tiers, 0, |sum, it| sum + weigh(it))
                }
                // What is the same for all nodes cannot change the winner.
                _ => {}
            }
        }
        // Ties go to the first node from a place that the pod's name picks.
        let start =
            NodeId::new((stable_hash(&self.pod.meta.name.as_bytes()) % cluster.nodes.n_slots() as u64) as usize);
        let bonuses = bonuses.unwrap_or_else(|| Tiers::uniform(feasible, 0));
        let mut best: Option<(i64, usize, i32, &NodeSet)> = None;
        let most = self.load_weight().map_or(self.profile.resources.most(), |weight| 100 * weight);
        for (bonus, nodes) in bonuses.iter() {
            let to_beat = best.map_or(-1, |(total, ..)| total - bonus);
            if to_beat >= most {
                break;
            }
            if let Some((block, score)) =
                isa.best_block(&cluster.resources.columns, scores, nodes.words(), start.word(), to_beat as i32)
            {
                best = Some((bonus + i64::from(score), block, score, nodes));
            }
        }
        let (_, block, score, nodes) = best?;
        let mut lanes = (0..64).map(|i| NodeId::new(block * 64 + (start.lane() + i) % 64));
        lanes.find(|node| nodes.contains(*node) && scores.get(*node) == score)
    }
}
