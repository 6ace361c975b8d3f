"""Call stacks from constructed traces: what only hardware, the kernel or bad luck produces."""
import random

import analysis
import harness
import steered
from analysis import path
from perfdata import pgd, psb, timestamp, tnt
from steered import ABORT, BEGIN, COMMIT, FUNCTIONS, OVERFLOW, PID, back, call, fup, labels, pge, start, tip


def shape(rows):
    """Each call's path, with its marks after it."""
    return [" ".join([path(row), *(key for key, value in row.items() if value is True)]) for row in rows]


class Traces(analysis.TestCase):
    def save(self, data):
        data.write(self.folder / "perf.data")
        return self.folder / "perf.data"

    def one_thread(self, *pieces, **options):
        data = steered.recording(**options)
        for piece in pieces:
            data.trace(piece, tid=PID)
        return self.save(data)

    def check(self, trace, *expected):
        self.assertEqual(shape(self.checked_calls(self.one_thread(trace))), list(expected))

    def test_a_trace_that_starts_three_calls_deep(self):
        self.check(
            psb(100, at=labels()["h_hub"]) + back("h", "g") + back("g", "f") + call("f", "h")
            + back("h", "f") + back("f", "main") + pgd(), "main inferred unfinished", "main;f inferred",
            "main;f;g inferred", "main;f;g;h inferred", "main;f;h")

    def test_a_return_across_a_psb(self):
        self.check(
            start("main") + call("main", "f") + psb(200, at=labels()["f"]) + back("f", "main") + pgd(),
            "main unfinished", "main;f")

    def test_seventy_nested_calls_with_compressed_returns(self):
        trace = (start("main") + call("main", "f") + call("f", "f") * 69 + (tip("f_return") + tnt("t")) * 64
                 + back("f", "f") * 5 + back("f", "main") + call("main", "g") + pgd())
        self.check(trace, "main unfinished", *("main" + ";f" * depth for depth in range(1, 71)),
                   "main;g unfinished")

    def test_a_call_to_the_next_instruction_opens_no_frame(self):
        self.check(
            start("main") + call("main", "f") + tip("f_pic") + tnt("t") + call("main", "g") + pgd(),
            "main unfinished", "main;f", "main;g unfinished")

    def test_an_aborted_transaction_drops_its_frames(self):
        self.check(
            start("main") + BEGIN + fup("main_hub") + call("main", "f") + call("f", "g") + ABORT
            + fup("g_hub") + tip("main_woken") + call("main", "h") + pgd(), "main unfinished",
            "main;f aborted", "main;f;g aborted", "main;h unfinished")

    def test_a_committed_transaction_keeps_them(self):
        self.check(
            start("main") + BEGIN + fup("main_hub") + call("main", "f") + COMMIT + fup("f_hub")
            + back("f", "main") + pgd(), "main unfinished", "main;f")

    def test_an_abort_brings_back_the_function_that_elided_a_lock(self):
        self.check(
            start("main") + call("main", "f") + BEGIN + fup("f_hub") + back("f", "main") + call("main", "g")
            + ABORT + fup("g_hub") + tip("f_woken") + back("f", "main") + pgd(), "main unfinished", "main;f",
            "main;g aborted", "main;f resumed")

    def test_no_frame_spans_a_gap(self):
        trace = (start("main") + call("main", "f") + call("f", "g") + tip("g_hub") + OVERFLOW + fup("h_hub")
                 + back("h", "main") + pgd())
        self.check(trace, "main unfinished", "main;f unfinished", "main;f;g unfinished",
                   "main inferred unfinished", "main;h inferred")
        self.assertIn("-- gap: overflow --", harness.retread("calls", self.folder / "perf.data").stdout)

    def test_a_snapshot_inherits_no_frames(self):
        recording = self.one_thread(
            start("main") + call("main", "f") + tip("f_hub"),
            psb(10**9, at=labels()["g_hub"]) + call("g", "h") + tip("h_hub"), snapshot=True)
        rows = self.checked_calls(recording)
        self.assertEqual(shape(rows),
                         ["main unfinished", "main;f unfinished", "g inferred unfinished", "g;h unfinished"])
        # With no measured rate, an instruction is taken to last a nanosecond.
        self.assertEqual([row["end_ns"] for row in rows], [105, 105, 10**9 + 4, 10**9 + 4])
        self.assertEqual(sum(row["self"] for row in analysis.profile("--weight=time", recording)), 9)

    def test_threads_that_share_a_cpu_and_migrate(self):
        one, two = (PID, PID), (PID, 8)
        data = steered.recording(per_cpu=True)
        data.fork(PID, PID, tid=8, time=3)
        for cpu, time, before, after in (0, 90, None, one), (0, 190, one, two), (1, 290, None, one):
            data.switch(cpu, time, before, after)
        data.trace(
            start("main") + call("main", "f") + fup("f_hub") + pgd() + timestamp(200) + pge("g")
            + call("g", "h") + timestamp(400) + back("h", "g") + pgd(), cpu=0)
        data.trace(start("f_hub", 300) + call("f", "h") + back("h", "f") + back("f", "main") + pgd(), cpu=1)
        rows = self.checked_calls(self.save(data))
        self.assertEqual(list(zip((row["tid"] for row in rows), shape(rows))),
                         [(7, "main unfinished"), (7, "main;f"), (7, "main;f;h"), (8, "g unfinished"),
                          (8, "g;h")])

    def test_a_loss_in_the_turn_of_another_thread_breaks_the_stack_of_a_chosen_one(self):
        one, two = (PID, PID), (PID, 8)
        data = steered.recording(per_cpu=True)
        data.fork(PID, PID, tid=8, time=3)
        for time, before, after in (90, None, one), (190, one, two), (290, two, one):
            data.switch(0, time, before, after)
        first = start("main") + call("main", "f") + fup("f_hub") + pgd()
        data.aux(0, len(first), PID, time=150, cpu=0, truncated=True)
        data.trace(first, cpu=0)
        data.trace(start("g", 200) + pgd() + timestamp(300) + pge("f_hub") + call("f", "h") + pgd(), cpu=0)
        for selection in (), ("--tid", PID):
            rows = [row for row in analysis.calls(*selection, self.save(data)) if row["tid"] == PID]
            self.assertEqual(
                shape(rows),
                ["main unfinished", "main;f unfinished", "f inferred unfinished", "f;h unfinished"])

    def test_signals_at_every_kind_of_moment(self):
        handler = pgd() + pge("handler") + tip("handler_return", "restorer") + pgd()
        for name, interrupted, expected in (("within a block", fup("f_hub") + handler + pge("f_hub"), [
                "main;f", "main;f;handler handler"
        ]), ("before the first instruction", fup("f") + handler + pge("f"),
             ["main;handler handler",
              "main;f"]), ("after a system call", tip("f_syscall") + handler + pge("f_woken"), [
                  "main;f", "main;f;handler handler"
              ]), ("with a restart", tip("f_syscall") + handler + pge("f_syscall") + pgd() + pge("f_woken"),
                   ["main;f", "main;f;handler handler"
                    ]), ("twice in a row", fup("f_hub") + handler + handler[1:] + pge("f_hub"),
                         ["main;f", "main;f;handler handler", "main;f;handler handler"]),
                                            ("not at all", fup("f") + pgd() + pge("f"), ["main;f"])):
            with self.subTest(name):
                self.check(
                    start("main") + call("main", "f") + interrupted + back("f", "main") + call("main", "g")
                    + pgd(), "main unfinished", *expected, "main;g unfinished")

    def test_a_signal_at_the_end_of_a_switch_comes_on_the_new_stack(self):
        def swap(old, new, target):
            return call("f", "swap") + steered.note("stack", labels()["swap_loaded"], new, old) + tip(target)

        there = start("_start") + call("_start", "f") + swap(0x9000, 0x5000, "g") + call("g", "f")
        handler = pge("handler") + tip("handler_return", "restorer")
        signal = fup("f_back") + pgd() + handler + pgd() + pge("f_back")
        trace = there + swap(0x4F00, 0x9000, "f_back") + signal + call("f", "h") + pgd()
        rows = self.checked_calls(self.one_thread(trace, cpudesc="retread emulator"))
        self.assertEqual(shape(rows)[-2:], ["_start;f;handler handler", "_start;f;h unfinished"])

    def test_a_signal_just_after_a_return(self):
        self.check(
            start("main") + call("main", "f") + back("f", "main") + fup("main_back") + pgd() + pge("handler")
            + tip("handler_return", "restorer") + pgd() + pge("main_back") + call("main", "g") + pgd(),
            "main unfinished", "main;f", "main;handler handler", "main;g unfinished")

    def test_a_trace_that_starts_in_a_handler(self):
        self.check(
            psb(100, at=labels()["handler_hub"]) + tip("handler_return", "restorer") + pgd() + pge("f_hub")
            + back("f", "main") + pgd(), "main inferred unfinished", "main;f inferred",
            "main;f;handler inferred")

    def test_system_calls_and_interrupts_that_are_traced(self):
        self.check(
            start("main") + tip("main_syscall", "f") + call("f", "g") + fup("g_hub") + tip("handler")
            + tip("handler_iret", "g_hub") + back("g", "f") + tip("f_iret", "main_woken") + call("main", "h")
            + pgd(), "main unfinished", "main;f handler", "main;f;g", "main;f;g;handler handler",
            "main;h unfinished")

    def test_calls_out_of_an_address_filter_and_callbacks(self):
        callback = pge("g") + tip("g_return") + pgd(0x500000)
        self.check(
            start("main") + call("main", "f") + tip("f_call") + pgd(0x500000) + callback * 2 + pge("f_back")
            + pgd(0x500000) + pge("main_back") + call("main", "h") + pgd(), "main unfinished", "main;f",
            "main;f;g handler", "main;f;g handler", "main;h unfinished")

    def test_a_filter_around_one_function(self):
        self.check(
            psb(100) + (pge("f") + tip("f_return") + pgd(0x500000)) * 2 + (pge("f") + pgd(0x500000)) * 2, "f",
            "f", "f", "f unfinished")

    def test_the_target_of_a_longjmp_that_is_older_than_the_trace_need_not_be_the_caller(self):
        self.check(
            psb(100, at=labels()["f_hub"]) + call("f", "g") + tip("g_unwind", "main_woken") + pgd(),
            "f inferred unwound", "f;g unwound", "main inferred unfinished")

    def test_a_block_that_runs_over_the_ends_of_symbols(self):
        recording = self.one_thread(start("main") + call("main", "upper") + tip("main_back") + pgd())
        self.assertEqual(shape(self.checked_calls(recording)), ["main unfinished", "main;upper"])
        self.assertEqual(analysis.column(analysis.profile("--flat", recording), "self"), {
            "main": 4,
            "upper": 2,
            "lower": 3,
            "[unknown]": 1
        })
        self.assertEqual(analysis.folded(recording), {
            "main": 4,
            "main;upper": 2,
            "main;upper;lower": 3,
            "main;upper;[steered]": 1
        })

    def test_calls_keep_their_order_at_equal_times_and_when_the_clock_steps_back(self):
        twice = call("main", "f") + call("f", "g") + back("g", "f") + back("f", "main")
        rows = self.checked_calls(
            self.one_thread(start("main", 500) + twice + timestamp(490) + twice + pgd()))
        self.assertEqual(shape(rows), ["main unfinished"] + ["main;f", "main;f;g"] * 2)
        self.assertEqual([(row["start_ns"], row["end_ns"]) for row in rows],
                         [(500, 522), (503, 511), (506, 509), (513, 521), (516, 519)])

    def test_time_is_spread_by_instructions_and_a_wait_goes_to_its_caller(self):
        # From main's first jump to g's, 8 instructions take 800 ns. The last 3 come after the last timing
        # packet, and get the average of the 10 before them.
        recording = self.one_thread(
            start("main") + timestamp(200) + call("main", "f") + back("f", "main") + call("main", "g")
            + timestamp(1000) + tip("g_syscall") + pgd() + timestamp(6000) + pge("g_woken")
            + back("g", "main") + pgd())
        self.assertEqual([(row["name"], row["start_ns"], row["end_ns"])
                          for row in self.checked_calls(recording)], [("main", 100, 6270), ("f", 300, 600),
                                                                      ("g", 800, 6180)])
        self.assertEqual(analysis.folded("--weight=time", recording), {
            "main": 490,
            "main;f": 300,
            "main;g": 5380
        })
        self.assertEqual(analysis.column(analysis.profile("--weight=time", "--flat", recording), "self"), {
            "main": 490,
            "f": 300,
            "g": 5380
        })

    def test_totals_by_time_are_those_of_the_call_paths(self):
        before_the_first_time = (psb() + pge("main") + call("main", "f") + tip("f_syscall") + pgd()
                                 + start("f_woken", 10**6) + timestamp(10**6 + 100))
        in_an_unknown_caller = (start("g") + timestamp(200) + tip("g_return") + pgd() + timestamp(5000)
                                + pge("f_back") + timestamp(5100))
        for trace in before_the_first_time, in_an_unknown_caller:
            recording = self.one_thread(trace + back("f", "main") + pgd())
            paths = analysis.folded("--weight=time", recording)
            for row in analysis.profile("--weight=time", recording):
                within = [time for names, time in paths.items() if row["name"] in names.split(";")]
                self.assertEqual(row["total"], sum(within))
        self.assertGreaterEqual(paths["main;f"], 4800, "the wait is that of the caller that was revealed")

    def test_a_trace_without_time(self):
        recording = self.one_thread(psb() + pge("main") + (call("main", "f") + back("f", "main")) * 2 + pgd(),
                                    timed=False)
        self.assertEqual([(row["name"], row["start_ns"], row["end_ns"])
                          for row in self.checked_calls(recording)], [("main", None, None), ("f", None, None),
                                                                      ("f", None, None)])
        self.assertIn("no time", harness.retread("calls", recording).stdout)
        self.assertIn("compared by instructions", harness.retread("calls", "--slowest=f", recording).stdout)
        for view in ("profile", "--weight=time"), ("calls", "--min-duration=1us"):
            self.assertIn("no timing packets", harness.retread(*view, recording, status=1).stderr)

    def test_any_sequence_of_transfers_gives_stacks_that_nest(self):
        for seed in range(6):
            generator = random.Random(seed)
            trace, function, time = start("main"), "main", 100
            for _ in range(1500):
                way, place = steered.any_transfer(generator, function, overflows=seed % 2, execs=seed > 3)
                time += generator.choice((0, 0, 7))
                trace += timestamp(time) + way
                function = steered.function_of(place)
            with self.subTest(seed=seed):
                recording = self.one_thread(trace + pgd())
                self.assertGreater(len(self.checked_calls(recording)), 500)
                for weight in "--weight=instructions", "--weight=time":
                    totals = analysis.column(analysis.profile(weight, recording), "total")
                    stacks = analysis.folded(weight, recording)
                    for name in FUNCTIONS:
                        self.assertEqual(
                            totals[name],
                            sum(weight for stack, weight in stacks.items() if name in stack.split(";")))
                harness.retread("calls", "--slowest=f", recording)


if __name__ == "__main__":
    harness.main()
