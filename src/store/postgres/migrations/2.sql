-- The tables of ../../sqlite/migrations, with the same columns in the same order. Those files explain them.
-- Text that is compared or sorted has the collation "C", as in SQLite. `rowid` is the order of insertion.

CREATE TABLE hubrun_format (version bigint NOT NULL);
INSERT INTO hubrun_format VALUES (0);

CREATE TABLE audit (
    id text COLLATE "C" PRIMARY KEY,
    parent text,
    time bigint NOT NULL,
    caller text COLLATE "C" NOT NULL,
    surface text NOT NULL,
    agent text,
    team text,
    flow text,
    tool text COLLATE "C" NOT NULL,
    source text,
    args text NOT NULL,
    outcome text COLLATE "C" NOT NULL,
    reason text,
    duration_ms double precision NOT NULL,
    client text,
    -- For following the log. A sequence would not do, since rows commit out of order.
    written_by xid8 NOT NULL DEFAULT pg_current_xact_id()
);
CREATE INDEX audit_by_caller ON audit (caller, id);
CREATE INDEX audit_by_tool ON audit (tool, id);
CREATE INDEX audit_by_outcome ON audit (outcome, id) WHERE outcome != 'ok';
CREATE INDEX audit_by_transaction ON audit (written_by);

CREATE TABLE key_check (id bigint PRIMARY KEY CHECK (id = 1), sealed bytea);

CREATE TABLE changes (topic text PRIMARY KEY, version bigint NOT NULL);

CREATE TABLE grants (name text COLLATE "C", permission text COLLATE "C", PRIMARY KEY (name, permission));

CREATE TABLE tokens (
    id text PRIMARY KEY,
    hash text NOT NULL UNIQUE,
    name text NOT NULL,
    agent text,
    team text,
    surface text,
    created bigint NOT NULL,
    expires bigint,
    revoked bigint
);

CREATE TABLE approvals (
    id text PRIMARY KEY,
    fingerprint text NOT NULL,
    status text NOT NULL,
    spent bigint NOT NULL DEFAULT 0,
    caller text NOT NULL,
    tool text NOT NULL,
    step text,
    source text NOT NULL,
    args text NOT NULL,
    permission text,
    run text COLLATE "C",
    created bigint NOT NULL,
    expires bigint NOT NULL,
    decided_by text,
    decided bigint,
    note text,
    call text COLLATE "C",
    rowid bigint GENERATED ALWAYS AS IDENTITY
);
CREATE INDEX approvals_by_fingerprint ON approvals (fingerprint) WHERE spent = 0;
CREATE INDEX approvals_pending ON approvals (run) WHERE status = 'pending';

-- A key may be longer than a B-tree allows.
CREATE TABLE kept_values (
    key text COLLATE "C" NOT NULL,
    value text NOT NULL,
    sealed bytea,
    expires bigint,
    EXCLUDE USING spgist (key WITH =)
);
CREATE INDEX kept_values_by_expiry ON kept_values (expires) WHERE expires IS NOT NULL;

CREATE TABLE pinned (hash text PRIMARY KEY, content text NOT NULL);

CREATE TABLE runs (
    id text COLLATE "C" PRIMARY KEY,
    key text UNIQUE,
    flow text NOT NULL,
    caller text NOT NULL,
    args text NOT NULL,
    sealed bytea,
    scripts text NOT NULL,
    call text NOT NULL,
    parent text COLLATE "C",
    depth bigint NOT NULL,
    dry_run bigint NOT NULL,
    status text NOT NULL,
    admitted bigint NOT NULL DEFAULT 0,
    value text,
    value_sealed bytea,
    error text,
    wait_explanation text,
    wake bigint,
    holder text,
    lease bigint,
    worked_ms bigint NOT NULL DEFAULT 0,
    created bigint NOT NULL,
    ended bigint,
    wait_reason text,
    wait_approval text,
    wait_child text,
    trigger text,
    traceparent text,
    rowid bigint GENERATED ALWAYS AS IDENTITY UNIQUE
);
CREATE INDEX runs_open ON runs (flow, admitted, rowid) WHERE ended IS NULL;
CREATE INDEX runs_running ON runs (id) WHERE status = 'running';
CREATE INDEX runs_by_wake ON runs (wake) WHERE wake IS NOT NULL;
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_scripts ON runs (scripts);
CREATE INDEX runs_by_end ON runs (ended) WHERE ended IS NOT NULL AND parent IS NULL;
CREATE INDEX approvals_by_run ON approvals (run) WHERE run IS NOT NULL;

