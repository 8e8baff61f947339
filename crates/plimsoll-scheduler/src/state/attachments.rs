//! Which claims are in use, and how many distinct volumes each CSI driver has on each node.

use foldhash::HashMap;
use plimsoll_model::{CsiVolume, Key, Str};

use super::Storage;
use super::nodes::remove_if;
use crate::sets::NodeId;

/// A way in which a volume comes to be on a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Claim(Key),
    Inline(CsiVolume),
    /// A VolumeAttachment of the PersistentVolume with this name.
    Attachment(Str),
}

impl Source {
    pub(crate) fn resolve(&self, storage: &Storage) -> Option<CsiVolume> {
        match self {
            Self::Claim(key) => storage.csi_volume(key),
            Self::Inline(volume) => Some(volume.clone()),
            Self::Attachment(name) => storage.volume(name)?.csi.clone(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Attachments {
    uses: HashMap<Source, Use>,
    drivers: HashMap<Str, Driver>,
}

struct Use {
    /// What the source stood for when it was counted.
    volume: Option<CsiVolume>,
    nodes: HashMap<NodeId, i32>,
}

#[derive(Default)]
pub(crate) struct Driver {
    /// By node; `u32::MAX` for no limit.
    limits: Vec<u32>,
    n_volumes: Vec<u32>,
    /// By volume handle and node, the uses by pods and by VolumeAttachments.
    users: HashMap<(Str, NodeId), [i32; 2]>,
}

impl Driver {
    /// The limit on a node and the volumes there now, if it has a limit.
    pub(crate) fn usage(&self, node: NodeId) -> Option<(u32, u32)> {
        let limit = *self.limits.get(node.index()).filter(|limit| **limit != u32::MAX)?;
        Some((limit, self.n_volumes.get(node.index()).copied().unwrap_or(0)))
    }

    pub(crate) fn has_limits(&self) -> bool {
        !self.limits.is_empty()
    }

    pub(crate) fn is_mounted(&self, handle: &Str, node: NodeId) -> bool {
        self.users.get(&(handle.clone(), node)).is_some_and(|users| users[0] > 0)
    }
}

impl Attachments {
    pub(crate) fn driver(&self, name: &str) -> Option<&Driver> {
        self.drivers.get(name)
    }

    pub(crate) fn is_used(&self, claim: &Key) -> bool {
        self.uses.contains_key(&Source::Claim(claim.clone()))
    }

    pub(super) fn set_limit(&mut self, driver: &Str, node: NodeId, limit: Option<u32>) {
        *grown(&mut self.drivers.entry(driver.clone()).or_default().limits, node, u32::MAX) = limit.unwrap_or(u32::MAX);
    }

    pub(super) fn count(&mut self, source: Source, node: NodeId, delta: i32, storage: &Storage) {
        let unused = || Use { volume: source.resolve(storage), nodes: HashMap::default() };
        let entry = self.uses.entry(source.clone()).or_insert_with(unused);
        attach(&mut self.drivers, &source, entry.volume.as_ref(), node, delta);
        *entry.nodes.entry(node).or_default() += delta;
        remove_if(&mut entry.nodes, node, |count| *count == 0);
        remove_if(&mut self.uses, source, |entry| entry.nodes.is_empty());
    }

    /// Counts a source anew, after a change to the objects that say what it stands for.
    pub(super) fn recount(&mut self, source: &Source, storage: &Storage) {
        let Some(entry) = self.uses.get_mut(source) else { return };
        let old = std::mem::replace(&mut entry.volume, source.resolve(storage));
        if old != entry.volume {
            for (&node, &count) in &entry.nodes {
                attach(&mut self.drivers, source, old.as_ref(), node, -count);
                attach(&mut self.drivers, source, entry.volume.as_ref(), node, count);
            }
        }
    }

    pub(super) fn recount_all(&mut self, storage: &Storage) {
        let sources: Vec<_> = self.uses.keys().cloned().collect();
        sources.iter().for_each(|source| self.recount(source, storage));
    }
}

fn attach(drivers: &mut HashMap<Str, Driver>, source: &Source, volume: Option<&CsiVolume>, node: NodeId, delta: i32) {
    let Some(volume) = volume else { return };
    let driver = drivers.entry(volume.driver.clone()).or_default();
    let key = (volume.handle.clone(), node);
    let users = driver.users.entry(key.clone()).or_default();
    let n_volumes = grown(&mut driver.n_volumes, node, 0);
    *n_volumes += u32::from(*users == [0, 0]);
    users[usize::from(matches!(source, Source::Attachment(_)))] += delta;
    if *users == [0, 0] {
        *n_volumes -= 1;
        driver.users.remove(&key);
    }
}

fn grown(by_node: &mut Vec<u32>, node: NodeId, filler: u32) -> &mut u32 {
    if by_node.len() <= node.index() {
        by_node.resize(node.index() + 1, filler);
    }
    &mut by_node[node.index()]
}
