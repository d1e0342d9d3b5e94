-- How many of a run's items held nothing but an actor's debugging fields. They count in its items_read.
CREATE TABLE IF NOT EXISTS landfall_stage_blanks (
  run_id BIGINT UNSIGNED PRIMARY KEY,
  items_blank BIGINT NOT NULL
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
