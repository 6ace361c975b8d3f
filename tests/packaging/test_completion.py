"""The installed completions, in real shells."""
import os
import pty
import re
import select
import subprocess

import harness
from harness import run
from installation import install_this_build, needs_packages, options_in_help

# Entering the completed line then shows what it has become.
SHOW_ARGUMENTS = r"""retread() { printf '<<%s>>\n' "$*"; }"""


@needs_packages("test-packaging")
def setUpModule():
    global tree
    tree = install_this_build()


class Terminal:
    def __init__(self, test, *command):
        self.keys, screen = pty.openpty()
        shell = subprocess.Popen(["setsid", "--ctty", *command], stdin=screen, stdout=screen, stderr=screen,
                                 cwd=test.folder, env={**test.environment, "TERM": "vt100"})
        os.close(screen)
        test.addCleanup(os.close, self.keys)
        test.addCleanup(shell.wait)
        test.addCleanup(shell.kill)

    def complete(self, line):
        os.write(self.keys, f"retread {line}\t\n".encode())
        shown = b""
        while not (found := re.search(rb"<<(.*)>>", shown)):
            assert select.select([self.keys], [], [], 120)[0], f"the shell hangs after {shown}"
            shown += os.read(self.keys, 65536)
        return found[1].decode()


class Completion:
    def setUp(self):
        super().setUp()
        self.environment = {**tree.environment, "HOME": str(self.folder)}
        (self.folder / "sample.data").touch()
        (self.folder / "sysroot").mkdir()

    def expect(self, *cases):
        """In each case, a ^ marks where Tab is pressed, and what follows is what it adds."""
        completed = self.complete([case.split("^")[0] for case in cases])
        self.assertEqual([line.rstrip("/=") for line in completed], [case.replace("^", "") for case in cases])

    def test_commands(self):
        self.expect("prof^ile", "help timel^ine", "--ver^sion")

    def test_every_option_of_every_command(self):
        cases = [f"{command} {option[:-1]}^{option[-1]}"
                 for command, options in options_in_help().items() for option in options
                 if all(other.startswith(option) for other in options if other.startswith(option[:-1]))]
        self.assertGreater(len(cases), 200)
        self.expect(*cases)

    def test_choices_belong_to_their_command(self):
        self.expect("profile --format fo^lded", "coverage --format lc^ov", "insns --format lc^",
                    "profile --flat --weight=ti^me", "record --timing=fine --backend e^mu")

    def test_files_and_folders(self):
        self.expect("stats sa^mple.data", "stats -o sa^mple.data", "stats --symfs s^ysroot",
                    "stats --tid sa^", "stats --vmlinux=sa^mple.data", "stats --json sa^mple.data")

    def test_actions(self):
        self.expect("sframe loo^kup", "probe res^olve", "sframe --from auto du^mp",
                    "sframe dump sa^mple.data")

    def test_the_recorded_command(self):
        self.expect("record -- sha256s^um", "record --trigger :main -- sha256s^um",
                    "record -- cat sa^mple.data", "stacks --at libc:write -- sha256s^um",
                    "record -- true --backe^")


class Bash(Completion, harness.TestCase):
    SET_UP = "source {}/share/bash-completion/completions/retread"

    def complete(self, lines):
        (self.folder / "rc").write_text(f"{self.SET_UP.format(tree.prefix)}\n{SHOW_ARGUMENTS}\n")
        return list(map(Terminal(self, "bash", "--rcfile", "rc", "-i").complete, lines))

    def test_shellcheck_finds_nothing(self):
        run("shellcheck", "--shell=bash", tree.prefix / "share/bash-completion/completions/retread")


class BashOnDemand(Bash):
    SET_UP = "XDG_DATA_DIRS={}/share; source /usr/share/bash-completion/bash_completion"
    test_shellcheck_finds_nothing = test_every_option_of_every_command = None


class Zsh(Completion, harness.TestCase):
    def complete(self, lines):
        (self.folder / ".zshrc").write_text(f"fpath+=({next(tree.prefix.rglob('_retread')).parent})\n"
                                            f"autoload compinit; compinit -u -D\n{SHOW_ARGUMENTS}\n")
        return list(map(Terminal(self, "zsh", "--no-globalrcs", "-i").complete, lines))


class Fish(Completion, harness.TestCase):
    def complete(self, lines):
        script = f"set fish_complete_path {tree.prefix}/share/fish/vendor_completions.d\n"
        script += "".join(f"complete -C 'retread {line}'; echo '<<>>'\n" for line in lines)
        result = run("fish", "--no-config", input=script, cwd=self.folder, env=self.environment)
        self.assertEqual(result.stderr, "")
        return [self.extend(line, offers) for line, offers in zip(lines, result.stdout.split("<<>>\n"))]

    @staticmethod
    def extend(line, offers):
        word = line.split()[-1]
        words = [offer.split("\t")[0] for offer in offers.splitlines() if offer.startswith(word)]
        return line + os.path.commonprefix(words)[len(word):]


if __name__ == "__main__":
    harness.main()
