//! The code and the links in the README and the manual.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn readme() -> PathBuf {
    project().join("README.md")
}

fn manual_pages() -> Vec<PathBuf> {
    let mut files = files_under(&project().join("docs"));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "md"));
    files
}

/// The file that a code block belongs in. It is named after the block's language, or in a comment on its first line.
/// Every Lua and Rhai block must name one, so that none goes unchecked.
fn file_of_block<'a>(page: &Path, fence: &'a str, code: &'a str) -> Option<&'a str> {
    if let Some((_language, path)) = fence.split_once(' ') {
        return Some(path);
    }
    if !matches!(fence, "lua" | "rhai") {
        return None;
    }
    let first_line = code.lines().next().unwrap_or_default();
    match first_line.strip_prefix("-- ").or(first_line.strip_prefix("// ")) {
        Some(path) if path.ends_with(fence) => Some(path),
        _ => panic!("{}: no file is named in\n{code}", page.display()),
    }
}

/// The hub that a page's code blocks make, with a value for each `${VARIABLE}` that has no default.
fn hub_from_page(page: &Path) -> TestHub {
    let markdown = fs::read_to_string(page).unwrap();
    let mut hub = TestHub::new(&[]);
    for block in markdown.split("\n```").skip(1).step_by(2) {
        let (fence, code) = block.split_once('\n').unwrap();
        if let Some(path) = file_of_block(page, fence, code) {
            hub.write(path, code);
        }
    }
    for rest in markdown.split("${").skip(1) {
        if let Some((variable, _)) = rest.split_once('}')
            && !variable.contains(':')
        {
            hub = hub.with_env(variable, "https://set.example");
        }
    }
    hub
}

/// Runs `command` in each page's hub, and fails with the output of every page for which it does not succeed.
#[track_caller]
fn assert_succeeds_for_each(hubs: impl Iterator<Item = (PathBuf, TestHub)>, command: &str) {
    let mut failures = String::new();
    for (page, hub) in hubs {
        let output = hub.run(command);
        if output.code != Some(0) {
            failures += &format!("\n{}: {output}", page.display());
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

fn manual_hubs() -> impl Iterator<Item = (PathBuf, TestHub)> {
    manual_pages().into_iter().map(|page| (page.clone(), hub_from_page(&page)))
}

#[test]
fn the_code_on_each_page_passes_check() {
    assert_succeeds_for_each(manual_hubs(), "check");
}

#[test]
fn the_tests_on_each_page_pass() {
    assert_succeeds_for_each(manual_hubs().filter(|(_, hub)| hub.path("tests").exists()), "test");
}

#[test]
fn the_code_in_the_readme_passes_check() {
    hub_from_page(&readme()).ok("check");
}

#[test]
fn the_calls_in_the_readme_print_what_their_comments_say() {
    let hub = hub_from_page(&readme());
    let markdown = fs::read_to_string(readme()).unwrap();
    let calls: Vec<_> =
        markdown.lines().filter_map(|line| line.strip_prefix("hubrun call ")?.split_once("# ")).collect();
    assert_eq!(calls.len(), 2, "{calls:?}");
    for (args, printed) in calls {
        assert_eq!(hub.ok(&format!("call {args}")), printed);
    }
}

#[test]
fn the_flow_in_the_readme_writes_an_order_once_it_is_approved() {
    let hub = hub_from_page(&readme());
    CommandOutput::at_terminal(hub.command("flow reorder"), "y\n").assert_exit_code(0);
    assert_eq!(hub.read("workspace/order.txt"), "14 lamps");
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    fs::read_to_string(page).unwrap().lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut pages = manual_pages();
    pages.push(readme());
    for page in pages {
        let markdown = fs::read_to_string(&page).unwrap();
        let links = markdown.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains(':')) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_found = target.exists() && (anchor.is_empty() || anchors(&target).contains(&anchor.to_owned()));
            assert!(is_found, "{} links to {link}", page.display());
        }
    }
}
