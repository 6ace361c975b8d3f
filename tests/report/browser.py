"""A report in headless Chromium, used as a person uses it: through the mouse, the keys and what is shown."""
import json
import os
import shutil

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1440,1000",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
ROW, FIRST_LANE, FOLDED_TRACK = 18, 38, 39  # pixels
SETTLE = """const done = arguments[0], frame = () => new Promise(requestAnimationFrame);
(async () => {
  for (let calm = 0; calm < 3; await frame()) calm = document.body.ariaBusy === "false" ? calm + 1 : 0;
  done();
})()"""
TIPS = """return [...arguments].map(([selector, across, y]) => {
  const canvas = document.querySelector(selector), box = canvas.getBoundingClientRect();
  const place = {clientX: box.x + across * box.width, clientY: box.y + y};
  canvas.dispatchEvent(new PointerEvent('pointermove', place));
  return [...document.querySelectorAll('#tip:not([hidden]) > *')].map(line => line.textContent);
})"""


def call_place(across, lane):
    return "#timeline .chart canvas", across, FIRST_LANE + (lane + 0.5) * ROW


def path_place(across, row):
    return "#flame canvas", across, (row + 0.5) * ROW


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        self.driver.set_script_timeout(300)

    def close(self):
        self.driver.quit()

    def open(self, address, size=(1280, 720)):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    dict(width=size[0], height=size[1], deviceScaleFactor=1, mobile=False))
        self.requests()
        self.driver.get(address)

    def wait_for(self, condition):
        return WebDriverWait(self.driver, 120, 0.05).until(lambda _: condition())

    def script(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def settle(self):
        """Waits until what has changed is fetched and drawn."""
        self.driver.execute_async_script(SETTLE)

    def messages(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def requests(self):
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        return [event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"]

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.script("[...document.querySelectorAll(arguments[0])].map(each => each.textContent)",
                           selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def labelled(self, selector, label):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)[self.texts(selector).index(label)]

    def click(self, selector, label=None):
        (self.labelled(selector, label) if label else self.find(selector)).click()
        self.settle()

    def actions(self):
        return ActionChains(self.driver, duration=0)

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()
        self.settle()

    def pointer(self, selector, across, y):
        """Actions that start `across` (0 to 1) an element, and `y` pixels down it."""
        box = self.script("document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)
        actions = self.actions()
        actions.w3c_actions.pointer_action.move_to_location(box["x"] + across * box["width"], box["y"] + y)
        return actions

    def at_call(self, across, lane):
        return self.pointer(*call_place(across, lane))

    def at_path(self, across, row):
        return self.pointer(*path_place(across, row))

    def tips(self, *places):
        """The lines of the tooltip at each place. The events are made in the page, which is far quicker."""
        return self.driver.execute_script(TIPS, *places)

    def call_tip(self, across, lane):
        return self.tips(call_place(across, lane))[0]

    def path_tip(self, across, row):
        return self.tips(path_place(across, row))[0]

    def do(self, actions):
        actions.perform()
        self.settle()

    def is_in_view(self, selector, panel):
        return self.script("""((inner, outer) => inner.top >= outer.top && inner.bottom <= outer.bottom)(
            ...[...arguments].map(each => document.querySelector(each).getBoundingClientRect()))""",
                           selector, panel)

    def red_pixels(self, selector):
        """Whether each pixel in the first row of a canvas is red."""
        values = self.script("""(canvas => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, 1)
            .data])(document.querySelector(arguments[0]))""", selector)
        return [red > 150 and green < 100 for red, green in zip(values[::4], values[1::4])]

    def picture(self, selector):
        return self.script("document.querySelector(arguments[0]).toDataURL()", selector)
