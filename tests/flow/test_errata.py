"""Each workaround applies, with no option, to a perf.data that names an affected CPU, and to no other."""
import harness
import scenes
from scenes import START, STOP

UNAFFECTED = "GenuineIntel,6,255,0"
LINE = "start: nop | a: nop | b: jz c | c: nop | end: hlt"


class Errata(scenes.TestCase):
    def check(self, model, code, trace, story):
        self.compile(code, trace)
        self.expect(story, *self.recorded(cpuid=f"GenuineIntel,6,{model},1"))
        listings = [harness.retread("insns", "--events", *self.recorded(cpuid=cpuid)).stdout
                    for cpuid in (f"GenuineIntel,6,{model},1", UNAFFECTED)]
        self.assertNotEqual(*listings)

    def test_bdm70(self):
        self.check(0x3d, LINE, f"{START} tip.pge(3:%c) {STOP}", "c")

    def test_bdm64(self):
        self.check(0x4f, "start: jmp rbx | wrong: ret | right: hlt | fallback: nop | end: hlt",
                   f"""psb() mode.exec(64bit) mode.tsx(begin) fup(3:%start) psbend() tip(3:%wrong)
                       mode.tsx(abort) fup(3:%right) tip(3:%fallback) {STOP}""", "?start [abort] fallback")

    def test_skd007(self):
        self.check(0x5e, LINE, f"{START} raw-8(0xaf) ovf() fup(3:%c) {STOP}", "[overflow] c")

    def test_skd010(self):
        self.check(0x4e, LINE, f"{START} ovf() tnt(tnt) tip(3:%c) {STOP}", "[overflow] c")

    def test_skd022(self):
        self.check(0x8f, "start: nop | end: vmlaunch", f"{START} {STOP}", "start end")

    def test_skz84(self):
        self.check(0x55, LINE, f"{START} tsc(0x100) raw-64(0xc980000000007302) tnt(t) {STOP}", "start a b c")

    def test_apl11(self):
        self.check(0x7a, LINE, f"{START} ovf() tip.pgd(3:%a) tip.pge(3:%c) {STOP}", "[overflow] c")

    def test_apl12(self):
        self.check(0x5c, LINE, f"{START} ovf() fup(3:%a) tip.pge(3:%c) {STOP}", "[overflow] c")

    def test_skl014(self):
        self.compile("start: jmp outside | back: nop | end: hlt | align 64 | outside: jmp rax",
                     f"{START} tip.pgd(0:0) tip.pge(3:%back) {STOP}")
        self.expect("start back",
                    *self.recorded(cpuid="GenuineIntel,6,94,3", filters=f"filter 0x0/0x40@{self.code}"))

    def test_skl168(self):
        """A period that lost half of its cycles before a PSB must not double the length of later ones."""
        self.compile("start: jz a | a: jz end | end: hlt",
                     f"""psb() tsc(8000) tma(0, 0) mode.exec(64bit) psbend() mtc(1) cyc(800) mtc(2) cyc(300)
                         psb() tsc(10000) tma(20, 0) mode.exec(64bit) psbend() cyc(100) mtc(3)
                         tip.pge(3:%start) cyc(100) tnt(tt) {STOP}""")
        for cpuid, elapsed in ("GenuineIntel,6,142,9", 100), (UNAFFECTED, 200):
            rows = self.expect("start a", *self.recorded(cpuid=cpuid))
            self.assertEqual(rows[0]["time_ns"], 10400 + elapsed)


if __name__ == "__main__":
    harness.main()
