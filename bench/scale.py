"""How CPU time and memory grow with a recording: in length, threads, mappings and depth."""
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BUILD, RETREAD, SOURCE, Command, Table, peak_bytes, race

GROWTH = 10
# Ten times the input may cost this many times more for each instruction: tables outgrow the caches.
MOST_SLOWING = 2
MOST_MEMORY_GROWTH = 1.5  # with the length of a trace

VIEWS = {
    "stats": ["stats"],
    "insns": ["insns", "--format", "addr"],
    "calls": ["calls", "--format", "json"],
    "profile": ["profile"],
    "coverage": ["coverage"],
    "timeline": ["timeline"],
    "report": ["report"],
    "pack": ["pack"],
}

# Each shape of tests/scale/shapes.py, its smaller size, and what that size counts.
SHAPES = [
    ("long", 4, "MB"),
    ("threads", 300, "threads"),
    ("relay", 3000, "brief threads"),
    ("switches", 300, "threads on 4 CPUs"),
    ("files", 1000, "files"),
    ("plugins", 3000, "passing mappings"),
    ("forks", 3000, "forks and mappings"),
    ("samples", 4000, "AUX samples"),
    ("compiled", 3000, "JIT functions"),
    ("pokes", 3000, "text pokes"),
    ("recursion", 100_000, "frames"),
]


def build(shape: str, size: int, folder: Path) -> Path:
    """Writes the recording, and checks that all of it decodes."""
    folder.mkdir()
    environment = {**os.environ, "PYTHONPATH": str(SOURCE / "tests/support"), "RETREAD_BUILD": str(BUILD)}
    wanted = subprocess.check_output([sys.executable, str(SOURCE / "tests/scale/shapes.py"), shape, str(size),
                                      str(folder)], env=environment)
    stats = subprocess.check_output([RETREAD, "stats", folder / "perf.data"]).split()
    if stats[stats.index(b"instructions") + 1] != wanted.strip():
        sys.exit(f"{shape} of size {size} does not give {int(wanted)} instructions")
    return folder / "perf.data"


def compare(table: Table, shape: str, size: int, unit: str, views: list[str]) -> None:
    """Gives the view whose time grows most, and for a trace that only gets longer, the same for memory."""
    times, peaks = [], []
    with tempfile.TemporaryDirectory() as folder:
        paths = [build(shape, each, Path(folder, str(each))) for each in (size, GROWTH * size)]
        for view in views:
            commands = [Command([RETREAD, *VIEWS[view], *["--jobs", "1"] * (view != "pack"), path])
                        for path in paths]
            small, = race(commands[0])
            large, = race(commands[1], rounds=1)
            times.append((large.cpu_seconds / small.cpu_seconds / GROWTH, view, large.cpu_seconds))
            if shape == "long":
                first, second = map(peak_bytes, commands)
                peaks.append((second / first, view, second))
    work = f"{size:,} to {GROWTH * size:,} {unit}"
    ratio, view, seconds = max(times)
    table.row(f"{work}, time", ratio, ceiling=MOST_SLOWING, detail=f"{view}, {seconds:.2f} s")
    if peaks:
        ratio, view, peak = max(peaks)
        table.row(f"{work}, memory", ratio, ceiling=MOST_MEMORY_GROWTH, detail=f"{view}, {peak >> 20} MB")


def main() -> int:
    table = Table("Ten times the size: CPU time for each unit, and peak memory, in the view that does worst")
    for shape, size, unit in SHAPES:
        compare(table, shape, size, unit, list(VIEWS))
    compare(table, "long", 420, "MB", ["stats"])
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
