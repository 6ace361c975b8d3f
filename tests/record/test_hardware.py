"""The hardware back end and `doctor`, on a made-up machine: a stand-in perf, /sys and /proc."""
import json
import os
import re
import resource
import shutil
import signal
import subprocess

import harness
from recorded import RecordingCase, scenes, wait_until

REAL_PERF = shutil.which("perf")
PT = "sys/bus/event_source/devices/intel_pt"
FORMAT = {"pt": "0", "cyc": "1", "mtc": "9", "tsc": "10", "noretcomp": "11", "branch": "13",
          "mtc_period": "14-17", "cyc_thresh": "19-22", "psb_period": "24-27"}
SKYLAKE = {
    f"{PT}/type": 4242, f"{PT}/nr_addr_filters": 2, f"{PT}/caps/mtc": 1, f"{PT}/caps/psb_cyc": 1,
    f"{PT}/caps/mtc_periods": "249", f"{PT}/caps/psb_periods": "3f", f"{PT}/caps/cycle_thresholds": "3fff",
    **{f"{PT}/format/{name}": f"config:{bits}" for name, bits in FORMAT.items()},
    "proc/sys/kernel/perf_event_paranoid": 2, "proc/sys/kernel/perf_event_mlock_kb": 516,
    "proc/self/status": "Name:\tretread\nCapEff:\t0000000000000000", "proc/kcore": "",
    "proc/cpuinfo": "vendor_id\t: GenuineIntel\nflags\t\t: fpu hypervisor",
}
BROADWELL = {f"{PT}/nr_addr_filters": 0, f"{PT}/caps/mtc": 0, f"{PT}/caps/psb_cyc": 0}
ROOT = {"proc/self/status": "CapEff:\t000001ffffffffff"}


def no_locked_memory():
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))


