//! Shows a call's progress and a run's steps as they happen.

use std::sync::Arc;
use std::time::Duration;

use super::terminal::{Style, harmless, note, paint};
use crate::domain::{Event, Observer};
use crate::error::ErrorKind;

pub fn observer() -> Observer {
    Arc::new(|event| note(&line(event)))
}

fn line(event: Event) -> String {
    let marked = |style, mark, text: &str| format!("{} {}", paint(style, mark), harmless(text));
    match event {
        Event::RunStarted { id, .. } => paint(Style::Dim, &format!("run {id}")),
        Event::StepStarted { name, attempt: 1 } => marked(Style::Dim, "·", name),
        Event::StepStarted { name, attempt } => marked(Style::Dim, "·", &format!("{name} (try {attempt})")),
        Event::StepEnded { name, took, error: None } => {
            format!("{} {}", marked(Style::Green, "✓", name), paint(Style::Dim, &brief(took)))
        }
        Event::StepEnded { name, error: Some(hold), .. } if hold.kind() == ErrorKind::Held => {
            marked(Style::Yellow, "…", &format!("{name} waits"))
        }
        Event::StepEnded { name, took, error: Some(_) } => {
            format!("{} {}", marked(Style::Red, "✗", name), paint(Style::Dim, &brief(took)))
        }
        Event::Skipped { change } => marked(Style::Yellow, "  dry run, would", change),
        Event::Progress { done, total, text } => {
            let total = total.map(|total| format!("/{total}")).unwrap_or_default();
            marked(Style::Dim, &format!("  {done}{total}"), text.unwrap_or_default())
        }
    }
}

fn brief(took: Duration) -> String {
    if took.as_secs() == 0 { format!("{} ms", took.as_millis()) } else { format!("{:.1} s", took.as_secs_f64()) }
}
