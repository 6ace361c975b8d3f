"""The stored form, against a writer made from docs/shards.md and against files of every version."""
import json
import random
import struct
import zlib
from pathlib import Path

import harness
import sharding
from harness import retread

STORED = Path(__file__).parent / "version-1"
STATS, PROFILE, COVERAGE = range(3)


def body_of(values):
    """Bytes stay as they are, and None is the absent text."""
    body, texts = bytearray(), {}
    for value in values:
        is_new = isinstance(value, str) and value not in texts
        if isinstance(value, bytes):
            body += value
            continue
        number = texts.setdefault(value, len(texts) + 1) if isinstance(value, str) else value or 0
        while number > 127:
            body.append(number & 127 | 128)
            number >>= 7
        body += bytes([number]) + (value.encode() + b"\0" if is_new else b"")
    return bytes(body)


def framed(body, version=1, size=None):
    return struct.pack("<16sIIQ", b"retread-shard", version, zlib.crc32(body), size or len(body)) + body


def head(kind, shard=0, count=1, rules=1, notes=(), gaps=(0, )):
    return [kind, shard, count, rules, 0xd16e57, 0, "perf.data", 0, 0, len(notes), *notes, 0, 0, *gaps, 0]


def row(name, path="/bin/demo"):
    return [name, path, "ab12", "", 0, 0, 0, 0, 0]


def profile(rows=(row("main"), row("work")), paths=((0, 0, 5, 1), (0, 1, 7, 2)), **options):
    return [*head(PROFILE, **options), 2, 0, 0, 0, 0, len(rows), *sum(rows, []), len(paths), *sum(paths, ())]


def coverage(module=1, owner=0, taken=2):
    segments, blocks = [1, 0x401000, 0x1000, 0x1000, 1], [2, 0x1000, 4, 3, 4, 2, 1]
    branches, targets = [1, 0x1002, 4, 2, 7, 3, taken], [1, 0x1004, 6, module, 0x1000, 1]
    outline = ["/bin/demo", 1, 0x1000, "/src/demo.c", 9, 6, "main", owner, 1, 0x1000, "/src/demo.c", 10, 0]
    return [
        *head(COVERAGE), 0, 0, 1, "/bin/demo", "ab12", 0, *segments, *blocks, *branches, *targets, *outline
    ]


