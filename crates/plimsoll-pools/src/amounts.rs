//! Amounts of resources as plain numbers, which are quick to add and to compare.

use plimsoll_model::{CPU, MEMORY, PODS, Pod, ResourceList, Str, amount_of};

/// An amount of each resource, in the scheduler's units. One that is not named is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    /// The millicores.
    pub cpu: i64,
    /// The bytes of memory.
    pub memory: i64,
    /// The number of pods.
    pub pods: i64,
    others: Vec<(Str, i64)>,
}

impl Amounts {
    /// The amounts in a list.
    pub fn of(list: &ResourceList) -> Self {
        let mut amounts = Self::default();
        for (name, quantity) in list.iter() {
            *amounts.entry(name) = amount_of(name, quantity);
        }
        amounts
    }

    /// What a pod takes of its node, with its place among the node's pods.
    pub fn needed_by(pod: &Pod) -> Self {
        Self { pods: 1, ..Self::of(&pod.spec.requests()) }
    }

    /// The amount of one resource.
    pub fn get(&self, name: &str) -> i64 {
        match name {
            CPU => self.cpu,
            MEMORY => self.memory,
            PODS => self.pods,
            _ => self.others.iter().find(|(other, _)| other == name).map_or(0, |(_, amount)| *amount),
        }
    }

    fn entry(&mut self, name: &Str) -> &mut i64 {
        match name.as_str() {
            CPU => &mut self.cpu,
            MEMORY => &mut self.memory,
            PODS => &mut self.pods,
            _ => {
                let place = self.others.iter().position(|(other, _)| other == name).unwrap_or(self.others.len());
                if place == self.others.len() {
                    self.others.push((name.clone(), 0));
                }
                &mut self.others[place].1
            }
        }
    }

    /// Each resource's name and amount.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let others = self.others.iter().map(|(name, amount)| (name.as_str(), *amount));
        [(CPU, self.cpu), (MEMORY, self.memory), (PODS, self.pods)].into_iter().chain(others)
    }

    /// Adds each of the other's amounts.
    pub fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    /// Takes each of the other's amounts off.
    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }

    /// Raises each amount to the other's, where that is larger.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    fn combine(&mut self, other: &Self, operation: fn(i64, i64) -> i64) {
        self.cpu = operation(self.cpu, other.cpu);
        self.memory = operation(self.memory, other.memory);
        self.pods = operation(self.pods, other.pods);
        for (name, amount) in &other.others {
            let entry = self.entry(name);
            *entry = operation(*entry, *amount);
        }
    }

    /// Whether this is enough for `needs` on top of what is `used`.
    pub(crate) fn holds(&self, used: &Self, needs: &Self) -> bool {
        let has = |own: i64, used: i64, needed: i64| used.saturating_add(needed) <= own;
        has(self.cpu, used.cpu, needs.cpu)
            && has(self.memory, used.memory, needs.memory)
            && has(self.pods, used.pods, needs.pods)
            && needs.others.iter().all(|(name, needed)| *needed == 0 || has(self.get(name), used.get(name), *needed))
    }
}
