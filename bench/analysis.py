#!/usr/bin/python3
"""The views of call stacks: beside libipt's block decoder, on two cores, and for a hundred threads."""
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measure import (PROGRAMS, RETREAD, Command, Table, geometric_mean, race, rearranged, refdecode_on,
                     retread_on, run_once)

FLOORS = {
    "profile": 12,
    "profile --format folded": 10,
    "profile --format folded --weight time": 10,
    "profile --format pprof": 10,
    "profile --format pprof --weight time": 10,
    "profile --format callgrind": 6,
    "calls --last 50": 10,
}
# Within a pass, any worker can run these. The rest of it is the join's, on the calling thread alone.
PASS, PARALLEL = "rt_pass_next", {"rt_chunk_decoder_run", "rt_reduce", "replay_batch"}


def against_the_peer(table: Table) -> None:
    speedups: dict[str, list[float]] = {view: [] for view in FLOORS}
    for name in PROGRAMS:
        *costs, peer = race(*(retread_on(name, *view.split(), "--jobs=1") for view in FLOORS),
                            refdecode_on(name))
        for view, cost in zip(FLOORS, costs):
            speedups[view].append(peer.seconds / cost.seconds)
    for view, floor in FLOORS.items():
        detail = ", ".join(f"{name} {speedup:.1f}" for name, speedup in zip(PROGRAMS, speedups[view]))
        table.row(view, geometric_mean(speedups[view]), floor=floor, detail=detail)


def on_two_threads(table: Table) -> None:
    costs = [
        race(*(retread_on(name, "profile", "--jobs", jobs) for jobs in "12"), rounds=7) for name in PROGRAMS
    ]
    gains = [one.seconds / two.seconds for one, two in costs]
    table.row("profile with --jobs 2, against one", geometric_mean(gains), floor=1.7,
              detail=", ".join(f"{name} {gain:.2f}" for name, gain in zip(PROGRAMS, gains)))


def share_of_the_join(table: Table, folder: Path, view: str) -> None:
    samples: Counter[str] = Counter()
    for name in PROGRAMS:
        run_once(
            Command([
                "perf", "record", "-e", "cpu-clock", "-F", "2000", "--call-graph", "dwarf,65528", "-m", "16M",
                "-o", folder / "samples.data", *retread_on(name, view, "--jobs=1").words
            ]))
        stacks = subprocess.check_output(
            ["perf", "script", "-F", "ip,sym", "--no-inline", "-i", folder / "samples.data"], text=True,
            stderr=subprocess.DEVNULL)
        for stack in stacks.strip().split("\n\n"):
            names = {word.partition(".")[0] for word in stack.split()}
            samples["parallel" if names & PARALLEL else "join" if PASS in names else "other"] += 1
    table.row(f"the join's share of {view}", 100 * samples["join"] / samples.total(), ceiling=10, unit="%",
              detail=f"{100 * samples['other'] / samples.total():.0f}% is before or after the pass")


def with_many_threads(table: Table, folder: Path) -> None:
    shapes = {"one thread": "repeated", "by thread": "by-thread", "by CPU": "by-cpu"}
    inputs = [
        rearranged("python", shape, 100, folder / f"{shape}.data", segments=64) for shape in shapes.values()
    ]
    counts = [
        json.loads(subprocess.check_output([RETREAD, "stats", "--json", *source]))["instructions"]
        for source in inputs
    ]
    for view in "profile", "timeline":
        costs = race(*(Command([RETREAD, view, "--jobs=1", *source]) for source in inputs))
        one, *many = (cost.seconds / count for cost, count in zip(costs, counts))
        for shape, time in zip(list(shapes)[1:], many):
            table.row(f"{view} of 100 threads {shape}", time / one, ceiling=1.3,
                      detail="one thread's time for an instruction")


def main() -> int:
    table = Table("Call stacks, against refdecode blocks")
    against_the_peer(table)
    on_two_threads(table)
    with tempfile.TemporaryDirectory(prefix="retread-bench-") as scratch:
        for view in "profile", "report":
            share_of_the_join(table, Path(scratch), view)
        with_many_threads(table, Path(scratch))
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
