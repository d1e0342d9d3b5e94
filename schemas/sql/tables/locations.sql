CREATE TABLE IF NOT EXISTS locations (
  id INT AUTO_INCREMENT PRIMARY KEY,
  zipcode VARCHAR(45) COLLATE utf8mb4_0900_bin,
  location VARCHAR(255),
  city VARCHAR(255),
  municipality VARCHAR(255),
  KEY (zipcode)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci;
