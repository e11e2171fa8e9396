-- Times are milliseconds since 1970. A column named `sealed` holds the encrypted whole of the value beside it,
-- and is set only when that value had a secret masked out of it.

CREATE TABLE audit (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, -- the order of arrival, for following
    id TEXT NOT NULL UNIQUE,               -- sorts by starting time
    parent TEXT,
    time INTEGER NOT NULL,
    caller TEXT NOT NULL,
    surface TEXT NOT NULL,
    agent TEXT,
    team TEXT,
    flow TEXT,
    tool TEXT NOT NULL,
    source TEXT,
    args TEXT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    duration_ms REAL NOT NULL
) STRICT;
CREATE INDEX audit_by_caller ON audit (caller, id);
CREATE INDEX audit_by_tool ON audit (tool, id);
CREATE INDEX audit_by_outcome ON audit (outcome, id);

-- How much of each file in .hubrun/audit/ is in the table above.
CREATE TABLE audit_files (name TEXT PRIMARY KEY, folded INTEGER NOT NULL) STRICT;

CREATE TABLE grants (name TEXT NOT NULL, permission TEXT NOT NULL, PRIMARY KEY (name, permission)) STRICT, WITHOUT ROWID;

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    agent TEXT,
    team TEXT,
    surface TEXT,
    created INTEGER NOT NULL,
    expires INTEGER,
    revoked INTEGER
) STRICT;

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    status TEXT NOT NULL, -- pending, approved, rejected, closed
    spent INTEGER NOT NULL DEFAULT 0,
    caller TEXT NOT NULL,
    tool TEXT NOT NULL,
    step TEXT,
    source TEXT NOT NULL,
    args TEXT NOT NULL,
    permission TEXT,
    run TEXT,
    created INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    decided_by TEXT,
    decided INTEGER,
    note TEXT
) STRICT;
CREATE INDEX approvals_by_fingerprint ON approvals (fingerprint) WHERE spent = 0;
CREATE INDEX approvals_pending ON approvals (run) WHERE status = 'pending';

CREATE TABLE kept_values (key TEXT PRIMARY KEY, value TEXT NOT NULL, sealed BLOB) STRICT;

-- Scripts, and lists of them, by the hash of their content.
CREATE TABLE pinned (hash TEXT PRIMARY KEY, content TEXT NOT NULL) STRICT;

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    key TEXT UNIQUE, -- a second start with the same key finds this run
    flow TEXT NOT NULL,
    caller TEXT NOT NULL,
    args TEXT NOT NULL,
    sealed BLOB,
    scripts TEXT NOT NULL,
    call TEXT NOT NULL, -- the audit row of its start
    parent TEXT,
    depth INTEGER NOT NULL,
    dry_run INTEGER NOT NULL,
    status TEXT NOT NULL, -- running, waiting, done, failed, cancelled
    admitted INTEGER NOT NULL DEFAULT 0,
    value TEXT,
    value_sealed BLOB,
    error TEXT, -- set while it is still running: it is being undone
    waits_for TEXT,
    wake INTEGER,
    holder TEXT,
    lease INTEGER,
    worked_ms INTEGER NOT NULL DEFAULT 0,
    created INTEGER NOT NULL,
    ended INTEGER
) STRICT;
CREATE INDEX runs_open ON runs (flow, admitted) WHERE ended IS NULL;
CREATE INDEX runs_running ON runs (id) WHERE status = 'running';
CREATE INDEX runs_by_wake ON runs (wake) WHERE wake IS NOT NULL;
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;

CREATE TABLE steps (
    run TEXT NOT NULL,
    position INTEGER NOT NULL, -- which use of `job` this is
    branch TEXT NOT NULL,      -- the key or index within a parallel or map
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    tries INTEGER NOT NULL,
    undoable INTEGER NOT NULL,
    value TEXT,
    sealed BLOB,
    error TEXT,
    started INTEGER NOT NULL,
    duration_ms INTEGER,
    PRIMARY KEY (run, position, branch)
) STRICT, WITHOUT ROWID;

CREATE TABLE schedules (flow TEXT PRIMARY KEY, cron TEXT NOT NULL, last_slot INTEGER NOT NULL, paused INTEGER NOT NULL DEFAULT 0) STRICT;

-- `server` is a hash of the connector's URL, which may itself hold a key.
CREATE TABLE sign_ins (server TEXT PRIMARY KEY, sealed BLOB NOT NULL) STRICT;

-- `vector` is little-endian 32-bit floats of length 1, from the embedding model `model`.
CREATE TABLE thoughts (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  owner TEXT NOT NULL,
  text TEXT NOT NULL,
  tags TEXT NOT NULL,
  time INTEGER NOT NULL,
  model TEXT,
  vector BLOB
) STRICT;
CREATE INDEX thoughts_by_owner ON thoughts (owner);
CREATE VIRTUAL TABLE thought_words USING fts5(
  text, tags, content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2'
);

-- Remote servers that were added in the console. `owner` is empty for the hub's own. `sealed` holds the API key.
CREATE TABLE servers (
  owner TEXT NOT NULL,
  name TEXT NOT NULL,
  url TEXT NOT NULL,
  transport TEXT NOT NULL,
  sealed BLOB,
  enabled INTEGER NOT NULL,
  PRIMARY KEY (owner, name)
) STRICT;

-- Who has signed in to what. The tokens are in sign_ins, under `server`.
CREATE TABLE accounts (
  person TEXT NOT NULL,
  app TEXT NOT NULL,
  server TEXT NOT NULL,
  since INTEGER NOT NULL,
  PRIMARY KEY (person, app)
) STRICT;

-- Links that work once: to sign in to the console or, with `app`, to connect an account.
CREATE TABLE links (hash TEXT PRIMARY KEY, person TEXT NOT NULL, app TEXT, expires INTEGER NOT NULL, used INTEGER NOT NULL) STRICT;

CREATE TABLE visits (hash TEXT PRIMARY KEY, person TEXT NOT NULL, expires INTEGER NOT NULL) STRICT;
