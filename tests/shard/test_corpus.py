"""Merged shards of real programs' recordings give what the whole run gives."""
import harness
import sharding
from sharding import COMMANDS, FORMATS, total


class Corpus(sharding.TestCase):
    @harness.needs_shared
    def test_each_command_and_format(self):
        for name, counts in ("sqlite", (1, 2, 7)), ("python-cyc", (7, )), ("sqlite-plain", (2, )):
            folder = harness.corpus(name)
            source = "--symfs", folder / "root", folder / "perf.data"
            for command in COMMANDS[:3 if "plain" in name else 4]:
                self.check(counts, command, *source)
            self.check(counts, ("coverage", ), *source, formats=FORMATS["coverage"][2:])
            parts = [total("stats", "--json", "--shard", f"{index}/7", *source) for index in range(7)]
            self.assertEqual(sum(parts), harness.truth(folder)["instructions"])
            self.assertLess(max(parts), sum(parts) / 2)


if __name__ == "__main__":
    harness.main()
