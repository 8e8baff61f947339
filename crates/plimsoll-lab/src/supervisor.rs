//! The process that keeps a lab: the parent of all its others, and the kubelet of its virtual nodes.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use plimsoll_client::{ApiPath, Client, block_on};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};

use crate::component::{Component, SUPERVISOR};
use crate::control::{self, Request};
use crate::definition::Definition;
use crate::folder::Folder;
use crate::process::{Process, tie_to_parent};
use crate::real::{self, Machines, Network};
use crate::virtual_nodes::{self, STAND_IN_ADDRESS};
use crate::{addons, control_plane, storage, tunnel};

/// Becomes one of a lab's own processes. It must be called before any thread is started.
///
/// The `role` is `supervisor`, or the name of a real node. The `folder` is the lab's.
pub fn run_internal(role: &str, folder: &Path) -> Result<()> {
    let folder = Folder::at(folder);
    if role != SUPERVISOR {
        return real::become_machine(&folder, role);
    }
    // The terminal that ran `up` may close, and a Ctrl-C in it is not meant for the lab.
    _ = nix::unistd::setsid();
    std::env::set_current_dir(folder.path())?;
    let lab = folder.definition()?;
    raise_limit_of_open_files()?;
    let network = if lab.real { Some(Network::isolate(&lab)?) } else { None };
    block_on(supervise(folder, lab, network))?
}

/// Each virtual node has a listener, and a connection from whoever scrapes it.
fn raise_limit_of_open_files() -> Result<()> {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // Some systems refuse a large limit, though their hard limit allows it.
    for wanted in [1 << 20, 10_240] {
        if setrlimit(Resource::RLIMIT_NOFILE, hard_limit.min(wanted), hard_limit).is_ok() {
            break;
        }
    }
    Ok(())
}

/// Runs the lab until it is told to stop or one of its services fails, and then stops all that it started.
async fn supervise(folder: Folder, lab: Definition, network: Option<Network>) -> Result<()> {
    let client = folder.client().await?;
    let mut services = JoinSet::new();
    let machines = match network {
        Some(network) => Some(Machines::new(&folder, &lab, &client, network, &mut services)?),
        None => None,
    };
    let own_program = std::env::current_exe()?;
    let mut supervisor = Supervisor { folder, lab, client, own_program, components: BTreeMap::new(), machines };
    let mut terminate = signal(SignalKind::terminate())?;
    let outcome = tokio::select! {
        outcome = supervisor.run(services) => outcome,
        _ = terminate.recv() => Ok(()),
        () = abandoned_by_up() => Ok(()),
    };
    supervisor.stop_all().await;
    outcome
}

/// Ends if `up` goes away before it has said, with one byte on standard input, that the lab is to stay.
async fn abandoned_by_up() {
    let (sender, is_to_stay) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(std::io::stdin().read_exact(&mut [0]).is_ok()));
    if is_to_stay.await == Ok(true) {
        std::future::pending().await
    }
}

/// The tasks in the supervisor's own process that serve the lab. The lab stops if any of them ends.
type Services = JoinSet<Result<()>>;

struct Supervisor {
    folder: Folder,
    lab: Definition,
    client: Client,
    /// This is asked for once, since Linux gives another answer after the file has been replaced.
    own_program: PathBuf,
    components: BTreeMap<Component, StartedComponent>,
    /// The real nodes, in a lab that has them.
    machines: Option<Machines>,
}

/// A component that was started. It may have ended since.
struct StartedComponent {
    process: Process,
    /// The task that waits for the process, so that it does not stay a zombie.
    reaper: JoinHandle<()>,
}

impl Supervisor {
    /// Starts the lab, and then answers requests until a service ends.
    async fn run(&mut self, mut services: Services) -> Result<()> {
        let requests = UnixListener::bind(control::SOCKET)?;
        if !self.lab.real {
            services.spawn(tunnel::serve(UnixListener::bind(tunnel::SOCKET)?));
        }
        self.start_control_plane().await?;
        self.start_services(&mut services).await?;
        loop {
            tokio::select! {
                Ok((stream, _)) = requests.accept() => {
                    // A caller that has gone away is no concern of the lab's.
                    _ = control::answer(stream, async |request| self.handle(request).await).await;
                }
                Some(ended) = services.join_next() => return ended?,
            }
        }
    }

    async fn start_control_plane(&mut self) -> Result<()> {
        let started_at = Instant::now();
        self.start(Component::Etcd)?;
        self.start(Component::ApiServer)?;
        self.wait_for_api_server().await;
        tracing::info!("the API server is ready after {:.2} s", started_at.elapsed().as_secs_f64());

        // This is quicker while the controllers are not yet starting.
        addons::install(&self.client, &self.lab).await?;
        if self.lab.runs_plimsoll() {
            self.start(Component::Plimsoll)?;
        }
        self.start(Component::ControllerManager)?;
        if self.lab.stock {
            self.start(Component::KubeScheduler)?;
        }
        Ok(())
    }

