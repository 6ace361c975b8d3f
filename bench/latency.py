#!/usr/bin/python3
"""`calls --slowest` beside libipt's block decoder, and `latency` and `waits` beside `profile`."""
import json
import subprocess
import sys
from typing import Any

from measure import PROGRAMS, Table, geometric_mean, peak_bytes, race, refdecode_on, retread_on


def functions_of(name: str) -> list[dict[str, Any]]:
    profile = subprocess.run(
        retread_on(name, "profile", "--format", "json").words, check=True, capture_output=True)
    return list(json.loads(profile.stdout)["functions"])


def hot_function(name: str) -> str:
    """Of the functions that are called at least 1,000 times, the one that runs most instructions itself."""
    rows = [row for row in functions_of(name) if row["calls"] >= 1000]
    return str(max(rows, key=lambda row: row["self"])["name"])


def main() -> int:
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
    most_called = max(functions_of("cc1"), key=lambda row: row["calls"])
    peaks = [
        peak_bytes(retread_on("cc1", *view, "--jobs", "1"))
        for view in (("latency", most_called["name"]), ("profile", ))
    ]
    table.row("memory of latency, beyond that of profile", (peaks[0] - peaks[1]) / 2**20, unit="MB",
              ceiling=32, detail=f"{most_called['calls']} calls")
    table.row("calls --slowest: geometric mean", geometric_mean(speedups), floor=8)
    table.row("time of latency, against profile by time", geometric_mean(latency_shares), ceiling=1.5)
    table.row("time of waits, against profile by time", geometric_mean(waits_shares), ceiling=1.5)
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
