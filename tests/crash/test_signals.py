"""`retread crash` names the cause that was planted in a program."""
import json
import re
from pathlib import Path

import harness
from harness import retread, run
from installation import module_folder

FAULTS = Path(__file__).resolve().parent / "programs/faults.c"
RECORD = "prlimit", "--core=0", "--stack=1048576", harness.RETREAD, "record", "--backend=emu"
BUILDS = {"-O0": ("-O0", "-fno-stack-protector"), "-O2": ("-O2", "-fno-stack-protector"),
          "protected": ("-O1", "-fstack-protector-all")}


def setUpModule():
    global PROGRAMS
    PROGRAMS = module_folder()
    for name, flags in BUILDS.items():
        run("gcc", "-g", "-pthread", "-fno-optimize-sibling-calls", *flags, FAULTS,
            "-o", PROGRAMS / f"faults{name}")


def line_with(text):
    return FAULTS.read_text().partition(f"/* {text} */")[0].count("\n") + 1


def own_frames(thread):
    return [(frame["function"], frame["line"]) for frame in thread["frames"]
            if frame.get("file") == str(FAULTS)]


def own_names(thread):
    return [name for name, _ in own_frames(thread)]


class Signals(harness.TestCase):
    def crash(self, *arguments, build="-O2", options=()):
        self.recorder = run(*RECORD, *options, "--", PROGRAMS / f"faults{build}", *arguments, cwd=self.folder,
                            status=None)
        self.text = retread("crash", cwd=self.folder).stdout
        return json.loads(retread("crash", "--format=json", cwd=self.folder).stdout)

    def test_a_null_pointer_has_its_signal_address_instruction_registers_and_line(self):
        for build in "-O0", "-O2":
            result = self.crash("null", build=build)
            self.assertEqual((result["ending"], result["signal"], result["fault_address"], result["cause"]),
                             ("signal", "SIGSEGV", "0x8", "null pointer"))
            instruction = result["instruction"]
            self.assertEqual((instruction["function"], instruction["line"]), ("visit", line_with("uses")))
            base, = re.findall(r"\[(\w+)\+0x8\]", instruction["text"])
            self.assertEqual([result["registers"][name] for name in (base, "rip")],
                             ["0x0", instruction["ip"]])
            self.assertEqual(own_frames(result["threads"][0])[:2],
                             [("visit", line_with("uses")), ("fail", line_with("visits"))])
            self.assertEqual((result["calls"][-1]["name"], result["calls"][-1]["returned"]), ("visit", False))
            self.assertEqual(result["branches"][-1]["from"]["line"], line_with("visits"))
        self.assertIn("was killed by SIGSEGV at the address 0x8, where nothing is mapped.\n", self.text)
        self.assertIn("| return ++session->visits;", self.text)
        self.assertIn("retread crash", self.recorder.stderr)

    def test_a_fault_right_after_a_return_or_a_call_has_every_frame(self):
        outer = self.crash("exit")["threads"][0]["stack"]
        outer = outer[:outer.index("fail") + 1]
        self.assertEqual(self.crash("result")["threads"][0]["stack"], outer)
        self.assertEqual(self.crash("null")["threads"][0]["stack"], [*outer, "visit"])

    def test_a_smashed_stack_still_has_its_callers(self):
        for how, build in ("smash", "-O0"), ("smash", "-O2"), ("redirect", "-O2"), ("smash", "protected"):
            with self.subTest(how=how, build=build):
                result = self.crash(how, build=build)
                self.assertEqual(result["cause"], "smashed stack")
                frames = own_frames(result["threads"][0])
                self.assertEqual([name for name, _ in frames], ["copy_name", "greet", "fail", "main"])
                self.assertEqual([line for _, line in frames[:2]],
                                 [line_with("returns"), line_with("greets")])
                self.assertIn("The stack was smashed", self.text)

    def test_a_stack_overflow_is_short_and_has_the_true_depth(self):
        for arguments in ["overflow"], ["overflow", "in a thread"]:
            result = self.crash(*arguments)
            self.assertEqual(result["cause"], "stack overflow")
            self.assertRegex(self.text, r"\.\.\. these 2 frames repeat \d{4,} more times\n")
            self.assertLess(len(self.text.splitlines()), 100)
            rows = json.loads(retread("profile", "--format=json", cwd=self.folder).stdout)["functions"]
            calls = sum(row["calls"] for row in rows if row["name"] in ("descend", "turn"))
            outermost = next(frame for frame in result["threads"][0]["frames"] if frame["function"] == "fail")
            # The last callee may have faulted before it ran anything.
            self.assertIn(outermost["number"] - calls, (0, 1))

    def test_a_use_after_free_leads_to_the_call_that_freed(self):
        result = self.crash("freed", options=("--values", "malloc", "--values", "free"))
        self.assertEqual(int(result["pointer"], 16) + 8, int(result["fault_address"], 16))
        command, = re.findall(r"retread (calls --value 0x\w+)", self.text)
        calls = retread(*command.split(), cwd=self.folder).stdout
        self.assertRegex(calls, r"(?s)malloc.*close_session.*free")

    def test_a_pointer_that_was_read_from_freed_memory_leads_to_the_call_that_freed(self):
        result = self.crash("dangling", options=("--values", "malloc", "--values", "free"))
        self.assertEqual(int(result["registers"][result["pointer_register"]], 16), int(result["pointer"], 16))
        command, = re.findall(r"retread (calls --value 0x\w+)", self.text)
        self.assertRegex(retread(*command.split(), cwd=self.folder).stdout, r"(?s)malloc.*unlink_node.*free")
        self.assertNotIn("pointer", self.crash("null", options=("--values", "malloc", "--values", "free")))

    def test_a_bad_function_pointer(self):
        result = self.crash("callback")
        self.assertEqual((result["cause"], result["instruction"]["ip"]), ("bad function pointer", "0x12340"))
        self.assertEqual(own_frames(result["threads"][0])[0], ("fail", line_with("calls back")))

    def test_a_fault_whose_handler_aborts_is_the_one_shown(self):
        result = self.crash("handled")
        self.assertEqual((result["signal"], result["handled"], result["fatal_signal"], result["cause"]),
                         ("SIGSEGV", True, "SIGABRT", "null pointer"))
        self.assertEqual(result["instruction"]["line"], line_with("uses"))
        self.assertEqual(own_names(result["threads"][0]), ["report", "visit", "fail", "main"])

    def test_a_fault_whose_handler_raises_it_again_has_the_history_before_it(self):
        for build in "-O0", "-O2":
            result = self.crash("raised", build=build)
            self.assertEqual((result["handled"], result["fatal_signal"], result["fault_address"]),
                             (True, "SIGSEGV", "0x8"))
            self.assertEqual(own_names(result["threads"][0]), ["visit", "fail", "main"])
            self.assertEqual(result["calls"][-1]["name"], "visit")

    def test_every_living_thread_has_its_stack(self):
        threads = self.crash("abort", "in a thread")["threads"]
        self.assertEqual([own_frames(thread)[0][0] for thread in threads], ["fail", "main", "wait_forever"])
        self.assertIn("The program called abort().", self.text)

    def test_a_child_that_crashed_comes_before_its_parent(self):
        run(*RECORD, "--", "sh", "-c", f"'{PROGRAMS}/faults-O2' null; exit 0", cwd=self.folder)
        self.assertRegex(retread("crash", cwd=self.folder).stdout,
                         r"^faults-O2 \(process \d+\) was killed by SIGSEGV")

    def test_an_exit_is_no_crash(self):
        result = self.crash("exit")
        self.assertEqual((result["ending"], result["signal"], result["cause"]), ("exit", None, None))
        self.assertIn("exit", result["threads"][0]["stack"])


if __name__ == "__main__":
    harness.main()
