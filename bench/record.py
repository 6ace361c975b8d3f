#!/usr/bin/env python3
"""Recording under the emulator: time against bare QEMU, memory, and the cost of a trigger never hit."""
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Sequence

from measure import RETREAD, SOURCE, Command, Table, Word, peak_bytes, race

PYTHON_JOB = """
import ast, json, re, collections
tree = ast.parse(open(collections.__file__).read())
words = collections.Counter(re.findall(r"\\w+", ast.dump(tree)))
json.loads(json.dumps(sorted(words.items()), indent=1))"""


def sqlite(rows: int) -> list[Word]:
    return ["/usr/bin/sqlite3", ":memory:", f"""
        create table t as with recursive n(i) as (select 1 union all select i + 1 from n limit 20000)
          select i, i * 7919 % 10007 as k, hex(i * 2654435761) as s from n;
        create index by_k on t(k);
        select a.k % 97, count(*), max(b.s) from t a join t b on a.k = b.k group by 1 order by 3;
        select count(*) from t a, t b where a.i <= {rows} and a.s < b.s;"""]


def programs(folder: Path) -> dict[str, list[Word]]:
    """The corpus's programs, with jobs that end after some hundred million instructions."""
    cc1 = subprocess.run(["gcc", "-print-prog-name=cc1"], check=True, capture_output=True, text=True).stdout
    sample = folder / "sample"
    sample.write_bytes(Path("/usr/bin/python3").read_bytes()[:400_000])
    return {
        "ls": ["/usr/bin/ls", "-l", "/usr/lib"],
        "python": ["/usr/bin/python3", "-S", "-c", PYTHON_JOB],
        "cc1": [cc1.strip(), "-quiet", "-O2", "-imultiarch", "x86_64-linux-gnu", SOURCE / "src/base/array.c",
                "-I", SOURCE / "src", "-o", "/dev/null"],
        "sqlite": sqlite(5),
        "xz": ["/usr/bin/xz", "-T1", "-c", sample],
    }


def measure(folder: Path) -> int:
    output = folder / "perf.data"

    def recorded(program: Sequence[Word], *options: Word) -> Command:
        return Command([RETREAD, "record", "--backend", "emu", "-o", output, *options, "--", *program])

    table, jobs = Table("Recording under the emulator"), programs(folder)
    for name, program in jobs.items():
        ours, bare = race(recorded(program), Command(["qemu-x86_64", *program]))
        table.row(f"{name}: time against bare QEMU", ours.seconds / bare.seconds, ceiling=2.5,
                  detail=f"{ours.seconds:.2f} s against {bare.seconds:.2f} s, "
                         f"{output.stat().st_size / 1e6:.1f} MB of trace")

    short, long = (peak_bytes(recorded(sqlite(rows))) for rows in (5, 150))
    table.row("memory of a run with 7 times the trace", long / short, ceiling=1.1,
              detail=f"{long / 1e6:.1f} MB against {short / 1e6:.1f} MB")

    ring = recorded(jobs["xz"], "--snapshot", "1M")
    armed = recorded(jobs["xz"], "--snapshot", "1M", "--trigger", "libc.so.6:abort")
    with_trigger, without = race(armed, ring, rounds=5)
    table.row("a trigger that is never hit", with_trigger.seconds / without.seconds, ceiling=1.05,
              detail=f"{with_trigger.seconds:.2f} s against {without.seconds:.2f} s")
    return table.status()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="retread-bench-") as scratch:
        sys.exit(measure(Path(scratch)))
