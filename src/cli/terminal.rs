//! Writes to stdout and stderr, and reads answers from stdin.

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

/// The values are ANSI SGR codes.
#[derive(Clone, Copy)]
pub enum Style {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

/// Styles text for stderr. Results on stdout are never coloured.
pub fn colorize(style: Style, text: &str) -> String {
    static USE_COLOR: LazyLock<bool> =
        LazyLock::new(|| stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()));
    if *USE_COLOR { format!("\x1b[{}m{text}\x1b[0m", style as u8) } else { text.to_owned() }
}

/// Prints to stdout, and returns whether it is still open. A closed pipe, as after `| head`, is not an error.
pub fn try_print(text: &str) -> bool {
    let text = if stdout().is_terminal() { escape_control_chars(text) } else { text.into() };
    let end = if text.ends_with('\n') { "" } else { "\n" };
    write!(stdout().lock(), "{text}{end}").is_ok()
}

pub fn print(text: &str) {
    try_print(text);
}

/// Pretty-prints at a terminal, and prints a single line elsewhere.
pub fn print_json(json: &Value) {
    let text = if stdout().is_terminal() { format!("{json:#}") } else { json.to_string() };
    print(&text);
}

/// Prints a line to stderr, without escaping control characters.
pub fn print_stderr(text: &str) {
    _ = writeln!(stderr().lock(), "{text}");
}

pub fn with_label(severity: Severity, text: &str) -> String {
    let (style, label) = match severity {
        Severity::Error => (Style::Red, "error:"),
        Severity::Warning => (Style::Yellow, "warning:"),
        Severity::Waiting => (Style::Yellow, "waiting:"),
    };
    format!("{} {}", colorize(style, label), escape_control_chars(text))
}

pub fn print_diagnostic(severity: Severity, message: &dyn std::fmt::Display) {
    print_stderr(&with_label(severity, &message.to_string()));
}

pub fn print_warning(message: &dyn std::fmt::Display) {
    print_diagnostic(Severity::Warning, message);
}

/// Whether a person can see a prompt and answer it.
pub fn is_interactive() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// Asks a question and reads one line. Returns `None` at the end of input, or on Ctrl-C.
pub async fn prompt(question: &str, cancel: &CancellationToken) -> Option<String> {
    show_prompt(question);
    let read_line = tokio::task::spawn_blocking(|| stdin().lines().next());
    if let Some(Ok(Some(Ok(line)))) = cancel.run_until_cancelled(read_line).await {
        return Some(line);
    }
    // Nobody pressed Enter, so the prompt's line is still open.
    print_stderr("");
    None
}

pub fn show_prompt(question: &str) {
    _ = write!(stderr().lock(), "{} ", colorize(Style::Bold, question));
}

pub fn is_yes(answer: &str) -> bool {
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
