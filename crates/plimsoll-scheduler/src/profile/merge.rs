//! Merges what a configuration enables and disables with the default plugins, as kube-scheduler does.
//!
//! Upstream: `mergePluginSet` in `pkg/scheduler/apis/config/v1/default_plugins.go`, and `expandMultiPointPlugins` in
//! `pkg/scheduler/framework/runtime/framework.go`.

use plimsoll_model::ExtensionPoint::{
    self, Bind, Filter, MultiPoint, Permit, PostFilter, PreBind, PreEnqueue, PreFilter, PreScore, QueueSort, Reserve,
    Score,
};
use plimsoll_model::{EnabledPlugin, MAX_PLUGIN_WEIGHT, PluginSet, ProfileConfiguration, Str};

use crate::framework::{BuiltInPlugin, DefaultIn, EnabledAt};
use crate::plugins::registered::{ArgsError, Registry};
use crate::plugins::{ListedPlugin, Plugin, for_each_plugin, with_plugin};

/// What is wrong with a profile of a configuration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProfileProblem {
    /// The profile enables a plugin of this name, which is neither built in nor registered.
    #[error("unknown plugin {0}")]
    UnknownPlugin(Str),
    /// The profile lists the plugin twice at the extension point.
    #[error("{} is enabled twice at {}; remove one", .0, .1.as_str())]
    EnabledTwice(Plugin, ExtensionPoint),
    /// The profile gives the plugin a weight that is negative or too large.
    #[error("the weight of {0} must be between 0 and {MAX_PLUGIN_WEIGHT}")]
    WeightOutOfRange(Plugin),
    /// The profile enables the plugin at an extension point that it does not extend.
    #[error("{} is not a {} plugin; enable it under multiPoint instead", .0, .1.as_str())]
    WrongPoint(Plugin, ExtensionPoint),
    /// The profile leaves no plugin at an extension point that must have one.
    #[error("no plugin is left at {}; enable the default one again", .0.as_str())]
    NoPluginLeft(ExtensionPoint),
    /// The profile runs a plugin at one extension point, and not at an earlier one that it depends on.
    #[error("{plugin} fails at {} unless it also runs at {}; disable it at both or neither", point.as_str(), earlier.as_str())]
    MissingEarlierPoint {
        /// The plugin that would fail.
        plugin: Plugin,
        /// The extension point at which it would fail.
        point: ExtensionPoint,
        /// The extension point at which it is disabled.
        earlier: ExtensionPoint,
    },
    /// A registered plugin does not take its arguments.
    #[error(transparent)]
    Args(#[from] ArgsError),
}

/// A plugin, and what its scores are multiplied by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WeightedPlugin {
    pub(crate) plugin: Plugin,
    pub(crate) weight: i64,
}

/// The plugins that a profile runs at each extension point, in order.
#[derive(Clone, Debug)]
pub(crate) struct EnabledPlugins {
    pub(crate) pre_enqueue: Vec<Plugin>,
    pub(crate) pre_filter: Vec<Plugin>,
    pub(crate) filter: Vec<Plugin>,
    pub(crate) post_filter: Vec<Plugin>,
    pub(crate) score: Vec<WeightedPlugin>,
    pub(crate) reserve: Vec<Plugin>,
    pub(crate) permit: Vec<Plugin>,
    pub(crate) pre_bind: Vec<Plugin>,
    /// The first Bind plugin, which binds every pod.
    pub(crate) bind: Plugin,
}

impl EnabledPlugins {
    pub(super) fn merge(config: &ProfileConfiguration, registry: &Registry) -> Result<Self, ProfileProblem> {
        let merger = Merger::new(config, registry)?;
        // Even a point at which nothing runs here must be one that kube-scheduler would accept.
        for (point, _) in config.plugins.iter().filter(|(point, _)| *point != MultiPoint) {
            merger.weighted_at(*point)?;
        }
        merger.first_at(QueueSort)?;
        let bind = merger.first_at(Bind)?;
        merger.check_runs_earlier(Filter, PreFilter)?;
        merger.check_runs_earlier(Score, PreScore)?;
        Ok(Self {
            pre_enqueue: merger.at(PreEnqueue)?,
            pre_filter: merger.at(PreFilter)?,
            filter: merger.at(Filter)?,
            post_filter: merger.at(PostFilter)?,
            score: merger.weighted_at(Score)?,
            reserve: merger.at(Reserve)?,
            permit: merger.at(Permit)?,
            pre_bind: merger.at(PreBind)?,
            bind,
        })
    }

