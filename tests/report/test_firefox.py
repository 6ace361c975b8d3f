"""The page loads and zooms in Firefox, from a file and from a server."""
from selenium.webdriver import Keys

import harness
import scenes
from browser import SETTLE
from firefox import Firefox
from served import Server


class InFirefox(harness.TestCase):
    def test_both_uses(self):
        recording, report = scenes.recorded("steps"), self.folder / "report.html"
        harness.retread("report", "-o", report, recording)
        server = Server("--max-calls", 100, recording)
        self.addCleanup(server.stop)
        firefox = Firefox(self.folder)
        self.addCleanup(firefox.close)

        def after(keys, selector):
            firefox.press(keys)
            firefox.ask("ExecuteAsyncScript", script=SETTLE, args=[])
            self.assertEqual(firefox.text("#failure"), "")
            return firefox.text(selector)

        for address in report.as_uri(), server.address:
            firefox.ask("Navigate", url=address)
            self.assertIn("heavy", after("", "#functions td.name"))
            self.assertRegex(after("www", ".scope b"), "^the .* in view$")
            self.assertEqual(after("0//^tiny$/" + Keys.ENTER, "#found"), "1 of 500")
        self.assertIn("sink++", firefox.text("#instructions"))


if __name__ == "__main__":
    harness.main()
