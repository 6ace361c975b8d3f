"""We read what each release of binutils writes, and it reads what we write."""
import re

import harness
from harness import retread, run
from toolchains import address_of, binutils, build, cross_build, in_elf_file, our_rows, readelf_rows

LIBC = "/lib/x86_64-linux-gnu/libc.so.6"


class Releases(harness.TestCase):
    def assert_same(self, ours, theirs, fewest):
        self.assertGreaterEqual(len(ours), fewest)
        self.assertEqual(len(ours), len(theirs))
        for our_function, their_function in zip(ours, theirs):
            self.assertEqual(our_function, their_function)

    def assert_reads_ours(self, release, source, *options, fewest, fixed_ra="cfa-8"):
        table = self.folder / "table"
        retread("sframe", "convert", source, "-o", table, *options)
        self.assert_same(our_rows(table), readelf_rows(release, in_elf_file(table), fixed_ra), fewest)

    def check(self, release, version, *options):
        program = build(self.folder / "shapes", release=release)
        self.assertIn(f"SFrame version {version} ", retread("sframe", "dump", program).stdout)
        self.assert_same(our_rows(program), readelf_rows(release, program), 8)
        self.assert_reads_ours(release, LIBC, "--version", version, *options, fewest=3000)
        self.assert_reads_ours(release, program, "--version", version, "--byte-order", "big", *options,
                               fewest=8)

        # From 2.44 on, the linker's row for .plt.got is wrong.
        findings = retread("sframe", "verify", program, status=int(release != "2.40")).stdout.splitlines()
        self.assertEqual([line for line in findings[:-1] if "__cxa_finalize@plt" not in line], [])

        unlinked = build(self.folder / "shapes.o", "-c", "-ffunction-sections", release=release)
        self.assertRegex(retread("sframe", "verify", unlinked).stdout, r"^([67]) functions: \1 agree")

    def test_2_40(self):
        self.check("2.40", 1)

    def test_2_44(self):
        self.check("2.44", 2)

    def test_2_45(self):
        self.check("2.45", 2, "--pc-relative")
        self.assert_reads_ours("2.45", LIBC, "--version", "2", fewest=3000)

    def test_2_46(self):
        self.check("2.46.1", 3)
        self.assert_reads_ours("2.46.1", LIBC, "--version", "2", fewest=3000)

    def test_a_flexible_function_of_the_assembler_matches_our_conversion(self):
        program = build(self.folder / "shapes", release="2.46.1")
        start = address_of("realigned", program)
        theirs, = (rows for address, _, rows in readelf_rows("2.46.1", program) if address == start)
        ours, = (rows for address, _, rows in our_rows(program, "--from", "eh-frame") if address == start)
        self.assertIn("cfa=[fp-", str(ours))
        self.assertEqual(ours, theirs)

    def test_aarch64_in_both_byte_orders(self):
        binutils("2.40")
        source = cross_build(self.folder / "shapes.s", "aarch64-linux-gnu", "-S", "-fno-integrated-as",
                             "-mbranch-protection=pac-ret+b-key")
        unlinked, program = self.folder / "shapes.o", self.folder / "shapes"
        for order in ("-EL", "-EB"):
            run("aarch64-linux-gnu-as", order, "--gsframe", source, "-o", unlinked)
            run("aarch64-linux-gnu-ld", order, "-shared", unlinked, "-o", program)
            self.assert_same(our_rows(program), readelf_rows("2.40", program, "u"), 7)
            self.assertRegex(retread("sframe", "dump", program).stdout, r"(?s)key=b.* mangled")
            retread("sframe", "verify", unlinked)
            self.assert_reads_ours("2.40", program, "--from", "eh-frame", "--version", 1, fewest=7,
                                   fixed_ra="u")
        self.assert_reads_ours("2.46.1", program, "--from", "eh-frame", fewest=7, fixed_ra="u")

    def test_s390x(self):
        unlinked = cross_build(self.folder / "shapes.o", "s390x-linux-gnu", "-c")
        rows = [text for _, _, rows in our_rows(unlinked, "--from", "eh-frame") for _, text in rows]
        self.assertEqual(rows[0], "cfa=sp+160 fp=u ra=u")
        self.assertIn("cfa=sp+160 fp=cfa-72 ra=cfa-48", rows)
        for version in (2, 3):
            self.assert_reads_ours("2.46.1", unlinked, "--version", version, fewest=7, fixed_ra="u")

    def test_linkers_that_concatenate(self):
        other = self.folder / "other.c"
        other.write_text("int other(int (*f)(void)) { return f() + 1; }")
        for linker in ("gold", "lld"):
            program = build(self.folder / linker, other, f"-fuse-ld={linker}")
            starts = {address for address, _, _ in our_rows(program)}
            self.assertLessEqual({address_of("main", program), address_of("other", program)}, starts)
            self.assertRegex(retread("sframe", "verify", program).stdout, r"^(\d) functions: \1 agree")

            table = self.folder / "cut-out"
            run("objcopy", f"--dump-section=.sframe={table}", program, "/dev/null")
            address = re.search(r" at (\w+),", retread("sframe", "dump", program).stdout)[1]
            self.assertEqual(our_rows(table, "--address", address), our_rows(program))


if __name__ == "__main__":
    harness.main()