    /// The same, in the form that plugins are told, who know each other only by name.
    pub(super) fn by_name(&self) -> Vec<EnabledAt> {
        let mut all = Vec::new();
        let mut add = |point, plugins: &[Plugin]| {
            all.extend(plugins.iter().map(|plugin| EnabledAt { point, name: plugin.name(), weight: 0 }));
        };
        add(PreEnqueue, &self.pre_enqueue);
        add(PreFilter, &self.pre_filter);
        add(Filter, &self.filter);
        add(PostFilter, &self.post_filter);
        add(Reserve, &self.reserve);
        add(Permit, &self.permit);
        add(PreBind, &self.pre_bind);
        add(Bind, &[self.bind]);
        for &WeightedPlugin { plugin, weight } in &self.score {
            all.push(EnabledAt { point: Score, name: plugin.name(), weight });
        }
        all
    }
}

/// One profile's configuration, with what it comes to under `multiPoint`.
struct Merger<'a> {
    config: &'a ProfileConfiguration,
    registry: &'a Registry,
    multi_point: Vec<WeightedPlugin>,
}

impl<'a> Merger<'a> {
    fn new(config: &'a ProfileConfiguration, registry: &'a Registry) -> Result<Self, ProfileProblem> {
        let mut merger = Self { config, registry, multi_point: Vec::new() };
        let mut plugins = defaults_of(&config.scheduler_name);
        plugins.retain(|default| !merger.disables(MultiPoint, default.plugin));
        for enabled in merger.enabled_by_config(MultiPoint)? {
            match plugins.iter_mut().find(|default| default.plugin == enabled.plugin) {
                Some(default) => default.weight = enabled.weight,
                None => plugins.push(enabled),
            }
        }
        merger.multi_point = plugins;
        Ok(merger)
    }

    fn plugin_set(&self, point: ExtensionPoint) -> Option<&PluginSet> {
        self.config.plugins.iter().find(|(other, _)| *other == point).map(|(_, set)| set)
    }

    fn disables(&self, point: ExtensionPoint, plugin: Plugin) -> bool {
        self.plugin_set(point).is_some_and(|set| set.disabled.iter().any(|name| name == "*" || name == plugin.name()))
    }

    fn extends(&self, plugin: Plugin, point: ExtensionPoint) -> bool {
        with_plugin!(plugin, P => P::EXTENSION_POINTS.contains(&point), name => self.registry.extends(name, point))
    }

    /// What the configuration itself lists as enabled at the point.
    fn enabled_by_config(&self, point: ExtensionPoint) -> Result<Vec<WeightedPlugin>, ProfileProblem> {
        let mut enabled = Vec::new();
        for EnabledPlugin { name, weight } in self.plugin_set(point).into_iter().flat_map(|set| &set.enabled) {
            let plugin = self.registry.find(name).ok_or_else(|| ProfileProblem::UnknownPlugin(name.clone()))?;
            if lists(&enabled, plugin) {
                return Err(ProfileProblem::EnabledTwice(plugin, point));
            }
            let weight = match *weight {
                0 => with_plugin!(plugin, P => P::WEIGHT_IF_UNSET, _ => 1),
                weight @ 1..=MAX_PLUGIN_WEIGHT => weight,
                _ => return Err(ProfileProblem::WeightOutOfRange(plugin)),
            };
            enabled.push(WeightedPlugin { plugin, weight: weight.into() });
        }
        Ok(enabled)
    }

    /// What runs at the point: first the plugins of `multiPoint` that are named there again, then its others, and then
    /// those that are named only there.
    fn weighted_at(&self, point: ExtensionPoint) -> Result<Vec<WeightedPlugin>, ProfileProblem> {
        let named = self.enabled_by_config(point)?;
        if let Some(misplaced) = named.iter().find(|entry| !self.extends(entry.plugin, point)) {
            return Err(ProfileProblem::WrongPoint(misplaced.plugin, point));
        }
        let mut inherited = self.multi_point.clone();
        inherited.retain(|entry| self.extends(entry.plugin, point) && !self.disables(point, entry.plugin));

        let mut plugins = Vec::new();
        plugins.extend(named.iter().filter(|entry| lists(&inherited, entry.plugin)));
        plugins.extend(inherited.iter().filter(|entry| !lists(&named, entry.plugin)));
        plugins.extend(named.iter().filter(|entry| !lists(&inherited, entry.plugin)));
        Ok(plugins)
    }

    fn at(&self, point: ExtensionPoint) -> Result<Vec<Plugin>, ProfileProblem> {
        Ok(self.weighted_at(point)?.into_iter().map(|entry| entry.plugin).collect())
    }

    /// The first plugin at a point that must have one.
    fn first_at(&self, point: ExtensionPoint) -> Result<Plugin, ProfileProblem> {
        self.at(point)?.first().copied().ok_or(ProfileProblem::NoPluginLeft(point))
    }

    /// Checks that each plugin at the point also runs at the `earlier` one, if it depends on that.
    fn check_runs_earlier(&self, point: ExtensionPoint, earlier: ExtensionPoint) -> Result<(), ProfileProblem> {
        let at_earlier = self.at(earlier)?;
        for plugin in self.at(point)? {
            let depends_on_it = with_plugin!(plugin, P => P::REQUIRED_POINTS.contains(&earlier), _ => false);
            if depends_on_it && !at_earlier.contains(&plugin) {
                return Err(ProfileProblem::MissingEarlierPoint { plugin, point, earlier });
            }
        }
        Ok(())
    }
}

