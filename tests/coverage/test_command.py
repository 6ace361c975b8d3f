"""`retread coverage` over several recordings, as JSON, with a limit, and where the trace has gaps."""
import json
import os
import re

import harness
import perfdata
from harness import retread, run

SOURCE = """void outside(void);
void left(void) {}
void right(void) {}
int main(int count, char **words)
{
    if (count > 1)
        left();
    else
        right();
    outside();
    return 0;
}
"""


class Command(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.write("main.c", SOURCE)
        run("gcc", "-shared", "-x", "c", "-", "-o", "liboutside.so", input="void outside(void) {}",
            cwd=self.folder)
        run("gcc", "-g", "main.c", self.folder / "liboutside.so", "-o", "program", cwd=self.folder)
        for name, *arguments in ("left.data", "x"), ("right.data", ):
            retread("record", "-o", name, "--", "./program", *arguments, cwd=self.folder)

    def coverage(self, *words, status=0):
        return retread("coverage", "--module=program", *words, cwd=self.folder, status=status)

    def test_recordings_add_up_and_json_agrees_with_lcov(self):
        both = "left.data", "right.data"
        report = json.loads(self.coverage("--format=json", *both).stdout)
        calls = {function["name"]: function["calls"] for function in report["functions"]}
        self.assertLessEqual(dict(main=2, left=1, right=1).items(), calls.items())
        lcov = self.coverage("--format=lcov", *both).stdout
        self.assertEqual(report["files"][0]["line_counts"],
                         [[int(line), int(count)]
                          for line, count in re.findall(r"^DA:(\d+),(\d+)", lcov, re.M)])
        self.assertEqual(
            report["totals"],
            dict(functions=dict(covered=3, total=3), lines=dict(covered=9, total=9),
                 branches=dict(covered=2, total=2)))
        self.assertEqual((report["complete"], report["gaps"]), (True, 0))
        self.assertIn("absent.data", self.coverage("-o", "out", "absent.data", *both, status=1).stderr)
        self.assertFalse((self.folder / "out").exists())

    def test_fail_under(self):
        self.coverage("--fail-under", "77.7 %", "left.data")
        self.coverage("--fail-under=100", "left.data", "right.data")
        self.assertIn(
            "7 of 9 lines are covered, which is 77.77%",
            self.coverage("--fail-under=77.8%", "--format=lcov", "-o", "out", "left.data", status=4).stderr)
        self.assertIn("LH:7", (self.folder / "out").read_text())
        self.coverage("--fail-under=80", "--shard=0/1", "-o", "shard", "left.data")
        retread("merge", self.folder / "shard", status=4)
        self.assertIn("none is listed",
                      self.coverage("--fail-under=1", "--source=absent", "left.data", status=1).stderr)
        for wrong in ["--fail-under=101"], ["--fail-under=most"], ["--fail-under=5", "--format=edges"]:
            self.coverage(*wrong, "left.data", status=2)

    def test_fail_under_counts_nothing_of_the_system(self):
        self.write("main.c",
                   "#include <stdlib.h>\nint main(int count, char **words) { return atoi(words[1]); }")
        run("gcc", "-g", "-O2", "main.c", "-o", "program", cwd=self.folder)
        retread("record", "--", "./program", "0", cwd=self.folder)

        def files(*words, status=0):
            report = retread("coverage", "--format=json", *words, cwd=self.folder, status=status).stdout
            return {os.path.basename(file["path"]) for file in json.loads(report)["files"]}

        self.assertIn("stdlib.h", files("--module=program"))
        self.assertEqual(files("--fail-under=100"), {"main.c"})
        self.assertIn("stdlib.h", files("--fail-under=1", "--all-sources", "--module=program"))

    def test_fail_under_counts_an_installed_library_only_if_it_is_named(self):
        installed = self.folder / "root/usr/lib/libinstalled.so"
        installed.parent.mkdir(parents=True)
        self.write("installed.c", "void unused(void) {}\nvoid used(void) { for (;;); }")
        run("gcc", "-g", "-shared", "-nostdlib", "installed.c", "-o", installed, cwd=self.folder)
        used = 0x10000 + int(re.search(r"(\w+) T used", run("nm", installed).stdout)[1], 16)
        data = perfdata.PerfData()
        data.mmap(7, 0x10000, 0x2000, "/usr/lib/libinstalled.so")
        data.trace(perfdata.psb() + perfdata.pge(used) + perfdata.fup(used + 1) + perfdata.pgd(), tid=7)
        words = "coverage", "--symfs", self.folder / "root", data.write(self.folder / "perf.data")
        self.assertIn("installed.c", retread(*words).stdout)
        self.assertIn("none is listed", retread(*words, "--fail-under=1", status=1).stderr)
        retread(*words, "--fail-under=1", "--module=libinstalled.so")

    def test_a_limit_holds_when_nobody_reads_the_output(self):
        retread("record", "-o", "longer.data", "--", "sh", "-c", "./program", cwd=self.folder)
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        for status, *words in ((4, "coverage", "--module=program", "--fail-under=80", "left.data"),
                               (0, "coverage", "--module=program", "--fail-under=70", "left.data"),
                               (4, "diff", "--force", "--fail-above=0%", "left.data", "longer.data"),
                               (0, "diff", "--force", "--fail-above=0%", "longer.data", "left.data")):
            retread(*words, cwd=self.folder, stdout=writer, status=status)

    def test_code_may_have_run_in_a_gap_or_outside_a_snapshot(self):
        self.assertIn("right  [never ran]", self.coverage("left.data").stdout)
        retread("record", "--snapshot=4K", "--", "./program", "x", cwd=self.folder)
        self.assertIn("right  [not seen]", self.coverage().stdout)

        (self.folder / "liboutside.so").unlink()
        text = self.coverage("left.data").stdout
        self.assertIn("right  [not seen]", text)
        self.assertNotIn("never ran", text)
        gaps = json.loads(retread("stats", "--json", self.folder / "left.data").stdout)["gaps"]
        self.assertIn(f"The trace has {gaps} gap", text)
        for shard in "0", "1":
            self.coverage(f"--shard={shard}/2", "-o", shard, "left.data")
        self.assertEqual(retread("merge", "0", "1", cwd=self.folder).stdout, text)


if __name__ == "__main__":
    harness.main()
