//! `hubrun diff`.

mod changes;
mod gate;
mod repository;

use crate::support::*;

fn git(hub: &TestHub, line: &str) -> String {
    let mut command = hub.program("git");
    command.args(["-c", "user.name=Test", "-c", "user.email=test@shop.example", "-c", "protocol.file.allow=always"]);
    CommandOutput::of(command.args(line.split_whitespace())).assert_exit_code(0).stdout
}

fn commit(hub: &TestHub) {
    git(hub, "add --all :/");
    git(hub, "commit --quiet --allow-empty --message change");
}

/// The hub is a folder of its repository.
fn committed(hub: TestHub) -> TestHub {
    git(&hub, "init --quiet ..");
    commit(&hub);
    hub
}

/// Returns a line for each change since the last commit. One that widens access begins with `+`.
fn changes(hub: &TestHub) -> String {
    let report = hub.run("diff HEAD --json").assert_exit_code(0).json();
    let line = |change: &Value| {
        let sign = if change["widens"] == true { '+' } else { '~' };
        format!("{sign} {} {} {}", text(&change["kind"]), text(&change["name"]), text(&change["detail"]))
    };
    let lines: Vec<_> = report["changes"].as_array().unwrap().iter().map(line).collect();
    assert_eq!(report["widens"], lines.iter().any(|line| line.starts_with('+')));
    lines.join("\n")
}

/// Each file is given as it is before and after. An empty text is no file.
fn changes_of(files: &[(&str, &str, &str)]) -> String {
    let before: Vec<_> = files.iter().filter(|file| !file.1.is_empty()).map(|file| (file.0, file.1)).collect();
    let hub = committed(TestHub::new(&before));
    for (path, _, after) in files {
        if after.is_empty() { std::fs::remove_file(hub.path(path)).unwrap() } else { hub.write(path, after) }
    }
    changes(&hub)
}
