"""The manual pages, and the links among the pages under docs/."""
import re

import harness
from harness import SOURCE, retread, run
from installation import install_this_build, needs_packages, options_in_help


@needs_packages("test-packaging")
class ManualPages(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.tree = install_this_build()
        cls.pages = cls.tree.prefix / "share/man/man1"

    def render(self, page):
        result = run("man", "--warnings=w", "-l", page, env={**self.tree.environment, "MANWIDTH": "80"})
        self.assertEqual(result.stderr, "", page)
        return result.stdout

    def test_every_page_renders_without_a_warning_and_fits(self):
        for page in self.pages.iterdir():
            self.assertLessEqual(max(map(len, self.render(page).splitlines())), 80, page)
            self.assertIn(f'"{page.stem} - ', run("lexgrog", page).stdout)

    def test_the_overview_lists_every_command(self):
        listed = re.findall(r"^ +retread-(\w+)\(1\)$", self.render(self.pages / "retread.1"), re.M)
        self.assertEqual(listed, list(options_in_help()))

    def test_a_page_has_every_option_and_example_as_it_is_typed(self):
        for command, options in options_in_help().items():
            with self.subTest(command):
                text = self.render(self.pages / f"retread-{command}.1")
                listed = text.split("\nOPTIONS\n")[1].split("\nEXAMPLES\n")[0]
                self.assertEqual(re.findall(r"^ {7}(?:-\w, )?(--\S+)", listed, re.M), options)
                for example in retread(command, "--help").stdout.split("Examples:\n")[1].splitlines():
                    self.assertIn(" ".join(example.split()), " ".join(text.split()))


class Links(harness.TestCase):
    def test_the_readme_leads_to_every_page(self):
        linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", (SOURCE / "README.md").read_text()))
        self.assertEqual(linked, {page.name for page in SOURCE.glob("docs/*.md")})

    def test_every_link_leads_to_a_file(self):
        for page in SOURCE / "README.md", *SOURCE.glob("docs/*.md"):
            for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
                self.assertTrue((page.parent / target).exists(), f"{page.name} links to {target}")


if __name__ == "__main__":
    harness.main()
