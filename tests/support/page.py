"""The console's page in a real browser, as a person uses it."""

import base64
import contextlib
import io
import time

import numpy as np
from PIL import Image

from .console import until
from .datasets import number_in
from .peers import chromium, screenshot

DESKTOP, TABLET, LOW = (1440, 900), (768, 1024), (1024, 700)

_TEXTS = "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.innerText)"
_BOX = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
# For each: whether its middle is in the window, and neither scrolled away nor covered.
_IN_SIGHT = """
return [...document.querySelectorAll(arguments[0])].map((element) => {
  const box = element.getBoundingClientRect();
  return element.contains(document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2));
});
"""
_OVERFLOWING = """
const isCut = (element) => element.getBoundingClientRect().right > innerWidth;
const elements = document.querySelectorAll("body, button, input, select, a, canvas, .card");
return [...elements].filter(isCut).map(e => e.outerHTML);
"""


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def resize(self, size):
        self.size = size
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": size == TABLET})

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)

    def find(self, selector):
        return until(lambda: self.driver.find_elements("css selector", selector), what=selector)[0]

    def texts(self, selector):
        return self.run(_TEXTS, selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def expect(self, selector, *words, timeout_s=20):
        def what():
            return f"{words} in {selector}: {self.text(selector)!r}; the page says {self.text('body')[:1500]!r}"

        until(lambda: self.texts(selector) and all(word in self.text(selector) for word in words), timeout_s, what)

    def click(self, selector):
        until(lambda: self.texts(selector) and self.find(selector).is_enabled(), what=selector)
        self.find(selector).click()

    def press(self, *keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def press_at(self, key, *times_s):
        """The presses carry their own Unix times, so they lie so far apart however busy the machine is."""
        for time_s in times_s:
            event = {"type": "rawKeyDown", "key": key, "timestamp": time_s}
            self.driver.execute_cdp_cmd("Input.dispatchKeyEvent", event)

    def pedal(self, key, button):
        """As an operator presses: once the button is lit, and not twice within a pedal's bounce."""
        time.sleep(0.2)
        until(self.find(f"#take-{button}").is_enabled, what=button)
        self.click(f"#take-{button}") if self.size == TABLET else self.press(key)

    def value(self, selector):
        return self.find(selector).get_property("value")

    def choose(self, selector, text):
        from selenium.webdriver.support.select import Select

        Select(self.find(selector)).select_by_visible_text(text)

    def box(self, selector):
        return self.run(_BOX, selector)

    def count_in_sight(self, selector):
        return self.run(_IN_SIGHT, selector).count(True)

    def is_in_sight(self, selector):
        return self.run(_IN_SIGHT, selector)[0]

    def drag(self, selector, *shares):
        """Along an element, through these shares of its width: by finger on a tablet, else by mouse."""
        box = self.box(selector)
        points = [{"x": box["left"] + share * box["width"], "y": box["top"] + box["height"] / 2} for share in shares]
        self.drag_through(points)

    def drag_through(self, points):
        send = self.driver.execute_cdp_cmd
        if self.size == TABLET:
            for number, point in enumerate(points):
                send(
                    "Input.dispatchTouchEvent",
                    {"type": "touchMove" if number else "touchStart", "touchPoints": [point]},
                )
            send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
            return
        kinds = ["mousePressed", *["mouseMoved"] * (len(points) - 1), "mouseReleased"]
        for kind, point in zip(kinds, [*points, points[-1]], strict=True):
            send("Input.dispatchMouseEvent", {"type": kind, "button": "left", "clickCount": 1, **point})

    def seconds(self):
        """Of the player's cursor."""
        self.expect("#time", " s")
        return float(self.text("#time").split()[0])

    def pixels(self, selector):
        """What the screen shows of an element."""
        box = self.box(selector)
        shot = Image.open(io.BytesIO(base64.b64decode(self.driver.get_screenshot_as_base64()))).convert("RGB")
        return np.asarray(shot.crop([round(box[side]) for side in ("left", "top", "right", "bottom")]))

    def painted_number(self):
        """The number in the bars that the first camera shows."""
        pixels = self.pixels("#cameras img")
        height, width, _ = pixels.shape
        margin = max(width - 2 * height, 0) // 2  # the picture is twice as wide as high, and centred
        return number_in(pixels[height // 2 :, margin : width - margin])

    def look(self, name):
        """Nothing may be cut off at the side, once the charts have followed a change of the window."""
        until(lambda: not self.run(_OVERFLOWING), what=lambda: f"these to fit: {self.run(_OVERFLOWING)}")
        screenshot(self.driver, f"console_{name}_{self.size[0]}")

    def script_errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["source"] != "network"]


@contextlib.contextmanager
def browser(size=DESKTOP, **options):
    with chromium(webgl=False, **options) as driver:
        page = Page(driver)
        page.resize(size)
        yield page
        assert page.script_errors() == []
