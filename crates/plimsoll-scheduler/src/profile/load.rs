//! LoadAware's settings, from the profiles' arguments and the LoadPolicies, which win over them.

use std::time::Duration;

use plimsoll_model::{LoadPolicy, LoadPolicySpec, Object, USUAL_MAX_SAMPLE_AGE};

use super::Profiles;
use crate::Plugin;

impl Profiles {
    /// Takes in the LoadPolicies among these, for a caller that needs the settings before it has a scheduler.
    pub fn with_load_policies<'a>(mut self, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        for object in objects {
            if let Object::LoadPolicy(policy) = object {
                self.set_load_policy(policy, true);
            }
        }
        self
    }

    pub(crate) fn set_load_policy(&mut self, policy: &LoadPolicy, is_present: bool) {
        self.load_policies.remove(&policy.meta.name);
        self.load_policies.extend(is_present.then(|| (policy.meta.name.clone(), policy.spec)));
        let limit = self.load_policy().unwrap_or_default().hard_limit;
        for profile in &mut self.all {
            let [cpu, memory] = profile.args.load.hard_limit;
            profile.hard_limit = [limit.cpu.or(cpu), limit.memory.or(memory)];
        }
    }

    fn load_policy(&self) -> Option<LoadPolicySpec> {
        LoadPolicySpec::strictest(self.load_policies.values().copied())
    }

    pub fn max_sample_age(&self) -> Duration {
        self.load_policy().map_or_else(|| self.configured_max_sample_age(), |it| it.max_sample_age)
    }

    /// All profiles share one view of the nodes' load, so the shortest that any sets holds for all.
    pub(super) fn configured_max_sample_age(&self) -> Duration {
        let users = self.all.iter().filter(|it| it.uses(Plugin::LoadAware));
        users.filter_map(|it| it.args.load.max_sample_age).min().unwrap_or(USUAL_MAX_SAMPLE_AGE)
    }

    pub(crate) fn has_load_limit(&self) -> bool {
        self.all.iter().any(|it| it.hard_limit != [None; 2])
    }
}
