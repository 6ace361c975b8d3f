"""The hardware back end with perf's real code for recording PT, on a mock of the kernel's driver."""
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import harness
import perfdata
from recorded import address_of, program, wait_until
from test_hardware import PT, REAL_PERF, ROOT, MachineCase

SOURCE = """
#include <stdlib.h>
#include <unistd.h>
__attribute__((naked)) void traced(void) { __asm__("nop; nop; ret"); }
int main(int count, char **words)
{
    char byte;
    for (int rounds = atoi(words[1]); rounds--; traced())
        usleep(100);
    while (count > 2 && write(1, "x", 1) == 1 && read(0, &byte, 1) == 1)
        traced();
}
"""


def perf_for_this_vendor():
    """perf records PT only where the processor is Intel's, so on others a copy of it names their vendor."""
    vendor = re.search(r"vendor_id\s*: (.{12})", Path("/proc/cpuinfo").read_text())[1].encode()
    intel, ours, code = b"GenuineIntel,", vendor + b",", Path(REAL_PERF).read_bytes()
    code = code.replace(intel + b"\0", ours + b"\0")
    for part in slice(0, 8), slice(5, 13):  # a compiler may compare with two constants, each in a MOVABS
        code = re.sub(b"(?<=[\x48\x49][\xb8-\xbf])" + intel[part], ours[part], code)
    with harness.cache_lock("mock-pmu") as folder:
        copy = folder / "perf"
        if not copy.exists() or copy.read_bytes() != code:
            folder.mkdir(exist_ok=True)
            copy.write_bytes(code)
            copy.chmod(0o755)
    return copy


def on_the_first_cpu():
    os.sched_setaffinity(0, {0})


class MockPmu(MachineCase):
    def setUp(self):
        super().setUp()
        if harness.run(REAL_PERF, "stat", "-e", "cpu-clock:u", "true", status=None).returncode:
            self.skipTest("this machine allows no perf events")
        self.change({**ROOT, f"{PT}/caps/topa_multiple_entries": 1} if os.geteuid() == 0 else {})
        for name in "devices", "kernel":
            (self.folder / "sys" / name).symlink_to(f"/sys/{name}")
        mock = program("mock_pmu.c", "-shared", "-fPIC", "-D_GNU_SOURCE")
        self.write(
            "bin/perf",
            f'#!/bin/sh\nunset PROCFS_PATH\nLD_PRELOAD={mock} exec {perf_for_this_vendor()} "$@"\n').chmod(
                0o755)
        self.subject = self.build("subject", SOURCE)
        trace = self.write("trace", perfdata.pge(address_of(self.subject, "traced")) + perfdata.pgd())
        self.environment.update(PATH=f"{self.folder}/bin:/usr/bin:/bin", MOCK_TRACE=str(trace),
                                HOME=str(self.folder))

    def build(self, name, source):
        harness.run("gcc", "-O1", "-no-pie", self.write(f"{name}.c", source), "-o", self.folder / name)
        return self.folder / name

    def record_on_mock(self, *arguments, **options):
        return harness.retread("record", "--backend", "hw", "-q", "-o", self.data, *arguments,
                               env=self.environment, preexec_fn=on_the_first_cpu, **options)

    def switches(self):
        """(type, pid, time) of each switch record."""
        data, found = self.data.read_bytes(), []
        position, size = struct.unpack_from("<QQ", data, 40)
        end = position + size
        while position < end:
            kind, _, length = struct.unpack_from("<IHH", data, position)
            if kind in (perfdata.SWITCH, perfdata.SWITCH_CPU_WIDE):
                found.append((kind, *struct.unpack_from("<i4xQ", data, position + 8)))
            position += length + (struct.unpack_from("<Q", data, position +
                                                     8)[0] if kind == perfdata.AUXTRACE else 0)
        return found

    def assert_runs_traced(self):
        start = address_of(self.subject, "traced")
        self.assertEqual(self.addresses()[:3], [start, start + 1, start + 2])

    def test_a_whole_run_has_the_switches_of_no_other_program(self):
        self.assertEqual(self.record_on_mock(self.subject, 50).stderr, "")
        self.assert_runs_traced()
        self.assertGreaterEqual(len(self.switches()), 100)
        self.assertEqual(len({(kind, pid) for kind, pid, _ in self.switches()}), 1)
        self.assertEqual(self.switches()[0][0], perfdata.SWITCH)
        self.assertIn("TIP.PGE", self.perf("-D"))

    def test_what_comes_before_the_exec_is_not_shown(self):
        self.environment["MOCK_TRACES_START"] = "1"
        self.record_on_mock(self.subject, 1)
        runs = harness.retread("packets", self.data).stdout.count("tip.pge")
        self.assertGreaterEqual(runs, 2)
        self.assertEqual(self.stats()["instructions"], 3 * (runs - 1))

    def test_a_trigger_takes_one_snapshot_and_no_switch_is_older(self):
        self.record_on_mock("--trigger", ":traced", "--skip", 200, self.subject, 300)
        self.assertEqual(len(self.snapshots()), 1)
        self.assert_runs_traced()
        start = int(re.search(r"tsc +(0x\w+)", harness.retread("packets", self.data).stdout)[1], 16)
        self.assertEqual([time for _, _, time in self.switches() if time < start], [])
        self.assertIn("main", self.view("stacks"))
        self.assertIn("traced", self.perf("--itrace=i0ns", "-F", "ip,sym"))

    def test_a_program_that_the_kernel_stops_tracing(self):
        if os.geteuid():
            self.subject.chmod(0o100)
        else:
            os.chown(self.subject, 0, 65534)
            self.subject.chmod(0o2755)
        notes = self.record_on_mock("sh", "-c", '"$0" 1; true', self.subject).stderr
        self.assertRegex(notes, r"perf\.data: subject \(process \d+\) was not recorded")

    def test_a_process_in_another_mount_namespace(self):
        """At the program's path, this namespace has another program, which lacks the function."""
        path = shutil.copy(self.build("other", "int main(void) {}"), self.folder / "mounted")
        command = ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0), "sh", "-c",
                   'mount --bind "$0" "$1" && exec "$1" 0 obey', self.subject, path]
        for location in ":traced", f"{path}:traced":
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                                  preexec_fn=on_the_first_cpu) as target:
                if not target.stdout.read(1):
                    self.skipTest("this machine allows no mount namespace")
                recorder = self.start("--backend", "hw", "--trigger", location, "-p", target.pid,
                                      env=self.environment)
                wait_until(lambda: target.stdin.write(b"x") and target.stdout.read(1) and recorder.poll() is
                           not None)
                self.assertIn("the trigger fired", recorder.stderr.read())


if __name__ == "__main__":
    harness.main()
