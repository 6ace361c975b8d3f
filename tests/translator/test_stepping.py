"""The recorded instructions are those that single-stepping finds on this very processor."""
import os

import harness
import random_program
from translated import TranslatorCase, program

SEEDS = range(int(os.environ.get("RETREAD_RANDOM_PROGRAMS", 12)))
# The address decides how a RIP-relative operand is translated. Writable code is compared as it runs.
LAYOUTS = (0x10000000, "ax"), (0x200000000000, "ax"), (0x200000000000, "awx")


class Stepping(TranslatorCase):
    def build(self, seed, rounds, timer):
        address, flags = LAYOUTS[seed % len(LAYOUTS)]
        source = self.write("random.s", random_program.source(seed).replace('"awx"', f'"{flags}"'))
        harness.run("gcc", "-nostdlib", "-static", source, "-o", self.folder / "random",
                    f"-Wa,--defsym,ROUNDS={rounds},--defsym,TIMER={timer}",
                    f"-Wl,--section-start=.body={address:#x},-Tdata={address + (1 << 24):#x}")
        return self.folder / "random"

    def assert_steps(self, *command, options=(), **run_options):
        stepped = self.run_here("setarch", "-R", program("step.c"), "steps", *command, text=False,
                                **run_options)
        recorded = self.run_here("setarch", "-R", *self.recorder(*options), "--", *command, text=False,
                                 **run_options)
        self.assertEqual((stepped.returncode, recorded.returncode), (0, 0), recorded.stderr)
        self.assertEqual(recorded.stdout, stepped.stdout)
        expected = (self.folder / "steps").read_text().split()
        listed = harness.retread("insns", "--strict", "--format", "addr", self.data).stdout.split()
        first = next((i for i, pair in enumerate(zip(listed, expected)) if pair[0] != pair[1]), len(expected))
        self.assertEqual(listed[max(first - 3, 0):first + 3], expected[max(first - 3, 0):first + 3], first)
        return len(expected)

    def test_random_programs(self):
        total = 0
        for seed in SEEDS:
            with self.subTest(seed=seed):
                timing = ("normal", "fine", "coarse", "normal")[seed % 4]
                total += self.assert_steps(self.build(seed, rounds=3, timer=0), options=("--timing", timing))
        self.assertGreater(total, 1000 * len(SEEDS))

    def test_random_programs_in_a_storm_of_signals(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                path = self.build(seed, rounds=100, timer=1)
                self.assert_unnoticed(path, errors="backslashreplace")

    def test_a_real_static_program(self):
        # With rseq, which the translator refuses, the C library would take another path.
        environment = {"GLIBC_TUNABLES": "glibc.pthread.rseq=0", "PATH": os.environ["PATH"], "LC_ALL": "C"}
        self.assertGreater(self.assert_steps("/sbin/ldconfig", "--help", env=environment), 50_000)


if __name__ == "__main__":
    harness.main()
