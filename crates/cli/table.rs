//! Borderless tables, like kubectl's.

use std::mem;

use comfy_table::{Table, presets::NOTHING};

use crate::output::printable;

const COLUMN_GAP: u16 = 3;

/// `rows` in columns under `header`, or nothing if there are none.
///
/// An empty cell shows `-`, so that `awk` can count columns. The last column is for free text, and
/// stays blank.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    RunningTable::new(header).add(rows)
}

/// A table that is printed a few rows at a time. Its columns never narrow.
pub struct RunningTable<'a, const N: usize> {
    header: [&'a str; N],
    widths: [usize; N],
    has_begun: bool,
}

impl<'a, const N: usize> RunningTable<'a, N> {
    pub fn new(header: [&'a str; N]) -> Self {
        Self {
            header,
            widths: [0; N],
            has_begun: false,
        }
    }

    /// Makes the column with this `title` wide enough for `word`.
    pub fn make_room(&mut self, title: &str, word: &str) {
        if let Some(column) = self.header.iter().position(|it| *it == title) {
            self.widths[column] = word.len();
        }
    }

    /// The lines for `rows`. The header comes with the first of them.
    pub fn add(&mut self, rows: impl IntoIterator<Item = [String; N]>) -> String {
        let cell = |(column, text): (usize, String)| match printable(&text) {
            text if text.is_empty() && column + 1 < N => "-".into(),
            text => text,
        };
        let titles = self.header.iter().zip(self.widths);
        let titles = titles.map(|(title, width)| format!("{title:width$}"));
        let mut table = Table::new();
        table.load_style(NOTHING).set_header(titles);
        for row in rows {
            table.add_row(row.into_iter().enumerate().map(cell));
        }
        if table.is_empty() {
            return String::new();
        }
        for column in table.column_iter_mut() {
            column.set_padding((0, COLUMN_GAP));
        }
        // The last column is left out: nothing follows it.
        let widths = table.column_max_content_widths();
        for (kept, width) in self.widths.iter_mut().zip(widths).take(N - 1) {
            *kept = width.into();
        }
        let text = table.trim_fmt();
        match text.split_once('\n') {
            Some((_, rows)) if mem::replace(&mut self.has_begun, true) => rows.into(),
            _ => text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_the_cells_hold() {
        let rows = [["東京", "", "two\nlines\x07"], ["a", "Ready", ""]];
        assert_eq!(
            table(
                ["NAME", "STATE", "MESSAGE"],
                rows.map(|row| row.map(String::from))
            ),
            "NAME   STATE   MESSAGE\n\
             東京   -       two lines\n\
             a      Ready"
        );
        assert_eq!(table(["NAME"], []), "");
    }

    #[test]
    fn later_rows_line_up_with_those_already_printed() {
        let mut table = RunningTable::new(["NAME", "STATE"]);
        let mut add = |name: &str| table.add([[name.into(), "Ready".into()]]);
        assert_eq!(add("longest"), "NAME      STATE\nlongest   Ready");
        assert_eq!(add("a"), "a         Ready");
    }
}
