//! The classes, slices, templates and claims of a cluster, kept up to date as they come and go.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::*;

use crate::pool::{Pool, reaches_of};
use crate::selector::Selectors;

/// All that is known of a cluster's devices.
#[derive(Default)]
pub struct Inventory {
    classes: HashMap<Str, Arc<DeviceClass>>,
    templates: HashMap<Key, Arc<ResourceClaimTemplate>>,
    claims: HashMap<Key, Arc<ResourceClaim>>,
    /// The names of the claims for extended resources, by the pod that each was made for.
    extended_claims: HashMap<Key, Vec<Str>>,
    slices: HashMap<Str, Arc<ResourceSlice>>,
    pools: HashMap<PoolName, Pool>,
    /// For each node's name, the pools with slices for that node alone, and how many. `None` has all other slices.
    pools_by_node: HashMap<Option<Str>, BTreeMap<PoolName, usize>>,
    pub(crate) taint_rules: BTreeMap<Str, Arc<DeviceTaintRule>>,
    pub(crate) selectors: Selectors,
}

impl Inventory {
    /// Adds or replaces an object if it `is_present`, and removes it otherwise. Other kinds are passed over.
    ///
    /// `on_change` hears of the nodes on which an allocation may now turn out otherwise.
    pub fn set_object(&mut self, object: &Object, is_present: bool, on_change: &mut dyn FnMut(&Reach)) {
        let name = &object.meta().name;
        match object {
            Object::DeviceClass(class) => {
                set(&mut self.classes, name.clone(), class, is_present);
                on_change(&Reach::AllNodes);
            }
            Object::DeviceTaintRule(rule) => {
                self.taint_rules.remove(name);
                self.taint_rules.extend(is_present.then(|| (name.clone(), rule.clone())));
                on_change(&Reach::AllNodes);
            }
            Object::ResourceClaimTemplate(template) => {
                _ = set(&mut self.templates, template.meta.key(), template, is_present)
            }
            Object::ResourceSlice(slice) => {
                if let Some(old) = set(&mut self.slices, name.clone(), slice, is_present) {
                    self.count_slice(&old, false, on_change);
                }
                if is_present {
                    self.count_slice(slice, true, on_change);
                }
            }
            Object::ResourceClaim(claim) => self.set_claim(claim, is_present, on_change),
            _ => {}
        }
    }

    fn count_slice(&mut self, slice: &Arc<ResourceSlice>, is_added: bool, on_change: &mut dyn FnMut(&Reach)) {
        reaches_of(slice).for_each(&mut *on_change);
        self.change_pool(&slice.pool, on_change, |pool| pool.set_slice(slice, is_added));
        let node = if let Some(Reach::Node(name)) = &slice.reach { Some(name.clone()) } else { None };
        let pools = self.pools_by_node.entry(node.clone()).or_default();
        let n_slices = pools.entry(slice.pool.clone()).or_default();
        *n_slices = if is_added { *n_slices + 1 } else { *n_slices - 1 };
        if *n_slices == 0 {
            pools.remove(&slice.pool);
        }
        if pools.is_empty() {
            self.pools_by_node.remove(&node);
        }
    }

    fn set_claim(&mut self, claim: &Arc<ResourceClaim>, is_present: bool, on_change: &mut dyn FnMut(&Reach)) {
        let old = set(&mut self.claims, claim.meta.key(), claim, is_present);
        let new = Some(claim).filter(|_| is_present);
        let [before, after] = [old.as_ref(), new].map(|claim| claim.and_then(|claim| claim.allocation.as_ref()));
        for (allocation, is_added) in [(before, false), (after, true)].into_iter().filter(|_| before != after) {
            for result in allocation.iter().flat_map(|it| &it.results).filter(|result| !result.admin_access) {
                self.change_pool(&result.pool, on_change, |pool| pool.count(result, is_added));
            }
        }
        let pod_of = |claim: &Arc<ResourceClaim>| {
            let owner = claim.meta.controller.as_ref().filter(|_| claim.is_for_extended_resources)?;
            Some(Key::new(&claim.meta.namespace, &owner.name))
        };
        if let Some(pod) = old.as_ref().and_then(pod_of)
            && let Some(mut names) = self.extended_claims.remove(&pod)
        {
            names.retain(|name| *name != claim.meta.name);
            self.extended_claims.extend((!names.is_empty()).then_some((pod, names)));
        }
        if let Some(pod) = new.and_then(pod_of) {
            self.extended_claims.entry(pod).or_default().push(claim.meta.name.clone());
        }
    }

