//! A Scenario's load file: what each workload uses over time, as CSV.

use std::ops::Range;

use foldhash::HashSet;
use plimsoll_model::{Key, Str};

use crate::Diagnostic;
use crate::decode::brief;
use crate::diagnostic::{Finding, Lines};
use crate::limits::{MAX_CELLS, MAX_TIMES};

const HEADER: &str = "start the file with series,metric,0,300 and so on: the times are seconds since the start";
/// In millicores or MiB, far beyond any cluster.
const MAX_VALUE: f64 = 1e12;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// When each column begins, in seconds. They rise from 0.
    pub times: Vec<u64>,
    pub rows: Vec<TraceRow>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TraceRow {
    pub workload: Key,
    pub metric: TraceMetric,
    /// At least one. The last holds to the end.
    pub values: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TraceMetric {
    CpuMilli,
    MemMib,
    /// Shared among the workload's ready pods. The others are of each pod.
    CpuMilliTotal,
}

const METRICS: [(&str, TraceMetric); 3] = [
    ("cpu_milli", TraceMetric::CpuMilli),
    ("mem_mib", TraceMetric::MemMib),
    ("cpu_milli_total", TraceMetric::CpuMilliTotal),
];

impl TraceRow {
    pub fn value(&self, column: usize) -> f64 {
        self.values.get(column).or(self.values.last()).copied().unwrap_or(0.0)
    }
}

impl Trace {
    /// Stops at the first fault. `namespace` is for the series that name none.
    pub fn parse(file: &str, text: &str, namespace: &Str) -> Result<Self, Box<Diagnostic>> {
        Self::read(&mut Sheet::new(text), namespace).map_err(|it| Box::new(Lines::new(&file.into(), text).locate(*it)))
    }

    fn read(sheet: &mut Sheet<'_>, namespace: &Str) -> Result<Self, Box<Finding>> {
        let mut trace = Self { times: times(sheet)?, rows: Vec::new() };
        let (mut seen, mut n_cells) = (HashSet::default(), 0);
        while let Some(cells) = sheet.next_row()? {
            let row = row(&cells, trace.times.len(), sheet, namespace)?;
            n_cells += row.values.len();
            if !seen.insert((row.workload.clone(), row.metric)) {
                return Err(cells[0].fault("an earlier row has the same series and metric", "remove one of them"));
            } else if n_cells > MAX_CELLS {
                let problem = format!("the file has more values than the limit of {MAX_CELLS}");
                return Err(cells[0].fault(problem, "use a longer step between the columns"));
            }
            trace.rows.push(row);
        }
        Ok(trace)
    }
}

fn times(sheet: &mut Sheet<'_>) -> Result<Vec<u64>, Box<Finding>> {
    let empty = || Box::new(Diagnostic::error("the load file is empty").help(HEADER).spanning(0, 0));
    let cells = sheet.next_row()?.ok_or_else(empty)?;
    let is_named = |(cell, name): (&Cell<'_>, &str)| cell.text.eq_ignore_ascii_case(name);
    if cells.len() < 3 || !cells.iter().zip(["series", "metric"]).all(is_named) {
        return Err(cells[0].fault("the first row is not the header", HEADER));
    }
    let mut times: Vec<u64> = Vec::new();
    for cell in &cells[2..] {
        if cell.text.is_empty() {
            return Err(
                cell.fault("this column has no time", "write its seconds since the start, or remove the column")
            );
        }
        let time = cell.number(sheet.decimal_mark)?;
        match times.last() {
            _ if time.fract() != 0.0 => return Err(cell.fault("this is not a whole number of seconds", HEADER)),
            None if time != 0.0 => return Err(cell.fault("the first time is not 0", HEADER)),
            Some(last) if time as u64 <= *last => {
                return Err(cell.fault(format!("this time does not come after {last}"), "put the columns in order"));
            }
            _ => times.push(time as u64),
        }
    }
    Ok(times)
}

fn row(cells: &[Cell<'_>], n_times: usize, sheet: &Sheet<'_>, namespace: &Str) -> Result<TraceRow, Box<Finding>> {
    let [series, metric, numbers @ ..] = cells else {
        let help =
            format!("write NAMESPACE/WORKLOAD, a metric and values, with {:?} between", char::from(sheet.separator));
        return Err(cells[0].fault("this row has only one cell", help));
    };
    let (namespace, name) = series.text.split_once('/').unwrap_or((namespace, series.text));
    if namespace.is_empty() || name.is_empty() || name.contains('/') {
        return Err(series.fault("this does not name a workload", "write NAMESPACE/WORKLOAD, such as default/web"));
    }
    let Some((_, kind)) = METRICS.iter().find(|(name, _)| name.eq_ignore_ascii_case(metric.text)) else {
        let problem = format!("`{}` is not a metric", brief(metric.text));
        return Err(metric.fault(problem, "write cpu_milli, mem_mib or cpu_milli_total"));
    };
    if let Some(extra) = numbers.get(n_times) {
        let help = "give the column a time; if a comma is part of a number, write the number with a point";
        return Err(extra.fault("the row is longer than the header", help));
    }
    let mut values: Vec<f64> = Vec::with_capacity(numbers.len());
    let no_start =
        |cell: &Cell<'_>| cell.fault("the row has no value for time 0", "write one, or 0 if it is idle then");
    for cell in numbers {
        let held = || values.last().copied().ok_or_else(|| no_start(cell));
        values.push(if cell.text.is_empty() { held()? } else { cell.number(sheet.decimal_mark)? });
    }
    if values.is_empty() {
        return Err(no_start(metric));
    }
    Ok(TraceRow {
        workload: Key { namespace: namespace.trim().into(), name: name.trim().into() },
        metric: *kind,
        values,
    })
}

struct Cell<'a> {
    /// Without its quotes and the space around it.
    text: &'a str,
    span: Range<usize>,
    /// From 1.
    column: usize,
}

impl Cell<'_> {
    fn fault(&self, problem: impl Into<String>, help: impl Into<String>) -> Box<Finding> {
        let error = Diagnostic::error(format!("column {}: {}", self.column, problem.into())).help(help);
        Box::new(error.spanning(self.span.start, self.span.len()))
    }

    fn number(&self, decimal_mark: Option<char>) -> Result<f64, Box<Finding>> {
        let text = self.text;
        if ['.', ','].into_iter().any(|mark| Some(mark) != decimal_mark && may_group(text, mark)) {
            let help = "save it without separators of thousands; if it is a decimal, add a 0 to its end";
            return Err(self.fault(format!("`{}` may be a decimal or thousands", brief(text)), help));
        }
        match text.parse::<f64>().or_else(|_| text.replacen(',', ".", 1).parse()) {
            Ok(number) if (0.0..=MAX_VALUE).contains(&number) => Ok(number),
            Ok(number) if number.is_finite() => {
                Err(self.fault(format!("{} is out of range", brief(text)), "write a number from 0 to 1e12"))
            }
            _ => {
                let help = "write a plain number, without units or separators of thousands; a value may be left empty";
                Err(self.fault(format!("`{}` is not a number", brief(text)), help))
            }
        }
    }
}

/// Whether it reads as thousands just as well, as `1,500` does.
fn may_group(text: &str, mark: char) -> bool {
    text.split_once(mark).is_some_and(|(whole, rest)| {
        let is_group = rest.len() == 3 && rest.bytes().all(|byte| byte.is_ascii_digit());
        (1..=3).contains(&whole.len()) && !whole.starts_with('0') && is_group
    })
}

/// The one that the values which can only be decimals have.
fn decimal_mark(text: &str, separator: u8) -> Option<char> {
    if separator == b',' {
        return Some('.');
    }
    let is_shown = |mark: char| {
        let cells = text.lines().flat_map(|line| line.split(char::from(separator)).skip(2));
        let mut marked = cells.filter(|it| it.contains(mark)).map(|it| it.trim().trim_matches('"').trim());
        marked.any(|it| !may_group(it, mark))
    };
    match ['.', ','].map(is_shown) {
        [true, false] => Some('.'),
        [false, true] => Some(','),
        // Spreadsheets put semicolons between cells where the comma is the decimal mark.
        [false, false] if separator == b';' => Some(','),
        _ => None,
    }
}

/// No cell of a load file holds a quote or a line break, so a row is a line.
struct Sheet<'a> {
    text: &'a str,
    at: usize,
    separator: u8,
    /// `None` if the file does not show it.
    decimal_mark: Option<char>,
}

