"""The compiler through `retread compile` and pttc: bytes, messages, and what it leaves behind."""
import os
import struct

import harness

PTTC = harness.BUILD / "compat/bin/pttc"
CODE = "org 0x123456789000\nbits 64\nstart: nop\n.inner: nop\n"

# Written out from the packet formats of Intel's manual.
PACKETS = [
    ("psb()", "0282" * 8), ("psbend( )", "0223"), ("pad()", "00"), ("ovf()", "02f3"), ("stop()", "0283"),
    ("tnt(t)", "06"), ("tnt(n.t t. nnt)", "b2"), ("tnt64(tn)", "02a3060000000000"),
    (f"tnt64({'t' * 47})", "02a3ffffffffffff"),
    ("tip(3: %start)", "6d009078563412"), ("tip(1: %start.inner)", "2d0190"), ("tip(0: 77)", "0d"),
    ("tip(1: 0x123456781111)", "2d1111"), ("tip.pge(%start, 2)", "5100907856"), ("tip.pgd(0x10 1)", "211000"),
    ("fup(4: 0xffff00000001)", "9d01000000ffff"), ("fup(3: 0xffff800000000000)", "7d000000000080"),
    ("fup(6: 0x8000000000000001)", "dd0100000000000080"),
    ("mode.exec(16bit)", "9900"), ("mode.exec(32bit)", "9902"), ("MODE.Exec(64BIT, IF)", "9905"),
    ("mode.tsx(begin)", "9921"), ("mode.tsx(abort)", "9922"), ("mode.tsx(commit)", "9920"),
    ("tsc(0xff01020304050607)", "1907060504030201"), ("mtc(017)", "590f"), ("cbr(255)", "0203ff00"),
    ("cyc(31)", "fb"), ("cyc(32)", "0702"), ("tma(0xbeef, 0x1ff)", "0273efbe00ff01"),
    ("pip(0x12340, nr)", "0243351200000000"), ("vmcs(0x12345000)", "02c84523010000"),
    ("mnt(1)", "02c3880100000000000000"), ("ptw(0: 2, ip)", "029202000000"),
    ("ptw(1: 3)", "02320300000000000000"),
    ("exstop()", "0262"), ("exstop(ip)", "02e2"), ("mwait(0x21, 1)", "02c22100000001000000"),
    ("pwre(c2.1, hw)", "02220810"), ("pwrx(st: c1, c7)", "02a20604000000"),
    ("cfe(9: 0x20, ip)", "02138920"), ("evd(1: 5)", "0253010500000000000000"),
    ("trig(3)", "d90003"), ("trig(3, mult, icnt: 258, ip)", "d9e0030201"),
    ("bbp(2, 4)", "026382"), ("bip(1: 7)", "0c07000000"), ("bep()", "0233"),
    ("raw-8(1) # a remark", "01"), ("raw-16(2) ; another", "0200"), ("raw-32(3)", "03000000"),
    ("raw-64(%start)", "0090785634120000"),
]

