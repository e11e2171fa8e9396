//! `csv.decode` and `csv.encode`.

use std::collections::{BTreeSet, HashSet};

use csv::StringRecord;
use serde::Deserialize;

use super::Table;
use crate::budget::Budget;
use crate::error::{Context, Error, Result};
use crate::value::{self, Bytes, List, Map, Value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct CsvOptions {
    separator: Option<char>,
    header: Option<bool>,
    columns: Option<List<String>>,
}

pub fn register(table: &mut Table) {
    table.class(
        "CsvOptions",
        &[
            (
                "separator?: string",
                "When reading, the default is whichever of `,`, `;` and tab the first line has most of.",
            ),
            ("header?: boolean", "With false there is no header line, and rows are read as lists."),
            ("columns?: string[]", "When writing, which columns and in what order. The default is all, by name."),
        ],
    );
    table.budgeted(
        "csv.decode(text: string, options?: CsvOptions): table[]",
        "Rows as tables keyed by the header's names. Cells are trimmed strings, and empty rows are left out.",
        decode,
    );
    table.budgeted(
        "csv.encode(rows: table[], options?: CsvOptions): string",
        "CSV of tables or lists. Text that a spreadsheet would run as a formula gets a leading `'`.",
        encode,
    );
}

fn separator_byte(separator: char) -> Result<u8> {
    if !separator.is_ascii() {
        return Err(Error::failed("the separator must be one ASCII character"));
    }
    Ok(separator as u8)
}

/// Returns the most frequent separator in the first line that is not blank. A comma wins a tie.
fn detect_separator(text: &str) -> char {
    let first_line = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    ['\t', ';', ','].into_iter().max_by_key(|separator| first_line.matches(*separator).count()).unwrap_or(',')
}

fn decode(budget: &mut Budget, (Bytes(bytes), options): (Bytes, Option<CsvOptions>)) -> Result<Vec<Value>> {
    let options = options.unwrap_or_default();
    let text = String::from_utf8(bytes)
        .map_err(|_| Error::failed("the text is not UTF-8").hint("save the file as \"CSV UTF-8\""))?;
    let text = text.trim_start_matches('\u{feff}');
    let separator = options.separator.unwrap_or_else(|| detect_separator(text));
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator_byte(separator)?)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());

    let mut header = None;
    let mut rows = Vec::new();
    for record in reader.records() {
        let record = record.context(|| "this is not CSV")?;
        if record.iter().all(str::is_empty) {
            continue;
        }
        if options.header == Some(false) {
            rows.push(budget.collect(&record)?.into());
        } else if let Some(header) = &header {
            rows.push(budget.charge_for(record_to_table(header, &record)?)?);
        } else {
            check_unique_columns(&record)?;
            header = Some(record);
        }
    }
    Ok(rows)
}

fn line_number(record: &StringRecord) -> u64 {
    record.position().map_or(0, csv::Position::line)
}

fn check_unique_columns(header: &StringRecord) -> Result<()> {
    let mut seen = HashSet::new();
    for name in header.iter().filter(|name| !name.is_empty()) {
        if !seen.insert(name) {
            let line = line_number(header);
            return Err(Error::failed(format!("line {line} names the column \"{name}\" twice")));
        }
    }
    Ok(())
}

/// Keys a record's cells by column name. A missing cell is empty, and a value in an unnamed column is an error.
fn record_to_table(header: &StringRecord, record: &StringRecord) -> Result<Value> {
    let column_name = |index| header.get(index).filter(|name| !name.is_empty());
    for (index, cell) in record.iter().enumerate() {
        if !cell.is_empty() && column_name(index).is_none() {
            let line = line_number(record);
            let message = format!("line {line} has a value in column {}, which the header does not name", index + 1);
            return Err(Error::failed(message)
                .hint("the header must be the first line, and a cell that contains the separator needs quotes"));
        }
    }
    let cells = (0..header.len()).filter_map(|index| Some((column_name(index)?, record.get(index).unwrap_or(""))));
    Ok(cells.collect())
}

/// Returns every key that any row has, sorted.
fn all_column_names(rows: &[Value]) -> Vec<String> {
    let names: BTreeSet<_> = rows.iter().filter_map(Value::as_object).flat_map(Map::keys).cloned().collect();
    names.into_iter().collect()
}

fn encode(budget: &mut Budget, (List(rows), options): (List<Value>, Option<CsvOptions>)) -> Result<String> {
    let options = options.unwrap_or_default();
    let columns = match options.columns {
        Some(List(columns)) => columns,
        None => all_column_names(&rows),
    };
    let has_header = options.header != Some(false) && !columns.is_empty();
    let header = has_header.then(|| Value::from(columns.clone()));
    let mut writer = csv::WriterBuilder::new()
        .delimiter(separator_byte(options.separator.unwrap_or(','))?)
        .flexible(true)
        .from_writer(Vec::new());
    for row in header.iter().chain(&rows) {
        let cells: Vec<_> = match row {
            Value::Array(cells) => cells.iter().map(value::spreadsheet_cell).collect(),
            Value::Object(_) => columns.iter().map(|name| value::spreadsheet_cell(&row[name])).collect(),
            _ => return Err(Error::failed("each row must be a table or a list")),
        };
        budget.charge(cells.iter().map(|cell| cell.len() + 1).sum())?;
        writer.write_record(cells).context(|| "cannot write a row")?;
    }
    let bytes = writer.into_inner().context(|| "cannot write the rows")?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
