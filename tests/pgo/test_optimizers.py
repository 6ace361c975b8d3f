"""clang, gcc and BOLT take our profiles, whose counts are those of their own instrumentation."""
import collections
import json
import re
import shutil
from pathlib import Path

import harness
from harness import run
from installation import needs_packages
from pgo import MACHINE, profile, read_gcc, read_llvm
from programs import recorded

FUNCTIONS = "add", "rotate", "fibonacci", "step", "compare", "main"
INDIRECT = ("add", "0"), ("rotate", "0")
FOR_PROFILING = "-fdebug-info-for-profiling"


def tool(name):
    """Debian keeps LLVM's tools under their plain names in a folder for each version. clang's comes first."""
    beside_clang = Path(shutil.which("clang")).resolve().with_name(name)
    return beside_clang if beside_clang.exists() else max(Path("/usr/lib").glob(f"llvm-*/bin/{name}"))


def ranges_and_branches(folder):
    """The input of llvm-profgen, from the list of every instruction that ran and from objdump."""
    dump = run("objdump", "-d", "--no-show-raw-insn", "-j", ".text", folder / "program").stdout
    listed = re.findall(r"^ +(\w+):\t", dump, re.M)
    following = dict(zip(listed, [*listed[1:], None]))
    ran = harness.retread("insns", "--format=addr", cwd=folder).stdout.split()
    ranges, branches, start = collections.Counter(), collections.Counter(), None
    for source, target in zip(ran, ran[1:]):
        if following.get(source) != target and (source in following or target in following):
            ranges[f"{start}-{source}"] += source in following
            branches[f"{source if source in following else 1}->{target}"] += target in following
            start = target
    return "".join(f"{len(+table)}\n" + "".join(f"{key}:{count}\n" for key, count in (+table).items())
                   for table in (ranges, branches))


