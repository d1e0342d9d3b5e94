-- What the crawler writes.
CREATE TABLE t_reviews (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  shop VARCHAR(255) COLLATE utf8mb4_0900_bin,
  review_id VARCHAR(64) COLLATE utf8mb4_0900_bin,
  stars VARCHAR(16),
  body TEXT,
  status TINYINT NOT NULL DEFAULT 0,
  KEY (status),
  KEY (review_id)
) CHARSET utf8mb4;

CREATE TABLE shops (
  id INT AUTO_INCREMENT PRIMARY KEY,
  name VARCHAR(255) COLLATE utf8mb4_0900_bin NOT NULL UNIQUE
) CHARSET utf8mb4;

CREATE TABLE reviews (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  shop_id INT NOT NULL,
  review_id VARCHAR(64) COLLATE utf8mb4_0900_bin NOT NULL,
  stars TINYINT,
  body VARCHAR(2000),
  UNIQUE (shop_id, review_id),
  FOREIGN KEY (shop_id) REFERENCES shops (id)
) CHARSET utf8mb4;
