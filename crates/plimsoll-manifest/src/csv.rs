//! The cells and numbers of a table, as spreadsheets of any locale save them.

use std::ops::Range;

use crate::decode::brief;
use crate::diagnostic::{Diagnostic, Finding};
use crate::limits::MAX_TIMES;
use crate::syntax::split;

/// A load file has two columns besides its times.
const MAX_COLUMNS: usize = MAX_TIMES + 2;
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
/// What spreadsheets, data frames, databases and dashboards write where they have no sample.
#[rustfmt::skip]
const MISSING_SAMPLES: [&str; 19] = [
    "", "NA", "N/A", "n.a.", "<NA>", "#N/A", "#NA", "#N/D", "#NV", "#DIV/0!", "NaN", "null", "\\N", "None", "nil", "undefined",
    "-", "–", "—",
];
/// The largest number in a cell. In millicores or MiB it is far beyond any cluster.
const MAX_NUMBER: f64 = 1e12;

/// One cell, with its place in the file.
pub(crate) struct Cell<'a> {
    /// The cell's text, without its quotes and the space around it.
    pub(crate) text: &'a str,
    span: Range<usize>,
    /// The cell's column, counted from 1.
    column: usize,
}

impl Cell<'_> {
    /// Whether the cell holds this word, in any case.
    pub(crate) fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    /// Whether the cell is empty, or says that there is no sample.
    pub(crate) fn is_missing(&self) -> bool {
        MISSING_SAMPLES.iter().any(|word| self.is(word))
    }

    /// The same cell with only a part of its text.
    pub(crate) fn narrowed_to<'b>(&self, text: &'b str) -> Cell<'b> {
        Cell { text, span: self.span.clone(), column: self.column }
    }

    /// The same cell without the sign or the code of a currency.
    pub(crate) fn as_amount(&self) -> Cell<'_> {
        self.narrowed_to(without_currency(self.text))
    }

    /// Makes an error that points at this cell.
    pub(crate) fn fault(&self, problem: impl Into<String>, help: impl Into<String>) -> Box<Finding> {
        let error = Diagnostic::error(format!("column {}: {}", self.column, problem.into())).help(help);
        Box::new(error.spanning(self.span.start, self.span.len()))
    }
}

/// Reads a table row by row. No cell holds a line break, so a row is a line.
pub(crate) struct CsvReader<'a> {
    text: &'a str,
    /// The offset at which the next row starts.
    offset: usize,
    separator: u8,
    /// The point or the comma, or `None` if the file does not show which it uses.
    decimal_mark: Option<char>,
}

impl<'a> CsvReader<'a> {
    /// Starts at the header, which is the first line that has a cell for each test. Returns `None` if there is none.
    pub(crate) fn at_header(text: &'a str, headings: [fn(&str) -> bool; 2]) -> Option<Self> {
        let is_header = |line: &str, separator: char| {
            headings.iter().all(|is_heading| line.split(separator).map(unquote).any(is_heading))
        };
        split::lines(text, 0..text.len()).find_map(|(offset, line)| {
            let separator = SEPARATORS.into_iter().find(|separator| is_header(line, *separator))?;
            let decimal_mark = detect_decimal_mark(&text[offset..], separator);
            Some(Self { text, offset, separator: separator as u8, decimal_mark })
        })
    }

    /// Finds a line above the reader's that has one of these `words` in a cell, and returns its place in the file.
    pub(crate) fn find_earlier_line_with(&self, words: &[&str]) -> Option<Range<usize>> {
        let has_word = |line: &str| words.iter().any(|word| has_cell(line, self.separator(), word));
        let (offset, line) = split::lines(self.text, 0..self.offset).find(|(_, line)| has_word(line))?;
        Some(offset..offset + line.trim_end().len())
    }

    /// Finds a line above the reader's that has a number among other cells, and returns its place in the file.
    pub(crate) fn find_earlier_row_like_data(&self) -> Option<Range<usize>> {
        let is_number = |cell: &str| without_currency(unquote(cell)).replacen(',', ".", 1).parse::<f64>().is_ok();
        let is_data = |line: &str| !line.starts_with('#') && line.split(self.separator()).skip(1).any(is_number);
        let (offset, line) = split::lines(self.text, 0..self.offset).find(|(_, line)| is_data(line))?;
        Some(offset..offset + line.trim_end().len())
    }

    pub(crate) fn separator(&self) -> char {
        self.separator.into()
    }

