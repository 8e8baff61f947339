use std::path::Path;

use plimsoll_snapshot::Snapshot;

use super::{counted, plain};

pub(crate) fn summary(snapshot: &Snapshot, file: Option<&Path>) -> String {
    let count =
        |is_wanted: fn(&str) -> bool| snapshot.counts().iter().filter(|it| is_wanted(it.0)).map(|it| it.1).sum();
    let nodes = counted(count(|kind| kind == "Node"), "node");
    let pods = counted(count(|kind| kind == "Pod"), "pod");
    let others = counted(count(|kind| !matches!(kind, "Node" | "Pod")), "other object");
    let place = file.map(|path| format!(" to {}", path.display())).unwrap_or_default();
    plain(&format!("wrote {nodes}, {pods} and {others} from {}{place}", snapshot.server)).into_owned()
}
