"""Coverage against libipt's block decoder, and the timeline against perf script, on one thread."""
import sys

from measure import PROGRAMS, Command, Table, corpus, race, refdecode_on, retread_on, run_once


def perf_script_on(name: str) -> Command:
    folder = corpus(name)
    return Command(["perf", "script", "--itrace=cr", "--symfs", folder / "root", "-i", folder / "perf.data"])


def main() -> int:
    table = Table("Coverage and timeline")
    for name in PROGRAMS:
        edges = retread_on(name, "coverage", "--format", "edges", "--jobs", "1")
        ours, theirs = race(edges, refdecode_on(name))
        table.speedup(f"edges of {name}, refdecode blocks", ours, theirs, floor=10)
    for name in PROGRAMS:
        ours, = race(retread_on(name, "timeline", "--jobs", "1"))
        # It takes too long to run more than once.
        theirs = run_once(perf_script_on(name))
        table.speedup(f"timeline of {name}, perf script", ours, theirs, floor=20)
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
