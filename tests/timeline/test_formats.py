"""Both formats of `retread timeline`, as Perfetto's trace processor reads them."""
import json
import struct
from decimal import Decimal
from pathlib import Path

import harness
from perfdata import PerfData, fup, pgd, pge, psb, timestamp, tnt
from processor import query
from programs import ODD_NAME, recorded

CROWD = Path(__file__).resolve().parent / "programs/crowd.c"
FORMATS = "perfetto", "json"
ON_THREADS = "from slice join thread_track on track_id = thread_track.id join thread using (utid)"
SLICES = f"select tid, ts, ts + dur, depth, slice.name, category {ON_THREADS} where category != 'wait'"
IS_WAIT = "(slice.name like 'wait%' or slice.name like 'preempted%')"


def timeline(folder, form, *options):
    return harness.retread("timeline", "--format", form, *options, cwd=folder, text=False).stdout


def calls(folder, *options):
    lines = harness.retread("calls", "--format", "json", *options, cwd=folder).stdout.splitlines()
    keys = "tid", "start_ns", "end_ns", "depth", "name", "module"
    return sorted(tuple(row[key] for key in keys) for row in map(json.loads, lines))


def json_slices(trace):
    stacks, slices = {}, []
    for event in json.loads(trace, parse_float=Decimal)["traceEvents"]:
        stack = stacks.setdefault(event["tid"], [])
        if event["ph"] == "B":
            stack.append(event)
        elif event["ph"] == "E":
            begin = stack.pop()
            slices.append((event["tid"], int(1000 * begin["ts"]), int(1000 * event["ts"]), len(stack),
                           begin["name"], begin["cat"]))
    assert not any(stacks.values())
    return sorted(slices)


class Programs(harness.TestCase):
    def test_each_of_100_threads_has_its_calls(self):
        folder = recorded(CROWD, "-O0")
        expected = calls(folder)
        self.assertEqual(len({row[0] for row in expected if row[4] == ODD_NAME}), 100)
        for form in FORMATS:
            with self.subTest(form):
                slices, names, labels = query(
                    timeline(folder, form), SLICES,
                    "select thread.name, process.name, count(*) from thread join process using (upid) "
                    "where tid > 0 group by 1, 2",
                    "select count(*) from args where string_value like 'emulated recording: %'")
                self.assertEqual(names, [("program", "program", 101)])
                if form == "perfetto":
                    self.assertEqual(sorted(slices), expected)
                    self.assertEqual(labels, [(1, )])
                else:  # it rounds the microseconds
                    self.assertEqual(sorted(row[:1] + row[3:] for row in slices),
                                     sorted(row[:1] + row[3:] for row in expected))

    def test_waits_are_slices_with_an_arrow_from_their_waker(self):
        folder = recorded(CROWD.parents[2] / "analysis/programs/locks.c", "-O2", arguments=["pool"])
        waits = [
            json.loads(line)
            for line in harness.retread("waits", "--format=json", cwd=folder).stdout.splitlines()
        ]
        woken = sorted((wait["waker_tid"], wait["tid"]) for wait in waits if wait.get("waker_tid"))
        self.assertTrue(woken)
        trace = timeline(folder, "perfetto")
        slices, arrows = query(
            trace, f"select tid, ts, ts + dur {ON_THREADS} where {IS_WAIT}",
            f"with places as (select slice.id, tid {ON_THREADS}) select waker.tid, woken.tid from flow "
            "join places waker on slice_out = waker.id join places woken on slice_in = woken.id")
        self.assertEqual(
            sorted(slices),
            sorted((wait["tid"], wait["start_ns"], wait["start_ns"] + wait["duration_ns"]) for wait in waits))
        self.assertEqual(sorted(arrows), woken)
        counts, = query(
            timeline(folder, "json"),
            f"select (select count(*) from slice where {IS_WAIT}), (select count(*) from flow)")
        self.assertEqual(counts, [(len(waits), len(woken))])

    def test_json_is_exact_and_safe_in_a_page(self):
        folder = recorded(CROWD, "-O0")
        result = harness.retread("timeline", "--format", "json", cwd=folder)
        self.assertEqual(json_slices(result.stdout), calls(folder))
        self.assertNotIn("<", result.stdout)
        self.assertIn('"labels":"emulated recording: times differ from a native run"', result.stdout)
        self.assertIn("emulated recording", result.stderr)

    def test_callers_that_a_child_inherits_enclose_its_calls(self):
        folder = recorded(CROWD.with_name("forks.c"), "-O0")
        slices = json_slices(timeline(folder, "json"))
        self.assertEqual(slices, calls(folder))
        depths = {name: {row[0]: row[3] for row in slices if row[4] == name} for name in ("main", ODD_NAME)}
        self.assertEqual(len(depths["main"]), 2)
        self.assertEqual(depths[ODD_NAME], {tid: depth + 1 for tid, depth in depths["main"].items()})

    def test_recursion_100000_deep(self):
        folder = recorded(CROWD, "-O0", arguments=[100000])
        depths = [row[3] for row in json_slices(timeline(folder, "json")) if row[4] == "descend"]
        self.assertEqual(sorted(depths), list(range(min(depths), min(depths) + 100000)))
        (summary, ), = query(
            timeline(folder, "perfetto"), "select count(*), count(distinct dur), min(dur) > 0 "
            "from slice where name = 'descend'")
        self.assertEqual(summary, (100000, 100000, 1))

    def test_filters_choose_as_those_of_calls_do(self):
        folder = recorded(CROWD, "-O0")
        for options in ("--depth", 3), ("--min-duration", "200ns"), ("--depth", 6, "--min-duration", "30ns"):
            slices = json_slices(timeline(folder, "json", *options))
            self.assertEqual(slices, calls(folder, *options))
            self.assertTrue(0 < len(slices) < len(calls(folder)))


