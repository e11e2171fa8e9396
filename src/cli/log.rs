//! The log, on stderr. Only hubrun's events are printed, since a library's could quote a secret.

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

use super::terminal::{self, Severity, Style};
use crate::clock;

const MAX_QUEUED_LINES: usize = 4096;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

enum WriterMessage {
    Line(String),
    /// The writer replies once it has written every earlier line.
    Flush(SyncSender<()>),
}

/// A server's lines are written by a separate thread, so that a pipe which nobody reads does not stall the server.
static QUEUE: OnceLock<SyncSender<WriterMessage>> = OnceLock::new();
static DROPPED_LINES: AtomicUsize = AtomicUsize::new(0);

/// Installs the logger. `HUBRUN_LOG` sets the lowest level that is printed: `error`, `warn` or `info`.
pub fn init(is_server: bool) {
    if is_server && !stderr_is_file() {
        spawn_writer();
    }
    let level = std::env::var("HUBRUN_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let subscriber = tracing_subscriber::registry()
        .with(StderrLayer { with_timestamps: is_server })
        .with(Targets::new().with_target("hubrun", level));
    _ = tracing::subscriber::set_global_default(subscriber);
}

/// Waits briefly for the queued lines to be written.
pub fn flush() {
    let Some(queue) = QUEUE.get() else { return };
    let (reply, flushed) = sync_channel(1);
    if queue.try_send(WriterMessage::Flush(reply)).is_ok() {
        _ = flushed.recv_timeout(FLUSH_TIMEOUT);
    }
}

fn stderr_is_file() -> bool {
    rustix::fs::fstat(std::io::stderr()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file())
}

fn spawn_writer() {
    let (sender, receiver) = sync_channel(MAX_QUEUED_LINES);
    let thread = std::thread::Builder::new().name("log".into()).spawn(|| run_writer(receiver));
    if thread.is_ok() {
        _ = QUEUE.set(sender);
    }
}

fn run_writer(messages: Receiver<WriterMessage>) {
    for message in messages {
        match message {
            WriterMessage::Line(line) => terminal::print_stderr(&line),
            WriterMessage::Flush(reply) => _ = reply.send(()),
        }
        let dropped = DROPPED_LINES.swap(0, Ordering::Relaxed);
        if dropped > 0 {
            let warning = format!("{dropped} log lines were dropped, because stderr was not being read");
            terminal::print_warning(&warning);
        }
    }
}

fn write_line(line: String) {
    let Some(queue) = QUEUE.get() else {
        terminal::print_stderr(&line);
        return;
    };
    if queue.try_send(WriterMessage::Line(line)).is_err() {
        DROPPED_LINES.fetch_add(1, Ordering::Relaxed);
    }
}

struct StderrLayer {
    with_timestamps: bool,
}

impl<S: Subscriber> Layer<S> for StderrLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| message = format!("{value:?}"));
        let mut line = match *event.metadata().level() {
            Level::ERROR => terminal::with_label(Severity::Error, &message),
            Level::WARN => terminal::with_label(Severity::Warning, &message),
            // Continuation lines are indented, so that a script cannot forge a line of the hub's.
            _ => terminal::escape_control_chars(&message).replace('\n', "\n  "),
        };
        if self.with_timestamps {
            let timestamp = terminal::colorize(Style::Dim, &clock::format(clock::now()));
            line = format!("{timestamp} {line}");
        }
        write_line(line);
    }
}
