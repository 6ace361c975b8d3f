"""What a window and the end of a 4 GB recording cost, against counting all of it."""
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import RETREAD, Command, Table, corpus, peak_bytes, race, rearranged

SIZE, WINDOW_NS = 4 << 30, 100_000


def main() -> int:
    table = Table("Seeking in 4 GB: the share of the time of stats")
    with tempfile.TemporaryDirectory(prefix="retread-bench-") as scratch:
        repeats = -(-SIZE // (corpus("python") / "trace.pt").stat().st_size)
        source = rearranged("python", "repeated", repeats, Path(scratch, "perf.data"))

        def command(*words: str) -> Command:
            return Command([RETREAD, *words, "--jobs=1", *source], {"TMPDIR": "/nonexistent"})

        last = subprocess.check_output(command("insns", "--last=1").words, text=True)
        middle = int(last.split()[0].replace(".", "")) * 3 // 5
        window = f"--time={middle}ns,{middle + WINDOW_NS - 1}ns"
        whole, = race(command("stats"), rounds=1)
        for work, words in (("insns --last 50", ("insns", "--last=50")),
                            ("insns of 0.1 ms", ("insns", window)), ("stats of 0.1 ms", ("stats", window))):
            cost, = race(command(*words))
            table.row(work, 100 * cost.seconds / whole.seconds, ceiling=5, unit="%",
                      detail=f"{cost.seconds:.3f} s against {whole.seconds:.1f} s")
        # Any use of a temporary file would fail.
        table.row("memory of calls --last 50, with no TMPDIR",
                  peak_bytes(command("calls", "--last=50")) / 2**20, unit="MB")
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
