#!/usr/bin/env python3
"""Decoding: whole processes, cold, beside libipt and perf."""
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import (BUILD, PROGRAMS, RETREAD, Command, Table, corpus, geometric_mean, peak_bytes, race,
                     refdecode_on, retread_on)

PERF_LINES = 10_000_000  # perf would need minutes for all
MEGABYTE = 1 << 20


def counting(table: Table) -> None:
    stats, profiles, scaling = [], [], []
    for name in *PROGRAMS, "python-cyc":
        peer, = race(refdecode_on(name))
        one, two, flat = race(retread_on(name, "stats", "--jobs", "1"),
                              retread_on(name, "stats", "--jobs", "2"),
                              retread_on(name, "profile", "--flat", "--jobs", "1"), rounds=9)
        ratio = table.speedup(f"stats --jobs 1, {name}", one, peer, floor=10 if name in PROGRAMS else 8)
        if name in PROGRAMS:
            stats.append(ratio)
            profiles.append(table.speedup(f"profile --flat --jobs 1, {name}", flat, peer))
            scaling.append(table.speedup(f"--jobs 2 against --jobs 1, {name}", two, one))
    table.row("stats --jobs 1, geometric mean", geometric_mean(stats), floor=30)
    table.row("profile --flat --jobs 1, geometric mean", geometric_mean(profiles), floor=12)
    table.row("--jobs 2 against --jobs 1, geometric mean", geometric_mean(scaling), floor=1.6)


def bitmap_seconds_a_byte(name: str, *run_size: str) -> float:
    words = subprocess.check_output([BUILD / "bench/corpus/bench_bitmap", corpus(name), *run_size]).split()
    return float(words[0]) / int(words[1])


def bitmaps(table: Table) -> None:
    """A fuzzer keeps its decoder, so these are warm. A short run has one PSB, and so only one lane."""
    whole, short = [], []
    for name in (f"{program}-plain" for program in PROGRAMS):
        peer, = race(refdecode_on(name))
        peer_a_byte = peer.cpu_seconds / (corpus(name) / "trace.pt").stat().st_size
        whole.append(table.row(f"bitmap, warm, {name}", peer_a_byte / bitmap_seconds_a_byte(name)))
        short.append(peer_a_byte / bitmap_seconds_a_byte(name, "4096"))
    table.row("bitmap, warm, geometric mean", geometric_mean(whole), floor=20)
    table.row("bitmap, runs of 4 KB, geometric mean", geometric_mean(short), floor=10)


def perf_lines_a_second(folder: Path) -> float:
    """Over its first lines, from the first one on, so that its start-up is not held against it."""
    words = ["perf", "script", "--itrace=i0ns", "-F", "ip", "--symfs", str(folder / "root"), "-i",
             str(folder / "perf.data")]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as perf:
        assert perf.stdout
        perf.stdout.readline()
        lines, start = 0, time.perf_counter()
        while lines < PERF_LINES and (piece := perf.stdout.read(MEGABYTE)):
            lines += piece.count(b"\n")
        seconds = time.perf_counter() - start
        perf.kill()
    return lines / seconds


def listing(table: Table) -> None:
    for name in PROGRAMS:
        folder = corpus(name)
        ours, = race(retread_on(name, "insns", "--format", "addr", "--jobs", "1"))
        rate = int((folder / "truth.txt").read_text().split()[1]) / ours.seconds
        peer = perf_lines_a_second(folder)
        table.row(f"insns --format addr, {name}", rate / peer, floor=50,
                  detail=f"{rate / 1e6:.0f} against {peer / 1e6:.2f} million lines a second")


def memory(table: Table) -> None:
    peaks, growths = [], []
    for name in PROGRAMS:
        folder = corpus(name)
        with tempfile.NamedTemporaryFile() as repeated:
            repeated.writelines([(folder / "trace.pt").read_bytes()] * 10)
            repeated.flush()
            once, tenfold = (peak_bytes(Command([RETREAD, "stats", "--symfs", folder / "root", "--maps",
                                                 folder / "maps.txt", trace]))
                             for trace in (folder / "trace.pt", Path(repeated.name)))
        peaks += [tenfold, peak_bytes(retread_on(name, "profile", "--flat"))]
        growths.append(100 * (tenfold / once - 1))
    table.row("peak memory, the largest", max(peaks) / MEGABYTE, ceiling=256, unit="MB")
    table.row("growth on a stream ten times over, the largest", max(growths), ceiling=20, unit="%")


def main() -> int:
    table = Table("Decoding")
    counting(table)
    bitmaps(table)
    listing(table)
    memory(table)
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
