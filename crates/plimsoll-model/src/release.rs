//! The releases of Kubernetes that Plimsoll can decide as, and the one table of what differs between them.
//!
//! A row holds for a release's default feature gates. No other code compares versions of Kubernetes.

use std::fmt;
use std::str::FromStr;

use crate::Version;

/// Makes [`Feature`], with a variant for each row, and the minor versions that have it.
macro_rules! features {
    ($($(#[$doc:meta])* $variant:ident: $minors:pat,)*) => {
        /// Something that only some releases do.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Feature {
            $($(#[$doc])* $variant,)*
        }

        impl Release {
            /// Whether the release has the feature, with its default gates.
            #[inline]
            pub const fn has(self, feature: Feature) -> bool {
                match feature {
                    $(Feature::$variant => matches!(self.minor, $minors),)*
                }
            }
        }
    };
}

features! {
    /// Preemption tries the nodes that a pod's `matchFields` leave out. That ended after 1.29.4, which was the one run.
    PreemptionTriesUnnamedNodes: 29,

    /// ImageLocality counts the images of init containers.
    InitContainerImages: 30..,

    /// The API server keeps a pod affinity term's `matchLabelKeys` and `mismatchLabelKeys`.
    AffinityLabelKeys: 31..,

    /// A pod's message counts the nodes that its `matchFields` leave out.
    UnnamedNodesInMessage: 32..,
    /// NodeVolumeLimits counts VolumeAttachments.
    VolumeAttachmentsCount: 32..,
    /// NodeResourcesFit's score adds the sidecars of placed pods to their containers.
    PlacedSidecarsAreScored: 32..,

    /// NodeResourcesBalancedAllocation skips a pod that requests nothing.
    BalanceSkipsBestEffort: 33..,
    /// A volume out of reach reads "didn't match PersistentVolume's node affinity".
    VolumeAffinityReworded: 33..,

    /// The requests of a running pod can be changed in place.
    InPlaceResize: 33..,
    /// Its limit on memory can be lowered without a restart.
    MemoryLimitDecrease: 34..,
    /// `resource.k8s.io/v1` is served, and DynamicResources allocates devices.
    DynamicResources: 34..,
    /// The API server keeps a pod's own `resources`.
    PodLevelResources: 34..,
    /// Preemption passes over a node that would be too small even if it were empty.
    TooSmallIsUnresolvable: 34..,
    /// NodePorts counts the ports of sidecars.
    SidecarPorts: 34..,
    /// A pod's message does not name the taints that it does not tolerate. That holds from a patch before 1.34.3.
    TaintsAreUnnamed: 34..,
    /// A `ReadWriteOncePod` claim in use reads "node(s) unavailable due to PersistentVolumeClaim".
    ReadWriteOncePodReworded: 34..,

    /// The API has the fields that came with 1.35.
    FieldsOf135: 35..,
    /// DynamicResources prefers the nodes on which a request gets an earlier alternative.
    DeviceScore: 35..,
    /// A pool of devices is complete if all its slices exist, whichever nodes they are for. Others are passed over.
    SkipsUnsoundPools: 35..,
    /// The scheduler writes `nominatedNodeName` before the writes of PreBind.
    NominationBeforeBinding: 35..,
    /// The API server keeps an autoscaler's `tolerance`.
    HpaTolerance: 35..,

    /// The API has the fields that came with 1.36.
    FieldsOf136: 36..,
    /// NodeResourcesBalancedAllocation scores the change in a node's balance.
    BalanceByChange: 36..,
    /// NodeDeclaredFeatures keeps a pod off nodes that lack a feature which it needs.
    NodeDeclaredFeatures: 36..,
    /// ImageLocality adds the images of `image` volumes to its sum.
    ImageVolumesAreSummed: 36..,
    /// A pod whose own `resources` are being resized holds the larger size.
    PodLevelResize: 36..,
    /// The API server keeps the fields of partitionable devices, consumable capacity, device taints, extended resources
    /// and binding conditions.
    DeviceFieldsOf136: 36..,

    /// The API has the fields that came with 1.37.
    FieldsOf137: 37..,
    /// VolumeBinding prefers the nodes on which volumes leave most storage free.
    StorageCapacityScore: 37..,
    /// NodeVolumeLimits keeps a pod off nodes that lack a CSI driver, if its CSIDriver asks for that.
    MissingCsiDriver: 37..,
    /// A pod's old and new sizes are each added up before the larger is taken, and not container by container.
    ResizeByPod: 37..,
    /// ImageLocality raises its highest sum for each `image` volume, as for each container.
    ImageVolumesAreCounted: 37..,
    /// The nomination of a gated pod holds its room.
    GatedNominations: 37..,
    /// The message of a pod that preempts names the node and counts the victims.
    PreemptionInMessage: 37..,
    /// A selector's error names the device that it failed on.
    SelectorErrorsNameDevice: 37..,
    /// `allocationMode: All` fails on a shared device that is used up, where it passed that device over.
    AllNeedsEveryShare: 37..,
    /// DeviceTaintRules taint devices.
    DeviceTaintRules: 37..,
    /// An autoscaler may scale to zero, and wakes only a workload that it has scaled to zero itself.
    HpaScaleToZero: 37..,
    /// The API server keeps a StatefulSet's `maxUnavailable`.
    StatefulSetMaxUnavailable: 37..,
}

/// A minor release of Kubernetes that the table covers. It is displayed as `--kubernetes` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Release {
    minor: u16,
}

/// The newest release from which decisions have been recorded.
impl Default for Release {
    fn default() -> Self {
        Self { minor: 36 }
    }
}

/// A version of Kubernetes that the table lacks. Displayed, it says which release stands in for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Kubernetes {}.{} is not among the releases that Plimsoll knows, so it decides as {stand_in} does", version.major, version.minor)]
pub struct UnknownRelease {
    version: Version,
    stand_in: Release,
}

impl Release {
    const OLDEST: Self = Self { minor: 29 };
    const NEWEST: Self = Self { minor: 37 };

    /// Every release, oldest first.
    pub fn all() -> impl Iterator<Item = Self> {
        (Self::OLDEST.minor..=Self::NEWEST.minor).map(|minor| Self { minor })
    }

    /// The release of a version, or else the nearest one, with a warning.
    pub fn nearest(version: Version) -> (Self, Option<UnknownRelease>) {
        let (_, minor) = (version.major, version.minor).clamp((1, Self::OLDEST.minor), (1, Self::NEWEST.minor));
        let is_known = version.major == 1 && version.minor == minor;
        let release = Self { minor };
        (release, (!is_known).then_some(UnknownRelease { version, stand_in: release }))
    }
}

/// The text names no release of the table.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("write a release from {} to {}", Release::OLDEST, Release::NEWEST)]
pub struct ReleaseError;

impl FromStr for Release {
    type Err = ReleaseError;

    fn from_str(text: &str) -> Result<Self, ReleaseError> {
        match Version::leading(text).map(Self::nearest) {
            Some((release, None)) => Ok(release),
            _ => Err(ReleaseError),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_must_name_a_known_release_and_a_server_gets_the_nearest() {
        for (text, nearest, is_known) in [
            ("1.31", "1.31", true),
            ("v1.33.5-eks-113cf36", "1.33", true),
            ("1.27.4", "1.29", false),
            ("2.0", "1.37", false),
        ] {
            let (release, warning) = Release::nearest(Version::leading(text).unwrap());
            assert_eq!((release.to_string(), warning.is_none()), (nearest.into(), is_known));
            assert_eq!(text.parse::<Release>().is_ok(), is_known);
        }
    }
}
