"""The software recorder's notes, written by hand, as the events that a listing shows."""
import json
import re
import struct

import harness
from perfdata import PerfData, fup, pgd, pge, psb, tnt

BASE = 0x401000
SOURCE = """\
    .globl _start
_start: call leaf
    syscall
    call endless
leaf: ret
endless: push %rax
    call endless
"""
AFTER_LEAF, AFTER_SYSCALL, LEAF, ENDLESS = BASE + 5, BASE + 7, BASE + 12, BASE + 13
(OPERAND, TOP_BYTE, PAUSE, SYSCALL, FUTEX_RESULT, SIGNAL, REGISTER, STACK, ARGUMENTS, RESULT,
 CALL) = range(1, 12)


def packet(kind, field):
    return b"\x02\xc3\x88" + struct.pack("<Q", kind << 56 | field % 2**56)


def note(kind, field, *operands):
    packets = (packet(OPERAND, word) + packet(TOP_BYTE, word >> 56) * (word >= 2**55) for word in operands)
    return b"".join(packets) + packet(kind, field)


class Notes(harness.TestCase):
    def write(self, trace, emulated=True):
        program, source = self.folder / "demo", self.folder / "demo.s"
        source.write_text(SOURCE)
        harness.run("gcc", "-nostdlib", "-static", "-o", program, source)
        data = PerfData(**({"cpudesc": "retread emulator"} if emulated else {}))
        data.comm(7, "main", exec=True)
        data.mmap(7, BASE, 4096, program, offset=0x1000)
        data.trace(psb(1000) + pge(BASE) + trace, tid=7)
        return data.write(self.folder / "perf.data")

    def listing(self, trace, **options):
        lines = harness.retread("insns", "--events", self.write(trace, **options)).stdout.splitlines()
        return [re.search(r"\[.*|40\w+", line)[0] for line in lines][1:]

    def test_each_kind_comes_at_its_place(self):
        trace = (note(ARGUMENTS, LEAF, 1, 2**64 - 1, 2**63, 2**55, 0, 6) + tnt("t") +
                 note(RESULT, AFTER_LEAF, LEAF, 0x2a) + note(PAUSE, 1500 << 4 | 1) +
                 note(STACK, AFTER_LEAF, 0x7000, 0x9000, 0x10) + pgd() +
                 note(SYSCALL, 128 << 32 | 202, 0x5000) +
                 note(FUTEX_RESULT, -110) + pge(AFTER_SYSCALL) + fup(ENDLESS) + pgd() +
                 note(SIGNAL, 1 << 16 | 0x300 | 11, ENDLESS, 8) + note(REGISTER, 7, 0x7000))
        self.assertEqual(self.listing(trace), [
            "401000", "[argument: 1 is 0x1 at 40100c]", "[argument: 2 is 0xffffffffffffffff at 40100c]",
            "[argument: 3 is 0x8000000000000000 at 40100c]", "[argument: 4 is 0x80000000000000 at 40100c]",
            "[argument: 5 is 0x0 at 40100c]", "[argument: 6 is 0x6 at 40100c]", "40100c",
            "[result: 0x2a at 401005 to 40100c]", "[pause: 1500 ns, full buffer]",
            "[stack: 0x7000, was 0x9000, from 0x10 at 401005]", "401005", "[disable]",
            "[syscall: futex wait 0x5000]", "[futex-result: -110]", "[enable at 401007]", "401007",
            "[disable at 40100d]", "[signal: SIGSEGV, address 0x8, fatal at 40100d]",
            "[register: rsp 0x7000]"])

    def test_calls_of_a_recursion_without_packets_are_counted(self):
        calls = note(CALL, 0) * 1001
        recording = self.write(tnt("t") + pgd() + pge(AFTER_SYSCALL) + calls + fup(ENDLESS) + pgd())
        stats = json.loads(harness.retread("stats", "--strict", "--json", recording).stdout)
        self.assertEqual((stats["calls"], stats["instructions"]), (1002, 2004))

    def test_a_processor_writes_no_notes(self):
        self.assertEqual(self.listing(note(PAUSE, 16) + tnt("t") + pgd(), emulated=False)[0],
                         "[maintenance: 0x300000000000010]")

    def test_operands_out_of_place_are_damage(self):
        for trace in packet(OPERAND, 1) * 7, packet(TOP_BYTE, 1):
            self.assertIn("out of place", self.listing(trace)[0])


if __name__ == "__main__":
    harness.main()
