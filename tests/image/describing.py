"""Builds programs, and asks the library about them through tools/describe.c."""
import re
from pathlib import Path

import harness
from harness import run

SAMPLE = Path(__file__).parent / "programs/sample.c"


def describe(path, what, *options, lines=(), **more):
    text = "".join(f"{line}\n" for line in lines)
    output = run(harness.BUILD / "tests/image.describe", *options, path, what, input=text, **more).stdout
    return [line.split("\t") for line in output.splitlines()]


def symbols(path, *options, **more):
    """From each linker name to its address and size."""
    return {name: (int(address, 16), int(size, 16))
            for address, size, name, _ in describe(path, "symbols", *options, **more)}


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


class TestCase(harness.TestCase):
    def build(self, *flags, name="sample", compiler="gcc", source=SAMPLE):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        run(compiler, "-O2", source, "-o", path, *flags)
        return path
