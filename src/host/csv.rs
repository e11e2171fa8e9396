//! `csv.decode` and `csv.encode`.

use std::collections::BTreeSet;
use std::io::Cursor;

use serde::Deserialize;

use super::Table;
use crate::budget::Budget;
use crate::error::{Context, Error, Result};
use crate::tabular::{self, ReadOptions, separator_byte};
use crate::value::{self, Bytes, List, Map, Value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct CsvOptions {
    separator: Option<char>,
    header: Option<bool>,
    columns: Option<List<String>>,
    skip: Option<u64>,
    select: List<String>,
    encoding: Option<String>,
}

pub fn register(table: &mut Table) {
    table.class(
        "CsvOptions",
        &[
            ("separator?: string", "When reading, the default is whichever of `,`, `;`, tab and `|` fits the file."),
            ("header?: boolean", "With false there is no header line, and rows are read as lists."),
            ("columns?: string[]", "When writing, which columns and in what order. The default is all, by name."),
            ("skip?: integer", "When reading, how many lines are above the header. By default a title is detected."),
            (
                "select?: string[]",
                "When reading, the only columns to give, found in any letter case. Each must be there.",
            ),
            ("encoding?: string", "When reading, an encoding such as `windows-1252`, for a file with no BOM."),
        ],
    );
    table.budgeted(
        "csv.decode(text: string, options?: CsvOptions): table[]",
        "Rows as tables keyed by the header's names. Cells are trimmed strings, and empty rows are left out.",
        decode,
    );
    table.budgeted(
        "csv.encode(rows: table[], options?: CsvOptions): string",
        "CSV of tables or lists. Text that a spreadsheet would run as a formula gets a leading `'`; an amount does not.",
        encode,
    );
}

fn decode(budget: &mut Budget, (Bytes(bytes), options): (Bytes, Option<CsvOptions>)) -> Result<Vec<Value>> {
    let CsvOptions { separator, header, skip, select: List(select), encoding, .. } = options.unwrap_or_default();
    let options = ReadOptions { separator, header, skip, select, encoding, sheet: None };
    let rows = tabular::read_csv(Cursor::new(bytes), &options, budget.remaining())?;
    rows.map(|row| budget.charge_for(row?)).collect()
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
