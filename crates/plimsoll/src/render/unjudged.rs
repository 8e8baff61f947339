//! What an answer could not cover, in words.

use std::io::{self, Write};

use indexmap::IndexMap;
use plimsoll_cluster::{Doubt, Unjudged, WorkloadId};
use plimsoll_manifest::Diagnostic;
use plimsoll_model::some_of;

use super::{limit_unless_wide, pools, write_heading, write_wrapped};

const MOST_LINES: usize = 10;
const MOST_SUBJECTS: usize = 4;

/// Says what is not known, and what was played instead. The words follow the subject's name and a colon.
pub(super) fn reason(doubt: &Doubt) -> String {
    match doubt {
        Doubt::Unread(reason) => reason.clone(),
        Doubt::Refused(message) => format!("it is checked without what the API server would refuse: {message}"),
        Doubt::MakesPods => "an operator makes its pods, so they are not counted".into(),
        Doubt::PriorityClass(name) => {
            format!("the priority class {name} is not in the input; it is assumed to exist, and to mean priority 0")
        }
        Doubt::ServiceAccount(name) => {
            format!("the service account {name} is not in the input; it is assumed to exist")
        }
        Doubt::RuntimeClass(name) => format!("the RuntimeClass {name} is not in the input; the cluster may have it"),
        Doubt::Claim(name) => format!("the claim {name} is not in the input; the cluster may have it"),
        Doubt::StorageClass(name) => {
            format!("the storage class {name} is not in the input; it is assumed to provide a volume on any node")
        }
        Doubt::DefaultStorageClass => {
            "the input has no default storage class; one is assumed to provide a volume on any node".into()
        }
        Doubt::VolumeTopology(provisioner) => {
            format!("no CSINode says where the volumes of {provisioner} can be used; they are assumed to be zonal")
        }
        Doubt::Attachment(claim) => {
            format!("pods on two nodes mount the claim {claim}, and no CSIDriver says whether its volume attaches")
        }
        Doubt::Namespace(name) => {
            format!("the cluster has no namespace {name}; it is assumed to be made, with no limits or quotas")
        }
        Doubt::PodSecurity(level) => {
            format!("the namespace enforces the Pod Security level {level}, which the new pods are assumed to meet")
        }
        Doubt::Scheduler(name) => format!(
            "no profile has the schedulerName {name}; give it with --config, or use --scheduler default-scheduler"
        ),
        Doubt::Unsupported(message) => message.clone(),
        Doubt::Missing(kind, name) => {
            format!("the {} {name} is not in the input; the cluster may have it", kind.name())
        }
        Doubt::NoSlices => "the input has no ResourceSlices; the cluster may have devices".into(),
        Doubt::DevicesInUse => {
            "the input lacks the ResourceClaims of some running pods, whose devices are assumed to be free".into()
        }
        Doubt::BindingConditions => "the binding conditions of its devices are assumed to come true".into(),
        Doubt::PoolDevices => "a pool may add a node for it, but nothing says which devices that would have".into(),
        Doubt::Gated => "nothing says when the scheduling gates are removed".into(),
        Doubt::FitsOnlyHere => {
            "a pod that the cluster could not schedule fits here, so the dump may be partial or stale".into()
        }
        Doubt::RefusedBefore(message) => {
            format!("only the API server can tell whether the change cures what it has reported: {message}")
        }
        Doubt::MayBeInjected(containers) => {
            format!("a webhook may add {} to the new pods, which are planned without", some_of(containers, 4))
        }
        Doubt::ResourcesRewritten(container) => {
            format!(
                "something rewrites the resources of the container {container}; the new ones are planned as written"
            )
        }
        Doubt::Rollback => {
            "the input has no ControllerRevisions, so the update is assumed to be a rollback from how the pods look"
                .into()
        }
        Doubt::Owner => "it is not in the input, and is assumed to replace each pod with its like".into(),
        Doubt::OwnerScale(budget) => {
            format!("the budget {} counts an owner that is not in the input, by its number of pods", budget.name)
        }
        Doubt::Unready(pod) => format!("the pod {pod} is not ready, and is assumed to stay so"),
        Doubt::NodeNotReady(node) => {
            format!("the node {node} is not ready, so its kubelet may never end an evicted pod")
        }
        Doubt::ZoneContest => "it takes more room on nodes that are already too few for a zone's loss; \
            --always-check plays who else loses pods then"
            .into(),
        Doubt::Drift => "Karpenter replaces the nodes that no longer match it, and they are assumed to stay".into(),
        Doubt::PoolMayHelp(pool, gap) => format!("the pool {pool} may add a node for it, but {}", pools::gap(gap)),
        Doubt::PoolAssumed(pool, gap) => {
            format!("the pool {pool} is assumed to add a node for it, but {}", pools::gap(gap))
        }
        Doubt::PoolHasNotActed(pool) => {
            format!("the pool {pool} adds a node for it here, and has not in the cluster; see the autoscaler's events")
        }
        Doubt::EvictedLater(taint) => format!("a new pod tolerates the taint {taint} of its node only for a while"),
    }
}

/// One line for each reason, with the subjects that it applies to.
pub(super) fn lines(unjudged: &[Unjudged]) -> Vec<String> {
    let mut by_doubt = IndexMap::<&Doubt, Vec<&WorkloadId>>::new();
    // Reading has warned of the operators' resources already.
    for entry in unjudged.iter().filter(|entry| entry.doubt != Doubt::MakesPods) {
        by_doubt.entry(&entry.doubt).or_default().push(&entry.subject);
    }
    by_doubt
        .into_iter()
        .map(|(doubt, subjects)| format!("{}: {}", some_of(subjects, MOST_SUBJECTS), reason(doubt)))
        .collect()
}

/// Writes the section of an answer for a terminal, unless all was judged.
pub(super) fn write(out: &mut dyn Write, unjudged: &[Unjudged], is_wide: bool) -> io::Result<()> {
    let lines = lines(unjudged);
    if lines.is_empty() {
        return Ok(());
    }
    write_heading(out, "Not judged")?;
    let most = limit_unless_wide(MOST_LINES, is_wide);
    for line in lines.iter().take(most) {
        write_wrapped(out, "  ", line)?;
    }
    if lines.len() > most {
        writeln!(out, "  ... and {} more (-o wide shows all)", lines.len() - most)?;
    }
    Ok(())
}

/// The same lines as warnings, for whoever watches while the answer goes to a program or a file.
pub(crate) fn warnings(unjudged: &[Unjudged]) -> Vec<Diagnostic> {
    let lines = lines(unjudged).into_iter().take(MOST_LINES);
    lines.map(|line| Diagnostic::warning(format!("not judged: {line}"))).collect()
}
