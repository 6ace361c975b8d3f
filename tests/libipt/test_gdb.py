"""The system's gdb shows the same history on our libipt as on the system's."""
import os
import re
import shlex
import sys
from pathlib import Path

import harness

LIBRARIES = harness.BUILD / "compat/lib"
MOCK = Path(__file__).with_name("mock_remote.py")
PSB = b"\x02\x82" * 8
PROGRAM = r"""
#include <stdlib.h>
#include <unistd.h>
static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
int main(void)
{
    int numbers[80];
    for (int i = 0; i < 80; i++)
        numbers[i] = fibonacci(i * 7 % 9) + (getpid() & 0);
    qsort(numbers, 80, sizeof *numbers, compare);
    return numbers[0];
}
"""
# Disassembling is slow, so gdb lists some stretches, and Python gives the address of every instruction.
COMMANDS = (
    "record btrace pt",
    "info record",
    "record instruction-history 1,500",
    "record instruction-history 33000,+1500",
    "record instruction-history -",
    "set record function-call-history-size unlimited",
    "record function-call-history /i",
    "maint btrace packet-history 0,2000",
    "python print(*(getattr(step, 'pc', None) for step in gdb.current_recording().instruction_history))",
    "python print('loaded', next(row.split()[-1] for row in open('/proc/self/maps') if 'libipt.so' in row))",
)


@harness.needs_shared
class History(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.program, self.recording = self.folder / "program", self.folder / "recording"
        harness.run("cc", "-g", "-static", "-xc", "-", "-o", self.program, input=PROGRAM)
        harness.run(harness.corpus("ls").parent / "mktrace", "--cyc", "--defer", "--psb-bytes", 2048,
                    self.recording, self.program)
        self.trace = (self.recording / "trace.pt").read_bytes()

    def gdb(self, trace, environment):
        remote = shlex.join(map(str, [sys.executable, MOCK, self.recording, trace]))
        commands = ["set trust-readonly-sections on", f"target remote | {remote}", *COMMANDS]
        result = harness.run("gdb", "-batch", "-nx", self.program,
                             *(f"--eval-command={line}" for line in commands),
                             env={**os.environ, **environment})
        library = re.search(r"^loaded (.*)/libipt.*\n", result.stdout, re.MULTILINE)
        return (result.stdout.replace(library[0], "") + result.stderr).splitlines(), Path(library[1])

    def history(self, trace):
        """The output for the trace, once it is known to be the same on both libraries."""
        path = self.folder / "trace.pt"
        path.write_bytes(trace)
        ours, our_folder = self.gdb(path, {"LD_LIBRARY_PATH": str(LIBRARIES)})
        theirs, their_folder = self.gdb(path, {})
        self.assertEqual(our_folder, LIBRARIES.resolve())
        self.assertNotEqual(their_folder, our_folder)
        for our_line, their_line in zip(ours, theirs):
            self.assertEqual(our_line, their_line)
        self.assertEqual(len(ours), len(theirs))
        return "\n".join(ours)

    def test_whole_trace(self):
        text = self.history(self.trace)
        recorded = int(re.search(r"Recorded (\d+) instructions", text)[1])
        self.assertEqual(recorded, harness.truth(self.recording)["instructions"])
        self.assertRegex(text, r"\n\d+\t +0x\w+ <\w+\+\d+>:\tcall ")
        self.assertRegex(text, r"\n\d+\tcompare\tinst \d+,\d+\n")
        self.assertNotIn("decode error", text)

    def test_damaged_trace(self):
        middle = self.trace.index(PSB, self.trace.index(PSB) + len(PSB))
        text = self.history(self.trace[:middle] + b"\x02\xff" + self.trace[middle:-len(self.trace) // 20])
        self.assertRegex(text, r"(?s)decode error \(-4\): unknown opcode.*\tcompare\tinst")


if __name__ == "__main__":
    harness.main()
