use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::{BOLD, plain, styled};

/// Columns as kubectl prints them, so that `grep` and `awk` work on them.
pub(super) struct Table(Vec<Vec<String>>);

impl Table {
    pub(super) fn new<T: ToString>(headings: impl IntoIterator<Item = T>) -> Self {
        let mut table = Self(Vec::new());
        table.push(headings);
        table
    }

    pub(super) fn push<T: ToString>(&mut self, cells: impl IntoIterator<Item = T>) {
        self.0.push(cells.into_iter().map(|cell| plain(&cell.to_string()).into_owned()).collect());
    }

    /// A column whose cells are all empty is left out.
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = (0..self.0[0].len()).filter(|i| self.0[1..].iter().any(|row| !row[*i].is_empty()));
        // One very long cell should not push every row off the screen.
        let widths: Vec<_> =
            columns.map(|i| (i, self.0.iter().map(|row| row[i].width()).max().unwrap_or(0).min(100))).collect();
        for (number, row) in self.0.iter().enumerate() {
            let mut line = String::new();
            for &(i, width) in &widths {
                line.push_str(&row[i]);
                line.extend(std::iter::repeat_n(' ', width.saturating_sub(row[i].width()) + 3));
            }
            if number == 0 {
                writeln!(out, "{}", styled(BOLD, line.trim_end()))?
            } else {
                writeln!(out, "{}", line.trim_end())?
            }
        }
        Ok(())
    }
}
