"""Attaching to a running process, which runs on natively afterwards."""
import signal
import subprocess
import time
from pathlib import Path
from subprocess import PIPE

import harness
from translated import TranslatorCase, program


class Attach(TranslatorCase):
    def start(self, *command):
        process = subprocess.Popen([str(word) for word in command], stdin=PIPE, stdout=PIPE, stderr=PIPE,
                                   text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def setUp(self):
        super().setUp()
        self.server = self.start(program("waits.c"), "serve")
        self.assertEqual(self.server.stdout.readline(), "ready\n")
        self.serve()

    def serve(self, line="a"):
        if self.server.poll() is not None:
            self.fail(f"status {self.server.returncode}: {self.server.communicate()}")
        print(line, file=self.server.stdin, flush=True)
        self.assertEqual(self.server.stdout.readline(), "served\n")

    def is_translated(self):
        """The translator catches SIGSEGV, and the program does not."""
        status = Path(f"/proc/{self.server.pid}/status").read_text()
        return bool(int(status.split("SigCgt:")[1].split()[0], 16) >> (signal.SIGSEGV - 1) & 1)

    def attach(self):
        recorder = self.start(*self.recorder("-p", self.server.pid))
        self.wait_until(lambda: self.is_translated() or recorder.poll() is not None)
        return recorder

    def finish(self, recorder):
        recorder.send_signal(signal.SIGINT)
        _, messages = recorder.communicate(timeout=60)
        self.assertEqual(recorder.returncode, 0, messages)
        self.wait_until(lambda: not self.is_translated())
        return messages

    def test_again_and_again(self):
        for requests in range(1, 5):
            recorder = self.attach()
            for _ in range(requests):
                self.serve("busy" if requests == 3 else "a")
            self.finish(recorder)
            self.serve()
            self.assertEqual((self.calls_of("serve"), self.stats()["gaps"]), (requests, 0))
        self.assertGreater(self.calls_of("compute"), 0)
        self.server.stdin.close()
        self.assertEqual(self.server.wait(60), 0)

    def test_the_recorder_is_killed(self):
        for line in ("a", "busy"):
            recorder = self.attach()
            self.serve(line)
            recorder.kill()
            recorder.wait()
            self.serve()
            self.wait_until(lambda: not self.is_translated())
            self.serve()

    def test_a_restartable_sequence_runs_natively(self):
        recorder = self.attach()
        self.serve("restartable")
        self.assertFalse(self.is_translated())
        self.assertIn("rseq", self.finish(recorder))

    def test_a_second_recorder_is_refused(self):
        recorder = self.attach()
        self.serve()
        second = harness.retread("record", "--backend", "emu", "-o", self.folder / "second",
                                 "-p", self.server.pid, status=1)
        self.assertIn("already", second.stderr)
        self.serve()
        self.finish(recorder)
        self.assertEqual(self.calls_of("serve"), 2)

    def test_a_sleep_goes_on_and_does_not_start_anew(self):
        def system_calls():
            paths = Path(f"/proc/{self.server.pid}/task").glob("*/syscall")
            return [path.read_text().split()[0] for path in paths]

        restart_syscall = "219"
        self.finish(self.attach())
        self.wait_until(lambda: system_calls().count(restart_syscall) == 2)  # sleep() and poll()


if __name__ == "__main__":
    harness.main()
