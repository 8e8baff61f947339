use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum, ValueHint};
pub(crate) use plimsoll_manifest::kind_and_name;
use plimsoll_manifest::{NodeGroup, NodeSize};
use plimsoll_model::{NodeChoice, Str};

use crate::snapshot::{SnapshotArgs, SourceArgs};

const EXIT_STATUS: &str = "Exit status: 0 if all is well, 1 if a pod cannot run, a change sticks or an autoscaler cannot scale, 2 on bad input.";

/// Decides where Kubernetes pods run, as kube-scheduler does, and says why.
#[derive(Parser)]
#[command(name = "plimsoll", version, after_help = EXIT_STATUS)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show where every pod would land, which would stay Pending, and how a rollout or a drain would end
    #[command(after_help = format!("Examples:
  plimsoll plan -f examples/three-nodes
  helm template ./chart | plimsoll plan -f - --add-nodes 3:cpu=4,memory=16Gi
  kubectl get nodes,pods -A -o json | plimsoll plan -f - -f app.yaml
  plimsoll plan --live -f app.yaml
  plimsoll plan --live --drain pool=old --add-nodes 3:cpu=8,memory=32Gi

{EXIT_STATUS}"))]
    Plan(PlanArgs),
    /// Show why one pod fits or does not, node by node, and what would fix it; or how an autoscaler gets its size
    #[command(after_help = format!("Examples:
  plimsoll explain deployment/web -f examples/three-nodes
  plimsoll explain pod/db-0 -n shop -f cluster.json
  plimsoll explain pod/db-0 --live
  plimsoll explain hpa/web --live

{EXIT_STATUS}"))]
    Explain(ExplainArgs),
    /// Try every next rollout, drain and zone loss, and report what would go wrong, with a fix
    #[command(after_help = "Examples:
  plimsoll check --live
  plimsoll check -f cluster.json -f app.yaml --only rollout,drain

Exit status: 0 with no finding, 1 with one, 2 on bad input.")]
    Check(crate::check::CheckArgs),
    /// Show how many more replicas of a workload fit, or how few nodes hold everything
    #[command(after_help = "Examples:
  plimsoll capacity deployment/web --live
  plimsoll capacity --fewest-nodes -f dump.json

Exit status: 0 if there is room, 1 if not, 2 on bad input.")]
    Capacity(crate::capacity::CapacityArgs),
    /// Play days of load and rollouts in seconds, to compare schedulers and autoscalers
    #[command(after_help = "Examples:
  plimsoll simulate -f examples/simulate --compare
  plimsoll simulate -f cluster.json -f scenario.yaml --scheduler plimsoll --log pods.csv

Exit status: 0 if every pod runs at the end, 1 if one is Pending or refused then, 2 on bad input.")]
    Simulate(crate::simulate::SimulateArgs),
    /// Schedule pods on a live cluster, beside kube-scheduler or in its place
    #[command(after_help = "Examples:
  plimsoll run --shadow --listen 127.0.0.1:10260
  plimsoll run
  plimsoll run --replace-kube-scheduler --kubeconfig /etc/kubernetes/scheduler.conf")]
    Run(Box<crate::run::RunArgs>),
    /// Run Plimsoll in a cluster, or upgrade it there; existing workloads are not affected
    #[command(after_help = "Examples:
  plimsoll install --image example.com/plimsoll:1.0
  plimsoll install --only scheduler --dry-run
  plimsoll install --crds-only")]
    Install(crate::install::InstallArgs),
    /// Remove what `install` put in a cluster
    Uninstall(crate::install::UninstallArgs),
    /// Save what planning needs from a cluster, without Secrets, environment values or commands
    #[command(after_help = "Examples:
  plimsoll snapshot -o cluster.json
  plimsoll plan -f cluster.json -f app.yaml")]
    Snapshot(SnapshotArgs),
    /// Run a local cluster with several nodes, without Docker
    #[cfg(unix)]
    #[command(subcommand)]
    Lab(crate::lab::Command),
    /// Join a Windows Server to a cluster, or find out why its pods fail
    #[command(subcommand)]
    Windows(crate::windows::Command),
    /// Write a project to start from
    #[command(subcommand)]
    New(crate::new::Command),
    /// Print a shell completion script
    #[command(alias = "completions")]
    Completion { shell: clap_complete::Shell },
}

