"""Fails each allocation of each job in turn. tools/each_in_turn.c says what a run may then do."""
import lzma
import re
from pathlib import Path

import harness
import jitdump as jit
import kernel
import perfdata
import programs
from harness import retread, run
from perfdata import COMPRESSED, CONTEXT_USER, PerfData, words
from visits import PID, RET, visit

FAILING = harness.BUILD / "tests/memory.failing"


def describe(line):
    fault, callers, messages = line.split("\t")
    names = run("addr2line", "-fse", FAILING, *callers.split()).stdout.splitlines()[::2]
    chain = " < ".join(name for name in names if name not in ("??", "is_doomed"))
    return f"{fault}: {chain}\n    {messages[:1500]}"


class Allocations(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.recorded = programs.recorded(Path(__file__).parent / "programs/small.c", "-O1", "-nostdlib",
                                         "-static", "-Wa,--gsframe")
        cls.program, cls.data = cls.recorded / "program", cls.recorded / "perf.data"

    def check(self, *arguments):
        with self.subTest(" ".join(map(str, arguments))):
            (self.folder / "empty").mkdir(exist_ok=True)
            *faults, totals = run(FAILING, *arguments, cwd=self.folder / "empty").stdout.splitlines()
            print(totals, *arguments)
            self.assertFalse(bool(faults), "\n" + "\n".join(map(describe, faults)))
            self.assertGreater(int(re.findall(r"(\d+) failures", totals)[0]), 0)

    def view(self, command, *more, data=None):
        self.check(*command.split(), "--jobs", 1, *more, data or self.data)

    def test_opening(self):
        data = PerfData(per_cpu=True, filters="filter 0x1000/0x100@/a", cpuid="GenuineIntel,6,78,3")
        data.mmap(PID, 0x1000, 4096, self.program, offset=0x1000)
        data.build_id("/b", b"\1" * 20)
        data.switch(0, 5, None, (PID, PID))
        data.trace(visit(0x1000, 10), cpu=0)
        self.view("stats", data=data.write(self.folder / "packed.data", pipe=True, zstd=COMPRESSED))
        maps = self.write("maps", f"1000-2000 r-xp 00001000 00:00 1 {self.program}\n")
        raw = self.write("raw.pt", visit(0x1000, 10))
        self.view("insns", "--maps", maps, "--elf", self.program, "--raw", f"{raw}:0x9000", data=raw)
        self.check("packets", self.data)

    def test_missing_turns_and_joined_snapshots(self):
        data = PerfData(per_cpu=True, snapshot=True)
        data.comm(7, "loop", time=1, exec=True)
        data.mmap(7, 0x1000, 4096, self.write("loop.bin", b"\x90\x75\xfd".ljust(4096)), time=2)
        for cpu, time in (1, 5), (0, 200), (0, 900):
            data.switch(cpu, time, after=(7, 7))
            data.switch(cpu, time + 90, before=(7, 7))
        visit = perfdata.pge(0x1000) + perfdata.tnt("t") + perfdata.fup(0x1000) + perfdata.pgd()
        data.trace(perfdata.psb(10) + visit, cpu=1, reference=2000)
        data.trace(perfdata.psb(910) + visit, cpu=0, reference=2000)
        data.trace(perfdata.psb(910) + visit + perfdata.pge(0x1001) + perfdata.pgd(), cpu=0, offset=0,
                   reference=3000)
        self.check("stats", "--jobs", 1, data.write(self.folder / "holes.data"))

    def test_stats(self):
        self.view("stats")
        self.check("stats", "--jobs", 2, self.data)

    def test_insns(self):
        self.view("insns --source")
        self.view("insns --format json --source -o out")
        self.check("insns", "--format", "addr", "--jobs", 2, self.data)

    def test_calls(self):
        for options in "", "--format json --last 3", "--function descend", "--slowest descend":
            self.view(f"calls {options}")

    def test_latency_and_waits(self):
        for command in "latency descend", "latency --compare 1,2 descend", "waits --min-duration 1ns":
            self.view(command)

    def test_profile(self):
        for options in ("--flat", "--format json --by line --weight time", "--format folded --inline",
                        "--format pprof", "--format callgrind"):
            self.view(f"profile {options}")

    def test_profiles_for_optimizers(self):
        for form in "llvm", "gcc", "bolt":
            self.view(f"profile --format {form} -o out")

    def test_annotate(self):
        self.view("annotate descend")
        self.view("annotate --format json descend")

    def test_diff(self):
        for options in "--by line", "--format folded", "--first":
            self.view(f"diff {options}", self.data)

    def test_crash(self):
        self.view("crash")

    def test_replay(self):
        leaf = re.search(r"0*(\w+) \w descend", run("nm", self.program).stdout)[1]
        packets = f"g Z0,{leaf},1 bc g bs g qXfer:threads:read::0,99 qXfer:libraries-svr4:read::0,99 c D"
        sent = "".join(f"${text}#{sum(text.encode()) % 256:02x}" for text in packets.split())
        client = self.write("client", f"#!/bin/sh\nprintf %s '{sent}' >&9\nexec cat <&9 2>/dev/null\n")
        client.chmod(0o755)
        self.view("replay", "--gdb", client)

    def test_coverage(self):
        for form in "text", "lcov", "drcov", "edges", "json":
            self.view(f"coverage --format {form}")

    def test_timeline(self):
        for form in "perfetto", "json":
            self.view(f"timeline --format {form} -o out")

    def test_report(self):
        self.view("report -o out")

    def test_shards(self):
        formats = dict(stats=["json"], profile=["text", "pprof"], coverage=["lcov", "edges"])
        for job, forms in formats.items():
            self.view(job, "--shard", "1/2", "-o", "out")
            shards = [self.folder / f"{index}.shard" for index in range(2)]
            for index, shard in enumerate(shards):
                retread(job, "--shard", f"{index}/2", "-o", shard, self.data)
            for form in forms:
                self.check("merge", "--format", form, *shards)
        for index, shard in enumerate(shards):
            retread("profile", "--format=llvm", "--shard", f"{index}/2", "-o", shard, self.data)
        self.check("merge", *shards)

    def test_debug_file_and_bundle(self):
        copy = self.write(f"root{self.program}", b"")
        run("objcopy", "--only-keep-debug", self.program, copy.with_suffix(".debug"))
        run("objcopy", "--strip-all", "--add-gnu-debuglink", copy.with_suffix(".debug"), self.program, copy)
        self.check("pack", "--symfs", self.folder / "root", "-o", "out", self.data)
        retread("pack", "--symfs", self.folder / "root", "-o", self.folder / "bundle", self.data)
        self.view("insns --source", data=self.folder / "bundle")

    def test_other_forms_of_debug_data(self):
        copy, root = self.write(f"root{self.program}", b""), ("--symfs", self.folder / "root")
        run("objcopy", "--compress-debug-sections=zstd", self.program, copy)
        self.view("insns --source", *root)
        mini = self.write("mini.xz", lzma.compress(self.program.read_bytes()))
        run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={mini}", self.program, copy)
        self.view("profile --flat", *root)
        split = programs.recorded(Path(__file__).parent / "programs/small.c", "-O1", "-nostdlib", "-static",
                                  "-gsplit-dwarf")
        self.view("profile --flat --inline", data=split / "perf.data")

    def test_kernel_and_jit_code(self):
        data = PerfData(kernel=True)
        data.mmap(-1, kernel.TEXT, 4096, "[kernel.kallsyms]_text", offset=kernel.TEXT)
        data.mmap(-1, kernel.MODULE, 4096, "/lib/modules/disk.ko")
        data.mmap(PID, 0x7f0000000000, 4096, f"/absent/jit-{PID}.dump", time=10)
        data.mmap(PID, jit.CODE, 1 << 24, "//anon", offset=jit.CODE, time=20)
        data.ksymbol(kernel.BPF, 8, "bpf_prog")
        data.text_poke(kernel.SCHEDULE, b"\x90", RET, time=2500)
        places = kernel.SCHEDULE, kernel.MODULE, kernel.SCHEDULE, jit.CODE, jit.CODE + 64
        data.trace(b"".join(visit(at, 1000 * i) for i, at in enumerate(places, 1)), tid=PID)
        self.write("recording/data", data.bytes())
        self.write(f"recording/jit-{PID}.dump",
                   jit.header() + jit.lines(jit.CODE, (0, 3, b"a.js")) + jit.load(50, jit.CODE, "f", 3))
        self.write(f"recording/perf-{PID}.map", f"{jit.CODE + 64:x} 8 g\n")
        self.write("recording/kcore_dir/kallsyms", kernel.kallsyms())
        self.write("recording/kcore_dir/kcore",
                   kernel.core({kernel.TEXT: kernel.kernel_text(), kernel.MODULE: RET * 4096}))
        self.view("insns --source", data=self.folder / "recording")

    def test_unwinding(self):
        at = {name: int(address, 16)
              for address, _, name in map(str.split, run("nm", self.program).stdout.splitlines())}
        data = PerfData(pt=False, sampled=["period", "callchain", "registers", "stack"])
        data.mmap(PID, 0x401000, 4096, self.program, offset=0x1000)
        data.sample(PID, PID, 10, registers={7: 0x7ff000, 8: at["descend"]}, stack=words(at["_start"] + 1, 0))
        data.sample(PID, PID, 20, callchain=[CONTEXT_USER, at["descend"], at["_start"] + 1])
        path = data.write(self.folder / "samples.data")
        self.check("stacks", path)
        self.view("profile --format folded", data=path)
        self.view("report -o out", data=path)

    def test_sframe(self):
        self.check("sframe", "dump", self.program)
        self.check("sframe", "verify", self.program)
        self.check("sframe", "lookup", "--from", "eh-frame", self.program, "0x401000")
        self.check("sframe", "convert", "--from", "eh-frame", "-o", "out", self.program)

    def test_probes(self):
        self.check("probe", "encode", "schedule+16")
        self.check("probe", "decode", retread("probe", "encode", "schedule+16").stdout.strip())
        self.check("probe", "resolve", "--kallsyms", self.write("kallsyms", kernel.kallsyms()), "schedule+1")
        self.check("probe", "resolve", f"{self.program}:small::mangled")

    def test_compile(self):
        self.check("compile", harness.SOURCE / "tests/ptt/cases/sideband-exec-drops-code.ptt")


if __name__ == "__main__":
    harness.main()
