//! `html` and `markdown`.

use super::Table;
use crate::budget::Budget;
use crate::error::{Context, Error, Result};
use crate::markdown;
use crate::value::{self, ByteSize, json};

const LARGEST: ByteSize = ByteSize::megabytes(4);
/// The parser's time grows with the square of the depth, and no deadline reaches into it.
const DEEPEST: usize = 2000;
const UNREAD: [&str; 8] = ["script", "style", "noscript", "template", "svg", "iframe", "head", "nav"];
const OFTEN_LEFT_OPEN: [&str; 19] = [
    "area", "br", "col", "dd", "dt", "embed", "hr", "img", "input", "li", "link", "meta", "option", "p", "source",
    "td", "th", "tr", "wbr",
];

pub fn register(table: &mut Table) {
    table.budgeted(
        "html.clean(html: string): string",
        "Without scripts, styles, forms, frames and event handlers.",
        |budget, (html,): (String,)| within_bounds(budget, &html).map(|()| ammonia::clean(&html)),
    );
    table.budgeted(
        "html.to_markdown(html: string): string",
        "What a page says, without its scripts and menus.",
        |budget, (html,): (String,)| {
            within_bounds(budget, &html)?;
            htmd::HtmlToMarkdown::builder()
                .skip_tags(UNREAD.into())
                .build()
                .convert(&*html)
                .context(|| "this is not HTML")
        },
    );
    table.budgeted(
        "markdown.parse(text: string): table",
        "Gives the front matter as `fields`, and the rest as `body`.",
        |budget, (text,): (String,)| {
            markdown::split_within(budget, "", &value::normalize_text(&text))
                .map(|(fields, body)| json!({ "fields": fields, "body": body }))
                .map_err(|error| Error::failed(error.message()))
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

fn within_bounds(budget: &Budget, html: &str) -> Result<()> {
    let mut depth = 0_usize;
    let is_too_deep = |tag: &str| {
        let name = tag.trim_start_matches('/').split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        let closes_itself =
            tag.split_once('>').is_some_and(|(inside, _)| inside.ends_with('/')) && !name.eq_ignore_ascii_case("div");
        if !name.is_empty() && !closes_itself && !OFTEN_LEFT_OPEN.iter().any(|open| open.eq_ignore_ascii_case(name)) {
            depth = if tag.starts_with('/') { depth.saturating_sub(1) } else { depth + 1 };
        }
        depth > DEEPEST
    };
    if html.len() > LARGEST.0 || html.split('<').skip(1).any(is_too_deep) {
        return Err(Error::failed(format!("the HTML is over {LARGEST}, or nests over {DEEPEST} deep")));
    }
    budget.ensure_room_for_tree(html, "<", 400)
}
