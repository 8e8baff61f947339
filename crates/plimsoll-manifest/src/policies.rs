//! Finds the DynamicSchedulerPolicy of each profile.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_model::{DynamicPolicy, ProfileConfiguration};

use crate::decode::{Item, Reading};
use crate::input::FileContent;
use crate::source::Source;
use crate::{Diagnostic, Input, Options, Origin};

/// Where Crane looks without `policyConfigPath`.
const USUAL_PATH: &str = "/etc/kubernetes/dynamic-scheduler-policy.yaml";

impl FileContent {
    /// Reads the policies that are text in a ConfigMap.
    pub(crate) fn with_embedded_policies(mut self, reading: &Reading<'_>) -> Self {
        for (item, origin) in &mut self.items {
            let Item::EmbeddedPolicy { key, text } = item else { continue };
            let source = Source::new(Path::new(&format!("{} ({key})", origin.file)), false);
            let content = Self::parse_outermost(&source, text, reading);
            *item = content.policy().map_or(Item::Irrelevant, Item::Policy);
            self.diagnostics.extend(content.diagnostics);
        }
        self
    }

    pub(crate) fn policy(&self) -> Option<Arc<DynamicPolicy>> {
        self.items.iter().rev().find_map(|(item, _)| if let Item::Policy(it) = item { Some(it.clone()) } else { None })
    }
}

impl Input {
    /// Reads the `policyConfigPath` of each profile that enables Dynamic. Where there is no such file, as outside
    /// Crane's container, the profile is left to [`policy`](Self::policy).
    pub fn read_policies(&mut self, options: &Options) {
        let Some((mut config, origin)) = self.config.take() else { return };
        for profile in &mut config.profiles {
            if profile.plugins.iter().flat_map(|(_, set)| &set.enabled).any(|(name, _)| name == "Dynamic") {
                profile.args.dynamic_policy = self.read_policy(profile, &origin, options);
            }
        }
        self.config = Some((config, origin));
    }

    fn read_policy(
        &mut self,
        profile: &ProfileConfiguration,
        origin: &Origin,
        options: &Options,
    ) -> Option<Arc<DynamicPolicy>> {
        let (name, given) = (&profile.scheduler_name, profile.args.policy_config_path.as_deref());
        let path = given.unwrap_or(USUAL_PATH);
        // Joining leaves an absolute path as it is.
        let places = [Path::new(".").join(path), PathBuf::from(&*origin.file).with_file_name("").join(path)];
        let Some(found) = places.iter().find(|place| place.is_file()) else {
            let missing = format!("profile {name}: there is no file {path}");
            let diagnostic = match (&self.policy, given) {
                (Some(_), _) => Diagnostic::note(format!("{missing}, so the input's DynamicSchedulerPolicy is used")),
                (None, None) => Diagnostic::note(format!("{missing}, so the policy that Crane ships is used")),
                (None, Some(_)) => Diagnostic::error(format!("{missing}, which is Dynamic's policyConfigPath")).help(
                    "correct the path, put the DynamicSchedulerPolicy or its ConfigMap in the same file, \
                     or remove policyConfigPath to use the policy that Crane ships",
                ),
            };
            self.diagnostics.push(diagnostic.at(origin.clone()));
            return None;
        };
        let source = Source::new(found, false);
        let content = FileContent::read(&source, &Reading::new(options));
        let policy = content.policy();
        self.diagnostics.extend(content.diagnostics);
        if policy.is_none() && !self.has_errors() {
            let error = Diagnostic::error(format!("{path} holds no DynamicSchedulerPolicy"));
            self.diagnostics
                .push(error.help(format!("correct policyConfigPath in profile {name}")).at(source.origin()));
        }
        policy
    }
}
