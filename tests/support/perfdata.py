"""Builds perf.data files that perf itself reads, and the few PT packets that tests need.

    data = PerfData()                    # one stream a thread; TSC ticks are nanoseconds
    data.comm(7, "demo", time=1, exec=True)
    data.mmap(7, 0x401000, 0x1000, "/bin/demo", offset=0x1000, time=2)
    data.trace(psb(tsc=10) + pge(0x401000) + tnt("ttn") + pgd(), tid=7)
    data.write(folder / "perf.data")     # or pipe=True, or zstd=81

Records go into the file in the order of the calls. `tid` defaults to `pid`.
"""
import struct
import subprocess

MMAP, COMM, EXIT, FORK, SAMPLE, MMAP2, AUX, ITRACE_START, SWITCH, SWITCH_CPU_WIDE = (
    1, 3, 4, 7, 9, 10, 11, 12, 14, 15)
ATTR, BUILD_ID, FINISHED_ROUND, ID_INDEX, AUXTRACE_INFO, AUXTRACE, TIME_CONV, FEATURE = (
    64, 67, 68, 69, 70, 71, 79, 80)
KSYMBOL, TEXT_POKE, COMPRESSED, COMPRESSED2 = 17, 20, 81, 83

KERNEL, USER = 1, 2
PT_PMU, SOFTWARE, TRACEPOINT = 8, 1, 2
PT_EVENT, DUMMY_EVENT, SAMPLED_EVENT = range(3)
SAMPLE_FIELDS = dict(ip=1, tid=2, time=4, callchain=1 << 5, cpu=1 << 7, period=1 << 8, raw=1 << 10,
                     calls=1 << 11, registers=1 << 12, stack=1 << 13, identifier=1 << 16, aux=1 << 20)
ALL_REGISTERS = 0xff0fff
USER_CALL_STACK = 1 | 1 << 11  # of branch_sample_type
CONTEXT_KERNEL, CONTEXT_USER = -128, -512
ATTR_SIZE, HEADER_SIZE, CPUS = 128, 104, 4


def words(*values):
    return b"".join((value % 2**64).to_bytes(8, "little") for value in values)


def pad(data, alignment=8):
    return data + bytes(-len(data) % alignment)


def text(value, alignment=8):
    return pad(str(value).encode(errors="surrogateescape") + b"\0", alignment)


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def psb(tsc=None, at=None):
    """A whole PSB+ for 64-bit code. `at` is the current address, if tracing is on."""
    return (b"\x02\x82" * 8 + (b"" if tsc is None else timestamp(tsc)) + b"\x99\x01"
            + (b"" if at is None else fup(at)) + b"\x02\x23")


def timestamp(tsc):
    return b"\x19" + words(tsc)[:7]


def tnt(outcomes):
    """From a string of t and n, oldest first."""
    bits = outcomes.replace("t", "1").replace("n", "0")
    return bytes(int(f"1{bits[at:at + 6]}0", 2) for at in range(0, len(bits), 6))


def tip(address):
    return b"\xcd" + words(address)


def pge(address):
    return b"\xd1" + words(address)


def fup(address):
    return b"\xdd" + words(address)


def pgd(address=None):
    return b"\x01" if address is None else b"\xc1" + words(address)


