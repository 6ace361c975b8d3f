"""Symbols, stubs, names and lines, against nm, objdump, c++filt, addr2line and readelf."""
import os
import re

import describing
import harness
from describing import describe, symbols
from harness import run

LAYOUTS = {
    "pie": ["-fPIE", "-pie"],
    "fixed": ["-fno-pie", "-no-pie"],
    "static": ["-static"],
    "lld": ["-fuse-ld=lld"],
    "ibt": ["-fcf-protection", "-Wl,-z,ibtplt"],
    "lld-ibt": ["-fcf-protection", "-fuse-ld=lld", "-Wl,-z,force-ibt"],
}

NAMES = [
    "_ZNSt3mapIiSt6vectorIcSaIcEESt4lessIiESaISt4pairIKiS2_EEEixERS6_",
    "_ZN12_GLOBAL__N_14workEv",
    "_Z4worki",
    "_Z4workd",
    "_Z4workd.cold",
    "_Z5applyIJidEEvDpT_",
    "_ZN4core3ptr42drop_in_place$LT$alloc..string..String$GT$17h0123456789abcdefE",
    "_RNvMsr_NtCs3ssYzQotkvD_3std4pathNtB5_7PathBuf3newCs15kBYyAo9fc_7mycrate",
    "_RINvCs1234_7mycrate5applyFG_RL0_hEuEB2_",
    "_RNvNtCs1234_7mycrateu8gdel_5qa6escher",
    "_ZN3foo99999999999999999999bar",
    "_Z",
    "i",
]


def functions_of_nm(path):
    rows = (line.split() for line in run("nm", "-S", "--defined-only", path).stdout.splitlines())
    return {(int(row[0], 16), int(row[1], 16)) for row in rows if len(row) == 4 and row[2] in "Tti"}


def stubs_of_objdump(path):
    sections = [f"-j{name}" for name in (".plt", ".plt.sec", ".plt.got")]
    listing = run("objdump", "-d", *sections, path).stdout
    return {name: int(address, 16) for address, name in re.findall(r"^(\w+) <(\w+@plt)>:", listing, re.M)}


class Symbols(describing.TestCase):
    def assert_same_stubs(self, path, least):
        expected, ours = stubs_of_objdump(path), symbols(path)
        self.assertGreaterEqual(len(expected), least)
        self.assertEqual({name: ours[name][0] for name in expected}, expected)

    def test_every_layout_gives_the_same_functions(self):
        for layout, flags in LAYOUTS.items():
            with self.subTest(layout):
                path = self.build(*flags)
                ours = symbols(path)
                self.assertLessEqual({"main", "do_work", "bare", "chosen@plt"}, set(ours))
                extents = {(int(row[0], 16), int(row[1], 16)) for row in describe(path, "symbols")}
                self.assertEqual(functions_of_nm(path) - extents, set())
                if layout != "static":
                    self.assert_same_stubs(path, 4)

    def test_aliases_labels_and_nested_entries(self):
        path = self.build()
        bare = symbols(path)["bare"][0]
        names = [row[0] for row in describe(path, "at", lines=[f"{bare + i:x}" for i in range(7)])]
        self.assertEqual(names, ["bare"] * 3 + ["sized", "sized", "entry", "sized"])
        self.assertEqual([row[2] for row in describe(path, "find", lines=["__do_work", "no"])], ["do_work"])

    def test_32_bit_files(self):
        source = self.write("small.c", "int far(void); int near(void) { return far() + 1; }\n"
                                       "void _start(void) { near(); far(); }")
        library = self.build("-m32", "-nostdlib", "-shared", "-fPIC", name="far.so",
                             source=self.write("far.c", "void far() {}"))
        for flags in ["-shared", "-fPIC"], ["-fno-pie", "-no-pie"], ["-shared", "-fPIC", "-fuse-ld=lld"]:
            with self.subTest(flags):
                path = self.build("-m32", "-g", "-nostdlib", library, *flags, source=source)
                self.assert_same_stubs(path, 1)
                self.assertEqual(describe(path, "at", lines=[f"{symbols(path)['near'][0]:x}"]),
                                 [["near", f"{source}:1"]])

    def test_libc_has_the_names_that_people_use(self):
        libc = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
        self.assertLessEqual({"malloc", "free", "puts", "write", "_int_malloc", "strlen@plt"},
                             set(symbols(libc)))

    def test_names_are_demangled_as_binutils_does(self):
        functions = "".join(f'.type "{name}", @function\n"{name}": ret\n' for name in NAMES)
        source = self.write("names.s", functions + "call _Z3fari@PLT\n")
        path = self.build("-shared", "-nostdlib", source=source)
        ours = {name: shown for _, _, name, shown in describe(path, "symbols")}
        self.assertEqual([ours[name] for name in NAMES], run("c++filt", "-i", *NAMES).stdout.splitlines())
        self.assertEqual(ours["_Z3fari@plt"], "far(int)@plt")
        for name, count in ("work(int)", 1), ("_Z4workd", 1), ("work", 3), ("(anonymous namespace)::work", 1):
            self.assertEqual(len(describe(path, "find", lines=[name])), count, name)

    def test_raw_code_has_no_symbols(self):
        self.assertEqual(symbols(self.write("raw", b"\x90\xc3")), {})


