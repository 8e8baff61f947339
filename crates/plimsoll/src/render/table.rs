//! Tables for a terminal.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::{BOLD, plain, styled};

/// One very long cell should not push every row off the screen, so no column is padded beyond this width.
const MAX_COLUMN_WIDTH: usize = 100;
/// The number of spaces between two columns.
const GAP: usize = 3;

/// Columns as kubectl prints them, so that `grep` and `awk` work on them.
pub(super) struct Table {
    headings: Vec<String>,
    rows: Vec<Vec<String>>,
}

/// A column that is shown.
struct Column {
    /// The position of the column's cell in each row.
    position: usize,
    width: usize,
}

impl Table {
    /// Starts a table that has these headings and no rows.
    pub(super) fn new<T: ToString>(headings: impl IntoIterator<Item = T>) -> Self {
        Self { headings: plain_cells(headings), rows: Vec::new() }
    }

    /// Adds a row, which must have a cell for each heading.
    pub(super) fn push<T: ToString>(&mut self, cells: impl IntoIterator<Item = T>) {
        self.rows.push(plain_cells(cells));
    }

    /// Writes the first so many rows, and says how many more there are.
    pub(super) fn write_at_most(mut self, out: &mut dyn Write, n_rows: usize) -> io::Result<()> {
        let n_hidden = self.rows.len().saturating_sub(n_rows);
        self.rows.truncate(n_rows);
        self.write(out)?;
        if n_hidden > 0 { writeln!(out, "... and {n_hidden} more (-o wide shows all)") } else { Ok(()) }
    }

    /// Writes the table, without the columns whose cells are all empty.
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = self.shown_columns();
        writeln!(out, "{}", styled(BOLD, padded(&self.headings, &columns).trim_end()))?;
        for row in &self.rows {
            writeln!(out, "{}", padded(row, &columns).trim_end())?;
        }
        Ok(())
    }

    fn shown_columns(&self) -> Vec<Column> {
        let mut columns = Vec::new();
        for (position, heading) in self.headings.iter().enumerate() {
            if self.rows.iter().all(|row| row[position].is_empty()) {
                continue;
            }
            let widest = self.rows.iter().map(|row| row[position].width()).fold(heading.width(), usize::max);
            columns.push(Column { position, width: widest.min(MAX_COLUMN_WIDTH) });
        }
        columns
    }
}

fn plain_cells<T: ToString>(cells: impl IntoIterator<Item = T>) -> Vec<String> {
    cells.into_iter().map(|cell| plain(&cell.to_string()).into_owned()).collect()
}

/// The padding of `format!` counts characters, which would misalign those that are two cells wide on a terminal.
fn padded(row: &[String], columns: &[Column]) -> String {
    let mut line = String::new();
    for column in columns {
        let cell = &row[column.position];
        let n_spaces = column.width.saturating_sub(cell.width()) + GAP;
        line.push_str(cell);
        line.extend(std::iter::repeat_n(' ', n_spaces));
    }
    line
}
