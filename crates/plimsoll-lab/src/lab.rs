//! A lab from outside: finding it, telling its state, and removing it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use plimsoll_client::Client;
use plimsoll_manifest::some_of;

use crate::control::{self, Request};
use crate::definition::Definition;
use crate::exec::GUEST;
use crate::folder::Folder;
use crate::kubeconfig::Merged;
use crate::process::Process;
use crate::removal::Removal;
use crate::supervisor::SUPERVISOR;
use crate::{DEFAULT_NAME, Load, Progress, nodes, real, virtual_nodes};

pub struct Lab {
    pub(crate) folder: Folder,
    pub(crate) definition: Definition,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Starting,
    Running,
    /// With what is wrong.
    Broken(String),
}

pub struct Summary {
    pub name: String,
    pub state: State,
    /// `None` if its folder cannot be read.
    pub lab: Option<Lab>,
    /// `None` if its API server does not answer.
    pub n_nodes: Option<usize>,
}

pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// The lab that a command means: the one it names, or the only one, or the one with the default name.
fn find(name: Option<&str>) -> Result<Option<Folder>> {
    if let Some(name) = name {
        return Ok(Some(Folder::named(name)?).filter(Folder::exists));
    }
    let mut all = Folder::all()?;
    if all.len() > 1 {
        let names = some_of(all.iter().map(Folder::name), 10);
        all.retain(|folder| folder.name() == DEFAULT_NAME);
        ensure!(!all.is_empty(), "there are several labs ({names}): say which with --name");
    }
    Ok(all.pop())
}

impl Lab {
    pub fn open(name: Option<&str>) -> Result<Self> {
        let Some(folder) = find(name)? else {
            let named = name.map(|name| format!(" named {name}")).unwrap_or_default();
            bail!("there is no lab{named}: see `plimsoll lab list`, or start one with `plimsoll lab up`");
        };
        Ok(Self { definition: folder.definition()?, folder })
    }

    pub fn list() -> Result<Vec<Summary>> {
        let summarise = async |folder: Folder| {
            let name = folder.name().to_owned();
            let lab = match folder.definition() {
                Ok(definition) => Self { folder, definition },
                Err(error) => {
                    let reason = error.chain().nth(1).map(ToString::to_string).unwrap_or_default();
                    return Summary { name, state: State::Broken(reason), lab: None, n_nodes: None };
                }
            };
            let count = async || nodes::names(&lab.folder.client().await?.with_timeout(Duration::from_secs(3))).await;
            let n_nodes = if lab.check_is_supervised().is_ok() { count().await.ok().map(|it| it.len()) } else { None };
            Summary { name, state: lab.state(), lab: Some(lab), n_nodes }
        };
        block_on(async { Ok(futures_util::future::join_all(Folder::all()?.into_iter().map(summarise)).await) })
    }

