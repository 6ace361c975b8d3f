#include "trace_options.h"

#include <retread/compile.h>

#include <stdio.h>

static const struct tool pttc = {
    .operand = "FILE.ptt",
    .description =
        "Compiles a .ptt source into FILE.pt, FILE.bin and FILE.lst in the current folder. It prints the\n"
        "names of the expected output (.exp) and sideband (.sb) files that it writes beside them.\n"
        "The result is the same for every processor.",
    .examples = "  pttc loop.ptt && ptdump loop.pt | diff -b loop-ptdump.exp -\n",
    .options = { cpu_options },
};

int main(int argc, char **argv)
{
    const char *path = tool_start(&pttc, argc, argv);
    struct retread_compilation *compilation = NULL;
    const struct retread_compiled_file *file;
    const char *warning;
    struct retread_error error;

    if (retread_compile(path, NULL, &compilation, &error) ||
        retread_compilation_write(compilation, ".", &error)) {
        retread_compilation_destroy(compilation);
        tool_fail("%s", error.message);
    }
    for (size_t i = 0; (warning = retread_compilation_warning(compilation, i)); i++)
        tool_note("%s", warning);
    for (size_t i = 0; (file = retread_compilation_file(compilation, i)); i++)
        if (file->kind == RETREAD_COMPILED_SIDEBAND || file->kind == RETREAD_COMPILED_EXPECTATION)
            puts(file->name);
    retread_compilation_destroy(compilation);
    return tool_finish();
}
