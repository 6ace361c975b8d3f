"""One sample with trace, registers and stack, as the hardware makes it, gives a snapshot its callers."""
import json
import re
import struct

import harness
from harness import retread, run
from perfdata import PerfData, fup, pgd, psb, timestamp, tnt
from reports import calls_of, data_of
from subject import LEVELS, build, paths_to

PID, TID, SP, IP = 70, 71, 7, 8
CALLERS = [*LEVELS, "worker", "start_thread"]


class AuxSample(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.program = build("dumping", "-static", "-DDUMP_STACK", "-Wa,--gsframe", "-Wl,--eh-frame-hdr")
        dump = run(cls.program, "thread", text=False).stdout
        cls.stack_pointer, cls.stack = struct.unpack_from("<Q", dump)[0], dump[8:]
        listing = run("objdump", "--disassemble=level0", cls.program).stdout
        cls.start = int(re.search(r"(\w+):.*call.*<last_but_one>", listing)[1], 16)
        cls.target = int(re.search(r"call +(\w+) <target>", listing)[1], 16)

    def recording(self, stack=None, hits=1, fields=("callchain", "registers", "stack", "aux")):
        """Each trace starts in level0, just before its last two calls."""
        data = PerfData(per_cpu=True, sampled=fields)
        data.comm(PID, "subject", time=1, exec=True, cpu=0)
        data.mmap(PID, 0x400000, self.program.stat().st_size, self.program, time=2, cpu=0)
        data.fork(PID, PID, TID, time=3, cpu=0)
        data.trace_start(PID, TID, time=4, cpu=0)
        for time in range(1000, 1000 * (hits + 1), 1000):
            trace = (tnt("nt") + psb(time, at=self.start) + tnt("t")
                     + timestamp(time + 50) + fup(self.target) + pgd())
            data.sample(PID, TID, time + 100, self.target, cpu=0, aux=trace, stack_room=8192,
                        registers={SP: self.stack_pointer, IP: self.target},
                        stack=self.stack if stack is None else stack)
        return data.write(self.folder / "perf.data")

    def callers(self, recording):
        return paths_to("last_but_one", retread("calls", "--format", "json", recording).stdout)

    def test_perf_reads_the_trace_and_the_stack(self):
        script = "perf", "script", "-i", self.recording(), "--no-inline", "-F", "ip,sym"
        self.assertIn("last_but_one", run(*script, "--itrace=be").stdout)
        self.assertEqual(run(*script, "--no-itrace").stdout.split()[1::2][:23], ["target", *CALLERS])

    def test_calls_has_every_caller(self):
        [path] = self.callers(self.recording())
        self.assertEqual(path[:22], CALLERS)

    def test_profile_has_every_caller(self):
        self.assertIn(";".join(reversed(["last_but_one", *CALLERS])),
                      retread("profile", "--format", "folded", self.recording()).stdout)

    def test_timeline_has_every_caller(self):
        events = json.loads(retread("timeline", "--format", "json", self.recording()).stdout)["traceEvents"]
        begun = [event["name"] for event in events if event["ph"] in "BX"]
        self.assertEqual(begun[begun.index("last_but_one")::-1][:23], ["last_but_one", *CALLERS])

    def test_report_has_every_caller(self):
        data = data_of(retread("report", self.recording()).stdout)
        begun = [call.name for call in calls_of(data)]
        self.assertEqual(begun[begun.index("last_but_one")::-1][:23], ["last_but_one", *CALLERS])

    def test_each_snapshot_gets_its_own(self):
        self.assertEqual([path[:22] for path in self.callers(self.recording(hits=3))], [CALLERS] * 3)

    def test_a_short_copy_gives_the_callers_that_it_holds(self):
        self.assertEqual(self.callers(self.recording(self.stack[:5 * 16])), [LEVELS[:5]])

    def test_nothing_is_made_up_without_a_stack(self):
        self.assertEqual(self.callers(self.recording(fields=["aux"])), [["level0"]])


if __name__ == "__main__":
    harness.main()
