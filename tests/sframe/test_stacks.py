"""stacks and profile on real recordings of `perf record --call-graph dwarf`."""
import json
import os
import re
import struct
import unittest

import harness
from harness import SOURCE, retread, run
from reports import data_of
from toolchains import PROGRAMS, build

PYTHON_JOB = """
import json, threading, zlib
def work():
    for _ in range(25): zlib.compress(json.dumps([{'n': [i]} for i in range(1000)], indent=1).encode())
thread = threading.Thread(target=work)
thread.start(), work(), thread.join()
"""
SQLITE_JOB = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000)
                select count(distinct hex(i * 7919 % 100003)) from n"""
PIPELINE = "head -c 1500000 /usr/bin/python3 | gzip -9 | sha256sum"
CLOCK_LOOP = """
#include <time.h>
int main(void) { for (int i = 0; i < 5000000; i++) clock_gettime(CLOCK_MONOTONIC, &(struct timespec){ 0 }); }
"""
RED_ZONE = """
    .globl main; main: .cfi_startproc
    mov %rsp, -8(%rsp); .cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8
    mov $300000000, %eax
    1: dec %eax; jnz 1b
    ret; .cfi_endproc
"""
DATA_OFFSET_AT, PERF_RECORD_FORK, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_FORK_EXEC = 40, 7, 9, 1 << 13
ENOUGH_SAMPLES = 400
HANDLER_STACK = r"spin handler (\S+ )+realigned main (\S+ )+_start"


def is_same(ours, theirs):
    """Where the copy ends, perf adds an address of -1, and it never reads the copy's last word."""
    return ours == theirs or (theirs[-1:] == ["f" * 16] and theirs[:-1] in (ours, ours[:-1]))


def records(data):
    """The offset, type and size of each."""
    offset, size = struct.unpack_from("<QQ", data, DATA_OFFSET_AT)
    end = offset + size
    while offset < end:
        kind, _, size = struct.unpack_from("<IHH", data, offset)
        yield offset, kind, size
        offset += size


class Recorded(harness.TestCase):
    def record(self, *command, options=("--call-graph", "dwarf")):
        """A fast machine gives few samples and a busy one loses some, so it samples ever more often."""
        self.recording = self.folder / "perf.data"
        for self.period in 250_000, 125_000, 60_000, 30_000, 15_000:
            result = run("perf", "record", "-N", "-e", "cpu-clock:u", "-c", self.period, *options,
                         "-o", self.recording, "--", *command, status=None)
            if re.search("perf_event_paranoid|sys_perf_event_open", result.stderr) and result.returncode:
                raise unittest.SkipTest("perf cannot sample here")
            self.assertEqual(result.returncode, 0, result.stderr)
            if run("perf", "script", "-F", "tid", "-i", self.recording).stdout.count("\n") >= ENOUGH_SAMPLES:
                return
        self.fail(f"perf took too few samples:\n{result.stderr}")

    def record_sampled(self, *flags, **options):
        self.program = self.folder / "sampled"
        run("gcc", "-O2", *flags, PROGRAMS / "sampled.c", "-o", self.program)
        self.record(self.program, **options)

    def stacks(self, form, *options):
        return [line.split() for line in retread("stacks", "--format", form, *options,
                                                 self.recording).stdout.splitlines()]

    def named_stacks(self):
        samples = retread("stacks", self.recording).stdout.split("\n\n")[:-1]
        return [" ".join(re.findall(r"^ +[0-9a-f]+ ([^+ ]+)", sample, re.M)) for sample in samples]

    def assert_most_match(self, pattern, stacks):
        self.assertGreater(len(stacks), 100)
        others = [stack for stack in stacks if not re.search(pattern, stack)]
        self.assertLess(len(others), len(stacks) / 10, others[-3:])


