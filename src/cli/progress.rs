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

pub fn observer() -> Observer {
    let has_bar = AtomicBool::new(false);
    Arc::new(move |event| {
        // At a terminal, progress with a known end is one line that is drawn again and again.
        let is_bar =
            matches!(event, Event::Progress { done, total: Some(total), .. } if done < total) && stderr().is_terminal();
        let Some(line) = line(event) else { return };
        let wipe = if has_bar.swap(is_bar, Ordering::Relaxed) { "\r\x1b[K" } else { "" };
        if is_bar { _ = write!(stderr(), "{wipe}{line}") } else { print_stderr(&format!("{wipe}{line}")) }
    })
}

fn line(event: Event) -> Option<String> {
    let marked = |style, mark, text: &str| format!("{} {}", colorize(style, mark), escape_control_chars(text));
    Some(match event {
        Event::RunStarted { id, .. } => colorize(Style::Dim, &format!("run {id}")),
        Event::StepStarted { name, attempt: 1 } => marked(Style::Dim, "·", name),
        Event::StepStarted { name, attempt } => marked(Style::Dim, "·", &format!("{name} (try {attempt})")),
        Event::StepEnded { name, took, error: None } => {
            format!("{} {}", marked(Style::Green, "✓", name), colorize(Style::Dim, &agent_options(took)))
        }
        Event::StepEnded { name, error: Some(hold), .. } if hold.kind() == ErrorKind::Held => {
            marked(Style::Yellow, "…", &format!("{name} waits"))
        }
        Event::StepEnded { name, took, error: Some(_) } => {
            format!("{} {}", marked(Style::Red, "✗", name), colorize(Style::Dim, &agent_options(took)))
        }
        Event::Skipped { change } => marked(Style::Yellow, "  dry run, would", change),
        Event::ApprovalSkipped { name, show } => {
            let line = marked(Style::Yellow, "  dry run, would", &format!("ask for approval \"{name}\" of:"));
            format!("{line}\n{}", fields(show).trim_end())
        }
        Event::Progress { done, total: None, text } => {
            marked(Style::Dim, &format!("  {done}"), text.unwrap_or_default())
        }
        Event::Progress { done, total: Some(total), text } => {
            let full = ((done / total).clamp(0.0, 1.0) * BAR_WIDTH as f64) as usize;
            let bar = if stderr().is_terminal() {
                format!("{}{} ", "█".repeat(full), "░".repeat(BAR_WIDTH - full))
            } else {
                String::new()
            };
            marked(Style::Dim, &format!("  {bar}{done}/{total}"), text.unwrap_or_default())
        }
        Event::ToolStarted { name, args, .. } => marked(Style::Dim, "·", &format!("{name} {}", cell(args, 100))),
        Event::ToolEnded { result: Err(hold), .. } if hold.kind() == ErrorKind::Held => {
            marked(Style::Yellow, "…", &hold.to_string())
        }
        Event::ToolEnded { name, result: Err(error), .. } => {
            marked(Style::Red, "✗", &format!("{name}: {}", cell(&error.message().into(), 160)))
        }
        Event::ToolEnded { result: Ok(output), .. } => {
            output.cards().next().map(|_| escape_control_chars(&output.text()).into_owned())?
        }
        Event::Text { .. } | Event::Used(_) | Event::Log { .. } => return None,
    })
}

fn agent_options(took: Duration) -> String {
    if took.as_secs() == 0 { format!("{} ms", took.as_millis()) } else { format!("{:.1} s", took.as_secs_f64()) }
}
