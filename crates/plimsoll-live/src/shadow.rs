//! Logs and counts what the core makes of another scheduler's placements.

use std::time::Duration;

use plimsoll_scheduler::{Agreement, Judgement, NodeReport, Verdict};
use tokio::time::Instant;

use crate::Stop;
use crate::cache::{Cache, Core, State};
use crate::metrics::{Metrics, word_for};

pub(crate) async fn run(cache: &Cache, metrics: &Metrics, stop: &Stop) {
    let judge = async {
        cache.wait_until(State::has_synced).await;
        tracing::info!("in shadow: judging each placement, and writing nothing");
        loop {
            let next = poll(&mut cache.lock());
            match next {
                Ok(judgement) => report(&judgement, metrics),
                Err(due) => tokio::time::sleep_until(due).await,
            }
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        () = judge => {}
        () = stop.requested() => {}
    }
}

/// The next judgement, or when to look again.
fn poll(state: &mut State) -> Result<Judgement, Instant> {
    let now = state.now();
    // What arrives in the meantime is not due for longer than this.
    let mut due = now + Duration::from_secs(1);
    if let Core::Shadow(shadow) = &mut state.core {
        if let Some(judgement) = shadow.poll_judgement(now) {
            return Ok(judgement);
        }
        due = shadow.poll_timeout().unwrap_or(due);
    }
    Err(state.instant(due))
}

fn report(judgement: &Judgement, metrics: &Metrics) {
    let Judgement { pod, node, agreement, .. } = judgement;
    metrics.judged(*agreement).inc();
    let line = format!("{} on {node}: {}{}", pod.meta.key(), word_for(*agreement), why(judgement));
    match agreement {
        Agreement::Worse | Agreement::Infeasible => tracing::warn!("{line}"),
        _ => tracing::info!("{line}"),
    }
}

fn why(Judgement { agreement, chosen, best, .. }: &Judgement) -> String {
    let better = |best: &NodeReport| format!("{} scores {}", best.name, best.verdict.total().unwrap_or_default());
    match (chosen, best) {
        _ if matches!(agreement, Agreement::Best | Agreement::Unjudged) => String::new(),
        (Some(chosen @ Verdict::Feasible(own)), Some(best @ NodeReport { verdict: Verdict::Feasible(other), .. })) => {
            let differences = own.iter().zip(other).filter(|(own, other)| own != other);
            let differences: Vec<_> =
                differences.map(|((plugin, own), (_, other))| format!("{plugin} {own} to {other}")).collect();
            format!(
                "; it scores {}, and {} ({})",
                chosen.total().unwrap_or_default(),
                better(best),
                differences.join(", ")
            )
        }
        (Some(Verdict::Rejected { plugin, reasons, .. }), _) => {
            format!("; {plugin} rejects it: {}", reasons.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
        }
        (Some(_), _) => "; the pod could not be scheduled on any node".into(),
        (None, _) => "; there is no such node".into(),
    }
}
