"""What `record` promises about its output file and its own ending, whichever back end records."""
import os
import shlex
import signal
import subprocess

import harness
from harness import RETREAD, retread
from recorded import RecordingCase, default_signals


class Output(RecordingCase):
    def shell(self, script, output, **options):
        return retread("record", "-o", output, "--", "sh", "-c", script, **{"cwd": self.folder, **options})

    def assert_whole(self, path):
        self.assertGreater(self.stats(path)["instructions"], 10000)
        self.assertEqual(path.stat().st_mode & 0o777, 0o600)

    def test_the_program_deletes_or_moves_it(self):
        output = self.folder / "out/deep/t.data"
        output.parent.mkdir(parents=True)
        for script in "rm out/deep/t.data", "rm out/deep/*", "rm -r out", "mv out/deep/t.data.partial moved":
            self.shell(script, "out/deep/t.data")
            self.assert_whole(output)
            self.assertEqual(os.listdir(output.parent), ["t.data"], script)

    def test_the_program_deletes_the_current_folder(self):
        build = self.folder / "build"
        build.mkdir()
        self.shell("cd .. && rm -r build", "t.data", cwd=build)
        self.assert_whole(build / "t.data")

    def test_a_file_that_appears_meanwhile_is_kept(self):
        for name in "perf.data.1", "perf.data.2":
            result = self.shell("rm perf.data; echo other > perf.data", "perf.data")
            self.assertIn(f"retread profile {self.folder / name}\n", result.stderr)
            self.assertEqual(self.data.read_text(), "other\n")
            self.assertGreater(self.stats(self.folder / name)["instructions"], 10000)

    def test_a_file_takes_the_place_of_its_folder(self):
        (self.folder / "out").mkdir()
        self.shell("rm -r out; touch out", "out/t.data", env={**os.environ, "TMPDIR": str(self.folder)})
        self.assert_whole(self.folder / "t.data")

    def test_a_second_recorder_is_refused(self):
        (self.folder / "link").symlink_to("perf.data")
        for prepare in lambda: None, lambda: None, lambda: self.data.write_text(""):  # new, old and empty
            prepare()
            first = self.start("sh", "-c", "echo ready; read line")
            first.stdout.readline()
            for name in self.data, self.folder / "link":
                second = retread("record", "-o", name, "echo", "ran", status=1)
                self.assertIn("another recorder is writing", second.stderr)
                self.assertEqual(second.stdout, "")
            first.communicate("\n", timeout=60)
            self.assertEqual(first.returncode, 0)
            self.assertEqual(sorted(os.listdir(self.folder)), ["link", "perf.data"])
            self.assert_whole(self.data)


class Ending(RecordingCase):
    def last_line(self, *arguments, **options):
        return retread("record", *arguments, cwd=self.folder, **options).stderr.splitlines()[-1]

    def test_the_closing_line_gives_the_size_and_a_command_that_works(self):
        for name in "perf.data", "it's a $name", "-dash":
            line = self.last_line(f"--output={name}", "true")
            self.assertIn(f"wrote {name} ({(self.folder / name).stat().st_size / 1000:.1f} kB); next", line)
            program, *words = shlex.split(line.partition("try: ")[2])
            self.assertEqual(program, "retread")
            self.assertIn("libc", retread(*words, cwd=self.folder).stdout)
        self.assertEqual(retread("record", "-q", "-o", self.data, "true").stderr, "")

    def test_the_closing_line_says_whether_the_trigger_fired(self):
        command = "sh", "-c", "trap : USR1; kill -USR1 $$; kill -USR1 $$"
        for options, said in ((["signal:USR1"], "fired; "), (["signal:HUP"], "did not fire"),
                              (["signal:USR1", "--count", "5"], "fired 2 times")):
            self.assertIn(f"the trigger {said}", self.last_line("--trigger", *options, "--", *command))

    def loop_after_ctrl_c(self, words, program):
        script = f'for i in 1; do "$0" {words} -- sh -c "$1"; echo went on; done'
        with subprocess.Popen(["bash", "-c", script, RETREAD, program], cwd=self.folder, text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                              start_new_session=True, preexec_fn=default_signals) as loop:
            self.assertEqual(loop.stdout.readline(), "ready\n")
            os.killpg(loop.pid, signal.SIGINT)
            return loop.stdout.read()

    def test_ctrl_c_ends_a_loop_unless_the_program_handles_it(self):
        for words in "record", "record --snapshot 64K", "stacks --at signal:USR1":
            self.assertEqual(self.loop_after_ctrl_c(words, "echo ready; read line"), "")
            self.assertGreater(self.stats()["instructions"], 1000)
        handles_it = "trap 'exit 0' INT; echo ready; while :; do sleep 0.1; done"
        self.assertEqual(self.loop_after_ctrl_c("record", handles_it), "went on\n")


if __name__ == "__main__":
    harness.main()
