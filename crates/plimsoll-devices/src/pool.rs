//! One pool of devices: its slices, and what claims have taken of it.
//!
//! Upstream: `pools_incubating.go` in `staging/src/k8s.io/dynamic-resource-allocation/structured/internal/incubating`.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{AllocatedDevice, Device, Node, Quantity, Reach, ResourceList, ResourceSlice, Str};

/// What is left of each counter, by the names of its set and of itself.
pub(crate) type Counters = BTreeMap<(Str, Str), Quantity>;

#[derive(Default)]
pub(crate) struct Pool {
    /// The slices of all generations, by name.
    slices: BTreeMap<Str, Arc<ResourceSlice>>,
    uses: HashMap<Str, Use>,
    /// These two are worked out when they are first needed after a change.
    summary: OnceCell<Summary>,
    counters: OnceCell<Counters>,
}

/// What claims have of one device.
#[derive(Default)]
pub(crate) struct Use {
    /// There is more than one only if some scheduler has erred.
    n_whole: usize,
    n_shares: usize,
    pub(crate) consumed: ResourceList,
}

impl Use {
    /// Whether the device is closed to another claim, which would want a share of it or the whole.
    pub(crate) fn excludes(&self, wants_share: bool) -> bool {
        self.n_whole > 0 || !wants_share
    }
}

/// What holds for the slices of the highest generation.
pub(crate) struct Summary {
    generation: i64,
    pub(crate) n_slices_expected: usize,
    pub(crate) n_slices: usize,
    /// The name of a device that is there twice.
    pub(crate) duplicate: Option<Str>,
    /// Whether a set of counters is there twice, or a device draws on a counter that is not there.
    has_broken_counters: bool,
    pub(crate) has_binding_conditions: bool,
}

impl Summary {
    pub(crate) fn is_invalid(&self) -> bool {
        self.duplicate.is_some() || self.has_broken_counters
    }
}

impl Pool {
    pub(crate) fn is_unused(&self) -> bool {
        self.slices.is_empty() && self.uses.is_empty()
    }

    pub(crate) fn set_slice(&mut self, slice: &Arc<ResourceSlice>, is_present: bool) {
        if is_present {
            self.slices.insert(slice.meta.name.clone(), slice.clone());
        } else {
            self.slices.remove(&slice.meta.name);
        }
        self.summary.take();
        self.counters.take();
    }

    /// Counts one device of an allocation in or out.
    pub(crate) fn count(&mut self, result: &AllocatedDevice, is_added: bool) {
        let used = self.uses.entry(result.device.clone()).or_default();
        let count = if result.share.is_some() { &mut used.n_shares } else { &mut used.n_whole };
        *count = if is_added { *count + 1 } else { *count - 1 };
        for (name, amount) in result.share.iter().flat_map(ResourceList::iter) {
            let before = used.consumed.get(name).unwrap_or_default();
            used.consumed.set(name, if is_added { before + amount } else { before - amount });
        }
        if used.n_shares + used.n_whole == 0 {
            self.uses.remove(&result.device);
        }
        self.counters.take();
    }

    pub(crate) fn use_of(&self, device: &Device) -> Option<&Use> {
        self.uses.get(&device.name)
    }

    /// Every node that some slice or device of the pool is for, whatever its generation.
    pub(crate) fn reaches(&self) -> impl Iterator<Item = &Reach> {
        self.slices.values().flat_map(|slice| reaches_of(slice))
    }

    /// The slices of the highest generation.
    pub(crate) fn slices(&self) -> impl Iterator<Item = &Arc<ResourceSlice>> + Clone {
        let generation = self.summary().generation;
        self.slices.values().filter(move |slice| slice.generation == generation)
    }

    /// Those of them with a device that the node can use.
    pub(crate) fn slices_for<'a>(&'a self, node: &Node) -> impl Iterator<Item = &'a Arc<ResourceSlice>> {
        self.slices().filter(|slice| reaches_of(slice).any(|reach| reach.includes(node)))
    }

    pub(crate) fn summary(&self) -> &Summary {
        self.summary.get_or_init(|| {
            let generation = self.slices.values().map(|slice| slice.generation).max().unwrap_or_default();
            let slices = self.slices.values().filter(|slice| slice.generation == generation);
            let devices = slices.clone().flat_map(|slice| &slice.devices);
            let mut names = HashSet::default();
            let sets = slices.clone().flat_map(|slice| &slice.shared_counters);
            let by_name: HashMap<&Str, &ResourceList> = sets.clone().map(|(name, set)| (name, set)).collect();
            let is_known = |(set, taken): &(Str, ResourceList)| {
                by_name.get(set).is_some_and(|set| taken.iter().all(|(counter, _)| set.get(counter).is_some()))
            };
            let are_all_known = devices.clone().flat_map(|device| &device.consumes_counters).all(is_known);
            Summary {
                generation,
                n_slices_expected: slices.clone().next().map_or(0, |slice| slice.n_slices_in_pool),
                n_slices: slices.count(),
                duplicate: devices.clone().map(|device| &device.name).find(|name| !names.insert(*name)).cloned(),
                has_broken_counters: by_name.len() != sets.count() || !are_all_known,
                has_binding_conditions: devices.clone().any(|device| !device.binding_conditions.required.is_empty()),
            }
        })
    }

    /// What the allocated devices have left of the pool's counters. A shared device draws on them once.
    pub(crate) fn counters(&self) -> &Counters {
        self.counters.get_or_init(|| {
            let mut counters: Counters = self.slices().flat_map(|slice| flattened(&slice.shared_counters)).collect();
            let devices = self.slices().flat_map(|slice| &slice.devices);
            for device in devices.filter(|device| self.use_of(device).is_some()) {
                for (counter, amount) in flattened(&device.consumes_counters) {
                    counters.entry(counter).and_modify(|left| *left = *left - amount);
                }
            }
            counters
        })
    }
}

/// Each amount of some sets of counters, under the names of its set and of itself.
pub(crate) fn flattened(sets: &[(Str, ResourceList)]) -> impl Iterator<Item = ((Str, Str), Quantity)> {
    sets.iter().flat_map(|(set, amounts)| amounts.iter().map(|(name, amount)| ((set.clone(), name.clone()), amount)))
}

/// The nodes that a slice is for, or else those that each of its devices is for.
pub(crate) fn reaches_of(slice: &ResourceSlice) -> impl Iterator<Item = &Reach> {
    let devices = if slice.reach.is_some() { &[] } else { slice.devices.as_slice() };
    slice.reach.iter().chain(devices.iter().filter_map(|device| device.reach.as_ref()))
}
