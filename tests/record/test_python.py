"""A Python script, which is too long a trace for perf's listing to be held in memory."""
from subprocess import DEVNULL, PIPE, Popen

import harness
from recorded import RecordingCase


class Python(RecordingCase):
    def test_perf_lists_the_same_instructions(self):
        script = self.folder / "job.py"
        script.write_text("#!/usr/bin/python3 -IS\nprint(sum(range(1000)))\n")
        script.chmod(0o755)
        self.assertEqual(self.record(script).stdout, "499500\n")

        def digest(*command):
            with Popen(command, stdout=PIPE, stderr=DEVNULL) as lister, \
                    Popen(["tr", "-d", " "], stdin=lister.stdout, stdout=PIPE) as squeezer:
                return harness.run("cksum", stdin=squeezer.stdout).stdout

        self.assertGreater(self.stats()["instructions"], 5_000_000)
        self.assertEqual(digest("perf", "script", "-i", self.data, "--itrace=i0nse", "-F", "ip"),
                         digest(harness.RETREAD, "insns", "--format", "addr", self.data))


if __name__ == "__main__":
    harness.main()
