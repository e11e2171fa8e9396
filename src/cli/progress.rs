//! Shows a call's progress, a run's steps and a model's calls as they happen.

use std::io::{IsTerminal, Write, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::render::{cell, fields};
use super::terminal::{Style, colorize, escape_control_chars, print_stderr};
use crate::domain::{Event, Observer};
use crate::error::ErrorKind;

const BAR_WIDTH: usize = 24;
const CLEAR_LINE: &str = "\r\x1b[K";

pub fn observer() -> Observer {
    let bar_is_visible = AtomicBool::new(false);
    Arc::new(move |event| {
        // At a terminal, progress with a known total is a single line that is redrawn in place.
        let is_unfinished = matches!(event, Event::Progress { done, total: Some(total), .. } if done < total);
        let is_bar = is_unfinished && stderr().is_terminal();
        let Some(line) = format_event(event) else { return };
        let bar_was_visible = bar_is_visible.swap(is_bar, Ordering::Relaxed);
        let clear = if bar_was_visible { CLEAR_LINE } else { "" };
        if is_bar {
            _ = write!(stderr(), "{clear}{line}");
        } else {
            print_stderr(&format!("{clear}{line}"));
        }
    })
}

/// Returns `None` for an event that is not shown.
fn format_event(event: Event) -> Option<String> {
    let line = match event {
        Event::CallStarted { .. } => return None,
        Event::RunStarted { id, .. } => colorize(Style::Dim, &format!("run {id}")),
        Event::StepStarted { name, attempt: 1 } => prefixed(Style::Dim, "·", name),
        Event::StepStarted { name, attempt } => prefixed(Style::Dim, "·", &format!("{name} (try {attempt})")),
        Event::StepEnded { name, duration, error: None } => {
            format!("{} {}", prefixed(Style::Green, "✓", name), colorize(Style::Dim, &format_duration(duration)))
        }
        Event::StepEnded { name, error: Some(error), .. } if error.kind() == ErrorKind::Held => {
            prefixed(Style::Yellow, "…", &format!("{name} waits"))
        }
        Event::StepEnded { name, duration, error: Some(_) } => {
            format!("{} {}", prefixed(Style::Red, "✗", name), colorize(Style::Dim, &format_duration(duration)))
        }
        Event::ChangeSkipped { change } => prefixed(Style::Yellow, "  dry run, would", change),
        Event::ApprovalSkipped { name, show } => {
            let heading = prefixed(Style::Yellow, "  dry run, would", &format!("ask for approval \"{name}\" of:"));
            format!("{heading}\n{}", fields(show).trim_end())
        }
        Event::Progress { done, total: None, text } => {
            prefixed(Style::Dim, &format!("  {done}"), text.unwrap_or_default())
        }
        Event::Progress { done, total: Some(total), text } => {
            let bar = progress_bar(done / total);
            prefixed(Style::Dim, &format!("  {bar}{done}/{total}"), text.unwrap_or_default())
        }
        Event::ToolStarted { name, args, .. } => prefixed(Style::Dim, "·", &format!("{name} {}", cell(args, 100))),
        Event::ToolEnded { result: Err(error), .. } if error.kind() == ErrorKind::Held => {
            prefixed(Style::Yellow, "…", &error.to_string())
        }
        Event::ToolEnded { name, result: Err(error), .. } => {
            prefixed(Style::Red, "✗", &format!("{name}: {}", cell(&error.message().into(), 160)))
        }
        Event::ToolEnded { result: Ok(output), .. } if output.cards().next().is_some() => {
            escape_control_chars(&output.text()).into_owned()
        }
        Event::ToolEnded { result: Ok(_), .. }
        | Event::Text { .. }
        | Event::TokensUsed(_)
        | Event::AnswerStopped(_)
        | Event::Warning { .. }
        | Event::Log { .. }
        | Event::ServerLog { .. } => {
            return None;
        }
    };
    Some(line)
}

fn prefixed(style: Style, prefix: &str, text: &str) -> String {
    format!("{} {}", colorize(style, prefix), escape_control_chars(text))
}

/// Returns the bar and a trailing space, or an empty string if stderr is not a terminal.
fn progress_bar(fraction: f64) -> String {
    if !stderr().is_terminal() {
        return String::new();
    }
    let filled = (fraction.clamp(0.0, 1.0) * BAR_WIDTH as f64) as usize;
    format!("{}{} ", "█".repeat(filled), "░".repeat(BAR_WIDTH - filled))
}

fn format_duration(duration: Duration) -> String {
    if duration.as_secs() == 0 {
        format!("{} ms", duration.as_millis())
    } else {
        format!("{:.1} s", duration.as_secs_f64())
    }
}
