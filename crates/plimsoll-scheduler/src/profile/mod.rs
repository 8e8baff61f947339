//! The profiles that a scheduler serves: which plugins run, in what order and with what weight.
//!
//! Upstream: `pkg/scheduler/profile/profile.go`.

mod merge;
mod usage_settings;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use plimsoll_model::{
    CRANE_SCHEDULER, DEFAULT_SCHEDULER, EnabledPlugin, Extender, ExtensionPoint, LoadPolicy, OWN_SCHEDULER, PluginArgs,
    PluginSet, ProfileConfiguration, Release, SchedulerConfiguration, Str,
};

use crate::framework::{BuiltInPlugin, Setup, Warning};
use crate::id::id_type;
use crate::plugins::dynamic::Dynamic;
use crate::plugins::registered::{Instances, Registry};
use crate::plugins::{ConfiguredPlugins, ListedPlugin, Plugin, for_each_plugin};
use merge::EnabledPlugins;
pub use merge::ProfileProblem;
pub(crate) use merge::WeightedPlugin;

/// A profile of a configuration that kube-scheduler could not run either.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("profile {profile}: {problem}")]
pub struct ProfileError {
    /// The profile's `schedulerName`.
    pub profile: Str,
    /// What is wrong with the profile.
    pub problem: ProfileProblem,
}

/// A setting of a profile that has no effect. Displayed, it names the profile and the problem.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProfileWarning {
    /// The profile's `schedulerName`.
    pub profile: Str,
    /// Which setting has no effect, and why.
    pub problem: String,
    /// What to change in the configuration.
    pub cure: &'static str,
}

impl fmt::Display for ProfileWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "profile {}: {}", self.profile, self.problem)
    }
}

id_type! {
    /// One of a scheduler's [`Profiles`].
    pub(crate) ProfileId
}

impl ProfileId {
    /// The profile that checks a pod which names its node, as the kubelet there would.
    pub(crate) const KUBELET: Self = Self::new(0);
}

/// One profile, ready to run.
#[derive(Clone, Debug)]
pub(crate) struct Profile {
    name: Str,
    pub(crate) enabled: EnabledPlugins,
    /// Every built-in plugin with its arguments, whether or not it is enabled.
    pub(crate) plugins: ConfiguredPlugins,
    pub(crate) registered: Instances,
    pub(crate) extenders: Vec<Extender>,
    pub(crate) is_kubelet: bool,
}

impl Profile {
    fn new(config: &ProfileConfiguration, extenders: &[Extender], registry: &Registry) -> Result<Self, ProfileProblem> {
        let enabled = EnabledPlugins::merge(config, registry)?;
        // Upstream: `buildExtenders` in `pkg/scheduler/scheduler.go`.
        let mut extenders = extenders.to_vec();
        extenders.sort_by_key(|extender| extender.ignorable);
        let ignored: Vec<Str> = extenders.iter().flat_map(|extender| &extender.ignored_resources).cloned().collect();
        let mut args = config.args.clone();
        if !ignored.is_empty() {
            args.node_resources_fit.ignored_resources = ignored;
        }
        let setup = Setup { args: &args, is_kubelet: false, enabled: &enabled.by_name() };
        Ok(Self {
            name: config.scheduler_name.clone(),
            plugins: ConfiguredPlugins::new(&setup),
            registered: registry.instantiate(&setup)?,
            enabled,
            extenders,
            is_kubelet: false,
        })
    }

    /// A profile with the default plugins for its name, and the `more` too.
    fn built_in(name: &str, more: Vec<EnabledPlugin>) -> Self {
        let plugins = vec![(ExtensionPoint::MultiPoint, PluginSet { enabled: more, disabled: Vec::new() })];
        let config = ProfileConfiguration { scheduler_name: name.into(), plugins, args: PluginArgs::default() };
        Self::new(&config, &[], &Registry::new()).expect("the built-in profiles are valid")
    }

    /// Upstream: `pkg/kubelet/lifecycle/predicate.go`.
    fn kubelet() -> Self {
        use Plugin::{NodeAffinity, NodeName, NodeOs, NodePorts, NodeResourcesFit, TaintToleration};
        let mut profile = Self::built_in("", Vec::new());
        profile.enabled.pre_enqueue.retain(|plugin| *plugin != Plugin::DynamicResources);
        profile.enabled.pre_filter.clear();
        profile.enabled.filter = vec![NodeName, NodeOs, TaintToleration, NodeAffinity, NodePorts, NodeResourcesFit];
        profile.enabled.post_filter.clear();
        profile.enabled.score.clear();
        let setup = Setup { args: &PluginArgs::default(), is_kubelet: true, enabled: &profile.enabled.by_name() };
        Self { plugins: ConfiguredPlugins::new(&setup), is_kubelet: true, ..profile }
    }

