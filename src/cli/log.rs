//! The log, on stderr. Only hubrun's events are printed, since a library's could quote a secret.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use rustix::fs::FileType;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::terminal::{self, Severity, Style};
use crate::clock;
use crate::value::{Map, Value};

const MAX_QUEUED_LINES: usize = 4096;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    TextWithTimestamps,
    Json,
}

enum WriterMessage {
    Line(String),
    /// The writer replies once it has written every earlier line.
    Flush(SyncSender<()>),
}

/// A server's lines are written by a separate thread, so that a pipe which nobody reads does not stall the server.
static QUEUE: OnceLock<SyncSender<WriterMessage>> = OnceLock::new();
static FORMAT: OnceLock<Format> = OnceLock::new();
static DROPPED_LINES: AtomicUsize = AtomicUsize::new(0);

/// Installs the logger. `HUBRUN_LOG` sets the lowest level that is printed: `error`, `warn` or `info`.
pub fn init(is_server: bool) {
    if is_server && !stderr_is_file() {
        spawn_writer();
    }
    let level = std::env::var("HUBRUN_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let subscriber = tracing_subscriber::registry().with(StderrLayer).with(Targets::new().with_target("hubrun", level));
    _ = tracing::subscriber::set_global_default(subscriber);

    let format = std::env::var("HUBRUN_LOG_FORMAT").unwrap_or_default().trim().to_lowercase();
    _ = FORMAT.set(match format.as_str() {
        "json" => Format::Json,
        _ if is_server => Format::TextWithTimestamps,
        _ => Format::Text,
    });
    if !["", "text", "json"].contains(&format.as_str()) {
        tracing::warn!("HUBRUN_LOG_FORMAT is ignored, because it is neither text nor json");
    }
}

pub fn is_json() -> bool {
    FORMAT.get() == Some(&Format::Json)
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
            terminal::print_stderr(&format_line(Level::WARN, Fields { message: warning, ids: Map::new() }));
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

struct StderrLayer;

impl<S: Subscriber> Layer<S> for StderrLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        write_line(format_line(*event.metadata().level(), fields));
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    /// Those of the call, the run and the trace. Only JSON shows them.
    ids: Map,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.ids.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
        self.message = format!("{value:?}");
    }
}

fn format_line(level: Level, Fields { message, ids }: Fields) -> String {
    let time = clock::format(clock::now());
    if is_json() {
        let fields = [("time", time), ("level", level.as_str().to_lowercase()), ("message", message)];
        return Value::from_iter(fields.map(|(name, text)| (name.to_owned(), text.into())).into_iter().chain(ids))
            .to_string();
    }
    let line = match level {
        Level::ERROR => terminal::with_label(Severity::Error, &message),
        Level::WARN => terminal::with_label(Severity::Warning, &message),
        // Continuation lines are indented, so that a script cannot forge a line of the hub's.
        _ => terminal::escape_control_chars(&message).replace('\n', "\n  "),
    };
    match FORMAT.get() {
        Some(Format::TextWithTimestamps) => format!("{} {line}", terminal::colorize(Style::Dim, &time)),
        _ => line,
    }
}
