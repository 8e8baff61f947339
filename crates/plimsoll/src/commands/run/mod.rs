//! `plimsoll run`: its flags, and how they combine with a KubeSchedulerConfiguration.

mod autoscaler;
mod kube_scheduler;
mod metrics_server;
mod sizer;
mod values;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::{Args, ValueHint};
use plimsoll_client::{Election, Source};
use plimsoll_live::{SchedulerSettings, ServerSettings, Settings};
use plimsoll_manifest::{Input, Options};
use plimsoll_model::{
    CRANE_SCHEDULER, DEFAULT_SCHEDULER, OWN_SCHEDULER, Part, Parts, Release, SchedulerConfiguration, Str,
};
use plimsoll_scheduler::{Profiles, Registry};

use self::autoscaler::AutoscalerArgs;
use self::kube_scheduler::KubeSchedulerArgs;
use self::metrics_server::MetricsArgs;
use self::sizer::SizerArgs;
use self::values::address;
pub(crate) use self::values::part_parser;
use super::prometheus::PrometheusArgs;
use crate::flags::duration;
use crate::render;
use crate::stop::Stop;

#[derive(Args)]
pub(crate) struct RunArgs {
    /// Serve default-scheduler too, with kube-scheduler's Lease and port
    #[arg(long)]
    replace_kube_scheduler: bool,
    /// Serve every built-in profile. It is for a lab, where no Crane-scheduler competes for its pods
    #[arg(long, hide = true, conflicts_with = "config")]
    all_profiles: bool,
    /// Write nothing, and judge each placement that another scheduler makes
    #[arg(long)]
    shadow: bool,
    /// The parts to run [default: all but the rebalancer, or the scheduler with --shadow or --replace-kube-scheduler]
    #[arg(long, value_parser = part_parser(), value_delimiter = ',', value_name = "PARTS")]
    only: Vec<Part>,
    /// Run the rebalancer too, which evicts pods to move them to better nodes
    #[arg(long)]
    rebalance: bool,
    /// Have the rebalancer move nothing, and say in events and in the log what it would move
    #[arg(long)]
    rebalance_dry_run: bool,
    /// A KubeSchedulerConfiguration, whose profiles to serve [default: the profile plimsoll]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    /// Decide as this release of Kubernetes does, such as 1.36 [default: the API server's, through its upgrades]
    #[arg(long, value_name = "RELEASE")]
    kubernetes: Option<Release>,
    /// Serve health, /metrics and the metrics API over TLS here, such as 127.0.0.1:10259; port 0 picks one
    #[arg(long, value_name = "ADDRESS", value_parser = address, conflicts_with_all = ["bind_address", "secure_port"])]
    listen: Option<SocketAddr>,
    /// Keep serving for this long after SIGTERM, until the pod is out of its Service
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "0s")]
    shutdown_delay: Duration,
    /// Serve and rotate the certificate in the Secret plimsoll-tls, and have the API server trust it, as `install` sets up
    #[arg(long, requires = "listen", conflicts_with_all = ["tls_cert_file", "shadow"])]
    manage_certificate: bool,
    /// The Service that this certificate is for. Its Secret has the same name, with -tls
    #[arg(long, hide = true, requires = "manage_certificate", default_value = plimsoll_model::installed::NAME)]
    certificate_service: String,
    /// [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
    /// From 3 up, each bind is logged
    #[arg(short, long = "v", value_name = "LEVEL", default_value_t = 0)]
    verbosity: u8,
    #[command(flatten)]
    prometheus: PrometheusArgs,
    #[command(flatten)]
    kube_scheduler: KubeSchedulerArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
    #[command(flatten)]
    autoscaler: AutoscalerArgs,
    #[command(flatten)]
    sizer: SizerArgs,
}

pub(crate) fn run(args: &RunArgs, plugins: &Registry) -> Result<(), Stop> {
    let mut input = Input::default();
    if let Some(path) = &args.config {
        let options = Options { known_plugins: plugins.names().collect(), ..Options::default() };
        input.read_config(path, &options);
        input.read_policies(&options);
        render::diagnostics(&input.diagnostics);
    }
    if input.has_errors() {
        return Err(Stop::BadInput);
    }
    let mut settings = settings(args, input.config.map(|(config, _)| config), plugins)?;
    super::input::warn_of_profiles(&settings.scheduler.profiles);
    settings.scheduler.profiles = settings.scheduler.profiles.with_policy(input.policy.as_ref());
    render::diagnostics(&args.kube_scheduler.warnings());
    crate::log::to_stderr(args.verbosity);
    Ok(plimsoll_live::run(settings)?)
}

