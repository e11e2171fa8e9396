//! Durable runs of flows.
//!
//! A run keeps no state in memory while it waits. Its *journal* in the store has an entry for each use of `job`.
//!
//! **Replay.** To start or resume a run, a process takes its lease and runs the flow's body from the top. Each use of
//! `job` takes the next *position* in the journal. If the entry there has ended, its stored result is returned and
//! nothing runs. Otherwise the work is done and recorded. The body must therefore take the same path every time, and a
//! replay that differs from the journal fails the run.
//!
//! **Waiting.** For an approval, a signal, a sleep or a long backoff, the body is aborted and the lease is released. A later
//! replay gets further.
//!
//! **Retries.** A step that fails or times out is attempted up to `retries` more times, with backoff. A step that a
//! crash interrupted runs again, unless it is marked `once` or has used up `limits.recoveries`. Then its outcome is
//! unknown, and a person has to decide.
//!
//! **Undo.** When a run fails or is cancelled, the `undo` functions of its finished steps run, last step first.
//!
//! - [`FlowRunner`] starts and resumes runs (`runner.rs`). To *drive* a run is to replay it once and store how it
//!   stopped (`drive.rs`). A server takes due runs from the store as it has room (`queue.rs`).
//! - `Replay` is the state of one replay (`replay.rs`). It implements the script's `job` (`job.rs`), with `step.rs`,
//!   `parallel.rs`, `approval.rs`, `sleep.rs`, `wait.rs` and `undo.rs`.
//! - `StopReason` is why a use of `job` returned no value.
//! - [`PinnedScripts`] provides the scripts that a run started with. `journal_check.rs` decides whether it can change
//!   to newer ones.
//! - [`Shutdown`] stops runs and calls when the hub closes.

mod approval;
mod backoff;
mod drive;
mod job;
mod journal_check;
mod parallel;
mod pinned;
mod queue;
mod replay;
mod runner;
pub mod schedule;
mod shutdown;
mod sleep;
mod step;
mod stop_reason;
mod undo;
mod wait;

pub use pinned::{PinnedScripts, PinnedVersion};
pub use runner::{FlowRunner, unfinished_error, with_stored_run_hint};
pub use shutdown::Shutdown;
