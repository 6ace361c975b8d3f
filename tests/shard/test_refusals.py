"""merge refuses shards that do not make a whole, by name, and leaves earlier output alone."""
import harness
import sharding
import steered
from harness import retread


class Refusals(sharding.TestCase):

    def setUp(self):
        super().setUp()
        self.recording = sharding.wandering(0, per_cpu=False).write(self.folder / "first.data")
        self.other = sharding.wandering(2, per_cpu=False).write(self.folder / "second.data")

    def refusal(self, *arguments, status=1):
        output = self.folder / "result"
        output.write_text("earlier")
        result = retread("merge", "-o", output, *arguments, status=status)
        self.assertEqual(output.read_text(), "earlier")
        self.assertEqual(result.stderr.count("retread: "), 1, result.stderr)
        return result.stderr

    def test_missing(self):
        shards = self.shards(9, "stats", self.recording)
        self.assertIn(f"shard 4/9 of {self.recording} is missing, to go with {shards[0]}",
                      self.refusal(*shards[:4], *shards[5:]))
        self.assertIn("shards 0/9, 1/9, 3/9 to 6/9, 8/9 of", self.refusal(shards[2], shards[7]))
        self.assertIn("shards 0/1000000 to 999998/1000000 of",
                      self.refusal(self.shard("999999/1000000", "stats", self.other)))
        self.assertIn("shard 1/2 of", self.refusal(*shards, self.shard("0/2", "stats", self.other)))
        self.assertIn(
            "30/40, ... of",
            self.refusal(*(self.shard(f"{odd}/40", "stats", self.other) for odd in range(1, 40, 2))))
        retread("merge", "--check", shards[2], shards[7])

    def test_repeated(self):
        first, second = self.shards(2, "profile", self.recording)
        copy = self.folder / "copy.data"
        copy.write_bytes(self.recording.read_bytes())
        for twin in second, self.shard("1/2", "profile", copy):
            for options in (), ("--check", ):
                self.assertRegex(self.refusal(*options, first, second, twin),
                                 f"{twin}: repeated: shard 1/2 .* as {second};")

    def test_mismatched(self):
        for command, other, cause in (
            (["stats"], ["profile"], "from 'retread profile'"),
            (["coverage"], ["stats"], "from 'retread stats'"),
            (["stats", "--tid=7"], ["stats", "--tid=8"], "--tid"),
            (["stats"], ["stats", "--tid=0"], "--tid"),
            (["stats"], ["stats", "--time=1us,"], "--time"),
            (["stats"], ["stats", "--cpu=6/94"], "processor"),
            (["profile"], ["profile", "--flat"], "--flat"),
            (["profile"], ["profile", "--weight=time"], "--weight"),
            (["profile"], ["profile", "--inline"], "--inline"),
            (["profile"], ["profile", "--by=module"], "--by"),
            (["profile"], ["profile", "--format=json"], "--format"),
            (["coverage"], ["coverage", "--format=edges"], "--format"),
            (["coverage"], ["coverage", "--module=steered"], "--module"),
        ):
            first, second = self.shard("0/2", *command,
                                       self.recording), self.shard("1/2", *other, self.recording)
            message = self.refusal(first, second)
            for part in f"{second}: mismatched", str(first), cause:
                self.assertIn(part, message)

    def test_options_that_mean_the_same_make_no_mismatch(self):
        raw = self.folder / "trace.pt"
        raw.write_bytes(steered.start("main") + steered.call("main", "f"))
        program = steered.program()
        for command, one, other in (
            (["stats", self.recording], ["--tid=7,8"], ["--tid=8,7,8"]),
            (["coverage", self.recording], ["--module=steered", f"--module={program}"],
             [f"--module={program}", "--module=steered", "--module=steered"]),
            (["stats", raw], ["--elf", program], ["--elf", f"{program.parent}/./{program.name}"]),
        ):
            first = self.shard("0/2", *command, *one)
            retread("merge", first, self.shard("1/2", *command, *other))
            self.assertIn("repeated", self.refusal(first, self.shard("0/2", *command, *other)))
        self.assertIn("where code is mapped",
                      self.refusal(first, self.shard("1/2", "stats", raw, f"--elf={program}:0x500000")))

    def test_a_shard_that_found_other_files(self):
        stripped = self.folder / "stripped" / steered.program().relative_to("/")
        stripped.parent.mkdir(parents=True)
        for flag, command, topic in ("-s", "profile", "symbols"), ("-g", "coverage", "source lines"):
            harness.run("strip", flag, "-o", stripped, steered.program())
            first = self.shard("0/2", command, self.recording)
            second = self.shard("1/2", command, "--symfs", self.folder / "stripped", self.recording)
            self.assertIn(
                f"{second}: mismatched: it and {first} did not find the same {topic} of {steered.program()}",
                self.refusal(first, second))
        first = self.shard("0/2", "stats", self.recording)
        retread("merge", first, self.shard("1/2", "stats", "--symfs", self.folder / "stripped",
                                           self.recording))
        self.assertIn("the same code",
                      self.refusal(first, self.shard("1/2", "stats", "--symfs", self.folder, self.recording)))

    def test_a_selection_that_keeps_nothing_gets_a_warning(self):
        for command in "stats", "profile", "coverage":
            for selection in "--tid=1", "--time=1,2":
                self.assertIn("keep nothing",
                              retread("merge", *self.shards(2, command, selection, self.recording)).stderr)

    def test_another_number_of_shards(self):
        halves, third = self.shards(2, "stats", self.recording), self.shard("2/3", "stats", self.recording)
        self.assertIn(f"{third}: mismatched: it is shard 2/3", self.refusal(*halves, third))

    def test_another_recording_in_the_place_of_one_shard(self):
        shards = self.shards(3, "stats", self.recording)
        data = bytearray(self.recording.read_bytes())
        data[len(data) // 2] ^= 1
        self.recording.write_bytes(data)
        for recording in self.other, self.recording:
            stranger = self.shard("1/3", "stats", recording)
            self.assertRegex(self.refusal(stranger, shards[0], shards[2]),
                             f"shard 1/3 .* missing.* {stranger} is mismatched")

    def test_a_view_that_the_shards_cannot_give(self):
        for command, view, status, cause in (
            (["profile", "--format=json"], "--format=folded", 1, "no call paths"),
            (["profile", "--format=folded"], "--format=callgrind", 1, "no source lines"),
            (["profile"], "--by=module", 1, "no rows by module"),
            (["profile", "--by=module"], "--by=function", 1, "no functions"),
            (["coverage", "--format=drcov"], "--format=lcov", 1, "no functions and lines"),
            (["coverage", "--module=absent"], "--format=text", 1, "no code ran"),
            (["stats"], "--format=folded", 2, "text or json"),
            (["profile"], "--format=lcov", 2, "folded, pprof or callgrind"),
            (["coverage"], "--format=folded", 2, "lcov, drcov or edges"),
            (["stats"], "--top=3", 2, "--top is not for"),
            (["profile"], "--source=x", 2, "--source is not for"),
        ):
            self.assertIn(cause, self.refusal(view, self.shard("0/1", *command, self.recording),
                                              status=status))

    def test_files_that_are_no_shards(self):
        shard = self.shard("0/1", "stats", self.recording)
        self.assertIn(f"{self.recording}: offset 0x0: this is not a shard", self.refusal(self.recording))
        self.assertIn(f"{self.folder}: cannot read", self.refusal(self.folder))
        self.assertIn("absent: cannot open", self.refusal(shard, self.folder / "absent"))
        self.assertIn("name the shards", self.refusal(status=2))
        self.assertIn("would replace one of the shards",
                      retread("merge", "-o", shard, shard, status=2).stderr)
        self.assertIn("this is a shard", retread("stats", shard, status=1).stderr)

    def test_the_option_as_it_is_typed(self):
        whole = retread("stats", "--shard", "1/4", self.recording).stdout
        self.assertNotEqual(whole, retread("stats", self.recording).stdout)
        for text in " 1 / 4 ", "01/04", "1/4\r":
            self.assertEqual(retread("stats", "--shard", text, self.recording).stdout, whole)
        causes = dict.fromkeys(("", "1", "1/", "/4", "-1/4", "1/4/2", "one/4", "1.5/4"), "I/N")
        for text, cause in {**causes, "4/4": "count from 0", "0/0": "from 1", "0/1000001": "1000000"}.items():
            self.assertIn(cause, retread("stats", "--shard", text, self.recording, status=2).stderr)


if __name__ == "__main__":
    harness.main()
