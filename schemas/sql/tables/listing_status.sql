-- Listings that a full scrape once missed. Those that came back have no removed_at.
CREATE TABLE IF NOT EXISTS listing_status (
  id INT AUTO_INCREMENT PRIMARY KEY,
  url VARCHAR(768) NOT NULL UNIQUE,
  url_hash CHAR(64) CHARSET ascii AS (SHA2(url, 256)) STORED,
  removed_at DATETIME,
  KEY (url_hash)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
