//! The highest usage of each three hours in the last eight days, and a fading memory of what came before.

use std::time::Duration;

use plimsoll_load::{Damage, Reader, Writer};

/// The time that one peak stands for.
pub const CELL_SECONDS: u64 = 3 * 3600;
/// Eight days keep a weekly peak until it has come again.
const N_CELLS: usize = 64;
/// What is older than the cells counts half as much after each of these spans.
const HALF_LIFE_SECONDS: f32 = 4.0 * 86_400.0;
const UNSEEN: f32 = -1.0;

/// How much something still counts that was seen so long ago.
pub(crate) fn weight_after(age: Duration) -> f32 {
    let beyond_the_cells = age.as_secs().saturating_sub(N_CELLS as u64 * CELL_SECONDS);
    (-(beyond_the_cells as f32) / HALF_LIFE_SECONDS).exp2()
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Peaks {
    /// The peaks, oldest first.
    cells: [f32; N_CELLS],
    /// The number of the last cell, counted from the Unix epoch.
    newest: u64,
    /// What is left of the peaks that have dropped out.
    older: f32,
    /// The highest of all these.
    highest: f32,
}

impl Default for Peaks {
    fn default() -> Self {
        Self { cells: [UNSEEN; N_CELLS], newest: 0, older: 0.0, highest: 0.0 }
    }
}

impl Peaks {
    pub(crate) fn observe(&mut self, now: Duration, value: f32) {
        let cell = now.as_secs() / CELL_SECONDS;
        if cell > self.newest {
            // A gap teaches nothing, so however long it is, the newest peaks stay.
            let n_passed = (cell - self.newest).min(N_CELLS as u64 / 2);
            for _ in 0..n_passed {
                self.older = (self.older * (-(CELL_SECONDS as f32) / HALF_LIFE_SECONDS).exp2()).max(self.cells[0]);
                self.cells.rotate_left(1);
                self.cells[N_CELLS - 1] = UNSEEN;
            }
            self.newest = cell;
            self.highest = self.cells.into_iter().fold(self.older, f32::max);
        }
        self.cells[N_CELLS - 1] = self.cells[N_CELLS - 1].max(value);
        self.highest = self.highest.max(value);
    }

    /// Raises each peak to the other's for the same time.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.observe(Duration::from_secs(other.newest * CELL_SECONDS), UNSEEN);
        let n_behind = ((self.newest - other.newest) as usize).min(N_CELLS);
        for (ours, theirs) in self.cells.iter_mut().zip(&other.cells[n_behind..]) {
            *ours = ours.max(*theirs);
        }
        self.highest = self.cells.into_iter().fold(self.older, f32::max);
    }

    pub(crate) fn highest(&self) -> f32 {
        self.highest
    }

    /// The highest peak of the last few hours, and of the next few a day ago and a week ago.
    pub(crate) fn likely_now(&self) -> f32 {
        const DAY: usize = (86_400 / CELL_SECONDS) as usize;
        let two_from = |n_back: usize| &self.cells[N_CELLS - 1 - n_back..][..2];
        [1, DAY, 7 * DAY].into_iter().flat_map(two_from).copied().fold(0.0, f32::max)
    }

    /// The value that this share of the peaks have stayed under.
    pub(crate) fn quantile(&self, share: f32) -> f32 {
        let mut cells = self.cells;
        cells.sort_unstable_by(f32::total_cmp);
        let seen = &cells[cells.partition_point(|cell| *cell < 0.0)..];
        seen.get((seen.len() as f32 * share) as usize).or(seen.last()).copied().unwrap_or(0.0)
    }

    /// The peaks from the first that was seen, oldest first.
    pub(crate) fn series(&self) -> impl Iterator<Item = Option<f32>> {
        self.cells.into_iter().map(|cell| (cell >= 0.0).then_some(cell)).skip_while(Option::is_none)
    }

    pub(crate) fn write(&self, out: &mut Writer) {
        out.shape(&self.cells);
        out.time(Duration::from_secs(self.newest * CELL_SECONDS));
        out.amount(self.older);
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, Damage> {
        let cells: [f32; N_CELLS] = reader.shape()?;
        let newest = reader.time()?.as_secs() / CELL_SECONDS;
        let older = reader.amount()?;
        Ok(Self { cells, newest, older, highest: cells.into_iter().fold(older, f32::max) })
    }
}
