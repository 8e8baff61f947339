//! A Scenario's load file: what each workload uses over time, as CSV.

mod header;

use foldhash::HashSet;
use plimsoll_model::{Key, Str};

use crate::csv::{Cell, CsvReader};
use crate::decode::brief;
use crate::diagnostic::{Diagnostic, Finding, Lines};
use crate::limits::MAX_CELLS;
use header::{Column, HEADER_HELP, Header, METRIC_HEADING, SERIES_HEADING};

/// The content of a load file, which has a column for each time and a row for each workload's metric.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// When each column begins, in seconds since the start. The times rise from 0.
    pub times: Vec<u64>,
    /// The rows under the header, in the order of the file.
    pub rows: Vec<TraceRow>,
}

/// How one metric of one workload changes over time.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceRow {
    /// The namespace and name of the workload.
    pub workload: Key,
    /// What the row's values measure.
    pub metric: TraceMetric,
    /// The value in each column. There is at least one, and the last holds to the end.
    pub values: Vec<f64>,
}

/// What a row of a load file measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TraceMetric {
    /// The values are the millicores that each pod uses.
    CpuMilli,
    /// The values are the mebibytes of memory that each pod uses.
    MemMib,
    /// The values are the millicores that the workload uses in all, which its ready pods share.
    CpuMilliTotal,
}

const METRIC_NAMES: [(&str, TraceMetric); 3] = [
    ("cpu_milli", TraceMetric::CpuMilli),
    ("mem_mib", TraceMetric::MemMib),
    ("cpu_milli_total", TraceMetric::CpuMilliTotal),
];

impl TraceRow {
    /// Returns the value that holds from the time at this position of [`Trace::times`].
    pub fn value(&self, column: usize) -> f64 {
        self.values.get(column).or(self.values.last()).copied().unwrap_or(0.0)
    }
}

impl Trace {
    /// Reads the `text` of the load file called `file`, and stops at its first fault. A series that names no namespace
    /// is in `namespace`.
    pub fn parse(file: &str, text: &str, namespace: &Str) -> Result<Self, Box<Diagnostic>> {
        let locate = |finding: Box<Finding>| Box::new(Lines::new(&file.into(), text).locate(*finding));
        Self::read(text, namespace).map_err(locate)
    }

    fn read(text: &str, namespace: &Str) -> Result<Self, Box<Finding>> {
        let mut reader = find_header(text)?;
        let header_cells = reader.next_row()?.unwrap_or_default();
        let header = Header::parse(&header_cells, &reader)?;
        let mut rows = Vec::new();
        let mut seen = HashSet::default();
        let mut n_values = 0;
        while let Some(cells) = reader.next_row()? {
            if cells.iter().all(Cell::is_missing) || is_repeated_header(&cells, &header, &reader)? {
                continue;
            }
            let row = parse_row(&cells, &header, &reader, namespace)?;
            if !seen.insert((row.workload.clone(), row.metric)) {
                return Err(cells[0].fault("an earlier row has the same series and metric", "remove one of them"));
            }
            n_values += row.values.len();
            if n_values > MAX_CELLS {
                let problem = format!("the file has more values than the limit of {MAX_CELLS}");
                return Err(cells[0].fault(problem, "use a longer step between the columns"));
            }
            rows.push(row);
        }
        Ok(Self { times: header.times, rows })
    }
}

/// Returns a reader that is at the header, and so past any title or notes above it.
fn find_header(text: &str) -> Result<CsvReader<'_>, Box<Finding>> {
    let is_series = |cell: &str| cell.eq_ignore_ascii_case(SERIES_HEADING);
    let is_metric = |cell: &str| cell.eq_ignore_ascii_case(METRIC_HEADING);
    let Some(reader) = CsvReader::at_header(text, [is_series, is_metric]) else {
        let content = text.trim_start();
        let problem = if content.is_empty() { "the load file is empty" } else { "the load file has no header" };
        return Err(Box::new(Diagnostic::error(problem).help(HEADER_HELP).spanning(text.len() - content.len(), 1)));
    };
    // Sorting a sheet can move its header down, and the rows above it must not pass for a title.
    if let Some(line) = reader.find_earlier_line_with(&METRIC_NAMES.map(|(name, _)| name)) {
        let error = Diagnostic::error("this row of load is above the header").help("move the header to the top");
        return Err(Box::new(error.spanning(line.start, line.len())));
    }
    Ok(reader)
}

