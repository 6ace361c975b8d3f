#!/usr/bin/python3
"""refdecode, built against the system's libipt, on that library and on ours."""
import sys

import measure

OURS = {"LD_LIBRARY_PATH": str(measure.BUILD / "compat/lib")}
# The system's instruction decoder takes a quarter of a minute a workload, so it gets only the largest code.
RACES = [*(("blocks", name, 2.0) for name in (*measure.PROGRAMS, "python-cyc", "sqlite-plain")),
         ("insns", "cc1", 4.0)]


def main() -> int:
    if not (measure.BUILD / "compat/lib/libipt.so.2").exists():
        sys.exit("libipt.so.2 is not built")
    table = measure.Table("libipt.so.2 against the system's, under refdecode")
    for mode, name, floor in RACES:
        peer = measure.refdecode_on(name, mode)
        ours, theirs = measure.race(measure.Command(peer.words, OURS), peer, rounds=1)
        table.speedup(f"{mode}, {name}", ours, theirs, floor)
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
