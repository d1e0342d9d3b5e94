-- The events of a topic that refuses writes, until it takes them again. One entry holds a run of events.
CREATE TABLE IF NOT EXISTS landfall_held_events (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  topic VARCHAR(249) CHARSET ascii COLLATE ascii_bin NOT NULL,
  events INT UNSIGNED NOT NULL,
  bytes INT UNSIGNED NOT NULL, -- the length of content
  reason TEXT NOT NULL, -- that of a topic's oldest entry is kept current
  content LONGTEXT NOT NULL, -- JSON: each event's key, value in base64, schema name and read time
  held_at DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
  KEY by_topic (topic, id, events, bytes)
) ENGINE InnoDB CHARSET utf8mb4 COLLATE utf8mb4_0900_bin;