/// Whether the row is the header again, as in files that were joined. One with other columns is a fault.
fn is_repeated_header(cells: &[Cell<'_>], header: &Header, reader: &CsvReader<'_>) -> Result<bool, Box<Finding>> {
    let is_row_of_load = header.cell_in(Column::Metric, cells).is_some_and(|cell| parse_metric(cell).is_ok());
    if is_row_of_load || !header.cell_in(Column::Series, cells).is_some_and(|cell| cell.is(SERIES_HEADING)) {
        return Ok(false);
    }
    if Header::parse(cells, reader)? != *header {
        return Err(cells[0].fault("this second header has other columns", "give all the rows the same times"));
    }
    Ok(true)
}

fn parse_row(
    cells: &[Cell<'_>],
    header: &Header,
    reader: &CsvReader<'_>,
    namespace: &Str,
) -> Result<TraceRow, Box<Finding>> {
    let series_cell = header.cell_in(Column::Series, cells);
    let Some((series_cell, metric_cell)) = series_cell.zip(header.cell_in(Column::Metric, cells)) else {
        let help = format!("write NAMESPACE/WORKLOAD, a metric and values, with {:?} between", reader.separator());
        return Err(cells[cells.len() - 1].fault("this row has only one cell", help));
    };
    let workload = parse_workload(series_cell, namespace)?;
    let metric = parse_metric(metric_cell)?;
    let Some(values) = fill_gaps(&parse_samples(cells, header, reader)?) else {
        return Err(metric_cell.fault("the row has no value", "write one, or remove the row"));
    };
    Ok(TraceRow { workload, metric, values })
}

/// Reads a row's value at each of the header's times, as far as the row goes, with `None` for each that is missing.
fn parse_samples(
    cells: &[Cell<'_>],
    header: &Header,
    reader: &CsvReader<'_>,
) -> Result<Vec<Option<f64>>, Box<Finding>> {
    let mut samples = Vec::with_capacity(cells.len());
    for (position, cell) in cells.iter().enumerate() {
        match header.columns.get(position) {
            Some(Column::Series | Column::Metric | Column::Margin) => {}
            Some(Column::Samples) if cell.is_missing() => samples.push(None),
            Some(Column::Samples) => samples.push(Some(reader.number(cell)?)),
            Some(Column::Gap) | None if cell.is_missing() => {}
            Some(Column::Gap) => {
                let help = "write its seconds since the start in the header, or remove the column";
                return Err(cell.fault("this column has no time", help));
            }
            None => {
                let help = "give the column a time; if a comma is part of a number, write the number with a point";
                return Err(cell.fault("the row is longer than the header", help));
            }
        }
    }
    Ok(samples)
}

/// Gives each missing sample the value before it, or the first one if none is before. Returns `None` if all are missing.
fn fill_gaps(samples: &[Option<f64>]) -> Option<Vec<f64>> {
    let mut held = *samples.iter().flatten().next()?;
    let mut values = Vec::with_capacity(samples.len());
    for sample in samples {
        held = sample.unwrap_or(held);
        values.push(held);
    }
    Some(values)
}

fn parse_workload(cell: &Cell<'_>, default_namespace: &str) -> Result<Key, Box<Finding>> {
    let (namespace, name) = cell.text.split_once('/').unwrap_or((default_namespace, cell.text));
    if namespace.is_empty() || name.is_empty() || name.contains('/') {
        return Err(cell.fault("this does not name a workload", "write NAMESPACE/WORKLOAD, such as default/web"));
    }
    Ok(Key { namespace: namespace.trim().into(), name: name.trim().into() })
}

fn parse_metric(cell: &Cell<'_>) -> Result<TraceMetric, Box<Finding>> {
    let Some((_, metric)) = METRIC_NAMES.into_iter().find(|(name, _)| cell.is(name)) else {
        let problem = format!("`{}` is not a metric", brief(cell.text));
        return Err(cell.fault(problem, "write cpu_milli, mem_mib or cpu_milli_total"));
    };
    Ok(metric)
}
