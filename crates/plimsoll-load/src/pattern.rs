//! How one quantity moves through a day and a week, believed only as far as that has foretold it.

use std::time::Duration;

use crate::encoding::{Damage, Reader, Writer};

/// A day is cut into this many slots, of half an hour each.
pub const N_SLOTS: usize = 48;
/// The length of a slot.
pub const SLOT_SECONDS: u64 = 1800;
const N_HOURS: usize = 168;
/// The value of a slot or an hour that has not been seen.
const UNSEEN: f32 = -1.0;
/// For how many slots a shape's record counts. A daily shape is judged by three days, and a weekly one by two weeks.
const DAILY_MEMORY: f64 = 144.0;
const WEEKLY_MEMORY: f64 = 672.0;
/// A shape's record counts once it has this many slots.
const PRIOR_SLOTS: f64 = 8.0;
/// A daily shape with no record is believed as far as it resembles itself this many slots later.
const SWELL_SLOTS: usize = 6;

/// A half hour, counted from the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot(u64);

impl Slot {
    /// The slot that a time since the Unix epoch is in.
    pub fn at(time: Duration) -> Self {
        Self(time.as_secs() / SLOT_SECONDS)
    }

    /// The slot that comes so many later, or earlier.
    pub fn plus(self, n_slots: i64) -> Self {
        Self(self.0.saturating_add_signed(n_slots))
    }

    /// The slot's position in its day, in UTC.
    fn of_day(self) -> usize {
        self.0 as usize % N_SLOTS
    }

    fn hour(self) -> u64 {
        self.0 / 2
    }

    fn hour_of_week(self) -> usize {
        self.hour() as usize % N_HOURS
    }
}

/// A mean over time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Mean {
    value: f32,
    seconds: f32,
}

impl Mean {
    fn add(&mut self, value: f32, seconds: f32) {
        self.seconds += seconds;
        self.value += (value - self.value) * (seconds / self.seconds);
    }

    /// Takes the mean into a shape's cell, in which each earlier value counts half as much as the next.
    fn close_into(&mut self, cell: &mut f32) {
        let Self { value, seconds } = std::mem::take(self);
        if seconds > 0.0 {
            *cell = if *cell == UNSEEN { value.max(0.0) } else { (*cell + value.max(0.0)) / 2.0 };
        }
    }
}

/// How well a shape has foretold: the least-squares fit of what came against what the shape said.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Skill {
    product: f64,
    square: f64,
}

impl Skill {
    fn add(&mut self, foretold: f32, actual: f32, memory: f64) {
        let kept = 1.0 - 1.0 / memory;
        self.product = self.product * kept + f64::from(foretold) * f64::from(actual);
        self.square = self.square * kept + f64::from(foretold).powi(2);
    }

    /// The share of the shape that is to be believed, given what would be believed with no record.
    fn weight(self, prior: Self) -> f32 {
        let square = self.square + prior.square;
        if square > 0.0 { ((self.product + prior.product) / square).clamp(0.0, 1.0) as f32 } else { 0.0 }
    }

    fn write(self, out: &mut Writer) {
        let root = self.square.sqrt();
        out.number(root as f32);
        out.number(if root > 0.0 { (self.product / root) as f32 } else { 0.0 });
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Damage> {
        let root = f64::from(reader.amount()?);
        Ok(Self { product: root * f64::from(reader.number()?), square: root * root })
    }
}

/// The daily and the weekly shape of one quantity. Its size does not grow with time.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    /// The mean of each slot of the day, in UTC.
    daily: [f32; N_SLOTS],
    /// The mean of each hour of the week. It is empty if no weekly shape is learnt.
    weekly: Vec<f32>,
    /// The slot of the last sample.
    slot: Slot,
    in_slot: Mean,
    in_hour: Mean,
    daily_skill: Skill,
    weekly_skill: Skill,
    /// These three follow from the rest, and are worked out when a slot ends.
    daily_mean: f32,
    daily_weight: f32,
    weekly_weight: f32,
}

impl Pattern {
    /// A pattern that has seen nothing, and will learn a daily shape only.
    pub fn daily() -> Self {
        Self {
            daily: [UNSEEN; N_SLOTS],
            weekly: Vec::new(),
            slot: Slot::default(),
            in_slot: Mean::default(),
            in_hour: Mean::default(),
            daily_skill: Skill::default(),
            weekly_skill: Skill::default(),
            daily_mean: 0.0,
            daily_weight: 0.0,
            weekly_weight: 0.0,
        }
    }

    /// A pattern that has seen nothing, and will learn both shapes.
    pub fn weekly() -> Self {
        Self::daily().with_week()
    }

    /// The same pattern, which from now on learns a weekly shape too.
    pub(crate) fn with_week(mut self) -> Self {
        self.weekly.resize(N_HOURS, UNSEEN);
        self
    }

    /// A pattern with this daily shape, which is believed until it fails to foretell.
    pub(crate) fn from_daily_shape(shape: [Option<f32>; N_SLOTS]) -> Self {
        let mut pattern = Self { daily: shape.map(|value| value.unwrap_or(UNSEEN)), ..Self::daily() };
        let (_, square) = pattern.mean_and_prior();
        pattern.daily_skill = Skill { product: square, square };
        pattern.weigh();
        pattern
    }

