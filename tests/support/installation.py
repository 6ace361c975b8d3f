"""Installed trees, for the tests of packaging and of the manual."""
import os
import re
import tempfile
import unittest
from pathlib import Path

from harness import BUILD, SOURCE, retread, run


def needs_packages(*lists):
    """Skips unless the packages of these files in scripts/packages are installed."""
    status = Path("/var/lib/dpkg/status")
    installed = re.findall(r"^Package: (\S+)\n(?:Essential: .*\n|Protected: .*\n)*Status: \w+ ok installed",
                           status.read_text() if status.exists() else "", re.M)
    wanted = {name for stem in lists
              for name in (SOURCE / f"scripts/packages/{stem}.txt").read_text().split()}
    return unittest.skipUnless(wanted <= set(installed),
                               f"needs Debian packages: run scripts/install-packages {' '.join(lists)}")


def module_folder():
    """A scratch folder that lasts until the tests of this file have run."""
    return Path(unittest.enterModuleContext(tempfile.TemporaryDirectory(prefix="retread-test-"))).resolve()


class Tree:
    def __init__(self, prefix):
        self.prefix = prefix
        self.libraries = next(prefix.rglob("libretread.a")).parent
        self.examples = prefix / "share/doc/retread/examples"
        # Without a sysfs there is no PT, so every machine records with the emulator.
        self.environment = {"PATH": f"{prefix}/bin:{os.defpath}", "CMAKE_PREFIX_PATH": str(prefix),
                            "PKG_CONFIG_PATH": str(self.libraries / "pkgconfig"), "LC_ALL": "C.UTF-8",
                            "SYSFS_PATH": str(prefix / "no-sysfs")}


def install_this_build():
    stage = module_folder()
    # Everything is in this component. Naming it spares the manifest of a real installation.
    run("cmake", "--install", BUILD, "--component", "Unspecified", env={**os.environ, "DESTDIR": stage})
    return Tree(next(stage.rglob("bin/retread")).parents[1])


def options_in_help():
    """The long options of each command."""
    return {command: re.findall(r"^  (?:-\w, )?(--\S+)", retread(command, "--help").stdout, re.M)
            for command in re.findall(r"^  (\w+) ", retread("--help").stdout, re.M)}
