"""Crashes, kills, full disks and bad requests: what ran is kept, and an earlier recording is not harmed."""
import os
import resource
import signal
from pathlib import Path

import harness
from recorded import RecordingCase, address_of, observed, scenes, wait_until

READ, FUTEX = 0, 202


class Faults(RecordingCase):
    def test_listing_ends_at_the_faulting_instruction(self):
        self.record(scenes(), "crash", status=128 + signal.SIGSEGV)
        store = address_of(scenes(), "faulting_store")
        self.assertEqual(self.addresses()[-3:], [store - 3, store - 2, store - 1])
        self.assertEqual(self.events("disable")[-1]["at"], hex(store))
        self.assert_perf_agrees()

    def test_repaired_fault_lists_each_instruction_once(self):
        store = address_of(scenes(), "faulting_store")
        self.record(scenes(), "repair")
        addresses = self.addresses()
        self.assertEqual([addresses.count(store - back) for back in range(4)], [1] * 4)
        handler = addresses.index(address_of(scenes(), "unprotect"))
        self.assertEqual(addresses[handler - 1], store - 1)
        self.assertGreater(addresses.index(store), handler)
        self.assert_perf_agrees()

    def test_crash_of_a_child(self):
        self.record(scenes(), "child-crashes")
        self.assertEqual(sum("fatal" in event["detail"] for event in self.events("signal")), 1)
        self.assertEqual(len(self.assert_perf_agrees()), 2)


