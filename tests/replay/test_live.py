"""gdb on a recording against gdb on the running program."""
import json
import os

import harness
import replaying
from replaying import PROGRAMS

QUIET = "set suppress-cli-notifications on"


def stops(output):
    return json.loads(output.split("\nSTOPS ")[1])


def stacks(walk):
    return [(stop["places"], stop["names"]) for stop in walk]


class Live(harness.TestCase):
    def compare(self, *flags, compiler="gcc"):
        folder = replaying.crash(*flags, "-Wl,-z,now", compiler=compiler)
        data = replaying.record(folder, "./crash")
        # The C library chooses code by alignment and the processor, so instructions are compared outside it.
        parts = [("*middle", "stepi", "with_array"), ("*tail_caller", "stepi", "linked"), ("*middle", "next", "main"),
                 ("*middle", "step", "half")]
        setup = [f"source {PROGRAMS}/walk.py", QUIET, "skip -gfile /usr/*", "break *middle"]

        def script(restart):
            return [*setup, *(command for start, step, end in parts for command in
                              ("delete", f"break {start}", *restart, "delete", f"python walk('{step}', '{end}')"))]

        expected = [stops(output) for output in replaying.live(folder, *script(["run"])) if "STOPS" in output]
        backward = ["delete", "break *with_array", "reverse-continue", "delete", "python walk('reverse-stepi', 'main')"]
        *replayed, reverse = [stops(output) for output in replaying.replay(data, *script(["continue", "reverse-continue"]), *backward)
                              if "STOPS" in output]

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
        *_, output = replaying.replay(data, f"source {PROGRAMS}/walk.py", QUIET, f"break crash.c:{replaying.line_of('crash.c', 'seventh')}",
                                      "reverse-continue", "delete", "python walk('stepi', 'compare')",
                                      env={**os.environ, "LD_BIND_NOW": ""})
        walk = stops(output)
        self.assertTrue(any("@plt" in stop["places"][0] for stop in walk))
        self.assertGreater(len(walk), 300)
        self.assertEqual({tuple(stop["names"][-2:]) for stop in walk}, {("middle", "main")})


if __name__ == "__main__":
    harness.main()
