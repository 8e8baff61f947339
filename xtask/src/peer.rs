//! The real etcd, API server and kube-scheduler on loopback, for as long as a benchmark needs them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use plimsoll_client::ApiPath;
use plimsoll_model::Kind;
use serde_json::{Value, json};
use tempfile::TempDir;

const PODS: &str = "/api/v1/namespaces/default/pods";

/// A process that ends when this is dropped.
pub(crate) struct Server(pub(crate) Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub(crate) struct Peer {
    servers: Vec<Server>,
    folder: TempDir,
    agent: ureq::Agent,
    url: String,
    token: String,
}

pub(crate) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub(crate) fn wait_for<T>(what: &str, seconds: u64, mut probe: impl FnMut() -> Option<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while Instant::now() < deadline {
        if let Some(found) = probe() {
            return Ok(found);
        }
        std::thread::sleep(Duration::from_secs(1));
    }
    bail!("waited {seconds} s for {what}")
}

impl Peer {
    pub(crate) fn start(nodes: &[Value]) -> Result<Self> {
        plimsoll_client::install_crypto();
        // The servers make their own certificates, and live on loopback for a few minutes.
        let tls = ureq::tls::TlsConfig::builder().disable_verification(true).build();
        let agent = ureq::Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .max_idle_connections_per_host(32)
            .max_idle_connections(32)
            .build()
            .into();
        let port = free_port()?;
        let token = format!("{:032x}", fastrand::u128(..));
        let mut peer = Self {
            servers: Vec::new(),
            folder: TempDir::new()?,
            agent,
            url: format!("https://127.0.0.1:{port}"),
            token,
        };
        let dir = peer.folder.path().display().to_string();
        let key = rcgen::KeyPair::generate()?;
        fs::write(format!("{dir}/key.pem"), key.serialize_pem())?;
        fs::write(format!("{dir}/public.pem"), key.public_key_pem())?;
        fs::write(format!("{dir}/tokens.csv"), format!("{},bench,bench,system:masters\n", peer.token))?;
        let etcd = format!("http://127.0.0.1:{}", free_port()?);
        let raft = format!("http://127.0.0.1:{}", free_port()?);
        peer.servers.push(peer.spawn(
            "etcd",
            &[
                format!("--data-dir={dir}/etcd"),
                "--unsafe-no-fsync".into(),
                "--quota-backend-bytes=8000000000".into(),
                format!("--listen-client-urls={etcd}"),
                format!("--advertise-client-urls={etcd}"),
                format!("--listen-peer-urls={raft}"),
            ],
        )?);
        peer.servers.push(peer.spawn(
            "kube-apiserver",
            &[
                format!("--etcd-servers={etcd}"),
                format!("--cert-dir={dir}"),
                format!("--secure-port={port}"),
                "--bind-address=127.0.0.1".into(),
                "--advertise-address=127.0.0.1".into(),
                "--endpoint-reconciler-type=none".into(),
                "--authorization-mode=RBAC".into(),
                format!("--token-auth-file={dir}/tokens.csv"),
                format!("--service-account-key-file={dir}/public.pem"),
                format!("--service-account-signing-key-file={dir}/key.pem"),
                "--service-account-issuer=https://localhost".into(),
                // These wait for a controller, and none is running.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection".into(),
            ],
        )?);
        wait_for("kube-apiserver", 180, || peer.get(&format!("{}/api/v1/namespaces/default", peer.url)).ok())?;
        peer.create("/api/v1/nodes", nodes, 4)?;
        Ok(peer)
    }

    fn spawn(&self, program: &str, arguments: &[String]) -> Result<Server> {
        let path = std::env::var_os("KUBE_BIN").map(PathBuf::from).unwrap_or_default().join(program);
        let log = File::create(self.folder.path().join(path.file_name().unwrap_or_default()).with_extension("log"))?;
        let child =
            Command::new(&path).args(arguments).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        child
            .map(Server)
            .with_context(|| format!("cannot start {}: set KUBE_BIN, or pass --peer-pods 0", path.display()))
    }

    fn bearer(&self) -> String {
        format!("Bearer {}", self.token)
    }

    fn get(&self, url: &str) -> Result<String> {
        Ok(self.agent.get(url).header("Authorization", self.bearer()).call()?.body_mut().read_to_string()?)
    }

    /// Makes one request of the API server. A patch is a merge patch.
    pub(crate) fn request(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("Authorization", self.bearer()).header("Content-Type", media);
        let request = request.body(if body.is_null() { String::new() } else { body.to_string() })?;
        let mut answer = self.agent.run(self.agent.configure_request(request).http_status_as_error(false).build())?;
        let text = answer.body_mut().read_to_string()?;
        ensure!(answer.status().is_success(), "{method} {path}: {text}");
        Ok(serde_json::from_str(&text)?)
    }

    pub(crate) fn open_log(&self, program: &str) -> Result<File> {
        Ok(File::open(self.folder.path().join(program).with_extension("log"))?)
    }

    /// Completes a KubeSchedulerConfiguration for [`Self::start_scheduler`], and returns the flag that names it.
    pub(crate) fn write_scheduler_config(&self, mut config: Value) -> Result<String> {
        config["apiVersion"] = "kubescheduler.config.k8s.io/v1".into();
        config["kind"] = "KubeSchedulerConfiguration".into();
        config["clientConnection"] = json!({"kubeconfig": self.folder.path().join("kubeconfig")});
        let path = self.folder.path().join("scheduler.json");
        fs::write(&path, config.to_string())?;
        Ok(format!("--config={}", path.display()))
    }

    pub(crate) fn create(&self, path: &str, objects: &[Value], n_threads: usize) -> Result<()> {
        let post = |object: &Value| -> Result<()> {
            let request = self.agent.post(format!("{}{path}", self.url)).header("Authorization", self.bearer());
            request.content_type("application/json").send(object.to_string())?.body_mut().read_to_vec()?;
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = objects
                .chunks(objects.len() / n_threads + 1)
                .map(|some| scope.spawn(move || some.iter().try_for_each(post)))
                .collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    pub(crate) fn create_pods(&self, pods: &[Value]) -> Result<()> {
        self.create(PODS, pods, 4)
    }

    /// Creates a workload's [background](crate::workloads::Workload::background).
    pub(crate) fn create_background(&self, objects: &[Value]) -> Result<()> {
        for kind in [Kind::PriorityClass, Kind::DeviceClass, Kind::ResourceSlice, Kind::ResourceClaim, Kind::Pod] {
            let of_kind: Vec<Value> = objects.iter().filter(|object| object["kind"] == kind.name()).cloned().collect();
            self.create(&ApiPath::collection(kind, "default").to_string(), &of_kind, 4)?;
        }
        Ok(())
    }

    pub(crate) fn delete_pods(&self) -> Result<()> {
        // The API server gives a request a minute.
        wait_for("the pods to be deleted", 600, || {
            let request =
                self.agent.delete(format!("{}{PODS}?limit=2000", self.url)).header("Authorization", self.bearer());
            let mut answer =
                request.force_send_body().content_type("application/json").send(r#"{"gracePeriodSeconds": 0}"#).ok()?;
            std::io::copy(&mut answer.body_mut().as_reader(), &mut std::io::sink()).ok()?;
            self.get(&format!("{}{PODS}?limit=1", self.url))
                .ok()
                .filter(|list| list.contains(r#""items":[]"#))
                .map(drop)
        })
    }

    /// Binds the pods with nothing decided and no event written.
    pub(crate) fn bind(&self, pods: &[Value], nodes: &[Value]) -> Result<()> {
        let binding = |(pod, node): (&Value, &Value)| json!({"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node["metadata"]["name"]}});
        let bindings: Vec<_> = pods.iter().zip(nodes.iter().cycle()).map(binding).collect();
        self.create("/api/v1/namespaces/default/bindings", &bindings, 32)
    }

    /// Waits until this many pods of a backlog are bound. It watches, since listing so many would take a large share of the API
    /// server.
    pub(crate) fn wait_until_bound(&self, n_pods: usize) -> Result<()> {
        let mut bound = HashSet::new();
        let deadline = Instant::now() + Duration::from_secs(1800);
        while Instant::now() < deadline {
            let watch = format!("{}{PODS}?watch=1&timeoutSeconds=60&fieldSelector=spec.nodeName!%3D", self.url);
            let body = self.agent.get(watch).header("Authorization", self.bearer()).call()?.into_body();
            for line in BufReader::new(body.into_reader()).lines() {
                let line = line?;
                let number = line.split(r#""name":"pod-"#).nth(1).and_then(|rest| rest.split('"').next());
                bound.extend(number.map(str::to_owned));
                if bound.len() == n_pods {
                    return Ok(());
                }
            }
        }
        bail!("{} of {n_pods} pods were bound", bound.len())
    }

    /// Starts `kube-scheduler`, or a command that takes its flags, with no rate limit and no election.
    pub(crate) fn start_scheduler(&self, command: &[&str], port: u16) -> Result<Server> {
        let dir = self.folder.path().display();
        let kubeconfig = json!({"apiVersion": "v1", "kind": "Config", "current-context": "bench",
            "clusters": [{"name": "bench", "cluster": {"server": self.url, "insecure-skip-tls-verify": true}}],
            "users": [{"name": "bench", "user": {"token": self.token}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}]});
        fs::write(format!("{dir}/kubeconfig"), kubeconfig.to_string())?;
        let flags = [
            format!("--kubeconfig={dir}/kubeconfig"),
            format!("--secure-port={port}"),
            "--bind-address=127.0.0.1".into(),
            "--leader-elect=false".into(),
            "--kube-api-qps=5000".into(),
            "--kube-api-burst=5000".into(),
            "--authorization-always-allow-paths=/metrics".into(),
        ];
        self.spawn(command[0], &command[1..].iter().map(|word| word.to_string()).chain(flags).collect::<Vec<_>>())
    }

    /// Returns the time that kube-scheduler takes to decide, by its own metric, over the number of pods. That leaves
    /// out binding, and has both attempts of a pod that preempts.
    pub(crate) fn decision_seconds(&self, pods: &[Value]) -> Result<f64> {
        self.create_pods(pods)?;
        let port = free_port()?;
        let _scheduler = self.start_scheduler(&["kube-scheduler"], port)?;
        let seconds = wait_for("kube-scheduler to place every pod", 1800, || {
            let mut answer = self.agent.get(format!("https://127.0.0.1:{port}/metrics")).call().ok()?;
            let metrics = answer.body_mut().read_to_string().ok()?;
            let value =
                |name: &str| metrics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok());
            let n_placed =
                value(r#"scheduler_schedule_attempts_total{profile="default-scheduler",result="scheduled"}"#)?;
            value("scheduler_scheduling_algorithm_duration_seconds_sum").filter(|_| n_placed >= pods.len() as f64)
        })?;
        Ok(seconds / pods.len() as f64)
    }
}
