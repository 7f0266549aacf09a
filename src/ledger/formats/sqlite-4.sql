-- A random id for each run of a write. In earlier formats the start of the key stands for it.
ALTER TABLE writes ADD COLUMN run TEXT NOT NULL DEFAULT '';
-- The runs that this one repeats on purpose, with commas between them.
ALTER TABLE writes ADD COLUMN again TEXT NOT NULL DEFAULT '';
-- Who ran it last, on which machine and in which session.
ALTER TABLE writes ADD COLUMN user_name TEXT NOT NULL DEFAULT '';
ALTER TABLE writes ADD COLUMN machine TEXT NOT NULL DEFAULT '';
ALTER TABLE writes ADD COLUMN session TEXT NOT NULL DEFAULT '';
CREATE INDEX by_run ON writes (run) WHERE run != '';

-- A row for each time that a changing request was about to be sent, in that order.
CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,         -- a hash of the tool and the request
    follows INTEGER NOT NULL,  -- the id of the row before it with that key, or 0
    host TEXT NOT NULL,        -- a hash of the tool and the host
    resource TEXT NOT NULL,    -- a hash of the tool and the URL
    undone_at TEXT NOT NULL CHECK (undone_at IN ('', 'host', 'resource')),  -- by a later change there
    run TEXT NOT NULL,
    summary TEXT NOT NULL,     -- the method and the URL
    state TEXT NOT NULL CHECK (state IN ('unknown', 'done', 'failed')),
    started INTEGER NOT NULL,
    reply TEXT NOT NULL        -- JSON, or empty
);
CREATE UNIQUE INDEX requests_by_key ON requests (key, follows) WHERE state != 'failed';
CREATE INDEX requests_by_host ON requests (host, id);
CREATE INDEX requests_by_resource ON requests (resource, id);
CREATE INDEX requests_by_run ON requests (run);

-- The launches of the tools that have a budget, for as long as they count.
CREATE TABLE launches (
    id TEXT PRIMARY KEY,
    tool TEXT NOT NULL,
    started INTEGER NOT NULL
);
CREATE INDEX launches_by_tool ON launches (tool, started);
