//! What the tests share: running commands, waiting for a state, a lab that cleans up after itself, and small objects.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub(crate) const KIND_CONFIG: &str = "--config=../examples/three-nodes/kind.yaml";

/// Returns the command that runs the program under test, with `arguments` split at white space.
pub(crate) fn plimsoll(arguments: &str) -> Command {
    let mut command = Command::new(std::env::var_os("PLIMSOLL").expect("run these tests with `cargo xtask e2e`"));
    command.args(arguments.split_whitespace()).stdin(Stdio::null());
    command
}

/// Returns the folder in which the tests' labs and tools are kept.
pub(crate) fn home() -> PathBuf {
    std::env::var_os("PLIMSOLL_HOME").expect("run these tests with `cargo xtask e2e`").into()
}

/// How a command failed.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct CommandFailure {
    pub(crate) status: ExitStatus,
    /// What the command complained of, without the white space around it.
    pub(crate) stderr: String,
}

/// Runs a command that may fail, and returns what it printed.
pub(crate) fn attempt(command: &mut Command) -> Result<String, CommandFailure> {
    outcome(output(command))
}

/// Runs a command to its end, whether or not it succeeds.
pub(crate) fn output(command: &mut Command) -> Output {
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    finish(child, &format!("{command:?}"))
}

/// Waits for a command to end. One that hangs is killed, and fails the test.
pub(crate) fn finish(child: Child, what: &str) -> Output {
    // `lab up` may have to fetch Kubernetes.
    let timeout = Duration::from_secs(if what.contains(r#""lab" "up""#) { 900 } else { 240 });
    let pid = child.id();
    let (sender, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
    ended.recv_timeout(timeout).unwrap_or_else(|_| {
        _ = Command::new("kill").args(["-s", "KILL", &pid.to_string()]).status();
        // A second panic would abort, and leave labs running.
        assert!(std::thread::panicking(), "{what} hung");
        Output { status: ExitStatusExt::from_raw(9), stdout: Vec::new(), stderr: format!("{what} hung").into() }
    })
}

/// Returns a free port. It is below those that the system hands out itself, and above the labs', so it stays free.
pub(crate) fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(30_000..32_768));
    ports.find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

fn outcome(output: Output) -> Result<String, CommandFailure> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if !output.status.success() {
        return Err(CommandFailure { status: output.status, stderr: text(&output.stderr) });
    }
    Ok(text(&output.stdout))
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    attempt(command).unwrap_or_else(|failure| panic!("{command:?}: {}: {}", failure.status, failure.stderr))
}

/// Calls `probe` until it gives a value, and fails the test if that takes two minutes.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(250));
    }
}

/// Waits until a condition holds, and fails the test if that takes two minutes.
#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text}");
}

pub(crate) fn signal(name: &str, pid: impl ToString) {
    run(Command::new("kill").args(["-s", name, &pid.to_string()]));
}

/// Returns the lab's entry in `lab list`, or null.
pub(crate) fn listed(name: &str) -> Value {
    let list: Value = serde_json::from_str(&run(&mut plimsoll("lab list -o json"))).unwrap();
    list["labs"].as_array().unwrap().iter().find(|lab| lab["name"] == name).cloned().unwrap_or_default()
}

/// A process that is killed when this is dropped.
pub(crate) struct Owned(pub(crate) Child);

impl Drop for Owned {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// A running lab, which is brought down when this is dropped.
pub(crate) struct Lab {
    pub(crate) name: String,
    pub(crate) kubeconfig: PathBuf,
    kubectl: PathBuf,
    /// The processes that end with the lab.
    pub(crate) helpers: Mutex<Vec<Owned>>,
}

/// A server's TLS for `localhost`, and its certificate as a `caBundle`.
pub(crate) fn self_signed_tls() -> (std::sync::Arc<rustls::ServerConfig>, String) {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let authority = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, identity.cert.pem());
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[allow(deprecated, reason = "its successor, aws-lc, adds minutes of C to every build")]
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (builder.with_single_cert(vec![identity.cert.into()], key.into()).unwrap().into(), authority)
}

