//! Settings of a profile that have no effect.

use plimsoll_model::{LoadAwareArgs, PluginArgs};

use super::Profiles;
use crate::Plugin::{Dynamic, LoadAware};

impl Profiles {
    /// For each setting that has no effect, the problem and its cure.
    pub fn warnings(&self) -> Vec<(String, &'static str)> {
        let (usual, max_age, mut warnings) = (PluginArgs::default(), self.configured_max_sample_age(), Vec::new());
        for profile in &self.all {
            let mut warn = |problem: &str, cure| warnings.push((format!("profile {}: {problem}", profile.name), cure));
            let (args, enable) = (&profile.args, "enable it under plugins.multiPoint");
            if !profile.uses(Dynamic) && args.policy_config_path.is_some() {
                warn("Dynamic is not enabled, so its args have no effect", enable);
            }
            for name in &profile.registered.idle {
                warn(&format!("{name} is not enabled, so its args have no effect"), enable);
            }
            if !profile.uses(LoadAware) {
                if args.load != LoadAwareArgs::default() {
                    warn("LoadAware is not enabled, so its args have no effect", enable);
                }
                continue;
            }
            if args.load.hard_limit != [None; 2] && !profile.filters.contains(&LoadAware) {
                warn("LoadAware does not run at filter, so hardLimit has no effect", enable);
            }
            if args.load.max_sample_age.is_some_and(|age| age != max_age) {
                let problem = format!("maxSampleAge has no effect, as another profile's {max_age:?} holds for all");
                warn(&problem, "give every profile the same");
            }
            let has_strategy =
                args.scoring_strategy != usual.scoring_strategy || args.scored_resources != usual.scored_resources;
            let displaced = [
                (has_strategy, "NodeResourcesFit's scoringStrategy"),
                (args.balanced_resources != usual.balanced_resources, "NodeResourcesBalancedAllocation's list"),
            ];
            let scores_load = profile.scores.iter().any(|(plugin, _)| *plugin == LoadAware);
            for (_, setting) in displaced.into_iter().filter(|(is_set, _)| *is_set && scores_load) {
                let problem = format!("{setting} has no effect while there is usage, as LoadAware scores in its place");
                warn(&problem, "remove it, or disable LoadAware under plugins.score");
            }
        }
        warnings
    }
}
