"""Where binaries and debug files are found, and which are refused."""
import os

import describing
import harness
from describing import build_id, describe, symbols
from harness import run

RECORDED = "ab" * 20


def id_path(identifier):
    return f".build-id/{identifier[:2]}/{identifier[2:]}"


class Binaries(describing.TestCase):
    def found(self, path, *options):
        return describe(path, "file", *options)[0][0]

    def refusal(self, path, *options):
        return describe(path, "file", *options, status=3, timeout=20)[0][0]

    def test_a_rebuilt_binary_gives_way_to_the_recorded_one(self):
        original = self.build(f"-Wl,--build-id=0x{RECORDED}", name="original").read_bytes()
        path = self.build("-O0")
        message = self.refusal(path, "-i", RECORDED)
        for part in str(path), RECORDED, build_id(path), "--symfs":
            self.assertIn(part, message)

        for option, folder, place in (("-c", "flat", id_path(RECORDED)),
                                      ("-c", "nested", f"{id_path(RECORDED)}/elf"),
                                      ("-s", "root", path.relative_to("/")),
                                      ("-s", "archive", f".debug/{id_path(RECORDED)}/elf")):
            copy = self.write(f"{folder}/{place}", original)
            self.assertEqual(self.found(path, "-i", RECORDED, option, self.folder / folder), str(copy))

    def test_a_short_id_may_be_padded(self):
        short = "cd" * 8
        path = self.build(f"-Wl,--build-id=0x{short}", name=f"cache/{id_path(short)}/elf")
        self.assertEqual(self.found("/gone", "-i", short + "00" * 12, "-c", self.folder / "cache"), str(path))
        self.assertIn("do not match", self.refusal(path, "-i", short + "01" * 12))
        self.assertIn("do not match", self.refusal(path, "-i", short[:8]))

    def test_under_symfs_a_local_file_needs_a_build_id(self):
        path = self.build(name="with some spaces/a program")
        self.assertEqual(self.found("/a program", "-s", f"{path.parent}/"), str(path))
        self.assertIn(f"{path} was not found under {self.folder}", self.refusal(path, "-s", self.folder))
        self.assertEqual(self.found(path, "-s", self.folder, "-i", build_id(path)), str(path))

    def test_a_deleted_file_needs_a_build_id(self):
        path = self.build()
        self.assertIn("deleted while it ran", self.refusal(f"{path} (deleted)"))
        self.assertEqual(self.found(f"{path} (deleted)", "-i", build_id(path)), str(path))

    def test_the_recorded_vdso_is_used(self):
        path = self.build(f"-Wl,--build-id=0x{RECORDED}", name=f"cache/{id_path(RECORDED)}/vdso")
        self.assertEqual(self.found("[vdso]", "-i", RECORDED, "-c", self.folder / "cache"), str(path))
        self.assertIn(f"[vdso] with build id {RECORDED}", self.refusal("[vdso]", "-i", RECORDED))

    def test_what_is_no_file_is_explained(self):
        os.mkfifo(self.folder / "fifo")
        for path, words in (("//anon", "jitdump"), ("/memfd:code (deleted)", "jitdump"),
                            ("[uprobes]", "kernel"), (self.folder / "fifo", "not a regular file"),
                            (self.folder, "not a regular file")):
            self.assertIn(words, self.refusal(path))


class DebugFiles(describing.TestCase):
    def split(self, *flags):
        """Returns a stripped program and the bytes of its debug file."""
        path, debug = self.build("-g", *flags), self.folder / "sample.debug"
        self.expected = symbols(path)
        run("objcopy", "--only-keep-debug", path, debug)
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", path)
        content = debug.read_bytes()
        debug.unlink()
        self.assertNotIn("main", symbols(path))
        return path, content

    def assert_described(self, path, *options, **more):
        self.assertEqual(symbols(path, *options, **more), self.expected)
        place = describe(path, "at", *options, lines=[f"{self.expected['main'][0]:x}"], **more)[0][1]
        self.assertRegex(place, r"sample\.c:[1-9]")

    def test_by_build_id(self):
        path, debug = self.split("-fuse-ld=lld")
        self.write(f"usr/lib/debug/{id_path(build_id(path))}.debug", debug)
        self.assert_described("/sample", "-s", self.folder)
        self.write(f"cache/{id_path(build_id(path))}/debug", debug)
        self.assert_described(path, "-c", self.folder / "cache")

    def test_by_link_with_its_checksum(self):
        path, debug = self.split("-Wl,--build-id=none")
        self.write("sample.debug", debug + b"changed")
        self.assertNotIn("main", symbols(path))
        self.write(".debug/sample.debug", debug)
        self.assert_described(path)
        self.assert_described("/sample", "-s", self.folder)

    def test_that_of_another_build_is_ignored(self):
        path, _ = self.split()
        self.build("-g", "-O0", name=f"usr/lib/debug/{id_path(build_id(path))}.debug")
        self.assertNotIn("main", symbols("/sample", "-s", self.folder))

    def test_by_debuginfod(self):
        path, debug = self.split()
        self.write(f"server/buildid/{build_id(path)}/debuginfo", debug)
        self.assert_described(path, env={**os.environ, "DEBUGINFOD_URLS": f"file://{self.folder}/server",
                                         "DEBUGINFOD_CACHE_PATH": str(self.folder / "downloads")})


if __name__ == "__main__":
    harness.main()
