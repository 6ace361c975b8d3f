"""No stack shows a caller that did not make the call, however a program changes stacks."""
import functools
import itertools
import re
from collections import Counter

import analysis
import harness
from analysis import build, path, record
from disassembly import CallGraph

call_graph = functools.cache(CallGraph)
MUSL = "musl-gcc", None


def fibers():
    return build("fibers.cc", "-std=c++20", "-O2", "-static", "-lboost_fiber", "-lboost_context")


def goroutines(*flags):
    return build("goroutines.go", *flags)


@functools.cache
def without_stack_notes(recording):
    """What a processor would have traced: the packets of the recorder's stack notes become padding."""
    note = re.compile(rb"(\x02\xc3\x88.{7}[\x01\x02]){0,6}\x02\xc3\x88.{7}\x08", re.DOTALL)
    data, count = note.subn(lambda found: bytes(len(found[0])), recording.read_bytes())
    assert count
    stripped = analysis.fresh_path("perf.data")
    stripped.write_bytes(data)
    return stripped


class Checked(analysis.TestCase):
    noted = True

    def recording(self, *arguments, **options):
        recording = record(*arguments, **options)
        return recording if self.noted else without_stack_notes(recording)

    def calls(self, program, *arguments, options=(), at_least=50):
        """The calls, once no caller and callee among them is one that the disassembly rules out."""
        rows = analysis.calls(self.recording(program, *arguments, options=options))
        self.assert_nested(rows)
        checked, ruled_out = call_graph(program).check(rows)
        self.assertEqual(ruled_out, [])
        self.assertGreater(checked, at_least)
        return rows

    def marks(self, rows, **true_stacks):
        """
        Each mark's stack is the true one or an inner part of it, and then its outermost frame says that it is
        not whole. Gives how many marks there are, and how many of them show their kind's own function.
        """
        own = {name for stack in true_stacks.values() for name in stack.split(";")}
        count = whole = 0
        for row in rows:
            kind = re.fullmatch(r"(main\.)?mark_?(red|blue)", row["name"], re.IGNORECASE)
            if not kind:
                continue
            truth = true_stacks[kind[2].lower()].split(";")
            shown = [name for name in path(row["caller"]).split(";") if name in own]
            self.assertEqual(shown, truth[-len(shown):], path(row))
            while row["caller"]:
                row = row["caller"]
            self.assertTrue(shown == truth or row.get("inferred"), row["name"])
            count += 1
            whole += shown == truth
        return count, whole


class Fibers(Checked):
    STACKS = {"red": "red;serve;request", "blue": "blue;serve;request"}

    def test_fibers_never_get_the_callers_of_others(self):
        for scenario in "ucontext", "jumps", "pushing", "storing", "copying", "boost_context", "boost_fiber":
            with self.subTest(scenario):
                rows = self.calls(fibers(), scenario)
                count, whole = self.marks(rows, **self.STACKS)
                self.assertEqual(count, 60)
                self.assertGreaterEqual(whole, 60 if self.noted else 12,
                                        "at least each fiber's first and last turn")
                if self.noted:
                    self.assertEqual([row for row in rows if row["name"] == "request" and "inferred" in row],
                                     [])
                self.assertEqual(
                    [path(row) for row in rows if row["name"] in self.STACKS and "main" in path(row)], [])
                self.assertRegex(path(next(row for row in rows if row["name"] == "here()")),
                                 r"(^|;)main;here\(\)$")
                self.assertEqual(sum(row["name"] == "request" and "resumed" not in row for row in rows), 30)
                self.assertEqual(sum(row["name"] == "request" and "suspended" not in row for row in rows), 30)

    def test_a_snapshot_claims_no_callers_for_fibers_that_are_older(self):
        """Each timing makes the snapshot begin at another place."""
        for scenario, timing in itertools.product(("pushing", "jumps"), ("normal", "fine")):
            with self.subTest(scenario, timing=timing):
                options = "--snapshot", "4K", "--timing", timing
                rows = self.calls(fibers(), scenario, options=options, at_least=5)
                self.assertGreater(self.marks(rows, **self.STACKS)[0], 0)


class FibersWithoutNotes(Fibers):
    noted = False


class Coroutines(Checked):

    def test_coroutines_that_hand_over_by_tail_calls_do_not_pile_up(self):
        rows = self.calls(fibers(), "coroutines")
        stacks = Counter(path(row) for row in rows if row["name"] == "mark_red")
        self.assertEqual(list(stacks.values()), [100])
        self.assertRegex(next(iter(stacks)), r"main;coroutines\(\);outer_task[^;]*;inner_task[^;]*;mark_red$")


