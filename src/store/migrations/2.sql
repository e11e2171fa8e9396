-- One row, sealed with the hub's key, so that no other key is ever used to write. NULL accepts the next key.
CREATE TABLE key_check (id INTEGER PRIMARY KEY CHECK (id = 1), sealed BLOB) STRICT;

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
