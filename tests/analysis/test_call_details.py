"""Inlined calls, self time, call sites and values, in `calls` and `timeline`."""
import json
import re

import analysis
import harness
import steered
from perfdata import pgd, timestamp


def service():
    return analysis.record(analysis.build("service.c", "-O1"))


def line_of(source, comment):
    lines = (analysis.PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if comment in line)


def chrome_events(*arguments):
    return json.loads(harness.retread("timeline", "--format=json", *arguments).stdout)["traceEvents"]


class Details(analysis.TestCase):
    def test_self_time_is_the_profile_s_whatever_is_left_out(self):
        rows = analysis.calls(service())
        expected = analysis.column(analysis.profile("--weight=time", service()), "self")
        for name in "parse", "rebuild":
            self.assertEqual(sum(row["self_ns"] for row in rows if row["name"] == name), expected[name])
        whole = {(row["start_ns"], row["depth"], row["instructions"]): row["self_ns"] for row in rows}
        for option in "--depth=4", "--min-duration=2us", "--function=handle":
            kept = analysis.calls(option, service())
            self.assertTrue(0 < len(kept) < len(rows))
            for row in kept:
                if row["self_ns"]:
                    self.assertEqual(row["self_ns"], whole[row["start_ns"], row["depth"],
                                                           row["instructions"]])

    def test_a_call_site_is_a_call_of_that_function_in_objdump_s_listing(self):
        program = analysis.build("service.c", "-O1")
        listing = harness.run("objdump", "-d", "--prefix-addresses", program).stdout
        targets = dict(re.findall(r"<(\w+\+0x\w+)> call +\w+ <(\w+)", listing))
        rows = [
            row for row in analysis.calls(service())
            if row["caller"] and row["caller"]["name"] in ("main", "handle", "look_up", "flush")
        ]
        self.assertLessEqual({"handle", "rebuild", "usleep"}, {row["name"] for row in rows})
        for row in rows:
            if not row["name"].startswith("_dl_runtime_resolve"):
                self.assertEqual(targets[row["call_site"]], row["name"])
        rebuild, = (row for row in rows if row["name"] == "rebuild")
        self.assertEqual(rebuild["call_line"], line_of("service.c", "the rare branch") + 1)

    def test_inlined_calls_nest_and_agree_with_the_profile(self):
        rows = analysis.calls("--inline", service())
        self.assert_nested(rows)
        inlined = [row for row in rows if row["name"] == "mix"]
        self.assertEqual({(row["caller"]["name"], row["inlined"])
                          for row in inlined}, {("parse", True), ("rebuild", True)})
        self.assertEqual(sum(row["instructions"] for row in inlined),
                         analysis.column(analysis.profile("--inline", service()), "total")["mix"])
        self.assertEqual([(row["name"], row["start_ns"], row["instructions"])
                          for row in rows if "inlined" not in row],
                         [(row["name"], row["start_ns"], row["instructions"])
                          for row in analysis.calls(service())])
        self.assertEqual(len(analysis.calls("--inline", "--function=mix", service())), len(inlined))
        self.assertEqual(sum(event.get("name") == "mix" for event in chrome_events("--inline", service())),
                         len(inlined))

    def test_a_value_names_who_made_and_who_freed_a_pointer(self):
        recording = self.folder / "perf.data"
        pointer = harness.retread("record", "--backend=emu", "--values=malloc", "--values=free", "-o",
                                  recording, "--", analysis.build("owners.c", "-O1")).stdout.strip()
        made, freed = map(
            json.loads,
            harness.retread("calls", "--format=json", "--value", pointer, recording).stdout.splitlines())
        self.assertEqual((made["name"], made["arguments"][0], made["result"]),
                         ("malloc", hex(100 + 32 * 7), pointer))
        self.assertEqual((freed["name"], freed["arguments"][0]), ("free", pointer))
        self.assertIn("evict", freed["callers"][:2])
        self.assertRegex(
            harness.retread("calls", "--value", pointer, recording).stdout,
            rf"(?s) main\n.* malloc\(.*\) = {pointer}\n.* evict\n.* free\((\w+=)?{pointer}")
        self.assertEqual(
            sum(
                event.get("args", {}).get("result") == pointer and event["args"]["arguments"][0] == "0x144"
                for event in chrome_events(recording)), 1)
        self.assertIn(f") = {pointer}".encode(), harness.retread("timeline", recording, text=False).stdout)
        self.assertIn("--values", harness.retread("calls", "--value=1", service(), status=1).stderr)
        self.assertIn("no recorded call took or gave 0xfeedc0de",
                      harness.retread("calls", "--value=0xfeedc0de", recording, status=1).stderr)

    def test_a_thread_has_the_name_that_it_gave_itself(self):
        data = steered.recording()
        data.comm(steered.PID, "worker", time=150)
        data.trace(
            steered.start("main") + steered.call("main", "f") + timestamp(200) + pgd(), tid=steered.PID)
        data.write(self.folder / "perf.data")
        self.assertIn("thread 7 of process 7: worker\n",
                      harness.retread("calls", self.folder / "perf.data").stdout)


if __name__ == "__main__":
    harness.main()
