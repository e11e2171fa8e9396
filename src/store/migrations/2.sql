-- One row, sealed with the hub's key, so that no other key is ever used to write. NULL accepts the next key.
CREATE TABLE key_check (id INTEGER PRIMARY KEY CHECK (id = 1), sealed BLOB) STRICT;

-- A plain hash of arguments can be guessed. Those that are still needed are keyed when they are next looked up.
UPDATE approvals SET fingerprint = '' WHERE instr(args, '[secret]') AND (spent OR status = 'closed');
