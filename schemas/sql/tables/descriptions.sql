-- One row a job. There is no foreign key, which would put a constraint on a jobs table that is not ours.
CREATE TABLE IF NOT EXISTS descriptions (
  id INT AUTO_INCREMENT PRIMARY KEY,
  job_id BIGINT NOT NULL,
  url VARCHAR(768) COLLATE utf8mb4_0900_bin NOT NULL UNIQUE,
  description MEDIUMTEXT,
  salary_text TEXT, -- whole, where jobs.original_salary is too narrow for it
  scraped_at DATETIME,
  KEY (job_id)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci;
