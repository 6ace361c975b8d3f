"""Recordings that earlier releases stored, such as those made with QEMU, still open whole."""
import json

import harness


@harness.needs_shared
class Released(harness.TestCase):
    def test_each_bundle_decodes_without_a_gap(self):
        bundles = sorted((harness.SHARED / "data/released").glob("*/*.bundle"))
        self.assertTrue(bundles)
        for bundle in bundles:
            with self.subTest(bundle):
                result = harness.retread("stats", "--strict", "--json", bundle)
                stats = json.loads(result.stdout)
                self.assertEqual((stats["gaps"], stats["time"], result.stderr), (0, "emulated", ""))
                self.assertGreater(stats["instructions"], 100)
                self.assertIn(" _start", harness.retread("calls", "--strict", bundle).stdout)


if __name__ == "__main__":
    harness.main()
