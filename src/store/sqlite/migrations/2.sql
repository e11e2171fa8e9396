-- One row, sealed with the hub's key, so that no other key is ever used to write. NULL accepts the next key.
CREATE TABLE key_check (id INTEGER PRIMARY KEY CHECK (id = 1), sealed BLOB) STRICT;

-- A counter for each kind of change that running processes must notice.
CREATE TABLE changes (topic TEXT PRIMARY KEY, version INTEGER NOT NULL) STRICT;

-- A plain hash of arguments can be guessed. Those that are still needed are keyed when they are next looked up.
UPDATE approvals SET fingerprint = '' WHERE instr(args, '[secret]') AND (spent OR status = 'closed');

-- Why a run waits was only in the JSON of an error, which now just explains it.
ALTER TABLE runs RENAME COLUMN waits_for TO wait_explanation;
ALTER TABLE runs ADD COLUMN wait_reason TEXT;
ALTER TABLE runs ADD COLUMN wait_approval TEXT;
ALTER TABLE runs ADD COLUMN wait_child TEXT;
UPDATE runs SET
    wait_approval = wait_explanation ->> 'approval',
    wait_child = wait_explanation ->> 'run',
    wait_reason = CASE
        WHEN wait_explanation ->> 'run' IS NOT NULL THEN 'child'
        WHEN wait_explanation ->> 'approval' IS NOT NULL THEN 'approval'
        WHEN wait_explanation ->> 'kind' != 'held' THEN 'stalled'
        WHEN NOT admitted THEN 'concurrency'
        ELSE 'sleep'
    END
WHERE wait_explanation IS NOT NULL;

ALTER TABLE steps ADD COLUMN once INTEGER NOT NULL DEFAULT 0;
ALTER TABLE steps ADD COLUMN interruptions INTEGER NOT NULL DEFAULT 0;
ALTER TABLE steps ADD COLUMN retry_at INTEGER;
ALTER TABLE steps ADD COLUMN input TEXT;

-- A server's claim on the slots that are due. It ends in the transaction that stores their run.
ALTER TABLE schedules ADD COLUMN run_key TEXT;
ALTER TABLE schedules ADD COLUMN holder TEXT;
ALTER TABLE schedules ADD COLUMN lease INTEGER;

-- One row for each request to a model. Until now, the audit log had the only record.
CREATE TABLE token_usage (
    id TEXT PRIMARY KEY,
    time INTEGER NOT NULL,
    caller TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX token_usage_by_caller ON token_usage (caller, time, input_tokens, output_tokens);
INSERT INTO token_usage
    SELECT id, time, caller, coalesce(agent, 'default'), coalesce(args ->> 'model', ''),
        min(coalesce(CAST(args ->> 'input_tokens' AS INTEGER), 0), 4294967295),
        min(coalesce(CAST(args ->> 'output_tokens' AS INTEGER), 0), 4294967295)
    FROM audit WHERE tool = 'hubrun:usage' AND source IS NULL AND outcome = 'ok' AND json_valid(args);

CREATE TABLE conversations (
    key TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    agent TEXT, -- who got the last prompt
    team TEXT,
    surface TEXT, -- NULL once it has been used on more than one
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL
) STRICT;
CREATE INDEX conversations_by_owner ON conversations (owner, updated);

CREATE TABLE conversation_messages (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    conversation TEXT NOT NULL,
    message TEXT NOT NULL,
    sealed BLOB
) STRICT;
CREATE INDEX conversation_messages_in_order ON conversation_messages (conversation, seq);

-- One row for each approval or run that a call waits for.
CREATE TABLE held_calls (
    conversation TEXT NOT NULL,
    waits_for TEXT NOT NULL, -- the id of an approval or a run
    is_run INTEGER NOT NULL,
    created INTEGER NOT NULL,
    call TEXT NOT NULL,
    sealed BLOB,
    PRIMARY KEY (conversation, waits_for)
) STRICT;

ALTER TABLE kept_values ADD COLUMN expires INTEGER;
CREATE INDEX kept_values_by_expiry ON kept_values (expires) WHERE expires IS NOT NULL;

-- A `job.wait` that no signal has reached yet.
CREATE TABLE waits (run TEXT PRIMARY KEY, position INTEGER NOT NULL, key TEXT NOT NULL, deadline INTEGER) STRICT;
CREATE INDEX waits_by_key ON waits (key);

-- A signal that came before its wait.
CREATE TABLE signals (id TEXT PRIMARY KEY, key TEXT NOT NULL, value TEXT NOT NULL, sealed BLOB, expires INTEGER NOT NULL) STRICT;
CREATE INDEX signals_by_key ON signals (key);
CREATE INDEX signals_by_expiry ON signals (expires);

-- What must not happen twice: a step's signal, or the delivery of a run that is deleted.
-- Without an expiry, a key lasts as long as its run.
CREATE TABLE idempotency_keys (key TEXT PRIMARY KEY, run TEXT, expires INTEGER) STRICT;
CREATE INDEX idempotency_keys_by_run ON idempotency_keys (run) WHERE expires IS NULL;
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires) WHERE expires IS NOT NULL;