class Lines(describing.TestCase):
    def test_lines_and_inlines_agree_with_addr2line(self):
        for compiler, *flags in (["gcc", "-g"], ["gcc", "-gdwarf-4", "-gz", "-no-pie"],
                                 ["clang", "-gdwarf-4", "-fuse-ld=lld"]):
            with self.subTest(compiler=compiler, flags=flags):
                path = self.build(*flags, compiler=compiler)
                places = [f"{start + i:x}" for name in ("main", "do_work")
                          for start, size in [symbols(path)[name]] for i in range(size)]
                listing = run("addr2line", "-afie", path, *places).stdout.replace("__do_work", "do_work")
                listing = re.sub(r" \(discriminator \d+\)", "", listing)
                listing = re.sub(r".*:\?$", "??:0", listing, flags=re.M)
                expected = [part.splitlines() for part in re.split(r"^0x\w+\n", listing, flags=re.M)[1:]]
                self.assertEqual(describe(path, "at", lines=places), expected)
                self.assertIn(["inner", "outer", "do_work"], [frames[::2] for frames in expected])

    def test_rows_agree_with_readelf(self):
        path = self.build("-g")
        listing = run("readelf", "-wL", "-W", path).stdout
        expected = [(int(address, 16), int(line), bool(statement)) for line, address, statement
                    in re.findall(r"^\S+ +(\d+) +0x(\w+) *\d* *(x?)$", listing, re.M)]
        ours = [(int(address, 16), int(place.split(":")[-1]), statement == "1")
                for address, _, place, statement in describe(path, "rows")]
        self.assertGreater(len(ours), 20)
        ends = {int(address, 16) for address in re.findall(r" - +0x(\w+)", listing)}
        self.assertEqual([row for row in ours if row[0] not in ends],
                         sorted((row for row in expected if row[0] not in ends), key=lambda row: row[0]))

    def test_a_relative_source_is_joined_to_its_folder(self):
        source = self.write("src/one.c", "int main(void) { return 0; }")
        run("gcc", "-g", "src/one.c", "-o", "one", cwd=self.folder)
        self.assertEqual({row[2] for row in describe(self.folder / "one", "rows")}, {f"{source}:1"})

    def test_an_unknown_line_table_costs_only_the_lines(self):
        path = self.build("-g")
        offset = int(re.search(r"\.debug_line +\w+ +\w+ (\w+)", run("readelf", "-SW", path).stdout)[1], 16)
        content = bytearray(path.read_bytes())
        content[offset + 4] = 99
        path.write_bytes(content)
        self.assertEqual(describe(path, "at", lines=[f"{symbols(path)['main'][0]:x}"]), [["main", "??:0"]])

    def test_what_dwz_moved_out_is_found(self):
        path, other = self.build("-g"), self.build("-g", "-no-pie", name="other")
        start, size = symbols(path)["do_work"]
        places = [f"{start + i:x}" for i in range(size)]
        expected = describe(path, "at", lines=places)
        shared = self.folder / "shared.debug"
        run("dwz", "-m", shared, path, other)
        self.assertEqual(describe(path, "at", lines=places), expected)
        shared.unlink()
        os.mkfifo(shared)
        self.assertEqual(describe(path, "at", lines=places[:1], timeout=20)[0][0], "do_work")


if __name__ == "__main__":
    harness.main()
