"""A stranger's way in: clone, make the .deb, install both ways, delete the clone, and use what is left."""
import json
import os
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import harness
from harness import SOURCE, run
from installation import Tree, module_folder, needs_packages

STAND_INS = {"pttc", "ptdump", "ptxed", "libipt.so", "libipt.so.2", "libsframe.so", "libsframe.so.0",
             "libsframe-2022.a", "sframe-api.h"}
MAINTAINER = {"DEBFULLNAME": "Test Packager", "DEBEMAIL": "packager@retread.example"}
needs_tools = needs_packages("build", "deb", "test-packaging", "test-replay")


def clone_working_tree(folder):
    """Through a repository of its own, so that changes which are not committed yet are tested too."""
    environment = {"PATH": os.environ["PATH"]}
    git = "git", "-c", "user.name=test", "-c", "user.email=", "--git-dir", folder / "origin.git"
    run(*git, "init", "--bare", env=environment)
    run(*git, "--work-tree", SOURCE, "add", "--all", env=environment, cwd=SOURCE)
    run(*git, "--work-tree", SOURCE, "commit", "-m", "Working tree", env=environment, cwd=SOURCE)
    run("git", "clone", (folder / "origin.git").as_uri(), folder / "clone", env=environment)
    return folder / "clone"


def private_dpkg(root, *arguments):
    return run("dpkg", f"--root={root}", f"--log={root}.log", "--force-not-root", "--force-bad-path",
               "--path-include=*", *arguments)


def install_deb(package, root):
    """The private root knows the system's packages, so dpkg checks the dependencies."""
    (root / "var/lib/dpkg").mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", root / "var/lib/dpkg")
    private_dpkg(root, "--install", package)
    return Tree(root / "usr")


@needs_tools
def setUpModule():
    global deb, from_deb, from_clone
    folder = module_folder()
    clone = clone_working_tree(folder)
    made = run(clone / "scripts/make-deb", env={**os.environ, **MAINTAINER}, timeout=1700)
    deb = Path(shutil.copy(made.stdout.splitlines()[-1], folder))
    run("cmake", "--install", clone / "build-deb", "--prefix", folder / "first-place")
    shutil.rmtree(clone)
    from_clone = Tree((folder / "first-place").rename(folder / "moved"))
    from_deb = install_deb(deb, folder / "root")


