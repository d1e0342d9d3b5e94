-- Which of a job's values came from its detail page, so that a later listing replaces only the others.
CREATE TABLE IF NOT EXISTS job_detail_sources (
  id INT AUTO_INCREMENT PRIMARY KEY,
  url VARCHAR(768) NOT NULL UNIQUE,
  education BOOLEAN,
  original_salary BOOLEAN,
  enriched_before BOOLEAN -- by another program, which left no such record
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
