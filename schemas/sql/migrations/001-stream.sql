-- Parked rows and warnings. A batch writes them in its own transaction.
CREATE TABLE IF NOT EXISTS landfall_problems (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  pipeline VARCHAR(64) NOT NULL,
  kind ENUM ('warning', 'parked', 'discarded', 'resolved') NOT NULL,
  row_id DECIMAL(20, 0), -- NULL for what concerns no row: a gap, or a record that is no event
  content_hash CHAR(32) CHARSET ascii NOT NULL,
  field VARCHAR(191) NOT NULL,
  cause VARCHAR(64) NOT NULL,
  message TEXT NOT NULL,
  gone BOOLEAN NOT NULL, -- the row has left staging, and row_copy is what remains
  row_copy LONGTEXT,
  topic VARCHAR(249),
  topic_partition INT,
  topic_offset BIGINT,
  signature CHAR(32) CHARSET ascii NOT NULL UNIQUE,
  created_at DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
  KEY by_row (pipeline, row_id),
  KEY by_kind (pipeline, kind)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- Rows that were synced without an event, until Kafka has them. One entry holds one batch.
CREATE TABLE IF NOT EXISTS landfall_outbox (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  content LONGTEXT NOT NULL
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- Kafka has acknowledged everything before this position. The reader rewrites it every second.
CREATE TABLE IF NOT EXISTS landfall_checkpoint (
  prefix VARCHAR(100) PRIMARY KEY,
  server_uuid CHAR(36) NOT NULL,
  file VARCHAR(512) NOT NULL,
  position BIGINT UNSIGNED NOT NULL,
  file_started_at BIGINT UNSIGNED, -- tells a file from a namesake made after a reset
  gtid_set MEDIUMTEXT, -- NULL where GTIDs are off
  highest_ids MEDIUMTEXT NOT NULL, -- JSON: the highest id published, by topic
  topic_lengths MEDIUMTEXT, -- JSON: how many records each topic was given, which tells when one loses some
  read_at DATETIME(6) NOT NULL, -- the commit time of the last transaction read
  updated_at DATETIME(6) NOT NULL
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- Snapshots that are not finished.
CREATE TABLE IF NOT EXISTS landfall_snapshots (
  table_schema VARCHAR(64) NOT NULL,
  table_name VARCHAR(64) NOT NULL,
  reason VARCHAR(64) NOT NULL,
  after_id DECIMAL(20, 0), -- NULL: from the first row
  last_id DECIMAL(20, 0), -- NULL until the work begins
  published BIGINT UNSIGNED NOT NULL DEFAULT 0,
  revision BIGINT UNSIGNED NOT NULL DEFAULT 0, -- counts requests, so that progress never overwrites a new one
  requested_at DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
  PRIMARY KEY (table_schema, table_name)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- Running totals. Sum over slot.
CREATE TABLE IF NOT EXISTS landfall_tallies (
  pipeline VARCHAR(64) NOT NULL,
  path VARCHAR(16) NOT NULL,
  slot TINYINT UNSIGNED NOT NULL,
  synced BIGINT UNSIGNED NOT NULL,
  parked BIGINT UNSIGNED NOT NULL,
  warnings BIGINT UNSIGNED NOT NULL,
  last_delay_ms DOUBLE,
  updated_at DATETIME(6) NOT NULL,
  PRIMARY KEY (pipeline, path, slot)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- Each pipeline's last sweep.
CREATE TABLE IF NOT EXISTS landfall_sweeps (
  pipeline VARCHAR(64) PRIMARY KEY,
  synced BIGINT UNSIGNED NOT NULL,
  parked BIGINT UNSIGNED NOT NULL,
  duration_ms INT UNSIGNED NOT NULL,
  finished_at DATETIME(3) NOT NULL
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
