-- When a staging table's ids started again, as after a TRUNCATE. Times are microseconds since 1970.
CREATE TABLE IF NOT EXISTS landfall_id_resets (
  table_schema VARCHAR(64) NOT NULL, -- both names are empty for what concerns every table
  table_name VARCHAR(64) NOT NULL,
  possible BOOLEAN NOT NULL, -- TRUE: there may have been a reset at any time before reset_at
  reset_at BIGINT NOT NULL,
  inferred_at BIGINT, -- NULL if the binlog showed it. Otherwise it lies between reset_at and this time.
  recorded_at DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
  PRIMARY KEY (table_schema, table_name, possible, reset_at)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- Nobody has watched for resets until now.
INSERT INTO landfall_id_resets (table_schema, table_name, possible, reset_at)
VALUES ('', '', TRUE, UNIX_TIMESTAMP(NOW(6)) * 1000000)
ON DUPLICATE KEY UPDATE possible = TRUE;

-- Which versions of staging rows the clean rows hold. One record covers a run of clean ids.
CREATE TABLE IF NOT EXISTS landfall_provenance (
  pipeline VARCHAR(64) NOT NULL,
  clean_table VARCHAR(130) NOT NULL, -- with its database only while `replay --into` runs
  first_id DECIMAL(20, 0) NOT NULL,
  inserted_at BIGINT NOT NULL, -- 0 in the one record that holds a row's latest update
  last_id DECIMAL(20, 0) NOT NULL,
  written_at BIGINT NOT NULL,
  versions MEDIUMTEXT NOT NULL, -- JSON
  PRIMARY KEY (pipeline, clean_table, first_id, inserted_at)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- How many rows each pipeline's transform has skipped. Sum over slot.
CREATE TABLE IF NOT EXISTS landfall_skips (
  pipeline VARCHAR(64) NOT NULL,
  slot TINYINT UNSIGNED NOT NULL,
  skipped BIGINT UNSIGNED NOT NULL,
  PRIMARY KEY (pipeline, slot)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
