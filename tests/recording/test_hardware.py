"""Recordings from real processors, beside perf."""
import collections
import re

import harness
import loops

FILES = harness.SHARED / "data/hardware"


def perf_script(name, *arguments):
    with open(FILES / name, "rb") as file:
        source = "-" if name.startswith("piped") else file.name
        return harness.run("perf", "script", "--ns", *arguments, "-i", source, stdin=file).stdout


def nanoseconds(text):
    return int(text.replace(".", ""))


@harness.needs_shared
class Hardware(loops.TestCase):
    def test_packet_counts(self):
        for name, total, *some in (("per-cpu", 105109, 69516, 12039, 2802, 20016),
                                   ("piped", 102726, 69470, 11878, 3050, 17625)):
            path = FILES / f"{name}.perf.data"
            result = harness.retread("packets", "--count", path)
            counts = {name: int(count) for name, count in map(str.split, result.stdout.splitlines())}
            self.assertEqual([counts[kind] for kind in ("tnt.8", "tip", "mtc", "pad")], some)
            self.assertEqual((sum(counts.values()), result.stderr), (total, ""))
            listing = harness.retread("packets", "-", input=path.read_bytes(), text=False).stdout.decode()
            self.assertEqual(collections.Counter(line.split()[2] for line in listing.splitlines()), counts)

    def test_threads_and_times_of_missing_code(self):
        """perf reports a gap once it has read on to the next branch, which may be a few MTCs later."""
        pattern = r"time (\S+) cpu (\d+) pid (\d+) tid (\d+) ip (\S+)"
        theirs = [(nanoseconds(time), int(cpu), int(pid), int(tid), address) for time, cpu, pid, tid, address
                  in re.findall(pattern, perf_script("per-cpu.perf.data", "--itrace=e"))]
        ours = [(row["time_ns"], row["cpu"], row["pid"], row["tid"],
                 re.search(r"address (\w+)", row["detail"])[1])
                for row in self.rows(FILES / "per-cpu.perf.data") if row.get("event") == "gap"]
        self.assertEqual({gap[1:4] for gap in ours}, {gap[1:4] for gap in theirs})
        self.assertEqual(ours[0], theirs[0])
        # perf also wants the code where a page fault came before any of it ran.
        ours += [(row["time_ns"], row["cpu"], row["pid"], row["tid"], row["at"])
                 for row in self.rows("--events", FILES / "per-cpu.perf.data")
                 if row.get("event") == "interrupt"]
        for time, *place in theirs:
            self.assertLessEqual(min(abs(time - gap[0]) for gap in ours if list(gap[1:]) == place), 2000)

    def test_pipe_form_has_the_traced_thread(self):
        self.assertEqual({row["tid"] for row in self.rows(FILES / "piped.perf.data")}, {3587})

    def test_a_missing_binary_gives_one_line(self):
        messages = harness.retread("stats", "--symfs", self.folder, FILES / "per-cpu.perf.data").stderr
        for path in "/lib64/libc-2.23.so", "/usr/bin/coreutils":
            self.assertEqual(sum(path in line for line in messages.splitlines()), 1)

    def test_ptwrite_values_of_aux_samples(self):
        listing = perf_script("aux-samples.perf.data", "--itrace=w", "-G", "-F", "tid,cpu,time,ip,synth")
        theirs = re.findall(r"(\d+) \[(\d+)\] (\S+): +IP: 1 payload: (\w+) .* (\w+)$", listing, re.M)
        ours = [row for row in self.rows(FILES / "aux-samples.perf.data") if row.get("event") == "ptwrite"]
        self.assertEqual((len(ours), len(theirs)), (85859, 85859))
        for row, (tid, cpu, time, value, address) in zip(ours, theirs):
            self.assertEqual((row["tid"], row["cpu"], int(row["detail"], 16), int(row["at"], 16)),
                             (int(tid), int(cpu), int(value, 16), int(address, 16)))
            # Where a TSC is just below the time of the MTC before it, perf keeps the MTC's.
            self.assertIn(nanoseconds(time) - row["time_ns"], range(12))


if __name__ == "__main__":
    harness.main()
