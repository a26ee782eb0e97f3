-- The first release's `overspill-sql` ran this to make first-release.db.gz. Never make that file again.
CREATE TABLE t (
    id INT PRIMARY KEY, code VARCHAR(3), letter CHAR, tag UUID UNIQUE, at TIMESTAMP, zoned TIMESTAMPTZ, coarse TIMESTAMP(0),
    clock TIME, f FLOAT DEFAULT 0.1, amount NUMERIC DEFAULT 1.25, doc JSON, n INT DEFAULT 0
);
CREATE INDEX by_time ON t (at);
CREATE INDEX by_code ON t (code, f);
INSERT INTO t (id, code, letter, tag, at, zoned, coarse, clock, f, doc) VALUES
    (1, 'too long', 'word', X'68656c6c6f20776f726c642c20313621', '2024-02-29 23:59:59.123456789', '2024-01-01T02:00:00+02:00',
        '9999-12-31 00:00:00', '07:30:00.000000001', '-0.0', 'no json'),
    (2, 'ab ', 'a ', NULL, '2024-02-29 23:59:59.123456788', NULL, NULL, NULL, 'NaN', '{}');
UPDATE t SET tag = 'hello' WHERE id = 2;
CREATE TABLE defaults (id INT, flag BOOLEAN DEFAULT 1, n INT DEFAULT true, day DATE DEFAULT 0, at TIMESTAMP DEFAULT now());
INSERT INTO defaults (id) VALUES (1);
CREATE TABLE computed AS SELECT id, at - TIMESTAMP '2024-01-01' AS waited, id / 3.0 AS third, CAST(id AS TINYINT UNSIGNED) AS small FROM t;