    fn change_pool(&mut self, name: &PoolName, on_change: &mut dyn FnMut(&Reach), change: impl FnOnce(&mut Pool)) {
        let pool = self.pools.entry(name.clone()).or_default();
        change(pool);
        pool.reaches().for_each(on_change);
        if pool.is_unused() {
            self.pools.remove(name);
        }
    }

    /// The class of this name.
    pub fn class(&self, name: &str) -> Option<&Arc<DeviceClass>> {
        self.classes.get(name)
    }

    /// The claim with this namespace and name.
    pub fn claim(&self, key: &Key) -> Option<&Arc<ResourceClaim>> {
        self.claims.get(key)
    }

    /// The template with this namespace and name.
    pub fn template(&self, key: &Key) -> Option<&Arc<ResourceClaimTemplate>> {
        self.templates.get(key)
    }

    /// Whether any driver has published a slice.
    pub fn has_slices(&self) -> bool {
        !self.slices.is_empty()
    }

    /// The claim that some scheduler has made for the pod's extended resources.
    pub fn extended_claim_of(&self, pod: &Pod) -> Option<&Arc<ResourceClaim>> {
        if self.extended_claims.is_empty() {
            return None;
        }
        let names = self.extended_claims.get(&pod.meta.key())?.iter();
        names.filter_map(|name| self.claim(&Key::new(&pod.meta.namespace, name))).find(|claim| claim.is_owned_by(pod))
    }

    /// The class whose devices stand in for an extended resource. Of several that name it, the newest does.
    ///
    /// Upstream: `staging/src/k8s.io/dynamic-resource-allocation/deviceclass/extendedresourcecache`.
    pub fn class_for_resource(&self, resource: &str, release: Release) -> Option<&Arc<DeviceClass>> {
        if let Some(name) = resource.strip_prefix(CLASS_RESOURCE_PREFIX) {
            return self.class(name).filter(|_| release.has(Feature::DeviceFieldsOf136));
        }
        let naming = self.classes.values().filter(|class| class.extended_resource_name.as_deref() == Some(resource));
        naming.max_by_key(|class| (class.meta.created_at.unwrap_or(i64::MAX), Reverse(&class.meta.name)))
    }

    /// The pools that may have a device for the node, in the order in which they are tried.
    pub(crate) fn pools_near(&self, node: &Node) -> Vec<(&PoolName, &Pool)> {
        let names = [Some(node.meta.name.clone()), None].into_iter().filter_map(|node| self.pools_by_node.get(&node));
        let mut pools: Vec<_> =
            names.flat_map(BTreeMap::keys).filter_map(|name| self.pools.get_key_value(name)).collect();
        // A device that is ready is better than one that has to be waited for.
        pools.sort_unstable_by_key(|(name, pool)| (pool.summary().has_binding_conditions, *name));
        pools.dedup_by_key(|(name, _)| *name);
        pools
    }
}

/// Adds, replaces or removes a map's entry, and returns what was there.
fn set<K: Eq + std::hash::Hash, V: Clone>(map: &mut HashMap<K, V>, key: K, value: &V, is_present: bool) -> Option<V> {
    if is_present { map.insert(key, value.clone()) } else { map.remove(&key) }
}
