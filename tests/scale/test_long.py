"""Recordings over 4 GB, from a file and through a pipe, in the memory that a small one takes."""
import json
import os
import re
import threading

import capped
import harness
import shapes
from perfdata import pad, pgd, pge, words

MEGABYTES = 4100
NOWHERE, UNKNOWN_OPCODE = 0x1000, b"\x02\xff"


class Long(harness.TestCase):
    def test_counts_of_a_dense_trace_through_a_pipe(self):
        recording = shapes.long(self.folder, MEGABYTES)
        reading, writing = os.pipe()

        def pour():
            with open(writing, "wb") as pipe:
                recording.pour(pipe, pipe=True)

        writer = threading.Thread(target=pour)
        writer.start()
        with open(reading, "rb") as pipe:
            stats = capped.parsed("stats", "--json", "--strict", *capped.JOBS, "-", stdin=pipe)
        writer.join()
        self.assertGreater(min(stats["trace_bytes"], stats["instructions"]), 1 << 32)
        self.assertEqual([stats[key] for key in ("trace_bytes", "instructions", "calls", "returns")],
                         [recording.offsets[0], recording.instructions, recording.calls, recording.calls])

    def test_records_in_order_after_4_gb_of_damage_in_one_piece(self):
        recording = shapes.Recording(self.folder)
        code, hole = recording.load(), MEGABYTES << 20
        before = recording.segment(code, code) + UNKNOWN_OPCODE
        after = pad(recording.segment(code, code, code) + pge(NOWHERE) + pgd())
        recording.trace(b"", tid=shapes.PID)
        piece = recording.records.pop()
        with recording.path.open("wb") as file:
            file.write(recording.bytes(pipe=True))
            file.write(piece[:8] + words(len(before) + hole + len(after)) + piece[16:] + before)
            file.seek(hole, os.SEEK_CUR)
            file.write(after)

        result = capped.retread("profile", "--format", "json", *capped.JOBS, recording.path)
        self.assertEqual({row["name"]: row["self"] for row in json.loads(result.stdout)["functions"]},
                         recording.own)
        damage, no_mapping = (int(offset, 16) for offset in re.findall(r"offset (0x\w+)", result.stderr))
        self.assertEqual(damage, len(before) - len(UNKNOWN_OPCODE))
        self.assertIn(no_mapping - len(before) - hole, range(len(after)))


if __name__ == "__main__":
    harness.main()
