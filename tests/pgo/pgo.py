"""Reads the profiles for compilers back, into counts by function, inlined calls and line."""
import io
import struct
from pathlib import Path

import harness

MACHINE = Path(__file__).resolve().parent / "programs/machine.c"


def profile(folder, form, *options):
    return harness.retread("profile", "--strict", "--format", form, *options, cwd=folder, text=False).stdout


def read_llvm(text):
    """Gives the entry counts by function, and each line's count and callees by its path of inlined calls."""
    entries, lines, path = {}, {}, []
    for row in text.splitlines():
        del path[len(row) - len(row.lstrip()):]
        if not path:
            name, _, entries[name] = row.split(":")[0], *map(int, row.split(":")[1:])
            path.append(name)
            continue
        position, first, *callees = row.split()
        if first.isdigit():
            lines[(*path, position[:-1])] = int(first), sorted(callees)
        else:
            path.append(position + first.split(":")[0])
    return entries, lines


def read_gcc(content):
    """The same for GCC's file."""
    file, entries, lines = io.BytesIO(content), {}, {}

    def take(form):
        return struct.unpack("<" + form, file.read(struct.calcsize("<" + form)))

    def body(path, prefix):
        name, line_count, inlined_count = take("III")
        path = (*path, prefix + names[name])
        for _ in range(line_count):
            position, callee_count, count = take("IIQ")
            callees = [take("IQQ") for _ in range(callee_count)]
            lines[(*path, position >> 16)] = count, [f"{names[name]}:{runs}" for _, name, runs in callees]
        for _ in range(inlined_count):
            body(path, f"{take('I')[0] >> 16}:")
        return names[name]

    names = [file.read(take("I")[0])[:-1].decode() for _ in range(take("6I")[-1])]
    for _ in range(take("3I")[-1]):
        count, = take("Q")
        entries[body((), "")] = count
    return entries, lines
