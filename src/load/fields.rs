//! Reads a declaration's fields, and gathers every mistake in them with its line.

use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Location, Result};
use crate::value::{self, List, Map, Value, marker};

pub struct Fields<'a> {
    /// For example `tool "stock_level"`.
    subject: String,
    values: Map,
    known: Vec<&'static str>,
    pub location: Location,
    /// The text of the file that `place` is in.
    text: &'a str,
    errors: Vec<Error>,
}

impl<'a> Fields<'a> {
    pub fn new(subject: String, values: Value, location: Location, text: &'a str) -> Self {
        let mut fields = Self { subject, values: Map::new(), known: Vec::new(), location, text, errors: Vec::new() };
        match values {
            Value::Object(values) if !values.contains_key(marker::FUNCTION) => fields.values = values,
            Value::Null => {}
            _ => fields.refuse("", Error::invalid("it takes a table of named fields")),
        }
        fields
    }

    /// The fields of the table under `name`, if there is one. `absorb` takes their mistakes back.
    pub fn inner(&mut self, name: &'static str) -> Option<Self> {
        let values = self.raw(name)?;
        Some(Self::new(format!("`{name}` of {}", self.subject), values, self.place_of(name), self.text))
    }

    pub fn absorb(&mut self, inner: Self) {
        self.errors.extend(inner.finish());
    }

    pub fn peek(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.values.insert(name.to_owned(), value);
    }

    /// Takes another client's name for a field as ours.
    pub fn rename(&mut self, theirs: &str, ours: &str) {
        if let Some(value) = self.values.shift_remove(theirs) {
            self.values.entry(ours).or_insert(value);
        }
    }

    pub fn take_errors(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.errors)
    }

    pub fn raw(&mut self, name: &'static str) -> Option<Value> {
        self.known.push(name);
        self.values.shift_remove(name).filter(|value| !value.is_null())
    }

    /// Reads a field with `parse`. A mistake is noted, and reads as no value.
    pub fn parsed<T, U>(&mut self, name: &'static str, parse: impl FnOnce(T) -> Result<U>) -> Option<U>
    where
        T: DeserializeOwned,
    {
        value::decode(self.raw(name)?).and_then(parse).map_err(|error| self.refuse(name, error)).ok()
    }

    pub fn optional<T: DeserializeOwned>(&mut self, name: &'static str) -> Option<T> {
        self.parsed(name, Ok)
    }

    pub fn list(&mut self, name: &'static str) -> Option<Vec<String>> {
        self.optional::<List<String>>(name).map(|list| list.0)
    }

    /// Whether the field is there, as a function.
    pub fn function(&mut self, name: &'static str) -> bool {
        let check = |value: Value| {
            value::marked(&value, marker::FUNCTION).map(drop).ok_or_else(|| Error::invalid("expected a function"))
        };
        self.parsed(name, check).is_some()
    }

    /// Rewrites every string in the fields, at any depth.
    pub fn rewrite_strings(&mut self, mut rewrite: impl FnMut(&str) -> Result<String>) {
        let mut values = std::mem::take(&mut self.values);
        values.retain(|name, value| {
            value::rewrite_strings(value, &mut rewrite).map_err(|error| self.refuse(name, error)).is_ok()
        });
        self.values = values;
    }

    /// The mistake of leaving `name` out, unless it is there or a misspelt field is probably meant for it.
    pub fn missing(&self, name: &str) -> Option<Error> {
        let misspelt = self.values.keys().any(|typed| crate::error::closest_match(typed, [name]).is_some());
        (self.peek(name).is_none_or(Value::is_null) && !misspelt)
            .then(|| Error::invalid(format!("{} has no `{name}`", self.subject)).at(self.location.clone()))
    }

    pub fn require(&mut self, name: &str, hint: &str) {
        self.errors.extend(self.missing(name).map(|error| error.hint(hint)));
    }

    pub fn refuse(&mut self, name: &str, error: Error) {
        self.errors.push(self.remark(name, error));
    }

    /// `error`, said of the field `name`, or of the whole if that is empty.
    pub fn remark(&self, name: &str, error: Error) -> Error {
        let error = if name.is_empty() {
            error.about(&self.subject)
        } else {
            error.about(format_args!("`{name}` of {}", self.subject))
        };
        error.with_kind(ErrorKind::Invalid).at(self.place_of(name))
    }

    /// Takes away the fields that nothing has read, and gives the mistake that each is.
    pub fn unknown(&mut self) -> Vec<Error> {
        let mistake = |name: &String| {
            let error = Error::invalid(format!("{} has no field `{name}`", self.subject))
                .at(self.place_of(name))
                .suggest(name, &self.known);
            if error.hints().is_empty() {
                error.hint(format!("its fields are `{}`", self.known.join("`, `")))
            } else {
                error
            }
        };
        let unknown = self.values.keys().map(mistake).collect();
        self.values.clear();
        unknown
    }

    pub fn finish(mut self) -> Vec<Error> {
        let unknown = self.unknown();
        self.errors.into_iter().chain(unknown).collect()
    }

    /// A table does not know where its fields were written, so this takes the least indented line, from the
    /// declaration's to the next one that begins at the margin, on which `name` is a key.
    pub fn place_of(&self, name: &str) -> Location {
        let is_key = |line: &str| {
            line.match_indices(name).any(|(start, _)| {
                let after = line[start + name.len()..].trim_start_matches(['"', '\'', ']', ' ']);
                !line[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '.')
                    && after.starts_with(['=', ':'])
            })
        };
        let mut lines = (1..).zip(self.text.lines()).skip(self.location.line.unwrap_or(1).saturating_sub(1));
        let first = lines.next();
        let rest = lines.take_while(|(_, line)| {
            !crate::domain::DECLARATIONS.iter().any(|keyword| starts_declaration(line, keyword))
        });
        let keys = first.into_iter().chain(rest).filter(|(_, line)| !name.is_empty() && is_key(line));
        let found = keys.min_by_key(|(_, line)| line.len() - line.trim_start().len());
        Location::new(&self.location.file, found.map(|(number, _)| number).or(self.location.line))
    }
}

fn starts_declaration(line: &str, keyword: &str) -> bool {
    line.strip_prefix(keyword).is_some_and(|rest| rest.trim_start().starts_with(['"', '\'', '(']))
}
