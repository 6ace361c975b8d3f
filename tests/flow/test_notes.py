"""The software recorder's notes, written by hand, as the events that a listing shows."""
import json
import re
import struct

import harness
from perfdata import TEXT_POKE, USER, PerfData, fup, pad, pgd, pge, psb, timestamp, tnt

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
 CALL, NEW_CODE, NATIVE) = range(1, 14)


def packet(kind, field):
    return b"\x02\xc3\x88" + struct.pack("<Q", kind << 56 | field % 2**56)


def note(kind, field, *operands):
    packets = (packet(OPERAND, word) + packet(TOP_BYTE, word >> 56) * (word >= 2**55) for word in operands)
    return b"".join(packets) + packet(kind, field)


class WithValues(PerfData):
    """Its samples are those of `record --values` on hardware."""

    def attrs(self):
        *others, (attr, ids) = super().attrs()
        return [*others, (attr[:56] + b"RTRD-VAL" + attr[64:], ids)]

    def values(self, time, address, is_result, *values):
        self.sample(7, 7, time, ip=address, raw=struct.pack("<I6Q", is_result, *(*values, 0, 0, 0, 0)[:6]))


class Notes(harness.TestCase):
    def write(self, trace, data=None):
        program, source = self.folder / "demo", self.folder / "demo.s"
        source.write_text(SOURCE)
        harness.run("gcc", "-nostdlib", "-static", "-o", program, source)
        data = data or PerfData(cpudesc="retread emulator")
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

    def test_stored_code_is_as_of_its_time(self):
        def store(time, address, code):
            body = pad(struct.pack("<QHH", address, 0, len(code)) + code)
            data.sideband(TEXT_POKE, body, 7, 7, time, -1, USER)

        data, generated = PerfData(cpudesc="retread emulator"), 0x7000_00ff_fffe
        data.mmap(7, generated - 0xffe, 0x2000, "//anon", time=1)
        store(1100, generated, b"\x90\x66\x90\x0f\x05")
        store(1300, generated + 1, b"\x90")
        store(1500, BASE + 1, struct.pack("<i", 0))
        visits = b"".join(pgd() + timestamp(time) + pge(generated) for time in (1200, 1400))
        patched = pgd() + pge(BASE) + timestamp(1500) + note(NEW_CODE, BASE) + pgd()
        addresses = harness.retread("insns", "--strict", "--format", "addr",
                                    self.write(tnt("t") + visits + patched, data)).stdout.split()
        self.assertEqual([int(address, 16) for address in addresses],
                         [BASE, LEAF, AFTER_LEAF, *(generated + at for at in (0, 1, 3, 0, 1, 2, 3)), BASE,
                          AFTER_LEAF])

    def test_a_processor_writes_no_notes(self):
        self.assertEqual(self.listing(note(PAUSE, 16) + tnt("t") + pgd(), data=PerfData())[0],
                         "[maintenance: 0x300000000000010]")

    def test_values_that_breakpoints_took_on_hardware(self):
        data = WithValues(sampled=["raw"])
        data.values(1100, LEAF, False, 1, 2, 3, 4, 5, 6)
        data.values(1400, AFTER_LEAF, True, LEAF, 42)

        def interrupt(address, until):
            return fup(address) + pgd() + timestamp(until) + pge(address)

        trace = (interrupt(LEAF, 1200) + interrupt(LEAF, 1300) + tnt("t") + interrupt(AFTER_LEAF, 1500) +
                 interrupt(AFTER_LEAF, 1600) + pgd())
        self.assertEqual([line for line in self.listing(trace, data=data) if "able" not in line],
                         ["401000", *(f"[argument: {n} is {n:#x} at 40100c]" for n in range(1, 7)), "40100c",
                          "[result: 0x2a at 401005 to 40100c]", "401005"])

    def test_a_thread_that_goes_on_natively_leaves_a_gap(self):
        self.assertRegex(self.listing(tnt("t") + pgd() + note(NATIVE, 4, AFTER_SYSCALL))[-1],
                         "^.gap: .*0x401007.*natively.*GS register")

    def test_operands_out_of_place_are_damage(self):
        for trace in packet(OPERAND, 1) * 7, packet(TOP_BYTE, 1):
            self.assertIn("out of place", self.listing(trace)[0])


if __name__ == "__main__":
    harness.main()
