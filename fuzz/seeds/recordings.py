"""Small recordings of every kind, made with the tests' builder."""
import importlib
import struct
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from tools import FIXTURES, SOURCE, WORK, run

# The tests' modules have no types, so they are loaded where mypy does not follow.
sys.path.append(str(SOURCE / "tests/support"))
pt, jit, kernel = map(importlib.import_module, ("perfdata", "jitdump", "kernel"))
visit = importlib.import_module("visits").visit

PID, OTHER, TINY, STACK = 7, 9, 0x400000, 0x7ff000
BP, SP, IP = 6, 7, 8


class ModelRun(NamedTuple):
    code: dict[int, bytes]
    trace: bytes


def tiny_symbols() -> dict[str, int]:
    rows = map(str.split, run("nm", "--defined-only", "tiny").decode().splitlines())
    return {name: int(address, 16) for address, _, name in rows}


def tiny_trace(at: dict[str, int], time: int | None) -> bytes:
    later = b"" if time is None else pt.timestamp(time + 50)
    return bytes(pt.psb(time) + pt.pge(at["_start"]) + pt.tnt("tttttn") + later
                 + pt.tip(at["_ZN4tiny4wideEv"]) + pt.tnt("tt") + pt.pgd())


def tiny_process(**options: Any) -> Any:
    data = pt.PerfData(**options)
    data.comm(PID, "tiny", time=1, exec=True)
    data.mmap(PID, TINY, 4096, "/tiny", time=2)
    return data


def threads(at: dict[str, int], timed: bool) -> Any:
    data = tiny_process(timed=timed, cpuid="GenuineIntel,6,78,3", cpudesc="Core @ 2.40GHz")
    data.build_id("/tiny", b"\x5e" * 20)
    data.fork(PID, PID, tid=PID + 1, time=3)
    data.fork(PID, OTHER, time=4)
    data.mmap(OTHER, 0x7fff0000, 4096, "[vdso]", time=5, build_id=b"\1" * 8)
    for tid in PID, PID + 1, OTHER:
        trace = tiny_trace(at, 100 * tid if timed else None)
        data.trace_start(min(tid, PID) if tid != OTHER else tid, tid, time=6)
        data.aux(0, len(trace), tid, time=100 * tid + 60, truncated=tid == PID)
        data.trace(trace, tid=tid)
    data.add(pt.FINISHED_ROUND)
    data.trace(tiny_trace(at, 2000 if timed else None), tid=PID)
    data.exit(OTHER, time=3000)
    return data


def per_cpu(at: dict[str, int], switches: str) -> Any:
    data = tiny_process(per_cpu=True, switches=switches, filters="filter 0x100/0x400@/tiny", time_shift=1,
                        time_mult=2)
    data.fork(PID, OTHER, time=3)
    for cpu in 0, 1:
        data.switch(cpu, 90 + 1000 * cpu, None, (PID, PID))
        data.switch(cpu, 400 + 1000 * cpu, (PID, PID), (OTHER, OTHER))
        data.trace(tiny_trace(at, 100 + 1000 * cpu) + tiny_trace(at, 500 + 1000 * cpu), cpu=cpu)
    return data


def snapshots(at: dict[str, int]) -> Any:
    data = tiny_process(snapshot=True)
    traces = [tiny_trace(at, time) for time in (100, 200, 300, 400)]
    data.trace(b"".join(traces[:3])[5:], tid=PID, offset=5)
    data.trace(b"".join(traces[1:]), tid=PID, offset=len(traces[0]))
    return data


def samples(at: dict[str, int], with_trace: bool) -> Any:
    fields = ["period", "callchain", "registers", "stack"] + ["aux"] * with_trace
    data = tiny_process(pt=with_trace, sampled=fields)
    stack = pt.words(at["after_leaf"], STACK + 64, at["after_framed"], 0)
    for time, name in enumerate(("leaf", "realigned", "restorer"), 200):
        data.sample(PID, PID, time, ip=at[name], registers={IP: at[name], SP: STACK, BP: STACK + 8},
                    stack=stack, aux=tiny_trace(at, time - 100))
    data.sample(PID, PID, 300, ip=kernel.SCHEDULE, misc=pt.KERNEL,
                callchain=[pt.CONTEXT_KERNEL, kernel.SCHEDULE, pt.CONTEXT_USER, at["leaf"], at["after_leaf"]])
    return data


