//! One row of a file, before the header is known.

use std::sync::LazyLock;

use regex::Regex;

use crate::value::Value;

pub const MAX_COLUMNS: usize = 100_000;

pub struct Record {
    /// The line of a CSV file on which it begins, or its row in a sheet. The first is 1.
    pub line: u64,
    /// The line on which it ends.
    pub last_line: u64,
    /// An empty cell is an empty string.
    pub cells: Vec<Value>,
}

impl Record {
    /// Returns the cells that are not empty, each with its index.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &Value)> {
        self.cells.iter().enumerate().filter(|(_, cell)| *cell != "")
    }

    pub fn filled_count(&self) -> usize {
        self.filled().count()
    }

    pub fn is_filled(&self, index: usize) -> bool {
        self.cells.get(index).is_some_and(|cell| cell != "")
    }

    /// Returns the index of the first value that has no name in `header`.
    pub fn first_unnamed(&self, header: &Self) -> Option<usize> {
        self.filled().map(|(index, _)| index).find(|index| !header.is_filled(*index))
    }
}

/// Whether a cell is a number, a date or a time.
pub fn is_numeric(cell: &Value) -> bool {
    static NUMERIC: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[-+(\p{Sc} ]*[0-9][-0-9.,:/'TZ+\s]*[)\p{Sc}]?$").expect("it is valid"));
    cell.is_number() || cell.as_str().is_some_and(|text| NUMERIC.is_match(text))
}
