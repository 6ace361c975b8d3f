"""The formats of `retread coverage`, against gcov, genhtml, objdump and perf."""
import collections
import html
import json
import re
import struct
from pathlib import Path

import harness
import perfdata
from programs import ODD_NAME, recorded

PATHS = Path(__file__).resolve().parent / "programs/paths.c"
THROWS = PATHS.with_name("throws.cc")
INLINED = PATHS.with_name("inlined.cc")
CROWD = harness.SOURCE / "tests/timeline/programs/crowd.c"


def coverage(folder, form, *options, **run_options):
    return harness.retread("coverage", "--strict", "--format", form, "--module", "program", *options,
                           cwd=folder, **run_options).stdout


def lcov(folder, source):
    """The entries of one source file, by key."""
    entries = collections.defaultdict(list)
    for line in coverage(folder, "lcov", "--source", source.name).splitlines():
        key, _, value = line.partition(":")
        entries[key].append(value.split(","))
    return entries


def lines_of(entries):
    return {int(line): int(count) for line, count in entries["DA"]}


def calls_of(entries):
    return {name: int(count) for count, name in entries["FNDA"]}


def gcov(folder, source):
    report = json.loads(harness.run("gcov", "--json-format", "--stdout", *folder.glob("*.gcda")).stdout)
    file, = (file for file in report["files"] if file["file"].endswith(source.name))
    lines = collections.Counter()
    for line in file["lines"]:
        lines[line["line_number"]] += line["count"]
    return lines, {function["name"]: function["execution_count"] for function in file["functions"]}


def line_with(source, text):
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1) if text in line)


def edges(text):
    return [line.split("\t") for line in text.splitlines()]


def objections_of_lcov_2(entries, is_function=lambda name: True):
    """The lines that fail its checks of consistency, which lcov 1 does not make."""
    lines, calls, starts = lines_of(entries), calls_of(entries), collections.Counter()
    for line, name in entries["FN"]:
        starts[int(line)] += calls[name]
    firsts = sorted({int(line) for line, name in entries["FN"] if is_function(name)})
    outcomes = collections.Counter()
    for line, _, _, count in entries["BRDA"]:
        outcomes[int(line)] += int(count.replace("-", "0"))
    return [first for first, end in zip(firsts, [*firsts[1:], max(lines) + 1])
            if bool(starts[first]) != any(lines.get(line) for line in range(first, end))
            ] + [line for line, count in outcomes.items() if bool(count) != bool(lines[line])]


class AgainstGcov(harness.TestCase):
    def assert_agree(self, folder, source, counted, least):
        ours, (theirs, _) = lines_of(lcov(folder, source)), gcov(counted, source)
        both = ours.keys() & theirs.keys()  # gcov also lists labels and function heads, which have no code
        self.assertGreaterEqual(len(both), least * len(theirs))
        self.assertEqual({bool(theirs[line]) for line in both}, {True, False})
        self.assertEqual([line for line in sorted(both) if bool(ours[line]) != bool(theirs[line])], [])

    def test_lines(self):
        for source, compiler in (PATHS, "gcc"), (THROWS, "g++"):
            counted = recorded(source, "-O0", "--coverage", compiler=compiler)
            with self.subTest(source.name, build="the one that gcov counts"):
                self.assert_agree(counted, source, counted, 0.75)
            for level, least in ("-O0", 0.75), ("-O2", 0.5):
                with self.subTest(source.name, build=level):
                    self.assert_agree(recorded(source, level, compiler=compiler), source, counted, least)

    def test_calls(self):
        for source, compiler in (PATHS, "gcc"), (THROWS, "g++"):
            _, theirs = gcov(recorded(source, "-O0", "--coverage", compiler=compiler), source)
            ours = calls_of(lcov(recorded(source, "-O0", compiler=compiler), source))
            # A destructor has two names.
            self.assertEqual({name.replace("D1Ev", "D2Ev"): count for name, count in ours.items()}, theirs)

    def test_counts_of_a_loop(self):
        theirs, _ = gcov(recorded(PATHS, "-O0", "--coverage"), PATHS)
        entries = lcov(recorded(PATHS, "-O0"), PATHS)
        line = line_with(PATHS, "4 of 10")
        for number in range(line - 1, line + 5):
            self.assertEqual(lines_of(entries)[number], theirs[number], number)
        self.assertEqual(sorted(row[3] for row in entries["BRDA"] if row[0] == str(line)), ["4", "6"])
        unreached = str(line_with(PATHS, "value > 3"))
        self.assertEqual([row[3] for row in entries["BRDA"] if row[0] == unreached], ["-", "-"])


