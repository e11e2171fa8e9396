//! Reads tables from CSV and Excel files as people save them.
//!
//! - [`Record`] is one row of a file, as [`csv_records`] or [`excel`] reads it.
//! - [`header`] finds the header below any title, and [`separator`] chooses the separator of a CSV file.
//! - [`Rows`] turns records into the rows that a script gets, by its [`columns`].
//!   It keeps only the first few in memory.

mod columns;
mod csv_records;
mod excel;
mod header;
mod options;
mod record;
mod rows;
mod separator;
mod workbook_size;

use std::io::{Cursor, Read};

pub use excel::{WorkbookKind, read_workbook};
pub use options::ReadOptions;
pub use rows::Rows;
pub use separator::separator_byte;

use crate::error::{Context, Error, Result};
use csv_records::CsvRecords;
use record::Record;

/// How much of a file decides its separator.
const SAMPLE_BYTES: u64 = 64 << 10;

/// Starts reading CSV. A row over `max_row_bytes` is an error.
pub fn read_csv(source: impl Read + Send + 'static, options: &ReadOptions, max_row_bytes: usize) -> Result<CsvRows> {
    let encoding = options.encoding.as_deref().map(encoding_named).transpose()?;
    let mut text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source);
    let mut sample = Vec::new();
    text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).context(|| "the file cannot be read")?;

    let declared = separator::take_declared(&mut sample);
    let separator = match options.separator {
        Some(given) => separator_byte(given)?,
        None => declared.unwrap_or_else(|| separator::detect(&sample, options)),
    };
    let records = CsvRecords::new(Cursor::new(sample).chain(text), separator, max_row_bytes);
    Rows::new(Box::new(records) as Box<_>, options, "line")
}

pub type CsvRows = Rows<Box<dyn Iterator<Item = Result<Record>> + Send>>;

fn encoding_named(label: &str) -> Result<&'static encoding_rs::Encoding> {
    encoding_rs::Encoding::for_label(label.as_bytes())
        .ok_or_else(|| Error::failed(format!("there is no encoding {label:?}")))
}