class Format(sharding.TestCase):

    def merge(self, data, *options, status=0):
        path = self.folder / "given.shard"
        path.write_bytes(data if isinstance(data, bytes) else framed(body_of(data)))
        result = retread("merge", *options, path, status=status, timeout=60)
        if status == 1:
            self.assertRegex(result.stderr, f"^retread: {path}: offset 0x[0-9a-f]+: .*; ")
        return result

    def test_what_the_manual_describes(self):
        gaps = 1, 3, "/lib/gone.so", "", 4, 0, 0x40, 0x1234, "some place"
        result = self.merge([*head(STATS, notes=("json", ""), gaps=gaps), 300, 20, 4, 3, 99, 1, 2, 7, 8])
        self.assertEqual(
            json.loads(result.stdout),
            dict(instructions=300, conditionals=20, calls=4, returns=3, trace_bytes=99, threads=2, gaps=3,
                 gap_causes=[dict(cause="no-code", count=3, file="/lib/gone.so")], time="recorded"))
        self.assertEqual(result.stderr, "retread: 3 gaps, the first at some place\n")
        self.assertEqual(self.merge(profile(), "--format=folded").stdout, "main 5\nmain;work 7\n")
        self.assertEqual(
            self.merge(coverage(), "--format=edges").stdout.replace("demo+0x", "").split(), [
                "401002", "401004", "1", "not-taken", "401002", "401000", "2", "taken", "401004", "401000",
                "1", "indirect-jump"
            ])
        self.assertIn("DA:10,3\n", self.merge(coverage(), "--format=lcov").stdout)

    def test_versions_merge_with_each_other(self):
        """Version 1 has one row for functions that share a name, so the sum has one too."""
        def qualified(qualifier):
            return [*row("work")[:6], qualifier, "", 0, 0, 0]

        old, new = self.folder / "old.shard", self.folder / "new.shard"
        old.write_bytes(framed(body_of(profile(count=2))))
        rows, paths = (qualified("@a.c"), qualified("@b.c")), ((0, 0, 1, 1), (1, 1, 2, 1))
        self.assertEqual(
            self.merge(framed(body_of([*profile(rows, paths), 0]), version=2), "--format=folded").stdout,
            "work@b.c 2\nwork@a.c 1\n")
        new.write_bytes(framed(body_of([*profile(rows, paths, shard=1, count=2), 0]), version=2))
        for order in (old, new), (new, old):
            self.assertEqual(
                retread("merge", "--format=folded", *order).stdout, "work 3\nmain 5\nmain;work 7\n")

    def test_stored_shards_give_what_they_gave(self):
        results = sorted(STORED.glob("*.expected"))
        self.assertGreater(len(results), 4)
        for expected in results:
            command, form, _ = expected.name.split(".")
            self.assertEqual(
                retread("merge", "--format", form, *STORED.glob(f"{command}.*.shard")).stdout,
                expected.read_text())

    def test_a_damaged_frame(self):
        body = body_of(profile())
        for data, cause in (
            (b"", "is empty"),
            (framed(body)[:9], "cut short"),
            (framed(body)[:-1], "cut short"),
            (framed(body, size=4 << 30), "cut short"),
            (framed(body, size=1 << 62), "past the limit"),
            (framed(body, version=3), "has version 3"),
            (framed(body)[:-1] + b"\x03", "checksum"),
            (framed(body) * 2, "more follows"),
            (b"\xef\xbb\xbf" + framed(body), "not a shard"),
        ):
            self.assertIn(cause, self.merge(data, status=1).stderr)

    def test_a_body_that_makes_no_sense(self):
        for values, cause in (
            (profile(shard=1), "not below the number of shards"),
            (profile()[:-1], "ends early"),
            (profile() + [0], "more follows"),
            (profile()[:-1] + [b"\xff" * 9 + b"\x02"], "too long"),
            (head(PROFILE) + [2, 0, 0, 0, 0, 1 << 40], "longer than the file"),
            (head(STATS)[:6] + [b"\x01perf"], "has no end"),
            (head(STATS)[:6] + [None], "is missing"),
            (head(99), "out of range"),
            (head(STATS, gaps=(1, 1, None, None, 99, 0, 0, 0, "")), "unknown cause"),
            (profile(rows=[row("main")] * 2), "row is there twice"),
            (profile(paths=[(0, 2, 1, 1)]), "names no row"),
            (profile(paths=[(1, 0, 1, 1)]), "out of range"),
            (profile(paths=[(0, 0, 1, 1), (1, 0, 1, 1)]), "path is there twice"),
            (profile(notes=["x" * 1_000_000] * 1000), "repeated past the limit"),
            (coverage(module=2), "out of range"),
            (coverage(taken=4), "out of range"),
            (coverage(owner=1), "belongs to no function"),
        ):
            self.assertIn(cause, self.merge(values, status=1).stderr)

    def test_other_rules_of_division(self):
        other = self.folder / "other.shard"
        other.write_bytes(framed(body_of(profile(shard=1, count=2, rules=2))))
        self.assertIn("divide a recording differently",
                      self.merge(profile(count=2), other, status=None).stderr)

    def test_notes_choose_only_the_view(self):
        target = self.folder / "planted"
        result = self.merge(profile(notes=("output", str(target), "check", "", "format", "folded", "odd")))
        self.assertEqual((result.stdout, target.exists()), ("main 5\nmain;work 7\n", False))
        self.assertIn("--format 'svg\\x1b'",
                      self.merge(profile(notes=("format", "svg\x1b")), status=None).stderr)
        self.merge(profile(notes=("format", "svg")), "--format=json")

    def test_a_path_a_million_deep(self):
        deep = [*profile(paths=())[:-1], 1_000_000, body_of([0, 1, 1, 1]) * 1_000_000]
        work = json.loads(self.merge(deep, "--json").stdout)["functions"][0]
        self.assertEqual((work["self"], work["total"], work["calls"]), (1_000_000, ) * 3)

    def test_any_damage_behind_a_good_checksum_is_survived(self):
        generator, refused = random.Random(1), 0
        for values, form in (profile(), "callgrind"), (coverage(), "text"):
            for _ in range(60):
                body = bytearray(body_of(values))
                body[generator.randrange(len(body))] = generator.choice((0, 1, 2, 127, 255))
                status = self.merge(framed(bytes(body)), "--format", form, status=None).returncode
                self.assertIn(status, (0, 1, 2))
                refused += status == 1
        self.assertGreater(refused, 20)


if __name__ == "__main__":
    harness.main()
