"""Situations in the packet stream that trip decoders."""
import json

import harness
import scenes
from perfdata import fup, pgd, psb, tip, tnt
from scenes import BASE, START, STOP


class Overflow(scenes.TestCase):
    CODE = "start: call f | back: nop | end: hlt | f: jz lost | lost: nop | again: nop | leave_f: ret"

    def test_resumes_at_the_next_address_and_invents_nothing(self):
        for packets in ("o: ovf() fup(3:%again)", "o: ovf() tip.pge(3:%again)",
                        "psb() mode.exec(64bit) o: ovf() fup(3:%again)"):
            with self.subTest(packets):
                self.compile(self.CODE, f"{START} tnt(n) {packets} tip(3:%back) {STOP}")
                self.assert_gap_offsets(self.expect("start f [overflow] again leave_f back"), self.at["o"])

    def test_empties_the_return_stack(self):
        self.compile(self.CODE, f"{START} tnt(n) ovf() fup(3:%again) tnt(t) {STOP}")
        self.expect("start f [overflow] again leave_f [unknown-caller]")


class Returns(scenes.TestCase):
    def test_return_across_a_psb(self):
        code = "start: call f | back: nop | end: hlt | f: nop | leave_f: ret"
        second = "cut: psb() mode.exec(64bit) fup(3:%leave_f) psbend()"
        for packet in "tnt(t)", "tip(3:%back)":
            self.compile(code, f"{START} {second} {packet} {STOP}")
            self.expect("start f leave_f back")
        self.stream.write_bytes(self.stream.read_bytes()[self.at["cut"]:])
        self.expect("leave_f back")

    def test_seventy_nested_calls(self):
        code = "".join(f"c{n}: call c{n + 1} | after{n}: ret |" for n in range(1, 70))
        tips = " ".join(f"tip(3:%after{n})" for n in range(5, 0, -1))
        self.compile(f"start: call c1 | end: hlt | {code} c70: ret",
                     f"{START} {'tnt(tttt) ' * 16} {tips} tip(3:%end) {STOP}")
        self.expect(" ".join(["start", *(f"c{n}" for n in range(1, 71)),
                              *(f"after{n}" for n in range(69, 0, -1))]))

    def test_call_to_the_next_instruction_pushes_nothing(self):
        self.compile("start: call f | back: nop | end: hlt | f: call next | next: pop rax | leave_f: ret",
                     f"{START} tnt(t) {STOP}")
        self.expect("start f next leave_f back")

    def test_every_segment_returns_to_a_call_in_the_one_before(self):
        """Each share of the work then needs all that came before it, yet must not decode it all again."""
        self.compile("start: call f | back: jmp start | f: ret", START)
        rounds, f = 50_000, self.at["f"]
        self.stream.write_bytes(psb(at=BASE) + (psb(at=f) + tnt("t")) * rounds)
        for jobs in 1, 3:
            stats = json.loads(harness.retread("stats", "--json", *self.raw("--jobs", jobs)).stdout)
            self.assertEqual((stats["instructions"], stats["returns"], stats["gaps"]),
                             (3 * rounds - 1, rounds, 0))


