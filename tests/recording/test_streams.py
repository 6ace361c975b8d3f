"""Context switches, lost trace, snapshots and AUX samples."""
import itertools
import random

import harness
import loops
from loops import BASE, addresses, run
from perfdata import fup, pad, pgd, pge, psb, timestamp, tnt

FIRST, SECOND = (7, 7), (7, 8)


def turns(pairs):
    return [(key, len(list(group))) for key, group in itertools.groupby(pairs)]


class Switches(loops.TestCase):
    def migrate(self, switches):
        """Two threads share CPU 0. The first is preempted in its loop, and finishes it on CPU 1."""
        data = self.process(per_cpu=True, switches=switches)
        data.fork(7, 7, tid=8, time=5)
        data.switch(1, 400, after=FIRST)
        data.switch(0, 50, after=FIRST)
        data.switch(0, 200, FIRST, SECOND)
        data.switch(0, 350, before=SECOND)
        data.trace(psb(100) + pge(BASE) + tnt("tt") + fup(BASE + 1) + pgd()
                   + timestamp(300) + pge(BASE) + tnt("tttn") + pgd(), cpu=0)
        data.trace(psb(500) + pge(BASE + 1) + tnt("n") + pgd(), cpu=1)
        rows = self.instructions(data.write(self.path))
        self.assertEqual(turns((row["pid"], row["tid"], row["cpu"]) for row in rows),
                         [((7, 7, 0), 5), ((7, 8, 0), 9), ((7, 7, 1), 2)])
        return [(row["tid"], int(row["address"], 16)) for row in rows]

    def test_switch_records_agree_with_perf(self):
        for switches in "task", "wide":
            self.assertEqual(self.migrate(switches), self.by_perf(self.path))

    def test_sched_switch_samples(self):
        self.migrate("tracepoint")

    def test_trace_start_records_alone(self):
        data = self.process(per_cpu=True)
        data.trace_start(7, time=50, cpu=2)
        data.trace_start(7, tid=8, time=150, cpu=2)
        data.trace(run(1, tsc=100) + run(2, tsc=200), cpu=2)
        self.assertEqual(turns(row["tid"] for row in self.instructions(data.write(self.path))),
                         [(7, 3), (8, 5)])

    def test_kernel_code_after_a_switch_is_announced_is_the_old_threads(self):
        data = self.process(per_cpu=True, switches="wide", kernel=True)
        data.switch(0, 50, after=FIRST)
        data.switch(0, 200, FIRST, (99, 99))
        del data.records[-1]
        data.aux(0, 8, tid=7, time=220, cpu=0)
        data.trace(run(1, tsc=100) + run(1, tsc=210), cpu=0)
        self.assertEqual(turns(row["tid"] for row in self.instructions(data.write(self.path))), [(7, 6)])


class Losses(loops.TestCase):
    before = psb(100) + pge(BASE) + tnt("ttt")
    after = run(2, tsc=200)

    def check_one_loss(self, data, offset):
        rows = self.rows(data.write(self.path))
        gaps = [row for row in rows if row.get("event") == "gap"]
        self.assertEqual([gap["cause"] for gap in gaps], ["lost"])
        self.assertIn(f"offset {offset:#x}", gaps[0]["detail"])
        self.assertIn(f"offset {offset:#x}: trace was lost", harness.retread("packets", self.path).stderr)
        return [int(row["address"], 16) for row in rows[rows.index(gaps[0]):] if "event" not in row]

    def test_truncated_aux_record_within_a_piece(self):
        for cpu in -1, 1:
            data = self.process(per_cpu=cpu >= 0)
            data.aux(0, 8, tid=9, time=110, cpu=cpu * 2, truncated=True)
            data.aux(0, len(self.before), tid=7, time=150, cpu=cpu, truncated=True)
            data.aux(len(self.before), 0, tid=7, time=160, cpu=cpu, truncated=True)
            data.trace(self.before + self.after, tid=7, cpu=cpu)
            self.assertEqual(self.check_one_loss(data, len(self.before)), addresses(2))

    def test_truncated_aux_record_and_a_jump_are_one_loss(self):
        for truncated in False, True:
            data = self.process()
            data.aux(0, len(pad(self.before)), tid=7, time=150, truncated=truncated)
            data.trace(self.before, tid=7)
            data.trace(self.after, tid=7, offset=4096)
            self.assertEqual(self.check_one_loss(data, len(pad(self.before))), addresses(2))

    def test_loss_at_the_end(self):
        data = self.process()
        data.trace(self.before, tid=7)
        data.aux(0, len(self.before), tid=7, time=150, truncated=True)
        self.assertEqual(self.check_one_loss(data, len(pad(self.before))), [])

    def test_overflow_is_told_apart(self):
        data = self.process()
        data.trace(self.before + b"\x02\xf3" + fup(BASE) + tnt("n") + pgd(), tid=7)
        self.assertEqual([row["cause"] for row in self.rows(data.write(self.path)) if "cause" in row],
                         ["overflow"])


