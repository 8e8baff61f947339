//! Reads the first format, which had no weekly shape and no record of how well the daily one foretells.
//!
//! After the two ratios of usage to requests it has a record for each workload: the id, the second of the last sample,
//! the seconds that the samples cover in all and in their last slot, and a series for each resource. A series is six
//! numbers, and a byte for each slot of the day.

use std::time::Duration;

use crate::encoding::{Damage, N_STEPS, Reader, UNSEEN_BYTE};
use crate::history::{History, Series};
use crate::model::Model;
use crate::pattern::Pattern;

pub(super) fn read_workloads(reader: &mut Reader<'_>, model: &mut Model) -> Result<(), Damage> {
    while !reader.is_at_end() {
        let id = reader.id()?;
        let updated = reader.time()?;
        let covered = u16::from_le_bytes(reader.take()?).into();
        let covered_in_slot = f32::from(u16::from_le_bytes(reader.take()?)).max(1.0);
        let cpu = read_series(reader, updated, covered_in_slot)?;
        let memory = read_series(reader, updated, covered_in_slot)?;
        let series = [Series { pattern: cpu.pattern.with_week(), ..cpu }, memory];
        model.workloads.insert(id, History { updated, covered, series });
    }
    Ok(())
}

fn read_series(reader: &mut Reader<'_>, updated: Duration, covered_in_slot: f32) -> Result<Series, Damage> {
    let in_slot = reader.amount()?;
    let latest = reader.amount()?;
    let mean = reader.amount()?;
    let _spread = reader.amount()?;
    let highest = reader.amount()?;
    let departure = reader.number()?;
    let shape = reader.take()?.map(|steps| (steps != UNSEEN_BYTE).then(|| f32::from(steps) / N_STEPS * highest));
    let mut pattern = Pattern::from_daily_shape(shape);
    pattern.observe(updated, in_slot, covered_in_slot);
    Ok(Series { pattern, latest, mean, departure })
}
