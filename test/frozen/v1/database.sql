-- A database as version 0.1.0 left it, with an unpublished outbox entry and an unfinished snapshot.
-- NAME stands for its name and prefix.
SET foreign_key_checks = 0;

CREATE TABLE `category_rankings` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `mall_category_id` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `mall_category_name` varchar(512) DEFAULT NULL,
  `mall_id` int NOT NULL,
  `unique_key` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `crawl_created_at` timestamp NULL DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `unique_key` (`unique_key`),
  KEY `mall_category_id` (`mall_category_id`),
  KEY `crawl_created_at` (`crawl_created_at`)
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO category_rankings (`id`, `mall_category_id`, `mall_category_name`, `mall_id`, `unique_key`, `crawl_created_at`) VALUES (1, 'C3', 'Category 3', 1, 'lf1|1|C3', '2026-08-31 10:00:00');
INSERT INTO category_rankings (`id`, `mall_category_id`, `mall_category_name`, `mall_id`, `unique_key`, `crawl_created_at`) VALUES (2, 'C1', 'Category 1', 1, 'lf1|1|C1', '2026-08-31 10:00:00');
INSERT INTO category_rankings (`id`, `mall_category_id`, `mall_category_name`, `mall_id`, `unique_key`, `crawl_created_at`) VALUES (3, 'バッグ', 'Category 2', 1, 'lf1|1|バッグ', NULL);

