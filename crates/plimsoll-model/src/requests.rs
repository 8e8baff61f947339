//! What a pod asks of a node, from its containers, sidecars, init containers and overhead.

use crate::{CPU, MEMORY, PodSpec, Quantity, ResourceList, Resources, is_huge_pages};

/// What a container that names no CPU or memory counts as when nodes are scored.
const UNSTATED: [(&str, Quantity); 2] = [(CPU, Quantity::from_milli(100)), (MEMORY, Quantity::from_bytes(200 << 20))];

/// Whether `spec.resources` may name this resource.
pub fn is_pod_level(name: &str) -> bool {
    name == CPU || name == MEMORY || is_huge_pages(name)
}

impl PodSpec {
    /// What must be free on a node for the pod to fit.
    pub fn requests(&self) -> ResourceList {
        self.with_pod_level(self.container_requests(), &self.resources.requests, true)
    }

    /// [`Self::requests`] without the sums, for the usual pod: one container and nothing else that counts.
    pub fn sole_requests(&self) -> Option<&ResourceList> {
        let [only] = self.containers.as_slice() else { return None };
        (self.init_containers.is_empty() && self.overhead.is_empty() && self.resources.requests.is_empty())
            .then_some(&only.resources.requests)
    }

    /// The pod's limits, as a quota counts them.
    pub fn limits(&self) -> ResourceList {
        self.with_pod_level(self.aggregate(|r| &r.limits, &ResourceList::default()), &self.resources.limits, false)
    }

    /// The containers' share alone, without pod-level requests or overhead.
    pub fn container_requests(&self) -> ResourceList {
        self.aggregate(|resources| &resources.requests, &ResourceList::default())
    }

    /// What the pod adds to its node's total when NodeResourcesFit scores other pods.
    pub fn non_zero_requests(&self) -> ResourceList {
        if self.resources.requests.is_empty() {
            return self.scored_requests();
        }
        let stated = self.requests();
        let defaults = UNSTATED.into_iter().filter(|(name, _)| stated.get(name).is_none()).collect();
        self.with_pod_level(self.aggregate(|r| &r.requests, &defaults), &self.resources.requests, true)
    }

    /// What NodeResourcesFit scores for an incoming pod. In 1.34 this overlooks pod-level requests.
    pub fn scored_requests(&self) -> ResourceList {
        let mut total = self.aggregate(|resources| &resources.requests, &UNSTATED.into_iter().collect());
        total.add(&self.overhead);
        total
    }

    /// Whether every container names its CPU and memory and the pod does not, so that all these sums agree.
    pub fn has_plain_requests(&self) -> bool {
        let states = |name| self.all_containers().all(|container| container.resources.requests.get(name).is_some());
        self.resources.requests.is_empty() && states(CPU) && states(MEMORY)
    }

    fn aggregate(&self, pick: impl Fn(&Resources) -> &ResourceList, defaults: &ResourceList) -> ResourceList {
        let add = |total: &mut ResourceList, resources: &Resources| {
            let mut amounts = pick(resources).clone();
            amounts.fill_from(defaults);
            if total.is_empty() { *total = amounts } else { total.add(&amounts) }
        };
        let (mut running, mut peak) = (ResourceList::default(), ResourceList::default());
        for container in &self.init_containers {
            if container.sidecar {
                add(&mut running, &container.resources);
            } else {
                let mut step = running.clone();
                add(&mut step, &container.resources);
                peak.raise_to(&step);
            }
        }
        for container in &self.containers {
            add(&mut running, &container.resources);
        }
        running.raise_to(&peak);
        running
    }

    /// Overhead raises a limit only where there is one.
    fn with_pod_level(&self, mut total: ResourceList, pod_level: &ResourceList, is_request: bool) -> ResourceList {
        for (name, quantity) in pod_level.iter().filter(|(name, _)| is_pod_level(name)) {
            total.set(name, quantity);
        }
        for (name, overhead) in self.overhead.iter() {
            let amount = total.get(name).unwrap_or_default();
            if is_request || !amount.is_zero() {
                total.set(name, amount + overhead);
            }
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use crate::*;

    fn cpu(milli: i64) -> ResourceList {
        [(CPU, Quantity::from_milli(milli))].into_iter().collect()
    }

    fn container(milli: i64, sidecar: bool) -> Container {
        Container { resources: Resources { requests: cpu(milli), ..Default::default() }, sidecar, ..Default::default() }
    }

    #[test]
    fn an_init_container_runs_beside_the_sidecars_before_it() {
        let mut spec = PodSpec {
            containers: vec![container(100, false)],
            init_containers: vec![container(50, true), container(400, false), container(70, true)],
            overhead: cpu(5),
            ..Default::default()
        };
        assert_eq!(spec.requests().amount(CPU), 455);
        spec.containers.push(container(300, false));
        assert_eq!(spec.requests().amount(CPU), 525);
    }

    #[test]
    fn pod_level_requests_count_everywhere_but_in_the_incoming_score() {
        let spec = PodSpec {
            containers: vec![Container::default()],
            resources: Resources { requests: cpu(1200), ..Default::default() },
            ..Default::default()
        };
        assert_eq!(spec.requests(), cpu(1200));
        assert_eq!(spec.non_zero_requests().amount(CPU), 1200);
        assert_eq!(spec.non_zero_requests().amount(MEMORY), 200 << 20);
        assert_eq!(spec.scored_requests().amount(CPU), 100);
    }

    #[test]
    fn a_pod_being_resized_holds_the_larger_size_unless_the_new_one_is_infeasible() {
        let held = |allocated, infeasible| {
            let resize = Resize { allocated: vec![(Str::default(), cpu(allocated))], infeasible };
            let pod = Pod {
                spec: PodSpec { containers: vec![container(500, false)], ..Default::default() }.into(),
                status: PodStatus { resize: Some(Box::new(resize)), ..Default::default() },
                ..Default::default()
            };
            pod.held_spec().requests().amount(CPU)
        };
        assert_eq!([held(900, false), held(100, false), held(100, true)], [900, 500, 100]);
    }
}
