"""JIT code from jitdump files, and its names from perf maps."""
import json
from pathlib import Path
from time import CLOCK_MONOTONIC

import harness
import traced
from jitdump import CLOSE, CODE, LOAD, UNWINDING, V8_PADDING, header, lines, load, move, record
from perfdata import PerfData, words
from visits import PID, visit


class Jit(traced.TestCase):
    def record(self, visits, dump=None, protections=(), **options):
        data = PerfData(**options)
        data.comm(PID, "demo", time=1, exec=True)
        if dump is not None:
            self.write(f"root/srv/jit-{PID}.dump", dump)
            data.mmap(PID, 0x7f0000000000, 4096, f"/srv/jit-{PID}.dump", time=10)
        for time in 20, *protections:
            data.mmap(PID, CODE, 1 << 24, "//anon", offset=CODE, time=time)
        data.trace(b"".join(visit(*each) for each in visits), tid=PID)
        (self.folder / "root").mkdir(exist_ok=True)
        return data.write(self.folder / "perf.data")

    def command(self, *words, **more):
        return super().command(*words, "--symfs", self.folder / "root", **more)

    def test_a_perf_map_names_the_gap(self):
        path = self.record([(CODE + 0x42, 1000)])
        self.assertEqual(self.listing(path), [])
        self.assertRegex(self.notes, "//anon .* jitdump")
        clean = f"{CODE + 0x40:x} 10 JS:*draw line.js:3\n" * 2 + f"nonsense\n{CODE:x} 4"
        for content in clean, f"\ufeff0X{CODE + 0x40:X}  0x10\tJS:*draw line.js:3 \r\n\r\n":
            self.write(f"root/tmp/perf-{PID}.map", content)
            self.assertEqual(self.listing(path), [])
            self.assertIn(f"{CODE + 0x42:#x} in JS:*draw line.js:3: /tmp/perf-{PID}.map", self.notes)

    def test_a_perf_map_marks_a_name_whose_address_was_reused(self):
        self.write(f"root/tmp/perf-{PID}.map", f"{CODE:x} 8 old\n{CODE:x} 8 new\n")
        self.listing(self.record([(CODE, 1000)]))
        self.assertIn("in new (or earlier code at its address): ", self.notes)

    def test_a_reused_address_has_the_bytes_of_its_moment(self):
        dump = header() + load(500, CODE, "old", 3, 1) + record(UNWINDING, 0, bytes(24)) + load(
            1500, CODE, "new", 5, 2) + move(2500, CODE, CODE + 64, 5, 2) + load(2600, CODE, "last", 2, 3)
        visits = [(CODE, 1000), (CODE, 2000), (CODE + 64, 3000), (CODE, 4000)]
        path = self.record(visits, dump + record(CLOSE, 5000, b""), protections=[1800, 3200], time_mult=2)
        self.assertEqual([row["symbol"] for row in self.listing(path, "--strict")],
                         ["old"] * 3 + ["new"] * 10 + ["last"] * 2)
        for jobs in "1", "4":
            self.assertEqual(self.profile(path, "--jobs", jobs), {"old": 3, "new": 10, "last": 2})

    def test_the_tiers_of_a_function_count_as_one(self):
        names = ["JS:~draw a.js:3:1", "JS:^draw a.js:3:1", "LazyCompile:*draw a.js:3:1", "JS:*drawn b.js:9:1",
                 "void [App] Shape::Fill()[QuickJitted]", "void [App] Shape::Fill()[OptimizedTier1]"]
        dump = header() + b"".join(load(500, CODE + 64 * i, name, 2 + i, i) for i, name in enumerate(names))
        path = self.record([(CODE + 64 * i, 1000 + i) for i in range(len(names))], dump)
        expected = {"JS:draw a.js:3:1": 9, "JS:drawn b.js:9:1": 5, "void [App] Shape::Fill()": 13}
        self.assertEqual(self.profile(path), expected)
        self.assertEqual({row["symbol"] for row in self.listing(path)}, set(names))
        functions = json.loads(self.command("coverage", "--format=json", path).stdout)["functions"]
        self.assertEqual({function["name"]: function["calls"] for function in functions},
                         dict(zip(expected, (3, 1, 2))))
        for name, shown in ("draw", "JS:draw a.js:3:1"), ("Fill", "void [App] Shape::Fill()"):
            calls = self.command("calls", "--format=json", "--function", name, path).stdout.splitlines()
            self.assertEqual({json.loads(call).get("name") for call in calls} - {None}, {shown})

    def test_an_edge_from_one_function_to_another_ends_where_that_one_is(self):
        jump = b"\xe9" + (0x1000 - 5).to_bytes(4, "little")
        caller = load(500, CODE, "caller", len(jump), 1)[:-len(jump)] + jump
        dump = header() + caller + load(500, CODE + 0x1000, "callee", 3, 2)
        edges = self.command("coverage", "--format=edges", self.record([(CODE, 1000)], dump)).stdout
        source, target = (f"jit-{PID}.dump+{offset:#x}" for offset in (dump.index(jump), len(dump) - 3))
        self.assertIn(f"{source}\t{target}\t1\tjump\n", edges)

    def test_new_addresses_need_no_common_clock(self):
        path = self.record([(CODE, 1000)], header(tsc=False) + load(10**15, CODE, "late", 3))
        self.assertEqual(self.profile(path), {"late": 3})
        self.assertNotIn("warning", self.notes)

    def test_another_clock_is_aligned_with_a_warning(self):
        epoch = 10**12
        dump = header(epoch, tsc=False)
        dump += load(epoch + 500, CODE, "old", 3) + load(epoch + 1500, CODE, "new", 5)
        self.assertEqual(self.profile(self.record([(CODE, 1000), (CODE, 2000)], dump)), {"old": 3, "new": 5})
        self.assertIn("JITDUMP_USE_ARCH_TIMESTAMP", self.notes)

    def test_the_time_in_a_header_of_v8_is_not_on_its_clock(self):
        epoch, time_of_day = 10**12, 1_800_000_000 * 10**6
        dump = header(time_of_day, tsc=False, padding=V8_PADDING) + record(UNWINDING, epoch, bytes(24))
        dump += load(epoch + 500, CODE, "old", 3) + load(epoch + 1500, CODE, "new", 5)
        self.assertEqual(self.profile(self.record([(CODE, 1000), (CODE, 2000)], dump)), {"old": 3, "new": 5})

    def test_new_addresses_need_no_common_clock_after_others_were_reused(self):
        dump = header(tsc=False) + load(500, CODE, "old", 3) + load(1500, CODE + 1, "overlaps", 5)
        dump += load(1600, CODE + 64, "early", 4)
        path = self.record([(CODE, 1000), (CODE + 64, 1400), (CODE + 1, 2000)], dump)
        self.assertEqual(self.profile(path), {"old": 3, "early": 4, "overlaps": 5})
        self.assertIn("reuses addresses", self.notes)

    def test_a_recording_on_the_monotonic_clock_needs_no_alignment(self):
        dump = header(5 * 10**6, tsc=False) + load(10**7, CODE, "old", 3) + load(10**8, CODE, "new", 5)
        path = self.record([(CODE, 10**8 - 1000), (CODE, 10**8 + 1000)], dump, clock=CLOCK_MONOTONIC)
        self.assertEqual(self.profile(path), {"old": 3, "new": 5})
        self.assertEqual(self.notes, "")

    def test_the_emulator_records_a_program_that_compiles(self):
        program = self.build(name="compiler", source=Path(__file__).parent / "programs/compiler.c")
        harness.retread("record", "--backend", "emu", "--", program, cwd=self.folder)
        result = harness.retread("profile", "--strict", "--format", "json", cwd=self.folder)
        made = [row for row in json.loads(result.stdout)["functions"] if row["name"].startswith("made_")]
        self.assertEqual({row["name"]: (row["calls"], row["self"]) for row in made},
                         {f"made_{length}": (10, 10 * length) for length in (1, 2, 3)})

    def test_source_lines(self):
        for padding, bias in (0, 0), (V8_PADDING, 64):
            table = lines(CODE, (bias, 3, b"a.js"), (bias + 2, 4, b"\xff"), (bias + 3, 9, b"b.js"))
            path = self.record([(CODE, 1000)], header(padding=padding) + table + load(50, CODE, "f", 5))
            self.assertEqual([f"{row['file']}:{row['line']}" for row in self.listing(path, "--source")],
                             ["a.js:3", "a.js:3", "a.js:4", "b.js:9", "b.js:9"])

    def test_lines_whose_names_are_garbage_are_left_out(self):
        table = lines(CODE, *((at, 3, b"\xde\x8d\0\0\0\0\x95\xd2L\x96 5\xcfas") for at in range(4)))
        path = self.record([(CODE, 1000)], header() + table + load(50, CODE, "f", 5))
        rows = self.listing(path, "--source")
        self.assertEqual([(row["symbol"], row.get("file")) for row in rows], [("f", None)] * 5)

    def test_a_dump_is_found_beside_the_recording(self):
        path = self.record([(CODE, 1000)], header() + load(50, CODE, "f", 3))
        (self.folder / f"root/srv/jit-{PID}.dump").rename(self.folder / "away")
        self.assertEqual(self.profile(path), {})
        self.assertIn(f"/srv/jit-{PID}.dump was not found", self.notes)
        (self.folder / "away").rename(self.folder / f"jit-{PID}.dump")
        self.assertEqual(self.profile(path), {"f": 3})

    def test_the_intact_part_of_a_damaged_dump_decodes(self):
        good, last = header() + load(50, CODE, "f", 3), load(60, CODE + 64, "g", 3)
        visits = [(CODE + 64, 1000), (CODE, 2000)]
        for rest in last[:-1], last[:9], record(LOAD, 1, b""), last[:40] + words(2**63) + last[48:]:
            self.assertEqual(self.profile(self.record(visits, good + rest)), {"f": 3})
            self.assertIn(f"offset {len(good):#x}: the jitdump is cut short", self.notes)
            self.assertIn("//anon", self.notes)
        for dump, words_of_note in (b"", "is not the jitdump"), (header(version=9), "version 9"):
            self.assertEqual(self.profile(self.record(visits, dump)), {})
            self.assertIn(words_of_note, self.notes)

    def test_a_bundle_carries_the_dump(self):
        bundle = self.packed(self.record([(CODE, 1000)], header() + load(50, CODE, "f", 3)))
        self.assertNotIn("not found", self.notes)
        self.assertEqual(self.profile(bundle), {"f": 3})

    def test_many_functions_at_few_addresses(self):
        count = 20000
        dump = header() + b"".join(load(100 * i + 50, CODE + i % 100 * 8, f"f{i % 7}", 1 + i % 7, i)
                                   for i in range(count))
        path = self.record([(CODE + i % 100 * 8, 100 * i + 90) for i in range(count)], dump)
        self.assertEqual(self.profile(path, "--strict"),
                         {f"f{i}": (1 + i) * len(range(i, count, 7)) for i in range(7)})


if __name__ == "__main__":
    harness.main()
