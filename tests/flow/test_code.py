"""Code that is missing, replaced, or spread over files."""
import harness
import scenes
from perfdata import PerfData, pgd, pge, psb, timestamp, tip, tnt
from scenes import BASE, START, STOP

JUMP_RAX = b"\xff\xe0"


class Code(scenes.TestCase):
    names = {}

    def file(self, name, code):
        (self.folder / name).write_bytes(code)
        return self.folder / name

    def test_an_absent_library_beside_one_with_spaces(self):
        data = PerfData()
        data.mmap(7, 0x1000, 4096, self.file("my  lib (1).so", b"\x90" + JUMP_RAX))
        data.mmap(7, 0x2000, 4096, self.folder / "absent.so")
        visit = tip(0x2040) + tnt("tnt") + tip(0x2080) + tip(0x1000)
        data.trace(psb(10) + pge(0x1000) + visit * 3 + pgd(), tid=7)
        self.expect("0x1000 0x1001 [no-code] " * 3 + "0x1000 0x1001", data.write(self.folder / "perf.data"))
        self.assertRegex(self.notes, r"\Aretread: 3 gaps, .*address 0x2040: .*/absent.so .*--symfs\n\Z")

    def test_other_code_at_the_same_address(self):
        for by_exec in False, True:
            data = PerfData()
            data.mmap(7, 0x1000, 4096, self.file("old.so", b"\x90\x74\x00" + JUMP_RAX))
            if by_exec:
                data.comm(7, "new", time=99, exec=True)
            data.mmap(7, 0x1000, 4096, self.file("new.so", b"\x74\x00\x90" + JUMP_RAX), time=100)
            run = pge(0x1000) + (tnt("t") + tip(0x1000)) * 19 + tnt("t") + pgd()
            data.trace(psb(10) + run + timestamp(110) + run, tid=7)
            self.expect("0x1000 0x1001 0x1003 " * 20 + "0x1000 0x1002 0x1003 " * 20,
                        data.write(self.folder / "perf.data"))

    def test_an_instruction_in_two_sections(self):
        self.compile("start: nop | wide: mov rax, 0x1122334455667788 | a: nop | end: hlt", f"{START} {STOP}")
        first, second = f"{self.code}:0-5:{BASE}", f"{self.code}:5:{BASE + 5}"
        rows = self.expect("start wide a", "--raw", first, "--raw", second, self.stream)
        self.assertEqual(rows[1]["text"], "mov rax, 0x1122334455667788")
        self.expect("start [no-mapping]", "--raw", first, self.stream)
        self.assertIn(f"address {BASE + 5:#x}", self.notes)

    def test_bytes_that_are_no_instruction(self):
        self.compile("start: nop | bad: db 0x06 | a: nop | end: hlt", f"{START} tip(3:%a) {STOP}")
        self.expect("start [bad-instruction] a")


if __name__ == "__main__":
    harness.main()
