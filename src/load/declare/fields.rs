//! Reads the fields of one declaration, and records every error in them with its line.

use serde::de::DeserializeOwned;

use crate::domain::DECLARATIONS;
use crate::error::{Error, ErrorKind, Location, Result, closest_match};
use crate::value::{self, List, Map, Value, marker};

/// Reading a field removes it, so the fields that remain at the end are the unknown ones.
pub struct Fields<'a> {
    /// What errors call the declaration, for example `tool "stock_level"`.
    subject: String,
    values: Map,
    /// The names that have been read so far.
    known_names: Vec<&'static str>,
    pub location: Location,
    /// The text of the file that `location` is in.
    source_text: &'a str,
    errors: Vec<Error>,
}

impl<'a> Fields<'a> {
    /// Takes the place of a field's name in an error about the declaration as a whole.
    pub const WHOLE_TABLE: &'static str = "";

    pub fn new(subject: String, values: Value, location: Location, source_text: &'a str) -> Self {
        let mut fields =
            Self { subject, values: Map::new(), known_names: Vec::new(), location, source_text, errors: Vec::new() };
        match values {
            Value::Object(values) if !values.contains_key(marker::FUNCTION) => fields.values = values,
            Value::Null => {}
            _ => fields.reject(Self::WHOLE_TABLE, Error::invalid("it takes a table of named fields")),
        }
        fields
    }

    /// Returns the fields of the table under `name`, if there is one. Pass them to `finish_nested` afterwards.
    pub fn nested(&mut self, name: &'static str) -> Option<Self> {
        let values = self.take(name)?;
        Some(Self::new(format!("`{name}` of {}", self.subject), values, self.location_of(name), self.source_text))
    }

    /// Adds the errors of a nested table to those of this one.
    pub fn finish_nested(&mut self, nested: Self) {
        self.errors.extend(nested.finish());
    }

    pub fn peek(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    /// Returns the fields that have not been read yet.
    pub fn unread(&self) -> Value {
        self.values.clone().into()
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.values.insert(name.to_owned(), value);
    }

    /// Accepts `alias` as another name for the field `name`. If both are present, `name` wins.
    pub fn accept_alias(&mut self, alias: &str, name: &str) {
        if let Some(value) = self.values.shift_remove(alias) {
            self.values.entry(name).or_insert(value);
        }
    }

    /// Reads a field without checking it. A null counts as absent.
    pub fn take(&mut self, name: &'static str) -> Option<Value> {
        if !self.known_names.contains(&name) {
            self.known_names.push(name);
        }
        self.values.shift_remove(name).filter(|value| !value.is_null())
    }

    /// Reads a field with `parse`. If it is invalid, this records the error and returns `None`.
    pub fn parse<T, U>(&mut self, name: &'static str, parse: impl FnOnce(T) -> Result<U>) -> Option<U>
    where
        T: DeserializeOwned,
    {
        let parsed = value::decode(self.take(name)?).and_then(parse);
        self.ok_or_reject(name, parsed)
    }

    pub fn optional<T: DeserializeOwned>(&mut self, name: &'static str) -> Option<T> {
        self.parse(name, Ok)
    }

    pub fn list(&mut self, name: &'static str) -> Option<Vec<String>> {
        self.optional::<List<String>>(name).map(|list| list.0)
    }

    /// Reads a field that must be a function, and returns whether there is one.
    pub fn take_function(&mut self, name: &'static str) -> bool {
        let check = |value: Value| match value::marked(&value, marker::FUNCTION) {
            Some(_) => Ok(()),
            None => Err(Error::invalid("expected a function")),
        };
        self.parse(name, check).is_some()
    }

    /// Rewrites every string in the fields, at any depth. A field for which that fails is rejected and removed.
    pub fn rewrite_strings(&mut self, mut rewrite: impl FnMut(&str) -> Result<String>) {
        let mut values = std::mem::take(&mut self.values);
        values.retain(|name, value| {
            let result = value::rewrite_strings(value, &mut rewrite);
            self.ok_or_reject(name, result).is_some()
        });
        self.values = values;
    }

    /// Returns an error if the field `name` is absent, unless another field is probably a misspelling of it.
    pub fn missing_field_error(&self, name: &str) -> Option<Error> {
        let is_present = self.peek(name).is_some_and(|value| !value.is_null());
        let is_misspelled = self.values.keys().any(|key| closest_match(key, [name]).is_some());
        if is_present || is_misspelled {
            return None;
        }
        Some(Error::invalid(format!("{} has no `{name}`", self.subject)).at(self.location.clone()))
    }

    pub fn require(&mut self, name: &str, hint: &str) {
        if let Some(error) = self.missing_field_error(name) {
            self.errors.push(error.hint(hint));
        }
    }

    /// Records an error in the field `name`.
    pub fn reject(&mut self, name: &str, error: Error) {
        self.errors.push(self.field_error(name, error));
    }

    /// Returns the value of `result`, or records its error against the field `name`.
    pub fn ok_or_reject<T>(&mut self, name: &str, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.reject(name, error);
                None
            }
        }
    }