CREATE TABLE steps (
    run text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    branch text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    status text NOT NULL,
    tries bigint NOT NULL,
    undoable bigint NOT NULL,
    value text,
    sealed bytea,
    error text,
    started bigint NOT NULL,
    duration_ms bigint,
    once bigint NOT NULL DEFAULT 0,
    interruptions bigint NOT NULL DEFAULT 0,
    retry_at bigint,
    input text,
    -- So may a branch's name.
    branch_hash bytea GENERATED ALWAYS AS (sha256(decode(replace(branch, E'\\', E'\\\\'), 'escape'))) STORED,
    PRIMARY KEY (run, position, branch_hash)
);

-- For journal_writer.rs. It is a function so that its plan is kept: planning takes longer than writing.
-- A finished step is never replaced, in case a statement that timed out reaches the server late.
CREATE FUNCTION write_steps(
    text[], bigint[], text[], text[], text[], text[], bigint[], bigint[], text[], bytea[], text[], bigint[], bigint[],
    bigint[], bigint[], bigint[], text[], holders text[]
) RETURNS SETOF bigint LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY WITH owned AS (
        SELECT batch.* FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, holders)
            WITH ORDINALITY AS batch (run, position, branch, kind, name, status, tries, undoable, value, sealed, error,
                started, duration_ms, once, interruptions, retry_at, input, holder, number),
        LATERAL (
            SELECT FROM runs WHERE runs.id = batch.run AND runs.holder = batch.holder AND runs.error IS NULL
            FOR SHARE SKIP LOCKED
        ) AS lease
    ), written AS (
        INSERT INTO steps
        SELECT run, position, branch, kind, name, status, tries, undoable, value, sealed, error, started, duration_ms,
            once, interruptions, retry_at, input FROM owned
        ON CONFLICT (run, position, branch_hash) DO UPDATE
        SET name = excluded.name, status = excluded.status, tries = excluded.tries, undoable = excluded.undoable,
            value = excluded.value, sealed = excluded.sealed, error = excluded.error, started = excluded.started,
            duration_ms = excluded.duration_ms, once = excluded.once, interruptions = excluded.interruptions,
            retry_at = excluded.retry_at, input = excluded.input
        WHERE steps.status IN ('running', 'waiting')
        RETURNING run, position, branch
    )
    SELECT number FROM owned JOIN written USING (run, position, branch);
END $$;

CREATE TABLE schedules (
    flow text PRIMARY KEY,
    cron text NOT NULL,
    last_slot bigint NOT NULL,
    paused bigint NOT NULL DEFAULT 0,
    run_key text,
    holder text,
    lease bigint
);

CREATE TABLE sign_ins (server text PRIMARY KEY, sealed bytea NOT NULL);

-- English stems, with no stop words, as in SQLite.
CREATE TEXT SEARCH DICTIONARY memory_stems (TEMPLATE = snowball, Language = english);
CREATE TEXT SEARCH CONFIGURATION memory_words (COPY = simple);
ALTER TEXT SEARCH CONFIGURATION memory_words ALTER MAPPING REPLACE simple WITH memory_stems;

CREATE TABLE thoughts (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL UNIQUE,
    owner text NOT NULL,
    text text NOT NULL,
    tags text NOT NULL,
    time bigint NOT NULL,
    model text,
    vector bytea,
    words tsvector
);
CREATE INDEX thoughts_by_owner ON thoughts (owner, seq);
CREATE INDEX thoughts_by_words ON thoughts USING gin (words);

