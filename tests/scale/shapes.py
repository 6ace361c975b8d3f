"""Large recordings whose every instruction is known. Each shape grows in line with its `size`.

usage: shapes.py SHAPE SIZE FOLDER    writes FOLDER/perf.data, and prints the number of instructions
"""
import collections
import functools
import struct
import sys
from pathlib import Path

import harness
import perfdata
from perfdata import CPUS, PerfData, fup, pgd, pge, psb, timestamp, tip, tnt, words

PID = 100
BASE, SPACING, HEAP = 0x7f0000000000, 0x10000, 0x7f0100000000
SERVE, HANDLE, DESCEND = 0, 6, 10  # from the start of a mapping
TEXT_OFFSET, TEXT_SIZE = 0x1000, 0x1000
BUILD_ID = b"\xab" * 20
ROUNDS = 5  # of the loop in `handle`
DATA_SIZE_AT = 48


@functools.lru_cache
def library():
    with harness.cache_lock("scale-service") as path:
        harness.run("gcc", "-g", "-shared", "-nostdlib", f"-Wl,--build-id=0x{BUILD_ID.hex()},-Bsymbolic",
                    f"-Wl,-Ttext={TEXT_OFFSET:#x}", Path(__file__).parent / "programs/service.S", "-o", path)
        return path.read_bytes()


def handle_code():
    return library()[TEXT_OFFSET + HANDLE:TEXT_OFFSET + DESCEND]


class Recording(PerfData):
    """Keeps count of what its trace runs, and can be written a part at a time."""

    def __init__(self, folder, **options):
        super().__init__(**options)
        self.features.clear()  # they would follow the records
        self.folder, self.path = folder, folder / "perf.data"
        self.own = collections.Counter()  # instructions, by function
        self.calls = self.requests = self.gaps = self.now = 0  # a request is a call from `serve`
        self.threads = 1
        self.comm(PID, "service", time=self.tick(), exec=True)
        self.later = ()  # records that are made only while they are written

    @property
    def instructions(self):
        return sum(self.own.values())

    def tick(self, step=100):
        self.now += step
        return self.now

    def file(self, number=0):
        """A copy of the library with a build id of its own."""
        path = self.folder / f"lib{number}.so"
        if not path.exists():
            path.write_bytes(library().replace(BUILD_ID, (number + 1).to_bytes(20, "little")))
        return path

    def load(self, slot=0, file=0, pid=PID):
        address = BASE + slot * SPACING
        self.mmap(pid, address, TEXT_SIZE, self.file(file), offset=TEXT_OFFSET, time=self.tick())
        return address

    def count(self, calls, visits=1):
        self.calls += calls
        self.requests += calls
        self.own.update(serve=2 * calls + visits, handle=(2 * ROUNDS + 1) * calls)

    def visit(self, caller, *callees):
        """The trace of `serve` in one mapping, which calls `handle` in each of the others."""
        self.count(len(callees))
        requests = (request(callee, again=left > 0) for callee, left in zip(callees, count_down(callees)))
        return timestamp(self.tick()) + pge(caller + SERVE) + b"".join(requests) + pgd()

    def deliver(self, trace, tid=PID, cpu=-1, pid=PID):
        """A piece of trace with its AUX record."""
        offset = self.offsets.get(cpu if cpu >= 0 else self.queues.get(tid), 0)
        self.aux(offset, len(trace), tid, time=self.tick(), cpu=cpu, pid=pid)
        self.trace(trace, tid=tid if cpu < 0 else -1, cpu=cpu)

    def segment(self, caller, *callees):
        return psb(self.tick()) + self.visit(caller, *callees)

    def pour(self, file, pipe=False):
        file.write(self.bytes(pipe=pipe))
        self.records.clear()
        for _ in self.later:
            file.writelines(self.records)
            self.records.clear()

    def save(self):
        start = len(self.bytes()) - sum(map(len, self.preamble() + self.records))
        with self.path.open("wb") as file:
            self.pour(file)
            size = file.tell() - start
            file.seek(DATA_SIZE_AT)
            file.write(words(size))
        return self


def count_down(items):
    return reversed(range(len(items)))


