"""What a program must not notice: each case gives the same output and status natively and recorded."""
import errno
import os
import shutil
import signal
import struct

import harness
from translated import TranslatorCase, program


def under_limit(kilobytes):
    return "sh", "-c", f'ulimit -v {kilobytes} && exec "$@"', "sh"


class Start(TranslatorCase):
    def test_every_kind_of_program(self):
        environment = {"PATH": os.environ["PATH"], "LD_BIND_NOW": "1", "ODD": "a,b\nc"}
        for flags in (["-pie"], ["-no-pie"], ["-static"], ["-static-pie"]):
            with self.subTest(flags):
                self.check_cases(program("start.c", *flags), env=environment)
        self.check_cases(program("start.c", compiler="musl-gcc"), env=environment)

    def test_a_script(self):
        script = self.write("script",
                            '#!/bin/sh -e\necho "$0" "$@" $-; readlink /proc/$$/exe; cat /proc/$$/comm')
        script.chmod(0o755)
        self.assert_unnoticed(script, "one", "two words")

    def test_inherited_signals_and_limits(self):
        shell = "sh", "-c", 'trap "" HUP SEGV; ulimit -s 4096; ulimit -n 77; exec "$@"', "sh"
        for case in ("signal_state", "limits_and_descriptors"):
            self.assert_unnoticed(program("start.c", "-pie"), case, before=shell)

    def test_the_trace_starts_at_the_first_instruction_of_the_loader(self):
        self.assert_unnoticed("/bin/true")
        with open("/lib64/ld-linux-x86-64.so.2", "rb") as loader:
            entry, = struct.unpack_from("<Q", loader.read(64), 24)
        listing = harness.retread("insns", self.data).stdout
        first = harness.retread("insns", "--format", "addr", self.data).stdout.split()[0]
        self.assertIn("ld-linux", listing.splitlines()[0])
        self.assertEqual(int(first, 16) % 4096, entry % 4096)


class Processes(TranslatorCase):
    def test_cases(self):
        def all_were_recorded(name, recorded):
            expected = 1 if name == "closing_every_descriptor" else recorded.stdout.count("marker")
            self.assertEqual(self.calls_of("marker"), expected)

        self.check_cases(program("processes.c", "-static"), after=all_were_recorded)


class Threads(TranslatorCase):
    def test_cases(self):
        def all_were_recorded(name, _):
            if name.startswith("thousands"):
                self.assertEqual(self.stats()["threads"], 2001)

        self.check_cases(program("threads.c"), after=all_were_recorded)

    def test_rseq_is_refused(self):
        recorded = self.run_here(*self.recorder(), "--", program("threads.c"), "_rseq")
        self.assertEqual(recorded.stdout.split()[-1], hex(errno.ENOSYS))


class Signals(TranslatorCase):
    def test_cases(self):
        self.check_cases(program("signals.cc", "-fnon-call-exceptions"),
                         {"actions": 128 + signal.SIGUSR1, "broken_pipe": 128 + signal.SIGPIPE})


class Faults(TranslatorCase):
    def test_cases(self):
        for flags, options in ((["-pie"], []), (["-no-pie"], []), (["-pie"], ["--timing", "fine"])):
            with self.subTest(flags + options):
                self.check_cases(program("faults.c", *flags), options=options)


class ChangingCode(TranslatorCase):
    def test_cases(self):
        libraries = {f"{name}_LIBRARY": program("library.c", "-shared", "-fPIC", f"-DANSWER={answer}")
                     for name, answer in (("FIRST", 1), ("SECOND", 5))}
        self.check_cases(program("changes.c"), env={**os.environ, **libraries})


class Instructions(TranslatorCase):
    def test_cases(self):
        for flags in ("-pie", "-no-pie"):
            with self.subTest(flags):
                self.check_cases(program("instructions.c", flags))


class AddressSpace(TranslatorCase):
    def test_cases(self):
        self.check_cases(program("memory.c", "-pie"))

    def test_sanitizers(self):
        # ThreadSanitizer cannot work with the most random of layouts.
        for sanitizer in ("address", "thread"):
            with self.subTest(sanitizer):
                self.assert_unnoticed(program("threads.c", f"-fsanitize={sanitizer}"), "robust_mutex",
                                      before=("setarch", "-R"))

    def test_a_heap_that_grows_through_the_tables(self):
        self.assert_unnoticed(program("memory.c", "-no-pie"), "_large_heap")

    def test_a_limit_from_outside(self):
        self.assert_unnoticed(program("memory.c", "-pie"), "_allocate", before=under_limit(400_000))

    def test_a_cache_that_fills_up(self):
        self.assert_unnoticed(program("memory.c", "-pie"), "_much_code", before=under_limit(250_000))


class RunningNatively(TranslatorCase):
    def assert_left(self, *command, cause):
        self.assertRegex(self.assert_same(*command).stderr, cause)
        self.assertGreater(self.stats()["gaps"], 0)

    def test_what_cannot_be_translated(self):
        for case, cause in (("gs", "GS"), ("seccomp", "seccomp"), ("trap_flag", "trap flag"),
                            ("far_return", "far branch"), ("debugged", "debugger"),
                            ("alignment_check", "natively"), ("dividing_seccomp", "seccomp")):
            with self.subTest(case):
                self.assert_left(program("native.c"), case, cause=cause)

    def test_a_mapping_over_the_translator(self):
        self.assert_left(program("memory.c", "-no-pie"), "_fixed_mapping_over_everything", cause="natively")

    def test_a_filter_that_allows_the_translator(self):
        self.assert_unnoticed(program("native.c"), "_harmless_seccomp")

    def test_a_set_user_id_child_keeps_its_rights(self):
        command = "su --version"  # which is set-user-ID for everyone but root
        if not os.geteuid():
            command = "./id -u"
            os.chown(shutil.copy("/usr/bin/id", self.folder), 4321, -1)
            os.chmod(self.folder / "id", 0o4755)
        self.assertIn("set-user-ID", self.assert_same("sh", "-c", command + "; echo $?").stderr)

    def test_a_32_bit_child(self):
        source = self.write("exit.s", ".globl _start\n_start: mov $1, %eax; mov $5, %ebx; int $0x80\n")
        harness.run("gcc", "-m32", "-nostdlib", "-static", source, "-o", self.folder / "exit")
        recorded = self.assert_same("sh", "-c", "./exit; echo $?")
        if recorded.stdout == "5\n":  # some kernels run no such program
            self.assertIn("not for x86-64", recorded.stderr)


if __name__ == "__main__":
    harness.main()
