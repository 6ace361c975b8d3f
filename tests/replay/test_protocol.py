"""The stub's packets, on traces whose every instruction is known."""
import re
import struct

import harness
import replaying
from harness import retread
from perfdata import PerfData, fup, pgd, pge, psb, tnt
from visits import PID

CODE = 0x1000
LOOP = b"\x90\x75\xfd\x90\xc3"  # nop; jne to the nop; nop; ret
OTHER = PID + 1


def packet(text):
    data = text.encode("latin-1")
    return b"$%s#%02x" % (data, sum(data) % 256)


# A packet that never ends. Without it, the stub may find during a move that the client has gone, and give up.
UNFINISHED = b"$"


def rounds(count):
    return b"".join(tnt("t" * min(6, count - done)) for done in range(0, count, 6))


class Protocol(harness.TestCase):
    def recording(self, *traces, timed=True):
        data = PerfData(timed=timed)
        data.comm(PID, "loop", time=1, exec=True)
        data.mmap(PID, CODE, 4096, self.write("loop.bin", LOOP.ljust(4096)), time=2)
        data.fork(PID, PID, tid=OTHER, time=3)
        for tid, trace in enumerate(traces, PID):
            data.trace(trace, tid=tid)
        return data.write(self.folder / "perf.data")

    def one_loop(self):
        return self.recording(psb(10) + pge(CODE) + tnt("tn") + pgd())

    def exchange(self, data, raw):
        return retread("replay", "--gdb", replaying.PROGRAMS / "client.py", data, input=raw,
                       text=False).stdout

    def ask(self, data, *packets):
        raw = b"".join(map(packet, packets)) + UNFINISHED
        replies = re.findall(rb"\$([^#]*)#(..)", self.exchange(data, raw), re.S)
        for text, checksum in replies:
            self.assertEqual(sum(text) % 256, int(checksum, 16))
        return [text.decode("latin-1") for text, _ in replies]

    def addresses(self, replies):
        return [struct.unpack("<Q", bytes.fromhex(reply[256:272]))[0]
                for reply in replies if reply[:2] == "xx"]

    def test_a_malformed_packet_gets_an_error_and_the_session_goes_on(self):
        malformed = ["m", "m1000", "m1000,", "m,1", "mzz,1", "m1000,1,", "m11111111111111111,1", "m1000,0",
                     "Z", "Z0",
                     "Z0,zz,1", "z0,1000", "Z9,1000,1", "H", "Hx1", "Hg", "Hg99", "T", "T99", "g0", "?1", "b",
                     "bx",
                     "bcc", "c1000", "C", "vCont", "vCont;", "vCont;x", "vCont;s:99", "vCont;s:7;", "qXfer:",
                     "qXfer:auxv:read::", "qXfer:auxv:read::ffff,1", "qXfer:features:read:other:0,10",
                     "Qretread.finish:", "Qretread.finish:7,1,2,3", "g\0", "m1000," + "0" * 100000 + "1"]
        self.assertEqual(self.ask(self.one_loop(), *malformed, "m1000,2"),
                         ["E01"] * len(malformed) + ["9075"])

    def test_changes_and_watchpoints_are_refused(self):
        self.assertEqual(self.ask(self.one_loop(), "M1000,1:00", "X1000,1:a", "G00", "P0=00", "Z2,1000,4"),
                         ["E01"] * 5)

    def test_an_unknown_packet_gets_an_empty_reply(self):
        self.assertEqual(self.ask(self.one_loop(), "", "vMustReplyEmpty", "qCRC:1,1", "\xff"), [""] * 4)

    def test_framing(self):
        data, one = self.one_loop(), packet("1")
        self.assertEqual(self.exchange(data,
                                       b"noise+$qAttached#00$q#zz$cut" + packet("qAttached") + b"-$cut#"),
                         b"--+" + one + one)
        self.assertEqual(self.exchange(data,
                                       packet("QStartNoAckMode") + b"+$qAttached#00" + packet("qAttached")),
                         b"+" + packet("OK") + packet("E01") + one)

    def test_gdb_itself_shows_the_error(self):
        output, = replaying.replay(self.one_loop(), "maintenance packet mzz")
        self.assertIn('received: "E01"', output)

    def test_each_instruction_forward_and_backward(self):
        replies = self.ask(self.one_loop(), "bc", *["g", "s"] * 7, *["bs", "g"] * 7)
        ran = [CODE + offset for offset in (0, 1, 0, 1, 3, 4)]
        self.assertEqual(self.addresses(replies), [*ran, ran[-1], *ran[::-1], ran[0]])
        self.assertEqual([index for index, reply in enumerate(replies) if "replaylog" in reply], [0, 14, 27])

    def test_a_long_trace_with_and_without_time(self):
        for timed in True, False:
            parts = [psb(100 * part if timed else None, at=CODE) + rounds(6000) for part in range(1, 200)]
            parts[100] += tnt("n") + fup(CODE + 4) + pgd() + pge(CODE)
            data = self.recording(b"".join(parts) + tnt("n") + pgd(), timed=timed)
            replies = self.ask(data, "Z0,1003,1", "bc", "bc", "g", "bs", "g", "bc", "c", "s", "g", "c", "s",
                               "c")
            self.assertEqual([re.sub("T05|:?;?thread.*", "", reply) for reply in replies if reply[0] == "T"],
                             ["swbreak", "swbreak", "", "replaylog:begin", "swbreak", "", "swbreak", "",
                              "replaylog:end"])
            self.assertEqual(self.addresses(replies), [CODE + 3, CODE + 1, CODE])

    def test_no_hit_is_lost_while_another_thread_steps_over_a_breakpoint(self):
        def turn(time, address):
            return psb(time) + pge(address) + fup(address + 1) + pgd()

        data = self.recording(turn(10, CODE) + turn(30, CODE + 3), turn(20, CODE))
        replies = self.ask(data, "Z0,1003,1", "Z0,1000,1", "bc", "z0,1003,1", "Hc7", "bs", "Z0,1003,1", "Hc0",
                           "bc")
        self.assertEqual([reply for reply in replies if reply != "OK"],
                         ["T05swbreak:;thread:7;", "T05thread:7;", "T05swbreak:;thread:8;"])

    def test_a_gap_stops_a_step_and_is_mentioned_by_continue(self):
        overflow = b"\x02\xf3"
        data = self.recording(psb(10) + pge(CODE) + tnt("tt") + overflow + fup(CODE) + tnt("n") + pgd())
        message, stop, again, alone = self.ask(data, "bc", "vCont;c:7")
        self.assertIn(b"gap in the trace (overflow)", bytes.fromhex(message[1:]))
        self.assertEqual((stop, again, alone), ("T05replaylog:begin;thread:7;", message, "T00thread:7;"))

    def test_an_interrupt_leaves_the_position_alone(self):
        data = self.recording(b"".join(psb(100 * part, at=CODE) + rounds(6000) for part in range(1, 400)))
        replies = self.exchange(data, packet("Z0,1003,1") + packet("bc") + b"\3" + packet("s") + UNFINISHED)
        self.assertRegex(replies, rb"\$T02thread:7;.*replaylog:end")

    def test_a_recording_without_instructions(self):
        self.assertIn("nothing to replay", retread("replay", self.recording(psb(10)), status=1).stderr)


if __name__ == "__main__":
    harness.main()
