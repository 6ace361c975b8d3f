"""The ABI is the one that abi/ describes, and scripts/abi tells an addition from a break."""
import shutil
import sys

import harness
from harness import BUILD, SOURCE, run
from installation import needs_packages

SAME, ADDITIONS, BREAK = 0, 3, 4
END_OF_OPTIONS = "size_t value_count;"


def abi(action, *options):
    return run(sys.executable, SOURCE / "scripts/abi", action, "--build", BUILD, *options, status=None)


@needs_packages("build", "test-packaging")
class Stored(harness.TestCase):
    def test_the_build_is_as_described(self):
        result = abi("check")
        self.assertEqual(result.returncode, SAME, result.stdout + result.stderr)

    def test_the_descriptions_hold_no_path(self):
        for description in (SOURCE / "abi").iterdir():
            self.assertNotRegex(description.read_text(), r"='[^'\n]*/")


@needs_packages("build", "test-packaging")
class Changes(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.include, self.stored = self.folder / "include", self.folder / "stored"
        shutil.copytree(SOURCE / "include", self.include)
        self.assertEqual(self.abi("renew").returncode, 0)

    def abi(self, action, *options):
        return abi(action, "--include", self.include, "--stored", self.stored, *options)

    def expect(self, status, word, *options):
        result = self.abi("check", *options)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        self.assertIn(word, result.stdout)

    def edit(self, header, old, new):
        path = self.include / "retread" / header
        self.assertIn(old, path.read_text())
        path.write_text(path.read_text().replace(old, new, 1))

    def expect_of_each(self, status, *edits):
        for header, old, new, word in edits:
            with self.subTest(new):
                self.edit(header, old, new)
                self.expect(status, word)
            shutil.copy(SOURCE / "include/retread" / header, self.include / "retread")

    def test_additions(self):
        self.expect_of_each(
            ADDITIONS,
            ("base.h", "\n\nenum", "\nRETREAD_API int retread_novel(void);\nenum", "retread_novel"),
            ("record.h", "RETREAD_BACKEND_EMULATOR }", "RETREAD_BACKEND_EMULATOR, NOVEL }", "NOVEL"),
            ("record.h", END_OF_OPTIONS, END_OF_OPTIONS + "uint64_t novel;", "novel"))

    def test_breaks(self):
        self.expect_of_each(
            BREAK,
            ("base.h", "RETREAD_API const char *retread_version(void);", "", "retread_version"),
            ("base.h", "retread_version(void)", "retread_version(int)", "retread_version"),
            ("base.h", "    RETREAD_END,", "NOVEL, RETREAD_END,", "RETREAD_END"),
            ("base.h", "char message[1024];", "char message[1024]; uint64_t novel;", "novel"),
            ("base.h", "RETREAD_NO_POSITION UINT64_MAX", "RETREAD_NO_POSITION 0", "RETREAD_NO_POSITION"),
            ("image.h", "RETREAD_ALL_PROCESSES = -1", "RETREAD_ALL_PROCESSES = -2", "RETREAD_ALL_PROCESSES"),
            ("record.h", "RETREAD_RECORDER_KERNEL = 1 << 0", "RETREAD_RECORDER_KERNEL = 1 << 9", "KERNEL"),
            ("record.h", "uint64_t skip, count;", "uint64_t count, skip;", "skip"),
            ("record.h", "uint64_t skip, count;", "uint64_t novel, skip, count;", "skip"),
            ("record.h", END_OF_OPTIONS, "uint32_t value_count; uint64_t novel;", "value_count"))

    def test_renewing_accepts_a_change(self):
        self.edit("base.h", "retread_version(void)", "retread_version(int)")
        self.assertIn("BREAK", self.abi("renew").stdout)
        self.expect(SAME, "as described")

    def test_the_symbols_of_a_stand_in(self):
        build = self.folder / "build"
        shutil.copytree(BUILD / "compat/lib", build / "compat/lib")
        (build / "lib").symlink_to(BUILD / "lib")
        library = build / "compat/lib/libipt.so.2"
        names = run("nm", "-D", "--defined-only", "-j", library).stdout.split()
        for status, word, exported in ((ADDITIONS, "pt_novel", [*names, "pt_novel"]),
                                       (BREAK, names[0], names[1:])):
            run("cc", "-shared", "-Wl,-soname,libipt.so.2", "-xc", "-", "-o", library,
                input="".join(f"void {name}(void) {{}}\n" for name in exported))
            self.expect(status, word, "--build", build)


if __name__ == "__main__":
    harness.main()
