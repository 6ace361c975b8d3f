"""One recording in each of the forms that perf writes, and the sideband that gives it its code."""
import os
import struct

import harness
import loops
import perfdata
from loops import BASE, addresses, run
from perfdata import PerfData, pgd, pge, psb, record, tnt


class Forms(loops.TestCase):
    def setUp(self):
        super().setUp()
        self.data = self.process()
        self.data.trace(run(3, tsc=100), tid=7)
        self.data.trace(run(20, tsc=200), tid=7)
        self.expected = addresses(3, 20), ""

    def test_file_agrees_with_perf(self):
        self.data.write(self.path)
        self.assertEqual(self.listed(self.path), self.expected)
        self.assertEqual(self.by_perf(self.path), [(7, address) for address in addresses(3, 20)])

    def test_default_input(self):
        self.data.write(self.path)
        self.assertEqual(self.listed(cwd=self.folder), self.expected)
        self.path.unlink()
        self.assertIn("retread record", harness.retread("stats", cwd=self.folder, status=1).stderr)

    def test_standard_input(self):
        for pipe in False, True:
            self.assertEqual(self.listed("-", input=self.data.bytes(pipe=pipe)), self.expected)
            with open(self.data.write(self.path, pipe=pipe), "rb") as file:
                self.assertEqual(self.listed("-", stdin=file), self.expected)

    def test_pipe_with_trace_older_than_the_sideband_before_it(self):
        other = self.folder / "other.bin"
        other.write_bytes(b"\xff\xe0")
        data = PerfData()
        data.mmap(7, BASE, 4096, other, time=500)
        data.add(perfdata.FINISHED_ROUND)
        data.mmap(7, BASE, 4096, self.code, time=2)
        data.trace(run(3, tsc=100) + psb(600) + pge(BASE) + pgd(), tid=7)
        self.assertEqual(self.listed("-", input=data.bytes(pipe=True)), (addresses(3) + [BASE], ""))

    def test_zstd_with_inner_records_split_between_outer_ones(self):
        data = PerfData()
        for number in range(3000):
            data.comm(7, f"name{number}", time=number + 1)
        data.mmap(7, BASE, 4096, self.code, time=5000)
        data.trace(run(3, tsc=6000), tid=7)
        plain = self.rows(data.write(self.path))
        self.assertEqual(len(plain) - sum("event" in row for row in plain), len(addresses(3)))
        for kind in perfdata.COMPRESSED, perfdata.COMPRESSED2:
            for pipe in False, True:
                self.assertEqual(self.rows(data.write(self.path, zstd=kind, pipe=pipe)), plain)
                self.assertIn("name2999", harness.retread("insns", self.path).stdout)

    def test_trace_inside_zstd(self):
        self.data.records = perfdata.compress(b"".join(self.data.records), perfdata.COMPRESSED2, 16)
        self.assertEqual(self.listed(self.data.write(self.path)), self.expected)

    def test_folder_with_a_file_for_each_recording_thread(self):
        self.path.mkdir()
        self.data.write(self.path / "data")
        self.assertEqual(self.listed(self.path), self.expected)

        comm, mmap, first, second = self.data.records
        self.data.records = [comm]
        self.data.write(self.path / "data")
        (self.path / "data.0").write_bytes(b"")
        (self.path / "data.2").write_bytes(b"".join(perfdata.compress(mmap, perfdata.COMPRESSED, 50)) + first)
        (self.path / "data.10").write_bytes(second)
        (self.path / "data.old").write_bytes(b"not a part")
        self.assertEqual(self.listed(self.path), self.expected)

    def test_records_and_features_of_a_newer_perf(self):
        self.data.records[1:1] = [record(kind, os.urandom(24)) for kind in (40, 99, 200, 70000, 70001)]
        self.data.records.append(record(5000))
        self.data.features.update({40: b"new", 255: bytes(100)})
        for pipe in False, True:
            self.assertEqual(self.listed(self.data.write(self.path, pipe=pipe)), self.expected)

    def test_padding_inside_a_packet_is_dropped(self):
        data, trace = self.process(), run(30, tsc=100)
        for at in range(0, len(trace), 5):
            data.trace(trace[at:at + 5], tid=7)
        self.assertEqual(self.listed(data.write(self.path)), (addresses(30), ""))


