"""One damaged timing packet is reported, and changes no time outside its own segment."""
import json
import random
import struct

import harness
from perfdata import PerfData, fup, pgd, timestamp, tnt

BASE = 0x401000
CODE = bytes.fromhex("75fe")  # jnz to itself
START, SEGMENT_TICKS, MTC_TICKS = 10**9, 8000, 800  # a crystal tick is 100 TSC ticks, and an MTC is 8 of them
STEPS = 8  # in a segment, each with one branch


def mtc(tsc):
    return bytes([0x59, tsc // MTC_TICKS & 0xff])


def tma(tsc):
    return b"\x02\x73" + struct.pack("<HxH", tsc // 100 & 0xffff, tsc % 100)


def cyc(cycles):
    """Always five bytes, so that a damaged one takes the same room."""
    return bytes([(cycles & 31) << 3 | 7,
                  *((cycles >> shift & 127) << 1 | (shift < 26) for shift in (5, 12, 19, 26))])


def segment(number, padding, damage=None, amount=0):
    """`damage` names the packet whose time is off by `amount`."""
    def off(name):
        return amount * (damage == name)

    tsc = START + number * SEGMENT_TICKS
    trace = (b"\x02\x82" * 8 + timestamp(tsc + off("psb")) + tma(tsc + off("tma")) + b"\x02\x03\x18\0\x99\x01"
             + fup(BASE) + b"\x02\x23")
    for step in range(1, STEPS + 1):
        now = tsc + step * MTC_TICKS
        if step == 5:
            trace += timestamp(now + off("tsc")) + tma(now)
        else:
            trace += cyc(MTC_TICKS - 100) + mtc(now + off("mtc") * (step == 3))
        trace += cyc(100 + off("cyc") * (step == 7)) + tnt("t")
    return trace + bytes(padding)


class DamagedTime(harness.TestCase):
    def recording(self, count, damaged=None, damage=None, amount=0, padding=0):
        data = PerfData(cycles=True)
        data.comm(7, "spin", time=START - 1000, exec=True)
        data.mmap(7, BASE, 4096, self.write("spin.bin", CODE.ljust(4096)), time=START - 900)
        data.trace_start(7, time=START - 800)
        parts = [
            segment(number, padding, damage if number == damaged else None, amount) for number in range(count)
        ]
        data.trace(b"".join(parts) + fup(BASE) + pgd(), tid=7, reference=START + count * SEGMENT_TICKS)
        self.segment_size = len(parts[0])
        return data.write(self.folder / "perf.data")

    def times(self, path, *options, status=0):
        result = harness.retread("insns", "--strict", "--format", "json", *options, path, status=status)
        self.notes = result.stderr
        return [row["time_ns"] for row in map(json.loads, result.stdout.splitlines()) if "text" in row]

    def check(self, count, damaged, damage, amount, padding=0):
        intact = self.times(self.recording(count, padding=padding))
        path = self.recording(count, damaged, damage, amount, padding)
        for options in ["--jobs", "3"], ["--engine", "stepper"]:
            times = self.times(path, *options, status=3)
            self.assertIn(f"offset {damaged * self.segment_size:#x}: ", self.notes)
            self.assertEqual(len(times), count * STEPS)
            changed = {index // STEPS for index, (a, b) in enumerate(zip(intact, times)) if a != b}
            self.assertLessEqual(changed, {damaged})
        counted = harness.retread("stats", "--strict", "--json", path, status=3)
        self.assertEqual((counted.stderr, json.loads(counted.stdout)["gaps"]), (self.notes, 0))
        return path, intact

    def test_the_tsc_of_any_psb(self):
        for damaged in 0, 1, 3, 4, 5:
            for amount in 1 << 46, 1 << 26, -(1 << 29):
                with self.subTest(damaged=damaged, amount=amount):
                    self.check(6, damaged, "psb", amount)

    def test_a_tsc_that_is_off_by_little(self):
        for amount in SEGMENT_TICKS * 3 // 2, -SEGMENT_TICKS * 3 // 2:
            self.check(6, 3, "psb", amount)

    def test_the_other_packets(self):
        for damage, amount in (("tsc", 1 << 40), ("tsc", -(1 << 20)), ("tsc", -3 * MTC_TICKS),
                               ("mtc", 64 * MTC_TICKS), ("mtc", -4 * MTC_TICKS), ("tma", 100 << 9),
                               ("tma", -(100 << 9)), ("cyc", 1 << 30)):
            with self.subTest(damage=damage, amount=amount):
                self.check(5, 2, damage, amount)

    def test_windows_are_found_wherever_the_damage_lies(self):
        """The segments are long enough for the search by time to begin at any of them."""
        chance = random.Random(5)
        for damaged in 8, 16, 17, 24:
            path, intact = self.check(32, damaged, "psb", chance.choice([1 << 44, -(1 << 29)]), padding=9000)
            for number in chance.sample(sorted(set(range(32)) - {damaged - 1, damaged, damaged + 1}), 3):
                first, last = START + number * SEGMENT_TICKS, START + (number + 1) * SEGMENT_TICKS
                window = f"--time={first / 1e9:.9f},{last / 1e9:.9f}"
                expected = self.times(self.recording(32, padding=9000).rename(self.folder / "intact"), window)
                self.assertGreaterEqual(len(expected), STEPS - 1)
                path = self.recording(32, damaged, "psb", chance.choice([1 << 44, -(1 << 29)]), 9000)
                self.assertEqual(self.times(path, window, status=None), expected)

    def test_a_clock_that_is_set_back_is_reported(self):
        data = PerfData()
        data.mmap(7, BASE, 4096, self.write("spin.bin", CODE.ljust(4096)))
        data.trace(b"".join(segment(number, 0) for number in (10, 11, 12, 0, 1, 2)), tid=7)
        self.times(data.write(self.folder / "perf.data"), status=3)
        self.assertIn("timing packet", self.notes)


if __name__ == "__main__":
    harness.main()