@functools.lru_cache
def request(callee, again):
    """A call of `handle`, its loop and its return, and the choice of whether to serve another."""
    return tip(callee + HANDLE) + tnt("t" * (ROUNDS - 1) + "nt" + "nt"[again])


def long(folder, size):
    """One thread's `size` MB in pieces of 128 KB. A segment has about 16 KB, as perf's do."""
    recording = Recording(folder)
    code, calls, segments = recording.load(), 1480, 8
    body = pge(code + SERVE) + request(code, True) * (calls - 1) + request(code, False) + pgd()

    def pieces():
        while recording.offsets.get(0, 0) < size << 20:
            recording.count(segments * calls, visits=segments)
            recording.deliver(b"".join(psb(recording.tick(20_000)) + body for _ in range(segments)))
            recording.add(perfdata.FINISHED_ROUND)
            yield

    recording.later = pieces()
    return recording


def start_threads(recording, count):
    recording.threads = count
    tids = range(PID, PID + count)
    for tid in tids[1:]:
        recording.fork(PID, PID, tid, time=recording.tick())
        recording.comm(PID, f"worker-{tid}", tid=tid, time=recording.tick())
    return tids


def threads(folder, size, turns=10, calls=30):
    """A stream for each of `size` threads, which all live at once."""
    recording = Recording(folder)
    code = recording.load()
    tids = start_threads(recording, size)
    for _ in range(turns):
        for tid in tids:
            recording.deliver(recording.segment(code, *[code] * calls), tid)
    return recording


def relay(folder, size):
    """A stream for each of `size` threads, of which each ends before the next starts."""
    recording = Recording(folder)
    code = recording.load()
    for tid in start_threads(recording, size):
        recording.deliver(recording.segment(code, *[code] * 3), tid)
    return recording


def switches(folder, size, turns=20):
    """A stream for each CPU. `size` threads take turns, and each is preempted in the middle of a call."""
    recording = Recording(folder, per_cpu=True, switches="wide")
    code = recording.load()
    tids = start_threads(recording, size)
    # The return comes on another CPU, so it cannot be compressed.
    ending = pge(code + HANDLE) + tnt("t" * (ROUNDS - 1) + "n") + tip(code + SERVE + 2)
    preempted = tip(code + HANDLE) + fup(code + HANDLE) + pgd()
    calls = request(code, True) * 10
    running, traces = [None] * CPUS, [[] for _ in range(CPUS)]
    recording.count(size * 11 * turns, visits=size)
    for turn in range(turns + 1):
        trace = ending + tnt("nt"[turn < turns]) if turn else pge(code + SERVE)
        trace += calls + preempted if turn < turns else pgd()
        for tid in tids:
            cpu = (tid + turn) % CPUS
            recording.switch(cpu, recording.tick(), running[cpu], (PID, tid))
            running[cpu] = PID, tid
            traces[cpu].append((timestamp if traces[cpu] else psb)(recording.tick()) + trace)
            if len(traces[cpu]) == 100:
                recording.deliver(b"".join(traces[cpu]), tid, cpu)
                traces[cpu].clear()
    for cpu in range(CPUS):
        if traces[cpu]:
            recording.deliver(b"".join(traces[cpu]), running[cpu][1], cpu)
    return recording


def files(folder, size, passes=10):
    """One process maps `size` distinct files, and calls each in turn from the first."""
    recording = Recording(folder)
    codes = [recording.load(slot, file=slot) for slot in range(size)]
    for _ in range(passes):
        for first in range(0, size, 500):
            recording.deliver(recording.segment(codes[0], *codes[first:first + 500]))
    return recording


def absent_files(folder, size):
    """As `files`, but every second one is gone."""
    recording = Recording(folder)
    codes = [recording.load(slot, file=slot) for slot in range(0, size, 2)]
    for number, code in enumerate(codes):
        absent = code + SPACING
        recording.mmap(PID, absent, TEXT_SIZE, folder / f"absent{number}.so", time=recording.tick())
        recording.deliver(recording.segment(code, code) + pge(absent) + tnt("tn") + pgd())
    recording.gaps = len(codes)
    return recording


