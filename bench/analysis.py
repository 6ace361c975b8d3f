#!/usr/bin/python3
"""`profile` with call stacks, on one thread, beside libipt's block decoder."""
import sys

import measure


def main() -> int:
    table = measure.Table("Call stacks, against refdecode blocks")
    speedups = []
    for name in measure.PROGRAMS:
        ours, peer = measure.race(measure.retread_on(name, "profile", "--jobs", "1"),
                                  measure.refdecode_on(name))
        speedups.append(table.speedup(f"profile --jobs 1: {name}", ours, peer))
    table.row("profile --jobs 1: geometric mean", measure.geometric_mean(speedups), floor=5)
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
