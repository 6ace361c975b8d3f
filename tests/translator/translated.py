"""What the translator's tests share: their programs, and comparing a recorded run with a native one."""
import hashlib
import json
import resource
from pathlib import Path

import harness

PROGRAMS = Path(__file__).parent / "programs"


def program(source, *flags, compiler=None):
    """Compiles a file of programs/, once for each state of its sources."""
    source = PROGRAMS / source
    compiler = compiler or ("g++" if source.suffix == ".cc" else "gcc")
    key = source.read_bytes() + (PROGRAMS / "cases.h").read_bytes() + " ".join((compiler, *flags)).encode()
    with harness.cache_lock("translator-programs") as folder:
        path = folder / hashlib.sha256(key).hexdigest()[:16] / source.stem
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            harness.run(compiler, "-O1", "-pthread", "-D_GNU_SOURCE", source, "-o", path, *flags)
    return path


def no_core_dumps():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class TranslatorCase(harness.TestCase):
    maxDiff = None

    def setUp(self):
        super().setUp()
        self.data = self.folder / "perf.data"

    def recorder(self, *options):
        return [harness.RETREAD, "record", "--backend", "emu", "-o", self.data, *options]

    def run_here(self, *command, **options):
        options.setdefault("preexec_fn", no_core_dumps)
        return harness.run(*command, status=None, cwd=self.folder, timeout=120, **options)

    def stats(self):
        return json.loads(harness.retread("stats", "--json", self.data).stdout)

    def calls_of(self, name):
        rows = map(str.split, harness.retread("profile", "--top", "0", self.data).stdout.splitlines())
        return sum(int(row[4].replace(",", "")) for row in rows if row and row[-1] == name)

    def assert_same(self, *command, status=0, before=(), options=(), **run_options):
        """It gives the same output when recorded, and the status both times. Returns the recorded run."""
        native = self.run_here(*before, *command, **run_options)
        self.assertEqual(native.returncode if native.returncode >= 0 else 128 - native.returncode, status,
                         native.stderr)
        recorded = self.run_here(*before, *self.recorder(*options), "--", *command, **run_options)
        self.assertEqual(recorded.returncode, status, recorded.stderr)
        self.assertEqual(recorded.stdout.splitlines(), native.stdout.splitlines())
        return recorded

    def assert_whole(self, recorded):
        """Nothing ran natively, and all of it decodes."""
        self.assertNotIn("native", recorded.stderr)
        result = harness.retread("stats", "--json", self.data)
        self.assertEqual(json.loads(result.stdout)["gaps"], 0, result.stderr)

    def assert_unnoticed(self, *command, **options):
        recorded = self.assert_same(*command, **options)
        self.assert_whole(recorded)
        return recorded

    def check_cases(self, path, statuses=None, after=None, **options):
        """Runs each case of a program that is built on cases.h."""
        names = harness.run(path).stdout.split()
        self.assertTrue(names)
        for name in names:
            with self.subTest(name):
                recorded = self.assert_unnoticed(path, name, status=(statuses or {}).get(name, 0), **options)
                if after:
                    after(name, recorded)
