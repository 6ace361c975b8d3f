"""Makes shards, and recordings that are hard to divide."""
import json
import random
import tempfile
from pathlib import Path

import harness
import steered
from harness import retread
from perfdata import AUX, PT_EVENT, pgd, psb, timestamp, tip, words
from steered import PID

FORMATS = {
    "stats": [(), ("--json", )],
    "profile": [("--format", name) for name in ("text", "json", "folded", "pprof", "callgrind")],
    "coverage": [("--format", name) for name in ("text", "lcov", "drcov", "edges")],
}
COMMANDS = ("stats", ), ("profile", "--flat"), ("profile", ), ("profile", "--weight=time"), ("coverage", )


def total(*arguments, key="instructions"):
    return json.loads(retread(*arguments).stdout)[key]


def wandering(seed, per_cpu, threads=5, turns=30, path=None):
    """Threads that take turns and go anywhere, with PSBs, overflows, losses, damage and missing code."""
    generator, time = random.Random(seed), 100
    data = steered.recording(path, per_cpu=per_cpu)
    data.mmap(PID, 0x500000, 0x1000, "/absent/library.so", time=2)
    places = {PID + thread: "main" for thread in range(threads)}
    for tid in list(places)[1:]:
        data.fork(PID, PID, tid=tid, time=3)
    for _ in range(turns):
        tid, cpu = generator.choice(list(places)), generator.randrange(3) if per_cpu else -1
        if per_cpu:
            data.switch(cpu, time, None, (PID, tid))
        time += 5
        trace = psb(time) + steered.pge(places[tid])
        for _ in range(generator.randrange(80)):
            way, places[tid] = steered.any_transfer(generator, steered.function_of(places[tid]),
                                                    overflows=seed % 2)
            time += generator.choice((0, 0, 7))
            trace += timestamp(time) + way
            accident = generator.choices((None, b"", b"\x02\x0b", tip(0x500000)), (200, 20, 1, 1))[0]
            if accident is not None:
                trace += accident + psb(time, at=steered.labels()[places[tid]])
        trace += steered.fup(places[tid]) + pgd()
        trace += bytes(-len(trace) % 8)
        offset = data.offsets.get(cpu if per_cpu else data.queues.get(tid), 0)
        data.sideband(AUX, words(offset, len(trace),
                                 generator.random() < 0.1), PID, tid, time, cpu, event=PT_EVENT)
        data.trace(trace, tid=-1 if per_cpu else tid, cpu=cpu)
        if per_cpu:
            data.switch(cpu, time + 5, (PID, tid), None)
        time += 10
    return data


class TestCase(harness.TestCase):
    maxDiff = 4000

    def shard(self, which, *command, **options):
        path = Path(tempfile.mkdtemp(dir=self.folder)) / f"{which.replace('/', '-of-')}.shard"
        retread(*command, "--shard", which, "-o", path, **options)
        return path

    def shards(self, count, *command, **options):
        return [self.shard(f"{index}/{count}", *command, **options) for index in range(count)]

    def assert_same(self, merged, whole):
        """Of two finished commands."""
        self.assertTrue(whole.stdout, whole.args)
        self.assertEqual(merged.stdout.splitlines(), whole.stdout.splitlines(), whole.args)

    def check(self, counts, command, *source, formats=None):
        """The shards are made once, with no format, and merged into each."""
        wholes = {
            form: retread(*command, *form, *source, text=False)
            for form in (formats or FORMATS[command[0]])
        }
        for count in counts:
            with self.subTest(command=command, count=count):
                shards = self.shards(count, *command, *source)
                random.Random(count).shuffle(shards)
                for form, whole in wholes.items():
                    merged = retread("merge", *form, *shards, text=False)
                    self.assert_same(merged, whole)
                    if command[0] != "coverage" and b"samples" not in whole.stderr:
                        self.assertEqual(sorted(merged.stderr.splitlines()),
                                         sorted(whole.stderr.splitlines()))
