"""'retread stacks --at' with breakpoints and signals. Kprobes and uprobes are tested in a guest."""
import itertools
import os
import re
import shutil
import signal
import subprocess
import time

import harness
from harness import RETREAD, retread
from subject import LEVELS, build, stacks_in

FATAL = """
#include <pthread.h>
void (*nothing)(void);
void call_nothing(void) { nothing(); }
void *overflow(void *inner) { char room[3000]; room[0] = 0; return overflow(room); }
int main(int count, char **words)
{
    pthread_t thread;
    if (count == 1)
        call_nothing();
    pthread_create(&thread, 0, overflow, 0);
    pthread_join(thread, 0);
}
"""
STEADY = """
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
__attribute__((noipa)) void tick(void) { getppid(); }
void *repeat(void *unused) { for (;;) tick(); }
int main(void)
{
    pthread_t thread;
    fputs("started\\n", stderr);
    for (int i = 0; i < 3; i++)
        pthread_create(&thread, 0, repeat, 0);
    getchar();
    for (int i = 0; i < 1000; i++)
        tick();
    fputs("finished\\n", stderr);
}
"""
COPIES = """
#define DEFINE(own, name) void own(void) __asm__(name); __attribute__((noipa)) void own(void) {}
DEFINE(a, "f") DEFINE(b, "f.constprop.0") DEFINE(c, "f.part.0") DEFINE(d, "_Z1gi") DEFINE(e, "_Z1gi.cold")
int main(void) { a(); b(); c(); d(); e(); }
"""


def stacks_at(location, *command, options=(), **more):
    return stacks_in(retread("stacks", "--at", location, *options, "--", *command, **more).stdout)


class Functions(harness.TestCase):
    def test_each_way_of_linking(self):
        for name, options in ("subject", []), ("fixed", ["-no-pie"]), ("static pie", ["-static-pie"]):
            [(_, stack)] = stacks_at(":target", build(name, *options), "thread")
            self.assertEqual(stack[:22], ["target", *LEVELS, "worker"])

    def test_a_program_with_a_newline_in_its_name(self):
        program = shutil.copy(build(), self.folder / "two\nlines")
        stacks = retread("stacks", "--at", ":target", "--", program, "repeat", 1).stdout
        self.assertEqual(re.findall(r" (\w+)\+0x", stacks)[:3], ["target", "repeat", "main"])

    def test_threads_children_and_their_programs(self):
        stacks = stacks_at(":target", build(), "family")
        self.assertEqual([stack[1] for _, stack in stacks], ["family", "level0", "family", "repeat"])
        self.assertEqual(len({owner for owner, _ in stacks}), 3)

    def test_exec_on_a_later_thread(self):
        for first_thread_ends in 0, 1:
            stacks = stacks_at(":target", build(), "usurp", first_thread_ends, timeout=60)
            self.assertEqual([stack[1] for _, stack in stacks], ["exec_again", "repeat"])

    def test_a_program_that_a_script_starts(self):
        script = f"{build()} repeat 2; {build()} repeat 1"
        self.assertEqual(len(stacks_at("subject:target", "sh", "-c", script)), 3)

    def test_no_hit_is_lost(self):
        result = retread("stacks", "--at", ":target", "--format", "addr", "--", build(), "crowd", 250)
        self.assertEqual(len(result.stdout.splitlines()), 2000)
        self.assertEqual(len(set(result.stdout.splitlines())), 1)

    def test_the_program_survives_losing_its_probe_among_busy_threads(self):
        for _ in range(10):
            self.assertEqual(len(stacks_at(":target", build(), "crowd", 3000, options=["--count", 50])), 50)

    def test_skip_and_count(self):
        stacks = stacks_at(":target", build(), "family", options=["--skip", 1, "--count", 2])
        self.assertEqual([stack[1] for _, stack in stacks], ["level0", "family"])

    def test_a_stack_of_any_depth(self):
        [(_, stack)] = stacks_at(":target", build(), "recurse", 50000)
        self.assertEqual(stack.count("descend"), 50001)
        self.assertEqual(stack[-1], "_start")

    def test_a_library(self):
        [(_, stack)] = stacks_at("libc.so.6:getppid", build(), "repeat", 1)
        self.assertEqual(stack[:4], ["getppid", "target", "repeat", "main"])

    def test_a_library_that_is_loaded_later(self):
        plugin = build("libplug.so.1", "-shared", "-fPIC", source="""
            __attribute__((noipa)) void plugged(void) {}
            __attribute__((constructor)) static void on_load(void) { plugged(); __asm__(""); }""")
        stacks = stacks_at("libplug:plugged", build(), "plugin", env={**os.environ, "PLUGIN": str(plugin)})
        self.assertEqual([stack[1] for _, stack in stacks], ["on_load", "call_plugin"] * 2)

    def test_overloads_up_to_the_number_of_registers(self):
        def overloads(*kinds):
            return build(f"overloads{len(kinds)}", source="".join(
                f"__attribute__((noipa)) void _Z1f{kind}(void) {{}}" for kind in kinds)
                + "int main(void) {" + "".join(f"_Z1f{kind}();" for kind in kinds) + "}")

        self.assertEqual([stack[0] for _, stack in stacks_at(":f", overloads(*"cilf"))],
                         ["f(char)", "f(int)", "f(long)", "f(float)"])
        result = retread("stacks", "--at", ":f", "--", overloads(*"cilfd"), status=1)
        self.assertIn("only four", result.stderr)

    def test_a_signal(self):
        [(_, stack)] = stacks_at("signal:SEGV", build(), "crash", status=128 + signal.SIGSEGV)
        self.assertEqual(stack[:2], ["crash", "main"])

    def test_a_null_call_and_an_overflow_keep_their_callers(self):
        program = build("fatal", "-O0", source=FATAL)
        [(_, stack)] = stacks_at("signal:SEGV", program, status=128 + signal.SIGSEGV)
        self.assertEqual(stack[1:3], ["call_nothing", "main"])
        [(_, stack)] = stacks_at("signal:SEGV", program, "overflow", status=128 + signal.SIGSEGV)
        self.assertEqual([name for name, _ in itertools.groupby(stack)][:2], ["overflow", "start_thread"])

    def test_copies_of_a_function_count_and_its_pieces_do_not(self):
        program = build("copies", source=COPIES)
        self.assertEqual([stack[0] for _, stack in stacks_at(":f", program)], ["f", "f.constprop.0"])
        self.assertEqual([stack[0] for _, stack in stacks_at(":g", program)], ["g(int)"])


