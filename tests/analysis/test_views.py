"""The options and formats of `calls` and `profile`, against the tools that make and read them."""
import json
import re
import zlib
from collections import Counter

import analysis
import harness
from analysis import build, column, path, record

SOURCE = analysis.PROGRAMS / "service.c"
OURS = "parse", "rebuild", "look_up", "handle", "flush", "fibonacci", "here", "main"
AWKWARD = '</script><b>"x;\ty'


def service(level="-O2"):
    return record(build("service.c", level), options=("--timing", "fine"))


def line_of(text):
    return next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


def read_callgrind(text):
    """Each function's own cost and the calls to it."""
    names, own, calls = {}, Counter(), Counter()
    lines = iter(text.splitlines())
    for line in lines:
        if found := re.match(r"(c?fn)=\((\d+)\) ?(.*)", line):
            names[found[1]] = names.setdefault(found[2], found[3])
        elif found := re.match(r"calls=(\d+)", line):
            calls[names["cfn"]] += int(found[1])
            next(lines)
        elif found := re.match(r"[-+*\d]+ (\d+)", line):
            own[names["fn"]] += int(found[1])
    return own, calls


class Calls(analysis.TestCase):
    def test_function_and_depth(self):
        rows = analysis.calls("--function", " handle ", "--depth=2", service())
        self.assertEqual(Counter(map(path, rows)), {
            "handle": 101,
            "handle;parse": 101,
            "handle;look_up": 101
        })
        self.assertEqual({row["depth"] for row in analysis.calls("--depth=2", service())}, {0, 1})

    def test_selections_are_parts_of_the_whole(self):
        def plain(*options):
            lines = harness.retread("calls", "--format=json", *options, recording).stdout.splitlines()
            return [json.loads(line) for line in lines]

        recording = record(build("stacks.c", "-O0"), "jumps")
        whole = plain()
        self.assertGreater(len(whole), 5000)
        durations = sorted(row["end_ns"] - row["start_ns"] for row in whole)
        # The longest of these drops calls whose rows have already gone to the temporary file.
        for least in durations[len(whole) // 2], durations[-20], durations[-1]:
            self.assertEqual(plain(f"--min-duration={least}ns"),
                             [row for row in whole if row["end_ns"] - row["start_ns"] >= least])
        for count in 1, 2000, 10**9:
            self.assertEqual(plain(f"--last={count}"), whole[-count:])
        self.assertEqual(plain("--jobs=1"), plain("--jobs=3"))

    def test_the_last_calls_come_with_their_callers(self):
        lines = harness.retread("calls", "--function=main", "--last=1", service()).stdout.splitlines()
        self.assertEqual(lines[0], "[emulated recording: times differ from a native run]")
        self.assertEqual([line.split()[-1] for line in lines[4:]][:2], ["main", "fibonacci"])
        self.assertEqual([line.split()[-1] for line in lines[-2:]], ["...", "fibonacci"])

    def test_slowest_names_the_callee_and_the_branch(self):
        slowest = "calls", "--slowest=handle", "--weight=instructions"  # an interrupt can outlast the work
        for level in "-O0", "-O2":
            with self.subTest(level):
                report = json.loads(harness.retread(*slowest, "--format=json", service(level)).stdout)
                lengths = sorted(
                    row["instructions"]
                    for row in analysis.calls("--function=handle", "--depth=1", service(level)))
                self.assertEqual([report[side]["instructions"] for side in ("slowest", "median")],
                                 [lengths[-1], lengths[50]])
                self.assertEqual((report["calls"], report["slowest"]["call"]), (101, 78))
                self.assertEqual([(row["name"], row["depth"]) for row in report["callees"]], [("handle", 0),
                                                                                              ("look_up", 1),
                                                                                              ("rebuild", 2)])
                for branch in report["first_difference"], report["branches"][0]:
                    self.assertEqual((branch["name"], branch["line"]),
                                     ("look_up", line_of("the rare branch")))
        text = harness.retread(*slowest, service()).stdout
        self.assertRegex(text, r"1 +0 +rebuild\n")
        self.assertIn(f"service.c:{line_of('the rare branch')}", text)
        self.assertIn("emulated", text)

    def test_slowest_tells_a_sleep_from_work(self):
        self.assertRegex(
            harness.retread("calls", "--slowest=flush", service()).stdout,
            r"nanosleep\w*\n +\+(\d\d+\.\d+ ms|\d+\.\d+ s) .* \(not traced")

    def test_cplusplus_names_may_be_given_in_any_form(self):
        recording = record(build("exceptions.cc", "-O0"), 2)
        for name in "Guard::~Guard", "Guard::~Guard()":
            self.assertEqual(len(analysis.calls("--function", name, "--depth=1", recording)), 2)
        self.assertEqual(len(analysis.calls("--function=_ZL6throwsl", "--depth=1", recording)), 1)

    def test_mistakes_are_explained(self):
        output = self.folder / "kept"
        output.write_text("before")
        for option in "--function=REBUIL", "--slowest=REBUIL":
            self.assertRegex(
                harness.retread("calls", option, "-o", output, service(), status=1).stderr,
                "no function named 'REBUIL'.*'rebuild'")
        self.assertEqual(output.read_text(), "before")
        self.assertIn("both begins and ends",
                      harness.retread("calls", "--slowest=exit", service(), status=1).stderr)
        for words in ("calls", "--depth=0"), ("calls", "--slowest=f", "--last=1"), ("profile", "--top=1",
                                                                                    "--format=pprof"):
            harness.retread(*words, service(), status=2)


class Profiles(analysis.TestCase):
    def test_calls_and_instructions_agree_with_callgrind(self):
        for source, arguments, names in (("service.c", (), OURS), ("stacks.c", ("tails", ),
                                                                   ("forwarder", "callee", "is_even",
                                                                    "is_odd", "rare", "here")),
                                         ("stacks.c", ("jumps", ), ("first", "second", "third", "here"))):
            for level in "-O0", "-O2":
                with self.subTest(source=source, arguments=arguments, level=level):
                    program = build(source, level)
                    harness.run("valgrind", "--tool=callgrind", "--separate-recs=1", "--skip-plt=no",
                                f"--callgrind-out-file={self.folder}/out", program, *arguments)
                    own, calls = read_callgrind((self.folder / "out").read_text())
                    rows = analysis.profile(record(program, *arguments))
                    self.assertEqual(
                        {name: (column(rows, "calls")[name], column(rows, "self")[name])
                         for name in names}, {name: (calls[name], own[name])
                                              for name in names})

    def test_totals_are_the_calls_added_up(self):
        calls = [row for row in analysis.calls("--function=main", service()) if row["name"] in OURS]
        outermost = [row for row in calls if not row["caller"] or row["caller"]["name"] != row["name"]]
        for row in outermost:
            row["duration"] = row["end_ns"] - row["start_ns"]
        for weight, key in ("instructions", "instructions"), ("time", "duration"):
            totals = column(analysis.profile("--weight", weight, service()), "total")
            self.assertEqual({name: totals[name] for name in OURS}, column(outermost, key))

    def test_lines_agree_with_addr2line(self):
        # With DWARF 5, addr2line 2.40 takes the lines of common.h for those of service.c.
        program = build("service.c", "-O2", "-no-pie", "-gdwarf-4")
        recording = record(program)
        addresses = Counter(line
                            for line in harness.retread("insns", "--format=addr", recording).stdout.split()
                            if int(line, 16) < 0x500000)
        expected = Counter()
        answers = harness.run("addr2line", "-e", program, *addresses).stdout.splitlines()
        for count, answer in zip(addresses.values(), answers):
            if found := re.search(r"service\.c:(\d+)", answer):
                expected[int(found[1])] += count
        for mode in ("--flat", ), (), ("--inline", ):
            lines = Counter()
            for row in analysis.profile("--by=line", *mode, recording):
                lines[row["line"]] += row["self"] if row["file"] == str(SOURCE) else 0
            self.assertEqual(dict(+lines), dict(expected))

    def test_inlined_functions(self):
        plain, rows = analysis.profile(service()), analysis.profile("--inline", service())
        mix = next(row for row in rows if row["name"] == "mix")
        self.assertTrue(mix["inlined"])
        self.assertEqual(mix["self"] + sum(column(rows, "self")[name] for name in ("parse", "rebuild")),
                         sum(column(plain, "self")[name] for name in ("parse", "rebuild")))
        self.assertGreater(mix["self"], 100_000)
        for key in "total", "calls":
            self.assertEqual(column(rows, key)["rebuild"], column(plain, key)["rebuild"])
        self.assertEqual(column(analysis.profile("--inline", "--flat", service()), "self"),
                         column(rows, "self"))
        self.assertRegex(
            analysis.folded("--inline", "--by=line", service()).most_common(1)[0][0],
            rf";rebuild \(service.c:{line_of('mix(20000)')}\);"
            rf"mix \(service.c:{line_of('the hot line')}\)_\[i\]$"
        )

    def test_modules(self):
        expected = Counter()
        for row in analysis.profile(service()):
            expected[row["module"]] += row["self"]
        for mode in ("--flat", ), ():
            self.assertEqual(column(analysis.profile("--by=module", *mode, service()), "self"), expected)
        stacks = analysis.folded("--by=module", service())
        self.assertEqual(stacks.most_common(1)[0][0], "service;libc.so.6;service")
        self.assertEqual(
            column(analysis.profile("--by=module", service()), "total")["service"],
            sum(weight for stack, weight in stacks.items() if "service" in stack))

    def test_text(self):
        rows = analysis.profile(service())
        lines = harness.retread("profile", "--top=2", service()).stdout.splitlines()
        self.assertEqual(lines[0], f"{sum(row['self'] for row in rows)} instructions")
        self.assertEqual(lines[3].split()[1::2], [str(rows[0]["self"]), str(rows[0]["total"]), "service"])
        self.assertEqual(lines[5:], [f"({len(rows) - 2} more; --top 0 shows all)"])
        self.assertIn("emulated recording: times differ from a native run",
                      harness.retread("profile", "--weight=time", service()).stdout)

    def pprof(self, recording, *options, report=()):
        harness.retread("profile", "--format=pprof", *options, "-o", self.folder / "profile.pb.gz", recording)
        text = harness.run("go", "tool", "pprof", "-top", "-nodefraction=0", "-unit=ns", *report,
                           self.folder / "profile.pb.gz").stdout
        return {
            found[3]: (int(found[1]), int(found[2]))
            for found in re.finditer(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*)$", text, re.MULTILINE)
        }

    def annotate(self, recording, *options):
        harness.retread("profile", "--format=callgrind", "-o", self.folder / "callgrind.out", recording)
        result = harness.run("callgrind_annotate", "--threshold=100", "--show-percs=no", *options,
                             self.folder / "callgrind.out", cwd=self.folder)
        self.assertEqual(result.stderr, "")
        return result.stdout

    def test_pprof_reads_it(self):
        for weight in "--weight=instructions", "--weight=time":
            rows, theirs = analysis.profile(weight, service()), self.pprof(service(), weight)
            self.assertEqual(
                {name: theirs[name]
                 for name in OURS},
                {row["name"]: (row["self"], row["total"])
                 for row in rows if row["name"] in OURS})
        self.assertEqual(self.pprof(service(), report=["-sample_index=calls"])["fibonacci"][0], 177)
        self.assertIn(f"rebuild {SOURCE}:{line_of('the hot line')}",
                      self.pprof(service(), "--by=line", report=["-lines"]))

    def test_pprof_reads_a_file_of_several_members(self):
        recording = analysis.record(analysis.build("many_paths.c", "-O0", "-static"))
        calls = self.pprof(recording, report=["-sample_index=calls"])
        first_member = zlib.decompressobj(wbits=31)
        first_member.decompress((self.folder / "profile.pb.gz").read_bytes())
        self.assertTrue(first_member.unused_data)
        self.assertEqual((calls["left"][0], calls["right"][0]), (2**17 - 1, 2**17 - 1))

    def test_callgrind_annotate_reads_it(self):
        rows = analysis.profile(service())
        for option, key in ("--inclusive=no", "self"), ("--inclusive=yes", "total"):
            text = self.annotate(service(), option)
            theirs = {
                name: int(cost.replace(",", ""))
                for cost, name in re.findall(r"([\d,]+) +\S+:(\w+) \[", text)
            }
            # callgrind_annotate counts a recursive call's cost again at each level.
            for name in set(OURS) - {"fibonacci"} if key == "total" else OURS:
                self.assertEqual(theirs[name], column(rows, key)[name], name)
        self.assertRegex(text, r"\n *[\d,]{6} +sink = .* the hot line")
        self.assertRegex(text, r"=> \S+:parse \(101x\)")

    def test_a_name_stays_text_in_every_format(self):
        program = self.folder / "renamed"
        harness.run("objcopy", "--strip-debug", f"--redefine-sym=awkward={AWKWARD}",
                    build("service.c", "-O2"), program)
        recording, shown = record(program), AWKWARD.replace("\t", r"\x09")
        self.assertEqual(column(analysis.profile(recording), "calls")[AWKWARD], 1)
        self.assertEqual(path(analysis.calls("--function", AWKWARD, recording)[1]), f"{AWKWARD};here")
        for view in ("calls", ), ("calls", "--slowest", AWKWARD), ("profile", ), ("profile", "--flat"):
            self.assertIn(shown, harness.retread(*view, recording).stdout)
            self.assertNotIn("<", harness.retread(*view, "--format=json", recording).stdout)
        self.assertIn(["main", shown.replace(";", ":"), "here"],
                      [stack.split(";")[-3:] for stack in analysis.folded(recording)])
        self.assertIn(shown, self.pprof(recording))
        self.assertIn(f":{shown} [", self.annotate(recording))

    @harness.needs_shared
    def test_the_corpus_is_exact_with_any_number_of_jobs(self):
        for name in "ls", "python", "cc1":
            with self.subTest(name):
                folder = harness.corpus(name)
                recording = "--symfs", folder / "root", folder / "perf.data"
                rows = analysis.profile("--jobs=1", *recording)
                self.assertEqual(sum(row["self"] for row in rows), harness.truth(folder)["instructions"])
                self.assertEqual(column(analysis.profile("--flat", *recording), "self"), column(rows, "self"))
                self.assertEqual(analysis.folded("--weight=time", "--jobs=1", *recording),
                                 analysis.folded("--weight=time", "--jobs=3", *recording))
                # The loader's stack, then the program's, and neither is ever lost.
                self.assertEqual(len(analysis.calls("--depth=1", *recording)), 2)


if __name__ == "__main__":
    harness.main()
