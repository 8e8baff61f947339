//! The flags, and the parsers of values, that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint};
use plimsoll_client::Source;

/// The values of `--output` for a command that has no page.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// A summary that fits a screen
    #[default]
    Table,
    /// Every pod and every node
    Wide,
    /// For programs
    Json,
}

/// The values of `--output` for `plan`, which can also write a page.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum ReportFormat {
    /// A summary that fits a screen
    #[default]
    Table,
    /// Everything, however long
    Wide,
    /// For programs
    Json,
    /// One page that needs nothing else, with every node and pod
    Html,
}

/// The values of `--output` for `check` and `diff`, whose findings can also go to a pull request.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum FindingsFormat {
    /// A few lines for each finding
    #[default]
    Table,
    /// Everything, with kube-scheduler's own messages and the patches
    Wide,
    /// For programs
    Json,
    /// One page that needs nothing else
    Html,
    /// Annotations for GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// A comment for a pull request
    Markdown,
}

// The flags that pick a cluster. This is no doc comment, since clap would take that for a command's description.
#[derive(Args)]
pub(crate) struct SourceArgs {
    /// The kubeconfig of the cluster [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl SourceArgs {
    /// Returns where the client is to find the cluster and its credentials.
    pub(crate) fn source(&self) -> Source {
        Source { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }
}

/// A flag's value is not a duration that Go would read, or is a day or more.
#[derive(Debug, thiserror::Error)]
#[error("write a duration of under a day, such as 500ms, 10s or 1m30s")]
pub(crate) struct InvalidDuration;

/// Parses a duration of under a day, written as Kubernetes' own flags have it, such as `1m30s`.
pub(crate) fn duration(text: &str) -> Result<Duration, InvalidDuration> {
    plimsoll_manifest::go_duration(text).ok_or(InvalidDuration)
}

/// Whether the text is a label in the sense of RFC 1123, as the name of a namespace must be.
///
/// Upstream: `IsDNS1123Label` in `staging/src/k8s.io/apimachinery/pkg/util/validation/validation.go`.
pub(crate) fn is_dns_label(text: &str) -> bool {
    let has_allowed_characters = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    has_allowed_characters && (1..=63).contains(&text.len()) && !text.starts_with('-') && !text.ends_with('-')
}
