"""Runs the commands of the guide and of the library's page as typed, and compares what they print."""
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
    """Without what differs from one compiler or run to the next: numbers, units of time and folders."""
    line = re.sub(r"(?<![\w.])/\S*/", "/", line)
    return " ".join(re.sub(r"\b\d[\da-fx.]*( [num]?s\b)?", "0", line).split())


class Pages(harness.TestCase):
    def follow(self, page):
        tree = install_this_build()
        shutil.copytree(tree.examples, self.folder, dirs_exist_ok=True)
        self.assertGreater(len(steps(page)), 4)
        for commands, shown in steps(page):
            printed = run("bash", "-e", "-o", "pipefail", "-c", commands, cwd=self.folder,
                          env={**tree.environment, "LD_LIBRARY_PATH": str(tree.libraries)}).stdout
            remaining = map(outline, printed.splitlines())
            for line in shown.splitlines():
                if line.strip() not in ("", "..."):
                    self.assertIn(outline(line), remaining, f"{commands}printed:\n{printed}")

    def test_the_guide(self):
        self.follow("guide.md")

    def test_the_library(self):
        self.follow("library.md")

    def test_each_example_is_in_one_of_them(self):
        commands = "".join(commands for page in ("guide.md", "library.md") for commands, _ in steps(page))
        for example in SOURCE.glob("examples/*.c"):
            self.assertIn(example.name, commands)


if __name__ == "__main__":
    harness.main()
