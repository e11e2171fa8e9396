//! `html` and `markdown`.

use super::Table;
use crate::budget::Budget;
use crate::error::{Context, Error, Result};
use crate::markdown;
use crate::value::{self, ByteSize, json};

const MAX_HTML_SIZE: ByteSize = ByteSize::megabytes(4);
/// The parser's time grows with the square of the depth, and a deadline cannot interrupt it.
const MAX_DEPTH: usize = 2000;
/// These are left out when a page is converted to Markdown.
const SKIPPED_TAGS: [&str; 8] = ["script", "style", "noscript", "template", "svg", "iframe", "head", "nav"];
/// These have no end tag or an optional one, so they do not count towards the depth.
const OFTEN_UNCLOSED_TAGS: [&str; 19] = [
    "area", "br", "col", "dd", "dt", "embed", "hr", "img", "input", "li", "link", "meta", "option", "p", "source",
    "td", "th", "tr", "wbr",
];

pub fn register(table: &mut Table) {
    table.budgeted(
        "html.clean(html: string): string",
        "Without scripts, styles, forms, frames and event handlers.",
        |budget, (html,): (String,)| {
            check_html_limits(budget, &html)?;
            Ok(ammonia::clean(&html))
        },
    );
    table.budgeted(
        "html.to_markdown(html: string): string",
        "What a page says, without its scripts and menus.",
        |budget, (html,): (String,)| {
            check_html_limits(budget, &html)?;
            let converter = htmd::HtmlToMarkdown::builder().skip_tags(SKIPPED_TAGS.into()).build();
            converter.convert(&*html).context(|| "this is not HTML")
        },
    );
    table.budgeted(
        "markdown.parse(text: string): table",
        "Gives the front matter as `fields`, and the rest as `body`.",
        |budget, (text,): (String,)| {
            let text = value::normalize_text(&text);
            let (fields, body) =
                markdown::split_within(budget, "", &text).map_err(|error| Error::failed(error.message()))?;
            Ok(json!({ "fields": fields, "body": body }))
        },
    );
    table.class(
        "Heading",
        &[
            ("level: integer", "From 1 to 6."),
            ("text: string", "Its words, without markup."),
            ("line: integer", "The line that it begins on, from 1."),
            ("last_line: integer", "The line that it ends on, which is its underline if it has one."),
        ],
    );
    table.budgeted(
        "markdown.headings(text: string): Heading[]",
        "A document's own headings, in order. Those in code, comments, quotes and lists are left out.",
        |budget, (text,): (String,)| {
            budget.ensure_room_for_tree(&text, "\n>*_[<`", 100)?;
            Ok(json!(markdown::headings(&text)))
        },
    );
}

fn check_html_limits(budget: &Budget, html: &str) -> Result<()> {
    if html.len() > MAX_HTML_SIZE.0 || is_nested_too_deeply(html) {
        return Err(Error::failed(format!("the HTML is over {MAX_HTML_SIZE}, or nests over {MAX_DEPTH} deep")));
    }
    budget.ensure_room_for_tree(html, "<", 400)
}

/// Estimates the depth by counting start and end tags, without parsing.
fn is_nested_too_deeply(html: &str) -> bool {
    let mut depth = 0_usize;
    for tag in html.split('<').skip(1).filter(|tag| affects_depth(tag)) {
        depth = if tag.starts_with('/') { depth.saturating_sub(1) } else { depth + 1 };
        if depth > MAX_DEPTH {
            return true;
        }
    }
    false
}

/// `tag` is the text from one `<` up to the next.
fn affects_depth(tag: &str) -> bool {
    let name = tag.trim_start_matches('/').split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
    let ends_with_slash = tag.split_once('>').is_some_and(|(inside, _)| inside.ends_with('/'));
    // An HTML parser treats `<div/>` as a start tag.
    let is_self_closing = ends_with_slash && !name.eq_ignore_ascii_case("div");
    !name.is_empty() && !is_self_closing && !OFTEN_UNCLOSED_TAGS.iter().any(|other| other.eq_ignore_ascii_case(name))
}
