CREATE TABLE IF NOT EXISTS companies (
  id INT AUTO_INCREMENT PRIMARY KEY,
  company_crawler_name VARCHAR(512) COLLATE utf8mb4_0900_bin UNIQUE,
  company_url TEXT,
  company_info2 TEXT
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci;
