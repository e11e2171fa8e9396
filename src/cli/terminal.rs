//! Writing to a person, and asking one.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::sync::LazyLock;

use tokio_util::sync::CancellationToken;

use crate::value::Value;
pub use crate::value::escape_control_chars;

#[derive(Clone, Copy)]
pub enum Severity {
    Error,
    Warning,
    Waiting,
}

#[derive(Clone, Copy)]
pub enum Style {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

/// For stderr only: results on stdout are never coloured.
pub fn colorize(style: Style, text: &str) -> String {
    static COLOUR: LazyLock<bool> =
        LazyLock::new(|| stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty()));
    if *COLOUR { format!("\x1b[{}m{text}\x1b[0m", style as u8) } else { text.to_owned() }
}

/// Whether anyone still reads stdout. A closed pipe, as after `| head`, is no fault.
pub fn try_print(text: &str) -> bool {
    let text = if stdout().is_terminal() { escape_control_chars(text) } else { text.into() };
    let end = if text.ends_with('\n') { "" } else { "\n" };
    write!(stdout().lock(), "{text}{end}").is_ok()
}

pub fn print(text: &str) {
    try_print(text);
}

pub fn print_json(json: &Value) {
    print(&if stdout().is_terminal() { format!("{json:#}") } else { json.to_string() });
}

/// A line on stderr, as it is.
pub fn print_stderr(text: &str) {
    _ = writeln!(stderr().lock(), "{text}");
}

pub fn with_label(level: Severity, text: &str) -> String {
    let (style, label) = match level {
        Severity::Error => (Style::Red, "error:"),
        Severity::Warning => (Style::Yellow, "warning:"),
        Severity::Waiting => (Style::Yellow, "waiting:"),
    };
    format!("{} {}", colorize(style, label), escape_control_chars(text))
}

pub fn print_diagnostic(level: Severity, problem: &dyn std::fmt::Display) {
    print_stderr(&with_label(level, &problem.to_string()));
}

pub fn is_interactive() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// Gives `None` at the end of input, or on Ctrl-C.
pub async fn prompt(question: &str, stop: &CancellationToken) -> Option<String> {
    _ = write!(stderr().lock(), "{} ", colorize(Style::Bold, question));
    let line = stop.run_until_cancelled(tokio::task::spawn_blocking(|| stdin().lines().next()?.ok())).await;
    line.and_then(|line| line.ok()?).or_else(|| {
        print_stderr("");
        None
    })
}
