//! The records of CSV text, with exact line numbers and a check for unclosed quotes. The `csv` crate has neither, so
//! both come from the bytes that it has read.

use std::collections::VecDeque;
use std::io::{self, Read};

use super::record::{MAX_COLUMNS, Record};
use crate::error::{Error, Result};
use crate::value::{ByteSize, Value};

/// More than the `csv` crate reads ahead.
const READ_AHEAD_BYTES: usize = 16 << 10;

pub struct CsvRecords<R> {
    reader: csv::Reader<RecordingReader<R>>,
    record: csv::ByteRecord,
    separator: u8,
    lines: LineCounter,
}

impl<R: Read> CsvRecords<R> {
    pub fn new(source: R, separator: u8, max_row_bytes: usize) -> Self {
        let source = RecordingReader { source, unparsed: VecDeque::new(), max_row_bytes };
        let reader =
            csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(source);
        Self { reader, record: csv::ByteRecord::new(), separator, lines: LineCounter { line: 1, is_after_cr: false } }
    }

    fn read(&mut self) -> Result<Option<Record>> {
        let start = self.reader.position().byte();
        let has_record = self.reader.read_byte_record(&mut self.record);
        let length = (self.reader.position().byte() - start) as usize;
        let bytes: Vec<_> = self.reader.get_mut().unparsed.drain(..length).collect();

        let is_content = |byte: &u8| !matches!(byte, b'\r' | b'\n');
        let content_start = bytes.iter().position(is_content).unwrap_or(bytes.len());
        let content_end = bytes.iter().rposition(is_content).map_or(content_start, |last| last + 1);
        let content = &bytes[content_start..content_end];
        let line = self.lines.advance(&bytes[..content_start]);
        if !has_record.map_err(|error| Error::failed(format!("line {line} cannot be read: {error}")))? {
            return Ok(None);
        }
        if let Some(offset) = find_unclosed_quote(content, self.separator) {
            let line = self.lines.advance(&content[..offset]);
            if content[offset] == b' ' {
                return Err(Error::failed(format!("line {line} has a space before a quote that opens a cell"))
                    .hint("remove the space, or the quote will not keep the cell together"));
            }
            return Err(Error::failed(format!("line {line} opens a quote that is never closed"))
                .hint("close the quote; within a quoted cell, write a quote twice"));
        }
        let last_line = self.lines.advance(content);
        self.lines.advance(&bytes[content_end..]);
        Ok(Some(Record { line, last_line, cells: self.cells(line)? }))
    }

    fn cells(&self, line: u64) -> Result<Vec<Value>> {
        if self.record.len() > MAX_COLUMNS {
            return Err(Error::failed(format!("line {line} has over {MAX_COLUMNS} columns")));
        }
        let not_utf8 = |_| {
            Error::failed(format!("the text is not UTF-8 on line {line}"))
                .hint("save the file as \"CSV UTF-8\", or pass its `encoding`, such as \"windows-1252\"")
        };
        self.record.iter().map(|cell| Ok(str::from_utf8(cell).map_err(not_utf8)?.trim().into())).collect()
    }
}

impl<R: Read> Iterator for CsvRecords<R> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Returns the offset of a cell whose opening quote is not closed. A quote on a later line that is followed by more
/// text does not close it, since that one opens a cell of its own.
fn find_unclosed_quote(row: &[u8], separator: u8) -> Option<usize> {
    let mut start = 0;
    while start < row.len() {
        let mut position = start;
        if row[start] == b'"' {
            let Some(length) = quoted_length(&row[start..]) else { return Some(start) };
            position += length;
            let spans_lines = row[start..position].iter().any(|byte| matches!(byte, b'\r' | b'\n'));
            let next = row[position..].iter().find(|byte| **byte != b' ' || separator == b' ');
            if spans_lines && next.is_some_and(|next| *next != separator) {
                return Some(start);
            }
        }
        let length = row[position..].iter().position(|byte| *byte == separator)?;
        let cell = &row[start..position + length];
        if cell.starts_with(b" ")
            && cell.trim_ascii_start().starts_with(b"\"")
            && quoted_length(cell.trim_ascii_start()).is_none()
        {
            return Some(start);
        }
        start = position + length + 1;
    }
    None
}

/// Returns the length of the quoted text at the start of `bytes`, with both its quotes.
fn quoted_length(bytes: &[u8]) -> Option<usize> {
    let mut length = 0;
    // A doubled quote closes the text and opens it again.
    while bytes.get(length) == Some(&b'"') {
        length += bytes[length + 1..].iter().position(|byte| *byte == b'"')? + 2;
    }
    Some(length)
}

/// LF, CRLF and CR each end a line.
struct LineCounter {
    line: u64,
    is_after_cr: bool,
}

impl LineCounter {
    /// Returns the line that follows `bytes`.
    fn advance(&mut self, bytes: &[u8]) -> u64 {
        for &byte in bytes {
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.is_after_cr));
            self.is_after_cr = byte == b'\r';
        }
        self.line
    }
}

/// Keeps a copy of the bytes that are not yet part of a finished record.
struct RecordingReader<R> {
    source: R,
    unparsed: VecDeque<u8>,
    max_row_bytes: usize,
}

impl<R: Read> Read for RecordingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unparsed.len() > self.max_row_bytes.saturating_add(READ_AHEAD_BYTES) {
            let limit = ByteSize(self.max_row_bytes);
            return Err(io::Error::other(format!("its row is over {limit}, so a quote may not be closed")));
        }
        let length = self.source.read(buffer)?;
        self.unparsed.extend(&buffer[..length]);
        Ok(length)
    }
}
