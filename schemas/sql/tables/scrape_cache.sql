CREATE TABLE IF NOT EXISTS scrape_cache (
  id INT AUTO_INCREMENT PRIMARY KEY,
  url VARCHAR(768) COLLATE utf8mb4_0900_bin UNIQUE,
  url_hash CHAR(64) AS (SHA2(url, 256)) STORED,
  data_payload JSON,
  scraped_at DATETIME,
  fk_job_id INT,
  KEY (url_hash),
  FOREIGN KEY (fk_job_id) REFERENCES jobs (id)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci;
