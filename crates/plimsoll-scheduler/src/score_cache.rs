//! For each shape of pod, where it fits and its resource scores, brought up to date from the journal of changed nodes.

use foldhash::{HashMap, HashSet};
use plimsoll_model::Shared;

use crate::kernel::{Isa, Scores};
use crate::plugins::node_resources::{ResourceScoring, Shape};
use crate::sets::NodeId;
use crate::state::Cluster;

/// 5 MiB at 5,000 nodes.
const MAX_TABLES: usize = 256;

pub(crate) struct ScoreCache {
    pub(crate) isa: Isa,
    pub(crate) capacity: usize,
    ids: HashMap<Shared<Shape>, usize>,
    tables: Vec<Table>,
    /// A shape gets a table when it is seen again. Until then it uses `scratch`, and evicts nothing.
    seen_once: HashSet<Shared<Shape>>,
    scratch: Scores,
    changed: Vec<NodeId>,
    clock: u64,
}

struct Table {
    shape: Shared<Shape>,
    scores: Scores,
    /// How far into the journal it is up to date.
    seen: Option<usize>,
    last_used: u64,
}

impl Default for ScoreCache {
    fn default() -> Self {
        Self {
            isa: Isa::best(),
            capacity: MAX_TABLES,
            ids: HashMap::default(),
            tables: Vec::new(),
            seen_once: HashSet::default(),
            scratch: Scores::default(),
            changed: Vec::new(),
            clock: 0,
        }
    }
}

impl ScoreCache {
    pub(crate) fn scores(
        &mut self,
        shape: &Shared<Shape>,
        scoring: &ResourceScoring,
        cluster: &Cluster,
    ) -> &mut Scores {
        let resources = &cluster.resources;
        let table = self.ids.get(shape).copied().or_else(|| self.admit(shape));
        let (scores, seen) = match table {
            Some(id) => {
                let table = &mut self.tables[id];
                self.clock += 1;
                table.last_used = self.clock;
                (&mut table.scores, table.seen.replace(resources.n_changes))
            }
            None => {
                self.scratch.reset();
                (&mut self.scratch, None)
            }
        };
        scores.resize(resources.columns.n_blocks());
        let formula = scoring.formula(shape);
        let is_regular = || !resources.irregular.intersects(&cluster.nodes.all);
        let most = cluster.nodes.n_slots() / if formula.is_some() { Isa::LANES_PER_NODE } else { 1 };
        let changed = seen.and_then(|seen| resources.changed_since(seen, most)).map(|changed| {
            self.changed.clear();
            self.changed.extend(changed);
            self.changed.as_slice()
        });
        match (&formula, changed) {
            (Some(formula), Some(changed)) => self.isa.score_nodes(&resources.columns, formula, changed, scores),
            (Some(formula), None) if table.is_none() && is_regular() => {
                self.isa.score_lazily(&resources.columns, formula, scores);
            }
            (Some(formula), None) => self.isa.score_cluster(&resources.columns, formula, scores),
            (None, _) => {}
        }
        let needs_more = shape.needs_more_than_cpu_and_memory();
        let complete = |node| {
            let ledger = || resources.ledger(node);
            if formula.is_none() || resources.irregular.contains(node) {
                let fits = shape.fits(ledger());
                scores.set(node, fits, scoring.total(shape, ledger()));
            } else if needs_more {
                scores.fits.set(node, shape.fits(ledger()));
            }
        };
        match changed {
            Some(changed) => changed.iter().copied().for_each(complete),
            None if formula.is_none() || needs_more => cluster.nodes.all.iter().for_each(complete),
            None if is_regular() => {}
            None => resources.irregular.iter().for_each(complete),
        }
        scores
    }

    fn admit(&mut self, shape: &Shared<Shape>) -> Option<usize> {
        if self.seen_once.len() >= 4 * self.capacity {
            self.seen_once.clear();
        }
        if self.seen_once.insert(shape.clone()) {
            return None;
        }
        let mut table = Table { shape: shape.clone(), scores: Scores::default(), seen: None, last_used: 0 };
        let id = if self.tables.len() < self.capacity {
            self.tables.push(table);
            self.tables.len() - 1
        } else {
            let (id, stalest) = self.tables.iter_mut().enumerate().min_by_key(|(_, table)| table.last_used)?;
            self.ids.remove(&stalest.shape);
            table.scores = std::mem::take(&mut stalest.scores);
            *stalest = table;
            id
        };
        self.ids.insert(shape.clone(), id);
        Some(id)
    }
}
