"""Drives a headless Chromium over its debugging pipe, with the standard library alone."""

import base64
import json
import os
import subprocess
import tempfile
from pathlib import Path

QUIET = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]
KEY_CODES = {"Enter": 13, "Tab": 9, "ArrowLeft": 37, "ArrowDown": 40, "Home": 36, "End": 35}


class Chromium:
    """One page. `faults` gathers its errors and dialogs, and `requests` all that it asks for."""

    def __init__(self, program):
        self.faults, self.requests, self.events, self.sent, self.unread = [], [], [], 0, b""
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        options = [*QUIET, f"--user-data-dir={self.profile.name}"]
        options += ["--host-resolver-rules=MAP * ~NOTFOUND"] + ["--no-sandbox"] * (
            os.geteuid() == 0
        )
        # It reads commands from descriptor 3, and writes to 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.session = {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")
        self.resize(1280, 900)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1()
            assert more, "the browser has gone"
            self.unread += more
        raw, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(raw)
        method, details = message.get("method"), message.get("params")
        self.events.append(method)
        if method == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        assert method != "Page.javascriptDialogOpening", details
        if method in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"):
            self.faults.append(details)
        return message

    def send(self, method, **params):
        self.sent += 1
        command = {"id": self.sent, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.receive()).get("id") != self.sent:
            pass
        assert "error" not in message, message
        return message["result"]

    def open(self, path, fragment=""):
        # By way of another page, or a change of the fragment alone would load nothing.
        self.send("Page.navigate", url="about:blank")
        self.events.clear()
        self.send("Page.navigate", url=Path(path).resolve().as_uri() + fragment)
        while "Page.loadEventFired" not in self.events or not self.value(
            "!!document.querySelector('nav')"
        ):
            assert not self.faults, self.faults
            self.value("new Promise(done => setTimeout(done, 10))")

    def value(self, script):
        result = self.send(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in result, (script, result)
        return result["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(it => it.textContent)")

    def press(self, selector, key):
        """With no `selector`, the key goes to whatever has the focus."""
        if selector:
            self.value(f"document.querySelector({selector!r}).focus()")
        details = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key]}
        self.send("Input.dispatchKeyEvent", type="keyDown", text="\r" * (key == "Enter"), **details)
        self.send("Input.dispatchKeyEvent", type="keyUp", **details)
        self.settle()

    def settle(self):
        self.value("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def prefer(self, theme):
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.send("Emulation.setEmulatedMedia", features=features)

    def reload(self):
        self.open(*self.value("[decodeURIComponent(location.pathname), location.hash]"))

    def rows(self, selector):
        cells = "[...row.children].map(it => it.textContent)"
        return self.value(f"[...document.querySelectorAll('{selector} tr')].map(row => {cells})")

    def is_seen(self, selector):
        """Whether its top left corner is on the screen, and no scrolling box hides it."""
        self.settle()
        return self.value(
            f"""{{ const it = document.querySelector({selector!r});
            const {{ left, top }} = it.getBoundingClientRect();
            it.contains(document.elementFromPoint(left + 12, top + 8)); }}"""
        )

    def point_at(self, selector):
        x, y = self.value(
            f"""{{ const it = document.querySelector({selector!r});
            it.scrollIntoView({{ block: "center" }});
            const box = it.getBoundingClientRect();
            [box.left + box.width / 2, box.top + box.height / 2]; }}"""
        )
        self.send("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        self.settle()

    def set(self, name, value):
        self.value(
            f"""{{ const field = document.querySelector('[name="{name}"]');
            field.value = {json.dumps(value)};
            ["input", "change"].forEach(kind => field.dispatchEvent(new Event(kind))); }}"""
        )

    def resize(self, width, height):
        sizes = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **sizes)

    def photograph(self, path):
        Path(path).write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))
