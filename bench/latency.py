#!/usr/bin/python3
"""`calls --slowest` beside libipt's block decoder, and `latency` and `waits` beside `profile`."""
import json
import subprocess
import sys

from measure import PROGRAMS, Table, geometric_mean, race, refdecode_on, retread_on


def hot_function(name: str) -> str:
    """Of the functions that are called at least 1,000 times, the one that runs most instructions itself."""
    profile = subprocess.run(
        retread_on(name, "profile", "--format", "json").words, check=True, capture_output=True)
    rows = [row for row in json.loads(profile.stdout)["functions"] if row["calls"] >= 1000]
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
        speedups.append(
            table.speedup(f"calls --slowest {function} of {name}, refdecode blocks", slowest, peer))
        latency_shares.append(latency.seconds / profile.seconds)
        waits_shares.append(waits.seconds / profile.seconds)
    table.row("calls --slowest: geometric mean", geometric_mean(speedups), floor=8)
    table.row("time of latency, against profile by time", geometric_mean(latency_shares), ceiling=1.5)
    table.row("time of waits, against profile by time", geometric_mean(waits_shares), ceiling=1.5)
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