class PerfData:
    """
    switches: "task" (SWITCH), "wide" (SWITCH_CPU_WIDE) or "tracepoint", for per_cpu files.
    sampled: the fields of a third event's samples, from SAMPLE_FIELDS, beyond ip, tid, time and cpu.
    mark: the eight bytes in that event's config1.
    """

    def __init__(self, per_cpu=False, snapshot=False, kernel=False, timed=True, switches="task", sampled=None,
                 cpuid=None, cpudesc=None, filters="", pt=True, mtc_period=3, time_shift=0, time_mult=1,
                 time_zero=0, clock=None, cycles=False, mark=bytes(8)):
        self.per_cpu, self.snapshot, self.kernel, self.timed, self.pt = per_cpu, snapshot, kernel, timed, pt
        self.switches, self.filters, self.mtc_period = switches, filters, mtc_period
        self.sampled = ["raw"] if switches == "tracepoint" else sampled
        self.clock_id, self.cycles, self.mark = clock, cycles, mark
        self.clock = time_shift, time_mult, time_zero
        self.records, self.build_ids, self.offsets, self.queues = [], [], {}, {}
        self.features = {6: self.string("x86_64"), 7: struct.pack("<II", CPUS, CPUS)}
        for feature, value in (8, cpudesc), (9, cpuid):
            if value:
                self.features[feature] = self.string(value)

    @staticmethod
    def string(value):
        return struct.pack("<I", len(text(value, 64))) + text(value, 64)

    @staticmethod
    def id_of(event, cpu):
        return 100 * (event + 1) + max(cpu, 0)

    def add(self, kind, body=b"", misc=0):
        """Any record, as it is."""
        self.records.append(record(kind, body, misc))

    def sideband(self, kind, body, pid, tid, time, cpu, misc=0, event=DUMMY_EVENT):
        """Any kernel record but a sample, with the fields that end each of them."""
        end = struct.pack("<ii", pid, tid) + words(time, max(cpu, 0), self.id_of(event, cpu))
        self.add(kind, body + end, misc)

    def comm(self, pid, name, time=0, tid=None, exec=False, cpu=-1):
        ids = pid, tid or pid
        self.sideband(COMM, struct.pack("<ii", *ids) + text(name), *ids, time, cpu, misc=exec << 13)

    def mmap(self, pid, address, size, path, offset=0, time=0, build_id=None, executable=True, cpu=-1):
        """The pid -1 is the kernel."""
        identity = struct.pack("<B3x20s", len(build_id), build_id) if build_id else bytes(24)
        body = struct.pack("<iiQQQ24sII", pid, pid, address, size, offset, identity, 5 if executable else 3,
                           2)
        misc = (KERNEL if pid < 0 else USER) | (not executable) << 13 | bool(build_id) << 14
        self.sideband(MMAP2, body + text(path), pid, pid, time, cpu, misc)

    def fork(self, parent, pid, tid=None, time=0, cpu=-1):
        """A new process, or with pid == parent and a tid, a new thread."""
        body = struct.pack("<iiiiQ", pid, parent, tid or pid, parent, time)
        self.sideband(FORK, body, parent, parent, time, cpu)

    def exit(self, pid, tid=None, time=0, cpu=-1):
        tid = tid or pid
        self.sideband(EXIT, struct.pack("<iiiiQ", pid, pid, tid, tid, time), pid, tid, time, cpu)

    def trace_start(self, pid, tid=None, time=0, cpu=-1):
        ids = pid, tid or pid
        self.sideband(ITRACE_START, struct.pack("<ii", *ids), *ids, time, cpu, event=PT_EVENT)

    def switch(self, cpu, time, before=None, after=None):
        """From one (pid, tid) to another. None is a thread that is not traced, or the idle task."""
        old, new = before or (0, 0), after or (0, 0)
        if self.switches == "tracepoint":
            self.sample(*old, time, cpu=cpu, raw=struct.pack("<24xi28xi8x", old[1], new[1]))
        elif self.switches == "wide":
            self.sideband(SWITCH_CPU_WIDE, struct.pack("<ii", *new), *old, time, cpu, misc=1 << 13)
            self.sideband(SWITCH_CPU_WIDE, struct.pack("<ii", *old), *new, time + 1, cpu)
        else:
            if before:
                self.sideband(SWITCH, b"", *before, time, cpu, misc=1 << 13)
            if after:
                self.sideband(SWITCH, b"", *after, time, cpu)

    def ksymbol(self, address, size, name, time=0):
        self.sideband(KSYMBOL, struct.pack("<QIHH", address, size, 1, 0) + text(name), -1, -1, time, -1)

    def text_poke(self, address, old, new, time=0):
        body = pad(struct.pack("<QHH", address, len(old), len(new)) + old + new)
        self.sideband(TEXT_POKE, body, -1, -1, time, -1, KERNEL)

    def aux(self, offset, size, tid, time=0, cpu=-1, truncated=False, pid=None):
        self.sideband(AUX, words(offset, size, truncated), pid or tid, tid, time, cpu, event=PT_EVENT)

    def trace(self, data, tid=-1, cpu=-1, offset=None, reference=1):
        """A piece of a stream, padded as perf does it. By default it follows the stream's last piece."""
        queue = cpu if cpu >= 0 else self.queues.setdefault(tid, len(self.queues))
        offset = self.offsets.get(queue, 0) if offset is None else offset
        self.offsets[queue] = offset + len(data)
        body = struct.pack("<QQQIii4x", len(pad(data)), offset, reference, queue, tid, cpu)
        self.records.append(record(AUXTRACE, body) + pad(data))

    def sample(self, pid, tid, time, ip=0, cpu=-1, period=1, callchain=(), raw=bytes(4), registers=None,
               stack=b"", stack_room=None, aux=b"", misc=USER, calls=()):
        """`registers` maps perf's register numbers to values. Only the fields in `sampled` are written."""
        room = len(pad(stack)) if stack_room is None else stack_room
        values = [registers.get(bit, 0) for bit in range(24) if ALL_REGISTERS >> bit & 1] if registers else []
        fields = dict(
            period=words(period), callchain=words(len(callchain), *callchain),
            raw=struct.pack("<I", len(raw)) + raw,
            calls=words(len(calls), *(word for call in calls for word in (*call, 0))),
            registers=words(2 if values else 0, *values),
            stack=words(room) + (stack.ljust(room, b"\0") + words(len(stack)) if room else b""),
            aux=words(len(pad(aux))) + pad(aux))
        body = words(self.id_of(SAMPLED_EVENT, cpu), ip) + struct.pack("<ii", pid, tid) + words(time,
                                                                                                max(cpu, 0))
        self.add(SAMPLE, body + b"".join(fields[name] for name in fields if name in self.sampled), misc)

    def build_id(self, path, build_id, kernel=False):
        body = struct.pack("<i20sB3x", -1, build_id, len(build_id)) + text(path, 64) + bytes(4)
        self.build_ids.append(record(BUILD_ID, body, (KERNEL if kernel else USER) | 1 << 15))

    def attrs(self):
        """Each event's perf_event_attr, and its ids."""
        flags = (not self.kernel) << 5 | 1 << 6 | 1 << 18 | (self.clock_id is not None) << 25
        tracking = 1 << 8 | 1 << 9 | 1 << 13 | 1 << 23 | 1 << 24 | self.per_cpu << 26
        pt_config = 0x2001 | self.cycles << 1 | (0x600 | self.mtc_period << 14 if self.timed else 0)
        events = [(PT_PMU, pt_config, flags, []) if self.pt else (SOFTWARE, 9, flags, []),
                  (SOFTWARE, 9, flags | tracking, [])]
        if self.sampled is not None:
            events.append((TRACEPOINT if self.switches == "tracepoint" else SOFTWARE, 0, flags, self.sampled))
        for event, (kind, config, bits, extra) in enumerate(events):
            fields = sum(SAMPLE_FIELDS[name] for name in {"ip", "tid", "time", "cpu", "identifier", *extra})
            attr = struct.pack("<IIQQQQQ8x8s8xQQIi16xI", kind, ATTR_SIZE, config, 1, fields, 4, bits,
                               self.mark if event == SAMPLED_EVENT else b"",
                               USER_CALL_STACK * ("calls" in extra),
                               ALL_REGISTERS * ("registers" in extra), 8192 * ("stack" in extra),
                               self.clock_id or 0, 8192 * ("aux" in extra))
            yield attr.ljust(ATTR_SIZE, b"\0"), [self.id_of(event, cpu) for cpu in range(CPUS)]

    def preamble(self):
        if not self.pt:
            return []
        index = [words(each, each % 100, each % 100, -1) for _, ids in self.attrs() for each in ids]
        filters = text(self.filters) if self.filters else b""
        switch_mode = {"tracepoint": 1, "task": 2, "wide": 3}[self.switches] if self.per_cpu else 0
        info = words(1, PT_PMU, *self.clock, 1, 0x400, 0x800, switch_mode, self.snapshot, self.per_cpu, 0x200,
                     0x3c000, 100, 1, 2, 24, len(self.filters))
        return [record(TIME_CONV, words(*self.clock)),
                *[record(ID_INDEX, words(len(index)) + b"".join(index))] * self.per_cpu,
                record(AUXTRACE_INFO, info + filters)]

    def packed(self, kind, step=101):
        """The kernel's records as one zstd stream, cut without regard to them. Trace stays as it is."""
        is_kernel = [struct.unpack_from("<I", each)[0] < ATTR for each in self.records]
        plain = b"".join(each for each, chosen in zip(self.records, is_kernel) if chosen)
        return (compress(plain, kind, step)
                + [each for each, chosen in zip(self.records, is_kernel) if not chosen])

    def bytes(self, pipe=False, zstd=None):
        """`zstd` is the type of the compressed records: 81 or 83."""
        data = b"".join(self.preamble() + (self.packed(zstd) if zstd else self.records))
        features = dict(self.features)
        if zstd:
            features[27] = struct.pack("<5I", 0, 1, 1, 1, 1 << 20)
        if pipe:
            return b"".join([b"PERFILE2", words(16),
                             *(record(ATTR, attr + words(*ids)) for attr, ids in self.attrs()),
                             *(record(FEATURE, words(bit) + pad(body)) for bit, body in features.items()),
                             *self.build_ids, data])
        if self.build_ids:
            features[2] = b"".join(self.build_ids)

        ids, table = b"", b""
        for attr, own in self.attrs():
            table += attr + words(HEADER_SIZE + len(ids), 8 * len(own))
            ids += words(*own)
        data_at = HEADER_SIZE + len(ids) + len(table)
        places, bodies = b"", b""
        for bit in sorted(features):
            places += words(data_at + len(data) + 16 * len(features) + len(bodies), len(features[bit]))
            bodies += features[bit]
        header = words(HEADER_SIZE, ATTR_SIZE + 16, HEADER_SIZE + len(ids), len(table), data_at, len(data),
                       0, 0)
        bits = sum(1 << bit for bit in features).to_bytes(32, "little")
        return b"PERFILE2" + header + bits + ids + table + data + places + bodies

    def write(self, path, **form):
        path.write_bytes(self.bytes(**form))
        return path


def compress(plain, kind, step):
    """Compressed records of `step` bytes each. Blocks of 128 KB make a long input split inner records."""
    packed = subprocess.run(["zstd", "-q", "-c"], input=plain, stdout=subprocess.PIPE, check=True).stdout
    parts = (packed[at:at + step] for at in range(0, len(packed), step))
    return [record(kind, words(len(part)) + pad(part) if kind == COMPRESSED2 else part) for part in parts]
