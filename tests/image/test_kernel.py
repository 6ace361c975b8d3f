"""Kernel code from kcore, vmlinux, modules, kallsyms, and symbol and text-poke records."""

import harness
import traced
from describing import build_id
from harness import run
from kernel import (BPF, KERNEL_SOURCE, LINKED, MODULE, NOP5, SCHEDULE, SKIP_ONE, TEXT, core, kallsyms,
                    kernel_text)
from perfdata import PerfData
from visits import PID, RET, nops, visit

WHOLE = ["schedule+0", "schedule+1", "schedule+6", "schedule+7"]
PATCHED = ["schedule+0", "schedule+1", "schedule+7"]


class Kernel(traced.TestCase):
    def setUp(self):
        super().setUp()
        self.data = PerfData(kernel=True)
        self.data.mmap(-1, TEXT, 4096, "[kernel.kallsyms]_text", offset=TEXT)
        self.data.comm(PID, "demo", time=1)

    def record(self, *visits, segments=None, symbols=kallsyms()):
        self.data.trace(b"".join(visit(*each) for each in visits), tid=PID, reference=1)
        path = self.write("recording/data", self.data.bytes())
        if segments is None:
            return path
        self.write("recording/kcore_dir/kcore", core(segments))
        self.write("recording/kcore_dir/kallsyms", symbols)
        self.write("recording/kcore_dir/modules", f"disk 4096 0 - Live 0x{MODULE:x}\n")
        return path.parent

    def vmlinux(self, name="vmlinux", identifier="ab" * 20):
        return self.build("-g", "-nostdlib", "-static", f"-Wl,-Ttext={LINKED:#x},-e,schedule,"
                          f"-Ttext-segment={LINKED - 4096:#x},--build-id=0x{identifier}", name=name,
                          source=self.write("kernel.s", KERNEL_SOURCE))

    def module(self, body):
        source = self.write("disk.s", f".type disk_write, @function\ndisk_write: {body}")
        path = self.build("-c", name="disk.ko", source=source)
        self.data.mmap(-1, MODULE, 4096, path)
        return path

    def test_kcore_and_text_pokes_agree_with_perf(self):
        self.data.mmap(-1, MODULE, 4096, "/lib/modules/disk.ko")
        self.data.text_poke(SCHEDULE + 1, NOP5, SKIP_ONE, time=2000)
        self.data.text_poke(SCHEDULE + 1, SKIP_ONE, NOP5, time=4000)
        path = self.record((SCHEDULE, 1000), (SCHEDULE, 3000), (SCHEDULE, 5000), (MODULE, 6000),
                           segments={TEXT: kernel_text(), MODULE: (nops(2) + RET).ljust(4096, b"\xcc")})
        self.assertEqual(self.places(path), WHOLE + PATCHED + WHOLE + [f"disk_read+{i}" for i in range(3)])
        self.assertEqual(self.profile(path, "--strict"), {"schedule": 11, "disk_read": 3})
        self.assertEqual({row["module"] for row in self.listing(path)},
                         {"[kernel.kallsyms]", "/lib/modules/disk.ko"})
        theirs = run("perf", "script", "-i", path, "--itrace=i0ns", "-F", "ip").stdout.split()
        self.assertEqual(self.command("insns", "--format", "addr", path).stdout.split(), theirs)

    def test_a_poke_from_before_the_copy_is_undone(self):
        self.data.text_poke(SCHEDULE + 1, NOP5, SKIP_ONE, time=2000)
        path = self.record((SCHEDULE, 1000), (SCHEDULE, 3000), segments={TEXT: kernel_text(SKIP_ONE)})
        self.assertEqual(self.places(path), WHOLE + PATCHED)

    def test_a_poke_may_change_part_of_an_instruction(self):
        self.data.text_poke(SCHEDULE + 2, b"\1", b"\0", time=2000)
        path = self.record((SCHEDULE, 1000), (SCHEDULE, 3000), segments={TEXT: kernel_text(SKIP_ONE)})
        self.assertEqual(self.places(path), PATCHED + WHOLE)

    def test_a_place_may_take_more_values_than_pokes_share_room_for(self):
        jumps = [b"\xe9" + bytes([1 + number % 20, 0, 0, 0]) for number in range(50)]
        for number, (old, new) in enumerate(zip([NOP5, *jumps], jumps)):
            self.data.text_poke(TEXT, old, new, time=1000 * number + 500)
        path = self.record(*((TEXT, 1000 * number + 1000) for number in range(50)),
                           segments={TEXT: (NOP5 + RET * 64).ljust(4096, b"\xcc")})
        listed = [int(word, 16) for word in self.command("insns", "--format", "addr", path).stdout.split()]
        self.assertEqual(listed, [address for jump in jumps for address in (TEXT, TEXT + 5 + jump[1])])

    def test_code_outside_every_module(self):
        self.data.ksymbol(BPF, 2, "bpf_prog_early", time=0)
        self.data.ksymbol(BPF + 64, 2, "bpf_prog_late", time=1500)
        self.data.ksymbol(BPF + 8192, 64, "ftrace_trampoline", time=1500)
        self.data.text_poke(BPF + 8192, b"", nops(2) + RET, time=1600)
        visits = (BPF, 1000), (BPF + 64, 2000), (BPF + 8192, 3000), (BPF + 16384, 4000), (BPF, 5000)
        path = self.record(*visits, segments={TEXT: kernel_text(), BPF: (nops(1) + RET).ljust(4096, b"\xcc")},
                           symbols=kallsyms(more=f"{BPF + 16384:x} t bpf_prog_listed\t[bpf]\n"))
        self.assertEqual(self.profile(path), {"bpf_prog_early": 4, "ftrace_trampoline": 3})
        self.assertIn(f"{BPF + 64:#x} in bpf_prog_late", self.notes)
        self.assertIn(f"{BPF + 16384:#x} in bpf_prog_listed", self.notes)

    def test_vmlinux_is_moved_to_where_the_kernel_was(self):
        self.data.text_poke(SCHEDULE + 1, NOP5, SKIP_ONE, time=2000)
        path = self.record((SCHEDULE, 1000), (SCHEDULE, 3000))
        self.assertEqual(self.places(path, "--vmlinux", self.vmlinux()), WHOLE + PATCHED)
        self.assertIn("rewrites itself", self.notes)
        self.assertEqual(self.places(path), [])
        self.assertIn("--kcore", self.notes)

    def test_vmlinux_is_found_and_checked_by_build_id(self):
        self.data.build_id("[kernel.kallsyms]", b"\xab" * 20, kernel=True)
        path = self.record((SCHEDULE, 1000))
        other = self.vmlinux("other", "cd" * 20)
        message = self.command("insns", "--vmlinux", other, path, status=1).stderr
        for part in str(other), build_id(other), "ab" * 20:
            self.assertIn(part, message)
        self.vmlinux(f"cache/.build-id/ab/{'ab' * 19}/elf")
        self.assertEqual(self.places(path), WHOLE)

    def test_kcore_gives_the_bytes_and_vmlinux_the_lines(self):
        path = self.record((SCHEDULE, 1000), segments={TEXT: kernel_text(SKIP_ONE)})
        rows = self.listing(path, "--vmlinux", self.vmlinux(), "--source")
        self.assertEqual([(row["offset"], row["line"]) for row in rows], [(0, 7), (1, 7), (7, 10)])

    def test_a_vmlinux_without_symbols_leaves_the_names_to_kallsyms(self):
        vmlinux = self.vmlinux()
        run("strip", vmlinux)
        path = self.record((SCHEDULE, 1000), segments={TEXT: kernel_text(SKIP_ONE)})
        self.assertEqual(self.places(path, "--vmlinux", vmlinux), PATCHED)
        listed = self.write("symbols.txt", kallsyms())
        self.assertEqual(self.places(path / "data", "--vmlinux", vmlinux, "--kallsyms", listed), WHOLE)

    def test_kallsyms_of_another_boot_names_the_gap(self):
        self.data.build_id("[kernel.kallsyms]", b"\xab" * 20, kernel=True)
        path = self.record((SCHEDULE, 1000), (MODULE, 2000))
        listed = self.write("symbols.txt", "\ufeff" + kallsyms(LINKED).replace("\n", " \r\n\r\n"))
        self.listing(path, "--kallsyms", listed)
        self.assertIn(f"{SCHEDULE:#x} in schedule", self.notes)
        self.assertNotIn("disk_read", self.notes)
        self.write(f"cache/.build-id/ab/{'ab' * 19}/kallsyms", kallsyms())
        self.listing(path)
        self.assertIn(f"{MODULE:#x} in disk_read", self.notes)
        hidden = self.write("hidden.txt", "0000000000000000 T _text\n")
        self.assertIn("as root", self.command("insns", "--kallsyms", hidden, path, status=1).stderr)

    def test_a_module_file_serves_if_it_needs_no_linking(self):
        self.module("nop; ret")
        self.assertEqual(self.profile(self.record((MODULE, 1000))), {"disk_write": 2})

    def test_an_unlinked_module_gives_only_names(self):
        module = self.module("call __fentry__; ret")
        self.assertEqual(self.listing(self.record((MODULE, 1000))), [])
        self.assertIn(f"in disk_write: {module}", self.notes)

    def test_a_bundle_carries_the_kernel(self):
        self.data.mmap(-1, MODULE, 4096, "/lib/modules/disk.ko")
        self.data.text_poke(SCHEDULE + 1, NOP5, SKIP_ONE, time=2000)
        bundle = self.packed(self.record((SCHEDULE, 1000), (SCHEDULE, 3000), segments={TEXT: kernel_text()}))
        self.assertNotIn("not found", self.notes)
        self.assertEqual(self.places(bundle), WHOLE + PATCHED)

    def test_a_damaged_kcore_is_reported(self):
        path = self.record((SCHEDULE, 1000), segments={TEXT: kernel_text()})
        self.write("recording/kcore_dir/kcore", "not a core")
        self.assertEqual(self.places(path, "--vmlinux", self.vmlinux()), WHOLE)
        self.assertIn("kcore is not an ELF file", self.notes)


if __name__ == "__main__":
    harness.main()
