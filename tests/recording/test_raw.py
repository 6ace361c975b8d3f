"""Raw streams, with their code and their clock from the command line."""
import harness
import loops
from loops import BASE, CODE, addresses, run
from perfdata import pgd, pge, psb, tnt


class Raw(loops.TestCase):
    def setUp(self):
        super().setUp()
        self.path.write_bytes(run(2, tsc=100))
        self.expected = addresses(2), ""

    def test_raw_bytes_with_odd_names_and_ranges(self):
        for name, lead, suffix in ("a b:c.bin", 0, ""), ("x:16", 0, ""), ("y", 16, ":16"), ("z:1", 16,
                                                                                            ":0x10-0x15"):
            (self.folder / name).write_bytes(b"\xcc" * lead + CODE)
            listed = self.listed("--symfs", "/absent", "--raw", f"{self.folder / name}{suffix}:{BASE:#x}",
                                 self.path)
            self.assertEqual(listed, self.expected, name)

    def test_an_address_as_binutils_prints_it(self):
        for base in f"{BASE:016x}", f"{BASE:x}", f"{BASE}":
            listed = self.listed("--raw", f"{self.code}:{base}", "--filter", f"{BASE:x}-{BASE + 0xfff:x}",
                                 self.path)
            self.assertEqual(listed, self.expected, base)

    def test_several_files_and_standard_input(self):
        listed = self.listed("--raw", f"{self.code}:0-2:{BASE}", "--raw", f"{self.code}:2:{BASE + 2}", "-",
                             input=self.path.read_bytes())
        self.assertEqual(listed, self.expected)

    def test_elf_at_its_own_address_and_moved(self):
        source, program = self.folder / "loop.s", self.folder / "my: program"
        source.write_text(".globl _start\n.type _start, @function\n_start: nop; jnz _start; jmp *%rax\n"
                          ".size _start, . - _start\n")
        harness.run("cc", "-nostdlib", "-static", "-Wl,-Ttext-segment=0x400000", source, "-o", program)
        self.assertEqual(self.listed("--elf", program, self.path), self.expected)
        self.path.write_bytes(run(2, base=0x7001000))
        rows = self.instructions("--elf", f"{program}:0x7000000", self.path)
        self.assertEqual([row["symbol"] for row in rows], ["_start"] * 5)

    def test_maps_as_people_save_them(self):
        self.code.rename(self.folder / "my loop")
        proc = ("00400000-00401000 r--p 00000000 08:01 12       /absent\n"
                "00401000-00402000 r-xp 00000000 fe:01 1234     /my loop\n"
                "7ffd0000-7ffd1000 rw-p 00000000 00:00 0 \n"
                "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0   [vsyscall]\n")
        maps = self.folder / "maps"
        for content in (proc, "\ufeff" + proc.replace("\n", " \r\n\r\n"),
                        proc.replace("r-xp", "R-XP").rstrip(),
                        "# made by me\n\t0x401000\t1000  0 /my loop"):
            maps.write_bytes(content.encode())
            self.assertEqual(self.listed("--maps", maps, "--symfs", self.folder, self.path), self.expected)
        for content, cause in ((proc.encode("utf-16"), "UTF-16"), (b"\n\n401000 what\n", "maps:3:"),
                               (proc.replace("\n", "\r").encode(), "CR alone"),
                               (b"", "no executable mapping"), (b"2000-1000 r-xp 0 0:0 0 /x", "maps:1:")):
            maps.write_bytes(content)
            self.assertIn(cause, harness.retread("stats", "--maps", maps, self.path, status=1).stderr)

    def test_the_output_does_not_replace_the_code(self):
        content = self.code.read_bytes()
        result = harness.retread("insns", "--raw", f"{self.code}:{BASE}", "-o", self.code, self.path,
                                 status=2)
        self.assertIn(f"would replace {self.code}", result.stderr)
        self.assertEqual(self.code.read_bytes(), content)

    def test_clock(self):
        tma, mtc = b"\x02\x73" + bytes(5), b"\x59\x01"
        self.path.write_bytes(psb(1000)[:24] + tma + psb()[16:] + mtc + pge(BASE) + tnt("n") + pgd())
        rows = self.instructions("--raw", f"{self.code}:{BASE}", "--mtc-freq", 3, "--cpuid-0x15.eax", 2,
                                 "--cpuid-0x15.ebx", 50, "--time-zero", 7, "--time-mult", 6,
                                 "--time-shift", 1, "--nom-freq", 24, "--cpu", "6/0x55/4", self.path)
        self.assertEqual(rows[0]["time_ns"], 7 + (1000 + 8 * 25) * 3)

    def test_filter(self):
        self.code.write_bytes(b"\x90\xe8\x00\x00\x10\x00")
        self.path.write_bytes(psb() + pge(BASE) + pgd())
        listed = self.listed("--raw", f"{self.code}:{BASE}", "--filter", "0x401000-0x401fff", self.path)
        self.assertEqual(listed, ([BASE, BASE + 1], ""))

    def test_wrong_usage(self):
        for option in (["--raw", self.code], ["--raw", f"{self.code}:9-3:0"], ["--elf", "absent:zz"],
                       ["--cpu", "6"],
                       ["--mtc-freq", "16"], ["--filter", "5"], ["--cpuid-0x15.eax", "2"], ["other.pt"]):
            harness.retread("stats", *option, self.path, status=2)
        for option in ["--raw", f"{self.code}:0x9000:0"], ["--raw", "absent:0"], ["--elf", self.code]:
            harness.retread("stats", *option, self.path, status=1)
        self.process().write(self.path)
        self.assertIn("--symfs", harness.retread("stats", "--elf", self.code, self.path, status=2).stderr)

    @harness.needs_shared
    def test_corpus_stream_with_its_maps(self):
        folder = harness.corpus("ls")
        stats = self.stats("--maps", folder / "maps.txt", "--symfs", folder / "root", folder / "trace.pt")
        self.assertEqual((stats["instructions"], stats["gaps"]), (harness.truth(folder)["instructions"], 0))


if __name__ == "__main__":
    harness.main()
