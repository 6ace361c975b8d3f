"""Runs inside gdb. walk() repeats a command, and prints the stack and the variables at each stop as JSON."""
import json

import gdb


def place_of(frame):
    """The same in any run, wherever the files are loaded."""
    address = frame.pc() - (frame.type() == gdb.TAILCALL_FRAME)
    return gdb.execute(f"info symbol {address}", to_string=True).split(" in section")[0]


def variables_of(frame):
    """Those that gdb shows as numbers."""
    values = {}
    try:
        block = frame.block()
    except RuntimeError:
        return values
    for symbol in block:
        try:
            if symbol.needs_frame or symbol.is_argument:
                text = symbol.value(frame).format_string()
                if "<" not in text and "0x" not in text:
                    values[symbol.name] = text
        except gdb.error:
            pass
    return values


def stop():
    frames = [gdb.newest_frame()]
    while frames[-1].older():
        frames.append(frames[-1].older())
    return {"places": [place_of(frame) for frame in frames], "names": [frame.name() for frame in frames],
            "line": frames[0].find_sal().line, "variables": [variables_of(frame) for frame in frames]}


def walk(command, until):
    stops = [stop()]
    while len(stops) < 3000 and (len(stops) == 1 or stops[-1]["names"][0] != until):
        gdb.execute(command, to_string=True)
        stops.append(stop())
    print("\nSTOPS", json.dumps(stops))
