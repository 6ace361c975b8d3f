"""What `retread view` answers, against the other commands, and what it refuses."""
import json
import os
import random
import re
import socket
import time

import harness
import long_run
import scenes
from harness import retread
from reports import calls_of
from served import Server


def listed_calls(*arguments):
    """In the form of reports.Call."""
    rows = map(json.loads, retread("calls", "--format", "json", *arguments).stdout.splitlines())
    return [(row["name"], row["tid"], row["depth"], row["start_ns"], row["end_ns"], row["instructions"])
            for row in rows if "name" in row]


def time_option(summary, start, end):
    return "--time", ",".join(f"{int(summary['origin'], 16) + at}ns" for at in (start, end))


class Served(harness.TestCase):
    def serve(self, *arguments, **options):
        server = Server(*arguments, **options)
        self.addCleanup(server.stop)
        return server, server.wait()


class Answers(Served):
    """An index of few calls makes it decode as it would in a long run."""

    def spans(self, summary, longest):
        choices = random.Random(5)
        for _ in range(6):
            start = choices.randrange(summary["span"])
            yield start, min(summary["span"], start + int(longest**choices.random()))

    def test_a_span_has_the_calls_of_calls_with_time(self):
        for recording in scenes.recorded("pool"), long_run.write(1, self.folder):
            every = listed_calls(recording)
            for room in 50, 10**6:
                server, summary = self.serve("--max-calls", room, recording)
                origin = int(summary["origin"], 16)
                for start, end in self.spans(summary, 100_000):
                    first, last = origin + start, origin + end
                    shown = calls_of(server.ask("calls", from_=start, to=end, width=16384), summary)
                    self.assertCountEqual(shown,
                                          [call for call in every if call[3] <= last and call[4] >= first])
                    inside = [[call for call in calls if first < call[3] and call[4] < last]
                              for calls in (shown,
                                            listed_calls(*time_option(summary, start, end), recording))]
                    self.assertCountEqual(*inside)

    def test_a_wide_span_has_the_stacks_at_each_step(self):
        recording = long_run.write(1, self.folder)
        every = listed_calls(recording)
        for room in 20_000, 10**6:
            server, summary = self.serve("--max-calls", room, recording)
            for share in 1, 8:
                end = summary["span"] // share
                answer = server.ask("calls", from_=0, to=end, width=500)
                step, last = answer["timeline"]["step"], int(summary["origin"], 16) + end
                self.assertLessEqual(step, 3 * end / 500)
                self.assertEqual(calls_of(answer, summary),
                                 [call for call in every if call[3] // step != call[4] // step
                                  and call[3] <= last])

    def test_only_the_lanes_that_are_asked_for(self):
        server, summary = self.serve(scenes.recorded("pool"))
        answer = server.ask("calls", from_=0, to=summary["span"], width=800, lanes=[2, 1, 2, 0, 0, 1])
        self.assertEqual(set(zip(answer["timeline"]["thread"], answer["timeline"]["depth"])),
                         {(0, 0), (2, 1), (2, 2)})

    def test_the_profile_of_a_span_and_a_thread(self):
        recording = scenes.recorded("pool")
        server, summary = self.serve(recording)
        thread = summary["threads"][2]
        start, end = (2 * thread["start"] + thread["end"]) // 3, thread["end"]
        answer = server.ask("profile", from_=start, to=end, threads=2)
        for weight in "instructions", "time":
            rows = json.loads(retread("profile", "--format", "json", "--weight", weight, "--tid",
                                      thread["tid"],
                                      *time_option(summary, start, end), recording).stdout)["functions"]
            answered = scenes.records(answer, answer["paths"][weight]["rows"], "self", "total", "calls")
            self.assertCountEqual(answered,
                                  [(row["name"], row["self"], row["total"], row["calls"]) for row in rows])

    def test_the_instructions_of_a_span(self):
        recording = scenes.recorded("steps")
        server, summary = self.serve(recording)
        call = [call for call in listed_calls(recording) if call[0] == "tiny"][250]
        start, end = (at - int(summary["origin"], 16) for at in call[3:5])
        answer = server.ask("instructions", from_=start - 5, to=end + 5, thread=0)
        listed = retread("insns", "--format", "addr", *time_option(summary, start - 5, end + 5),
                         recording).stdout
        self.assertEqual([int(row["address"], 16) for row in answer["instructions"]],
                         [int(line, 16) for line in listed.split()][:2000])
        self.assertIn("    sink++;", [row.get("source") for row in answer["instructions"]])

    def test_a_search_steps_through_every_call_in_both_directions(self):
        recording = scenes.recorded("pool")
        server, summary = self.serve("--max-calls", 50, recording)
        origin, heavy = int(summary["origin"], 16), summary["functions"]["name"].index("heavy")
        expected = sorted(call[3:5] for call in listed_calls(recording) if call[0] == "heavy")
        self.assertEqual(sum(server.ask("density", functions=[heavy, 1])["counts"]), len(expected))
        for backward, numbers in (0, [*range(1, 9), 1]), (1, [*range(8, 0, -1), 8]):
            cursor = dict(at=backward * summary["span"])
            for number in numbers:
                found = server.ask("find", functions=[heavy, 1], backward=backward, **cursor)
                call = found["call"]
                self.assertEqual((found["number"], found["count"],
                                  (origin + call["start"], origin + call["end"])),
                                 (number, 8, expected[number - 1]))
                cursor = dict(at=call["start"], thread=call["thread"], depth=call["depth"])

    def test_a_trace_without_time(self):
        server, summary = self.serve("--max-calls", 1, scenes.untimed())
        self.assertEqual([call[3:5]
                          for call in calls_of(server.ask("calls", from_=0, to=101, width=900), summary)],
                         [(0, 60), (60, 101)])
        rows = server.ask("instructions", from_=59, to=61, thread=0)["instructions"]
        self.assertEqual([row["text"].split()[0] for row in rows], ["jnz", "nop", "jnz"])


