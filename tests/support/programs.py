"""Compiles and records small programs for the tests of views."""
import harness

ODD_NAME = '</script><b>"x'


def recorded(source, *flags, compiler="gcc", arguments=()):
    """The folder with `program` and its `perf.data`. Both follow changes to the source or to retread."""
    name = "-".join(map(str, (source.parent.parent.name, source.stem, compiler, *flags, *arguments)))
    with harness.cache_lock(name) as folder:
        data = folder / "perf.data"
        changed = max(source.stat().st_mtime, harness.RETREAD.stat().st_mtime)
        if not data.exists() or data.stat().st_mtime < changed:
            folder.mkdir(exist_ok=True)
            for counts in folder.glob("*.gcda"):
                counts.unlink()
            harness.run(compiler, "-g", "-pthread", *flags, source, "-o", "program", cwd=folder)
            harness.run("objcopy", f"--redefine-sym=oddly_named={ODD_NAME}", "program", cwd=folder)
            harness.retread("record", "--backend", "emu", "--", "./program", *arguments, cwd=folder)
    return folder
