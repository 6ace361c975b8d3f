"""'retread probe'. Nothing here attaches anything."""
import re

import harness
from harness import retread, run

KALLSYMS = """\
ffffffff81000000 T _stext
ffffffff810a0000 T do_exit
ffffffff810a0b00 t type_show
ffffffff81350000 T vfs_read
ffffffff81350400 t vfs_readv
ffffffff81351000 T __x64_sys_read
ffffffffc0100000 t type_show\t[loop]
ffffffffc0100200 t loop_add\t[loop]
"""

OVERLOADS = """
#include <unistd.h>
namespace shapes { int area(int side) { return side * side; } int area(int a, int b) { return a * b; } }
int main() { return shapes::area(getpid()) + shapes::area(1, 2); }
"""


class WireForm(harness.TestCase):
    def test_encode_and_decode(self):
        wire = retread("probe", "encode", "vfs_read+16").stdout
        self.assertEqual(wire, "000900000010000000000000007666735f7265616400\n")
        for words in ([wire], [wire.upper().replace("\n", "\r\n")], ["0x" + wire],
                      ["00", "09000000 1000000000000000", "7666735f7265616400"]):
            self.assertEqual(retread("probe", "decode", *words).stdout, "vfs_read+0x10\n")

    def test_bytes_after_the_location_are_reported(self):
        result = retread("probe", "decode", "0100000081ffffffff" + "aa" * 1000)
        self.assertEqual(result.stdout, "0xffffffff81000000\n")
        self.assertIn("9 of the 1009 bytes", result.stderr)

    def test_a_name_cannot_drive_the_terminal(self):
        self.assertEqual(retread("probe", "decode", "00 03000000 0000000000000000 1b0a00").stdout,
                         "\\x1b\\x0a+0x0\n")

    def test_bad_input(self):
        for text, cause in (("010", "odd number"), ("01zz", "character 3"), ("0100", "byte 1"),
                            ("ff", "the type is -1"), ("00 02000000 0000000000000000 6162", "byte 14")):
            result = retread("probe", "decode", text, status=1)
            self.assertIn(cause, result.stderr)
            self.assertEqual(result.stdout, "")
        self.assertIn("limit is 255", retread("probe", "encode", "x" * 256, status=1).stderr)
        retread("probe", "explode", "f", status=2)


class KernelNames(harness.TestCase):
    def resolve(self, location, text=KALLSYMS, status=0):
        (self.folder / "kallsyms").write_bytes(text.encode())
        result = retread("probe", "resolve", "--kallsyms", self.folder / "kallsyms", location, status=status)
        return result.stderr if status else result.stdout

    def test_known(self):
        saved_on_windows = "\ufeff" + KALLSYMS.replace("\n", " \r\n\r\n")
        for text in (KALLSYMS, KALLSYMS.rstrip(), saved_on_windows):
            self.assertEqual(self.resolve("_stext+0x10", text), "0xffffffff81000010\n")
            self.assertEqual(self.resolve("loop_add", text), "0xffffffffc0100200\n")

    def test_unknown_gets_near_matches(self):
        self.assertIn("near matches are vfs_read, vfs_readv.", self.resolve("vfs_raed", status=1))
        self.assertIn("near matches are do_exit.", self.resolve("DO_EXIT", status=1))
        self.assertIn("__x64_sys_read", self.resolve("sys_read", status=1))

    def test_ambiguous_gets_its_addresses(self):
        self.assertIn("0xffffffff810a0b00, 0xffffffffc0100000 [loop]", self.resolve("type_show", status=1))

    def test_hidden_gets_the_remedy(self):
        hidden = "".join("0" * 16 + line[16:] for line in KALLSYMS.splitlines(keepends=True))
        for name in ("do_exit+4", "type_show"):
            self.assertIn("kernel.kptr_restrict", self.resolve(name, hidden, status=1))

    def test_another_kind_of_file(self):
        self.assertIn("kallsyms:9: expected", self.resolve("do_exit", KALLSYMS + "what is this\n", status=1))
        self.assertIn("CR alone", self.resolve("do_exit", KALLSYMS.replace("\n", "\r"), status=1))
        self.assertIn("is empty", self.resolve("do_exit", "", status=1))


