#include "cli.h"

#include <retread/compile.h>

static const char *folder = ".";
static struct retread_compile_options compile_options = { .size = sizeof compile_options };

static const struct cli_option options[] = {
    { "output", "DIR", cli_text, &folder, "write into DIR (default: the current folder)", 'o' },
    { "assembler", "PROGRAM", cli_text, &compile_options.assembler, "the yasm to run" },
    { 0 },
};

static void list_files(const struct retread_compilation *compilation)
{
    const struct retread_compiled_file *file;
    for (size_t i = 0; (file = retread_compilation_file(compilation, i)); i++) {
        retread_write_text(stdout, file->name);
        putchar('\n');
    }
}

static int run(int operand_count, char **operands)
{
    struct retread_compilation *compilation;
    struct retread_error error;

    if (operand_count != 1)
        return cli_misuse("name one .ptt file");
    if (!*folder)
        return cli_misuse("--output needs a folder");
    if (retread_compile(operands[0], &compile_options, &compilation, &error))
        return cli_fail(&error);

    const char *warning;
    for (size_t i = 0; (warning = retread_compilation_warning(compilation, i)); i++)
        cli_note("%s", warning);
    int status = retread_compilation_write(compilation, folder, &error) ? cli_fail(&error) : CLI_DONE;
    if (status == CLI_DONE)
        list_files(compilation);
    retread_compilation_destroy(compilation);
    return status;
}

const struct cli_command cli_command_compile = {
    .name = "compile",
    .summary = "make a trace and its code from a .ptt source",
    .operands = "FILE.ptt",
    .description =
        "Compiles assembly whose comments hold packets, such as '; @pt tip(3: %target)'. It writes the\n"
        "trace (FILE.pt), the code (FILE.bin), a listing (FILE.lst), and any sideband (.sb) and expected\n"
        "output (.exp), and prints their names. After a mistake it writes nothing. It needs yasm.",
    .examples = "retread compile loop.ptt\n"
                "retread compile -o /tmp loop.ptt && retread insns --raw /tmp/loop.bin:0x1000 /tmp/loop.pt\n",
    .options = { options },
    .run = run,
};
