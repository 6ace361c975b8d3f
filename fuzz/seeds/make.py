"""usage: make.py BUILD

Writes BUILD/fuzz/seeds/TARGET for each target, and the fixtures: the files that inputs may name.
"""
import lzma
import re
import shutil
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

import recordings
from tools import BUILD, FIXTURES, HERE, SOURCE, WORK, retread, run

FLOW_MODULE, FLOW_REST = struct.Struct("<QQH"), struct.Struct("<HBBBB")
FLOW_HEADER_SIZE = 3 * FLOW_MODULE.size + FLOW_REST.size
CASES = sorted((SOURCE / "tests/ptt/cases").glob("*.ptt"))
RARE_PACKETS = ("a: tnt64(t.n)|mnt(1)|bbp(1, 4)|bip(2: 3)|bep(ip)|evd(1: 2)|cfe(1: 2, ip)|pwre(c1.2, hw)|"
                "pwrx(int: c1, c2)|mwait(1, 2)|raw-16(%a)|tip(%a, 6)|trig(1, ip, mult, icnt: 2)|"
                ".exp(a)\n;%?a.2")
RARE_SIDEBAND = ("secondary(pevent, b)|pevent-sample_type(tid, time, id, cpu, stream, identifier)|"
                 "pevent-lost(1, 2, 3, 4, 5, 6, 7, 8, 9)|primary(pevent)|pevent-mmap(1, 2, 3, 4, 5, f)|"
                 "pevent-fork(1, 2, 3, 4, 5)|pevent-aux(1, 2, 3)|pevent-switch.in()|primary(raw)|b: raw-8(1)")
Seeds = Iterator[bytes]


def build_tiny(name: str, *flags: str) -> bytes:
    run("gcc", "-nostdlib", "-Wl,-n,--build-id=0x" + "5e" * 20 + ",--eh-frame-hdr,--no-warn-rwx-segments",
        f"-fdebug-prefix-map={WORK}=.", *flags, HERE / "tiny.s", "-o", name)
    return (WORK / name).read_bytes()


def prepare() -> None:
    build_tiny("tiny", "-static")
    shutil.copy(WORK / "tiny", FIXTURES)
    run(BUILD / "fuzz/fuzz_flow_seeds")
    for case in CASES:
        retread("compile", case)
    recordings.write_fixtures(model_runs())


def model_runs() -> list[recordings.ModelRun]:
    """Those that have a single library."""
    runs = []
    for path in sorted(WORK.glob("model-*")):
        content = path.read_bytes()
        modules = list(FLOW_MODULE.iter_unpack(content[:3 * FLOW_MODULE.size]))
        code, at = {}, FLOW_HEADER_SIZE
        for address, _, size in modules[:2]:
            code[address], at = content[at:at + size], at + size
        if not modules[2][2]:
            runs.append(recordings.ModelRun(code, content[at:]))
    return sorted(runs, key=lambda each: sum(map(len, each.code.values())))[:4]


def packets() -> Seeds:
    for case in CASES:
        yield (WORK / f"{case.stem}.pt").read_bytes()


def flow() -> Seeds:
    for path in sorted(WORK.glob("model-*")):
        yield path.read_bytes()
    for case in CASES:
        code, source = (WORK / f"{case.stem}.bin").read_bytes(), case.read_text()
        origin = int(re.findall(r"^org (\S+)", source, re.MULTILINE)[0], 0)
        if len(code) < 4096:
            rest = FLOW_REST.pack(0x3ff * ("erratum" in case.name), 8, 3, 4, 15 * ("filter:" in source))
            yield (FLOW_MODULE.pack(origin, 0, len(code)) + bytes(2 * FLOW_MODULE.size) + rest + code
                   + (WORK / f"{case.stem}.pt").read_bytes())


def ptt() -> Seeds:
    for case in CASES:
        source = case.read_bytes()
        subprocess.run(["yasm", "-f", "bin", "-o", "code", "--mapfile=map", "-"], cwd=WORK, check=True,
                       input=source + b"\n[map all]\n", capture_output=True)
        rows = [row for row in (WORK / "map").read_bytes().splitlines() if re.match(rb"[0-9A-F]+\b", row)]
        yield b"\n;;;\n".join([source, b"\n".join(rows), b"-:3: warning: odd\n"])
    yield b"nop\n;;;\n\n;;;\n-:1: warning: odd\n-:1: error: wrong\n\n;;;\n256"
    yield "".join(f"; @pt {each}\n" for each in RARE_PACKETS.split("|")).encode()
    yield "".join(f"; @sb {each}\n" for each in RARE_SIDEBAND.split("|")).encode()


