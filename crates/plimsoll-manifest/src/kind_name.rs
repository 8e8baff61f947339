//! The `KIND/NAME` by which the command line and a Scenario's events name an object.

use plimsoll_model::{AutoscalerKind, Kind, Str, WorkloadKind};

/// Why some text does not name an object as `KIND/NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KindNameError {
    /// The text has no `/`, or no name after it.
    #[error("write KIND/NAME, such as deployment/web")]
    NotKindAndName,
    /// The kind is not that of a pod, a workload or an autoscaler.
    #[error(
        "the kind must be pod, deployment, rollout, statefulset, daemonset, replicaset, replicationcontroller, job, cronjob, \
         hpa or autoscaler"
    )]
    UnknownKind,
}

/// Splits `KIND/NAME` into the kind, as a manifest spells it, and the name.
///
/// It takes the spellings that kubectl takes: any case, singular or plural, short, and with an API group.
pub fn kind_and_name(text: &str) -> Result<(Str, Str), KindNameError> {
    let (written_kind, name) = text.split_once('/').ok_or(KindNameError::NotKindAndName)?;
    if name.is_empty() {
        return Err(KindNameError::NotKindAndName);
    }
    let without_group = written_kind.split('.').next().unwrap_or_default();
    let kind = Kind::from_kubectl_word(without_group).filter(can_be_named).ok_or(KindNameError::UnknownKind)?;
    Ok((kind.name().into(), name.into()))
}

/// Whether a question or an event can be about an object of this kind.
fn can_be_named(kind: &Kind) -> bool {
    *kind == Kind::Pod
        || WorkloadKind::from_name(kind.name()).is_some()
        || AutoscalerKind::from_name(kind.name()).is_some()
}
