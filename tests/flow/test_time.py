"""Time from TSC, MTC and CYC. In these recordings a TSC tick is 1 ns, and a crystal tick is 100 of them."""
import json

import harness
import scenes
from scenes import START, STOP

CODE = "start: jz a | a: jz b | b: jz c | c: jz end | end: hlt"


def start(tsc, ctc, fast_counter=0):
    return f"psb() tsc({tsc}) tma({ctc}, {fast_counter}) cbr(24) mode.exec(64bit) fup(3:%start) psbend()"


class Time(scenes.TestCase):
    def times(self, trace, **options):
        self.compile(CODE, f"{trace} {STOP}")
        return [row["time_ns"] for row in self.expect("start a b c", *self.recorded(**options))]

    def test_tsc_below_the_estimate_from_cycles(self):
        times = self.times(f"{start(1000, 0)} cyc(50) tnt(t) cyc(50) tnt(t) tsc(1090) tnt(t) cyc(30) tnt(t)")
        self.assertEqual(times, [1050, 1100, 1100, 1120])

    def test_mtc_wraps_and_some_are_dropped(self):
        trace = f"{start(50030, 0xfe << 3, 30)} tnt(t) mtc(0xff) tnt(t) mtc(0) tnt(t) mtc(5) tnt(t)"
        self.assertEqual(self.times(trace), [50030, 50800, 51600, 55600])

    def test_mtc_period_beyond_the_bits_of_tma(self):
        period, ctc = 12, 0xfefff
        trace = f"{start(10**6, ctc & 0xffff)} tnt(t) mtc(0xff) tnt(t) mtc(0) tnt(t) mtc(1) tnt(t)"
        self.assertEqual([time - 10**6 for time in self.times(trace, mtc_period=period)],
                         [0, *(100 * (1 + (step << period)) for step in range(3))])

    def test_calls_between_two_timing_packets_keep_their_order(self):
        self.compile("start: call f | a: call g | b: jz end | end: hlt | f: call g | c: ret | g: ret",
                     f"{start(1000, 0)} tnt(ttt) mtc(1) tnt(t) {STOP}")
        rows = self.expect("start f g c a g b", *self.recorded())
        self.assertEqual([row["time_ns"] for row in rows], [1000] * 6 + [1800])

    def test_no_timing_packets(self):
        self.compile(CODE, f"{START} tnt(tttt) {STOP}")
        recording = self.recorded(timed=False)
        self.assertFalse([row for row in self.expect("start a b c", *recording) if "time_ns" in row])
        self.assertEqual(json.loads(harness.retread("stats", "--json", *recording).stdout)["time"], "none")
        edges = harness.retread("coverage", "--format", "edges", *recording).stdout
        self.assertIn("x.bin+0x2\tx.bin+0x4\t1\t", edges)
        for command in ("insns", "--time", "1,2"), ("profile", "--flat", "--weight", "time"):
            self.assertIn("no timing packets", harness.retread(*command, *recording, status=1).stderr)


class Selection(scenes.TestCase):
    def setUp(self):
        super().setUp()
        self.compile(CODE, f"{start(1000, 0)} tnt(t) mtc(1) tnt(t) mtc(2) tnt(t) mtc(3) tnt(t) {STOP}")

    def test_a_span_holds_the_blocks_that_start_in_it_with_both_ends(self):
        # A timing packet dates the end of a block, so b starts at 1800 and c at 2600.
        for span, story in (("0.0000018,0.0000026", "b c"), (" 1801 ns , ", "c"), (",1.799US", "start a")):
            self.expect(story, "--time", span, *self.recorded())
            self.assertEqual(self.notes, "")

    def test_a_raw_stream_is_selected_by_ticks(self):
        clock = "--mtc-freq", 3, "--cpuid-0x15.eax", 1, "--cpuid-0x15.ebx", 100
        rows = self.expect("b c", *self.raw(*clock, "--time", "1800,2600"))
        self.assertEqual([row["tsc"] for row in rows], [2600, 3400])
        self.assertIn("ticks", harness.retread("insns", *self.raw("--time", "1ms,2ms"), status=2).stderr)

    def test_a_span_outside_the_trace_is_told_the_true_one(self):
        self.expect("", "--time", "5,6", *self.recorded())
        self.assertIn("runs from 0.000001000 to 0.000003400", self.notes)


if __name__ == "__main__":
    harness.main()