class Snapshots(loops.TestCase):
    def ring(self, seed, timed=True, longest=60):
        """Twelve runs, and where each starts."""
        chance = random.Random(seed)
        self.rounds = chance.sample(range(2, longest), 12)
        runs = [run(rounds, tsc=100 * (number + 1) if timed else None) for number,
                rounds in enumerate(self.rounds)]
        self.starts = [0, *itertools.accumulate(map(len, runs))]
        return b"".join(runs), chance

    def snapshots(self):
        return sum(row.get("event") == "snapshot" for row in self.rows(self.path))

    def test_shared_bytes_decode_once_whatever_the_offsets_say(self):
        for seed in range(12):
            trace, chance = self.ring(seed, timed=seed % 3)
            data = self.process(snapshot=True, timed=bool(seed % 3))
            for first, last in (0, 5), (3, 8), (3, 8), (2, 11):
                start = self.starts[first] + 1 + seed
                end = self.starts[last + 1] - (last < 11) * (seed % 7)
                data.trace(trace[start:end], tid=7, offset=start if seed % 2 else chance.randrange(1 << 20))
            self.assertEqual(self.listed(data.write(self.path)), (addresses(*self.rounds[1:]), ""), seed)
            self.assertEqual(self.snapshots(), 1)

    def test_overlap_without_a_psb_is_found_by_the_offsets(self):
        trace = run(600, tsc=100)
        data = self.process(snapshot=True)
        data.trace(trace[:99], tid=7)
        data.trace(trace[60:], tid=7, offset=60)
        self.assertEqual(self.listed(data.write(self.path)), (addresses(600), ""))

    def test_snapshots_of_megabytes(self):
        runs = [run(6000, tsc=100 + number) for number in range(3000)]
        trace = b"".join(runs)
        data = self.process(snapshot=True)
        data.trace(trace[:2_000_001], tid=7, offset=5)
        data.trace(trace[700_003:], tid=7, offset=9)
        stats = self.stats(data.write(self.path))
        self.assertEqual((stats["instructions"], stats["gaps"]), (3000 * 12001, 0))

    def test_snapshots_apart_stay_apart(self):
        trace, _ = self.ring(1)
        data = self.process(snapshot=True)
        data.trace(trace[5:self.starts[3]], tid=7)
        data.trace(trace[self.starts[6] + 20:], tid=7)
        self.assertEqual(self.listed(data.write(self.path)),
                         (addresses(*self.rounds[1:3], *self.rounds[7:]), ""))
        self.assertEqual(self.snapshots(), 2)

    def test_aux_samples_are_their_own_threads(self):
        trace, _ = self.ring(2)
        data = self.process(per_cpu=True, sampled=["aux", "callchain", "registers", "stack"])
        data.trace_start(7, time=50, cpu=1)
        for tid, first, last in (7, 0, 3), (7, 1, 5), (8, 8, 12):
            data.sample(7, tid, 100 * last + 50, cpu=1, aux=trace[self.starts[first] + 3:self.starts[last]],
                        callchain=[BASE], registers={7: 0x7000}, stack=bytes(40))
        rows = self.instructions(data.write(self.path))
        self.assertEqual(turns(row["tid"] for row in rows),
                         [(7, len(addresses(*self.rounds[1:5]))), (8, len(addresses(*self.rounds[9:])))])


if __name__ == "__main__":
    harness.main()
