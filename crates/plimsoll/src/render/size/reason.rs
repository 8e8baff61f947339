//! Why a container should have its size, in words.

use plimsoll_load::Resource;
use plimsoll_plan::{Amount, Risk, SizedContainer, Verdict};
use plimsoll_sizing::Basis;

use crate::render::words;

/// Names a risk. The JSON has these words too, so they must not change.
pub(crate) fn risk_name(risk: Risk) -> &'static str {
    match risk {
        Risk::ShortOfCpu => "short-of-cpu",
        Risk::Throttling => "throttling",
        Risk::ShortOfMemory => "short-of-memory",
        Risk::NearOom => "near-oom",
        Risk::Killed => "oom-killed",
    }
}

/// Writes a measured amount, with memory in whole MiB.
pub(crate) fn usage(resource: Resource, amount: f32) -> String {
    let step = if resource == Resource::Memory { 1_048_576.0 } else { 1.0 };
    words::amount(resource.name(), ((amount / step).round() * step) as i64)
}

pub(crate) fn reason(container: &SizedContainer<'_>) -> String {
    let [cpu, memory] = &container.amounts;
    let near = |resource: Resource, amount: &Amount| words::amount(resource.name(), amount.now.limit.unwrap_or(0));
    let mut clauses = Vec::new();
    match container.risk {
        Some(Risk::NearOom) => {
            clauses.push(format!("it comes near an OOM kill, at its limit of {}", near(Resource::Memory, memory)))
        }
        Some(Risk::Throttling) => {
            clauses.push(format!("it is throttled at its CPU limit of {}", near(Resource::Cpu, cpu)))
        }
        Some(Risk::ShortOfMemory) => clauses.push("it uses more memory than it requests".into()),
        Some(Risk::ShortOfCpu) => clauses.push("it uses more CPU than it requests".into()),
        Some(Risk::Killed) if !matches!(memory.verdict, Verdict::Sized(Basis::Kill(_))) => {
            clauses.push("it has been OOM-killed".into())
        }
        Some(Risk::Killed) | None => {}
    }
    if cpu.verdict == memory.verdict && cpu.recommended.is_none() {
        clauses.push(clause("its size", Resource::Cpu, cpu));
    } else {
        clauses.extend([clause("its CPU", Resource::Cpu, cpu), clause("its memory", Resource::Memory, memory)]);
    }
    if container.is_injected {
        clauses.push("a webhook adds it, so its size is set there".into());
    }
    if container.has_stale_template {
        clauses.push("its pods have been resized, and -o patch brings its template up to date".into());
    }
    clauses.join("; ")
}

fn clause(subject: &str, resource: Resource, amount: &Amount) -> String {
    match &amount.verdict {
        Verdict::Sized(Basis::Usage(busy)) if resource == Resource::Cpu => {
            format!("it uses {} of CPU when busy", usage(resource, *busy))
        }
        Verdict::Sized(Basis::Usage(peak)) => format!("its memory has peaked at {}", usage(resource, *peak)),
        Verdict::Sized(Basis::Start(cpu)) => format!("it uses {} of CPU to start", usage(resource, *cpu)),
        Verdict::Sized(Basis::Kill(limit)) => format!("it has been OOM-killed at {}", usage(resource, *limit)),
        Verdict::Sized(Basis::Autoscaler) => format!("{subject} goes by its autoscaler's target"),
        Verdict::Right => format!("{subject} is about right"),
        Verdict::Unknown(lack) => format!("{subject} is not judged, as {lack}"),
        Verdict::Bounded => format!("{subject} is bounded by a LimitRange or a VerticalPodAutoscaler's policy"),
        Verdict::Excluded => format!("a VerticalPodAutoscaler's policy says to leave {subject} alone"),
        Verdict::Refused(message) => {
            format!("{subject} should change, but the API server would refuse that: {message}")
        }
        Verdict::BestEffort => "it requests nothing, and a request would change its QoS class".into(),
        Verdict::PodLevel => "its pod has resources of its own, which are not sized".into(),
    }
}
