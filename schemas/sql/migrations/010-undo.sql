-- Replays and repairs that wrote in place.
CREATE TABLE IF NOT EXISTS landfall_runs (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  command VARCHAR(255) NOT NULL,
  started_at DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
  finished_at DATETIME(3), -- NULL while it runs, and if it was cut short
  undone_at DATETIME(3) -- when its undo began
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- What they replaced. One entry holds one statement's rows, and is deleted when it has been taken back.
CREATE TABLE IF NOT EXISTS landfall_undo (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  run_id BIGINT UNSIGNED NOT NULL,
  action ENUM ('inserted', 'changed', 'deleted') NOT NULL,
  row_count INT NOT NULL,
  content LONGTEXT NOT NULL, -- JSON
  KEY by_run (run_id, id, action, row_count)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
