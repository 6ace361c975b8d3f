"""What the sideband of a hardware recording says about trace that is missing, and about whose trace it is."""
import itertools

import harness
import loops
import perfdata
from loops import BASE, run
from perfdata import fup, pgd, pge, psb, timestamp, tnt, words

A, B, C = (7, 7), (7, 8), (7, 9)


def visit(tsc):
    """One round of the loop, without a PSB."""
    return timestamp(tsc) + pge(BASE) + tnt("n") + pgd()


class Case(loops.TestCase):
    def schedule(self, data, *turns):
        """Each turn is (thread, cpu, from, until)."""
        for thread, cpu, start, end in turns:
            data.switch(cpu, start, after=thread)
            if end:
                data.switch(cpu, end, before=thread)

    def stories(self, data, status=None):
        """For each thread: x for a run of the loop, and the cause of each gap."""
        data.write(self.path)
        rows, stories = self.rows(self.path), {}
        self.assertEqual(rows, self.rows("--engine", "stepper", self.path))
        for row in rows:
            if "cause" in row or row.get("address") == hex(BASE):
                stories.setdefault(row.get("tid"), []).append(row.get("cause", "x"))
        gaps = sum("cause" in row for row in rows)
        self.assertEqual(self.stats(self.path)["gaps"], gaps)
        self.notes = harness.retread("stats", "--strict", self.path, status=status or 3 * bool(gaps)).stderr
        return {tid: " ".join(story) for tid, story in stories.items()}


class Rings(Case):
    def test_a_turn_in_an_overwritten_part(self):
        for switches in "task", "wide":
            data = self.process(per_cpu=True, snapshot=True, switches=switches)
            self.schedule(data, (A, 1, 5, 100), (A, 0, 200, 300), (B, 0, 310, 320), (A, 0, 330, 340),
                          (C, 0, 400, 5000), (B, 0, 5010, 5100), (A, 0, 5200, None))
            data.trace(run(1, tsc=10), cpu=1, reference=9000)
            data.trace(b"\x06" + run(1, tsc=1000) + visit(5050) + visit(6000), cpu=0, reference=9000)
            self.assertEqual(self.stories(data), {7: "x lost x", 8: "x", 9: "x"})
            self.assertIn("overwritten", self.notes)
            harness.retread("stats", "--strict", "--tid", "8,9", self.path)

    def test_the_ring_starts_in_the_middle_of_its_turn(self):
        data = self.process(per_cpu=True, snapshot=True)
        self.schedule(data, (A, 1, 5, 100), (A, 0, 200, None))
        data.trace(run(1, tsc=10), cpu=1, reference=9000)
        data.trace(psb(1000, at=BASE) + tnt("n") + pgd(), cpu=0, reference=9000)
        self.assertEqual(self.stories(data), {7: "x lost x"})

    def test_rings_that_have_not_wrapped(self):
        data = self.process(per_cpu=True, snapshot=True)
        self.schedule(data, (A, 1, 5, 100), (A, 0, 200, 300), (A, 1, 400, None))
        data.trace(run(1, tsc=10) + visit(410), cpu=1, reference=9000)
        data.trace(run(1, tsc=210), cpu=0, reference=9000)
        self.assertEqual(self.stories(data), {7: "x x x"})

    def test_between_two_snapshots(self):
        data = self.process(per_cpu=True, snapshot=True)
        self.schedule(data, (A, 0, 5, 100), (B, 0, 110, 200), (C, 0, 210, 400), (A, 0, 500, 600),
                      (C, 0, 700, 2000), (A, 0, 2010, 2100), (B, 0, 2200, None))
        data.trace(run(1, tsc=10) + visit(120), cpu=0, reference=205)
        data.trace(b"\x06" + run(1, tsc=1000) + visit(2020) + visit(2210), cpu=0, offset=1 << 20,
                   reference=9000)
        self.assertEqual(self.stories(data), {7: "x lost x", 8: "x x", 9: "x"})


