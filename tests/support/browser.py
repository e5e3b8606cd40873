"""Drives Chromium through its DevTools protocol, over a pair of pipes, with real input events."""

import itertools
import json
import os
import select
import shutil
import subprocess

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --remote-debugging-pipe"""
PATIENCE = 120
CODES = {"Tab": 9, "Enter": 13, "Escape": 27}
SHIFT = 8

HELPERS = """
const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const texts = (selector) => all(selector).map((each) => each.textContent);
const boxes = (name) => all(".box").filter((each) => each.firstChild.textContent === name);
const named = (selector, text) => all(selector).find((each) => each.textContent === text);
"""


def is_available():
    return os.name == "posix" and shutil.which("chromium") is not None


class Browser:
    def __init__(self, folder):
        (commands, self._commands), (self._answers, answers) = os.pipe(), os.pipe()
        flags = [
            *FLAGS.split(),
            f"--user-data-dir={folder}",
            *["--no-sandbox"] * (not os.geteuid()),
        ]
        # Chromium takes its pipes as descriptors 3 and 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", *flags]
        self._process = subprocess.Popen(
            command, stdin=commands, stdout=answers, stderr=subprocess.DEVNULL
        )
        os.close(commands)
        os.close(answers)
        self._numbers, self._unread, self._events = itertools.count(1), b"", []
        self._session = {}
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime"):
            self.send(f"{domain}.enable")
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        os.close(self._commands)  # at which it leaves
        self._process.wait(PATIENCE)
        os.close(self._answers)

    def send(self, method, **parameters):
        message = {"id": next(self._numbers), "method": method, "params": parameters}
        os.write(self._commands, json.dumps(message | self._session).encode() + b"\0")
        answer = self._await(lambda each: each.get("id") == message["id"])
        assert "error" not in answer, answer
        return answer["result"]

    def _await(self, is_wanted):
        while True:
            while b"\0" not in self._unread:
                assert select.select([self._answers], [], [], PATIENCE)[0], "Chromium hangs"
                chunk = os.read(self._answers, 2**20)
                assert chunk, "Chromium has gone"
                self._unread += chunk
            text, _, self._unread = self._unread.partition(b"\0")
            message = json.loads(text)
            assert message.get("method") != "Runtime.exceptionThrown", message
            self._events.append(message.get("method"))
            if is_wanted(message):
                return message

    def open(self, url, width=1200, height=800, theme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        scheme = {"name": "prefers-color-scheme", "value": theme}
        self.send("Emulation.setEmulatedMedia", features=[scheme])
        for each in ("about:blank", url):  # so that another fragment is a new page too
            self._events.clear()
            self.send("Page.navigate", url=each)
            if "Page.loadEventFired" not in self._events:
                self._await(lambda message: message.get("method") == "Page.loadEventFired")
        return self

    def see(self, expression):
        """The value of some JavaScript, which may use the `HELPERS`."""
        code = f"(async () => {{{HELPERS} return {expression}}})()"
        answer = self.send(
            "Runtime.evaluate", expression=code, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def middle(self, element):
        place = self.see(f"{element}.getClientRects()[0].toJSON()")
        return {"x": place["x"] + place["width"] / 2, "y": place["y"] + place["height"] / 2}

    def mouse(self, type, **more):
        self.send("Input.dispatchMouseEvent", type=type, button="left", **more)

    def click(self, element, times=1):
        self.see(f"{element}.closest('svg') || {element}.scrollIntoView({{block: 'center'}}), 0")
        point = self.middle(element)
        for count in range(1, times + 1):
            for type in ("mousePressed", "mouseReleased"):
                self.mouse(type, clickCount=count, **point)

    def press(self, key, modifiers=0):
        text = "\r" if key == "Enter" else key * (len(key) == 1)
        code = CODES.get(key, 0)
        fields = {"key": key, "windowsVirtualKeyCode": code, "modifiers": modifiers}
        self.send("Input.dispatchKeyEvent", type="keyDown", text=text, **fields)
        self.send("Input.dispatchKeyEvent", type="keyUp", **fields)

    def type(self, text):
        self.send("Input.insertText", text=text)

    def choose(self, selector, value):
        chooser = f"Object.assign(one({selector!r}), {{value: {value!r}}})"
        self.see(f"{chooser}.dispatchEvent(new Event('change', {{bubbles: true}}))")
