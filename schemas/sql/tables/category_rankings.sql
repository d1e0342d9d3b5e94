CREATE TABLE IF NOT EXISTS category_rankings (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  mall_category_id VARCHAR(255) COLLATE utf8mb4_0900_bin NOT NULL,
  mall_category_name VARCHAR(512),
  mall_id INT NOT NULL,
  unique_key VARCHAR(255) COLLATE utf8mb4_0900_bin NOT NULL UNIQUE,
  crawl_created_at TIMESTAMP NULL,
  KEY (mall_category_id),
  KEY (crawl_created_at)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci;
