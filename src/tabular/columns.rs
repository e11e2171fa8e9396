//! The columns of a table: which record is its header, and which cell of a row goes under which name.

use std::collections::HashSet;

use super::header;
use super::options::ReadOptions;
use super::record::Record;
use crate::error::{Error, Result};
use crate::value::{self, Value};

pub struct Columns {
    header: Record,
    /// The key of each column that is read, with its index.
    keys: Vec<(String, usize)>,
    is_selection: bool,
    unit: &'static str,
}

impl Columns {
    /// Removes the header and all above it from `sample`. Fails if the file leaves the header in doubt.
    pub fn take_from(sample: &mut Vec<Record>, options: &ReadOptions, unit: &'static str) -> Result<Self> {
        let is_selection = !options.select.is_empty();
        let index =
            if is_selection { find_selected(sample, &options.select)? } else { choose_header(sample, options, unit)? };
        let header = sample.remove(index);
        sample.drain(..index);

        let key_of = |name: &Value| match is_selection {
            true => options.select.iter().find(|wanted| header::is_named(name, wanted)).cloned(),
            false => Some(value::text(name).into_owned()),
        };
        let keys: Vec<_> = header.filled().filter_map(|(index, name)| Some((key_of(name)?, index))).collect();
        let columns = Self { header, keys, is_selection, unit };
        columns.check_unique()?;
        // A wrong header shows in these, and a short first page must not hide that.
        sample.iter().try_for_each(|record| columns.check_fits(record))?;
        Ok(columns)
    }

    /// A missing cell is empty.
    pub fn to_row(&self, mut record: Record) -> Result<Value> {
        self.check_fits(&record)?;
        let mut cell = |index: usize| record.cells.get_mut(index).map_or_else(|| "".into(), Value::take);
        Ok(self.keys.iter().map(|(key, index)| (key.clone(), cell(*index))).collect())
    }

    fn check_unique(&self) -> Result<()> {
        let mut seen = HashSet::new();
        let Some((name, _)) = self.keys.iter().find(|(key, _)| !seen.insert(key)) else { return Ok(()) };
        let message = format!("{} {} names the column \"{name}\" twice", self.unit, self.header.line);
        Err(Error::failed(message).hint(self.other_ways_hint()))
    }

    /// Even beside a selection, a value past the header's end is an error, since the row's cells may have shifted.
    fn check_fits(&self, record: &Record) -> Result<()> {
        let misfit = match self.is_selection {
            true => record.filled().map(|(index, _)| index).find(|index| *index >= self.header.cells.len()),
            false => record.first_unnamed(&self.header),
        };
        let Some(index) = misfit else { return Ok(()) };
        let (unit, line, column) = (self.unit, record.line, index + 1);
        let quote_hint = (unit == "line").then(|| "a cell that contains the separator needs quotes".to_owned());
        Err(Error::failed(format!("{unit} {line} has a value in column {column}, which the header does not name"))
            .with_hints(quote_hint)
            .hint(format!(
                "if {unit} {} is not the header, pass `skip`, the number of {unit}s above it",
                self.header.line
            ))
            .hint(self.other_ways_hint()))
    }

    fn other_ways_hint(&self) -> String {
        let line = self.header.line;
        format!("`select` reads only some columns, and `header = false` with `skip = {line}` reads rows as lists")
    }
}

fn find_selected(sample: &[Record], names: &[String]) -> Result<usize> {
    let Some(index) = header::find_by_names(sample, names) else { return Err(Error::failed("the file is empty")) };
    let closest = &sample[index];
    let Some(missing) = names.iter().find(|name| !closest.cells.iter().any(|cell| header::is_named(cell, name))) else {
        return Ok(index);
    };
    let present: Vec<_> = closest.filled().map(|(_, cell)| value::text(cell)).collect();
    Err(Error::failed(format!("there is no column \"{missing}\"")).suggest(missing, &present))
}

fn choose_header(sample: &[Record], options: &ReadOptions, unit: &str) -> Result<usize> {
    let is_given = options.skip.is_some();
    let index = if is_given { 0 } else { header::find(sample) };
    let line = sample[index].line;
    if !is_given
        && options.header.is_none()
        && let Some(rival) = header::find_rival(sample, index)
    {
        let other = sample[rival].line;
        return Err(Error::failed(format!("the header could be {unit} {line} or {unit} {other}")).hint(format!(
            "pass `skip = {}` for the first, or `skip = {}` for the second",
            line - 1,
            other - 1
        )));
    }
    if options.header.is_none() && header::looks_like_data(&sample[index]) {
        return Err(Error::failed(format!("{unit} {line} has an amount, so it does not look like a header"))
            .hint("pass `header = false` to read rows as lists, or `header = true` if it is one"));
    }
    Ok(index)
}
