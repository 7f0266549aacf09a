-- The change of sqlite-4.sql, which explains the columns.
ALTER TABLE writes
    ADD COLUMN run TEXT NOT NULL DEFAULT '',
    ADD COLUMN again TEXT NOT NULL DEFAULT '',
    ADD COLUMN user_name TEXT NOT NULL DEFAULT '',
    ADD COLUMN machine TEXT NOT NULL DEFAULT '',
    ADD COLUMN session TEXT NOT NULL DEFAULT '';
CREATE INDEX by_run ON writes (run) WHERE run != '';

CREATE TABLE requests (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key TEXT NOT NULL,
    follows BIGINT NOT NULL,
    host TEXT NOT NULL,
    resource TEXT NOT NULL,
    undone_at TEXT NOT NULL CHECK (undone_at IN ('', 'host', 'resource')),
    run TEXT NOT NULL,
    summary TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('unknown', 'done', 'failed')),
    started BIGINT NOT NULL,
    reply TEXT NOT NULL
);
CREATE UNIQUE INDEX requests_by_key ON requests (key, follows) WHERE state != 'failed';
CREATE INDEX requests_by_host ON requests (host, id);
CREATE INDEX requests_by_resource ON requests (resource, id);
CREATE INDEX requests_by_run ON requests (run);

CREATE TABLE launches (
    id TEXT PRIMARY KEY,
    tool TEXT NOT NULL,
    started BIGINT NOT NULL
);
CREATE INDEX launches_by_tool ON launches (tool, started);

UPDATE format SET version = 3;
