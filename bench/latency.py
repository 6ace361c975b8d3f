#!/usr/bin/python3
"""`calls --slowest` beside libipt's block decoder, and `latency` and `waits` beside `profile`."""
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from measure import (PROGRAMS, RETREAD, Command, Table, geometric_mean, peak_bytes, race, refdecode_on,
                     retread_on)

STEPS = """
volatile unsigned sink;
__attribute__((noinline)) void step(unsigned n) { while (n--) sink++; }
int main(void) { for (unsigned i = 0; i < COUNT; i++) step(i % 5); }
"""


def functions_of(name: str) -> list[dict[str, Any]]:
    profile = subprocess.run(
        retread_on(name, "profile", "--format", "json").words, check=True, capture_output=True)
    return list(json.loads(profile.stdout)["functions"])


def hot_function(name: str) -> str:
    """Of the functions that are called at least 1,000 times, the one that runs most instructions itself."""
    rows = [(row["self"], row["name"]) for row in functions_of(name) if row["calls"] >= 1000]
    return str(max(rows)[1])


def record_steps(folder: Path, count: int) -> Path:
    program, recording = folder / f"steps-{count}", folder / f"{count}.data"
    subprocess.run(["gcc", "-O1", f"-DCOUNT={count}", "-o", program, "-xc", "-"], input=STEPS, text=True,
                   check=True)
    subprocess.run([RETREAD, "record", "--backend", "emu", "-o", recording, "--", program], check=True,
                   capture_output=True)
    return recording


def main() -> int:
    folder = tempfile.TemporaryDirectory()
    # Even the shorter one fills the queues between the workers.
    recordings = [record_steps(Path(folder.name), count) for count in (40_000_000, 160_000_000)]
    table = Table("Slow calls and waits")
    speedups, latency_shares, waits_shares = [], [], []
    for name in PROGRAMS:
        function = hot_function(name)
        views = ("calls", "--slowest", function), ("latency", function), ("waits", ), ("profile", "--weight",
                                                                                       "time")
        slowest, latency, waits, profile, peer = race(
            *(retread_on(name, *view, "--jobs", "1") for view in views), refdecode_on(name))
        speedups.append(table.speedup(f"calls --slowest of {name}, refdecode blocks", slowest, peer))
        latency_shares.append(latency.seconds / profile.seconds)
        waits_shares.append(waits.seconds / profile.seconds)
    for view in ("latency", "step"), ("waits", ):
        few, many = (peak_bytes(Command([RETREAD, *view, "--jobs", "1", path])) for path in recordings)
        table.row(f"memory of {view[0]}, with four times the calls", many / few, ceiling=1.2,
                  detail=f"{many >> 20} MB against {few >> 20} MB")
    table.row("calls --slowest: geometric mean", geometric_mean(speedups), floor=8)
    table.row("time of latency, against profile by time", geometric_mean(latency_shares), ceiling=1.5)
    table.row("time of waits, against profile by time", geometric_mean(waits_shares), ceiling=1.5)
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
