"""The packets command."""
import harness
import loops
from loops import BASE, run
from perfdata import pge, psb, tnt


def counts(*arguments):
    result = harness.retread("packets", "--count", *arguments)
    return {name: int(count) for name, count in map(str.split, result.stdout.splitlines())}, result.stderr


class Packets(loops.TestCase):
    def test_listing(self):
        data = self.process()
        data.trace(psb(0x1234) + pge(BASE) + tnt("ttn") + b"\x2d\x22\x11" + b"\x02\x92\x2a\0\0\0" + b"\x01",
                   tid=7)
        self.assertEqual(harness.retread("packets", data.write(self.path)).stdout.splitlines(), [
            "0/tid7  00000000  psb",
            "0/tid7  00000010  tsc        0x1234",
            "0/tid7  00000018  mode.exec  64-bit",
            "0/tid7  0000001a  psbend",
            "0/tid7  0000001c  tip.pge    0x401000",
            "0/tid7  00000025  tnt.8      ttn",
            "0/tid7  00000026  tip        0x401122",
            "0/tid7  00000029  ptw        0x2a bytes=4 fup",
            "0/tid7  0000002f  tip.pgd    suppressed",
        ])

    def test_each_damaged_place_is_named_once(self):
        parts = [b"junk", run(1), b"\x02\xff and more", run(1), b"\x99\xe0", run(1), b"\xcd\x01"]
        self.path.write_bytes(b"".join(parts))
        found, messages = counts(self.path)
        self.assertEqual(found,
                         dict.fromkeys(["tnt.8", "tip.pge", "tip.pgd", "mode.exec", "psb", "psbend"], 3))
        self.assertEqual(messages.count("\n"), 4)
        for index, cause in (0, "bytes before"), (2, "unknown opcode"), (4, "bad packet"), (6,
                                                                                            "the trace ends"):
            self.assertIn(f"offset {len(b''.join(parts[:index])):#x}: {cause}", messages)
        harness.retread("packets", "--strict", self.path, status=3)

    def test_long_stream_has_no_seams(self):
        block = b"\x02\x63\x04" + (b"\x0c" + bytes(range(1, 9))) * 20 + b"\x02\x33"
        unit = psb() + block * 3 + b"\x02\xff" + b"x" * 200
        self.path.write_bytes(unit * 6000)
        found, messages = counts(self.path)
        self.assertEqual(found, {"psb": 6000, "mode.exec": 6000, "psbend": 6000, "bbp": 18000, "bip": 360000,
                                 "bep": 18000})
        self.assertIn("5900 more damaged places", messages)

    def test_failure_keeps_the_output_file(self):
        output = self.folder / "list.txt"
        output.write_text("earlier")
        harness.retread("packets", "-o", output, self.code, status=1)
        self.assertEqual(output.read_text(), "earlier")


if __name__ == "__main__":
    harness.main()
