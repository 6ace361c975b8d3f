"""A backtrace after every instruction: prologues, PLT entries, the dynamic loader's trampoline, the vdso."""
import harness
from harness import BUILD, SOURCE, run
from toolchains import PROGRAMS, binutils

SHARED = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lretread", "-Wl,-z,lazy"]


class Stepping(harness.TestCase):
    def check(self, *options):
        program = self.folder / "stepping"
        run("gcc", "-O2", "-D_GNU_SOURCE", f"-I{SOURCE}/include", PROGRAMS / "stepping.c", *options,
            "-o", program)
        result = run(program)
        outer, steps, wrong = map(int, result.stdout.split())
        self.assertEqual((outer, wrong), (4, 0), result.stderr)
        self.assertGreater(steps, 500)

    def test_eh_frame(self):
        self.check(*SHARED)

    def test_branch_tracking(self):
        self.check("-fcf-protection", "-Wl,-z,ibtplt", *SHARED)

    def test_a_plt_with_no_table(self):
        self.check("-fuse-ld=lld", *SHARED)
        self.check("-Wl,--no-ld-generated-unwind-info,-z,ibtplt", *SHARED)

    def test_sframe_version_1(self):
        """This assembler's rows for the frame that is based on rbx are wrong."""
        self.check("-Wa,--gsframe", f"-B{binutils('2.40')}/", *SHARED)

    def test_sframe_version_3(self):
        """Taking a function's address moves its stub to .plt.got, whose row this linker gets wrong."""
        self.check("-Wa,--gsframe", f"-B{binutils('2.46.1')}/", *SHARED)

    def test_a_static_program(self):
        self.check("-static", "-Wl,--gc-sections", BUILD / "lib/libretread.a", "-ldw", "-lelf", "-lz",
                   "-ldeflate", "-lzstd", "-llzma", "-lbz2")


if __name__ == "__main__":
    harness.main()
