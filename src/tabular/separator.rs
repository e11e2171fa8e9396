//! Chooses the separator of a CSV file.

use std::cmp::Reverse;

use super::csv_records::CsvRecords;
use super::header;
use super::options::ReadOptions;
use super::record::{Record, is_numeric};
use super::rows::take_sample;
use crate::error::{Error, Result};
use crate::value;

/// The last wins a tie.
const CANDIDATES: [u8; 4] = *b"|\t;,";

pub fn separator_byte(separator: char) -> Result<u8> {
    if !separator.is_ascii() {
        return Err(Error::failed("the separator must be one ASCII character"));
    }
    Ok(separator as u8)
}

/// Removes Excel's `sep=;` from the first line, and returns that separator. The line stays, so that lines keep their
/// numbers.
pub fn take_declared(sample: &mut Vec<u8>) -> Option<u8> {
    let length = sample.iter().position(|byte| matches!(byte, b'\r' | b'\n')).unwrap_or(sample.len());
    let line = sample[..length].to_ascii_lowercase();
    let (&separator, rest) = line.strip_prefix(b"\"").unwrap_or(&line).strip_prefix(b"sep=")?.split_first()?;
    if !separator.is_ascii() || !rest.iter().all(|byte| [b'"', b' ', separator].contains(byte)) {
        return None;
    }
    sample.drain(..length);
    Some(separator)
}

/// Returns the separator with which the start of a file is most like a table.
pub fn detect(sample: &[u8], options: &ReadOptions) -> u8 {
    CANDIDATES.into_iter().max_by_key(|separator| Fit::of(sample, *separator, options)).unwrap_or(b',')
}

/// How well a separator fits. The fields are compared in this order.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    splits_header: bool,
    /// If no separator splits the header, the one that splits the rows gives the error that explains why.
    splits_most_rows: bool,
    unsplit_rows: Reverse<usize>,
    numeric_columns: usize,
    /// A decimal comma that is taken for the separator leaves only the cents as a number.
    numeric_length: usize,
    title_records: Reverse<usize>,
    header_width: usize,
}

impl Fit {
    fn of(sample: &[u8], separator: u8, options: &ReadOptions) -> Self {
        // The full read reports an error, and the sample may end in the middle of a record.
        let mut readable = CsvRecords::new(sample, separator, usize::MAX).take_while(Result::is_ok);
        let records = take_sample(&mut readable, options).unwrap_or_default();
        let header_index = match options.skip {
            _ if !options.select.is_empty() => header::find_by_names(&records, &options.select).unwrap_or(0),
            Some(_) => 0,
            None => header::find(&records),
        };
        let Some((header, rows)) = records.split_at(header_index).1.split_first() else { return Self::default() };
        let is_split = |record: &Record| record.cells.len() > 1;
        let unsplit_rows = rows.iter().filter(|row| !is_split(row)).count();
        let splits_most_rows = rows.is_empty() || unsplit_rows * 2 < rows.len();
        if !is_split(header) {
            return Self { splits_most_rows: splits_most_rows && rows.len() > 1, ..Self::default() };
        }
        let body = if rows.is_empty() { &records } else { rows };
        Self {
            splits_header: true,
            splits_most_rows,
            unsplit_rows: Reverse(unsplit_rows),
            numeric_columns: header::numeric_columns(body).len(),
            numeric_length: body
                .iter()
                .flat_map(|row| &row.cells)
                .filter(|cell| is_numeric(cell))
                .map(|cell| value::text(cell).len())
                .sum(),
            title_records: Reverse(header_index),
            header_width: header.cells.len(),
        }
    }
}
