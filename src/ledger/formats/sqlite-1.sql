CREATE TABLE writes (
    key TEXT PRIMARY KEY,
    call TEXT NOT NULL,     -- the key without the files' contents
    key_after TEXT,         -- the key once the write had changed those files; `call` if unknown
    command TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('unknown', 'done', 'failed')),
    started INTEGER NOT NULL,  -- Unix time in milliseconds
    result TEXT NOT NULL
);
CREATE INDEX by_key_after ON writes (key_after) WHERE key_after IS NOT NULL;
CREATE INDEX unknown_by_call ON writes (call) WHERE state = 'unknown';
CREATE INDEX by_start ON writes (started);
