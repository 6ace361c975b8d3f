"""The page in a browser. Every test also shows that it logs nothing and fetches nothing."""
from selenium.webdriver import Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

import harness
import scenes
from browser import Browser

TIMELINE, FLAME = "#timeline .chart canvas", "#flame canvas"
NAMES = "#functions td.name"
STEPS_ROW = 5  # of the flame graph: all, _start, two of libc's, main


class Page(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def open(self, recording, *options):
        self.path = self.folder / "report.html"
        harness.retread("report", "-o", self.path, *options, recording)
        self.browser.open(self.path)
        return self.browser

    def tearDown(self):
        self.assertEqual(self.browser.messages(), [])
        self.assertEqual(self.browser.requests(), [self.path.as_uri()])

    def go_to(self, name):
        """Shows the function's first call in the timeline."""
        self.browser.press(Keys.ESCAPE, "/", f"/^{name}$/", Keys.ENTER, Keys.TAB)

    def test_the_timeline_zooms_and_moves(self):
        page = self.open(scenes.recorded("steps"))
        self.assertIn("time is emulated", page.text("#facts"))
        whole, picture = page.text("#range"), page.picture(TIMELINE)
        self.assertRegex(whole, r"^all [\d.]+ .?s$")

        page.actions().scroll_from_origin(ScrollOrigin.from_element(page.find(TIMELINE)), 0, -400).perform()
        page.settle()
        zoomed = page.text("#range")
        self.assertIn("from", zoomed)
        self.assertNotEqual(page.picture(TIMELINE), picture)
        page.at_call(0.5, 1).click_and_hold().move_by_offset(-90, 0).release().perform()
        moved = page.text("#range")
        self.assertNotEqual(moved, zoomed)
        self.assertEqual(moved.split(",")[0], zoomed.split(",")[0])
        page.click("#zoom-all")
        self.assertEqual((page.text("#range"), page.picture(TIMELINE)), (whole, picture))

        page.press("www")
        self.assertIn("from", page.text("#range"))
        page.press("0")
        self.assertEqual(page.text("#range"), whole)
        page.pointer("#overview", 0.2, 15).click_and_hold().move_by_offset(60, 0).release().perform()
        self.assertIn("from", page.text("#range"))

    def test_a_row_leads_to_its_longest_call(self):
        page = self.open(scenes.recorded("steps"))
        page.actions().double_click(page.labelled(NAMES, "heavy")).perform()
        page.settle()
        longest, shorter = page.texts(".chips button")
        tip = page.tip(page.at_call(0.5, 5))
        self.assertEqual(tip[0], "heavy")
        self.assertIn(f"{longest} (emulated)", tip[2])
        page.click(".chips button", shorter)
        self.assertIn(shorter, page.tip(page.at_call(0.4, 5))[2])
        self.assertEqual(page.texts(".sides .entry"), ["100%steps"])

    def test_the_flame_graph_zooms(self):
        page = self.open(scenes.recorded("steps"))
        self.assertEqual(page.tip(page.at_path(0.5, STEPS_ROW))[0], "steps")
        self.assertEqual(page.tip(page.at_path(0.93, STEPS_ROW + 1))[0], scenes.ODD_NAME)
        page.at_path(0.5, STEPS_ROW + 1).click().perform()
        self.assertEqual(page.text("#details h2"), "heavy")
        tip = page.tip(page.at_path(0.93, STEPS_ROW + 1))
        self.assertEqual((tip[0], tip[-1]), ("heavy", "2 calls on this path"))
        page.click("#weights button", "Time")
        self.assertRegex(page.text("#focus"), r"^all [\d.]+ .?s$")

    def test_search_and_sort(self):
        page = self.open(scenes.recorded("steps"))
        self.assertEqual(page.texts(NAMES)[:2], ["heavy", scenes.ODD_NAME])
        page.click("#functions th button", "Calls")
        self.assertEqual(page.texts("#functions tbody tr:first-child td")[::4], ["tiny", "500"])

        pictures = page.picture(TIMELINE), page.picture(FLAME)
        page.press("/", "/^(HEAVY|tiny|steps)$/")
        self.assertEqual(page.texts(NAMES), ["tiny", "heavy", "steps"])
        self.assertRegex(page.text("#found"), "^3 functions")
        self.assertNotIn(page.picture(TIMELINE), pictures)
        self.assertNotIn(page.picture(FLAME), pictures)
        for order in ["heavy", "steps", "tiny"], ["tiny", "steps", "heavy"]:
            page.click("#functions th button", "Function")
            self.assertEqual(page.texts(NAMES), order)
        page.press("/", "/(/")
        self.assertEqual((page.texts(NAMES), page.text("#functions .empty")), ([], "No function matches."))
        page.press(Keys.ESCAPE)
        self.assertEqual((page.picture(TIMELINE), page.picture(FLAME)), pictures)

    def test_names_and_source_stay_text(self):
        page = self.open(scenes.recorded("steps"))
        page.click("[aria-controls=lines]")
        self.assertIn("the hottest line", page.text("#lines td.source"))
        page.press("/", scenes.ODD_NAME, Keys.ENTER)
        self.assertEqual(page.texts(NAMES), [scenes.ODD_NAME])
        self.assertEqual(page.text("#details h2"), scenes.ODD_NAME)
        self.assertEqual(page.tip(page.at_call(0.5, 5))[0], scenes.ODD_NAME)
        self.assertIn("<b>odd</b>", page.text("#lines"))
        self.assertEqual(page.texts("main b"), [])

    def test_recursion_100000_deep(self):
        page = self.open(scenes.recorded("deep"))
        self.assertIn("deeper than 1,000 frames", page.text("#flame-note"))
        self.assertEqual(page.tip(page.at_path(0.5, 12))[0], "descend")
        page.click(NAMES, "descend")
        self.assertIn("100,000", page.texts(".figures dd"))
        self.go_to("heavy")
        tips = [page.tip(page.at_call(0.5, lane))[:2] for lane in range(20)]
        self.assertIn(["heavy", "scenes, depth 100,004"], tips)

    def test_100_threads(self):
        page = self.open(scenes.recorded("threads"))
        self.assertIn("101 threads", page.text("#facts"))
        threads = set()
        for keys in ("/", "/^work$/", Keys.ENTER), (Keys.ENTER * 50,):
            page.press(*keys)
            self.assertEqual(page.tip(page.at_call(0.5, 2))[0], "work")
            threads.add(page.tip(page.at_call(0.5, -1))[0])
        self.assertEqual(len(threads), 2)

    def test_a_trace_with_a_gap_and_no_time(self):
        page = self.open(scenes.untimed())
        self.assertEqual(page.texts("#facts .badge, #facts .alarm"), ["1 gap", "no time"])
        self.assertEqual(page.text("#range"), "all 101 instructions")
        self.assertFalse(page.find("#weights").is_displayed())
        self.assertIn("<i>loop", page.text("#title"))
        page.click("#facts .alarm")
        self.assertIn("buffer overflowed", page.find(".gap").text)
        page.click(".gap button")
        self.assertEqual(page.tip(page.at_call(0.5, -1)), ["gap: overflow", "after 60 instructions"])

    def test_samples(self):
        page = self.open(scenes.sampled())
        self.assertIn("40 samples", page.text("#facts"))
        self.assertEqual(page.tip(page.at_path(0.9, 3))[:3], ["tiny", "scenes", "total 10 samples (25.0%)"])
        self.go_to("tiny")
        self.assertEqual(page.tip(page.at_call(0.5, 2))[::2], ["tiny", "10.0 ms"])

    def test_nothing_at_all(self):
        page = self.open(scenes.recorded("steps"), "--time", "0,0.000001")
        page.press("w/x", Keys.ENTER, Keys.ESCAPE)
        self.assertIn("0 instructions", page.text("#facts"))


if __name__ == "__main__":
    harness.main()
