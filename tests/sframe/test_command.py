"""The sframe command."""
import random
import re
import struct

import harness
from harness import retread, run
from toolchains import address_of, build, in_elf_file, our_rows

UNUSUAL = """
    .macro function name
    .globl \\name; .type \\name, @function; .size \\name, 1; \\name: .cfi_startproc
    .endm
    function ordinary; ret; .cfi_endproc
    function in_rbx; .cfi_def_cfa rbx, 8; ret; .cfi_endproc
    function computed; .cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8; ret; .cfi_endproc
    function switches; .cfi_register rsp, r8; ret; .cfi_endproc
    function entry; .cfi_undefined rip; ret; .cfi_endproc
"""
FIRST_SIZE_IN_VERSION_3 = 28 + 8


def section_of(path, name):
    """Its offset and size."""
    found = re.search(rf" {re.escape(name)}\s+\S+\s+\w+ (\w+) (\w+)", run("readelf", "-SW", path).stdout)
    return int(found[1], 16), int(found[2], 16)


class Command(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.program, self.table = self.folder / "shapes", self.folder / "table"

    def unusual_library(self):
        (self.folder / "unusual.s").write_text(UNUSUAL)
        run("gcc", "-shared", "-nostdlib", "-Wl,-z,noexecstack", self.folder / "unusual.s",
            "-o", self.program)
        return self.program

    def rules(self, path):
        addresses = re.findall(r"^(\w+) T (?:main|other)$", run("nm", path).stdout, re.M)
        return [
            line.split(" ", 1)[1]
            for line in retread("sframe", "lookup", path, *addresses).stdout.splitlines()
        ]

    def test_the_rules_are_found_wherever_the_file_has_them(self):
        sources = (self.write("main.c", "int other(int); int main(int n) { return other(n) + 1; }"),
                   self.write("other.c", "int other(int n) { return n; }"))
        expected = ["cfa=sp+8 fp=u ra=cfa-8"] * 2
        for flags in ["-gz"], ["-gdwarf64", "-fno-dwarf2-cfi-asm"]:
            run("gcc", "-O1", "-g", "-fno-asynchronous-unwind-tables", *flags, *sources, "-o", self.program)
            self.assertEqual(self.rules(self.program), expected)
        run("gcc", "-O1", *sources, "-o", self.program)
        run("objcopy", f"--add-section=.sframe={self.write('empty', '')}", self.program)
        self.assertEqual(self.rules(self.program), expected)

        # Later assemblers give the section a type of its own, and gold then keeps two.
        run("gcc", "-O1", "-Wa,--gsframe", "-c", *sources, cwd=self.folder)
        content = bytearray((self.folder / "main.o").read_bytes())
        header = content.rindex(struct.pack("<QQ", *section_of(self.folder / "main.o", ".sframe"))) - 24
        struct.pack_into("<I", content, header + 4, 0x6ffffff4)
        self.write("main.o", content)
        run("gcc", "-fuse-ld=gold", "other.o", "main.o", "-o", self.program, cwd=self.folder)
        self.assertEqual(run("readelf", "-SW", self.program).stdout.count(".sframe"), 2)
        self.assertEqual(self.rules(self.program), expected)

    def test_lookup(self):
        start = address_of("variable_frame", build(self.program, "-O0"))
        addresses = hex(start), f" {start + 1:X}\r", f"{start + 4:x}", "0"
        self.assertEqual(retread("sframe", "lookup", self.program, *addresses).stdout.splitlines(), [
            f"{start:#x} cfa=sp+8 fp=u ra=cfa-8", f"{start + 1:X} cfa=sp+16 fp=cfa-16 ra=cfa-8",
            f"{start + 4:x} cfa=fp+16 fp=cfa-16 ra=cfa-8", "0 none"])
        self.assertIn(f"{start:#x} size=", retread("sframe", "dump", self.program).stdout)

    def test_convert_says_what_it_left_out_and_why(self):
        library = self.unusual_library()
        always = {"computed": "at most one load", "switches": "stack pointer is not the CFA"}
        before_3 = {**always, "in_rbx": "needs version 3", "entry": "outermost"}
        for version, expected in ((3, always), (2, before_3), (1, before_3)):
            notes = retread("sframe", "convert", library, "--version", version, "-o", self.table).stderr
            left_out = dict(re.findall(r"left out 0x\w+ (\w+): (.*)", notes))
            self.assertEqual(left_out.keys(), expected.keys())
            for name, words in expected.items():
                self.assertIn(words, left_out[name])
            self.assertIn(f"converted {5 - len(expected)} of 5 functions", notes)
            self.assertEqual(len(our_rows(self.table)), 5 - len(expected))

    def test_a_function_that_is_left_out_gets_no_rule_from_one_that_overlaps_it(self):
        retread("sframe", "convert", self.unusual_library(), "--version", 3, "-o", self.table)
        data, older = bytearray(self.table.read_bytes()), self.folder / "older"
        struct.pack_into("<I", data, FIRST_SIZE_IN_VERSION_3, 2)
        self.table.write_bytes(data)
        retread("sframe", "convert", self.table, "--version", 2, "-o", older)
        addresses = (hex(address_of(name, self.program)) for name in ("ordinary", "in_rbx"))
        rules = retread("sframe", "lookup", older, *addresses).stdout.splitlines()
        self.assertEqual([rule.split()[1] for rule in rules], ["cfa=sp+8", "none"])

    def test_the_functions_of_an_object_have_names(self):
        source, apart = self.folder / "unusual.s", self.folder / "unusual.o"
        source.write_text(UNUSUAL.replace(".globl", ".section .text.\\name, \"ax\"; .globl"))
        run("as", source, "-o", apart)
        notes = retread("sframe", "convert", apart, "-o", self.table).stderr
        self.assertEqual(re.findall(r"left out (.*?):", notes), ["0x2 computed", "0x3 switches"])
        self.assertIn(" name=variable_frame\n", retread("sframe", "dump", build(apart, "-c")).stdout)

    def test_only_a_bare_table_is_converted_in_place(self):
        content = build(self.program).read_bytes()
        for action in ("convert", "dump", "verify"):
            result = retread("sframe", action, self.program, "-o", self.program, status=2)
            self.assertIn("would replace", result.stderr)
        self.assertEqual(self.program.read_bytes(), content)
        retread("sframe", "convert", self.program, "-o", self.table)
        retread("sframe", "convert", self.table, "--version", "2", "-o", self.table)
        result = retread("sframe", "verify", self.program, self.table, "-o", self.table, status=2)
        self.assertIn(f"would replace {self.table}", result.stderr)
        self.assertIn("version 2", retread("sframe", "dump", self.table).stdout)

    def test_verify_finds_a_function_that_is_astray_or_missing(self):
        library = self.unusual_library()
        retread("sframe", "convert", library, "-o", self.table)
        self.assertEqual(retread("sframe", "verify", library, self.table).stderr, "")
        data = bytearray(self.table.read_bytes())
        data[28 + 3] = 0x40
        self.table.write_bytes(data)
        result = retread("sframe", "verify", library, self.table, status=1)
        self.assertRegex(result.stdout, r"no such address\n.* 2 agree .* 1 differ")
        self.assertRegex(result.stderr, r"does not cover: 1\n.*--address")

    def test_versions_convert_into_each_other_at_any_address(self):
        source = build(self.program)
        expected = our_rows(source)
        for step, version in enumerate((3, 2, 1, 3)):
            retread("sframe", "convert", source, "--version", version, "--address", "0x500000", "-o",
                    self.folder / str(step))
            source = self.folder / str(step)
            self.assertEqual(our_rows(source, "--address", "500000"), expected)
        retread("sframe", "verify", self.program, source, "--address", "0x500000")
        retread("sframe", "verify", self.program, source, "--address", "0x900000", status=1)

    def test_verify_finds_a_wrong_row(self):
        library = self.unusual_library()
        retread("sframe", "convert", library, "--version", "1", "-o", self.table)
        self.assertIn("1 agree", retread("sframe", "verify", library, self.table).stdout)
        self.table.write_bytes(self.table.read_bytes()[:-1] + b"\x18")
        self.assertIn("in ordinary: the table has cfa=sp+24 fp=u ra=cfa-8, but .eh_frame has cfa=sp+8 ",
                      retread("sframe", "verify", library, self.table, status=1).stdout)

    def test_no_data(self):
        for content in (b"", struct.pack("<HBBBbbB5I", 0xdee2, 2, 1, 3, 0, -8, 0, 0, 0, 0, 0, 0)):
            self.table.write_bytes(content)
            for path in (self.table, in_elf_file(self.table)):
                self.assertEqual(retread("sframe", "dump", path).stdout, "no data\n")
                self.assertEqual(retread("sframe", "lookup", path, "10").stdout, "10 none\n")

    def test_a_file_without_section_headers(self):
        expected = our_rows(build(self.program)), our_rows(self.program, "--from", "eh-frame")
        data = bytearray(self.program.read_bytes())
        data[0x28:0x30], data[0x3c:0x40] = bytes(8), bytes(4)
        self.program.write_bytes(data)
        self.assertEqual((our_rows(self.program), our_rows(self.program, "--from", "eh-frame")), expected)

    def test_damage_is_placed_and_spares_the_rest(self):
        count = len(our_rows(build(self.program)))
        place = section_of(self.program, ".sframe")[0] + 28 + 17
        data = bytearray(self.program.read_bytes())
        data[place + 11] = 0x7f
        self.program.write_bytes(data)
        result = retread("sframe", "dump", self.program, status=1)
        self.assertIn(f"{self.program}: offset {place:#x}: ", result.stderr)
        self.assertEqual(result.stdout.count("\nfunction "), count - 1)

        self.table.write_text("precious")
        retread("sframe", "convert", self.program, "-o", self.table, status=1)
        self.assertEqual(self.table.read_text(), "precious")

    def test_mutated_files_never_crash(self):
        generator = random.Random(1)
        statuses = set()
        for path in (build(self.program), build(self.folder / "shapes.o", "-c")):
            good = path.read_bytes()
            ranges = [section_of(path, ".sframe"), section_of(path, ".eh_frame"), (0, 800),
                      (len(good) - 2000, 2000)]
            for start, size in ranges * 12:
                data = bytearray(good)
                for _ in range(6):
                    value = generator.choice([0, 255, generator.randrange(256)])
                    data[start + generator.randrange(size)] = value
                self.table.write_bytes(data)
                result = retread("sframe", "verify", self.table, status=None, timeout=20)
                self.assertRegex(result.stderr, r"\A(retread: .*\n)*\Z")
                statuses.add(result.returncode)
        self.assertEqual(statuses, {0, 1})

    def test_wrong_input_and_usage(self):
        self.table.write_text("some text")
        self.assertIn("neither an ELF file nor", retread("sframe", "dump", self.table, status=1).stderr)
        self.assertIn("--gsframe", retread("sframe", "dump", "/bin/ls", status=1).stderr)
        self.assertIn("nowhere", retread("sframe", "lookup", self.folder / "nowhere", "1", status=1).stderr)
        for words in ([], ["show", "/bin/ls"], ["dump"], ["lookup", "/bin/ls"], ["lookup", "/bin/ls", "main"],
                      ["lookup", "/bin/ls", "1", "--address", "555555554000"],
                      ["convert", "/bin/ls", "--version", "1", "--pc-relative"],
                      ["dump", "/bin/ls", "--version", "2"], ["convert", "/bin/ls", "--version", "4"]):
            retread("sframe", *words, status=2)


if __name__ == "__main__":
    harness.main()