class Kills(RecordingCase):
    def start_gated(self, *options, scene=("gated",)):
        recorder = self.start("--backend", "emu", *options, scenes(), *scene)
        return recorder, int(recorder.stdout.readline())

    def waits_for_recorder(self, pid):
        return Path(f"/proc/{pid}/syscall").read_text().startswith(f"{FUTEX} ")

    def test_program_killed_while_it_runs(self):
        for options in ([], ["--timing", "fine"], ["--snapshot", "4K"]):
            recorder, pid = self.start_gated(*options, scene=("gated", "endless"))
            recorder.send_signal(signal.SIGSTOP)
            print(file=recorder.stdin, flush=True)
            wait_until(lambda: not Path(f"/proc/{pid}/syscall").read_text().startswith(f"{READ} "))
            os.kill(pid, signal.SIGKILL)
            recorder.send_signal(signal.SIGCONT)
            self.assertEqual(recorder.wait(60), 128 + signal.SIGKILL)
            self.assertGreater(self.stats()["conditionals"], 1000)
            self.assertEqual(self.perf("--itrace=e"), "")

    def test_program_waits_for_a_slow_recorder(self):
        recorder, pid = self.start_gated()
        recorder.send_signal(signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        wait_until(lambda: self.waits_for_recorder(pid))
        recorder.send_signal(signal.SIGCONT)
        self.assertEqual(recorder.wait(60), 0)
        self.assertGreater(self.stats()["conditionals"], 16_000_000)

    def test_several_threads_wait_for_it_and_are_then_served_together(self):
        recorder = self.start("--backend", "emu", observed(), "crowd")
        pid = int(recorder.stdout.readline())
        recorder.send_signal(signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        self.assertEqual(recorder.stdout.readline(), "started\n")
        wait_until(lambda: all(self.waits_for_recorder(tid) for tid in os.listdir(f"/proc/{pid}/task")))
        recorder.send_signal(signal.SIGCONT)
        self.assertEqual(recorder.wait(60), 0)
        lengths = [call["instructions"] for call in self.calls("spin") if call["instructions"] > 5_000_000]
        self.assertEqual((len(lengths), len(set(lengths))), (3, 1))

    def kill_recorder(self, growing):
        recorder, _ = self.start_gated()
        wait_until(lambda: growing.exists() and growing.stat().st_size > 10000)
        recorder.kill()
        self.assertEqual(recorder.communicate("\n", timeout=60)[0], "done\n")
        self.assertGreater(self.intact_part(growing)["conditionals"], 10000)

    def test_recorder_killed(self):
        self.kill_recorder(self.data)

    def test_recorder_killed_over_earlier_recordings(self):
        self.record("true")
        earlier = self.data.read_bytes()
        self.kill_recorder(self.folder / "perf.data.partial")
        self.kill_recorder(self.folder / "perf.data.partial1")
        self.assertEqual(self.data.read_bytes(), earlier)

    def test_termination_is_passed_on(self):
        recorder, _ = self.start_gated()
        recorder.terminate()
        self.assertEqual(recorder.wait(60), 128 + signal.SIGTERM)
        self.assertEqual(self.stats()["threads"], 1)


class Output(RecordingCase):
    def test_full_disk(self):
        self.record("true")
        earlier = self.data.read_bytes()
        room = 300000, 300000
        result = self.record(scenes(), "gated", status=1,
                             preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, room))
        self.assertIn("done", result.stdout)
        self.assertRegex(result.stderr, "write .*perf.data.partial past byte 300000.*earlier recording")
        self.assertEqual(self.data.read_bytes(), earlier)
        self.assertGreater(self.intact_part(self.folder / "perf.data.partial")["conditionals"], 100000)

    def test_unwritable_outputs_run_nothing(self):
        for output, cause in (("/dev/full", "No space"), (self.folder / "no/such", "No such file"),
                              (self.folder, "Is a directory"), ("-", "pipe")):
            result = harness.retread("record", "-o", output, "echo", "ran", status=1)
            self.assertEqual(result.stdout, "")
            self.assertIn(cause, result.stderr)

    def test_replaces_the_target_of_a_link(self):
        target = self.folder / "target"
        target.write_text("old")
        self.data.symlink_to(target)
        self.record("true")
        self.assertEqual(sorted(os.listdir(self.folder)), ["perf.data", "target"])
        self.assertEqual(self.stats(target)["threads"], 1)

    def test_creates_the_target_of_a_link(self):
        self.data.symlink_to("target")
        self.record("no-such-command", status=1)
        self.record("true", options=("--trigger", ":absent"), status=1)
        self.assertEqual(os.listdir(self.folder), ["perf.data"])
        self.record("true")
        self.assertEqual(self.stats(self.folder / "target")["threads"], 1)

    def test_files_that_the_user_may_not_touch(self):
        no_override = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
        record = *no_override, harness.RETREAD, "record", "--backend", "emu", "-o"
        self.data.write_text("earlier")
        self.data.chmod(0o400)
        self.assertIn("Permission denied", harness.run(*record, self.data, "true", status=1).stderr)
        self.assertEqual(self.data.read_text(), "earlier")
        secret = self.folder / "secret"
        secret.touch(0o100)
        self.assertIn("able to read it", harness.run(*record, self.folder / "new", secret, status=1).stderr)

    def test_never_replaces_the_program(self):
        self.data.write_text("#!/bin/sh\n")
        self.data.chmod(0o755)
        self.assertIn("would replace the program", self.record(self.data, status=2).stderr)
        self.assertEqual(self.data.read_text(), "#!/bin/sh\n")

    def test_commands_that_cannot_run(self):
        self.data.write_text("earlier")
        elf32 = b"\x7fELF\1\1\1" + bytes(9) + b"\2\0\3\0" + bytes(60)
        for content, mode, message in ((b"", 0o644, "Permission denied"), (b"\0\1", 0o755, "#!"),
                                       (b"#!/no/shell\n", 0o755, "/no/shell, the interpreter of"),
                                       (b"#!/bin/sh\r\n", 0o755, "CRLF"), (elf32, 0o755, "x86-64")):
            command = self.folder / "command"
            command.write_bytes(content)
            command.chmod(mode)
            self.assertIn(message, self.record(command, status=1).stderr)
        self.assertIn("not found", self.record("no-such-command", status=1).stderr)
        self.assertEqual(sorted(os.listdir(self.folder)), ["command", "perf.data"])
        self.assertEqual(self.data.read_text(), "earlier")

    def test_wrong_usage(self):
        for arguments in ([], ["-p", "1", "true"], ["--snapshot", "100", "true"], ["--snapshot", "0", "true"],
                          ["--snapshot", "2G", "true"], ["--skip", "1", "true"], ["--backend", "x", "true"],
                          ["--trigger", ":main", "--count", "0", "true"],
                          ["--trigger", ":main+x", "true"], ["--trigger", "signal:NONE", "true"],
                          ["--trigger", ":main", "--trigger", ":exit", "true"],
                          ["--trigger", ":main+4", "--slower-than", "1ms", "true"],
                          ["--trigger", "signal:INT", "--slower-than", "1ms", "true"]):
            harness.retread("record", "-o", self.data, *arguments, status=2)
        self.assertFalse(self.data.exists())

    def test_what_the_emulator_cannot_do(self):
        for options in (["--trace", "kernel"], ["--filter", "filter main"]):
            self.assertIn("needs PT hardware", self.record("true", options=options, status=1).stderr)


if __name__ == "__main__":
    harness.main()
