"""Which function an address is and what it is called, in each command's output, against nm and addr2line."""
import json
import re
from pathlib import Path

import harness
from harness import retread, run

PROGRAMS = Path(__file__).parent / "programs"


class Case(harness.TestCase):
    def record(self):
        retread("record", "--", "./program", cwd=self.folder)

    def output(self, *arguments, **options):
        return retread(*arguments, cwd=self.folder, **options).stdout

    def rows(self, *options):
        rows = json.loads(self.output("profile", "--format=json", "--top=0", *options))["functions"]
        return [row for row in rows if row["module"] == "program"]

    def calls(self, name):
        lines = self.output("calls", "--format=json", "--depth=1", "--function", name).splitlines()
        return [call["name"] for call in map(json.loads, lines) if "name" in call]


class Namesakes(Case):
    def build(self, *flags, third="third.c"):
        copy = self.write(third, (PROGRAMS / "second.c").read_text().replace("ENTRY second", "ENTRY third"))
        run("gcc", "-g", "-O2", *flags, PROGRAMS / "first.c", PROGRAMS / "second.c", copy, "-o", "program",
            cwd=self.folder)
        self.record()

    def steps(self):
        return {row["name"]: row["calls"] for row in self.rows() if row["name"].startswith("step")}

    def addresses(self):
        return sorted(int(address, 16) for address in
                      re.findall(r"^(\w+) t step$", run("nm", self.folder / "program").stdout, re.M))

    def test_each_view_tells_them_apart_and_cold_parts_stay_with_their_own(self):
        self.build()
        expected = {"step@first.c": 3, "step@second.c": 5, "step@third.c": 7}
        self.assertEqual(run("nm", self.folder / "program").stdout.count("step.cold"), 3)
        self.assertEqual(self.steps(), expected)
        functions = json.loads(self.output("coverage", "--module=program", "--format=json"))["functions"]
        steps = [function for function in functions if function["name"].startswith("step")]
        self.assertEqual({step["name"]: step["calls"] for step in steps}, expected)
        self.assertEqual([int(step["address"], 16) for step in steps], self.addresses())
        self.assertEqual({step["bytes"]["covered"] == step["bytes"]["total"] for step in steps}, {True})
        self.assertEqual(
            set(re.findall(r"(\w+);(step\S*);complain", self.output("profile", "--format=folded"))),
            {("main", "step@first.c"), ("second", "step@second.c"), ("third", "step@third.c")})
        self.assertEqual(set(re.findall(r" (step\S*)\+0x0 ", self.output("insns"))),
                         {*expected, *(name.replace("@", ".cold@") for name in expected)})
        lcov = self.output("coverage", "--module=program", "--format=lcov")
        self.assertCountEqual(re.findall(r"FNDA:(\d+),step$", lcov, re.M), "357")

        self.assertEqual(len(self.calls("step")), 15)
        for spelling in "step@second.c", "second.c:step":
            self.assertEqual(self.calls(spelling), ["step@second.c"] * 5)

    def test_the_address_is_added_where_the_files_share_a_name_too(self):
        self.build("-fuse-ld=lld", third="other/second.c")
        _, second, third = self.addresses()
        self.assertEqual(self.steps(),
                         {"step@first.c": 3, f"step@second.c:{second:#x}": 5, f"step@second.c:{third:#x}": 7})

    def test_inlined_ones_are_rows_of_their_own(self):
        self.build()
        self.assertCountEqual([row["name"] for row in self.rows("--inline") if row["inlined"]],
                              ["blend@first.c", "blend@second.c", "blend@third.c"])

    def test_shards_keep_them_apart(self):
        self.build()
        for command in ("profile", "--inline", "--top=0"), ("coverage", "--module=program"):
            for shard in range(2):
                self.output(*command, f"--shard={shard}/2", "-o", f"{shard}.shard")
            self.assertEqual(self.output("merge", "1.shard", "0.shard"), self.output(*command))


class ScopedAndFolded(Case):
    def setUp(self):
        super().setUp()
        run("clang++", "-g", "-O1", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all",
            PROGRAMS / "scoped.cc", "-o", "program", cwd=self.folder)
        self.record()

    def test_a_last_name_is_enough_where_it_is_unambiguous(self):
        handlers = ["net::Server::handle(int)", "net::Server::handle(long)"]
        for spelling in "handle", "Server::handle", " net::Server::handle\r":
            self.assertEqual(self.calls(spelling), handlers)
        self.assertEqual(self.calls("handle(long)"), handlers[1:])
        self.assertEqual(self.calls("finish"), ["finish()"])
        self.assertEqual(self.calls("step"), ["disk::step()"])  # glibc has an obsolete step()
        retread("calls", "--function=::handle", cwd=self.folder, status=1)
        self.assertRegex(retread("calls", "--function=reset", cwd=self.folder, status=1).stderr,
                         "'net::Server::reset', 'disk::reset'; give more of the name")
        self.assertIn("no function named",
                      retread("calls", "--function=andle", cwd=self.folder, status=1).stderr)

    def test_a_folded_function_has_each_of_its_names(self):
        names = {"disk::count_read()", "disk::count_written()"}
        for name in "disk::count_read", "count_written":
            self.assertEqual(len(self.calls(name)), 1)
        functions = json.loads(self.output("coverage", "--module=program", "--format=json"))["functions"]
        for rows in self.rows(), functions:
            self.assertEqual([{row["name"], *row["same_code_as"]} for row in rows if "same_code_as" in row],
                             [names])
        lcov = self.output("coverage", "--module=program", "--format=lcov")
        self.assertEqual(len(re.findall(r"FNDA:1,_ZN4disk\d+count_", lcov)), 2)
        self.assertRegex(self.output("profile", "--top=0"),
                         r"count_\w+\(\)  \[same code as disk::count_\w+\(\)\]")


if __name__ == "__main__":
    harness.main()
