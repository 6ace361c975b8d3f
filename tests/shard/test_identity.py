"""Merged shards give what the whole run gives, byte for byte."""
import json
import random
import re
import shutil

import analysis
import harness
import sharding
import steered
from harness import retread
from perfdata import PerfData, pgd, timestamp
from sharding import COMMANDS, FORMATS, total


class Identity(sharding.TestCase):

    @harness.needs_shared
    def test_hardware_recordings_without_their_code(self):
        for name in "per-cpu", "piped", "aux-samples":
            self.check((2, 7), ("stats", ), harness.SHARED / f"data/hardware/{name}.perf.data")

    def test_longjmp_signals_coroutines_exceptions_and_threads(self):
        for source in "detours.c", "detours.cc":
            program = analysis.build(source, "-D_GNU_SOURCE=", "-O2", "-static")
            scenarios = re.findall(r"SCENARIO\((\w+)\);", (analysis.PROGRAMS / source).read_text())
            for command in (*COMMANDS, ("profile", "--inline")):
                self.check((3, ), command, analysis.record(program, *scenarios))

    def test_a_hundred_threads_are_shared_out(self):
        recording = analysis.record(analysis.build("stacks.c", "-O2", "-static"), "threads")
        for command in ("stats", ), ("profile", ), ("profile", "--by=module"), ("profile", "--by=line",
                                                                                "--weight=time"):
            self.check((7, ), command, recording, formats=FORMATS[command[0]][:3])
        parts = [
            total("profile", "--format=json", "--shard", f"{index}/4", recording, key="total")
            for index in range(4)
        ]
        self.assertEqual(sum(parts), total("stats", "--json", recording))
        self.assertGreater(sum(part > 0 for part in parts), 1)

    def test_a_pipeline_of_one_stripped_program_at_two_paths(self):
        for name in "zz", "aa":
            harness.run("strip", "-o", self.folder / name, analysis.build("stacks.c", "-O2", "-static"))
        recording = analysis.record("/bin/sh", "-c",
                                    f"cd {self.folder}; ./zz outer | ./aa outer | ./zz outer")
        self.check((2, 5), ("coverage", "--module=aa", "--module=zz"), recording,
                   formats=FORMATS["coverage"][::3])
        for command in ("profile", ), ("profile", "--weight=time"), ("profile", "--weight=time", "--inline"):
            self.check((2, ), command, recording, formats=FORMATS["profile"][1::3])

    def test_time_by_line_does_not_depend_on_where_other_threads_cut_a_run(self):
        recording = analysis.record(analysis.build("churn.c", "-O0", "-static"))
        command = "profile", "--weight=time", "--by=line"
        self.check((2, ), command, recording, formats=FORMATS["profile"][:1])
        self.assert_same(retread(*command, "--engine=stepper", recording), retread(*command, recording))

    def test_a_snapshot_with_the_callers_from_its_trigger(self):
        recording = analysis.record(analysis.build("stacks.c", "-O2", "-static"), "outer",
                                    options=("--snapshot", "8K", "--trigger", ":here"))
        for command in COMMANDS:
            self.check((2, ), command, recording)

    def test_threads_that_go_anywhere_through_gaps(self):
        for seed in range(4):
            recording = sharding.wandering(seed, per_cpu=seed > 1).write(self.folder / "perf.data")
            causes = {group["cause"] for group in total("stats", "--json", recording, key="gap_causes")}
            self.assertEqual(causes - {"overflow"}, {"lost", "damage", "no-code"})
            for selection in (), ("--tid=7,9,10", ), ("--time=500ns,2us", ):
                for command in COMMANDS:
                    self.check((3, ), command, *selection, recording, formats=FORMATS[command[0]][1:4:2])

    def test_shards_that_leave_their_callers_to_the_merger(self):
        for seed, shape in enumerate((dict(), dict(threads=3), dict(detours=0.0003))):
            data = steered.random_recording(seed, 9000, first="_start", **shape)
            recording = data.write(self.folder / "perf.data")
            for command in ("profile", ), ("profile", "--weight=time"):
                self.check((5, ), command, recording, formats=FORMATS["profile"][::2])
            shards = [self.shard(f"{index}/5", "profile", recording) for index in range(5)]
            self.assertTrue(any(b"[unknown callers" in shard.read_bytes() for shard in shards))
            shards[2] = self.shard("2/5", "profile", "--stand-alone", recording)
            self.assertNotIn(b"[unknown callers", shards[2].read_bytes())
            self.assert_same(retread("merge", *shards), retread("profile", recording))

    def test_more_shards_than_segments_or_bytes(self):
        data = steered.recording()
        data.trace(
            steered.start("main") + timestamp(200) + steered.call("main", "f") + pgd(), tid=steered.PID)
        recording = data.write(self.folder / "perf.data")
        self.check((total("stats", "--json", recording, key="trace_bytes") + 9, ), ("stats", ), recording)
        for command in COMMANDS:
            self.check((1, 2, 7), command, recording)

    def test_a_raw_stream_and_a_recording_that_was_cut(self):
        stream = self.folder / "trace.pt"
        stream.write_bytes(b"\x07junk" + (steered.start("main") + steered.call("main", "f") + pgd()) * 9)
        self.check((4, ), ("stats", ), "--elf", steered.program(), stream)
        cut = self.folder / "cut.data"
        cut.write_bytes(sharding.wandering(1, per_cpu=False).bytes(pipe=True)[:-999])
        self.assertIn("warning", retread("stats", cut).stderr)
        self.check((4, ), ("stats", ), cut)

    def test_samples(self):
        data = PerfData(pt=False, sampled=["period", "callchain"])
        data.mmap(7, 0x401000, 0x1000, steered.program(), offset=0x1000, time=2)
        generator = random.Random(1)
        for time in range(10, 60):
            frames = [steered.labels()[f"{generator.choice(steered.FUNCTIONS)}_back"] for _ in range(3)]
            data.sample(7, 7, time, ip=frames[0], period=time, callchain=(-512, *frames))
        recording = data.write(self.folder / "perf.data")
        for command in ("profile", ), ("profile", "--weight=time"):
            self.check((1, 7, 60), command, recording, formats=FORMATS["profile"][1:3])

    def test_shards_from_a_copy_a_bundle_and_a_pipe_belong_together(self):
        recording = sharding.wandering(0, per_cpu=False).write(self.folder / "perf.data")
        retread("pack", "-o", self.folder / "bundle", recording)
        with recording.open("rb") as piped:
            shards = [
                self.shard("0/4", "profile", recording, "--jobs=1"),
                self.shard("1/4", "profile", shutil.copy(recording, self.folder / "copy"),
                           "--engine=stepper"),
                self.shard("2/4", "profile", self.folder / "bundle"),
                self.shard("3/4", "profile", "-", stdin=piped)
            ]
        with shards[0].open("rb") as piped:
            self.assert_same(retread("merge", "-", *shards[1:], stdin=piped), retread("profile", recording))

    def test_the_options_of_the_shards_are_the_defaults(self):
        recording = analysis.record(analysis.build("stacks.c", "-O2", "-static"), "threads")
        for command in (("stats", "--json"), ("profile", "--top=3"), ("profile", "--format=json", "--top=2"),
                        ("profile", "--format=folded"), ("profile", "--by=line", "--flat"),
                        ("profile", "--format=callgrind", "--by=function"), ("coverage", "--format=edges"),
                        ("coverage", "--format=lcov", "--source=common.h", "--module=stacks")):
            self.assert_same(retread("merge", *self.shards(2, *command, recording)),
                             retread(*command, recording))
        shards = self.shards(2, "profile", "--top=3", "--format=json", recording)
        self.assert_same(retread("merge", "--top=5", "--format=text", *shards),
                         retread("profile", "--top=5", recording))

    def test_strict(self):
        recording = sharding.wandering(1, per_cpu=False).write(self.folder / "perf.data")
        retread("merge", "--strict", *self.shards(2, "profile", recording), status=3)
        retread("merge", self.shard("0/1", "stats", "--strict", recording, status=3), status=3)
        intact = analysis.record(analysis.build("stacks.c", "-O2", "-static"), "threads")
        retread("merge", "--strict", *self.shards(2, "stats", intact))


