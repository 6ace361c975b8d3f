"""`retread profile --format llvm|gcc|bolt`: shards, several recordings, and what it refuses."""
import harness
from harness import retread
from pgo import MACHINE, profile, read_llvm
from programs import recorded

FORMATS = "llvm", "gcc", "bolt"


class Command(harness.TestCase):
    def shards(self, folder, count, name="part", form="llvm"):
        paths = [self.folder / f"{name}.{index}" for index in range(count)]
        for index, path in enumerate(paths):
            profile(folder, form, "--shard", f"{index}/{count}", "-o", path)
        return paths

    def test_shards_give_every_format_of_the_whole(self):
        folder = recorded(MACHINE, "-O2")
        shards = self.shards(folder, 5)
        self.assertGreater(len({shard.stat().st_size for shard in shards}), 2)
        self.assertEqual(retread("merge", *shards, text=False).stdout, profile(folder, "llvm"))
        for form in FORMATS:
            merged = retread("merge", "--format", form, *reversed(shards), text=False).stdout
            self.assertEqual(merged, profile(folder, form))
        self.assertIn("need --format llvm", retread("merge", "--format=json", *shards, status=2).stderr)

    def test_the_runs_of_one_build_add_up_and_those_of_two_do_not(self):
        folder = recorded(MACHINE, "-O2")
        retread("record", "--", folder / "program", "again", cwd=self.folder)
        shards = self.shards(folder, 1) + self.shards(self.folder, 1, "again")
        self.assertEqual(read_llvm(retread("merge", *shards).stdout)[0]["step"], 40000)
        other = self.shards(recorded(MACHINE, "-O0"), 1, "other")
        self.assertIn("record one build", retread("merge", shards[0], *other, status=1).stderr)

    def test_a_library_has_a_profile_of_its_own(self):
        folder = recorded(MACHINE, "-O2")
        self.assertRegex(profile(folder, "bolt", "--module=libc.so.6").decode(), r"(?m)^B \w+ X:0 \d+ 0$")

    def test_what_cannot_be_had_gets_a_message(self):
        def refusal(folder, *options, status=1):
            return retread("profile", *options, cwd=folder, status=status).stderr

        bare = recorded(MACHINE, "-O2", "-g0")
        self.assertIn("build it with -g", refusal(bare, "--format=gcc"))
        self.assertIn(b"\nF ", profile(bare, "bolt"))
        self.assertIn("no code ran in a module called 'x'", refusal(bare, "--format=bolt", "--module=x"))
        self.assertIn("--module needs", refusal(bare, "--module=program", status=2))
        self.assertIn("--by does not go", refusal(bare, "--format=llvm", "--by=line", status=2))
        retread("record", "--", "sh", "-c", f"'{bare}/program'; true", cwd=self.folder)
        self.assertIn("choose one with --module", refusal(self.folder, "--format=bolt"))
        self.assertEqual(profile(self.folder, "bolt", "--module=program"), profile(bare, "bolt"))


if __name__ == "__main__":
    harness.main()
