"""The rules of docs/architecture.md and of <retread/base.h>, checked on the sources and the built library."""
import collections
import graphlib
import os
import re

import harness
from harness import BUILD, SOURCE, run

PUBLIC = "include/retread/"
# One list of folders for each row of the first table.
LAYERS = [re.findall(r"`([\w/]+/)`", row.split("|")[1])
          for row in re.search(r"^\| Folder .*\n.*\n((?:\|.*\n)+)",
                               (SOURCE / "docs/architecture.md").read_text(), re.M)[1].splitlines()]
TEXTS = {str(path.relative_to(SOURCE)): path.read_text()
         for folder in ("include", "src", "cli", "compat")
         for path in (SOURCE / folder).rglob("*.[ch]")}


def layer_of(path):
    for number, folders in enumerate(LAYERS):
        if path.startswith(tuple(folders)):
            return number
    raise AssertionError(f"the folder of {path} is missing from the table in docs/architecture.md")


def included_by(path):
    """The project's own headers. Any that a name may stand for counts, whatever the build's search path."""
    folders = f"{path.rpartition('/')[0]}/", "include/", "src/", "cli/", "compat/"
    for name in re.findall(r'^#include (?:"|<(?=retread/))([^">]+)', TEXTS[path], re.M):
        candidates = (os.path.normpath(folder + name) for folder in folders)
        yield from [candidate for candidate in candidates if candidate in TEXTS][:1]


INCLUDES = {path: list(included_by(path)) for path in TEXTS}


def symbols():
    """The object file, name and section of each symbol in the static library."""
    listing = run("nm", "--format=sysv", "--print-file-name", BUILD / "lib/libretread.a").stdout
    for fields in (line.split("|") for line in listing.splitlines() if "|" in line):
        yield *fields[0].strip().split(":")[-2:], fields[-1].strip()


class Sources(harness.TestCase):
    def test_a_folder_includes_only_from_those_above_it(self):
        self.assertEqual([(path, header) for path, headers in INCLUDES.items() for header in headers
                          if layer_of(header) > layer_of(path)], [])

    def test_the_commands_use_the_public_api_alone(self):
        used = {header.rpartition("/")[0] + "/" for path in INCLUDES if path.startswith("cli/")
                for header in INCLUDES[path]}
        self.assertEqual(used, {PUBLIC, "cli/"})

    def test_headers_include_each_other_in_no_cycle(self):
        self.assertCountEqual(graphlib.TopologicalSorter(INCLUDES).static_order(), TEXTS)

    def test_a_struct_tag_has_one_meaning_in_the_headers(self):
        tags = collections.Counter(tag for path, text in TEXTS.items() if path.endswith(".h")
                                   for tag in re.findall(r"\bstruct (\w+) \{", text))
        self.assertEqual({tag for tag, count in tags.items() if count > 1}, set())

    def test_option_structs_start_with_their_size(self):
        first_fields = {name: field for path, text in TEXTS.items() if path.startswith(PUBLIC)
                        for name, field in re.findall(r"^struct (\w+_options) \{\s*([^;]*);", text, re.M)}
        self.assertEqual(set(first_fields.values()), {"size_t size"}, first_fields)


class Library(harness.TestCase):
    def users_of(self, pattern):
        return {file for file, name, section in symbols()
                if section == "*UND*" and re.fullmatch(pattern, name)}

    def test_it_prints_only_to_an_output_that_the_caller_opens(self):
        self.assertEqual(self.users_of("stdout"), {"output.c.o"})
        self.assertFalse(self.users_of("stderr|(__)?v?printf(_chk)?|puts|putchar|perror|v?warnx?|error"))

    def test_it_ends_no_process_but_the_children_that_it_forks(self):
        self.assertFalse(self.users_of("exit|quick_exit|abort|v?errx?"))
        self.assertLessEqual(self.users_of("_exit"), self.users_of("_?[Ff]ork|vfork|clone"))

    def test_it_changes_no_setting_of_the_whole_process(self):
        self.assertFalse(self.users_of("(un)?setenv|putenv|setlocale|f?chdir|umask|atexit|strtok|s?rand"))

    def test_its_only_variable_says_whether_libelf_has_been_started(self):
        variables = [f"{file}:{name}" for file, name, section in symbols()
                     if re.match(r"\.t?(data|bss)(?!\.rel\.ro)|\*COM\*", section)]
        self.assertRegex(" ".join(variables), r"^elf\.c\.o:\S*started\S*$")


if __name__ == "__main__":
    harness.main()
