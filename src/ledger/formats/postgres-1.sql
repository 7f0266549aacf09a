-- The tables of sqlite-1.sql and sqlite-2.sql, which explain the columns.
CREATE TABLE format (version BIGINT NOT NULL);
INSERT INTO format VALUES (1);

CREATE TABLE writes (
    key TEXT COLLATE "C" PRIMARY KEY,
    call TEXT NOT NULL,
    key_after TEXT,
    command TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('unknown', 'done', 'failed')),
    started BIGINT NOT NULL,
    result TEXT NOT NULL,
    runs_until BIGINT NOT NULL
);
CREATE INDEX by_key_after ON writes (key_after) WHERE key_after IS NOT NULL;
CREATE INDEX unknown_by_call ON writes (call) WHERE state = 'unknown';
CREATE INDEX by_start ON writes (started);

CREATE TABLE approvals (
    key TEXT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    command TEXT NOT NULL,
    preview TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('pending', 'approved', 'denied')),
    requested BIGINT NOT NULL,
    lasts BIGINT NOT NULL,
    expires BIGINT NOT NULL
);
