"""Latency and the comparison of calls: real programs with a planted cause, and traces with exact times."""
import json
import random

import analysis
import harness
import perfdata
import steered
from analysis import build, record
from perfdata import pgd, psb, timestamp
from steered import OVERFLOW, PID, back, call, fup, labels, note, pge, start, tip

BY_WORK = "--weight=instructions"


def latency(*arguments):
    return json.loads(harness.retread("latency", "--format=json", *arguments).stdout)


def slowest(function, *arguments):
    return json.loads(harness.retread("calls", "--format=json", "--slowest", function, *arguments).stdout)


def table(level="-O2"):
    return record(build("table.c", level))


def place_of(comment):
    lines = (analysis.PROGRAMS / "table.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {comment} */" in line)


def nearest_rank(costs, per_mille):
    return sorted(costs)[-(-len(costs) * per_mille // 1000) - 1]


class Checked(harness.TestCase):

    def check_figures(self, result, costs, tolerance=0):
        self.assertEqual([result[key] for key in ("calls", "min", "max", "total")],
                         [len(costs), min(costs), max(costs), sum(costs)])
        for key, per_mille in ("p50", 500), ("p90", 900), ("p99", 990), ("p999", 999):
            exact = nearest_rank(costs, per_mille)
            self.assertTrue(exact * (1 - tolerance) <= result[key] <= exact, key)
        for parts in "histogram", "periods", "callers":
            self.assertEqual(sum(part["calls"] for part in result[parts]), len(costs), parts)
        for bucket in result["histogram"] if not tolerance else ():
            self.assertEqual(bucket["calls"], sum(bucket["from"] <= cost < bucket["until"] for cost in costs))
        self.assertEqual([costs[row["call"] - 1] for row in result["slowest"]], sorted(costs)[:-11:-1])


class Programs(Checked):

    def test_one_request_in_a_thousand_rehashes(self):
        for level in "-O0", "-O2":
            with self.subTest(level):
                result = latency(BY_WORK, "handle", table(level))
                self.assertEqual([row["call"] for row in result["slowest"][:5]],
                                 [5000, 4000, 3000, 2000, 1000])
                tail = result["tail"]
                self.assertEqual([row["name"] for row in tail["callees"][:3]], ["handle", "insert", "rehash"])
                self.assertEqual(tail["callees"][2]["reached_by"], {"tail": 5, "typical": 0})
                for branch in tail["first_difference"], tail["branches"][0]:
                    self.assertEqual((branch["name"], branch["line"]),
                                     ("insert", place_of("the table is full")))
        self.assertIn("rehash", [row["name"] for row in latency("handle", table())["tail"]["callees"]])
        text = harness.retread("latency", BY_WORK, "handle", table()).stdout
        self.assertRegex(
            text,
            r"rehash +\(in 5 of the 50\)\n(.*\n)+The calls first part in insert .*\n.*the table is full")

    def test_the_figures_are_those_of_the_calls(self):
        rows = analysis.calls("--function=handle", "--depth=1", table())
        result = latency(BY_WORK, "handle", table())
        self.check_figures(result, [row["instructions"] for row in rows])
        self.assertEqual([(row["name"], row["calls"]) for row in result["callers"]], [("from_client", 4500),
                                                                                      ("from_replica", 500)])
        self.assertEqual(result["callers"][1]["p50"],
                         nearest_rank([row["instructions"] for row in rows[::10]], 500))
        self.assertEqual(latency("--jobs=1", "handle", table()), latency("--jobs=3", "handle", table()))

    def test_the_calls_part_where_the_cost_is_and_not_in_strcasecmp(self):
        result = slowest("upload", BY_WORK, table())
        self.assertEqual(result["slowest"]["call"], 14)
        self.assertEqual((result["first_difference"]["name"], result["first_difference"]["line"]),
                         ("checksum", place_of("a round for each byte")))
        result = slowest("handle", BY_WORK, table())
        self.assertEqual(result["first_difference"]["line"], place_of("the table is full"))

    def test_any_two_calls_can_be_compared(self):
        result = latency(BY_WORK, "--compare=17,2000", "handle", table())
        self.assertEqual((result["slower"]["call"], result["faster"]["call"]), (2000, 17))
        hashes = next(row for row in result["callees"] if row["name"] == "hash")
        self.assertEqual(hashes["calls"], {"slower": 2000, "faster": 0})
        self.assertIsNone(latency("--compare=5,5", "handle", table())["first_difference"])

    def test_a_sleep_is_waiting_and_no_branch_explains_it(self):
        result = latency("--top=21", "persist", table())
        asleep = next(row for row in result["slowest"] if row["call"] == 8)
        self.assertGreaterEqual(asleep["waiting_ns"], 59e6)
        self.assertEqual(result["running_ns"] + result["waiting_ns"], result["total"])
        self.assertIsNone(latency("--compare=8,9", "persist", table())["first_difference"])

    def test_a_goroutine_that_was_suspended_made_one_call(self):
        recording = record(build("goroutines.go"), "block", 4, 10, 3)
        result = latency(BY_WORK, "main.request", recording)
        self.assertEqual((result["calls"], result["suspended"], result["not_whole"], result["uncertain"]),
                         (80, 80, 0, 0))
        parts = analysis.calls("--function=main.request", "--depth=1", recording)
        self.assertEqual(result["total"], sum(part["instructions"] for part in parts))
        self.assertGreater(result["waiting_ns"], 0)
        self.assertIn("80 of them ran in several parts",
                      harness.retread("calls", "--slowest=main.request", recording).stdout)

    def test_the_parts_of_a_coroutine_are_not_calls_of_it(self):
        program = build("fibers.cc", "-std=c++20", "-O2", "-static", "-lboost_fiber", "-lboost_context")
        self.assertEqual(slowest("inner_task", record(program, "coroutines"))["calls"], 100)

    def test_mistakes_are_explained(self):
        for words, status, message in ((("HANDL", ), 1, "no function named 'HANDL'.*'handle'"),
                                       (("exit", ), 1, "both begins and ends"),
                                       (("--time=0,0.001", "handle"), 1, "--time keeps nothing"),
                                       (("--compare=1,5001", "handle"), 1, "number 5001; it holds 5000"),
                                       (("--compare=7", "handle"), 2,
                                        "two calls"), (("--top=99999", "handle"), 2, "at most 10000")):
            self.assertRegex(harness.retread("latency", *words, table(), status=status).stderr, message)
        self.assertIn("name a function", harness.retread("latency", status=2).stderr)
        self.assertIn("--slowest", harness.retread("calls", BY_WORK, table(), status=2).stderr)


def timed_call(since, until, inside=b""):
    """f is entered and left at exactly these times."""
    return tip("main_call") + timestamp(since) + tip("f") + inside + tip("f_return") + timestamp(until) + tip(
        "main_back")


class Traces(Checked):

    def write_trace(self, trace, data=None):
        data = data or steered.recording(cpudesc="retread emulator")
        data.trace(trace + fup("main_back") + pgd(), tid=PID)
        return data.write(self.folder / "perf.data")

    def test_any_costs_and_more_calls_than_the_sample_holds(self):
        for count, bits, tolerance in (1, 10, 0), (2, 3, 0), (999, 30, 0), (70000, 15, 0), (70000, 30,
                                                                                            2**-14):
            with self.subTest(count=count, bits=bits):
                generator = random.Random(count)
                costs = [generator.getrandbits(generator.randint(1, bits)) or 1 for _ in range(count)]
                time, pieces = 200, [start("main")]
                for cost in costs:
                    pieces.append(timed_call(time, time + cost))
                    time += cost + 5
                self.check_figures(latency("f", self.write_trace(b"".join(pieces))), costs, tolerance)

    def test_the_recorders_pauses_are_left_out(self):
        paused = timed_call(1000, 91500, tip("f_hub") + timestamp(1200) + note("pause", 90000 << 4))
        result = latency("f", self.write_trace(start("main") + paused + timed_call(100000, 100700)))
        self.assertEqual([(row["call"], row["duration_ns"]) for row in result["slowest"]], [(2, 700),
                                                                                            (1, 500)])
        self.assertEqual(result["paused_ns"], 90000)

    def test_a_preemption_is_waiting_and_is_blamed_on_no_callee(self):
        data = steered.recording(cpudesc="retread emulator")
        data.sideband(perfdata.SWITCH, b"", PID, PID, 2000, 0, misc=3 << 13)
        data.sideband(perfdata.SWITCH, b"", PID, PID, 52000, 0)
        inside = call("f", "g") + back("g", "f")
        recording = self.write_trace(
            start("main") + timed_call(1000, 53000, inside) + timed_call(60000, 62000, inside), data)
        result = slowest("f", recording)
        self.assertEqual((result["slowest"]["waiting_ns"], result["preempted"]), (50000, {
            "slowest": 50000,
            "median": 0
        }))
        self.assertIn("(preempted)", harness.retread("calls", "--slowest=f", recording).stdout)

    def test_calls_that_are_cut_are_counted_apart(self):
        before = psb(100, at=labels()["f_hub"]) + tip("f_return") + timestamp(9100) + tip("main_back")
        cut = call("main", "f") + tip("f_hub") + OVERFLOW + fup("main_hub")
        recording = self.write_trace(before + timed_call(10000, 10300) + cut + timed_call(20000, 20100))
        result = latency("f", recording)
        self.assertEqual((result["calls"], result["not_whole"], result["max"]), (2, 2, 300))
        self.assertIn("2 more were not whole", harness.retread("calls", "--slowest=f", recording).stdout)

    def test_values_are_shown(self):
        arguments, result = note("arguments",
                                 labels()["f"], 1, 2, 3, 4, 5, 6), note("result",
                                                                        labels()["main_back"],
                                                                        labels()["f"], 42)
        with_values = call("main",
                           "f") + arguments + tip("f_return") + timestamp(900) + tip("main_back") + result
        recording = self.write_trace(start("main") + with_values + timed_call(1000, 1100))
        first, second = latency("f", recording)["slowest"]
        self.assertEqual((first["arguments"], first["result"]),
                         (["0x1", "0x2", "0x3", "0x4", "0x5", "0x6"], "0x2a"))
        self.assertEqual({"arguments", "result"} & set(second), set())
        self.assertIn("(0x1, 0x2, 0x3, 0x4, 0x5, 0x6) = 0x2a\n",
                      harness.retread("latency", "f", recording).stdout)

    def test_a_trace_without_time_is_measured_in_instructions(self):
        trace = psb() + pge("main") + (call("main", "f") + back("f", "main")) * 3
        recording = self.write_trace(trace, steered.recording(timed=False))
        result = latency("f", recording)
        self.assertEqual((result["unit"], result["calls"], result["slowest"][0]["start_ns"]),
                         ("instructions", 3, None))
        self.assertIn("no timing packets",
                      harness.retread("latency", "--weight=time", "f", recording, status=1).stderr)


if __name__ == "__main__":
    harness.main()
