"""Real programs, against the emulator's own account of what ran."""
import json

import harness
from harness import corpus, needs_shared, retread, run, truth

WORKLOADS = ("ls", "python", "cc1", "sqlite", "xz", "python-cyc", "python-plain", "cc1-plain", "sqlite-plain",
             "xz-plain")
COUNTS = ("instructions", "conditionals", "calls", "returns")
HASHER = r"""
#include <stdio.h>
int main(void)
{
    unsigned long hash = 0, address = 0;
    for (int c; (c = getchar_unlocked()) != EOF;) {
        if (c == '\n')
            hash = (hash ^ address) * 0x100000001b3, address = 0;
        else
            address = address << 4 | (c <= '9' ? c - '0' : c - 'a' + 10);
    }
    printf("%lu", hash);
}
"""


def on(name):
    return "--symfs", corpus(name) / "root", corpus(name) / "perf.data"


@needs_shared
class Corpus(harness.TestCase):
    def test_counts_are_exact_on_every_engine_and_any_number_of_jobs(self):
        for name in WORKLOADS:
            with self.subTest(name):
                first = retread("stats", "--json", "--strict", "--jobs", 1, *on(name))
                stats, expected = json.loads(first.stdout), truth(corpus(name))
                self.assertEqual([stats[key] for key in COUNTS], [expected[key] for key in COUNTS])
                self.assertEqual((stats["gaps"], stats["threads"], stats["trace_bytes"], first.stderr),
                                 (0, 1, (corpus(name) / "trace.pt").stat().st_size, ""))
                for options in ("--jobs", 5), ("--engine", "portable"), ("--engine", "stepper"):
                    self.assertEqual(retread("stats", "--json", *options, *on(name)).stdout, first.stdout)

    def test_the_addresses_have_the_emulators_hash(self):
        run("cc", "-O2", "-xc", "-", "-o", self.folder / "hash", input=HASHER)
        for index, name in enumerate(WORKLOADS):
            with self.subTest(name):
                retread("insns", "--format", "addr", "--jobs", 1 + index % 2, "-o", self.folder / "list",
                        *on(name))
                with open(self.folder / "list") as addresses:
                    self.assertEqual(int(run(self.folder / "hash", stdin=addresses).stdout),
                                     truth(corpus(name))["hash"])

    def test_the_flat_profile_accounts_for_every_instruction(self):
        for name in "python", "cc1", "sqlite", "xz":
            with self.subTest(name):
                words = "profile", "--flat", "--format", "json", *on(name)
                one, many = (retread(*words, "--jobs", jobs).stdout for jobs in (1, 3))
                self.assertEqual(one, many)
                self.assertEqual(sum(function["self"] for function in json.loads(one)["functions"]),
                                 truth(corpus(name))["instructions"])

    def test_a_raw_stream_gives_the_same(self):
        folder = corpus("python-cyc")
        raw = retread("stats", "--json", "--symfs", folder / "root", "--maps", folder / "maps.txt",
                      folder / "trace.pt")
        self.assertEqual(json.loads(raw.stdout)["instructions"], truth(folder)["instructions"])


if __name__ == "__main__":
    harness.main()
