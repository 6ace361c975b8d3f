"""A tiny kernel: its source, its text, its kallsyms and its kcore."""
import struct

from visits import RET, nops

LINKED, TEXT = 0xffffffff81000000, 0xffffffff9a200000
MODULE, BPF = 0xffffffffc0100000, 0xffffffffc0800000
NOP5, SKIP_ONE = b"\x0f\x1f\x44\x00\x00", b"\xe9\x01\x00\x00\x00"

KERNEL_SOURCE = """
    .globl _text, schedule
_text:
    .fill 16, 1, 0xcc
    .type schedule, @function
schedule:
    nop
    .byte 0x0f, 0x1f, 0x44, 0, 0
    nop
    ret
    .size schedule, . - schedule
    .section .altinstructions, "a"
    .byte 0
"""
SCHEDULE = TEXT + 16


def kernel_text(site=NOP5):
    return (b"\xcc" * 16 + nops(1) + site + nops(1) + RET).ljust(4096, b"\xcc")


def kallsyms(start=TEXT, more=""):
    return (f"0000000000000000 A fixed_percpu_data\n{start:x} T _text\n{start:x} T _stext\n"
            f"{start + 16:x} T schedule\n{start + 4096:x} T _etext\n{MODULE:x} t disk_read\t[disk]\n{more}")


def core(segments):
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HHIQQQIHHH6x", 4, 62, 1, 0, 64, 0, 0, 64, 56,
                                                             len(segments))
    offset = 4096
    for address, content in segments.items():
        header += struct.pack("<IIQQQQQQ", 1, 7, offset, address, 0, len(content), len(content), 4096)
        offset += len(content)
    return header.ljust(4096, b"\0") + b"".join(segments.values())
