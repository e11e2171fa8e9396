//! The records of a sheet in an Excel workbook. An `.xlsx` sheet is streamed, and an `.xls` file is read whole.

use std::fs::File;
use std::io::BufReader;
use std::iter::Peekable;

use calamine::{Data, ExcelDateTime, Reader, Sheet, SheetType, SheetVisible, Xls, Xlsx, XlsxCellFormula};

use super::options::ReadOptions;
use super::record::{MAX_COLUMNS, Record};
use super::rows::Rows;
use super::workbook_size::{self, UNREADABLE};
use crate::budget::Budget;
use crate::error::{Context, Error, Result};
use crate::value::{self, Value};

const SAVE_AS_HINT: &str = "save it as .xlsx, without a password, or as CSV";
/// Excel's own limits.
const MAX_CELL_BYTES: usize = 32_767 * 4;
const MAX_DATE_SERIAL: f64 = 2_958_466.0;

#[derive(Clone, Copy)]
pub enum WorkbookKind {
    Xlsx,
    Xls,
}

impl WorkbookKind {
    /// Looks at a file's first bytes, because exports named `.xls` are often text.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [b'P', b'K', 3, 4, ..] => Some(Self::Xlsx),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(Self::Xls),
            _ => None,
        }
    }
}

/// A cell's row and column, from 0, and its value.
type Cell = (u32, u32, Value);

/// Calls `consume` with the rows of the chosen sheet, or of the first visible one.
pub fn read_workbook<T>(
    file: File,
    kind: WorkbookKind,
    options: &ReadOptions,
    budget: &Budget,
    consume: impl FnOnce(&mut dyn Iterator<Item = Result<Value>>) -> Result<T>,
) -> Result<T> {
    let unreadable = |error: Error| error.hint(SAVE_AS_HINT);
    match kind {
        WorkbookKind::Xlsx => {
            workbook_size::check_xlsx(&file, budget)?;
            let mut workbook = Xlsx::new(BufReader::new(file)).context(|| UNREADABLE).map_err(unreadable)?;
            let sheet = choose_sheet(workbook.sheets_metadata(), options)?;
            let mut reader = workbook.worksheet_cells_reader(&sheet).context(|| UNREADABLE)?;
            let cells = std::iter::from_fn(|| reader.next_cell_with_formula().context(|| UNREADABLE).transpose())
                .fuse()
                .map(|cell| {
                    budget.check_stop()?;
                    let XlsxCellFormula { pos: (row, column), value, formula } = cell?;
                    Ok(match (value.into(), formula) {
                        // A program that wrote the file has not calculated it, and an empty cell would hide that.
                        (Data::Empty, Some(formula)) => (row, column, format!("={formula}").into()),
                        (data, _) => (row, column, to_value(&data)),
                    })
                });
            consume(&mut Rows::new(SheetRecords { cells: cells.peekable(), budget }, options, "row")?)
        }
        WorkbookKind::Xls => {
            workbook_size::check_xls(&file, budget)?;
            let mut workbook = Xls::new(BufReader::new(file)).context(|| UNREADABLE).map_err(unreadable)?;
            let sheet = choose_sheet(workbook.sheets_metadata(), options)?;
            let range = workbook.worksheet_range(&sheet).context(|| UNREADABLE)?;
            let (top, left) = range.start().unwrap_or_default();
            let cells = range
                .used_cells()
                .map(|(row, column, data)| Ok((top + row as u32, left + column as u32, to_value(data))));
            consume(&mut Rows::new(SheetRecords { cells: cells.peekable(), budget }, options, "row")?)
        }
    }
}

fn choose_sheet(sheets: &[Sheet], options: &ReadOptions) -> Result<String> {
    let mut worksheets = sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let Some(name) = &options.sheet else {
        let first = worksheets.find(|sheet| sheet.visible == SheetVisible::Visible);
        return first.map(|sheet| sheet.name.clone()).ok_or_else(|| Error::failed(UNREADABLE).hint(SAVE_AS_HINT));
    };
    let names: Vec<_> = worksheets.map(|sheet| sheet.name.as_str()).collect();
    match names.iter().find(|known| known.to_lowercase() == name.to_lowercase()) {
        Some(found) => Ok((*found).to_owned()),
        None => Err(Error::failed(format!("there is no sheet {name:?}")).hint(format!("its sheets are {names:?}"))),
    }
}

/// Groups cells, which come in order, by their row.
struct SheetRecords<'a, Cells: Iterator> {
    cells: Peekable<Cells>,
    budget: &'a Budget<'a>,
}

impl<Cells: Iterator<Item = Result<Cell>>> SheetRecords<'_, Cells> {
    fn read_row(&mut self, first: Cell) -> Result<Record> {
        let row = first.0;
        let line = u64::from(row) + 1;
        let is_in_row = |cell: &Result<Cell>| cell.as_ref().is_ok_and(|(other, ..)| *other == row);
        let mut cells = Vec::new();
        let mut text_bytes = 0;
        for cell in std::iter::once(Ok(first)).chain(std::iter::from_fn(|| self.cells.next_if(is_in_row))) {
            let (_, column, value) = cell?;
            let column = column as usize;
            if column >= MAX_COLUMNS {
                return Err(Error::failed(format!("row {line} has over {MAX_COLUMNS} columns")));
            }
            if value.as_str().is_some_and(|text| text.len() > MAX_CELL_BYTES) {
                return Err(Error::failed(format!("row {line} has a cell that is longer than Excel allows")));
            }
            // Any number of cells may share one long string.
            text_bytes += value.as_str().map_or(0, str::len);
            self.budget.ensure_fits(1, text_bytes)?;
            if value != "" {
                cells.resize(cells.len().max(column + 1), Value::from(""));
                cells[column] = value;
            }
        }
        Ok(Record { line, last_line: line, cells })
    }
}

impl<Cells: Iterator<Item = Result<Cell>>> Iterator for SheetRecords<'_, Cells> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.cells.next()?.and_then(|first| self.read_row(first)))
    }
}

fn to_value(data: &Data) -> Value {
    match data {
        Data::Empty => "".into(),
        Data::Int(integer) => (*integer).into(),
        Data::Float(float) if float.fract() == 0.0 => value::number(*float).into(),
        // Excel shows 15 digits, so that 0.1 + 0.2 is 0.3.
        Data::Float(float) => format!("{float:.14e}").parse().ok().and_then(value::number).unwrap_or_else(|| "".into()),
        Data::Bool(flag) => (*flag).into(),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => text.trim().into(),
        Data::DateTime(time) if time.as_f64() >= MAX_DATE_SERIAL => value::number(time.as_f64()).into(),
        Data::DateTime(time) => format_time(time).into(),
        Data::Error(error) => error.to_string().into(),
    }
}

/// Returns ISO 8601 text for a date, a time of day or both, and hours, minutes and seconds for a duration.
fn format_time(time: &ExcelDateTime) -> String {
    let days = time.as_f64();
    if time.is_duration() || days < 1.0 {
        let seconds = (days.abs() * 86_400.0).round() as u64;
        let sign = if days < 0.0 { "-" } else { "" };
        return format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, hour, minute, second, millisecond) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match (hour, minute, second, millisecond) {
        (0, 0, 0, 0) => date,
        (.., 0) => format!("{date}T{hour:02}:{minute:02}:{second:02}"),
        _ => format!("{date}T{hour:02}:{minute:02}:{second:02}.{millisecond:03}"),
    }
}