/// Combines the flags with a configuration file. A flag wins over the file.
fn settings(args: &RunArgs, config: Option<SchedulerConfiguration>, plugins: &Registry) -> anyhow::Result<Settings> {
    let parts = chosen_parts(args)?;
    let served = served_profiles(args, config.as_ref());
    let config = config.unwrap_or_default();
    let profiles = Profiles::with_registry(&config, plugins)?;

    // Whoever serves a profile must exclude all others who do, and nobody else.
    let default_lease = if served.contains(&DEFAULT_SCHEDULER.into()) { "kube-scheduler" } else { &served[0] };
    let election = Election::new(&args.kube_scheduler.leader_election(&config.leader_election), default_lease)?;
    let kubeconfig = args.kubeconfig.clone().or(config.client_connection.kubeconfig.as_deref().map(PathBuf::from));
    let source = Source { kubeconfig, context: args.context.clone() };
    let server = server_settings(args, &source);
    Ok(Settings {
        source,
        parts,
        release: args.kubernetes,
        shadow: args.shadow,
        rate_limit: args.kube_scheduler.rate_limit(&config.client_connection),
        election,
        prometheus: args.prometheus.client()?,
        scheduler: SchedulerSettings {
            profiles,
            served,
            percentage_of_nodes_to_score: config.percentage_of_nodes_to_score,
            timeouts: config.timeouts,
        },
        metrics: args.metrics.settings(server.is_some()),
        autoscaler: args.autoscaler.settings(),
        sizer: args.sizer.settings(),
        rebalance_dry_run: args.rebalance_dry_run,
        server,
    })
}

fn chosen_parts(args: &RunArgs) -> anyhow::Result<Parts> {
    let mut parts = if !args.only.is_empty() {
        args.only.iter().copied().collect()
    } else if args.shadow || args.replace_kube_scheduler {
        Parts::from_iter([Part::Scheduler])
    } else {
        Parts { rebalancer: false, ..Parts::ALL }
    };
    parts.rebalancer |= args.rebalance;
    ensure!(parts.sizer || !args.sizer.manage_vpa, "--manage-vpa needs the sizer; name it in --only");
    ensure!(parts.rebalancer || !args.rebalance_dry_run, "--rebalance-dry-run needs the rebalancer; add --rebalance");
    ensure!(parts.scheduler || !args.replace_kube_scheduler, "--replace-kube-scheduler needs `scheduler` in --only");
    ensure!(parts.autoscaler || !args.autoscaler.manage_hpa, "--manage-hpa needs the autoscaler; name it in --only");
    Ok(parts)
}

/// Returns the names of the profiles whose pods are scheduled. There is at least one.
fn served_profiles(args: &RunArgs, config: Option<&SchedulerConfiguration>) -> Vec<Str> {
    let mut served: Vec<Str> = match config {
        Some(config) if config.profiles.is_empty() => vec![DEFAULT_SCHEDULER.into()],
        Some(config) => config.profiles.iter().map(|profile| profile.scheduler_name.clone()).collect(),
        None if args.all_profiles => [OWN_SCHEDULER, DEFAULT_SCHEDULER, CRANE_SCHEDULER].map(Str::from).into(),
        None => vec![OWN_SCHEDULER.into()],
    };
    if args.replace_kube_scheduler && !served.contains(&DEFAULT_SCHEDULER.into()) {
        served.push(DEFAULT_SCHEDULER.into());
    }
    served
}

