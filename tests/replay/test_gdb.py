"""What a user does in gdb."""
import os
import re
import shutil

import harness
import replaying
from harness import retread, run
from replaying import functions, line_shown, replay, scene

BUILDS = ("-O0", ), ("-O2", ), ("-O2", "-no-pie", "-fno-pie")


def tagged(tag):
    return replaying.line_of("crash.c", tag)


def in_scenes(tag):
    return replaying.line_of("scenes.cc", tag)


def crashed(*flags, options=()):
    return replaying.record(replaying.crash(*flags), "./crash", options=options)


class Crash(harness.TestCase):
    def test_it_goes_back_to_a_function_that_has_returned(self):
        for flags in BUILDS:
            with self.subTest(flags):
                end, _, _, first, _, second, _, _, again, over = replay(
                    crashed(*flags), "bt", "break half", "reverse-continue", "bt", "break factorial",
                    "reverse-continue", "delete", "echo", "continue", "continue")
                self.assertEqual(functions(end), ["store", "main"])
                self.assertRegex(end, rf"crash.c:{tagged('fault')}\n.*crash.c:{tagged('last')}\n")
                self.assertEqual(functions(first), ["half", "middle", "main"])
                self.assertIn("factorial (", second)
                self.assertIn("received signal SIGSEGV", again)
                self.assertIn("No more reverse-execution history", over)

    def test_the_reverse_commands_keep_to_their_frame_in_a_recursion(self):
        _, _, outermost, _, over, into, deeper, out, back = replay(
            crashed("-O0"), f"break {tagged('after-recursion')}", "reverse-continue", "bt", "delete",
            "reverse-next 2", "next 2", "reverse-step 2", "bt", "reverse-finish")
        self.assertEqual(functions(outermost), ["factorial", "middle", "main"])
        self.assertLess(line_shown(over), tagged("after-recursion"))
        self.assertGreaterEqual(line_shown(into), tagged("after-recursion"))
        self.assertEqual(functions(out), ["factorial", "factorial", "middle", "main"], deeper)
        self.assertEqual(line_shown(back), tagged("recursion"))

    def test_reverse_next_goes_over_calls_into_libraries(self):
        for flags in BUILDS:
            with self.subTest(flags):
                outputs = replay(crashed(*flags), "break half", "reverse-continue", "reverse-finish",
                                 *["reverse-next", "bt"] * 9)
                self.assertEqual({tuple(functions(output)[-2:]) for output in outputs[4::2]},
                                 {("middle", "main")})
                self.assertFalse({"leaf", "linked", "compare"} & set(functions("".join(outputs))))
                self.assertLess(line_shown(outputs[-2]), tagged("sixth"))

    def test_libraries_that_were_loaded_in_turn_at_one_address(self):
        outputs = replay(crashed("-O2"), "break first", "break second", "reverse-continue",
                         "reverse-continue",
                         "step", "bt", "delete 2", "continue")
        self.assertIn("Breakpoint 2, second", outputs[2])
        self.assertIn("Breakpoint 1, first", outputs[3])
        self.assertEqual(functions(outputs[5]), ["leaf", "first", "use_plugin", "main"])
        self.assertIn("SIGSEGV", outputs[7])

    def test_a_bundle_needs_none_of_the_files(self):
        place = self.folder / "a b'\"$x"
        shutil.copytree(replaying.crash("-O2"), place, ignore=shutil.ignore_patterns("*.data"))
        run("objcopy", "--only-keep-debug", "crash", "crash.debug", cwd=place)
        run("objcopy", "--strip-all", "--add-gnu-debuglink=crash.debug", "crash", cwd=place)
        retread("record", "--backend", "emu", "-o", self.folder / "perf.data", "--", "./crash", cwd=place,
                status=139)
        retread("pack", "-o", "crash.bundle", cwd=self.folder)
        (temporary := self.folder / "temporary files").mkdir()
        for data in "perf.data", "crash.bundle":
            *_, stack = replay(self.folder / data, "break linked", "reverse-continue", "bt",
                               env={**os.environ, "TMPDIR": str(temporary)})
            self.assertEqual(functions(stack), ["linked", "middle", "main"])
            self.assertIn(f"crash.c:{tagged('sixth')}", stack)
            self.assertEqual(list(temporary.iterdir()), [])
            shutil.rmtree(place, ignore_errors=True)


