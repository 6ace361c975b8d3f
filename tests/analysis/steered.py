"""Packets that steer programs/steered.S, whose every branch is indirect."""
import functools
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