    /// Takes in a value that stands for so many seconds. Returns whether a slot has ended before it.
    pub fn observe(&mut self, now: Duration, value: f32, seconds: f32) -> bool {
        let slot = Slot::at(now);
        let has_ended = slot != self.slot && self.in_slot.seconds > 0.0;
        if has_ended {
            self.close_slot(slot);
        }
        self.slot = slot;
        self.in_slot.add(value, seconds);
        self.in_hour.add(value, seconds);
        has_ended
    }

    fn close_slot(&mut self, next: Slot) {
        let slot = self.slot;
        let actual = self.in_slot.value;
        if let Some(by_day) = self.by_day(slot) {
            let foretold = self.daily[slot.of_day()] - self.daily_mean;
            self.daily_skill.add(foretold, actual - self.daily_mean, DAILY_MEMORY);
            if let Some(of_hour) = self.of_hour(slot) {
                self.weekly_skill.add(of_hour - by_day, actual - by_day, WEEKLY_MEMORY);
            }
        }
        self.in_slot.close_into(&mut self.daily[slot.of_day()]);
        if next.hour() != slot.hour() {
            let mut unkept = UNSEEN;
            self.in_hour.close_into(self.weekly.get_mut(slot.hour_of_week()).unwrap_or(&mut unkept));
        }
        self.weigh();
    }

    /// The daily shape's mean, and the sum of squares that a record of [`PRIOR_SLOTS`] would have.
    fn mean_and_prior(&self) -> (f64, f64) {
        let n_seen = self.n_slots_seen().max(1) as f64;
        let seen = || self.daily.iter().filter(|value| **value != UNSEEN).map(|value| f64::from(*value));
        let mean = seen().sum::<f64>() / n_seen;
        (mean, PRIOR_SLOTS * seen().map(|value| (value - mean).powi(2)).sum::<f64>() / n_seen)
    }

    fn weigh(&mut self) {
        let (mean, square) = self.mean_and_prior();
        self.daily_mean = mean as f32;
        // A swell of hours is likely to come again, and a spike is not. Few workloads have a week, so that must earn all.
        let lacking = (square - self.daily_skill.square).max(0.0);
        self.daily_weight =
            self.daily_skill.weight(Skill { product: lacking * self.smoothness(mean), square: lacking });
        self.weekly_weight = self.weekly_skill.weight(Skill { product: 0.0, square });
    }

    /// The correlation of the daily shape with itself [`SWELL_SLOTS`] later, from 0 to 1.
    fn smoothness(&self, mean: f64) -> f64 {
        let later = self.daily.iter().cycle().skip(SWELL_SLOTS);
        let mut fit = Skill::default();
        for (earlier, later) in self.daily.iter().zip(later).filter(|pair| *pair.0 != UNSEEN && *pair.1 != UNSEEN) {
            fit.add(earlier - mean as f32, later - mean as f32, f64::INFINITY);
        }
        fit.weight(Skill::default()).into()
    }

    fn by_day(&self, slot: Slot) -> Option<f32> {
        let of_slot = self.daily[slot.of_day()];
        (of_slot != UNSEEN).then_some(self.daily_mean + self.daily_weight * (of_slot - self.daily_mean))
    }

    fn of_hour(&self, slot: Slot) -> Option<f32> {
        self.weekly.get(slot.hour_of_week()).copied().filter(|value| *value != UNSEEN)
    }

    /// The value that is usual in a slot. It is `None` if that time of day has not been seen.
    pub fn expected(&self, slot: Slot) -> Option<f32> {
        let by_day = self.by_day(slot)?;
        Some(self.of_hour(slot).map_or(by_day, |of_hour| by_day + self.weekly_weight * (of_hour - by_day)))
    }

    /// The highest value that is usual at any time of the week.
    pub fn highest(&self) -> f32 {
        let n_slots = if self.weekly_weight > 0.0 { 2 * N_HOURS } else { N_SLOTS };
        (0..n_slots as u64).filter_map(|slot| self.expected(Slot(slot))).fold(0.0, f32::max)
    }

    /// How many slots of the day have been seen.
    pub fn n_slots_seen(&self) -> usize {
        self.daily.iter().filter(|value| **value != UNSEEN).count()
    }

    /// Writes all but the weekly shape, in 72 bytes.
    pub fn write_day(&self, out: &mut Writer) {
        out.shape(&self.daily);
        out.amount(self.in_slot.value);
        out.number(self.in_slot.seconds);
        out.time(Duration::from_secs(self.slot.0 * SLOT_SECONDS));
        self.daily_skill.write(out);
    }

    /// Writes the weekly shape, in 180 bytes. The pattern must have one.
    pub fn write_week(&self, out: &mut Writer) {
        out.shape(&self.weekly);
        self.weekly_skill.write(out);
    }

    /// Reads what [`Self::write_day`] has written.
    pub fn read_day(reader: &mut Reader<'_>) -> Result<Self, Damage> {
        let daily = reader.shape()?;
        let in_slot = Mean { value: reader.amount()?, seconds: reader.amount()? };
        let slot = Slot::at(reader.time()?);
        let daily_skill = Skill::read(reader)?;
        let mut pattern = Self { daily, slot, in_slot, in_hour: in_slot, daily_skill, ..Self::daily() };
        pattern.weigh();
        Ok(pattern)
    }

    /// Adds what [`Self::write_week`] has written.
    pub fn read_week(&mut self, reader: &mut Reader<'_>) -> Result<(), Damage> {
        self.weekly = reader.shape::<N_HOURS>()?.into();
        self.weekly_skill = Skill::read(reader)?;
        self.weigh();
        Ok(())
    }
}
