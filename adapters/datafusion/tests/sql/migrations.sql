SET lock_timeout = '5s'
SET SESSION statement_timeout = 0
SET application_name = 'shop'
RESET search_path
ROLLBACK
CREATE SCHEMA IF NOT EXISTS public
CREATE UNLOGGED TABLE users (id INT GENERATED ALWAYS AS IDENTITY (START WITH 5) PRIMARY KEY, email TEXT COLLATE "C" UNIQUE, n INT DEFAULT 1 CHECK (n > 0), twice INT GENERATED ALWAYS AS (n * 2) STORED) WITH (fillfactor = 70)
INSERT INTO users (email) VALUES ('a'), ('b') RETURNING *
UPDATE ONLY users SET (email, n) = ROW('c', 3) WHERE id = 6 RETURNING *
SELECT u.id FROM ONLY users u JOIN ONLY users v ON u.id = v.n + 3
ANALYZE users
VACUUM

CREATE TABLE bare (LIKE users)
INSERT INTO bare VALUES (1, 'a', 0, 0), (1, 'a', DEFAULT, 0) RETURNING *
INSERT INTO bare (email) VALUES ('a') -- fails
CREATE TABLE whole (LIKE public.users INCLUDING ALL, note TEXT)
INSERT INTO whole (email) VALUES ('a') RETURNING *
INSERT INTO whole (email) VALUES ('a') -- fails
INSERT INTO whole (n) VALUES (0) -- fails
CREATE TABLE most (LIKE users INCLUDING ALL EXCLUDING INDEXES)
INSERT INTO most (email) VALUES ('a'), ('a') RETURNING *
CREATE TABLE other (LIKE users INCLUDING NONSENSE) -- fails
CREATE TABLE other (LIKE users, n INT) -- fails
CREATE TABLE empty AS SELECT id, email FROM users WITH NO DATA
SELECT count(email) FROM empty

CREATE UNIQUE INDEX CONCURRENTLY by_n ON users (n) INCLUDE (email) WITH (fillfactor = 70)
CREATE INDEX ON users (n) INCLUDE (missing) -- fails
CREATE INDEX by_start ON ONLY users (email text_pattern_ops)
CREATE INDEX by_hash ON users USING hash (email)
DROP INDEX CONCURRENTLY IF EXISTS by_hash
ALTER TABLE users ADD UNIQUE USING INDEX by_start -- fails
ALTER TABLE users ADD CONSTRAINT one_n UNIQUE USING INDEX by_n
DROP INDEX by_n -- fails
INSERT INTO users (n) VALUES (3) ON CONFLICT ON CONSTRAINT one_n DO NOTHING RETURNING id
CREATE UNIQUE INDEX empty_key ON empty (id)
ALTER TABLE empty ADD PRIMARY KEY USING INDEX empty_key
INSERT INTO empty VALUES (NULL, 'a') -- fails
ALTER TABLE users ALTER COLUMN n SET STATISTICS 500
ALTER TABLE users REPLICA IDENTITY FULL

CREATE TABLE authors (tenant INT, id INT, PRIMARY KEY (tenant, id))
CREATE TABLE posts (tenant INT NOT NULL, author INT, CONSTRAINT wrote FOREIGN KEY (tenant, author) REFERENCES public.authors ON DELETE SET NULL (author) ON UPDATE CASCADE)
CREATE TABLE other (a INT, b INT, c INT, FOREIGN KEY (a, b) REFERENCES authors ON DELETE SET NULL (c)) -- fails
INSERT INTO authors VALUES (1, 1), (1, 2)
INSERT INTO posts VALUES (1, 1), (1, 2)
ALTER TABLE posts RENAME author TO writer
DELETE FROM ONLY authors WHERE id = 1
UPDATE authors SET tenant = 7
SELECT * FROM posts
ALTER TABLE posts ALTER CONSTRAINT missing DEFERRABLE -- fails
ALTER TABLE posts ALTER CONSTRAINT wrote DEFERRABLE INITIALLY DEFERRED
BEGIN
SET LOCAL lock_timeout = '2s'
INSERT INTO posts VALUES (9, 9)
INSERT INTO authors VALUES (9, 9)
COMMIT

CREATE TABLE codes (code CHAR(3) PRIMARY KEY)
INSERT INTO codes VALUES ('ab')
SELECT 1 AS found FROM codes WHERE code = 'ab '

CREATE VIEW inner_view AS SELECT id, email FROM users
CREATE VIEW outer_view AS SELECT email FROM inner_view
ALTER VIEW inner_view RENAME COLUMN email TO id -- fails
ALTER VIEW inner_view RENAME COLUMN email TO mail
SELECT mail FROM inner_view UNION ALL SELECT email FROM outer_view

CREATE TABLE plans (id INT, span INTERVAL UNIQUE DEFAULT '1 year 2 mons -3 days 04:05:06.7', CHECK (span < '10 years'))
INSERT INTO plans VALUES (1, '1 day'), (2, '25 hours'), (3, '1 mon'), (4, '31 days'), (5, '-1 sec'), (6, NULL), (7, DEFAULT), (8, '0')
INSERT INTO plans VALUES (9, '24 hours') -- fails
INSERT INTO plans VALUES (9, '4000 days') -- fails
INSERT INTO plans VALUES (9, 7) -- fails
INSERT INTO plans VALUES (9, '30 days') ON CONFLICT (span) DO UPDATE SET id = 30 RETURNING span::TEXT
SELECT id FROM plans WHERE span = '24 hours'
SELECT id FROM plans WHERE span > '24 hours' AND span < '745 hours'
SELECT id, span::TEXT, rank() OVER (ORDER BY span), (DATE '2024-01-31' + span)::TEXT FROM plans
SELECT id FROM plans WHERE span > '1 day' ORDER BY span LIMIT 3
SELECT min(span)::TEXT, max(span)::TEXT, sum(span)::TEXT FROM plans WHERE id IN (4, 30, 2)
SELECT max(span)::TEXT FROM plans
CREATE TABLE uses (span INTERVAL REFERENCES plans (span) ON DELETE CASCADE)
ALTER TABLE uses ADD COLUMN grace INTERVAL NOT NULL DEFAULT '3 days'
INSERT INTO uses VALUES ('24 hours'), ('720 hours')
SELECT id, grace::TEXT FROM plans JOIN uses ON plans.span = uses.span
UPDATE plans SET span = '24 hours' WHERE id = 1
DELETE FROM plans WHERE id = 30
SELECT span::TEXT FROM uses
CREATE TABLE waits AS SELECT TIMESTAMP '2024-03-02 01:00' - TIMESTAMP '2024-03-01' AS wait
SELECT wait::TEXT FROM waits

PREPARE put AS INSERT INTO bare VALUES ($1, $2, $3, $4) RETURNING *
EXECUTE put (1, NULL, 2, NULL)
EXECUTE put (NULL, 'a', 2, 3) -- fails
EXECUTE put (1, 'a', true, 3) -- fails
EXECUTE put (1, 'a', 2) -- fails
ALTER TABLE bare ADD COLUMN gone INT
ALTER TABLE bare ADD COLUMN late BIGINT DEFAULT 4
ALTER TABLE bare ADD COLUMN last INT
ALTER TABLE bare DROP COLUMN gone, DROP COLUMN last
INSERT INTO bare VALUES (2, 'b', 2, 2)
ALTER TABLE bare ADD COLUMN again INT DEFAULT 6
SELECT * FROM bare
