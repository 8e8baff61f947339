//! The input of the offline commands: its flags, and how it is read.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueHint};
use plimsoll_cluster::Remark;
use plimsoll_manifest::{Diagnostic, Input, NodeGroup, NodeSize, Options, read_prices};
use plimsoll_model::{Object, Release, ScalingGroup, Str, some_of};
use plimsoll_plan::{Settings, Settled};
use plimsoll_scheduler::{Profiles, Registry};

use super::snapshot::{self, Snapshot};
use crate::flags::SourceArgs;
use crate::progress::{self, Meter};
use crate::render;
use crate::stop::Stop;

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
    /// Let no node autoscaler act, so that the nodes are those of the input
    #[arg(long)]
    pub(crate) fixed_nodes: bool,
    /// The bounds within which Cluster Autoscaler keeps a group that nodes' labels name, such as workers=2:10
    #[arg(long, value_name = "NAME=MIN:MAX", conflicts_with = "fixed_nodes")]
    pub(crate) node_group: Vec<ScalingGroup>,
    /// What an hour of each instance type costs, as CSV [default: an estimate from its size]
    ///
    /// The columns are instance_type and hourly, and if you like region, capacity_type, cpu, memory, gpus and pods.
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) prices: Option<PathBuf>,
    /// Print no notes on stderr, only warnings and errors
    #[arg(long)]
    pub(crate) quiet: bool,
    /// A KubeSchedulerConfiguration whose profiles to use
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) config: Option<PathBuf>,
    /// Decide as this release of Kubernetes does, such as 1.36 [default: the cluster's, if the input shows it]
    #[arg(long, value_name = "RELEASE")]
    pub(crate) kubernetes: Option<Release>,
    /// Treat every unbound pod as naming this scheduler
    #[arg(long, value_name = "NAME")]
    pub(crate) scheduler: Option<Str>,
    /// The time at which the plan happens and usage must be fresh, in RFC 3339 [default: that of the input]
    #[arg(long, value_name = "TIME")]
    pub(crate) now: Option<jiff::Timestamp>,
}

/// The input of a command, read and found free of errors.
pub(crate) struct Loaded {
    /// It is never freed: the process is about to end, and freeing a large one takes a tenth of the run.
    pub(crate) input: ManuallyDrop<Input>,
    pub(crate) settings: Settings,
    /// The namespace that `-n` or the live context names.
    pub(crate) namespace: Option<Str>,
}

impl InputArgs {
    /// Reads the files, on top of the cluster if `--live` is given, and prints what is wrong with them.
    pub(crate) fn load(&self, plugins: &Registry) -> Result<Loaded, Stop> {
        let snapshot = if self.live { Some(snapshot::take(&self.source)?) } else { None };
        self.load_over(snapshot, plugins)
    }

    /// Reads the files, on top of the snapshot if there is one.
    pub(crate) fn load_over(&self, snapshot: Option<Snapshot>, plugins: &Registry) -> Result<Loaded, Stop> {
        render::set_quiet(self.quiet);
        let options = self.options(snapshot.as_ref(), plugins);
        let namespace = (self.namespace.is_some() || snapshot.is_some()).then(|| options.namespace.clone());
        let mut input = ManuallyDrop::new(progress::spin("reading", || match snapshot {
            Some(snapshot) => Input::read_over_cluster(&snapshot.server, &snapshot.text, &self.files, &options),
            None => Input::read(&self.files, &options),
        }));
        self.complete(&mut input, &options);
        render::diagnostics(&input.diagnostics);
        if input.has_errors() {
            return Err(Stop::BadInput);
        }
        let settings = self.settings(&input, plugins)?;
        Ok(Loaded { input, settings, namespace })
    }

    /// How files are read. The snapshot's context gives the namespace, unless `-n` does.
    pub(crate) fn options(&self, snapshot: Option<&Snapshot>, plugins: &Registry) -> Options {
        let context_namespace = snapshot.map(|snapshot| Str::from(snapshot.namespace.as_str()));
        Options {
            namespace: self.namespace.clone().or(context_namespace).unwrap_or(Options::default().namespace),
            recursive: self.recursive,
            node_size: self.node_size.clone().unwrap_or_default(),
            known_plugins: plugins.names().collect(),
        }
    }

    /// How the input is played.
    pub(crate) fn settings(&self, input: &Input, plugins: &Registry) -> Result<Settings, Stop> {
        Ok(Settings {
            profiles: self.profiles(input, plugins)?,
            scheduler: self.scheduler.clone(),
            now: self.now.map(|now| now.as_second()),
            has_fixed_nodes: self.fixed_nodes,
            prices: self.prices.as_deref().map(read_prices).transpose()?.unwrap_or_default().into(),
            forecast: None,
            figures: None,
        })
    }

    /// Adds what the flags say to what the files have said.
    pub(crate) fn complete(&self, input: &mut Input, options: &Options) {
        if let Some(path) = &self.config {
            input.read_config(path, options);
        } else if let Some((_, origin)) = &input.config
            && !input.has_errors()
        {
            let note = Diagnostic::note("planning with the profiles of this KubeSchedulerConfiguration");
            input.diagnostics.push(note.at(origin.clone()));
        }
        input.read_policies(options);
        input.follow_release(self.kubernetes);
        input.add_nodes(&self.add_nodes);
        input.objects.extend(self.node_group.iter().map(|group| Object::ScalingGroup(group.clone().into())));
    }

    fn profiles(&self, input: &Input, plugins: &Registry) -> Result<Profiles, Box<Diagnostic>> {
        let profiles = match &input.config {
            Some((config, origin)) => Profiles::with_registry(config, plugins)
                .map_err(|error| Diagnostic::error(error.to_string()).at(origin.clone()))?,
            None => Profiles::default(),
        };
        warn_of_profiles(&profiles);
        if let Some(name) = &self.scheduler
            && !profiles.names().any(|known| known == name)
        {
            let help = format!("the profiles are {}; --config adds more", some_of(profiles.names(), 10));
            return Err(Diagnostic::error(format!("no profile is named {name}")).help(help).into());
        }
        Ok(profiles.with_release(input.release).with_policy(input.policy.as_ref()).with_load_policies(&input.objects))
    }
}

impl Loaded {
    /// Lets the profiles that place by load go by the usage in the input.
    pub(crate) fn add_usage(&mut self) {
        add_usage(&mut self.settings, &self.input);
    }

    /// Prints the notes and warnings that come with an answer.
    pub(crate) fn report(&self, remarks: &[Remark], diagnostics: &[Diagnostic]) {
        render::diagnostics(&[diagnostics, &render::remarks::diagnostics(remarks, &self.input)].concat());
    }

    /// Places every pod of the input. Like the input, the result is never freed.
    pub(crate) fn settle(&self) -> Result<ManuallyDrop<Settled<'_>>, Stop> {
        let settled =
            Meter::run("placing pods", |progress| plimsoll_plan::settle(&self.input, &self.settings, progress))?;
        Ok(ManuallyDrop::new(settled))
    }
}

/// Gives the settings the forecasts and the figures that the input's usage makes.
pub(crate) fn add_usage(settings: &mut Settings, input: &Input) {
    let (forecast, diagnostics) = plimsoll_plan::forecast(input, settings);
    render::diagnostics(&diagnostics);
    settings.forecast = forecast;
    settings.figures = plimsoll_plan::figures(input, settings);
}

pub(crate) fn warn_of_profiles(profiles: &Profiles) {
    let warnings =
        profiles.warnings().into_iter().map(|warning| Diagnostic::warning(warning.to_string()).help(warning.cure));
    render::diagnostics(&Vec::from_iter(warnings));
}
