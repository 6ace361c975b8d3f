"""A span of time is a cut of the whole run, and the last calls are the end of the whole list."""
import json
import random
from collections import Counter

import analysis
import harness
import steered
from analysis import path
from perfdata import pgd, timestamp
from steered import OVERFLOW, PID, back, call, fup, pge, start, tip

SHAPES = (
    dict(transfers=6000),
    dict(transfers=6000, detours=0.03, gaps=True),
    dict(transfers=1500, threads=4, detours=0.01),
    dict(transfers=1500, threads=4, per_cpu=True, detours=0.01, gaps=True),
    dict(transfers=4000, threads=3, psbs=0.0005),
)


def window(first, last):
    return f"--time={first}ns,{last}ns"


def instructions(*arguments):
    return json.loads(harness.retread("stats", "--json", *arguments).stdout)["instructions"]


class Constructed(analysis.TestCase):
    def save(self, data):
        data.write(self.folder / "perf.data")
        return self.folder / "perf.data"

    def shapes(self):
        for seed, shape in enumerate(SHAPES):
            with self.subTest(**shape):
                yield random.Random(seed), self.save(steered.random_recording(seed, **shape))

    def one_thread(self, trace, exit_time=None):
        data = steered.recording()
        data.trace(trace, tid=PID)
        if exit_time:
            data.exit(PID, time=exit_time)
        return self.save(data)


class Windows(Constructed):
    def test_an_edge_inside_a_deep_recursion_whose_callers_are_not_known(self):
        depth = 17000
        recording = self.one_thread(
            start("g") + call("g", "f") + call("f", "f") * depth + timestamp(100000) + back("f", "f") * depth
            + back("f", "g") + timestamp(200000) + back("g", "main") + pgd())
        parts = [analysis.profile(span, recording) for span in (window(0, 99989), window(99990, 10**6))]
        for key in "self", "total", "calls":
            self.assertEqual(sum((analysis.column(part, key) for part in parts), Counter()),
                             +analysis.column(analysis.profile(recording), key))

    def test_adjoining_windows_add_up_to_the_whole(self):
        for generator, recording in self.shapes():
            rows = analysis.calls(recording)
            end = max(row["end_ns"] for row in rows)
            # Some cuts fall exactly where a call begins or ends.
            cuts = {generator.randrange(1000, end) for _ in range(3)}
            cuts |= {generator.choice(rows)[key] for key in ("start_ns", "end_ns")}
            cuts = sorted(cuts | {min(cuts) + 1})
            windows = [window(first, after - 1) for first, after in zip([0, *cuts], [*cuts, 2 * end])]
            for view in ("--weight=instructions", ), ("--weight=time", ), ("--weight=time", "--by=line"):
                parts = sum((analysis.folded(*view, span, recording) for span in windows), Counter())
                self.assertEqual(parts, +analysis.folded(*view, recording))
            parts = [analysis.profile(span, recording) for span in windows]
            for key in "self", "total", "calls":
                self.assertEqual(sum((analysis.column(part, key) for part in parts), Counter()),
                                 +analysis.column(analysis.profile(recording), key))
            self.assertEqual([instructions(span, recording) for span in windows],
                             [sum(row["self"] for row in part) for part in parts])
            self.assertEqual(
                "".join(
                    harness.retread("insns", "--format=addr", "--tid", PID, span, recording).stdout
                    for span in windows),
                harness.retread("insns", "--format=addr", "--tid", PID, recording).stdout)

    def test_a_window_shows_the_calls_of_the_whole_run_clipped_at_its_edges(self):
        for generator, recording in self.shapes():
            rows = analysis.calls(recording)
            first = generator.choice(rows)["start_ns"] + 1
            after = first + 5000

            def clipped(calls):
                spans = ((row, max(row["start_ns"], first), min(row["end_ns"], after)) for row in calls)
                return sorted((row["tid"], path(row), start, end) for row, start, end in spans if start < end)

            seen = analysis.calls(window(first, after - 1), recording)
            self.assert_nested(seen)
            self.assertEqual(clipped(seen), clipped(rows))
            self.assertTrue(all(first <= row["start_ns"] and row["end_ns"] <= after for row in seen))
            self.assertEqual(sum(row.get("began_earlier", False) for row in seen),
                             sum(row["start_ns"] < first < row["end_ns"] for row in rows))

    def test_a_window_inside_a_wait_shows_the_waiting_thread(self):
        recording = self.one_thread(
            start("main") + call("main", "f") + timestamp(200) + tip("f_syscall") + pgd() + timestamp(9000)
            + pge("f_woken") + back("f", "main") + pgd())
        rows = analysis.calls(window(3000, 3999), recording)
        self.assertEqual([(path(row), row["start_ns"], row["end_ns"], row["began_earlier"], row["ends_later"])
                          for row in rows], [("main", 3000, 4000, True, True),
                                             ("main;f", 3000, 4000, True, True)])
        self.assertEqual(+analysis.folded("--weight=time", window(3000, 3999), recording), {"main;f": 1000})
        self.assertIn("--time keeps nothing", harness.retread("stats", window(3000, 3999), recording).stderr)
        self.assertIn("--time keeps nothing",
                      harness.retread("calls", window(20000, 30000), recording).stderr)


