"""`retread diff` of two builds, between which a strlen() has moved into a loop."""
import collections
import json
import shutil
from pathlib import Path

import harness
from harness import retread
from programs import recorded

LETTERS = Path(__file__).resolve().parent / "programs/letters.c"


def diff(*arguments):
    return json.loads(retread("diff", "--format=json", *arguments).stdout)


def folded(recording):
    lines = retread("profile", "--format=folded", recording).stdout.splitlines()
    return collections.Counter({line.rsplit(" ", 1)[0]: int(line.rsplit(" ", 1)[1]) for line in lines})


class Builds(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.old = recorded(LETTERS, "-O0") / "perf.data"
        cls.new = recorded(LETTERS, "-O0", "-DMOVED") / "perf.data"

    def record(self, name, program):
        shutil.copy(program, self.folder / name)
        retread("record", "-o", f"{name}.data", "--", f"./{name}", cwd=self.folder)
        return self.folder / f"{name}.data"

    def test_the_largest_change_comes_first_and_the_counts_are_those_of_the_profiles(self):
        result = diff(self.old, self.new)
        first = result["functions"][0]
        self.assertIn("strlen", first["name"])
        self.assertEqual(first["calls_after"] - first["calls_before"], 2000)
        changes = [abs(row["after"] - row["before"]) for row in result["functions"]]
        self.assertEqual(changes, sorted(changes, reverse=True))
        for side, recording in ("before", self.old), ("after", self.new):
            profile = json.loads(retread("profile", "--format=json", recording).stdout)
            self.assertEqual(result[side], profile["total"])
            self.assertEqual(sum(row[side] for row in result["functions"]), profile["total"])
            for name in "checksum", "count_letters", first["name"]:
                self.assertEqual([row[side] for row in result["functions"] if row["name"] == name],
                                 [row["self"] for row in profile["functions"] if row["name"] == name])

    def test_the_text_names_the_function_and_its_caller(self):
        lines = retread("diff", "--by=path", self.old, self.new).stdout.splitlines()
        self.assertRegex(lines[0], r"^\d+ instructions before, \d+ after: \d+ more \(\+[\d.]+%\)$")
        self.assertRegex(lines[3],
                         r"^ *\+\d+ .* 1 -> 2001 +libc.so.6 .* main > count_letters > \w*strlen\w*$")
        self.assertNotIn("checksum", "".join(lines))
        self.assertRegex(retread("diff", self.new, self.old).stdout.splitlines()[3], r"^ *-\d+ .*strlen")

    def test_lines_that_only_moved_have_not_changed(self):
        rows = diff("--by=line", "--flat", self.old, self.new)["functions"]
        rows = [row for row in rows if (row["file"] or "").endswith("letters.c")]
        self.assertEqual({row["name"] for row in rows if row["before"] != row["after"]}, {"count_letters"})
        moves = {row["line_after"] - row["line_before"] for row in rows
                 if row["name"] == "count_letters" and row["before"] == row["after"]}
        self.assertEqual([move > 10 for move in moves], [True, True])

    def test_folded_stacks_have_both_weights(self):
        sides = collections.Counter(), collections.Counter()
        for line in retread("diff", "--format=folded", self.old, self.new).stdout.splitlines():
            stack, *weights = line.rsplit(" ", 2)
            for side, weight in zip(sides, weights):
                side[stack] += int(weight) if "main" in stack.split(";") else 0
        for side, recording in zip(sides, (self.old, self.new)):
            self.assertEqual(+side, {stack: weight for stack, weight in folded(recording).items()
                                     if "main" in stack.split(";")})

    def test_time_adds_up_to_that_of_the_profiles(self):
        result = diff("--weight=time", self.old, self.new)
        profile = json.loads(retread("profile", "--weight=time", "--format=json", self.new).stdout)
        self.assertEqual((result["unit"], result["after"]), ("nanoseconds", profile["total"]))

    def test_a_program_is_matched_under_another_name_and_with_clones(self):
        renamed = self.record("other", recorded(LETTERS, "-O2", "-DMOVED") / "program")
        self.assertIn("checksum.constprop", harness.run("nm", self.folder / "other").stdout)
        row, = (row for row in diff(self.old, renamed)["functions"] if "checksum" in row["name"])
        self.assertEqual((row["name"], row["module"]), ("checksum", "other"))
        self.assertGreater(row["before"], row["after"])
        self.assertGreater(row["after"], 0)

    def test_the_gate_is_exact(self):
        result = diff(self.old, self.new)
        growth = (result["after"] - result["before"]) * 10000 // result["before"] / 100
        output = self.folder / "out"
        failed = retread("diff", f"--fail-above={growth:.2f}%", "-o", output, self.old, self.new, status=4)
        self.assertIn("--fail-above allows", failed.stderr)
        self.assertIn("strlen", output.read_text())
        retread("diff", f"--fail-above={growth + 0.02:.2f}%", self.old, self.new)
        retread("diff", "--fail-above=0%", self.new, self.old)
        self.assertIn("no change", retread("diff", "--flat", "--fail-above=0%", self.old, self.old).stdout)

    def test_the_gate_does_not_pass_counts_that_are_too_low(self):
        cut = self.write("cut.data", self.new.read_bytes()[:self.new.stat().st_size * 3 // 4])
        gate = retread("diff", "--force", "--fail-above=900%", self.new, cut, status=3)
        self.assertIn("not whole", gate.stderr)

    def test_unrelated_recordings_get_a_message(self):
        fields = recorded(LETTERS.with_name("fields.c"), "-O0", arguments=("a=1",)) / "perf.data"
        for other in fields, self.record("true", "/bin/true"):
            self.assertIn("are unrelated", retread("diff", self.old, other, status=1).stderr)
            self.assertIn("checksum", retread("diff", "--force", self.old, other).stdout)

    def test_wrong_usage(self):
        for arguments in ([self.old], ["--first", "--by=line", self.old, self.new],
                          ["--flat", "--by=path", self.old, self.new], ["-o", self.new, self.old, self.new]):
            retread("diff", *arguments, status=2)


if __name__ == "__main__":
    harness.main()