#[derive(Args)]
pub(crate) struct PlanArgs {
    #[command(flatten)]
    pub(crate) input: InputArgs,
    /// Evict the pods of these nodes, as `kubectl drain --ignore-daemonsets` does
    #[arg(long, value_name = "NODE|LABEL=VALUE")]
    pub(crate) drain: Vec<NodeChoice>,
    /// Let a drain delete pods that have no controller
    #[arg(long, requires = "drain")]
    pub(crate) force: bool,
    /// Let a drain evict pods that have emptyDir volumes
    #[arg(long, requires = "drain")]
    pub(crate) delete_emptydir_data: bool,
    /// Take these nodes away at once, such as topology.kubernetes.io/zone=a
    #[arg(long, value_name = "NODE|LABEL=VALUE")]
    pub(crate) fail: Vec<NodeChoice>,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    pub(crate) output: ReportFormat,
}

#[derive(Args)]
pub(crate) struct ExplainArgs {
    /// A pod, a workload or an autoscaler, such as pod/db-0, deployment/web or hpa/web
    #[arg(value_name = "KIND/NAME", value_parser = kind_and_name)]
    pub(crate) target: (Str, Str),
    #[command(flatten)]
    pub(crate) input: InputArgs,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    pub(crate) output: Format,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// A summary that fits a screen
    #[default]
    Table,
    /// Every pod and every node
    Wide,
    /// For programs
    Json,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum ReportFormat {
    /// A summary that fits a screen
    #[default]
    Table,
    /// Everything, however long
    Wide,
    /// For programs
    Json,
    /// One page that needs nothing else, with every node and pod
    Html,
}

#[derive(Args)]
#[command(group(ArgGroup::new("cluster").args(["kubeconfig", "context"]).multiple(true).requires("live")))]
pub(crate) struct InputArgs {
    /// Manifests, cluster dumps or a kind config: a file, a directory, or - for standard input. A later object replaces an earlier one of the same name
    #[arg(short = 'f', long = "filename", value_name = "FILE", value_hint = ValueHint::AnyPath)]
    #[arg(required_unless_present = "live")]
    pub(crate) files: Vec<PathBuf>,
    /// Read the directories inside directories too
    #[arg(short = 'R', long)]
    pub(crate) recursive: bool,
    /// Start from the current cluster, which is only read; -f goes on top
    #[arg(long)]
    pub(crate) live: bool,
    #[command(flatten)]
    pub(crate) source: SourceArgs,
    /// The namespace of objects that name none, and of the object to explain [default with --live: the context's]
    #[arg(short, long)]
    pub(crate) namespace: Option<Str>,
    /// Made-up nodes, such as 3:cpu=4,memory=16Gi
    ///
    /// Settings, between commas: cpu, memory, ephemeral-storage, pods and extended resources such as nvidia.com/gpu=1;
    /// label=KEY=VALUE; taint=KEY=VALUE:EFFECT; zones=A+B+C; os=windows; arch=arm64; name=PREFIX.
    /// The default size is cpu=4,memory=16Gi,ephemeral-storage=100Gi,pods=110.
    #[arg(long, value_name = "COUNT:SETTINGS")]
    pub(crate) add_nodes: Vec<NodeGroup>,
    /// The size of the nodes in a kind config [default: cpu=4,memory=16Gi]
    #[arg(long, value_name = "RESOURCES")]
    pub(crate) node_size: Option<NodeSize>,
    /// A KubeSchedulerConfiguration whose profiles to use
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) config: Option<PathBuf>,
    /// Treat every unbound pod as naming this scheduler
    #[arg(long, value_name = "NAME")]
    pub(crate) scheduler: Option<Str>,
    /// The time at which the plan happens and usage must be fresh, in RFC 3339 [default: that of the input]
    #[arg(long, value_name = "TIME")]
    pub(crate) now: Option<jiff::Timestamp>,
}

/// As Go writes it, up to a day.
pub(crate) fn duration(text: &str) -> Result<std::time::Duration, &'static str> {
    plimsoll_manifest::go_duration(text).ok_or("write a duration of under a day, such as 500ms, 10s or 1m30s")
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    let is_plain = text.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_plain && (1..=63).contains(&text.len()) && text.trim_matches('-') == text
}
