CREATE TABLE IF NOT EXISTS company_profiles (
  id INT AUTO_INCREMENT PRIMARY KEY,
  company_id BIGINT NOT NULL,
  company_name VARCHAR(512) COLLATE utf8mb4_0900_bin NOT NULL,
  source VARCHAR(32) COLLATE utf8mb4_0900_bin NOT NULL,
  -- The latest search.
  verdict VARCHAR(16) NOT NULL, -- matched, doubtful or none
  score DOUBLE,
  candidate_name TEXT,
  candidate_url TEXT,
  doubt TEXT,
  searched_at DATETIME,
  -- Only ever from a match.
  website TEXT,
  linkedin_url TEXT,
  industry TEXT,
  employees TEXT,
  founded TEXT,
  headquarters TEXT,
  description TEXT,
  matched_at DATETIME,
  UNIQUE (company_name, source),
  KEY (company_id)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci;