class SeveralRecordings(sharding.TestCase):

    def setUp(self):
        """One build at two paths, and another build at the first of them."""
        super().setUp()
        (self.folder / "a").mkdir()
        self.recordings = []
        for name, level, scenario in ("a/one", "-O2", "threads"), ("two", "-O2", "outer"), ("a/one", "-O0",
                                                                                            "outer"):
            program = shutil.copy(analysis.build("stacks.c", level, "-static"), self.folder / name)
            retread("record", "--backend=emu", "-o", self.folder / "perf.data", "--", program, scenario)
            self.recordings.append(self.folder / f"{len(self.recordings)}.bundle")
            retread("pack", "-o", self.recordings[-1], self.folder / "perf.data")

    def merge(self, command, *options):
        shards = [
            shard for count, each in enumerate(self.recordings, 1)
            for shard in self.shards(count, command, each)
        ]
        merged = retread("merge", *options, *shards)
        self.assert_same(retread("merge", *options, *reversed(shards)), merged)
        return merged.stdout

    def test_stats_add_up(self):
        merged = json.loads(self.merge("stats", "--json"))
        for key in "instructions", "calls", "threads", "trace_bytes":
            self.assertEqual(merged[key],
                             sum(total("stats", "--json", each, key=key) for each in self.recordings))

    def test_functions_are_matched_by_build_id(self):

        def mains(rows):
            return sorted((row["path"], row["calls"], row["self"], row["total"]) for row in rows
                          if row["name"] == "main")

        (one, ), (two, ), (other, ) = (mains(analysis.profile(each)) for each in self.recordings)
        self.assertEqual(mains(json.loads(self.merge("profile", "--format=json"))["functions"]),
                         sorted([other, (one[0], 2, one[2] + two[2], one[3] + two[3])]))

    def test_other_code_at_one_path_stays_apart_without_a_build_id(self):
        shards, edges = [], []
        for level in "-O0", "-O2":
            program = shutil.copy(analysis.build("stacks.c", level, "-static", "-Wl,--build-id=none"),
                                  self.folder / "a/one")
            retread("record", "--backend=emu", "--", program, "outer", cwd=self.folder)
            shards += self.shards(2, "coverage", "--format=edges", self.folder / "perf.data")
            edges += retread("coverage", "--format=edges", self.folder / "perf.data").stdout.splitlines()
        self.assertEqual(
            sorted(retread("merge", *shards).stdout.replace(f"{self.folder}/a/", "").splitlines()),
            sorted(edges))

    def test_lines_add_up(self):

        def lines(lcov):
            listed = re.search(r"^SF:[^\n]*/stacks\.c\n(.*?)end_of_record", lcov, re.M | re.S)[1]
            return {int(line): int(runs) for line, runs in re.findall(r"^DA:(\d+),(\d+)", listed, re.M)}

        parts = [lines(retread("coverage", "--format=lcov", each).stdout) for each in self.recordings]
        merged = lines(self.merge("coverage", "--format=lcov"))
        self.assertEqual({line
                          for line in merged if merged[line]},
                         {line
                          for part in parts for line in part if part[line]})
        opening = (analysis.PROGRAMS / "stacks.c").read_text().partition("\nint main(")[0].count("\n") + 3
        self.assertEqual(merged[opening], 3)


if __name__ == "__main__":
    harness.main()
