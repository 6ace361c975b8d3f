"""`retread crash` on recordings as the hardware makes them, with neither signals nor registers."""
import json

import harness
from perfdata import PerfData, fup, pgd, pge, psb, tip

PID = 7
SOURCE = """
    .globl _start
    .macro function name
    .type \\name, @function
    .size \\name, 16
    .balign 16
\\name:
    .endm
    function _start
    call outer
    function outer
    call inner
    function inner
    nop
fault:
    mov (%rax), %rax
    ret
    function second
    call _exit
    function _exit
    syscall
"""


class WithoutSignals(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.program = self.folder / "program"
        harness.run("gcc", "-nostdlib", "-static", "-o", self.program, self.write("program.s", SOURCE))
        self.at = {name: int(address, 16) for address, _, name in
                   map(str.split, harness.run("nm", self.program).stdout.splitlines())}

    def crash(self, *traces):
        data = PerfData()
        data.comm(PID, "program", exec=True)
        data.mmap(PID, self.at["_start"], 4096, self.program, offset=0x1000)
        for index, trace in enumerate(traces):
            data.comm(PID, "program", tid=PID + index)
            data.trace(psb(tsc=1000 * (index + 1)) + trace, tid=PID + index)
        path = data.write(self.folder / "perf.data")
        self.text = harness.retread("crash", path).stdout
        return json.loads(harness.retread("crash", "--format=json", path).stdout)

    def stopped_at(self, name):
        return pge(self.at["_start"]) + fup(self.at[name]) + pgd()

    def test_a_thread_that_stops_between_branches_shows_the_instruction(self):
        result = self.crash(self.stopped_at("fault"))
        self.assertEqual((result["ending"], result["signal"], result["registers"]), ("interrupted", None, {}))
        self.assertEqual(result["instruction"]["text"], "mov rax, qword ptr [rax]")
        self.assertEqual(result["threads"][0]["stack"], ["_start", "outer", "inner"])
        self.assertIn("holds no signals", self.text)

    def test_a_function_that_never_ran_an_instruction_has_its_frame_and_its_call(self):
        result = self.crash(self.stopped_at("inner"))
        self.assertEqual(result["threads"][0]["stack"], ["_start", "outer", "inner"])
        self.assertEqual([call["name"] for call in result["calls"]][-2:], ["outer", "inner"])

    def test_a_thread_that_stops_right_after_a_return_is_in_the_caller(self):
        back = self.at["outer"] + 5
        result = self.crash(pge(self.at["_start"]) + tip(back) + fup(back) + pgd())
        self.assertEqual(result["threads"][0]["stack"], ["_start", "outer"])

    def test_a_return_to_no_code_is_a_smashed_stack_whichever_thread_stopped_first(self):
        result = self.crash(self.stopped_at("fault"),
                            pge(self.at["_start"]) + tip(0x414141414141) + fup(0x414141414141) + pgd())
        self.assertEqual((result["cause"], result["instruction"]["ip"]), ("smashed stack", "0x414141414141"))
        self.assertEqual([(thread["tid"], thread["stack"][-2:]) for thread in result["threads"]],
                         [(PID + 1, ["outer", "inner"]), (PID, ["outer", "inner"])])

    def test_a_thread_that_another_ones_exit_has_stopped_did_not_crash(self):
        result = self.crash(self.stopped_at("fault"), pge(self.at["second"]) + pgd())
        self.assertEqual((result["ending"], result["threads"][0]["stack"][-1]), ("exit", "_exit"))
        self.assertIn("did not crash", self.text)


if __name__ == "__main__":
    harness.main()
