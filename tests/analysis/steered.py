"""Packets that steer programs/steered.S, whose every branch is indirect."""
import functools
import itertools
import random
import struct

import analysis
import harness
import perfdata
from perfdata import PerfData, pgd, psb

FUNCTIONS = "main", "f", "g", "h", "handler"
PID = 7
OVERFLOW = b"\x02\xf3"
BEGIN, COMMIT, ABORT = b"\x99\x21", b"\x99\x20", b"\x99\x22"


@functools.cache
def program():
    return analysis.build("steered.S", "-nostdlib", "-static")


@functools.cache
def labels():
    symbols = (line.split() for line in harness.run("nm", program()).stdout.splitlines())
    return {name: int(address, 16) for address, kind, name in symbols if kind in "tT"}


def tip(*places):
    return b"".join(perfdata.tip(labels()[place]) for place in places)


def pge(place):
    return perfdata.pge(labels()[place])


def fup(place):
    return perfdata.fup(labels()[place])


def call(caller, callee):
    return tip(f"{caller}_call", callee)


def back(callee, caller):
    return tip(f"{callee}_return", f"{caller}_back")


def note(kind, field, *operands):
    """One of the software recorder's notes. The values must be under 2**55, apart from a negative field."""
    kinds = "pause", "syscall", "futex_result", "signal", "register", "stack", "arguments", "result"
    payloads = [1 << 56 | value for value in operands] + [kinds.index(kind) + 3 << 56 | field % 2**56]
    return b"".join(b"\x02\xc3\x88" + struct.pack("<Q", payload) for payload in payloads)


def start(place, time=100):
    return psb(tsc=time) + pge(place)


def recording(path=None, **options):
    data = PerfData(**options)
    data.comm(PID, "steered", time=1, exec=True)
    data.mmap(PID, 0x401000, 0x1000, path or program(), offset=0x1000, time=2)
    return data


def any_transfer(generator, function, overflows=False, execs=False):
    """Packets that lead from a function to a place by any means, and that place."""
    target = generator.choice(FUNCTIONS)
    place = target + generator.choice(("", "", "_back", "_back", "_woken"))
    way = generator.choice((
        None,
        None,
        tip(f"{function}_return", place),
        tip(place),
        tip(f"{function}_unwind", place),
        tip(f"{function}_iret", place),
        tip(f"{function}_syscall", place),
        tip(f"{function}_syscall") + pgd() + pge(place),
        tip(f"{function}_return", "restorer") + pgd() + pge(place),
        pgd() + pge(place),
        tip(f"{function}_call") + pgd() + pge(place),
        tip(f"{function}_return") + pgd() + pge(place),
        tip(f"{function}_woken") + fup(f"{function}_woken") + tip(place),
        tip(place) + BEGIN + fup(place),
        tip(place) + ABORT + fup(place) + tip(place),
        tip(place) + (OVERFLOW + fup(place)) * overflows,
        tip("_start") * execs + tip(place),
    ))
    return (way, place) if way else (call(function, target), target)


def function_of(place):
    return place.partition("_")[0]


def random_transfers(generator, count, first, detours, gaps):
    """Packets and the place that they lead to. The thread mostly calls and returns."""
    stack = [first]
    for _ in range(count):
        chance, function = generator.random(), stack[-1]
        if chance < detours:
            way, place = any_transfer(generator, function, overflows=gaps)
            stack[-1] = function_of(place)
        elif chance < 0.5 + len(stack) / 100 and len(stack) > 1:
            stack.pop()
            way, place = back(function, stack[-1]), stack[-1] + "_back"
        else:
            place = generator.choice(FUNCTIONS)
            is_tail = generator.random() < 0.1
            way = tip(place) if is_tail else call(function, place)
            stack[len(stack) - is_tail:] = [place]
        yield way, place


def random_recording(seed, transfers, threads=1, per_cpu=False, detours=0.0, gaps=False, psbs=0.02,
                     first="main"):
    """Threads that run in turns and wait in between. By CPU, they move between two."""
    generator, data = random.Random(seed), recording(per_cpu=per_cpu)
    runs = {PID + i: random_transfers(generator, transfers, first, detours, gaps) for i in range(threads)}
    places, streams, now = dict.fromkeys(runs, first), {}, 1000
    for tid in list(runs)[1:]:
        data.comm(PID, "steered", time=3, tid=tid)
    while runs:
        tid, cpu = generator.choice(list(runs)), generator.randrange(2)
        turn = list(itertools.islice(runs[tid], generator.randrange(1, 400)))
        if not turn:
            del runs[tid]
            continue
        stream = streams.setdefault(cpu if per_cpu else tid, bytearray())
        if per_cpu:
            data.switch(cpu, now, after=(PID, tid))
        now += generator.choice((5, 3000))
        stream += psb(now) + pge(places[tid])
        for way, places[tid] in turn:
            now += generator.choice((0, 0, 3, 40))
            stream += (perfdata.timestamp(now) if generator.random() < 0.2 else b"") + way
            stream += psb(now, at=labels()[places[tid]]) if generator.random() < psbs else b""
        stream += perfdata.timestamp(now + 1) + fup(places[tid]) + pgd()
        now += 3
        if per_cpu:
            data.switch(cpu, now, before=(PID, tid))
    for key, stream in streams.items():
        data.trace(bytes(stream), **{"cpu" if per_cpu else "tid": key})
    return data
