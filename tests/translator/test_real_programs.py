"""Programs that we did not write behave as they do natively, and their recordings have no gaps."""
import http.client
import os
import re
import signal
import socket
import subprocess
import time

import harness
from translated import PROGRAMS, TranslatorCase

# Whole modules take minutes, nearly all of it asleep. To run one: RETREAD_PYTHON_TESTS=test_signal.
PYTHON_TESTS = os.environ.get("RETREAD_PYTHON_TESTS", """
    test_mmap test_signal.PosixTests test_signal.WakeupFDTests test_signal.RaiseSignalTest
    test_signal.PendingSignalsTests.test_sigpending test_signal.PendingSignalsTests.test_pthread_sigmask
    test_threading.ThreadTests.test_various_ops
    test_threading.ThreadTests.test_main_thread_after_fork_from_nonmain_thread
    test_threading.LockTests test_subprocess.RunFuncTestCase.test_capture_output
    test_subprocess.POSIXProcessTestCase.test_kill
    test_subprocess.POSIXProcessTestCase.test_run_abort
    test_subprocess.POSIXProcessTestCase.test_restore_signals
    test_subprocess.POSIXProcessTestCase.test_exception_bad_executable""").split()

NGINX_SETTINGS = """
daemon off; worker_processes 2; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server { listen 127.0.0.1:%d; location / { return 200 "$request_uri"; } }
}"""


class Languages(TranslatorCase):
    def test_python_with_its_own_tests(self):
        names = [f"test.{name}" for name in PYTHON_TESTS]
        recorded = self.assert_unnoticed("/usr/bin/python3", "-m", "unittest", "--buffer", *names)
        self.assertGreater(int(re.search(r"^Ran (\d+) tests", recorded.stderr, re.M)[1]), 30)

    def test_go(self):
        with harness.cache_lock("go-build") as cache:
            harness.run("go", "build", "-o", self.folder / "workers", PROGRAMS / "workers.go",
                        env={**os.environ, "GOCACHE": str(cache), "GOPATH": str(self.folder)})
        self.assertIn("nil pointer", self.assert_unnoticed("./workers").stdout)

    def test_rust(self):
        harness.run("rustc", "-o", self.folder / "workers", PROGRAMS / "workers.rs")
        recorded = self.assert_unnoticed("./workers", status=128 + signal.SIGABRT)
        self.assertIn("overflowed its stack", recorded.stderr)

    def test_java(self):
        harness.run("javac", "-d", self.folder, PROGRAMS / "Workers.java")
        self.assert_unnoticed("java", "-cp", ".", "Workers")

    def test_node(self):
        self.assert_unnoticed("node", "-e", r"""
            const add = (a, b) => a + b;
            let sum = 0;
            for (let i = 0; i < 3e5; i++) sum = add(sum, i % 7);
            console.log(sum, add("optimised, ", "then not"), "a1b22c333".repeat(999).match(/\d{3}/g).length);
            console.log(require("child_process").execSync("echo child").toString());""")

    def test_luajit(self):
        self.assert_unnoticed("luajit", "-e", """
            local sum = 0
            for round = 1, 3 do
                for i = 1, 1e5 do
                    if i % (round + 2) == 0 then sum = sum + i elseif i % 11 == 0 then sum = -sum end
                end
                jit.flush()
            end
            print(sum, pcall(error, "unwound"))""")


class Tools(TranslatorCase):
    def test_make_with_gcc(self):
        for number in range(4):
            self.write(f"part{number}.c", f"int part{number}(int x) {{ return x * {number + 2}; }}\n")
        self.write("main.c", "int part0(), part3(); int main() { return part0(part3(1)) - 10; }\n")
        self.write("Makefile",
                   "all: main.o part0.o part1.o part2.o part3.o\n\tgcc $^; ./a.out && sum a.out\n")
        self.assert_unnoticed("make", "-s", "-B", "-j4")

    def test_git(self):
        dates = {f"GIT_{who}_DATE": "2020-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")}
        self.assert_unnoticed("sh", "-ec", """
            rm -rf first second; git init -q first; cd first
            git config user.name test; git config user.email test@example.com
            for i in 1 2 3; do seq $i 500 > file$i; git add .; git commit -qm "number $i"; done
            git gc -q; git clone -q --no-local . ../second; git -C ../second log --stat""",
                              env={**os.environ, **dates, "HOME": str(self.folder)})


class Servers(TranslatorCase):
    def setUp(self):
        super().setUp()
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.port = unused.getsockname()[1]

    def start(self, *command):
        self.server = subprocess.Popen([str(word) for word in (*self.recorder(), "--", *command)],
                                       stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
                                       cwd=self.folder, start_new_session=True)
        self.addCleanup(lambda: self.server.poll() is None and os.killpg(self.server.pid, signal.SIGKILL))
        for _ in range(3000):
            with socket.socket() as client:
                if self.server.poll() is not None or not client.connect_ex(("127.0.0.1", self.port)):
                    return
            time.sleep(0.02)

    def finish(self):
        self.server.terminate()
        _, messages = self.server.communicate(timeout=60)
        self.assertEqual(self.server.returncode, 0, messages)
        self.assert_whole(subprocess.CompletedProcess([], 0, stderr=messages))

    def test_redis(self):
        def ask(*words):
            return harness.run("redis-cli", "-p", self.port, *words).stdout.strip()

        self.start("redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", "")
        harness.run("redis-benchmark", "-p", self.port, "-n", 5000, "-c", 10, "-t", "set,incr,lpush", "-q")
        self.assertEqual((ask("get", "counter:__rand_int__"), ask("llen", "mylist")), ("5000", "5000"))
        ask("bgsave")
        while "rdb_bgsave_in_progress:1" in ask("info", "persistence"):
            time.sleep(0.02)
        self.assertIn("rdb_last_bgsave_status:ok", ask("info", "persistence"))
        self.finish()
        self.assertEqual(self.calls_of("incrCommand"), 5000)

    def test_nginx(self):
        self.folder.chmod(0o755)
        settings = self.write("nginx.conf", NGINX_SETTINGS % self.port)
        self.start("/usr/sbin/nginx", "-p", self.folder, "-c", settings)
        clients = [http.client.HTTPConnection("127.0.0.1", self.port, timeout=60) for _ in range(10)]
        for number in range(200):
            for client in clients:
                client.request("GET", f"/{number}")
            self.assertEqual({client.getresponse().read() for client in clients}, {b"/%d" % number})
        for client in clients:
            client.close()
        self.finish()
        self.assertEqual(self.calls_of("ngx_http_process_request"), 2000)


if __name__ == "__main__":
    harness.main()