/// Returns `None` if the process is to have no port.
fn server_settings(args: &RunArgs, source: &Source) -> Option<ServerSettings> {
    let flags = &args.kube_scheduler;
    let address = args.listen.or(flags.address(args.replace_kube_scheduler))?;
    Some(ServerSettings {
        address,
        shutdown_delay: args.shutdown_delay,
        certificate: flags.certificate(),
        certificate_service: args.manage_certificate.then(|| args.certificate_service.clone()),
        auth_source: flags.auth_source().unwrap_or_else(|| source.clone()),
        guards_metrics: flags.guards_metrics(address, args.replace_kube_scheduler),
        client_ca: flags.client_ca_file.clone(),
    })
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use plimsoll_live::RateLimit;
    use plimsoll_model::LeaderElection;

    use super::*;
    use crate::commands::{Cli, Command};

    /// Returns the settings for these flags, and for a configuration with these fields if there are any.
    fn resolved(flags: &str, config: Option<&str>) -> anyhow::Result<Settings> {
        let Command::Run(args) = Cli::parse_from(format!("plimsoll run {flags}").split_whitespace()).command else {
            panic!()
        };
        let head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";
        let parse = |text| Input::parse("config", &format!("{head}{text}"), &Options::default()).config.unwrap().0;
        settings(&args, config.map(parse), &Registry::new())
    }

    fn lease(name: &str) -> Option<Election> {
        Election::new(&LeaderElection::default(), name).unwrap()
    }

    #[test]
    fn by_default_it_is_a_second_scheduler_with_a_lease_of_its_own() {
        let settings = resolved("", None).unwrap();
        assert_eq!(settings.scheduler.served, ["plimsoll"]);
        assert_eq!(settings.election, lease("plimsoll"));
        assert!(settings.server.is_none() && settings.rate_limit.is_none());
        assert_eq!(resolved("", Some("profiles: [{schedulerName: batch}]")).unwrap().election, lease("batch"));
    }

    #[test]
    fn the_flags_of_kubeadm_make_it_kube_scheduler() {
        let flags = "--replace-kube-scheduler --authentication-kubeconfig=/s.conf --authorization-kubeconfig=/s.conf \
                     --bind-address=127.0.0.1 --kubeconfig=/s.conf --leader-elect=true --v=2";
        let settings = resolved(flags, None).unwrap();
        assert_eq!(settings.scheduler.served, ["plimsoll", "default-scheduler"]);
        assert_eq!(settings.election, lease("kube-scheduler"));
        let server = settings.server.unwrap();
        assert_eq!(server.address.to_string(), "127.0.0.1:10259");
        assert!(server.guards_metrics);

        let with_all = resolved("--replace-kube-scheduler --all-profiles", None).unwrap();
        assert_eq!(with_all.scheduler.served, ["plimsoll", "default-scheduler", "crane-scheduler"]);
    }

    #[test]
    fn metrics_are_open_only_on_loopback_or_by_request() {
        let is_guarded = |flags| resolved(flags, None).unwrap().server.unwrap().guards_metrics;
        assert!(is_guarded("--listen :10250") && is_guarded("--listen 10.0.0.1:10250"));
        assert!(!is_guarded("--listen [::1]:10250") && !is_guarded("--listen localhost:10250"));
        assert!(!is_guarded("--listen :10250 --authorization-always-allow-paths /metrics"));
    }

    #[test]
    fn a_file_is_obeyed_and_a_flag_wins_over_it() {
        let file = Some(
            "clientConnection: {kubeconfig: /a, qps: 50, burst: 7}\nleaderElection: {leaderElect: false, renewDeadline: 1m0s}",
        );
        let settings = resolved("", file).unwrap();
        assert_eq!(settings.source.kubeconfig, Some("/a".into()));
        assert_eq!(settings.election, None);
        assert_eq!(settings.rate_limit, Some(RateLimit { interval: Duration::from_millis(20), burst: 7 }));
        let error = resolved("--leader-elect", file).err().unwrap().to_string();
        assert!(error.contains("2s, 60s and 15s"), "{error}");
    }

    #[test]
    fn a_stand_in_for_kube_scheduler_is_nothing_else_unless_told() {
        let parts = |flags| resolved(flags, None).unwrap().parts.to_string();
        assert_eq!(parts(""), "scheduler,metrics,autoscaler,sizer");
        assert_eq!(parts("--shadow"), "scheduler");
        assert_eq!(parts("--replace-kube-scheduler"), "scheduler");
        assert_eq!(parts("--replace-kube-scheduler --only scheduler,metrics"), "scheduler,metrics");
        assert_eq!(parts("--only metrics"), "metrics");
        assert!(resolved("--replace-kube-scheduler --only metrics", None).is_err());
        assert!(resolved("--only metrics --manage-hpa", None).is_err());
    }

    #[test]
    fn the_port_is_the_nodes_own_unless_one_is_given() {
        for (flags, port, uses_status_port) in [
            ("", 10250, true),
            ("--kubelet-port=1", 1, false),
            ("--kubelet-port=1 --kubelet-use-node-status-port", 1, true),
        ] {
            let metrics = resolved(flags, None).unwrap().metrics;
            assert_eq!(metrics.port, port, "{flags}");
            assert_eq!(metrics.uses_status_port, uses_status_port, "{flags}");
        }
    }
}