class Losses(Case):
    TURNS = (A, 0, 5, 100), (B, 0, 110, 200), (C, 0, 210, 2000), (A, 0, 2010, 2100), (B, 0, 2200, None)

    def test_each_thread_that_ran_during_a_loss(self):
        for switches in "task", "wide":
            data = self.process(per_cpu=True, switches=switches)
            self.schedule(data, *self.TURNS[:1], *[((99, 99), 0, 102, 105)] * (switches == "wide"),
                          *self.TURNS[1:])
            data.trace(run(1, tsc=10), cpu=0)
            data.trace(run(1, tsc=1000) + visit(2020) + visit(2210), cpu=0, offset=4096)
            self.assertEqual(self.stories(data), {7: "x lost x", 8: "lost x", 9: "lost x"})
            self.assertEqual(harness.retread("packets", self.path).stderr.count("was lost"), 1)

    def test_a_loss_at_the_end_of_a_stream(self):
        data = self.process(per_cpu=True)
        self.schedule(data, (A, 0, 5, 100), (B, 0, 110, 200), (B, 1, 300, 400), (A, 1, 500, None))
        data.trace(run(1, tsc=10), cpu=0)
        data.aux(0, len(run(1, tsc=10)), 7, time=50, cpu=0, truncated=True)
        data.trace(run(1, tsc=310) + visit(510), cpu=1)
        self.assertEqual(self.stories(data), {7: "x lost x", 8: "lost x"})

    def test_an_overflow_or_damage_that_spans_turns(self):
        for cause, middle in (("overflow", timestamp(1000) + b"\x02\xf3" + visit(1001)),
                              ("damage", b"\x02\xff" + run(1, tsc=1000))):
            data = self.process(per_cpu=True)
            self.schedule(data, *self.TURNS)
            data.trace(run(1, tsc=10) + middle + visit(2020) + visit(2210), cpu=0)
            self.assertEqual(self.stories(data), {7: f"x {cause} x", 8: f"{cause} x", 9: f"{cause} x"})

    def test_the_gap_of_a_damaged_turn_comes_after_earlier_trace_on_another_cpu(self):
        data = self.process(per_cpu=True)
        self.schedule(data, (A, 0, 5, 400), (B, 1, 100, 200), (B, 0, 500, 600), (B, 1, 700, 800),
                      (A, 0, 900, None))
        data.trace(run(1, tsc=10) + b"\x02\xff" + run(1, tsc=1000), cpu=0)
        data.trace(run(1, tsc=110) + visit(710), cpu=1)
        self.assertEqual(self.stories(data)[8], "x damage x")

    def test_lost_sideband_and_partial_trace(self):
        for kind, body, said in (2, words(200,
                                          12), "lost 24 records"), (perfdata.AUX, words(0, 8,
                                                                                        4), "in 2 pieces"):
            data = self.process()
            data.trace(run(1, tsc=10), tid=7)
            for time in 20, 30:
                data.sideband(kind, body, 7, 7, time, -1)
            self.assertEqual(self.stories(data, status=3), {7: "x"})
            self.assertIn(said, self.notes)


class JoinedSnapshots(Case):
    """The first snapshot ends with an interrupt at the loop's first instruction."""
    FIRST = psb(10) + pge(BASE) + tnt("t") + fup(BASE) + pgd()

    def test_on_one_cpu(self):
        for per_cpu, (address, story) in itertools.product((False, True),
                                                           ((BASE, "x x"), (BASE + 1, "x lost"))):
            data = self.process(per_cpu=per_cpu, snapshot=True)
            owner = dict(cpu=0) if per_cpu else dict(tid=7)
            self.schedule(data, *[(A, 0, 5, None)] * per_cpu)
            data.trace(self.FIRST, reference=100, **owner)
            data.trace(self.FIRST + timestamp(2000) + pge(address) + tnt("n") + pgd(), offset=0,
                       reference=3000, **owner)
            self.assertEqual(self.stories(data), {7: story})
        self.assertIn("to copy a snapshot", self.notes)

    def test_on_another_cpu(self):
        other = run(1, tsc=20)
        for address, story in (BASE, "x x"), (BASE + 1, "x lost"):
            data = self.process(per_cpu=True, snapshot=True)
            self.schedule(data, (A, 0, 5, 500), (B, 1, 15, 50), (A, 1, 600, None))
            data.trace(self.FIRST, cpu=0, reference=100)
            data.trace(other, cpu=1, reference=100)
            data.trace(other + timestamp(2000) + pge(address) + tnt("n") + pgd(), cpu=1, offset=0,
                       reference=3000)
            self.assertEqual(self.stories(data), {7: story, 8: "x"})

    def test_a_signal_handler_within_a_snapshot_is_no_gap(self):
        data = self.process(snapshot=True)
        first = self.FIRST + pge(BASE + 1) + tnt("t") + fup(BASE) + pgd()
        data.trace(first, tid=7, reference=100)
        data.trace(first + visit(2000), tid=7, offset=0, reference=3000)
        self.assertEqual(self.stories(data), {7: "x x"})


