"""A real Slurm of one node, with a munge of its own, on loopback. All that it has is in one folder."""
import getpass
import itertools
import os
import shutil
import socket
import subprocess
import time

import harness

SEARCHED = os.environ["PATH"] + ":/usr/sbin"
SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
MessageTimeout=60
MailProg=/bin/true
MpiDefault=none
ReturnToService=2
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=node Default=YES State=UP
"""


def is_installed():
    return all(shutil.which(name, path=SEARCHED) for name in ("munged", "slurmctld", "slurmd", "sbatch"))


def is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def free_ports():
    """Below those that the kernel hands out, so that no other test takes one before the daemons do."""
    return list(itertools.islice(filter(is_free, range(20000 + os.getpid() % 10000, 32768)), 2))


class Cluster:

    def __init__(self, folder):
        self.folder, self.daemons = folder, []
        self.env = {**os.environ, "SLURM_CONF": str(folder / "slurm.conf"), "PATH": SEARCHED}

    def start(self):
        folder = self.folder
        (folder / "slurm.conf").write_text(
            SETTINGS.format(folder=folder, host=socket.gethostname().partition(".")[0], ports=free_ports(),
                            user=getpass.getuser()))
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o400)
        self.launch("munged", "--foreground", "--force", f"--key-file={folder}/key",
                    f"--socket={folder}/munge.socket", f"--pid-file={folder}/munge.pid",
                    f"--seed-file={folder}/seed")
        self.wait_until((folder / "munge.socket").exists)
        self.launch("slurmctld", "-D", "-i")
        self.launch("slurmd", "-D", "-N", "node")
        self.wait_until(
            lambda: self.run("sinfo", "--noheader", "--format=%T", status=None).stdout == "idle\n")

    def launch(self, *command):
        with open(self.folder / f"{command[0]}.log", "w") as log:
            self.daemons.append(
                subprocess.Popen(command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log))

    def wait_until(self, condition):
        deadline = time.monotonic() + 180
        while not condition():
            if time.monotonic() > deadline or any(daemon.poll() is not None for daemon in self.daemons):
                raise AssertionError("\n".join(log.read_text()[-2000:] for log in self.folder.glob("*.log")))
            time.sleep(0.1)

    def run(self, *command, env=None, **options):
        return harness.run(*command, env={**self.env, **(env or {})}, **options)

    def stop(self):
        for daemon in reversed(self.daemons):
            daemon.terminate()
            try:
                daemon.wait(20)
            except subprocess.TimeoutExpired:
                daemon.kill()
                daemon.wait()
