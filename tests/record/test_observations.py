"""What only the software recorder sees: system calls, faults, values, its own pauses, and real time."""
import re
import resource
import signal
import statistics

import harness
from recorded import RecordingCase, address_of, observed, scenes, wait_until


class Events(RecordingCase):
    def test_system_calls_and_futexes(self):
        word, second = self.record(observed(), "futexes").stdout.split()
        events = [(event["event"], event["detail"]) for event in self.events("syscall", "futex-result")]
        start = events.index(("syscall", f"futex wait {word}"))
        self.assertEqual(events[start + 1:start + 5],
                         [("futex-result", "-11"), ("syscall", f"futex cmp_requeue {word} {second}"),
                          ("futex-result", "0"), ("syscall", "getppid")])
        self.assertEqual(events[-1], ("syscall", "exit_group"))
        self.assert_perf_agrees()

    def test_a_fault_has_its_instruction_address_and_registers(self):
        self.record(scenes(), "crash", status=128 + signal.SIGSEGV)
        store = hex(address_of(scenes(), "faulting_store"))
        fault, *registers = self.events("signal", "register")
        self.assertEqual((fault["detail"], fault["at"]), ("SIGSEGV, address 0x0, fatal", store))
        values = dict(register["detail"].split() for register in registers)
        self.assertEqual((len(values), values["rip"], values["rdi"]), (18, store, "0x0"))

    def test_every_round_of_a_recursion_without_branches_is_there(self):
        def small_stack():
            resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, 256 << 10))

        for timing in "normal", "coarse", "fine":
            self.record(observed(), "recursion", options=("--timing", timing), status=128 + signal.SIGSEGV,
                        preexec_fn=small_stack)
            rounds = int(dict(event["detail"].split() for event in self.events("register"))["rbx"], 16)
            self.assertGreater(rounds, 20000)
            self.assertEqual(self.addresses().count(address_of(observed(), "endless")), rounds)


class Values(RecordingCase):
    def test_arguments_and_results(self):
        options = "--values", "weigh", "--values", "malloc", "--values", "libc:free"
        result = self.record(observed(), "values", options=options)
        self.assertEqual(result.stderr, "")
        values = [int(event["detail"].split()[-1], 16) for event in self.events("argument", "result")]
        values = values[values.index(2**64 - 1) - 1:]
        self.assertEqual(values[:21], [*(word for depth in (2, 1, 0)
                                         for word in (depth, 2**64 - 1, 2**63, 4, 5, 6)), 6, 13, 21])
        block = int(result.stdout, 16)
        self.assertEqual((values[21], values[27]), (21, block))
        self.assertIn(block, values[28::7])
        self.assert_perf_agrees()

    def test_none_unless_asked_for(self):
        self.record(observed(), "values")
        self.assertEqual(self.events("argument", "result", "register"), [])

    def test_names_that_lead_nowhere(self):
        self.assertIn("no values of 'absent'", self.record("true", options=("--values", "absent")).stderr)
        self.assertIn("IFUNC", self.record("true", options=("--values", "strlen")).stderr)
        result = self.record(observed(), "values", options=("--values", ":wiegh"), status=1)
        self.assertRegex(result.stderr, "near matches.*weigh")
        self.assertEqual(result.stdout, "")
        for name in "", "weigh+4", "signal:INT":
            self.record("true", options=("--values", name), status=2)


class Time(RecordingCase):
    def test_calls_lie_where_the_programs_own_clock_puts_them(self):
        for timing in "normal", "fine":
            lines = self.record(observed(), "clocks", options=("--timing", timing)).stdout.splitlines()
            readings = [tuple(map(int, line.split())) for line in lines]
            calls = sorted((call["start_ns"], call["end_ns"]) for call in self.calls("timed"))
            self.assertEqual(len(calls), len(readings))
            # A preemption can fall between a reading and its call, so this is about the typical call.
            shares = [(end - start) / (after - before)
                      for (start, end), (before, after) in zip(calls, readings)]
            self.assertAlmostEqual(statistics.median(shares), 1, delta=0.05)
            offsets = [abs(start - before) for (start, _), (before, _) in zip(calls, readings)]
            self.assertLess(statistics.median(offsets), 50_000)

    def test_calls_that_a_mutex_keeps_apart_do_not_overlap(self):
        self.record(observed(), "turns", options=("--timing", "fine"))
        calls = sorted((call["start_ns"], call["end_ns"]) for call in self.calls("timed"))
        self.assertEqual(len(calls), 200)
        self.assertEqual([pair for pair in zip(calls, calls[1:]) if pair[1][0] + 1000 < pair[0][1]], [])

    def test_pauses_are_marked(self):
        self.record("true")
        pauses = [re.fullmatch(r"(\d+) ns, (.*)", event["detail"]) for event in self.events("pause")]
        self.assertIn("translation", {pause[2] for pause in pauses})
        times = [event["time_ns"] for event in self.events("enable", "disable")]
        self.assertLess(sum(int(pause[1]) for pause in pauses), times[-1] - times[0])

    def test_preemption_is_recorded(self):
        if "preemption" in harness.retread("doctor").stdout:
            self.skipTest("needs perf events")
        stop = self.folder / "stop"
        recorder = self.start("--backend", "emu", "--timing", "coarse", observed(), "preempted", stop)
        wait_until(lambda: self.data.exists() and self.records().count(14) >= 2)
        stop.touch()
        self.assertEqual(recorder.wait(60), 0)
        switches = re.findall(r"PERF_RECORD_SWITCH (.*\w)", self.perf("--no-itrace", "--show-switch-events"))
        self.assertEqual(set(switches), {"OUT preempt", "IN"})
        self.assertEqual(self.stats()["threads"], 2)


if __name__ == "__main__":
    harness.main()
