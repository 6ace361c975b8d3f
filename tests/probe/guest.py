"""Runs shell commands in a QEMU guest with Debian's kernel. It has no network, and no disk of the host's."""
import base64
import io
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness import cache_lock, run

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
cd /results
for step in /steps/*; do
    name=${step#*-}
    timeout 100 sh $step >$name.out 2>$name.err </dev/null
    echo $? >$name.status
done
tar -cz . | base64 >/dev/ttyS1
poweroff -f
"""


def fetch():
    """The folder with `vmlinuz` and `busybox`, which come from Debian's packages on first use."""
    with cache_lock("guest") as folder:
        if not (folder / "vmlinuz").exists():
            work = folder / "packages"
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir(parents=True)
            needs = run("apt-cache", "depends", "linux-image-amd64").stdout
            kernel = re.search(r"linux-image-\d\S+", needs)[0]
            run("apt-get", "download", "busybox-static", kernel, cwd=work)
            run("sh", "-ec", "dpkg-deb -x busybox-static_*.deb . && "
                "dpkg-deb --fsys-tarfile linux-image-*.deb | tar -x --occurrence=1 "
                f"./boot/vmlinuz-{kernel.removeprefix('linux-image-')}", cwd=work)
            next(work.glob("**/bin/busybox")).rename(folder / "busybox")
            next(work.glob("boot/vmlinuz-*")).rename(folder / "vmlinuz")
            shutil.rmtree(work)
    return folder


class Guest:
    def __init__(self, folder):
        self.folder, self.root, self.results = folder, folder / "root", folder / "results"
        for name in "proc", "sys", "dev", "tmp", "steps", "results":
            (self.root / name).mkdir(parents=True)

    def add(self, source, path=None):
        """Copies a file in, by default under its own path, with the libraries that it needs."""
        libraries = re.findall(r"(/\S+) \(0x", run("ldd", source, status=None).stdout)
        for original, place in (source, path or source), *zip(libraries, libraries):
            copy = self.root / Path(place).relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(original, copy)

    def boot(self, steps):
        """Runs the named commands in order, and returns how each ended. Their files land in `results`."""
        files = fetch()
        self.add(files / "busybox", "/bin/busybox")
        (self.root / "init").write_text(INIT)
        for number, (name, command) in enumerate(steps.items()):
            (self.root / f"steps/{number:03}-{name}").write_text(command)
        run("sh", "-ec", "chmod -R a+rX .; chmod +x init; find . | cpio -o -H newc -R 0:0 >../initrd",
            cwd=self.root)
        console = run("qemu-system-x86_64", "-accel", "tcg", "-smp", 2, "-m", 768, "-nodefaults",
                      "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio",
                      "-serial", "file:answer", "-kernel", files / "vmlinuz", "-initrd", "initrd",
                      "-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests",
                      cwd=self.folder, timeout=540).stdout
        answer = base64.b64decode((self.folder / "answer").read_bytes())
        if not answer:
            raise AssertionError(f"the guest gave no results:\n{console}")
        with tarfile.open(fileobj=io.BytesIO(answer)) as archive:
            archive.extractall(self.results)
        return {name: self.outcome(name, command) for name, command in steps.items()}

    def outcome(self, name, command):
        status, output, messages = ((self.results / f"{name}.{part}").read_text(errors="replace")
                                    for part in ("status", "out", "err"))
        return subprocess.CompletedProcess(command, int(status), output, messages)