class Time(Constructed):
    def test_a_thread_that_is_blocked_at_the_end_has_waited_until_it_died(self):
        recording = self.one_thread(
            start("main") + call("main", "f") + timestamp(200) + tip("f_syscall") + pgd(), exit_time=10**6)
        self.assertEqual([row["end_ns"] for row in analysis.calls(recording)], [10**6, 10**6])

    def test_the_time_in_a_gap_has_a_row(self):
        recording = self.one_thread(
            start("main") + timestamp(200) + tip("main_hub") + OVERFLOW + timestamp(5200) + fup("g_hub")
            + timestamp(5300) + tip("g_hub") + fup("g_hub") + pgd())
        for view in (), ("--flat", ), ("--by=module", ), ("--by=line", ):
            weights = analysis.column(analysis.profile("--weight=time", *view, recording), "self")
            self.assertEqual((weights["[gap: overflow]"], weights.total()), (5000, 5200))
        self.assertEqual(set(analysis.column(analysis.profile(recording), "self")), {"main", "g"})


class Ends(Constructed):
    def test_the_last_calls_and_instructions_end_the_whole_lists(self):
        for _, recording in self.shapes():
            for options in (), ("--function=g", ), ("--min-duration=300ns", ), ("--depth=3", ):
                whole = harness.retread("calls", "--format=json", *options, recording).stdout.splitlines()
                starts = sorted(json.loads(line)["start_ns"] for line in whole)
                for count in 1, 700:
                    last = harness.retread("calls", "--format=json", *options, "--last", count, recording,
                                           env={"TMPDIR": "/nonexistent"}).stdout.splitlines()
                    self.assertEqual(sorted(json.loads(line)["start_ns"] for line in last), starts[-count:])
                    self.assertLessEqual(Counter(last), Counter(whole))
            whole = harness.retread("insns", "--format=addr", recording).stdout.splitlines()
            for count in 1, 5001, 10**6:
                self.assertEqual(
                    harness.retread("insns", "--format=addr", "--last", count, recording).stdout.splitlines(),
                    whole[-count:])

    def test_only_a_long_list_needs_a_temporary_file(self):
        count = 400_000
        recording = self.one_thread(start("main") + (call("main", "f") + back("f", "main")) * count + pgd())
        nowhere = {"TMPDIR": "/nonexistent"}
        self.assertIn("TMPDIR", harness.retread("calls", recording, env=nowhere, status=1).stderr)
        self.assertEqual(
            harness.retread("calls", "--last=50", recording, env=nowhere).stdout.count(" f\n"), 50)
        listing = harness.retread("calls", recording).stdout
        self.assertEqual(listing.count(" f\n"), count)
        self.assertIn(f" {instructions(recording)}  main  [unfinished]\n", listing)

    def test_the_last_calls_still_report_every_gap(self):
        recording = self.save(steered.random_recording(1, **SHAPES[1]))
        whole = harness.retread("calls", "--strict", recording, status=3).stderr
        self.assertEqual(harness.retread("calls", "--strict", "--last=1", recording, status=3).stderr, whole)


if __name__ == "__main__":
    harness.main()