class Formats(harness.TestCase):
    def genhtml(self, folder, *options):
        harness.retread("coverage", "--format", "lcov", "-o", self.folder / "run.info", cwd=folder)
        result = harness.run("genhtml", "--branch-coverage", *options, "-o", "html", "run.info",
                             cwd=self.folder)
        self.assertEqual(re.sub(r".*derive function end lines.*\n.*\n", "", result.stderr), "")
        return result.stdout

    def test_genhtml_comes_to_the_same_sums(self):
        for folder in recorded(PATHS, "-O2"), recorded(INLINED, "-O2", compiler="g++"):
            self.assert_same_sums(self.genhtml(folder))

    def assert_same_sums(self, summary):
        info = (self.folder / "run.info").read_text()
        for key, noun in ("L", "lines"), ("FN", "functions"), ("BR", "branches"):
            hit, found = (sum(map(int, re.findall(rf"^{key}{part}:(\d+)", info, re.M))) for part in "HF")
            self.assertIn(f"({hit} of {found} {noun})", summary)

    def test_the_tracefile_passes_the_checks_of_lcov_2(self):
        for source, compiler in (INLINED, "g++"), (THROWS, "g++"), (PATHS, "gcc"):
            for level in "-O0", "-O2":
                with self.subTest(source.name, build=level):
                    entries = lcov(recorded(source, level, compiler=compiler), source)
                    self.assertEqual(objections_of_lcov_2(entries), [])
                    # With --demangle-cpp it passes over lambdas.
                    self.assertEqual(objections_of_lcov_2(entries, lambda name: "UlvE" not in name), [])
        self.genhtml(recorded(INLINED, "-O2", compiler="g++"), "--demangle-cpp")

    def test_added_entries_hide_nothing_that_never_ran(self):
        entries = lcov(recorded(INLINED, "-O0", compiler="g++"), INLINED)
        calls = calls_of(entries)
        self.assertEqual((calls["_Z12never_calledv"], calls["_Z17also_never_calledv"]), (0, 0))
        for text in "sink = 2", "rand()":
            self.assertEqual(calls[f"[code at line {line_with(INLINED, text)}]"], 1)
        last = str(line_with(INLINED, "after the end"))
        self.assertEqual([row[1:] for row in entries["BRDA"] if row[0] == last],
                         [["0", "0", "-"], ["0", "1", "-"], ["1", "0", "1"]])

    def test_an_odd_name_stays_text(self):
        folder = recorded(CROWD, "-O0")
        self.assertIn(f"  {ODD_NAME}\n", coverage(folder, "text"))
        self.genhtml(folder)
        page = next(self.folder.glob("html/**/crowd.c.func.html")).read_text()
        self.assertIn(html.escape(ODD_NAME), page)
        self.assertNotIn(ODD_NAME, page)

    def test_threads_and_recursion(self):
        self.assertEqual(calls_of(lcov(recorded(CROWD, "-O0"), CROWD))[ODD_NAME], 100)
        self.assertEqual(calls_of(lcov(recorded(CROWD, "-O0", arguments=[100000]), CROWD))["descend"], 100000)

    def test_text_names_what_never_ran(self):
        text = coverage(recorded(PATHS, "-O0"), "text")
        self.assertRegex(text, r"\n +0 +0/\d+ +0% +0/5 +0% +0/2 +0%  never_called  \[never ran\]\n")
        self.assertRegex(text, r"\n +3 .*%  classify\n")
        first = line_with(PATHS, "int never_called") + 1
        self.assertIn(f"paths.c: {first}-{first + 4}, ", text)

    def test_a_cold_part_belongs_to_its_function(self):
        folder = recorded(THROWS, "-O2", compiler="g++")
        self.assertIn(" main.cold\n", harness.run("nm", folder / "program").stdout)
        self.assertNotIn("cold", coverage(folder, "text"))
        self.assertEqual(calls_of(lcov(folder, THROWS))["main"], 1)

    def test_edges_are_those_of_perf(self):
        folder = recorded(PATHS, "-O2", "-static")
        listing = harness.run("objdump", "-d", "--no-show-raw-insn", folder / "program").stdout
        code = {int(address, 16): text for address, text in re.findall(r"^ +(\w+):\t(.*)", listing, re.M)}
        script = harness.run("perf", "script", "--itrace=i0ns", "-F", "ip", "-G", cwd=folder).stdout
        ran = [int(word, 16) for word in script.split()]
        theirs = collections.Counter(
            pair for pair in zip(ran, ran[1:]) if re.match(r"(\w+ )?(j\w+|call) ", code[pair[0]]))

        rows = edges(coverage(folder, "edges"))
        ours = {tuple(int(place.split("+")[1], 16) for place in row[:2]): int(row[2]) for row in rows}
        self.assertEqual(ours, dict(theirs))
        self.assertEqual(len(ours), len(rows))
        self.assertEqual({row[3] for row in rows},
                         {"taken", "not-taken", "jump", "call", "indirect-jump", "indirect-call"})

        head, _, table = coverage(folder, "drcov", text=False).partition(b" bbs\n")
        base = int(re.search(rb"\n  0, (\w+), .*/program\nBB Table: %d$" % (len(table) // 8), head)[1], 16)
        self.assertEqual(base, 0x400000)
        blocks = struct.iter_unpack("<IHH", table)
        covered = {base + start + at for start, size, _ in blocks for at in range(size)}
        self.assertEqual(covered & code.keys(), set(ran))

    def test_any_number_of_jobs_gives_the_same(self):
        folder = recorded(CROWD, "-O0")
        for form in "edges", "lcov":
            self.assertEqual(coverage(folder, form, "--jobs", 1), coverage(folder, form, "--jobs", 7))


class Limits(harness.TestCase):
    def raw(self, trace, *options, name="code", **run_options):
        (self.folder / name).write_bytes(b"\x74\x01\x90\xff\xe0")  # jz 3; nop; jmp *%rax
        (self.folder / "trace").write_bytes(perfdata.psb() + perfdata.pge(0x1000) + trace)
        return harness.retread("coverage", "--raw", f"{name}:0x1000", *options, "trace", cwd=self.folder,
                               **run_options)

    def test_no_outcome_is_guessed(self):
        trace = perfdata.tnt("t") + perfdata.tip(0x1000)
        for end in b"", b"\x02\xf3":
            self.assertEqual(edges(self.raw(trace + end, "--format", "edges").stdout),
                             [["code+0x0", "code+0x3", "1", "taken"],
                              ["code+0x3", "code+0x0", "1", "indirect-jump"]])

    def test_an_odd_path_keeps_to_its_column(self):
        trace = perfdata.tnt("t") + perfdata.pgd()
        name, shown = "a\tb\n", r"a\x09b\x0a"
        self.assertEqual(edges(self.raw(trace, "--format", "edges", name=name).stdout)[0][0], f"{shown}+0x0")
        self.assertIn(f"{shown}\nBB Table", self.raw(trace, "--format", "drcov", name=name).stdout)

    def test_refusals_name_the_remedy(self):
        self.assertIn("with -g", self.raw(perfdata.pgd(), "--format", "lcov", status=1).stderr)
        self.assertIn("module called 'other'", self.raw(perfdata.pgd(), "--module", "other", status=1).stderr)
        self.raw(b"", "--format", "edges", "--source", "x", status=2)

    def test_sources_that_are_not_here(self):
        folder = recorded(PATHS, "-O0")
        harness.run("gcc", "-g", f"-ffile-prefix-map={PATHS.parent}=.", "paths.c",
                    "-o", self.folder / "program", cwd=PATHS.parent)
        harness.retread("record", "--backend", "emu", "--", "./program", cwd=self.folder)
        data = self.folder / "perf.data"
        self.assertIn("paths.c\n", coverage(PATHS.parent, "lcov", data))
        self.assertIn("paths.c\n", coverage(folder, "lcov", "--all-sources", data))
        result = harness.retread("coverage", "--format", "lcov", "--module", "program", data, cwd=folder,
                                 status=1)
        self.assertIn("--all-sources", result.stderr)


if __name__ == "__main__":
    harness.main()
