#!/usr/bin/env python3
"""cascades.py OVERSPILL_SQL [ROWS...]: CPU time and peak heap of one cascade over ROWS children, in 16 MiB, on Linux."""
import os, resource, subprocess, sys, tempfile

from large_transaction import watch_memory

ACTIONS = "ON DELETE CASCADE ON UPDATE CASCADE"
TWO = f"CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE c (id INT PRIMARY KEY, p INT REFERENCES p {ACTIONS});"
ONE = f"CREATE TABLE c (id INT PRIMARY KEY, p INT REFERENCES c {ACTIONS});"
SINGLE = "INSERT INTO p VALUES (1);"
# The tables, each child's parent, and the statement. None leaves a child with a positive parent.
SHAPES = {
    "delete one parent": (TWO + SINGLE, "1", "DELETE FROM p"),
    "rekey it, with a declared index": (TWO + SINGLE + "CREATE INDEX ON c (p);", "1", "UPDATE p SET id = -1"),
    "delete parents of four scattered children": (
        TWO + "INSERT INTO p SELECT value FROM generate_series(1, {rows} / 4);", "value * 7919 % ({rows} / 4) + 1", "DELETE FROM p"),
    "delete the root of a binary tree": (ONE, "nullif(value / 2, 0)", "DELETE FROM c WHERE id = 1"),
    "delete the head of a chain": (ONE, "nullif(value - 1, 0)", "DELETE FROM c WHERE id = 1"),
}


def measure(command, rows, tables, parent, statement):
    with tempfile.TemporaryDirectory() as folder:
        shell = [command, os.path.join(folder, "cascade.db"), "--format", "csv"]
        setup = f"{tables} INSERT INTO c SELECT value, {parent} FROM generate_series(1, {rows})".format(rows=rows)
        subprocess.run([*shell, "-c", setup], check=True)
        before, peaks = resource.getrusage(resource.RUSAGE_CHILDREN), {"RssAnon": 0}
        watch_memory(subprocess.Popen([*shell, "--memory", "16MiB", "-c", statement]), peaks)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        left = subprocess.check_output([*shell, "-c", "SELECT count(*) AS n FROM c WHERE p > 0"], text=True)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    verdict = "" if left == "n\n0\n" else ", FAILED"
    return f"{seconds:6.2f} s, {seconds / rows * 1e6:4.1f} µs a row, {peaks['RssAnon']} MiB{verdict}"


for title, shape in SHAPES.items():
    for rows in map(int, sys.argv[2:] or [200_000, 2_000_000]):
        print(f"{title:42}{rows:9} rows {measure(sys.argv[1], rows, *shape)}", flush=True)
