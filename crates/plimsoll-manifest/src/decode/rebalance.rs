//! Decodes a RebalancePolicy and a Move.

use plimsoll_model::{Meta, Move, MovePhase, MoveSpec, MoveStatus, RebalancePolicy, RebalancePolicySpec, Time};

use crate::syntax::Value;

const MAX_MOVES: u32 = 10_000;

pub(super) fn policy(object: Value<'_>, meta: Meta) -> RebalancePolicy {
    if meta.name != RebalancePolicy::NAME {
        let help = format!("name it `{}`", RebalancePolicy::NAME);
        object.peek("metadata").peek("name").fail("a cluster has only one RebalancePolicy", help);
    }
    let value = object.require("spec");
    let usual = RebalancePolicySpec::default();
    let moves = |field: &str| value.get(field).int(0..=MAX_MOVES);
    let spec = RebalancePolicySpec {
        dry_run: value.get("dryRun").flag(),
        hot_cpu_percent: value.get("hotCpuPercent").int(1..=100).unwrap_or(usual.hot_cpu_percent),
        hot_memory_percent: value.get("hotMemoryPercent").int(1..=100).unwrap_or(usual.hot_memory_percent),
        hot_for_seconds: value.get("hotForSeconds").int(0..=86_400).unwrap_or(usual.hot_for_seconds),
        empty_below_percent: value.get("emptyBelowPercent").int(0..=100).unwrap_or(usual.empty_below_percent),
        max_moves_per_hour: moves("maxMovesPerHour").unwrap_or(usual.max_moves_per_hour),
        max_moves_per_node: moves("maxMovesPerNode").unwrap_or(usual.max_moves_per_node),
        max_moves_per_workload: moves("maxMovesPerWorkload").unwrap_or(usual.max_moves_per_workload),
        excluded_namespaces: value.get("excludedNamespaces").names(),
    };
    RebalancePolicy { meta, spec }
}

pub(super) fn record(object: Value<'_>, meta: Meta) -> Move {
    const PHASES: [(&str, MovePhase); 6] = [
        ("Planned", MovePhase::Planned),
        ("Held", MovePhase::Held),
        ("Evicted", MovePhase::Evicted),
        ("Completed", MovePhase::Completed),
        ("Cancelled", MovePhase::Cancelled),
        ("Failed", MovePhase::Failed),
    ];
    let value = object.require("spec");
    let time = |field: &str| Time(value.get(field).time().unwrap_or_default());
    let spec = MoveSpec {
        pod: value.get("pod").name(),
        pod_uid: value.get("podUid").name(),
        workload: value.get("workload").name(),
        controller_kind: value.get("controllerKind").name(),
        controller_name: value.get("controllerName").name(),
        newest_pod_at: time("newestPodAt"),
        from: value.get("from").name(),
        to: value.get("to").name(),
        holds_room: value.get("holdsRoom").flag(),
        reason: value.get("reason").str().into(),
        planned_at: time("plannedAt"),
        expires_at: time("expiresAt"),
    };
    let status = object.get("status");
    let phase = status.get("phase").choice(&PHASES).unwrap_or_default();
    Move { meta, spec, status: MoveStatus { phase, message: status.get("message").str().into() } }
}
