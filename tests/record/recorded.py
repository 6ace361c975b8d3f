"""What the recorder's tests share: their programs, and reading a recording with retread and with perf."""
import collections
import hashlib
import json
import os
import signal
import struct
import subprocess
import time
from pathlib import Path
from subprocess import PIPE

import harness

PROGRAMS = Path(__file__).parent / "programs"


def program(source, *flags):
    """Compiles a file of programs/, once for each state of its sources."""
    source = PROGRAMS / source
    inputs = b"".join(word.read_bytes() if isinstance(word, Path) else word.encode()
                      for word in (source, *flags))
    with harness.cache_lock("record-programs") as folder:
        path = folder / hashlib.sha256(inputs).hexdigest()[:16] / source.stem
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            compiler = "g++" if source.suffix == ".cc" else "gcc"
            harness.run(compiler, "-O1", "-pthread", source, "-o", path, *flags)
    return path


def scenes():
    return program("scenes.c", "-no-pie", "-Wl,-z,now")


def observed():
    return program("observed.c", "-no-pie")


def busy():
    return program("busy.cc", "-static-libstdc++", "-static-libgcc")


def address_of(path, symbol):
    lines = (line.split() for line in harness.run("nm", path).stdout.splitlines())
    return next(int(words[0], 16) for words in lines if words[-1] == symbol)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def default_signals():
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGUSR2):
        signal.signal(number, signal.SIG_DFL)


class RecordingCase(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.data = self.folder / "perf.data"

    def record(self, *command, options=(), **run_options):
        return harness.retread("record", "--backend", "emu", "-q", "-o", self.data, *options, "--", *command,
                               **run_options)

    def start(self, *arguments, **options):
        """`retread record` in a process group of its own, with pipes for its streams."""
        command = [str(word) for word in (harness.RETREAD, "record", "-o", self.data, *arguments)]
        process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True,
                                   start_new_session=True, preexec_fn=default_signals, **options)

        def end():
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            with process:
                pass

        self.addCleanup(end)
        return process

    def view(self, command, *options, data=None):
        return harness.retread(command, "--strict", *options, data or self.data).stdout

    def stats(self, data=None):
        return json.loads(self.view("stats", "--json", data=data))

    def intact_part(self, data):
        """The statistics of a recording that was cut short."""
        result = harness.retread("stats", "--json", data)
        self.assertIn("cut short", result.stderr)
        self.assertIn("emulated", result.stdout + result.stderr)
        return json.loads(result.stdout)

    def addresses(self, *options):
        return [int(line, 16) for line in self.view("insns", "--format", "addr", *options).split()]

    def calls(self, *names):
        rows = map(json.loads, self.view("calls", "--format", "json").splitlines())
        return [row for row in rows if "name" in row and (not names or row["name"] in names)]

    def own_addresses(self):
        """Those in a program that is not position-independent, which are the same in every run."""
        return [address for address in self.addresses() if address < 1 << 32]

    def events(self, *names):
        with subprocess.Popen([harness.RETREAD, "insns", "--events", "--format", "json", self.data],
                              stdout=PIPE, stderr=subprocess.DEVNULL, text=True) as listing:
            rows = [json.loads(line) for line in listing.stdout if '"event"' in line]
        return [row for row in rows if row["event"] in names]

    def perf(self, *options):
        return harness.run("perf", "script", "-i", self.data, *options).stdout

    def walk(self):
        """The type of each record in the file, with a piece of trace's tid and size."""
        data = self.data.read_bytes().ljust(56, b"\0")
        position, size = struct.unpack_from("<QQ", data, 40)
        end = position + size if size else len(data)
        while position and position + 48 <= end:
            kind, _, length, trace, tid = struct.unpack_from("<IHHQ20xi", data, position)
            yield kind, (tid, trace)
            position += length + trace * (kind == 71)

    def records(self):
        return [kind for kind, _ in self.walk()]

    def snapshots(self):
        """The pieces of trace in the file, as (tid, size)."""
        return [piece for kind, piece in self.walk() if kind == 71]

    def assert_perf_agrees(self):
        """perf finds no error, and lists the same instructions for each thread. Returns the threads."""
        theirs = collections.defaultdict(list)
        for line in self.perf("--itrace=i0nse", "-F", "tid,event,ip", "-G").splitlines():
            self.assertNotIn("error", line)
            if "instructions" in line:
                tid, _, address = line.split()[:3]
                theirs[tid].append(address)
        self.assertEqual(self.stats()["instructions"], sum(map(len, theirs.values())))
        for tid, listed in theirs.items():
            ours = self.view("insns", "--format", "addr", "--tid", tid).split()
            self.assertTrue(ours == listed, f"thread {tid} differs")
        return list(theirs)