class Branches(scenes.TestCase):
    def test_deferred_target(self):
        self.compile("start: jz end | a: call rax | back: nop | end: hlt | f: jz end | b: jz end | c: ret",
                     f"{START} tnt(nnnt) tip(3:%f) {STOP}")
        self.expect("start a f b c back")

    def test_deferred_targets_far_into_the_trace_invent_nothing_after_a_gap(self):
        """Going on at the deferred TIP, without the TNT bits before it, would take the branch to `wrong`."""
        self.compile(
            "spin: jnz spin | hlt | start: jz end | a: call rax | end: hlt | f: jz wrong | b: jz end |"
            "c: jmp rax | wrong: jmp rax", START)
        at = self.at
        filler = psb(at=at["spin"]) + tnt("t" * 6) * 16000
        deferring = psb(at=at["start"]) + tnt("nnn") + tip(at["f"]) + tip(at["end"])
        after_gap = psb(at=0x999000) + tnt("n") + tip(at["f"]) + tnt("t") + tip(at["end"]) + psb(at=at["end"])
        for before, after in (20, 0), (430, 400):
            self.stream.write_bytes(filler * before + psb(at=at["spin"]) + tnt("n") + fup(at["spin"] + 2) +
                                    pgd() + (deferring + fup(at["end"]) + pgd()) * 20 + after_gap +
                                    fup(at["end"]) + pgd() + filler * after)
            for jobs in 1, 3:
                stats = json.loads(harness.retread("stats", "--json", *self.raw("--jobs", jobs)).stdout)
                self.assertEqual((stats["instructions"], stats["gaps"]),
                                 ((before + after) * 96000 + 1 + 20 * 5, 1))

    def test_jump_to_itself_claims_no_count(self):
        for packets, story in (STOP, "start"), ("", ""):
            self.compile("start: nop | end: jmp end", f"{START} {packets}")
            self.expect(story)
        self.compile("start: nop | end: jmp end", f"{START} tnt(t)")
        story = " ".join(map(self.word, self.rows(*self.raw())))
        self.assertRegex(story, r"^start (end ){1,2}\[endless-loop\]$")

    def test_interrupt_leaves_before_its_instruction(self):
        self.compile("start: nop | a: nop | end: hlt | handler: iretq",
                     f"{START} fup(3:%a) tip(3:%handler) tip(3:%a) {STOP}")
        self.expect("start handler a")

    def test_aborted_transaction(self):
        self.compile("start: nop | a: call f | hlt | f: nop | b: ret | fallback: nop | end: hlt",
                     f"{START} mode.tsx(begin) fup(3:%a) mode.tsx(abort) fup(3:%b) tip(3:%fallback) {STOP}")
        rows = self.expect("start [begin] ?a ?f [abort] fallback")
        self.assertEqual(rows[4]["at"], hex(self.at["b"]))

    def test_ptwrite_follows_its_instruction(self):
        ptwrite = "db 0xf3, 0x0f, 0xae, 0xe0"
        self.compile(f"start: {ptwrite} | a: nop | b: {ptwrite} | end: hlt",
                     f"{START} ptw(0:0x11) ptw(1:0x2200000000, ip) fup(3:%b) {STOP}")
        self.expect("start [0x11] a b [0x2200000000]")

    def test_direct_call_out_of_an_address_filter(self):
        self.compile("start: nop | a: call start + 0x100000 | back: nop | end: hlt",
                     f"{START} tip.pgd(0:0) tip.pge(3:%back) {STOP}")
        for arguments in (self.raw("--filter", f"{BASE}-{BASE + 0xfff}"),
                          self.recorded(filters=f"filter 0x0/0x1000@{self.code}")):
            self.expect("start a back", *arguments)
            self.assertEqual(self.notes, "")


class Modes(scenes.TestCase):
    def test_the_same_bytes_in_each_mode(self):
        code = "start: db 0x48, 0xb8, 0, 0, 0x90, 0x90 | times 4 nop | end: hlt"
        for bits, offsets in (16, [0, 1, 4, 5, 6, 7, 8, 9]), (32, [0, 1, 6, 7, 8, 9]), (64, [0]):
            self.compile(code, f"psb() mode.exec({bits}bit) fup(3:%start) psbend() {STOP}", base=0x1000)
            self.assertEqual([int(row["address"], 16) - 0x1000 for row in self.rows(*self.raw())], offsets)

    def test_far_jumps_from_16_to_32_to_64_bits(self):
        self.compile("""start: call f | a: jmp 8:0 | f: ret | bits 32 | b: call g | c: jmp 8:0 | g: inc eax
                        h: ret | bits 64 | d: inc rax | end: hlt""",
                     f"""psb() mode.exec(16bit) fup(3:%start) psbend() tnt(t) mode.exec(32bit) tip(3:%b)
                         tnt(t) mode.exec(64bit) tip(3:%d) {STOP}""", bits=16, base=0x7c00)
        rows = self.expect("start f a b g h c d")
        self.assertEqual([rows[4]["text"], rows[7]["text"]], ["inc eax", "inc rax"])


class Damage(scenes.TestCase):
    def test_each_damaged_part_is_one_gap(self):
        self.compile("start: jz a | a: jz b | b: jz c | c: jz end | end: hlt",
                     f"""raw-32(0x12345679) {START} tnt(t) bad: raw-16(0xff02) tnt(tt)
                         psb() mode.exec(64bit) fup(3:%b) psbend() tnt(nn) half: raw-16(0x12cd)""")
        rows = self.expect("[damage] start [damage] b c [damage]")
        self.assert_gap_offsets(rows, 0, self.at["bad"], self.at["half"])

    def test_trace_that_contradicts_the_code(self):
        self.compile("start: jz end | a: nop | end: hlt", f"{START} tip(3:%a) {STOP}")
        self.expect("start [mismatch] a")


if __name__ == "__main__":
    harness.main()
