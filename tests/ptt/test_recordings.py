"""ptxed and ptdump on recordings of real programs, against libipt and perf."""
import re
import struct
from collections import Counter

import harness

TOOLS = harness.BUILD / "compat/bin"
AUXTRACE, FIRST_TOOL_RECORD = 71, 64


def split(path):
    """A perf.data file's sample type, its kernel records, and its trace of each CPU."""
    data = path.read_bytes()
    attributes, _, offset, size = struct.unpack_from("<4Q", data, 24)
    sample_type, = struct.unpack_from("<Q", data, attributes + 24)
    sideband, traces, end = b"", {}, offset + size
    while offset < end:
        kind, _, length = struct.unpack_from("<IHH", data, offset)
        if kind == AUXTRACE:
            trace_size, cpu = struct.unpack_from("<Q24xI", data, offset + 8)
            traces[cpu] = traces.get(cpu, b"") + data[offset + length:offset + length + trace_size]
            length += trace_size
        elif kind < FIRST_TOOL_RECORD:
            sideband += data[offset:offset + length]
        offset += length
    return sample_type, sideband, list(traces.values())


@harness.needs_shared
class Recordings(harness.TestCase):
    def test_ptxed_finds_code_through_sideband_and_agrees_with_libipt(self):
        workload = harness.corpus("ls")
        sample_type, sideband, _ = split(workload / "perf.data")
        (self.folder / "sb").write_bytes(sideband)
        printed = harness.run(TOOLS / "ptxed", "--no-inst", "--check", "--pt", workload / "trace.pt",
                              "--pevent:sysroot", workload / "root", "--pevent:sample-type", sample_type,
                              "--pevent:tsc-offset", 2**64 - 1, "--pevent:primary", self.folder / "sb").stdout
        lines = printed.splitlines()
        wanted = harness.run(workload.parent / "refdecode", "addrs", workload).stdout.split()
        self.assertEqual([line for line in lines if "error" in line], [])
        self.assertEqual(len(wanted), harness.truth(workload)["instructions"])
        self.assertTrue([line.lstrip("0") for line in lines if line[0] != "["] == wanted)

    def test_ptdump_counts_what_perf_counts_on_hardware(self):
        recording = harness.SHARED / "data/hardware/per-cpu.perf.data"
        sample_type, sideband, traces = split(recording)
        (self.folder / "sb").write_bytes(sideband)
        packets = Counter()
        for trace in traces:
            (self.folder / "pt").write_bytes(trace)
            lines = harness.run(TOOLS / "ptdump", "--no-offset", "--pevent:sample-type", sample_type,
                                "--pevent:primary", "sb", "pt", cwd=self.folder).stdout.splitlines()
            packets.update(line.split()[0] for line in lines if not line.startswith(("PERF_", "UNKNOWN")))
        dumped = harness.run("perf", "report", "-D", "-f", "-i", recording).stdout

        for ours, perfs in {"tnt.8": "TNT", "tip": "TIP", "fup": "FUP", "mtc": "MTC", "psb": "PSB"}.items():
            counted = len(re.findall(rf"^\.  \w+: [ \w]+? {perfs}\b(?!\.)", dumped, re.M))
            self.assertEqual(packets[ours], counted, ours)
        self.assertGreater(packets["tip"], 10000)
        files = re.findall(r"PERF_RECORD_MMAP2 .*\]: \S+ (.*)", dumped)
        self.assertTrue(files)
        self.assertCountEqual(re.findall(r"PERF_RECORD_MMAP2 .*, (.*)  \{", "\n".join(lines)), files)


if __name__ == "__main__":
    harness.main()
