"""What the benchmarks share: the corpus, timing of whole processes, and the table of floors."""
import math
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Mapping, Optional, Sequence, Union

Word = Union[str, Path]

SOURCE = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("RETREAD_BUILD", SOURCE / "build")).resolve()
SHARED = Path(os.environ.get("RETREAD_SHARED", SOURCE.parent / "shared")).resolve()
HAS_SHARED = (SHARED / "tools/corpus").exists()
CORPUS = Path(os.environ.get("RETREAD_CORPUS", BUILD / ("corpus" if HAS_SHARED else "own-corpus"))).resolve()
RETREAD = BUILD / "bin/retread"
REFDECODE = CORPUS / "refdecode" if HAS_SHARED else BUILD / "bench/corpus/bench_peer"
PROGRAMS = ("python", "cc1", "sqlite", "xz")


@dataclass(frozen=True)
class Command:
    words: Sequence[Word]
    env: Optional[Mapping[str, str]] = None  # added to ours


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    cpu_seconds: float


def corpus(name: str) -> Path:
    """The folder of a full-length workload, which is recorded on first use."""
    recorder = [SHARED / "tools/corpus"] if HAS_SHARED else [SOURCE / "bench/corpus/workloads.py", BUILD]
    subprocess.run([*recorder, CORPUS, name], check=True)
    return CORPUS / name


def retread_on(name: str, *words: Word) -> Command:
    folder = corpus(name)
    return Command([RETREAD, *words, "--symfs", folder / "root", folder / "perf.data"])


def rearranged(name: str, shape: str, count: int, path: Path, segments: int = 0) -> list[Word]:
    """Writes a recording as corpus/rearranged.py describes, and gives the words that name it to retread."""
    subprocess.run([
        sys.executable, SOURCE / "bench/corpus/rearranged.py",
        corpus(name), shape,
        str(count),
        str(segments), path
    ], env={**os.environ, "PYTHONPATH": str(SOURCE / "tests/support")}, check=True)
    return ["--symfs", corpus(name) / "root", path]


def refdecode_on(name: str, mode: str = "blocks") -> Command:
    return Command([REFDECODE, mode, corpus(name)])


def run_once(command: Command) -> Cost:
    """Runs a whole process, with its output discarded."""
    environment = {**os.environ, "DEBUGINFOD_URLS": "", **(command.env or {})}
    discard = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]
    start = time.perf_counter()
    pid = os.posix_spawnp(command.words[0], tuple(command.words), environment, file_actions=discard)
    _, status, usage = os.wait4(pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"failed: {' '.join(map(str, command.words))}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime)


def race(*commands: Command, rounds: int = 3) -> list[Cost]:
    """Runs the commands in turn, `rounds` times over, and gives each one's fastest run."""
    runs = [[run_once(command) for command in commands] for _ in range(rounds)]
    return [min(run[index] for run in runs) for index in range(len(commands))]


def peak_bytes(command: Command) -> int:
    """Through GNU time, since a child of this process would start with this one's peak."""
    result = subprocess.run(["time", "-f", "%M", *command.words], env={**os.environ, **(command.env or {})},
                            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True)
    return 1024 * int(result.stderr.split()[-1])


def geometric_mean(values: Iterable[float]) -> float:
    logarithms = [math.log(value) for value in values]
    return math.exp(sum(logarithms) / len(logarithms))


class Table:
    """Prints one row a measurement. End a benchmark with sys.exit(table.status())."""
    def __init__(self, title: str) -> None:
        self.missed = 0
        print(f"\n{title}", flush=True)

    def row(self, work: str, value: float, *, floor: Optional[float] = None, ceiling: Optional[float] = None,
            unit: str = "x", detail: str = "") -> float:
        missed = (floor is not None and value < floor) or (ceiling is not None and value > ceiling)
        target = f"floor {floor:g}" if floor is not None else "" if ceiling is None else f"most {ceiling:g}"
        self.missed += missed
        print(f"  {work:<44}{value:9.2f} {unit:<3}{target:<11}{'MISSED' if missed else '':<7}{detail}",
              flush=True)
        return value

    def speedup(self, work: str, ours: Cost, peer: Cost, floor: Optional[float] = None) -> float:
        detail = f"{1000 * ours.seconds:.1f} ms against {1000 * peer.seconds:.1f} ms"
        return self.row(work, peer.seconds / ours.seconds, floor=floor, detail=detail)

    def status(self) -> int:
        return int(self.missed > 0)
