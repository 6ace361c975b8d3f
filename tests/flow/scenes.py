"""Small programs with a hand-written trace, and what each command makes of them."""
import json
import re

import harness
from perfdata import PerfData

BASE = 0x401000
START = "psb() mode.exec(64bit) fup(3:%start) psbend()"
STOP = "fup(3:%end) tip.pgd(0:0)"


class TestCase(harness.TestCase):
    def compile(self, code, trace, bits=64, base=BASE):
        """Instructions are parted by newlines or `|`. Sets self.at to the labels of code and of packets."""
        packets = re.findall(r"(?:\w+: *)?[\w.-]+\([^)]*\)", trace)
        labels = re.findall(r"^ *(\w+):", "\n".join([*code.replace("|", "\n").splitlines(), *packets]), re.M)
        lines = [f"org {base:#x}", f"bits {bits}", *code.split("|"), *(f"; @pt {each}" for each in packets),
                 "; @pt .exp(labels)", *(f";%{label}" for label in labels)]
        (self.folder / "x.ptt").write_text("\n".join(lines) + "\n")
        harness.retread("compile", "-o", self.folder, self.folder / "x.ptt")
        values = (self.folder / "x-labels.exp").read_text().split()
        self.at = {label: int(value, 16) for label, value in zip(labels, values)}
        self.names = {self.at[label]: label for label in re.findall(r"(\w+):", code) if label in self.at}
        self.code, self.stream, self.base = self.folder / "x.bin", self.folder / "x.pt", base

    def raw(self, *options):
        """Arguments that decode the compiled scene as a raw stream."""
        return "--raw", f"{self.code}:{self.base:#x}", *options, self.stream

    def recorded(self, **options):
        """The same as a perf.data."""
        data = PerfData(**options)
        data.comm(7, "scene", exec=True)
        data.mmap(7, self.base, 4096, self.code)
        data.trace(self.stream.read_bytes(), tid=7)
        return (data.write(self.folder / "perf.data"),)

    def rows(self, *arguments):
        """The listing. The stepper, the counts and the profile must all agree with it."""
        listing = harness.retread("insns", "--format", "json", *arguments)
        stepped = harness.retread("insns", "--format", "json", "--engine", "stepper", *arguments)
        self.assertEqual((listing.stdout, listing.stderr), (stepped.stdout, stepped.stderr))
        rows = [json.loads(line) for line in listing.stdout.splitlines()]
        instructions, gaps = (sum(key in row for row in rows) for key in ("text", "cause"))

        counted = harness.retread("stats", "--json", *arguments)
        stats = json.loads(counted.stdout)
        self.assertEqual((stats["instructions"], stats["gaps"], counted.stderr),
                         (instructions, gaps, listing.stderr))
        profile = json.loads(harness.retread("profile", "--flat", "--format", "json", *arguments).stdout)
        self.assertEqual(sum(function["self"] for function in profile["functions"]), instructions)
        self.notes = listing.stderr
        return rows

    def word(self, row):
        if "cause" in row:
            return f"[{row['cause']}]"
        if "event" in row:
            return f"[{row['detail'] if row['event'] in ('transaction', 'ptwrite') else row['event']}]"
        return "?" * ("speculative" in row) + self.names.get(int(row["address"], 16), row["address"])

    def expect(self, story, *arguments):
        """`story` has each instruction's label, after a ? if it is speculative, and gaps in brackets."""
        rows = self.rows(*(arguments or self.raw()))
        self.assertEqual([self.word(row) for row in rows], story.split())
        return rows

    def assert_gap_offsets(self, rows, *offsets):
        found = [re.search(r"offset (0x\w+)", row["detail"])[1] for row in rows if "cause" in row]
        self.assertEqual(found, [hex(offset) for offset in offsets])
