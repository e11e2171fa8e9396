//! Finds the header among a file's first records. Exports put a title, or an account's details, above it.
//!
//! Records are skipped only on evidence that they are not part of the table. Without it the first record is the
//! header, and a row that does not fit it is an error.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::record::{Record, is_numeric};
use crate::value::{self, Value};

/// How many records, and how many bytes of them at most, are looked at.
pub const SAMPLE_RECORDS: usize = 200;
pub const SAMPLE_MEMORY: usize = 2 << 20;
const MAX_TITLE_RECORDS: usize = 50;
/// More records that are as wide as the table could be a table of their own.
const MAX_WIDE_TITLE_RECORDS: usize = 2;

/// Returns the index of the header in `sample`, which has no empty records.
pub fn find(sample: &[Record]) -> usize {
    let Some((first, below)) = sample.split_first() else { return 0 };
    if below.iter().all(|row| row.first_unnamed(first).is_none()) {
        return 0;
    }
    (1..sample.len().min(MAX_TITLE_RECORDS + 1)).find(|index| is_header_below_title(sample, *index)).unwrap_or(0)
}

/// Returns the index of the first record that has the most of `names`.
pub fn find_by_names(sample: &[Record], names: &[String]) -> Option<usize> {
    let found =
        |record: &Record| names.iter().filter(|name| record.cells.iter().any(|cell| is_named(cell, name))).count();
    (0..sample.len()).rev().max_by_key(|index| found(&sample[*index]))
}

/// Ignores letter case, and whether words are joined by spaces, `_` or `-`.
pub fn is_named(cell: &Value, name: &str) -> bool {
    let letters = |text: &str| {
        text.nfc().flat_map(char::to_lowercase).filter(|c| !c.is_whitespace() && !"_-".contains(*c)).collect::<String>()
    };
    letters(&value::text(cell)) == letters(name)
}

fn is_header_below_title(sample: &[Record], index: usize) -> bool {
    let (title, header, rows) = (&sample[..index], &sample[index], &sample[index + 1..]);
    let is_set_apart = follows_blank_line(sample, index);
    let has_numbers = !numeric_columns(rows).is_empty();
    if !looks_like_names(header) {
        return false;
    }
    let fits = |row: &Record| row.first_unnamed(header).is_none();
    let starts_with_caption = title[0].filled_count() == 1;
    if is_set_apart
        && has_numbers
        && starts_with_caption
        && title.len() <= MAX_WIDE_TITLE_RECORDS
        && rows.iter().all(fits)
    {
        return true;
    }

    let title_width = title.iter().map(Record::filled_count).max().unwrap_or(0);
    let width = header.filled_count();
    if width <= title_width || !(is_set_apart || starts_with_caption || width >= 2 * title_width) {
        return false;
    }
    // A footer is as narrow as a title.
    let is_wide = |row: &Record| row.filled().last().is_some_and(|(column, _)| column >= title_width);
    let Some(last_row) = rows.iter().rposition(is_wide) else { return is_set_apart && rows.len() <= 1 };
    let is_table = rows[..=last_row].iter().filter(|row| is_wide(row) && fits(row)).count() * 2 > last_row + 1;
    // One column of text, below a one-word name, could have values that contain the separator.
    let has_sentence_above = title.len() > 1 || title[0].filled().any(|(_, cell)| value::text(cell).contains(' '));
    is_table && (is_set_apart || has_numbers || title[0].cells.len() >= width || (width > 2 && has_sentence_above))
}

/// Returns the index of a later record that could as well be the header: below a blank line, and above numbers.
pub fn find_rival(sample: &[Record], header_index: usize) -> Option<usize> {
    let width = sample.get(header_index)?.filled_count();
    let index = (header_index + 1..sample.len().min(MAX_TITLE_RECORDS)).find(|at| follows_blank_line(sample, *at))?;
    let (rival, rows) = (&sample[index], &sample[index + 1..]);
    let is_repeated_header = rival.cells == sample[header_index].cells;
    // Rows that are like those further down are data, and so belong to the first header.
    let has_data_above = numeric_columns(&sample[header_index + 1..index]) == numeric_columns(rows);
    let is_rival = looks_like_names(rival)
        && rival.filled_count() >= width
        && !numeric_columns(rows).is_empty()
        && !has_data_above;
    (is_rival && !is_repeated_header).then_some(index)
}

/// Whether a record has a negative amount, or an amount and a date, as no header does.
pub fn looks_like_data(record: &Record) -> bool {
    static DATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\d{1,4}[-./]\d{1,2}[-./]\d{2,4}(\s|T|$)").expect("it is valid"));
    static AMOUNT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[-+\p{Sc}]*(\d{1,3}([.,' ]\d{3})+|\d+)[.,]\d{1,2}$").expect("it is valid"));
    let texts = || record.cells.iter().map(value::text);
    let is_debit =
        |text: &str| text.starts_with('-') && text.rsplit(['.', ',']).next().is_some_and(|cents| cents.len() == 2);
    let has_date = texts().any(|text| DATE.is_match(&text));
    texts().any(|text| AMOUNT.is_match(&text) && (has_date || is_debit(&text)))
}

/// Returns the columns in which most rows have a number or a date.
pub fn numeric_columns(rows: &[Record]) -> Vec<usize> {
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let numeric_cells =
        |column| rows.iter().filter_map(|row| row.cells.get(column)).filter(|cell| is_numeric(cell)).count();
    (0..width).filter(|column| numeric_cells(*column) * 2 > rows.len()).collect()
}

fn follows_blank_line(sample: &[Record], index: usize) -> bool {
    sample[index].line > sample[index - 1].last_line + 1
}

fn looks_like_names(record: &Record) -> bool {
    let is_year = |cell: &Value| value::text(cell).parse().is_ok_and(|year: u16| (1900..2100).contains(&year));
    let distinct: HashSet<_> = record.filled().map(|(_, cell)| value::text(cell)).collect();
    distinct.len() >= 2 && record.filled().all(|(_, cell)| !is_numeric(cell) || is_year(cell))
}
