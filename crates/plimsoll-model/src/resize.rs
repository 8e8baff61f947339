//! What a pod holds on its node while its requests are being changed in place.
//!
//! Upstream: `staging/src/k8s.io/component-helpers/resource/helpers.go`.

use crate::{CPU, Container, Feature, MEMORY, Pod, PodSpec, Release, ResourceList, Shared, Str};

/// What the kubelet has granted a pod whose requests are being changed in place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resize {
    /// What the status says of each container, by its name.
    pub containers: Vec<(Str, Granted)>,
    /// What it says of a pod that has requests of its own.
    pub pod: Option<Granted>,
    /// Whether the kubelet has found that the new size can never fit on the node.
    pub infeasible: bool,
    /// Since when the kubelet has put the new size off, in seconds since the Unix epoch.
    pub pending_since: Option<i64>,
}

/// The two sizes in the status of a container or a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Granted {
    /// `allocatedResources`, which the kubelet has set aside. It is empty if the status does not say.
    pub allocated: ResourceList,
    /// `resources.requests`, which the runtime has put into effect.
    pub actuated: ResourceList,
}

impl Granted {
    /// The larger of the two sizes, for each resource.
    pub fn most(&self) -> ResourceList {
        let mut most = self.actuated.clone();
        most.raise_to(&self.allocated);
        most
    }
}

impl Resize {
    /// The spec with `change` made to each container that the status speaks of.
    fn applied_to(&self, spec: &PodSpec, change: impl Fn(&mut Container, &Granted)) -> PodSpec {
        let mut spec = spec.clone();
        for container in spec.all_containers_mut() {
            if let Some((_, granted)) = self.containers.iter().find(|(name, _)| *name == container.name) {
                change(container, granted);
            }
        }
        spec
    }

    /// The larger of the new size and the old one, unless the new one is infeasible.
    fn held(&self, wanted: &ResourceList, granted: &Granted) -> ResourceList {
        let mut held = granted.most();
        if !self.infeasible {
            held.raise_to(wanted);
        }
        held
    }

    fn by_container(&self, spec: &PodSpec) -> PodSpec {
        self.applied_to(spec, |container, granted| {
            let has_ended = !container.sidecar && spec.init_containers.iter().any(|it| it.name == container.name);
            if !has_ended {
                container.resources.requests = self.held(&container.resources.requests, granted);
            }
        })
    }

    /// CPU that moves from one container to another is counted once. Pod-level requests carry the result.
    fn by_pod(&self, spec: &PodSpec) -> PodSpec {
        let sum = |size: fn(&Granted) -> &ResourceList| {
            let granted = self.applied_to(spec, |container, granted| {
                if !size(granted).is_empty() {
                    container.resources.requests = size(granted).clone();
                }
            });
            granted.container_requests()
        };
        let granted = Granted { allocated: sum(|it| &it.allocated), actuated: sum(|it| &it.actuated) };
        let held = self.held(&spec.container_requests(), &granted);
        let mut spec = spec.clone();
        let resizable = held.iter().filter(|(name, _)| [CPU, MEMORY].contains(&name.as_str()));
        spec.resources.requests.fill_from(&resizable.map(|(name, amount)| (name.clone(), amount)).collect());
        spec
    }
}

impl Pod {
    /// Returns the spec with the requests that the pod holds on its node, which differ while it is being resized.
    pub fn held_spec(&self, release: Release) -> Shared<PodSpec> {
        let Some(resize) = &self.status.resize else { return self.spec.clone() };
        let mut spec =
            if release.has(Feature::ResizeByPod) { resize.by_pod(&self.spec) } else { resize.by_container(&self.spec) };
        if let Some(granted) = resize.pod.as_ref().filter(|_| release.has(Feature::PodLevelResize)) {
            let held = resize.held(&self.spec.resources.requests, granted);
            for (name, _) in self.spec.resources.requests.iter() {
                spec.resources.requests.set(name, held.get(name).unwrap_or_default());
            }
        }
        spec.into()
    }
}

#[cfg(test)]
mod tests {
    use crate::*;

    fn cpu(milli: i64) -> ResourceList {
        [(CPU, Quantity::from_milli(milli))].into_iter().collect()
    }

    fn granted(milli: i64) -> Granted {
        Granted { allocated: cpu(milli), actuated: cpu(milli) }
    }

    fn held(spec: PodSpec, resize: Resize, release: &str) -> i64 {
        let status = PodStatus { resize: Some(Box::new(resize)), ..Default::default() };
        Pod { spec: spec.into(), status, ..Default::default() }
            .held_spec(release.parse().unwrap())
            .requests()
            .amount(CPU)
    }

    /// Each container has what it wants now, and what it has been granted.
    fn held_by_containers(sizes: &[(i64, i64)], infeasible: bool, release: &str) -> i64 {
        let mut spec = PodSpec::default();
        let mut resize = Resize { infeasible, ..Default::default() };
        for (place, (wanted, old)) in sizes.iter().enumerate() {
            let resources = Resources { requests: cpu(*wanted), ..Default::default() };
            spec.containers.push(Container { name: format_str!("{place}"), resources, ..Default::default() });
            resize.containers.push((format_str!("{place}"), granted(*old)));
        }
        held(spec, resize, release)
    }

    #[test]
    fn a_pod_being_resized_holds_the_larger_size_unless_the_new_one_is_infeasible() {
        for release in ["1.34", "1.37"] {
            let held = |old, infeasible| held_by_containers(&[(500, old)], infeasible, release);
            assert_eq!([held(900, false), held(100, false), held(100, true)], [900, 500, 100]);
        }
    }

    #[test]
    fn cpu_that_moves_between_containers_counts_twice_before_1_37() {
        assert_eq!(["1.36", "1.37"].map(|it| held_by_containers(&[(100, 900), (900, 100)], false, it)), [1800, 1000]);
    }

    #[test]
    fn the_old_size_of_a_pod_itself_counts_from_1_36() {
        let spec = PodSpec { resources: Resources { requests: cpu(500), ..Default::default() }, ..Default::default() };
        let resize = Resize { pod: Some(granted(900)), ..Default::default() };
        assert_eq!(["1.35", "1.36"].map(|it| held(spec.clone(), resize.clone(), it)), [500, 900]);
    }
}