@needs_packages("test-pgo")
class Optimizers(harness.TestCase):
    maxDiff = None

    def rebuild(self, compiler, original, *flags):
        """Gives the compiler's notes, once the program is known to give the same output."""
        built = run(compiler, "-O2", "-g", "-Wall", "-Werror", *flags, MACHINE, "-o", self.folder / "rebuilt")
        self.assertEqual(run(self.folder / "rebuilt").stdout, run(original / "program").stdout)
        return built.stderr

    def test_llvm_profgen_makes_the_same_profile(self):
        for flags in ["-O2"], ["-O3", FOR_PROFILING], ["-O0"]:
            folder = recorded(MACHINE, *flags, "-no-pie", "-fno-pie", compiler="clang")
            run(tool("llvm-profgen"), "--binary", folder / "program", "--use-offset=0", "--format=text",
                "--unsymbolized-profile", self.write("ranges", ranges_and_branches(folder)),
                "--output", self.folder / "theirs")
            entries, lines = read_llvm(profile(folder, "llvm").decode())
            their_entries, their_lines = read_llvm((self.folder / "theirs").read_text())
            self.assertGreater(len(lines), 25)
            self.assertEqual(entries, {name: their_entries[name] for name in entries})
            # It also lists the instructions without a line, as the line 0.
            self.assertEqual(lines, {key: value for key, value in their_lines.items()
                                     if key[0] in entries and float(key[-1]) < 60000})

    def test_clang_applies_it_and_its_instrumentation_counts_the_same_calls(self):
        folder = recorded(MACHINE, "-O2", FOR_PROFILING, compiler="clang")
        ours = self.write("ours", profile(folder, "llvm"))
        use = f"-fprofile-sample-use={ours}", FOR_PROFILING
        # The rest is in prologues, which do not exist yet when the profile is applied.
        strict = "-mllvm", "-sample-profile-check-sample-coverage=70"
        self.assertEqual(self.rebuild("clang", folder, *use, *strict), "")
        code = run("clang", "-O2", "-g", *use, "-S", "-emit-llvm", "-o", "-", MACHINE).stdout
        self.assertIn('"branch_weights"', code)
        self.assertRegex(code, r'"function_entry_count", i64 9300[01]')

        run("clang", "-O2", "-fprofile-instr-generate=raw", MACHINE, "-o", "counting", cwd=self.folder)
        run("./counting", cwd=self.folder)
        shown = run(tool("llvm-profdata"), "show", "--all-functions", self.folder / "raw").stdout
        counted = dict(re.findall(r"^  (\w+):\n.*\n.*\n +Function count: (\d+)", shown, re.M))
        self.assertEqual(read_llvm(ours.read_text())[0], {name: int(counted[name]) for name in FUNCTIONS})

    def test_line_tables_alone_give_the_same_lines_and_a_warning(self):
        described = recorded(MACHINE, "-O0", "-no-pie", "-fno-pie", compiler="clang")
        whole = read_llvm(profile(described, "llvm").decode())
        result = harness.retread("profile", "--format=llvm",
                                 cwd=recorded(MACHINE, "-O0", "-gline-tables-only", compiler="clang"))
        self.assertEqual(read_llvm(result.stdout), whole)
        self.assertIn(FOR_PROFILING, result.stderr)

    def test_gcc_applies_it_and_promotes_the_indirect_call(self):
        folder = recorded(MACHINE, "-O2")
        ours = self.write("ours", profile(folder, "gcc"))
        self.assertEqual(self.rebuild("gcc", folder, f"-fauto-profile={ours}"), "")
        notes = self.rebuild("gcc", folder, f"-fauto-profile={ours}", "-fopt-info")
        self.assertRegex(notes, r"Indirect call -> direct call.* add")
        lines = read_gcc(ours.read_bytes())[1]
        self.assertEqual(lines["step", 4], (20000, ["add:15000", "rotate:5000"]))
        self.assertIn(("step", "2:next_random", "2:mix"), {key[:-1] for key in lines})

    def test_gcov_counts_the_same_lines_and_calls(self):
        entries, lines = read_gcc(profile(recorded(MACHINE, "-O0"), "gcc"))
        run("gcc", "--coverage", MACHINE, "-o", "counting", cwd=self.folder)
        run("./counting", cwd=self.folder)
        report = run("gcov", "--json-format", "--stdout", *self.folder.glob("*.gcda")).stdout
        file, = json.loads(report)["files"]
        self.assertEqual(entries, {each["name"]: each["execution_count"] for each in file["functions"]})
        starts = {each["name"]: each["start_line"] for each in file["functions"]}
        theirs = {(line["function_name"], line["line_number"] - starts[line["function_name"]]): line["count"]
                  for line in file["lines"] if line["line_number"] not in starts.values()}
        self.assertGreater(len(theirs), 20)
        self.assertEqual({key: lines[key][0] for key in theirs}, theirs)

    def bolt(self, *arguments):
        result = run(*arguments, cwd=self.folder)
        self.assertNotRegex(result.stdout + result.stderr, r"(?i)WARNING(?!: debug info)|stale|invalid")
        return result.stdout

    def test_bolt_matches_all_of_it_and_its_instrumentation_counts_the_same_edges(self):
        def edges(name):
            rows = map(str.split, (self.folder / name).read_text().splitlines())
            return {(row[1], row[2], row[4], row[5]): int(row[7]) for row in rows
                    if row[1] in FUNCTIONS and row[4] in FUNCTIONS and int(row[7])}

        for flags in [], ["-no-pie", "-fno-pie"]:
            folder = recorded(MACHINE, "-O2", "-Wl,-q", "-fno-reorder-blocks-and-partition", *flags)
            program = folder / "program"
            ours = self.write("ours", profile(folder, "bolt", "--module=program"))
            said = self.bolt(tool("perf2bolt"), program, "--pa", "-p", ours, "-o", "ours.fdata")
            self.assertEqual(re.findall(r"(?:mismatching|unknown regions).*: (\d+)", said), ["0", "0"])
            self.bolt(tool("llvm-bolt"), program, "-data=ours.fdata", "-reorder-blocks=ext-tsp", "-o", "new")
            self.assertEqual(run(self.folder / "new").stdout, run(program).stdout)

            self.bolt(tool("llvm-bolt"), program, "-instrument", "-o", "counting",
                      "-instrumentation-file", self.folder / "theirs.fdata")
            run(self.folder / "counting")
            self.assertGreater(len(edges("theirs.fdata")), 15)
            direct = edges("ours.fdata")
            indirect = {key[2]: direct.pop(key) for key in list(direct) if key[2:] in INDIRECT}
            self.assertEqual(indirect, {"add": 15000, "rotate": 5000})
            # Its instrumentation misses the indirect calls of a position-independent program.
            self.assertEqual(direct, {key: count for key, count in edges("theirs.fdata").items()
                                      if key[2:] not in INDIRECT})


if __name__ == "__main__":
    harness.main()
