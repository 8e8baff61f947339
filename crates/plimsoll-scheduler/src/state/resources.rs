//! Every node's ledger, the same figures as columns for the vector kernels, and a journal of what changed.

use plimsoll_model::ResourceList;

use super::{Demand, Ledger};
use crate::kernel::{Columns, MAX_EXACT};
use crate::sets::{NodeId, NodeSet};

/// Longer than any catch-up that would beat a full pass.
const JOURNAL_LEN: usize = 4096;

#[derive(Default)]
pub(crate) struct Resources {
    ledgers: Vec<Ledger>,
    pub(crate) columns: Columns,
    pub(crate) has_pod_room: NodeSet,
    /// Nodes with no CPU or memory, or too much for the kernels to be exact.
    pub(crate) irregular: NodeSet,
    /// A ring of the nodes changed last.
    journal: Vec<NodeId>,
    pub(crate) n_changes: usize,
}

impl Resources {
    pub(crate) fn ledger(&self, node: NodeId) -> &Ledger {
        &self.ledgers[node.index()]
    }

    /// The nodes changed since `n_changes` was `seen`, unless that is more than `most` changes ago.
    pub(crate) fn changed_since(&self, seen: usize, most: usize) -> Option<impl Iterator<Item = NodeId>> {
        let changes = seen..self.n_changes;
        (changes.len() <= most.min(JOURNAL_LEN)).then(|| changes.map(|i| self.journal[i % JOURNAL_LEN]))
    }

    pub(super) fn set_allocatable(&mut self, node: NodeId, allocatable: &ResourceList) {
        self.change(node, |ledger| ledger.set_allocatable(allocatable));
    }

    pub(super) fn add(&mut self, node: NodeId, demand: &Demand, sign: i32) {
        self.change(node, |ledger| ledger.add(demand, sign));
    }

    fn change(&mut self, node: NodeId, change: impl FnOnce(&mut Ledger)) {
        if self.ledgers.len() <= node.index() {
            self.ledgers.resize_with(node.index() + 1, Ledger::default);
        }
        let ledger = &mut self.ledgers[node.index()];
        change(ledger);
        let mut regular = true;
        for i in 0..2 {
            let account = ledger.fixed[i];
            // Far past allocatable, the exact excess changes no result.
            let float = |amount: i128| amount.min(2 * i128::from(MAX_EXACT)) as i64 as f64;
            self.columns.set(node, i, account.allocatable as f64, float(account.requested), float(ledger.non_zero[i]));
            regular &= (1..=MAX_EXACT).contains(&account.allocatable);
        }
        self.irregular.set(node, !regular);
        self.has_pod_room.set(node, ledger.has_pod_room());
        match self.journal.get_mut(self.n_changes % JOURNAL_LEN) {
            Some(entry) => *entry = node,
            None => self.journal.push(node),
        }
        self.n_changes += 1;
    }
}
