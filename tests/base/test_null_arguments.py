"""Every function of the public headers is exported, and survives a call in which each argument is zero."""
import os
import re

import harness

DECLARATION = re.compile(r"^RETREAD_API\s+([^;(]*?)(retread_\w+)\(([^;]*)\);", re.M)


def call(result, name, parameters):
    parameters = re.sub(r"\([^()]*\)", "", parameters).split(",")
    zeros = "" if parameters == ["void"] else ", ".join("0" * len(parameters))
    takes_pointer = any("*" in each and "retread_error" not in each for each in parameters)
    must_refuse = result.split() == ["enum", "retread_status"] and takes_pointer
    check = f"failed |= {name}({zeros}) != RETREAD_ERR_ARGUMENT" if must_refuse else f"{name}({zeros})"
    return f'fputs("{name}\\n", stderr); {check}; if (failed) return 1;'


class NullArguments(harness.TestCase):
    def test_every_function(self):
        headers = sorted((harness.SOURCE / "include/retread").glob("*.h"))
        calls = [call(*found) for header in headers for found in DECLARATION.findall(header.read_text())]
        self.assertGreater(len(calls), 150)
        source, program = self.folder / "nulls.c", self.folder / "nulls"
        source.write_text("\n".join([*(f'#include "{header}"' for header in headers), "#include <stdio.h>",
                                     "int main(void) { int failed = 0;", *calls, "}"]))
        sanitizers = [f"-fsanitize={harness.SANITIZE}"] * bool(harness.SANITIZE)
        harness.run("gcc", *sanitizers, "-I", harness.SOURCE / "include", "-o", program, source, "-L",
                    harness.BUILD / "lib", "-lretread")
        result = harness.run(program, status=None,
                             env={**os.environ, "LD_LIBRARY_PATH": harness.BUILD / "lib"})
        self.assertEqual(result.returncode, 0, result.stderr.splitlines()[-1:])


if __name__ == "__main__":
    harness.main()
