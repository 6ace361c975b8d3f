"""A program that was built against the system's libipt runs on ours."""
import os
import re
import unittest

import harness

OURS = harness.BUILD / "compat/lib/libipt.so.2"
ON_OURS = {**os.environ, "LD_LIBRARY_PATH": str(OURS.parent)}
WORKLOADS = ("ls", "python", "cc1", "sqlite", "xz", "python-cyc", "python-plain", "cc1-plain", "sqlite-plain",
             "xz-plain")


def exports(library):
    lines = harness.run("nm", "-D", "--defined-only", library).stdout.splitlines()
    return sorted(line.split()[1:] for line in lines)


class Library(unittest.TestCase):
    def test_exports_exactly_what_the_systems_library_does(self):
        theirs = harness.run("cc", "-print-file-name=libipt.so.2").stdout.strip()
        self.assertEqual(exports(OURS), exports(theirs))

    def test_has_the_same_name_and_needs_only_the_c_library(self):
        names = re.findall(r"\((NEEDED|SONAME)\).*\[(.*)\]", harness.run("readelf", "-d", OURS).stdout)
        self.assertEqual(names, [("NEEDED", "libc.so.6"), ("SONAME", "libipt.so.2")])


@harness.needs_shared
class Corpus(unittest.TestCase):
    def test_refdecode_is_exact(self):
        for name in WORKLOADS:
            with self.subTest(name):
                folder = harness.corpus(name)
                refdecode, truth = folder.parent / "refdecode", harness.truth(folder)
                self.assertIn(str(OURS), harness.run("ldd", refdecode, env=ON_OURS).stdout)
                count = f"instructions {truth['instructions']}\n"
                self.assertEqual(harness.run(refdecode, "blocks", folder, env=ON_OURS).stdout, count)
                self.assertEqual(harness.run(refdecode, "insns", folder, env=ON_OURS).stdout,
                                 f"{count}hash {truth['hash']:016x}\n")
                self.assertEqual(harness.run(refdecode, "packets", folder, env=ON_OURS).stdout,
                                 harness.run(refdecode, "packets", folder).stdout)


if __name__ == "__main__":
    harness.main()