class Goroutines(Checked):

    def check(self, scenario, pairs, rounds, threads, marks_in_request):
        rows = self.calls(goroutines(), scenario, pairs, rounds, threads)
        count, whole = self.marks(rows, red="main.red;main.serve;main.request",
                                  blue="main.blue;main.serve;main.request")
        self.assertEqual(count, 2 * pairs * rounds * marks_in_request)
        self.assertGreaterEqual(whole, count if self.noted else 2 * pairs)
        for row in rows:
            if row["name"] == "runtime.schedule":
                self.assertNotIn("main.", path(row), "the scheduler does not run within a goroutine")
        requests = [row for row in rows if row["name"] == "main.request"]
        self.assertEqual(sum("resumed" not in row and "inferred" not in row for row in requests),
                         2 * pairs * rounds)
        return rows

    def test_blocking_on_several_threads(self):
        self.check("block", 4, 10, 4, 2)

    def test_goroutines_that_go_on_at_once_on_another_thread(self):
        self.check("yield", 2, 1000, 2, 1)

    def test_stack_growth_is_part_of_the_call_that_needs_it(self):
        rows = self.check("grow", 2, 2, 2, 2)
        self.assertTrue(
            any(re.search(r"main\.grow;runtime\.morestack.*copystack$", path(row)) for row in rows))
        self.assertLessEqual(max(path(row).count("main.grow") for row in rows), 21)

    def test_recovery_from_a_panic(self):
        self.check("recover", 2, 3, 2, 1)

    def test_garbage_collection_and_timers(self):
        self.check("collect", 1, 3, 3, 1)

    def test_preemption_by_a_signal(self):
        rows = self.check("preempt", 1, 1, 1, 1)
        self.assertTrue(any(re.search(r"main\.spin;runtime\.asyncPreempt", path(row)) for row in rows))

    def test_thousands_of_goroutines(self):
        stacks = analysis.folded(self.recording(goroutines(), "block", 1000, 1, 2))
        for kind, other in ("Red", "blue"), ("Blue", "red"):
            marked = [stack for stack in stacks if stack.endswith(f"main.mark{kind}")]
            self.assertTrue(marked)
            self.assertEqual([stack for stack in marked if f"main.{other}" in stack], [])

    def test_one_thread_shows_no_callers_that_others_may_have_changed(self):
        recording = self.recording(goroutines(), "block", 4, 10, 4)
        for tid in {row["tid"] for row in analysis.calls("--function=main.request", "--depth=1", recording)}:
            self.marks(analysis.calls("--tid", tid, recording), red="main.red;main.serve;main.request",
                       blue="main.blue;main.serve;main.request")


class GoroutinesWithoutNotes(Goroutines):
    noted = False


class Languages(Checked):

    def test_sigsetjmp_in_musl_and_glibc(self):
        expected = {"main;outer;inner": 10, "main;outer": 30, "main": 1, "main;nest;nest": 1}
        for libc, *flags in (MUSL, "-O0"), (MUSL, "-O2"), (MUSL, "-O2", "-static"), (("gcc", None), "-O2"):
            with self.subTest(libc=libc, flags=flags):
                program = build("signal_masks.c", *flags, compilers=libc)
                rows = self.calls(program, at_least=10) if "-static" in flags else self.checked_calls(
                    record(program))
                self.assertEqual(
                    Counter(
                        re.sub(r".*\bmain\b", "main", path(row["caller"])) for row in rows
                        if row["name"] == "here"), expected)

    def test_sigsetjmp_in_a_stripped_program(self):
        program = build("signal_masks.c", "-O2", "-static", "-s", compilers=MUSL)
        self.assertLess(max(row["depth"] for row in analysis.calls(record(program))), 16)

    def test_c(self):
        program = build("detours.c", "-D_GNU_SOURCE=", "-O2", "-static")
        self.calls(program, "busy_recursion", "contexts", "builtin_jumps", "nested_signals", "parse",
                   "scheduled", "jumping_coroutines", "direct_jumps", "fibers", "arrays", "thread_exit",
                   "callbacks", "cold_cases")
        self.calls(build("stacks.c", "-O2", "-static"), "tails")

    def test_cxx(self):
        program = build("exceptions.cc", "-O2", "-static")
        self.calls(program, 5)
        self.calls(program, 20, options=("--snapshot", "16K"), at_least=20)

    def test_rust(self):
        self.calls(build("panics.rs", "-O", "-Ctarget-feature=+crt-static"))

    def test_the_checker_finds_a_false_caller(self):
        caller = {"name": "here", "caller": None}
        rows = [caller, {"name": "main", "caller": caller}]
        self.assertEqual(call_graph(build("stacks.c", "-O2", "-static")).check(rows), (1, [("here", "main")]))


if __name__ == "__main__":
    harness.main()
