"""`retread diff --first` of a passing and a failing input."""
import json
from pathlib import Path

import harness
from harness import retread
from programs import recorded

FIELDS = Path(__file__).resolve().parent / "programs/fields.c"
# The fields differ in length, so that the C library takes other paths long before the program does.
PASSING, FAILING = "a=1,b=2,c=3,d=4", "a_much_longer_name_than_the_other_has=1000000,b=22,c=-3,d=4"


def line_with(text):
    return next(number for number, line in enumerate(FIELDS.read_text().splitlines(), 1) if text in line)


class First(harness.TestCase):
    def runs(self, flags, *more, inputs=(PASSING, FAILING)):
        program = recorded(FIELDS, *flags, arguments=("a=1",)) / "program"
        for index, text in enumerate(inputs):
            retread("record", "-o", self.folder / f"{index}.data", "--", program, text, *more)
        return self.folder / "0.data", self.folder / "1.data"

    def first(self, *arguments):
        return json.loads(retread("diff", "--first", "--format=json", *arguments).stdout)

    def assert_parts_at_the_check(self, result, caller):
        self.assertEqual((result["function"], result["line"], result["occurrence"]),
                         ("add_field", line_with("decides"), 3))
        self.assertNotEqual(result["before"]["taken"], result["after"]["taken"])
        self.assertEqual(result["stack"][-3:], [caller, "add_fields", "add_field"])

    def test_it_finds_the_branch_in_the_program_and_not_one_in_the_c_library(self):
        for flags in ["-O0"], ["-O2"], ["-O2", "-static"]:
            with self.subTest(flags):
                self.assert_parts_at_the_check(self.first(*self.runs(flags)), "main")

    def test_the_text(self):
        text = retread("diff", "--first", *self.runs(["-O0"])).stdout
        self.assertIn(f"first part in add_field (fields.c:{line_with('decides')})\n", text)
        self.assertRegex(text, rf"after +does not take the branch, and goes on .*:{line_with('refuses')}\)\n"
                               r'.*\| return puts\("negative"\);')
        self.assertRegex(text, rf"#1 add_fields \(fields.c:{line_with('calls')}\)\n +#2 main ")

    def test_threads_are_paired(self):
        result = self.first(*self.runs(["-O0"], "thread"))
        self.assert_parts_at_the_check(result, "start_thread")
        self.assertEqual((result["after"]["threads"], result["parting_threads"]), (2, 1))

    def test_runs_that_take_one_path_never_part_unless_the_c_library_is_compared(self):
        runs = self.runs(["-O0"], inputs=("a=1,b=2", "a=1000,b=2"))
        self.assertIn("never part", retread("diff", "--first", *runs).stdout)
        result = self.first("--module=libc.so.6", *runs)
        self.assertTrue(result["module"].endswith("libc.so.6"))

    def test_other_builds_and_other_programs_get_a_message(self):
        ours = recorded(FIELDS, "-O0", arguments=("a=1",)) / "perf.data"
        rebuilt = recorded(FIELDS, "-O2", arguments=("a=1",)) / "perf.data"
        self.assertIn("builds of 'program'", retread("diff", "--first", ours, rebuilt, status=1).stderr)
        other = self.folder / "true.data"
        retread("record", "-o", other, "--", "/bin/true")
        self.assertIn("unrelated", retread("diff", "--first", ours, other, status=1).stderr)
        self.assertIn("no code ran", retread("diff", "--first", "--module=x", ours, ours, status=1).stderr)


if __name__ == "__main__":
    harness.main()
