"""What the commands share: help, options, exit statuses, output files, pipes and progress."""
import json
import os
import pty
import re
import subprocess
import time

import harness
from harness import RETREAD, retread
from perfdata import PerfData, pgd, pge, psb, timestamp, tnt

BASE = 0x401000
LOOP = bytes.fromhex("90" "75fd" "ffe0")  # nop; jnz back; jmp rax
DECODERS = ("stats",), ("insns",), ("profile", "--flat")
READERS = *DECODERS, ("packets",)


class TestCase(harness.TestCase):
    def record(self, *traces):
        """One thread for each trace, from 7 on."""
        (self.folder / "loop").write_bytes(LOOP)
        data = PerfData()
        data.comm(7, "loop", exec=True)
        data.mmap(7, BASE, 4096, self.folder / "loop")
        for tid, trace in enumerate(traces, 7):
            if tid > 7:
                data.fork(7, 7, tid=tid)
            data.trace(trace, tid=tid)
        return data.write(self.folder / "perf.data")

    def long_recording(self, segments):
        return self.record(b"".join(psb(10 + n, at=BASE) + tnt("tttttt") * 1000 for n in range(segments)))


def rounds(count, tsc=10):
    return psb(tsc) + pge(BASE) + tnt("t" * (count - 1) + "n") + pgd()


class Usage(TestCase):
    def test_every_command_has_help_with_examples(self):
        commands = re.findall(r"^  (\w+) ", retread("--help").stdout, re.M)
        self.assertLessEqual({"stats", "packets", "insns", "profile"}, set(commands))
        for command in commands:
            with self.subTest(command):
                text = retread(command, "--help").stdout
                self.assertRegex(text, rf"(?s)\Ausage: retread {command} .*\nExamples:\n.*retread {command}")
                self.assertLessEqual(max(map(len, text.splitlines())), 120)
        self.assertEqual(retread("help", "stats").stdout, retread("stats", "-h").stdout)

    def test_version(self):
        self.assertRegex(retread("--version").stdout, r"\Aretread \d+\.\d+\.\d+\n\Z")

    def test_wrong_usage_names_the_word_at_fault(self):
        for line, fault in (("", "usage"), ("statz", "statz"), ("stats --jsno", "--jsno"), ("stats -q", "-q"),
                            ("stats --json=1", "--json"), ("stats --jobs", "--jobs"), ("stats -j 0", "'0'"),
                            ("stats --tid 1,,2", "1,,2"), ("stats --tid -1", "-1"), ("stats one two", "two"),
                            ("insns --time 5", "FROM,TO"), ("insns --time 2,1", "not after"),
                            ("insns --format xml", "text|addr|json")):
            with self.subTest(line):
                result = retread(*line.split(), status=2)
                self.assertIn(fault, result.stderr)
                self.assertEqual(result.stdout, "")

    def test_missing_input(self):
        for command in READERS:
            self.assertIn("retread record", retread(*command, status=1, cwd=self.folder).stderr)

    def test_gaps_fail_only_under_strict(self):
        output = self.folder / "out"
        for command in DECODERS:
            retread(*command, "--strict", self.record(rounds(2)))
            damaged = self.record(rounds(2) + b"\x02\xff" + rounds(3))
            lenient = retread(*command, damaged)
            self.assertRegex(lenient.stderr, r"\Aretread: 1 gap at .*damaged.*\n\Z")
            retread(*command, "--strict", "-o", output, damaged, status=3)
            self.assertEqual(output.read_text(), lenient.stdout)


