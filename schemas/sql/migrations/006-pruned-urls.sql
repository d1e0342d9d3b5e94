-- The listings that `landfall prune` took out of scrape_cache, so that a scrape still knows them.
CREATE TABLE IF NOT EXISTS landfall_pruned_urls (
  url_hash BINARY(32) PRIMARY KEY,
  row_id DECIMAL(20, 0) NOT NULL,
  payload_hash BINARY(32) NOT NULL
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
