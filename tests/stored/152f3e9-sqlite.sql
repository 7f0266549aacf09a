-- A dump of a ledger that wardsh 0.1.0 wrote, in format 1. Never change it.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE writes (
        key TEXT PRIMARY KEY,
        call TEXT NOT NULL,     -- the key without the files' contents
        key_after TEXT,         -- the key once the write had changed those files; `call` if unknown
        command TEXT NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('unknown', 'done', 'failed')),
        started INTEGER NOT NULL,  -- Unix time in milliseconds
        result TEXT NOT NULL
    );
INSERT INTO "writes" VALUES('9363aba4123039d07815e6ac2456f6836a0a92c0a8a0fb79928979ef0d295b66','5e78eb8b111193f88606e44e51c1fdab70cf97e738d4aa5522dd70e18b5cad31',NULL,'note add ''--exit=0'' ''--text=première''','done',1798302503746,'{"added": "première"}
');
INSERT INTO "writes" VALUES('7489b3a9df11c69cff4162902abc814e803f4b31ca264b341aa27b1a47898e66','a2cadf5b06b09dd17b15bf00d76b8ec5b3f2c1ba8b181225eaa8cf69ebbf9355',NULL,'note add ''--exit=75'' ''--text=second''','unknown',1798302503866,'{"added": "second"}
');
INSERT INTO "writes" VALUES('e119cf2458d886be8d983b0a46446e8dbcaf2c29749dffb05436306b4e8eba8e','7a47d9c559daa9440b0c7b8d4b84514f6209c7683907d969c0b6701cff5346ea',NULL,'note add ''--exit=1'' ''--text=third''','failed',1798302503967,'{"added": "third"}
');
CREATE INDEX by_key_after ON writes (key_after) WHERE key_after IS NOT NULL;
CREATE INDEX unknown_by_call ON writes (call) WHERE state = 'unknown';
CREATE INDEX by_start ON writes (started);
COMMIT;
