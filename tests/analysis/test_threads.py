"""The views of call stacks are the same for any number of jobs, and with the stepper and the rules alone."""
import json

import analysis
import harness
import steered

VIEWS = (
    ("timeline", ),
    ("calls", "--format=json"),
    ("calls", "--last=300"),
    ("profile", "--weight=time"),
    ("profile", "--format=folded", "--by=line"),
    ("profile", "--format=callgrind"),
    ("profile", "--format=callgrind", "--weight=time"),
)


def events_by_thread(recording, *options):
    """How a timeline interleaves its threads depends on the engine's batches. Viewers sort by time."""
    timeline = json.loads(harness.retread("timeline", "--format=json", *options, recording).stdout)
    return sorted(timeline["traceEvents"], key=lambda event: event.get("tid", 0))


class Pipeline(harness.TestCase):
    def check(self, recording, views=VIEWS):
        for view in views:
            with self.subTest(view):
                def output(*options):
                    return harness.retread(*view, *options, recording, text=False).stdout

                one, three = output("--jobs=1"), output("--jobs=3")
                self.assertIn(b"main", one)
                self.assertTrue(one == three, "the jobs change the output")
                if view == ("timeline", ):
                    one = events_by_thread(recording)
                    stepper = events_by_thread(recording, "--jobs=1", "--engine=stepper")
                else:
                    stepper = output("--jobs=1", "--engine=stepper")
                self.assertTrue(one == stepper, "the stepper gives another output")

    def test_a_program_with_two_threads(self):
        self.check(analysis.record(analysis.build("churn.c", "-O0", "-static")),
                   [("timeline", ), ("profile", "--weight=time")])

    def test_a_function_that_runs_on_into_the_next(self):
        """Its last block lies in both, and the line of its call must not depend on where a batch begins."""
        self.check(analysis.record(analysis.build("runs_on.S", "-nostdlib", "-static", "-Wl,-e,main")),
                   [("profile", "--format=callgrind")])

    def test_threads_that_go_anywhere(self):
        for seed, per_cpu in (1, False), (2, True):
            steered.random_recording(seed, 5000, threads=3, per_cpu=per_cpu, detours=0.02,
                                     gaps=True).write(self.folder / "perf.data")
            self.check(self.folder / "perf.data")

    def test_callers_that_are_revealed_long_after_the_start(self):
        """The stack lasts so long that a profile assumes it has no more callers, and must start over."""
        data = steered.recording()
        there = steered.labels()["h_back"]
        rounds = (steered.call("h", "f") + steered.back("f", "h")) * 40
        data.trace(
            b"".join(steered.psb(100 + 50 * i, at=there) + rounds for i in range(700))
            + steered.back("h", "g") + steered.back("g", "main") + steered.pgd(), tid=steered.PID)
        data.write(self.folder / "perf.data")
        self.check(self.folder / "perf.data")
        self.assertEqual(set(analysis.folded(self.folder / "perf.data")),
                         {"main", "main;g", "main;g;h", "main;g;h;f"})


if __name__ == "__main__":
    harness.main()
