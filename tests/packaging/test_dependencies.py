"""CMake finds the libraries where other systems put them, and refuses a version that would not compile."""
import json
import shlex
import shutil
from pathlib import Path

import harness
from harness import SOURCE, run


class Dependencies(harness.TestCase):
    def configure(self, *options, status=0):
        return run("cmake", "-S", SOURCE, "-B", self.folder / "build", "-DRETREAD_TESTS=OFF", *options,
                   status=status)

    def test_zydis_3_is_refused_by_name_and_forgotten(self):
        self.write("old/include/Zydis/Zydis.h", "#define ZYDIS_VERSION (ZyanU64)0x0003000200010000\n")
        refusal = self.configure(f"-DCMAKE_PREFIX_PATH={self.folder}/old", status=1).stderr
        self.assertIn("retread needs Zydis 4", refusal)
        self.configure("-DCMAKE_PREFIX_PATH=")

    def test_the_demanglers_header_may_lie_directly_in_the_include_folder(self):
        headers = self.folder / "prefix/include"
        shutil.copytree("/usr/include/libiberty", headers)
        self.configure(f"-DCMAKE_PREFIX_PATH={headers.parent}")
        entry, = (entry for entry in json.loads((self.folder / "build/compile_commands.json").read_text())
                  if Path(entry["file"]) == SOURCE / "src/image/demangle.c")
        included = run(*shlex.split(entry["command"]), "-H", cwd=entry["directory"]).stderr
        self.assertIn(f" {headers}/demangle.h\n", included)


if __name__ == "__main__":
    harness.main()
