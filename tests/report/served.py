"""A running `retread view`."""
import http.client
import json
import signal
import subprocess
import time
import urllib.parse

import harness


class Server:
    def __init__(self, *arguments, opens=False, **options):
        command = [harness.RETREAD, "view", *["--no-open"] * (not opens), *arguments]
        self.process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE,
                                        stderr=subprocess.PIPE,
                                        text=True, **options)
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.communicate()[1]
        parts = urllib.parse.urlsplit(self.address)
        self.port, self.root = parts.port, parts.path

    def stop(self):
        """Interrupts it, and gives what else it printed."""
        self.process.send_signal(signal.SIGINT)
        try:
            printed = self.process.communicate(timeout=60)
        finally:
            self.process.kill()
        assert self.process.returncode == 0, printed
        return printed

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def request(self, target, method="GET", **options):
        """The response, with its `text`."""
        connection = self.connect()
        try:
            connection.request(method, target, **options)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def target(self, topic, **fields):
        """A list is joined by commas, and `from_` is `from`."""
        pairs = ((key.rstrip("_"), value if isinstance(value, list) else [value])
                 for key, value in fields.items())
        return f"{self.root}{topic}?" + "&".join(f"{key}={','.join(map(str, values))}"
                                                 for key, values in pairs)

    def ask(self, topic, **fields):
        response = self.request(self.target(topic, **fields))
        assert response.status == 200, response.text
        return json.loads(response.text)

    def wait(self):
        """The summary, once all has been read and counted."""
        while not (summary := self.ask("summary"))["counted"]:
            time.sleep(0.03)
        return summary
