//! The pages of `docs/guide`, followed in a shell as a learner would follow them.
//!
//! In a `console` block, a line that starts with `$ ` is a command, and the lines up to the next one are all that it
//! prints. `[...]` stands for any text within a line, or on a line of its own for any number of lines.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::harness::*;

const WILDCARD: &str = "[...]";
const LAB_UP: &str = "plimsoll lab up";
/// Commands that start so only read, and so can be repeated until the cluster has caught up.
const READING_COMMANDS: [&str; 6] =
    ["kubectl get", "kubectl top", "kubectl events", "plimsoll explain", "plimsoll check", "grep"];

#[test]
fn the_pages_that_need_no_cluster() {
    let mut n_followed = 0;
    for entry in fs::read_dir("../docs/guide").unwrap() {
        let path = entry.unwrap().path();
        let steps = steps_of(&fs::read_to_string(&path).unwrap());
        if steps.iter().any(|step| step.command.starts_with(LAB_UP)) {
            let name = path.file_name().unwrap();
            assert!(name == "learn.md" || name == "adopt.md", "{} needs a test of its own", path.display());
        } else {
            follow(&steps);
            n_followed += steps.len();
        }
    }
    assert!(n_followed > 0);
}

#[test]
fn learning_scheduling_in_the_lab() {
    follow(&steps_of(include_str!("../../../docs/guide/learn.md")));
}

#[test]
fn adopting_it_step_by_step() {
    follow(&steps_of(include_str!("../../../docs/guide/adopt.md")));
}

#[test]
fn output_must_match_in_full_but_for_wildcards_and_spacing() {
    for (shown, printed, is_match) in [
        ("a  b\n\nc", "a b \nc\n", true),
        ("a", "a\nb", false),
        ("a", "ab", false),
        ("", "an error", false),
        ("web-[...] 1 [...]s", "web-x7 1 20s", true),
        ("web-[...] 1", "web-x7 2", false),
        ("a[...]c", "a\nc", false),
        ("a\n[...]\nd", "a\nb\nc\nd", true),
        ("[...]\na", "a", true),
        ("[...]\nb\na", "a\nb", false),
    ] {
        assert_eq!(shows(shown, printed), is_match, "{shown:?} against {printed:?}");
    }
}

/// A command of a page, with the output that the page shows for it.
struct Step {
    command: String,
    shown: String,
}

fn steps_of(page: &str) -> Vec<Step> {
    let mut steps = Vec::<Step>::new();
    for block in page.split("```console\n").skip(1) {
        let (block, _) = block.split_once("```").expect("a block has no end");
        assert!(block.starts_with("$ "), "a block must start with a command: {block}");
        for line in block.lines() {
            if let Some(command) = line.strip_prefix("$ ") {
                steps.push(Step { command: command.into(), shown: String::new() });
                continue;
            }
            let step = steps.last_mut().unwrap();
            let text = if step.command.ends_with('\\') { &mut step.command } else { &mut step.shown };
            text.push('\n');
            text.push_str(line);
        }
    }
    steps
}

fn follow(steps: &[Step]) {
    let mut shell = Shell::start();
    let mut has_lab = false;
    for Step { command, shown } in steps {
        let may_repeat = has_lab && READING_COMMANDS.iter().any(|start| command.starts_with(start));
        let deadline = Instant::now() + Duration::from_secs(120);
        let printed = loop {
            let (status, printed) = shell.run(command);
            // Plimsoll exits 1 where its answer is no.
            let has_worked = status == 0 || status == 1 && command.starts_with("plimsoll");
            if has_worked && shows(shown, &printed) {
                break printed;
            }
            assert!(
                may_repeat && Instant::now() < deadline,
                "$ {command}\nThe guide shows:{shown}\nBut it exited {status}, and printed:\n{printed}"
            );
            std::thread::sleep(Duration::from_millis(250));
        };
        if command.starts_with(LAB_UP) {
            has_lab = true;
            // The pages tell the learner to paste these lines.
            for line in printed.lines().filter(|line| line.trim_start().starts_with("export ")) {
                assert_eq!(shell.run(line), (0, String::new()), "{line}");
            }
        }
    }
    assert_eq!(shell.run("plimsoll lab list").1.trim(), "No labs. `plimsoll lab up` starts one.");
}

