#!/usr/bin/env python3
"""Shards: the slowest of eight against the whole run, and their merge, over 4 billion instructions."""
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import RETREAD, Command, Table, Word, race, rearranged

SHARDS, REPEATS = 8, 20
FLOORS = {
    "stats": None, "profile --flat --format=text": None, "profile --format=text": 4,
    "profile --format=folded": 4, "coverage --format=edges": None
}


def measure(folder: Path) -> int:
    table = Table(
        f"The slowest of {SHARDS} shards against the whole run, on one thread each")
    source = rearranged("python", "repeated", REPEATS, folder / "perf.data")
    files = [folder / f"{shard}.shard" for shard in range(SHARDS)]
    for view, floor in FLOORS.items():
        words: list[Word] = [RETREAD, *view.split(), "--jobs=1", *source]
        merging: list[Word] = [RETREAD, "merge", *files]
        whole, *shards, merge = race(
            Command(words),
            *(Command([*words, f"--shard={shard}/{SHARDS}", "-o", files[shard]]) for shard in range(SHARDS)),
            Command(merging))
        if subprocess.check_output(merging) != subprocess.check_output(words):
            sys.exit(f"the merged shards of {view} differ from the whole run")
        slowest, size = max(shards).seconds, max(file.stat().st_size for file in files)
        detail = f"{slowest:.2f} s against {whole.seconds:.2f} s; merge {merge.seconds:.2f} s; {size} bytes"
        table.row(view, whole.seconds / slowest, floor=floor, detail=detail)
    return table.status()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="retread-bench-") as scratch:
        sys.exit(measure(Path(scratch)))
