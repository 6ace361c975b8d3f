"""Cut, damaged, empty and wrong-kind files."""
import gzip
import io
import os
import random
import tarfile

import harness
import loops
import perfdata
from loops import addresses, run
from perfdata import PerfData, record, words

DATA_SIZE_AT = 48


class Damage(loops.TestCase):
    def setUp(self):
        super().setUp()
        self.data = self.process(cpuid="GenuineIntel,6,85,4")
        for number, rounds in enumerate((3, 4, 5)):
            self.data.trace(run(rounds, tsc=100 * number + 100) + run(1, tsc=100 * number + 150), tid=7)
        self.whole = self.data.bytes()
        self.pieces = [self.whole.index(piece) for piece in self.data.records[2:]]
        self.end = self.pieces[2] + len(self.data.records[-1])

    def decode(self, content):
        self.path.write_bytes(content)
        return self.listed(self.path)

    def patched(self, at, content):
        return self.whole[:at] + content + self.whole[at + len(content):]

    def refusal(self, content):
        self.path.write_bytes(content)
        result = harness.retread("stats", self.path, status=1)
        self.assertEqual((result.stdout, result.stderr.count("\n")), ("", 1))
        self.assertIn(str(self.path), result.stderr)
        return result.stderr

    def test_cut_in_a_record_or_in_its_trace(self):
        for cut, runs in (3, ()), (20, ()), (48 + len(run(5, tsc=1)), (5,)):
            size = self.pieces[2] + cut
            listed, messages = self.decode(self.whole[:size])
            self.assertEqual(listed, addresses(3, 1, 4, 1, *runs))
            self.assertEqual(messages.count("\n"), 1)
            self.assertIn(f"offset {size:#x}: the recording is cut short", messages)
        harness.retread("stats", "--strict", self.path, status=3)

    def test_cut_pipe(self):
        content = self.data.bytes(pipe=True)[:-len(self.data.records[-1]) + 10]
        listed, messages = self.listed("-", input=content)
        self.assertEqual(listed, addresses(3, 1, 4, 1))
        self.assertIn(f"standard input: offset {len(content):#x}", messages)

    def test_cut_in_the_features(self):
        listed, messages = self.decode(self.whole[:self.end + 20])
        self.assertEqual(listed, addresses(3, 1, 4, 1, 5, 1))
        self.assertIn("build ids", messages)

    def test_killed_recorder(self):
        listed, messages = self.decode(self.patched(DATA_SIZE_AT, words(0))[:self.end])
        self.assertEqual(listed, addresses(3, 1, 4, 1, 5, 1))
        self.assertIn(f"offset {self.end:#x}", messages)

    def test_records_after_a_damaged_header_are_read(self):
        listed, messages = self.decode(self.patched(self.pieces[1], bytes(8)))
        self.assertEqual(listed, addresses(3, 1, 5, 1))
        self.assertIn(f"offset {self.pieces[1]:#x}: a record's header is damaged; "
                      f"reading goes on at offset {self.pieces[2]:#x}", messages)

    def test_trace_with_an_impossible_size_is_kept(self):
        listed, messages = self.decode(self.patched(self.pieces[1] + 8, words(1 << 63)))
        self.assertEqual(listed, addresses(3, 1, 4, 1, 5, 1))
        self.assertIn(f"offset {self.pieces[1]:#x}", messages)

    def test_short_records_are_named_and_their_number_is_bounded(self):
        self.data.records[2:2] = [record(perfdata.MMAP2, bytes(40))] * 100
        listed, messages = self.decode(self.data.bytes())
        self.assertEqual(listed, addresses(3, 1, 4, 1, 5, 1))
        self.assertIn("type 10 is too short", messages)
        self.assertEqual(messages.count("\n"), 17)

    def test_damaged_zstd_leaves_the_other_records(self):
        self.data.records.insert(3, record(perfdata.COMPRESSED, b"this is not zstd"))
        listed, messages = self.decode(self.data.bytes())
        self.assertEqual(listed, addresses(3, 1, 4, 1, 5, 1))
        self.assertIn("compressed records are damaged", messages)

    def test_zstd_bomb(self):
        frame, = perfdata.compress(record(200, bytes(65000)) * 64, perfdata.COMPRESSED, 60000)
        self.data.records += [frame] * 100_000
        self.assertIn("past the limit", self.refusal(self.data.bytes()))

    def test_wrong_kinds(self):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.add(self.data.write(self.path), "perf.data")
        for content, cause in [
            (b"", "empty"),
            (harness.RETREAD.read_bytes()[:4096] + run(1), "ELF"),
            (b"hello\r\nworld\n", "text"),
            (gzip.compress(self.whole, 0), "gzip"),
            (archive.getvalue(), "tar"),
            (self.patched(0, b"2ELIFREP"), "big-endian"),
            (self.patched(3, b"G"), "damaged"),
            (self.whole[:60], "cut short"),
            (self.whole[:200], "cut short"),
            (bytes(range(256)) * 100, "no PSB"),
            (PerfData(pt=False).bytes(pipe=True), "no Intel PT trace"),
        ]:
            self.assertIn(cause, self.refusal(content))

    def test_trace_of_another_architecture(self):
        info = self.whole.index(self.data.preamble()[-1])
        self.path.write_bytes(self.patched(info + 8, words(3)))
        self.assertIn("not Intel PT", harness.retread("stats", self.path, status=1).stderr)

    def test_wrong_places(self):
        self.assertIn("no file named 'data'", harness.retread("stats", self.folder, status=1).stderr)
        self.assertIn("No such file", harness.retread("stats", self.folder / "absent", status=1).stderr)
        self.assertIn("empty", harness.retread("stats", "-", input="", status=1).stderr)
        environment = {**os.environ, "TMPDIR": str(self.folder / "absent")}
        self.assertIn("TMPDIR", harness.retread("stats", "-", input="x", env=environment, status=1).stderr)

    def test_flipped_bits_never_crash_or_fail_silently(self):
        chance = random.Random(4)
        for _ in range(100):
            content = bytearray(self.data.bytes(pipe=chance.random() < 0.3))
            for _ in range(chance.randint(1, 4)):
                content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
            self.path.write_bytes(content)
            result = harness.retread(chance.choice(["stats", "packets"]), self.path, status=None, timeout=60)
            self.assertIn(result.returncode, (0, 1), result.stderr)
            self.assertNotIn("Sanitizer", result.stderr)
            self.assertNotIn("runtime error", result.stderr)
            self.assertTrue(result.stdout or result.stderr)


if __name__ == "__main__":
    harness.main()
