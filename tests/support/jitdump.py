"""Builds jitdump files."""
import struct

from perfdata import words
from visits import PID, RET, nops

CODE = 0x7f0000100000
LOAD, MOVE, LINES, CLOSE, UNWINDING = range(5)
V8_PADDING = 0xdeadbeef


def header(created=0, tsc=True, version=1, padding=0):
    return struct.pack("<6IQQ", 0x4a695444, version, 40, 62, padding, PID, created, tsc)


def record(kind, time, body):
    return struct.pack("<IIQ", kind, 16 + len(body), time) + body


def load(time, address, name, length, index=0):
    body = struct.pack("<II", PID, PID) + words(address, address, length, index) + name.encode() + b"\0"
    return record(LOAD, time, body + nops(length - 1) + RET)


def move(time, old, new, length, index):
    return record(MOVE, time, struct.pack("<II", PID, PID) + words(new, old, new, length, index))


def lines(address, *entries):
    body = b"".join(struct.pack("<QII", address + at, line, 0) + file + b"\0" for at, line, file in entries)
    return record(LINES, 0, words(address, len(entries)) + body)
