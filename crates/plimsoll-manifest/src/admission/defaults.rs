//! The changes that the API server makes to every pod, and the checks that follow them.

use plimsoll_model::*;

/// Needs no other object, so it is done as a spec is decoded, as the API server does it.
pub(crate) fn apply(spec: &mut PodSpec) {
    let host_network = spec.host_network;
    for container in spec.all_containers_mut() {
        let Resources { requests, limits } = &mut container.resources;
        requests.fill_from(limits);
        for port in container.ports.iter_mut().filter(|port| host_network && port.host_port == 0) {
            port.host_port = port.container_port;
        }
    }
    if !spec.resources.limits.is_empty() {
        let containers = spec.container_requests();
        let shared = containers.iter().filter(|(name, _)| *name == CPU || *name == MEMORY);
        let Resources { requests, limits } = &mut spec.resources;
        requests.fill_from(&shared.map(|(name, amount)| (name.clone(), amount)).collect());
        requests.fill_from(limits);
    }
}

/// DefaultTolerationSeconds, which needs no other object either.
pub(crate) fn tolerate_outages(spec: &mut PodSpec) {
    spec.tolerations.reserve_exact(2);
    for key in [NOT_READY_TAINT, UNREACHABLE_TAINT] {
        let covers = |it: &Toleration| {
            (it.key == key || it.key.is_empty()) && it.effect.is_none_or(|effect| effect == Effect::NoExecute)
        };
        if !spec.tolerations.iter().any(covers) {
            spec.tolerations.push(Toleration {
                key: Str::new_static(key),
                value: None,
                effect: Some(Effect::NoExecute),
            });
        }
    }
}

pub(super) fn uses_label_keys(spec: &PodSpec) -> bool {
    let mut terms = spec.pod_affinity.terms().chain(spec.pod_anti_affinity.terms());
    terms.any(|term| !term.match_label_keys.is_empty() || !term.mismatch_label_keys.is_empty())
}

/// For affinity terms. The scheduler does the same for spread constraints, whose stored form depends on the version.
pub(super) fn merge_label_keys(spec: &mut PodSpec, labels: &Labels) {
    for term in spec.pod_affinity.terms_mut().chain(spec.pod_anti_affinity.terms_mut()) {
        if let Some(selector) = &mut term.label_selector {
            selector.require_own_values(&term.match_label_keys, Operator::In, labels);
            selector.require_own_values(&term.mismatch_label_keys, Operator::NotIn, labels);
        }
    }
}

/// The rules that only hold, or fail, once a LimitRange has filled in its defaults.
pub(super) fn validate(spec: &PodSpec) -> Result<(), String> {
    for (list, containers) in [("containers", &spec.containers), ("initContainers", &spec.init_containers)] {
        for (i, Container { resources, .. }) in containers.iter().enumerate() {
            for (name, request) in resources.requests.iter() {
                let exact = is_extended(name) || is_huge_pages(name);
                let (field, problem) = match resources.limits.get(name) {
                    Some(limit) if exact && request != limit => {
                        ("requests", format!("Invalid value: \"{request}\": must be equal to {name} limit of {limit}"))
                    }
                    Some(limit) if request > limit => (
                        "requests",
                        format!("Invalid value: \"{request}\": must be less than or equal to {name} limit of {limit}"),
                    ),
                    None if exact => {
                        ("limits", "Required value: Limit must be set for non overcommitable resources".into())
                    }
                    _ => continue,
                };
                return Err(format!("spec.{list}[{i}].resources.{field}: {problem}"));
            }
        }
    }
    Ok(())
}
