-- What the crawler writes.
CREATE TABLE t_orders (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  ref VARCHAR(64) COLLATE utf8mb4_0900_bin,
  payload JSON,
  status TINYINT NOT NULL DEFAULT 0,
  KEY (status),
  KEY (ref)
) CHARSET utf8mb4;

-- Landfall only reads this one.
CREATE TABLE countries (
  id INT AUTO_INCREMENT PRIMARY KEY,
  code CHAR(2) NOT NULL UNIQUE
) CHARSET utf8mb4;

INSERT INTO countries (code) VALUES ('AT'), ('DE'), ('JP');

CREATE TABLE shops (
  id INT AUTO_INCREMENT PRIMARY KEY,
  name VARCHAR(255) COLLATE utf8mb4_0900_bin NOT NULL UNIQUE,
  website VARCHAR(255)
) CHARSET utf8mb4;

CREATE TABLE orders (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  ref VARCHAR(64) COLLATE utf8mb4_0900_bin NOT NULL UNIQUE,
  shop_id INT,
  country_id INT,
  placed_at DATETIME,
  note VARCHAR(1000),
  FOREIGN KEY (shop_id) REFERENCES shops (id),
  FOREIGN KEY (country_id) REFERENCES countries (id)
) CHARSET utf8mb4;

CREATE TABLE order_lines (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  order_id BIGINT UNSIGNED NOT NULL,
  sku VARCHAR(64) COLLATE utf8mb4_0900_bin NOT NULL,
  quantity INT NOT NULL,
  price DECIMAL(10, 2),
  UNIQUE (order_id, sku),
  FOREIGN KEY (order_id) REFERENCES orders (id)
) CHARSET utf8mb4;