class Guards(Served):
    def setUp(self):
        super().setUp()
        self.server, self.summary = self.serve(scenes.recorded("steps"))

    def refuses(self, status, target, **options):
        response = self.server.request(target, **options)
        self.assertEqual(response.status, status, target[:200])
        self.assertNotIn("scenes", response.text)
        self.assertEqual(self.server.ask("summary"), self.summary)

    def test_it_prints_one_address_and_listens_on_loopback_only(self):
        self.assertRegex(self.server.address, r"^http://127\.0\.0\.1:\d+/[0-9a-f]{32}/$")
        with open("/proc/net/tcp") as table:
            self.assertEqual(re.findall(rf"(\w+):{self.server.port:04X} 0+:0+ 0A", table.read()),
                             ["0100007F"])
        other = Server(scenes.recorded("steps"))
        self.assertNotEqual(other.root, self.server.root)
        self.assertEqual(other.stop()[0], "")

    def test_a_request_needs_the_key(self):
        root = self.server.root
        wrong = root[:-2] + ("1" if root[-2] == "0" else "0") + "/"
        for target in ("/", "/summary", wrong, wrong + "summary", root[:-2] + "/", root[:-1] + "0/", "/x"
                       + root):
            self.refuses(403, target)
        self.assertEqual(self.server.request(root[:-1]).getheader("Location"), root)

    def test_a_request_needs_a_loopback_host(self):
        for host in ("example.invalid", "127.0.0.1.example.invalid", "localhost:80@example.invalid",
                     "localhos", ""):
            self.refuses(403, self.server.root, headers={"Host": host})
        self.assertEqual(self.server.request(self.server.root, headers={"Host": "LocalHost:1234"}).status,
                         200)
        with socket.create_connection(("127.0.0.1", self.server.port)) as connection:
            connection.sendall(f"GET {self.server.root} HTTP/1.0\r\n\r\n".encode())
            self.assertIn(b" 403 ", connection.makefile("rb").readline())

    def test_it_serves_no_file(self):
        secret = self.write("secret.c", "scenes")
        for name in (secret, f"..{secret}", f"%2e%2e{secret}", f"summary/..{secret}", scenes.SOURCE,
                     "steps.data"):
            self.refuses(404, f"{self.server.root}{name}")
        for question in (f"source?file={secret}", f"source?function={secret}",
                         f"source?function=0&file={secret}"):
            self.refuses(400, self.server.root + question)
        self.refuses(405, self.server.root, method="DELETE")

    def test_absurd_parameters(self):
        span = "from=0&to=9"
        for question in [
                "calls", f"calls?{span}", f"calls?{span}&width=0", f"calls?{span}&width=99999",
                "calls?from=9&to=0&width=1", "calls?from=-1&to=0&width=1", "calls?from=0&to=1e9&width=1",
                f"calls?from=0&to={10**30}&width=1", f"calls?{span}&width=1&width=1",
                         f"calls?{span}&width=1,",
                f"calls?{span}&width=1&lanes=0,0", f"calls?{span}&width=1&lanes=7,0,1",
                         f"profile?{span}&threads=7",
                f"instructions?{span}&thread=7", "source?function=999999", "density?functions=0,2000000000",
                "find?functions=2000000000,2000000000&at=0", "summary?&&", "summary?known",
                         "summary?known=%31"]:
            self.refuses(400, self.server.root + question)
        self.refuses(414, self.server.root + "summary?known=" + "1" * 600_000)
        self.assertTrue(self.server.ask("calls", from_=2**62, to=2**62, width=1,
                                        known=2**31)["timeline"]["depth"])

    def test_a_port_that_is_taken(self):
        result = retread("view", "--no-open", "--port", self.server.port, scenes.recorded("steps"), status=1)
        self.assertEqual(result.stdout, "")
        self.assertRegex(result.stderr, f"127.0.0.1:{self.server.port}: Address already in use; .*--port")
        self.assertIn("--port", retread("view", "--port", 65536, status=2).stderr)

    def test_only_view_needs_the_http_library(self):
        self.write("libmicrohttpd.so.12", "not a library")
        broken = {**os.environ, "LD_LIBRARY_PATH": str(self.folder)}
        self.assertIn("instructions", retread("stats", scenes.recorded("steps"), env=broken).stdout)
        result = retread("view", "--no-open", scenes.recorded("steps"), env=broken, status=1)
        self.assertRegex(result.stderr, "libmicrohttpd.so.12: .*; install libmicrohttpd")

    def test_the_browser_gets_an_address_that_works_once(self):
        browser = self.write("browser",
                             f'#!/bin/sh\necho "$1" > {self.folder}/new; mv {self.folder}/new "$0.url"\n')
        browser.chmod(0o755)
        server, _ = self.serve(scenes.recorded("steps"), opens=True,
                               env={**os.environ, "BROWSER": str(browser)})
        while not (self.folder / "browser.url").exists():
            time.sleep(0.01)
        address = (self.folder / "browser.url").read_text().strip()
        target = address.removeprefix(f"http://127.0.0.1:{server.port}")
        self.assertNotEqual(target, server.root)
        self.assertEqual(server.request(target).getheader("Location"), server.root)
        self.assertEqual(server.request(target).status, 403)


if __name__ == "__main__":
    harness.main()
