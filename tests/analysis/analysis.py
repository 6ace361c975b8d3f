"""Builds and records the test programs, and reads what the views say of them."""
import atexit
import functools
import json
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import harness

PROGRAMS = Path(__file__).parent / "programs"
FOLDER = Path(tempfile.mkdtemp(prefix="retread-analysis-"))
atexit.register(shutil.rmtree, FOLDER, ignore_errors=True)


def fresh_path(name):
    return Path(tempfile.mkdtemp(dir=FOLDER)) / name


@functools.cache
def build(source, *flags, compilers=("gcc", "g++")):
    program = fresh_path(Path(source).stem)
    if source.endswith(".go"):
        environment = {
            **os.environ, "GOCACHE": str(harness.CACHE / "go"),
            "GO111MODULE": "off",
            "CGO_ENABLED": "0"
        }
        harness.run("go", "build", *flags, "-o", program, PROGRAMS / source, env=environment)
    elif source.endswith(".rs"):
        harness.run("rustc", "--edition=2021", *flags, "-o", program, PROGRAMS / source)
    else:
        harness.run(compilers[source.endswith(".cc")], "-g", "-pthread", "-o", program, PROGRAMS / source,
                    *flags)
    return program


@functools.cache
def record(program, *arguments, options=()):
    recording = fresh_path("perf.data")
    harness.retread("record", "--backend", "emu", "-o", recording, *options, "--", program, *arguments)
    return recording


def calls(*arguments):
    """Each call gets a `path`: the names from its thread's outermost frame down to its own."""
    rows = [
        json.loads(line)
        for line in harness.retread("calls", "--format=json", *arguments).stdout.splitlines()
    ]
    stacks = {}
    for row in rows:
        stack = stacks.setdefault(row["tid"], [])
        while stack and stack[-1]["depth"] >= row["depth"]:
            stack.pop()
        row["caller"] = stack[-1] if stack else None
        stack.append(row)
    return rows


def path(call):
    names = []
    while call:
        names.append(call["name"])
        call = call["caller"]
    return ";".join(reversed(names))


def profile(*arguments):
    return json.loads(harness.retread("profile", "--format=json", *arguments).stdout)["functions"]


def folded(*arguments):
    weights = Counter()
    for line in harness.retread("profile", "--format=folded", *arguments).stdout.splitlines():
        stack, weight = line.rsplit(" ", 1)
        weights[stack] += int(weight)
    return weights


def column(rows, key):
    """By name; rows that share one are added up."""
    values = Counter()
    for row in rows:
        values[row["name"]] += row[key]
    return values


class TestCase(harness.TestCase):
    maxDiff = 4000

    def assert_nested(self, rows):
        for row in rows:
            caller = row["caller"]
            self.assertEqual(row["depth"], caller["depth"] + 1 if caller else 0)
            if row["start_ns"] is not None:
                self.assertLessEqual(row["start_ns"], row["end_ns"])
            if caller and row["start_ns"] is not None:
                self.assertTrue(caller["start_ns"] <= row["start_ns"] and row["end_ns"] <= caller["end_ns"],
                                row)

    def checked_calls(self, *arguments):
        """The calls, once they are known to nest and to agree with every kind of profile."""
        rows = calls(*arguments)
        self.assert_nested(rows)
        totals = profile(*arguments)
        self.assertEqual(column(totals, "self"), column(profile("--flat", *arguments), "self"))
        self.assertEqual(sum(row["instructions"] for row in rows if not row["depth"]),
                         sum(row["self"] for row in totals))
        self.assertEqual(
            column(totals, "calls"),
            Counter(row["name"] for row in rows if not row.get("inferred") and not row.get("resumed")))
        # Rows by line come from the tree of paths, and these from counters.
        lines = profile("--by=line", *arguments)
        for key in "self", "calls":
            self.assertEqual(column(totals, key), column(lines, key))
        return rows
