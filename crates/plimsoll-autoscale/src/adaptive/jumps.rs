//! Jumps in demand that come at a fixed time of the day or the week, for which pods must be started beforehand.

use std::time::Duration;

use plimsoll_load::{Damage, Pattern, Reader, Slot, Writer};

/// A half hour that is usually this many times as busy as the one before begins with a jump. The forecast's trend
/// follows a gentler rise well enough.
const JUMP_RATIO: f32 = 1.5;

/// The daily and weekly shape of a workload's demand, in millicores.
#[derive(Clone, Debug)]
pub(super) struct Jumps(Pattern);

impl Default for Jumps {
    fn default() -> Self {
        Self(Pattern::weekly())
    }
}

impl Jumps {
    /// Takes in the demand of one step. Returns whether the shape has changed.
    pub(super) fn observe(&mut self, now: Duration, demand: f64, step: Duration) -> bool {
        self.0.observe(now, demand as f32, step.as_secs_f32())
    }

    /// The demand after a jump that is due within `lead`, or has been due in this half hour. It is 0 if there is none.
    pub(super) fn demand_ahead(&self, now: Duration, lead: Duration) -> f64 {
        self.after_jump_in(Slot::at(now + lead)).unwrap_or(0.0).into()
    }

    fn after_jump_in(&self, slot: Slot) -> Option<f32> {
        let before = self.0.expected(slot.plus(-1))?;
        let during = self.0.expected(slot)?;
        // A jump in the middle of a slot shows only in part in that slot's mean.
        (during > JUMP_RATIO * before).then(|| during.max(self.0.expected(slot.plus(1)).unwrap_or(0.0)))
    }

    pub(super) fn write(&self, out: &mut Writer) {
        self.0.write_day(out);
        self.0.write_week(out);
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Damage> {
        let mut pattern = Pattern::read_day(reader)?;
        pattern.read_week(reader)?;
        Ok(Self(pattern))
    }
}
