"""Which bytes a recording is decoded with."""
import gzip
import json
import os
from pathlib import Path

import harness
import reports
import traced
from describing import build_id, symbols
from perfdata import PerfData
from visits import PID, RET, nops, visit

BASE = 0x7f0000000000
BARE = b"\x90\x90\xc3\x90\x90\x90\xc3"
MANGLED = ("_ZNSt3mapIiSt6vectorIcSaIcEESt4lessIiESaISt4pairIKiS2_EEEixERS6_",
           "_ZN4core3ptr42drop_in_place$LT$alloc..string..String$GT$17h0123456789abcdefE",
           "_RNvMsr_NtCs3ssYzQotkvD_3std4pathNtB5_7PathBuf3newCs15kBYyAo9fc_7mycrate",
           "_ZN3foo99999999999999999999bar")


class Decoding(traced.TestCase):
    def setUp(self):
        super().setUp()
        self.data = PerfData()
        self.data.comm(PID, "demo", time=1, exec=True)

    def record(self, *visits):
        self.data.trace(b"".join(visit(*each) for each in visits), tid=PID)
        return self.data.write(self.folder / "perf.data")

    def test_a_binary_without_a_recorded_build_id_must_be_older_than_the_recording(self):
        path = self.build("-no-pie")
        self.data.mmap(PID, 0x400000, 1 << 20, path, time=2)
        recording = self.record((symbols(path)["bare"][0], 1000))
        self.assertEqual(len(self.listing(recording)), 3)
        os.utime(path, ns=(0, recording.stat().st_mtime_ns + 1000))
        self.assertEqual(self.listing(recording), [])
        self.assertIn(f"{path} is newer than the recording", self.notes)
        self.assertEqual(len(self.listing(recording, "--symfs", "/")), 3)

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

    def run_bare(self, path, recorded_as=None, **identity):
        """A recording of the three instructions at the sample's label `bare`."""
        self.data.mmap(PID, BASE, path.stat().st_size, recorded_as or path, time=2, **identity)
        return self.record((BASE + path.read_bytes().index(BARE), 1000))

    def test_bytes_come_by_offset_and_names_by_address(self):
        for flags in ["-static", "-no-pie"], ["-fPIE", "-pie"], ["-fuse-ld=lld"]:
            self.data = PerfData()
            path = self.build(*flags)
            self.assertEqual(self.profile(self.run_bare(path), "--strict"), {"bare": 3})
        self.assertNotEqual(symbols(path)["bare"][0], path.read_bytes().index(BARE))

    def test_a_rebuilt_binary_is_a_gap_until_the_recorded_one_is_found(self):
        path = self.build()
        old, content = build_id(path), path.read_bytes()
        recording = self.run_bare(path, build_id=bytes.fromhex(old))
        self.build("-O0")
        self.assertEqual(self.profile(recording), {})
        for part in str(path), old, build_id(path):
            self.assertIn(part, self.notes)
        self.write(f"cache/.build-id/{old[:2]}/{old[2:]}/elf", content)
        self.assertEqual(self.profile(recording, "--strict"), {"bare": 3})

    def test_the_vdso_of_another_kernel_comes_from_the_cache(self):
        path = self.build()
        recorded = build_id(path)
        recording = self.run_bare(path, "[vdso]", build_id=bytes.fromhex(recorded))
        self.assertEqual(self.profile(recording), {})
        self.assertRegex(self.notes, rf"1 gap .*\[vdso\] with build id {recorded}")
        self.write(f"cache/.build-id/{recorded[:2]}/{recorded[2:]}/vdso", path.read_bytes())
        self.assertEqual(self.profile(recording, "--strict"), {"bare": 3})

    def test_a_stripped_binary_gives_the_code_and_its_debug_file_the_names(self):
        path, debug = self.build("-g"), self.folder / "sample.debug"
        harness.run("objcopy", "--only-keep-debug", path, debug)
        harness.run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", path)
        self.assertNotIn(BARE, debug.read_bytes())
        recording = self.run_bare(path)
        self.assertEqual(self.profile(recording, "--strict"), {"bare": 3})
        debug.unlink()
        self.assertEqual([(row.get("symbol"), row["text"]) for row in self.listing(recording)],
                         [(None, "nop"), (None, "nop"), (None, "ret")])

    def test_every_view_demangles(self):
        for mangled in MANGLED:
            source = self.write("name.s", f'.type "{mangled}", @function\n"{mangled}": nop; ret\n')
            path = self.build("-g", "-shared", "-nostdlib", source=source)
            self.data = PerfData()
            self.data.mmap(PID, BASE, path.stat().st_size, path, time=2)
            recording = self.record((BASE + symbols(path)[mangled][0], 1000))
            name = harness.run("c++filt", "-i", mangled).stdout.strip()

            def view(*words):
                return self.command(*words, recording, text=False).stdout

            for words in (["insns"], ["calls"], ["profile"], ["coverage"], ["timeline"],
                          ["profile", "--format=folded"], ["profile", "--format=callgrind"]):
                self.assertIn(name.encode(), view(*words), words)
            self.assertIn(name.encode(), gzip.decompress(view("profile", "--format=pprof")))
            self.assertEqual(list(self.profile(recording)), [name])
            self.assertEqual(json.loads(view("calls", "--format=json"))["name"], name)
            events = json.loads(view("timeline", "--format=json"))["traceEvents"]
            self.assertEqual([event["name"] for event in events if event["ph"] == "B"], [name])
            self.assertEqual(reports.data_of(view("report").decode())["functions"]["name"], [name])


if __name__ == "__main__":
    harness.main()
