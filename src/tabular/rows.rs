//! Turns records into rows, which are tables keyed by the header's names.

use super::columns::Columns;
use super::header::{SAMPLE_MEMORY, SAMPLE_RECORDS};
use super::options::ReadOptions;
use super::record::Record;
use crate::budget::memory_size;
use crate::error::{Error, Result};
use crate::value::Value;

pub struct Rows<Records> {
    sample: std::vec::IntoIter<Record>,
    rest: Records,
    columns: Option<Columns>,
}

impl<Records: Iterator<Item = Result<Record>>> Rows<Records> {
    /// `unit` is what messages call a record: `line` or `row`.
    pub(super) fn new(mut records: Records, options: &ReadOptions, unit: &'static str) -> Result<Self> {
        let mut sample = take_sample(&mut records, options)?;
        if options.header == Some(false) && !options.select.is_empty() {
            return Err(Error::failed("`select` needs a header"));
        }
        let has_header = options.header != Some(false) && !(sample.is_empty() && options.select.is_empty());
        let columns = has_header.then(|| Columns::take_from(&mut sample, options, unit)).transpose()?;
        Ok(Self { sample: sample.into_iter(), rest: records, columns })
    }
}

impl<Records: Iterator<Item = Result<Record>>> Iterator for Rows<Records> {
    type Item = Result<Value>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = self.sample.next().map(Ok).or_else(|| self.rest.find(|record| !is_empty(record)))?;
        Some(record.and_then(|record| match &self.columns {
            Some(columns) => columns.to_row(record),
            None => Ok(record.cells.into()),
        }))
    }
}

fn is_empty(record: &Result<Record>) -> bool {
    record.as_ref().is_ok_and(|record| record.filled().next().is_none())
}

/// Takes the first records that are neither empty nor skipped.
pub(super) fn take_sample(
    records: &mut impl Iterator<Item = Result<Record>>,
    options: &ReadOptions,
) -> Result<Vec<Record>> {
    let mut sample = Vec::new();
    let mut memory = 0;
    for record in records.filter(|record| !is_empty(record)) {
        let record = record?;
        if record.line > options.skip.unwrap_or(0) {
            memory += record.cells.iter().map(memory_size).sum::<usize>();
            sample.push(record);
        }
        if sample.len() == SAMPLE_RECORDS || memory > SAMPLE_MEMORY {
            break;
        }
    }
    Ok(sample)
}
