#!/usr/bin/env python3
"""`diff` and `crash`, against `profile` of the same recording."""
import sys

from measure import PROGRAMS, Command, Table, corpus, peak_bytes, race, retread_on

MOST_FOR_DIFF = 2.2


def diff_of(name: str, *words: str) -> Command:
    return retread_on(name, "diff", *words, corpus(name) / "perf.data")


def main() -> int:
    table = Table("Time against `profile`")
    for name in PROGRAMS:
        works = {"diff": diff_of(name), "diff --first, never parting": diff_of(name, "--first"),
                 "crash": retread_on(name, "crash")}
        profile, *costs = race(retread_on(name, "profile"), *works.values(), rounds=5)
        for work, cost in zip(works, costs):
            table.row(f"{work}, {name}", cost.seconds / profile.seconds,
                      ceiling=MOST_FOR_DIFF if work == "diff" else None,
                      detail=f"{1000 * cost.seconds:.0f} ms against {1000 * profile.seconds:.0f} ms")
    table.row("peak memory of diff, against profile", max(
        peak_bytes(diff_of(name)) / peak_bytes(retread_on(name, "profile")) for name in PROGRAMS))
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
