#!/usr/bin/env bash
# How the databases beside this file were made, with the two commands of release 54d2084. They are never made again.
#     write.sh OVERSPILL OVERSPILL_SQL, in an empty folder
set -euo pipefail
overspill=$1 sql=$2

people() { echo id,email,team; for n in $(seq "$1" "$2"); do echo "p$n,$n@example.com,$((n % 7))"; done; }

people 0 299 | "$overspill" load collection people - --id id --unique email --index team,id
"$overspill" delete collection people --where team=3

"$overspill" kv put keyspace values empty ''
"$overspill" kv put keyspace values replaced "$(seq 9000)"
"$overspill" kv put keyspace values replaced small
seq 25000 | "$overspill" kv put keyspace values lines
for bytes in 32768 32769 3000000; do head -c $bytes /dev/zero | "$overspill" kv put keyspace values "zeros $bytes"; done

# The load has the file open for writing, and waits for more rows.
cp collection killed
mkfifo rows
"$overspill" load killed people rows &
exec 3>rows
people 300 60000 >&3
kill -KILL $!
rm rows

"$sql" sql -c "
  CREATE TABLE orders (id BIGINT PRIMARY KEY, code TEXT UNIQUE, city TEXT, price DECIMAL(9, 2) NOT NULL DEFAULT 1.50,
                       weight DOUBLE, paid BOOLEAN, day DATE, at TIMESTAMP, seen TIMESTAMPTZ, note BYTEA);
  CREATE INDEX by_city ON orders (city, price);
  INSERT INTO orders (id, code, city) SELECT value, 'c' || value, 'city ' || (value % 5) FROM generate_series(1, 100);
  INSERT INTO orders VALUES (-1, NULL, 'Zürich', 12.34, 0.5, true, '2024-02-29', '2024-02-29 01:02:03.456',
                             '2024-02-29 01:02:03+02:00', X'00ff');
  DELETE FROM orders WHERE id > 90"
