//! Workloads' histories as text of a bounded size, and the merging of what two models have learnt.
//!
//! Format 2 has the two ratios of usage to requests, the number of workloads, and a record for each, with the most
//! important first. The weekly shapes follow in the same order, for as many as there is room.

mod format_1;
#[cfg(test)]
mod tests;

use std::time::Duration;

use plimsoll_model::{Checkpoint, format_str};

use crate::amounts::Resource;
use crate::encoding::{CheckpointError, Damage, Reader, Writer, known_format};
use crate::history::{History, Series};
use crate::model::Model;
use crate::pattern::{N_SLOTS, Pattern, SLOT_SECONDS};
use crate::workload::WorkloadId;

const FORMAT: u32 = 2;
/// As base64, so many bytes just fit in the 1 MiB of a ConfigMap.
const MAX_BYTES: usize = 780_000;
/// So many records of 184 bytes fit.
const MAX_RECORDS: usize = 4200;
const WEEK_BYTES: usize = 180;
/// No ratio of usage to requests that was written is above this.
const MAX_RATIO: f32 = 100.0;
/// So much memory costs about as much as a millicore.
const BYTES_PER_MILLICORE: f32 = 4e6;
/// The time constant with which a history loses its worth while it gets no sample, in seconds.
const WORTH_FADES_SECONDS: f32 = 86_400.0;

/// A history, and how much would be lost without it.
struct Ranked<'a> {
    id: WorkloadId,
    history: &'a History,
    importance: f32,
}

impl Model {
    /// The histories, as text that fits in a ConfigMap. Where not all fit, it has the workloads whose pods are largest
    /// and best known.
    pub fn checkpoint(&self) -> Checkpoint {
        let newest = self.workloads.values().map(|history| history.updated).max().unwrap_or_default();
        let mut ranked = Vec::new();
        for (&id, history) in &self.workloads {
            let [cpu, memory] = history.series.each_ref().map(|series| series.pattern.highest().max(series.mean));
            let importance = (cpu + memory / BYTES_PER_MILLICORE) * history.worth(newest);
            ranked.push(Ranked { id, history, importance });
        }
        ranked.sort_unstable_by(|one, other| other.importance.total_cmp(&one.importance).then(one.id.cmp(&other.id)));
        ranked.truncate(MAX_RECORDS);

        let mut out = Writer::default();
        self.usage_ratio.into_iter().for_each(|ratio| out.amount(ratio));
        out.amount(ranked.len() as f32);
        for Ranked { id, history, .. } in &ranked {
            out.id(*id);
            write_history(history, &mut out);
        }
        let n_weeks = (MAX_BYTES - out.n_bytes()) / WEEK_BYTES;
        for Ranked { history, .. } in ranked.iter().take(n_weeks) {
            history.series[Resource::Cpu].pattern.write_week(&mut out);
        }
        Checkpoint { format: format_str!("{FORMAT}"), history: out.seal() }
    }

    /// The model that a checkpoint holds. It knows nothing of nodes until its first round.
    pub fn from_checkpoint(checkpoint: &Checkpoint) -> Result<Self, CheckpointError> {
        let read_workloads = match known_format(&checkpoint.format, FORMAT)? {
            1 => format_1::read_workloads,
            _ => read_workloads,
        };
        let mut model = Self::default();
        Reader::open(&checkpoint.history, |reader| {
            for ratio in &mut model.usage_ratio {
                *ratio = Some(reader.amount()?).filter(|ratio| *ratio <= MAX_RATIO).ok_or(Damage::OutOfRange)?;
            }
            read_workloads(reader, &mut model)
        })?;
        Ok(model)
    }

    /// Takes in what another model has learnt. Of two histories of one workload, the better informed is kept.
    pub fn merge(&mut self, other: Self, now: Duration) {
        if self.workloads.is_empty() {
            self.usage_ratio = other.usage_ratio;
        }
        for (id, theirs) in other.workloads {
            let is_ours_as_good = self.workloads.get(&id).is_some_and(|ours| ours.worth(now) >= theirs.worth(now));
            if !is_ours_as_good {
                self.workloads.insert(id, theirs);
            }
        }
        self.forget_old_workloads(now);
    }

    /// Whether the workload has been seen at every time of day.
    pub fn knows_a_day_of(&self, workload: WorkloadId) -> bool {
        self.workloads.get(&workload).is_some_and(|history| history.n_slots_seen() == N_SLOTS)
    }
}

impl History {
    fn n_slots_seen(&self) -> usize {
        self.series[Resource::Cpu].pattern.n_slots_seen()
    }

    /// How well informed the history is: the seconds that it covers, fading with the time since its last sample.
    fn worth(&self, now: Duration) -> f32 {
        let age = now.abs_diff(self.updated).as_secs_f32();
        (self.n_slots_seen() as f32 * SLOT_SECONDS as f32 + self.covered) * (-age / WORTH_FADES_SECONDS).exp()
    }
}

fn write_history(history: &History, out: &mut Writer) {
    out.time(history.updated);
    out.amount(history.covered);
    for series in &history.series {
        series.pattern.write_day(out);
        out.amount(series.latest);
        out.amount(series.mean);
        out.number(series.departure);
    }
}

fn read_workloads(reader: &mut Reader<'_>, model: &mut Model) -> Result<(), Damage> {
    let mut records = Vec::new();
    for _ in 0..reader.amount()? as usize {
        let id = reader.id()?;
        let updated = reader.time()?;
        let covered = reader.amount()?;
        let cpu = read_series(reader)?;
        let series = [Series { pattern: cpu.pattern.with_week(), ..cpu }, read_series(reader)?];
        records.push((id, History { updated, covered, series }));
    }
    for (id, mut history) in records {
        if !reader.is_at_end() {
            history.series[Resource::Cpu].pattern.read_week(reader)?;
        }
        model.workloads.insert(id, history);
    }
    Ok(())
}

fn read_series(reader: &mut Reader<'_>) -> Result<Series, Damage> {
    let pattern = Pattern::read_day(reader)?;
    Ok(Series { pattern, latest: reader.amount()?, mean: reader.amount()?, departure: reader.number()? })
}