fn lists(plugins: &[WeightedPlugin], plugin: Plugin) -> bool {
    plugins.iter().any(|entry| entry.plugin == plugin)
}

/// The plugins that a profile of this name starts from.
fn defaults_of(profile: &str) -> Vec<WeightedPlugin> {
    let applies = |default_in| match default_in {
        DefaultIn::EveryProfile => true,
        DefaultIn::Profile(name) => name == profile,
        DefaultIn::NoProfile => false,
    };
    let mut defaults = Vec::new();
    for_each_plugin!(P => if applies(P::DEFAULT_IN) {
        defaults.push(WeightedPlugin { plugin: P::PLUGIN, weight: P::DEFAULT_WEIGHT.into() });
    });
    defaults
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a configuration says at one point: the plugins that it enables, with their weights, and those it disables.
    fn set(point: ExtensionPoint, enabled: &[(&str, i32)], disabled: &[&str]) -> (ExtensionPoint, PluginSet) {
        let enabled = enabled.iter().map(|&(name, weight)| EnabledPlugin { name: name.into(), weight }).collect();
        (point, PluginSet { enabled, disabled: disabled.iter().map(|name| (*name).into()).collect() })
    }

    fn merge<const N: usize>(sets: [(ExtensionPoint, PluginSet); N]) -> Result<EnabledPlugins, ProfileProblem> {
        EnabledPlugins::merge(&ProfileConfiguration { plugins: sets.into(), ..Default::default() }, &Registry::new())
    }

    fn weighted(plugin: Plugin, weight: i64) -> WeightedPlugin {
        WeightedPlugin { plugin, weight }
    }

    /// The reference scheduler takes its order from the list of plugins, so this holds that list to kube-scheduler's.
    #[test]
    fn the_default_filters_run_in_the_order_of_kube_scheduler() {
        let names: Vec<_> = merge([]).unwrap().filter.iter().map(|plugin| plugin.name()).collect();
        assert_eq!(
            names.join(" "),
            "NodeUnschedulable NodeName TaintToleration NodeAffinity NodePorts NodeResourcesFit VolumeRestrictions \
             NodeVolumeLimits VolumeBinding VolumeZone PodTopologySpread InterPodAffinity DynamicResources \
             NodeDeclaredFeatures"
        );
    }

    #[test]
    fn a_score_weight_beats_the_one_under_multi_point_and_no_weight_means_one() {
        let others = ["PodTopologySpread", "InterPodAffinity", "DynamicResources", "NodeResourcesBalancedAllocation"];
        let merged = merge([
            set(MultiPoint, &[("NodeAffinity", 9), ("TaintToleration", 0)], &["ImageLocality", "VolumeBinding"]),
            set(Score, &[("NodeAffinity", 7)], &others),
        ]);
        assert_eq!(
            merged.unwrap().score,
            [
                weighted(Plugin::NodeAffinity, 7),
                weighted(Plugin::TaintToleration, 1),
                weighted(Plugin::NodeResourcesFit, 1)
            ]
        );
    }

    #[test]
    fn load_aware_has_a_weight_of_two_unless_it_is_given_one() {
        let last_scorer = |point, weight| merge([set(point, &[("LoadAware", weight)], &[])]).unwrap().score.pop();
        assert_eq!(last_scorer(MultiPoint, 0), Some(weighted(Plugin::LoadAware, 2)));
        assert_eq!(last_scorer(Score, 0), Some(weighted(Plugin::LoadAware, 2)));
        assert_eq!(last_scorer(MultiPoint, 1), Some(weighted(Plugin::LoadAware, 1)));
    }

    #[test]
    fn a_filter_that_is_named_again_runs_first() {
        assert_eq!(merge([set(Filter, &[("NodePorts", 0)], &[])]).unwrap().filter[0], Plugin::NodePorts);
        assert_eq!(merge([set(Filter, &[("NodePorts", 0)], &["*"])]).unwrap().filter, [Plugin::NodePorts]);
    }

    #[test]
    fn a_profile_that_kube_scheduler_could_not_run_is_refused() {
        let problem = |set| merge([set]).unwrap_err().to_string();
        assert_eq!(problem(set(Permit, &[("Coscheduling", 0)], &[])), "unknown plugin Coscheduling");
        assert!(problem(set(Filter, &[("ImageLocality", 0)], &[])).contains("not a filter plugin"));
        assert!(problem(set(MultiPoint, &[], &["*"])).contains("queueSort"));
        assert!(problem(set(PreFilter, &[], &["NodePorts"])).contains("NodePorts fails at filter"));
    }
}
