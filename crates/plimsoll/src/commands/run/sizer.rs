//! The flags of the sizer part.

use std::time::Duration;

use clap::Args;
use plimsoll_live::SizerSettings;
use plimsoll_sizing::{Limits, Settings, USUAL_MIN_HISTORY};

use crate::flags::duration;

#[derive(Args)]
#[command(next_help_heading = "Flags of the sizer")]
pub(super) struct SizerArgs {
    /// Serve every VerticalPodAutoscaler, and not only those that name the recommender plimsoll
    #[arg(long)]
    pub(super) manage_vpa: bool,
    /// Change no pod and no autoscaler, and say in events and in the log what would be done
    #[arg(long)]
    sizer_dry_run: bool,
    /// Give a container a size after less than a day of history, at the risk of missing its daily peak
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    sizer_min_history: Option<Duration>,
    /// The most pods that are resized in a minute
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().resizes_per_minute)]
    sizer_max_resizes: usize,
    /// The same for one workload
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().workload_resizes_per_minute)]
    sizer_max_workload_resizes: usize,
    /// The most pods that are evicted or restarted in an hour
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().evictions_per_hour)]
    sizer_max_evictions: usize,
    /// The same for one workload
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().workload_evictions_per_hour)]
    sizer_max_workload_evictions: usize,
}

impl SizerArgs {
    pub(super) fn settings(&self) -> SizerSettings {
        let limits = Limits {
            resizes_per_minute: self.sizer_max_resizes,
            workload_resizes_per_minute: self.sizer_max_workload_resizes,
            evictions_per_hour: self.sizer_max_evictions,
            workload_evictions_per_hour: self.sizer_max_workload_evictions,
        };
        let min_history = self.sizer_min_history.unwrap_or(USUAL_MIN_HISTORY);
        SizerSettings {
            dry_run: self.sizer_dry_run,
            rules: Settings { serves_all: self.manage_vpa, min_history, limits },
        }
    }
}
