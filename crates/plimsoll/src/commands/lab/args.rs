//! The subcommands and flags of `plimsoll lab`. Their doc comments are the text of `--help`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, ValueEnum, ValueHint};
use plimsoll_lab::Devices;
use plimsoll_manifest::{NodeSize, kind_and_name};
use plimsoll_model::{Quantity, Str, Taint};

use crate::flags::duration;

const MIN_SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start a cluster, and return once it is ready
    #[command(after_help = "Examples:
  plimsoll lab up --nodes 6 --zones 3
  plimsoll lab up --config examples/three-nodes/kind.yaml
  plimsoll lab up --name old --kubernetes 1.29 --kubeconfig ~/.kube/config
  sudo plimsoll lab up --real --node-size cpu=1,memory=2Gi")]
    Up(UpArgs),
    /// Stop a lab, and delete all that it made
    Down(LabArgs),
    /// Show the labs and their state
    #[command(alias = "ls")]
    List {
        /// Output format
        #[arg(short, long, value_enum, default_value_t)]
        output: crate::flags::Format,
    },
    /// Add workers to a running lab
    AddNode(AddNodeArgs),
    /// Destroy a node and its pods, without draining it
    RemoveNode(NodeArgs),
    /// Cut a node's power
    FailNode(NodeArgs),
    /// Start a failed node again
    RecoverNode(NodeArgs),
    /// Set a workload's total usage on virtual nodes, which its ready pods share
    Load(LoadArgs),
    /// Give every real node an image
    LoadImage {
        /// An archive from `docker save` or in the OCI layout; with --tag, a static program
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// Wrap the program as an image of this name
        #[arg(long, value_name = "NAME:TAG")]
        tag: Option<String>,
        #[command(flatten)]
        lab: LabArgs,
    },
    /// Run a command in the lab's network, with KUBECONFIG set
    Exec {
        #[command(flatten)]
        lab: LabArgs,
        #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },
    /// Print the logs of a lab's programs
    Logs {
        /// Such as kube-apiserver, or a real node's name [default: the end of each]
        component: Option<String>,
        /// How many lines from the end [default: all for one component, 20 for each of several]
        #[arg(long, value_name = "LINES")]
        tail: Option<usize>,
        /// Keep printing what is added
        #[arg(short, long, requires = "component")]
        follow: bool,
        #[command(flatten)]
        lab: LabArgs,
    },
    /// Stop a program of the control plane and start it again
    Restart {
        /// Such as kube-apiserver
        component: String,
        #[command(flatten)]
        lab: LabArgs,
    },
    #[command(name = plimsoll_lab::INTERNAL_COMMAND, hide = true)]
    Internal { role: String, folder: PathBuf },
}

#[derive(Args)]
pub(crate) struct LabArgs {
    /// The lab [default: the only one, or the one named lab]
    #[arg(long)]
    pub(crate) name: Option<String>,
}

#[derive(Args)]
#[command(args_override_self = true)]
pub(crate) struct UpArgs {
    /// A kind config, or - for standard input [default: one node]
    #[arg(long, value_name = "KIND.yaml", value_hint = ValueHint::FilePath)]
    pub(crate) config: Option<PathBuf>,
    /// So many untainted nodes, in place of a config [default with --zones: one in each]
    #[arg(long, value_name = "COUNT", conflicts_with = "config", value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) nodes: Option<u16>,
    /// Spread them over so many zones, named zone-a and so on
    #[arg(long, value_name = "COUNT", conflicts_with = "config", value_parser = clap::value_parser!(u8).range(1..=26))]
    pub(crate) zones: Option<u8>,
    /// The lab's name, which starts its nodes' names [default: as kind names the config's cluster, or lab]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// Also add the lab to this kubeconfig, until it is brought down
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The version, such as 1.29 or 1.34.3 [default: the one installed, or 1.34.3]
    #[arg(long, value_name = "VERSION")]
    pub(crate) kubernetes: Option<String>,
    /// Real kubelets and containers, instead of virtual nodes. Needs Linux and root
    #[arg(long)]
    pub(crate) real: bool,
    /// Kubernetes' own scheduler and HPA controller
    #[arg(long)]
    pub(crate) stock: bool,
    /// No metrics API
    #[arg(long)]
    pub(crate) no_metrics: bool,
    /// Run the rebalancer
    #[arg(long, conflicts_with = "no_metrics")]
    pub(crate) rebalance: bool,
    /// If the lab does not come up, keep its logs
    #[arg(long)]
    pub(crate) retain: bool,
    /// The size of each node [default: cpu=4,memory=16Gi]
    #[arg(long, value_name = "RESOURCES")]
    pub(crate) node_size: Option<NodeSize>,
    /// Virtual nodes: from a pod's binding to its being Ready [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "real")]
    pub(crate) startup_delay: Option<Duration>,
    /// Virtual nodes: between samples of usage [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = sample_interval, conflicts_with = "real")]
    pub(crate) sample_interval: Option<Duration>,
}

