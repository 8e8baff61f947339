//! The claim that stands in for a pod's requests of extended resources.
//!
//! Upstream: `pkg/scheduler/framework/plugins/dynamicresources/extendeddynamicresources.go`.

use plimsoll_model::{Container, DeviceClaim, DeviceRequest, ExactRequest, PodSpec, RequestMapping, Str, format_str};

/// What a container asks for of one resource.
struct Demand<'a> {
    container: &'a Container,
    /// The container's place among all, with the init containers first.
    place: usize,
    /// The name that a request of its own would have.
    request: Str,
    count: usize,
}

/// Returns the requests for these resources, each given with its class, and which container uses which request.
///
/// An init container that ends borrows the devices of the containers that start after it.
pub fn extended_claim(spec: &PodSpec, resources: &[(Str, Str)]) -> (DeviceClaim, Vec<RequestMapping>) {
    let mut claim = DeviceClaim::default();
    let mut mappings = Vec::new();
    for (resource, class) in resources {
        let mut add_request = |name: &Str, count| {
            let exact = ExactRequest {
                name: name.clone(),
                class_name: class.clone(),
                count: Some(count),
                ..Default::default()
            };
            claim.requests.push(DeviceRequest { name: name.clone(), alternatives: vec![exact] });
        };
        let mut map = |user: &Demand<'_>, request: &Str| {
            let container = user.container.name.clone();
            mappings.push(RequestMapping { container, resource: resource.clone(), request: request.clone() });
        };
        let ends = |demand: &Demand<'_>| demand.place < spec.init_containers.len() && !demand.container.sidecar;
        let (passing, lasting): (Vec<_>, Vec<_>) = demands(spec, resource).partition(ends);
        for demand in &lasting {
            add_request(&demand.request, demand.count);
            map(demand, &demand.request);
        }
        let mut short = Vec::new();
        for demand in &passing {
            let mut n_lacking = demand.count;
            for lender in lasting.iter().filter(|lender| lender.place > demand.place) {
                if n_lacking > 0 {
                    map(demand, &lender.request);
                    n_lacking = n_lacking.saturating_sub(lender.count);
                }
            }
            if n_lacking > 0 {
                short.push((demand, n_lacking));
            }
        }
        // They run one at a time, so the greatest lack serves them all.
        if let Some((greatest, n_lacking)) = short.iter().rev().max_by_key(|(_, n_lacking)| *n_lacking) {
            add_request(&greatest.request, *n_lacking);
            short.iter().for_each(|(demand, _)| map(demand, &greatest.request));
        }
    }
    claim.requests.sort_by(|one, other| one.name.cmp(&other.name));
    (claim, mappings)
}

fn demands<'a>(spec: &'a PodSpec, resource: &'a Str) -> impl Iterator<Item = Demand<'a>> {
    spec.all_containers().enumerate().filter_map(move |(place, container)| {
        let requests = &container.resources.requests;
        let count = usize::try_from(requests.amount(resource)).ok().filter(|count| *count > 0)?;
        let rank = requests.iter().filter(|(name, _)| *name < resource).count();
        Some(Demand { container, place, request: format_str!("container-{place}-request-{rank}"), count })
    })
}