    /// Starts the services that need the API server.
    async fn start_services(&mut self, services: &mut Services) -> Result<()> {
        storage::install(&self.client).await?;
        services.spawn(storage::run(self.client.clone(), self.folder.clone()));
        if !self.lab.real {
            services.spawn(virtual_nodes::run(self.client.clone(), self.virtual_node_settings()?));
        }
        if let Some(address) = self.lab.metrics_address() {
            let client = self.client.clone();
            let ca = control_plane::authority(&self.folder)?.identity.certificate;
            services.spawn(async move {
                addons::register_metrics_api(&client, address, &ca).await?;
                crate::vertical::register_webhook_when_needed(&client, address, &ca).await;
                // Only its failure is to stop the lab.
                std::future::pending().await
            });
        }
        Ok(())
    }

    async fn wait_for_api_server(&self) {
        let client = self.client.with_timeout(Duration::from_secs(5));
        while client.get(&ApiPath::endpoint("readyz")).await.is_err() {
            sleep(Duration::from_millis(50)).await;
        }
    }

    fn virtual_node_settings(&self) -> Result<virtual_nodes::Settings> {
        let ca = control_plane::authority(&self.folder)?;
        Ok(virtual_nodes::Settings {
            kubernetes: self.lab.programs.kubernetes.clone(),
            pace: self.lab.pace.clone(),
            serving: ca.issue("virtual-kubelet", None, &["localhost", "127.0.0.1", &STAND_IN_ADDRESS.to_string()])?,
            client_ca: ca.identity.certificate,
            pod_subnet: self.lab.pod_subnet,
        })
    }

    fn start(&mut self, component: Component) -> Result<()> {
        let name = component.name();
        if component == Component::Etcd {
            control_plane::remove_etcd_sockets(&self.folder);
        }
        let program =
            if component == Component::Plimsoll { &self.own_program } else { self.lab.programs.path(name)? };
        let mut command = self.folder.command(name, program)?;
        command.args(control_plane::arguments(component, &self.lab));
        // The user's ETCD_ variables would be taken for flags, and their proxy cannot reach the lab.
        command.env_clear();
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let (mut child, process) = self.folder.processes().spawn(name, tie_to_parent(&mut command))?;
        let reaper = tokio::spawn(async move {
            if let Ok(status) = child.wait().await {
                tracing::info!("{name} ended: {status}");
            }
        });
        self.components.insert(component, StartedComponent { process, reaper });
        Ok(())
    }

    /// There is nothing that a clean exit would save, and the API server takes up to a minute over one.
    async fn kill(&mut self, component: Component) {
        if let Some(started) = self.components.remove(&component) {
            started.process.signal(Signal::SIGKILL);
            _ = started.reaper.await;
        }
    }

    /// Stops the nodes, and then each component before those that it needs.
    async fn stop_all(&mut self) {
        if let Some(machines) = &mut self.machines {
            machines.stop_all().await;
        }
        while let Some(&last) = self.components.keys().next_back() {
            self.kill(last).await;
        }
    }

    async fn handle(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Ping => Ok(()),
            Request::Restart(name) => self.restart(self.component_named(&name)?).await,
            Request::Machines(request) => {
                self.machines.as_mut().context("this lab has virtual nodes")?.handle(request).await
            }
        }
    }

    fn component_named(&self, name: &str) -> Result<Component> {
        let found = self.components.keys().find(|component| component.name() == name);
        found.copied().with_context(|| {
            let names: Vec<_> = self.components.keys().map(|component| component.name()).collect();
            format!("`{name}` cannot be restarted; these can: {}", names.join(", "))
        })
    }

    async fn restart(&mut self, component: Component) -> Result<()> {
        if matches!(component, Component::KubeScheduler | Component::Plimsoll) {
            // A clean exit releases its Lease, which the next one would otherwise have to wait out.
            let old = &self.components[&component].process;
            old.signal(Signal::SIGTERM);
            _ = timeout(Duration::from_secs(5), old.ended()).await;
        }
        self.kill(component).await;
        self.start(component)?;
        let new = &self.components[&component].process;
        tokio::select! {
            ready = self.wait_after_restart(component) => ready,
            () = new.ended() => bail!("it stopped again: {}", self.folder.last_error_in_log(component.name())),
        }
    }

    async fn wait_after_restart(&self, component: Component) -> Result<()> {
        // A program that cannot start ends within this time.
        sleep(Duration::from_millis(500)).await;
        if component == Component::Plimsoll
            && let Some(address) = self.lab.metrics_address()
        {
            addons::wait_for_listener(address).await?;
        }
        let ready = timeout(Duration::from_secs(60), self.wait_for_api_server()).await;
        ready.context("the API server is not ready; see `plimsoll lab list`")
    }
}