impl Lab {
    /// A lab whose API server writes `audit.log` in the folder, by these rules.
    pub(crate) fn audited(name: &str, flags: &str, rules: &Value, folder: &Path) -> Self {
        let [policy, log, config] = ["policy.json", "audit.log", "kind.json"].map(|name| folder.join(name));
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
        std::fs::write(&policy, audit.to_string()).unwrap();
        let arguments = json!({"audit-policy-file": policy, "audit-log-path": log});
        let patch = json!({"kind": "ClusterConfiguration", "apiServer": {"extraArgs": arguments}}).to_string();
        let cluster =
            json!({"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "kubeadmConfigPatches": [patch]});
        std::fs::write(&config, cluster.to_string()).unwrap();
        Self::up(name, &format!("{flags} --config {}", config.display()))
    }

    pub(crate) fn up(name: &str, flags: &str) -> Self {
        run(&mut plimsoll(&format!("lab down --name {name}")));
        let more = std::env::var("PLIMSOLL_E2E_UP").unwrap_or_default();
        run(&mut plimsoll(&format!("lab up --name {name} {more} {flags}")));
        let entry = listed(name);
        let name = name.into();
        let path = |field: &str| entry[field].as_str().unwrap_or(field).into();
        Self { name, kubeconfig: path("kubeconfig"), kubectl: path("kubectl"), helpers: Mutex::default() }
    }

    /// Returns one of `plimsoll lab`'s commands for this lab. `arguments` start with its name.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let (verb, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
        plimsoll(&format!("lab {verb} --name {} {rest}", self.name))
    }

    #[track_caller]
    pub(crate) fn lab(&self, arguments: &str) -> String {
        run(&mut self.command(arguments))
    }

    pub(crate) fn node(&self, role: &str) -> String {
        format!("{}-{role}", self.name)
    }

    /// Returns the path of another of Kubernetes' programs, which all come in one folder.
    pub(crate) fn program(&self, name: &str) -> PathBuf {
        self.kubectl.canonicalize().unwrap().with_file_name(name)
    }

    pub(crate) fn kubectl_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.kubectl);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.kubeconfig.with_file_name("kubectl-cache"));
        command.args(arguments.split_whitespace());
        command
    }

    #[track_caller]
    pub(crate) fn kubectl(&self, arguments: &str) -> String {
        run(&mut self.kubectl_command(arguments))
    }

    /// Returns what `kubectl get` gives, which is null for an object that does not exist.
    #[track_caller]
    pub(crate) fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} --ignore-not-found -o json"))).unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn items(&self, what: &str) -> Vec<Value> {
        self.get(what)["items"].as_array().cloned().unwrap_or_default()
    }

    /// Returns the rows that kubectl prints, with one space between cells. There are none if it fails.
    pub(crate) fn table(&self, arguments: &str) -> Vec<String> {
        let table = attempt(&mut self.kubectl_command(&format!("{arguments} --no-headers"))).unwrap_or_default();
        table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    #[track_caller]
    pub(crate) fn can_i(&self, question: &str) -> bool {
        let output = output(&mut self.kubectl_command(&format!("auth can-i {question}")));
        assert!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout.starts_with(b"yes")
    }

    #[track_caller]
    pub(crate) fn assert_plimsoll_met_no_refusal(&self) {
        let log = self.lab("logs plimsoll");
        assert!(!log.to_lowercase().contains("forbidden"), "{log}");
    }

    #[track_caller]
    pub(crate) fn apply(&self, objects: impl IntoIterator<Item = Value>) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)});
        let mut command = self.kubectl_command("apply --validate=false -f -");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(list.to_string().as_bytes()).unwrap();
        outcome(finish(child, "kubectl apply")).unwrap();
    }

    /// Waits until the pod is ready, and returns its node.
    #[track_caller]
    pub(crate) fn runs(&self, pod: &str) -> String {
        eventually(&format!("{pod} to run"), || {
            Some(self.get(&format!("pod {pod}"))).filter(is_ready).map(|pod| node_of(&pod))
        })
    }

    /// Waits until this many pods with this `app` label are ready and no other is left, and returns them.
    #[track_caller]
    pub(crate) fn all_run(&self, app: &str, count: usize) -> Vec<Value> {
        let pods = || Some(self.items(&format!("pods -l app={app}")));
        eventually(&format!("{count} of {app} to run"), || {
            pods().filter(|pods| pods.len() == count && pods.iter().all(is_ready))
        })
    }

    /// Waits until the scheduler says this of the pod.
    #[track_caller]
    pub(crate) fn stays_pending(&self, pod: &str, reason: &str) {
        until(&format!("{pod} to be Pending for `{reason}`"), || {
            let condition = condition(&self.get(&format!("pod {pod}")), "PodScheduled");
            condition["reason"] == "Unschedulable" && text(&condition["message"]).contains(reason)
        });
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for mut command in [self.kubectl_command("get nodes,pods,hpa,events -A -o wide"), self.command("logs")] {
                eprintln!("{}", attempt(&mut command).unwrap_or_else(|failure| failure.stderr));
            }
        }
        let outcome = attempt(&mut self.command("down"));
        assert!(outcome.is_ok() || std::thread::panicking(), "{outcome:?}");
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn name_of(object: &Value) -> String {
    text(&object["metadata"]["name"]).into()
}

