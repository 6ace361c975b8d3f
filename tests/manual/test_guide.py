"""The commands of the guide, on Redis and on the example programs."""
import harness
from harness import run
from installation import needs_packages
from steps import PageTest


@needs_packages("test-manual")
class Guide(PageTest):
    def test_every_step_prints_what_it_shows(self):
        # A step that fails may leave the server running.
        self.addCleanup(run, "redis-cli", "-s", self.folder / "redis.sock", "shutdown", status=None)
        self.follow("guide.md")


if __name__ == "__main__":
    harness.main()
