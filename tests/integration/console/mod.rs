//! The console's guards, over plain HTTP. `tests/partners/test_console.py` tests the console in a browser.

mod connectors;
mod pages;
mod sign_in;

use regex::Regex;

const PAGES: [&str; 8] = ["/", "/tools", "/runs", "/approvals", "/audit", "/connectors", "/people", "/chat"];

/// The text of a page's notice or error panel, with one line for each element.
#[track_caller]
fn message_in(page: &str) -> String {
    let panel = Regex::new(r#"(?s)<(?:div class="notice|section class="panel message)[^>]*>(.*?)</(?:div|section)>"#);
    let Some(found) = panel.unwrap().captures(page) else { panic!("the page has no message:\n{page}") };
    let text = Regex::new(r"<a .*?</a>|<[^>]*>").unwrap().replace_all(&found[1], "\n");
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines.join("\n").replace("&quot;", "\"").replace("&#x27;", "'").replace("&#x2f;", "/")
}
