//! Tries an installed program as a new user would.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::workspace;

/// Plans a copy of the README's example, outside the checkout and with no environment.
pub(crate) fn plan(program: &Path) -> Result<()> {
    let directory = tempfile::tempdir()?;
    for name in ["kind.yaml", "web.yaml"] {
        fs::copy(workspace::path("examples/three-nodes").join(name), directory.path().join(name))?;
    }
    let mut plan = Command::new(program);
    plan.args(["plan", "-f", ".", "-o", "json"]).env_clear().current_dir(&directory);
    let output = plan.output().with_context(|| format!("cannot run {}", program.display()))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.code() == Some(1), "a plan with a Pending pod ended with {}: {stderr}", output.status);
    let summary = &serde_json::from_slice::<Value>(&output.stdout)?["summary"];
    ensure!(summary["scheduled"] == 2 && summary["pending"] == 1, "two of three pods should fit, but got {summary}");
    println!("{} plans the README's example", program.display());
    Ok(())
}
