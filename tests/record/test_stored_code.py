"""Code that no file holds, or that a reader could not find, is in the recording."""
import collections
import os
import shutil
import unittest

import harness
from recorded import RecordingCase, observed, scenes

LIBRARY = "volatile int x; static void {0}(void) {{ x++; }} void entry(void) {{ {0}(); }}"
MAY_UNSHARE = not harness.run("unshare", "--mount", "--pid", "--fork", "true", status=None).returncode


class StoredCode(RecordingCase):
    def library(self, function, *flags):
        source = self.write(f"{function}.c", LIBRARY.format(function))
        harness.run("gcc", "-shared", "-fPIC", source, "-o", source.with_suffix(".so"), *flags)
        return source.with_suffix(".so")

    def counts(self, *names):
        return dict(collections.Counter(call["name"] for call in self.calls(*names)))

    def test_code_that_changes_in_a_parent_and_its_child(self):
        for options in (), ("--timing", "coarse"), ("--snapshot", "1M"):
            self.record(observed(), "generated", options=options, cwd=self.folder)
            self.assertEqual(self.counts("mark", "other"), {"mark": 11, "other": 12})
            self.assertGreaterEqual(self.counts("py::generated")["py::generated"], 21)

    def test_code_that_is_written_through_a_second_mapping(self):
        self.record(observed(), "two-views")
        self.assertEqual(self.counts("mark", "other"), {"mark": 3, "other": 3})

    def test_a_patched_library_and_then_a_fresh_one(self):
        self.record(observed(), "patched", self.library("inner"))
        self.assertEqual(self.counts("entry", "inner"), {"entry": 3, "inner": 2})

    def test_text_in_anonymous_memory_keeps_its_names(self):
        self.record(observed(), "moved", self.library("inner"))
        self.assertEqual(self.counts("entry", "inner"), {"entry": 1, "inner": 1})
        self.assert_perf_agrees()

    def test_a_library_in_a_memfd(self):
        for flag in "-Wl,--build-id", "-Wl,--build-id=none":
            library = self.library("inner", flag)
            self.record(observed(), "memfd", library)
            library.unlink()
            self.assertEqual(self.counts("inner"), {"inner": 1})

    def test_a_program_that_was_deleted(self):
        copy = shutil.copy(scenes(), self.folder)
        self.record("sh", "-c", 'exec 3<"$0"; rm "$0"; /proc/self/fd/3 marks', copy, status=5)
        self.assertEqual(self.counts("mark"), {"mark": 10})

    def test_the_vdso_is_not_taken_from_this_machine(self):
        self.record(observed(), "clocks")
        self.assertRegex(" ".join(call["name"] for call in self.calls() if "vdso" in call["module"]),
                         "clock_gettime")
        self.assertIn(b"RTRD-FIL", self.data.read_bytes())
        self.assertEqual(self.perf("--itrace=e"), "")

    @unittest.skipUnless(MAY_UNSHARE, "needs the right to make namespaces")
    def test_another_file_at_the_same_path_in_a_mount_namespace(self):
        for flag in "-Wl,--build-id", "-Wl,--build-id=none":
            outside, inside = self.library("outside", flag), self.library("inside", flag)
            self.record("unshare", "--mount", "sh", "-c", 'mount --bind "$1" "$2" && "$0" libraries "$2"',
                        scenes(), inside, outside)
            inside.unlink()
            self.assertEqual(self.counts("inside", "outside"), {"inside": 1})

    @unittest.skipUnless(MAY_UNSHARE, "needs the right to make namespaces")
    def test_threads_in_a_pid_namespace_have_our_ids(self):
        self.record("unshare", "--pid", "--fork", "sh", "-c", '"$0" deep; "$0" deep', scenes())
        threads = {(call["pid"], call["tid"]) for call in self.calls("mark")}
        self.assertEqual(len(threads), 2)
        for pid, tid in threads:
            self.assertTrue(pid != tid and min(pid, tid) > 5 and pid != os.getpid(), threads)

    @unittest.skipUnless(MAY_UNSHARE, "needs the right to make namespaces")
    def test_the_proc_of_another_namespace_is_refused(self):
        record = harness.RETREAD, "record", "--backend", "emu", "-o", self.data, "true"
        self.assertIn("--mount-proc", harness.run("unshare", "--pid", "--fork", *record, status=1).stderr)
        harness.run("unshare", "--pid", "--fork", "--mount-proc", *record)


if __name__ == "__main__":
    harness.main()