class Threads(Case):
    def test_trace_that_starts_just_before_the_switch_in_record(self):
        for leave in (lambda data: data.switch(0, 100, before=A)), (
                lambda data: data.exit(*A, time=100, cpu=0)):
            data = self.process(per_cpu=True)
            data.switch(0, 5, after=A)
            leave(data)
            data.switch(0, 1800, after=B)
            data.trace(run(1, tsc=10) + visit(1000), cpu=0)
            self.assertEqual(self.stories(data), {7: "x", 8: "x"})

    def test_no_thread_is_guessed_without_a_common_clock(self):
        for options, said in (dict(time_mult=0), "time_mult is 0"), (dict(timed=False), "no timestamps"):
            data = self.process(per_cpu=True, **options)
            self.schedule(data, (A, 0, 5, 100), (B, 0, 110, 200), (C, 1, 5, None))
            for cpu in 0, 1:
                data.trace(run(1, tsc=1 if "time_mult" in options else None), cpu=cpu)
            stories = self.stories(data, status=3)
            self.assertEqual((stories.pop(9), list(stories.values())), ("x", ["x"]))
            self.assertFalse({7, 8} & set(stories))
            self.assertIn(said, self.notes)

    def test_the_conversion_may_be_given(self):
        data = self.process(per_cpu=True, time_mult=0)
        self.schedule(data, (A, 0, 5, 100), (B, 0, 110, 200))
        data.trace(run(1, tsc=5) + visit(60), cpu=0)
        rows = self.instructions("--strict", "--time-mult", "2", data.write(self.path))
        self.assertEqual([row["tid"] for row in rows], [7] * 3 + [8] * 3)

    def test_a_program_at_whose_exec_the_kernel_stopped_tracing(self):
        data = self.process()
        data.trace(run(1, tsc=10), tid=7)
        data.fork(7, 8, time=20)
        data.comm(8, "passwd", time=30, exec=True)
        data.exit(8, time=31)
        data.exit(7, time=40)
        self.stories(data, status=3)
        self.assertEqual(self.notes.count("was not recorded"), 1)
        self.assertIn("passwd (process 8)", self.notes)

    def test_the_recorder_s_own_code_before_the_exec_is_not_shown(self):
        for name, story in ("retread-exec", "x"), ("sh", "x x x"):
            data = perfdata.PerfData(per_cpu=True)
            data.comm(7, name)
            data.mmap(7, BASE, 4096, self.code)
            data.switch(0, 5, after=A)
            data.comm(7, "loop", time=100, exec=True)
            data.mmap(7, BASE, 4096, self.code, time=110)
            data.trace(run(2, tsc=10) + visit(200), cpu=0)
            self.assertEqual(self.stories(data), {7: story})


class Refusals(Case):
    def test_a_cpu_number_that_a_record_cannot_hold(self):
        for cpu, status in (32767, 0), (32768, 1):
            data = self.process(per_cpu=True)
            data.trace(run(1, tsc=10), cpu=cpu)
            notes = harness.retread("stats", data.write(self.path), status=status).stderr
        self.assertIn("CPU 32768", notes)

    def test_more_address_filters_than_are_kept(self):
        for count, status in (4, 0), (5, 1):
            data = self.process(filters=",".join(f"filter {16 * n:#x}/0x10@{self.code}"
                                                 for n in range(count)))
            data.trace(run(1, tsc=10), tid=7)
            notes = harness.retread("stats", data.write(self.path), status=status).stderr
        self.assertIn("--filter", notes)
        harness.retread("stats", "--filter", f"{BASE}-{BASE + 80}", self.path)


if __name__ == "__main__":
    harness.main()
