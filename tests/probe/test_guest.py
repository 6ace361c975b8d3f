"""Real kprobes and uprobes. They are attached only inside the guest, which boots once for all of these."""
import re
import shutil
import unittest
from pathlib import Path

import harness
from guest import Guest
from harness import RETREAD, retread
from perfdata import PerfData
from subject import FOLDER, LEVELS, SOURCE, build, paths_to, stacks_in

CALL = "__x64_sys_getppid"
ADDRESS = "0x$(cat /results/kallsyms.out)"
PT_DEVICE = "bus/event_source/devices/intel_pt"
ON_HARDWARE = f"SYSFS_PATH=/tmp retread record --trigger {CALL}"
FAMILY = ["family", "level0", "family", "repeat"]


def at(location, command="repeat 1", options=""):
    return f"retread stacks --at {location} {options} -- subject {command}"


def with_sysctl(name, value, command):
    path = f"/proc/sys/kernel/{name}"
    return f"old=$(cat {path}); echo {value} >{path}; {command}; status=$?; echo $old >{path}; exit $status"


# Each with the words that its message must have.
REFUSALS = {
    "unknown": (at("vfs_raed"), "near matches are vfs_read"),
    "ambiguous": (at("type_show"), "addresses: 0xffffffff"),
    "data": (at("jiffies"), "is data"),
    "past_the_end": (at(f"{CALL}+0x100000000"), "past the end of the function"),
    "inside_an_instruction": (at(f"$(printf 0x%x $(({ADDRESS} + 1)))"), "(EILSEQ): that is inside"),
    "blacklisted": (at("do_int3"), "(EINVAL): the kernel allows no probe"),
    "address_zero": (at("0x0"), "(EINVAL)"),
    "user_address": (at("0x401000"), "a number alone is an address in the kernel"),
    "name_too_long": (at("x" * 600), "the limit is 255"),
    "unprivileged": ("as_user plain " + at(ADDRESS), "(EACCES): a kernel probe needs privilege"),
    "perfmon_at_paranoid_3": ("as_user perfmon " + at(ADDRESS), "perf_event_paranoid is at most 2"),
    "hidden_without_tracefs": (with_sysctl("perf_event_paranoid", 2, "as_user perfmon " + at(CALL)),
                               "CAP_SYSLOG"),
    "resolve_hidden": (f"as_user plain retread probe resolve {CALL}", "kptr_restrict"),
    "uprobe_without_tracefs": (at(":target", options="--uprobe"), "mount -t tracefs"),
    "uprobe_unprivileged": ("as_user perfmon " + at(":target", options="--uprobe"), "a uprobe needs root"),
    "uprobe_without_file": (at("/absent:f", options="--uprobe"), "cannot find /absent"),
}

# It notes each order, and leaves a recording without any trace.
PERF = """#!/bin/sh
while [ $# -gt 0 ]; do case $1 in --control) fd=${2##*,};; -o) output=$2;; esac; shift; done
eval "exec 0<&$fd 1>&$fd"
while read -r order; do echo $order >>$output.orders; echo ack; [ $order != stop ] || break; done
cat /empty.data >$output
"""

STEPS = {
    "kallsyms": f"grep -m1 ' {CALL}$' /proc/kallsyms | cut -c1-16",
    **{name: command for name, (command, _) in REFUSALS.items()},
    "resolve": f"retread probe resolve {CALL}+5",
    "by_symbol": at(CALL, "family"),
    "by_offset": at(f"{CALL}+5", "family", "--skip 1 --count 2"),
    "by_address": at(ADDRESS, "family"),
    "perfmon": with_sysctl("perf_event_paranoid", 2, "as_user perfmon " + at(ADDRESS)),
    "flood": at(ADDRESS, "crowd 300", "--format addr") + " | wc -l",
    "breakpoint": "as_user plain " + at(":target", "family"),
    "mount": "mount -t tracefs tracefs /sys/kernel/tracing",
    "hidden": with_sysctl("kptr_restrict", 2, at(CALL, "family")),
    "uprobe": at(":target", "family", "--uprobe"),
    "leftovers": "cat /sys/kernel/tracing/kprobe_events /sys/kernel/tracing/uprobe_events",
    "record": f"retread record --snapshot 64K --trigger {CALL} -o record.data -- subject thread 100000",
    "exit": "retread record --trigger do_exit -o exit.data -- subject repeat 1",
    "pretend_pt": f"mkdir -p /tmp/{PT_DEVICE}; echo 8 >/tmp/{PT_DEVICE}/type",
    "hardware": f"{ON_HARDWARE} --skip 1 -o hardware.data -- subject family",
    "running": f"yes | subject obey >/dev/null & {ON_HARDWARE} -o running.data -p $! && kill $!",
    "emulator_calls": "retread record --trigger __x64_sys_rt_sigaction -o emulator.data -- subject repeat 1",
}