# "^" marks the column that the message must name.
MISTAKES = [
    ("; @pt psb( ^now )", "trailing tokens: remove 'now '"),
    ("; @pt psb() ^psbend()", "trailing tokens"),
    ("; @pt tnt(tn^x)", "unknown character 'x'"),
    ("; @pt tnt(ttt.ttt^t)", "too many outcomes: the packet holds 6"),
    (f"; @pt tnt64({'n' * 47}^n)", "too many outcomes: the packet holds 47"),
    ("; @pt tnt(..^)", "no argument"),
    ("; @pt tip(3: ^0x12zz)", "bad integer '0x12zz'"),
    ("; @pt tip(^5: 0x12)", "bad compression '5'"),
    ("; @pt tip(0x12, ^far)", "bad compression 'far'"),
    ("; @pt tip(0x12^)", "missing compression"),
    ("; @pt tip(^: 0x12)", "missing compression"),
    ("; @pt tip(3: %^nowhere)", "unknown label 'nowhere'"),
    ("; @pt tip(3: %start ^+ 1)", "trailing tokens"),
    ("; @pt tip(1: ^0x12345)", "0x12345 would be read as 0x2345"),
    ("; @pt tsc(^)", "no argument"),
    ("; @pt tsc(^-1)", "bad integer '-1'"),
    ("; @pt tsc(^09)", "bad integer '09'"),
    ("; @pt tsc(^0x10000000000000000)", "integer too big"),
    ("; @pt cbr(^256)", "has 8 bits"),
    ("; @pt raw-16(^65536)", "has 16 bits"),
    ("; @pt raw-32(^%start)", "has 32 bits"),
    ("; @pt ptw(0: ^0x100000000)", "has 32 bits"),
    ("; @pt tma(^0x10000, 0)", "has 16 bits"),
    ("; @pt tma(1, ^0x200)", "has 9 bits"),
    ("; @pt tma(1, ^fast)", "bad integer"),
    ("; @pt tma(1^)", "no argument"),
    ("; @pt tma(1, 2^, 3)", "trailing tokens"),
    ("; @pt mode.exec(^8bit)", "expected 16bit|32bit|64bit"),
    ("; @pt pwre(^1.0)", "expected a C-state"),
    ("; @pt bip(^0: 1)", "no block is open"),
    ("\t;\t@pt\t^jump()", "unknown directive 'jump'"),
    ("db 'é;' ; @pt psb^", "missing '('"),
    ("; @pt tsc(1^", "missing ')'"),
    ("; @pt ^start: psb()", "duplicate label 'start'"),
    ("; @pt ^1st: psb()", "bad label"),
    ("; @pt .exp(a)\n;%0^gone", "unknown label 'gone'"),
    ("; @pt .exp(a)\n;%?start.^9", "a label has 8 bytes"),
    ("; @pt .exp(a)\n; @pt .exp(^a)", "a second .exp(a)"),
    ("; @pt .exp(..^/a)", "trailing tokens"),
    ("; @pt .exp(a)\n; @pt ^psb()", "move it above the first .exp"),
    ("; @sb ^pevent-lost(1, 2)", "no sideband stream"),
    ("; @sb primary(pevent)\n; @sb pevent-sample_type(time)\n; @sb pevent-lost(1, 2^)", "the sample's time"),
    ("; @sb primary(pevent)\n; @sb pevent-lost(1, 2)\n; @sb pevent-sample_type(^id)", "cannot change"),
    ("; @sb primary(pevent)\n; @sb pevent-mmap-section(^data, 1, 1)", "unknown section 'data'"),
    ("  ^jmp nowhere", "cannot assemble: undefined symbol `nowhere'"),
    ("db 256\n^jmp nowhere", "cannot assemble: undefined symbol"),
    ("%error odd\n^mov 1, 2", "cannot assemble: invalid combination"),
    ("nop ; ^\0", "save the source as UTF-8"),
]


