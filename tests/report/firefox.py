"""Headless Firefox, driven through its Marionette port: Debian has no geckodriver."""
import json
import socket
import subprocess
import time

PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True,
               "network.captive-portal-service.enabled": False,
               "network.connectivity-service.enabled": False, "browser.startup.page": 0,
               "fission.autostart": False}


class Firefox:
    def __init__(self, folder):
        (folder / "user.js").write_text("".join(f'user_pref("{key}", {json.dumps(value)});\n'
                                                for key, value in PREFERENCES.items()))
        command = ["firefox-esr", "--headless", "--offline", "--marionette", "--no-remote", "--profile",
                   folder]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                                        env={"HOME": str(folder), "PATH": "/usr/bin:/bin"})
        port = folder / "MarionetteActivePort"
        while not (port.exists() and port.read_text()):
            assert self.process.poll() is None, "Firefox has ended"
            time.sleep(0.1)
        with socket.create_connection(("127.0.0.1", int(port.read_text())), timeout=300) as connection:
            self.stream = connection.makefile("rwb")
        self.receive()
        self.ask("NewSession", timeouts=dict(script=240_000))

    def close(self):
        self.stream.close()
        self.process.terminate()
        self.process.wait()

    def receive(self):
        return json.loads(self.stream.read(int(b"".join(iter(lambda: self.stream.read(1) or b":", b":")))))

    def ask(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, failure, result = self.receive()
        assert not failure, failure
        return result.get("value")

    def press(self, keys):
        actions = [dict(type=kind, value=key) for key in keys for kind in ("keyDown", "keyUp")]
        self.ask("PerformActions", actions=[dict(type="key", id="keyboard", actions=actions)])

    def text(self, selector):
        return self.ask("ExecuteScript", script="return document.querySelector(arguments[0]).textContent",
                        args=[selector])
