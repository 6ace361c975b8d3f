"""A program of three instructions, its trace, and what decoding that must give."""
import json

import harness
from perfdata import PerfData, pgd, pge, psb, tnt

BASE = 0x401000
CODE = bytes.fromhex("90" "75fd" "ffe0")  # nop; jnz back; jmp rax


def run(rounds, tsc=None, base=BASE):
    return psb(tsc) + pge(base) + tnt("t" * (rounds - 1) + "n") + pgd()


def addresses(*runs, base=BASE):
    return [address for rounds in runs for address in [base, base + 1] * rounds + [base + 3]]


class TestCase(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.code = self.folder / "loop.bin"
        self.code.write_bytes(CODE.ljust(4096, b"\x90"))
        self.path = self.folder / "perf.data"

    def process(self, pid=7, **options):
        data = PerfData(**options)
        data.comm(pid, "loop", time=1, exec=True)
        data.mmap(pid, BASE, 4096, self.code, time=2)
        return data

    def listed(self, *arguments, **options):
        """The executed addresses, and standard error."""
        result = harness.retread("insns", "--format", "addr", *arguments, text=False, **options)
        return [int(line, 16) for line in result.stdout.split()], result.stderr.decode()

    def rows(self, *arguments):
        lines = harness.retread("insns", "--format", "json", *arguments).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def instructions(self, *arguments):
        return [row for row in self.rows(*arguments) if "event" not in row]

    def stats(self, *arguments):
        return json.loads(harness.retread("stats", "--json", *arguments).stdout)

    def by_perf(self, path):
        """(tid, address) for each instruction."""
        listing = harness.run("perf", "script", "--itrace=i0ns", "-F", "tid,ip", "-i", path).stdout
        return [(int(tid), int(ip, 16)) for tid, ip in map(str.split, listing.splitlines())]
