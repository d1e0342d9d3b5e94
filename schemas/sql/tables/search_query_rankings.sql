CREATE TABLE IF NOT EXISTS search_query_rankings (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  keyword VARCHAR(255) COLLATE utf8mb4_0900_bin NOT NULL UNIQUE,
  crawl_created_at TIMESTAMP NULL,
  KEY (crawl_created_at)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci;
