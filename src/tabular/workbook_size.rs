//! Refuses a workbook that would take more memory than the budget has. calamine has no such limit, and a file of a few
//! kilobytes can make it allocate a gigabyte.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::budget::Budget;
use crate::error::{Context, Result};

pub const UNREADABLE: &str = "this is not a workbook that can be read";
/// How many bytes of memory a byte of a row's XML, or of an `.xls` file, can become.
const EXPANSION: usize = 8;
/// For its value and its formula.
const XLS_CELL_BYTES: usize = 56;

/// A sheet is read row by row, and all else whole. The parts are unpacked, since their stated sizes may be false.
pub fn check_xlsx(file: &File, budget: &Budget) -> Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).context(|| UNREADABLE)?;
    let mut total = 0;
    for index in 0..archive.len() {
        let part = archive.by_index(index).context(|| UNREADABLE)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        if name.contains("worksheets/sheet") && name.ends_with(".xml") {
            check_rows(part, budget)?;
        } else if name.ends_with(".xml") || name.ends_with(".rels") {
            let mut part = part.take(budget.remaining() as u64 + 1);
            total += io::copy(&mut part, &mut io::sink()).context(|| UNREADABLE)? as usize;
            budget.ensure_fits(1, total)?;
        }
    }
    Ok(())
}

fn check_rows(mut sheet: impl Read, budget: &Budget) -> Result<()> {
    static ROW_END: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("(?-u)</(\\w+:)?row>|<(\\w+:)?row [^<]*/>").expect("it is valid"));
    static LAST_ROW_END: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("(?-u)</(\\w+:)?sheetData>").expect("it is valid"));
    let mut chunk = vec![0; 64 << 10];
    let mut row_bytes = 0;
    loop {
        let length = sheet.read(&mut chunk).context(|| UNREADABLE)?;
        if length == 0 || LAST_ROW_END.is_match(&chunk[..length]) {
            return Ok(());
        }
        row_bytes = if ROW_END.is_match(&chunk[..length]) { 0 } else { row_bytes + length };
        budget.ensure_fits(row_bytes, EXPANSION)?;
    }
}

/// Each sheet becomes a grid that reaches its farthest cell, so this walks the file's records to find those.
pub fn check_xls(file: &File, budget: &Budget) -> Result<()> {
    const END_OF_SHEET: u16 = 0x000a;
    /// Each begins with its row and column.
    const CELL_RECORDS: [u16; 7] = [0x0006, 0x00d6, 0x00fd, 0x0203, 0x0204, 0x0205, 0x027e];
    /// It ends with its last column.
    const NUMBERS_RECORD: u16 = 0x00bd;

    budget.ensure_fits(file.metadata().context(|| UNREADABLE)?.len() as usize, EXPANSION)?;
    let mut container = cfb::CompoundFile::open(BufReader::new(file)).context(|| UNREADABLE)?;
    let name = if container.exists("Workbook") { "Workbook" } else { "Book" };
    let mut bytes = Vec::new();
    let stream = container.open_stream(name).context(|| UNREADABLE)?;
    stream.take(budget.remaining() as u64).read_to_end(&mut bytes).context(|| UNREADABLE)?;

    let word = |bytes: &[u8], offset: usize| Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?));
    let mut rest = &bytes[..];
    let mut cell_count = 0;
    let mut rows = 0;
    let mut columns = 0;
    while let Some((kind, length)) = word(rest, 0).zip(word(rest, 2))
        && let Some((record, after)) = rest[4..].split_at_checked(length.into())
    {
        if CELL_RECORDS.contains(&kind) || kind == NUMBERS_RECORD {
            let column_offset = if kind == NUMBERS_RECORD { record.len().saturating_sub(2) } else { 2 };
            rows = rows.max(usize::from(word(record, 0).unwrap_or(0)) + 1);
            columns = columns.max(usize::from(word(record, column_offset).unwrap_or(0)) + 1);
        } else if kind == END_OF_SHEET {
            cell_count += std::mem::take(&mut rows) * std::mem::take(&mut columns);
        }
        rest = after;
    }
    budget.ensure_fits(cell_count + rows * columns, XLS_CELL_BYTES)
}
