"""Many threads, mappings and frames: each view is exact, in little memory."""
import collections
import gzip
import re

import capped
import harness
import reports
import shapes


def totals(stats):
    return [stats[key] for key in ("instructions", "calls", "returns", "threads", "gaps")]


class Shapes(harness.TestCase):
    def view(self, run, *words, **options):
        return run(*words, *capped.JOBS, self.path, megabytes=self.megabytes, **options)

    def output(self, *words, **options):
        return self.view(capped.retread, *words, **options).stdout

    def check_profiles(self, recording, callee):
        def by_name(pairs):
            """Code without symbols counts as the callee's."""
            found = collections.Counter()
            for name, count in pairs:
                found[name if name in recording.own else callee] += int(count)
            return found

        for flat in [], ["--flat"]:
            rows = self.view(capped.parsed, "profile", "--format", "json", *flat)["functions"]
            self.assertEqual(by_name((row["name"], row["self"]) for row in rows), recording.own)
        folded = self.output("profile", "--format", "folded")
        self.assertEqual(by_name(line.split(";")[-1].rsplit(maxsplit=1) for line in folded.splitlines()),
                         recording.own)
        page = reports.data_of(self.output("report", "--max-calls", 20_000))
        rows = page["paths"]["instructions"]["rows"]
        names = (page["functions"]["name"][function] for function in rows["function"])
        self.assertEqual(by_name(zip(names, rows["self"])), recording.own)

    def check_calls(self, recording, callee):
        self.assertEqual(self.view(capped.count_lines, "calls", "--format", "json", "--function", callee),
                         recording.calls)
        self.assertEqual(self.view(capped.parsed, "calls", "--format", "json", "--slowest", callee)["calls"],
                         recording.calls)
        timeline = self.output("timeline", "--format", "json")
        self.assertEqual(timeline.count(f'"name":"{callee}"'), recording.calls)
        self.assertEqual(timeline.count('"ph":"B"'), timeline.count('"ph":"E"'))

    def check(self, recording, megabytes=128, callee="handle", has_symbols=True):
        self.path, self.megabytes = recording.save().path, megabytes
        wanted = [recording.instructions, recording.calls, recording.calls, recording.threads, recording.gaps]
        self.assertEqual(totals(self.view(capped.parsed, "stats", "--json")), wanted)
        self.assertEqual(self.view(capped.count_lines, "insns", "--format", "addr"), recording.instructions)
        self.check_profiles(recording, callee)
        if has_symbols:
            self.check_calls(recording, callee)
        taken = re.findall(r"^BRDA:8,\d+,[01],(\d+)$", self.output("coverage", "--format", "lcov"), re.M)
        self.assertEqual(sum(map(int, taken)), recording.requests)

        bundle = self.folder / "all.bundle"
        capped.retread("pack", "-o", bundle, self.path, megabytes=megabytes)
        for library in self.folder.glob("*.so"):
            library.unlink()
        self.path = bundle
        self.assertEqual(totals(self.view(capped.parsed, "stats", "--json")), wanted)

    def test_1000_threads_with_a_stream_each(self):
        self.check(shapes.threads(self.folder, 1000, calls=10))

    def test_1000_threads_that_share_the_cpus(self):
        self.check(shapes.switches(self.folder, 1000, turns=10))

    def test_20000_threads_one_after_another(self):
        recording = shapes.relay(self.folder, 20_000).save()
        self.path, self.megabytes = recording.path, 64
        self.assertEqual(self.view(capped.count_lines, "insns", "--format", "addr"), recording.instructions)

    def test_10000_files(self):
        self.check(shapes.files(self.folder, 10_000, passes=2), megabytes=512)

    def test_10000_files_of_which_half_are_absent(self):
        self.check(shapes.absent_files(self.folder, 10_000), megabytes=256)

    def test_more_small_files_than_a_process_may_have_mappings(self):
        recording, count = shapes.Recording(self.folder), 70_000
        code, function = recording.load(), self.folder / "function"
        function.write_bytes(shapes.handle_code())
        starts = [shapes.HEAP + number * 64 for number in range(count)]
        for number, start in enumerate(starts):
            # Paths that differ are files that differ, and these need no room on disk.
            spelling = "".join("/." + "/" * int(bit) for bit in f"{number:b}")
            recording.mmap(shapes.PID, start, 64, f"{self.folder}{spelling}/function", time=recording.tick())
        recording.deliver(recording.segment(code, *(start - shapes.HANDLE for start in starts)))
        self.path, self.megabytes = recording.save().path, 256
        self.assertEqual(totals(self.view(capped.parsed, "stats", "--json")),
                         [recording.instructions, count, count, 1, 0])

    def test_10000_mappings_that_come_and_go(self):
        self.check(shapes.plugins(self.folder, 10_000))

    def test_10000_forks_of_a_process_with_10000_mappings(self):
        self.check(shapes.forks(self.folder, 10_000))

    def test_10000_samples_with_trace(self):
        self.check(shapes.samples(self.folder, 10_000))

    def test_10000_compiled_functions(self):
        self.check(shapes.compiled(self.folder, 10_000))

    def test_10000_text_pokes(self):
        self.check(shapes.pokes(self.folder, 10_000), megabytes=192, has_symbols=False)

    def test_recursion_a_million_deep(self):
        depth = 1_000_000
        recording = shapes.recursion(self.folder, depth)
        self.check(recording, megabytes=1536, callee="descend")
        self.assertRegex(self.output("calls", "--last", 1), f"<{depth}> +descend")
        self.assertIn(f"summary: {recording.instructions}\n", self.output("profile", "--format", "callgrind"))
        for words in ("profile", "--format", "pprof"), ("timeline",):
            self.assertIn(b"descend", unzipped(self.output(*words, text=False)))

    def test_recursion_past_the_limit_is_refused_by_the_views_that_keep_a_stack(self):
        recording = shapes.recursion(self.folder, 5_000_000).save()
        self.path, self.megabytes = recording.path, 4096
        for words in ["calls"], ["profile"], ["timeline"], ["report"]:
            result = self.view(capped.retread, *words, "-o", self.folder / "out", status=1)
            self.assertIn("deeper than the limit of 4194304 frames", result.stderr)
            self.assertFalse((self.folder / "out").exists())
        self.megabytes = 64
        self.assertEqual(self.view(capped.parsed, "stats", "--json")["instructions"], recording.instructions)


def unzipped(content):
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


if __name__ == "__main__":
    harness.main()