class Values(harness.TestCase):
    def test_variables_are_not_made_up(self):
        outputs = replay(crashed("-O0"), f"break {tagged('leaf-body')}", "reverse-continue", "print doubled",
                         "print value", "print counter", "print &doubled", "print $rsp", "print $rax",
                         "print $xmm0.v2_double[0]", "info locals", "print greeting")
        for output in outputs[2:-1]:
            self.assertRegex(output, r"Cannot access memory|= <unavailable>|value is not available")
        self.assertIn('= "constant"', outputs[-1])

    def test_finish_shows_no_result_and_keeps_none(self):
        for flags in BUILDS[:2]:
            for function in "half", "factorial", "linked":
                with self.subTest((flags, function)):
                    *_, before, finished, after, history = replay(
                        crashed(*flags), f"break {function}", "reverse-continue", "delete", "bt", "finish",
                        "bt",
                        "show values")
                    self.assertIn("Value returned is <unavailable>\n", finished)
                    self.assertEqual(functions(after), functions(before)[1:])
                    self.assertEqual(history, "")

    def test_finish_from_a_breakpoint_on_the_return_and_from_an_outer_frame(self):
        outputs = replay(crashed("-O0"), "break leaf", "reverse-continue", "finish", "reverse-stepi", "break",
                         "break *$pc", "finish", "delete", "up", "down", "finish", "show values")
        self.assertIn("Value returned is <unavailable>\n", outputs[6])
        self.assertNotIn("returned is $", "".join(outputs))
        self.assertEqual(outputs[-1], "")

    def test_the_registers_of_the_crash(self):
        place, changed, _, earlier = replay(crashed("-O2"), "print place", "print $rdi = 1", "reverse-stepi",
                                            "print $rdi")
        self.assertIn("= (int *) 0x0", place)
        self.assertRegex(changed, "Could not write|failure reply")
        self.assertIn("<unavailable>", earlier)

    def test_recorded_arguments_and_results(self):
        data = crashed("-O2", options=("--values", "leaf", "--values", "half"))
        outputs = replay(data, "break first", "reverse-continue", "break leaf", "continue", "finish",
                         "continue",
                         "finish", "delete", "break half", "reverse-continue", "finish")
        self.assertIn("leaf (value=7)", outputs[3])
        self.assertIn("Value returned is $1 = 15\n", outputs[4])
        self.assertIn("Value returned is $2 = 31\n", outputs[6])
        self.assertIn("Value returned is <unavailable>\n", outputs[-1])  # a double is not in rax


