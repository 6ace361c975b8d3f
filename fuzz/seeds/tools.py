"""The folders, and running programs in the one for work in progress."""
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
BUILD = Path(sys.argv[1]).resolve()
FIXTURES, WORK = BUILD / "fuzz/fixtures", BUILD / "fuzz/work"


def run(*command: object) -> bytes:
    result = subprocess.run([str(word) for word in command], cwd=WORK, capture_output=True)
    if result.returncode:
        sys.exit(f"{' '.join(result.args)} failed:\n{result.stderr.decode()}")
    return result.stdout


def retread(*arguments: object) -> bytes:
    return run(BUILD / "bin/retread", *arguments)
