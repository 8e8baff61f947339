//! The requests that have been settled on for a workload, and how they are given to a pod without changing its class.

use plimsoll_load::{Resource, per_resource};
use plimsoll_model::{PodSpec, QosClass, Str};

use crate::bounds::{Bounds, RAISED_LIMIT_RATIO, Size};
use crate::recommend::{Advice, rounded_up};
use crate::workload::{ContainerAdvice, WorkloadAdvice};

/// The requests that a workload's containers are to have.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sizes(Vec<(Str, [Option<Wanted>; 2])>);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Wanted {
    request: i64,
    /// Whether a larger request is to stay, as too little is known to lower it.
    is_floor: bool,
    bounds: Bounds,
    written: Size,
}

/// What may change in one running pod, for each resource.
#[derive(Clone, Copy)]
pub(crate) struct Leeway {
    pub(crate) may_grow: [bool; 2],
    pub(crate) may_shrink: [bool; 2],
    pub(crate) may_lower_limit: [bool; 2],
}

impl Sizes {
    /// The sizes for which `request_of` gives each container's requests.
    pub fn of(advice: &WorkloadAdvice, request_of: impl Fn(&ContainerAdvice, Resource) -> Option<i64>) -> Self {
        let of_container = |container: &ContainerAdvice| {
            let wanted = per_resource(|resource| {
                Some(Wanted {
                    request: request_of(container, resource)?,
                    is_floor: matches!(container.advice[resource], Advice::AtLeast(_)),
                    bounds: container.bounds[resource]?,
                    written: container.written[resource],
                })
            });
            (container.name.clone(), wanted)
        };
        Self(advice.containers.iter().map(of_container).collect())
    }

    /// The same sizes, with the CPU that each container has needed to start. It is taken back in place afterwards.
    pub(crate) fn for_a_start(&self, advice: &WorkloadAdvice) -> Self {
        let mut sizes = self.clone();
        for ((_, [cpu, _]), container) in sizes.0.iter_mut().zip(&advice.containers) {
            if let Some(cpu) = cpu {
                // A start that is limited to its written request shows no need for more than that.
                let at_start = rounded_up(Resource::Cpu, container.at_start).min(cpu.written.request);
                cpu.request = cpu.request.max(at_start);
            }
        }
        sizes
    }

    /// The sizes to fall back on where these are refused: with no request above that in the `ceiling`, or else none at all.
    pub fn reduced(&self, ceiling: &PodSpec, is_admitted: impl FnOnce(&Self) -> bool) -> Self {
        let sizes = self.at_most(ceiling);
        if is_admitted(&sizes) { sizes } else { Self::default() }
    }

    /// The same sizes, with no request above that of the same container in this spec.
    fn at_most(&self, spec: &PodSpec) -> Self {
        let mut sizes = self.clone();
        for (name, wanted) in &mut sizes.0 {
            for resource in Resource::ALL {
                let present = spec.container(name).map(|container| Size::of(&container.resources, resource));
                if let Some(wanted) = &mut wanted[resource] {
                    let ceiling = present.unwrap_or_default().request;
                    wanted.request = wanted.request.min(ceiling);
                    wanted.bounds = wanted.bounds.at_most(ceiling);
                }
                wanted[resource].take_if(|wanted| wanted.request == 0);
            }
        }
        sizes
    }

    /// The same sizes for a manifest, whose author has chosen the limits: those stay wherever the class allows it, but
    /// for a limit that a request would pass, or that has been run into.
    pub fn keeping_limits(mut self, class: QosClass) -> Self {
        for wanted in self.0.iter_mut().flat_map(|(_, wanted)| wanted).flatten() {
            if wanted.bounds.limit_after_kill > wanted.written.limit {
                continue;
            }
            let is_under_limit = wanted.written.limit.is_none_or(|limit| wanted.request < limit);
            if class != QosClass::Guaranteed && is_under_limit {
                wanted.bounds.scales_limit = false;
            } else {
                wanted.bounds = wanted.bounds.with_ratio_at_most(RAISED_LIMIT_RATIO);
            }
        }
        self
    }

    /// Sizes a pod that is being created. Its limits keep the ratio that it comes with.
    pub fn give_to_new(&self, spec: &mut PodSpec) {
        self.give(spec, |resource, wanted, present| wanted.bounds.fit(resource, wanted.request_for(present), present));
    }

    /// Sizes a running pod. Its limits keep the written ratio, which repeated rounding would otherwise wear away.
    pub(crate) fn give_to_running(&self, spec: &mut PodSpec, leeway: Leeway) {
        self.give(spec, |resource, wanted, present| {
            let is_like_written =
                wanted.bounds.scales_limit && wanted.written.limit.is_some() == present.limit.is_some();
            let written = if is_like_written { wanted.written } else { present };
            let mut size = wanted.bounds.fit(resource, wanted.request_for(present), written);
            let may_change = if size.request > present.request { leeway.may_grow } else { leeway.may_shrink };
            if size.request == present.request || !may_change[resource] {
                return present;
            }
            // A pod that grows has no use for a lower limit.
            if !leeway.may_lower_limit[resource] || size.request > present.request {
                if size.request < present.request && present.limit == Some(present.request) {
                    return present;
                }
                size.limit = size.limit.max(present.limit);
            }
            size
        });
    }

    fn give(&self, spec: &mut PodSpec, size_for: impl Fn(Resource, &Wanted, Size) -> Size) {
        let class = spec.qos_class();
        // Any request would end a pod's being BestEffort, and a pod's own resources bound those of its containers.
        if class == QosClass::BestEffort || !spec.resources.is_empty() {
            return;
        }
        let before = spec.clone();
        let mut last_changed = None;
        for (place, container) in spec.all_containers_mut().enumerate() {
            let Some((_, wanted)) = self.0.iter().find(|(name, _)| *name == container.name) else { continue };
            for resource in Resource::ALL {
                let present = Size::of(&container.resources, resource);
                let size = wanted[resource].as_ref().map_or(present, |wanted| size_for(resource, wanted, present));
                if size != present && size.request > 0 {
                    size.write_to(&mut container.resources, resource);
                    last_changed = Some((place, resource, size));
                }
            }
        }
        // A request that has reached its limit is kept just under it, so that the pod stays Burstable.
        if class == QosClass::Burstable
            && spec.qos_class() == QosClass::Guaranteed
            && let Some((place, resource, size)) = last_changed
            && let Some(container) = spec.all_containers_mut().nth(place)
        {
            Size { request: size.request - 1, ..size }.write_to(&mut container.resources, resource);
        }
        if spec.qos_class() != class {
            *spec = before;
        }
    }
}

impl Wanted {
    fn request_for(&self, present: Size) -> i64 {
        if self.is_floor { self.request.max(present.request) } else { self.request }
    }
}