    /// Returns the next row that is not blank, without the empty cells at its end.
    pub(crate) fn next_row(&mut self) -> Result<Option<Vec<Cell<'a>>>, Box<Finding>> {
        while self.offset < self.text.len() {
            let end = self.text[self.offset..].find('\n').map_or(self.text.len(), |len| self.offset + len);
            let mut cells = self.split_line(self.offset..end)?;
            self.offset = end + 1;
            while cells.last().is_some_and(|cell| cell.text.is_empty()) {
                cells.pop();
            }
            if !cells.is_empty() {
                return Ok(Some(cells));
            }
        }
        Ok(None)
    }

    fn split_line(&self, line: Range<usize>) -> Result<Vec<Cell<'a>>, Box<Finding>> {
        let mut cells = Vec::new();
        let mut cell_start = line.start;
        let mut is_in_quotes = false;
        for offset in line.start..=line.end {
            let byte = self.text.as_bytes().get(offset).copied();
            if byte == Some(b'"') {
                is_in_quotes = !is_in_quotes;
            }
            let ends_cell = offset == line.end || (byte == Some(self.separator) && !is_in_quotes);
            if !ends_cell {
                continue;
            }
            let span = cell_start..offset;
            let cell = Cell { text: unquote(&self.text[span.clone()]), span, column: cells.len() + 1 };
            if is_in_quotes {
                return Err(cell.fault("the quote is not closed on this line", "close it, or remove it"));
            }
            if cells.len() >= MAX_COLUMNS {
                let problem = format!("more times than the limit of {MAX_TIMES}");
                return Err(cell.fault(problem, "use a longer step between the columns"));
            }
            cells.push(cell);
            cell_start = offset + 1;
        }
        Ok(cells)
    }

    /// Reads a cell as a number. One that could be a thousand times larger is refused, and not guessed at.
    pub(crate) fn number(&self, cell: &Cell<'_>) -> Result<f64, Box<Finding>> {
        let text = cell.text;
        let is_ambiguous = |mark| Some(mark) != self.decimal_mark && may_separate_thousands(text, mark);
        if is_ambiguous('.') || is_ambiguous(',') {
            let help = "save it without separators of thousands; if it is a decimal, add a 0 to its end";
            return Err(cell.fault(format!("`{}` may be a decimal or thousands", brief(text)), help));
        }
        match text.parse::<f64>().or_else(|_| text.replacen(',', ".", 1).parse()) {
            // A spreadsheet may round to -0, which would be shown with its sign and sort below other zeros.
            Ok(number) if (0.0..=MAX_NUMBER).contains(&number) => Ok(number.abs()),
            Ok(number) if number.is_finite() => {
                Err(cell.fault(format!("{} is out of range", brief(text)), "write a number from 0 to 1e12"))
            }
            _ => {
                let help = "write a plain number, without units or separators of thousands; a value may be left empty";
                Err(cell.fault(format!("`{}` is not a number", brief(text)), help))
            }
        }
    }
}

/// Takes off the sign or the code of a currency, which a spreadsheet writes before or after an amount.
fn without_currency(text: &str) -> &str {
    const CODES: [&str; 4] = ["USD", "US$", "EUR", "GBP"];
    let without_code = CODES.iter().find_map(|code| text.strip_prefix(code).or_else(|| text.strip_suffix(code)));
    without_code.unwrap_or(text).trim_matches(|letter: char| letter.is_whitespace() || "$€£¥".contains(letter))
}

fn has_cell(line: &str, separator: char, word: &str) -> bool {
    line.split(separator).any(|cell| unquote(cell).eq_ignore_ascii_case(word))
}

fn unquote(written: &str) -> &str {
    let written = written.trim();
    let inside_quotes = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inside_quotes.unwrap_or(written).trim()
}

/// Whether `mark` could as well set off thousands in this number, as the comma in `1,500` could.
fn may_separate_thousands(number: &str, mark: char) -> bool {
    let Some((before, after)) = number.split_once(mark) else { return false };
    let could_lead = (1..=3).contains(&before.len()) && !before.starts_with('0');
    could_lead && after.len() == 3 && after.bytes().all(|byte| byte.is_ascii_digit())
}

/// Works out the file's decimal mark from the numbers that can only be decimals.
fn detect_decimal_mark(table: &str, separator: char) -> Option<char> {
    if separator == ',' {
        return Some('.');
    }
    let is_surely_used = |mark: char| {
        let cells = table.lines().flat_map(|line| line.split(separator));
        let with_mark = cells.filter(|cell| cell.contains(mark)).map(unquote).map(without_currency);
        let mut numbers = with_mark.filter(|cell| cell.replacen(',', ".", 1).parse::<f64>().is_ok());
        numbers.any(|number| !may_separate_thousands(number, mark))
    };
    match (is_surely_used('.'), is_surely_used(',')) {
        (true, false) => Some('.'),
        (false, true) => Some(','),
        // Spreadsheets put semicolons between cells where the comma is the decimal mark.
        (false, false) if separator == ';' => Some(','),
        _ => None,
    }
}
