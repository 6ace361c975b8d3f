"""Each form in which a toolchain stores names and lines, against the same program in its plain form."""
import os
import re
import shutil
import struct

import describing
import harness
from describing import SAMPLE, describe, symbols
from harness import retread, run


def places_in(path, *names):
    table = symbols(path)
    return [f"{start + i:x}" for name in names for start, size in [table[name]] for i in range(size)]


class Forms(describing.TestCase):
    def frames(self, path, *options):
        return describe(path, "at", *options, lines=places_in(path, "main", "do_work"))

    def build_split(self, compiler, *flags):
        """The unit that is asked about comes second, so that all of its bases count."""
        first = self.write("first.c", "static inline int in(int n) { return n * n; }\n"
                                      "int out(int n) { while (n < 99) n += in(n); return n; }")
        run(compiler, "-O2", *flags, "-c", first, SAMPLE, cwd=self.folder)
        run(compiler, "first.o", "sample.o", "-o", "sample", cwd=self.folder)
        return self.folder / "sample"

    def test_compressed_sections(self):
        for method in "zlib", "zlib-gnu", "zstd":
            with self.subTest(method):
                path = self.build("-g")
                expected = self.frames(path)
                run("objcopy", f"--compress-debug-sections={method}", path)
                self.assertEqual(self.frames(path), expected)
                self.assertIn(["inner", "outer", "do_work"], [frames[::2] for frames in expected])

    def test_split_units_alone_and_in_a_package(self):
        for compiler, packer, *flags in (("gcc", "llvm-dwp", "-gdwarf-5"), ("gcc", "dwp", "-gdwarf-4"),
                                         ("clang", "llvm-dwp", "-gdwarf-5", "-ffunction-sections"),
                                         ("clang", "llvm-dwp", "-gdwarf-4")):
            with self.subTest(compiler=compiler, flags=flags):
                expected = self.frames(self.build_split(compiler, *flags))
                path = self.build_split(compiler, "-gsplit-dwarf", *flags)
                self.assertEqual(self.frames(path), expected)
                self.assertIn(["inner", "outer", "do_work"], [frames[::2] for frames in expected])
                if (compiler, packer) == ("gcc", "llvm-dwp"):  # it does not end on these files
                    continue
                run(packer, "first.dwo", "sample.dwo", "-o", "sample.dwp", cwd=self.folder)
                os.replace(self.folder / "first.dwo", self.folder / "sample.dwo")
                self.assertEqual(self.frames(path), expected)
                (self.folder / "sample.dwp").unlink()
                self.assertEqual({len(frames) for frames in self.frames(path)}, {2})

    def test_a_split_unit_among_units_of_types(self):
        source = self.write("types.cc", "struct box { int n; int twice() { return n * 2; } }; box b;\n"
                                        "int main() { return b.twice(); }")
        path = self.build("-g", "-gsplit-dwarf", "-fdebug-types-section", compiler="g++", source=source)
        self.assertIn("box::twice()",
                      [frames[0] for frames in describe(path, "at", lines=places_in(path, "main"))])

    def test_a_split_unit_is_found_beside_a_moved_program_and_in_a_bundle(self):
        path = self.build_split("gcc", "-g", "-gsplit-dwarf")
        expected = self.frames(path)
        retread("record", "--", path, cwd=self.folder, status=None)
        retread("pack", "-o", "all.bundle", cwd=self.folder)
        (self.folder / "moved").mkdir()
        for name in "sample", "sample.dwo":
            shutil.move(self.folder / name, self.folder / "moved")
        os.mkfifo(self.folder / "sample.dwo")
        self.assertEqual(self.frames(self.folder / "moved/sample"), expected)
        self.assertIn(" inner (inlined)",
                      retread("profile", "--inline", "--top=0", self.folder / "all.bundle").stdout)

    def test_discarded_code_gives_live_code_no_lines_and_no_frames(self):
        body = "".join(f"    add({number});\n" for number in range(700))
        source = self.write("gc.c", "volatile int sum;\nstatic inline void add(int n) { sum += n; }\n"
                                    f"void unused(void) {{\n{body}}}\nint main(void) {{ return sum * 3; }}\n")
        for compiler, linker in ("gcc", "bfd"), ("gcc", "gold"), ("clang", "lld"):
            with self.subTest(compiler=compiler, linker=linker):
                path = self.build("-g", "-ffunction-sections", "-Wl,--gc-sections", f"-fuse-ld={linker}",
                                  compiler=compiler, source=source)
                self.assertEqual({row[2] for row in describe(path, "rows")}, {f"{source}:705"})
                self.assertEqual(
                    {tuple(frames)
                     for frames in describe(path, "at", lines=places_in(path, "main"))},
                    {("main", f"{source}:705")})

    def test_symbols_in_gnu_debugdata(self):
        path, mini = self.build(), self.folder / "mini"
        expected = symbols(path)
        run("objcopy", "--only-keep-debug", path, mini)
        run("xz", mini)
        run("strip", path)
        self.assertNotIn("main", symbols(path))
        run("objcopy", f"--add-section=.gnu_debugdata={mini}.xz", path)
        self.assertEqual(symbols(path), expected)

    def test_exported_symbols_need_no_section_headers(self):
        for style in "gnu", "sysv":
            path = self.build("-shared", "-fPIC", "-s", f"-Wl,--hash-style={style}")
            expected = {name: place for name, place in symbols(path).items() if "plt" not in name}
            content = bytearray(path.read_bytes())
            struct.pack_into("<Q", content, 40, 0)
            struct.pack_into("<HH", content, 60, 0, 0)
            path.write_bytes(content)
            self.assertLessEqual({"main", "do_work"}, set(symbols(path)))
            self.assertLessEqual(symbols(path).items(), expected.items())

    def test_stubs_of_a_retpoline_plt(self):
        for binding in "lazy", "now":
            path = self.build("-fuse-ld=lld", "-Wl,-z,retpolineplt", f"-Wl,-z,{binding}")
            slots = {int(slot, 16): name for slot, name in
                     re.findall(r"^(\w+) .*JUMP_SLOT +\w+ (\w+)", run("readelf", "-rW", path).stdout, re.M)}
            loads = re.findall(r"^ +(\w+):.*mov .*%r11 +# (\w+)",
                               run("objdump", "-dj.plt", path).stdout, re.M)
            expected = {f"{slots[int(slot, 16)]}@plt": int(address, 16) for address, slot in loads
                        if int(slot, 16) in slots}
            self.assertGreater(len(expected), 2)
            self.assertEqual({name: symbols(path)[name][0] for name in expected}, expected)

    def test_discriminators_agree_with_addr2line(self):
        source = self.write(
            "loop.c", "volatile int v;\nint main(void) { for (v = 0; v < 9; v++) v += v & 1 ? 1 : 2; }")
        path = self.build("-g", "-O0", source=source)
        places = places_in(path, "main")
        expected = [(re.findall(r"discriminator (\d+)", line) or ["0"])[0]
                    for line in run("addr2line", "-e", path, *places).stdout.splitlines()]
        self.assertGreater(len(set(expected)), 2)
        self.assertEqual([row[1] for row in describe(path, "signature", lines=places)], expected)