CREATE TABLE `companies` (
  `id` int NOT NULL AUTO_INCREMENT,
  `company_crawler_name` varchar(512) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `company_url` text,
  `company_info2` text,
  PRIMARY KEY (`id`),
  UNIQUE KEY `company_crawler_name` (`company_crawler_name`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO companies (`id`, `company_crawler_name`, `company_url`, `company_info2`) VALUES (1, 'Company 1', NULL, NULL);

CREATE TABLE `company_profiles` (
  `id` int NOT NULL AUTO_INCREMENT,
  `company_id` bigint NOT NULL,
  `company_name` varchar(512) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `source` varchar(32) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `verdict` varchar(16) NOT NULL,
  `score` double DEFAULT NULL,
  `candidate_name` text,
  `candidate_url` text,
  `doubt` text,
  `searched_at` datetime DEFAULT NULL,
  `website` text,
  `linkedin_url` text,
  `industry` text,
  `employees` text,
  `founded` text,
  `headquarters` text,
  `description` text,
  `matched_at` datetime DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `company_name` (`company_name`,`source`),
  KEY `company_id` (`company_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `descriptions` (
  `id` int NOT NULL AUTO_INCREMENT,
  `job_id` bigint NOT NULL,
  `url` varchar(768) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `description` mediumtext,
  `salary_text` text,
  `scraped_at` datetime DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `url` (`url`),
  KEY `job_id` (`job_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `job_detail_sources` (
  `id` int NOT NULL AUTO_INCREMENT,
  `url` varchar(768) COLLATE utf8mb4_0900_bin NOT NULL,
  `education` tinyint(1) DEFAULT NULL,
  `original_salary` tinyint(1) DEFAULT NULL,
  `enriched_before` tinyint(1) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `url` (`url`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;

CREATE TABLE `jobs` (
  `id` int NOT NULL AUTO_INCREMENT,
  `url` varchar(768) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `url_hash` char(64) GENERATED ALWAYS AS (sha2(`url`,256)) STORED,
  `position` text,
  `order_number` varchar(255) DEFAULT NULL,
  `portal` varchar(255) DEFAULT NULL,
  `employment_relationship` text,
  `contract_type` text,
  `detailed_location` text,
  `education` text,
  `original_salary` text,
  `start_timeline` text,
  `occupational_group` text,
  `publication_date` date DEFAULT NULL,
  `created_at` datetime DEFAULT NULL,
  `updated_at` datetime DEFAULT NULL,
  `company_id` int DEFAULT NULL,
  `location_id` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `url` (`url`),
  KEY `url_hash` (`url_hash`),
  KEY `company_id` (`company_id`),
  KEY `location_id` (`location_id`),
  CONSTRAINT `jobs_ibfk_1` FOREIGN KEY (`company_id`) REFERENCES `companies` (`id`),
  CONSTRAINT `jobs_ibfk_2` FOREIGN KEY (`location_id`) REFERENCES `locations` (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO jobs (`id`, `url`, `position`, `order_number`, `portal`, `employment_relationship`, `contract_type`, `detailed_location`, `education`, `original_salary`, `start_timeline`, `occupational_group`, `publication_date`, `created_at`, `updated_at`, `company_id`, `location_id`) VALUES (1, 'https://jobs.example.at/1', 'Job 1', NULL, 'example', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-25 21:06:53', '2026-12-25 21:06:53', 1, NULL);

CREATE TABLE `landfall_checkpoint` (
  `prefix` varchar(100) COLLATE utf8mb4_0900_bin NOT NULL,
  `server_uuid` char(36) COLLATE utf8mb4_0900_bin NOT NULL,
  `file` varchar(512) COLLATE utf8mb4_0900_bin NOT NULL,
  `position` bigint unsigned NOT NULL,
  `file_started_at` bigint unsigned DEFAULT NULL,
  `gtid_set` mediumtext COLLATE utf8mb4_0900_bin,
  `highest_ids` mediumtext COLLATE utf8mb4_0900_bin NOT NULL,
  `topic_lengths` mediumtext COLLATE utf8mb4_0900_bin,
  `read_at` datetime(6) NOT NULL,
  `updated_at` datetime(6) NOT NULL,
  PRIMARY KEY (`prefix`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
INSERT INTO landfall_checkpoint (`prefix`, `server_uuid`, `file`, `position`, `file_started_at`, `gtid_set`, `highest_ids`, `topic_lengths`, `read_at`, `updated_at`) VALUES ('NAME', '72b0401f-009b-11f2-87ba-02fc00000001', 'binlog.000002', 181197845, 1798232234000, '72b0401f-009b-11f2-87ba-02fc00000001:1-47584', '{\"NAME.NAME.scrape_cache\":2,\"NAME.NAME.t_category_rankings\":3,\"NAME.NAME.t_company_info\":null,\"NAME.NAME.t_job_details\":null,\"NAME.NAME.t_listing_status\":null,\"NAME.NAME.t_sq_rankings\":2}', '{\"NAME.NAME.scrape_cache\":2,\"NAME.NAME.t_category_rankings\":3,\"NAME.NAME.t_company_info\":0,\"NAME.NAME.t_job_details\":0,\"NAME.NAME.t_listing_status\":0,\"NAME.NAME.t_sq_rankings\":2}', '2026-12-25 21:06:55.484000', '2026-12-25 21:06:55.644538');

CREATE TABLE `landfall_job_salaries` (
  `job_id` bigint NOT NULL,
  `annual_gross_min` int NOT NULL,
  `annual_gross_max` int NOT NULL,
  PRIMARY KEY (`job_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;

CREATE TABLE `landfall_listings` (
  `url_hash` binary(32) NOT NULL,
  `url` text COLLATE utf8mb4_0900_bin NOT NULL,
  `portal` varchar(255) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `known_since` datetime(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
  `seen_at` datetime(6) DEFAULT NULL,
  `removed` tinyint(1) NOT NULL DEFAULT '0',
  PRIMARY KEY (`url_hash`),
  KEY `portal` (`portal`,`removed`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;

CREATE TABLE `landfall_migrations` (
  `version` int NOT NULL,
  `applied_at` datetime NOT NULL DEFAULT CURRENT_TIMESTAMP,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO landfall_migrations (`version`, `applied_at`) VALUES (1, '2026-12-25 21:06:52');
INSERT INTO landfall_migrations (`version`, `applied_at`) VALUES (2, '2026-12-25 21:06:52');

CREATE TABLE `landfall_outbox` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `content` longtext COLLATE utf8mb4_0900_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
INSERT INTO landfall_outbox (`id`, `content`) VALUES (1, '{\"database\":\"NAME\",\"table\":\"t_sq_rankings\",\"rows\":[{\"id\":3,\"image\":null,\"point\":null,\"price\":null,\"title\":\"Product 3\",\"keyword\":\"keyword 3\",\"mall_id\":1,\"ranking\":4,\"sponsor\":0,\"shop_url\":null,\"shop_name\":null,\"product_id\":\"P3\",\"product_url\":null,\"crawl_created_at\":\"2026-08-31 10:00:00\",\"status\":1}]}');

CREATE TABLE `landfall_problems` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `pipeline` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `kind` enum('warning','parked','discarded','resolved') COLLATE utf8mb4_0900_bin NOT NULL,
  `row_id` decimal(20,0) DEFAULT NULL,
  `content_hash` char(32) CHARACTER SET ascii COLLATE ascii_general_ci NOT NULL,
  `field` varchar(191) COLLATE utf8mb4_0900_bin NOT NULL,
  `cause` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `message` text COLLATE utf8mb4_0900_bin NOT NULL,
  `gone` tinyint(1) NOT NULL,
  `row_copy` longtext COLLATE utf8mb4_0900_bin,
  `topic` varchar(249) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `topic_partition` int DEFAULT NULL,
  `topic_offset` bigint DEFAULT NULL,
  `signature` char(32) CHARACTER SET ascii COLLATE ascii_general_ci NOT NULL,
  `created_at` datetime(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
  PRIMARY KEY (`id`),
  UNIQUE KEY `signature` (`signature`),
  KEY `by_row` (`pipeline`,`row_id`),
  KEY `by_kind` (`pipeline`,`kind`)
) ENGINE=InnoDB AUTO_INCREMENT=5 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
INSERT INTO landfall_problems (`id`, `pipeline`, `kind`, `row_id`, `content_hash`, `field`, `cause`, `message`, `gone`, `row_copy`, `topic`, `topic_partition`, `topic_offset`, `signature`, `created_at`) VALUES (1, 'search-rankings', 'parked', '2', '884ca2e671a914bd35913252cadf93ac', 'product_id', 'missing', 'The row has no product_id. Set one.', 0, '{\"id\":2,\"image\":null,\"point\":null,\"price\":null,\"title\":\"Product 2\",\"keyword\":\"keyword 2\",\"mall_id\":1,\"ranking\":3,\"sponsor\":0,\"shop_url\":null,\"shop_name\":null,\"product_id\":null,\"product_url\":null,\"crawl_created_at\":\"2026-08-31 10:00:00\",\"status\":0}', 'NAME.NAME.t_sq_rankings', 0, 0, '97147aca9fba4d98da45cd0f6bad4a31', '2026-12-25 21:06:53.691');
INSERT INTO landfall_problems (`id`, `pipeline`, `kind`, `row_id`, `content_hash`, `field`, `cause`, `message`, `gone`, `row_copy`, `topic`, `topic_partition`, `topic_offset`, `signature`, `created_at`) VALUES (2, 'category-rankings', 'warning', '2', '528459a1d5af107ae99a2abef44a08e1', 'crawl_created_at', 'no-time', 'The row has no crawl time, so it replaces other such rows of its product and rank.', 0, NULL, 'NAME.NAME.t_category_rankings', 0, 1, 'c34e58bed950648b972e2fb470ba8ab2', '2026-12-25 21:06:53.701');
INSERT INTO landfall_problems (`id`, `pipeline`, `kind`, `row_id`, `content_hash`, `field`, `cause`, `message`, `gone`, `row_copy`, `topic`, `topic_partition`, `topic_offset`, `signature`, `created_at`) VALUES (3, 'jobs', 'warning', '1', 'def54b16d09c14272842974ad609a864', 'jobs.location_id', 'unknown-postcode', '\"9999\" is not in locations. Add it with `landfall import locations`, then run `landfall replay`.', 0, NULL, 'NAME.NAME.scrape_cache', 1, 0, '74de8018f88387211f3699a3e296eb8b', '2026-12-25 21:06:53.707');
INSERT INTO landfall_problems (`id`, `pipeline`, `kind`, `row_id`, `content_hash`, `field`, `cause`, `message`, `gone`, `row_copy`, `topic`, `topic_partition`, `topic_offset`, `signature`, `created_at`) VALUES (4, 'jobs', 'parked', '2', '8789704adb7c9465f9351392a461f3f8', 'data_payload', 'not-an-object', 'The payload is \"[1]\". Store a JSON object.', 0, '{\"id\":2,\"url\":\"https://jobs.example.at/2\",\"url_hash\":\"f9f0c400c81d7862970a8b10904b97f3196f5a361494744fb6ae6e880312d1a3\",\"data_payload\":\"[1]\",\"scraped_at\":\"2026-08-31 10:00:00\",\"fk_job_id\":null}', 'NAME.NAME.scrape_cache', 1, 1, 'd9a042cd1be2407f7a8877a374aea553', '2026-12-25 21:06:53.707');

CREATE TABLE `landfall_salary_benchmarks` (
  `id` int NOT NULL,
  `occupational_group` text COLLATE utf8mb4_0900_bin,
  `state` text COLLATE utf8mb4_0900_bin,
  `jobs` int NOT NULL,
  `salaries` int NOT NULL,
  `q1` int DEFAULT NULL,
  `median` int DEFAULT NULL,
  `q3` int DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;

CREATE TABLE `landfall_snapshots` (
  `table_schema` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `table_name` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `reason` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `after_id` decimal(20,0) DEFAULT NULL,
  `last_id` decimal(20,0) DEFAULT NULL,
  `published` bigint unsigned NOT NULL DEFAULT '0',
  `revision` bigint unsigned NOT NULL DEFAULT '0',
  `requested_at` datetime(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
  PRIMARY KEY (`table_schema`,`table_name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
INSERT INTO landfall_snapshots (`table_schema`, `table_name`, `reason`, `after_id`, `last_id`, `published`, `revision`, `requested_at`) VALUES ('NAME', 't_category_rankings', 'asked for', '1', NULL, 0, 0, '2026-12-25 21:06:55.713');

CREATE TABLE `landfall_stage_mutex` (
  `id` tinyint NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
INSERT INTO landfall_stage_mutex (`id`) VALUES (1);

CREATE TABLE `landfall_stage_runs` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `stage` varchar(32) COLLATE utf8mb4_0900_bin NOT NULL,
  `source` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `actor` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `status` varchar(16) COLLATE utf8mb4_0900_bin NOT NULL,
  `marks` json NOT NULL,
  `apify_run_id` varchar(64) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `max_items` bigint DEFAULT NULL,
  `cache_mark` bigint unsigned DEFAULT NULL,
  `items_read` bigint NOT NULL DEFAULT '0',
  `items_stored` bigint NOT NULL DEFAULT '0',
  `items_unreadable` bigint NOT NULL DEFAULT '0',
  `cached_streak` bigint NOT NULL DEFAULT '0',
  `stop_reason` varchar(16) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `cap_usd` double NOT NULL,
  `cost_usd` double DEFAULT NULL,
  `note` text COLLATE utf8mb4_0900_bin,
  `day` date NOT NULL,
  `created_at` datetime(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
  `finished_at` datetime(6) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `apify_run_id` (`apify_run_id`),
  KEY `stage` (`stage`,`status`,`items_read`,`finished_at`),
  KEY `source` (`source`,`status`,`created_at`),
  KEY `finished_at` (`finished_at`),
  KEY `day` (`day`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;

CREATE TABLE `landfall_stage_subjects` (
  `stage` varchar(32) COLLATE utf8mb4_0900_bin NOT NULL,
  `source` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `subject_hash` binary(32) NOT NULL,
  `subject` text COLLATE utf8mb4_0900_bin NOT NULL,
  `state` enum('asked','done','waiting','parked') COLLATE utf8mb4_0900_bin NOT NULL,
  `run_id` bigint unsigned NOT NULL,
  `tries` int NOT NULL DEFAULT '0',
  `misses` int NOT NULL DEFAULT '0',
  `changed_at` datetime(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3),
  `retry_at` datetime(3) DEFAULT NULL,
  PRIMARY KEY (`stage`,`source`,`subject_hash`),
  KEY `run_id` (`run_id`),
  KEY `stage` (`stage`,`state`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;

CREATE TABLE `landfall_stage_turns` (
  `stage` varchar(32) COLLATE utf8mb4_0900_bin NOT NULL,
  `taken_at` datetime(3) NOT NULL,
  PRIMARY KEY (`stage`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;

CREATE TABLE `landfall_sweeps` (
  `pipeline` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `synced` bigint unsigned NOT NULL,
  `parked` bigint unsigned NOT NULL,
  `duration_ms` int unsigned NOT NULL,
  `finished_at` datetime(3) NOT NULL,
  PRIMARY KEY (`pipeline`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
INSERT INTO landfall_sweeps (`pipeline`, `synced`, `parked`, `duration_ms`, `finished_at`) VALUES ('category-rankings', 0, 0, 0, '2026-12-25 21:06:55.696');
INSERT INTO landfall_sweeps (`pipeline`, `synced`, `parked`, `duration_ms`, `finished_at`) VALUES ('company-info', 0, 0, 0, '2026-12-25 21:06:55.687');
INSERT INTO landfall_sweeps (`pipeline`, `synced`, `parked`, `duration_ms`, `finished_at`) VALUES ('job-details', 0, 0, 0, '2026-12-25 21:06:55.680');
INSERT INTO landfall_sweeps (`pipeline`, `synced`, `parked`, `duration_ms`, `finished_at`) VALUES ('jobs', 0, 0, 4, '2026-12-25 21:06:55.671');
INSERT INTO landfall_sweeps (`pipeline`, `synced`, `parked`, `duration_ms`, `finished_at`) VALUES ('listing-status', 0, 0, 0, '2026-12-25 21:06:55.692');
INSERT INTO landfall_sweeps (`pipeline`, `synced`, `parked`, `duration_ms`, `finished_at`) VALUES ('search-rankings', 1, 0, 10, '2026-12-25 21:06:55.710');

CREATE TABLE `landfall_tallies` (
  `pipeline` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `path` varchar(16) COLLATE utf8mb4_0900_bin NOT NULL,
  `slot` tinyint unsigned NOT NULL,
  `synced` bigint unsigned NOT NULL,
  `parked` bigint unsigned NOT NULL,
  `warnings` bigint unsigned NOT NULL,
  `last_delay_ms` double DEFAULT NULL,
  `updated_at` datetime(6) NOT NULL,
  PRIMARY KEY (`pipeline`,`path`,`slot`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
INSERT INTO landfall_tallies (`pipeline`, `path`, `slot`, `synced`, `parked`, `warnings`, `last_delay_ms`, `updated_at`) VALUES ('category-rankings', 'stream', 57, 2, 0, 1, 217.93798828125, '2026-12-25 21:06:53.703511');
INSERT INTO landfall_tallies (`pipeline`, `path`, `slot`, `synced`, `parked`, `warnings`, `last_delay_ms`, `updated_at`) VALUES ('category-rankings', 'stream', 61, 1, 0, 0, 217.93798828125, '2026-12-25 21:06:53.703117');
INSERT INTO landfall_tallies (`pipeline`, `path`, `slot`, `synced`, `parked`, `warnings`, `last_delay_ms`, `updated_at`) VALUES ('jobs', 'stream', 60, 1, 1, 1, 232.81298828125, '2026-12-25 21:06:53.708760');
INSERT INTO landfall_tallies (`pipeline`, `path`, `slot`, `synced`, `parked`, `warnings`, `last_delay_ms`, `updated_at`) VALUES ('search-rankings', 'reconciler', 60, 1, 0, 0, NULL, '2026-12-25 21:06:55.707732');
INSERT INTO landfall_tallies (`pipeline`, `path`, `slot`, `synced`, `parked`, `warnings`, `last_delay_ms`, `updated_at`) VALUES ('search-rankings', 'stream', 62, 0, 1, 0, NULL, '2026-12-25 21:06:53.693589');
INSERT INTO landfall_tallies (`pipeline`, `path`, `slot`, `synced`, `parked`, `warnings`, `last_delay_ms`, `updated_at`) VALUES ('search-rankings', 'stream', 63, 1, 0, 0, 212.1220703125, '2026-12-25 21:06:53.702553');

CREATE TABLE `listing_status` (
  `id` int NOT NULL AUTO_INCREMENT,
  `url` varchar(768) COLLATE utf8mb4_0900_bin NOT NULL,
  `url_hash` char(64) CHARACTER SET ascii COLLATE ascii_general_ci GENERATED ALWAYS AS (sha2(`url`,256)) STORED,
  `removed_at` datetime DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `url` (`url`),
  KEY `url_hash` (`url_hash`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;

CREATE TABLE `locations` (
  `id` int NOT NULL AUTO_INCREMENT,
  `zipcode` varchar(45) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `location` varchar(255) DEFAULT NULL,
  `city` varchar(255) DEFAULT NULL,
  `municipality` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `zipcode` (`zipcode`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

CREATE TABLE `product_category_rankings` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `category_ranking_id` bigint unsigned NOT NULL,
  `ranking` int NOT NULL DEFAULT '0',
  `mall_product_id` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `product_name` text NOT NULL,
  `price` double NOT NULL DEFAULT '0',
  `shop_name` varchar(512) NOT NULL,
  `image` text NOT NULL,
  `product_url` text NOT NULL,
  `shop_url` text NOT NULL,
  `mall_id` int NOT NULL,
  `unique_key` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `crawl_created_at` timestamp NULL DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `unique_key` (`unique_key`),
  KEY `ranking` (`ranking`),
  KEY `mall_product_id` (`mall_product_id`),
  KEY `mall_id` (`mall_id`),
  KEY `crawl_created_at` (`crawl_created_at`),
  KEY `category_ranking_id` (`category_ranking_id`),
  CONSTRAINT `product_category_rankings_ibfk_1` FOREIGN KEY (`category_ranking_id`) REFERENCES `category_rankings` (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO product_category_rankings (`id`, `category_ranking_id`, `ranking`, `mall_product_id`, `product_name`, `price`, `shop_name`, `image`, `product_url`, `shop_url`, `mall_id`, `unique_key`, `crawl_created_at`) VALUES (1, 2, 2, 'P1', 'Product 1', 19.99, '', '', '', '', 1, 'lf1|20260831100000|1|C1|2|P1', '2026-08-31 10:00:00');
INSERT INTO product_category_rankings (`id`, `category_ranking_id`, `ranking`, `mall_product_id`, `product_name`, `price`, `shop_name`, `image`, `product_url`, `shop_url`, `mall_id`, `unique_key`, `crawl_created_at`) VALUES (2, 3, 0, 'a|b\\c', 'Product 2', 19.99, '', '', '', '', 1, 'lf1|\\N|1|バッグ|\\N|a\\|b\\\\c', NULL);
INSERT INTO product_category_rankings (`id`, `category_ranking_id`, `ranking`, `mall_product_id`, `product_name`, `price`, `shop_name`, `image`, `product_url`, `shop_url`, `mall_id`, `unique_key`, `crawl_created_at`) VALUES (3, 1, 4, 'ppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppp', 'Product 3', 19.99, '', '', '', '', 1, 'lf1|20260831100000|1|C3|4|pppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppp|\\H1ce35c88cbae73b050333b1431d0c47131b2fd3a635c3dd02482d34376d49009', '2026-08-31 10:00:00');

CREATE TABLE `product_search_query_rankings` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `search_query_ranking_id` bigint unsigned NOT NULL,
  `mall_product_id` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `product_name` text NOT NULL,
  `image` text NOT NULL,
  `product_url` text NOT NULL,
  `shop_url` text,
  `shop_name` varchar(512) DEFAULT NULL,
  `sponsor` tinyint NOT NULL DEFAULT '0',
  `point` float NOT NULL DEFAULT '0',
  `mall_id` int NOT NULL DEFAULT '0',
  `ranking` int NOT NULL DEFAULT '0',
  `unique_key` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `crawl_created_at` timestamp NULL DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `unique_key` (`unique_key`),
  KEY `mall_product_id` (`mall_product_id`),
  KEY `sponsor` (`sponsor`),
  KEY `mall_id` (`mall_id`),
  KEY `ranking` (`ranking`),
  KEY `crawl_created_at` (`crawl_created_at`),
  KEY `search_query_ranking_id` (`search_query_ranking_id`),
  CONSTRAINT `product_search_query_rankings_ibfk_1` FOREIGN KEY (`search_query_ranking_id`) REFERENCES `search_query_rankings` (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO product_search_query_rankings (`id`, `search_query_ranking_id`, `mall_product_id`, `product_name`, `image`, `product_url`, `shop_url`, `shop_name`, `sponsor`, `point`, `mall_id`, `ranking`, `unique_key`, `crawl_created_at`) VALUES (1, 1, 'P1', 'Product 1', '', '', NULL, NULL, 0, 0, 1, 2, 'lf1|20260831100000|1|keyword 1|2|P1|0', '2026-08-31 10:00:00');
INSERT INTO product_search_query_rankings (`id`, `search_query_ranking_id`, `mall_product_id`, `product_name`, `image`, `product_url`, `shop_url`, `shop_name`, `sponsor`, `point`, `mall_id`, `ranking`, `unique_key`, `crawl_created_at`) VALUES (2, 2, 'P3', 'Product 3', '', '', NULL, NULL, 0, 0, 1, 4, 'lf1|20260831100000|1|keyword 3|4|P3|0', '2026-08-31 10:00:00');

CREATE TABLE `scrape_cache` (
  `id` int NOT NULL AUTO_INCREMENT,
  `url` varchar(768) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `url_hash` char(64) GENERATED ALWAYS AS (sha2(`url`,256)) STORED,
  `data_payload` json DEFAULT NULL,
  `scraped_at` datetime DEFAULT NULL,
  `fk_job_id` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `url` (`url`),
  KEY `url_hash` (`url_hash`),
  KEY `fk_job_id` (`fk_job_id`),
  CONSTRAINT `scrape_cache_ibfk_1` FOREIGN KEY (`fk_job_id`) REFERENCES `jobs` (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO scrape_cache (`id`, `url`, `data_payload`, `scraped_at`, `fk_job_id`) VALUES (1, 'https://jobs.example.at/1', '{\"company\": \"Company 1\", \"url_location\": \"9999\", \"employment_type\": \"Job 1\"}', '2026-08-31 10:00:00', 1);
INSERT INTO scrape_cache (`id`, `url`, `data_payload`, `scraped_at`, `fk_job_id`) VALUES (2, 'https://jobs.example.at/2', '[1]', '2026-08-31 10:00:00', NULL);

CREATE TABLE `search_query_rankings` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `keyword` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `crawl_created_at` timestamp NULL DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `keyword` (`keyword`),
  KEY `crawl_created_at` (`crawl_created_at`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO search_query_rankings (`id`, `keyword`, `crawl_created_at`) VALUES (1, 'keyword 1', '2026-08-31 10:00:00');
INSERT INTO search_query_rankings (`id`, `keyword`, `crawl_created_at`) VALUES (2, 'keyword 3', '2026-08-31 10:00:00');

CREATE TABLE `t_category_rankings` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `product_id` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `mall_id` int DEFAULT NULL,
  `title` text,
  `price` float DEFAULT NULL,
  `image` text,
  `shop_url` text,
  `shop_name` varchar(512) DEFAULT NULL,
  `product_url` text,
  `category_id` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `category_name` varchar(512) DEFAULT NULL,
  `ranking` int DEFAULT NULL,
  `crawl_created_at` timestamp NULL DEFAULT NULL,
  `status` tinyint NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`),
  KEY `product_id` (`product_id`),
  KEY `mall_id` (`mall_id`),
  KEY `category_id` (`category_id`),
  KEY `crawl_created_at` (`crawl_created_at`),
  KEY `status` (`status`)
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO t_category_rankings (`id`, `product_id`, `mall_id`, `title`, `price`, `image`, `shop_url`, `shop_name`, `product_url`, `category_id`, `category_name`, `ranking`, `crawl_created_at`, `status`) VALUES (1, 'P1', 1, 'Product 1', 19.99, NULL, NULL, NULL, NULL, 'C1', 'Category 1', 2, '2026-08-31 10:00:00', 1);
INSERT INTO t_category_rankings (`id`, `product_id`, `mall_id`, `title`, `price`, `image`, `shop_url`, `shop_name`, `product_url`, `category_id`, `category_name`, `ranking`, `crawl_created_at`, `status`) VALUES (2, 'a|b\\c', 1, 'Product 2', 19.99, NULL, NULL, NULL, NULL, 'バッグ', 'Category 2', NULL, NULL, 1);
INSERT INTO t_category_rankings (`id`, `product_id`, `mall_id`, `title`, `price`, `image`, `shop_url`, `shop_name`, `product_url`, `category_id`, `category_name`, `ranking`, `crawl_created_at`, `status`) VALUES (3, 'ppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppppp', 1, 'Product 3', 19.99, NULL, NULL, NULL, NULL, 'C3', 'Category 3', 4, '2026-08-31 10:00:00', 1);

CREATE TABLE `t_company_info` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `company_name` text COLLATE utf8mb4_0900_bin,
  `source` varchar(32) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `data_payload` json DEFAULT NULL,
  `scraped_at` datetime DEFAULT NULL,
  `status` tinyint NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`),
  KEY `company_name` (`company_name`(191)),
  KEY `status` (`status`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;

CREATE TABLE `t_job_details` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `url` text COLLATE utf8mb4_0900_bin,
  `data_payload` json DEFAULT NULL,
  `scraped_at` datetime DEFAULT NULL,
  `status` tinyint NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`),
  KEY `url` (`url`(191)),
  KEY `status` (`status`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;

CREATE TABLE `t_listing_status` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `url` text COLLATE utf8mb4_0900_bin,
  `removed_at` datetime DEFAULT NULL,
  `status` tinyint NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`),
  KEY `url` (`url`(191)),
  KEY `status` (`status`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;

CREATE TABLE `t_sq_rankings` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `image` text,
  `point` int DEFAULT NULL,
  `price` float DEFAULT NULL,
  `title` text,
  `keyword` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `mall_id` int DEFAULT NULL,
  `ranking` int DEFAULT NULL,
  `sponsor` tinyint DEFAULT NULL,
  `shop_url` text,
  `shop_name` varchar(512) DEFAULT NULL,
  `product_id` varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `product_url` text,
  `crawl_created_at` timestamp NULL DEFAULT NULL,
  `status` tinyint NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`),
  KEY `keyword` (`keyword`),
  KEY `mall_id` (`mall_id`),
  KEY `product_id` (`product_id`),
  KEY `crawl_created_at` (`crawl_created_at`),
  KEY `status` (`status`)
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO t_sq_rankings (`id`, `image`, `point`, `price`, `title`, `keyword`, `mall_id`, `ranking`, `sponsor`, `shop_url`, `shop_name`, `product_id`, `product_url`, `crawl_created_at`, `status`) VALUES (1, NULL, NULL, NULL, 'Product 1', 'keyword 1', 1, 2, 0, NULL, NULL, 'P1', NULL, '2026-08-31 10:00:00', 1);
INSERT INTO t_sq_rankings (`id`, `image`, `point`, `price`, `title`, `keyword`, `mall_id`, `ranking`, `sponsor`, `shop_url`, `shop_name`, `product_id`, `product_url`, `crawl_created_at`, `status`) VALUES (2, NULL, NULL, NULL, 'Product 2', 'keyword 2', 1, 3, 0, NULL, NULL, NULL, NULL, '2026-08-31 10:00:00', 0);
