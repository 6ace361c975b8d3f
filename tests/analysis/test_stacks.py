"""Call stacks of real programs, recorded under the emulator."""
import re
from collections import Counter

import analysis
import harness
from analysis import build, path, record

LEVELS = "-O0", "-O2"


def from_main(stack):
    return re.sub(r".*;main\b", "main", stack)


def places(rows):
    """The stack at each call of here(), without what lies above main."""
    return [from_main(path(row["caller"])) for row in rows if row["name"] in ("here", "here()")]


class Stacks(analysis.TestCase):
    def scenario(self, choice, *flags):
        return self.checked_calls(record(build("stacks.c", *flags), choice))

    def each_level(self, check, choice):
        for level in LEVELS:
            with self.subTest(level):
                check(self.scenario(choice, level), level)

    def test_longjmp_closes_the_skipped_frames_in_every_round(self):
        def check(rows, level):
            self.assertEqual(places(rows), ["main;jumps"] * 1000 + ["main"])
            unwound = Counter(row["name"] for row in rows if row.get("unwound"))
            self.assertEqual([unwound[name] for name in ("first", "second", "third", "jumps")],
                             [1000] * 3 + [0])

        self.each_level(check, "jumps")

    def test_longjmp_finds_the_level_of_a_recursion_that_called_setjmp(self):
        self.each_level(lambda rows, level: self.assertEqual(places(rows), ["main;descend;descend", "main"]),
                        "descend")

    def test_exceptions_land_in_the_frame_that_catches(self):
        for level, rounds in ("-O0", 20), ("-O2", 1000):
            with self.subTest(level):
                recording = record(build("exceptions.cc", level), rounds)
                stacks = analysis.folded(recording)
                here = analysis.column(analysis.profile(recording), "self")["here()"] // (2 * rounds + 2)
                self.assertEqual(
                    {
                        from_main(stack): weight // here
                        for stack, weight in stacks.items() if stack.endswith(";here()")
                    }, {
                        "main;throws(long);first();Guard::~Guard();here()": rounds,
                        "main;throws(long);here()": rounds,
                        "main;descend(int);descend(int);here()": 1,
                        "main;here()": 1
                    })

    def test_tail_calls_stubs_and_cold_parts(self):
        self.assertIn("split.cold", harness.run("nm", build("stacks.c", "-O2")).stdout)

        def check(rows, level):
            usual = ["main;tails;forwarder;callee", "main;tails;split", "main;tails"]
            self.assertEqual(places(rows),
                             usual + usual[:1] + ["main;tails;split;rare"] + usual[1:] + usual + ["main"])
            self.assertEqual([
                row["name"]
                for row in rows if re.search(r"plt$|\.cold", row["name"]) and "through" not in row["name"]
            ], [])
            self.assertEqual({row.get("tail", False)
                              for row in rows if row["name"] == "callee"}, {level == "-O2"})
            # The first call of each goes through the resolver of lazy binding.
            for caller, callee in ("through_plt", "strtol"), ("tail_through_plt", "strtoul"):
                callees = [row["name"] for row in rows if row["caller"] and row["caller"]["name"] == caller]
                self.assertEqual(len(callees), 4)
                self.assertRegex(callees[0], "resolve|ld-linux")
                self.assertEqual(set(callees[1:]), {callees[1]})
                self.assertIn(callee[:5], callees[1])
            parity = [row for row in rows if row["name"] in ("is_even", "is_odd")]
            self.assertEqual(len(parity), 3 * 1001)
            self.assertEqual(len({row["depth"] for row in parity}), 3 if level == "-O2" else 1001)

        self.each_level(check, "tails")

    def test_a_retpoline_is_one_call_to_its_target(self):
        for level, kind in ("-O0", "thunk"), ("-O2", "thunk"), ("-O2", "thunk-inline"):
            with self.subTest(level=level, kind=kind):
                rows = self.scenario("pointers", level, "-fcf-protection=none", f"-mindirect-branch={kind}",
                                     f"-mfunction-return={kind}")
                self.assertEqual(places(rows),
                                 ["main;pointers;callee", "main;pointers;choose;callee", "main;pointers"] * 3
                                 + ["main"])
                self.assertEqual([row for row in rows if "thunk" in row["name"] or row.get("unwound")], [])
                self.assertEqual(
                    [row["name"] for row in rows if row["caller"] and row["caller"]["name"] == "here"], [])

    def test_a_signal_handler_nests_under_what_it_interrupts(self):
        def check(rows, level):
            stacks = [re.sub(r";\w*kill;", ";kill;", stack) for stack in places(rows)]
            self.assertEqual(stacks[:2], ["main;signals;kill;on_signal", "main;signals"])
            # On a busy machine a timer can expire before spin() begins.
            for interrupted, after in zip(stacks[2:8:2], stacks[3:8:2]):
                self.assertRegex(interrupted, r"^main;signals(;spin|;\w*setitimer\w*)?;on_signal$")
                self.assertEqual(after, "main;signals")
            self.assertRegex(stacks[8], r"^main;signals(;fault)?;on_signal$")
            self.assertEqual(stacks[9:], ["main;signals", "main"])
            handlers = [row for row in rows if row.get("handler")]
            self.assertEqual([(row["name"], "unwound" in row) for row in handlers],
                             [("on_signal", False)] * 4 + [("on_signal", True)])
            self.assertEqual(sum(row["name"] == "spin" for row in rows), 3)

        self.each_level(check, "signals")

    def test_coroutines_keep_their_own_stacks(self):
        def check(rows, level):
            self.assertEqual(places(rows), ["ping", "pong"] * 1000 + ["main;coroutines", "main"])
            for name in "main", "ping", "pong":
                self.assertEqual(sum(row["name"] == name and "resumed" not in row for row in rows), 1)
            self.assertNotIn("yield;yield", "\n".join(map(path, rows)))

        self.each_level(check, "coroutines")

    def test_fork_and_exec(self):
        def check(rows, level):
            parent = [row for row in rows if row["pid"] == rows[0]["pid"]]
            child = [row for row in rows if row["pid"] != rows[0]["pid"]]
            self.assertEqual(places(parent), ["main;processes", "main"])
            self.assertEqual(places(child), ["processes", "main"])
            self.assertEqual((child[0]["name"], child[0]["inferred"], child[0]["unwound"]),
                             ("processes", True, True))
            self.assertEqual(*({path(row)
                                for row in part if row["name"] == "main"} for part in (parent, child)))

        self.each_level(check, "processes")

    def test_a_snapshot_gets_its_callers_as_outer_frames(self):
        for level in LEVELS:
            with self.subTest(level):
                recording = record(build("stacks.c", level), "outer", options=("--snapshot", "8K"))
                rows = self.checked_calls(recording)
                self.assertEqual(places(rows), ["main;outer;middle;churn", "main;outer", "main"])
                named = {row["name"]: row for row in rows}
                for name in "main", "outer", "middle", "churn":
                    self.assertTrue(named[name]["inferred"])
                    self.assertEqual(named[name]["start_ns"], rows[0]["start_ns"])
                self.assertNotIn("inferred", named["here"])
                self.assertEqual(from_main(analysis.folded(recording).most_common(1)[0][0]),
                                 "main;outer;middle;churn")
                self.assertEqual(
                    analysis.column(analysis.profile(recording), "total")["main"],
                    named["main"]["instructions"])

    def test_an_exception_leaves_the_frames_of_a_snapshot(self):
        rows = self.checked_calls(record(build("exceptions.cc", "-O2"), 20, options=("--snapshot", "16K")))
        self.assertEqual(places(rows)[-3:], ["main;throws(long)", "main;descend(int);descend(int)", "main"])
        self.assertEqual(sum(row["name"] == "main" for row in rows), 1)

    def test_stripped_programs_have_the_same_stacks(self):
        for source, arguments in ("stacks.c", ("jumps", "descend", "tails", "signals")), ("exceptions.cc",
                                                                                          (3, )):
            program = build(source, "-O2", "-static")
            stripped = analysis.fresh_path(program.name)
            harness.run("strip", "-o", stripped, program)
            symbols = (line.split(" ", 2) for line in harness.run("nm", "-C", program).stdout.splitlines())
            names = {
                f"{program.name}+{int(address, 16):#x}": re.sub(r"( \[clone )?\.cold\]?$", "", name)
                for address, kind, name in (symbol for symbol in symbols if symbol[0])
            }
            for argument in arguments:
                with self.subTest(source=source, argument=argument):
                    rows = self.checked_calls(record(stripped, argument))
                    self.assertNotIn("main", {row["name"] for row in rows})
                    for row in rows:
                        row["name"] = names.get(row["name"], row["name"])
                    expected = places(analysis.calls(record(program, argument)))
                    # Where a signal arrives differs from run to run.
                    self.assertEqual(*([re.sub(r"signals;.*on_signal", "", stack) for stack in stacks]
                                       for stacks in (places(rows), expected)))

    def test_a_hundred_threads(self):
        recording = record(build("stacks.c", "-O2"), "threads")
        workers = [row for row in self.checked_calls(recording) if row["name"] == "worker"]
        self.assertEqual(len({row["tid"] for row in workers}), 100)
        self.assertEqual(len({path(row) for row in workers}), 1)
        self.assertNotIn("main", path(workers[0]))
        self.assertEqual(harness.retread("calls", recording).stdout.count("\nthread "), 101)
        self.assertEqual(len(analysis.calls("--last=7", recording)), 7)
        self.assertIn("100 whole calls", harness.retread("calls", "--slowest=worker", recording).stdout)

    def test_deep_recursion_works_in_every_view(self):
        recording = record(build("stacks.c", "-O2"), "recurse", 100_000)
        rows = analysis.calls("--function=recurse", recording)
        self.assertEqual([row["depth"] - rows[0]["depth"] for row in rows], list(range(100_001)))
        row = next(row for row in analysis.profile(recording) if row["name"] == "recurse")
        self.assertEqual((row["calls"], row["total"]), (100_000, rows[0]["instructions"]))

        stacks = analysis.folded(recording)
        self.assertEqual(max(stack.count(";") + 1 for stack in stacks), 1024)
        self.assertEqual(sum(weight for stack, weight in stacks.items() if stack.endswith(";recurse")),
                         row["self"])
        for view, most in (("calls", ), 20e6), (("calls", "--slowest=recurse"),
                                                1e4), (("calls", "--last=5"),
                                                       2e4), (("profile", "--format=pprof"),
                                                              1e6), (("profile", "--format=callgrind"), 1e6):
            with self.subTest(view):
                self.assertTrue(0 < len(harness.retread(*view, recording, text=False).stdout) < most)


if __name__ == "__main__":
    harness.main()