def in_kernel() -> Any:
    data = tiny_process(kernel=True)
    data.mmap(-1, kernel.TEXT, 4096, "[kernel.kallsyms]_text", offset=kernel.TEXT)
    data.mmap(-1, kernel.MODULE, 4096, "/disk.ko")
    data.ksymbol(kernel.BPF, 8, "bpf_prog", time=10)
    data.text_poke(kernel.BPF, b"", b"\x90\xc3", time=20)
    data.text_poke(kernel.SCHEDULE + 1, kernel.NOP5, kernel.SKIP_ONE, time=2000)
    visits = (kernel.SCHEDULE, 1000), (kernel.SCHEDULE, 3000), (kernel.MODULE, 4000), (kernel.BPF, 5000)
    data.trace(b"".join(visit(*each) for each in visits), tid=PID)
    return data


def with_jit() -> Any:
    """One process writes a jitdump, and the other a perf map."""
    data = pt.PerfData()
    data.mmap(PID, 0x7f0000000000, 4096, f"/jit-{PID}.dump", time=10)
    for pid in PID, OTHER:
        data.mmap(pid, jit.CODE, 1 << 24, "//anon", offset=jit.CODE, time=20)
        visits = (jit.CODE, 1000), (jit.CODE, 2000), (jit.CODE + 64, 3000), (jit.CODE + 2, 4000)
        data.trace(b"".join(visit(*each) for each in visits), tid=pid)
    return data


def note(kind: int, field: int, *operands: int) -> bytes:
    """See src/packet/notes.h."""
    payloads = *(1 << 56 | operand for operand in operands), kind << 56 | field
    return b"".join(b"\x02\xc3\x88" + struct.pack("<Q", payload) for payload in payloads)


def with_stored_code(at: dict[str, int]) -> Any:
    """As from the software recorder: a stored file, generated code that changes, a patch, and notes."""
    def store(time: int, address: int, code: bytes) -> None:
        body = pt.pad(struct.pack("<QHH", address, 0, len(code)) + code)
        data.sideband(pt.TEXT_POKE, body, PID, PID, time, -1, pt.USER)

    data, code = tiny_process(cpudesc="retread emulator"), b"\x90\x90\xc3\x90\x90\x90\x90\xc3"
    data.add(65, b"RTRD-FIL" + struct.pack("<QQHH20x", len(code), 0, len(code), 0) + code + pt.text("/gone"))
    data.mmap(PID, 0x500000, 4096, "/gone", time=3)
    data.mmap(PID, jit.CODE, 1 << 24, "//anon", offset=jit.CODE, time=20)
    store(500, jit.CODE, code)
    store(1500, jit.CODE + 1, b"\xc3")
    store(2500, at["leaf"], b"\xc3")
    notes = b"".join(note(kind, at["leaf"], 5) for kind in range(2, 14))
    visits = (jit.CODE, 1000), (jit.CODE, 2000), (0x500000, 2200), (at["leaf"], 3000)
    data.trace(b"".join(visit(*each) for each in visits) + notes, tid=PID)
    return data


def with_notes(at: dict[str, int]) -> Any:
    """Two threads that take values, switch stacks, and wait for and wake each other."""
    data, futex, wait, wake = tiny_process(cpudesc="retread emulator"), 202, 0, 1
    data.fork(PID, PID, tid=PID + 1, time=3)
    for tid, time, operations in (PID, 100, (wait, wake)), (PID + 1, 300, (wake, wait)):
        trace = pt.psb(time)
        for step, operation in enumerate(operations, 1):
            other_stack = STACK + 0x10000 * (step % 2)
            trace += (pt.pge(at["_start"]) + note(9, at["leaf"], *range(6)) + pt.tnt("t")
                      + note(10, at["after_leaf"], at["leaf"], 7) + pt.tnt("n") + pt.tip(at["switch_stacks"])
                      + note(8, at["switched"], other_stack, other_stack ^ 0x10000, 0)
                      + pt.tip(at["after_framed"]) + pt.timestamp(time + 500 * step - 400)
                      + pt.pgd() + note(4, operation << 32 | futex, STACK) + pt.timestamp(time + 500 * step)
                      + note(5, operation))
        data.trace(trace + pt.pge(at["leaf"]) + pt.pgd(), tid=tid)
    return data


def with_probed_values(at: dict[str, int]) -> Any:
    """As from `record --values` with Intel PT: each sample belongs to an interrupt."""
    data, trace = tiny_process(sampled=["raw"], mark=b"RTRD-VAL"), pt.psb(100) + pt.pge(at["framed"])
    for is_result, name in enumerate(("leaf", "after_leaf")):
        time = 200 + 100 * is_result
        trace += (pt.tnt("t") if is_result else b"") + pt.fup(at[name]) + pt.pgd()
        trace += pt.timestamp(time + 50) + pt.pge(at[name])
        data.sample(PID, PID, time, ip=at[name], raw=struct.pack("<I6Q", is_result, at["leaf"], *range(5)))
    data.trace(trace + pt.tnt("n") + pt.pgd(), tid=PID)
    return data


