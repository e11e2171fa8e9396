//! The hub's database. With `HUBRUN_TEST_DATABASE=postgres`, each hub gets a schema on a server that is started here.

use std::cell::Cell;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::{TestHub, eventually, project};

const URL_VARIABLE: &str = "HUBRUN_DATABASE_URL";

struct PostgresServer {
    url: String,
    /// The server stops when this process's end of its input closes.
    _script: Child,
}

static POSTGRES: LazyLock<Option<PostgresServer>> = LazyLock::new(|| {
    match std::env::var("HUBRUN_TEST_DATABASE").unwrap_or_default().as_str() {
        "" | "sqlite" => return None,
        "postgres" => {}
        other => panic!("HUBRUN_TEST_DATABASE is sqlite or postgres, not {other}"),
    }
    let folder = tempfile::tempdir().unwrap().keep();
    let mut script = Command::new(project().join("tests/temporary-postgres"));
    let script = script.arg(&folder).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let url = format!("postgres:///postgres?user=hubrun&host={}", folder.display());
    eventually("PostgreSQL has started", || run_on_postgres(&url, "SELECT 1").is_ok());
    Some(PostgresServer { url, _script: script })
});

fn run_on_postgres(url: &str, sql: &str) -> Result<Vec<SimpleQueryMessage>, tokio_postgres::Error> {
    let run = async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        client.simple_query(sql).await
    };
    // The caller may be on another runtime's thread.
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::scope(|scope| scope.spawn(|| runtime().block_on(run)).join().unwrap())
}

thread_local! {
    static IS_SQLITE_ONLY: Cell<bool> = const { Cell::new(false) };
}

pub struct SqliteOnly;

/// Keeps a test on SQLite, because it is about SQLite's own files or about the key file.
#[must_use]
pub fn sqlite_only() -> SqliteOnly {
    IS_SQLITE_ONLY.set(true);
    SqliteOnly
}

impl Drop for SqliteOnly {
    fn drop(&mut self) {
        IS_SQLITE_ONLY.set(false);
    }
}

#[derive(Clone)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(String),
}

impl Database {
    pub fn execute(&self, sql: &str) -> u64 {
        match self {
            Self::Sqlite(path) => rusqlite::Connection::open(path).unwrap().execute(sql, []).unwrap() as u64,
            Self::Postgres(url) => match run_on_postgres(url, sql).unwrap().last() {
                Some(SimpleQueryMessage::CommandComplete(rows)) => *rows,
                _ => 0,
            },
        }
    }
}

impl TestHub {
    pub(super) fn on_chosen_database(self) -> Self {
        static SCHEMAS: AtomicUsize = AtomicUsize::new(0);
        let Some(server) = POSTGRES.as_ref().filter(|_| !IS_SQLITE_ONLY.get()) else { return self };
        let schema = format!("hub{}", SCHEMAS.fetch_add(1, Ordering::Relaxed));
        run_on_postgres(&server.url, &format!("CREATE SCHEMA {schema}")).unwrap();
        self.with_env(URL_VARIABLE, &format!("{}&options=-csearch_path%3D{schema}", server.url))
            .with_env("HUBRUN_KEY", "the key of every replica")
    }

    fn postgres_url(&self) -> Option<&str> {
        self.env.iter().find(|(name, _)| name == URL_VARIABLE).map(|(_, url)| url.as_str())
    }

    pub fn is_on_postgres(&self) -> bool {
        self.postgres_url().is_some()
    }

    /// Takes what is in the SQLite file to the database that the tests run on.
    pub fn migrate(&self) {
        if let Some(url) = self.postgres_url() {
            self.ok(&format!("migrate {url}"));
        }
    }

    pub fn sqlite(&self) -> rusqlite::Connection {
        assert!(!self.is_on_postgres(), "this test needs `sqlite_only`");
        rusqlite::Connection::open(self.path(".hubrun/hub.db")).unwrap()
    }

    pub fn database(&self) -> Database {
        match self.postgres_url() {
            Some(url) => Database::Postgres(url.into()),
            None => Database::Sqlite(self.path(".hubrun/hub.db")),
        }
    }

    /// Returns the number of rows changed.
    pub fn execute(&self, sql: &str) -> u64 {
        self.database().execute(sql)
    }

    /// Returns the one value that a query selects, as text.
    #[track_caller]
    pub fn select(&self, query: &str) -> String {
        let query = format!("SELECT CAST(({query}) AS TEXT)");
        let Some(url) = self.postgres_url() else {
            return self.sqlite().query_row(&query, [], |row| row.get(0)).unwrap();
        };
        match &run_on_postgres(url, &query).unwrap()[1] {
            SimpleQueryMessage::Row(row) => row.get(0).unwrap().to_owned(),
            _ => unreachable!(),
        }
    }

    /// Everything that the hub has stored: the files of `.hubrun/`, and PostgreSQL's rows.
    pub fn stored_text(&self) -> String {
        let read = |file| String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
        let mut text: String = super::files_under(&self.path(".hubrun")).into_iter().map(read).collect();
        if self.is_on_postgres() {
            text += &self.select("SELECT schema_to_xml(current_schema(), false, false, '')");
        }
        text
    }
}
