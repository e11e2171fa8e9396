//! The log, on stderr. Only hubrun's own lines are shown, since a library's could quote a secret.

use std::fmt;

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::terminal::{self, Style};
use crate::clock;

struct Lines {
    with_time: bool,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| message = format!("{value:?}"));
        let line = match *event.metadata().level() {
            Level::ERROR => terminal::labelled(terminal::Level::Error, &message),
            Level::WARN => terminal::labelled(terminal::Level::Warning, &message),
            // Indented, a script's further lines cannot pass for the hub's.
            _ => terminal::harmless(&message).replace('\n', "\n  "),
        };
        terminal::note(&if self.with_time {
            format!("{} {line}", terminal::paint(Style::Dim, &clock::show(clock::now())))
        } else {
            line
        });
    }
}

/// `HUBRUN_LOG` is the least level shown: `error`, `warn` or `info`.
pub fn start(with_time: bool) {
    let level = std::env::var("HUBRUN_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(Lines { with_time }).with(Targets::new().with_target("hubrun", level)),
    );
}
