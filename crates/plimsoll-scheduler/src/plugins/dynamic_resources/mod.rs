//! DynamicResources lets a pod on to a node that can use the devices which its claims have, and that has devices for its
//! other claims. It then has those allocated, and all reserved for the pod, before the pod is bound.
//!
//! Upstream: `pkg/scheduler/framework/plugins/dynamicresources/dynamicresources.go`.

mod claims;
mod needs;
mod rejection;

use std::sync::Arc;

use plimsoll_model::ExtensionPoint::{self, Filter, PostFilter, PreBind, PreEnqueue, PreFilter, Reserve, Score};
use plimsoll_model::*;

use crate::framework::{
    Assumption, BlockingPods, BuiltInPlugin, Candidates, Cause, ClaimReservation, Code, Context, DefaultIn, MAX_SCORE,
    PreBindWrite, Reserved, Scored, Status,
};
use crate::sets::{NodeId, NodeSet, Tiers};
use crate::state::{ClusterState, PodRequests};
pub use claims::{claim_name_for, claims_of};
use needs::{Entry, Needs, demand_of, nodes_using};
pub(crate) use rejection::Rejection;

#[derive(Clone, Debug, Default)]
pub(crate) struct DynamicResources {
    is_enabled: bool,
}

impl BuiltInPlugin for DynamicResources {
    const NAME: &'static str = "DynamicResources";
    const EXTENSION_POINTS: &'static [ExtensionPoint] =
        &[PreEnqueue, PreFilter, Filter, PostFilter, Score, Reserve, PreBind];
    const REQUIRED_POINTS: &'static [ExtensionPoint] = &[PreFilter];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;
    const DEFAULT_WEIGHT: i32 = 2;
    const PRE_BIND_ACTIVITY: &'static str = "preparing devices";

    type Rejection = Rejection;
    type PluginState = ();
    type ClassState = ();
    /// Most pods need no device.
    type CycleState = Option<Box<Result<Needs, Rejection>>>;

    fn new(setup: &crate::framework::Setup<'_>) -> Self {
        Self { is_enabled: setup.runs_at(Self::NAME, Filter) }
    }

    #[inline]
    fn start_cycle(&self, pod: &Pod, requests: &PodRequests, _: &mut (), cluster: &ClusterState) -> Self::CycleState {
        let may_need_devices = !pod.spec.resource_claims.is_empty() || !requests.scalars.is_empty();
        if may_need_devices && self.is_enabled { Needs::of(pod, requests, cluster).map(Box::new) } else { None }
    }

    #[inline]
    fn pre_enqueue(&self, pod: &Pod, cluster: &ClusterState) -> Result<(), Rejection> {
        let devices = cluster.devices.inventory();
        pod.spec.resource_claims.iter().try_for_each(|entry| claims::claim_of(entry, pod, devices).map(drop))
    }

