"""libretread.so, as a program outside the project sees it."""
import re

import harness
from harness import BUILD, SOURCE, retread, run

LIBRARY = BUILD / "lib/libretread.so"
HEADERS = sorted((SOURCE / "include/retread").glob("*.h"))


class SharedLibrary(harness.TestCase):
    def test_it_exports_what_the_headers_declare_and_nothing_else(self):
        declared = {name for header in HEADERS
                    for name in re.findall(r"^RETREAD_API[^;(]*?\b(retread_\w+)\(", header.read_text(), re.M)}
        symbols = (line.split() for line in run("nm", "-D", "--defined-only", LIBRARY).stdout.splitlines())
        self.assertEqual({name.split("@")[0] for _, kind, name in symbols if kind != "A"}, declared)

    def test_it_links_none_of_the_libraries_that_it_is_tested_against(self):
        self.assertNotRegex(run("readelf", "-d", LIBRARY).stdout, "libipt|libsframe|liblttng|libunwind")

    def test_each_header_stands_alone_in_c_and_in_cpp_and_all_compile_together(self):
        flags = "-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-I", SOURCE / "include"
        run("cc", "-std=c11", "-pedantic", *flags, "-xc", *HEADERS)
        run("c++", "-std=c++11", *flags, "-xc++", *HEADERS)
        run("c++", *flags, "-xc++", "-", input="".join(f'#include "{header}"\n' for header in HEADERS))

    def test_the_example_prints_the_end_of_a_recording(self):
        program, example = self.folder / "program", self.folder / "example"
        run("cc", "-static", "-nostdlib", "-xassembler", "-", "-o", program,
            input=".globl _start\n.type _start, @function\n_start: jz 1f\n1: mov $60, %eax\nsyscall\n")
        retread("record", "--backend", "emu", "-o", self.folder / "perf.data", "--", program)
        run("cc", "-I", SOURCE / "include", SOURCE / "examples/last_blocks.c", LIBRARY,
            f"-Wl,-rpath,{LIBRARY.parent}", "-o", example)
        self.assertEqual(run(example, self.folder / "perf.data").stdout, "401000 _start\n401002 _start\n")


if __name__ == "__main__":
    harness.main()
