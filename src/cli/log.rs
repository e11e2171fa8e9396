//! The log, on stderr. Only hubrun's own lines are shown, since a library's could quote a secret.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use rustix::fs::FileType;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::terminal::{self, Style};
use crate::clock;

const QUEUED_LINES: usize = 4096;

enum Queued {
    Line(String),
    Flush(SyncSender<()>),
}

/// A server's lines go through a thread of their own, so that a pipe which nobody reads stalls nothing.
static QUEUE: OnceLock<SyncSender<Queued>> = OnceLock::new();
static DROPPED: AtomicUsize = AtomicUsize::new(0);

fn write_queued(queue: Receiver<Queued>) {
    for queued in queue {
        match queued {
            Queued::Line(line) => terminal::print_stderr(&line),
            Queued::Flush(done) => _ = done.send(()),
        }
        if let dropped @ 1.. = DROPPED.swap(0, Ordering::Relaxed) {
            let text = format!("{dropped} lines of the log were dropped, since it was not read in time");
            terminal::print_stderr(&terminal::with_label(terminal::Severity::Warning, &text));
        }
    }
}

/// Waits a moment for the lines that are queued.
pub fn flush() {
    let (done, flushed) = sync_channel(1);
    if QUEUE.get().is_some_and(|queue| queue.try_send(Queued::Flush(done)).is_ok()) {
        _ = flushed.recv_timeout(Duration::from_secs(1));
    }
}

struct Lines {
    with_time: bool,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| message = format!("{value:?}"));
        let line = match *event.metadata().level() {
            Level::ERROR => terminal::with_label(terminal::Severity::Error, &message),
            Level::WARN => terminal::with_label(terminal::Severity::Warning, &message),
            // Indented, a script's further lines cannot pass for the hub's.
            _ => terminal::escape_control_chars(&message).replace('\n', "\n  "),
        };
        let line = if self.with_time {
            format!("{} {line}", terminal::colorize(Style::Dim, &clock::format(clock::now())))
        } else {
            line
        };
        match QUEUE.get() {
            Some(queue) => _ = queue.try_send(Queued::Line(line)).map_err(|_| DROPPED.fetch_add(1, Ordering::Relaxed)),
            None => terminal::print_stderr(&line),
        }
    }
}

/// `HUBRUN_LOG` is the least level shown: `error`, `warn` or `info`.
pub fn start(is_server: bool) {
    let is_file =
        rustix::fs::fstat(std::io::stderr()).is_ok_and(|about| FileType::from_raw_mode(about.st_mode).is_file());
    if is_server && !is_file {
        let (sender, queue) = sync_channel(QUEUED_LINES);
        if std::thread::Builder::new().name("log".into()).spawn(|| write_queued(queue)).is_ok() {
            _ = QUEUE.set(sender);
        }
    }
    let level = std::env::var("HUBRUN_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry()
            .with(Lines { with_time: is_server })
            .with(Targets::new().with_target("hubrun", level)),
    );
}
