"""scripts/retread-slurm on a real Slurm."""
import re
import shutil
import tempfile
import unittest
from pathlib import Path

import cluster
import harness
import sharding
from harness import retread

# It logs each shard that runs, and dies in those that $DOOMED lists.
UNRELIABLE = """#!/bin/bash
if [ -n "${SLURM_ARRAY_TASK_ID:-}" ]; then
    echo "$SLURM_ARRAY_TASK_ID" >>ran
    [[ " $DOOMED " != *" $SLURM_ARRAY_TASK_ID "* ]] || kill -KILL $$
fi
exec "$REAL_RETREAD" "$@"
"""


@unittest.skipUnless(cluster.is_installed(), "needs Slurm and munge: scripts/install-packages test")
class Slurm(sharding.TestCase):

    @classmethod
    def setUpClass(cls):
        folder = Path(tempfile.mkdtemp(prefix="retread-slurm-"))
        cls.addClassCleanup(shutil.rmtree, folder, ignore_errors=True)
        cls.cluster = cluster.Cluster(folder)
        cls.addClassCleanup(cls.cluster.stop)
        cls.cluster.start()

    def setUp(self):
        super().setUp()
        self.work = self.folder / "it's $HOME; a `folder`"
        self.work.mkdir()
        self.recording = sharding.wandering(1, per_cpu=False).write(self.work / "my perf.data")
        (self.work / "unreliable").write_text(UNRELIABLE)
        (self.work / "unreliable").chmod(0o755)

    def submit(self, *arguments, doomed="", status=0):
        """Its messages, and the shards that ran."""
        (self.work / "ran").write_text("")
        result = self.cluster.run(
            harness.SOURCE / "scripts/retread-slurm", *arguments, cwd=self.work, status=status,
            env=dict(RETREAD="./unreliable", REAL_RETREAD=harness.RETREAD, DOOMED=doomed))
        return result.stderr, sorted(map(int, (self.work / "ran").read_text().split()))

    def test_only_the_shards_that_failed_are_redone(self):
        command = "-n", 7, "-o", "result", "--wait", "profile", "--format=folded", self.recording.name
        messages, ran = self.submit(*command, doomed="2 3 6", status=1)
        self.assertEqual(ran, list(range(7)))
        self.assertIn("shards 2/7, 3/7, 6/7 of my perf.data are missing", messages)
        self.assertFalse((self.work / "result").exists())

        damaged = self.work / "result.shards/0.shard"
        damaged.write_bytes(damaged.read_bytes()[:-1])
        messages, ran = self.submit(*command)
        self.assertEqual(ran, [0, 2, 3, 6])
        self.assertIn("decodes shards 0,2-3,6 of 7", messages)
        whole = retread("profile", "--format=folded", self.recording).stdout
        self.assertEqual((self.work / "result").read_text(), whole)

        (self.work / "result").unlink()
        self.assertEqual(self.submit(*command)[1], [])
        self.assertEqual((self.work / "result").read_text(), whole)

        self.assertIn("not from this command", self.submit("-n", 6, *command[2:], status=1)[0])
        sharding.wandering(3, per_cpu=False).write(self.recording)
        self.assertIn("not from this command on this recording", self.submit(*command, status=1)[0])

    def test_under_strict_shards_with_gaps_are_merged_and_yet_redone(self):
        command = ("--shards=2", "--output=100%j", "--at-once=1", "--sbatch=--cpus-per-task=2", "--wait",
                   "stats", "--strict", "--json", self.recording)
        for _ in range(2):
            self.assertEqual(self.submit(*command, status=3)[1], [0, 1])
        self.assertEqual((self.work / "100%j").read_text(), retread("stats", "--json", self.recording).stdout)

    def test_jobs_that_still_wait_are_not_submitted_again(self):
        command = "-n", 2, "-o", "result", "--sbatch", "--hold", "coverage", self.recording
        jobs = re.findall(r"job (\d+)", self.submit(*command)[0])
        self.assertEqual(len(jobs), 2)
        self.assertIn(f"have not ended ({' '.join(jobs)})", self.submit(*command, status=1)[0])
        self.cluster.run("scancel", *jobs)

    def test_mistakes_are_caught_before_the_queue(self):
        for arguments, cause in (
            (("-n", 0, "-o", "x", "stats", self.recording), "-n needs"),
            (("-n", 2, "stats", self.recording), "-o needs"),
            (("-n", 2, "-o", "x", "calls", self.recording), "stats, profile or coverage"),
            (("-n", 2, "-o", "x", "stats", "absent"), "recording that exists"),
            (("-n", 2, "-o", "x", "stats", "--flat", self.recording), "no option --flat"),
            (("-n", 2, "-o", "x", "stats", "-o", "y", self.recording), "not for the command"),
            (("-n", 2, "-o", self.recording.name, "stats", self.recording), "replace the recording"),
            (("-n", 2, "-o", "x", "profile", "--top=3", "--format=folded", self.recording), "--top needs"),
            (("-n", 2, "-o", ".", "stats", self.recording), "-o needs"),
            (("-n", ), "needs a value"),
        ):
            self.assertIn(cause, self.submit(*arguments, status=2)[0])
        self.assertFalse((self.work / "x.shards").exists())
        self.assertIn(
            "sbatch: error",
            self.submit("-n", 2, "-o", "x", "--sbatch=--partition=absent", "stats", self.recording,
                        status=1)[0])
        self.assertIn("sbatch: error",
                      self.submit("-n", 2000, "-o", "x", "stats", self.recording, status=1)[0])


if __name__ == "__main__":
    harness.main()
