-- When its time limit ends; 0 once it is settled.
ALTER TABLE writes ADD COLUMN runs_until INTEGER NOT NULL DEFAULT 0;

CREATE TABLE approvals (
    key TEXT PRIMARY KEY,      -- of the write
    id TEXT NOT NULL UNIQUE,   -- random, so it names this one request and the preview in it
    command TEXT NOT NULL,
    preview TEXT NOT NULL,     -- JSON
    state TEXT NOT NULL CHECK (state IN ('pending', 'approved', 'denied')),
    requested INTEGER NOT NULL,
    lasts INTEGER NOT NULL,    -- milliseconds that the request holds, and then the decision
    expires INTEGER NOT NULL
);
