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
         "--host-resolver-rules=MAP * ~NOTFOUND"]
ROW, FIRST_LANE = 18, 40  # pixels


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        self.driver.get("about:blank")

    def close(self):
        self.driver.quit()

    def open(self, path):
        self.requests()
        self.driver.get(path.as_uri())
        WebDriverWait(self.driver, 60, 0.05).until(lambda _: self.script("document.body.ariaBusy") == "false")

    def script(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def settle(self):
        """Waits until what has changed is drawn."""
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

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
        return self.pointer("#timeline .chart canvas", across, FIRST_LANE + (lane + 0.5) * ROW)

    def at_path(self, across, row):
        return self.pointer("#flame canvas", across, (row + 0.5) * ROW)

    def tip(self, actions):
        """The lines of the tooltip after the actions."""
        actions.perform()
        self.settle()
        return self.texts("#tip:not([hidden]) > *")

    def picture(self, selector):
        return self.script("document.querySelector(arguments[0]).toDataURL()", selector)
