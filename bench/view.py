"""`retread view` on 4 GB of trace, in Chromium: how soon it shows, how fast it zooms, and its memory."""
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import BUILD, RETREAD, SOURCE, Command, Table, run_once
from report import Browser

MEGABYTES = int(os.environ.get("RETREAD_VIEW_MEGABYTES", 4096))
MOVES = 120
NARROWEST_NS = 100

UNTIL_MARK = """new Promise(resolve => new PerformanceObserver(
    marks => marks.getEntriesByName('%s').length && resolve()
).observe({type: 'mark', buffered: true}))"""
# A move ends when the page has drawn the calls that it fetched for exactly that span.
MOVE = """new Promise(resolve => {
    const start = performance.now();
    new PerformanceObserver((marks, observer) => {
        if (!marks.getEntriesByName('drawn').some(mark => mark.detail.from === %d)) return;
        observer.disconnect();
        resolve(performance.now() - start);
    }).observe({type: 'mark'});
    location.hash = 'span=%d_%d';
})"""


def write_recording(folder: str) -> Path:
    environment = {**os.environ, "PYTHONPATH": str(SOURCE / "tests/support"), "RETREAD_BUILD": str(BUILD)}
    subprocess.run([sys.executable, str(SOURCE / "tests/report/long_run.py"), str(MEGABYTES), folder],
                   env=environment, check=True)
    return Path(folder, "perf.data")


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def renderers(pid: int) -> list[int]:
    """Among a process's descendants."""
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                for child in (task / "children").read_text().split()]
    own = [pid] if b"--type=renderer" in Path(f"/proc/{pid}/cmdline").read_bytes() else []
    return own + [each for child in children for each in renderers(child)]


def time_moves(browser: Browser) -> list[float]:
    """Zooms to scales spread evenly over the logarithm, each followed by a pan of half the view."""
    span = int(browser.evaluate("fetch('summary').then(async answer => (await answer.json()).span)"))
    choices, times = random.Random(1), []
    for number in range(MOVES // 2):
        length = int(NARROWEST_NS * (span / 1.6 / NARROWEST_NS)**choices.random())
        start = choices.randrange(1, span - length * 3 // 2)
        for first in start, start + length // 2:
            times.append(float(browser.evaluate(MOVE % (first, first, first + length))))
            time.sleep(0.3 * (number % 2))  # so that half of them interrupt the count of the span before
    return sorted(times)


def main() -> int:
    table = Table(f"The viewer, on {MEGABYTES:,} MB of trace")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        recording = write_recording(scratch)
        profile = run_once(Command([RETREAD, "profile", recording]))
        browser = Browser(Path(scratch, "profile"))
        with browser.process:
            start = time.perf_counter()
            with subprocess.Popen([RETREAD, "view", "--no-open", recording], stdout=subprocess.PIPE,
                                  text=True) as server:
                try:
                    assert server.stdout
                    browser.seconds_to_open(server.stdout.readline().strip())
                    table.row("until the page shows", time.perf_counter() - start, ceiling=1, unit="s")
                    browser.evaluate(UNTIL_MARK % "read")
                    seconds = time.perf_counter() - start
                    table.row("until all can be browsed, against profile", seconds / profile.seconds,
                              ceiling=1.5,
                              detail=f"{seconds:.1f} s against {profile.seconds:.1f} s")
                    times = time_moves(browser)
                    table.row("a zoom or a pan, 95th percentile", times[len(times) * 95 // 100], ceiling=150,
                              unit="ms",
                              detail=f"median {times[len(times) // 2]:.0f} ms, longest {times[-1]:.0f} ms")
                    browser.evaluate(UNTIL_MARK % "counted")
                    table.row("until its profile is exact, against profile",
                              (time.perf_counter() - start) / profile.seconds,
                              detail="a second pass, which paused for those moves")
                    table.row("the server's peak memory", peak_megabytes(server.pid), ceiling=500, unit="MB")
                    table.row("the page's peak memory",
                              max(map(peak_megabytes, renderers(browser.process.pid))),
                              ceiling=300, unit="MB", detail="all of its renderer process")
                finally:
                    server.send_signal(signal.SIGINT)
    return table.status()


if __name__ == "__main__":
    sys.exit(main())
