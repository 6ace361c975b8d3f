"""Faults in trace that is decoded again, to find a caller or to see whether TIPs are deferred."""
import json

import harness
from perfdata import psb, tnt

BASE, SEGMENTS = 0x1000, 200


class Replays(harness.TestCase):
    def test_a_return_without_a_caller_after_every_psb(self):
        code = self.write("code", b"\xc3")
        trace = self.write("trace.pt", (psb(at=BASE) + tnt("t") + bytes(4000)) * SEGMENTS)
        for engine in "fast", "stepper":
            result = harness.run(harness.RETREAD, "stats", "--json", "--engine", engine, "--raw",
                                 f"{code}:{BASE:#x}", trace, timeout=60)
            stats = json.loads(result.stdout)
            self.assertEqual((stats["instructions"], stats["gaps"]), (SEGMENTS, SEGMENTS))


if __name__ == "__main__":
    harness.main()
