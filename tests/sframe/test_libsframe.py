"""Debian's binutils on our libsframe.so.0, and a program for the 2022 pre-release interface."""
import os
import re

import harness
from harness import BUILD, SOURCE, retread, run
from toolchains import PROGRAMS, build, cross_build, in_elf_file

LIBRARIES = BUILD / "compat/lib"
DEBIAN_LIBRARY = "/lib/x86_64-linux-gnu/libsframe.so.0"
HEADERS = f"-I{SOURCE}/compat/include/sframe-2022"
ON_OURS = {**os.environ, "LD_LIBRARY_PATH": str(LIBRARIES), "LD_BIND_NOW": "1"}

DUMP = """
  Header :

    Version: SFRAME_VERSION_1
    Flags: SFRAME_F_FDE_SORTED
    Num FDEs: 2
    Num FREs: 3

  Function Index :

    func idx [0]: pc = 0xf00, size = 32 bytes
    STARTPC         CFA       FP        RA
    0000000000000f00  sp+16     u         u

    func idx [1]: pc = 0x1100, size = 1024 bytes
    STARTPC         CFA       FP        RA
    0000000000001100  sp+0      u         u
    0000000000001204  fp+1024   u         c-1016
"""


def exports(library):
    return sorted(line.split()[-1] for line in run("nm", "-D", "--defined-only", library).stdout.splitlines())


class SharedLibrary(harness.TestCase):
    def assert_same_text(self, *command):
        theirs, ours = run(*command, status=None), run(*command, status=None, env=ON_OURS)
        self.assertEqual((ours.returncode, ours.stderr), (theirs.returncode, theirs.stderr))
        self.assertTrue(ours.stdout == theirs.stdout, command)
        return ours.stdout + ours.stderr

    def assert_same_link(self, *command):
        theirs, ours = self.folder / "theirs", self.folder / "ours"
        run(*command, "-o", theirs)
        run(*command, "-o", ours, env=ON_OURS)
        self.assertTrue(ours.read_bytes() == theirs.read_bytes(), command)
        self.assertIn("func idx [5]", self.assert_same_text("readelf", "--sframe", ours))

    def test_it_stands_in_with_the_same_symbols(self):
        for tool in ("/usr/bin/readelf", "/usr/bin/ld"):
            self.assertIn(f"{LIBRARIES}/libsframe.so.0", run("ldd", tool, env=ON_OURS).stdout)
        self.assertEqual(exports(LIBRARIES / "libsframe.so.0"), exports(DEBIAN_LIBRARY))

    def test_every_function_gives_the_same_results(self):
        program = self.folder / "transcript"
        run("gcc", "-DSFRAME_API_2_40", HEADERS, PROGRAMS / "transcript.c", DEBIAN_LIBRARY, "-o", program)
        self.assertIn(f"{LIBRARIES}/libsframe.so.0", run("ldd", program, env=ON_OURS).stdout)
        self.assertIn("FRE offset not present.", self.assert_same_text(program))

    def test_links_are_identical(self):
        first = build(self.folder / "shapes.o", "-c", "-fPIC")
        second = build(self.folder / "sampled.o", "-c", "-fPIC", "-Dmain=second", "-Drealigned=again",
                       source="sampled.c")
        for options in ([], ["-no-pie"], ["-shared"], ["-Wl,-z,now"], ["-Wl,-z,ibtplt"], ["-r"]):
            self.assert_same_link("gcc", second, first, *options)
        self.assertIn("func idx", self.assert_same_text("objdump", "--sframe", first))

    def test_aarch64_links_are_identical(self):
        source = cross_build(self.folder / "shapes.s", "aarch64-linux-gnu", "-S", "-fno-integrated-as",
                             "-mbranch-protection=pac-ret+b-key")
        for order in ("-EL", "-EB"):
            run("aarch64-linux-gnu-as", order, "--gsframe", source, "-o", self.folder / "shapes.o")
            self.assert_same_link("aarch64-linux-gnu-ld", order, "-shared", self.folder / "shapes.o")

    def test_readelf_prints_a_large_table_and_its_errors_alike(self):
        table = self.folder / "table"
        retread("sframe", "convert", "--version", "1", "/usr/bin/python3", "-o", table)
        self.assertIn("func idx [5000]", self.assert_same_text("readelf", "--sframe", in_elf_file(table)))
        good = table.read_bytes()
        for damaged in (b"\0" + good[1:], good[:2] + b"\2" + good[3:], good[:3] + b"\4" + good[4:],
                        good[:20]):
            table.write_bytes(damaged)
            self.assertIn("Error", self.assert_same_text("readelf", "--sframe", in_elf_file(table)))


class PreRelease(harness.TestCase):
    def test_a_program_encodes_decodes_searches_and_dumps(self):
        program = self.folder / "prerelease"
        for language in ("c", "c++"):
            run("gcc", "-Wall", "-Wextra", "-Werror", HEADERS, "-x", language, PROGRAMS / "prerelease.c",
                "-x", "none", LIBRARIES / "libsframe-2022.a", "-o", program)
            dump, errors = re.sub(r" +\n", "\n", run(program).stdout).split("2000 ")
            self.assertEqual(dump, DUMP)
            self.assertEqual(len(errors.splitlines()), 12)
            self.assertTrue(errors.endswith("2011 SFRAME_ERR_FREOFFSET_NOPRESENT\n"))

    def test_the_header_is_valid_in_the_oldest_standards(self):
        for language, standard in (("c", "c89"), ("c++", "c++98")):
            run("gcc", "-fsyntax-only", "-pedantic-errors", f"-std={standard}", HEADERS, "-x", language, "-",
                input="#include <sframe-api.h>\n")


if __name__ == "__main__":
    harness.main()
