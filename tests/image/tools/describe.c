/*
 * Prints what the library knows about a binary, for tests to compare with binutils. Places are link
 * addresses in hex, and fields are separated by tabs.
 *
 *     describe [-s SYMFS] [-c CACHE] [-i BUILD_ID] PATH file|symbols|rows|at|find
 *
 * `at` reads addresses from standard input, and `find` reads names.
 */
#include <retread/image.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t address_of(struct retread_binary *binary, uint64_t offset)
{
    retread_binary_link_address(binary, offset, &offset);
    return offset;
}

static void print_symbol(struct retread_binary *binary, const struct retread_symbol *symbol)
{
    printf("%" PRIx64 "\t%" PRIx64 "\t%s\t%s\n", address_of(binary, symbol->offset), symbol->size,
           symbol->linker_name, retread_symbol_name(binary, symbol));
}

/* Pairs of a function and a place in it, from the innermost outwards, as `addr2line -fi` gives them. */
static void print_frames(struct retread_binary *binary, const char *address)
{
    uint64_t offset = UINT64_MAX;
    struct retread_line line;
    retread_binary_offset(binary, strtoull(address, NULL, 16), &offset);
    retread_binary_line(binary, offset, &line);
    for (const struct retread_inline *call = retread_binary_inline(binary, offset); call;
         call = call->caller) {
        printf("%s\t%s:%u\t", call->name, line.file ?: "??", line.number);
        line = (struct retread_line){ call->call_file, call->call_line };
    }
    const char *name = retread_symbol_name(binary, retread_binary_symbol(binary, offset));
    printf("%s\t%s:%u\n", name ?: "??", line.file ?: "??", line.number);
}

/* The function as DWARF has it, the line's discriminator, the result's size, and each argument register. */
static void print_signature(struct retread_binary *binary, const char *address)
{
    uint64_t offset = UINT64_MAX;
    struct retread_signature signature;
    struct retread_line line;

    retread_binary_offset(binary, strtoull(address, NULL, 16), &offset);
    const struct retread_subprogram *function = retread_binary_subprogram(binary, offset);
    retread_binary_line(binary, offset, &line);
    retread_binary_signature(binary, offset, &signature);
    printf("%s:%u\t%u\t%d", function ? function->linker_name : "??", function ? function->line : 0,
           line.discriminator, signature.has_result ? (int)signature.result_size : -1);
    for (uint32_t i = 0; i < signature.argument_count; i++)
        printf("\t%s/%u", signature.arguments[i].name ?: "?", signature.arguments[i].size);
    putchar('\n');
}

static void print_matches(struct retread_binary *binary, const char *name)
{
    for (const struct retread_symbol *symbol = NULL;
         (symbol = retread_binary_find_symbol(binary, name, symbol));)
        print_symbol(binary, symbol);
}

static enum retread_status describe(struct retread_binary *binary, const char *what,
                                    struct retread_error *error)
{
    struct retread_section *file;
    const struct retread_symbol *symbols;
    const struct retread_line_row *rows;
    size_t count = 0;
    char line[4096];

    enum retread_status status = retread_binary_section(binary, &file, error);
    if (status != RETREAD_OK)
        return status;
    if (strcmp(what, "file") == 0) {
        puts(retread_section_name(file));
    } else if (strcmp(what, "symbols") == 0) {
        status = retread_binary_symbols(binary, &symbols, &count, error);
        for (size_t i = 0; i < count; i++)
            print_symbol(binary, &symbols[i]);
    } else if (strcmp(what, "rows") == 0) {
        status = retread_binary_lines(binary, &rows, &count, error);
        for (size_t i = 0; i < count; i++)
            printf("%" PRIx64 "\t%" PRIx64 "\t%s:%u\t%d\n", address_of(binary, rows[i].offset), rows[i].size,
                   rows[i].file, rows[i].number, rows[i].is_statement);
    } else {
        while (fgets(line, sizeof line, stdin)) {
            line[strcspn(line, "\n")] = '\0';
            (strcmp(what, "at") == 0          ? print_frames
             : strcmp(what, "signature") == 0 ? print_signature
                                              : print_matches)(binary, line);
        }
    }
    return status;
}

int main(int count, char **words)
{
    struct retread_image_options options = { .size = sizeof options, .build_id_cache = "" };
    uint8_t id[64];
    size_t id_size = 0;

    for (int option; (option = getopt(count, words, "s:c:i:")) != -1;) {
        if (option == 's')
            options.symfs = optarg;
        if (option == 'c')
            options.build_id_cache = optarg;
        for (const char *hex = optarg; option == 'i' && hex[0] && hex[1] && id_size < sizeof id; hex += 2)
            id[id_size++] = strtoul((char[]){ hex[0], hex[1], '\0' }, NULL, 16);
    }
    if (count != optind + 2)
        return 2;

    struct retread_image *image;
    struct retread_binary *binary;
    struct retread_error error;
    bool failed = retread_image_create(&options, &image, &error) ||
                  retread_image_binary(image, words[optind], id, id_size, &binary, &error) ||
                  describe(binary, words[optind + 1], &error);
    if (failed)
        printf("%s: %s\n", retread_status_text(error.code), error.message);
    retread_image_destroy(image);
    return failed ? 3 : 0;
}
