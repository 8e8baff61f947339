use crate::{Quantity, Str};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
pub const PODS: &str = "pods";
pub const STORAGE: &str = "storage";

/// Amounts by resource name, in the order of the names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResourceList(Vec<(Str, Quantity)>);

impl ResourceList {
    fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| other.as_str().cmp(name))
    }

    pub fn get(&self, name: &str) -> Option<Quantity> {
        // A list has two or three entries, and names of different lengths are told apart without reading them.
        if self.0.len() <= 8 {
            return self.0.iter().find(|(other, _)| other == name).map(|(_, quantity)| *quantity);
        }
        self.position(name).ok().map(|i| self.0[i].1)
    }

    /// The amount in the scheduler's unit: millicores for CPU, whole units for the rest, and 0 if absent.
    pub fn amount(&self, name: &str) -> i64 {
        self.get(name).map_or(0, |quantity| amount_of(name, quantity))
    }

    pub fn set(&mut self, name: &str, quantity: Quantity) {
        match self.position(name) {
            Ok(i) => self.0[i].1 = quantity,
            Err(i) => self.0.insert(i, (name.into(), quantity)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Str, Quantity)> {
        self.0.iter().map(|(name, quantity)| (name, *quantity))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        self.merge(other, |ours, theirs| ours + theirs);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.merge(other, Quantity::max);
    }

    /// Takes from `other` the resources that are missing here.
    pub fn fill_from(&mut self, other: &Self) {
        self.merge(other, |ours, _| ours);
    }

    fn merge(&mut self, other: &Self, combine: impl Fn(Quantity, Quantity) -> Quantity) {
        for (name, quantity) in other.iter() {
            match self.position(name) {
                Ok(i) => self.0[i].1 = combine(self.0[i].1, quantity),
                Err(i) => self.0.insert(i, (name.clone(), quantity)),
            }
        }
    }
}

impl<S: Into<Str>> FromIterator<(S, Quantity)> for ResourceList {
    fn from_iter<I: IntoIterator<Item = (S, Quantity)>>(pairs: I) -> Self {
        Self(crate::labels::sorted_last_wins(pairs.into_iter().map(|(name, q)| (name.into(), q)).collect()))
    }
}

/// `quantity` in the scheduler's unit for the resource `name`.
pub fn amount_of(name: &str, quantity: Quantity) -> i64 {
    if name == CPU { quantity.milli() } else { quantity.units() }
}

/// The inverse of [`amount_of`].
pub fn quantity_of(name: &str, amount: i64) -> Quantity {
    match name {
        CPU => Quantity::from_milli(amount),
        _ if is_bytes(name) => Quantity::from_bytes(amount),
        _ => Quantity::from_units(amount),
    }
}

pub fn is_bytes(name: &str) -> bool {
    matches!(name, MEMORY | EPHEMERAL_STORAGE | STORAGE) || is_huge_pages(name)
}

pub fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

/// A resource outside Kubernetes' own domain, such as `nvidia.com/gpu`.
pub fn is_extended(name: &str) -> bool {
    has_domain(name) && !name.contains("kubernetes.io/") && !name.starts_with("requests.")
}

/// A resource that the scheduler counts besides CPU, memory and ephemeral storage.
pub fn is_scalar(name: &str) -> bool {
    is_extended(name)
        || is_huge_pages(name)
        || name.starts_with("attachable-volumes-")
        || (has_domain(name) && name.contains("kubernetes.io/"))
}

fn has_domain(name: &str) -> bool {
    name.bytes().any(|byte| byte == b'/')
}
