#!/usr/bin/env python3
"""usage: workloads.py BUILD CORPUS NAME

Records a real program with retread's software recorder into CORPUS/NAME, unless that is there already.
Each but ls runs roughly 200 million instructions. NAME-cyc has fine timing, and NAME-plain
has coarse timing.
"""
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
TIMINGS = {"": "normal", "cyc": "fine", "plain": "coarse"}

# Python parses a module of its own library, walks the tree, and prints it again.
PYTHON = """
import ast, json, textwrap
tree = ast.parse(open(textwrap.__file__).read())
for _ in range(3):
    names = sorted(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    json.dumps([names, ast.unparse(tree).split()], indent=2)"""

SQLITE = """
create table orders as select value as id, value * 31 % 977 as customer, printf('%x', value * value) as note
  from generate_series(1, 11000);
create index by_customer on orders(customer, note);
select customer, count(distinct note), max(id) from orders where note like '%a%' group by 1 order by 2, 3;
select count(*) from orders a join orders b using (customer) where a.id < b.id and a.note < b.note;"""


def command_of(name: str, folder: Path) -> list[str]:
    if name == "xz":
        (folder / "input").write_bytes(Path("/usr/bin/python3").read_bytes()[:150_000])
    compiler = subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()
    return {
        "ls": ["/usr/bin/ls", "-l", "/usr/lib"],
        "python": ["/usr/bin/python3", "-S", "-c", PYTHON],
        "cc1": [compiler, "-quiet", "-O2", "-imultiarch", "x86_64-linux-gnu", "-o", "/dev/null",
                str(SOURCE / "examples/server.c")],
        "sqlite": ["/usr/bin/sqlite3", ":memory:", SQLITE],
        "xz": ["/usr/bin/xz", "-T1", "-c", "input"],
    }[name]


def record(build: Path, folder: Path) -> None:
    def output(*words: object) -> str:
        return subprocess.check_output(list(map(str, words)), cwd=folder, env={"PYTHONHASHSEED": "0"},
                                       encoding="latin-1")

    name, _, variant = folder.name.partition("-")
    print(f"recording {folder.name}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    output(build / "bin/retread", "record", "--backend", "emu", "--timing", TIMINGS[variant], "--",
           *command_of(name, folder))
    output(build / "bench/corpus/bench_extract", "perf.data")
    # The race is fair only if both decoders do the same work.
    theirs = output(build / "bench/corpus/bench_peer", "blocks", ".")
    ours = output(build / "bin/retread", "stats", "--strict").split()
    if ours[ours.index("instructions") + 1] != theirs.split()[1]:
        sys.exit(f"libipt and retread count different instructions in {folder}")
    (folder / "truth.txt").write_text(theirs)


if __name__ == "__main__":
    if not Path(sys.argv[2], sys.argv[3], "truth.txt").exists():
        record(Path(sys.argv[1]), Path(sys.argv[2], sys.argv[3]))