class MachineCase(RecordingCase):
    def setUp(self):
        super().setUp()
        self.log = self.folder / "log"
        self.environment = {
            "PATH": f"{harness.SOURCE}/tests/support/stand-in:/usr/bin:/bin", "PERF_LOG": str(self.log),
            "SYSFS_PATH": str(self.folder / "sys"), "PROCFS_PATH": str(self.folder / "proc"),
        }
        self.change(SKYLAKE)

    def change(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(f"{content}\n")

    def hardware(self, *arguments, **options):
        self.log.unlink(missing_ok=True)
        return harness.retread("record", "-o", self.data, *arguments, env=self.environment,
                               preexec_fn=no_locked_memory, **options)

    def logged(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()] if self.log.exists() else []

    def setting(self, option):
        words = self.logged()[0]
        return words[words.index(option) + 1]

    def doctor(self):
        return harness.retread("doctor", env=self.environment, preexec_fn=no_locked_memory).stdout


class Settings(MachineCase):
    def config_as_perf_reads_it(self):
        """The real perf parses the whole command, and prints the event, of a type that no kernel has."""
        words = [word for word in self.logged()[0] if not word.startswith("--snapshot")]  # that needs Intel
        result = harness.run(REAL_PERF, *words[:words.index("--control")], "-vv", "true", status=None,
                             cwd=self.folder, env={"SYSFS_PATH": self.folder / "sys", "PATH": "/usr/bin"})
        return int(re.search(r"type +4242.*\n.*\n +config +(0x\w+)", result.stderr)[1], 16)

    def test_timing(self):
        for options, config in (([], 0x300e601), (["--timing", "fine"], 0x300e603),
                                (["--timing", "coarse"], 0x301a601), (["--snapshot", "64K"], 0x100e601)):
            self.hardware(*options, "true")
            self.assertEqual(self.config_as_perf_reads_it(), config, options)

    def test_only_allowed_periods(self):
        self.change({f"{PT}/caps/mtc_periods": "240", f"{PT}/caps/psb_periods": "13"})
        self.hardware("true")
        self.assertEqual(self.setting("-e"), "intel_pt/tsc=1,noretcomp=0,mtc=1,mtc_period=6,psb_period=1/u")

    def test_first_generation(self):
        self.change(BROADWELL)
        self.hardware("true")
        self.assertEqual(self.setting("-e"), "intel_pt/tsc=1,noretcomp=0/u")
        self.assertIn("cannot count cycles", self.hardware("--timing", "fine", "true", status=1).stderr)
        result = self.hardware("--filter", "filter main", "echo", "ran", status=1)
        self.assertIn("no address filters", result.stderr)
        self.assertEqual(result.stdout, "")

    def test_buffers_fit_the_locked_memory(self):
        self.hardware("true")
        self.assertEqual(self.setting("-m"), "64,64")
        self.change(ROOT)
        self.hardware("--snapshot", "3M", "true")
        self.assertEqual(self.setting("-m"), "128,1024")
        self.assertIn("--snapshot=e3145728", self.logged()[0])

    def test_a_ring_shrinks_to_fit_unless_its_size_was_given(self):
        result = self.hardware("--trigger", "signal:USR1", "true")
        self.assertIn("--snapshot=e262144", self.logged()[0])
        self.assertIn("the ring held 256 KB", result.stderr)
        result = self.hardware("--trigger", "signal:USR1", "--snapshot", "1M", "echo", "ran", status=1)
        self.assertRegex(result.stderr, "ulimit -l.*smaller --snapshot")
        self.assertEqual(result.stdout, "")

    def test_filter_reaches_perf_as_it_is(self):
        text = "filter f @ /a b/$(c); 'd'"
        self.hardware("--filter", text, "true")
        self.assertEqual(self.setting("--filter"), text)

    def test_kernel(self):
        self.assertIn("record as root", self.hardware("--trace", "kernel", "true", status=1).stderr)
        self.change(ROOT)
        for code, modifier in (("kernel", "/k"), ("both", "/uk")):
            self.hardware("--trace", code, "true")
            self.assertTrue(self.setting("-e").endswith(modifier))
            self.assertEqual(os.listdir(self.data), ["data"])
            shutil.rmtree(self.data)
            self.hardware("--trace", code, "rm", "-r", self.data)
            self.assertEqual((self.data / "data").read_text(), "recorded")
            self.assertIn("exists", self.hardware("--trace", code, "true", status=1).stderr)
            shutil.rmtree(self.data)


class Running(MachineCase):
    def test_auto_says_what_it_chose(self):
        result = self.hardware("sh", "-c", 'read a; echo "$a"; exit 7', input="in\n", status=7)
        self.assertRegex(result.stderr, r"^retread: recording with the hardware: .*Intel PT.*\n.*wrote.*\n$")
        self.assertEqual((result.stdout, self.data.read_text()), ("in\n", "recorded"))
        self.assertEqual(self.logged()[1:], ["ping", "stop"])

        shutil.rmtree(self.folder / PT)
        result = self.hardware("true")
        self.assertRegex(result.stderr,
                         r"^retread: recording with the emulator: .*no Intel PT.*\n.*wrote.*\n$")
        self.assertEqual(self.stats()["threads"], 1)

    def test_failing_perf_runs_nothing_and_harms_nothing(self):
        self.data.write_text("earlier")
        self.environment["PERF_FAILS"] = "1"
        result = self.hardware("--backend", "hw", "echo", "ran", status=1)
        self.assertIn("Device or resource busy", result.stderr)
        self.assertEqual((result.stdout, self.data.read_text()), ("", "earlier"))
        self.assertEqual(list(self.folder.glob("*.partial*")), [])

    def test_auto_goes_on_in_software_if_perf_does_not_start(self):
        self.environment["PERF_FAILS"] = "1"
        result = self.hardware("sh", "-c", "echo ran; exit 7", status=7)
        self.assertRegex(result.stderr, "in software after all.*Device or resource busy")
        self.assertEqual((result.stdout, self.stats()["threads"]), ("ran\n", 1))
        self.assertEqual(self.hardware("--filter", "filter main", "echo", "ran", status=1).stdout, "")

    def test_perf_s_warnings_are_passed_on(self):
        self.environment["PERF_SAYS"] = "[ perf record: Woken up 1 times ]\nWarning:\nAUX data lost 3 times\n"
        self.assertIn("perf said: Warning: AUX data lost 3 times\n", self.hardware("true").stderr)

    def test_a_jitdump_is_asked_to_count_tsc_ticks(self):
        command = "printenv", "JITDUMP_USE_ARCH_TIMESTAMP"
        self.assertEqual(self.hardware(*command).stdout, "1\n")
        self.environment["JITDUMP_USE_ARCH_TIMESTAMP"] = "0"
        self.assertEqual(self.hardware(*command).stdout, "0\n")

    def interrupt(self, *target):
        recorder = self.start("--snapshot", "64K", *target, env=self.environment)
        wait_until(lambda: "ping" in self.logged())
        recorder.send_signal(signal.SIGUSR2)
        wait_until(lambda: "snapshot" in self.logged())
        os.killpg(recorder.pid, signal.SIGINT)
        status = recorder.wait(60)
        self.assertEqual(self.logged()[-1], "stop")
        self.assertEqual(self.data.read_text(), "recorded")
        return status

    def test_sigusr2_and_ctrl_c(self):
        self.assertEqual(self.interrupt("cat"), -signal.SIGINT)

    def test_running_process(self):
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as target:
            self.assertEqual(self.interrupt("-p", target.pid), 0)
            self.assertEqual(self.setting("-p"), str(target.pid))
            self.assertIsNone(target.poll())
        self.assertIn("no process", self.hardware("-p", target.pid, status=1).stderr)


class RealPerf(MachineCase):
    def setUp(self):
        super().setUp()
        self.environment["REAL_PERF"] = REAL_PERF
        if harness.run(REAL_PERF, "stat", "-e", "cpu-clock:u", "true", status=None).returncode:
            self.skipTest("this machine allows no perf events")

    def test_control_pipe_with_a_software_event(self):
        recorder = self.start("--snapshot", "64K", scenes(), "gated", env=self.environment)
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGUSR2)
        self.assertEqual(recorder.communicate("\n", timeout=60)[0], "done\n")
        self.assertEqual(recorder.returncode, 0)
        self.assertIn("spin", self.perf("-F", "ip,sym"))

    def test_perf_finishes_the_file_if_the_recorder_is_killed(self):
        recorder = self.start(scenes(), "gated", env=self.environment)
        recorder.stdout.readline()
        recorder.kill()
        wait_until(lambda: any(self.data.read_bytes()[72:104]))  # the features, which perf writes last
        self.assertEqual(recorder.communicate("\n", timeout=60)[0], "done\n")


