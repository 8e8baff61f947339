//! What a pod asks of a node, from its containers, sidecars, init containers and overhead.
//!
//! Upstream: `staging/src/k8s.io/component-helpers/resource/helpers.go`.

use crate::{CPU, Container, MEMORY, PodSpec, Quantity, ResourceList, Resources, is_huge_pages};

/// What a container that requests no CPU or memory counts as when nodes are scored.
///
/// Upstream: `pkg/scheduler/util/pod_resources.go`.
const SCORING_DEFAULTS: [(&str, Quantity); 2] =
    [(CPU, Quantity::from_milli(100)), (MEMORY, Quantity::from_bytes(200 << 20))];

/// Whether a pod's own `spec.resources` may name this resource.
pub fn is_pod_level(name: &str) -> bool {
    name == CPU || name == MEMORY || is_huge_pages(name)
}

/// Which half of `resources` is being added up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Requests,
    Limits,
}

impl Side {
    fn of(self, resources: &Resources) -> &ResourceList {
        match self {
            Self::Requests => &resources.requests,
            Self::Limits => &resources.limits,
        }
    }
}

impl PodSpec {
    /// Returns what must be free on a node for the pod to fit.
    pub fn requests(&self) -> ResourceList {
        self.apply_pod_level(Side::Requests, self.container_requests())
    }

    /// Returns [`Self::requests`] without allocating, if the pod has one container and nothing else that counts.
    pub fn sole_requests(&self) -> Option<&ResourceList> {
        let [only] = self.containers.as_slice() else { return None };
        if !self.init_containers.is_empty() || !self.overhead.is_empty() || !self.resources.requests.is_empty() {
            return None;
        }
        Some(&only.resources.requests)
    }

    /// Returns the pod's limits, as a quota counts them.
    pub fn limits(&self) -> ResourceList {
        let of_containers = self.sum_containers(Side::Limits, &ResourceList::default());
        self.apply_pod_level(Side::Limits, of_containers)
    }

    /// Returns what the containers alone request, without pod-level requests or overhead.
    pub fn container_requests(&self) -> ResourceList {
        self.sum_containers(Side::Requests, &ResourceList::default())
    }

    /// Returns what the pod adds to its node's total when NodeResourcesFit scores other pods.
    ///
    /// Upstream: `pkg/scheduler/framework/types.go`.
    pub fn non_zero_requests(&self) -> ResourceList {
        if self.resources.requests.is_empty() {
            return self.scored_requests();
        }
        // With pod-level requests, a default stands in only for a resource that nothing in the pod requests.
        let stated = self.requests();
        let defaults = SCORING_DEFAULTS.into_iter().filter(|(name, _)| stated.get(name).is_none()).collect();
        let of_containers = self.sum_containers(Side::Requests, &defaults);
        self.apply_pod_level(Side::Requests, of_containers)
    }

    /// Returns the same as [`Self::non_zero_requests`] for a release that takes a sidecar for an ordinary init container.
    pub fn non_zero_requests_without_sidecars(&self) -> ResourceList {
        let defaults: ResourceList = SCORING_DEFAULTS.into_iter().collect();
        let mut total = ResourceList::default();
        for container in &self.containers {
            let mut amounts = container.resources.requests.clone();
            amounts.fill_from(&defaults);
            total.add(&amounts);
        }
        let mut sidecars = ResourceList::default();
        for container in &self.init_containers {
            let mut while_it_starts = sidecars.clone();
            while_it_starts.add(&container.resources.requests);
            if container.sidecar {
                sidecars = while_it_starts.clone();
            }
            while_it_starts.fill_from(&defaults);
            total.raise_to(&while_it_starts);
        }
        total.add(&self.overhead);
        total
    }

    /// Returns what NodeResourcesFit scores for an incoming pod. It overlooks pod-level requests.
    ///
    /// Upstream: `pkg/scheduler/framework/plugins/noderesources/resource_allocation.go`.
    pub fn scored_requests(&self) -> ResourceList {
        let mut total = self.sum_containers(Side::Requests, &SCORING_DEFAULTS.into_iter().collect());
        total.add(&self.overhead);
        total
    }

    /// Whether every container requests CPU and memory and the pod itself requests nothing. If so,
    /// [`Self::requests`], [`Self::non_zero_requests`] and [`Self::scored_requests`] all agree.
    pub fn has_plain_requests(&self) -> bool {
        let all_request =
            |name| self.all_containers().all(|container| container.resources.requests.get(name).is_some());
        self.resources.requests.is_empty() && all_request(CPU) && all_request(MEMORY)
    }

    /// Returns the most that the containers take at any one time. `defaults` stands in for what a container leaves out.
    fn sum_containers(&self, side: Side, defaults: &ResourceList) -> ResourceList {
        let add = |total: &mut ResourceList, container: &Container| {
            let mut amounts = side.of(&container.resources).clone();
            amounts.fill_from(defaults);
            if total.is_empty() {
                *total = amounts;
            } else {
                total.add(&amounts);
            }
        };
        let mut running = ResourceList::default();
        let mut peak_during_init = ResourceList::default();
        for container in &self.init_containers {
            if container.sidecar {
                add(&mut running, container);
            } else {
                // An ordinary init container runs beside the sidecars before it, and ends before the next one starts.
                let mut while_it_runs = running.clone();
                add(&mut while_it_runs, container);
                peak_during_init.raise_to(&while_it_runs);
            }
        }
        for container in &self.containers {
            add(&mut running, container);
        }
        running.raise_to(&peak_during_init);
        running
    }

    /// Puts the pod-level amounts in place of the containers' `total`, and adds the overhead.
    fn apply_pod_level(&self, side: Side, mut total: ResourceList) -> ResourceList {
        for (name, quantity) in side.of(&self.resources).iter() {
            if is_pod_level(name) {
                total.set(name, quantity);
            }
        }
        for (name, overhead) in self.overhead.iter() {
            let amount = total.get(name).unwrap_or_default();
            // A resource with no limit stays unlimited.
            if side == Side::Requests || !amount.is_zero() {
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
}
