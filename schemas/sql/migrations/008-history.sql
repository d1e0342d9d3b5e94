-- What the dashboard's charts show. A later bucket takes over the slot of an old one, so the table does not grow.
CREATE TABLE IF NOT EXISTS landfall_history (
  subject VARCHAR(64) NOT NULL, -- a pipeline, or 'reader'
  step_seconds SMALLINT UNSIGNED NOT NULL,
  slot SMALLINT UNSIGNED NOT NULL,
  at_ms BIGINT UNSIGNED NOT NULL, -- of its first reading, since 1970
  peak_lag DOUBLE,
  mean_rate DOUBLE,
  rate_seconds DOUBLE NOT NULL, -- the time that mean_rate covers
  peak_delay_ms DOUBLE,
  marks VARCHAR(500) NOT NULL, -- comma-separated verdicts, causes of incidents, and 'replay'
  PRIMARY KEY (subject, step_seconds, slot)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