class Sideband(loops.TestCase):
    def test_threads_and_children_share_or_inherit_the_code(self):
        data = self.process()
        data.fork(7, 7, tid=8, time=10)
        data.fork(7, 9, time=11)
        data.comm(7, "worker", tid=8, time=12)
        for tid in 7, 8, 9:
            data.trace(run(1, tsc=100 * tid), tid=tid)
        rows = self.instructions(data.write(self.path))
        self.assertEqual([(row["pid"], row["tid"]) for row in rows[::3]], [(7, 7), (7, 8), (9, 9)])
        text = harness.retread("insns", self.path).stdout
        for name in "loop 7", "worker 8", "loop 9":
            self.assertIn(name, text)

    def test_exec_drops_the_code_and_data_mappings_add_none(self):
        data = self.process()
        data.comm(7, "next", time=150, exec=True)
        data.mmap(7, BASE, 4096, self.code, time=160, executable=False)
        data.trace(run(2, tsc=100) + run(3, tsc=200), tid=7)
        stats = self.stats(data.write(self.path))
        self.assertEqual((stats["instructions"], stats["gaps"]), (len(addresses(2)), 1))

    def test_kernel_mappings_belong_to_every_process(self):
        module = 0xffffffffc0000000
        data = self.process(kernel=True)
        data.mmap(-1, module, 4096, self.code)
        data.trace(run(2, tsc=100, base=module), tid=7)
        self.assertEqual(self.listed(data.write(self.path)), (addresses(2, base=module), ""))

    def test_trace_without_time_sees_the_code_after_exec(self):
        data = PerfData(timed=False)
        data.mmap(7, BASE, 4096, "/the/parent")
        data.comm(7, "loop", time=1000, exec=True)
        data.mmap(7, BASE, 4096, self.code, time=2000)
        data.trace(run(4), tid=7)
        self.assertEqual(self.listed(data.write(self.path)), (addresses(4), ""))

    def test_build_ids_from_each_source(self):
        build_id = bytes(range(1, 21))
        for source in "mmap", "feature", "pipe":
            data = PerfData()
            data.mmap(7, BASE, 4096, "/gone/program", build_id=build_id if source == "mmap" else None)
            if source != "mmap":
                data.build_id("/gone/other", bytes([9] * 20))
                data.build_id("/gone/program", build_id)
            data.trace(run(1, tsc=100), tid=7)
            self.assertIn(build_id.hex(), self.listed(data.write(self.path, pipe=source == "pipe"))[1],
                          source)

    def test_clock_comes_from_the_file(self):
        data = self.process(time_mult=3, time_shift=1, time_zero=1000)
        data.trace(run(1, tsc=100), tid=7, reference=1 << 56 | 200)
        time = self.instructions(data.write(self.path))[0]["time_ns"]
        self.assertEqual(time, 1000 + (1 << 56 | 100) * 3 // 2)

    def test_erratum_of_the_recorded_cpu(self):
        """APL11: a TIP.PGD after an overflow says only that tracing is off."""
        trace = psb(100) + pge(BASE) + tnt("t") + b"\x02\xf3" + pgd(0x5000) + pge(BASE) + tnt("n") + pgd()
        results = {}
        for cpuid in "GenuineIntel,6,92,9", "GenuineIntel-6-5C-9", "AuthenticAMD,6,92,9":
            data = self.process(cpuid=cpuid)
            data.trace(trace, tid=7)
            results[cpuid] = self.stats(data.write(self.path))
        affected, other_spelling, unaffected = results.values()
        self.assertEqual(affected["gaps"], 1)
        self.assertEqual(affected, other_spelling)
        self.assertNotEqual(affected, unaffected)

    def test_address_filter_from_the_file(self):
        self.code.write_bytes(b"\x90\xe8" + struct.pack("<i", 0x100000))
        for filters, gaps in (f"filter 0x0/0x10@{self.code}", 0), (f"filter 0x1/0x1,filter {BASE:#x}/0x10",
                                                                   0), ("", 1):
            data = self.process(filters=filters)
            data.trace(psb(100) + pge(BASE) + pgd(), tid=7)
            stats = self.stats(data.write(self.path))
            self.assertEqual((stats["instructions"], stats["gaps"]), (2, gaps), filters)

    def test_many_threads_and_mappings(self):
        data = self.process()
        for number in range(1, 10001):
            data.mmap(7, BASE + 4096 * number, 4096, self.code, time=10 + number)
        for number in range(1, 1001):
            data.fork(7, 7, tid=100 + number, time=20000)
            data.trace(run(2, tsc=30000 + number, base=BASE + 40960 * number), tid=100 + number)
        stats = self.stats(data.write(self.path))
        self.assertEqual((stats["threads"], stats["instructions"], stats["gaps"]), (1000, 5000, 0))


if __name__ == "__main__":
    harness.main()
