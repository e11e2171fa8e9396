//! The syntax of `.env`, as python-dotenv and Node's dotenv both read it. The Rust crates follow the shell
//! instead, so they drop the quotes of JSON, and refuse spaces and backslashes.

use crate::domain::Variables;
use crate::error::{Error, Location, Result};

/// A message gives the line's number and never its text, which may be a secret.
pub fn parse(file: &str, text: &str) -> Result<Variables> {
    let mut reader = Reader { rest: text, variables: Variables::new() };
    loop {
        reader.rest = reader.rest.trim_start();
        let before = &text[..text.len() - reader.rest.len()];
        match reader.rest.chars().next() {
            None => return Ok(reader.variables),
            Some('#') => _ = reader.line(),
            Some(_) => {
                reader.entry().map_err(|error| error.at(Location::new(file, before.matches('\n').count() + 1)))?
            }
        }
    }
}

struct Reader<'a> {
    rest: &'a str,
    variables: Variables,
}

impl<'a> Reader<'a> {
    fn line(&mut self) -> &'a str {
        let line;
        (line, self.rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
        line
    }

    fn entry(&mut self) -> Result<()> {
        let wrong = || Error::invalid("this line is not NAME=value");
        let (head, rest) = self.rest.split_once('=').ok_or_else(wrong)?;
        let name = head.strip_prefix("export ").unwrap_or(head).trim_matches([' ', '\t']);
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) {
            return Err(wrong());
        }
        let start = rest.trim_start_matches([' ', '\t']);
        let is_quoted = start.starts_with(['\'', '"']);
        self.rest = if is_quoted { start } else { rest };
        let value = if is_quoted { self.quoted()? } else { self.bare() };
        self.variables.insert(name.to_owned(), value);
        Ok(())
    }

    /// A `#` begins a comment only after a space.
    fn bare(&mut self) -> String {
        let line = self.line();
        let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with([' ', '\t']));
        self.expand(line[..comment.map_or(line.len(), |(at, _)| at)].trim(), |escaped| (escaped == '$').then_some('$'))
    }

    /// Parts that touch are joined, as in `'it'\''s'`.
    fn quoted(&mut self) -> Result<String> {
        let unclosed = || Error::invalid("this value's quote is never closed");
        let mut value = String::new();
        while let Some(first) = self.rest.chars().next().filter(|c| !c.is_whitespace() && *c != '#') {
            let inside = &self.rest[first.len_utf8()..];
            let length = match first {
                '\'' => inside.find('\'').inspect(|end| value.push_str(&inside[..*end])).ok_or_else(unclosed)? + 1,
                '"' => {
                    let mut is_escaped = false;
                    let closes = |c| {
                        let is_end = c == '"' && !is_escaped;
                        is_escaped = c == '\\' && !is_escaped;
                        is_end
                    };
                    let end = inside.find(closes).ok_or_else(unclosed)?;
                    value.push_str(&self.expand(&inside[..end], unescape));
                    end + 1
                }
                '\\' => inside.chars().next().inspect(|next| value.push(*next)).map_or(0, char::len_utf8),
                other => {
                    value.push(other);
                    0
                }
            };
            self.rest = &inside[length..];
        }
        match self.line().trim_start().chars().next() {
            None | Some('#') => Ok(value),
            Some(_) => Err(Error::invalid("there is text after this value's closing quote")
                .hint("put the whole value in single quotes")),
        }
    }

    /// Only `${NAME}` and `${NAME:-default}` stand for a variable, so the password `pa$sword` stays whole.
    fn expand(&self, mut text: &str, unescape: fn(char) -> Option<char>) -> String {
        let mut expanded = String::new();
        while let Some(first) = text.chars().next() {
            let after = &text[first.len_utf8()..];
            let escaped = after.chars().next().filter(|_| first == '\\').and_then(unescape);
            let reference = text.strip_prefix("${").and_then(|open| open.split_once('}'));
            text = if let Some(meant) = escaped {
                expanded.push(meant);
                &after[1..]
            } else if let Some((reference, rest)) = reference {
                let (name, default) = reference.split_once(":-").unwrap_or((reference, ""));
                let value = std::env::var(name).ok().or_else(|| self.variables.get(name).cloned());
                expanded.push_str(value.as_deref().filter(|value| !value.is_empty()).unwrap_or(default));
                rest
            } else {
                expanded.push(first);
                after
            };
        }
        expanded
    }
}

fn unescape(escaped: char) -> Option<char> {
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
    fn values_read_as_their_authors_meant() {
        for (written, meant) in [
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
            assert_eq!(parse(".env", written).unwrap()["V"], meant, "{written}");
        }
    }

    #[test]
    fn a_mistake_has_its_line_and_none_of_its_text() {
        for written in ["A=1\nhunter2\nB=2", "\nA='hunter2\nB=2", "# c\nA=\"a\" hunter2", "\n=hunter2"] {
            let error = parse(".env", written).unwrap_err().to_string();
            assert!(error.contains(".env:2") && !error.contains("hunter2"), "{error}");
        }
    }
}
