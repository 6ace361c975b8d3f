"""Runs the command on recordings that a test has built."""
import json

import describing
from harness import retread


class TestCase(describing.TestCase):
    def command(self, *words, **more):
        return retread(*words, "--build-id-cache", self.folder / "cache", **more)

    def listing(self, path, *options):
        """Each instruction as a dictionary. What was said on standard error is then in self.notes."""
        result = self.command("insns", "--format", "json", *options, path)
        self.notes = result.stderr
        return [row for row in map(json.loads, result.stdout.splitlines()) if "module" in row]

    def packed(self, path, *options):
        """A bundle of the recording, after every other file is gone."""
        bundle = self.folder / "all.bundle"
        self.notes = self.command("pack", "-o", bundle, *options, path).stderr
        for file in self.folder.rglob("*"):
            if file.is_file() and file != bundle:
                file.unlink()
        return bundle

    def places(self, path, *options):
        return [f"{row.get('symbol')}+{row['offset']}" for row in self.listing(path, *options)]

    def profile(self, path, *options):
        result = self.command("profile", "--flat", "--format", "json", *options, path)
        self.notes = result.stderr
        return {row["name"]: row["self"] for row in json.loads(result.stdout)["functions"]}
