//! Persistent state: the hub's database, and the other files in its `.hubrun/` folder.
//!
//! Several processes use one store at once, so runs, approvals and schedule slots are claimed here, in transactions.
//!
//! - [`Store`] is the entry point. `database` has its transactions, and most other files add the methods for one
//!   subject. They are written once, against `sql`, which `sqlite` and `postgres` implement.
//! - [`AuditRow`] is an entry of the audit log.
//! - [`Approval`] is a request for a person's decision about one call.
//! - [`Run`] is one execution of a flow. [`JournalEntry`] is one of its steps, and [`Lease`] is the right to drive it.
//! - [`StoredValue`] is a value in its masked form, with the encrypted original if it contains a secret.

mod access_changes;
mod approval_search;
mod approvals;
mod audit;
mod audit_queries;
mod audit_row;
mod audit_search;
mod backlog;
mod backup;
mod cache;
mod call_counts;
mod conversations;
mod crash_point;
mod credentials;
mod database;
mod documents;
mod file_locks;
mod format;
mod full_text;
mod grants;
mod health;
mod held_calls;
mod identities;
mod key_check;
mod key_rotation;
mod leases;
mod links;
mod liveness;
mod locks;
mod mcp_sessions;
mod memories;
mod memory_index;
mod messaging_requests;
mod messaging_tasks;
mod messaging_threads;
mod move_to_postgres;
mod names;
mod oauth_clients;
mod oauth_grants;
mod oauth_token_kind;
mod oauth_tokens;
mod people;
mod people_erase;
mod people_remove;
mod pinned_scripts;
mod postgres;
mod replicas;
mod restore;
mod run_cancel;
mod run_deletion;
mod run_lifecycle;
mod run_resume;
mod run_search;
mod run_upgrade;
mod runs;
mod schedules;
mod servers;
mod signals;
mod sql;
mod sqlite;
mod steps;
mod stored_value;
mod submissions;
mod tables;
mod token_usage;
mod tokens;
mod transient;
mod values;
mod wait;
mod wake_ups;
mod web_sessions;

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

pub use approval_search::ApprovalSearch;
pub use approvals::{Approval, ApprovalOutcome, ApprovalRequest, ApprovalStatus};
pub use audit::QueuedAuditRow;
pub use audit_queries::{AuditCursor, AuditFilter};
pub use audit_row::AuditRow;
pub use audit_search::AuditSearch;
pub use backlog::Backlog;
pub use cache::CACHE_LIFETIME;
pub use call_counts::{CallCount, PERIODS};
pub use conversations::Conversation;
pub use documents::{Document, DocumentIndex};
pub use file_locks::FileLock;
pub use held_calls::DueCall;
pub use leases::Lease;
pub use locks::Lock;
pub use messaging_tasks::{NewTask, StoredTask, TaskState};
pub use oauth_clients::OAuthClient;
pub use oauth_grants::{NewOAuthGrant, OAuthGrant};
pub use oauth_token_kind::TokenKind;
pub use oauth_tokens::IssuedTokens;
pub use people::Person;
pub use people_remove::Removal;
pub use pinned_scripts::Scripts;
pub use postgres::DatabaseUrl;
pub use run_lifecycle::NewRun;
pub use run_resume::{Reopening, UnknownStepAction};
pub use run_search::RunSearch;
pub use run_upgrade::{CheckedRun, Upgrade};
pub use runs::{Run, RunStatus};
pub use schedules::{ScheduleState, SlotClaim};
pub use servers::{Connections, StoredServer};
pub use signals::{Signal, SignalWait, check_signal_key};
pub use steps::{JournalEntry, StepStatus};
pub use stored_value::StoredValue;
pub use token_usage::UsageGroup;
pub use tokens::{NewToken, Token};
pub use wait::{Wait, WaitReason};

use crate::clock::Millis;
use crate::domain::{AuthSettings, Identity, Layout, Limits};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::secrets::EncryptionKey;
use cache::Cache;
use database::Database;
use liveness::LivenessLock;
use postgres::Postgres;
use sqlite::Sqlite;
use transient::TransientValues;
use wake_ups::WakeUps;

