//! Refuses a statement that would end the transaction that hubrun runs it in. The server takes one statement at a time,
//! and within a transaction it lets no function or procedure commit, so the first word decides.

use crate::error::{Error, Result};

const TRANSACTION_CONTROL: [&str; 7] = ["abort", "begin", "commit", "end", "prepare", "rollback", "start"];
/// In a `DO` block, PostgreSQL 15 and older let `RESET transaction_read_only` through.
const READING: [&str; 6] = ["explain", "select", "show", "table", "values", "with"];

pub fn check(statement: &str, is_read_only: bool) -> Result<()> {
    let keyword = first_word(statement).to_lowercase();
    if keyword.is_empty() {
        return Err(Error::failed("the statement does not begin with an SQL keyword"));
    }
    if is_read_only && !READING.contains(&keyword.as_str()) {
        return Err(Error::denied(format!("it is `read_only`, so it does not run `{keyword}`")));
    }
    if TRANSACTION_CONTROL.contains(&keyword.as_str()) || keyword == "copy" {
        return Err(Error::failed(format!("a script cannot run `{keyword}`"))
            .hint("each call is a transaction of its own; for several statements use `ctx.sql.transaction`"));
    }
    Ok(())
}

/// Passes over comments, and over the empty statements that the server drops.
fn first_word(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, ';' | '('));
        if text.starts_with("--") {
            text = text.split_once(['\n', '\r']).map_or("", |(_, rest)| rest);
        } else if text.starts_with("/*") {
            text = after_block_comment(text);
        } else {
            return text.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        }
    }
}

/// PostgreSQL's block comments nest.
fn after_block_comment(text: &str) -> &str {
    let mut depth = 0;
    let mut position = 0;
    while let Some(pair) = text.as_bytes().get(position..position + 2) {
        match pair {
            b"/*" => depth += 1,
            b"*/" if depth == 1 => return &text[position + 2..],
            b"*/" => depth -= 1,
            _ => {
                position += 1;
                continue;
            }
        }
        position += 2;
    }
    ""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_comment_hides_a_commit() {
        for prefix in ["", " ;;", "-- select\r", "/* /* */ select */", "/*/ select */", "/**//*é*/\u{c}"] {
            assert!(check(&format!("{prefix}COMMIT"), false).is_err(), "{prefix}");
            assert_eq!(check(&format!("{prefix}(Select 1)"), true), Ok(()), "{prefix}");
        }
    }
}
