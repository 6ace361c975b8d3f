"""gdb on a recording against gdb on the running program."""
import json

import harness
import replaying
from replaying import PROGRAMS

SETUP = f"source {PROGRAMS}/walk.py", "set suppress-cli-notifications on"


def script(parts, rewind, go):
    """Each part has a function to start at, a command, and the function at which to stop repeating it."""
    commands = [*SETUP, "skip -gfile /usr/*"]
    for start, step, end in parts:
        commands += *rewind, f"break *{start}", go, "delete", f"python walk('{step}', '{end}')"
    return commands


def walks(outputs):
    return [json.loads(output.split("\nSTOPS ")[1]) for output in outputs if "\nSTOPS " in output]


def stacks(walk):
    return [(stop["places"], stop["names"]) for stop in walk]


class Live(harness.TestCase):
    def compare(self, *flags, compiler="gcc"):
        folder = replaying.crash(*flags, "-Wl,-z,now", compiler=compiler)
        data = replaying.record(folder, "./crash")
        # The C library chooses code by alignment and the processor, so instructions are compared outside it.
        parts = [("middle", "stepi", "with_array"), ("tail_caller", "stepi", "linked"),
                 ("middle", "next", "main"), ("middle", "step", "half")]
        backward = ("with_array", "reverse-stepi", "main")

        expected = walks(replaying.live(folder, *script(parts, [], "run")))
        *replayed, reverse = walks(replaying.replay(data, *script([*parts, backward], ["continue"],
                                                                  "reverse-continue")))

        self.assertEqual(len(replayed), len(parts))
        self.assertGreater(len(expected[0]), 50)
        for part, ours, theirs in zip(parts, replayed, expected, strict=True):
            with self.subTest(part):
                self.assertEqual(stacks(ours), stacks(theirs))
                for our_stop, their_stop in zip(ours, theirs):
                    for our_frame, their_frame in zip(our_stop["variables"], their_stop["variables"]):
                        self.assertLessEqual(our_frame.items(), their_frame.items(), our_stop)
        self.assertEqual(stacks(reverse)[:-1], stacks(expected[0])[::-1])
        self.assertTrue(any(frame for stop in expected[0] for frame in stop["variables"]))

    def test_unoptimized(self):
        self.compare("-O0")

    def test_optimized(self):
        self.compare("-O2")

    def test_not_position_independent_and_only_debug_frame(self):
        self.compare("-O2", "-no-pie", "-fno-pie", "-fno-asynchronous-unwind-tables")

    def test_clang(self):
        self.compare("-O0", compiler="clang")

    def test_the_stack_reaches_main_at_each_instruction_of_lazy_binding(self):
        data = replaying.record(replaying.crash("-O2", "-Wl,-z,lazy"), "./crash")
        line = replaying.line_of("crash.c", "seventh")
        walk, = walks(replaying.replay(data, *SETUP, f"break crash.c:{line}", "reverse-continue", "delete",
                                       "python walk('stepi', 'compare')"))
        self.assertTrue(any("@plt" in stop["places"][0] for stop in walk))
        self.assertGreater(len(walk), 300)
        self.assertEqual({tuple(stop["names"][-2:]) for stop in walk}, {("middle", "main")})


if __name__ == "__main__":
    harness.main()
