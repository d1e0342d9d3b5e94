-- Rows of landfall_salary_texts and landfall_stage_blanks, with the rows that they belong to.
INSERT INTO jobs (url, original_salary) VALUES ('https://jobs.example/1', 'Das Mindestentgelt für die Stelle als Koch be');
INSERT INTO landfall_salary_texts VALUES (
  0xb8c05323eeb017dabeee08194c04ae33da47cca6fa4673166e23458cba842562,
  'Das Mindestentgelt für die Stelle als Koch be',
  'Das Mindestentgelt für die Stelle als Koch beträgt 2.450,00 EUR brutto pro Monat.',
  1, 1788170400000000
);
INSERT INTO landfall_stage_runs (id, stage, source, actor, status, marks, items_read, cap_usd, day)
VALUES (1, 'scrape-full', 'ams', 'owner/actor', 'running', '{}', 5, 2, '2026-08-31');
INSERT INTO landfall_stage_blanks VALUES (1, 2);
