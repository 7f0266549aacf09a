-- A ledger as wardsh 770946b stored it, in the workspace /mnt. tests/upgrade.rs has the calls.
CREATE SCHEMA wardsh;
CREATE TABLE wardsh.approvals (
    key text NOT NULL,
    id text NOT NULL,
    command text NOT NULL,
    preview text NOT NULL,
    state text NOT NULL,
    requested bigint NOT NULL,
    lasts bigint NOT NULL,
    expires bigint NOT NULL,
    CONSTRAINT approvals_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'approved'::text, 'denied'::text])))
);
CREATE TABLE wardsh.format (
    version bigint NOT NULL
);
CREATE TABLE wardsh.writes (
    key text NOT NULL COLLATE pg_catalog."C",
    call text NOT NULL,
    key_after text,
    command text NOT NULL,
    state text NOT NULL,
    started bigint NOT NULL,
    result text NOT NULL,
    runs_until bigint NOT NULL,
    CONSTRAINT writes_state_check CHECK ((state = ANY (ARRAY['unknown'::text, 'done'::text, 'failed'::text])))
);
INSERT INTO wardsh.approvals VALUES ('bdc2504a18fe4e44cb871757f6fc3288b061021a38854f3bd1769062619b9094', '6f5401ea09d8', 'guarded approved', '{"tool":"guarded","action":null,"argv":["/usr/bin/echo","approved"],"directory":"/mnt","stdin":null,"key":"bdc2504a18fe4e44cb871757f6fc3288b061021a38854f3bd1769062619b9094","variables":{},"namedFiles":[]}', 'approved', 1798600224592, 15778800000000, 17577400224632);
INSERT INTO wardsh.approvals VALUES ('f10df5bc669ceb65edc8d3e5efaa9ad8c7bb5efac7806dca1199935bf06e598e', '3d1e74467a6f', 'guarded denied', '{"tool":"guarded","action":null,"argv":["/usr/bin/echo","denied"],"directory":"/mnt","stdin":null,"key":"f10df5bc669ceb65edc8d3e5efaa9ad8c7bb5efac7806dca1199935bf06e598e","variables":{},"namedFiles":[]}', 'denied', 1798600224678, 15778800000000, 17577400224716);
INSERT INTO wardsh.approvals VALUES ('8c58e8c4cdacd995070554b2681e6aabdd2ea7f6106a81947aac5ff78a2c9028', '505d27500fdc', 'guarded pending', '{"tool":"guarded","action":null,"argv":["/usr/bin/echo","pending"],"directory":"/mnt","stdin":null,"key":"8c58e8c4cdacd995070554b2681e6aabdd2ea7f6106a81947aac5ff78a2c9028","variables":{},"namedFiles":[]}', 'pending', 1798600224762, 15778800000000, 17577400224762);
INSERT INTO wardsh.format VALUES (1);
INSERT INTO wardsh.writes VALUES ('15872f5f893859accf5d77e413d1f748f6444e944f091c7152a52b5949865bb7', 'fdad04aedeb52c6fa6623750132933ed01993d30c2c82a20ad3d8eda4a98a13f', NULL, 'post plain', 'done', 1798600224240, 'posted plain
', 0);
INSERT INTO wardsh.writes VALUES ('7ed0f74c52c5c243689674ef4be399f9d8821172fb90de9e022a6f04d48364e9', '1b57999ac1f686e397347948c6e0e70b2de0e131e4117c80ad0fcf0ff6ca8488', NULL, 'post piped', 'done', 1798600224299, 'posted piped
', 0);
INSERT INTO wardsh.writes VALUES ('100db879389209a861f42a0b5dfe075c04de36439275f734933ba9ace7b9fcec', '44fdfb0245a7e057aaf2be602d399f814d4a968147be90052323739dc3f1795c', NULL, 'post body /dev/fd/63', 'done', 1798600224357, 'posted body
', 0);
INSERT INTO wardsh.writes VALUES ('280f7e05065a6a469cae76b3edb125a6643b5cf2cd237c60596ddeb565a73cb6', '9acfc60ac4e807ddd2d9b7395f40c2fd9abe1e37891e4d62145889406982cbd4', NULL, 'post lost', 'unknown', 1798600224415, 'posted lost
', 0);
INSERT INTO wardsh.writes VALUES ('057b1f7a3af705f41739e6629198116a2aa1346f448d7598c165243868708e70', '83fcbda5d2ae1d208516ffd7973b9a39ec9e418fd239ebd29a7296b5bee76bc5', NULL, 'post lost-piped', 'unknown', 1798600224471, 'posted lost-piped
', 0);
INSERT INTO wardsh.writes VALUES ('1e6931fd85091a2fcc0d1f92002f5eacd60bfa9a3d6edfca94c830d8bedd22b8', 'd1416d1d2ad9487351b1283a2aa0a8cc5c5ca085b5cdc450a62417a41ed6bd36', NULL, 'post failed', 'failed', 1798600224530, 'posted failed
', 0);
ALTER TABLE ONLY wardsh.approvals
    ADD CONSTRAINT approvals_id_key UNIQUE (id);
ALTER TABLE ONLY wardsh.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (key);
ALTER TABLE ONLY wardsh.writes
    ADD CONSTRAINT writes_pkey PRIMARY KEY (key);
CREATE INDEX by_key_after ON wardsh.writes USING btree (key_after) WHERE (key_after IS NOT NULL);
CREATE INDEX by_start ON wardsh.writes USING btree (started);
CREATE INDEX unknown_by_call ON wardsh.writes USING btree (call) WHERE (state = 'unknown'::text);
