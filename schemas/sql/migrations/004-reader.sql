-- The part of the checkpoint that belongs to each published table. A row is written only when it changes.
-- It replaces highest_ids and topic_lengths in landfall_checkpoint, which the reader empties.
CREATE TABLE IF NOT EXISTS landfall_topics (
  prefix VARCHAR(100) NOT NULL,
  topic VARCHAR(249) CHARSET ascii COLLATE ascii_bin NOT NULL,
  highest_id DECIMAL(20, 0), -- the highest id published; NULL for a table with no rows or no integer id
  length BIGINT UNSIGNED, -- how many records the topic was given, which tells when it loses some
  PRIMARY KEY (prefix, topic)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- How far each snapshot in landfall_snapshots has come, whatever its table's key.
CREATE TABLE IF NOT EXISTS landfall_snapshot_progress (
  table_schema VARCHAR(64) NOT NULL,
  table_name VARCHAR(64) NOT NULL,
  pass MEDIUMTEXT, -- JSON: the key, the last row published, and the row at which to stop
  failure TEXT, -- why the last attempt failed
  PRIMARY KEY (table_schema, table_name)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
