//! `ctx.files.rows`: a page of the rows of a CSV or Excel file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Ctx, Table, files};
use crate::budget::Budget;
use crate::error::{Context, Result};
use crate::fingerprint::Fingerprint;
use crate::process::blocking;
use crate::tabular::{self, CsvRows, ReadOptions, WorkbookKind};
use crate::value::{List, Value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct RowsOptions {
    offset: usize,
    limit: Option<usize>,
    sheet: Option<String>,
    separator: Option<char>,
    header: Option<bool>,
    skip: Option<u64>,
    select: List<String>,
    encoding: Option<String>,
}

pub fn register(table: &mut Table) {
    table.class(
        "RowsOptions",
        &[
            ("offset?: integer", "How many rows to pass over."),
            ("limit?: integer", "The most rows to give. The default is all that remain."),
            ("sheet?: string", "The sheet of a workbook. The default is the first visible one."),
            ("separator?: string", "As for `csv.decode`."),
            ("header?: boolean", "As for `csv.decode`."),
            ("skip?: integer", "As for `csv.decode`."),
            ("select?: string[]", "As for `csv.decode`."),
            ("encoding?: string", "As for `csv.decode`."),
        ],
    );
    table.read_only(
        "ctx.files.rows(path: string, options?: RowsOptions): table[]",
        "Rows of a CSV or Excel file of any size, as `csv.decode` gives them. Excel's numbers are numbers, \
         and its dates are ISO 8601 text.",
        |ctx, (path, options): (PathBuf, Option<RowsOptions>)| async move {
            let file = files::open_for_reading(&ctx, &path)?;
            blocking(|| read_page(&ctx, file, options.unwrap_or_default())).map_err(|error| error.about(path.display()))
        },
    );
}

/// Where a call's last page of a CSV file ended, so that its next page need not read the file from the top.
struct CsvCursor {
    version: Fingerprint,
    options: ReadOptions,
    offset: usize,
    rows: CsvRows,
}

fn read_page(ctx: &Ctx, file: File, options: RowsOptions) -> Result<Value> {
    let RowsOptions { offset, limit, sheet, separator, header, skip, select: List(select), encoding } = options;
    let options = ReadOptions { sheet, separator, header, skip, select, encoding };
    let limits = ctx.call.context.hub.limits();
    let check_stop = || ctx.call.check();
    let budget = || Budget::with_stop_check(limits.memory, &check_stop);

    let mut start = [0; 4];
    file.read_at(&mut start, 0).context(|| "the file cannot be read")?;
    if let Some(kind) = WorkbookKind::of(&start) {
        let page = tabular::read_workbook(file, kind, &options, &budget(), |rows| take(rows, offset, limit, budget()));
        return page.map(Value::from);
    }

    let version = Fingerprint::of(&file.metadata().context(|| "the file cannot be read")?);
    let previous = ctx.call.file_cursor.lock().take().and_then(|cursor| cursor.downcast::<CsvCursor>().ok());
    let mut cursor = match previous {
        Some(cursor) if cursor.version == version && cursor.options == options && cursor.offset <= offset => *cursor,
        _ => CsvCursor { version, offset: 0, rows: tabular::read_csv(file, &options, limits.result.0)?, options },
    };
    let page = take(&mut cursor.rows, offset - cursor.offset, limit, budget())?;
    cursor.offset = offset.saturating_add(page.len());
    *ctx.call.file_cursor.lock() = Some(Box::new(cursor));
    Ok(page.into())
}

fn take(
    mut rows: &mut dyn Iterator<Item = Result<Value>>,
    offset: usize,
    limit: Option<usize>,
    mut budget: Budget,
) -> Result<Vec<Value>> {
    for row in Iterator::take(&mut rows, offset) {
        row?;
        budget.check_stop()?;
    }
    let mut charge =
        |row| budget.charge_for(row).map_err(|error| error.hint("read it in pages, with `offset` and `limit`"));
    rows.take(limit.unwrap_or(usize::MAX)).map(|row| charge(row?)).collect()
}
