"""A stream whose PSBs all come while tracing is off, as where perf restarts PT in the kernel."""
import json

import harness
from perfdata import pgd, pge, psb, tnt

BASE, SEGMENTS, ROUNDS = 0x1000, 60, 1800
CODE = b"\x90\x75\xfd\x0f\x05\x90\xeb\xf8"  # a loop, a system call, and a jump back to the loop
AFTER_CALL = BASE + 5


class DisabledPsbs(harness.TestCase):
    def run_on(self, segments, *words):
        trace = b"".join(psb(1000 * (number + 1)) + segment for number, segment in enumerate(segments))
        return harness.run(harness.RETREAD, *words, "--raw", f"{self.write('code', CODE)}:{BASE:#x}",
                           self.write("trace.pt", trace)).stdout

    def segments(self):
        """Every third does not go on where the one before it stopped."""
        return [pge(AFTER_CALL if number % 3 else BASE) + tnt("t" * (ROUNDS - 1) + "n") + pgd()
                for number in range(SEGMENTS)]

    def test_counts(self):
        stats = json.loads(self.run_on(self.segments(), "stats", "--json"))
        self.assertEqual((stats["instructions"], stats["gaps"]),
                         (SEGMENTS * (2 * ROUNDS + 1) + 2 * (SEGMENTS * 2 // 3), 0))

    def test_listing(self):
        listing = self.run_on(self.segments(), "insns", "--events")
        self.assertGreater(listing.count("\n"), 2 * SEGMENTS * ROUNDS)
        self.assertEqual(listing, self.run_on(self.segments(), "insns", "--events", "--engine", "stepper"))

    def test_a_missing_stop_is_one_gap_wherever_it_is(self):
        segments = [pge(BASE) + tnt("t" * ROUNDS)] * SEGMENTS
        self.assertEqual(json.loads(self.run_on(segments, "stats", "--json"))["gaps"], SEGMENTS - 1)


if __name__ == "__main__":
    harness.main()
