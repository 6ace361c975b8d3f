"""How fast a corpus program's report is written, its size, and the time until Chromium has drawn it."""
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from measure import PROGRAMS, Table, geometric_mean, race, refdecode_on, retread_on

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--window-size=1440,900",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"]
# The page sets this mark once it has drawn its views.
MILLISECONDS_UNTIL_SHOWN = """new Promise(resolve => new PerformanceObserver(
    marks => marks.getEntriesByName('shown').forEach(mark => resolve(mark.startTime))
).observe({type: 'mark', buffered: true}))"""


class Browser:
    """Chromium, which takes DevTools commands on descriptor 3 and answers on 4."""

    def __init__(self, folder: Path) -> None:
        flags = [*FLAGS, f"--user-data-dir={folder}", *["--no-sandbox"] * (os.geteuid() == 0)]
        script = 'exec timeout 1200 chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self.process = subprocess.Popen(["sh", "-c", script, "sh", *flags, "about:blank"],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.session: dict[str, str] = {}
        target = self.ask("Target.createTarget", url="about:blank")
        self.session = self.ask("Target.attachToTarget", flatten=True, **target)

    def ask(self, method: str, **parameters: object) -> Any:
        commands, answers = self.process.stdin, self.process.stdout
        assert commands and answers
        command = dict(id=1, method=method, params=parameters, **self.session)
        commands.write(json.dumps(command).encode() + b"\0")
        commands.flush()
        message = b""
        while byte := answers.read(1):
            message += byte
            if byte == b"\0":
                answer, message = json.loads(message[:-1]), b""
                if "id" in answer:
                    return answer["result"]
        sys.exit("chromium ended early")

    def evaluate(self, promise: str) -> Any:
        return self.ask("Runtime.evaluate", expression=promise, awaitPromise=True)["result"].get("value")

    def seconds_to_open(self, address: str) -> float:
        self.ask("Page.navigate", url=address)
        return float(self.evaluate(MILLISECONDS_UNTIL_SHOWN)) / 1000


def time_writing(table: Table, pages: dict[str, Path]) -> None:
    speedups, gains = [], []
    for name, page in pages.items():
        one, two, peer = race(*(retread_on(name, "report", "--jobs", jobs, "-o", page) for jobs in "12"),
                              refdecode_on(name))
        speedups.append(table.speedup(f"report of {name}", one, peer))
        gains.append(one.seconds / two.seconds)
        table.row(f"size for {name}", page.stat().st_size / 1e6, ceiling=10, unit="MB")
    table.row("report, against refdecode blocks", geometric_mean(speedups), floor=3)
    table.row("report with --jobs 2, against one", geometric_mean(gains), floor=1.7)


def main() -> int:
    table = Table("The report")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        pages = {name: Path(scratch, f"{name}.html") for name in PROGRAMS}
        time_writing(table, pages)
        browser = Browser(Path(scratch, "profile"))
        with browser.process:
            for name, page in pages.items():
                # The very first one shares the processors with the browser's own start.
                times = [browser.seconds_to_open(page.as_uri()) for _ in range(3)]
                table.row(f"time to open for {name}", statistics.median(times), ceiling=2, unit="s",
                          detail=f"median of 3; the first took {times[0]:.2f} s")
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
