//! The histories of all containers, the rounds of samples that feed them, and their checkpoints.
//!
//! A checkpoint of format 1 has, for each container in its share of the ids, that id and the history: 468 bytes.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_load::{CheckpointError, PodSummary, Reader, Resource, WorkloadId, Writer, is_plausible, known_format};
use plimsoll_model::{Checkpoint, OomKill, SizesCheckpoint, format_str};

use crate::history::ContainerHistory;

/// The most containers that have a history. Replicas count as one. They take about 35 MB.
pub const MAX_CONTAINERS: usize = 21_000;
/// Long enough for a monthly job.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(35 * 86_400);
const FORMAT: u32 = 1;
/// So many fit in the 1 MiB of a ConfigMap.
const MAX_IN_A_PIECE: usize = 2235;

/// The history of each container, by the id of its workload [with its name](WorkloadId::with_container).
#[derive(Clone, Debug, Default)]
pub struct Histories(HashMap<WorkloadId, Box<ContainerHistory>>);

/// One look at what the containers of a cluster use.
pub struct Round {
    now: Duration,
    seconds: f32,
    /// For each container, the most that any of its pods uses.
    highest: HashMap<WorkloadId, Observed>,
    kills: Vec<(WorkloadId, OomKill)>,
}

#[derive(Default)]
struct Observed {
    usage: [Option<f32>; 2],
    starting_cpu: Option<f32>,
}

impl Round {
    /// An empty round, whose samples stand for so many seconds until now.
    pub fn new(now: Duration, seconds: f32) -> Self {
        Self { now, seconds, highest: HashMap::default(), kills: Vec::new() }
    }

    /// Adds what one container of a pod uses, in millicores and bytes. `None` is for a resource that is not measured.
    pub fn add_usage(&mut self, pod: &PodSummary, container: &str, usage: [Option<f32>; 2]) {
        if !is_plausible(&usage.map(Option::unwrap_or_default)) {
            return;
        }
        let observed = self.highest.entry(pod.workload().with_container(container)).or_default();
        let [steady_cpu, memory] = &mut observed.usage;
        let cpu = if pod.is_steady_at(self.now) { steady_cpu } else { &mut observed.starting_cpu };
        for (highest, value) in [cpu, memory].into_iter().zip(usage) {
            if value > *highest {
                *highest = value;
            }
        }
    }

    /// Adds a kill of one of this workload's containers. Look at every pod, as one that keeps dying may have no sample.
    pub fn add_kill(&mut self, workload: WorkloadId, kill: &OomKill) {
        self.kills.push((workload.with_container(&kill.container), kill.clone()));
    }
}

impl Histories {
    /// The history with this id.
    pub fn get(&self, id: WorkloadId) -> Option<&ContainerHistory> {
        self.0.get(&id).map(Box::as_ref)
    }

    /// How many containers have a history.
    pub fn n_containers(&self) -> usize {
        self.0.len()
    }

    /// Takes in a history from elsewhere. If there is one already, the longer counts, with the peaks of both.
    pub fn add(&mut self, id: WorkloadId, history: ContainerHistory) {
        match self.0.entry(id) {
            Entry::Occupied(mut entry) => entry.get_mut().merge(history),
            Entry::Vacant(entry) => _ = entry.insert(Box::new(history)),
        }
    }

    /// Learns from a round. Returns whether it has shown a new kill.
    pub fn observe(&mut self, mut round: Round) -> bool {
        for (id, observed) in round.highest {
            let history = self.0.entry(id).or_default();
            for resource in Resource::ALL {
                if let Some(usage) = observed.usage[resource] {
                    history.observe(resource, round.now, round.seconds, usage);
                }
            }
            if let Some(millicores) = observed.starting_cpu {
                history.observe_start(round.now, millicores);
            }
        }
        // Of several kills of one container only the first is taken in, so the highest limit comes first.
        round.kills.sort_by_key(|(_, kill)| Reverse(kill.limit));
        let mut has_new_kill = false;
        for (id, kill) in &round.kills {
            has_new_kill |= self.0.entry(*id).or_default().observe_kill(round.now, kill);
        }
        has_new_kill
    }

    /// Drops the histories that have had no sample for long. If there are still too many, those go that are not
    /// `is_wanted`, have not been sampled lately, and are shortest, in that order of concern.
    pub fn forget(&mut self, now: Duration, is_wanted: impl Fn(WorkloadId) -> bool) {
        self.0.retain(|_, history| history.updated() + FORGOTTEN_AFTER > now || history.updated().is_zero());
        if self.0.len() <= MAX_CONTAINERS {
            return;
        }
        let worth = |id: &WorkloadId| {
            let history = &self.0[id];
            (is_wanted(*id), history.is_fresh(Resource::Memory, now), history.covered(Resource::Memory), *id)
        };
        let mut ids: Vec<WorkloadId> = self.0.keys().copied().collect();
        ids.sort_by_cached_key(worth);
        for id in &ids[..ids.len() - MAX_CONTAINERS] {
            self.0.remove(id);
        }
    }

    /// The piece of the checkpoint that belongs under this one of [`SizesCheckpoint::NAMES`], unless it is empty.
    ///
    /// A container is always in the same piece, so a save that is cut short loses nothing that was saved before.
    pub fn checkpoint(&self, piece: usize) -> Option<SizesCheckpoint> {
        let is_in_piece = |id: &WorkloadId| id.share_among(SizesCheckpoint::NAMES.len()) == piece;
        let mut histories: Vec<_> = self.0.iter().filter(|(id, _)| is_in_piece(id)).collect();
        if histories.is_empty() {
            return None;
        }
        histories.sort_unstable_by_key(|(id, history)| (Reverse(history.covered(Resource::Memory)), **id));
        let mut out = Writer::default();
        for (id, history) in histories.into_iter().take(MAX_IN_A_PIECE) {
            out.id(*id);
            history.write(&mut out);
        }
        Some(SizesCheckpoint(Checkpoint { format: format_str!("{FORMAT}"), history: out.seal() }))
    }

    /// Takes in one piece of a checkpoint. Nothing is taken from one that cannot be read whole.
    pub fn restore(&mut self, SizesCheckpoint(piece): &SizesCheckpoint) -> Result<(), CheckpointError> {
        known_format(&piece.format, FORMAT)?;
        let mut saved = Vec::new();
        Reader::open(&piece.history, |reader| {
            while !reader.is_at_end() {
                saved.push((reader.id()?, ContainerHistory::read(reader)?));
            }
            Ok(())
        })?;
        for (id, history) in saved {
            self.add(id, history);
        }
        Ok(())
    }
}
