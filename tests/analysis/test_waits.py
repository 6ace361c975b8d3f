"""Waits: of real programs with a planted cause, and of constructed traces with exact times."""
import json
import re
import signal
import subprocess
import time
from pathlib import Path

import harness
import perfdata
import steered
from analysis import build, calls, record
from perfdata import pgd, psb, timestamp
from steered import PID, back, call, fup, labels, note, pge, start, tip

FUTEX, WAIT, WAKE, LOCK, OTHER_LOCK = 202, 128, 129, 0x5000, 0x6000
EAGAIN, ETIMEDOUT = -11, -110


def waits(*arguments):
    lines = harness.retread("waits", "--format=json", *arguments).stdout.splitlines()
    return [json.loads(line) for line in lines]


class Programs(harness.TestCase):

    def test_it_names_the_thread_that_held_a_mutex_for_too_long(self):
        recording = record(build("locks.c", "-O2"), "pool")
        rows = waits(recording)
        longest = {}
        for row in sorted(rows, key=lambda row: row["duration_ns"]):
            if "look_up_account" in row["stack"] and row["duration_ns"] > 50e6:
                longest[row["tid"]] = row
        self.assertEqual(len(longest), 3)
        for row in longest.values():
            self.assertEqual(row["syscall"], "futex")
            self.assertIn("write_audit_log", row["holder_stack"])
        self.assertTrue(any("write_audit_log" in row["waker_stack"] for row in longest.values()))
        for row in rows:
            if "count_request" in row["stack"] and "waker_stack" in row:
                self.assertIn("count_request", row["waker_stack"], "the other mutex has other holders")
        self.assertRegex(
            harness.retread("waits", recording).stdout,
            r"look_up_account\n(    .*\n)+  .* was for a wake from\n(      .*\n)*      write_audit_log\n")
        self.assertEqual(rows, waits("--jobs=1", recording))

    def check_deadlock(self, recording):
        rows = waits(recording)
        self.assertEqual([row.get("deadlocked", False) for row in rows],
                         [True] * 2 + [False] * (len(rows) - 2))
        self.assertEqual({row["stack"][row["stack"].index("lock_both") - 1]
                          for row in rows[:2]}, {"deposit", "report"})
        self.assertNotEqual(rows[0]["futex"], rows[1]["futex"])
        self.assertEqual([(row["holder_tid"], row["never_ends"]) for row in rows[:2]],
                         [(rows[1]["tid"], True), (rows[0]["tid"], True)])
        self.assertEqual([row for row in rows[:2] if "waker_stack" in row or not row["duration_ns"]], [])
        return rows

    def test_a_deadlock_comes_first_with_its_holders_even_if_the_program_exits(self):
        for kind in "plain", "recursive", "robust":
            with self.subTest(kind):
                recording = record(build("locks.c", "-O2"), "deadlock", kind)
                rows = self.check_deadlock(recording)
                self.assertRegex(
                    harness.retread("waits", recording).stdout,
                    r"; 2 never end; 4 lasted until the process exited\..*\n\nNever ends: thread.*\n"
                    rf"(    .*\n)+  Deadlock: the mutex is held by thread {rows[1]['tid']} ")

    def test_a_deadlock_comes_before_idle_threads_when_the_program_is_killed(self):
        recording = self.folder / "perf.data"
        harness.retread("record", "--backend=emu", "-o", recording, "--", build("locks.c", "-O2"),
                        "deadlock", "killed", status=137)
        rows = self.check_deadlock(recording)
        self.assertEqual([row.get("never_ends") for row in rows if "wait_for_work" in row["stack"]][:4],
                         [True] * 4)
        self.assertEqual([row for row in rows if "ended_by_exit" in row], [])

    def test_the_holders_in_a_process_that_hung_before_it_was_recorded(self):
        def waiters(pid):
            """The recorder makes their calls again, from its own code."""
            states = (path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/syscall"))
            return {(call[1], call[-1]) for call in states
                    if call[0] == str(FUTEX) and call[3:5] == ["0x2", "0x0"]}

        recording = self.folder / "perf.data"
        for options, ending in ([], "interrupt"), (["--snapshot=64K"], "interrupt"), ([], "exit"):
            with self.subTest(options=options, ending=ending), subprocess.Popen(
                    [build("locks.c", "-O2"), "deadlock", "hung"], stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE) as hung:
                hung.stdout.readline()
                native = waiters(hung.pid)
                with subprocess.Popen(
                        [harness.RETREAD, "record", "-q", "--backend=emu", *options, "-o", recording,
                         "-p", str(hung.pid)],
                        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as recorder:
                    while len(waiters(hung.pid) - native) < 2 and recorder.poll() is None:
                        time.sleep(0.01)
                    if ending == "exit":
                        hung.stdin.close()
                    else:
                        recorder.send_signal(signal.SIGINT)
                self.check_deadlock(recording)

    def test_threads_that_were_idle_at_the_exit_come_last(self):
        recording = record(build("locks.c", "-O2"), "idle")
        rows = waits(recording)
        self.assertEqual([row.get("ended_by_exit", False) for row in rows],
                         [False] * (len(rows) - 6) + [True] * 6)
        self.assertEqual([row for row in rows[-6:] if "never_ends" in row or "holder_tid" in row], [])
        headings = re.findall(r"\n\n(.*)", harness.retread("waits", "--top=0", recording).stdout)
        self.assertEqual([heading.startswith("Until the process exited: ") for heading in headings],
                         [False] * (len(headings) - 3) + [True] * 3)
        self.assertIn(" in 4 waits in futex", headings[-3])
        events = harness.retread("insns", "--events", recording).stdout
        self.assertNotIn(f"owner {0x3ffffff5}", events, "no value is recorded but the id of a thread")

    def test_a_mutex_whose_holder_has_ended(self):
        recording = record(build("locks.c", "-O2"), "abandoned")
        rows = waits(recording)
        holder, = {row["tid"] for row in calls(recording, "--function=take_and_end")}
        self.assertEqual([(row["holder_tid"], row["deadlocked"]) for row in rows[:2]], [(holder, True)] * 2)

    def test_a_mutex_that_was_passed_on_has_its_new_holder(self):
        rows = [row for row in waits(record(build("locks.c", "-O2"), "passed on"))
                if "take_and_keep" in row["stack"] and "ended_by_exit" in row]
        waiter, holder = sorted(rows, key=lambda row: row["syscall"])
        self.assertEqual((waiter["syscall"], holder["syscall"], waiter["holder_tid"]),
                         ("futex", "pause", holder["tid"]))

    def test_no_holder_is_named_whose_trace_is_left_out(self):
        recording = record(build("locks.c", "-O2"), "deadlock", "plain")
        first = waits(f"--tid={waits(recording)[0]['tid']}", recording)[0]
        self.assertEqual((first["never_ends"], first.get("holder_tid")), (True, None))


def system_call(function, since, until, number=FUTEX, operation=WAIT, futex=LOCK, result=0):
    """From main, and back there. It never returns if `until` is None."""
    is_futex = number == FUTEX
    trace = (call("main", function) + tip(f"{function}_syscall") + timestamp(since) + pgd()
             + note("syscall", is_futex * operation << 32 | number, *[futex] * is_futex))
    if until is None:
        return trace
    return (trace + timestamp(until) + note("futex_result", result) * is_futex + pge(f"{function}_woken")
            + back(function, "main"))


def wake(function, since, until, count=1, futex=LOCK):
    return system_call(function, since, until, operation=WAKE, futex=futex, result=count)


class Traces(harness.TestCase):

    def threads(self, *traces):
        data = steered.recording(cpudesc="retread emulator")
        for tid, trace in enumerate(traces, PID):
            if tid != PID:
                data.fork(PID, PID, tid=tid, time=3)
            data.trace(start("main") + trace + fup("main_back") + pgd(), tid=tid)
        return data.write(self.folder / "perf.data")

    def check(self, traces, *expected):
        """Each wait as its thread, its duration, and the last function of its waker and of its holder."""
        self.assertEqual(
            sorted(
                (row["tid"], row["duration_ns"], *(row[key][-1]
                                                   for key in ("waker_stack", "holder_stack") if key in row))
                for row in waits(self.threads(*traces))), list(expected))

    def test_a_wake_of_another_futex_or_of_nobody_is_not_the_waker(self):
        self.check([
            system_call("f", 200, 1000),
            wake("h", 300, 310, futex=OTHER_LOCK) + wake("h", 400, 410, count=0) + wake("g", 900, 910)
        ], (7, 800, "g", "g"))

    def test_the_woken_thread_may_return_before_its_waker(self):
        self.check([system_call("f", 200, 1000), wake("g", 900, 5000)], (7, 800, "g", "g"))

    def test_waiters_are_woken_in_order_and_the_longest_holder_is_named(self):
        self.check([
            system_call("f", 200, 9500),
            system_call("f", 300, 9400),
            wake("g", 9000, 9010) + wake("h", 9100, 9110)
        ], (7, 9300, "g", "g"), (8, 9100, "h", "g"))

    def test_a_lock_may_be_passed_on_before_its_holder_returns_from_the_wake(self):
        for first, second in (200, 300), (300, 200):
            with self.subTest(first=first):
                self.check([
                    system_call("f", first, 9100) + wake("h", 9200, 9210),
                    system_call("f", second, 9300),
                    wake("g", 9000, 9900)
                ], (7, 9100 - first, "g", "g"), (8, 9300 - second, "h", "g"))

    def test_a_wake_that_ended_does_not_wake_a_later_wait(self):
        self.check([
            wake("g", 100, 9000, count=0),
            wake("h", 200, 300),
            system_call("f", 400, 9600),
            wake("g", 9500, 9510)
        ], (9, 9200, "g", "g"))

    def test_a_wait_that_timed_out_or_never_slept_has_no_waker(self):
        self.check([
            system_call("f", 200, 1000, result=ETIMEDOUT),
            system_call("f", 250, 1100, result=EAGAIN),
            system_call("f", 300, 1200),
            wake("g", 900, 910)
        ], (7, 800), (9, 900, "g", "g"))

    def test_one_wake_of_several(self):
        self.check([system_call("f", 200, 1000),
                    system_call("f", 300, 1200),
                    wake("g", 900, 1100, count=2)], (7, 800, "g", "g"), (8, 900, "g", "g"))

    def test_a_quick_system_call_is_no_wait_unless_asked_for(self):
        recording = self.threads(
            system_call("f", 200, 1200, number=0) + system_call("g", 2000, 902000, number=7))
        self.assertEqual([(row["syscall"], row["stack"]) for row in waits(recording)],
                         [("poll", ["main", "g"])])
        self.assertEqual([row["syscall"] for row in waits("--min-duration=1us", recording)], ["read", "poll"])
        self.assertIn("No thread waited", harness.retread("waits", "--min-duration=1s", recording).stdout)

    def test_more_waits_than_fit_in_memory_are_all_listed_and_grouped(self):
        count = 20000
        recording = self.threads(b"".join(
            system_call("fg"[i % 4 == 0], 1000 * i + 200, 1000 * i + 300 + i % 7) for i in range(count)))
        self.assertEqual([row["duration_ns"] for row in waits(recording)],
                         [100 + i % 7 for i in range(count)])
        text = harness.retread("waits", "--top=1", recording).stdout
        self.assertRegex(
            text, r" in 15000 waits in futex; the longest took 106 ns.*\n +f\n +main\n\n... and 1 more group")

    def test_threads_stay_in_order_when_one_has_no_further_psb(self):
        count = 6000
        waiter = b"".join(system_call("f", 1000 * i + 200, 1000 * i + 900) for i in range(count))
        waker = b"".join(
            psb(time - 200, at=labels()["main_back"]) * (time % 100000 == 99500) + wake("g", time, time + 10)
            for time in range(500, 1000 * count, 1000))
        rows = waits(self.threads(waiter, waker))
        self.assertEqual(sum(row.get("wake_ns") == row["start_ns"] + 300 for row in rows), count)

    def test_a_span_of_time_cuts_waits_at_its_edges(self):
        recording = self.threads(
            system_call("f", 200000, 900000, number=7) + system_call("g", 1000000, 2000000, number=7))
        rows = waits("--time=0.0005,0.001199999", recording)
        self.assertEqual([(row["stack"][-1], row["duration_ns"], "never_ends" in row) for row in rows],
                         [("f", 400000, False), ("g", 200000, False)])

    def test_a_system_call_that_was_only_preempted_did_not_block(self):
        data = steered.recording(cpudesc="retread emulator")
        data.sideband(perfdata.SWITCH, b"", PID, PID, 1000, 0, misc=3 << 13)
        data.sideband(perfdata.SWITCH, b"", PID, PID, 899000, 0)
        data.trace(start("main") + system_call("f", 200, 900000, number=1) + pgd(), tid=PID)
        self.assertEqual([row["kind"] for row in waits(data.write(self.folder / "perf.data"))], ["preempted"])

    def test_a_stack_gets_the_callers_that_are_revealed_later(self):
        data = steered.recording(cpudesc="retread emulator")
        data.trace(
            psb(100, at=labels()["f_hub"]) + tip("f_syscall") + pgd() + timestamp(900000) + pge("f_woken")
            + back("f", "g") + back("g", "main") + tip("main_back") + fup("main_back") + pgd(), tid=PID)
        self.assertEqual([row["stack"] for row in waits(data.write(self.folder / "perf.data"))],
                         [["main", "g", "f"]])

    def test_switch_records_say_which_stops_of_a_processor_were_waits(self):
        data = steered.recording()
        for out, back_in, preempted in (300, 900, False), (2100, 2900, True):
            data.sideband(perfdata.SWITCH, b"", PID, PID, out, 0, misc=1 << 13 | preempted << 14)
            data.sideband(perfdata.SWITCH, b"", PID, PID, back_in, 0)
        blocked = call("main",
                       "f") + tip("f_syscall") + timestamp(200) + pgd() + timestamp(1000) + pge("f_woken")
        preempted = timestamp(2000) + fup("f_woken") + pgd() + timestamp(3000) + pge("f_woken")
        busy = tip("f_syscall") + timestamp(4000) + pgd() + timestamp(900000) + pge("f_woken")
        data.trace(start("main") + blocked + preempted + busy + back("f", "main") + pgd(), tid=PID)
        rows = waits(data.write(self.folder / "perf.data"))
        self.assertEqual([(row["kind"], row["duration_ns"], row["stack"]) for row in rows],
                         [("syscall", 800, ["main", "f"]), ("preempted", 1000, ["main", "f"])])
        self.assertEqual([row for row in rows if "waker_stack" in row], [])

    def test_a_trace_without_time_is_explained(self):
        data = steered.recording(timed=False)
        data.trace(psb() + pge("main") + pgd(), tid=PID)
        self.assertIn("no timing packets",
                      harness.retread("waits", data.write(self.folder / "perf.data"), status=1).stderr)


if __name__ == "__main__":
    harness.main()