class Compiler(harness.TestCase):
    def compile(self, text, name="x.ptt", status=0, **options):
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return harness.retread("compile", f"./{name}", cwd=self.folder, status=status, **options)

    def outputs(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir() if path.suffix != ".ptt"}

    def test_every_packet(self):
        self.compile(CODE + "".join(f"; @pt {directive}\n" for directive, _ in PACKETS))
        trace = self.outputs()["x.pt"].hex()
        for directive, encoded in PACKETS:
            self.assertEqual(trace[:len(encoded)], encoded, directive)
            trace = trace[len(encoded):]
        self.assertEqual((trace, self.outputs()["x.bin"]), ("", b"\x90\x90"))

    def test_each_mistake_has_its_place_and_leaves_nothing(self):
        for marked, cause in MISTAKES:
            with self.subTest(marked):
                before = (CODE + marked).split("^")[0].split("\n")
                result = self.compile(CODE + marked.replace("^", "") + "\n", status=1)
                self.assertIn(f"x.ptt:{len(before)}:{len(before[-1]) + 1}: ", result.stderr)
                self.assertIn(cause, result.stderr)
                self.assertEqual((result.stdout, self.outputs()), ("", {}))

    def test_labels_in_expectations(self):
        self.compile(CODE + "section data start=0x123456789010 vstart=0x50\ntable: dd 0\n"
                     "; @pt psb()\n; @pt second: pad()\n; @pt .exp()\n"
                     ";%second %0second %eos. # a remark\n; # only a remark\n"
                     ";%start.2 %0start.2 %?start.2 %?start.0 %?start %start.inner.1 100%%\n"
                     ";%table %section_data_start %section_data_vstart %section_data_length\n")
        self.assertEqual(self.outputs()["x.exp"].decode().splitlines(), [
            "10 0000000000000010 11.",
            "9000 0000000000009000 ????????????9000 ???????????????? 0000123456789000 1 100%",
            "50 123456789010 50 4"])

    def test_sideband_has_the_kernels_layout(self):
        made = self.compile(CODE + "; @sb secondary(pevent, cpu3)\n"
                            "; @sb pevent-sample_type(identifier, cpu, stream, id, time, tid)\n"
                            "; @sb pevent-comm.exec(1, 2, two words, 3, 4, 5, 6, 7, 8, 9)\n").stdout.split()
        name = "x-cpu3-pevent-secondary,sample-type=0x102c6,time-zero=0x0,time-shift=0x0,time-mult=0x1.sb"
        self.assertEqual(made, ["x.pt", "x.bin", "x.lst", name])
        self.assertEqual(struct.unpack("<IHH II16s IIQQ QIIQ", self.outputs()[name]),
                         (3, 1 << 13, 80, 1, 2, b"two words".ljust(16, b"\0"), 3, 4, 5, 6, 8, 7, 0, 9))

    def test_text_as_editors_save_it(self):
        clean = ("org 0x1000\nbits 64\n; @sb primary(pevent)\n; @sb pevent-comm(1, 1, name )\n"
                 "; @pt first: tip(3: %end)\n"
                 "nop ; @pt tnt(t n)\nend: hlt\n; @pt .exp(tool)\n;%0first\n;%end\n")
        self.compile(clean)
        wanted = self.outputs()
        variants = {"CRLF": clean.replace("\n", "\r\n"), "CR": clean.replace("\n", "\r"),
                    "BOM": "\ufeff" + clean, "tabs": clean.replace(" ", "\t"),
                    "no final newline": clean.rstrip(), "spaces": clean.replace("\n", "  \n\n"),
                    "all": "\ufeff" + clean.replace("\n", "\r\n").replace(" ", "\t").rstrip()}
        for name, text in variants.items():
            with self.subTest(name):
                self.compile(text)
                self.assertEqual({**self.outputs(), "x.lst": wanted["x.lst"]}, wanted)
        self.assertIn("x.ptt:2:11:", self.compile("\ufeffnop\r\n; @pt cbr(x)\r\n", status=1).stderr)
        self.assertIn("UTF-16", self.compile(clean.encode("utf-16"), status=1).stderr)

    def test_old_files_survive_a_failure(self):
        self.compile(CODE + "; @pt psb()\n")
        old = self.outputs()
        self.compile("int3\n; @pt pad()\n; @pt pad(1)\n", status=1)
        self.assertEqual(self.outputs(), old)
        (self.folder / "x-last.exp").mkdir()
        self.assertIn("cannot write ./x-last.exp", self.compile("int3\n; @pt .exp(last)\n", status=1).stderr)
        (self.folder / "x-last.exp").rmdir()
        self.assertEqual(self.outputs(), old)

    def test_the_source_is_never_replaced(self):
        self.assertIn("its own source", self.compile(CODE, name="x.lst", status=1).stderr)
        self.assertEqual(self.outputs(), {"x.lst": CODE.encode()})

    def test_names_reach_no_shell(self):
        self.compile(CODE, name="-o $(touch a); b.ptt")
        self.assertEqual(set(self.outputs()), {f"-o $(touch a); b.{kind}" for kind in ("pt", "bin", "lst")})

    def test_includes_are_found_beside_the_source(self):
        (self.folder / "code.inc").write_text("inside: int3\n")
        (self.folder / "x.ptt").write_text('org 0x20\n%include "code.inc"\n; @pt tip(1: %inside)\n')
        (self.folder / "out").mkdir()
        harness.retread("compile", "-o", self.folder / "out", self.folder / "x.ptt", cwd="/")
        self.assertEqual((self.folder / "out/x.pt").read_bytes(), b"\x2d\x20\x00")

    def test_warnings_and_empty_sources(self):
        self.assertIn("x.ptt:2: warning: value does not fit", self.compile("nop\ndb 256\n").stderr)
        self.assertEqual(self.compile(CODE).stderr, "")
        self.assertIn("neither code nor directives", self.compile("; a comment\n", status=1).stderr)

    def test_oversized_code_is_refused_not_cut(self):
        for start in (1 << 30, 1 << 40):
            for restore_signals in (False, True):
                source = f"nop\nsection far_away start={start}\nnop\n"
                result = self.compile(source, status=1, restore_signals=restore_signals)
                self.assertIn("256 MiB", result.stderr)
        self.compile(f"nop\nsection .bss start={1 << 30}\nresb 8\n")

    def test_without_yasm(self):
        result = self.compile(CODE, status=1, env={**os.environ, "PATH": str(self.folder)})
        self.assertIn("install the package yasm", result.stderr)

    def test_pttc_refuses_a_number_that_does_not_fit(self):
        (self.folder / "x.ptt").write_text("; @pt tip(1: 0x12345)\n")
        result = harness.run(PTTC, "x.ptt", cwd=self.folder, status=1)
        self.assertIn("x.ptt:1:14: integer too big", result.stderr)
        self.assertNotIn("x.pt", self.outputs())

    def test_pttc_names_only_its_extra_files(self):
        (self.folder / "x.ptt").write_text("; @pt tip(1: 0x2345)\n; @sb primary(raw)\n; @pt .exp(ptxed)\n")
        result = harness.run(PTTC, "--cpu", "6/85/4", "x.ptt", cwd=self.folder)
        self.assertEqual(result.stdout, "x-raw-primary.sb\nx-ptxed.exp\n")
        self.assertEqual(self.outputs()["x.pt"], b"\x2d\x45\x23")


if __name__ == "__main__":
    harness.main()
