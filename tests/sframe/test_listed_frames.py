"""stacks on samples that list their frames: last branch records, and a trigger's."""
import re

import harness
from harness import retread, run
from perfdata import CONTEXT_KERNEL, CONTEXT_USER, KERNEL, PerfData

NESTED = "void leaf(void) {} void middle(void) { leaf(); } int main(void) { middle(); }"
THREADS = """
#include <pthread.h>
#include <unistd.h>
void alarm_bell(void) {}
static void *ring(void *unused) { alarm_bell(); return unused; }
int main(void) { pthread_t thread; pthread_create(&thread, 0, ring, 0); pthread_join(thread, 0); }
"""


class ListedFrames(harness.TestCase):
    def build(self, source):
        program = self.folder / "program"
        run("gcc", "-no-pie", "-pthread", "-x", "c", "-", "-o", program, input=source)
        return program

    def test_call_chains_from_last_branch_records(self):
        program = self.build(NESTED)
        listing = run("objdump", "-d", program).stdout
        calls = [
            tuple(int(word, 16) for word in re.search(rf"(\w+):.*call +(\w+) <{name}>", listing).groups())
            for name in ("leaf", "middle")
        ]
        in_leaf, in_kernel = calls[0][1] + 1, 0xffffffff81000000
        data = PerfData(pt=False, sampled=["callchain", "calls"])
        data.comm(7, "program", time=1, exec=True)
        data.mmap(7, 0x401000, 4096, program, offset=4096, time=2)
        data.sample(7, 7, 10, in_leaf, callchain=(CONTEXT_USER, in_leaf), calls=calls)
        data.sample(7, 7, 20, in_kernel, callchain=(CONTEXT_KERNEL, in_kernel, CONTEXT_USER), calls=calls,
                    misc=KERNEL)
        path = data.write(self.folder / "perf.data")

        callers = [f"{source:x}" for source, _ in calls]
        self.assertEqual(
            [line.split() for line in retread("stacks", "--format=addr", path).stdout.splitlines()],
            [[f"{in_leaf:x}", *callers], [f"{in_kernel:x}", f"{calls[0][1]:x}", *callers]])
        theirs = run("perf", "script", "-F", "ip,sym", "-i", path).stdout
        self.assertEqual(re.findall(r" (leaf|middle|main)\+", retread("stacks", path).stdout),
                         re.findall(r" (leaf|middle|main)$", theirs, re.M))
        self.assertIn("main;middle;leaf 1\n", retread("profile", "--format=folded", path).stdout)

    def test_the_thread_that_hit_the_trigger_is_marked(self):
        retread("record", "--trigger", ":alarm_bell", "--", self.build(THREADS), cwd=self.folder)
        samples = retread("stacks", cwd=self.folder).stdout.split("\n\n")[:-1]
        self.assertCountEqual([("[hit the trigger]\n" in sample, " alarm_bell+" in sample)
                               for sample in samples], [(True, True), (False, False)])


if __name__ == "__main__":
    harness.main()