def probe() -> Seeds:
    kernel = ["schedule", "schedule+0x10", "disk_read+020", "shedule", "0xffffffff81000000"]
    for text in (*kernel, ":leaf", ":tiny::wide()+4", "libc.so.6:malloc", "./a:b:0x400100", ":0x400150",
                 "signal:SEGV", "signal:11", "signal:SIGRTMIN+2"):
        yield text.encode()
    for text in kernel:
        yield bytes.fromhex(retread("probe", "encode", text).decode())


def sframe() -> Seeds:
    yield build_tiny("plain", "-static", "-s", "-Wa,--gsframe,--defsym,PLAIN=1")
    yield build_tiny("object", "-c", "-Wa,--gsframe,--defsym,PLAIN=1")
    yield build_tiny("stripped", "-static", "-s")
    yield build_tiny("whole-object", "-c")
    run("gcc", "-O1", "-g", "-fno-asynchronous-unwind-tables", "-nostdlib", "-shared",
        "-Wl,-z,noseparate-code", "-o", "debug-frame", HERE / "frames.c")
    yield (WORK / "debug-frame").read_bytes()
    for target in "aarch64", "aarch64_be", "s390x":
        run("clang", f"--target={target}-linux-gnu", "-O1", "-fasynchronous-unwind-tables", "-c",
            "-o", target, *["-mbranch-protection=pac-ret+b-key"] * (target != "s390x"), HERE / "frames.c")
        yield (WORK / target).read_bytes()
    for name in "stripped", "aarch64", "aarch64_be", "s390x":
        for version in "123"[name == "s390x":]:
            yield retread("sframe", "convert", "--from", "eh-frame", "--version", version, name)


def with_sections(program: str, sections: dict[str, bytes]) -> bytes:
    for name, content in sections.items():
        (WORK / "section").write_bytes(content)
        run("objcopy", f"--add-section={name}=section", program)
    return (WORK / program).read_bytes()


def sections_of(path: str) -> dict[str, bytes]:
    content = (WORK / path).read_bytes()
    listing = subprocess.run(["readelf", "-SW", WORK / path], check=True, capture_output=True,
                             text=True).stdout
    return {name: content[int(offset, 16):][:int(size, 16)]
            for name, offset, size in re.findall(r"(\.debug\S+) +PROGBITS +\w+ (\w+) (\w+)", listing)}


def go_table(address: int) -> bytes:
    """In the layout of Go 1.18: one function of 8 bytes, on two lines."""
    parts = [
        b"main.f\0\0",
        struct.pack("<I", 0), b"f.go\0\0\0\0",
        bytes([0, 2, 8, 0, 8, 3, 2, 5, 0, 0, 0, 0])
    ]
    starts = [72 + sum(map(len, parts[:count])) for count in range(5)]
    functions = struct.pack("<3I", 0, 12, 8) + struct.pack("<9I", 0, 0, 0, 0, 0, 1, 4, 0, 0)
    return b"\xf0\xff\xff\xff\0\0\1\x08" + struct.pack("<8Q", 1, 1, address, *
                                                       starts) + b"".join(parts) + functions


def debug_data() -> Seeds:
    def build(compiler: str, *flags: str) -> bytes:
        run(compiler, "-O1", "-fno-exceptions", "-c", f"-fdebug-prefix-map={WORK}=.", *flags,
            SOURCE / "tests/image/programs/parameters.cc", "-o", "unit.o")
        run("gcc", "-nostdlib", "-static", "-Wl,-n,-e,main,-Ttext=0x1000,--no-warn-rwx-segments", "unit.o",
            "-o", "unit")
        return (WORK / "unit").read_bytes()

    for compiler in "gcc", "clang":
        for version in "45":
            yield build(compiler, f"-gdwarf-{version}")
            build(compiler, f"-gdwarf-{version}", "-gsplit-dwarf")
            yield with_sections("unit", sections_of("unit.dwo"))
    build("gcc", "-gdwarf-4", "-gsplit-dwarf")
    run("dwp", "unit.dwo", "-o", "unit.dwp")
    yield with_sections("unit", sections_of("unit.dwp"))
    for method in "zlib", "zlib-gnu", "zstd":
        build("gcc", "-g")
        run("objcopy", f"--compress-debug-sections={method}", "unit")
        yield (WORK / "unit").read_bytes()
    for sections in {
            ".gnu_debugdata": lzma.compress(build("gcc"), preset=0)
    }, {
            ".gopclntab": go_table(0x1000)
    }:
        build("gcc")
        run("strip", "unit")
        yield with_sections("unit", sections)
    build("gcc", "-fPIC")
    run("gcc", "-nostdlib", "-shared", "-s", "-Wl,-z,noseparate-code", "unit.o", "-o", "unit")
    library = (WORK / "unit").read_bytes()
    yield library[:40] + bytes(8) + library[48:60] + bytes(4) + library[64:]


