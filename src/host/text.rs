//! `text`, `regex` and `template`.

use regex::{Captures, Regex};

use super::Table;
use crate::budget::Budget;
use crate::error::{Context, Error, Result};
use crate::value::{Bytes, Value};

const TEMPLATE_FUEL: usize = 5_000_000;

type One = (String,);
type Two = (String, String);

pub fn register(table: &mut Table) {
    table.pure("text.trim(text: string): string", "Without the space at either end.", |(text,): One| {
        Ok(text.trim().to_owned())
    });
    table.pure("text.lower(text: string): string", "In lower case, accents too.", |(text,): One| {
        Ok(text.to_lowercase())
    });
    table.pure("text.upper(text: string): string", "In upper case, accents too.", |(text,): One| {
        Ok(text.to_uppercase())
    });
    table.pure("text.length(text: string): integer", "In characters, not bytes.", |(text,): One| {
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
        |budget, (text,): One| budget.collect(text.trim_start_matches('\u{feff}').lines()),
    );
    table.pure(
        "text.decode(data: string, encoding?: string): string",
        "Bytes in an encoding such as `iso-8859-1` as UTF-8. What cannot be read becomes U+FFFD.",
        |(Bytes(data), label): (Bytes, Option<String>)| {
            let encoding = encoding_rs::Encoding::for_label(label.as_deref().unwrap_or("utf-8").as_bytes());
            Ok(encoding.ok_or_else(|| Error::failed("there is no such encoding"))?.decode(&data).0.into_owned())
        },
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
        |(text, part): Two| Ok(text.contains(&part)),
    );
    table.pure(
        "text.starts_with(text: string, part: string): boolean",
        "Plain text, not a pattern.",
        |(text, part): Two| Ok(text.starts_with(&part)),
    );
    table.pure(
        "text.ends_with(text: string, part: string): boolean",
        "Plain text, not a pattern.",
        |(text, part): Two| Ok(text.ends_with(&part)),
    );
    table.budgeted(
        "text.replace(text: string, old: string, new: string): string",
        "Replaces every `old`, as plain text.",
        |budget, (text, old, new): (String, String, String)| {
            budget.ensure_room(text.matches(&old).count(), new.len()).map(|()| text.replace(&old, &new))
        },
    );

    table.budgeted(
        "regex.test(pattern: string, text: string): boolean",
        "Whether the pattern matches anywhere. Matching takes linear time.",
        |budget, (pattern, text): Two| Ok(compile(budget, &pattern)?.is_match(&text)),
    );
    table.budgeted(
        "regex.find(pattern: string, text: string): string[]?",
        "The first match: all of it, then each group. Null if there is none.",
        |budget, (pattern, text): Two| {
            compile(budget, &pattern)?.captures(&text).map(|found| groups(budget, &found)).transpose()
        },
    );
    table.budgeted(
        "regex.find_all(pattern: string, text: string): string[][]",
        "Every match, as `regex.find` gives one.",
        |budget, (pattern, text): Two| {
            compile(budget, &pattern)?
                .captures_iter(&text)
                .map(|found| groups(budget, &found))
                .collect::<Result<Vec<_>>>()
        },
    );
    table.budgeted(
        "regex.split(pattern: string, text: string): string[]",
        "The parts between matches.",
        |budget, (pattern, text): Two| budget.collect(compile(budget, &pattern)?.split(&text)),
    );
    table.budgeted(
        "regex.replace(pattern: string, text: string, new: string): string",
        "Replaces every match. `${1}` in `new` is the first group.",
        replace,
    );
    table.pure("regex.escape(text: string): string", "A pattern that matches just this text.", |(text,): One| {
        Ok(regex::escape(&text))
    });

    table.budgeted(
        "template.render(template: string, values?: table): string",
        "Fills in a Jinja template. A name with no value is an error. `{{ name | e }}` escapes for HTML.",
        render,
    );
}

pub fn compile(budget: &Budget, pattern: &str) -> Result<Regex> {
    // The parser's tree, the ranges of a class such as `\w`, and a slot for each group in each state.
    budget.ensure_room(pattern.len(), 100)?;
    budget.ensure_room_for_tree(pattern, "\\", 4096)?;
    let compiled = Regex::new(pattern).context(|| "this is not a regular expression")?;
    budget.ensure_room(compiled.captures_len() * pattern.len(), 32).map(|()| compiled)
}

fn groups(budget: &mut Budget, captures: &Captures) -> Result<Vec<Value>> {
    budget.collect(captures.iter().map(|group| group.map_or("", |group| group.as_str())))
}

fn replace(budget: &mut Budget, (pattern, text, new): (String, String, String)) -> Result<String> {
    let (mut replaced, mut done, references) = (String::new(), 0, new.matches('$').count());
    for captures in compile(budget, &pattern)?.captures_iter(&text) {
        let whole = captures.get_match();
        budget.ensure_room(1, replaced.len().saturating_add(references.saturating_mul(whole.len())))?;
        replaced.push_str(&text[done..whole.start()]);
        captures.expand(&new, &mut replaced);
        done = whole.end();
    }
    Ok(replaced + &text[done..])
}

fn render(budget: &mut Budget, (template, values): (String, Value)) -> Result<String> {
    budget.ensure_room_for_tree(&template, "{,.|(~+", 100)?;
    let (mut jinja, mut rendered) = (minijinja::Environment::new(), budget.text());
    // MiniJinja charges fuel for the text and lists that a template builds, so fuel also bounds memory.
    jinja.set_fuel(Some(TEMPLATE_FUEL.min(budget.remaining() / 25) as u64));
    jinja.set_undefined_behavior(minijinja::UndefinedBehavior::SemiStrict);
    let template = jinja.template_from_named_str("template", &template).context(|| "the template is wrong")?;
    let written = template.render_captured_to(minijinja::value::Serde(values), &mut rendered).map(drop);
    rendered.finish(written.context(|| "the template failed"))
}