class UserNames(harness.TestCase):
    def test_against_nm(self):
        program = self.folder / "a program"
        run("g++", "-x", "c++", "-o", program, "-", input=OVERLOADS)
        listing = run("nm", "-C", "--defined-only", program).stdout
        listed = (line.split(" ", 2) for line in listing.splitlines())
        addresses = {name: int(address, 16) for address, _, name in listed}
        one, two = addresses["shapes::area(int)"], addresses["shapes::area(int, int)"]

        for name, address in (("main", addresses["main"]), ("shapes::area(int, int)", two), (hex(two), two),
                              ("_ZN6shapes4areaEi+1", one + 1), ("area(int)", one), (f"{two:016x}", two),
                              (f"{two:x}", two), (f"{two:#x} <shapes::area(int, int)>", two)):
            self.assertEqual(retread("probe", "resolve", f"{program}:{name}").stdout, f"{address:#x}\n")
        for name, cause in (("shapes::area", f"{one:#x} shapes::area(int), {two:#x} shapes::area(int, int)"),
                            ("shapes::aera", "near matches are shapes::area"), ("getpid", "libc.so.6:getpid"),
                            ("main+2", "start at +0x1 and +0x4"), ("main+4096", "past the end"),
                            ("0x999999", "no code")):
            result = retread("probe", "resolve", "--program", program, f":{name}", status=1)
            self.assertIn(cause, result.stderr)

    def test_an_address_that_starts_with_a_letter_and_names_that_several_share(self):
        program = self.folder / "high"
        self.write("other.cc", "static void twin() {} void other() { twin(); }")
        self.write("main.cc", "namespace a { void f() {} } namespace b { void f() {} }\n"
                              "static void twin() {} int main() { twin(); }")
        run("g++", "-no-pie", "-Wl,-Ttext-segment=0xa00000", "main.cc", "other.cc", "-o", program,
            cwd=self.folder)
        first, second = re.findall(r"^0*(a\w+) t _ZL4twinv", run("nm", "-n", program).stdout, re.M)
        for name, address in (first, first), ("twin@main.cc", first), ("twin@other.cc", second):
            self.assertEqual(retread("probe", "resolve", f"{program}:{name}").stdout, f"0x{address}\n")
        self.assertIn("'a::f' and 'b::f'", retread("probe", "resolve", f"{program}:f", status=1).stderr)

    def test_a_trigger_gets_its_right_spelling(self):
        """The kernel has no such name, so nothing is attached."""
        program, name = self.folder / "program", "only_this_program_has_me"
        run("gcc", "-x", "c", "-o", program, "-", input=f"void {name}(void) {{}} int main(void) {{}}")
        for written, advice in ((name, f"{program}, write :{name}"), ("SIGSEGV", "write signal:SEGV"),
                                ("11", "write signal:11"), ("0x1139", "a colon before it")):
            for command in ("record", "--trigger"), ("stacks", "--at"):
                result = retread(*command, written, "--", program, cwd=self.folder, status=None)
                self.assertIn(advice, result.stderr)
                self.assertNotEqual(result.returncode, 0)
        self.assertFalse((self.folder / "perf.data").exists())

    def test_names_as_people_write_them(self):
        program = self.folder / "names"
        run("g++", "-x", "c++", "-o", program, "-", input="""
            struct [[gnu::abi_tag("v2")]] Text {};
            Text name() { return {}; }
            namespace { void hidden(int, char *) {} }
            template<class A, class B> struct Pair { bool operator<(int) { return 0; } void swap() {} };
            int main() { Pair<int, Pair<int, int>> pair; pair.swap(); hidden(pair < 1, 0); }""")
        listing = run("nm", "-C", "--defined-only", program).stdout
        listed = [line.split(" ", 2) for line in listing.splitlines()]
        for written, part in (("name", "name["), ("name()", "name["), ("hidden(int,char *)", "hidden"),
                              ("Pair::swap", "swap"), ("Pair<int,Pair<int,int>>::operator<", "operator<")):
            [address] = (int(address, 16) for address, _, name in listed if part in name)
            self.assertEqual(retread("probe", "resolve", f"{program}:{written}").stdout, f"{address:#x}\n")
        retread("probe", "resolve", f"{program}:Pair<int,int>::swap", status=1)

    def test_a_library_is_found_by_its_name(self):
        path = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
        address = next(int(line.split()[0], 16) for line in run("nm", "-D", path).stdout.splitlines()
                       if " getppid@" in line)
        for name in ("libc.so.6", "libc.so", "libc"):
            self.assertEqual(retread("probe", "resolve", f"{name}:getppid").stdout, f"{address:#x}\n")
        self.assertIn("IFUNC", retread("probe", "resolve", "libc:strlen", status=1).stderr)
        self.assertIn("give its path", retread("probe", "resolve", "libabsent:f", status=1).stderr)


if __name__ == "__main__":
    harness.main()
