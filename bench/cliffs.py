#!/usr/bin/env python3
"""No cliffs: the time for each decoded instruction on hard inputs, against that on python's recording."""
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BUILD, RETREAD, Command, Table, Word, corpus, peak_bytes, race

PAGE, MEGABYTE = 4096, 1 << 20

JAVASCRIPT = """
const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2), rows = new Map();
for (let i = 0; i < 30000; i++) rows.set('row' + i % 999, JSON.stringify({ i, near: [i - 1, i + 1] }));
console.log(fib(25), rows.size);"""


def node(folder: Path) -> list[Word]:
    subprocess.run([RETREAD, "record", "--backend", "emu", "--", "node", "--perf-prof", "-e", JAVASCRIPT],
                   cwd=folder, check=True, capture_output=True)
    return [folder / "perf.data"]


def without_libc(folder: Path) -> list[Word]:
    python = corpus("python")
    shutil.copytree(python / "root", folder / "root", ignore=shutil.ignore_patterns("libc.so*"))
    return ["--symfs", folder / "root", python / "perf.data"]


def with_gaps(folder: Path) -> list[Word]:
    python = corpus("python")
    with (folder / "trace.pt").open("wb") as trace:
        subprocess.run([BUILD / "bench/corpus/bench_rewrite", python / "perf.data", python / "root"],
                       stdout=trace, check=True)
    return ["--symfs", python / "root", "--maps", python / "maps.txt", folder / "trace.pt"]


def in_pages(folder: Path) -> list[Word]:
    """A kernel's text falls into such pieces too, where it has patched itself."""
    python = corpus("python")
    with (folder / "maps.txt").open("w") as maps:
        for line in (python / "maps.txt").read_text().splitlines():
            *numbers, path = line.split(maxsplit=3)
            start, size, offset = (int(number, 16) for number in numbers)
            maps.writelines(f"{start + at:x} {min(PAGE, size - at):x} {offset + at:x} {path}\n"
                            for at in range(0, size, PAGE))
    return ["--symfs", python / "root", "--maps", folder / "maps.txt", python / "trace.pt"]


INPUTS = {"node --perf-prof": node, "python without its libc": without_libc,
          "python with short segments and gaps": with_gaps, "python mapped page by page": in_pages}


def instructions_in(recording: list[Word]) -> int:
    stats = subprocess.check_output([RETREAD, "stats", "--json", *recording], stderr=subprocess.DEVNULL,
                                    env={**os.environ, "DEBUGINFOD_URLS": ""})
    return int(json.loads(stats)["instructions"])


def measure(table: Table, name: str, recording: list[Word]) -> None:
    python: list[Word] = ["--symfs", corpus("python") / "root", corpus("python") / "perf.data"]
    hard_count, usual_count = instructions_in(recording), instructions_in(python)
    for view in "stats", "profile":
        commands = [Command([RETREAD, view, "--jobs", "1", *words]) for words in (recording, python)]
        hard, usual = race(*commands, rounds=5)
        each, usual_each = 1e9 * hard.seconds / hard_count, 1e9 * usual.seconds / usual_count
        table.row(f"{view}, {name}", each / usual_each, ceiling=3,
                  detail=f"{each:.2f} ns against {usual_each:.2f} ns")
        table.row("  its peak memory", peak_bytes(commands[0]) / MEGABYTE, ceiling=256, unit="MB")


def main() -> int:
    table = Table("Hard inputs: the time for an instruction, against python's")
    for name, prepare in INPUTS.items():
        with tempfile.TemporaryDirectory(prefix="retread-bench-") as folder:
            measure(table, name, prepare(Path(folder)))
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