CREATE TABLE servers (
    owner text,
    name text COLLATE "C",
    url text NOT NULL,
    transport text NOT NULL,
    sealed bytea,
    enabled bigint NOT NULL,
    relay bigint NOT NULL,
    PRIMARY KEY (owner, name)
);

CREATE TABLE accounts (
    person text COLLATE "C",
    app text COLLATE "C",
    server text NOT NULL,
    since bigint NOT NULL,
    PRIMARY KEY (person, app)
);

CREATE TABLE links (hash text PRIMARY KEY, person text NOT NULL, app text, expires bigint NOT NULL, used bigint NOT NULL);

CREATE TABLE visits (hash text PRIMARY KEY, person text NOT NULL, expires bigint NOT NULL, is_sso bigint NOT NULL);

CREATE TABLE token_usage (
    id text COLLATE "C" PRIMARY KEY,
    time bigint NOT NULL,
    caller text COLLATE "C" NOT NULL,
    agent text COLLATE "C" NOT NULL,
    model text COLLATE "C" NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL
);
CREATE INDEX token_usage_by_caller ON token_usage (caller, time) INCLUDE (input_tokens, output_tokens);

CREATE TABLE conversations (
    key text PRIMARY KEY,
    owner text NOT NULL,
    name text COLLATE "C" NOT NULL,
    agent text,
    team text,
    surface text,
    created bigint NOT NULL,
    updated bigint NOT NULL,
    title text
);
CREATE INDEX conversations_by_owner ON conversations (owner, updated);

CREATE TABLE conversation_messages (
    seq bigint GENERATED ALWAYS AS IDENTITY,
    id text PRIMARY KEY,
    conversation text NOT NULL,
    message text NOT NULL,
    sealed bytea
);
CREATE INDEX conversation_messages_in_order ON conversation_messages (conversation, seq);

CREATE TABLE held_calls (
    conversation text,
    waits_for text,
    is_run bigint NOT NULL,
    created bigint NOT NULL,
    call text NOT NULL,
    sealed bytea,
    PRIMARY KEY (conversation, waits_for)
);

CREATE TABLE waits (
    run text COLLATE "C" PRIMARY KEY,
    position bigint NOT NULL,
    key text NOT NULL,
    deadline bigint,
    rowid bigint GENERATED ALWAYS AS IDENTITY
);
CREATE INDEX waits_by_key ON waits (key, rowid);

CREATE TABLE signals (
    id text PRIMARY KEY,
    key text NOT NULL,
    value text NOT NULL,
    sealed bytea,
    expires bigint NOT NULL,
    rowid bigint GENERATED ALWAYS AS IDENTITY
);
CREATE INDEX signals_by_key ON signals (key, rowid);
CREATE INDEX signals_by_expiry ON signals (expires);

CREATE TABLE idempotency_keys (key text PRIMARY KEY, run text, expires bigint);
CREATE INDEX idempotency_keys_by_run ON idempotency_keys (run) WHERE expires IS NULL;
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires) WHERE expires IS NOT NULL;

CREATE TABLE identities (
    name text PRIMARY KEY,
    issuer text NOT NULL,
    subject text NOT NULL,
    email text NOT NULL,
    group_names text NOT NULL,
    signed_in bigint NOT NULL,
    UNIQUE (issuer, subject)
);

CREATE TABLE oauth_clients (
    id text PRIMARY KEY,
    name text NOT NULL,
    redirect_uris text NOT NULL,
    secret_hash text,
    is_used bigint NOT NULL,
    expires bigint NOT NULL
);
CREATE INDEX oauth_clients_by_expiry ON oauth_clients (expires);

CREATE TABLE oauth_grants (
    id text PRIMARY KEY,
    person text NOT NULL,
    client_id text NOT NULL,
    client_name text NOT NULL,
    redirect_uri text NOT NULL,
    code_challenge text NOT NULL,
    is_sso bigint NOT NULL,
    generation bigint NOT NULL,
    exchanged bigint NOT NULL,
    created bigint NOT NULL,
    expires bigint NOT NULL
);

