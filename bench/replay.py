#!/usr/bin/python3
"""`replay`: opening a recording and searching all of it, beside `profile`; and the time of a step."""
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import PROGRAMS, RETREAD, Command, Table, Word, corpus, geometric_mean, peak_bytes, race
from scale import build

STEPS = 500
LONG_MEGABYTES = int(os.environ.get("RETREAD_REPLAY_MB", "420"))


def seconds_in_gdb(recording: list[Word], *commands: str) -> list[float]:
    """The time of each command, in one session. Reading debug data is gdb's own work, and is left out."""
    words = ["-nx", "-batch", "-readnever", "-ex", "python import time"]
    for command in commands:
        words += ["-ex", "python start = time.perf_counter()", "-ex", command,
                  "-ex", "python print('seconds', time.perf_counter() - start)"]
    output = subprocess.run([RETREAD, "replay", *recording, "--", *words], check=True, capture_output=True,
                            text=True)
    if "No more reverse-execution history" not in output.stdout:
        sys.exit(f"gdb did not come to the start of the recording:\n{output.stdout}{output.stderr}")
    return [float(line.split()[1]) for line in output.stdout.splitlines() if line.startswith("seconds ")]


def opening(recording: list[Word]) -> Command:
    return Command([RETREAD, "replay", "--gdb", "true", *recording])


def measure(table: Table, name: str, recording: list[Word]) -> tuple[float, float]:
    opened, profile = race(opening(recording), Command([RETREAD, "profile", *recording]), rounds=2)
    steps, _, search = seconds_in_gdb(recording, f"reverse-stepi {STEPS}", "break *0x10", "reverse-continue")
    share = table.row(f"opening {name}, against profile", opened.seconds / profile.seconds,
                      detail=f"{1000 * opened.seconds:.0f} ms against {1000 * profile.seconds:.0f} ms")
    table.row("  reverse-continue over all, against profile", search / profile.seconds)
    table.row("  one reverse-stepi, with gdb's share", 1000 * steps / STEPS, unit="ms", ceiling=20)
    return share, search / profile.seconds


def main() -> int:
    table = Table("Replaying in gdb")
    shares = [measure(table, name, ["--symfs", corpus(name) / "root", corpus(name) / "perf.data"])
              for name in PROGRAMS]
    table.row("opening: geometric mean", geometric_mean(share for share, _ in shares), ceiling=1.5)
    table.row("reverse-continue: geometric mean", geometric_mean(share for _, share in shares), ceiling=3)
    with tempfile.TemporaryDirectory() as folder:
        recording: list[Word] = [build("long", LONG_MEGABYTES, Path(folder, "long"))]
        measure(table, f"{LONG_MEGABYTES} MB of calls", recording)
        table.row("  peak memory", peak_bytes(opening(recording)) / 2**20, unit="MB", ceiling=256)
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