def raw_trace() -> Seeds:
    """See src/record/software/protocol.h."""
    def event(tag: int, time: int, rest: int = 0) -> bytes:
        return struct.pack("<BQQ", tag, 0x1000, time) + bytes(range(1, rest + 1))

    call, target = b"\x05\x10\0\0\0\0\xf8\xff\0\0", struct.pack("<Q", 0x1005)
    branches = (b"\x03\x41\x7f" * 4 + b"\x81" + call + b"\x98" + call + target + b"\x8a" + target + b"\x90"
                + target)
    running = event(0xc0, 900) + event(0xc1, 2000, 9) + event(0xc2, 3000, 48) + event(0xc3, 4000, 16)
    stopped = event(0xc7, 7000) + event(0xc8, 8000, 16) + event(0xc9, 9000, 162) + event(0xca, 9000, 1)
    for choice in range(6):
        yield (bytes([choice]) + event(0xcb, 10) + branches + running + event(0xc4, 5000, 24) + branches
               + event(0xc5, 6000, 24) + stopped + event(0xcb, 10**6) + (b"\x80" + call) * 20
               + event(0xc6, 10**7))
    yield bytes([12]) + event(0xcb, 10) + branches * 40


def translator() -> Seeds:
    """Compiled code, and instructions of each encoding with an operand that is relative to RIP."""
    run("gcc", "-O2", "-c", HERE / "frames.c", "-o", "code.o")
    run("objcopy", "-O", "binary", "-j", ".text", "code.o", "code")
    relative = ("8b05 4c8b15 4c011d 8a25 488d05 488b25 ff15 ff25 f0480fb10d 64678905 0fb625 660f38002d "
                "c5f81005 c462adb81d 62f17c481005 8fe978c105")
    others = "4d01d3 7402 4d85db 75f0 e302 f3a4 0f31 9c 9d 41ffd3 e800000000 e810000000 48891f c20800"
    for region in range(4):
        header = struct.pack("<BBI", region | region << 2, 0, 0x401000)
        yield header + (WORK / "code").read_bytes()[:512]
        yield header + bytes.fromhex(others)
        for start in relative.split():
            yield header + bytes.fromhex(f"4d87d3 {start} 00100000 4d01da")


def seccomp() -> Seeds:
    call = struct.pack("<II7Q", 202, 0xc000003e, *range(7))
    for first in range(0, 40, 4):
        codes = 0, *range(first, first + 4)
        yield call + b"".join(struct.pack("<HBBI", code, 0, 1, 4 * code) for code in codes)


def perf_data() -> Seeds:
    return recordings.every_kind(model_runs())


def bundle() -> Seeds:
    run("objcopy", "--strip-debug", FIXTURES / "tiny")
    for content in perf_data():
        if len(content) < 4096:
            (WORK / "perf.data").write_bytes(content)
            packed = retread("pack", "--symfs", FIXTURES, "--build-id-cache", WORK, "-o", "-")
            yield re.sub(rb'(?<="crc32": )\d+', lambda match: b"0".ljust(len(match[0])), packed).rstrip(b"\0")
    shutil.copy(WORK / "tiny", FIXTURES)


def without_checksum(shard: Path) -> bytes:
    content = shard.read_bytes()
    return content[:20] + bytes(12) + content[32:]


def shards_of(job: str, recording: str, count: int) -> bytes:
    made = b""
    for index in range(count):
        retread(*job.split(), "--symfs", FIXTURES, "--shard", f"{index}/{count}", "-o", "shard", recording)
        made += without_checksum(WORK / "shard")
    return made