class BesidePerf(Recorded):
    def check(self, *command):
        self.record(*command)
        self.compare(self.recording)

    def compare(self, for_perf):
        text = run("perf", "script", "--no-inline", "--max-stack", 9999, "-F", "time,ip",
                   "-i", for_perf).stdout
        theirs, ours = [sample.split() for sample in re.split(r"\S+:", text)[1:]], self.stacks("offset")
        self.assertEqual(len(ours), len(theirs))
        self.assertGreater(len(ours), 200)
        different = [pair for pair in zip(ours, theirs) if not is_same(*pair)]
        self.assertLessEqual(len(different), len(ours) / 100, different[:3])

    def test_python_with_threads(self):
        self.check("/usr/bin/python3", "-c", PYTHON_JOB)

    def test_cc1(self):
        self.check(run("gcc", "-print-prog-name=cc1").stdout.strip(), "-quiet", "-O3", "-imultiarch",
                   "x86_64-linux-gnu", "-D_GNU_SOURCE", f"-I{SOURCE}/include", f"-I{SOURCE}/src",
                   SOURCE / "src/unwind/cfi_program.c", "-o", self.folder / "out.s")

    def test_sqlite(self):
        self.check("sqlite3", ":memory:", SQLITE_JOB)

    def test_a_pipeline(self):
        """perf keeps a parent's mappings past exec, and they mislead it. Its copy says to inherit none."""
        self.record("sh", "-c", PIPELINE)
        data, copy = bytearray(self.recording.read_bytes()), self.folder / "copy.data"
        for offset, kind, _ in records(data):
            if kind == PERF_RECORD_FORK:
                struct.pack_into("<H", data, offset + 4, PERF_RECORD_MISC_FORK_EXEC)
        copy.write_bytes(data)
        self.compare(copy)


