#!/usr/bin/env python3
"""What retread itself gains from its own profile under clang, gcc and BOLT, and from their instrumentation.

It is trained on a part of the recording of one program, and timed on that of another.
Only the source files in which the training spends its instructions are compiled again;
the rest comes from the ordinary build.
"""
import collections
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import BUILD, RETREAD, Command, Table, Word, race, retread_on

JOB = "profile", "--flat", "--engine", "stepper", "--jobs", "1"
TRAINED_ON, TIMED_ON = ("python", "--shard=5/20"), ("sqlite",)
HOT_SHARE = 0.995
BOLT_OPTIONS = "-reorder-blocks=ext-tsp", "-reorder-functions=hfsort", "-split-functions"


def compiled_for(*targets: str) -> dict[Path, tuple[Path, list[str]]]:
    """The object file and the compiler's arguments of each source file of these CMake targets."""
    found = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = Path(entry["directory"], words[words.index("-o") + 1])
        if any(f"{target}.dir" in output.parts for target in targets):
            found[Path(entry["file"])] = output, words[1:words.index("-o")]
    return found


def run(*words: Word) -> bytes:
    result = subprocess.run(words, capture_output=True)
    if result.returncode:
        sys.exit(f"failed: {shlex.join(map(str, words))}\n{result.stderr.decode()[-2000:]}")
    return result.stdout


def llvm_tool(name: str) -> Path:
    beside_clang = Path(shutil.which("clang") or "clang").resolve().with_name(name)
    return beside_clang if beside_clang.exists() else max(Path("/usr/lib").glob(f"llvm-*/bin/{name}"))


def job(program: Path, work: tuple[str, ...]) -> list[Word]:
    return [program, *retread_on(work[0], *JOB, *work[1:]).words[1:]]


def record(program: Path) -> Path:
    recording = program.with_suffix(".data")
    run(RETREAD, "record", "-o", recording, "--", *job(program, TRAINED_ON))
    return recording


def profile(program: Path, form: str) -> Path:
    output = program.with_suffix(f".{form}")
    run(RETREAD, "profile", "--strict", "--format", form, "-o", output, record(program))
    return output


def hot_sources(folder: Path) -> list[Path]:
    """The library's source files that define the functions which ran most in training."""
    source_of = {str(output): source for source, (output, _) in compiled_for("retread_objects").items()}
    symbols = map(str.split, run("nm", "-P", "-A", "--defined-only", *source_of).decode().splitlines())
    defined_in = {name: source_of[file.rstrip(":")] for file, name, *_ in symbols}
    program = folder / "ordinary"
    program.symlink_to(RETREAD)
    weights: collections.Counter[Path] = collections.Counter()
    for row in json.loads(run(RETREAD, "profile", "--flat", "--format=json", record(program)))["functions"]:
        if row["name"] in defined_in:
            weights[defined_in[row["name"]]] += row["self"]
    hot: list[Path] = []
    for source, _ in weights.most_common():
        if sum(map(weights.__getitem__, hot)) < HOT_SHARE * weights.total():
            hot.append(source)
    return hot


class Builder:
    def __init__(self, folder: Path) -> None:
        self.folder, self.hot = folder, hot_sources(folder)
        self.library = compiled_for("retread_objects")
        self.rest = [output for output, _ in compiled_for("retread_commands", "retread").values()]
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "-d", RETREAD).decode())
        self.libraries = [str(BUILD / "lib/libretread.a"), "-liberty", *(f"-l:{name}" for name in needed)]

    def build(self, name: str, compiler: str, *flags: str) -> Path:
        """Objects keep their paths from one build to the next, because gcc names its counts after them."""
        def compile_one(source: Path) -> Path:
            output = self.folder / f"{self.hot.index(source)}.o"
            run(compiler, *self.library[source][1], "-g", "-w", *flags, "-c", source, "-o", output)
            return output

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_one, self.hot))
        run(compiler, *flags, "-Wl,-q", *objects, *self.rest, *self.libraries, "-o", self.folder / name)
        return self.folder / name


def with_clang(builder: Builder) -> list[Path]:
    marks, raw, counts = "-fdebug-info-for-profiling", builder.folder / "raw", builder.folder / "counts"
    plain = builder.build("clang", "clang", marks)
    ours = builder.build("clang-ours", "clang", marks, f"-fprofile-sample-use={profile(plain, 'llvm')}")
    run(*job(builder.build("clang-counting", "clang", f"-fprofile-generate={raw}"), TRAINED_ON))
    run(llvm_tool("llvm-profdata"), "merge", "-o", counts, raw)
    return [plain, ours, builder.build("clang-theirs", "clang", f"-fprofile-use={counts}")]


def with_gcc(builder: Builder) -> list[Path]:
    plain = builder.build("gcc", "gcc")
    ours = builder.build("gcc-ours", "gcc", f"-fauto-profile={profile(plain, 'gcc')}")
    run(*job(builder.build("gcc-counting", "gcc", "-fprofile-generate"), TRAINED_ON))
    return [plain, ours, builder.build("gcc-theirs", "gcc", "-fprofile-use")]


def with_bolt(builder: Builder) -> list[Path]:
    plain, counting = builder.folder / "gcc", builder.folder / "bolt-counting"
    ours, theirs = builder.folder / "bolt-ours", builder.folder / "bolt-theirs"
    run(llvm_tool("perf2bolt"), plain, "--pa", "-p", profile(plain, "bolt"), "-o", f"{ours}.fdata")
    run(llvm_tool("llvm-bolt"), plain, "-instrument", f"-instrumentation-file={theirs}.fdata", "-o", counting)
    run(*job(counting, TRAINED_ON))
    for program in ours, theirs:
        run(llvm_tool("llvm-bolt"), plain, f"-data={program}.fdata", *BOLT_OPTIONS, "-o", program)
    return [plain, ours, theirs]


def measure(folder: Path) -> int:
    builder = Builder(folder)
    table = Table(f"Speed of `{' '.join(JOB)}` by CPU time, with {len(builder.hot)} files optimized")
    expected = run(*job(RETREAD, TIMED_ON))
    for name, optimize in ("clang", with_clang), ("gcc", with_gcc), ("BOLT", with_bolt):
        programs = optimize(builder)
        if any(run(*job(program, TIMED_ON)) != expected for program in programs):
            sys.exit(f"a program that {name} optimized gives another result")
        plain, *optimized = race(*(Command(job(program, TIMED_ON)) for program in programs), rounds=5)
        for source, cost in zip(("our profile", "its own instrumentation"), optimized):
            table.row(f"{name}, with {source}", plain.cpu_seconds / cost.cpu_seconds,
                      detail=f"{cost.cpu_seconds:.3f} s against {plain.cpu_seconds:.3f} s")
    return table.status()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="retread-bench-") as scratch:
        sys.exit(measure(Path(scratch)))