def long_loop(at: dict[str, int]) -> Any:
    """Shards divide this trace within calls."""
    data = tiny_process()
    turns = pt.tip(at["after_leaf"]) + pt.tnt("t") + pt.tnt("tttttt") * 99
    rounds = b"".join(pt.psb(200 + step, at["leaf"]) + turns for step in range(8))
    data.trace(pt.psb(100) + pt.pge(at["_start"]) + pt.tnt("tt") + rounds, tid=PID)
    return data


def modelled(index: int, model: ModelRun) -> Any:
    data = pt.PerfData(mtc_period=2)
    for address, code in model.code.items():
        data.mmap(PID, address, len(code), f"/model-{index}-{address:x}")
    data.trace(model.trace[:400], tid=PID)
    data.trace(model.trace[400:800], tid=PID)
    return data


def every_kind(models: list[ModelRun]) -> Iterator[bytes]:
    at = tiny_symbols()
    for data in (threads(at, True), threads(at, False), snapshots(at), samples(at, True), samples(at, False),
                 *(per_cpu(at, switches) for switches in ("task", "wide", "tracepoint")), in_kernel(),
                 with_jit(), with_stored_code(at), with_notes(at), with_probed_values(at),
                 *(modelled(*each) for each in enumerate(models))):
        yield data.bytes()
        yield data.bytes(pipe=True)
    yield threads(at, True).bytes(zstd=pt.COMPRESSED)
    yield samples(at, True).bytes(pipe=True, zstd=pt.COMPRESSED2)


def jit_files() -> Iterator[bytes]:
    code = jit.CODE
    yield (jit.header() + jit.load(500, code, "leaf", 3, 1) + jit.record(jit.UNWINDING, 0, bytes(24))
           + jit.load(1500, code, "_ZN3jit3newEv", 5, 2) + jit.move(2500, code, code + 64, 5, 2)
           + jit.record(jit.CLOSE, 5000, b""))
    yield jit.header(10**12, tsc=False) + b"".join(jit.load(10**12 + at, code, "f", 4) for at in (500, 1500))
    for padding, bias in (0, 0), (jit.V8_PADDING, 64):
        table = jit.lines(code, (bias, 3, b"a.js"), (bias + 2, 4, b"\xff"), (bias + 3, 9, b"b.js"))
        yield jit.header(padding=padding) + table + jit.load(50, code, "f", 5)
    yield f"\ufeff{code:x} 8 stale\r\n0x{code:x} 0x10\tJS:*draw a.js:3\nnonsense\n{code + 64:x} 4 g".encode()


def kernel_files() -> Iterator[bytes]:
    yield kernel.kallsyms().encode()
    yield kernel.kallsyms(kernel.LINKED, f"{kernel.MODULE + 8:x} t schedule\t[disk]\r\n").encode()
    yield kernel.core({kernel.TEXT: kernel.kernel_text()[:64], kernel.MODULE: b"\x90\xc3"})


def write_fixtures(models: list[ModelRun]) -> None:
    files = {f"model-{index}-{address:x}": code
             for index, model in enumerate(models) for address, code in model.code.items()}
    files |= {"kallsyms": kernel.kallsyms().encode(), "jit.data": with_jit().bytes(),
              f"jit-{PID}.dump": next(jit_files()), "kernel.data": in_kernel().bytes(),
              "tiny.data": samples(tiny_symbols(), True).bytes(), "tiny.pt": tiny_trace(tiny_symbols(), 100)}
    files["threads.data"] = threads(tiny_symbols(), True).bytes()
    for name, content in files.items():
        (FIXTURES / name).write_bytes(content)
    run("gcc", "-nostdlib", "-static", "-xassembler", write_source("kernel.s", kernel.KERNEL_SOURCE), "-o",
        FIXTURES / "vmlinux",
        f"-Wl,-Ttext={kernel.LINKED:#x},-e,schedule,-Ttext-segment={kernel.LINKED - 4096:#x}")
    run("gcc", "-c", write_source("disk.s", ".type disk_write, @function\ndisk_write: nop; ret\n"), "-o",
        FIXTURES / "disk.ko")


def write_source(name: str, text: str) -> str:
    (WORK / name).write_text(text)
    return name