pub struct Store {
    folder: PathBuf,
    database: Database,
    /// Shows that this process is alive. It is created when the process first claims a run.
    lease_owner: OnceLock<LivenessLock>,
    lease_duration: Mutex<Duration>,
    wake_ups: Arc<WakeUps>,
    key: EncryptionKey,
    is_stopping: AtomicBool,
    transient: TransientValues,
    cached_tokens: Cache<Token>,
    cached_grants: Cache<Vec<String>>,
    cached_identities: Cache<Option<Identity>>,
    cached_access_tokens: Cache<(OAuthGrant, Millis)>,
    /// The live ones, which also apply to runs of older scripts.
    auth_settings: ArcSwapOption<AuthSettings>,
}

impl Store {
    /// Creates the store without writing anything to disk.
    pub fn new(root: &Path) -> Self {
        let folder = root.join(Layout::STATE_FOLDER);
        // The state may be linked in, and outlast the folder that holds the link.
        let folder = fs::canonicalize(&folder).unwrap_or(folder);
        Self {
            database: Database::Sqlite(Box::new(Sqlite::new(folder.clone()))),
            folder,
            lease_owner: OnceLock::new(),
            lease_duration: Mutex::new(Limits::default().lease.0),
            wake_ups: Arc::default(),
            key: EncryptionKey::default(),
            is_stopping: AtomicBool::new(false),
            transient: TransientValues::default(),
            cached_tokens: Cache::default(),
            cached_grants: Cache::default(),
            cached_identities: Cache::default(),
            cached_access_tokens: Cache::default(),
            auth_settings: ArcSwapOption::empty(),
        }
    }

    pub fn with_key(root: &Path, key: EncryptionKey) -> Self {
        Self { key, ..Self::new(root) }
    }

    /// Creates the store without connecting yet.
    pub fn on_postgres(root: &Path, url: DatabaseUrl, key: EncryptionKey) -> Self {
        let store = Self::new(root);
        Self { database: Database::Postgres(Arc::new(Postgres::new(url, store.wake_ups.clone()))), key, ..store }
    }

    /// Creates the folder and the database's tables. A database from a newer version is refused. Any other error of
    /// SQLite's is only logged, so that whatever does not need the database still works.
    pub fn prepare(&self) -> Result<()> {
        self.create_folder().context(|| format!("cannot store the hub's state in {}", self.folder.display()))?;
        match self.read(|_| Ok(())) {
            Err(error) if error.kind() != ErrorKind::Invalid && self.sqlite().is_some() => tracing::warn!("{error}"),
            result => result?,
        }
        self.warn_if_moved();
        Ok(())
    }

    fn create_folder(&self) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let gitignore = self.folder.join(".gitignore");
        if !gitignore.exists() {
            fs::write(gitignore, "*\n")?;
        }
        Ok(())
    }

    /// Finishes writing the audit log, and closes the database.
    /// Dropping the store is not enough: a thread that still refers to it may outlive `main`.
    pub fn close(&self) -> Result<()> {
        match &self.database {
            Database::Sqlite(sqlite) => sqlite.close(),
            Database::Postgres(postgres) => postgres.close(),
        }
    }

    /// Links this store's state into `root`, another version of the hub's folder, so that commands there use it too.
    pub fn share_with(&self, root: &Path) -> Result<()> {
        let link = root.join(Layout::STATE_FOLDER);
        if link.symlink_metadata().is_err() {
            std::os::unix::fs::symlink(&self.folder, &link).context(|| format!("cannot make {}", link.display()))?;
        }
        if fs::canonicalize(&link).ok() == fs::canonicalize(&self.folder).ok() {
            return Ok(());
        }
        Err(Error::failed(format!("{} is not the state that this process uses", link.display()))
            .hint(format!("commands will not see its tokens or runs: make it a link to {}", self.folder.display())))
    }
}