class Threads(TestCase):
    def test_tid(self):
        recording = self.record(rounds(1), rounds(10), rounds(100))
        for tids, threads, instructions in ("8", 1, 21), ("9, 7", 2, 204):
            result = retread("stats", "--json", "--tid", tids, recording)
            stats = json.loads(result.stdout)
            self.assertEqual((stats["threads"], stats["instructions"], result.stderr),
                             (threads, instructions, ""))
            self.assertEqual(retread("insns", "--tid", tids, recording).stdout.count("\n"), instructions)

    def test_a_thread_that_is_not_there_is_named(self):
        result = retread("insns", "--tid", "7,70", self.record(rounds(1)))
        self.assertRegex(result.stderr, r"\A.* no trace of thread 70; one of its threads is 7\n\Z")
        self.assertEqual(len(result.stdout.splitlines()), 3)

    def test_threads_are_merged_by_time(self):
        steps = (b"".join(timestamp(time) + tnt("t") for time in times)
                 for times in ((20, 40, 50), (10, 30, 60)))
        listing = retread("insns", self.record(*(psb(5, at=BASE) + each for each in steps))).stdout
        self.assertEqual(re.findall(r"(?m)^0\.0+(\d+) loop (\d) .*nop$", listing),
                         list(zip("10 20 30 40 50 60".split(), "878778")))

    def test_any_number_of_jobs_gives_the_same(self):
        recording = self.long_recording(100)
        for command in ("stats",), ("insns", "--format", "addr"), ("profile", "--flat"):
            outputs = {retread(*command, "--jobs", jobs, recording).stdout for jobs in (1, 8, 100000)}
            self.assertEqual(len(outputs), 1)
        self.assertIn("1200000 instructions", outputs.pop())


class Output(TestCase):
    def test_file_holds_what_standard_output_would(self):
        recording, output = self.record(rounds(3)), self.folder / "a b.txt"
        for command in READERS:
            self.assertEqual(retread(*command, "-o", output, recording).stdout, "")
            self.assertEqual(output.read_text(), retread(*command, "-o", "-", recording).stdout)

    def test_failure_keeps_the_old_file(self):
        output = self.folder / "out"
        output.write_text("old")
        for command in READERS:
            retread(*command, "-o", output, RETREAD, status=1)
        self.assertEqual((output.read_text(), os.listdir(self.folder)), ("old", ["out"]))

    def test_the_recording_is_not_overwritten(self):
        before = self.record(rounds(3)).read_bytes()
        for command in READERS:
            result = retread(*command, "-o", "./perf.data", status=2, cwd=self.folder)
            self.assertIn("recording itself", result.stderr)
        self.assertEqual((self.folder / "perf.data").read_bytes(), before)

    def test_full_disk(self):
        recording = self.long_recording(2)
        for command in READERS:
            with open("/dev/full", "w") as full:
                self.assertIn("No space left", retread(*command, recording, stdout=full, status=1).stderr)

    def test_closed_pipe(self):
        recording = self.long_recording(100)
        for command in READERS:
            reader, writer = os.pipe()
            os.close(reader)
            self.assertEqual(retread(*command, recording, stdout=writer).stderr, "")
            os.close(writer)

    def slow_listing(self, errors):
        """The work is made long by not reading its output for a while."""
        command = [RETREAD, "insns", "--format", "addr", self.long_recording(100)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
            process.stdout.read(1)
            time.sleep(0.6)
            return process.communicate(timeout=60)[1]

    def shown_on_terminal(self, work):
        """With a $ after it."""
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        work(terminal)
        os.write(terminal, b"$")
        shown = b""
        while not shown.endswith(b"$"):
            shown += os.read(screen, 4096)
        return shown

    def test_progress_shows_on_a_terminal_only(self):
        self.assertEqual(self.slow_listing(subprocess.PIPE), b"")
        self.assertRegex(self.shown_on_terminal(self.slow_listing),
                         rb"\A(\033\[Kretread: \d+% of 0.1 MB\r)+\033\[K\$\Z")

    def slow_merge(self, errors):
        """The work is made long by a first shard that comes late."""
        recording, late = self.long_recording(1), self.folder / "late"
        first, second = self.folder / "first", self.folder / "second"
        retread("stats", "--shard=0/2", "-o", first, recording)
        retread("stats", "--shard=1/2", "-o", second, recording)
        os.mkfifo(late)
        with subprocess.Popen([RETREAD, "merge", "--check", late, second], stderr=errors):
            with open(late, "wb") as pipe:
                time.sleep(0.6)
                pipe.write(first.read_bytes())

    def test_progress_names_what_it_counts(self):
        self.assertEqual(self.shown_on_terminal(self.slow_merge), b"\033[Kretread: 50% of 2 shards\r\033[K$")


if __name__ == "__main__":
    harness.main()