    /// Adds the name and the location of a field to `error`, without recording it.
    pub fn field_error(&self, name: &str, error: Error) -> Error {
        let error = if name == Self::WHOLE_TABLE {
            error.about(&self.subject)
        } else {
            error.about(format_args!("`{name}` of {}", self.subject))
        };
        error.with_kind(ErrorKind::Invalid).at(self.location_of(name))
    }

    pub fn take_errors(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.errors)
    }

    /// Removes the fields that have not been read, and returns an error for each.
    pub fn take_unknown_fields(&mut self) -> Vec<Error> {
        let errors = self.values.keys().map(|name| self.unknown_field_error(name)).collect();
        self.values.clear();
        errors
    }

    fn unknown_field_error(&self, name: &str) -> Error {
        let error = Error::invalid(format!("{} has no field `{name}`", self.subject))
            .at(self.location_of(name))
            .suggest(name, &self.known_names);
        if error.hints().is_empty() {
            error.hint(format!("its fields are `{}`", self.known_names.join("`, `")))
        } else {
            error
        }
    }

    /// Returns the recorded errors, followed by one for each unknown field.
    pub fn finish(mut self) -> Vec<Error> {
        let unknown_fields = self.take_unknown_fields();
        self.errors.extend(unknown_fields);
        self.errors
    }

    /// Returns where the field `name` is written, or else where the declaration is.
    pub fn location_of(&self, name: &str) -> Location {
        Location::new(&self.location.file, self.line_of(name).or(self.location.line))
    }

    /// A table does not know where its fields were written. This searches from the declaration's line to the next
    /// unindented declaration, and picks the least indented line on which `name` is a key.
    fn line_of(&self, name: &str) -> Option<usize> {
        if name == Self::WHOLE_TABLE {
            return None;
        }
        let lines_before = self.location.line.unwrap_or(1).saturating_sub(1);
        let mut lines = (1..).zip(self.source_text.lines()).skip(lines_before);
        let first_line = lines.next();
        let other_lines = lines.take_while(|(_, line)| !starts_declaration(line));
        let candidates = first_line.into_iter().chain(other_lines).filter(|(_, line)| has_key(line, name));
        let (number, _) = candidates.min_by_key(|(_, line)| indentation(line))?;
        Some(number)
    }
}

/// Whether `name` is a key on this line of Lua, Rhai, JSON or YAML.
fn has_key(line: &str, name: &str) -> bool {
    line.match_indices(name).any(|(start, _)| {
        let is_end_of_longer_name = line[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '.');
        let after = line[start + name.len()..].trim_start_matches(['"', '\'', ']', ' ']);
        !is_end_of_longer_name && after.starts_with(['=', ':'])
    })
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn starts_declaration(line: &str) -> bool {
    let mut after_keyword = DECLARATIONS.iter().filter_map(|keyword| line.strip_prefix(keyword));
    after_keyword.any(|rest| rest.trim_start().starts_with(['"', '\'', '(']))
}
