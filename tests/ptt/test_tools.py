"""The flags and inputs of ptdump and ptxed that a .ptt case cannot state."""
import random
import struct

import harness

TOOLS = harness.BUILD / "compat/bin"
TID, TIME, IDENTIFIER = 1 << 1, 1 << 2, 1 << 16
MMAP2, ITRACE_START, LOST_SAMPLES = 10, 12, 13

SOURCE = """org 0x400000
bits 64
; @pt psb()
; @pt tsc(0x100)
; @pt fup(3: %start)
; @pt mode.exec(64bit)
; @pt psbend()
start: mov dword [rbp-4], 0
jmp rax
; @pt tsc(0x200)
; @pt tip(1: %end)
end: syscall
; @pt tip.pgd(0: 0)
"""
FLOW = ["0000000000400000", "0000000000400007", "0000000000400009", "[disabled]"]


def record(kind, body, samples=b""):
    return struct.pack("<IHH", kind, 0, 8 + len(body) + len(samples)) + body + samples


def mapping(name, offset=0):
    text = name.encode().ljust(len(name) // 8 * 8 + 8, b"\0")
    return record(MMAP2, struct.pack("<IIQQQIIQQII", 1, 1, 0x400000, 0x1000, offset, 8, 1, 9, 0, 5, 2) + text)


def elf(code, address):
    """Two segments: the headers one page below `address`, and the code at it."""
    header = struct.pack("<4s5B7x HHIQQQI6H", b"\x7fELF", 2, 1, 1, 0, 0,
                         2, 62, 1, address, 64, 0, 0, 64, 56, 2, 0, 0, 0)
    segments = [(0, address - 0x1000, 0xb0), (0xb0, address, len(code))]
    return header + b"".join(struct.pack("<II6Q", 1, 5, offset, start, start, size, size, 1)
                             for offset, start, size in segments) + code


class Tools(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.write("x.ptt", SOURCE.encode())
        self.tool("pttc", "x.ptt")
        self.code, self.trace = ((self.folder / name).read_bytes() for name in ("x.bin", "x.pt"))

    def tool(self, name, *flags, **options):
        return harness.run(TOOLS / name, *flags, cwd=self.folder, timeout=20, **options)

    def ptxed(self, *flags):
        return self.tool("ptxed", "--pt", "x.pt", *flags).stdout.splitlines()

    def ptdump(self, *flags):
        return [" ".join(line.split()) for line in self.tool("ptdump", *flags).stdout.splitlines()]

    def test_disassembly(self):
        self.assertRegex(self.ptxed("--raw", "x.bin:0x400000")[0],
                         r"^0000000000400000  mov dword ptr \[rbp-0x0?4\], 0x0+$")
        self.assertRegex(self.ptxed("--raw", "x.bin:0x400000", "--att")[0],
                         r"^0000000000400000  movl +\$0x0+, -0x0?4\(%rbp\)$")
        self.assertEqual(self.ptxed("--raw", "x.bin:0x400000", "--raw-insn")[2],
                         "0000000000400009 0f 05" + "   " * 13 + "  syscall")

    def test_elf(self):
        self.write("fixed", elf(self.code, 0x400000))
        self.write("moved", elf(self.code, 0x1000))
        self.assertEqual(self.ptxed("--no-inst", "--elf", "fixed", "--iscache-limit", "1"), FLOW)
        self.assertEqual(self.ptxed("--no-inst", "--pevent:kcore", "fixed"), FLOW)
        self.assertEqual(self.ptxed("--no-inst", "--elf", "moved:0x3ff000", "-v"), [
            "moved: offset=0x0 size=0xb0 vaddr=0x3ff000.",
            "moved: offset=0xb0 size=0xb vaddr=0x400000.", *FLOW])

    def test_ranges(self):
        self.write("padded", b"\xcc" * 16 + self.code)
        self.write("a:1", self.trace * 3)
        self.assertEqual(self.ptxed("--no-inst", "--raw", "padded:16:0x400000"), FLOW)
        self.assertEqual(self.ptxed("--no-inst", "--raw", "padded:0x10-0x19:0x400000")[2:],
                         [f"[{len(self.trace):x}, 400009: error: no memory mapped at this address]"])
        self.assertEqual(len(self.ptdump("a:1")), 3 * 8)
        self.assertEqual(self.ptdump(f"a:1:{len(self.trace)}-{2 * len(self.trace)}"), self.ptdump("x.pt"))

    def test_sysroot_and_vdso(self):
        start = record(ITRACE_START, struct.pack("<II", 1, 1))
        self.write("root/my lib/code", b"\0" * 0x20 + self.code)
        self.write("file.sb", mapping("/my lib/code", 0x20) + start)
        self.write("vdso.sb", mapping("[vdso]") + start)
        for flags in (["--pevent:sysroot", "root", "--pevent:primary", "file.sb"],
                      ["--pevent:vdso-x64", "x.bin", "--pevent:primary", "vdso.sb"]):
            self.assertEqual(self.ptxed("--no-inst", *flags), FLOW)
        self.assertEqual(self.ptxed("--pevent:primary", "file.sb")[0],
                         "[file.sb:0000000000000000 sideband error: bad file]")

    def test_sideband_time_becomes_tsc(self):
        self.write("t.sb", record(LOST_SAMPLES, struct.pack("<QQ", 1, 1000 + 0x180 * 3 // 4)))
        flags = ["--no-offset", "--sb:time", "--sb:filename", "--sb:offset", "--pevent:sample-type", TIME,
                 "--pevent:time-zero", 1000, "--pevent:time-shift", 2, "--pevent:time-mult", 3]
        line = "t.sb:0000000000000000 %016x PERF_RECORD_LOST_SAMPLES 1 { 508 }"
        inputs = ["--pevent:primary", "t.sb", "x.pt"]
        self.assertEqual(self.ptdump(*flags, *inputs)[5:7], [line % 0x180, "tsc 200"])
        flags += ["--pevent:tsc-offset", 0x80]
        self.assertEqual(self.ptdump(*flags, *inputs)[1:3], [line % 0x100, "tsc 100"])

    def test_sample_types_by_identifier(self):
        self.write("c.sb", record(LOST_SAMPLES, bytes(8), struct.pack("<QQ", 5, 0x11))
                   + record(0x33, bytes(16), struct.pack("<IIQQ", 2, 3, 6, 0x22)))
        lines = self.ptdump("--pevent:sample-config", f"0x11:{TIME | IDENTIFIER}", "--pevent:sample-config",
                            f"0x22:{TID | TIME | IDENTIFIER}", "--pevent:secondary", "c.sb", "x.pt")
        self.assertEqual(lines[1:3], ["PERF_RECORD_LOST_SAMPLES 0 { 5 11 }", "UNKNOWN (33, 0) { 2/3 6 22 }"])

    def test_damaged_sideband_keeps_its_intact_records(self):
        self.write("d.sb", record(MMAP2, bytes(8)) + mapping("new\nline") + mapping("cut")[:-1])
        self.assertEqual(self.ptdump("--pevent:primary", "d.sb", "x.pt")[1:4], [
            "[d.sb:0000000000000000 sideband error: bad configuration]",
            r"PERF_RECORD_MMAP2 1/1, 400000, 1000, 0, 8, 1, 9, 0, 5, 2, new\x0aline { }",
            "[d.sb:0000000000000068 sideband error: decoder out of sync]"])

    def test_refusals(self):
        self.write("empty", b"")
        for status, cause, *command in [
            (2, "is missing", "ptdump"), (2, "--pt FILE", "ptxed"), (2, "is missing", "pttc"),
            (2, "no option --nothing", "ptdump", "--nothing", "x.pt"),
            (2, "needs N", "ptdump", "x.pt", "--nom-freq"),
            (2, "from 0 to 0xf", "ptdump", "--mtc-freq=16", "x.pt"),
            (2, "FAMILY/MODEL", "ptdump", "--cpu", "6", "x.pt"),
            (2, "range is empty", "ptdump", "x.pt:9-9"), (1, "starts past", "ptdump", "x.pt:0x999"),
            (1, "absent", "ptdump", "absent"), (1, "no PSB", "ptdump", "empty"),
            (1, "no PSB", "ptxed", "--pt", "x.bin"),
            (2, ":BASE", "ptxed", "--pt", "x.pt", "--raw", "x.bin"),
            (1, "no ELF file", "ptxed", "--pt", "x.pt", "--elf", "x.bin"),
        ]:
            with self.subTest(command):
                self.assertIn(cause, self.tool(*command, status=status).stderr)
        with open("/dev/full", "w") as full:
            self.assertIn("cannot write", self.tool("ptdump", "x.pt", stdout=full, status=1).stderr)

    def test_help(self):
        for name in ("pttc", "ptdump", "ptxed"):
            self.assertRegex(self.tool(name, "--help").stdout,
                             rf"(?s)^usage: {name} .*--cpu.*Examples:\n  {name} ")

    def test_damage_never_hides_the_last_intact_segment(self):
        generator, damaged = random.Random(7), b""
        for _ in range(3000):
            segment = bytearray(self.trace)
            for _ in range(generator.randint(1, 3)):
                segment[generator.randrange(16, len(segment))] = generator.randrange(256)
            damaged += segment
        self.write("x.pt", damaged + (bytes(16) + self.trace) * 3)
        self.assertEqual(self.ptdump("--time", "--no-offset", "x.pt")[-1], "tip.pgd 0: ????????????????")
        for flags in ([], ["--resync-on-error"]):
            self.assertEqual(self.ptxed("--no-inst", "--raw", "x.bin:0x400000", *flags)[-4:], FLOW)


if __name__ == "__main__":
    harness.main()
