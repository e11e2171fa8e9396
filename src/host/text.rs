//! `text`, `regex` and `template`.

use std::io;

use regex::{Captures, Regex};

use super::Table;
use crate::error::{Context, Error, Result};
use crate::value::{Bytes, Size, Value};

/// These build their results outside the script's memory, so they have bounds of their own.
const LONGEST: Size = Size::megabytes(64);
const MOST_PIECES: usize = 1_000_000;
const TEMPLATE_FUEL: u64 = 5_000_000;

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
    table.pure("text.lines(text: string): string[]", "The lines, with LF or CRLF taken off.", |(text,): One| {
        pieces(text.trim_start_matches('\u{feff}').lines())
    });
    table.pure(
        "text.decode(data: string, encoding?: string): string",
        "Bytes in an encoding such as `iso-8859-1` as UTF-8. What cannot be read becomes U+FFFD.",
        |(Bytes(data), label): (Bytes, Option<String>)| {
            let encoding = encoding_rs::Encoding::for_label(label.as_deref().unwrap_or("utf-8").as_bytes());
            Ok(encoding.ok_or_else(|| Error::failed("there is no such encoding"))?.decode(&data).0.into_owned())
        },
    );
    table.pure(
        "text.split(text: string, separator?: string): string[]",
        "The parts between separators, or else the words.",
        |(text, separator): (String, Option<String>)| {
            separator.map_or_else(|| pieces(text.split_whitespace()), |separator| pieces(text.split(&separator)))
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
    table.pure(
        "text.replace(text: string, old: string, new: string): string",
        "Replaces every `old`, as plain text.",
        |(text, old, new): (String, String, String)| {
            within_bounds(text.matches(&old).count().saturating_mul(new.len())).map(|()| text.replace(&old, &new))
        },
    );

    table.pure(
        "regex.test(pattern: string, text: string): boolean",
        "Whether the pattern matches anywhere. Matching takes linear time.",
        |(pattern, text): Two| Ok(compile(&pattern)?.is_match(&text)),
    );
    table.pure(
        "regex.find(pattern: string, text: string): string[]?",
        "The first match: all of it, then each group. Null if there is none.",
        |(pattern, text): Two| Ok(compile(&pattern)?.captures(&text).map(groups)),
    );
    table.pure(
        "regex.find_all(pattern: string, text: string): string[][]",
        "Every match, as `regex.find` gives one.",
        |(pattern, text): Two| pieces(compile(&pattern)?.captures_iter(&text).map(groups)),
    );
    table.pure(
        "regex.split(pattern: string, text: string): string[]",
        "The parts between matches.",
        |(pattern, text): Two| pieces(compile(&pattern)?.split(&text)),
    );
    table.pure(
        "regex.replace(pattern: string, text: string, new: string): string",
        "Replaces every match. `${1}` in `new` is the first group.",
        replace,
    );
    table.pure("regex.escape(text: string): string", "A pattern that matches just this text.", |(text,): One| {
        Ok(regex::escape(&text))
    });

    table.pure(
        "template.render(template: string, values?: table): string",
        "Fills in a Jinja template. A name with no value is an error. `{{ name | e }}` escapes for HTML.",
        render,
    );
}

fn within_bounds(length: usize) -> Result<()> {
    if length > LONGEST.0 { Err(Error::failed(format!("the text would be over {LONGEST}"))) } else { Ok(()) }
}

fn pieces(found: impl Iterator<Item = impl Into<Value>>) -> Result<Vec<Value>> {
    let pieces: Vec<_> = found.take(MOST_PIECES + 1).map(Into::into).collect();
    if pieces.len() > MOST_PIECES {
        Err(Error::failed(format!("there would be over {MOST_PIECES} parts")))
    } else {
        Ok(pieces)
    }
}

fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).context(|| "this is not a regular expression")
}

fn groups(captures: Captures) -> Vec<String> {
    captures.iter().map(|group| group.map_or("", |group| group.as_str()).to_owned()).collect()
}

fn replace((pattern, text, new): (String, String, String)) -> Result<String> {
    let (mut replaced, mut done, references) = (String::new(), 0, new.matches('$').count());
    for captures in compile(&pattern)?.captures_iter(&text) {
        let whole = captures.get_match();
        within_bounds(replaced.len().saturating_add(references.saturating_mul(whole.len())))?;
        replaced.push_str(&text[done..whole.start()]);
        captures.expand(&new, &mut replaced);
        done = whole.end();
    }
    Ok(replaced + &text[done..])
}

fn render((template, values): (String, Value)) -> Result<String> {
    struct Bounded(Vec<u8>);
    impl io::Write for Bounded {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            within_bounds(self.0.len() + bytes.len()).map_err(io::Error::other)?;
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let (mut jinja, mut rendered) = (minijinja::Environment::new(), Bounded(Vec::new()));
    jinja.set_fuel(Some(TEMPLATE_FUEL));
    jinja.set_undefined_behavior(minijinja::UndefinedBehavior::SemiStrict);
    let template = jinja.template_from_named_str("template", &template).context(|| "the template is wrong")?;
    template.render_captured_to(minijinja::value::Serde(values), &mut rendered).context(|| "the template failed")?;
    Ok(String::from_utf8_lossy(&rendered.0).into_owned())
}
