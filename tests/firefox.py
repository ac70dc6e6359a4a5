"""A stock Firefox, driven through WebDriver BiDi. Playwright sends commands that the ESR release doesn't have."""

import json
import re
import subprocess
import threading
import time
from contextlib import closing, contextmanager

import websocket

BACKSPACE, ENTER, END, LEFT = "\ue003", "\ue007", "\ue010", "\ue012"


class Firefox:
    def __init__(self, connection):
        self.connection = connection
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.getTree")["contexts"][0]["context"]
        self.send("browsingContext.setViewport", context=self.context, viewport={"width": 1280, "height": 720})

    def send(self, method, **params):
        self.connection.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self.connection.recv())
        assert reply["type"] == "success", reply
        return reply["result"]

    def goto(self, url):
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")
        self.send("browsingContext.activate", context=self.context)

    def value(self, script):
        """`$` finds an element."""
        expression = f"JSON.stringify((($) => {script})((css) => document.querySelector(css)) ?? null)"
        found = self.send("script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=True)
        assert found["type"] == "success", found["exceptionDetails"]["text"]
        return json.loads(found["result"]["value"])

    def wait_for(self, script):
        for _ in range(1800):
            if self.value(f"Boolean({script})"):
                return
            time.sleep(0.1)
        raise TimeoutError(script)

    def text(self, css):
        return self.value(f"$({css!r})?.textContent")

    def act(self, kind, actions):
        self.send(
            "input.performActions", context=self.context, actions=[{"type": kind, "id": kind, "actions": actions}]
        )
        self.wait_for("!$('.sw-page[data-busy]')")

    def keys(self, keys):
        self.act("key", [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")])

    def move(self, css, across=0.5):
        self.wait_for(f"$({css!r})")
        box = self.value(f"$({css!r}).getClientRects()[0]")
        return {
            "type": "pointerMove",
            "x": int(box["x"] + across * box["width"]),
            "y": int(box["y"] + box["height"] / 2),
        }

    def click(self, css, count=1):
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self.act("pointer", [self.move(css, 0.45), {"type": "pause", "duration": 200}, self.move(css), *press * count])

    def drag(self, css, start, end):
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self.act("pointer", [self.move(css, start), down, self.move(css, end) | {"duration": 200}, up])


@contextmanager
def running_firefox(program, profile):
    profile.mkdir()
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://127\.0\.0\.1:\d+", line)))
            threading.Thread(target=process.stderr.read, daemon=True).start()
            with closing(websocket.create_connection(f"{address}/session", 180, suppress_origin=True)) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()