def shard() -> Seeds:
    at = recordings.tiny_symbols()
    for name, data in (("threads", recordings.threads(at, True)), ("samples", recordings.samples(at, False)),
                       ("gaps", recordings.with_jit()), ("loop", recordings.long_loop(at))):
        data.write(WORK / name)
    for job in ("stats", "profile", "profile --flat", "profile --weight time --inline --format json",
                "profile --by module --format text", "coverage", "coverage --format edges"):
        yield shards_of(job, "threads", 2)
        yield shards_of(job, "threads", 1) + shards_of(job, "gaps", 1)
    for job in "profile", "profile --weight time --format callgrind":
        yield shards_of(job, "loop", 3)
    for command in "stats", "profile", "coverage":
        stored = sorted((SOURCE / "tests/shard/version-1").glob(f"{command}.*.shard"))
        yield b"".join(map(without_checksum, stored))
    yield shards_of("profile", "samples", 1)
    yield shards_of("profile --format llvm --module tiny", "threads", 2)
    yield shards_of("coverage --module tiny", "threads", 1)


def jitdump() -> Seeds:
    return recordings.jit_files()


def kernel() -> Seeds:
    return recordings.kernel_files()


def elf() -> Seeds:
    yield (WORK / "tiny").read_bytes()
    for flags in ["-g", "-O2"], ["-gdwarf-4", "-O1", "-fcf-protection", "-Wl,-z,ibtplt"], ["-s", "-fno-plt"]:
        run("gcc", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro", *flags,
            f"-fdebug-prefix-map={WORK}=.", HERE / "frames.c", "-o", "library")
        yield (WORK / "library").read_bytes()


def view() -> Seeds:
    root = "/" + "0123456789abcdef" * 2 + "/"
    for question in ("summary?known=1", "whole", "latency", "calls?from=0&to=90&width=50&lanes=0,0,3",
                     "calls?from=5&to=99999&width=2", "profile?from=3&to=70&threads=0",
                     "instructions?from=0&to=40&thread=0", "source?function=0", "density?functions=0,1,1,1",
                     "find?functions=0,2&at=9&thread=0&depth=1&twin=0&backward=1"):
        yield f"GET\n127.0.0.1:8080\n{root}{question}".encode()
    yield f"HEAD\nlocalhost\n/{'f' * 32}".encode()


def maps() -> Seeds:
    yield b"00400000-00401000 r-xp 00000000 08:01 12 /tiny\n00401000-00402000 rw-p 00001000 08:01 12 /tiny\n"
    yield b"400000-401000 r-xp 0 00:00 0\r\n7fff0000-7fff1000 r-xp 0 00:00 0 [vdso]\n"
    yield b"400000-401000 r-xp 0 08:01 12   /a b (deleted)\nSize: 4 kB\n"


def gdb_packets() -> Seeds:
    leaf = recordings.tiny_symbols()["leaf"]
    yield b"$qSupported#37+$g#67-$g#00$QStartNoAckMode#b0$bc#c5\3$k#6b"
    for session in ("qSupported:swbreak+ ? qC qAttached Hg8 T7 g m400000,20 m57acfffffffefff8,8 D",
                    "qXfer:auxv:read::0,10 qXfer:features:read:target.xml:0,99 qXfer:threads:read::4,99 "
                    "qXfer:libraries-svr4:read::0,99 vCont? M0,1:00 vKill;7",
                    f"Z0,{leaf:x},1 bc g z0,{leaf:x},1 Hc7 bs Z1,{leaf:x},1 Hc0 bc bc c "
                    "vCont;s:7 vCont;s:8;c C0b",
                    f"bc Qretread.finish:7,{leaf:x},57acfffffffefff8,1 vCont;c:7 S05 Qretread.finish g"):
        yield "\n".join(session.split()).encode()


def libipt() -> Seeds:
    return flow()


def libsframe() -> Seeds:
    return (seed for seed in sframe() if not seed.startswith(b"\x7fELF"))


def main() -> None:
    for folder in WORK, FIXTURES, BUILD / "fuzz/seeds":
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    prepare()
    for target in sorted((SOURCE / "fuzz/targets").glob("*.c")):
        folder = BUILD / "fuzz/seeds" / target.stem
        folder.mkdir()
        for index, seed in enumerate(globals()[target.stem]()):
            (folder / f"{index:03}").write_bytes(seed)
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
