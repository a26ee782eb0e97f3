#!/usr/bin/env python3
"""Times one large transaction in overspill-sql, the sqlite3 shell and DuckDB (`pip install duckdb`), on Linux.

It loads rows with a primary key and an index, upserts a fifth as many, has a statement fail halfway, and commits.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

CHECK = "SELECT count(*), sum(amount) FROM events"
# A prime, so that multiplying by it visits every remainder once, in no useful order.
SCATTER = 2654435761

DUCKDB_SHELL = """
import duckdb, sys
connection = duckdb.connect(sys.argv[1])
connection.execute("SET enable_progress_bar = false")
for sql in sys.stdin:
    rows = connection.execute(sql).fetchall()
    if sql.startswith("SELECT"):
        print(*rows[0], sep=",", flush=True)
connection.close()
"""


def steps(engine, rows):
    """Each step's name and SQL."""
    name = "t(value)" if engine == "duckdb" else "t"

    def insert(count, key):
        return (
            f"INSERT INTO events SELECT {key}, value * {SCATTER} % 1000003, 1, 'the note of event number ' || value "
            f"FROM generate_series(0, {count - 1}) AS {name} WHERE true"
        )

    # Only INTEGER makes the key SQLite's row ID, which is its fastest form.
    key = "INTEGER" if engine == "sqlite" else "BIGINT"
    yield "create", f"CREATE TABLE events (id {key} PRIMARY KEY, account BIGINT NOT NULL, amount BIGINT, note TEXT)"
    yield "create", "CREATE INDEX by_account ON events (account)"
    yield "create", "BEGIN"
    yield "load", insert(rows, "value")
    on_conflict = " ON CONFLICT (id) DO UPDATE SET amount = events.amount + excluded.amount"
    yield "upsert", insert(rows // 5, f"value * {SCATTER} % {2 * rows}") + on_conflict
    # In DuckDB a failed statement ends its transaction.
    if engine != "duckdb":
        yield "failure", insert(rows // 10, f"CASE WHEN value = {rows // 20} THEN 0 ELSE {2 * rows} + value END")
    yield "commit", "COMMIT"


def shell(engine, database, mib, program):
    """A command that runs the SQL on its standard input, and its settings."""
    if engine == "overspill":
        return [program, database, "--memory", f"{mib}MiB", "--format", "csv", "--keep-going"], []
    if engine == "sqlite":
        return ["sqlite3", "-csv", database], [f"PRAGMA cache_size = -{mib * 1024}"]
    return [sys.executable, "-c", DUCKDB_SHELL, database], [f"SET memory_limit = '{mib}MiB'"]


def watch_memory(process, peaks):
    while process.poll() is None:
        try:
            status = Path(f"/proc/{process.pid}/status").read_text()
        except OSError:
            return
        for line in status.splitlines():
            field, _, value = line.partition(":")
            if field in peaks:
                peaks[field] = max(peaks[field], int(value.split()[0]) // 1024)
        time.sleep(0.02)


def measure(engine, rows, mib, program):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
        database = os.path.join(folder, "events.db")
        command, settings = shell(engine, database, mib, program)
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, text=True)
        peaks, seconds = {"RssAnon": 0, "VmHWM": 0}, {}
        threading.Thread(target=watch_memory, args=(process, peaks), daemon=True).start()

        def run(sql):
            """The lines that `sql` printed, or None if the shell has ended."""
            process.stdin.write(f"{sql};\nSELECT 'done' AS x;\n")
            process.stdin.flush()
            lines = []
            for line in process.stdout:
                if line.strip() == "done":
                    return [line for line in lines if line != "x"]
                lines.append(line.strip())
            return None

        for name, sql in [("create", setting) for setting in settings] + list(steps(engine, rows)):
            start = time.monotonic()
            printed = run(sql)
            seconds[name] = seconds.get(name, 0) + time.monotonic() - start
            if printed is None:
                break
        memory = dict(peaks)
        answer = printed is not None and run(CHECK)
        process.communicate()
        errors.seek(0)
        messages = errors.read().strip().splitlines()
        file_mib = sum(file.stat().st_size for file in Path(folder).iterdir() if file.is_file()) >> 20

    new_rows = sum(value * SCATTER % (2 * rows) >= rows for value in range(rows // 5))
    is_right = answer and answer[-1] == f"{rows + new_rows},{rows + rows // 5}"
    times = ", ".join(f"{name} {took:.1f}" for name, took in seconds.items() if name != "create")
    print(f"{engine} in {mib} MiB: {'right' if is_right else 'FAILED'}, {sum(seconds.values()):.1f} s ({times})")
    print(f"  peak heap {memory['RssAnon']} MiB, peak resident {memory['VmHWM']} MiB, file {file_mib} MiB")
    print(*(f"  {message}" for message in messages if "rror" in message), sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", default="overspill,sqlite,duckdb")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--mib", type=int, default=256, help="the memory limit")
    parser.add_argument("--program", default="overspill-sql")
    arguments = parser.parse_args()
    for engine in arguments.engines.split(","):
        measure(engine, arguments.rows, arguments.mib, arguments.program)
