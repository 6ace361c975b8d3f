/* A .ptt source, followed by what the assembler says of it: see assembler.c. */
#include "fuzz.h"

#include <retread/compile.h>

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct retread_compilation *compilation;
    const struct retread_compiled_file *file;
    const char *warning;
    uint64_t end;

    if (!WORKS(retread_compile(fuzz_file("input.ptt", bytes, size), NULL, &compilation, &error)))
        return;
    for (size_t i = 0; (file = retread_compilation_file(compilation, i)); i++) {
        /* A source must not choose the folder that is written to. */
        REQUIRE(!strncmp(file->name, "input", strlen("input")) && !strchr(file->name, '/'));
        for (size_t k = 0; k < i; k++)
            REQUIRE(strcmp(file->name, retread_compilation_file(compilation, k)->name) != 0);
        fwrite(file->bytes, 1, file->size, fuzz_sink());
    }
    for (size_t i = 0; (warning = retread_compilation_warning(compilation, i)); i++)
        fputs(warning, fuzz_sink());
    REQUIRE(retread_compilation_label(compilation, "eos", &end));
    REQUIRE(end == retread_compilation_file(compilation, RETREAD_COMPILED_TRACE)->size);
    retread_compilation_destroy(compilation);
}