-- It is NULL for a call. Format 1 did not record it, but only schedules and webhooks started runs on this surface.
ALTER TABLE runs ADD COLUMN trigger TEXT;
-- The span of the call that started it, which its steps continue in any process.
ALTER TABLE runs ADD COLUMN traceparent TEXT;
UPDATE runs SET trigger = json_object(
    'kind', iif(key IS NULL, 'schedule', 'webhook'),
    'time', strftime('%Y-%m-%dT%H:%M:%fZ', created / 1000.0, 'unixepoch'),
    'headers', json_object()
) WHERE parent IS NULL AND caller ->> 'surface' = 'workflow' AND caller ->> 'name' != 'workflow:notify';

-- For deleting runs.
CREATE INDEX runs_by_scripts ON runs (scripts);
CREATE INDEX runs_by_end ON runs (ended) WHERE ended IS NOT NULL AND parent IS NULL;
CREATE INDEX approvals_by_run ON approvals (run) WHERE run IS NOT NULL;

-- What the provider said at each person's latest sign-in. The row ties the name to the subject.
CREATE TABLE identities (
    name TEXT PRIMARY KEY,
    issuer TEXT NOT NULL,
    subject TEXT NOT NULL,
    email TEXT NOT NULL,
    group_names TEXT NOT NULL,
    signed_in INTEGER NOT NULL,
    UNIQUE (issuer, subject)
) STRICT;

-- Whether it began at the provider, and not with a link.
ALTER TABLE visits ADD COLUMN is_sso INTEGER NOT NULL DEFAULT 0;

CREATE TABLE oauth_clients (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    redirect_uris TEXT NOT NULL,
    secret_hash TEXT,
    is_used INTEGER NOT NULL,
    expires INTEGER NOT NULL
) STRICT;
CREATE INDEX oauth_clients_by_expiry ON oauth_clients (expires);

-- A person's consent to a client. The code is generation 1, and each refresh token is one more than what was exchanged
-- for it. `generation` is the latest that has been exchanged, first at `exchanged`.
CREATE TABLE oauth_grants (
    id TEXT PRIMARY KEY,
    person TEXT NOT NULL,
    client_id TEXT NOT NULL,
    client_name TEXT NOT NULL,
    redirect_uri TEXT NOT NULL,
    code_challenge TEXT NOT NULL,
    is_sso INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    exchanged INTEGER NOT NULL,
    created INTEGER NOT NULL,
    expires INTEGER NOT NULL
) STRICT;

CREATE TABLE oauth_tokens (
    hash TEXT PRIMARY KEY,
    grant_id TEXT NOT NULL,
    kind TEXT NOT NULL, -- code, access, refresh
    generation INTEGER NOT NULL,
    expires INTEGER NOT NULL
) STRICT;
CREATE INDEX oauth_tokens_by_expiry ON oauth_tokens (expires);

ALTER TABLE audit ADD COLUMN client TEXT;

-- The audit row of the call that asked.
ALTER TABLE approvals ADD COLUMN call TEXT;
ALTER TABLE servers ADD COLUMN relay INTEGER NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN title TEXT;

