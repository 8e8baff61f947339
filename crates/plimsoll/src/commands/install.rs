//! `plimsoll install` and `plimsoll uninstall`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use plimsoll_install::objects::{self, DEFAULT_NAMESPACE, Installation};
use plimsoll_install::{Overrides, Progress, Request, Target};
use plimsoll_manifest::{Diagnostic, read_documents};
use plimsoll_model::Part;
use serde_json::{Value, json};

use super::run::part_parser;
use crate::flags::{SourceArgs, duration, is_dns_label};
use crate::render;
use crate::stop::Stop;

#[derive(Args)]
pub(crate) struct InstallArgs {
    /// Print the objects as YAML, and contact no cluster
    #[arg(long)]
    dry_run: bool,
    /// Show what would change in the cluster, and change nothing; exit 1 if anything would
    #[arg(long, conflicts_with = "dry_run")]
    diff: bool,
    /// Install only the CRDs, for `plimsoll run` from outside the cluster
    #[arg(long, conflicts_with_all = ["namespace", "diff", "reset_values", "SettingsArgs"])]
    crds_only: bool,
    /// Where the replicas run; it is created if it is missing [default: where they do, or plimsoll-system]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,
    /// Forget the settings that the installation was given before
    #[arg(long)]
    reset_values: bool,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Settings, of which a flag wins over --set, and that over a file")]
struct SettingsArgs {
    /// A file of the chart's values, such as resources, tolerations and extraArgs; repeat it for more
    #[arg(short = 'f', long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    values: Vec<PathBuf>,
    /// One of the chart's values, in YAML, such as resources.limits.memory=1Gi; null removes one
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The image to run, which `cargo xtask image` builds [default: plimsoll:VERSION]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// The parts to run [default: scheduler, autoscaler, and metrics where it is seen that no other server has that API]
    #[arg(long, value_parser = part_parser(), value_delimiter = ',', value_name = "PARTS")]
    only: Vec<Part>,
    /// Run HorizontalPodAutoscalers too; switch Kubernetes' own controller off first
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    manage_hpa: Option<bool>,
    /// Run the sizer, for every VerticalPodAutoscaler; switch the stock recommender and updater off first
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    manage_vpa: Option<bool>,
    /// Run the rebalancer, which evicts pods to move them to better nodes
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    rebalance: Option<bool>,
    /// Do not verify kubelets' certificates
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    kubelet_insecure_tls: Option<bool>,
    /// The size of each Deployment [default: 2]
    #[arg(long, value_name = "COUNT")]
    replicas: Option<u32>,
    /// The pods' port, which the control plane must be able to reach [default: 10250]
    #[arg(long)]
    port: Option<u16>,
    /// A KubeSchedulerConfiguration, whose profiles to serve
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    scheduler_config: Option<PathBuf>,
}

impl SettingsArgs {
    fn overrides(&self) -> Result<Overrides, Stop> {
        let mut given = Overrides::default();
        for path in &self.values {
            for document in read_documents(path)? {
                given.merge(document).with_context(|| format!("cannot use {}", path.display()))?;
            }
        }
        for assignment in &self.set {
            given.set(assignment).with_context(|| format!("cannot use --set {assignment}"))?;
        }
        let only: Vec<&str> = self.only.iter().map(|part| part.name()).collect();
        let flags = [
            ("image", json!(self.image)),
            ("only", if only.is_empty() { Value::Null } else { json!(only) }),
            ("manageHpa", json!(self.manage_hpa)),
            ("manageVpa", json!(self.manage_vpa)),
            ("rebalance", json!(self.rebalance)),
            ("kubeletInsecureTls", json!(self.kubelet_insecure_tls)),
            ("replicas", json!(self.replicas)),
            ("port", json!(self.port)),
            ("schedulerConfig", json!(self.scheduler_config.as_deref().map(read_scheduler_config).transpose()?)),
        ];
        given.merge(flags.into_iter().filter(|(_, value)| !value.is_null()).collect())?;
        Ok(given)
    }
}

fn read_scheduler_config(path: &Path) -> Result<Value, Stop> {
    let config = read_documents(path)?.into_iter().find(|document| document["kind"] == "KubeSchedulerConfiguration");
    Ok(config.with_context(|| format!("{} has no KubeSchedulerConfiguration", path.display()))?)
}

#[derive(Args)]
pub(crate) struct UninstallArgs {
    /// Also delete the histories of load and of sizes, and the CRDs with all their objects
    #[arg(long)]
    purge: bool,
    /// [default: the one that Plimsoll is installed in]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Args)]
struct TargetArgs {
    /// How long to wait for the cluster in all
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "5m")]
    timeout: Duration,
    #[command(flatten)]
    source: SourceArgs,
}

impl TargetArgs {
    fn target(&self) -> Target<'static> {
        Target { source: self.source.source(), timeout: self.timeout, report: &report }
    }
}

fn report(progress: Progress<'_>) {
    match progress {
        // A closed pipe must not stop the work halfway.
        Progress::Done(line) => {
            _ = writeln!(io::stdout(), "{line}");
        }
        Progress::Note(words) => render::diagnostics(&[Diagnostic::note(words)]),
        Progress::Warning(words) => render::diagnostics(&[Diagnostic::warning(words)]),
    }
}

fn namespace(text: &str) -> Result<String> {
    ensure!(is_dns_label(text), "write up to 63 lower-case letters, digits and inner dashes");
    Ok(text.into())
}

/// Returns false if `--diff` has found something that would change.
pub(crate) fn install(args: &InstallArgs) -> Result<bool, Stop> {
    let given = args.settings.overrides()?;
    let request = Request { namespace: args.namespace.clone(), given, resets_values: args.reset_values };
    let target = args.target.target();
    if args.dry_run {
        print_objects(&request, args.crds_only)?;
    } else if args.diff {
        let diff = plimsoll_install::diff(&target, &request)?;
        super::print(|out| diff.lines().try_for_each(|line| writeln!(out, "{}", render::plain(line))))?;
        return Ok(diff.is_empty());
    } else if args.crds_only {
        plimsoll_install::install_crds(&target)?;
    } else {
        plimsoll_install::install(&target, &request)?;
    }
    Ok(true)
}

fn print_objects(request: &Request, crds_only: bool) -> Result<(), Stop> {
    let mut all = objects::crds();
    if !crds_only {
        let namespace = request.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let installation = Installation::unseen(namespace, &request.given)?;
        all.push(objects::namespace(namespace));
        all.extend(installation.objects());
        report(Progress::Note(if installation.parts().metrics {
            "applying this replaces any metrics-server; to keep one, leave `metrics` out of --only"
        } else {
            "the metrics part is left out, as it would replace any metrics-server; to have it, name it in --only"
        }));
    }
    let yaml = objects::to_yaml(&all)?;
    super::print(|out| out.write_all(yaml.as_bytes()))
}

pub(crate) fn uninstall(args: &UninstallArgs) -> Result<(), Stop> {
    Ok(plimsoll_install::uninstall(&args.target.target(), args.namespace.as_deref(), args.purge)?)
}
