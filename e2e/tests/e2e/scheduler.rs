//! A `plimsoll run` that a test has started.

use std::fs;
use std::process::Stdio;

use serde_json::json;
use tempfile::TempDir;

use crate::harness::*;

pub(crate) struct Scheduler {
    process: Owned,
    directory: TempDir,
}

impl Scheduler {
    pub(crate) fn start(flags: &str) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), flags)
    }

    /// Against a proxy that speaks plain HTTP.
    pub(crate) fn through(address: &str, flags: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("kubeconfig");
        let cluster = json!({"server": format!("http://{address}")});
        let kubeconfig = json!({
            "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": cluster}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
        });
        fs::write(&path, kubeconfig.to_string()).unwrap();
        Self::start_in(directory, &format!("--kubeconfig {} {flags}", path.display()))
    }

    fn start_in(directory: TempDir, flags: &str) -> Self {
        let log = fs::File::create(directory.path().join("log")).unwrap();
        let process = plimsoll(&format!("run {flags}")).stdout(Stdio::null()).stderr(log).spawn().unwrap();
        Self { process: Owned(process), directory }
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    #[track_caller]
    pub(crate) fn says(&self, words: &str) {
        until(&format!("the scheduler to say `{words}`"), || self.log().contains(words));
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.process.0.try_wait().unwrap().is_some()
    }

    /// Says whether it exited cleanly.
    pub(crate) fn terminate(&mut self) -> bool {
        signal("TERM", self.pid());
        eventually("it to exit", || self.process.0.try_wait().unwrap()).success()
    }

    /// A page of its own, as the lab's administrator or else with a token.
    pub(crate) fn page(&self, lab: &Lab, path: &str, token: Option<&str>) -> Result<String, CommandFailure> {
        let url = eventually("its port", || Some(self.log().split("listening on ").nth(1)?.lines().next()?.to_owned()));
        let mut kubectl = lab.kubectl_command(&format!("get --raw {path} --server {url} --insecure-skip-tls-verify"));
        if let Some(token) = token {
            kubectl.env("KUBECONFIG", "/dev/null").args(["--token", token]);
        }
        attempt(&mut kubectl)
    }

    /// The sum of the series that start so.
    pub(crate) fn metric(&self, lab: &Lab, series: &str) -> f64 {
        let page = self.page(lab, "/metrics", None).unwrap();
        assert_contains(&page, series);
        page.lines()
            .filter(|line| line.starts_with(series))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!("{}", &log[log.ceil_char_boundary(log.len().saturating_sub(8000))..]);
        }
    }
}
