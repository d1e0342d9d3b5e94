-- What `landfall forget` has been asked to keep out. A rule holds a hash of the values, and never the values.
CREATE TABLE IF NOT EXISTS landfall_forgotten (
  request CHAR(64) CHARSET ascii NOT NULL, -- the hash of the rule that the command was given
  hash CHAR(64) CHARSET ascii NOT NULL,
  pipeline VARCHAR(64) NOT NULL,
  fields TEXT NOT NULL, -- JSON: columns, or paths into them
  exact BOOLEAN NOT NULL, -- FALSE: letter case is ignored
  PRIMARY KEY (request, hash)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- One row. Batches read it under a shared lock, so a new rule waits for those that are under way.
CREATE TABLE IF NOT EXISTS landfall_forgetting (
  id TINYINT PRIMARY KEY,
  changed_at BIGINT NOT NULL, -- when the rules last changed, in microseconds; 0 if there have been none
  unfinished LONGTEXT NOT NULL -- JSON: by request, the ids of the clean rows that are still to be deleted
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

INSERT INTO landfall_forgetting VALUES (1, 0, '{}') ON DUPLICATE KEY UPDATE id = id;
