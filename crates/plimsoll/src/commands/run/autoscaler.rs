//! The flags of the autoscaler part, most of which are kube-controller-manager's.
//!
//! Upstream: `cmd/kube-controller-manager/app/options/hpacontroller.go`.

use std::time::Duration;

use clap::Args;
use plimsoll_live::AutoscalerSettings;

use super::values::{fraction, period};
use crate::flags::duration;

#[derive(Args)]
#[command(next_help_heading = "Flags of the autoscaler")]
pub(super) struct AutoscalerArgs {
    /// Run HorizontalPodAutoscalers too; switch Kubernetes' own controller off first
    #[arg(long)]
    pub(super) manage_hpa: bool,
    /// The longest time between two looks at an autoscaler
    #[arg(long = "horizontal-pod-autoscaler-sync-period", value_name = "DURATION")]
    #[arg(value_parser = period, default_value = "15s")]
    sync_period: Duration,
    /// How long a higher recommendation holds a scale-down back
    #[arg(long = "horizontal-pod-autoscaler-downscale-stabilization", value_name = "DURATION")]
    #[arg(value_parser = duration, default_value = "5m")]
    downscale_stabilization: Duration,
    /// How far usage may be from the target before anything is done
    #[arg(long = "horizontal-pod-autoscaler-tolerance", value_name = "FRACTION")]
    #[arg(value_parser = fraction, default_value = "0.1")]
    tolerance: f64,
    /// How long after a pod's start its CPU samples may be set aside
    #[arg(long = "horizontal-pod-autoscaler-cpu-initialization-period", value_name = "DURATION")]
    #[arg(value_parser = duration, default_value = "5m")]
    cpu_initialization_period: Duration,
    /// How long after a pod's start a change of readiness counts as its first
    #[arg(long = "horizontal-pod-autoscaler-initial-readiness-delay", value_name = "DURATION")]
    #[arg(value_parser = duration, default_value = "30s")]
    initial_readiness_delay: Duration,
}

impl AutoscalerArgs {
    pub(super) fn settings(&self) -> AutoscalerSettings {
        AutoscalerSettings {
            manage_hpa: self.manage_hpa,
            sync_period: self.sync_period,
            rules: plimsoll_autoscale::Settings {
                release: Default::default(),
                downscale_stabilization: self.downscale_stabilization,
                tolerance: self.tolerance,
                cpu_initialization_period: self.cpu_initialization_period,
                initial_readiness_delay: self.initial_readiness_delay,
            },
        }
    }
}
