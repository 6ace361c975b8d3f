"""The emulator's recordings against perf, and the program's view of it."""
import os
import shutil
import unittest

import harness
from recorded import RecordingCase, address_of, busy, program, scenes

BARE = {"PATH": "/usr/bin:/bin"}


class AgreesWithPerf(RecordingCase):
    def test_ls(self):
        self.assertEqual(self.record("ls", harness.SOURCE / "cli", env=BARE).stdout.split(),
                         sorted(os.listdir(harness.SOURCE / "cli")))
        self.assertEqual(len(self.assert_perf_agrees()), 1)

    def test_threads_signals_and_exceptions(self):
        self.assertEqual(self.record(busy()).stdout.split()[0], "24")
        self.assertEqual(len(self.assert_perf_agrees()), 4)
        self.assertIn("thrower", self.perf("--itrace=i10000", "-F", "comm"))

    def test_shell_pipeline(self):
        result = self.record("sh", "-c", "echo b a | tr ' ' '\\n' | sort; exit 3", status=3, env=BARE)
        self.assertEqual(result.stdout, "a\nb\n")
        self.assertEqual(len(self.assert_perf_agrees()), 4)

    def test_a_bundle_does_not_miss_a_vdso_that_never_ran(self):
        self.record("true")
        packed = harness.retread("pack", "--strict", "-o", self.folder / "true.bundle", self.data)
        self.assertNotIn("left out", packed.stderr)

    def test_each_timing_detail(self):
        listings = []
        for timing, absent in (("coarse", {"mtc", "cyc"}), ("normal", {"cyc"}), ("fine", set())):
            self.record(scenes(), "marks", options=("--timing", timing), status=5, env=BARE)
            packets = set(harness.retread("packets", "--count", self.data).stdout.split()[::2])
            self.assertEqual({"tsc", "mtc", "cyc"} - packets, absent)
            self.assert_perf_agrees()
            listings.append(self.own_addresses())
        self.assertTrue(listings[0] == listings[1] == listings[2])


class Follows(RecordingCase):
    def library(self, name, rounds):
        source = self.folder / f"{name}.c"
        source.write_text(f"volatile int x; static void {name}(void) {{ {'if (x) x++;' * rounds} }}"
                          f"void entry(void) {{ {name}(); }}")
        library = source.with_suffix(".so")
        harness.run("gcc", "-shared", "-fPIC", "-Wl,-Ttext-segment=0x70000000", source, "-o", library)
        return library

    def test_libraries_at_one_address(self):
        first, second = self.library("first", 2), self.library("second", 9)
        places = self.record(scenes(), "libraries", first, first, second, first, second).stdout.split()
        self.assertEqual(len({int(place, 16) >> 12 for place in places}), 1)
        calls = sorted(self.calls("first", "second"), key=lambda call: call["start_ns"])
        self.assertEqual([call["name"] for call in calls], ["first", "first", "second", "first", "second"])
        self.assert_perf_agrees()

    def test_code_that_another_thread_maps(self):
        self.record(scenes(), "hand-over", self.library("first", 2), self.library("second", 9))
        self.assertEqual(len(self.calls("second")), 1)
        self.assertEqual(self.perf("--itrace=e"), "")

    def test_scripts_within_scripts_in_an_awkward_folder(self):
        folder = self.folder / "a, b=c"
        folder.mkdir()
        inner, outer = self.folder / "inner", folder / "out,er"
        inner.write_text("#! /bin/echo  one  two \n")
        outer.write_text(f"#!{inner}\n")
        for script in (inner, outer):
            script.chmod(0o755)
        expected = harness.run(outer, "x y", "").stdout
        self.assertEqual(self.record(outer, "x y", "").stdout, expected)
        self.assertEqual(self.record("env", "--", "sh", "-c", 'exec "$0" "x y" ""', outer).stdout, expected)
        self.assertIn("out,er", self.perf("--itrace=i10000", "-F", "comm"))

    def test_text_without_an_interpreter_goes_to_the_shell(self):
        script = self.folder / "script"
        script.write_text('echo "$0:$1:$2"\n')
        script.chmod(0o755)
        self.assertEqual(self.record(script, "a b", "c").stdout, f"{script}:a b:c\n")

    def test_exec_from_a_thread_after_a_failed_one(self):
        result = self.record(scenes(), "exec", "/proc/self/exe", "marks", status=5)
        self.assertEqual(result.stderr, "")
        self.assertEqual(len(self.calls("mark")), 10)
        self.assert_perf_agrees()

    def test_a_thousand_threads(self):
        self.record(scenes(), "threads")
        self.assertEqual(self.stats()["threads"], 1001)
        self.assertEqual(len({call["tid"] for call in self.calls("mark")}), 1000)

    def test_child_that_outlives_the_program(self):
        script = 'trap exit USR1; ("$0" marks; kill -USR1 $$; read go <&3; "$0" nap; echo late) & wait'
        recorder = self.start("--backend", "emu", "sh", "-c", f"exec 3<&0; {script}", scenes())
        recorder.wait(60)
        output, messages = recorder.communicate("\n", timeout=60)
        self.assertEqual(output, "late\n")
        self.assertIn("run on", messages)
        self.assertEqual(len(self.calls("mark")), 10)

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_change_of_user(self):
        result = self.record("setpriv", "--reuid", "65534", "id", "-u")
        self.assertEqual((result.stdout, result.stderr), ("65534\n", ""))
        self.assertIn("id", self.perf("--itrace=i10000", "-F", "comm").split())

    def test_program_that_closes_every_descriptor(self):
        self.record(scenes(), "close")
        self.assertEqual(len(self.calls("mark")), 1)

    def test_signals_that_the_program_raises(self):
        self.record(scenes(), "signals")
        self.assertEqual(len(self.calls("on_signal")), 3)
        self.assert_perf_agrees()

    def test_handlers_get_an_aligned_frame(self):
        for scene in "frames", "cancel":
            harness.run(program("handlers.c"), scene)
            self.record(program("handlers.c"), scene, options=("--snapshot", "8K"))
            self.assert_perf_agrees()

    def test_exec_with_bad_pointers_fails_as_it_should(self):
        self.assertEqual(self.record(program("handlers.c"), "bad-exec").stderr, "")

    def test_timer_signals_add_only_their_handlers(self):
        start, handler = address_of(scenes(), "all_branches"), address_of(scenes(), "on_signal")
        after_handler, libraries = address_of(scenes(), "crash"), 1 << 32

        def own_code(addresses):
            loop = addresses[addresses.index(start):]
            return [a for a in loop if a < libraries and not handler <= a < after_handler]

        self.record(scenes(), "timer")
        undisturbed = own_code(self.addresses())
        signals = int(self.record(scenes(), "timer", "on").stdout)
        addresses = self.addresses()
        self.assertTrue(own_code(addresses) == undisturbed)
        self.assertEqual(addresses.count(handler), signals)
        self.assertGreater(signals, 0)
        self.assert_perf_agrees()


