"""Builds the program that the probe tests watch, and reads what retread says about it."""
import json
import re
import tempfile
from pathlib import Path

from harness import run

SOURCE = Path(__file__).parent / "programs/subject.c"
FOLDER = tempfile.TemporaryDirectory(prefix="retread-probe-")
LEVELS = [f"level{number}" for number in range(20)]


def build(name="subject", *options, source=None):
    path = Path(FOLDER.name) / name
    if not path.exists():
        run("gcc", "-O2", "-fno-ipa-cp", "-fno-ipa-icf", "-fno-ipa-sra", "-fno-partial-inlining",
            "-D_GNU_SOURCE", "-pthread", "-o", path, "-x", "c", "-", "-x", "none", *options,
            input=source or SOURCE.read_text())
    return path


def stacks_in(text):
    """From the text of 'retread stacks': each stack's "PID/TID", and its functions, innermost first."""
    blocks = (block.splitlines() for block in text.strip().split("\n\n") if block)
    return [(head.removesuffix(" [hit the trigger]").split()[-2],
             [re.sub(r"\+0x.*| \(.*", "", line.split(None, 1)[1]) for line in frames])
            for head, *frames in blocks]


def paths_to(name, calls_json):
    """From 'retread calls --format json': the callers of each call of a function, innermost first."""
    open_frames, paths = {}, []
    for call in map(json.loads, calls_json.splitlines()):
        if "depth" not in call:
            continue
        frames = open_frames.setdefault(call["tid"], [])
        frames[call["depth"]:] = [call["name"]]
        if call["name"] == name:
            paths.append(frames[-2::-1])
    return paths
