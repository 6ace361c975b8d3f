#!/usr/bin/python3
"""`replay`: opening a recording and searching all of it, beside `profile`; and the time of a step."""
import subprocess
import sys

from measure import PROGRAMS, Table, corpus, geometric_mean, peak_bytes, race, retread_on

STEPS = 500
OPEN = ["replay", "--gdb", "true"]


def seconds_in_gdb(name: str, *commands: str) -> list[float]:
    """The time of each command, in one session. Reading debug data is gdb's own work, and is left out."""
    words = ["-nx", "-batch", "-readnever", "-ex", "python import time"]
    for command in commands:
        words += ["-ex", "python start = time.perf_counter()", "-ex", command,
                  "-ex", "python print('seconds', time.perf_counter() - start)"]
    output = subprocess.run([*retread_on(name, "replay").words, "--", *words], check=True,
                            capture_output=True,
                            text=True)
    if "No more reverse-execution history" not in output.stdout:
        sys.exit(f"gdb did not come to the start of the recording:\n{output.stdout}{output.stderr}")
    return [float(line.split()[1]) for line in output.stdout.splitlines() if line.startswith("seconds ")]


def measure(table: Table, name: str) -> tuple[float, float]:
    opened, profile = race(retread_on(name, *OPEN), retread_on(name, "profile"))
    steps, _, search = seconds_in_gdb(name, f"reverse-stepi {STEPS}", "break *0x10", "reverse-continue")
    share = table.row(f"opening {name}, against profile", opened.seconds / profile.seconds,
                      detail=f"{1000 * opened.seconds:.0f} ms against {1000 * profile.seconds:.0f} ms")
    table.row("  reverse-continue over all, against profile", search / profile.seconds)
    table.row("  one reverse-stepi, with gdb's share", 1000 * steps / STEPS, unit="ms", ceiling=20)
    return share, search / profile.seconds


def main() -> int:
    table = Table("Replaying in gdb")
    shares = [measure(table, name) for name in PROGRAMS]
    table.row("opening: geometric mean", geometric_mean(share for share, _ in shares), ceiling=1.5)
    table.row("reverse-continue: geometric mean", geometric_mean(share for _, share in shares), ceiling=3)
    largest = max(PROGRAMS, key=lambda name: (corpus(name) / "perf.data").stat().st_size)
    ours, theirs = (peak_bytes(retread_on(largest, *words)) for words in (OPEN, ["profile"]))
    table.row(f"peak memory for {largest}, against profile", ours / theirs, ceiling=1.5,
              detail=f"{ours >> 20} MB")
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
