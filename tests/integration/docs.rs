//! The code in the README and the manual. A block names its file: on its first line, or after its language.

use std::path::Path;

use crate::support::*;

/// The hub that a page's blocks make.
fn hub_of(page: &Path) -> TestHub {
    let (mut hub, text) = (TestHub::new(&[]), std::fs::read_to_string(page).unwrap());
    for block in text.split("\n```").skip(1).step_by(2) {
        let (fence, code) = block.split_once('\n').unwrap();
        let in_comment = || code.lines().next()?.strip_prefix("-- ").or(code.lines().next()?.strip_prefix("// "));
        match fence.split_once(' ') {
            Some((_, path)) => hub.write(path, code),
            None if matches!(fence, "lua" | "rhai") => {
                let path = in_comment().filter(|path| path.ends_with(fence));
                hub.write(path.unwrap_or_else(|| panic!("{}: no file is named in\n{code}", page.display())), code);
            }
            None => {}
        }
    }
    let variables =
        text.split("${").skip(1).filter_map(|rest| rest.split_once('}')).filter(|(name, _)| !name.contains(':'));
    hub.env.extend(variables.map(|(name, _)| (name.into(), "https://set.example".into())));
    hub
}

#[test]
fn each_pages_hub_passes_check_and_its_own_tests() {
    for page in
        files_under(&project().join("docs")).iter().filter(|file| file.extension().is_some_and(|end| end == "md"))
    {
        let hub = hub_of(page);
        for command in ["check", "test"].iter().filter(|command| **command == "check" || hub.path("tests").exists()) {
            let ran = hub.run(command);
            assert_eq!(ran.code, Some(0), "{}:\n{}{}", page.display(), ran.stdout, ran.stderr);
        }
    }
}

#[test]
fn the_readmes_hub_does_what_the_readme_says() {
    let (hub, readme) =
        (hub_of(&project().join("README.md")), std::fs::read_to_string(project().join("README.md")).unwrap());
    hub.ok("check");
    let calls: Vec<_> = readme.lines().filter_map(|line| line.strip_prefix("hubrun call ")?.split_once("# ")).collect();
    assert_eq!(calls.len(), 2);
    calls.iter().for_each(|(args, printed)| assert_eq!(hub.ok(&format!("call {args}")), *printed));
    CommandOutput::at_terminal(hub.command("flow reorder"), "y\n").assert_exit_code(0);
    assert_eq!(hub.read("workspace/order.txt"), "14 lamps");
}

#[test]
fn every_link_leads_to_a_file() {
    let pages = files_under(&project().join("docs")).into_iter().chain([project().join("README.md")]);
    for page in pages.filter(|file| file.extension().is_some_and(|end| end == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.is_empty() && !link.contains(':')) {
            assert!(page.with_file_name(link).exists(), "{} links to {link}", page.display());
        }
    }
}
