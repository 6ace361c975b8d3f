"""Builds and records the programs, and runs gdb on them."""
import os
import re
from pathlib import Path

import harness
from harness import retread, run

PROGRAMS = Path(__file__).resolve().parent / "programs"
MARK = "@@@"


def line_of(source, tag):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if re.search(rf"/[*/] {tag}( \*/)?$", line))


def is_stale(product, *sources):
    return not product.exists() or any(source.stat().st_mtime > product.stat().st_mtime for source in sources)


def crash(*flags, compiler="gcc"):
    """The folder of crash.c and its libraries."""
    with harness.cache_lock("-".join(("replay-crash", compiler, *flags))) as folder:
        if is_stale(folder / "crash", PROGRAMS / "crash.c", PROGRAMS / "library.c"):
            folder.mkdir(exist_ok=True)
            for name in "linked", "first", "second":
                run(compiler, "-g", flags[0], "-shared", "-fPIC", f"-DNAME={name}", PROGRAMS / "library.c",
                    "-o", f"lib{name}.so", cwd=folder)
            run(compiler, "-g", "-w", *flags, PROGRAMS / "crash.c", "-o", "crash", "-L.", "-llinked",
                "-Wl,-rpath,$ORIGIN", cwd=folder)
    return folder


def record(folder, *command, options=()):
    data = folder / "-".join((*command[1:], *options, "perf.data"))
    with harness.cache_lock(folder.name):
        if is_stale(data, folder / command[0], harness.RETREAD):
            retread("record", "--backend", "emu", "-o", data, *options, "--", *command, cwd=folder,
                    status=None)
    return data


def scene(name, *options):
    with harness.cache_lock("replay-scenes") as folder:
        if is_stale(folder / "scenes", PROGRAMS / "scenes.cc"):
            folder.mkdir(exist_ok=True)
            run("g++", "-g", "-O1", "-pthread", PROGRAMS / "scenes.cc", "-o", "scenes", cwd=folder)
    return record(folder, "./scenes", name, options=options)


def gdb_arguments(commands):
    """The C library's debug data, if it is installed, would take most of the time."""
    words = ["-nx", "-batch", "-iex", "set debug-file-directory /nonexistent", "-iex", "set width 0"]
    for command in commands:
        words += "-ex", f"echo {MARK}\\n", "-ex", command
    return [*words, "-ex", f"echo {MARK}\\n"]


def outputs_of(command, **options):
    """What each of gdb's commands printed, with its errors."""
    text = run("sh", "-c", '"$@" 2>&1', "sh", *command, timeout=120, **options).stdout
    for trouble in "Python Exception", "internal-error", "Remote connection closed", "Sanitizer":
        assert trouble not in text, text
    return text.split(f"{MARK}\n")[1:-1]


def replay(data, *commands, options=(), **more):
    return outputs_of([harness.RETREAD, "replay", *options, data, "--", *gdb_arguments(commands)], **more)


def live(folder, *commands):
    environment = {**os.environ, "SHELL": "/bin/sh"}
    return outputs_of(["gdb", *gdb_arguments(commands), "./crash"], cwd=folder, env=environment)


def functions(backtrace):
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(<signal handler called>|\S+)", backtrace, re.M)


def line_shown(output):
    return int(re.findall(r"^(?:0x\w+\t)?(\d+)\t", output, re.M)[-1])
