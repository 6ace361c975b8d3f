"""Which bytes a recording is decoded with."""
from pathlib import Path

import harness
import traced
from describing import symbols
from perfdata import PerfData
from traced import PID, RET, nops, visit

BASE = 0x7f0000000000


class Decoding(traced.TestCase):
    def setUp(self):
        super().setUp()
        self.data = PerfData()
        self.data.comm(PID, "demo", time=1, exec=True)

    def record(self, *visits):
        self.data.trace(b"".join(visit(*each) for each in visits), tid=PID)
        return self.data.write(self.folder / "perf.data")

    def test_each_stretch_has_the_mapping_of_its_time(self):
        first, second = self.write("first", nops(1) + RET), self.write("with spaces/second", nops(2) + RET)
        self.data.mmap(PID, BASE, 4096, first, time=2)
        self.data.mmap(PID, BASE, 4096, self.folder / "absent", time=1500)
        self.data.mmap(PID, BASE, 4096, second, time=2500)
        self.data.comm(PID, "next", time=3500, exec=True)
        self.data.mmap(PID, BASE, 4096, first, time=3600)
        rows = self.listing(self.record(*((BASE, time) for time in (1000, 2000, 2100, 3000, 4000))))
        self.assertEqual([Path(row["module"]) for row in rows], [first] * 2 + [second] * 3 + [first] * 2)
        self.assertEqual(self.notes.count(f"{BASE:#x}: {self.folder}/absent was not found"), 1)

    def test_an_instruction_may_straddle_two_files(self):
        self.data.mmap(PID, BASE, 4096, self.write("low", nops(4094) + b"\xb8\x01"), time=2)
        high = self.write("high", b"\x02\x03\x04" + RET)
        self.data.mmap(PID, BASE + 4096, 4096, high, time=2)
        path = self.record((BASE + 4094, 1000))
        self.assertEqual(self.command("insns", "--format", "addr", path).stdout.split(),
                         [f"{BASE + 4094:x}", f"{BASE + 4099:x}"])
        high.unlink()
        self.assertEqual(self.listing(path), [])
        self.assertIn(f"address {BASE + 4096:#x}: {high}", self.notes)

    def test_bytes_come_by_offset_and_names_by_address(self):
        path = self.build("-fuse-ld=lld")
        address = symbols(path)["bare"][0]
        offset = path.read_bytes().index(b"\x90\x90\xc3\x90\x90\x90\xc3")
        self.assertNotEqual(address, offset)
        self.data.mmap(PID, BASE, path.stat().st_size, path, time=2)
        self.assertEqual(self.profile(self.record((BASE + offset, 1000)), "--strict"), {"bare": 3})


if __name__ == "__main__":
    harness.main()
