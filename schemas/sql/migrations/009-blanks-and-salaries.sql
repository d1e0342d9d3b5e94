-- How many of a run's items held nothing but an actor's debugging fields. They count in its items_read.
CREATE TABLE IF NOT EXISTS landfall_stage_blanks (
  run_id BIGINT UNSIGNED PRIMARY KEY,
  items_blank BIGINT NOT NULL
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;

-- The whole salary text of each job whose original_salary is too narrow for it.
CREATE TABLE IF NOT EXISTS landfall_salary_texts (
  url_hash BINARY(32) PRIMARY KEY, -- the SHA-256 of jobs.url
  stored_text TEXT NOT NULL, -- the row counts only while the job holds this
  whole_text TEXT NOT NULL,
  staging_id BIGINT UNSIGNED NOT NULL, -- with version_at, the version of the listing that gave it
  version_at BIGINT NOT NULL
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
