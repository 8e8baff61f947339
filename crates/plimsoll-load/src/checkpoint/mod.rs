//! Workloads' histories as text of a bounded size, and the merging of what two models have learnt.
//!
//! Format 1 is the base64 of, in little-endian: the two ratios of usage to requests, a record for each workload, and the
//! FNV-1a hash of all that.

#[cfg(test)]
mod tests;

use std::collections::hash_map::Entry;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use plimsoll_model::{Checkpoint, format_str};

use crate::history::{History, N_SLOTS, SLOT_SECONDS, Series};
use crate::workload::fnv1a;
use crate::{Model, WorkloadId};

const FORMAT: u32 = 1;
/// A ConfigMap holds 1 MiB.
const MAX_TEXT_LEN: usize = 880_000;
/// The ratios and the hash.
const FRAME_LEN: usize = 16;
const RECORD_LEN: usize = 16 + 2 * (24 + N_SLOTS);
const MAX_RECORDS: usize = (MAX_TEXT_LEN / 4 * 3 - FRAME_LEN) / RECORD_LEN;
/// A slot is a byte: this, or else its usage in steps up to the highest of the day.
const UNSEEN: u8 = u8::MAX;
const N_STEPS: f32 = 254.0;
/// As for a sample.
const MAX_AMOUNT: f32 = 1e18;
/// Memory that costs about as much as a millicore.
const BYTES_PER_MILLICORE: f32 = 4e6;
/// In seconds, the time constant with which a history loses its worth while it gets no sample.
const WORTH_LASTS: f32 = 86_400.0;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CheckpointError {
    #[error("is damaged: {0}")]
    Damaged(&'static str),
    #[error("has format {0}, and this Plimsoll reads up to {FORMAT}")]
    Newer(u32),
}

use CheckpointError::{Damaged, Newer};

impl Model {
    /// Where not all fit, it has the workloads whose pods are largest and best known.
    pub fn checkpoint(&self) -> Checkpoint {
        let newest = self.workloads.values().map(|it| it.updated).max().unwrap_or_default();
        let weight = |history: &History| {
            let [cpu, memory] = history.series.each_ref().map(|it| it.highest().max(it.mean));
            (cpu + memory / BYTES_PER_MILLICORE) * history.worth(newest)
        };
        let mut kept = Vec::from_iter(self.workloads.iter().map(|(id, history)| (weight(history), id, history)));
        kept.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        let mut bytes = Vec::from_iter(self.ratio.into_iter().flat_map(f32::to_le_bytes));
        for (_, id, history) in kept.into_iter().take(MAX_RECORDS) {
            bytes.extend(id.0.to_le_bytes());
            bytes.extend(u32::try_from(history.updated.as_secs()).unwrap_or(u32::MAX).to_le_bytes());
            bytes.extend(
                [history.covered, history.covered_in_slot].into_iter().flat_map(|it| (it as u16).to_le_bytes()),
            );
            history.series.iter().for_each(|series| write_series(series, &mut bytes));
        }
        seal(bytes)
    }

    /// It knows nothing of nodes until its first round.
    pub fn from_checkpoint(checkpoint: &Checkpoint) -> Result<Self, CheckpointError> {
        match checkpoint.format.parse::<u32>() {
            Ok(FORMAT) => {}
            Ok(newer) if newer > FORMAT => return Err(Newer(newer)),
            _ => return Err(Damaged("it names no format")),
        }
        if checkpoint.history.len() > MAX_TEXT_LEN {
            return Err(Damaged("it is too long"));
        }
        let bytes = STANDARD.decode(checkpoint.history.trim()).map_err(|_| Damaged("it is not base64"))?;
        let (body, hash) = bytes.split_last_chunk().ok_or(CUT_SHORT)?;
        if u64::from_le_bytes(*hash) != fnv1a(body.iter().copied()) {
            return Err(Damaged("its checksum does not match"));
        }
        let (mut reader, mut model) = (Reader(body), Self::default());
        model.ratio = [reader.number(0.0, 100.0)?, reader.number(0.0, 100.0)?];
        while !reader.0.is_empty() {
            model.workloads.insert(WorkloadId(u64::from_le_bytes(reader.take()?)), reader.history()?);
        }
        Ok(model)
    }

    /// Of two histories of one workload, the better informed is kept.
    pub fn merge(&mut self, other: Self, now: Duration) {
        if self.workloads.is_empty() {
            self.ratio = other.ratio;
        }
        for (id, theirs) in other.workloads {
            match self.workloads.entry(id) {
                Entry::Occupied(ours) if ours.get().worth(now) >= theirs.worth(now) => {}
                entry => _ = entry.insert_entry(theirs),
            }
        }
        self.forget(now);
    }

    /// Whether the workload has been seen at every time of day.
    pub fn knows_a_day_of(&self, workload: WorkloadId) -> bool {
        self.workloads.get(&workload).is_some_and(|history| history.n_slots_seen() == N_SLOTS)
    }
}

impl History {
    fn n_slots_seen(&self) -> usize {
        self.series[0].shape.iter().flatten().count()
    }

    fn worth(&self, now: Duration) -> f32 {
        let age = now.abs_diff(self.updated).as_secs_f32();
        (self.n_slots_seen() as f32 * SLOT_SECONDS as f32 + self.covered) * (-age / WORTH_LASTS).exp()
    }
}

impl Series {
    fn highest(&self) -> f32 {
        self.shape.into_iter().flatten().fold(0.0, f32::max)
    }
}

fn seal(mut bytes: Vec<u8>) -> Checkpoint {
    bytes.extend(fnv1a(bytes.iter().copied()).to_le_bytes());
    Checkpoint { format: format_str!("{FORMAT}"), history: STANDARD.encode(bytes) }
}

fn write_series(series: &Series, bytes: &mut Vec<u8>) {
    let (Series { shape, in_slot, latest, mean, departure, variance }, highest) = (series, series.highest());
    // Rounding can leave an average just under zero, and one odd number would cost the whole checkpoint.
    let amounts = [*in_slot, *latest, *mean, variance.sqrt(), highest].map(|it| it.max(0.0));
    let numbers = amounts.into_iter().chain([departure.max(-MAX_AMOUNT)]);
    bytes.extend(numbers.flat_map(|it| it.min(MAX_AMOUNT).to_le_bytes()));
    bytes.extend(shape.map(|slot| slot.map_or(UNSEEN, |usage| (usage / highest * N_STEPS).round() as u8)));
}

const CUT_SHORT: CheckpointError = Damaged("it is cut short");

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], CheckpointError> {
        let (first, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*first)
    }

    fn number(&mut self, least: f32, most: f32) -> Result<f32, CheckpointError> {
        let number = f32::from_le_bytes(self.take()?);
        if (least..=most).contains(&number) { Ok(number) } else { Err(Damaged("a number is out of range")) }
    }

    fn history(&mut self) -> Result<History, CheckpointError> {
        Ok(History {
            updated: Duration::from_secs(u32::from_le_bytes(self.take()?).into()),
            covered: u16::from_le_bytes(self.take()?).into(),
            covered_in_slot: u16::from_le_bytes(self.take()?).into(),
            series: [self.series()?, self.series()?],
        })
    }

    fn series(&mut self) -> Result<Series, CheckpointError> {
        let mut amount = || self.number(0.0, MAX_AMOUNT);
        let (in_slot, latest, mean, spread, highest) = (amount()?, amount()?, amount()?, amount()?, amount()?);
        let departure = self.number(-MAX_AMOUNT, MAX_AMOUNT)?;
        let shape = self.take()?.map(|steps| (steps != UNSEEN).then(|| f32::from(steps) / N_STEPS * highest));
        Ok(Series { shape, in_slot, latest, mean, departure, variance: spread * spread })
    }
}
