//! Which program gets each of a kind config's `extraArgs`, where Plimsoll does the work of Kubernetes' own.

use std::collections::BTreeMap;

use plimsoll_model::Str;

use crate::control_plane::{API_SERVER, CONTROLLER_MANAGER, HPA_CONTROLLER, PLIMSOLL, scheduler};
use crate::{Options, Progress};

/// kube-controller-manager's flags that `plimsoll run` takes too, after `horizontal-pod-autoscaler-`.
const OF_AUTOSCALER: [&str; 5] =
    ["sync-period", "downscale-stabilization", "tolerance", "cpu-initialization-period", "initial-readiness-delay"];
/// kube-scheduler's flags that would take the metrics API from where the API server looks for it.
const OF_LISTENER: [&str; 3] = ["bind-address", "tls-cert-file", "tls-private-key-file"];

pub(crate) struct ExtraArgs {
    pub(crate) by_program: BTreeMap<String, Vec<String>>,
    /// The scheduler's `secure-port`, where one process serves both.
    pub(crate) metrics_port: Option<u16>,
}

pub(crate) fn sort(options: &Options, report: &mut dyn FnMut(Progress<'_>)) -> ExtraArgs {
    let cluster = &options.cluster;
    let mut leave_out = |what: &str, why: &str| report(Progress::Warning(&format!("{what} is left out, as {why}")));

    let mut api_server = cluster.api_server_args.clone();
    if !options.real && api_server.extract_if(.., |(name, _)| name == "enable-aggregator-routing").count() > 0 {
        leave_out("enable-aggregator-routing", "virtual pods have no address to route to");
    }

    let mut controller_manager = cluster.controller_manager_args.clone();
    for (_, list) in controller_manager.iter_mut().filter(|(name, _)| name == "controllers" && !options.stock) {
        let is_hpa = |name: &&str| [HPA_CONTROLLER, "horizontal-pod-autoscaler-controller"].contains(name);
        let (hpa, others): (Vec<_>, Vec<_>) = list.split(',').filter(|name| !name.is_empty()).partition(is_hpa);
        if let Some(name) = hpa.first() {
            leave_out(name, "Plimsoll runs the HPAs; pass --stock to keep it");
        }
        *list = [others, vec![&format!("-{HPA_CONTROLLER}")]].concat().join(",").as_str().into();
    }

    let (mut scheduler_args, mut metrics_port) = (cluster.scheduler_args.clone(), None);
    if options.metrics && !options.stock {
        for (name, _) in scheduler_args.extract_if(.., |(name, _)| OF_LISTENER.contains(&&**name)) {
            leave_out(&format!("the scheduler's {name}"), "its port serves the metrics API too");
        }
        for (_, port) in scheduler_args.extract_if(.., |(name, _)| name == "secure-port") {
            metrics_port = port.parse().ok().filter(|port| *port != 0);
            if metrics_port.is_none() {
                leave_out(&format!("the scheduler's secure-port {port}"), "the metrics API needs a port");
            }
        }
    }

    let flag = |(name, value): &(Str, Str)| format!("--{name}={value}");
    let runtime_config = cluster.runtime_config.iter().map(|(api, value)| format!("--runtime-config={api}={value}"));
    let mut by_program = BTreeMap::<String, Vec<_>>::from([
        (API_SERVER.into(), runtime_config.chain(api_server.iter().map(flag)).collect()),
        (CONTROLLER_MANAGER.into(), controller_manager.iter().map(flag).collect()),
        (scheduler(options.stock).into(), scheduler_args.iter().map(flag).collect()),
    ]);
    let is_of_autoscaler = |(name, _): &&(Str, Str)| {
        name.strip_prefix("horizontal-pod-autoscaler-").is_some_and(|rest| OF_AUTOSCALER.contains(&rest))
    };
    by_program.entry(PLIMSOLL.into()).or_default().extend(controller_manager.iter().filter(is_of_autoscaler).map(flag));
    ExtraArgs { by_program, metrics_port }
}

#[cfg(test)]
mod tests {
    use plimsoll_manifest::{KindCluster, NodeSize};

    use super::*;

    fn sorted(stock: bool) -> (ExtraArgs, Vec<String>) {
        let pairs = |pairs: &[(&str, &str)]| pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let cluster = KindCluster {
            controller_manager_args: pairs(&[
                ("controllers", "horizontal-pod-autoscaler-controller,*"),
                ("horizontal-pod-autoscaler-tolerance", "0.2"),
            ]),
            scheduler_args: pairs(&[("bind-address", "0.0.0.0"), ("secure-port", "10259"), ("v", "3")]),
            ..KindCluster::single("lab", &NodeSize::default())
        };
        let (kubernetes, kubeconfig, pace) = Default::default();
        let options =
            Options { cluster, stock, metrics: true, real: false, retain: false, kubernetes, kubeconfig, pace };
        let mut warnings = Vec::new();
        let extra = sort(&options, &mut |progress| {
            if let Progress::Warning(warning) = progress {
                warnings.push(warning.to_owned());
            }
        });
        (extra, warnings)
    }

    #[test]
    fn plimsoll_gets_the_flags_of_what_it_replaces_and_stays_the_only_hpa_controller() {
        let (ExtraArgs { by_program, metrics_port }, warnings) = sorted(false);
        assert_eq!(by_program[PLIMSOLL], ["--v=3", "--horizontal-pod-autoscaler-tolerance=0.2"]);
        assert_eq!(by_program[CONTROLLER_MANAGER][0], "--controllers=*,-horizontalpodautoscaling");
        assert_eq!((metrics_port, warnings.len()), (Some(10259), 2));
    }

    #[test]
    fn beside_kube_scheduler_it_gets_none_of_the_schedulers() {
        let (ExtraArgs { by_program, metrics_port }, warnings) = sorted(true);
        assert_eq!(by_program[PLIMSOLL], ["--horizontal-pod-autoscaler-tolerance=0.2"]);
        assert_eq!(by_program[CONTROLLER_MANAGER][0], "--controllers=horizontal-pod-autoscaler-controller,*");
        assert_eq!((by_program["kube-scheduler"].len(), metrics_port, warnings.len()), (3, None, 0));
    }
}
