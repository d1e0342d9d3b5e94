CREATE TABLE IF NOT EXISTS t_company_info (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  company_name TEXT,
  source VARCHAR(32),
  data_payload JSON, -- { "candidates": [what the actor found] }
  scraped_at DATETIME,
  status TINYINT NOT NULL DEFAULT 0,
  KEY (company_name(191)),
  KEY (status)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
