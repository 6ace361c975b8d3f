#!/usr/bin/env python3
"""The software recorder against the native run: wall time, the size of the trace, and memory."""
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Sequence

from measure import (HAS_SHARED, RETREAD, SOURCE, Command, Table, Word, geometric_mean, peak_bytes, race,
                     retread_on)

PYTHON_JOB = """
import ast, json, re, collections
for _ in range(20):
    tree = ast.parse(open(collections.__file__).read())
    words = collections.Counter(re.findall(r"\\w+", ast.dump(tree)))
    json.loads(json.dumps(sorted(words.items()), indent=1))"""

BUSY_THREADS = """
#include <pthread.h>
#include <stdlib.h>
static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
static void *sort(void *unused)
{
    unsigned seed = 1;
    int numbers[1000];
    for (int round = 0; round < 5000; round++) {
        for (int i = 0; i < 1000; i++)
            numbers[i] = rand_r(&seed);
        qsort(numbers, 1000, sizeof *numbers, compare);
    }
    return unused;
}
int main(int count, char **arguments)
{
    pthread_t other;
    if (count > 1)
        pthread_create(&other, NULL, sort, arguments);
    sort(NULL);
    return count > 1 ? pthread_join(other, NULL) : 0;
}"""


def sqlite(rows: int) -> list[Word]:
    return ["/usr/bin/sqlite3", ":memory:", f"""
        create table t as with recursive n(i) as (select 1 union all select i + 1 from n limit 20000)
          select i, i * 7919 % 10007 as k, hex(i * 2654435761) as s from n;
        create index by_k on t(k);
        select a.k % 97, count(*), max(b.s) from t a join t b on a.k = b.k group by 1 order by 3;
        select count(*) from t a, t b where a.i <= {rows} and a.s < b.s;"""]


def programs(folder: Path) -> dict[str, list[Word]]:
    """The corpus's programs, with jobs that take some tenths of a second."""
    cc1 = subprocess.run(["gcc", "-print-prog-name=cc1"], check=True, capture_output=True, text=True).stdout
    sample = folder / "sample"
    sample.write_bytes(Path("/usr/bin/python3").read_bytes()[:2_000_000])
    return {
        "python": ["/usr/bin/python3", "-S", "-c", PYTHON_JOB],
        "cc1": [cc1.strip(), "-quiet", "-O2", "-D_GNU_SOURCE", "-imultiarch", "x86_64-linux-gnu",
                SOURCE / "src/record/software/converter.c", "-I", SOURCE / "src", "-I", SOURCE / "include",
                "-o", "/dev/null"],
        "sqlite": sqlite(300),
        "xz": ["/usr/bin/xz", "-T1", "-c", sample],
    }


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.output = folder, folder / "perf.data"
        self.table = Table("Recording in software, against the native run")

    def recorded(self, program: Sequence[Word], *options: Word) -> Command:
        return Command([RETREAD, "record", "--backend", "emu", "-o", self.output, *options, "--", *program])

    def slowdowns(self, jobs: dict[str, list[Word]]) -> None:
        whole, ring = [], []
        for name, program in jobs.items():
            armed = self.recorded(program, "--snapshot", "1M", "--trigger", "libc.so.6:abort")
            native, in_ring, to_file = race(Command(program), armed, self.recorded(program))
            whole.append(self.table.row(
                name, to_file.seconds / native.seconds, ceiling=6,
                detail=f"{to_file.seconds:.2f} s against {native.seconds:.2f} s, "
                       f"{to_file.cpu_seconds:.2f} s of CPU, {self.output.stat().st_size / 1e6:.0f} MB"))
            ring.append(self.table.row(f"{name}, into a ring", in_ring.seconds / native.seconds))
            if HAS_SHARED:
                self.size(name)
        self.table.row("the geometric mean", geometric_mean(whole), ceiling=3.5)
        self.table.row("the same into a ring, with a trigger not hit", geometric_mean(ring), ceiling=3)

    def threads(self) -> None:
        program = self.folder / "busy"
        subprocess.run(["cc", "-O2", "-pthread", "-xc", "-", "-o", program], input=BUSY_THREADS, text=True,
                       check=True)
        two, one = race(self.recorded([program, "two"]), self.recorded([program]))
        self.table.row("two busy threads, against one", two.seconds / one.seconds, ceiling=1.25,
                       detail=f"{two.seconds:.2f} s against {one.seconds:.2f} s")

    def start(self) -> None:
        ours, native = race(self.recorded(["/bin/true"]), Command(["/bin/true"]), rounds=10)
        self.table.row("/bin/true takes longer by", 1000 * (ours.seconds - native.seconds), unit="ms",
                       ceiling=20)

    def size(self, name: str) -> None:
        """The corpus has the start of much the same job, so this compares bytes for each instruction."""
        def density(command: Command) -> float:
            stats = json.loads(subprocess.run(command.words, check=True, capture_output=True).stdout)
            return float(stats["trace_bytes"] / stats["instructions"])

        ours = density(Command([RETREAD, "stats", "--json", self.output]))
        self.table.row(f"{name}, size against mktrace's", ours / density(retread_on(name, "stats", "--json")),
                       ceiling=1.5, detail=f"{8 * ours:.2f} bits an instruction")

    def memory(self) -> None:
        short, long = (peak_bytes(self.recorded(sqlite(rows))) for rows in (20, 500))
        self.table.row("memory, for a run ten times as long", long / short, ceiling=1.1,
                       detail=f"{long / 1e6:.1f} MB against {short / 1e6:.1f} MB")


def measure(folder: Path) -> int:
    bench, jobs = Bench(folder), programs(folder)
    bench.slowdowns(jobs)
    bench.threads()
    bench.start()
    bench.memory()
    return bench.table.status()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="retread-bench-") as scratch:
        sys.exit(measure(Path(scratch)))
