//! The console's guards, over plain HTTP. `tests/partners/test_console.py` tests the console in a browser.

mod audit;
mod connectors;
mod forms;
mod pages;
mod people;
mod runs;
mod sign_in;

use regex::Regex;

const PAGES: [&str; 9] =
    ["/", "/tools", "/runs", "/schedules", "/approvals", "/audit", "/connectors", "/people", "/chat"];

/// The text of a page's notice or error panel, with one line for each element.
#[track_caller]
fn message_in(page: &str) -> String {
    let panel = Regex::new(r#"(?s)<(?:div class="notice|section class="panel message)[^>]*>(.*?)</(?:div|section)>"#);
    let Some(found) = panel.unwrap().captures(page) else { panic!("the page has no message:\n{page}") };
    let text = Regex::new(r"<a .*?</a>|<[^>]*>").unwrap().replace_all(&found[1], "\n");
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    unescape(&lines.join("\n"))
}

/// Leaves `<` and `>` escaped, so that text is not taken for markup.
fn unescape(html: &str) -> String {
    html.replace("&quot;", "\"").replace("&#x27;", "'").replace("&#x2f;", "/").replace("&amp;", "&")
}

/// Returns the first group of each match of `pattern`.
fn find_all(page: &str, pattern: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(page).map(|found| unescape(found[1].trim())).collect()
}
