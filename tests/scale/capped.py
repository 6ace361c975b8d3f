"""Runs the command with little memory, few descriptors and a generous limit on CPU time."""
import json
import subprocess

import harness

CPU_SECONDS, DESCRIPTORS = 100, 32
# A thread's stack counts as memory, so the number of threads must not depend on the machine.
JOBS = "--jobs", 2


def retread(*arguments, megabytes=64, seconds=CPU_SECONDS, **options):
    """The cap is on all memory that it may write to, whether it does or not."""
    caps = f"--data={megabytes << 20}", f"--stack={1 << 20}", f"--cpu={seconds}", f"--nofile={DESCRIPTORS}"
    return harness.run("prlimit", *caps, harness.RETREAD, *arguments, timeout=550, **options)


def count_lines(*arguments, **options):
    with subprocess.Popen(["wc", "-l"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as counter:
        retread(*arguments, stdout=counter.stdin, **options)
        return int(counter.communicate()[0])


def parsed(*arguments, **options):
    return json.loads(retread(*arguments, **options).stdout)
