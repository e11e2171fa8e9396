//! `csv`.

use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;

use super::Table;
use crate::budget::Budget;
use crate::error::{Context, Error, Result};
use crate::value::{self, Bytes, List, Map, Value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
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

fn separator(given: char) -> Result<u8> {
    u8::try_from(given).ok().filter(u8::is_ascii).ok_or_else(|| Error::failed("the separator is one ASCII character"))
}

fn decode(budget: &mut Budget, (Bytes(bytes), options): (Bytes, Option<Options>)) -> Result<Vec<Value>> {
    let text = String::from_utf8(bytes)
        .map_err(|_| Error::failed("the text is not UTF-8").hint("save the file as \"CSV UTF-8\""))?;
    let (text, options) = (text.trim_start_matches('\u{feff}'), options.unwrap_or_default());
    let first_line = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let commonest = ['\t', ';', ','].into_iter().max_by_key(|mark| first_line.matches(*mark).count());
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(separator(options.separator.or(commonest).unwrap_or(','))?)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All);

    let (mut rows, mut header) = (Vec::new(), None::<csv::StringRecord>);
    for record in builder.from_reader(text.as_bytes()).records() {
        let record = record.context(|| "this is not CSV")?;
        let line = record.position().map_or(0, csv::Position::line);
        match &header {
            _ if record.iter().all(str::is_empty) => {}
            _ if options.header == Some(false) => rows.push(budget.collect(&record)?.into()),
            None => {
                let mut seen = HashSet::new();
                if let Some(name) = record.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
                    return Err(Error::failed(format!("line {line} names the column \"{name}\" twice")));
                }
                header = Some(record);
            }
            Some(names) => {
                let name = |index| names.get(index).filter(|name| !name.is_empty());
                if let Some((index, _)) =
                    record.iter().enumerate().find(|(index, cell)| !cell.is_empty() && name(*index).is_none())
                {
                    return Err(Error::failed(format!(
                        "line {line} has a value in column {}, which the header does not name",
                        index + 1
                    ))
                    .hint("the header must be the first line, and a cell that holds the separator needs quotes"));
                }
                let cells = (0..names.len()).filter_map(|index| Some((name(index)?, record.get(index).unwrap_or(""))));
                rows.push(budget.charge_for(cells.collect())?);
            }
        }
    }
    Ok(rows)
}

fn encode(budget: &mut Budget, (List(rows), options): (List<Value>, Option<Options>)) -> Result<String> {
    let options = options.unwrap_or_default();
    let all_names = || rows.iter().filter_map(Value::as_object).flat_map(Map::keys).cloned().collect::<BTreeSet<_>>();
    let columns = options.columns.map_or_else(|| all_names().into_iter().collect(), |columns| columns.0);
    let header = (options.header != Some(false) && !columns.is_empty()).then(|| Value::from(columns.clone()));
    let mut writer = csv::WriterBuilder::new()
        .delimiter(separator(options.separator.unwrap_or(','))?)
        .flexible(true)
        .from_writer(Vec::new());
    for row in header.iter().chain(&rows) {
        let cells: Vec<_> = match row {
            Value::Array(cells) => cells.iter().map(value::spreadsheet_cell).collect(),
            Value::Object(_) => columns.iter().map(|name| value::spreadsheet_cell(&row[name])).collect(),
            _ => return Err(Error::failed("each row is a table or a list")),
        };
        budget.charge(cells.iter().map(|cell| cell.len() + 1).sum())?;
        writer.write_record(cells).context(|| "cannot write a row")?;
    }
    Ok(String::from_utf8_lossy(&writer.into_inner().context(|| "cannot write the rows")?).into_owned())
}