#[derive(Args)]
pub(crate) struct AddNodeArgs {
    #[command(flatten)]
    pub(crate) lab: LabArgs,
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) count: u32,
    #[arg(long, default_value = "4", value_parser = amount)]
    pub(crate) cpu: Quantity,
    #[arg(long, default_value = "16Gi", value_parser = amount)]
    pub(crate) memory: Quantity,
    /// Another resource, such as pods=20 or nvidia.com/gpu=1
    #[arg(long, value_name = "NAME=AMOUNT", value_delimiter = ',')]
    pub(crate) resource: Vec<String>,
    #[arg(long, value_name = "KEY=VALUE", value_parser = label, value_delimiter = ',')]
    pub(crate) label: Vec<(Str, Str)>,
    #[arg(long, value_name = "KEY=VALUE:EFFECT", value_delimiter = ',')]
    pub(crate) taint: Vec<Taint>,
    /// Devices for a virtual node, such as gpu.example.com=4,model=a100,memory=80Gi
    ///
    /// The driver's name is also that of their DeviceClass. An amount such as 80Gi is a capacity, and any other value an attribute.
    #[arg(long, value_name = "DRIVER=COUNT[,NAME=VALUE]")]
    pub(crate) devices: Vec<Devices>,
    /// A Windows node is virtual, and labelled as Server 2022 unless --label gives its build
    #[arg(long, value_enum, default_value_t)]
    pub(crate) os: Os,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Os {
    #[default]
    Linux,
    Windows,
}

#[derive(Args)]
pub(crate) struct NodeArgs {
    pub(crate) node: String,
    #[command(flatten)]
    pub(crate) lab: LabArgs,
}

#[derive(Args)]
#[command(group(clap::ArgGroup::new("usage").required(true).multiple(true)))]
pub(crate) struct LoadArgs {
    /// A workload or a pod, such as deployment/web
    #[arg(value_name = "KIND/NAME", value_parser = kind_and_name)]
    pub(crate) target: (Str, Str),
    /// Cores, such as 2 or 500m
    #[arg(long, group = "usage", value_parser = amount)]
    pub(crate) cpu: Option<Quantity>,
    /// Such as 1Gi
    #[arg(long, group = "usage", value_parser = amount)]
    pub(crate) memory: Option<Quantity>,
    #[arg(short, long, default_value = "default")]
    pub(crate) namespace: Str,
    #[command(flatten)]
    pub(crate) lab: LabArgs,
}

fn amount(text: &str) -> Result<Quantity> {
    let not_negative = text.parse().ok().filter(|amount| *amount >= Quantity::ZERO);
    not_negative.context("write a quantity, such as 4, 500m or 16Gi")
}

fn label(text: &str) -> Result<(Str, Str)> {
    let (key, value) = text.split_once('=').context("write KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

fn sample_interval(text: &str) -> Result<Duration> {
    let interval = duration(text)?;
    ensure!(interval >= MIN_SAMPLE_INTERVAL, "the shortest interval is {MIN_SAMPLE_INTERVAL:?}");
    Ok(interval)
}