    #[inline]
    fn pre_filter(&self, context: &Context<'_, Self>) -> Result<(), Rejection> {
        if let Some(Err(rejection)) = context.cycle_state.as_deref() { Err(rejection.clone()) } else { Ok(()) }
    }

    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Rejection>) {
        let Some(needs) = needs_in(context) else { return };
        let Context { pod, cluster, .. } = *context;
        if needs.left_over.is_some() {
            return candidates.keep(&NodeSet::new(), Rejection::ExtendedClaimLeft);
        }
        let mut failures = Vec::new();
        for (entries, nodes) in needs.on_nodes(candidates.nodes(), pod, cluster) {
            if entries.is_empty() {
                continue;
            }
            let verdicts = cluster.devices.verdicts(&demand_of(&entries), &nodes, &cluster.nodes, cluster.release);
            for (refusal, refusing) in verdicts.refusing.iter().filter(|(_, refusing)| refusing.intersects(&nodes)) {
                let rejection = Rejection::of(refusal, |place| entries[place].claim.meta.key());
                if rejection.code() == Code::Error {
                    return candidates.keep(&NodeSet::new(), rejection);
                }
                failures.push((refusing.and(&nodes), rejection));
            }
        }
        candidates.reject_each(failures);
        for entry in &needs.allocated {
            candidates.keep(&nodes_using(&entry.claim, cluster), Rejection::ResourceClaimElsewhere);
        }
    }

    fn causes(
        &self,
        context: &Context<'_, Self>,
        rejection: &Rejection,
        id: NodeId,
        _: &mut BlockingPods,
    ) -> Vec<Cause> {
        let Context { pod, cluster, .. } = *context;
        let Some((needs, node)) = needs_in(context).zip(cluster.nodes.get(id)) else { return Vec::new() };
        if matches!(rejection, Rejection::ResourceClaimElsewhere) {
            let elsewhere = needs.allocated.iter().filter(|entry| !nodes_using(&entry.claim, cluster).contains(id));
            return elsewhere.map(|entry| Cause::DevicesElsewhere(entry.name.clone())).collect();
        }
        let entries = needs.on_node(id, pod, cluster);
        let claims: Vec<&DeviceClaim> = entries.iter().map(|entry| &*entry.claim.devices).collect();
        let unmet = cluster.devices.inventory().unmet(&claims, node, cluster.release);
        let Some((place, unmet)) = unmet.filter(|_| rejection.code() != Code::Error) else { return Vec::new() };
        unmet.into_iter().map(|unmet| Cause::Devices { claim: entries[place].name.clone(), unmet }).collect()
    }

    /// A claim that other pods use too keeps its devices, but no longer for this pod. So the last of them frees it.
    fn claims_to_release(&self, context: &Context<'_, Self>, rejection: &Rejection) -> Vec<Arc<ResourceClaim>> {
        let Some(needs) = needs_in(context) else { return Vec::new() };
        let is_in_the_way = |claim: &&Arc<ResourceClaim>| {
            (claim.reserved_for.is_empty() || claim.is_reserved_for(context.pod))
                && !context.cluster.nodes.all.is_subset(&nodes_using(claim, context.cluster))
        };
        match rejection {
            Rejection::ExtendedClaimLeft => needs.left_over.iter().cloned().collect(),
            Rejection::ResourceClaimElsewhere => {
                needs.allocated.iter().map(|entry| &entry.claim).filter(is_in_the_way).take(1).cloned().collect()
            }
            _ => Vec::new(),
        }
    }

    fn score(&self, context: &Context<'_, Self>, feasible: &NodeSet) -> Scored {
        let Context { pod, cluster, .. } = *context;
        let Some(needs) = needs_in(context).filter(|_| cluster.release.has(Feature::DeviceScore)) else {
            return Scored::Skipped;
        };
        let of_allocated: i64 = needs.allocated.iter().map(|entry| score_of_choices(&entry.claim)).sum();
        let mut sums = Tiers::uniform(feasible.clone(), 0);
        for (entries, nodes) in needs.on_nodes(feasible, pod, cluster).iter().filter(|(entries, _)| !entries.is_empty())
        {
            let verdicts = cluster.devices.verdicts(&demand_of(entries), nodes, &cluster.nodes, cluster.release);
            for (score, meeting) in verdicts.meeting.iter().filter(|(score, _)| **score + of_allocated > 0) {
                sums.update(&meeting.and(nodes), |_| score + of_allocated);
            }
        }
        sums.merge();
        let highest = sums.max().max(1);
        Scored::Tiers(sums.map(|sum| MAX_SCORE * sum / highest))
    }

    fn reserve(&self, context: &Context<'_, Self>, id: NodeId) -> Result<Vec<Reserved>, Rejection> {
        let Context { pod, cluster, .. } = *context;
        let Some((needs, node)) = needs_in(context).zip(cluster.nodes.get(id)) else { return Ok(Vec::new()) };
        let entries = needs.on_node(id, pod, cluster);
        let claims: Vec<&DeviceClaim> = entries.iter().map(|entry| &*entry.claim.devices).collect();
        let solution = cluster.devices.inventory().allocate(&claims, node, cluster.release);
        let solution = solution.map_err(|refusal| Rejection::of(&refusal, |place| entries[place].claim.meta.key()))?;
        let known = needs.allocated.iter().map(|entry| reserved(entry, None, pod, cluster));
        let new = entries.iter().zip(solution.allocations());
        Ok(known.chain(new.map(|(entry, allocation)| reserved(entry, Some(allocation.into()), pod, cluster))).collect())
    }

    fn is_pre_bind_done(_: &(), cluster: &ClusterState, pod: &Pod, _: NodeId) -> Result<bool, Rejection> {
        let devices = cluster.devices.inventory();
        let own = pod.spec.resource_claims.iter().map(|entry| claims::claim_of(entry, pod, devices));
        let mut is_done = true;
        for claim in own.chain([Ok(devices.extended_claim_of(pod).cloned())]) {
            let Some(claim) = claim? else { continue };
            if claim.allocation.is_none() {
                return Err(Rejection::Deallocated(claim.meta.key().into()));
            }
            if let DeviceReadiness::Failed(DeviceCondition { reason, message, .. }) = claim.readiness() {
                let name = &claim.meta.name;
                return Err(Rejection::DeviceFailed(format_str!("claim={name}, reason={reason}, message={message:?}")));
            }
            is_done &= !claim.is_assumed && claim.is_reserved_for(pod) && claim.readiness() == DeviceReadiness::Ready;
        }
        Ok(is_done)
    }

    /// A claim's change is known by the pods that it is reserved for.
    fn pre_bind_watches(pod: &Pod) -> Vec<Key> {
        vec![pod.meta.key()]
    }

    fn pre_bind_watches_touched_by(cluster: &ClusterState, object: &Object) -> Vec<Key> {
        let Object::ResourceClaim(claim) = object else { return Vec::new() };
        let consumers =
            cluster.devices.inventory().claim(&claim.meta.key()).into_iter().flat_map(|it| &it.reserved_for);
        consumers.map(|consumer| Key::new(&claim.meta.namespace, &consumer.name)).collect()
    }
}

