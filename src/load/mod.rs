//! Turns a hub's folder into definitions, at the start and after every change. Only what has changed is compiled
//! again, and a file that fails to load keeps its last good version.
//!
//! - [`Loader`] runs one load at a time: it discovers the files, loads each, and checks them against each other.
//! - [`LoadedHub`] is the resulting version of the whole hub, and [`LoadOutcome`] reports what changed and what failed.
//! - [`LoadedFile`] is one version of one file, with its definitions. A run pins it, so that it can be replayed.
//! - [`watch::FileWatcher`] signals when to load again.
//!
//! [`declare`] turns a file's declarations into definitions. [`config`] reads the files of other programs, and
//! [`python`] those of Python tools.

mod attempt;
mod built_in;
mod config;
mod database;
mod declare;
mod discover;
mod dotenv;
mod duplicates;
mod empty_file;
mod environment;
mod file_cache;
mod file_reader;
mod file_set;
mod guard_removal;
mod layout;
mod library;
mod loaded_file;
mod loader;
mod optional_files;
mod python;
mod scheduled_task;
mod source_input;
mod source_path;
mod unused;
pub mod watch;

pub use database::{DATABASE_URL_VARIABLE, new_key, new_store, sqlite_store};
pub use declare::{FileDiagnostics, check_name};
pub use discover::find_hub;
pub use loaded_file::LoadedFile;
pub use loader::{DELETE_GRACE_PERIOD, LoadOutcome, LoadedHub, Loader};
pub use source_path::BUILT_IN_PREFIX;