class MadeByHand(harness.TestCase):
    # call 0x10; ptwrite %rax; jmp *%rax; and at 0x10: jz 0x12; ret
    CODE = b"\xe8\x0b\0\0\0\xf3\x48\x0f\xae\xe0\xff\xe0".ljust(16, b"\x90") + b"\x74\x00\xc3"
    VALUE = 0xfedcba9876543211

    def save(self, *traces, **options):
        (self.folder / "code").write_bytes(self.CODE)
        data = PerfData(**options)
        data.comm(7, 'a"\udcff\n', time=1, exec=True)
        data.mmap(7, 0x1000, 0x1000, self.folder / "code", offset=0, time=2)
        for trace in traces:
            data.trace(trace, tid=7)
        data.write(self.folder / "perf.data")

    def round(self):
        return tnt("nt") + b"\x02\x32" + struct.pack("<Q", self.VALUE) + pgd()

    def test_markers(self):
        overflow = timestamp(6000) + b"\x02\xf3" + fup(0x100a)
        self.save(
            psb(tsc=1000) + pge(0x1000) + self.round(),
            psb(tsc=5000) + pge(0x1000) + tnt("n") + overflow + pgd(), snapshot=True)
        for form in FORMATS:
            for options in (), ("--min-duration", "1s"):
                markers, flags = query(
                    timeline(self.folder, form,
                             *options), "select ts, slice.name, (select display_value from args "
                    "where args.arg_set_id = slice.arg_set_id and substr(key, -5) in ('value', '.text')) "
                    f"{ON_THREADS} where category = 'marker' and tid = 7 order by slice.id",
                    "select distinct key from args where value_type = 'bool' and int_value")
                self.assertEqual([row[:2] for row in markers], [(1000, "snapshot"), (1000, "ptwrite"),
                                                                (5000, "snapshot"), (6000, "gap: overflow")])
                self.assertEqual(int(markers[1][2], 0) % 2**64, self.VALUE)
                self.assertIn("offset", markers[3][2])
                self.assertLessEqual({"inferred", "unfinished"}, {key.split(".")[-1] for key, in flags})

    def test_calls_at_one_time_keep_their_nesting(self):
        self.save(psb(tsc=1000) + pge(0x1000) + self.round())
        for form in FORMATS:
            slices, = query(timeline(self.folder, form),
                            f"{SLICES} and category != 'marker' order by slice.id")
            self.assertEqual([row[1:4] for row in slices], [(1000, 1001, 0), (1000, 1000, 1)])

    def test_a_raw_stream_has_a_track_and_says_its_unit(self):
        self.save()
        (self.folder / "trace").write_bytes(psb(tsc=1000) + pge(0x1000) + self.round())
        result = harness.retread("timeline", "--raw", "code:0x1000", "trace", cwd=self.folder, text=False)
        self.assertIn(b"TSC tick", result.stderr)
        self.assertEqual(query(result.stdout, f"select thread.name, count(*) {ON_THREADS}"),
                         [[("[unknown]", 3)]])

    def test_an_empty_selection_is_an_empty_timeline(self):
        self.save(psb(tsc=1000) + pge(0x1000) + self.round())
        self.assertEqual(json.loads(timeline(self.folder, "json", "--time", "5,6"))["traceEvents"], [])

    def test_a_trace_without_time_is_refused(self):
        self.save(psb() + pge(0x1000) + self.round(), timed=False)
        (self.folder / "kept").write_text("before")
        result = harness.retread("timeline", "-o", "kept", cwd=self.folder, status=1)
        self.assertRegex(result.stderr, "perf.data: the trace has no timing packets.*tsc=1")
        self.assertEqual((self.folder / "kept").read_text(), "before")

    def test_a_full_disk_is_an_error(self):
        result = harness.retread("timeline", "-o", "/dev/full", cwd=recorded(CROWD, "-O0"), status=1)
        self.assertIn("/dev/full", result.stderr)


if __name__ == "__main__":
    harness.main()
