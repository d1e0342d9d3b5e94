-- The last error of each part of each running instance, so that any process can report it.
CREATE TABLE IF NOT EXISTS landfall_part_errors (
  instance VARCHAR(100) NOT NULL,
  part VARCHAR(16) NOT NULL,
  pipeline VARCHAR(64) NOT NULL, -- empty for a part that serves all pipelines
  kind ENUM ('error', 'throttle') NOT NULL,
  message TEXT NOT NULL,
  first_at DATETIME(3) NOT NULL, -- of this series of failures
  last_at DATETIME(3) NOT NULL,
  PRIMARY KEY (instance, part, pipeline, kind)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- The latest batches that parked rows, each with its place among all the rows that the pipeline has handled.
CREATE TABLE IF NOT EXISTS landfall_parkings (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  pipeline VARCHAR(64) NOT NULL,
  total BIGINT UNSIGNED NOT NULL, -- rows synced or parked so far, with this batch
  handled INT UNSIGNED NOT NULL, -- rows that this batch synced or parked
  parked INT UNSIGNED NOT NULL,
  created_at DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
  KEY by_pipeline (pipeline)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- A row for each pipeline. Batches read it under a shared lock, so a pause waits for those that are under way.
CREATE TABLE IF NOT EXISTS landfall_pauses (
  pipeline VARCHAR(64) PRIMARY KEY,
  paused_at DATETIME(3), -- NULL while the pipeline runs
  reason VARCHAR(200)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- What the alert webhook was last told about each pipeline, so that only one instance tells it.
CREATE TABLE IF NOT EXISTS landfall_alerts (
  subject VARCHAR(191) PRIMARY KEY,
  version BIGINT UNSIGNED NOT NULL,
  content TEXT NOT NULL -- JSON
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