/// Says whether `shown` is a fair copy of `printed`. Empty lines and the width of spaces do not count.
fn shows(shown: &str, printed: &str) -> bool {
    lines_match(&tidy_lines(shown), &tidy_lines(printed))
}

fn tidy_lines(text: &str) -> Vec<String> {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty()).collect()
}

fn lines_match(patterns: &[String], lines: &[String]) -> bool {
    let Some((pattern, later_patterns)) = patterns.split_first() else { return lines.is_empty() };
    if pattern == WILDCARD {
        return (0..=lines.len()).any(|n_skipped| lines_match(later_patterns, &lines[n_skipped..]));
    }
    lines.split_first().is_some_and(|(line, later)| line_matches(pattern, line) && lines_match(later_patterns, later))
}

fn line_matches(pattern: &str, line: &str) -> bool {
    let Some((start, later_pattern)) = pattern.split_once(WILDCARD) else { return pattern == line };
    let Some(rest) = line.strip_prefix(start) else { return false };
    (0..=rest.len()).filter_map(|n_skipped| rest.get(n_skipped..)).any(|end| line_matches(later_pattern, end))
}

/// A shell in a scratch folder that has the repository's examples. Its jobs and its lab end when it is dropped.
struct Shell {
    process: Child,
    /// The exit status of each command, as it ends.
    statuses: Receiver<i32>,
    folder: TempDir,
}

impl Shell {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        symlink(fs::canonicalize("../examples").unwrap(), root.join("examples")).unwrap();
        // Every page calls its lab `lab`, so each has a home of its own. Only the downloads are shared.
        let cache = home().join("cache");
        fs::create_dir_all(&cache).unwrap();
        symlink(fs::canonicalize(cache).unwrap(), root.join("cache")).unwrap();
        link_programs(&root.join("bin"));

        let mut command = Command::new("bash");
        command.current_dir(root).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.env("PATH", root.join("bin")).env("PLIMSOLL_HOME", root).env("KUBECACHEDIR", root.join("kubectl"));
        // No command may reach the cluster of whoever runs the tests.
        command.env("KUBECONFIG", root.join("no-kubeconfig"));
        let mut process = command.spawn().unwrap();

        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let (sender, statuses) = mpsc::channel();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line.parse().unwrap())));
        Self { process, statuses, folder }
    }

    /// Returns the command's exit status, and what it printed to stdout and stderr together.
    fn run(&mut self, command: &str) -> (i32, String) {
        // The last line puts the status back in `$?`, for the next command.
        let script = format!("{{ {command}\n}} >printed 2>&1 </dev/null\nstatus=$?; echo $status; (exit $status)\n");
        self.process.stdin.as_mut().unwrap().write_all(script.as_bytes()).unwrap();
        // `lab up` may have to fetch Kubernetes.
        let timeout = Duration::from_secs(if command.starts_with(LAB_UP) { 900 } else { 240 });
        let status = self.statuses.recv_timeout(timeout).unwrap_or_else(|error| panic!("$ {command}\n{error}"));
        (status, fs::read_to_string(self.folder.path().join("printed")).unwrap())
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        _ = attempt(Command::new("kill").args(["-s", "KILL", "--", &format!("-{}", self.process.id())]));
        _ = self.process.wait();
        _ = attempt(plimsoll("lab down --name lab").env("PLIMSOLL_HOME", self.folder.path()));
    }
}

/// Fills a folder with the program under test and those on `PATH`, but for kubectl, which a learner may lack.
fn link_programs(bin: &Path) {
    fs::create_dir(bin).unwrap();
    symlink(fs::canonicalize(plimsoll("").get_program()).unwrap(), bin.join("plimsoll")).unwrap();
    for directory in std::env::split_paths(&std::env::var_os("PATH").unwrap()) {
        // A lab that takes Kubernetes from this folder fetches no kubectl.
        let has_kubernetes = directory.join("kube-apiserver").exists();
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            if has_kubernetes || entry.file_name() != "kubectl" {
                // This fails for a name that an earlier folder has, which wins as it does on `PATH`.
                _ = symlink(entry.path(), bin.join(entry.file_name()));
            }
        }
    }
}