    /// Stops a lab, in whatever state, and deletes all that it made. Returns its name, if there was one.
    pub fn down(name: Option<&str>, report: &mut dyn FnMut(Progress<'_>)) -> Result<Option<String>> {
        let Some(folder) = find(name)? else { return Ok(None) };
        // A newer format may record things that this version would leave behind.
        if fs::read(folder.definition_file()).is_ok_and(|text| Definition::newer_format(&text).is_some()) {
            folder.definition()?;
        }
        let Some(removal) = Removal::begin(&folder)? else { return Ok(None) };
        let stopped = removal.stop_all();
        // Only now, as an `up` that was still running could have added them.
        if let Err(error) = leave_kubeconfig(&folder) {
            report(Progress::Warning(&format!("the lab's entries are still in your kubeconfig: {error:#}")));
        }
        // The folder goes last, since it is the only record of the rest.
        stopped.and_then(|()| removal.delete_folder())?;
        Ok(Some(folder.name().into()))
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn is_real(&self) -> bool {
        self.definition.real
    }

    pub fn kubernetes(&self) -> &str {
        &self.definition.programs.kubernetes
    }

    pub fn server(&self) -> String {
        self.definition.server()
    }

    /// The lab's own kubeconfig, for its administrator.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.kubeconfig()
    }

    pub fn kubectl(&self) -> Option<&Path> {
        self.definition.programs.kubectl()
    }

    /// Each port on the host's loopback, with the node's port that it leads to.
    pub fn port_mappings(&self) -> impl Iterator<Item = (u16, u16)> {
        self.definition.port_mappings.iter().map(|mapping| (mapping.host_port, mapping.node_port))
    }

    /// By component, its process id while it runs.
    pub fn components(&self) -> Vec<(String, Option<i32>)> {
        let own = self.folder.processes().into_iter().filter(|(name, _)| !name.starts_with(GUEST));
        own.map(|(name, process)| (name, process.is_running().then_some(process.pid))).collect()
    }

    /// By component, its log file.
    pub fn logs(&self) -> Vec<(String, PathBuf)> {
        let files = fs::read_dir(self.folder.join("logs")).into_iter().flatten().flatten();
        let named = |file: fs::DirEntry| Some((file.file_name().to_str()?.strip_suffix(".log")?.into(), file.path()));
        let mut logs: Vec<_> = files.filter_map(named).collect();
        logs.sort();
        logs
    }

    fn stopped(&self) -> Vec<String> {
        let mut stopped: Vec<_> = self.components().into_iter().filter(|it| it.1.is_none()).map(|it| it.0).collect();
        // The others stop with it.
        if stopped.iter().any(|name| name == SUPERVISOR) {
            stopped = vec![SUPERVISOR.into()];
        }
        stopped
    }

    pub fn state(&self) -> State {
        match self.stopped() {
            stopped if !stopped.is_empty() => State::Broken(format!("{} stopped", some_of(stopped, 4))),
            _ if self.folder.process(SUPERVISOR).is_none() => State::Broken("it was never started".into()),
            _ if self.folder.ready_file().exists() => State::Running,
            _ => State::Starting,
        }
    }

    pub(crate) fn check_is_supervised(&self) -> Result<Process> {
        let name = self.name();
        let supervisor = self.folder.process(SUPERVISOR).filter(Process::is_running);
        supervisor
            .with_context(|| format!("the lab {name} is broken: remove it with `plimsoll lab down --name {name}`"))
    }

    /// It is neither gone nor on its way out.
    pub(crate) fn still_exists(&self) -> bool {
        !Removal::is_under_way(&self.folder) && self.folder.definition().is_ok_and(|now| now.id == self.definition.id)
    }

    /// Does the work, but gives it up with the cause if one of the lab's processes stops.
    pub(crate) async fn while_whole<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let known = self.stopped();
        let cause = || {
            let name = self.stopped().into_iter().find(|name| !known.contains(name));
            let stop = name.map(|name| anyhow!("{name} stopped, and its log ends: {}", self.folder.last_words(&name)));
            // Asked last, since a removal begins before anything stops.
            if self.still_exists() { stop } else { Some(anyhow!("the lab was brought down")) }
        };
        let watch = async {
            loop {
                tokio::time::sleep(Duration::from_millis(200)).await;
                if let Some(cause) = cause() {
                    return cause;
                }
            }
        };
        tokio::select! {
            outcome = work => outcome.map_err(|error| cause().unwrap_or(error)),
            cause = watch => Err(cause),
        }
    }

    pub(crate) fn with_client<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        self.check_is_supervised()?;
        block_on(self.while_whole(async { work(&self.folder.client().await?).await })).map_err(|error| {
            let State::Broken(reason) = self.state() else { return error };
            error.context(format!("the lab is broken ({reason})"))
        })
    }

    /// Kills a program of the control plane, if it runs, and starts it again.
    pub fn restart(&self, component: &str) -> Result<()> {
        self.check_is_supervised()?;
        block_on(control::ask(&self.folder, &Request::Restart(component.into())))
    }

    pub fn set_load(&self, load: &Load) -> Result<()> {
        ensure!(!self.is_real(), "real nodes measure real usage; put load on them with `plimsoll lab exec`");
        self.with_client(async |client| virtual_nodes::set_load(client, load).await)
    }

    /// Imports an image archive on every node, present and future. With a `tag`, the file is a static program to wrap.
    pub fn load_image(&self, file: &Path, tag: Option<&str>) -> Result<()> {
        ensure!(self.is_real(), "virtual nodes run no images, so any name works; start the lab with --real to run one");
        self.check_is_supervised()?;
        let archive = real::store_image(&self.folder, file, tag)?;
        block_on(control::ask(&self.folder, &Request::ImportImage(archive)))
    }
}

fn leave_kubeconfig(folder: &Folder) -> Result<()> {
    let Ok(text) = fs::read(folder.merged_file()) else { return Ok(()) };
    serde_json::from_slice::<Merged>(&text)?.undo()
}
