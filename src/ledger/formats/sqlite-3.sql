-- A write's key is known only once its program has read its input, so records are also found by
-- `words`: the key of the call alone. It is empty in the records of earlier formats.
ALTER TABLE writes ADD COLUMN words TEXT NOT NULL DEFAULT '';
-- How many bytes of stdin the program read; -1 for all of it; -2 if that was not seen.
ALTER TABLE writes ADD COLUMN reading INTEGER NOT NULL DEFAULT -2;
-- The key without the branch and the contents of folders. Earlier formats have neither in `key`.
ALTER TABLE writes ADD COLUMN key_any_context TEXT NOT NULL DEFAULT '';

CREATE INDEX by_words ON writes (words, reading) WHERE state != 'failed';
CREATE INDEX wordless_by_command ON writes (substr(command, 1, 200)) WHERE words = '';
