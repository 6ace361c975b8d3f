"""The page in a browser, from a file and from a server. Each test also shows that it logs nothing, and
fetches nothing from anywhere else."""
import os
import shutil

from selenium.webdriver import Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

import harness
import scenes
from browser import FIRST_LANE, FOLDED_TRACK, ROW, Browser, call_place
from served import Server

TIMELINE, FLAME = "#timeline .chart canvas", "#flame canvas"
NAMES, SELECTED, SCOPE = "#functions td.name", "#details h2", ".scope b"
CALLEES = ".sides > :last-child .clip"
STEPS_ROW = 5  # of the flame graph: all, _start, two of libc's, main


def setUpModule():
    global page
    page = Browser()


def tearDownModule():
    page.close()


class BothUses:
    """A subclass has address_of(*arguments)."""

    def open(self, *arguments, **options):
        self.address = self.address_of(*arguments)
        page.open(self.address, **options)
        page.settle()

    def tearDown(self):
        self.assertEqual(page.messages(), [])
        self.assertEqual([address for address in page.requests() if not address.startswith(self.address)], [])
        page.open("about:blank")

    def go_to(self, name):
        """Shows the function's first call in the timeline."""
        page.press(Keys.ESCAPE, "0", "/", f"/^{name}$/", Keys.ENTER)

    def test_a_crash(self):
        self.open(scenes.example("calculator", "--trigger", "signal:SEGV", text="34+2/\n", status=139))
        self.assertEqual(page.texts("#about .chips button")[-1], "find_operation")
        page.click("#facts .alarm", "Crashed: SIGSEGV")
        self.assertEqual(page.text(SELECTED), "find_operation")
        names = [tip[:1] for tip in page.tips(*(call_place(across / 200, 5) for across in range(200)))]
        self.assertEqual([name for name in names if name][-1], ["find_operation"])

    def test_a_source_file_that_has_changed_is_not_quoted(self):
        recording = scenes.recorded("steps")
        self.addCleanup(shutil.move, shutil.copy2(scenes.SOURCE, self.folder), scenes.SOURCE)
        scenes.SOURCE.write_text("/* added */\n" * 3 + scenes.SOURCE.read_text())
        self.open(recording)
        page.click(NAMES, "heavy")
        self.assertIn("changed after the program was built", page.text("#source"))
        self.assertRegex(page.text("#lines .note"), "scenes.c is not quoted: it was changed")
        self.assertEqual("".join(page.texts("#source code, #lines code")), "")

    def test_an_empty_span(self):
        self.open("--time", "0,0.000001", scenes.recorded("steps"))
        page.press("w/x", Keys.ENTER, Keys.ESCAPE, Keys.DOWN, "f")
        own = harness.retread("stats", "--time", "0,0.000001",
                              scenes.recorded("steps")).stderr.split("runs from")[1]
        for part in "#facts", "#gaps", "#functions":
            self.assertIn(f"The span of --time is empty: the trace runs from{own.rstrip()}", page.text(part))
        self.assertNotRegex(page.text("main") + page.text("header"), "no time|all of the trace")

    def test_gaps_show_their_density_over_the_whole_run(self):
        self.open(scenes.missing_code())
        page.click("#facts .alarm", "12,000 gaps")
        self.assertEqual(page.texts(".gap b")[0], "deleted-program: 12,000 gaps")
        self.assertRegex(page.text(".gap p"), "^/.*deleted-program was not found")
        red = page.red_pixels("#overview")
        self.assertEqual([round(sum(red[len(red) * i // 4:len(red) * (i + 1) // 4]) * 4 / len(red))
                          for i in range(4)],
                         [1, 1, 0, 1])

    def test_a_search_goes_on_from_the_span_in_view(self):
        self.open(scenes.recorded("steps"))
        self.go_to("tiny")
        self.assertEqual(page.text("#found"), "1 of 500")
        page.press(Keys.ENTER)
        self.assertEqual(page.text("#found"), "2 of 500")
        page.do(page.actions().key_down(Keys.SHIFT).send_keys(Keys.ENTER).key_up(Keys.SHIFT))
        self.assertEqual(page.text("#found"), "1 of 500")
        page.press(Keys.ESCAPE)
        self.go_to("heavy")
        page.press(Keys.ESCAPE, "ww", "/", "/^(heavy|tiny)$/", Keys.ENTER)
        self.assertEqual((page.text("#found"), page.text(SELECTED)), ("502 of 502", "heavy"))

    def test_a_call_has_its_own_callees(self):
        self.open(scenes.example("server", "--timing", "fine"))
        page.click("#weights button", "Instructions")
        page.press("/", "/^handle_request$/")
        page.click(NAMES, "handle_request")
        self.assertEqual((page.texts(CALLEES)[0], page.text(SCOPE)), ("send_reply", "the whole run"))
        self.assertIn("Latency of all 5,000 calls", page.texts("#about h3"))
        page.press(Keys.ESCAPE, "/", "/^grow_table$/")
        page.do(page.actions().double_click(page.labelled(NAMES, "grow_table")))
        for _ in range(2):
            page.click(".sides > :first-child .entry")
        self.assertEqual(page.text(SCOPE), "this call of handle_request")
        self.assertIn("This call’s callees", page.texts("#about h3"))
        self.assertRegex(page.texts(".sides > :last-child .entry")[0], r"^9\d\.\d%store$")
        self.assertIn("grow_table", page.texts(NAMES))
        self.assertNotIn("receive_request", page.texts(NAMES))

    def test_a_bar_of_the_histogram_leads_to_such_a_call(self):
        self.open(scenes.recorded("steps"))
        page.click(NAMES, "heavy")
        for bar in ".histogram :last-child", ".histogram :first-child":
            longest = page.find(bar).get_attribute("title").split(" to ")[1]
            page.click(bar)
            self.assertEqual(page.find(".histogram .selected"), page.find(bar))
            self.assertIn(longest, page.texts("#about .chips button"))
            self.assertEqual(page.call_tip(0.5, 5)[0], "heavy")

    def test_waits_wakers_and_values(self):
        self.open(scenes.recorded("pool", "--values", "heavy"))
        page.click("[aria-controls=waits]")
        rows = [page.texts(f"#waits-{row} td") for row in range(len(page.texts("#waits tbody tr")))]
        place, (length, thread, _, waker) = [(place, row)
                                             for place, row in enumerate(rows) if row[2] == "futex"][1]
        self.assertRegex(waker, r"^scenes \d+$")
        page.click(f"#waits-{place}")
        tips = page.tips(*(call_place(0.5, lane / 2) for lane in range(-2, 24)))
        self.assertIn([thread, f"Waits {length} in futex, until {waker} woke it"], [tip[::2] for tip in tips])
        self.go_to("heavy")
        self.assertIn("heavy(rounds=0x186a0)", page.texts("#about p"))

    def test_five_threads_are_in_view_and_fold(self):
        def busy_with(thread):
            y = FIRST_LANE + thread * FOLDED_TRACK + ROW / 2
            return {tip[0]
                    for tip in page.tips(*((TIMELINE, across / 100, y) for across in range(100))) if tip}

        self.open(scenes.recorded("pool"))
        self.assertLess(FIRST_LANE + 5 * FOLDED_TRACK, page.find(TIMELINE).size["height"])
        self.assertTrue(busy_with(4) & {"clock_nanosleep", "__lll_lock_wait", "pthread_barrier_wait"})
        self.assertNotIn("_start", busy_with(0))
        folded = page.picture(TIMELINE)
        page.do(page.at_call(0.3, -1).click())
        self.assertEqual(page.call_tip(0.9, 0)[0], "_start")
        page.do(page.at_call(0.3, -1).click())
        self.assertEqual(page.picture(TIMELINE), folded)

        page.do(page.pointer(TIMELINE, 0.985, FIRST_LANE + FOLDED_TRACK - ROW / 2).click())
        self.assertRegex(page.text(SCOPE), r"^the whole run of scenes \d+$")
        self.assertIn("locked", page.texts(NAMES))
        self.assertNotIn("main", page.texts(NAMES))

    def test_one_click_folds_a_thread_that_is_partly_shown(self):
        self.open(scenes.recorded("pool"), size=(1280, 1300))
        self.assertNotRegex(page.call_tip(0.9, 1)[0], r"^scenes \d+")
        page.do(page.at_call(0.3, -1).click())
        self.assertRegex(page.call_tip(0.9, 1.3)[0], r"^scenes \d+")

    def test_the_keyboard_alone(self):
        def tab_to(selector):
            for presses in range(30):
                page.actions().send_keys(Keys.TAB).perform()
                if page.script("document.activeElement.matches(arguments[0])", selector):
                    return presses + 1
            self.fail(f"Tab does not reach {selector}")

        def selected_after(*keys):
            page.press(*keys)
            return page.text(SELECTED)

        self.open(scenes.recorded("steps"))
        tab_to("#timeline .chart")
        self.go_to("heavy")
        page.script("document.querySelector('#timeline .chart').focus()")
        self.assertEqual([selected_after(key) for key in (Keys.LEFT, Keys.UP, Keys.UP)],
                         ["tiny", "steps", "main"])
        # Down goes to the longest callee, which depends on how the machine scheduled the program.
        self.assertNotEqual(selected_after(Keys.DOWN), "main")
        self.assertEqual(selected_after(Keys.UP), "main")
        page.press(Keys.ESCAPE, "0")
        unfolded = page.picture(TIMELINE)
        page.press("f")
        self.assertNotEqual(page.picture(TIMELINE), unfolded)
        self.assertIn("folded", page.text("#announcement"))
        self.assertNotEqual(selected_after(Keys.DOWN), "Overview")
        page.press(Keys.ESCAPE)

        tab_to("#flame .chart")
        self.assertEqual(selected_after(Keys.DOWN * (STEPS_ROW + 1)), "heavy")
        self.assertEqual(selected_after(Keys.RIGHT), scenes.ODD_NAME)
        page.press(Keys.ESCAPE)
        tab_to("#functions")
        self.assertEqual(selected_after(Keys.HOME, Keys.DOWN), scenes.ODD_NAME)
        self.assertEqual(tab_to("#details *"), 1)

    def test_a_function_shows_its_name_and_its_hottest_line(self):
        self.open(scenes.recorded("steps"), size=(1280, 520))
        for name, line in ("main", None), ("heavy", "the hottest line"):
            page.press(Keys.ESCAPE, "/", f"/^{name}$/")
            page.click(NAMES, name)
            self.assertEqual(page.text(SELECTED), name)
            self.assertTrue(page.is_in_view(SELECTED, "#details") and page.is_in_view(".hottest", "#source"))
            self.assertIn(line or "", page.text(".hottest"))
            page.script("document.querySelectorAll('#details .scroll').forEach(each => each.scrollTop = 1e6)")

    def test_the_flame_graph_zooms_and_another_weight_keeps_the_zoom(self):
        self.open(scenes.recorded("steps"))
        self.assertEqual(page.path_tip(0.5, STEPS_ROW)[0], "steps")
        self.assertEqual(page.path_tip(0.93, STEPS_ROW + 1)[0], scenes.ODD_NAME)
        page.do(page.at_path(0.5, STEPS_ROW + 1).click())
        tip = page.path_tip(0.93, STEPS_ROW + 1)
        self.assertEqual((tip[0], tip[-1]), ("heavy", "2 calls on this path"))
        page.click("#weights button", "Time")
        self.assertRegex(page.text("#focus"), r"^[\d.]+ .?s \(.*\) in heavy$")

    def test_the_timeline_zooms_and_moves_and_the_tables_follow(self):
        self.open(scenes.recorded("steps"))
        whole, picture = page.text("#range"), page.picture(TIMELINE)
        self.assertRegex(whole, r"^all [\d.]+ .?s$")
        page.do(page.actions().scroll_from_origin(ScrollOrigin.from_element(page.find(TIMELINE)), 0, -400))
        zoomed = page.text("#range")
        self.assertEqual(page.text(SCOPE), f"the {zoomed.split(',')[0]} in view")
        self.assertNotEqual(page.picture(TIMELINE), picture)
        page.do(page.at_call(0.5, 1).click_and_hold().move_by_offset(-90, 0).release())
        moved = page.text("#range")
        self.assertNotEqual(moved, zoomed)
        self.assertEqual(moved.split(",")[0], zoomed.split(",")[0])
        page.click("#zoom-all")
        self.assertEqual((page.text("#range"), page.picture(TIMELINE)), (whole, picture))

        page.do(page.actions().double_click(page.labelled(NAMES, "heavy")))
        page.press(Keys.ESCAPE, "ww")
        self.assertEqual(set(page.texts(NAMES)),
                         {"_start", "__libc_start_main", "__libc_start_call_main", "main", "steps", "heavy"})
        page.press("0")
        page.do(page.pointer("#overview", 0.2, 15).click_and_hold().move_by_offset(60, 0).release())
        self.assertIn("from", page.text("#range"))

    def test_the_address_brings_back_the_zoom_the_selection_and_the_search(self):
        def state():
            return (*map(page.text, ("#range", "#call", SELECTED, SCOPE, "#focus")),
                    page.find("#search").get_attribute("value"))

        self.open(scenes.recorded("steps"))
        page.click("#weights button", "Time")
        page.press("/", scenes.ODD_NAME, Keys.ENTER)
        before = state()
        page.driver.refresh()
        page.settle()
        self.assertEqual(state(), before)
        page.open("about:blank")
        page.open(f"{self.address}#span=x_1e999&call=1_2&function=no/such&threads=-5_a&weight=__proto__")
        page.settle()
        self.assertEqual((page.text(SCOPE), page.text(SELECTED)), ("the whole run", "Overview"))

    def test_names_and_source_stay_text(self):
        self.open(scenes.recorded("steps"))
        page.click("[aria-controls=lines]")
        self.assertIn("the hottest line", page.text("#lines td.source"))
        self.assertIn("<b>odd</b>", page.text("#lines"))
        page.press("/", scenes.ODD_NAME, Keys.ENTER)
        self.assertEqual((page.text(SELECTED), page.text(SCOPE)),
                         (scenes.ODD_NAME, f"this call of {scenes.ODD_NAME}"))
        self.assertEqual(page.call_tip(0.5, 5)[0], scenes.ODD_NAME)
        self.assertIn("<b>odd</b>", page.text("#source"))
        self.assertEqual(page.texts("main :is(code, td, h2, .scope b) :is(b, img, script)"), [])

    def test_recursion_100000_deep(self):
        self.open(scenes.recorded("deep"))
        self.assertIn("deeper than 1,000 frames", page.text("#flame-note"))
        self.assertEqual(page.path_tip(0.5, 12)[0], "descend")
        page.click(NAMES, "descend")
        self.assertIn("100,000", page.texts(".figures dd"))
        self.go_to("heavy")
        self.assertIn(["heavy", "scenes, depth 100,004"],
                      [page.call_tip(0.5, lane)[:2] for lane in range(14)])

    def test_100_threads(self):
        self.open(scenes.recorded("threads"))
        self.assertIn("101 threads", page.text("#facts"))
        self.go_to("work")
        first = page.text("#call")
        page.do(page.actions().key_down(Keys.SHIFT).send_keys(Keys.ENTER).key_up(Keys.SHIFT))
        self.assertEqual(page.text("#found"), "100 of 100")
        self.assertNotEqual(page.text("#call").split(" in ")[1], first.split(" in ")[1])
        self.assertIn("work", [line for lane in range(14) for line in page.call_tip(0.5, lane)[:1]])

    def test_a_trace_with_a_gap_and_no_time(self):
        self.open(scenes.untimed())
        self.assertEqual(page.texts("#facts .badge, #facts .alarm"), ["1 gap", "no time"])
        self.assertEqual(page.text("#range"), "all 101 instructions")
        self.assertFalse(page.find("#weights").is_displayed())
        self.assertIn("<i>loop", page.text("#title"))
        page.click("#facts .alarm")
        self.assertIn("buffer overflowed", page.find(".gap").text)
        page.click(".gap button")
        self.assertEqual(page.call_tip(0.5, -1), ["gap: overflow", "after 60 instructions"])

    def test_samples(self):
        self.open(scenes.sampled())
        self.assertIn("40 samples", page.text("#facts"))
        self.assertEqual(page.path_tip(0.9, 3)[:3], ["tiny", "scenes", "total 10 samples (25.0%)"])
        self.go_to("tiny")
        self.assertEqual(page.call_tip(0.5, 2)[::2], ["tiny", "10.0 ms"])


class FromAFile(BothUses, harness.TestCase):
    def address_of(self, *arguments):
        self.path = self.folder / "report.html"
        harness.retread("report", "-o", self.path, *arguments)
        return self.path.as_uri()

    def test_search_and_sort(self):
        self.open(scenes.recorded("steps"))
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

    def test_a_search_for_calls_that_were_left_out(self):
        self.open("--max-calls", 8, scenes.recorded("steps"))
        self.go_to("tiny")
        self.assertEqual(page.text("#found"), "the longest of 500 calls, all too short for this report")
        self.assertEqual((page.text(SELECTED), page.text(SCOPE)), ("tiny", "this call of tiny"))

    def test_a_page_that_is_cut_short_or_damaged(self):
        self.open(scenes.recorded("steps"))
        whole = self.path.read_bytes()
        data, program = whole.index(b'<script id="data"'), whole.index(b'<script type="module"')
        for damaged in (*(whole[:size]
                          for size in (2000, data - 50, data + 500, program + 5000, len(whole) - 100)),
                        whole[:data + 500] + whole[data + 900:]):
            self.path.write_bytes(damaged)
            page.open(self.address)
            page.settle()
            self.assertIn("This report is damaged", page.find("body").text)
            self.assertNotIn("Loading", page.find("body").text)


class FromAServer(BothUses, harness.TestCase):
    def address_of(self, *arguments):
        """With an index of few calls, it decodes as it would in a long run."""
        self.server = Server("--max-calls", 200_000 if "deep" in os.fspath(arguments[-1]) else 300,
                             *arguments)
        self.addCleanup(self.server.stop)
        return self.server.address

    def test_a_zoom_asks_before_it_draws_and_does_not_measure_for_each_bar(self):
        self.open(scenes.recorded("steps"))
        page.wait_for(lambda: page.script("performance.getEntriesByName('counted').length"))
        page.settle()
        page.script("""(() => {
            const {get} = Object.getOwnPropertyDescriptor(Element.prototype, 'clientWidth'), ask = fetch;
            const fill = CanvasRenderingContext2D.prototype.fillRect;
            window.steps = [];
            Object.defineProperty(document.querySelector('#timeline .chart'), 'clientWidth',
                                  {get() { return steps.push('measure'), get.call(this); }});
            CanvasRenderingContext2D.prototype.fillRect = function (...area) {
                if (this.canvas.matches('#timeline .chart canvas')) steps.push('draw');
                fill.apply(this, area);
            };
            window.fetch = (...words) => (steps.push(words[0].split('?')[0]), ask(...words));
            document.querySelector('#zoom-in').click();
        })()""")
        page.settle()
        steps = page.script("steps")
        self.assertLess(steps.index("calls"), steps.index("draw"))
        self.assertLess(steps.count("measure"), steps.count("draw") / 2)


if __name__ == "__main__":
    harness.main()
