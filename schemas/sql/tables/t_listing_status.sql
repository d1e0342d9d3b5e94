CREATE TABLE IF NOT EXISTS t_listing_status (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  url TEXT,
  removed_at DATETIME, -- NULL: the listing is back
  status TINYINT NOT NULL DEFAULT 0,
  KEY (url(191)),
  KEY (status)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