def plugins(folder, size):
    """`size` mappings come and go at a few addresses, among a tenth as many that stay."""
    recording = Recording(folder)
    kept = [recording.load(slot) for slot in range(size // 10)]
    for first in range(0, size, 100):
        trace = psb(recording.tick())
        for number in range(first, first + 100):
            plugin = recording.load(len(kept) + number % 10, file=number % 7)
            trace += recording.visit(kept[number % len(kept)], *[plugin] * 10)
        recording.deliver(trace)
    return recording


def forks(folder, size):
    """A process with `size` mappings forks as many children, and each replaces one mapping and runs."""
    recording = Recording(folder, per_cpu=True)
    codes = [recording.load(slot) for slot in range(size)]
    recording.threads = size
    for slot, code in enumerate(codes):
        child, cpu = PID + 1 + slot, slot % CPUS
        recording.fork(PID, child, time=recording.tick())
        recording.switch(cpu, recording.tick(), after=(child, child))
        recording.load(slot, file=1, pid=child)
        recording.deliver(recording.segment(codes[0], *[code, codes[-1]] * 5), child, cpu, child)
        recording.exit(child, time=recording.tick(), cpu=cpu)
    return recording


def samples(folder, size):
    """`size` samples, each with some trace and a copy of the stack, from a tenth as many threads."""
    recording = Recording(folder, sampled=["registers", "stack", "aux"])
    code = recording.load()
    tids = start_threads(recording, size // 10)
    for number in range(size):
        trace = recording.segment(code, *[code] * 10)
        recording.sample(PID, tids[number % len(tids)], recording.tick(), ip=code + HANDLE, aux=trace,
                         registers={7: 0x7ffc0000, 8: code + HANDLE}, stack=bytes(64))
    return recording


def compiled(folder, size):
    """A JIT compiler writes `size` functions to a tenth as many addresses, and each is called."""
    recording = Recording(folder)
    code, dump = recording.load(), folder / f"jit-{PID}.dump"
    body = handle_code()
    loads = [struct.pack("<6IQQ", 0x4a695444, 1, 40, 62, 0, PID, 0, 1)]
    recording.mmap(PID, HEAP - TEXT_SIZE, TEXT_SIZE, dump, time=recording.tick())
    for number in range(size):
        address = HEAP + number % (size // 10) * 64
        load = struct.pack("<II", PID, PID) + words(address, address, len(body), number) + b"handle\0" + body
        recording.mmap(PID, HEAP, 1 << 30, "//anon", time=recording.tick())
        loads.append(struct.pack("<IIQ", 0, 16 + len(load), recording.tick()) + load)
        recording.deliver(recording.segment(code, *[address - HANDLE] * 10))
    dump.write_bytes(b"".join(loads))
    return recording


def pokes(folder, size):
    """The kernel rewrites `size` places in its text, and each runs afterwards."""
    text = 0xffffffff81000000
    recording = Recording(folder, kernel=True)
    code, body = recording.load(), handle_code()
    recording.mmap(-1, text, 32 << 20, "[kernel.kallsyms]_text", offset=text)
    for number in range(size):
        address = text + number * ((32 << 20) // size)
        recording.text_poke(address, bytes(len(body)), body, time=recording.tick())
        recording.deliver(recording.segment(code, *[address - HANDLE] * 10))
    return recording


def recursion(folder, size):
    """`descend` calls itself until it is `size` deep, and all of those calls return."""
    recording = Recording(folder)
    code = recording.load()
    back = code + DESCEND + 7
    trace = [psb(recording.tick()), pge(code + SERVE), tip(code + DESCEND)]
    for first in range(1, size, 60_000):
        trace += [tnt("n" * min(60_000, size - first)), psb(recording.tick(), at=code + DESCEND)]
    trace.append(tnt("t"))
    for first in range(1, size, 2000):
        trace += [tip(back) * min(2000, size - first), psb(recording.tick(), at=back)]
    recording.deliver(b"".join(trace) + tip(code + SERVE + 2) + tnt("n") + pgd())
    recording.calls, recording.requests = size, 1
    recording.own.update(serve=3, descend=3 * size - 1)
    return recording


SHAPES = {shape.__name__: shape for shape in (long, threads, relay, switches, files, absent_files, plugins,
                                              forks, samples, compiled, pokes, recursion)}

if __name__ == "__main__":
    print(SHAPES[sys.argv[1]](Path(sys.argv[3]).resolve(), int(sys.argv[2])).save().instructions)