impl<'a> Sheet<'a> {
    fn new(text: &'a str) -> Self {
        let find = |text: &str| text.bytes().find(|byte| b",;\t|".contains(byte));
        let first = text.lines().next().unwrap_or_default();
        let is_directive = first.trim_start_matches('"').starts_with("sep=");
        let at = if is_directive { first.len() } else { 0 };
        let separator = find(text).unwrap_or(b',');
        Self { text, at, separator, decimal_mark: decimal_mark(text, separator) }
    }

    /// The next row that is not blank, without the empty cells at its end.
    fn next_row(&mut self) -> Result<Option<Vec<Cell<'a>>>, Box<Finding>> {
        while self.at < self.text.len() {
            let end = self.text[self.at..].find('\n').map_or(self.text.len(), |len| self.at + len);
            let mut cells = self.cells(self.at..end)?;
            self.at = end + 1;
            while cells.pop_if(|cell| cell.text.is_empty()).is_some() {}
            if !cells.is_empty() {
                return Ok(Some(cells));
            }
        }
        Ok(None)
    }

    fn cells(&self, line: Range<usize>) -> Result<Vec<Cell<'a>>, Box<Finding>> {
        let (mut cells, mut start, mut is_quoted) = (Vec::new(), line.start, false);
        for at in line.start..=line.end {
            let byte = self.text.as_bytes().get(at).copied();
            is_quoted ^= byte == Some(b'"');
            if at < line.end && (is_quoted || byte != Some(self.separator)) {
                continue;
            }
            let written = self.text[start..at].trim();
            let text = written.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(written).trim();
            let cell = Cell { text, span: start..at, column: cells.len() + 1 };
            if is_quoted {
                return Err(cell.fault("the quote is not closed on this line", "close it, or remove it"));
            } else if cells.len() >= MAX_TIMES + 2 {
                let problem = format!("more times than the limit of {MAX_TIMES}");
                return Err(cell.fault(problem, "use a longer step between the columns"));
            }
            cells.push(cell);
            start = at + 1;
        }
        Ok(cells)
    }
}