class Scenes(harness.TestCase):
    def test_threads(self):
        at_end, waiter, _, _, backward, at_start, _, forward, _, _, _, at_tick, _, stepped, same = replay(
            scene("threads"), "info threads", "thread apply 2 bt", "break tick", "ignore 1 1000",
            "reverse-continue", "info threads", "continue", "info breakpoints", "ignore 1 0",
            "reverse-continue",
            "finish", "info threads", "print $_thread", "reverse-next", "print $_thread == $")
        self.assertEqual(re.findall(r'Thread \d+ "(.*?)"', at_end), ["scenes", "wait<&>er"])
        self.assertIn("wait_for_ever", functions(waiter))
        self.assertIn("No more reverse-execution history", backward)
        self.assertEqual(at_start.count("Thread "), 1)
        self.assertIn("already hit 160 times", forward)
        self.assertGreaterEqual(at_tick.count("Thread "), 3)
        self.assertIn(line_shown(stepped), (in_scenes("work-tick"), in_scenes("tick")))
        self.assertIn("= true", same)

    def test_a_thread_that_is_chosen_steps_backward(self):
        *_, before, _, _, after, _, again = replay(scene("threads"), "thread 2", "print $pc", "info threads",
                                                   "reverse-stepi", "print $_thread", "stepi", "print $pc")
        self.assertIn("= 2", after)
        self.assertEqual(before.split("=")[1], again.split("=")[1])

    def test_signal_handlers(self):
        end, _, _, _, _, stack = replay(scene("signals"), "bt", "break tick", "handle SIGSEGV nostop noprint",
                                        "reverse-continue", "reverse-continue", "bt")
        self.assertEqual(functions(end)[-5:], ["handler", "<signal handler called>", "??", "signals", "main"])
        self.assertEqual(functions(stack)[:3] + functions(stack)[-2:],
                         ["tick", "handler", "<signal handler called>", "signals", "main"])

    def test_a_fault_that_was_handled_stops_in_both_directions(self):
        back, stack, target, call, forward, handler, again, end = replay(
            scene("signals"), "reverse-continue", "bt", "print $rax", "reverse-stepi", "continue", "stepi",
            "reverse-stepi", "continue")
        for output in back, forward, again:
            self.assertIn("received signal SIGSEGV", output)
        self.assertEqual(functions(stack), ["??", "signals", "main"])
        self.assertIn("= 0\n", target)
        self.assertIn("null_function();", call)
        self.assertIn("handler (", handler)
        self.assertIn("received signal SIGABRT", end)

    def test_next_and_finish_stop_where_an_exception_or_a_longjmp_lands(self):
        outputs = replay(scene("unwinding"), "break thrower", "break jumper", "reverse-continue",
                         "reverse-continue",
                         "finish", "next", "continue", "next 5", "bt")
        self.assertIn("an exception or a longjmp", outputs[4])
        self.assertEqual(line_shown(outputs[5]), in_scenes("catch"))
        self.assertIn("an exception or a longjmp", outputs[7])
        self.assertEqual(functions(outputs[8]), ["unwinding", "main"])

    def test_a_stack_overflow(self):
        inner, _, _, start = replay(scene("overflow"), "bt 3", "break main", "reverse-continue", "bt")
        self.assertEqual(functions(inner), ["recurse"] * 3)
        self.assertEqual(functions(start), ["main"])

    def test_next_goes_over_a_call_of_many_checkpoints(self):
        *_, forward, backward, stack = replay(scene("long"), f"break {in_scenes('spin')}", "reverse-continue",
                                              "delete", "next", "reverse-next", "bt")
        self.assertEqual((line_shown(forward), line_shown(backward)),
                         (in_scenes("after-spin"), in_scenes("spin")))
        self.assertEqual(functions(stack), ["long_run", "main"])

    def test_a_snapshot_has_the_callers_from_before_it(self):
        data = scene("long", "--snapshot", "16K")
        start, stack, _, finished = replay(data, "reverse-continue", "bt", "stepi 3", "finish")
        self.assertIn("No more reverse-execution history", start)
        self.assertEqual(functions(stack), ["spin", "long_run", "main"])
        self.assertEqual(line_shown(finished), in_scenes("after-spin"))

    def test_it_chooses_the_child_that_crashed_and_its_last_program(self):
        data = scene("child")
        end, _, _, start = replay(data, "bt", "break main", "reverse-continue", "reverse-continue")
        self.assertEqual(functions(end), ["??", "main"])
        self.assertIn("No more reverse-execution history", start)
        first = re.search(r'"pid": ?(\d+)',
                          retread("calls", "--format", "json", "--depth", 1, data).stdout)[1]
        self.assertIn("exit", replay(data, "bt", options=("--pid", first))[0])
        self.assertIn("no instruction of process 1", retread("replay", "--pid", 1, data, status=1).stderr)


class Command(harness.TestCase):
    def test_the_input_is_perf_data_and_the_status_is_that_of_gdb(self):
        shutil.copy(crashed("-O2"), self.folder / "perf.data")
        result = retread("replay", "--", "-nx", "-batch", "-readnever", "-ex", "quit 7", cwd=self.folder,
                         status=7)
        self.assertIn("was killed by SIGSEGV", result.stderr)

    def test_errors(self):
        self.assertIn("install gdb", retread("replay", "--gdb", "/absent", crashed("-O2"), status=1).stderr)
        self.assertIn("absent", retread("replay", self.folder / "absent", status=1).stderr)
        retread("replay", "one", "two", status=2)
        result = retread("replay", crashed("-O2"), env={**os.environ, "TMPDIR": "/absent"}, status=1)
        self.assertIn("TMPDIR", result.stderr)


if __name__ == "__main__":
    harness.main()
