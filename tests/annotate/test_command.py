"""`retread annotate`, against objdump, the listing of every instruction, and counts that the source fixes."""
import collections
import json
import re
from pathlib import Path

import harness
from programs import ODD_NAME, recorded

DISPATCH = Path(__file__).resolve().parent / "programs/dispatch.c"
FIXED = "-no-pie", "-fno-pie"


def annotate(folder, *arguments, **options):
    return harness.retread("annotate", *arguments, cwd=folder, **options)


def functions(folder, *arguments):
    return json.loads(annotate(folder, "--format=json", *arguments).stdout)["functions"]


def line_with(text):
    return next(number for number, line in enumerate(DISPATCH.read_text().splitlines(), 1) if text in line)


class Annotate(harness.TestCase):
    def test_it_lists_what_objdump_does_with_the_counts_of_the_trace(self):
        for level in "-O0", "-O2":
            folder = recorded(DISPATCH, level, *FIXED)
            function, = functions(folder, "dispatch")
            dump = "".join(harness.run("objdump", "--no-show-raw-insn", f"--disassemble={part}",
                                       folder / "program").stdout for part in ("dispatch.cold", "dispatch"))
            self.assertEqual("<dispatch.cold>:" in dump, level == "-O2")
            listed = {int(row["address"], 16): row["count"] for row in function["instructions"]}
            self.assertEqual(list(listed), sorted(int(a, 16) for a in re.findall(r"^ +(\w+):\t", dump, re.M)))
            ran = collections.Counter(harness.retread("insns", "--format=addr", cwd=folder).stdout.split())
            self.assertEqual(listed, {address: ran[f"{address:x}"] for address in listed})
            self.assertEqual(function["self"], sum(listed.values()))

    def test_branches_have_their_ratios_and_indirect_calls_their_targets(self):
        function, = functions(recorded(DISPATCH, "-O0", *FIXED), "dispatch")
        branch, = (row for row in function["instructions"]
                   if "taken" in row and row["line"] == line_with("decides"))
        self.assertEqual((branch["taken"], branch["count"]), (900, 1000))
        call, = (row for row in function["instructions"] if row["text"].startswith("call r"))
        self.assertEqual([(target["function"], target["count"]) for target in call["targets"]],
                         [("add", 750), (ODD_NAME, 250)])
        lines = {line["line"]: line.get("count") for line in function["lines"]}
        self.assertEqual([lines[line_with(text)] for text in ("indirect", "scaled", "never", "without code")],
                         [1000, 100, 0, None])

    def test_the_text_reads_as_source_with_its_instructions(self):
        folder = recorded(DISPATCH, "-O2")
        text = annotate(folder, "dispatch").stdout
        self.assertRegex(text, r"^dispatch \(program\): \d+ instructions, [\d.]+% of all\n")
        self.assertIn(f"dispatch.c:{line_with('indirect')} | handlers[i % 4](i);", text)
        self.assertRegex(text, r"1000 +\w+  call r\w+\n +750 \(75.0%\) to add \(dispatch.c:\d+\)\n")
        self.assertRegex(text, r"; taken (900|100) of 1000 \([19]0.0%\)")
        self.assertRegex(text, r" 0 +\w+  call 0x\w+ +; abort@plt")
        self.assertIn("push %rbx", annotate(folder, "--att", "dispatch").stdout)
        self.assertRegex(annotate(folder, "--format=source", "dispatch").stdout,
                         rf"% +100 +{line_with('scaled')} \|     sum \*= value")

    def test_a_function_that_was_only_inlined_is_shown_where_it_ran(self):
        function, = functions(recorded(DISPATCH, "-O2"), "scale")
        self.assertEqual((function["name"], function["inlined_in"]), ("scale", "dispatch"))
        self.assertEqual({row["count"] for row in function["instructions"]}, {100})

    def test_moved_sources_are_found_in_another_folder(self):
        folder = recorded(DISPATCH, "-O0", *FIXED)
        text = DISPATCH.read_text().replace("    sum += value;", "\tsum += \x1b;")
        self.write("programs/dispatch.c", "\ufeff" + text.replace("\n", "\r\n"))
        function, = functions(folder, "add", "--source-dir", self.folder)
        self.assertIn("        sum += \x1b;", [line["source"] for line in function["lines"]])
        self.assertIn("| sum += \\x1b;\n", annotate(folder, "add", "--source-dir", self.folder).stdout)

    def test_what_did_not_run_gets_a_message(self):
        folder = recorded(DISPATCH, "-O2")
        self.assertIn("near names: 'dispatch'", annotate(folder, "dispatc", status=1).stderr)
        self.assertIn("no function", annotate(folder, "--module=libc.so.6", "dispatch", status=1).stderr)
        self.assertIn("no code ran in a module", annotate(folder, "--module=x", "dispatch", status=1).stderr)
        self.assertIn("build it with -g", annotate(folder, "--format=source", "_start", status=1).stderr)
        self.assertIn("name a function", annotate(folder, status=2).stderr)


if __name__ == "__main__":
    harness.main()