class Obstacles(MachineCase):
    def assert_obstacle(self, ability, pattern, *options):
        self.assertRegex(self.hardware("--backend", "hw", *options, "/bin/true", status=1).stderr, pattern)
        self.assertRegex(self.doctor(), f"(?m)^{ability} +no +.*{pattern}")
        self.assertFalse(self.data.exists())

    def test_none(self):
        report = self.doctor()
        self.assertRegex(report, r"Intel PT +yes +timing with TSC, MTC, CYC, and 2 address filters")
        self.assertIn("will use the hardware", report)

    def test_no_pt(self):
        shutil.rmtree(self.folder / PT)
        self.assert_obstacle("Intel PT", "virtual machine.*--backend emu")
        self.change({"proc/cpuinfo": "vendor_id\t: AuthenticAMD"})
        self.assert_obstacle("Intel PT", "AMD.*--backend emu")
        self.assertIn("will use the emulator", self.doctor())
        self.assertIn("needs PT hardware", self.hardware("--trace", "both", "true", status=1).stderr)

    def test_no_permission(self):
        self.change({"proc/sys/kernel/perf_event_paranoid": 3})
        self.assert_obstacle("permission", "paranoid is 3.*sysctl")

    def test_locked_memory(self):
        result = self.hardware("--backend", "hw", "--snapshot", "1M", "true", status=1)
        self.assertIn("smaller --snapshot", result.stderr)
        self.change({"proc/sys/kernel/perf_event_mlock_kb": 64})
        self.assert_obstacle("locked memory", "allows 64 KB.*ulimit -l")

    def test_no_perf(self):
        self.environment["PATH"] = str(self.folder)
        self.assert_obstacle("perf", "install linux-perf")
        self.assertIn("will use the emulator", self.doctor())


if __name__ == "__main__":
    harness.main()
