//! Parses `.env` files as python-dotenv and Node's dotenv both do. The Rust crates follow the shell instead, so they
//! drop the quotes in JSON, and reject spaces and backslashes.

use crate::domain::Variables;
use crate::error::{Error, Location, Result};

const BLANKS: [char; 2] = [' ', '\t'];

/// An error has the line's number but never its text, which may be a secret.
pub fn parse(file: &str, text: &str) -> Result<Variables> {
    let mut parser = DotenvParser { rest: text, variables: Variables::new() };
    loop {
        parser.rest = parser.rest.trim_start();
        if parser.rest.is_empty() {
            return Ok(parser.variables);
        }
        let consumed = &text[..text.len() - parser.rest.len()];
        if parser.rest.starts_with('#') {
            parser.take_line();
        } else if let Err(error) = parser.parse_assignment() {
            let line = consumed.matches('\n').count() + 1;
            return Err(error.at(Location::new(file, line)));
        }
    }
}

struct DotenvParser<'a> {
    /// The text that has not been parsed yet.
    rest: &'a str,
    variables: Variables,
}

impl<'a> DotenvParser<'a> {
    fn take_line(&mut self) -> &'a str {
        let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
        self.rest = rest;
        line
    }

    fn parse_assignment(&mut self) -> Result<()> {
        let invalid = || Error::invalid("this line is not NAME=value");
        let (left, right) = self.rest.split_once('=').ok_or_else(invalid)?;
        let name = left.strip_prefix("export ").unwrap_or(left).trim_matches(BLANKS);
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) {
            return Err(invalid());
        }
        let trimmed = right.trim_start_matches(BLANKS);
        let value = if trimmed.starts_with(['\'', '"']) {
            self.rest = trimmed;
            self.parse_quoted_value()?
        } else {
            self.rest = right;
            self.parse_unquoted_value()
        };
        self.variables.insert(name.to_owned(), value);
        Ok(())
    }

    /// A `#` begins a comment only after a space or a tab.
    fn parse_unquoted_value(&mut self) -> String {
        let line = self.take_line();
        let comment_start =
            line.match_indices('#').map(|(index, _)| index).find(|index| line[..*index].ends_with(BLANKS));
        let value = &line[..comment_start.unwrap_or(line.len())];
        self.expand(value.trim(), unescape_unquoted)
    }

    /// Adjacent parts are joined, as in `'it'\''s'`.
    fn parse_quoted_value(&mut self) -> Result<String> {
        let unclosed = || Error::invalid("this value's quote is never closed");
        let mut value = String::new();
        while let Some((first, after)) = split_first_char(self.rest) {
            if first.is_whitespace() || first == '#' {
                break;
            }
            self.rest = match first {
                '\'' => {
                    let (literal, rest) = after.split_once('\'').ok_or_else(unclosed)?;
                    value.push_str(literal);
                    rest
                }
                '"' => {
                    let end = find_closing_double_quote(after).ok_or_else(unclosed)?;
                    value.push_str(&self.expand(&after[..end], unescape_double_quoted));
                    &after[end + 1..]
                }
                '\\' => match split_first_char(after) {
                    Some((escaped, rest)) => {
                        value.push(escaped);
                        rest
                    }
                    None => after,
                },
                other => {
                    value.push(other);
                    after
                }
            };
        }
        let trailing = self.take_line().trim_start();
        if !trailing.is_empty() && !trailing.starts_with('#') {
            return Err(Error::invalid("there is text after this value's closing quote")
                .hint("put the whole value in single quotes"));
        }
        Ok(value)
    }

    /// Replaces escapes and variables. Only `${NAME}` and `${NAME:-default}` are variables, so the password `pa$sword`
    /// stays intact.
    fn expand(&self, mut text: &str, unescape: fn(char) -> Option<char>) -> String {
        let mut expanded = String::new();
        while let Some((first, after)) = split_first_char(text) {
            if first == '\\'
                && let Some((escaped, rest)) = split_first_char(after)
                && let Some(unescaped) = unescape(escaped)
            {
                expanded.push(unescaped);
                text = rest;
            } else if let Some((reference, rest)) = text.strip_prefix("${").and_then(|inner| inner.split_once('}')) {
                expanded.push_str(&self.resolve(reference));
                text = rest;
            } else {
                expanded.push(first);
                text = after;
            }
        }
        expanded
    }

    /// Looks up `NAME` or `NAME:-default`, first in the process's environment and then in the lines above.
    fn resolve(&self, reference: &str) -> String {
        let (name, default) = reference.split_once(":-").unwrap_or((reference, ""));
        let value = std::env::var(name).ok().or_else(|| self.variables.get(name).cloned());
        value.filter(|value| !value.is_empty()).unwrap_or_else(|| default.to_owned())
    }
}

fn split_first_char(text: &str) -> Option<(char, &str)> {
    let mut chars = text.chars();
    let first = chars.next()?;
    Some((first, chars.as_str()))
}

fn find_closing_double_quote(text: &str) -> Option<usize> {
    let mut is_escaped = false;
    for (index, c) in text.char_indices() {
        if c == '"' && !is_escaped {
            return Some(index);
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    None
}

fn unescape_unquoted(escaped: char) -> Option<char> {
    (escaped == '$').then_some('$')
}

fn unescape_double_quoted(escaped: char) -> Option<char> {
    match escaped {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        '"' | '\'' | '\\' | '$' => Some(escaped),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_parsed_as_in_python_and_node() {
        for (text, expected) in [
            ("V=${UNSET_HERE:-fallback}", "fallback"),
            ("A_HERE=set\nV=${A_HERE:-fallback}/${UNSET_HERE}", "set/"),
            (r#"V={"a":"b"}"#, r#"{"a":"b"}"#),
            ("V='one\nprice=$5 ${A}' # note", "one\nprice=$5 ${A}"),
            ("V=\"one\ncosts $five\"", "one\ncosts $five"),
            (r#"V="a\tb \"c\" \d \\""#, "a\tb \"c\" \\d \\"),
            (r"V=^\d+$", r"^\d+$"),
            (r"V=C:\new\table", r"C:\new\table"),
            ("  export V = My Shop  # note", "My Shop"),
            ("V=pa$sword#1", "pa$sword#1"),
            (r"V=\${A}", "${A}"),
            (r"V='it'\''s'", "it's"),
            ("V= # note\nW=1", ""),
            ("V=1\nV=é=2", "é=2"),
        ] {
            assert_eq!(parse(".env", text).unwrap()["V"], expected, "{text}");
        }
    }

    #[test]
    fn an_error_has_its_line_and_none_of_its_text() {
        for text in ["A=1\nhunter2\nB=2", "\nA='hunter2\nB=2", "# c\nA=\"a\" hunter2", "\n=hunter2"] {
            let error = parse(".env", text).unwrap_err().to_string();
            assert!(error.contains(".env:2") && !error.contains("hunter2"), "{error}");
        }
    }
}