    /// The plugin `P`, with the arguments that this profile gives it.
    pub(crate) fn plugin<P: ListedPlugin>(&self) -> &P {
        P::of(&self.plugins)
    }
}

/// The profiles that a scheduler serves, by `schedulerName`.
///
/// The default has `default-scheduler`, `plimsoll` and `crane-scheduler`.
#[derive(Clone, Debug)]
pub struct Profiles {
    all: Vec<Profile>,
    /// The LoadPolicies that a scheduler with these profiles starts with, by name.
    load_policies: BTreeMap<Str, Arc<LoadPolicy>>,
    release: Release,
}

impl Default for Profiles {
    fn default() -> Self {
        let dynamic = EnabledPlugin { name: Dynamic::NAME.into(), weight: Dynamic::DEFAULT_WEIGHT };
        let all = vec![
            Profile::kubelet(),
            Profile::built_in(DEFAULT_SCHEDULER, Vec::new()),
            Profile::built_in(OWN_SCHEDULER, Vec::new()),
            Profile::built_in(CRANE_SCHEDULER, vec![dynamic]),
        ];
        Self { all, load_policies: BTreeMap::new(), release: Release::default() }
    }
}

impl Profiles {
    /// The profiles of `config`, and the built-in ones whose names it leaves free.
    pub fn new(config: &SchedulerConfiguration) -> Result<Self, ProfileError> {
        Self::with_registry(config, &Registry::new())
    }

    /// The same as [`Self::new`], where `config` may enable the registry's plugins too.
    pub fn with_registry(config: &SchedulerConfiguration, registry: &Registry) -> Result<Self, ProfileError> {
        let mut profiles = Self::default();
        let only_default = [ProfileConfiguration::default()];
        let configured = if config.profiles.is_empty() { &only_default[..] } else { &config.profiles };
        for configuration in configured {
            let name = &configuration.scheduler_name;
            let profile = Profile::new(configuration, &config.extenders, registry)
                .map_err(|problem| ProfileError { profile: name.clone(), problem })?;
            match profiles.find(name) {
                Some(id) => profiles.all[id.index()] = profile,
                None => profiles.all.push(profile),
            }
        }
        Ok(profiles)
    }

    /// The same profiles, for a scheduler that decides as this release of Kubernetes does.
    pub fn with_release(self, release: Release) -> Self {
        Self { release, ..self }
    }

    /// The release that a scheduler with these profiles decides as.
    pub fn release(&self) -> Release {
        self.release
    }

    /// The extenders of the profile of this name, in the order in which they are called.
    pub fn extenders(&self, profile: &str) -> &[Extender] {
        self.find(profile).map_or(&[], |id| &self.get(id).extenders)
    }

    /// The `schedulerName` of each profile.
    pub fn names(&self) -> impl Iterator<Item = &Str> {
        self.all.iter().filter(|profile| !profile.is_kubelet).map(|profile| &profile.name)
    }

    /// Whether the profile of this name filters or scores with the plugin.
    pub fn uses(&self, profile: &str, plugin: Plugin) -> bool {
        let Some(id) = self.find(profile) else { return false };
        let enabled = &self.get(id).enabled;
        enabled.filter.contains(&plugin) || enabled.score.iter().any(|scorer| scorer.plugin == plugin)
    }

    /// The settings of all profiles that have no effect.
    pub fn warnings(&self) -> Vec<ProfileWarning> {
        let mut all = Vec::new();
        for profile in &self.all {
            let mut warnings = Vec::new();
            for_each_plugin!(P => warnings.extend(profile.plugin::<P>().warnings(&self.in_all_profiles())));
            warnings.extend(profile.registered.warnings());
            for Warning { problem, cure } in warnings {
                all.push(ProfileWarning { profile: profile.name.clone(), problem, cure });
            }
        }
        all
    }

    pub(crate) fn find(&self, name: &str) -> Option<ProfileId> {
        self.all.iter().position(|profile| profile.name == name && !profile.is_kubelet).map(ProfileId::new)
    }

    pub(crate) fn get(&self, id: ProfileId) -> &Profile {
        &self.all[id.index()]
    }

    /// The built-in plugins of each profile.
    pub(crate) fn configured_plugins(&self) -> Vec<&ConfiguredPlugins> {
        self.all.iter().map(|profile| &profile.plugins).collect()
    }

    /// The plugin `P`, as each profile configures it.
    fn in_all_profiles<P: ListedPlugin>(&self) -> Vec<&P> {
        self.all.iter().map(Profile::plugin).collect()
    }
}