fn needs_in<'a>(context: &Context<'a, DynamicResources>) -> Option<&'a Needs> {
    context.cycle_state.as_deref()?.as_ref().ok()
}

/// The part of the score that comes from the alternatives which an allocated claim has been given.
fn score_of_choices(claim: &ResourceClaim) -> i64 {
    let results = || claim.allocation.iter().flat_map(|allocation| &allocation.results);
    let choice = |request: &DeviceRequest| {
        request.alternatives.iter().position(|alternative| results().any(|result| result.request == alternative.name))
    };
    let prioritized = claim.devices.requests.iter().filter(|request| request.is_prioritized());
    prioritized.filter_map(choice).map(|place| MAX_ALTERNATIVES as i64 - place as i64).sum()
}

/// The write for one claim. Other pods are kept from its new devices from now on.
fn reserved(entry: &Entry, allocation: Option<Arc<DeviceAllocation>>, pod: &Pod, cluster: &ClusterState) -> Reserved {
    let claim = entry.claim.clone();
    let assumption = allocation.as_ref().map(|allocation| {
        let before = cluster.devices.inventory().claim(&claim.meta.key()).cloned().map(Object::ResourceClaim);
        let after =
            ResourceClaim { allocation: Some(allocation.clone()), is_assumed: true, ..ResourceClaim::clone(&claim) };
        Assumption { before, after: Object::ResourceClaim(Arc::new(after)) }
    });
    let is_written = allocation.is_none() && claim.is_reserved_for(pod);
    let write = PreBindWrite::ReserveClaim(ClaimReservation { claim, allocation, mappings: entry.mappings.clone() });
    Reserved { write, is_written, assumption }
}

/// The seeded pods have no claims. The allocator has a plain form of its own, in its crate's tests.
#[cfg(test)]
impl crate::tests::reference::Reference for DynamicResources {}
