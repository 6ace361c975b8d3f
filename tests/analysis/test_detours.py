"""Programs that print their own call stack, however they are compiled and wherever they are interrupted."""
import functools
import re
from collections import defaultdict

import analysis
import harness
import perfdata
from analysis import path

CLANG = "clang", "clang++"
THUNKS = "-fcf-protection=none", "-mindirect-branch=thunk", "-mfunction-return=thunk"


def build(source, *flags, **options):
    return analysis.build(source, "-D_GNU_SOURCE=", *flags, **options)


def found_in(source, pattern):
    return re.findall(pattern, (analysis.PROGRAMS / source).read_text())


def own_functions():
    sources = "detours.c", "detours_coroutines.h", "detours.cc"
    return {"main", *(name for source in sources for name in found_in(source, r"FUNCTION .*?(\w+)\((?!\()"))}


def scenarios(source):
    return found_in(source, r"SCENARIO\((\w+)\);")


@functools.cache
def record(program, *chosen):
    """The recording, and each thread's claims."""
    recording, claims = analysis.fresh_path("perf.data"), defaultdict(list)
    output = harness.retread("record", "--backend=emu", "-o", recording, "--", program, *chosen).stdout
    for line in output.splitlines():
        tid, stack = line.split(" ")
        claims[int(tid)].append(stack)
    return recording, claims


def plain_name(name):
    return re.sub(r"[(.].*", "", name)


class Claims(analysis.TestCase):
    """A claim starts below the scenario's function, or after a slash at the outermost of the program's."""
    def check(self, source, program):
        recording, claims = record(program, *scenarios(source))
        own = own_functions()
        below_scenario = f"^/main;({'|'.join(scenarios(source))})(;|$)"
        rows, seen = analysis.calls(recording), defaultdict(list)
        for row in rows:
            if plain_name(row["name"]) == "claim":
                names = [plain_name(name) for name in path(row["caller"]).split(";")]
                self.assertIn(names[-1], own)
                stack = "/" + ";".join(name for name in names if name in own)
                seen[row["tid"]].append(re.sub(below_scenario, "", stack))
        self.assertEqual(seen, claims)
        self.assert_nested(rows)
        for name in {row["name"] for row in rows}:
            self.assertNotRegex(name, r"thunk|retpoline|plt$|\.cold")

    def test_gcc(self):
        for flags in ("-O0", ), ("-O2", "-fno-plt", "-Wl,-z,now", *THUNKS):
            with self.subTest(flags):
                self.check("detours.c", build("detours.c", *flags))

    def test_clang_with_a_plt_of_retpolines(self):
        flags = "-O2", "-mretpoline", "-fuse-ld=lld", "-Wl,-z,retpolineplt"
        self.check("detours.c", build("detours.c", *flags, compilers=CLANG))

    def test_exceptions_in_functions_that_are_split_into_many_parts(self):
        flags = "-O2", "-fbasic-block-sections=all", "-static"
        self.check("detours.cc", build("detours.cc", *flags, compilers=CLANG))


class Interruptions(analysis.TestCase):
    """Hardware cuts a block wherever an interrupt falls. These traces are made again from a listing."""
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.program = build("detours.c", "-O2", "-static", *THUNKS)
        recording, _ = record(cls.program, "busy_recursion", "parse", "contexts", "builtin_jumps",
                              "jumping_coroutines", "direct_jumps",
                              "fibers", "callbacks", "cold_cases", "arrays")
        listing = re.findall(r" ([0-9a-f]+) (\S+) \(\S+\)  (.*)", harness.retread("insns", recording).stdout)
        places = [place for _, place, _ in listing]
        steps = [(int(address, 16), text) for address, _, text in listing]
        cls.listing, cls.places = steps, places

        symbols = harness.run("nm", cls.program).stdout
        restorer = int(re.search(r"(\w+) . __restore_rt\n", symbols)[1], 16)
        start = places.index("fill+0x0")
        end = next(i for i in range(start, len(steps)) if steps[i][1] == "ret")
        cls.handler = steps[start:end + 1] + [(restorer, "mov"), (restorer + 7, "syscall")]

    def encode(self, steps, interruption=None):
        """`interruption` is what the trace holds between leaving the program and coming back to it."""
        trace = [perfdata.pge(steps[0][0])]
        for (_, text), (following, _) in zip(steps, steps[1:]):
            name, _, operand = text.removeprefix("notrack ").partition(" ")
            if name == "syscall":
                trace += perfdata.pgd(), perfdata.pge(following)
                continue
            if name == "ret" or name in ("call", "jmp") and not operand.startswith("0x"):
                trace.append(perfdata.tip(following))
            elif name.startswith("j") and name != "jmp":
                trace.append(perfdata.tnt("t" if int(operand, 16) == following else "n"))
            if interruption is not None:
                trace += perfdata.fup(following), perfdata.pgd(), interruption, perfdata.pge(following)
        return b"".join(trace)

    def stacks(self, first, last, interruption=None):
        steps = self.listing[first:self.places.index(last)]
        stream = analysis.fresh_path("trace.pt")
        end = perfdata.fup(steps[-1][0]) + perfdata.pgd()
        stream.write_bytes(perfdata.psb() + self.encode(steps, interruption) + end)
        rows = analysis.calls("--strict", "--elf", self.program, stream)
        return [(path(row), *(key for key in row if row[key] is True))
                for row in rows if not row.get("handler")]

    def check(self, interruption):
        span = self.places.index("parse+0x0"), "arrays+0x0"
        expected = self.stacks(*span)
        self.assertIn(("main;parse;by_pointer;to_library", "tail"), expected)
        for seen, wanted in zip(self.stacks(*span, interruption), expected, strict=True):
            self.assertEqual(seen, wanted)

    def test_interrupts_change_no_stack(self):
        self.check(b"")

    def test_signals_that_are_interrupted_in_turn_change_no_stack(self):
        self.check(self.encode(self.handler, b"") + perfdata.pgd())

    def claims_after(self, first, last):
        """In a trace that starts at the first claim after `first`, as a snapshot might."""
        start = self.places.index("claim+0x0", self.places.index(first))
        return [stack for stack, *marks in self.stacks(start, last) if stack.endswith("claim") and not marks]

    def test_coroutines_that_are_older_than_the_trace_do_not_pile_up(self):
        self.assertEqual(self.claims_after("direct_jumps+0x0", "fibers+0x0")[-2:],
                         ["direct_jumps;claim", "far_side;claim"])
        self.assertEqual(self.claims_after("switch_and_jump+0x0", "callbacks+0x0")[-2:],
                         ["fiber;claim", "main;fibers;claim"])

    def test_longjmp_passes_the_frames_that_are_known_not_to_have_called_setjmp(self):
        stacks = self.stacks(self.places.index("leaf+0x0"), "parse+0x0")
        self.assertIn(("main;busy_recursion;evaluate;claim", ), stacks)


if __name__ == "__main__":
    harness.main()
