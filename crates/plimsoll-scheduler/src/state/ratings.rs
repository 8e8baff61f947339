//! What each DynamicSchedulerPolicy makes of each node. It is worked out when a figure changes or expires.

use std::sync::Arc;

use plimsoll_model::{DynamicPolicy, Figure, Figures, HOT_VALUE};

use super::Cluster;
use crate::sets::{NodeId, NodeSet};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rating {
    /// The first predicate that the node fails, and its figure.
    pub(crate) excess: Option<(usize, f64)>,
    score: usize,
}

impl Rating {
    /// Crane's arithmetic, in its order, so that the same scores are rounded down.
    fn new(policy: &DynamicPolicy, figure: impl Fn(&str) -> Option<f64>) -> Self {
        let excess = policy.predicate.iter().enumerate().find_map(|(i, (name, limit))| {
            figure(name).filter(|usage| *limit != 0.0 && usage > limit).map(|usage| (i, usage))
        });
        let (mut sum, mut weights) = (0.0, 0.0);
        for (name, weight) in &policy.priority {
            // A missing figure keeps its weight, and so scores as a full node does.
            sum += figure(name).map_or(0.0, |usage| (1.0 - usage) * weight * 100.0);
            weights += weight;
        }
        let penalty = (figure(HOT_VALUE).unwrap_or(0.0) * 10.0) as i64;
        Self { excess, score: ((sum / weights) as i64).saturating_sub(penalty).clamp(0, 100) as usize }
    }
}

pub(crate) struct Table {
    policy: Arc<DynamicPolicy>,
    pub(crate) nodes: Vec<Rating>,
    pub(crate) overloaded: NodeSet,
    /// For each score from 0 to 100.
    pub(crate) by_score: Vec<NodeSet>,
    /// The nodes with a figure that counts.
    pub(crate) known: NodeSet,
}

#[derive(Default)]
pub(crate) struct Ratings {
    tables: Vec<Table>,
    now: i64,
    /// No figure that counts expires before this.
    next_expiry: i64,
    supplied: Arc<Figures>,
}

impl Ratings {
    /// Before any node is added.
    pub(crate) fn follow(&mut self, policy: &Arc<DynamicPolicy>) {
        if self.table(policy).is_none() {
            let (nodes, overloaded, known) = Default::default();
            let by_score = vec![NodeSet::new(); 101];
            self.tables.push(Table { policy: policy.clone(), nodes, overloaded, by_score, known });
        }
    }

    pub(crate) fn table(&self, policy: &Arc<DynamicPolicy>) -> Option<&Table> {
        self.tables.iter().find(|table| Arc::ptr_eq(&table.policy, policy))
    }
}

impl Cluster {
    /// Returns whether any node's verdict has changed.
    pub(crate) fn set_figures(&mut self, supplied: Option<&Arc<Figures>>, now: i64) -> bool {
        let ratings = &mut self.ratings;
        let supplied = supplied.filter(|it| !Arc::ptr_eq(it, &ratings.supplied));
        let before = std::mem::replace(&mut ratings.now, now);
        match supplied {
            Some(supplied) => ratings.supplied = supplied.clone(),
            None if (before..ratings.next_expiry).contains(&now) => return false,
            None => {}
        }
        ratings.next_expiry = i64::MAX;
        let mut has_changed = false;
        self.nodes.all.clone().iter().for_each(|node| has_changed |= self.rate(node));
        self.version += u64::from(has_changed);
        has_changed
    }

    /// Returns whether the node's verdict has changed.
    pub(super) fn rate(&mut self, id: NodeId) -> bool {
        let Ratings { tables, now, next_expiry, supplied } = &mut self.ratings;
        let node = self.nodes.get(id);
        let annotated = node.map_or(&[][..], |node| &node.figures);
        let supplied = node.and_then(|node| supplied.get(&node.meta.name)).map_or(&[][..], Vec::as_slice);
        let mut has_changed = false;
        for table in tables {
            let mut usable: Vec<&Figure> = Vec::new();
            // An annotation comes first, and so wins.
            for figure in annotated.iter().chain(supplied) {
                if let Some(expiry) = table.policy.expiry(figure).filter(|expiry| *now < *expiry) {
                    *next_expiry = expiry.min(*next_expiry);
                    usable.push(figure);
                }
            }
            let new = Rating::new(&table.policy, |name| usable.iter().find(|it| it.name == name).map(|it| it.value));
            if table.nodes.len() <= id.index() {
                table.nodes.resize(id.index() + 1, Rating::default());
            }
            let old = std::mem::replace(&mut table.nodes[id.index()], new);
            table.by_score[old.score].set(id, false);
            table.by_score[new.score].set(id, true);
            table.overloaded.set(id, new.excess.is_some());
            table.known.set(id, !usable.is_empty());
            has_changed |= old.excess.map(|(i, _)| i) != new.excess.map(|(i, _)| i);
        }
        has_changed
    }
}
