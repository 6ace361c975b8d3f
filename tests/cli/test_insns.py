"""The three formats of the listing."""
import json
import re

import harness
from harness import retread
from perfdata import PerfData, fup, pgd, pge, psb, tip, tnt

BASE = 0x401000
SOURCE = """\
    .globl _start
    .type _start, @function
_start: mov $1, %eax
    jz 1f
1:  syscall
    .size _start, . - _start
"""
INEXACT = b"\x02\xc3\x88INEXACT\0"


class Listing(harness.TestCase):
    def record(self, trace, program="demo", thread="main", source=SOURCE):
        self.program, self.source = self.folder / program, self.folder / "demo.s"
        self.source.write_text(source)
        harness.run("gcc", "-g", "-nostdlib", "-static", "-o", self.program, self.source)
        data = PerfData()
        data.comm(7, thread, exec=True)
        data.mmap(7, BASE, 4096, self.program, offset=0x1000)
        data.trace(psb(2_000_000_005) + pge(BASE) + trace, tid=7)
        return data.write(self.folder / "perf.data")

    def texts(self, *arguments):
        lines = retread("insns", *arguments).stdout.splitlines()
        return [" ".join(line.split()).removeprefix("2.000000005 main 7 ") for line in lines]

    def test_text(self):
        recording = self.record(tnt("t") + pgd())
        self.assertEqual(self.texts(recording), ["401000 _start+0x0 (demo) mov eax, 0x1",
                                                 "401005 _start+0x5 (demo) jz 0x401007",
                                                 "401007 _start+0x7 (demo) syscall"])
        self.assertEqual(self.texts("--att", "--source", recording)[0],
                         f"401000 _start+0x0 (demo) mov $0x1, %eax ; {self.source}:3")

    def test_addresses_are_alone_whatever_else_is_asked_for(self):
        recording = self.record(tnt("t") + b"\x02\xf3" + pge(BASE + 7) + pgd())
        self.assertEqual(retread("insns", "--format", "ADDR", "--source", "--events", recording).stdout,
                         "401000\n401005\n401007\n")

    def test_json(self):
        recording = self.record(tnt("t") + pgd(0x5000))
        listing = retread("insns", "--format", "json", "--source", "--events", recording)
        rows = [json.loads(line) for line in listing.stdout.splitlines()]
        common = dict(time_ns=2_000_000_005, pid=7, tid=7)
        self.assertEqual(rows[0], dict(common, event="enable", at="0x401000"))
        self.assertEqual(rows[2], dict(common, address="0x401005", module=str(self.program), symbol="_start",
                                       offset=5, text="jz 0x401007", file=str(self.source), line=4))
        self.assertEqual(rows[4:], [dict(common, event="disable", to="0x5000")])

    def test_events_on_request(self):
        power = bytes.fromhex("02c2" "2000000001000000" "02220020" "02e2") + fup(BASE + 5) + bytes.fromhex(
            "02a2" "1201000000" "02031800")
        recording = self.record(power + fup(BASE + 5) + tip(BASE + 7) + pgd())
        self.assertEqual(len(self.texts(recording)), 2)
        self.assertEqual([re.sub(r" _start.*", "", text) for text in self.texts("--events", recording)],
                         ["[enable at 401000]", "401000", "[mwait: 0x20 0x1 at 401005]", "[exstop at 401005]",
                          "[power-entry: state 2.0]", "[power-exit: state 1, deepest 2, wake 0x1]",
                          "[frequency: 24]", "[interrupt at 401005 to 401007]", "401007", "[disable]"])

    def test_the_emulators_inexact_mark_follows_the_last_sure_instruction(self):
        texts = self.texts(self.record(tnt("t") + fup(BASE + 7) + pgd() + INEXACT))
        self.assertEqual(len(texts), 3)
        self.assertRegex(texts[2], r"^\[inexact: .* follows the last instruction listed\]$")

    def test_names_stay_text(self):
        program, thread, symbol = 'a\n"b\033[2J', "t\r\033]0;x\a", "f\033<\u202e,%s"
        source = SOURCE.replace("_start", f'"{symbol}"').replace("mov", "\n.globl _start\n_start: mov")
        recording = self.record(tnt("t") + pgd(), program, thread, source)
        rows = retread("insns", "--format", "json", recording).stdout.splitlines()
        self.assertEqual({(row["module"], row["symbol"]) for row in map(json.loads, rows)},
                         {(str(self.program), symbol)})
        outputs = [retread(*command, recording).stdout for command in (["insns"], ["profile", "--flat"])]
        self.assertEqual(len(outputs[0].splitlines()), 3)
        self.program.unlink()
        missing = retread("stats", recording)
        for text in *outputs, missing.stdout, missing.stderr, retread("insns", recording).stdout:
            self.assertIn(r'a\x0a"b\x1b[2J', text)
            self.assertTrue(text.replace("\n", "").isprintable(), text)


if __name__ == "__main__":
    harness.main()