class TheCommand(harness.TestCase):
    def test_its_status_and_a_probe_that_never_fires(self):
        result = retread("stacks", "--at", ":never", "--", build(), "exit", 7, status=7)
        self.assertIn("never hit", result.stderr)
        self.assertIn("no process loaded", retread("stacks", "--at", "libabsent:f", "--", build()).stderr)

    def test_a_wrong_name_stops_it_before_it_runs(self):
        kept = self.folder / "kept"
        kept.write_text("as it was")
        for location, near in (":tagret", "target"), ("libc:getppdi", "getppid"):
            result = retread("stacks", "--at", location, "-o", kept, "--", build(), "obey", status=1)
            self.assertIn(f"near matches are {near}", result.stderr)
            self.assertEqual((result.stdout, kept.read_text()), ("", "as it was"))

    def test_output_that_cannot_be_written(self):
        result = retread("stacks", "--at", ":main", "-o", "/dev/full", "--", build(), status=1)
        self.assertIn("No space left", result.stderr)
        result = retread("stacks", "--at", ":main", "--", build(), status=1, preexec_fn=lambda: os.close(1))
        self.assertIn("standard output: Bad file descriptor", result.stderr)

    def test_wrong_usage(self):
        for words in ["--at", ":main"], ["--count", "1"], ["--at", ":f+x", "true"]:
            retread("stacks", *words, status=2)
        for option in ["--tid", "1"], ["--time", "1,2"], ["--symfs", "/"], ["--strict"], ["--at", ":exit"]:
            result = retread("stacks", "--at", ":main", *option, "--", build(), status=2)
            self.assertIn(option[0], result.stderr)
        result = retread("stacks", "--at", ":main", "--", "no such program", status=1)
        self.assertIn("not found", result.stderr)

    def test_it_can_be_stopped_continued_and_ended(self):
        with subprocess.Popen([RETREAD, "stacks", "--at", ":target", "--", build(), "obey"], text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as watch:
            def next_hit():
                print(file=watch.stdin, flush=True)
                return next(line for line in watch.stdout if line.startswith("subject "))

            pid = int(next_hit().split()[1].split("/")[0])
            os.kill(pid, signal.SIGSTOP)
            os.kill(pid, signal.SIGCONT)
            next_hit()
            watch.terminate()
            self.assertEqual(watch.wait(60), 128 + signal.SIGTERM)

    def assert_program_outlives(self, end_retread, *location):
        """Its threads hit the probe all the time, until its input ends."""
        program = self.folder / "steady"
        if not program.exists():
            harness.run("gcc", "-O1", "-pthread", self.write("steady.c", STEADY), "-o", program)
        with subprocess.Popen([RETREAD, "stacks", "--at", *location, "--", program], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
            self.assertEqual(watch.stderr.readline(), b"started\n")
            time.sleep(0.05)  # for the threads to get going; any moment must do
            end_retread(watch)
            status = watch.wait(60)
            watch.stdin.close()
            self.assertEqual(watch.stderr.read(), b"finished\n")
        return status

    def test_a_closed_pipe_ends_it_quietly_and_the_program_goes_on(self):
        self.assertEqual(self.assert_program_outlives(lambda watch: watch.stdout.close(), ":tick"), 0)

    def test_the_program_goes_on_if_retread_is_killed(self):
        for location in [[":tick"], [":tick", "--skip", "1000000000"], ["libc.so.6:getppid"]] * 3:
            self.assertEqual(self.assert_program_outlives(subprocess.Popen.kill, *location), -signal.SIGKILL)


if __name__ == "__main__":
    harness.main()
