"""libipt's own tests, on our pttc, ptdump and ptxed."""
import sys

import harness


@harness.needs_shared
class Conformance(harness.TestCase):
    def test_all_pass(self):
        tests = harness.SHARED / "data/ptt"
        result = harness.run(sys.executable, harness.SHARED / "tools/ptt-check", "-v",
                             harness.BUILD / "compat/bin", tests, status=None, timeout=550)
        count = len(list(tests.glob("*.ptt")))
        self.assertGreaterEqual(count, 194)
        self.assertEqual(result.stdout + result.stderr, f"{count} passed, 0 failed\n")


if __name__ == "__main__":
    harness.main()
