"""The emulator's ring, and the triggers that stop it."""
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path
from subprocess import PIPE

import harness
from recorded import RecordingCase, address_of, busy, observed, program, scenes, wait_until


class Ring(RecordingCase):
    def test_exit_gives_the_end_of_the_whole_trace(self):
        self.record(scenes(), "serve")
        whole = self.own_addresses()
        for size in (4096, 50000):
            self.record(scenes(), "serve", options=("--snapshot", size))
            (_, kept), = self.snapshots()
            self.assertTrue(0.85 * size < kept <= size + 32, kept)
            end = self.own_addresses()
            self.assertGreater(len(end), size // 8)
            self.assertTrue(end == whole[-len(end):])
            self.assert_perf_agrees()

    def test_threads_that_have_ended_are_kept(self):
        self.record(busy(), options=("--snapshot", "8K"))
        self.assertEqual(len(self.assert_perf_agrees()), 4)

    def test_sigusr2_and_ctrl_c(self):
        recorder = self.start("--backend", "emu", "--snapshot", "16K", scenes(), "forever")
        recorder.stdout.readline()
        for wanted in (1, 2, 3):
            wait_until(lambda: recorder.send_signal(signal.SIGUSR2) or len(self.snapshots()) >= wanted)
        os.killpg(recorder.pid, signal.SIGINT)
        self.assertEqual(recorder.wait(60), -signal.SIGINT)
        self.assertGreaterEqual(len(self.snapshots()), 3)
        self.assert_perf_agrees()


class Triggers(RecordingCase):
    def trigger(self, location, *command, options=(), **run_options):
        return self.record(*command, options=("--trigger", location, *options), **run_options)

    def stacks(self):
        """The functions of each sample, innermost first, as perf reads them."""
        samples = self.perf("--no-itrace", "--no-inline", "-F", "ip,sym")
        # Later versions of perf also know labels, and show a function's parameters.
        samples = samples.replace("faulting_store", "fault_here").replace("work(int*)", "work")
        return [re.findall(r"^\s*[0-9a-f]+ (.*)$", sample, re.M)
                for sample in samples.split("\n\n") if sample.strip()]

    def test_worker_thread_has_its_last_calls_and_all_callers(self):
        self.assertEqual(self.trigger(":mark", scenes(), "deep", options=("--snapshot", "64K")).stderr, "")
        levels = [f"level_{level}" for level in range(20, 0, -1)]
        main, worker = sorted(self.stacks(), key=len)
        self.assertEqual(worker[:23], ["mark", "last_calls", *levels, "call"])
        self.assertIn("deep_worker", main)
        self.assertNotIn(address_of(scenes(), "level_20"), self.addresses())
        calls = sorted(self.calls(*levels, "last_calls", "spin"), key=lambda call: call["depth"])
        self.assertEqual([call["name"] for call in calls], [*reversed(levels), "last_calls", "spin"])
        self.assert_perf_agrees()

    def test_one_slow_call_in_ten_thousand(self):
        """On a busy machine, another call may be as slow."""
        options = "--slower-than", "200ms", "--snapshot", "64K", "--count", "10000"
        self.trigger(":handle", scenes(), "serve", "slowly", options=options)
        self.assertEqual({tuple(stack[:2]) for stack in self.stacks()}, {("serve", "main")})
        self.assertLess(len(self.stacks()), 100)
        reason, = self.calls("rebuild_cache")
        slow, = (call for call in self.calls("handle")
                 if call["start_ns"] <= reason["start_ns"] < reason["end_ns"] - 200_000_000 < call["end_ns"])
        self.assertEqual(reason["depth"], slow["depth"] + 1)

    def test_skip_and_count(self):
        self.trigger(":mark", scenes(), "marks", options=("--skip", "3", "--count", "4"), status=5)
        self.assertEqual(len(self.snapshots()), 4)
        self.assertEqual(self.addresses().count(address_of(scenes(), "spin")), 7)
        self.assertEqual([stack[:2] for stack in self.stacks()], [["mark", "marks"]] * 4)
        self.assert_perf_agrees()

    def test_hit_at_once(self):
        self.trigger(":_start", program("steady.c", "-static"))
        self.assertEqual(self.stacks(), [["_start"]])
        self.assertEqual(self.stats()["instructions"], 0)

    def test_program_that_exits_first(self):
        for location, options, why in ((":crash", [], "never hit"), ("libnone.so:f", [], "no code ran"),
                                       (":mark", ["--skip", "10"], "all 10 hits"),
                                       (":mark", ["--slower-than", "100s"], "slow enough")):
            self.assertIn(why, self.trigger(location, scenes(), "marks", options=options, status=5).stderr)
            self.assertEqual(len(self.calls("mark")), 10)

    def test_place_inside_a_block(self):
        store = address_of(scenes(), "faulting_store")
        self.trigger(f":fault_here+{store - address_of(scenes(), 'fault_here')}", scenes(), "repair")
        self.assertEqual(self.addresses()[-1], store - 1)

    def test_library_function_in_a_child(self):
        self.trigger("libc:usleep", "sh", "-c", '"$0" nap; true', scenes())
        self.assertIn(["usleep", "nap", "main"], [stack[:3] for stack in self.stacks()])

    def test_unknown_function_runs_nothing(self):
        result = self.trigger(":rebuild_cash", scenes(), "timer", status=1)
        self.assertIn("rebuild_cache", result.stderr)
        self.assertEqual((result.stdout, os.listdir(self.folder)), ("", []))

    def test_callers_after_longjmps(self):
        self.trigger(":mark", scenes(), "jumps", options=("--snapshot", "4K"))
        self.assertEqual(self.stacks()[0][:3], ["mark", "jumps", "main"])

    def test_callers_after_exceptions(self):
        self.trigger(":count_catch", busy(), options=("--skip", "20"))
        stack = next(stack for stack in self.stacks() if stack[0] == "count_catch")
        self.assertRegex(" ".join(stack), r"^count_catch work (std::thread.* )?execute_native_thread_routine")

    def test_callers_in_a_coroutine(self):
        self.trigger(":mark", observed(), "coroutines", options=("--snapshot", "4K"))
        self.assertEqual(self.stacks()[0][:2], ["mark", "first_fiber"])

    def test_callers_from_before_attaching(self):
        with subprocess.Popen([observed(), "echo"], stdin=PIPE, stdout=PIPE, bufsize=0) as server:
            def echoes():
                server.stdin.write(b"x")
                return server.stdout.read(1) == b"x"

            self.assertTrue(echoes())
            recorder = self.start("--backend", "emu", "--trigger", ":mark", "-p", server.pid)
            wait_until(lambda: echoes() and recorder.poll() is not None)
            self.assertEqual(server.communicate(b"more")[0], b"more")
        self.assertEqual((recorder.returncode, server.returncode), (0, 0))
        self.assertEqual([[name for name in stack if name != "echo"][:3] for stack in self.stacks()],
                         [["mark", "serve", "main"]])

    def test_a_process_that_stays_blocked_while_attached(self):
        for options in (), ("--snapshot", "64K"):
            with subprocess.Popen([observed(), "echo"], stdin=PIPE, stdout=PIPE, bufsize=0) as server:
                server.stdin.write(b"x")
                server.stdout.read(1)
                recorder = self.start("--backend", "emu", *options, "-p", server.pid)
                wait_until(lambda: self.data.exists() and 12 in self.records())  # ITRACE_START
                wait_until(lambda: Path(f"/proc/{server.pid}/syscall").read_text().startswith("0 "))
                time.sleep(0.2)
                recorder.terminate()
                self.assertEqual(recorder.wait(60), 0)
            wait, = map(json.loads, self.view("waits", "--format", "json").splitlines())
            self.assertGreaterEqual(wait["duration_ns"], 200_000_000)
            self.assertIn("serve", wait["stack"])
            self.assert_perf_agrees()
            self.data.unlink()

    def test_a_crash_in_a_ring_has_its_callers(self):
        self.record(scenes(), "crash", options=("--snapshot", "4K"), status=128 + signal.SIGSEGV)
        self.assertEqual([stack[:3] for stack in self.stacks()], [["fault_here", "crash", "main"]])

    def test_signals(self):
        for name, scene, status, function in (
                ("SEGV", "crash", 139, "fault_here"), ("FPE", "divide", 136, "divide"),
                ("segv", "repair", 0, "fault_here"), ("SIGSEGV", "child-crashes", 0, "fault_here"),
                ("TRAP", "signals", 0, "raise_signals"), ("USR1", "signals", 0, "raise_signals")):
            with self.subTest(scene=scene, signal=name):
                result = self.trigger(f"signal:{name}", scenes(), scene, status=status)
                self.assertNotIn("trigger", result.stderr)
                self.assertTrue(any(function in stack and "main" in stack for stack in self.stacks()))
                self.assertEqual(self.calls("mark"), [])

    def test_emulated_fault_in_a_child(self):
        self.trigger("signal:FPE", "sh", "-c", '"$0" divide; true', scenes())
        self.assertIn(["divide", "main"], [stack[:2] for stack in self.stacks()])

    def test_handler_of_a_fault_at_a_function_start(self):
        self.trigger(":leave", program("handlers.c"), "fault")
        result = harness.retread("stacks", self.data)
        self.assertEqual(re.findall(r" (\w+)\+0x", result.stdout)[:3], ["leave", "faults_at_once", "main"])
        self.assertEqual(result.stderr, "")

    def test_program_asks(self):
        asks = program("asks.c", f"-I{harness.SOURCE}/include", f"-I{harness.SOURCE}/src",
                       harness.SOURCE / "src/record/snapshot.c")
        harness.run(asks)
        self.record(asks)
        self.assertEqual(self.stacks(), [])
        self.record(asks, options=("--snapshot", "4K"))
        self.assertEqual(len(self.snapshots()), 2)
        self.assertEqual([stack[:3] for stack in self.stacks()], [["retread_snapshot", "complain", "main"]])


if __name__ == "__main__":
    harness.main()
