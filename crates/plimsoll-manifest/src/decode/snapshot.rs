//! The first item of what `plimsoll snapshot` writes.

use crate::syntax::Value;
use crate::{Diagnostic, some_of};

/// The format that is written, and the newest that is read. It rises only if an older reader would plan wrongly.
pub const SNAPSHOT_FORMAT: u32 = 1;

/// Warns of what the snapshot lacks.
pub(super) fn header(object: Value<'_>) -> Vec<Diagnostic> {
    let format = object.require("format");
    if let Some(newer) = format.int(1..=u32::MAX).filter(|format| *format > SNAPSHOT_FORMAT) {
        let message = format!("the snapshot has format {newer}, and this Plimsoll reads up to {SNAPSHOT_FORMAT}");
        format.fail(message, "upgrade Plimsoll, or take the snapshot again with this version");
        return Vec::new();
    }
    let (forbidden, unserved): (Vec<_>, Vec<_>) =
        object.get("missing").list().partition(|it| it.get("reason").str() == "Forbidden");
    let warning = |missing: &[Value<'_>], why: &str, help: &str| {
        let resources = some_of(missing.iter().map(|it| it.get("resource").str()), 30);
        let message = format!("the snapshot lacks what {why}: {resources}");
        (!missing.is_empty()).then(|| Diagnostic::warning(message).help(help))
    };
    let help = "pods that depend on these may be planned wrongly; ask for the right to list them in the whole cluster";
    let forbidden = warning(&forbidden, "the user may not list", help);
    let unserved = warning(&unserved, "the API server does not serve", "if the cluster has any, add them with -f");
    forbidden.into_iter().chain(unserved).collect()
}
