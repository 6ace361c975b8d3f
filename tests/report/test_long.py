"""In a browser, from the whole of a 1 GB recording to one planted call and its instructions."""
import json

from selenium.webdriver import Keys

import harness
import long_run
from browser import Browser
from served import Server

MEGABYTES = 1024


class Long(harness.TestCase):
    def test_from_the_whole_run_to_one_instruction(self):
        recording = long_run.write(MEGABYTES, self.folder, is_light=True)
        page = Browser()
        self.addCleanup(page.close)
        server = Server(recording)
        self.addCleanup(server.stop)
        page.open(server.address)
        page.wait_for(lambda: "reading: " in page.text("#facts") and page.call_tip(0.005, 0)[:1] == ["serve"])
        summary = server.wait()
        page.settle()
        self.assertEqual(page.texts("#functions td.name")[0], "compare")

        page.do(page.actions().double_click(page.labelled("#functions td.name", "rehash")))
        self.assertEqual(page.call_tip(0.5, 2)[0], "rehash")
        cost = page.text("#call")
        page.press(*"s" * 60)
        self.assertRegex(page.text("#range"), "^all ")
        self.assertEqual(page.call_tip(0.5, 1)[0], "handle")
        page.press(Keys.ESCAPE, "/", "rehash", Keys.ENTER)
        self.assertEqual((page.text("#found"), page.text("#call")), ("1 of 1", cost))

        page.click("[aria-controls=instructions]")
        self.assertEqual(page.texts("#instructions td.text")[:2], ["mov eax, 0x5eed", "call rax"])
        self.assertIn("the planted line", page.text("#instructions td.source"))
        span = page.find("#range").get_attribute("title").split()
        listed = harness.retread("calls", "--format", "json", *span, "--function", "rehash", recording).stdout
        planted, *within = map(json.loads, listed.splitlines())
        self.assertEqual(len(within), long_run.PLANTED_ROUNDS)
        self.assertIn(f"{planted['instructions']} instructions", cost)
        self.assertEqual(page.text("#listed"), f"{planted['instructions']} of this call of rehash")
        place = (planted["start_ns"] - int(summary["origin"], 16)) / summary["span"]
        self.assertAlmostEqual(place, long_run.PLANTED_AT, places=2)
        self.assertEqual(page.messages(), [])

        self.check_that_a_closed_request_ends(server, summary)

    def check_that_a_closed_request_ends(self, server, summary):
        """More than it decodes at once: the last question would otherwise wait for whole passes."""
        def cpu_ticks():
            with open(f"/proc/{server.process.pid}/stat") as status:
                return sum(map(int, status.read().rpartition(")")[2].split()[11:13]))

        for_reading = cpu_ticks()
        for _ in range(8):
            connection = server.connect()
            connection.request("GET", server.target("profile", from_=0, to=summary["span"]))
            server.ask("summary")
            connection.close()
        server.ask("profile", from_=0, to=1000)
        self.assertLess(cpu_ticks() - for_reading, for_reading / 2)


if __name__ == "__main__":
    harness.main()
