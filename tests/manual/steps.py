"""Runs the commands of a page as they are typed, and compares what they print with what the page shows."""
import re
import shutil

import harness
from harness import SOURCE, run
from installation import install_this_build


def steps(page):
    """Each `sh` block, with the `text` block that follows it, if one does."""
    text = (SOURCE / "docs" / page).read_text()
    return re.findall(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", text, re.M | re.S)


def outline(line):
    """Without what differs from one compiler or run to the next: numbers, units of time, bars and folders."""
    line = re.sub(r"(?<![\w.])/\S*/", "/", line)
    line = re.sub(r"\b[a-f]*\d[\da-fx.]*( [num]?s\b)?", "0", line)
    return " ".join(re.sub(r"#+", "#", line).split())


class PageTest(harness.TestCase):
    def follow(self, page):
        tree = install_this_build()
        shutil.copytree(tree.examples, self.folder, dirs_exist_ok=True)
        self.assertGreater(len(steps(page)), 4)
        (self.folder / "functions.sh").touch()
        for commands, shown in steps(page):
            # Each block has a shell of its own, but may call the functions of earlier blocks.
            script = f"source ./functions.sh\n{commands}declare -f >functions.sh"
            printed = run("bash", "-e", "-o", "pipefail", "-c", script, cwd=self.folder,
                          env={**tree.environment, "LD_LIBRARY_PATH": str(tree.libraries)}).stdout
            remaining = map(outline, printed.splitlines())
            for line in shown.splitlines():
                if line.strip() not in ("", "..."):
                    self.assertIn(outline(line), remaining, f"{commands}printed:\n{printed}")
