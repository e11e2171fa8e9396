//! `html` and `markdown`.

use super::{Table, html_depth};
use crate::budget::Budget;
use crate::error::{Context, Error, Result};
use crate::markdown;
use crate::value::{self, ByteSize, json};

const MAX_HTML_SIZE: ByteSize = ByteSize::megabytes(4);
/// The parser's time grows with the square of the depth, and a deadline cannot interrupt it.
const MAX_DEPTH: usize = 2000;
/// These are left out when a page is converted to Markdown.
const SKIPPED_TAGS: [&str; 8] = ["script", "style", "noscript", "template", "svg", "iframe", "head", "nav"];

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
        "A page's text as Markdown, without its scripts and menus.",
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
                markdown::split_with_budget(budget, "", &text).map_err(|error| Error::failed(error.message()))?;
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
            budget.ensure_tree_fits(&text, "\n>*_[<`", 100)?;
            Ok(json!(markdown::headings(&text)))
        },
    );
}

fn check_html_limits(budget: &Budget, html: &str) -> Result<()> {
    if html.len() > MAX_HTML_SIZE.0 || html_depth::exceeds(html, MAX_DEPTH) {
        return Err(Error::failed(format!("the HTML is over {MAX_HTML_SIZE}, or nests over {MAX_DEPTH} deep")));
    }
    budget.ensure_tree_fits(html, "<", 400)
}
