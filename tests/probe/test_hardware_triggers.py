"""The hardware back end's triggers. Everything is real but PT itself, so the recordings hold no trace."""
import json
import os
import re
import shutil
import signal
import struct
import subprocess

import harness
from harness import RETREAD, retread, run
from subject import LEVELS, build, stacks_in

ASKS = """
#include <retread/record.h>
__attribute__((noipa)) void complain(void) { retread_snapshot(); __asm__(""); }
int main(void) { complain(); complain(); }
"""
VALUES = """
#include <stdlib.h>
__attribute__((noipa)) long sum(long n, long b, long c, long d, long e, long f)
{
    volatile long inner = n ? sum(n - 1, b, c, d, e, f) : 0;
    return inner + n + f;
}
int main(void) { void *volatile p = malloc(sum(2, 3, 4, 5, 6, 7)); free(p); }
"""


class Triggers(harness.TestCase):
    def setUp(self):
        super().setUp()
        device = self.folder / "bus/event_source/devices/intel_pt"
        device.mkdir(parents=True)
        (device / "type").write_text("8\n")
        self.data = self.folder / "perf.data"
        self.environment = {**os.environ, "SYSFS_PATH": str(self.folder), "REAL_PERF": shutil.which("perf"),
                            "PERF_RELAYS": "", "PERF_LOG": str(self.folder / "orders"),
                            "PATH": f"{harness.SOURCE}/tests/support/stand-in:{os.environ['PATH']}"}

    def record(self, *words, **options):
        return retread("record", "--backend", "hw", "-o", self.data, *words, env=self.environment, **options)

    def orders(self):
        logged = [json.loads(line) for line in (self.folder / "orders").read_text().splitlines()]
        start = max(index for index, entry in enumerate(logged) if isinstance(entry, list))
        return logged[start + 2:]  # after the last run's arguments and its first ping

    def stacks(self):
        return [stack for _, stack in stacks_in(retread("stacks", self.data).stdout)]

    def test_a_later_thread_is_held_for_its_snapshot(self):
        self.record("--trigger", ":target", "--", build(), "thread")
        self.assertEqual(self.orders(), ["disable held", "stop"])
        [stack] = self.stacks()
        self.assertEqual(stack[:22], ["target", *LEVELS, "worker"])

        seen_by_perf = run("perf", "script", "-i", self.data)
        self.assertRegex(seen_by_perf.stdout, r"^ *subject .* target\+0x0 .*\n$")
        self.assertEqual(seen_by_perf.stderr, "")

    def test_skip_and_count(self):
        self.record("--trigger", ":target", "--skip", 2, "--count", 2, "--", build(), "family")
        self.assertEqual([stack[1] for stack in self.stacks()], ["family", "repeat"])
        self.assertEqual([order.split()[0] for order in self.orders()],
                         ["snapshot", "ping", "disable", "stop"])

    def test_values(self):
        result = self.record("--values", "sum", "--values", "malloc", "--values", "absent", "--",
                             build("values", source=VALUES))
        self.assertRegex(result.stderr, "no values of 'absent'")
        self.assertNotRegex(result.stderr, "'sum'|'malloc'")
        samples = re.findall(rb"\x09\0\0\0..\x60\0RTRD-VAL.{28}(.{52})", self.data.read_bytes(), re.S)
        values = [struct.unpack("<I6Q", sample) for sample in samples]
        self.assertEqual(values[:3], [(False, n, 3, 4, 5, 6, 7) for n in (2, 1, 0)])
        self.assertEqual([(value[0], value[2]) for value in values[3:6]], [(True, 7), (True, 15), (True, 24)])
        self.assertEqual([values[6][:2], values[7][0]], [(False, 24), True])
        self.assertEqual(run("perf", "script", "-i", self.data, "-F", "ip,sym").stdout.split()[1::2],
                         ["sum"] * 5 + ["main", "malloc", "main"])
        self.assertIn("at most 3", self.record(*("--values", "f") * 4, "true", status=1).stderr)

    def test_a_hit_at_once(self):
        self.record("--trigger", ":_start", "--", build("static", "-static"))
        self.assertEqual(self.stacks(), [["_start"]])

    def test_a_program_that_exits_first(self):
        result = self.record("--trigger", ":never", "--", build(), "exit", 5, status=5)
        self.assertIn("never hit", result.stderr)
        self.assertEqual(self.orders(), ["stop"])
        result = self.record("--trigger", ":target", "--skip", 3, "--", build(), "repeat", 3)
        self.assertIn("only 3 hits", result.stderr)

    def test_one_slow_call_in_ten_thousand(self):
        result = self.record("--trigger", ":serve", "--slower-than", "500ms", "--count", 10000,
                             "--", build(), "requests", 10000)
        callers = [stack[:2] for stack in self.stacks()]
        self.assertEqual([pair for pair in callers if pair != ["requests", "main"]],
                         [["serve_slowly", "requests"]])
        self.assertLessEqual(len(callers), 1 + result.stdout.count("held up"))

    def test_a_signal(self):
        self.record("--trigger", "signal:SEGV", "--", build(), "crash", status=128 + signal.SIGSEGV)
        self.assertEqual(self.orders()[0], "disable held")
        self.assertEqual([stack[:2] for stack in self.stacks()], [["crash", "main"]])

    def test_the_program_asks(self):
        root = harness.SOURCE
        own = f"-I{root}/include", f"-I{root}/src", root / "src/record/snapshot.c"
        library = build("libretread.so.0", "-shared", "-fPIC", *own, source=" ")
        for program in build("asks", *own, source=ASKS), build("asks library", own[0], library, source=ASKS):
            run(program)
            self.record("--snapshot", "64K", "--", program)
            self.assertEqual([stack[:3] for stack in self.stacks()],
                             [["retread_snapshot", "complain", "main"]] * 2)

    def test_a_process_that_is_running_goes_on_afterwards(self):
        with subprocess.Popen([build(), "obey"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              bufsize=0) as program:
            program.stdout.read(1)
            command = RETREAD, "record", "-o", self.data, "--trigger", ":target", "-p", str(program.pid)
            with subprocess.Popen(command, env=self.environment, stderr=subprocess.DEVNULL) as recorder:
                for _ in range(2400):
                    program.stdin.write(b"x")
                    self.assertEqual(program.stdout.read(1), b"x")
                    try:
                        recorder.wait(0.05)
                        break
                    except subprocess.TimeoutExpired:
                        continue
                recorder.terminate()
            self.assertEqual(program.communicate(b"more")[0], b"more")
        self.assertEqual((recorder.returncode, program.returncode), (0, 0))
        self.assertEqual([stack[:2] for stack in self.stacks()], [["target", "level0"]])

    def test_a_wrong_trigger_runs_nothing_and_keeps_the_old_file(self):
        self.data.write_text("as it was")
        for words, status, cause in (([":tagret"], 1, "near matches"), (["signal:KILL"], 1, "another signal"),
                                     (["signal:SEGV", "--slower-than", "1ms"], 2, "can be timed")):
            result = self.record("--trigger", *words, "--", build(), "obey", status=status)
            self.assertIn(cause, result.stderr)
            self.assertEqual((result.stdout, self.data.read_text()), ("", "as it was"))
        self.assertEqual(list(self.folder.glob("*.partial*")), [])


if __name__ == "__main__":
    harness.main()
