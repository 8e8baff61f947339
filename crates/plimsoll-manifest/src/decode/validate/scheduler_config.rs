//! What would keep kube-scheduler from starting with a configuration, beyond what its decoder needs.
//!
//! Upstream: `pkg/scheduler/apis/config/validation/validation.go`, and `validation_pluginargs.go` beside it.

use super::faults::{Faults, each, is_unset, number};
use super::shapes::{self, Mismatches};
use super::{names, placement};
use crate::schema::Type;
use crate::syntax::Value;

const REFUSER: &str = "kube-scheduler";

/// Warns of the unknown fields of a KubeSchedulerConfiguration, and reports the rules that it breaks as errors.
pub(in crate::decode) fn check(config: Value<'_>) {
    let was_readable = !config.has_reported_error();
    let mut all = vec![compare(config, "kubescheduler.config.k8s.io/v1.KubeSchedulerConfiguration")];
    let mut faults = Faults::default();
    faults.at_least(1, config, &["parallelism"]);
    check_extenders(config.peek("extenders"), &mut faults);
    let profiles = config.peek("profiles");
    for profile in profiles.items() {
        // Only a sole profile is given the default name.
        if profile.peek("schedulerName").is_null() && profiles.items().nth(1).is_some() {
            faults.missing(profile, "schedulerName", "name each profile, as there are several");
        }
        let entries = profile.peek("pluginConfig");
        faults.unique(each(entries, "name"), "put a plugin's arguments in one entry");
        for entry in entries.items() {
            let plugin = entry.peek("name").text();
            all.push(compare(entry.peek("args"), &format!("config.{plugin}Args")));
            check_args(plugin, entry.peek("args"), &mut faults);
        }
    }
    all.push(faults);
    if was_readable {
        for fault in all.iter().flat_map(Faults::iter) {
            fault.value.fail(format!("{REFUSER} would refuse this: {}", fault.message()), &fault.help);
        }
    }
}

/// Warns of the fields that the type of this name lacks, and returns the values that are of a wrong type.
fn compare<'a>(value: Value<'a>, type_name: &str) -> Faults<'a> {
    let Some(r#type) = Type::named(type_name) else { return Faults::default() };
    let Mismatches { unknown, faults, .. } = shapes::compare_types(value, r#type);
    for field in unknown {
        field.report(Some(REFUSER));
    }
    faults
}

fn check_extenders<'a>(extenders: Value<'a>, faults: &mut Faults<'a>) {
    for extender in extenders.items() {
        if !is_unset(extender.peek("prioritizeVerb")) && number(extender.peek("weight")).unwrap_or(0) <= 0 {
            faults.missing(extender, "weight", "an extender that scores needs a positive weight");
        }
    }
    if let Some(second) = each(extenders, "bindVerb").filter(|verb| !is_unset(*verb)).nth(1) {
        faults.invalid(second, "only one extender can implement bind", "remove it");
    }
    let resources = each(extenders, "managedResources").flat_map(|list| each(list, "name"));
    faults.unique(resources, "let one extender manage each resource");
}

fn check_args<'a>(plugin: &str, args: Value<'a>, faults: &mut Faults<'a>) {
    let kind = args.peek("kind");
    let is_built_in = Type::named(&format!("config.{plugin}Args")).is_some();
    if is_built_in && !is_unset(kind) && kind.text().strip_suffix("Args") != Some(plugin) {
        faults.invalid(kind, &format!("the arguments of {plugin} are {plugin}Args"), "remove `kind`");
    }
    match plugin {
        "DefaultPreemption" => check_preemption(args, faults),
        "NodeResourcesBalancedAllocation" => {
            faults.unique(each(args.peek("resources"), "name"), "list each resource once");
            for weight in each(args.peek("resources"), "weight").filter(|weight| number(*weight) > Some(1)) {
                faults.invalid(weight, "must be 1", "remove it; this plugin weighs all resources alike");
            }
        }
        "NodeResourcesFit" => {
            args.peek("ignoredResources").items().for_each(|name| names::check_label_key(name, faults));
            for group in args.peek("ignoredResourceGroups").items().filter(|group| group.text().contains('/')) {
                faults.invalid(group, "resource group name can't contain '/'", "write only the domain");
            }
        }
        "PodTopologySpread" => {
            let constraints = args.peek("defaultConstraints");
            placement::check_repeated_constraints(constraints, faults);
            for selector in each(constraints, "labelSelector") {
                faults.forbid(selector, "constraint must not define a selector", "remove it; each pod's is deduced");
            }
        }
        _ => {}
    }
}

fn check_preemption<'a>(args: Value<'a>, faults: &mut Faults<'a>) {
    let percentage = args.peek("minCandidateNodesPercentage");
    faults.at_least(0, args, &["minCandidateNodesPercentage", "minCandidateNodesAbsolute"]);
    if number(percentage) > Some(100) {
        faults.invalid(percentage, "not in valid range [0, 100]", "lower it");
    }
    if number(percentage) == Some(0) && number(args.peek("minCandidateNodesAbsolute")) == Some(0) {
        faults.invalid(percentage, "cannot be zero at the same time as minCandidateNodesAbsolute", "raise one");
    }
}