-- For the console's links and searches. Only queries that say `created > 0` can use those indexes, so that no other
-- is planned differently because of them.
CREATE INDEX audit_by_parent ON audit (parent, id) WHERE parent IS NOT NULL;
CREATE INDEX approvals_by_call ON approvals (call) WHERE call IS NOT NULL;
CREATE INDEX approvals_by_status ON approvals (status, created, expires) WHERE created > 0;
CREATE INDEX approvals_by_permission ON approvals (permission, status, created, expires) WHERE created > 0;
CREATE INDEX approvals_by_caller ON approvals (caller ->> 'name', status, created, expires) WHERE created > 0;
CREATE INDEX runs_by_call ON runs (call);
CREATE INDEX runs_by_start ON runs (created) WHERE created > 0;
CREATE INDEX runs_by_flow ON runs (flow, created) WHERE created > 0;
CREATE INDEX runs_by_status ON runs (status, created) WHERE created > 0;
CREATE INDEX runs_by_flow_and_status ON runs (flow, status, created) WHERE created > 0;
CREATE INDEX runs_by_caller ON runs (caller ->> 'name', created) WHERE created > 0;

-- The start of each run's masked arguments, for finding any part of them.
CREATE VIRTUAL TABLE run_arguments USING fts5(args, content = '', tokenize = 'trigram');
INSERT INTO run_arguments (run_arguments, rank) VALUES ('secure-delete', 1);
INSERT INTO run_arguments (rowid, args) SELECT rowid, substr(args, 1, 2000) FROM runs;
CREATE TRIGGER index_run_arguments AFTER INSERT ON runs BEGIN
    INSERT INTO run_arguments (rowid, args) VALUES (new.rowid, substr(new.args, 1, 2000));
END;
CREATE TRIGGER forget_run_arguments AFTER DELETE ON runs BEGIN
    INSERT INTO run_arguments (run_arguments, rowid, args) VALUES ('delete', old.rowid, substr(old.args, 1, 2000));
END;

-- Sums of the audit log, for plots. `period` is a minute, an hour or a day, and an empty `caller` is everyone.
CREATE TABLE call_counts (
    period INTEGER NOT NULL,
    caller TEXT NOT NULL,
    start INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    total_ms REAL NOT NULL,
    PRIMARY KEY (period, caller, start)
) STRICT, WITHOUT ROWID;

-- One row: how far the audit log has been summed.
CREATE TABLE call_counts_cursor (position TEXT NOT NULL) STRICT;
INSERT INTO call_counts_cursor VALUES ('0');

-- What is still to be done in a messaging service. The tasks of one queue are done in order.
CREATE TABLE messaging_tasks (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    service TEXT NOT NULL,
    queue TEXT NOT NULL,
    person TEXT,
    task TEXT NOT NULL,
    state TEXT NOT NULL, -- ready, started, unreachable
    attempts INTEGER NOT NULL,
    due INTEGER NOT NULL,
    created INTEGER NOT NULL
) STRICT;
CREATE INDEX messaging_tasks_in_order ON messaging_tasks (queue, seq);

-- Where a conversation's answers go, if they were asked for on `surface`.
CREATE TABLE messaging_threads (
    conversation TEXT PRIMARY KEY,
    service TEXT NOT NULL,
    surface TEXT NOT NULL,
    address TEXT NOT NULL
) STRICT;

-- An approval's message to one person. A row with an empty `person` says that the service has taken it up.
CREATE TABLE messaging_requests (
    id TEXT PRIMARY KEY,
    approval TEXT NOT NULL,
    service TEXT NOT NULL,
    person TEXT NOT NULL,
    message TEXT,
    problem TEXT,
    expires INTEGER -- set once the approval is no longer pending
) STRICT;
CREATE INDEX messaging_requests_by_approval ON messaging_requests (approval);
CREATE INDEX messaging_requests_open ON messaging_requests (service) WHERE person = '' AND expires IS NULL;

-- Who has written within the last day. `id` is a hash of their address.
CREATE TABLE messaging_windows (id TEXT PRIMARY KEY, opened INTEGER NOT NULL, expires INTEGER NOT NULL) STRICT;