class KnownStack(Recorded):
    def test_formats_and_selection(self):
        self.record_sampled("-no-pie")
        named, stacks = self.named_stacks(), self.stacks("addr")
        self.assert_most_match(HANDLER_STACK, named)
        after_call = re.search(r"call .*<spin>\n +(\w+):", run("objdump", "-d", self.program).stdout)[1]
        # A sample may fall anywhere, and one in _start has no caller.
        self.assertEqual({stack[1] for stack, names in zip(stacks, named) if names.startswith("spin ")},
                         {after_call})

        heads = re.findall(r"^sampled \d+/(\d+) (\S+)$", retread("stacks", self.recording).stdout, re.M)
        self.assertEqual(len(heads), len(stacks))
        self.assertEqual(self.stacks("addr", "--time", f"{heads[10][1]},{heads[19][1]}"), stacks[10:20])
        self.assertEqual(self.stacks("addr", "--tid", heads[0][0]), stacks)
        self.assertEqual(self.stacks("addr", "--tid", 1), [])

    def test_rules_that_only_a_debug_file_has(self):
        self.record_sampled("-g", "-gz", "-fno-asynchronous-unwind-tables")
        expected = self.named_stacks()
        self.assert_most_match(HANDLER_STACK, expected)
        run("objcopy", "--only-keep-debug", self.program, f"{self.program}.debug")
        run("objcopy", "--strip-debug", f"--add-gnu-debuglink={self.program}.debug", self.program)
        self.assertEqual(self.named_stacks(), expected)

    def test_a_binary_with_only_sframe(self):
        program = build(self.folder / "sampled", release="2.46.1", source="sampled.c")
        run("objcopy", "--dump-section", f".eh_frame={self.folder}/frames", program, "/dev/null")
        frames = (self.folder / "frames").read_bytes()
        program.write_bytes(program.read_bytes().replace(frames, bytes(len(frames))))
        self.record(program)
        self.assert_most_match(HANDLER_STACK, self.named_stacks())

    def test_early_ends_are_summed_up_with_their_remedy(self):
        self.record_sampled(options=("--call-graph", "dwarf,256"))
        self.assertRegex(retread("stacks", "--strict", self.recording, status=3).stderr,
                         r"\d+ stacks end early.*dwarf,65528")
        self.program.unlink()
        result = retread("stacks", self.recording)
        self.assertIn(f"stacks end early in {self.program}", result.stderr)
        self.assertIn("    ends early, at address", result.stdout)

    def test_no_larger_copy_is_advised_for_a_rule_that_reads_the_red_zone(self):
        program = self.folder / "red-zone"
        run("gcc", "-Wl,-z,noexecstack", "-x", "assembler", "-", "-o", program, input=RED_ZONE)
        self.record(program)
        self.assertRegex(retread("stacks", self.recording).stderr,
                         r"end early in \S+/red-zone, .* below the stack pointer, [^;\n]*\n")

    def test_samples_that_list_their_own_frames(self):
        self.record_sampled("-O0", options=("-g",))
        self.assert_most_match("spin handler", self.named_stacks())

    def test_a_recording_that_is_piped_compressed_or_cut(self):
        self.record_sampled(options=("--call-graph", "dwarf", "-z"))
        self.assert_most_match(HANDLER_STACK, self.named_stacks())
        self.record(self.program, options=("--call-graph", "dwarf", "--per-thread"))
        whole, data = self.stacks("addr"), self.recording.read_bytes()
        piped = retread("stacks", "--format", "addr", "-", input=data, text=False).stdout.decode()
        self.assertEqual([line.split() for line in piped.splitlines()], whole)
        self.recording.write_bytes(data[:len(data) // 2])
        part = self.stacks("addr")
        self.assertGreater(len(part), len(whole) / 3)
        # The cut takes the vdso's build id with it, so a stack may end there.
        self.assertEqual(part, [full[:len(cut)] for cut, full in zip(part, whole)])
        self.assertGreater(sum(cut == full for cut, full in zip(part, whole)), len(part) / 2)

    def test_a_vdso_with_no_build_id_is_taken_only_from_the_recording_kernel(self):
        program, bundle = self.folder / "clock", self.folder / "bundle"
        run("gcc", "-x", "c", "-", "-o", program, input=CLOCK_LOOP)
        self.record(program, options=("--call-graph", "dwarf", "--no-buildid"))
        retread("pack", self.recording, "-o", bundle)
        for source in (self.recording, bundle):
            result = retread("stacks", source)
            self.assertIn("([vdso])", result.stdout)
            self.assertNotIn("[vdso]", result.stderr)
        release = os.uname().release.encode()
        self.recording.write_bytes(self.recording.read_bytes().replace(release, b"0" + release[1:]))
        self.assertIn("[vdso] has no build id", retread("stacks", self.recording).stderr)

    def test_a_damaged_sample_costs_only_itself(self):
        self.record_sampled(options=("--call-graph", "dwarf", "--per-thread"))
        whole, data = self.stacks("addr"), bytearray(self.recording.read_bytes())
        samples = [(offset, size) for offset, kind, size in records(data) if kind == PERF_RECORD_SAMPLE]
        record, size = samples[len(samples) // 2]
        # The size of the stack's copy follows the registers, of which one may hold the same number.
        copy_size_at = data.rindex(struct.pack("<Q", 8192), record, record + size - 8192 - 8)
        struct.pack_into("<Q", data, copy_size_at, 1 << 40)
        del whole[len(samples) // 2]
        self.recording.write_bytes(data)
        self.assertEqual(self.stacks("addr"), whole)
        self.assertIn(f"offset {record:#x}", retread("stacks", "--strict", self.recording, status=3).stderr)

    def test_report(self):
        self.record_sampled()
        data = data_of(retread("report", self.recording).stdout)
        names, tree = data["functions"]["name"], data["paths"]["samples"]["tree"]
        totals = [total for index, total in zip(tree["function"], tree["total"]) if names[index] == "spin"]
        self.assertEqual(sum(totals), sum("spin" in stack.split() for stack in self.named_stacks()))
        self.assertGreater(sum(totals), 100)

    def test_profile(self):
        self.record_sampled()
        stacks = self.named_stacks()

        def rows(*options):
            text = retread("profile", "--format", "json", *options, self.recording).stdout
            return {row["name"]: row for row in json.loads(text)["functions"]}
        counted = rows()
        self.assertEqual(counted["spin"]["self"], sum(stack.startswith("spin ") for stack in stacks))
        self.assertEqual(counted["main"]["total"], sum("main" in stack.split() for stack in stacks))
        self.assertEqual(rows("--flat")["spin"]["self"], counted["spin"]["self"])
        self.assertEqual(rows("--weight", "time")["spin"]["self"], counted["spin"]["self"] * self.period)
        self.assertRegex(retread("profile", "--format", "folded", self.recording).stdout,
                         rf"main;realigned;.*;handler;spin {counted['spin']['self']}\n")
        self.assertIn("do not measure instructions",
                      retread("profile", "--weight", "instructions", self.recording, status=1).stderr)


if __name__ == "__main__":
    harness.main()
