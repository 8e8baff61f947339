//! The header of a load file, which says what each column holds.

use crate::csv::{Cell, CsvReader};
use crate::diagnostic::Finding;

pub(super) const SERIES_HEADING: &str = "series";
pub(super) const METRIC_HEADING: &str = "metric";
pub(super) const HEADER_HELP: &str =
    "start the file with series,metric,0,300 and so on: the times are seconds since the start";

/// What a column holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Column {
    Series,
    Metric,
    /// The column holds the values at the next of the header's times.
    Samples,
    /// The column has no heading and comes before all that have. Data frames are saved with their row numbers there.
    Margin,
    /// The column has no heading, and so must be empty.
    Gap,
}

/// The row that names the columns.
#[derive(PartialEq, Eq)]
pub(super) struct Header {
    pub(super) columns: Vec<Column>,
    /// The time of each column of samples, in seconds since the start.
    pub(super) times: Vec<u64>,
}

impl Header {
    /// Reads a row that has the headings of the series and the metric.
    pub(super) fn parse(cells: &[Cell<'_>], reader: &CsvReader<'_>) -> Result<Self, Box<Finding>> {
        let mut header = Self { columns: Vec::new(), times: Vec::new() };
        for cell in cells {
            let column = header.next_column(cell);
            if column == Column::Samples {
                header.add_time(cell, reader)?;
            }
            header.columns.push(column);
        }
        if header.times.is_empty() {
            return Err(cells[0].fault("the header has no times", HEADER_HELP));
        }
        Ok(header)
    }

    fn next_column(&self, heading: &Cell<'_>) -> Column {
        if heading.is(SERIES_HEADING) && !self.columns.contains(&Column::Series) {
            Column::Series
        } else if heading.is(METRIC_HEADING) && !self.columns.contains(&Column::Metric) {
            Column::Metric
        } else if !heading.text.is_empty() {
            Column::Samples
        } else if self.columns.last().is_none_or(|last| *last == Column::Margin) {
            Column::Margin
        } else {
            Column::Gap
        }
    }

    fn add_time(&mut self, cell: &Cell<'_>, reader: &CsvReader<'_>) -> Result<(), Box<Finding>> {
        let seconds = reader.number(cell)?;
        if seconds.fract() != 0.0 {
            return Err(cell.fault("this is not a whole number of seconds", HEADER_HELP));
        }
        let time = seconds as u64;
        match self.times.last() {
            None if time != 0 => return Err(cell.fault("the first time is not 0", HEADER_HELP)),
            Some(previous) if time <= *previous => {
                return Err(cell.fault(format!("this time does not come after {previous}"), "put the columns in order"));
            }
            _ => self.times.push(time),
        }
        Ok(())
    }

    /// Returns the cell of a row that is in the column of the series or of the metric.
    pub(super) fn cell_in<'c, 't>(&self, column: Column, row: &'c [Cell<'t>]) -> Option<&'c Cell<'t>> {
        row.get(self.columns.iter().position(|other| *other == column)?)
    }
}