class Installed:
    """What must hold for either way to install."""

    def shell(self, script, **variables):
        return run("bash", "-ec", script, cwd=self.folder,
                   env={**self.tree.environment, "EXAMPLES": str(self.tree.examples), **variables}).stdout

    def assert_records(self, recorder, **variables):
        self.assertIn("it ran\n", self.shell(f"{recorder} echo it ran", **variables))
        self.assertRegex(self.shell("retread stats --json --strict"), r'"instructions": ?\d{5}')

    def libraries_of(self, program):
        return run("readelf", "-d", self.folder / program).stdout

    def test_it_records_a_program_and_writes_its_report(self):
        self.assert_records(f"{self.tree.prefix}/bin/retread record --", PATH=os.defpath)
        self.shell("cc -g -o calculator $EXAMPLES/calculator.c; echo 34+ | retread record -- ./calculator")
        self.assertIn("find_operation", self.shell("retread profile --strict"))
        self.assertRegex(self.shell("retread report --strict -o report.html; cat report.html"),
                         r"(?si)\A<!doctype html>.*</html>\s*\Z")

    def test_it_serves_the_viewer(self):
        self.shell("retread record -- true")
        with subprocess.Popen([self.tree.prefix / "bin/retread", "view", "--no-open"], cwd=self.folder,
                              env=self.tree.environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = server.stdout.readline().strip()
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                self.assertRegex(direct.open(address, timeout=60).read(), rb"(?si)\A<!doctype html>.*</html>")
                self.assertIsInstance(json.load(direct.open(address + "summary", timeout=60)), dict)
            finally:
                server.terminate()

    def test_it_replays_a_recording_in_gdb(self):
        self.shell("cc -g -o calculator $EXAMPLES/calculator.c; echo 34+ | retread record -- ./calculator")
        shown = self.shell("retread replay -- -nx -batch -ex 'break find_operation' -ex reverse-continue "
                           "-ex bt -ex finish")
        self.assertRegex(shown, r"(?s)#0  find_operation .* main .*Value returned is <unavailable>")

    def test_an_example_builds_through_pkg_config(self):
        self.shell("cc -o shared $EXAMPLES/record_command.c $(pkg-config --cflags --libs retread)")
        self.assertIn("libretread.so.0", self.libraries_of("shared"))
        self.assert_records("./shared", LD_LIBRARY_PATH=str(self.tree.libraries), PATH=os.defpath)

    def test_all_of_the_static_library_links_through_pkg_config(self):
        whole = f"-Wl,--whole-archive,{self.tree.libraries}/libretread.a,--no-whole-archive,--as-needed"
        for flags in ("$(pkg-config --cflags --libs retread-static)",
                      f"{whole} $(pkg-config --cflags --libs --static retread)"):
            self.shell(f"cc -o static $EXAMPLES/record_command.c {flags}")
            self.assertNotIn("libretread", self.libraries_of("static"))
            self.assert_records("./static")

    def test_the_examples_build_through_cmake(self):
        self.shell("cmake -S $EXAMPLES -B . && cmake --build .")
        self.assertIn("libretread.so.0", self.libraries_of("record_command"))
        self.assertNotIn("libretread", self.libraries_of("record_command_static"))
        self.assert_records("./record_command", PATH=os.defpath)
        self.assert_records("./record_command_static")

    def test_the_stand_ins_work_from_a_folder_of_their_own(self):
        compat = self.tree.libraries / "retread/compat"
        found = [path for path in self.tree.prefix.rglob("*") if path.name in STAND_INS]
        self.assertEqual({path.name for path in found}, STAND_INS)
        self.assertEqual([path for path in found if compat not in path.parents], [])
        self.assertEqual(self.shell("realpath $(pkg-config --variable=compatdir retread)"), f"{compat}\n")

        (self.folder / "trace.pt").write_bytes(b"\x02\x82" * 8 + b"\x02\x23")
        self.assertIn("psbend", self.shell(f"{compat}/bin/ptdump trace.pt"))
        self.shell("echo '#include <intel-pt.h>\nint main(void) { return !pt_errstr(0); }' | cc -xc - -lipt")
        self.assertIn(str(compat), self.shell("./a.out && ldd a.out", LD_LIBRARY_PATH=str(compat / "lib")))
        self.assertNotIn(str(compat), self.shell("ldd a.out", LD_LIBRARY_PATH=str(self.tree.libraries)))

    def test_each_command_has_its_manual_page(self):
        for command in os.listdir(self.tree.prefix / "bin"):
            self.assertIn(str(self.tree.prefix), self.shell(f"man -w {command}"))
        self.assertIn("--slower-than", self.shell("man retread record"))


class FromClone(Installed, harness.TestCase):
    tree = property(lambda self: from_clone)


class FromDeb(Installed, harness.TestCase):
    tree = property(lambda self: from_deb)


class Package(harness.TestCase):
    def field(self, name):
        return {entry.split()[0] for entry in run("dpkg-deb", "--field", deb, name).stdout.split(",")}

    def test_it_depends_on_what_it_links_and_recommends_what_it_runs(self):
        self.assertLessEqual({"libc6", "libdw1", "libelf1", "libzstd1", "libmicrohttpd12"},
                             self.field("Depends"))
        self.assertNotRegex(" ".join(self.field("Depends")), "libipt|binutils|retread")
        self.assertEqual(self.field("Recommends"), {"gdb", "linux-perf", "yasm"})

    def test_it_announces_no_stand_in_to_dpkg_or_the_loader(self):
        run("dpkg-deb", "--control", deb, self.folder)
        self.assertEqual(set(os.listdir(self.folder)), {"control", "md5sums", "shlibs", "triggers"})
        self.assertRegex((self.folder / "shlibs").read_text(), r"\Alibretread 0 retread .*\n\Z")
        self.assertEqual(set(os.listdir(from_deb.prefix.parent)), {"usr", "var"})
        linked = run("/sbin/ldconfig", "-nNXv", from_deb.libraries).stdout
        self.assertEqual(re.findall(r"^\t(\S+)", linked, re.M), ["libretread.so.0"])

    def test_zsh_finds_its_completion_where_debian_looks(self):
        self.assertTrue((from_deb.prefix / "share/zsh/vendor-completions/_retread").is_file())

    def test_lintian_misses_only_a_licence(self):
        result = run("lintian", "--no-cfg", "--tag-display-limit", "0", deb, status=None)
        self.assertEqual(re.findall(r"^[EW]: retread: (.*)", result.stdout, re.M), ["no-copyright-file"])

    def test_removal_leaves_nothing(self):
        root = install_deb(deb, self.folder / "root").prefix.parent
        private_dpkg(root, "--purge", "retread")
        self.assertEqual(list(root.rglob("*retread*")), [])


class MissingPackages(harness.TestCase):
    def test_cmake_names_them_all_and_the_script_that_installs_them(self):
        result = run("cmake", "-S", SOURCE, "-B", self.folder, "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY",
                     f"-DCMAKE_FIND_ROOT_PATH={self.folder}", status=1,
                     env={**os.environ, "PKG_CONFIG_LIBDIR": self.folder, "PKG_CONFIG_PATH": ""})
        named = set(re.findall(r"\S+-dev", result.stderr))
        self.assertLessEqual({"libzydis-dev", "libdw-dev", "libjansson-dev"}, named)
        self.assertLessEqual(named, set((SOURCE / "scripts/packages/build.txt").read_text().split()))
        self.assertIn("scripts/install-packages build", result.stderr)


if __name__ == "__main__":
    harness.main()
