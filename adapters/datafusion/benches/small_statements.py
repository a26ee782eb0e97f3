#!/usr/bin/env python3
"""small_statements.py OVERSPILL_SQL [ROWS]: CPU time of small statements, index plans and whole-table statements, beside the sqlite3 shell.

Each script runs through each command, in turns, on a fresh copy of a database whose table has ROWS rows. The time of
an empty script is taken off, and the median of the rounds is printed."""
import os, resource, shutil, statistics, subprocess, sys, tempfile

ROUNDS, STATEMENTS = 5, 20_000
command, rows = os.path.abspath(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 300_000
COMMANDS = {"ours": [command, "--format", "csv"], "sqlite": ["sqlite3", "-csv"]}
SETUP = f"""CREATE TABLE t (id INTEGER PRIMARY KEY, city TEXT, n INTEGER, price DOUBLE);
INSERT INTO t SELECT value, 'city ' || (value % 100), (value % 100000) * 7919 % 100003, value / 8.0 FROM generate_series(1, {rows});
CREATE TABLE few (k INTEGER, v INTEGER);
INSERT INTO few SELECT value * 997, value FROM generate_series(1, 10);"""


def many(template, count=STATEMENTS):
    return "".join(template.format(new=rows + 1 + i, old=i * 7919 % rows + 1) + ";\n" for i in range(count))


INSERTS = "BEGIN;\n" + many("INSERT INTO t VALUES ({new}, 'city {old}', {old}, 1.5)") + "COMMIT;"
SELECTS = many("SELECT * FROM t WHERE id = {old}")
# SQLite's shell has no PREPARE, so it runs the second script of a pair.
SCRIPTS = {
    "one-row INSERTs in a transaction": INSERTS,
    "the same by EXECUTE": ("PREPARE p AS INSERT INTO t VALUES ($1, $2, $3, $4);\nBEGIN;\n" + many("EXECUTE p ({new}, 'city {old}', {old}, 1.5)") + "COMMIT;", INSERTS),
    "SELECTs by key": SELECTS,
    "the same by EXECUTE ": ("PREPARE p AS SELECT * FROM t WHERE id = $1;\n" + many("EXECUTE p ({old})"), SELECTS),
    "UPDATEs by key in a transaction": "BEGIN;\n" + many("UPDATE t SET n = n + {old} WHERE id = {old}") + "COMMIT;",
    "100 joins of ten rows": many("SELECT sum(n) FROM few JOIN t ON id = k", 100),
    "100 max of the key": many("SELECT max(id) FROM t", 100),
    "100 one-row UPDATE ... FROM": "BEGIN;\n" + many("UPDATE t SET n = v FROM few WHERE id = k AND v = 3", 100) + "COMMIT;",
    "GROUP BY": "SELECT city, count(*), sum(n) FROM t GROUP BY city;",
    "CREATE INDEX": "CREATE INDEX by_n ON t (n);",
    "INSERT ... SELECT of all rows": "CREATE TABLE u (id INTEGER PRIMARY KEY, city TEXT, n INTEGER, price DOUBLE); INSERT INTO u SELECT * FROM t;",
    "UPDATE of all rows": "UPDATE t SET n = n + 1;",
    "DELETE of half the rows": "DELETE FROM t WHERE n % 2 = 0;",
    "upsert of as many, half of them new": "INSERT INTO t SELECT id * 2, 'x', 1, 1.5 FROM t WHERE true ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n;",
}


def cpu_seconds(name, database, script):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*COMMANDS[name], database], input=script, text=True, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for name in COMMANDS:
        cpu_seconds(name, name, SETUP)
    print(f"{STATEMENTS} statements unless named, {rows} rows\n{'':38}{'ours':>8}{'sqlite':>8}{'ratio':>8}")
    for title, scripts in SCRIPTS.items():
        times = {name: [] for name in COMMANDS}
        for _ in range(ROUNDS):
            for name, script in zip(COMMANDS, scripts if isinstance(scripts, tuple) else [scripts] * 2):
                shutil.copy(name, "copy")
                idle = cpu_seconds(name, "copy", "SELECT 1;")
                times[name].append(cpu_seconds(name, "copy", script) - idle)
                os.remove("copy")
        ours, sqlite = (max(statistics.median(times[name]), 1e-4) for name in COMMANDS)
        print(f"{title:38}{ours:8.3f}{sqlite:8.3f}{ours / sqlite:8.1f}")
