"""The pack command, and reading what it writes."""
import io
import json
import os
import random
import re
import shutil
import tarfile
import zlib
from pathlib import Path

import harness
import loops
from loops import BASE, addresses, run
from perfdata import PerfData

INDEX = "retread-bundle.json"
SOURCE = """.globl _start
.type spin, @function
_start: spin: nop; jnz spin; jmp *%rax
.size spin, . - spin
"""


def archive(index, *members):
    """A bundle made without retread. Each member is (name, bytes)."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, data in (INDEX, json.dumps(index).encode()), *members:
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def entry(role, path, offset, data):
    return dict(role=role, path=path, build_id="", offset=offset, size=len(data), crc32=zlib.crc32(data))


class Bundles(loops.TestCase):
    def setUp(self):
        super().setUp()
        self.bundle = self.folder / "run.bundle"
        self.data = self.process()
        self.data.trace(run(3, tsc=100), tid=7)

    def pack(self, *options, **keywords):
        options = "--include", self.folder, *options
        return harness.retread("pack", "-o", self.bundle, *options, **keywords).stderr

    def test_decodes_the_same_without_the_originals(self):
        for form in {}, dict(pipe=True, zstd=83):
            self.code.write_bytes(loops.CODE)
            expected = self.rows(self.data.write(self.path, **form))
            self.assertIn("with 1 file ", self.pack(self.path))
            self.code.unlink()
            self.path.unlink()
            self.assertEqual(self.rows(self.bundle), expected)
            self.assertEqual(self.listed("-", input=self.bundle.read_bytes()), (addresses(3), ""))

    def test_from_a_pipe_to_a_pipe_and_again_gives_the_same_bytes(self):
        first = harness.retread("pack", "--include", self.code, "-", input=self.data.bytes(),
                                text=False).stdout
        self.code.unlink()
        self.assertEqual(harness.retread("pack", "-", input=first, text=False).stdout, first)

    def test_is_as_private_as_the_recording(self):
        self.data.write(self.path)
        for recording, earlier, wanted in ((0o600, None, 0o600), (0o644, None, 0o644), (0o640, None, 0o640),
                                           (0o600, 0o666, 0o600), (0o644, 0o600, 0o600)):
            self.path.chmod(recording)
            self.bundle.unlink(missing_ok=True)
            if earlier:
                self.write(self.bundle, "earlier").chmod(earlier)
            self.pack(self.path, umask=0o022)
            self.assertEqual(self.bundle.stat().st_mode & 0o777, wanted)
        self.bundle.chmod(0o644)
        with self.bundle.open("wb") as redirected:
            harness.retread("pack", "-", input=self.data.bytes(), stdout=redirected, text=False)
        self.assertEqual(self.bundle.stat().st_mode & 0o777, 0o600)

    def test_takes_in_only_code_and_what_the_user_names(self):
        secret = b"root:a secret\n"
        core = b"\x7fELF\2\1\1".ljust(16, b"\0") + b"\4\0" + secret
        for number, (name, content) in enumerate((("key", secret), ("lib.so", secret), ("jit-7.dump", secret),
                                                  ("core", core))):
            self.data.mmap(7, 0x500000 + 0x1000 * number, 4096, self.write(name, content), time=3)
        self.data.mmap(7, 0x600000, 4096, "//anon", time=3)
        (self.folder / "perf-7.map").symlink_to("key")
        self.data.write(self.path)

        result = harness.retread("pack", "-o", self.bundle, "--strict", "--include", self.code, self.path,
                                 status=3)
        self.assertEqual(result.stderr.count("name it with --include"), 4)
        self.assertNotIn(secret, self.bundle.read_bytes())
        self.assertEqual(self.listed(self.bundle)[0], addresses(3))
        harness.retread("pack", "-o", self.bundle, "--include", self.folder / "lib.so", self.path)
        self.assertEqual(self.bundle.read_bytes().count(secret), 1)
        self.assertIn("cannot include absent", self.pack("--include", "absent", self.path, status=1))

    def test_folder(self):
        self.path.mkdir()
        (self.path / "data.0").write_bytes(self.data.records.pop())
        self.data.write(self.path / "data")
        self.pack(self.path)
        shutil.rmtree(self.path)
        self.assertEqual(self.listed(self.bundle), (addresses(3), ""))

    def test_debug_file_and_vdso(self):
        programs, build_id = self.folder / "programs", bytes(range(20))
        vdso = programs / "cache/.build-id/00" / build_id[1:].hex() / "vdso"
        vdso.parent.mkdir(parents=True)
        (programs / "spin.s").write_text(SOURCE)
        for command in (f"cc -g -nostdlib -static -Wl,--build-id=0x{build_id.hex()} spin.s -o {vdso}",
                        "cc -g -nostdlib -static -Wl,--build-id=none spin.s -o spin",
                        "objcopy --only-keep-debug spin spin.debug",
                        "objcopy --strip-all --add-gnu-debuglink=spin.debug spin"):
            harness.run(*command.split(), cwd=programs)
        data = PerfData()
        data.mmap(7, BASE, 4096, programs / "spin", offset=0x1000)
        data.mmap(7, 2 * BASE, 4096, "[vdso]", offset=0x1000, build_id=build_id)
        data.trace(run(1, tsc=100) + run(1, tsc=200, base=2 * BASE), tid=7)
        inputs = "--build-id-cache", programs / "cache", data.write(self.path)
        expected = self.rows(*inputs)
        self.assertIn("with 2 files", self.pack("--no-debug-files", *inputs))
        self.assertIn("spin.debug", self.pack("--verbose", *inputs))
        shutil.rmtree(programs)
        self.assertEqual(self.rows(self.bundle), expected)
        self.assertEqual([row["symbol"] for row in self.instructions(self.bundle)][::3], ["spin", "spin"])
        whole = self.bundle.read_bytes()
        self.bundle.write_bytes(whole[:whole.rindex(b"-spin.debug")])
        self.assertRegex(harness.retread("stats", self.bundle).stderr, "debug file for .*spin is incomplete")

    def test_is_a_tar_archive_with_harmless_names_and_a_true_index(self):
        odd = Path(os.fsdecode(bytes(self.folder) + b"/\xff%41 \n" + b"x" * 200))
        shutil.copy(self.code, odd)
        self.data.mmap(7, 2 * BASE, 4096, odd, time=3)
        self.data.mmap(7, 3 * BASE, 4096, f"{self.folder}/../{self.folder.name}/loop.bin", time=3)
        self.data.trace(run(1, tsc=200, base=2 * BASE), tid=7)
        self.pack(self.data.write(self.path))
        odd.unlink()
        self.assertEqual(self.listed(self.bundle), (addresses(3) + addresses(1, base=2 * BASE), ""))
        with tarfile.open(self.bundle) as tar:
            first, *others = tar.getmembers()
            index = json.load(tar.extractfile(first))
            for member, listed in zip(others, index["members"], strict=True):
                self.assertRegex(member.name, r"^(recording|files)/\w[\w.+-]*$")
                self.assertEqual((member.offset_data - others[0].offset,
                                  zlib.crc32(tar.extractfile(member).read())),
                                 (listed["offset"], listed["crc32"]))

    def test_what_it_lacks_is_not_taken_from_this_machine(self):
        self.code.unlink()
        self.assertIn(f"left out: {self.code}", self.pack("--strict", self.data.write(self.path), status=3))
        self.code.write_bytes(loops.CODE)
        listed, messages = self.listed(self.bundle)
        self.assertEqual(listed, [])
        self.assertIn(f"{self.code} is not in the bundle", messages)
        self.assertEqual(self.listed("--symfs", "/", self.bundle), (addresses(3), ""))

    def test_only_a_kernel_module_may_be_missing_unnoticed(self):
        self.data.mmap(7, 0x7000, 4096, "/absent/.kodi/lib.korn.so", time=3)
        self.data.mmap(-1, 0xffffffffc0000000, 4096, "/absent/disk.ko")
        self.data.mmap(-1, 0xffffffffc0001000, 4096, "/absent/net.ko.zst")
        messages = self.pack(self.data.write(self.path))
        self.assertEqual(re.findall(r"left out: (\S+)", messages), ["/absent/.kodi/lib.korn.so"])

    def test_names_in_it_create_no_files(self):
        records, target = self.data.bytes(), self.folder / "inner/escaped"
        target.parent.mkdir()
        index = dict(version=1, members=[entry("records", "../escaped", 512, records)])
        self.bundle.write_bytes(archive(index, ("../escaped", records), (str(target), b"x")))
        before = sorted(self.folder.rglob("*"))
        self.assertEqual(self.listed(self.bundle, cwd=target.parent)[0], [])
        self.assertEqual(sorted(self.folder.rglob("*")), before)

    def test_bad_indexes(self):
        records = self.data.bytes()
        good = entry("records", "perf.data", 512, records)
        for index, cause in [
            (dict(version=2), "version 2"),
            ([], "index"),
            (dict(version=1, members=[]), "no recording"),
            (dict(version=1, members=[{**good, "offset": -512}]), "impossible"),
            (dict(version=1, members=[{**good, "size": 1 << 62}]), "impossible"),
            (dict(version=1, members=[good, {**good, "offset": 520}]), "overlap"),
        ]:
            self.bundle.write_bytes(archive(index, ("recording/data", records)))
            self.assertIn(cause, harness.retread("stats", self.bundle, status=1).stderr)

    def test_damage_never_changes_the_result_silently(self):
        self.pack(self.data.write(self.path))
        whole, chance = self.bundle.read_bytes(), random.Random(5)
        self.code.unlink()
        for _ in range(60):
            content = bytearray(whole)
            at = chance.randrange(4000)
            content[at] ^= 1 << chance.randrange(8)
            self.bundle.write_bytes(content[:at] if chance.random() < 0.3 else content)
            result = harness.retread("insns", "--format", "addr", self.bundle, status=None)
            self.assertIn(result.returncode, (0, 1), result.stderr)
            self.assertNotRegex(result.stderr, "Sanitizer|runtime error")
            if [int(line, 16) for line in result.stdout.split()] != addresses(3):
                self.assertRegex(result.stderr, "^retread: .*(bundle|damaged)")

    def test_damaged_binary_is_not_used(self):
        self.pack(self.data.write(self.path))
        whole = self.bundle.read_bytes()
        for content, cause in (whole.replace(loops.CODE, b"\x90" * 5), "wrong checksum"), (whole[:-2000],
                                                                                           "cut short"):
            self.bundle.write_bytes(content)
            listed, messages = self.listed(self.bundle)
            self.assertEqual(listed, [])
            self.assertIn(cause, messages)

    def test_failure_keeps_an_earlier_bundle(self):
        self.bundle.write_text("earlier")
        self.path.write_bytes(run(1))
        self.assertIn("raw stream", self.pack(self.path, status=1))
        self.assertEqual(self.bundle.read_text(), "earlier")
        full = harness.retread("pack", "-o", "/dev/full", self.data.write(self.path), status=1)
        self.assertIn("No space left", full.stderr)

    def test_version_1_stays_readable(self):
        self.assertEqual(self.listed(Path(__file__).with_name("version-1.bundle")), (addresses(3), ""))

    @harness.needs_shared
    def test_real_program(self):
        folder = harness.corpus("ls")
        inputs = "--symfs", folder / "root", folder / "perf.data"
        self.pack(*inputs)
        for command in ["stats"], ["profile", "--flat"], ["packets", "--count"]:
            self.assertEqual(harness.retread(*command, self.bundle).stdout,
                             harness.retread(*command, *inputs).stdout)


if __name__ == "__main__":
    harness.main()