pub(crate) fn node_of(pod: &Value) -> String {
    text(&pod["spec"]["nodeName"]).into()
}

pub(crate) fn condition(object: &Value, kind: &str) -> Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}

pub(crate) fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True" && object["metadata"]["deletionTimestamp"].is_null()
}

/// Completes `spec` with one container, to which it moves `image`, `command`, `resources`, `volumeMounts` and `ports`.
pub(crate) fn pod_spec(mut spec: Value) -> Value {
    let mut container = json!({"name": "main", "image": "busybox:test"});
    for field in ["image", "command", "resources", "volumeMounts", "ports"] {
        if let Some(value) = spec.as_object_mut().unwrap().remove(field) {
            container[field] = value;
        }
    }
    spec["containers"] = json!([container]);
    spec["terminationGracePeriodSeconds"] = json!(1);
    spec
}

pub(crate) fn pod(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod_spec(spec)})
}

/// Returns a workload whose pods have the label `app=NAME`.
pub(crate) fn workload(kind: &str, name: &str, replicas: usize, spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(spec)});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Returns a StatefulSet in which each replica has a claim named `data`, of the default class.
pub(crate) fn stateful_set(name: &str, replicas: usize, spec: Value) -> Value {
    let mut set = workload("StatefulSet", name, replicas, spec);
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    set["spec"]["serviceName"] = name.into();
    set
}

/// The rate of a counter in a node's `/metrics/resource`, between the next two samples of the line that has `parts`.
pub(crate) fn rate(lab: &Lab, node: &str, parts: &[&str]) -> f64 {
    let sample = |after: f64| {
        let page = lab.kubectl(&format!("get --raw /api/v1/nodes/{node}/proxy/metrics/resource"));
        let line = page.lines().find(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)))?;
        let mut numbers = line.rsplit(' ').map(|number| number.parse::<f64>().unwrap());
        let millis = numbers.next()?;
        let value = numbers.next()?;
        (millis > after && value > 0.0).then_some((millis, value))
    };
    let (first_millis, first_value) = eventually("a sample", || sample(0.0));
    let (second_millis, second_value) = eventually("another sample", || sample(first_millis));
    (second_value - first_value) * 1000.0 / (second_millis - first_millis)
}

/// The processes, mounts, cgroups and files that belong to the lab of this name, found without its own records.
pub(crate) fn traces_of(name: &str) -> Vec<String> {
    let folder = home().join("labs").join(name);
    let cgroup = format!("plimsoll-{name}-");
    let mut traces = Vec::new();
    if folder.exists() {
        traces.push("its folder".to_owned());
    }
    let folder = folder.to_str().unwrap();
    let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
    for process in std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()) {
        let directory = std::fs::read_link(process.join("cwd")).unwrap_or_default();
        if directory.to_string_lossy().trim_end_matches(" (deleted)") == folder
            || read(&process.join("cgroup")).contains(&cgroup)
        {
            traces.push(format!("the process {}", read(&process.join("comm")).trim()));
        }
    }
    let mounts = read(Path::new("/proc/self/mountinfo"));
    traces.extend(mounts.lines().filter(|line| line.contains(&format!("{folder}/"))).map(str::to_owned));
    let cgroups = Command::new("find").args(["/sys/fs/cgroup", "-name", &format!("{cgroup}*")]).output().unwrap();
    traces.extend(String::from_utf8_lossy(&cgroups.stdout).lines().map(str::to_owned));
    traces
}