class Signatures(describing.TestCase):
    EXPECTED = {
        "plain": "4 letter/1 text/8 count/8",
        "with_reals": "-1 after_x/4 after_y/8",
        "with_records": "-1 both/0 both/0 half/0 last/2",
        "makes_large": "0 ?/0 seed/4",
        "variadic": "8 count/4 ?/0 ?/0 ?/0 ?/0 ?/0",
    }

    def test_parameters_are_named_by_their_registers(self):
        for compiler, level in ("g++", "-O0"), ("g++", "-O1"), ("clang++", "-O0"):
            with self.subTest(compiler=compiler, level=level):
                path = self.build("-g", level, compiler=compiler, source=SAMPLE.with_name("parameters.cc"))
                table = symbols(path)
                rows = describe(path, "signature",
                                lines=[f"{table[name][0]:x}" for name in (*self.EXPECTED, "with_owner")])
                found = {row[0].split(":")[0]: row[2:] for row in rows}
                self.assertEqual({name: " ".join(found[name]) for name in self.EXPECTED}, self.EXPECTED)
                # Where gcc does not say how a class is passed, nothing after it is guessed.
                self.assertEqual(found["with_owner"][2], "?/0" if
                                 (compiler, level) == ("g++", "-O0") else "next/4")

    def test_a_copy_with_fewer_parameters(self):
        source = self.write(
            "copy.c", "volatile long v;\n"
            "static __attribute__((noinline)) void f(int fixed, long varied) { v = fixed * varied; }\n"
            "int main(void) { f(7, v); f(7, v + 1); }")
        path = self.build("-g", "-O3", source=source)
        self.assertEqual(
            describe(path, "signature", lines=[f"{symbols(path)['f.constprop.0'][0]:x}"])[0][3:5],
            ["varied/8", "?/0"])


class Go(describing.TestCase):
    def test_a_stripped_program_has_the_names_and_lines_of_its_dwarf(self):
        environment = {**os.environ, "GOCACHE": str(harness.CACHE / "go"), "GOPATH": str(self.folder)}
        source, path = SAMPLE.with_name("shapes.go"), self.folder / "shapes"
        for mode in "exe", "pie":
            with self.subTest(mode):
                run("go", "build", f"-buildmode={mode}", "-o", path, source, env=environment)
                table = symbols(path)
                places = places_in(path, "main.main", "main.(*square).area", "runtime.mallocgc")
                listing = run("addr2line", "-fie", path, "-a", *places).stdout
                frames = [part.splitlines() for part in re.split(r"^0x\w+\n", listing, flags=re.M)[1:]]
                run("strip", path)
                self.assertEqual(describe(path, "at", lines=places), [[each[-2], each[1]] for each in frames])
                self.assertGreater(len(symbols(path)), len(table) * 0.9)

    def test_where_the_table_lacks_the_address_of_the_code(self):
        """Go 1.26 has it only in .go.module. With a C linker, it is not the start of .text."""
        environment = {**os.environ, "GOCACHE": str(harness.CACHE / "go"), "GOPATH": str(self.folder)}
        path = self.folder / "shapes"
        run("go", "build", "-ldflags=-linkmode=external", "-o", path, SAMPLE.with_name("shapes.go"),
            env=environment)
        expected, content = symbols(path)["main.main"][0], bytearray(path.read_bytes())
        table, offset = (int(word, 16) for word in re.search(r"\.gopclntab +\w+ +(\w+) (\w+)",
                                                             run("readelf", "-SW", path).stdout).groups())
        names = table + struct.unpack_from("<Q", content, offset + 32)[0]
        module = self.write("module", content[content.index(struct.pack("<QQ", table, names)):][:512])
        struct.pack_into("<Q", content, offset + 24, 0)
        path.write_bytes(content)
        run("strip", path)
        self.assertNotIn("main.main", symbols(path))
        run("objcopy", f"--add-section=.go.module={module}", path)
        self.assertEqual(symbols(path)["main.main"][0], expected)


if __name__ == "__main__":
    harness.main()
