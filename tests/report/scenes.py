"""The recordings that the report's tests share."""
import functools
import shutil
import tempfile
from pathlib import Path

import harness
from perfdata import CONTEXT_USER, PerfData, fup, pgd, pge, psb, tnt
from programs import ODD_NAME

BASE = 0x401000
SCRATCH = tempfile.TemporaryDirectory(prefix="retread-test-")
FOLDER = Path(SCRATCH.name)
SOURCE, PROGRAM = FOLDER / "scenes.c", FOLDER / "scenes"


@functools.cache
def program():
    shutil.copy(Path(__file__).parent / "programs/scenes.c", SOURCE)
    harness.run("cc", "-O0", "-g", "-static", "-pthread", "-o", PROGRAM, SOURCE)
    harness.run("objcopy", f"--redefine-sym=odd={ODD_NAME}", PROGRAM)
    return PROGRAM


@functools.cache
def recorded(scene, *options):
    path = FOLDER / f"{scene}{len(options) or ''}.data"
    harness.retread("record", "--timing", "fine", *options, "-o", path, "--", program(), scene)
    return path


@functools.cache
def example(name, *options, text=None, status=0):
    """One of the guide's programs, recorded as the guide does."""
    source, path = shutil.copy(harness.SOURCE / f"examples/{name}.c", FOLDER), FOLDER / f"{name}.data"
    harness.run("cc", "-g", *["-O1", "-fno-inline"] * (name == "server"), "-o", FOLDER / name, source)
    harness.retread("record", *options, "-o", path, "--", FOLDER / name, input=text or "", status=status)
    return path


def records(data, columns, *keys):
    """The rows of some columns, each with its function's name first."""
    names = (data["functions"]["name"][function] for function in columns["function"])
    return list(zip(names, *(columns[key] for key in keys)))


def missing_code():
    """A file that is gone makes 12,000 gaps: one each microsecond, but none in the third quarter."""
    code = FOLDER / "present.bin"
    code.write_bytes(bytes.fromhex("90" "ffe0").ljust(4096, b"\x90"))
    data = PerfData()
    data.comm(7, "gaps", time=1, exec=True)
    data.mmap(7, BASE, 4096, code, time=2)
    data.mmap(7, 2 * BASE, 4096, FOLDER / "deleted-program", time=3)
    data.trace(b"".join(psb(1000 * (1 + i)) + pge(BASE) + pgd() + (pge(2 * BASE) + pgd()) * (i // 4000 != 2)
                        for i in range(16_000)), tid=7)
    return data.write(FOLDER / "missing.data")


def untimed():
    """A loop of 2 instructions runs 30 times, before an overflow, and 20 times after it."""
    code = FOLDER / "loop.bin"
    code.write_bytes(bytes.fromhex("90" "75fd" "ffe0").ljust(4096, b"\x90"))
    data = PerfData(timed=False)
    data.comm(7, "<i>loop", time=1, exec=True)
    data.mmap(7, BASE, 4096, code, time=2)
    overflow = b"\x02\xf3" + fup(BASE)
    data.trace(psb() + pge(BASE) + tnt("t" * 30) + overflow + tnt("t" * 19 + "n") + pgd(), tid=7)
    return data.write(FOLDER / "untimed.data")


def sampled():
    """A sample each millisecond: 30 in heavy() and, after a second's sleep, 10 in tiny()."""
    symbols = (line.split() for line in harness.run("nm", "--defined-only", program()).stdout.splitlines())
    inside = {name: int(address, 16) + 1 for address, _, name in symbols}
    data = PerfData(pt=False, sampled=["callchain"])
    data.comm(7, "scenes", time=1, exec=True)
    data.mmap(7, BASE, 1 << 20, PROGRAM, offset=0x1000, time=2)
    for i in range(40):
        chain = [inside[name] for name in ("heavy" if i < 30 else "tiny", "steps", "main")]
        data.sample(7, 7, (1 + i + 1000 * (i >= 30)) * 10**6, chain[0], callchain=[CONTEXT_USER, *chain])
    return data.write(FOLDER / "sampled.data")
