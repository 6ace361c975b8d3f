"""What a report holds, against the other commands, and where it is written."""
import itertools
import json
import os
import pty
import shutil
from pathlib import Path

import harness
import long_run
import scenes
from harness import retread
from reports import calls_of, data_of
from scenes import records


def report(*arguments):
    return data_of(retread("report", *arguments).stdout)


def hottest_line(data):
    line = max(data["lines"]["instructions"]["lines"], key=lambda line: line["self"])
    return {**line, **data["lines"]["files"][line["file"]]}


def rewrite(path, content):
    """Without changing its time."""
    before = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


class Data(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.steps = scenes.recorded("steps")

    def test_the_timeline_has_every_call(self):
        rows = map(json.loads, retread("calls", "--format", "json", self.steps).stdout.splitlines())
        expected = [(row["name"], row["tid"], row["depth"], row["start_ns"], row["end_ns"],
                     row["instructions"])
                    for row in rows if "name" in row]
        self.assertEqual(calls_of(report(self.steps)), expected)

    def test_the_table_is_the_profile_and_the_tree_adds_up(self):
        data = report(self.steps)
        for weight in "instructions", "time":
            rows = json.loads(retread("profile", "--format", "json", "--weight", weight, self.steps).stdout)
            expected = [(row["name"], row["self"], row["total"], row["calls"]) for row in rows["functions"]]
            self.assertCountEqual(records(data, data["paths"][weight]["rows"], "self", "total", "calls"),
                                  expected)
            self.assertEqual(sum(data["paths"][weight]["tree"]["self"]), sum(row[1] for row in expected))
        self.assertEqual(len(data["functions"]["name"]), len(expected))

    def test_the_lines_are_the_profiles(self):
        """A block's time is spread evenly over its instructions, where `profile` rounds each one's."""
        recording = scenes.recorded("pool")
        data = report(recording)
        for weight, tolerance in ("instructions", 0), ("time", 0.25):
            rows = json.loads(retread("profile", "--format", "json", "--by", "line", "--weight", weight,
                                      recording).stdout)
            expected = {(row["name"], row["line"]): row["self"] for row in rows["functions"]
                        if row.get("file") == str(scenes.SOURCE)}
            lines = {(data["functions"]["name"][line["function"]], line["line"]): line["self"]
                     for line in data["lines"][weight]["lines"]}
            self.assertGreater(len(expected), 20)
            for place, own in expected.items():
                self.assertAlmostEqual(lines.get(place, 0), own, delta=tolerance * (own + 2000), msg=place)

    def test_too_many_calls_leave_the_longest_and_the_last(self):
        every = calls_of(report(self.steps))
        for most in 1, 20, 100, len(every) - 1:
            data = report("--max-calls", most, self.steps)
            kept, timeline = calls_of(data), data["timeline"]
            self.assertLessEqual(len(kept), most)
            least = timeline.get("least", 0)
            last = sorted(every, key=lambda call: call.end)
            self.assertLessEqual({call for call in every if call.end - call.start >= least}, set(kept))
            short = [call for call in kept if call.end - call.start < least]
            self.assertLessEqual(len(short), most // 20)
            self.assertTrue(all(call.end >= last[-(most // 20)].end for call in short))
            self.assertEqual(data["call_count"], len(every))
            self.assertLessEqual({call for call in every if call.end > last[-(most // 20) or -1].end},
                                 set(kept))
            if most > 20:
                self.assertIn("heavy", [call.name for call in kept])

    def test_the_histograms_have_every_finished_call(self):
        recording = long_run.write(1, self.folder)
        data = report("--max-calls", 1, recording)
        durations = sorted(call.end - call.start
                           for call in calls_of(report(recording)) if call.name == "handle")
        buckets = [row[1:] for row in records(data, data["latency"]["buckets"], "count", "duration")
                   if row[0] == "handle"]
        ends = list(itertools.accumulate(count for count, _ in buckets))
        self.assertEqual(ends[-1], len(durations))
        self.assertEqual([durations[end - 1] for end in ends], [longest for _, longest in buckets])
        self.assertEqual([row[1] for row in records(data, data["latency"]["longest"], "duration")
                          if row[0] == "handle"], durations[:-5:-1])

    def test_latencies_leave_out_the_recorders_pauses(self):
        data = report(self.steps)
        longest = records(data, data["latency"]["longest"], "duration", "paused")
        for name in "steps", "heavy", "tiny":
            measured = json.loads(retread("latency", name, "--format", "json", self.steps).stdout)
            self.assertEqual(max(row[1] for row in longest if row[0] == name), measured["max"])
        self.assertGreater(max(row[2] for row in longest if row[0] == "steps"), 0)

    def test_source_text_is_the_same_however_it_was_saved(self):
        clean = scenes.SOURCE.read_bytes()
        self.addCleanup(rewrite, scenes.SOURCE, clean)
        line = hottest_line(report(self.steps))
        self.assertEqual(line["text"], clean.decode().split("\n")[line["line"] - 1])
        self.assertIn("the hottest line", line["text"])
        rewrite(scenes.SOURCE, b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n"))
        self.assertEqual(hottest_line(report(self.steps)), line)
        self.assertNotIn("text", hottest_line(report("--no-source", self.steps)))

    def test_a_source_that_has_changed_is_quoted_only_from_a_copy(self):
        copy = shutil.move(scenes.SOURCE, self.folder)
        self.addCleanup(shutil.move, copy, scenes.SOURCE)
        scenes.SOURCE.write_text("\n" * 3 + Path(copy).read_text())
        line = hottest_line(report(self.steps))
        self.assertNotIn("text", line)
        self.assertRegex(line["refusal"], "changed after the program was built; --source-dir")
        self.assertIn("the hottest line",
                      hottest_line(report("--source-dir", self.folder, self.steps))["text"])

    def test_only_source_files_are_quoted(self):
        other = shutil.move(scenes.SOURCE, self.folder / "notes.txt")
        self.addCleanup(shutil.move, other, scenes.SOURCE)
        for replace in lambda path: path.symlink_to(other), os.mkfifo, lambda path: path.write_text("\n"):
            replace(scenes.SOURCE)
            line = hottest_line(report(self.steps))
            scenes.SOURCE.unlink()
            self.assertEqual((line["path"], line.get("text")), (str(scenes.SOURCE), None))

    def test_samples_become_spans_that_skip_a_sleep(self):
        data = report(scenes.sampled())
        self.assertCountEqual(records(data, data["paths"]["samples"]["tree"], "total"),
                              [("main", 40), ("steps", 40), ("heavy", 30), ("tiny", 10)])
        spans = [(name, start // 10**6, end // 10**6)
                 for name, _, depth, start, end, _ in calls_of(data) if depth == 2]
        self.assertEqual(spans[-2:], [("heavy", 2, 31), ("tiny", 1031, 1041)])

    def test_a_terminal_gets_a_file_instead(self):
        ends = pty.openpty()
        for end in ends:
            self.addCleanup(os.close, end)
        result = retread("report", self.steps, stdout=ends[1], cwd=self.folder)
        self.assertIn("wrote report.html", result.stderr)
        written = (self.folder / "report.html").read_text()
        self.assertEqual(written, retread("report", "-j1", self.steps).stdout)

    def test_failures_leave_an_old_report(self):
        old = self.folder / "old.html"
        old.write_text("old")
        retread("report", "-o", old, self.folder / "absent.data", status=1)
        for count in 0, 5000001, "many":
            self.assertIn("--max-calls", retread("report", "-o", old, "--max-calls", count, status=2).stderr)
        self.assertEqual(old.read_text(), "old")
        retread("report", "--strict", "-o", old, scenes.untimed(), status=3)
        self.assertEqual(data_of(old.read_text())["gaps"][0]["cause"], "overflow")


if __name__ == "__main__":
    harness.main()
