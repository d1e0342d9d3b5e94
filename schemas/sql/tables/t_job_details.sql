CREATE TABLE IF NOT EXISTS t_job_details (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  url TEXT,
  data_payload JSON,
  scraped_at DATETIME,
  status TINYINT NOT NULL DEFAULT 0,
  KEY (url(191)),
  KEY (status)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
