//! What `lab up` and `lab list` print.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use plimsoll_lab::{Lab, State, Summary};
use serde_json::{Value, json};

use super::table::Table;
use super::{GOOD, counted, plain, shell_word, styled};
use crate::flags::Format;

/// Says that a lab has come up, which `took` this long, and how to use it through this `kubeconfig`.
pub(crate) fn ready(
    out: &mut dyn Write,
    lab: &Lab,
    n_nodes: usize,
    took: Duration,
    kubeconfig: &Path,
) -> io::Result<()> {
    let name = lab.name();
    let headline = styled(GOOD, format!("The lab `{name}` is ready"));
    let nodes = counted(n_nodes, &format!("{} node", kind_of_nodes(lab)));
    writeln!(out, "{headline} after {:.1} s: Kubernetes {}, {nodes}.", took.as_secs_f64(), plain(lab.kubernetes()))?;
    for mapping in lab.port_mappings() {
        writeln!(out, "127.0.0.1:{} leads to the node's port {}.", mapping.host_port, mapping.node_port)?;
    }
    writeln!(out, "\n  export KUBECONFIG={}", quoted(kubeconfig))?;
    if let Some(folder) = missing_kubectl_folder(lab) {
        writeln!(out, "  export PATH=\"$PATH\":{}", quoted(folder))?;
    }
    writeln!(out, "  kubectl get nodes\n")?;
    writeln!(out, "To remove it: plimsoll lab down --name {name}")
}

/// Returns the folder of the lab's own kubectl, if the user's shell has none.
fn missing_kubectl_folder(lab: &Lab) -> Option<&Path> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_on_path = std::env::split_paths(&path).any(|directory| directory.join("kubectl").is_file());
    if is_on_path { None } else { lab.kubectl()?.parent() }
}

/// Lists the labs, as a table or as JSON.
pub(crate) fn list(out: &mut dyn Write, labs: &[Summary], format: Format) -> io::Result<()> {
    if format == Format::Json {
        let entries: Vec<_> = labs.iter().map(json_entry).collect();
        return writeln!(out, "{:#}", json!({ "labs": entries }));
    }
    if labs.is_empty() {
        return writeln!(io::stderr(), "No labs. `plimsoll lab up` starts one.");
    }
    let mut table = Table::new(["NAME", "STATE", "NODES", "KIND", "VERSION", "SERVER", "KUBECONFIG", "REASON"]);
    for summary in labs {
        let if_readable = |cell: fn(&Lab) -> String| summary.lab.as_ref().map_or("-".into(), cell);
        table.push([
            summary.name.clone(),
            state_word(&summary.state).into(),
            summary.n_nodes.map_or("-".into(), |n_nodes| n_nodes.to_string()),
            if_readable(|lab| kind_of_nodes(lab).into()),
            if_readable(|lab| lab.kubernetes().into()),
            // The table leaves out a column that is empty.
            if format == Format::Wide { if_readable(Lab::server) } else { String::new() },
            if_readable(|lab| lab.kubeconfig().display().to_string()),
            why_broken(&summary.state).unwrap_or_default().into(),
        ]);
    }
    table.write(out)
}

fn json_entry(summary: &Summary) -> Value {
    let lab = summary.lab.as_ref();
    json!({
        "name": summary.name,
        "state": state_word(&summary.state),
        "reason": why_broken(&summary.state),
        "nodes": summary.n_nodes,
        "real": lab.map(Lab::is_real),
        "kubernetes": lab.map(Lab::kubernetes),
        "server": lab.map(Lab::server),
        "kubeconfig": lab.map(|lab| lab.kubeconfig().to_string_lossy().into_owned()),
        "kubectl": lab.and_then(Lab::kubectl).map(Path::to_string_lossy),
        "processes": lab.map(Lab::components).unwrap_or_default(),
    })
}

fn state_word(state: &State) -> &'static str {
    match state {
        State::Starting => "starting",
        State::Running => "running",
        State::Broken(_) => "broken",
    }
}

fn why_broken(state: &State) -> Option<&str> {
    match state {
        State::Broken(reason) => Some(reason),
        State::Starting | State::Running => None,
    }
}

fn kind_of_nodes(lab: &Lab) -> &'static str {
    if lab.is_real() { "real" } else { "virtual" }
}

fn quoted(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_stays_one_word_in_a_shell() {
        assert_eq!(super::quoted("/a b/it's $(x)".as_ref()), r"'/a b/it'\''s $(x)'");
    }
}
