//! The two resources whose usage is measured, and pairs of numbers about them.

use std::ops::{Index, IndexMut};

use plimsoll_model::{CPU, MEMORY, ResourceList};

/// An amount of CPU in millicores, and one of memory in bytes. A [`Resource`] picks either.
pub type Amounts = [f32; 2];

/// No real usage comes near this, and sums and squares of what is below it stay finite.
pub(crate) const MAX_AMOUNT: f32 = 1e18;

/// A resource whose usage is measured. It indexes any array of two that holds CPU and then memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// The processor time that is used, in millicores.
    Cpu,
    /// The working set, in bytes.
    Memory,
}

impl Resource {
    /// Both resources, in the order of an [`Amounts`].
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    /// The resource's name in a list of requests.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => CPU,
            Self::Memory => MEMORY,
        }
    }
}

impl<T> Index<Resource> for [T; 2] {
    type Output = T;

    #[inline]
    fn index(&self, resource: Resource) -> &T {
        &self[resource as usize]
    }
}

impl<T> IndexMut<Resource> for [T; 2] {
    #[inline]
    fn index_mut(&mut self, resource: Resource) -> &mut T {
        &mut self[resource as usize]
    }
}

/// Works out a value for CPU, and then one for memory.
#[inline]
pub fn per_resource<T>(mut value_for: impl FnMut(Resource) -> T) -> [T; 2] {
    [value_for(Resource::Cpu), value_for(Resource::Memory)]
}

/// The usage in these lists together, such as those of a pod's containers or a node's one list. It is `None` if a figure
/// is missing or absurd, which is not the same as idle.
pub fn amounts_of<'a>(lists: impl IntoIterator<Item = &'a ResourceList>) -> Option<Amounts> {
    let mut total = None;
    for list in lists {
        let [cpu, memory] = total.unwrap_or([0.0; 2]);
        total = Some([cpu + list.get(CPU)?.milli() as f32, memory + list.get(MEMORY)?.units() as f32]);
    }
    total.filter(is_plausible)
}

/// Whether both amounts are numbers that a sample can hold.
pub fn is_plausible(usage: &Amounts) -> bool {
    usage.iter().all(|amount| (0.0..MAX_AMOUNT).contains(amount))
}
