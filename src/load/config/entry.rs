//! One entry of a configuration file: where it is, and how strictly its fields are checked.

use crate::error::{Error, ErrorKind, Location};
use crate::load::declare::{DefinitionsBuilder, Fields};
use crate::load::source_input::SourceInput;
use crate::value::Value;

/// A misspelling of one of these would leave a guard off, so it is an error and not a warning.
const GUARD_FIELDS: [&str; 6] = ["restricted", "approval", "tools", "disabled_tools", "enabled", "disabled"];

/// Returns the fields of the entry `name`. `kind` is what errors call it, such as "server".
pub fn entry_fields<'a>(input: &'a SourceInput, kind: &str, name: &str, values: Value) -> Fields<'a> {
    Fields::new(format!("{kind} \"{name}\""), values, location_of_name(input, name), &input.text)
}

/// Returns the first line that has `name` as a JSON key, or else as a string, or else as a TOML table or key.
pub fn location_of_name(input: &SourceInput, name: &str) -> Location {
    let needles = [format!("\"{name}\":"), format!("\"{name}\""), format!("{name}]"), format!("{name} =")];
    let index = needles.iter().find_map(|needle| input.text.lines().position(|line| line.contains(needle)));
    Location::new(&input.source_path.path, index.map(|index| index + 1))
}

/// Returns the errors in an entry whose fields have been read. An unknown field may be meant for another program, so
/// it only adds a warning, unless it looks like a misspelled guard.
pub fn take_entry_errors(builder: &mut DefinitionsBuilder, fields: &mut Fields) -> Vec<Error> {
    fields.take("$schema");
    let mut errors = fields.take_errors();
    for unknown_field in fields.take_unknown_fields() {
        if is_misspelled_guard(&unknown_field) {
            errors.push(unknown_field);
        } else {
            builder.diagnostics.warnings.push(unknown_field);
        }
    }
    errors
}

fn is_misspelled_guard(unknown_field: &Error) -> bool {
    GUARD_FIELDS.iter().any(|field| unknown_field.hints().contains(&format!("did you mean `{field}`?")))
}

/// Returns the reason to disable an entry, if it is invalid. Such an entry fails `hubrun check`, but the other entries
/// in its file still work.
pub fn check_entry(builder: &mut DefinitionsBuilder, fields: &mut Fields) -> Option<Error> {
    let errors = take_entry_errors(builder, fields);
    let reason = errors.first()?.clone().with_kind(ErrorKind::Denied);
    builder.diagnostics.check_errors.extend(errors);
    Some(reason)
}
