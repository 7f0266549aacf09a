-- The change of sqlite-3.sql, which explains the columns.
ALTER TABLE writes
    ADD COLUMN words TEXT NOT NULL DEFAULT '',
    ADD COLUMN reading BIGINT NOT NULL DEFAULT -2,
    ADD COLUMN key_any_context TEXT NOT NULL DEFAULT '';

CREATE INDEX by_words ON writes (words, reading) WHERE state != 'failed';
CREATE INDEX wordless_by_command ON writes (substr(command, 1, 200)) WHERE words = '';

UPDATE format SET version = 2;
