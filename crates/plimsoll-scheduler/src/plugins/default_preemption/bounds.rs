//! Lower bounds on what an eviction from each node can cost, so that most nodes need no trial.
//!
//! Evictions fall into grades: by whether they violate a budget, by the priority of their most important victim, and by
//! the number of victims. For each grade and node, a column has the most CPU and memory that such an eviction could
//! leave free. So one vector pass finds the nodes on which a grade may be enough for a pod.

use std::cmp::Reverse;

use super::victims::{Disruption, LowerPod, weight_of};
use crate::kernel::Room;
use crate::sets::NodeId;
use crate::state::NodeInfo;

/// So many priorities have grades of their own. The last stands for all above it too.
pub(super) const MAX_LEVELS: usize = 8;
/// The last grade of each level is for this many victims or more.
const MANY_VICTIMS: usize = 4;

/// The grades of evictions, with the room that each could make on each node.
pub(super) struct Bounds {
    /// In the order of their cost.
    pub(super) levels: Vec<Level>,
}

/// The evictions that do, or do not, violate a budget, and whose most important victim has a priority in one range.
pub(super) struct Level {
    violates_budget: bool,
    lowest_priority: i32,
    highest_priority: i32,
    /// For each node, when its youngest pod in the range started.
    latest_starts: Vec<i64>,
    /// One for each number of victims.
    pub(super) grades: Vec<Grade>,
}

/// The evictions of one level that have a certain number of victims.
pub(super) struct Grade {
    /// No eviction of this grade costs less.
    pub(super) least: Disruption,
    pub(super) room: Room,
}

impl Bounds {
    /// Bounds for pods with these priorities, which are in ascending order. No pod may have one below the first.
    pub(super) fn new(priorities: &[i32]) -> Self {
        let mut levels = Vec::new();
        for violates_budget in [false, true] {
            for (place, &priority) in priorities.iter().enumerate() {
                let grade = |n_victims: usize| {
                    let least = Disruption {
                        n_budget_violations: violates_budget.into(),
                        top_priority: priority,
                        priority_sum: weight_of(priority) + (n_victims as i64 - 1) * weight_of(priorities[0]),
                        n_victims,
                        start_time: Reverse(i64::MAX),
                    };
                    Grade { least, room: Room::default() }
                };
                levels.push(Level {
                    violates_budget,
                    lowest_priority: priority,
                    highest_priority: priorities.get(place + 1).map_or(i32::MAX, |next| next - 1),
                    latest_starts: Vec::new(),
                    grades: (1..=MANY_VICTIMS).map(grade).collect(),
                });
            }
        }
        Self { levels }
    }

    /// Works out the bounds of a node that has these pods of lower priority.
    pub(super) fn set(&mut self, node: NodeId, node_info: &NodeInfo, lower: &[LowerPod]) {
        for level in &mut self.levels {
            level.set(node, node_info, lower);
        }
    }
}

impl Level {
    /// No eviction of this grade from this node costs less.
    pub(super) fn least_on(&self, grade: &Grade, node: NodeId) -> Disruption {
        Disruption { start_time: Reverse(self.latest_starts[node.index()]), ..grade.least }
    }

    fn set(&mut self, node: NodeId, node_info: &NodeInfo, lower: &[LowerPod]) {
        let mut cpu = Largest::default();
        let mut memory = Largest::default();
        let mut n_pods = 0;
        let mut latest_start = None;
        for pod in lower {
            if pod.priority > self.highest_priority || (pod.is_protected && !self.violates_budget) {
                continue;
            }
            n_pods += 1;
            cpu.add(pod.requests.cpu);
            memory.add(pod.requests.memory);
            if pod.priority >= self.lowest_priority {
                latest_start = latest_start.max(Some(pod.start_time));
            }
        }
        if self.latest_starts.len() <= node.index() {
            self.latest_starts.resize(node.index() + 1, 0);
        }
        self.latest_starts[node.index()] = latest_start.unwrap_or(0);
        for grade in &mut self.grades {
            let n_victims = grade.least.n_victims;
            let is_possible = latest_start.is_some() && n_victims <= n_pods;
            let room =
                [node_info.cpu.free() + cpu.sum_of(n_victims), node_info.memory.free() + memory.sum_of(n_victims)];
            grade.room.set(node, is_possible.then_some(room));
        }
    }
}

/// The largest few of some amounts, and the sum of them all.
#[derive(Default)]
struct Largest {
    descending: [i64; MANY_VICTIMS - 1],
    total: i128,
}

impl Largest {
    fn add(&mut self, mut amount: i64) {
        self.total += i128::from(amount);
        for held in &mut self.descending {
            (*held, amount) = (amount.max(*held), amount.min(*held));
        }
    }

    /// The most that so many victims could free.
    fn sum_of(&self, n_victims: usize) -> i128 {
        match self.descending.get(..n_victims) {
            Some(largest) => largest.iter().copied().map(i128::from).sum(),
            None => self.total,
        }
    }
}
