"""What every Python test shares. CTest sets the RETREAD_* variables."""
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(os.environ.get("RETREAD_SOURCE", Path(__file__).resolve().parents[2]))
BUILD = Path(os.environ.get("RETREAD_BUILD", SOURCE / "build"))
SHARED = Path(os.environ.get("RETREAD_SHARED", SOURCE.parent / "shared")).resolve()
CACHE = Path(os.environ.get("RETREAD_TEST_CACHE", BUILD / "test-cache"))
SANITIZE = os.environ.get("RETREAD_SANITIZE", "")
RETREAD = BUILD / "bin/retread"
CORPUS_INSTRUCTIONS = 5_000_000
MICROMAMBA_REMEDY = "put micromamba in PATH, and the tests fetch it from conda-forge (see docs/install.md)"

needs_shared = unittest.skipUnless((SHARED / "tools").is_dir(), f"needs the shared material in {SHARED}")


def run(*command, status=0, text=True, timeout=300, **options):
    """Runs a command, captures its output, and checks its exit status unless `status` is None."""
    if text:
        options.setdefault("errors", "replace")
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    result = subprocess.run([str(word) for word in command], stderr=subprocess.PIPE, text=text,
                            timeout=timeout, **options)
    if status is not None and result.returncode != status:
        raise AssertionError(f"{result.args} gave status {result.returncode}, not {status}:\n{result.stderr}")
    return result


def retread(*arguments, **options):
    return run(RETREAD, *arguments, **options)


class cache_lock:
    """Lets one test at a time fill a folder of the cache."""

    def __init__(self, name):
        CACHE.mkdir(parents=True, exist_ok=True)
        self.name = name

    def __enter__(self):
        self.file = open(CACHE / f"{self.name}.lock", "w")
        fcntl.flock(self.file, fcntl.LOCK_EX)
        return CACHE / self.name

    def __exit__(self, *exception):
        self.file.close()


def corpus(name):
    """The folder of a shared workload, recorded on first use. `mktrace` and `refdecode` lie beside it."""
    with cache_lock("corpus") as folder:
        run(SHARED / "tools/corpus", folder, name, env={**os.environ, "INSNS": str(CORPUS_INSTRUCTIONS)})
    return folder / name


def truth(folder):
    pairs = (line.split() for line in (folder / "truth.txt").read_text().splitlines())
    return {key: int(value, 16 if key == "hash" else 10) for key, value in pairs}


class TestCase(unittest.TestCase):
    """Each test has a scratch folder, self.folder."""

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="retread-test-"))
        self.addCleanup(shutil.rmtree, self.folder, ignore_errors=True)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path


def main():
    """Exits with 77, which CTest lists as skipped, if all passed but something was skipped."""
    result = unittest.main(exit=False).result
    sys.exit(1 if not result.wasSuccessful() else 77 if result.skipped else 0)
