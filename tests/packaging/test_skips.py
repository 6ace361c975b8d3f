"""On a machine without micromamba, the end of a test run says what was skipped and what to do about it."""
import sys

import harness
from harness import SOURCE, run

NEEDS_BINUTILS = """
import harness, toolchains
class Test(harness.TestCase):
    def test(self): toolchains.binutils("2.44")
harness.main()
"""


class Skips(harness.TestCase):
    def test_the_reason_names_the_remedy(self):
        (self.folder / "needs_binutils.py").write_text(NEEDS_BINUTILS)
        (self.folder / "CTestTestfile.cmake").write_text(
            f"add_test(example {sys.executable} needs_binutils.py -v)\n"
            "set_tests_properties(example PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "
            f'"PATH=.;RETREAD_TEST_CACHE=.;PYTHONPATH={SOURCE}/tests/support:{SOURCE}/tests/sframe")\n')
        self.assertIn("example (Skipped)", run("ctest", "--test-dir", self.folder).stdout)
        self.assertRegex(run(SOURCE / "scripts/skip-reasons", self.folder).stdout,
                         "1 needs binutils 2.44: put micromamba in PATH")


if __name__ == "__main__":
    harness.main()
