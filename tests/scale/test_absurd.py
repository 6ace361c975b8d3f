"""Absurd sizes, counts and places, in every field of each format: a result or a refusal, and at once."""
import json
import struct
import tarfile

import capped
import harness
import perfdata
import shapes
from perfdata import record, words

LARGEST_SIGNED, LARGEST = b"\xff\xff\xff\x7f", b"\xff" * 4
AT_ONCE = 5  # seconds of CPU time, for what takes milliseconds


def spoiled(content, places):
    """Each 32-bit word in turn, which also gives each 64-bit field two absurd values and its sign."""
    for at in places:
        for value in LARGEST_SIGNED, LARGEST:
            yield at, content[:at] + value + content[at + len(value):]


def words_of(content, start=0, end=None):
    return range(start, (len(content) if end is None else end) - 3, 4)


class Absurd(harness.TestCase):
    def outcome(self, *command, **caps):
        """Whether it gave a result. Neither that nor a refusal may come of the caps."""
        result = capped.retread(*command, seconds=AT_ONCE, status=None, text=False, **caps)
        self.assertIn(result.returncode, (0, 1), result.stderr)
        self.assertNotRegex(result.stderr, rb"(?i)out of memory|cannot allocate")
        self.said = result.stderr
        if result.returncode:
            self.assertIn(str(self.folder).encode(), result.stderr)
        return not result.returncode

    def sweep(self, path, places, *commands):
        """Returns how many of the spoiled files gave results."""
        content, results = path.read_bytes(), 0
        for command in commands:
            self.assertTrue(self.outcome(*command))
        for at, damaged in spoiled(content, places):
            path.write_bytes(damaged)
            with self.subTest(at=hex(at), value=damaged[at:at + 4].hex()):
                results += all([self.outcome(*command) for command in commands])
        path.write_bytes(content)
        return results

    def small_recording(self):
        """One with each kind of record and feature that is read."""
        recording = shapes.Recording(self.folder, per_cpu=True, switches="wide", kernel=True,
                                     sampled=["callchain", "stack", "aux"])
        code = recording.load()
        recording.features[9] = recording.string("GenuineIntel,6,85,4")
        recording.build_id(recording.file(), (1).to_bytes(20, "little"))
        recording.fork(shapes.PID, shapes.PID + 1, time=recording.tick())
        recording.switch(0, recording.tick(), after=(shapes.PID, shapes.PID))
        recording.deliver(recording.segment(code, code), cpu=0)
        recording.sample(shapes.PID, shapes.PID, recording.tick(), cpu=1, callchain=[code], stack=bytes(8),
                         aux=recording.segment(code, code))
        recording.ksymbol(0xffffffffc0000000, 64, "bpf_prog", time=recording.tick())
        recording.text_poke(0xffffffffc0000000, b"\x90", b"\xc3", time=recording.tick())
        return recording

    def test_perf_data(self):
        recording = self.small_recording()
        content = recording.write(recording.path).read_bytes()
        self.sweep(recording.path, words_of(content), ("report", *capped.JOBS, recording.path))

    def test_the_events_and_features_of_a_pipe(self):
        recording = self.small_recording()
        content = recording.write(recording.path, pipe=True).read_bytes()
        self.sweep(recording.path, words_of(content, end=content.index(recording.preamble()[0])),
                   ("stats", *capped.JOBS, recording.path))

    def test_a_compressed_record(self):
        recording = self.small_recording()
        content = recording.write(recording.path, zstd=perfdata.COMPRESSED2).read_bytes()
        first = content.index(b"\x28\xb5\x2f\xfd") - 16
        self.sweep(recording.path, range(first, first + 32), ("stats", *capped.JOBS, recording.path))

    def bomb(self, inner, frames):
        recording = self.small_recording()
        plain = inner * ((4 << 20) // len(inner))
        recording.records += perfdata.compress(plain, perfdata.COMPRESSED, 60000) * frames
        return recording.write(recording.path)

    def test_zstd_bombs(self):
        """Of records that are skipped, and of each kind that takes memory."""
        kept = self.small_recording().records
        for inner in record(200, bytes(65000)), record(200), *(kept[i] for i in (1, 3, 5, 6, 7)):
            path = self.bomb(inner, 10_000)
            with self.subTest(type=inner[0]):
                result = capped.retread("stats", path, megabytes=512, seconds=4 * AT_ONCE, status=1)
                self.assertRegex(result.stderr, f"{path}: offset 0x.*past the limit; record without -z")

    def test_a_bundle(self):
        recording, bundle = self.small_recording(), self.folder / "run.bundle"
        harness.retread("pack", "-o", bundle, recording.write(recording.path))
        whole = bundle.read_bytes()
        with tarfile.open(bundle) as archive:
            first, second = archive.getmembers()[:2]
            index = archive.extractfile(first).read()

        def replace_index(text, size=None):
            first.size = size or len(text)
            bundle.write_bytes(first.tobuf(tarfile.GNU_FORMAT) + perfdata.pad(text, 512)
                               + whole[second.offset:])
            return self.outcome("profile", *capped.JOBS, bundle)

        self.assertTrue(replace_index(index))
        for size in 30 << 20, 1 << 32, 1 << 62:
            self.assertFalse(replace_index(index, size))
        for text in b"[" * (1 << 20), b'{"version": 1e999}':
            self.assertFalse(replace_index(text))
        for value in b"{},", b"0,":
            self.assertFalse(replace_index(b"[%b0]" % (value * (10 << 20))))
            self.assertIn(b"more values than", self.said)
        for member in range(2):
            for key in "offset", "size":
                for value in -1, 1 << 32, (1 << 48) - 1, (1 << 63) - 1, 1 << 64:
                    changed = json.loads(index)
                    changed["members"][member][key] = value
                    replace_index(json.dumps(changed).encode())

    def test_a_jitdump(self):
        recording = shapes.compiled(self.folder, 10).save()
        dump, = self.folder.glob("*.dump")
        content, address = dump.read_bytes(), shapes.HEAP
        lines = words(address, 1, address) + struct.pack("<II", 3, 0) + b"a.js\0\0\0\0"
        move = words(0, address, address, address + 64, 4, 0)
        dump.write_bytes(content[:40] + struct.pack("<IIQ", 2, 16 + len(lines), 0) + lines + content[40:107]
                         + struct.pack("<IIQ", 1, 16 + len(move), 0) + move)
        places = [*range(0, 176, 4), *range(163, 224, 4)]
        results = self.sweep(dump, places, ("report", *capped.JOBS, recording.path),
                             ("coverage", *capped.JOBS, recording.path))
        self.assertEqual(results, 2 * len(places))

    def elf_headers(self, content):
        """The file's header, and its tables of segments and sections."""
        segments, sections, segment_count, section_count = struct.unpack_from("<32xQQ8xH2xH", content)
        return [*words_of(content, 16, segments + 56 * segment_count),
                *words_of(content, sections, sections + 64 * section_count)]

    def test_the_headers_of_a_binary(self):
        recording = shapes.files(self.folder, 1, passes=1).save()
        path = recording.file()
        places = self.elf_headers(path.read_bytes())
        results = self.sweep(path, places, ("report", *capped.JOBS, recording.path))
        self.assertEqual(results, 2 * len(places))

    def test_the_sizes_of_symbols_and_of_compressed_debug_sections(self):
        recording = shapes.files(self.folder, 1, passes=1).save()
        path = recording.file()
        harness.run("objcopy", "--compress-debug-sections=zlib-gabi", path)
        content, places = path.read_bytes(), []
        sections, count = struct.unpack_from("<40xQ12xH", content)
        for kind, flags, offset, size in struct.iter_unpack("<4xIQ8xQQ24x", content[sections:][:64 * count]):
            is_symbols, is_compressed = kind == 2, flags & 0x800
            places += words_of(content, offset, offset + (size if is_symbols else 24 * bool(is_compressed)))
        results = self.sweep(path, places, ("coverage", *capped.JOBS, recording.path))
        self.assertEqual(results, 2 * len(places))

    def test_sframe_tables(self):
        source, program, table = (self.folder / name for name in ("a.c", "a.so", "a.sframe"))
        source.write_text("void f(void); void g(void) { f(); f(); }")
        harness.run("gcc", "-O2", "-shared", "-nostdlib", "-fno-plt", source, "-o", program)
        for version in 1, 2, 3:
            harness.retread("sframe", "convert", "--version", version, "-o", table, program)
            places = range(table.stat().st_size - 3)
            results = self.sweep(table, places, ("sframe", "dump", table))
            self.assertLess(results, len(places))

    def test_a_probe_location(self):
        wire = bytes.fromhex(harness.retread("probe", "encode", "schedule+4").stdout)
        for _, damaged in spoiled(wire, [1]):
            result = capped.retread("probe", "decode", damaged.hex(), seconds=AT_ONCE, status=1)
            self.assertRegex(result.stderr, "byte 1: the name's size is .* from 1 to 256")

    def test_ptt_sources(self):
        source = self.folder / "x.ptt"
        for line in ("; @pt tsc(0x1" + "0" * 100_000 + ")", "; @pt tnt64(" + "t" * 1_000_000 + ")",
                     "; @pt tip(3: %" + "a" * 1_000_000 + ")", "; @pt " + "(" * 1_000_000,
                     "a: nop\n; @pt .exp(x)\n;%a.4294967295", "section far start=0x7fffffffffff\nnop",
                     "; @sb primary(pevent)\n; @sb pevent-comm(1, 1, " + "a" * 100_000 + ")",
                     "".join(f"; @sb secondary(raw, n{number})\n" for number in range(100_000))):
            source.write_text(f"nop\n{line}\n")
            with self.subTest(line[:40]):
                self.assertFalse(self.outcome("compile", "-o", self.folder, source, megabytes=256))


if __name__ == "__main__":
    harness.main()
