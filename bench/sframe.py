#!/usr/bin/python3
"""SFrame lookups, a program's own backtrace, and `stacks`, each beside its peer."""
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BUILD, RETREAD, SOURCE, Command, Table, Word, race

PYTHON_JOB = """import json
for _ in range(300): json.loads(json.dumps([{'n': [i]} for i in range(500)], indent=1))"""
SQLITE_JOB = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 1000000)
                select count(distinct hex(i * 7919 % 100003)) from n"""


def output_of(*words: Word) -> str:
    result = subprocess.run(words, capture_output=True, text=True, errors="replace")
    if result.returncode:
        sys.exit(f"{words[0]} failed: {result.stderr}")
    return result.stdout.strip()


def drive(table: Table, work: str, floor: float, driver: str, *arguments: Word) -> None:
    program = BUILD / f"bench/sframe/bench_sframe_{driver}"
    if not program.exists():
        sys.exit(f"{program} is missing: run 'scripts/install-packages bench', then cmake and build")
    ours, theirs = map(float, output_of(program, *arguments).split())
    table.row(work, theirs / ours, floor=floor, detail=f"{ours:.1f} ns against {theirs:.1f} ns")


def race_stacks(table: Table, name: str, recording: Path, *program: Word) -> None:
    output_of("perf", "record", "-N", "-e", "cpu-clock:u", "--call-graph", "dwarf", "-o", recording, *program)
    ours, theirs = race(Command([RETREAD, "stacks", "--format", "addr", recording]),
                        Command(["perf", "script", "--no-inline", "-F", "ip", "-i", recording]), rounds=5)
    table.speedup(f"stacks of {name}, perf script", ours, theirs, floor=10)


def main() -> int:
    table = Table("SFrame")
    cc1 = output_of("gcc", "-print-prog-name=cc1")
    with tempfile.TemporaryDirectory() as name:
        converted, recording = Path(name, "cc1.sframe"), Path(name, "perf.data")
        output_of(RETREAD, "sframe", "convert", "--version", "1", cc1, "-o", converted)
        drive(table, "lookup in cc1's table, sframe_find_fre", 5, "lookup", converted)

        for depth in (4, 32, 256):
            drive(table, f"a frame, {depth} calls deep, unw_backtrace", 1, "backtrace", str(depth))
        drive(table, "the same at 32, in a signal handler", 1, "backtrace", "32", "signal")

        race_stacks(table, "python", recording, "/usr/bin/python3", "-c", PYTHON_JOB)
        race_stacks(table, "cc1", recording, "gcc", "-O3", "-S", "-D_GNU_SOURCE", f"-I{SOURCE}/include",
                    f"-I{SOURCE}/src", SOURCE / "src/unwind/cfi_program.c", "-o", "/dev/null")
        race_stacks(table, "sqlite", recording, "sqlite3", ":memory:", SQLITE_JOB)
        race_stacks(table, "xz", recording, "xz", "-T1", "-2", "-c", Path("/usr/bin/python3").resolve())
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
