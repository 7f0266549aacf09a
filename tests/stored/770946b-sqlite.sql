-- A ledger as wardsh 770946b stored it, in the workspace /mnt. tests/upgrade.rs has the calls.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE writes (
    key TEXT PRIMARY KEY,
    call TEXT NOT NULL,     -- the key without the files' contents
    key_after TEXT,         -- the key once the write had changed those files; `call` if unknown
    command TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('unknown', 'done', 'failed')),
    started INTEGER NOT NULL,  -- Unix time in milliseconds
    result TEXT NOT NULL
, runs_until INTEGER NOT NULL DEFAULT 0);
INSERT INTO writes VALUES('15872f5f893859accf5d77e413d1f748f6444e944f091c7152a52b5949865bb7','fdad04aedeb52c6fa6623750132933ed01993d30c2c82a20ad3d8eda4a98a13f',NULL,'post plain','done',1798600223143,replace('posted plain\n','\n',char(10)),0);
INSERT INTO writes VALUES('7ed0f74c52c5c243689674ef4be399f9d8821172fb90de9e022a6f04d48364e9','1b57999ac1f686e397347948c6e0e70b2de0e131e4117c80ad0fcf0ff6ca8488',NULL,'post piped','done',1798600223175,replace('posted piped\n','\n',char(10)),0);
INSERT INTO writes VALUES('100db879389209a861f42a0b5dfe075c04de36439275f734933ba9ace7b9fcec','44fdfb0245a7e057aaf2be602d399f814d4a968147be90052323739dc3f1795c',NULL,'post body /dev/fd/63','done',1798600223206,replace('posted body\n','\n',char(10)),0);
INSERT INTO writes VALUES('280f7e05065a6a469cae76b3edb125a6643b5cf2cd237c60596ddeb565a73cb6','9acfc60ac4e807ddd2d9b7395f40c2fd9abe1e37891e4d62145889406982cbd4',NULL,'post lost','unknown',1798600223238,replace('posted lost\n','\n',char(10)),0);
INSERT INTO writes VALUES('057b1f7a3af705f41739e6629198116a2aa1346f448d7598c165243868708e70','83fcbda5d2ae1d208516ffd7973b9a39ec9e418fd239ebd29a7296b5bee76bc5',NULL,'post lost-piped','unknown',1798600223269,replace('posted lost-piped\n','\n',char(10)),0);
INSERT INTO writes VALUES('1e6931fd85091a2fcc0d1f92002f5eacd60bfa9a3d6edfca94c830d8bedd22b8','d1416d1d2ad9487351b1283a2aa0a8cc5c5ca085b5cdc450a62417a41ed6bd36',NULL,'post failed','failed',1798600223301,replace('posted failed\n','\n',char(10)),0);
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
INSERT INTO approvals VALUES('bdc2504a18fe4e44cb871757f6fc3288b061021a38854f3bd1769062619b9094','a555d0272916','guarded approved','{"tool":"guarded","action":null,"argv":["/usr/bin/echo","approved"],"directory":"/mnt","stdin":null,"key":"bdc2504a18fe4e44cb871757f6fc3288b061021a38854f3bd1769062619b9094","variables":{},"namedFiles":[]}','approved',1798600223336,15778800000000,17577400223350);
INSERT INTO approvals VALUES('f10df5bc669ceb65edc8d3e5efaa9ad8c7bb5efac7806dca1199935bf06e598e','254244cc8f7c','guarded denied','{"tool":"guarded","action":null,"argv":["/usr/bin/echo","denied"],"directory":"/mnt","stdin":null,"key":"f10df5bc669ceb65edc8d3e5efaa9ad8c7bb5efac7806dca1199935bf06e598e","variables":{},"namedFiles":[]}','denied',1798600223373,15778800000000,17577400223386);
INSERT INTO approvals VALUES('8c58e8c4cdacd995070554b2681e6aabdd2ea7f6106a81947aac5ff78a2c9028','72f6127f5383','guarded pending','{"tool":"guarded","action":null,"argv":["/usr/bin/echo","pending"],"directory":"/mnt","stdin":null,"key":"8c58e8c4cdacd995070554b2681e6aabdd2ea7f6106a81947aac5ff78a2c9028","variables":{},"namedFiles":[]}','pending',1798600223407,15778800000000,17577400223407);
CREATE INDEX by_key_after ON writes (key_after) WHERE key_after IS NOT NULL;
CREATE INDEX unknown_by_call ON writes (call) WHERE state = 'unknown';
CREATE INDEX by_start ON writes (started);
COMMIT;
PRAGMA user_version = 2;