class ProgramKeeps(RecordingCase):
    def test_environment_in_order(self):
        variables = {"Z": "1", "A": "with, comma", "PATH": BARE["PATH"], "EMPTY": ""}
        expected = harness.run("env", env=variables).stdout
        self.assertEqual(self.record("env", env=variables).stdout, expected)
        self.assertEqual(self.record("env", "env", env=variables).stdout, expected)

    def test_streams_name_and_status(self):
        result = self.record("sh", "-c", 'read a; echo "$0 $a"; echo e >&2; exit 42', input="in\n", status=42)
        self.assertEqual((result.stdout, result.stderr), ("sh in\n", "e\n"))

    def test_a_crash_adds_nothing_to_its_streams(self):
        caught = self.folder / "caught"
        result = self.record("sh", "-c", 'exec "$0" crash 2>"$1"', scenes(), caught, status=139)
        self.assertEqual(caught.read_text(), "")
        self.assertEqual(result.stderr, "retread: the command ended with signal 11 (Segmentation fault)\n")

    def test_closed_streams_stay_closed(self):
        self.record("sh", "-c", "! [ -e /proc/self/fd/0 -o -e /proc/self/fd/1 -o -e /proc/self/fd/2 ]",
                    preexec_fn=lambda: os.closerange(0, 3))
        self.assertEqual(self.stats()["threads"], 1)

    def test_descriptors(self):
        self.assertEqual(self.record("ls", "/proc/self/fd").stdout, harness.run("ls", "/proc/self/fd").stdout)


class Time(RecordingCase):
    def test_sleep_takes_its_real_time(self):
        self.record(scenes(), "nap")
        nap, = self.calls("nap")
        self.assertGreaterEqual(nap["end_ns"] - nap["start_ns"], 50_000_000)

    def test_processes_share_one_clock(self):
        self.record("sh", "-c", '"$0" nap; "$0" marks; "$0" close', scenes())
        marks = sorted(self.calls("mark"), key=lambda call: call["start_ns"])
        self.assertEqual(len(marks), 12)
        self.assertEqual(len({call["pid"] for call in marks[1:11]}), 1)
        self.assertGreater(marks[0]["start_ns"], self.calls("nap")[0]["start_ns"] + 50_000_000)

    def test_views_say_that_it_is_emulated(self):
        self.record("true")
        for view in (["stats"], ["insns"], ["calls"], ["profile", "--weight", "time"]):
            result = harness.retread(*view, self.data)
            self.assertIn("emulated", result.stdout + result.stderr, view)


class Installation(RecordingCase):
    def test_the_command_needs_no_other_file_or_program(self):
        command, environment = shutil.copy(harness.RETREAD, self.folder), {"PATH": "/absent"}
        harness.run(command, "record", "--backend", "emu", "-o", self.data, "/bin/true", env=environment)
        self.assertRegex(harness.run(command, "doctor", env=environment).stdout, "emulator +yes")
        self.assertEqual(self.stats()["gaps"], 0)


if __name__ == "__main__":
    harness.main()
