"""Runs each cases/NAME.ptt through pttc, and then through the tools for which it expects output.

In a case, "; opt:TOOL FLAGS" gives a tool more flags, and "; cpu F/M..." repeats it for each processor.
"""
import re
from pathlib import Path

import harness

TOOLS = harness.BUILD / "compat/bin"
CASES = sorted((Path(__file__).resolve().parent / "cases").glob("*.ptt"))


def setting(source, key):
    return [word for line in source.splitlines() if line.startswith(f"; {key} ") for word in line.split()[2:]]


def sideband_flags(name):
    stream, *options = name.removesuffix(".sb").split(",")
    return [f"--pevent:{option}" for option in options] + [f"--pevent:{stream.rsplit('-', 1)[1]}", name]


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


class Cases(harness.TestCase):
    maxDiff = None

    def check(self, case):
        source, stem = case.read_text(), case.stem
        made = harness.run(TOOLS / "pttc", case, cwd=self.folder).stdout.splitlines()
        origin = re.search(r"^org (\S+)", source, re.MULTILINE)[1]
        inputs = {"ptdump": [f"{stem}.pt"],
                  "ptxed": ["--pt", f"{stem}.pt", "--raw", f"{stem}.bin:{origin}", "--no-inst", "--check"]}
        sideband = [flag for name in made if name.endswith(".sb") for flag in sideband_flags(name)]
        tools = [tool for tool in inputs if f"{stem}-{tool}.exp" in made]
        self.assertTrue(tools, "the case expects nothing")

        for tool in tools:
            for cpu in setting(source, "cpu") or ["none"]:
                flags = ["--cpu", cpu, *setting(source, f"opt:{tool}"), *sideband, *inputs[tool]]
                printed = harness.run(TOOLS / tool, *flags, cwd=self.folder, timeout=20).stdout
                self.assertEqual(words((self.folder / f"{stem}-{tool}.exp").read_text()), words(printed))

    def test_cases(self):
        self.assertTrue(CASES)
        for case in CASES:
            with self.subTest(case.name):
                self.check(case)


if __name__ == "__main__":
    harness.main()