CREATE TABLE oauth_tokens (
    hash text PRIMARY KEY,
    grant_id text NOT NULL,
    kind text NOT NULL,
    generation bigint NOT NULL,
    expires bigint NOT NULL
);
CREATE INDEX oauth_tokens_by_expiry ON oauth_tokens (expires);

CREATE INDEX audit_by_parent ON audit (parent, id) WHERE parent IS NOT NULL;
CREATE INDEX approvals_by_call ON approvals (call) WHERE call IS NOT NULL;
CREATE INDEX approvals_by_status ON approvals (status, created, expires) WHERE created > 0;
CREATE INDEX approvals_by_permission ON approvals (permission, status, created, expires) WHERE created > 0;
CREATE INDEX approvals_by_caller ON approvals ((replace(caller, '\u0000', '\ufffd')::json ->> 'name'), status, created)
    WHERE created > 0;
CREATE INDEX runs_by_call ON runs (call);
CREATE INDEX runs_by_start ON runs (created) WHERE created > 0;
CREATE INDEX runs_by_flow ON runs (flow, created) WHERE created > 0;
CREATE INDEX runs_by_status ON runs (status, created) WHERE created > 0;
CREATE INDEX runs_by_caller ON runs ((replace(caller, '\u0000', '\ufffd')::json ->> 'name'), created) WHERE created > 0;

CREATE TABLE call_counts (
    period bigint,
    caller text,
    start bigint,
    calls bigint NOT NULL,
    errors bigint NOT NULL,
    total_ms double precision NOT NULL,
    PRIMARY KEY (period, caller, start)
);

CREATE TABLE call_counts_cursor (position text NOT NULL);
INSERT INTO call_counts_cursor VALUES ('1:1:');

-- The tables below are what one machine keeps in files or in memory. A backup leaves them out.

CREATE TABLE locks (name text PRIMARY KEY, holder text NOT NULL, expires bigint NOT NULL);

CREATE TABLE replica_messages (
    recipient text NOT NULL,
    sent bigint NOT NULL,
    sealed bytea NOT NULL,
    rowid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY
);
CREATE INDEX replica_messages_by_recipient ON replica_messages (recipient);

CREATE TABLE transient (key text PRIMARY KEY, expires bigint NOT NULL, sealed bytea NOT NULL);

CREATE TABLE mcp_sessions (
    id text PRIMARY KEY,
    token text NOT NULL,
    last_used bigint NOT NULL,
    settings text NOT NULL,
    rowid bigint GENERATED ALWAYS AS IDENTITY
);
CREATE INDEX mcp_sessions_by_token ON mcp_sessions (token, rowid);
CREATE INDEX mcp_sessions_by_last_use ON mcp_sessions (last_used);

CREATE TABLE messaging_tasks (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    service text NOT NULL,
    queue text NOT NULL,
    person text,
    task text NOT NULL,
    state text NOT NULL,
    attempts bigint NOT NULL,
    due bigint NOT NULL,
    created bigint NOT NULL
);
CREATE INDEX messaging_tasks_in_order ON messaging_tasks (queue, seq);

CREATE TABLE messaging_threads (
    conversation text PRIMARY KEY,
    service text NOT NULL,
    surface text NOT NULL,
    address text NOT NULL
);

CREATE TABLE messaging_requests (
    id text PRIMARY KEY,
    approval text NOT NULL,
    service text NOT NULL,
    person text NOT NULL,
    message text,
    problem text,
    expires bigint
);
CREATE INDEX messaging_requests_by_approval ON messaging_requests (approval);
CREATE INDEX messaging_requests_open ON messaging_requests (service) WHERE person = '' AND expires IS NULL;

CREATE TABLE messaging_windows (id text PRIMARY KEY, opened bigint NOT NULL, expires bigint NOT NULL);
