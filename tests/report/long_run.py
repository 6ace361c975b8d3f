"""A recording of any size, of a server whose requests vary, and of which one rehashes its table.

It has about the density of a real program's: a call every 5 bytes and 35 instructions.

usage: long_run.py MEGABYTES FOLDER    writes FOLDER/perf.data
"""
import random
import sys
from pathlib import Path

import harness
import perfdata
from perfdata import PerfData, pad, pgd, pge, psb, timestamp, tip, tnt, words

PID, BASE, TEXT = 100, 0x7f0000000000, 0x1000
SEGMENT_BYTES, SEGMENTS_A_PIECE, KINDS_OF_SEGMENT = 16_000, 8, 32
PLANTED_AT, PLANTED_ROUNDS = 0.61, 12
INSTRUCTIONS_A_NANOSECOND = 2
AFTER_SYSTEM_CALL = 6  # bytes into `serve`
SHORT_TIP, DATA_SIZE_AT = b"\x2d", 48


class Segment:
    """The trace of some requests, up to a system call. The first may rehash."""

    def __init__(self, addresses, seed, is_light, rehashes=False):
        self.addresses, self.random, self.is_light = addresses, random.Random(seed), is_light
        self.trace, self.outcomes, self.instructions = bytearray(), "", 2
        while len(self.trace) < SEGMENT_BYTES:
            self.request(rehashes)
            rehashes = False
            self.run(1, "nt"[len(self.trace) < SEGMENT_BYTES])
        self.trace += tnt(self.outcomes)

    def run(self, instructions, outcomes):
        self.instructions += instructions
        self.outcomes += outcomes

    def call(self, name):
        address = self.addresses[name]
        self.trace += tnt(self.outcomes) + (pad(tip(address), 16) if self.is_light else SHORT_TIP
                                            + words(address)[:2])
        self.outcomes = ""
        self.instructions += 1

    def loop(self, name, length, rounds):
        self.call(name)
        self.run(length * rounds + 1, "t" * (rounds - 1) + "nt")

    def search(self, name, rounds):
        self.call(name)
        for left in reversed(range(rounds)):
            self.loop("compare", 5, self.random.randint(1, 12))
            self.run(2, "nt"[left > 0])
        self.run(1, "t")

    def request(self, rehashes):
        self.call("handle")
        self.loop("parse", 6, self.random.randint(4, 24))
        self.search("look_up", self.random.randint(1, 5))
        self.run(1, "tn"[rehashes])
        if rehashes:
            self.search("rehash", PLANTED_ROUNDS)
        self.run(1, "t")

    def at(self, time):
        """Its packets, and the time after them."""
        end = time + self.instructions // INSTRUCTIONS_A_NANOSECOND
        serve = self.addresses["serve"]
        system_call = timestamp(end) + pgd() + timestamp(end + 500) + pge(serve + AFTER_SYSTEM_CALL)
        return psb(time, at=serve) + self.trace + system_call, end + 501


def write(megabytes, folder, is_light=False):
    """A light one has whole addresses and padding, so a quarter of the calls in as many bytes."""
    library, path = folder / "liblong.so", folder / "perf.data"
    harness.run("gcc", "-g", "-shared", "-nostdlib", f"-Wl,-Bsymbolic,-Ttext={TEXT:#x}", "-o", library,
                Path(__file__).resolve().parent / "programs/long_run.S")
    symbols = (line.split() for line in harness.run("nm", "--defined-only", library).stdout.splitlines())
    addresses = {name: BASE + int(address, 16) - TEXT for address, _, name in symbols}
    usual = [Segment(addresses, seed, is_light) for seed in range(KINDS_OF_SEGMENT)]
    planted, choices = Segment(addresses, -1, is_light, rehashes=True), random.Random(1)

    data = PerfData()
    data.features.clear()  # they would follow the records
    data.comm(PID, "long", time=1, exec=True)
    data.mmap(PID, BASE, 0x1000, library, offset=TEXT, time=2)
    head = data.bytes()
    start = len(head) - sum(map(len, data.preamble() + data.records))
    time, pieces = 10**9, -(-(megabytes << 20) // (SEGMENTS_A_PIECE * SEGMENT_BYTES))
    with path.open("wb") as file:
        file.write(head)
        for piece in range(pieces):
            traces, is_planted = [], piece == int(PLANTED_AT * pieces)
            for segment in choices.choices(usual, k=SEGMENTS_A_PIECE) + [planted] * is_planted:
                trace, time = segment.at(time)
                traces.append(trace)
            data.records.clear()
            data.trace(b"".join(traces), tid=PID)
            data.add(perfdata.FINISHED_ROUND)
            file.writelines(data.records)
        size = file.tell() - start
        file.seek(DATA_SIZE_AT)
        file.write(words(size))
    return path


if __name__ == "__main__":
    write(int(sys.argv[1]), Path(sys.argv[2]))