@unittest.skipUnless(shutil.which("qemu-system-x86_64") and shutil.which("cpio") and shutil.which("apt-get"),
                     "needs qemu-system-x86, cpio and apt")
class InTheGuest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.guest = Guest(Path(FOLDER.name))
        cls.guest.add(RETREAD, "/usr/bin/retread")
        cls.guest.add(build(), "/usr/bin/subject")
        cls.guest.add(build("as_user", source=SOURCE.with_name("as_user.c").read_text()), "/usr/bin/as_user")
        (cls.guest.root / "usr/bin/perf").write_text(PERF)
        (cls.guest.root / "usr/bin/perf").chmod(0o755)
        PerfData().write(cls.guest.root / "empty.data")
        cls.outcomes = cls.guest.boot(STEPS)

    def output(self, step):
        self.assertEqual(self.outcomes[step].returncode, 0, self.outcomes[step].stderr)
        return self.outcomes[step].stdout

    def callers_of_target(self, step, inner=("getppid", "target")):
        stacks = [stack for _, stack in stacks_in(self.output(step))]
        self.assertEqual({tuple(stack[:len(inner)]) for stack in stacks}, {inner})
        return [stack[len(inner)] for stack in stacks]

    def decode(self, step, *words):
        self.output(step)
        return retread(*words, "--symfs", self.guest.root, self.guest.results / f"{step}.data").stdout

    def assert_one_hit_on_a_worker(self, step):
        [(owner, _)] = stacks_in(self.decode(step, "stacks"))
        self.assertNotEqual(*owner.split("/"))

    def test_each_refusal_has_its_cause(self):
        for name, (_, words) in REFUSALS.items():
            with self.subTest(name):
                self.assertIn(words, self.outcomes[name].stderr)
                self.assertIn(self.outcomes[name].returncode, (1, 2))
                self.assertEqual(self.outcomes[name].stdout, "")

    def test_resolve(self):
        self.assertEqual(int(self.output("resolve"), 16), int(self.output("kallsyms"), 16) + 5)

    def test_by_symbol_on_every_thread_and_child(self):
        self.assertEqual(self.callers_of_target("by_symbol"), FAMILY)
        self.assertEqual(stacks_in(self.output("by_symbol"))[1][1][2:23], [*LEVELS, "worker"])
        self.assertEqual(len(re.findall(r"^subject \d", self.output("by_symbol"), re.MULTILINE)), 4)

    def test_by_symbol_and_offset(self):
        self.assertEqual(self.callers_of_target("by_offset"), FAMILY[1:3])

    def test_by_address(self):
        self.assertEqual(self.callers_of_target("by_address"), FAMILY)

    def test_with_cap_perfmon_alone(self):
        self.assertEqual(self.callers_of_target("perfmon"), ["repeat"])

    def test_every_hit_is_printed_or_counted_as_missing(self):
        missing = re.search(r"(\d+) more hits", self.outcomes["flood"].stderr)
        self.assertEqual(int(self.output("flood")) + int(missing[1] if missing else 0), 2400)

    def test_by_symbol_when_addresses_are_hidden(self):
        self.assertEqual(self.callers_of_target("hidden"), FAMILY)

    def test_a_uprobe(self):
        self.assertEqual(self.callers_of_target("uprobe", ("target",)), FAMILY)

    def test_a_breakpoint_needs_no_privilege(self):
        self.assertEqual(self.callers_of_target("breakpoint", ("target",)), FAMILY)

    def test_nothing_stays_defined(self):
        self.assertEqual(self.output("leftovers"), "")

    def test_a_trigger_under_the_emulator(self):
        calls = self.decode("record", "calls", "--format", "json")
        [path] = paths_to("getppid", calls)
        self.assertEqual(path[:22], ["target", *LEVELS, "worker"])
        self.assertEqual(len(paths_to("last_but_one", calls)), 1)
        self.assertLess(len(paths_to("leaf", calls)), 100000)

    def test_a_trigger_in_a_system_call_that_never_returns(self):
        [(_, stack)] = stacks_in(self.decode("exit", "stacks"))
        self.assertIn("exit", stack)

    def test_a_trigger_of_the_hardware_back_end(self):
        self.output("hardware")
        orders = (self.guest.results / "hardware.data.orders").read_text()
        self.assertEqual(orders.split(), ["ping", "disable", "stop"])
        self.assert_one_hit_on_a_worker("hardware")

    def test_a_trigger_in_a_process_that_is_running(self):
        self.assert_one_hit_on_a_worker("running")

    def test_the_emulators_own_system_calls_are_no_hits(self):
        self.output("emulator_calls")
        self.assertIn("never", self.outcomes["emulator_calls"].stderr)


if __name__ == "__main__":
    harness.main()
