#!/usr/bin/env python3
"""usage: rearranged.py WORKLOAD_FOLDER repeated|by-thread|by-cpu COUNT SEGMENTS OUTPUT

Makes a perf.data from the first SEGMENTS of one workload's trace, or all for 0: COUNT runs of them in a row,
or COUNT threads that run them at once. Its code is in the workload's root.
Run it with tests/support in PYTHONPATH.
"""
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Optional

from perfdata import CPUS, PerfData, fup, pgd, pge, timestamp  # type: ignore[import]

PID, PSB, PSBEND = 4242, b"\x02\x82" * 8, b"\x02\x23"
TSC, MODE, EXTENDED, FUP = 0x19, 0x99, 0x02, 0x1d
EXTENDED_SIZES, ADDRESS_SIZES = {0x73: 7, 0x03: 4, 0x43: 8}, {1: 2, 2: 4, 3: 6, 4: 6, 6: 8}


@dataclass
class Segment:
    data: bytes
    tsc_at: int = 0
    tsc: int = 0
    address: Optional[int] = None  # at its start, if tracing is on

    def at(self, tsc: int) -> bytes:
        return self.data[:self.tsc_at] + bytes(timestamp(tsc)) + self.data[self.tsc_at + 8:]


def parse(data: bytes) -> Segment:
    segment, at = Segment(data), len(PSB)
    while not data.startswith(PSBEND, at):
        opcode, size = data[at], 1
        if opcode == TSC:
            segment.tsc_at, segment.tsc, size = at, int.from_bytes(data[at + 1:at + 8], "little"), 8
        elif opcode & 0x1f == FUP:
            size += ADDRESS_SIZES[opcode >> 5]
            segment.address = int.from_bytes(data[at + 1:at + size], "little")
        elif opcode in (MODE, EXTENDED):
            size = 2 if opcode == MODE else EXTENDED_SIZES[data[at + 1]]
        at += size
    return segment


def turn(segments: list[Segment], first: int, end: int, start: int) -> tuple[bytes, int]:
    """These segments from tracing off to tracing off, moved to a start time. Also gives their end time."""
    shift = start - segments[first].tsc
    opening, closing = segments[first].address, segments[end].address
    body = b"".join(segment.at(segment.tsc + shift) for segment in segments[first:end])
    stop = segments[end].tsc + shift
    before = b"" if opening is None else PSB + timestamp(start) + b"\x99\x01" + PSBEND + pge(opening)
    return before + body + timestamp(stop) + (b"" if closing is None else fup(closing) + pgd()), stop


def repeated(data: Any, segments: list[Segment], count: int) -> Iterator[None]:
    now = 1000
    for _ in range(count):
        trace, now = turn(segments, 0, len(segments) - 1, now + 1000)
        data.trace(trace + bytes(-len(trace) % 8), tid=PID)
        yield


def at_once(data: Any, segments: list[Segment], count: int) -> Iterator[None]:
    """By CPU, a thread runs one segment in each turn, and moves to another CPU for the next."""
    each, clocks = len(segments) - 1, [1000] * CPUS
    streams = [bytearray() for _ in range(CPUS)]
    for thread in range(count):
        data.comm(PID, "worker", tid=PID + thread, time=3)
        if not data.per_cpu:
            data.trace(turn(segments, 0, each, 1000)[0], tid=PID + thread)
    for step in range(each if data.per_cpu else 0):
        clocks = [max(clocks)] * CPUS
        for thread in range(count):
            cpu = (thread + step) % CPUS
            data.switch(cpu, clocks[cpu] + 100, after=(PID, PID + thread))
            trace, clocks[cpu] = turn(segments, step, step + 1, clocks[cpu] + 200)
            data.switch(cpu, clocks[cpu] + 50, before=(PID, PID + thread))
            streams[cpu] += trace
    for cpu, stream in enumerate(streams):
        if stream:
            data.trace(bytes(stream), cpu=cpu)
    yield


def main(workload: str, shape: str, count: str, length: str, output: str) -> None:
    data = PerfData(per_cpu=shape == "by-cpu")
    data.comm(PID, "workload", time=1, exec=True)
    for line in Path(workload, "maps.txt").read_text().splitlines():
        *numbers, path = line.split(maxsplit=3)
        start, size, offset = (int(number, 16) for number in numbers)
        data.mmap(PID, start, size, path, offset=offset, time=2)
    segments = [parse(PSB + rest) for rest in Path(workload, "trace.pt").read_bytes().split(PSB)[1:]]
    segments = segments[:int(length) + 1] if int(length) else segments
    with open(output, "wb") as file:
        file.write(data.bytes(pipe=True))
        data.records.clear()
        for _ in (repeated if shape == "repeated" else at_once)(data, segments, int(count)):
            file.writelines(data.records)
            data.records.clear()


if __name__ == "__main__":
    main(*sys.argv[1:])
