//! `text`, `regex` and `template`.

use regex::{Captures, Regex};

use super::Table;
use crate::budget::Budget;
use crate::error::{Context, Error, Result};
use crate::value::{Bytes, Value};

const MAX_TEMPLATE_FUEL: usize = 5_000_000;

pub fn register(table: &mut Table) {
    register_text(table);
    register_regex(table);
    register_template(table);
}

fn register_text(table: &mut Table) {
    table.pure("text.trim(text: string): string", "Without the space at either end.", |(text,): (String,)| {
        Ok(text.trim().to_owned())
    });
    table.pure("text.lower(text: string): string", "In lower case, accents too.", |(text,): (String,)| {
        Ok(text.to_lowercase())
    });
    table.pure("text.upper(text: string): string", "In upper case, accents too.", |(text,): (String,)| {
        Ok(text.to_uppercase())
    });
    table.pure("text.length(text: string): integer", "In characters, not bytes.", |(text,): (String,)| {
        Ok(text.chars().count())
    });
    table.pure(
        "text.cut(text: string, length: integer): string",
        "At most that many characters.",
        |(text, length): (String, usize)| Ok(text.chars().take(length).collect::<String>()),
    );
    table.budgeted(
        "text.lines(text: string): string[]",
        "The lines, with LF or CRLF taken off.",
        |budget, (text,): (String,)| budget.collect(text.trim_start_matches('\u{feff}').lines()),
    );
    table.pure(
        "text.decode(data: string, encoding?: string): string",
        "Bytes in an encoding such as `iso-8859-1` as UTF-8. What cannot be read becomes U+FFFD.",
        decode_text,
    );
    table.budgeted(
        "text.split(text: string, separator?: string): string[]",
        "The parts between separators, or else the words.",
        |budget, (text, separator): (String, Option<String>)| match separator {
            Some(separator) => budget.collect(text.split(&separator)),
            None => budget.collect(text.split_whitespace()),
        },
    );
    table.pure(
        "text.contains(text: string, part: string): boolean",
        "Plain text, not a pattern.",
        |(text, part): (String, String)| Ok(text.contains(&part)),
    );
    table.pure(
        "text.starts_with(text: string, part: string): boolean",
        "Plain text, not a pattern.",
        |(text, part): (String, String)| Ok(text.starts_with(&part)),
    );
    table.pure(
        "text.ends_with(text: string, part: string): boolean",
        "Plain text, not a pattern.",
        |(text, part): (String, String)| Ok(text.ends_with(&part)),
    );
    table.budgeted(
        "text.replace(text: string, old: string, new: string): string",
        "Replaces every `old`, as plain text.",
        |budget, (text, old, new): (String, String, String)| {
            budget.ensure_fits(text.matches(&old).count(), new.len())?;
            Ok(text.replace(&old, &new))
        },
    );
}

fn register_regex(table: &mut Table) {
    table.budgeted(
        "regex.test(pattern: string, text: string): boolean",
        "Whether the pattern matches anywhere. Matching takes linear time.",
        |budget, (pattern, text): (String, String)| Ok(compile_regex(budget, &pattern)?.is_match(&text)),
    );
    table.budgeted(
        "regex.find(pattern: string, text: string): string[]?",
        "The first match: all of it, then each group. Null if there is none.",
        |budget, (pattern, text): (String, String)| {
            let regex = compile_regex(budget, &pattern)?;
            regex.captures(&text).map(|captures| capture_groups(budget, &captures)).transpose()
        },
    );
    table.budgeted(
        "regex.find_all(pattern: string, text: string): string[][]",
        "Every match, as `regex.find` gives one.",
        |budget, (pattern, text): (String, String)| {
            let regex = compile_regex(budget, &pattern)?;
            regex.captures_iter(&text).map(|captures| capture_groups(budget, &captures)).collect::<Result<Vec<_>>>()
        },
    );
    table.budgeted(
        "regex.split(pattern: string, text: string): string[]",
        "The parts between matches.",
        |budget, (pattern, text): (String, String)| budget.collect(compile_regex(budget, &pattern)?.split(&text)),
    );
    table.budgeted(
        "regex.replace(pattern: string, text: string, new: string): string",
        "Replaces every match. `${1}` in `new` is the first group.",
        regex_replace,
    );
    table.pure("regex.escape(text: string): string", "A pattern that matches just this text.", |(text,): (String,)| {
        Ok(regex::escape(&text))
    });
}

fn register_template(table: &mut Table) {
    table.budgeted(
        "template.render(template: string, values?: table): string",
        "Fills in a Jinja template. A name with no value is an error. `{{ name | e }}` escapes for HTML.",
        render_template,
    );
}

fn decode_text((Bytes(data), label): (Bytes, Option<String>)) -> Result<String> {
    let label = label.as_deref().unwrap_or("utf-8");
    let Some(encoding) = encoding_rs::Encoding::for_label(label.as_bytes()) else {
        return Err(Error::failed("there is no such encoding"));
    };
    Ok(encoding.decode(&data).0.into_owned())
}

/// Compiles a pattern, unless it could take more memory than the budget has.
pub fn compile_regex(budget: &Budget, pattern: &str) -> Result<Regex> {
    // The parser builds a syntax tree.
    budget.ensure_fits(pattern.len(), 100)?;
    // A class such as `\w` expands to many Unicode ranges.
    budget.ensure_tree_fits(pattern, "\\", 4096)?;
    let regex = Regex::new(pattern).context(|| "this is not a regular expression")?;
    // Matching needs a slot for each group in each state.
    budget.ensure_fits(regex.captures_len() * pattern.len(), 32)?;
    Ok(regex)
}

fn capture_groups(budget: &mut Budget, captures: &Captures) -> Result<Vec<Value>> {
    budget.collect(captures.iter().map(|group| group.map_or("", |group| group.as_str())))
}

fn regex_replace(budget: &mut Budget, (pattern, text, replacement): (String, String, String)) -> Result<String> {
    let group_references = replacement.matches('$').count();
    let mut replaced = String::new();
    let mut copied_up_to = 0;
    for captures in compile_regex(budget, &pattern)?.captures_iter(&text) {
        let matched = captures.get_match();
        let max_expansion = group_references.saturating_mul(matched.len());
        budget.ensure_fits(1, replaced.len().saturating_add(max_expansion))?;
        replaced.push_str(&text[copied_up_to..matched.start()]);
        captures.expand(&replacement, &mut replaced);
        copied_up_to = matched.end();
    }
    replaced.push_str(&text[copied_up_to..]);
    Ok(replaced)
}

fn render_template(budget: &mut Budget, (template, values): (String, Value)) -> Result<String> {
    budget.ensure_tree_fits(&template, "{,.|(~+", 100)?;
    let mut jinja = minijinja::Environment::new();
    // MiniJinja charges fuel for the text and lists that a template builds, so fuel also bounds memory.
    jinja.set_fuel(Some(MAX_TEMPLATE_FUEL.min(budget.remaining() / 25) as u64));
    jinja.set_undefined_behavior(minijinja::UndefinedBehavior::SemiStrict);
    let template = jinja.template_from_named_str("template", &template).context(|| "the template is not valid")?;
    let mut rendered = budget.text();
    let result = template.render_captured_to(minijinja::value::Serde(values), &mut rendered).map(drop);
    rendered.finish(result.context(|| "the template failed"))
}
