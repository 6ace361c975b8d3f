"""The commands of the library's page, and the examples."""
import harness
from harness import SOURCE
from steps import PageTest, steps


class Examples(PageTest):
    def test_the_library(self):
        self.follow("library.md")

    def test_each_example_is_in_the_guide_or_on_that_page(self):
        commands = "".join(commands for page in ("guide.md", "library.md") for commands, _ in steps(page))
        for example in SOURCE.glob("examples/*.c"):
            self.assertIn(example.name, commands)


if __name__ == "__main__":
    harness.main()
