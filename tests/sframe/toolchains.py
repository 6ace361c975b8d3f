"""Releases of binutils, and the tables that they and `retread sframe dump` print."""
import re
import shutil
import unittest
from pathlib import Path

from harness import MICROMAMBA_REMEDY, cache_lock, retread, run

PROGRAMS = Path(__file__).parent / "programs"


def binutils(release):
    """The folder of a release's tools. All but Debian's own come from conda-forge, on first use."""
    if release == "2.40":
        if " 2.40" not in run("/usr/bin/readelf", "--version").stdout:
            raise unittest.SkipTest("needs Debian 12's binutils 2.40")
        return Path("/usr/bin")
    with cache_lock(f"binutils-{release}") as folder:
        tools = folder / "x86_64-conda-linux-gnu/bin"
        if not (tools / "readelf").exists():
            if not shutil.which("micromamba"):
                raise unittest.SkipTest(f"needs binutils {release}: {MICROMAMBA_REMEDY}")
            shutil.rmtree(folder, ignore_errors=True)
            run("micromamba", "create", "-q", "-y", "-p", folder, "-c", "conda-forge", "--no-deps",
                f"binutils_impl_linux-64=={release}", f"ld_impl_linux-64=={release}", "zstd", timeout=550)
    return tools


def build(output, *options, release="2.40", source="shapes.c"):
    run("gcc", "-O2", f"-B{binutils(release)}/", "-Wa,--gsframe", PROGRAMS / source, *options, "-o", output)
    return output


def cross_build(output, target, *options):
    run("clang", f"--target={target}", "-O2", "-fasynchronous-unwind-tables", "-fno-addrsig", *options,
        PROGRAMS / "shapes.c", "-o", output)
    return output


def our_rows(path, *options):
    """A list of (address, size, rows), where a row is (start, text)."""
    functions = []
    for line in retread("sframe", "dump", path, *options).stdout.splitlines():
        if found := re.match(r"function (\w+) size=(\d+)", line):
            functions.append((int(found[1], 16), int(found[2]), []))
        elif found := re.match(r"  \+?(\w+) (.*?)( signal)?$", line):
            functions[-1][2].append((int(found[1], 16), found[2]))
    return functions


def in_our_words(cell, fixed):
    if cell in ("f", "U", "u"):
        return fixed
    cell = re.sub(r"^c(?=[-+])", "cfa", cell.replace("+-", "-").replace("(", "[").replace(")", "]"))
    return re.sub(r"^(r\d+)$", r"\1+0", cell)


def readelf_rows(release, path, fixed_ra="cfa-8"):
    """The same list, from that release's readelf."""
    result = run(binutils(release) / "readelf", "--sframe", path)
    assert not result.stderr, result.stderr
    functions = []
    for line in result.stdout.splitlines():
        if found := re.search(r"pc = (\w+), size = (\d+)", line):
            functions.append((int(found[1], 16), int(found[2]), []))
        elif found := re.match(r"\s+([0-9a-f]{16})\s+RA undefined", line):
            functions[-1][2].append((int(found[1], 16), "cfa=u fp=u ra=u outermost"))
        elif found := re.match(r"\s+([0-9a-f]{16})\s+(\S+)\s+(\S+)\s+(\S+?)(\[s\])?\s*$", line):
            text = (f"cfa={in_our_words(found[2], '')} fp={in_our_words(found[3], 'u')} "
                    f"ra={in_our_words(found[4], fixed_ra)}{' mangled' if found[5] else ''}")
            functions[-1][2].append((int(found[1], 16), text))
    return sorted(functions)


def in_elf_file(table):
    """Wraps a bare table, at address 0, for readelf."""
    empty, wrapped = table.with_suffix(".empty"), table.with_suffix(".o")
    run("as", "-o", empty, "/dev/null")
    run("objcopy", f"--add-section=.sframe={table}", empty, wrapped)
    run("elfedit", "--output-type", "dyn", wrapped)
    return wrapped


def address_of(symbol, path):
    return int(re.search(rf"^(\w+) . {symbol}$", run("nm", path).stdout, re.M)[1], 16)
