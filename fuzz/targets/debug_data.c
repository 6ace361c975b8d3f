/* A program's names, lines, inlined functions and parameters. The same bytes stand in for its .dwo and .dwp.
 */
#include "fuzz.h"

#include <retread/image.h>
#include <retread/place.h>

enum { MOST_ASKED = 64 };

static enum retread_status find(void *input, enum retread_file_role role, const char *path,
                                const uint8_t *build_id, size_t build_id_size,
                                struct retread_section **section, struct retread_error *error)
{
    (void)build_id, (void)build_id_size, (void)error;
    if (role == RETREAD_FILE_DEBUG && !strstr(path, ".dw"))
        return RETREAD_ERR_NOT_FOUND;
    *section = retread_section_retain(input);
    return RETREAD_OK;
}

static void ask_about(struct retread_binary *binary, uint64_t offset)
{
    struct retread_signature signature;
    struct retread_place place;

    retread_place_at(binary, offset, RETREAD_PLACE_LINE | RETREAD_PLACE_INLINED, &place);
    retread_binary_signature(binary, offset, &signature);
    REQUIRE(signature.argument_count <= RETREAD_ARGUMENT_REGISTERS);
}

static void ask_about_all(struct retread_binary *binary)
{
    const struct retread_symbol *symbols;
    const struct retread_line_row *rows;
    size_t count;

    retread_binary_symbols(binary, &symbols, &count, NULL);
    for (size_t i = 0; i < count && i < MOST_ASKED; i++)
        ask_about(binary, symbols[i].offset);
    retread_binary_lines(binary, &rows, &count, NULL);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(!i || rows[i].offset >= rows[i - 1].offset);
        if (i < MOST_ASKED)
            ask_about(binary, rows[i].offset);
    }
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct retread_section *input;
    struct retread_image *image = NULL;
    struct retread_binary *binary;

    if (!size || retread_section_open_memory(bytes, size, NULL, "input", &input, NULL))
        return;
    struct retread_image_options options = { sizeof options, .find = find, .find_context = input };
    if (!retread_image_create(&options, &image, NULL) &&
        !retread_image_binary(image, "/input", NULL, 0, &binary, NULL))
        ask_about_all(binary);
    retread_image_destroy(image);
    retread_section_release(input);
}
