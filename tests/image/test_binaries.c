#include "base/util.h"
#include "image/demangle.h"
#include "image/elf.h"
#include "support/testing.h"

#include <retread/image.h>

#include <stdio.h>
#include <sys/auxv.h>

static struct retread_image *create_image(retread_find_file *find, void *context)
{
    struct retread_image_options options = {
        .size = sizeof options, .build_id_cache = "", .find = find, .find_context = context
    };
    struct retread_image *image;
    assert_ok(retread_image_create(&options, &image, &error));
    return image;
}

static struct retread_binary *binary_of(struct retread_image *image, const char *path, struct rt_build_id id)
{
    struct retread_binary *binary;
    assert_ok(retread_image_binary(image, path, id.bytes, id.size, &binary, &error));
    return binary;
}

static void assert_refused(struct retread_binary *binary, enum retread_status status, const char *words)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        struct retread_section *file;
        struct retread_error error;
        assert_int_equal(retread_binary_section(binary, &file, &error), status);
        assert_non_null(strstr(error.message, words));
    }
    assert_null(retread_binary_symbol(binary, 0x1000));
}

static enum retread_status serve(void *calls, enum retread_file_role role, const char *path,
                                 const uint8_t *build_id, size_t build_id_size,
                                 struct retread_section **section, struct retread_error *error)
{
    (void)build_id, (void)build_id_size;
    *(int *)calls += role == RETREAD_FILE_CODE;
    if (strcmp(path, "/served") == 0)
        return retread_section_open(SAMPLE, NULL, section, error);
    return strcmp(path, "/failing") == 0 ? RETREAD_ERR_IO : RETREAD_ERR_NOT_FOUND;
}

static void the_callback_is_asked_first_and_once(void **state)
{
    int calls = 0;
    struct retread_image *image = create_image(serve, &calls);
    struct retread_binary *served = binary_of(image, "/served", (struct rt_build_id){ 0 });
    (void)state;

    assert_int_equal(calls, 0);
    assert_non_null(retread_binary_find_symbol(served, "main", NULL));
    assert_non_null(retread_binary_find_symbol(served, "do_work", NULL));
    assert_int_equal(calls, 1);
    assert_non_null(
        retread_binary_find_symbol(binary_of(image, SAMPLE, (struct rt_build_id){ 0 }), "main", NULL));
    assert_refused(binary_of(image, "/served", rt_build_id_of("12345678", 8)), RETREAD_ERR_MISMATCH,
                   "3132333435");
    assert_refused(binary_of(image, "/failing", (struct rt_build_id){ 0 }), RETREAD_ERR_IO, "/failing");
    retread_image_destroy(image);
}

static void the_local_vdso_serves_only_by_its_build_id(void **state)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    struct retread_image *image = create_image(NULL, NULL);
    struct retread_section *memory;
    RT_AUTO_ELF struct rt_elf vdso = { 0 };
    (void)state;

    assert_refused(binary_of(image, "[vdso]", (struct rt_build_id){ 0 }), RETREAD_ERR_NOT_FOUND, "[vdso]");
    assert_refused(binary_of(image, "[vdso]", rt_build_id_of("12345678", 8)), RETREAD_ERR_NOT_FOUND,
                   "[vdso]");
    if (header) {
        size_t size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
        assert_ok(retread_section_open_memory(header, size, NULL, "vdso", &memory, &error));
        assert_ok(rt_elf_open(&vdso, memory, &error));
        retread_section_release(memory);
        assert_non_null(
            retread_binary_find_symbol(binary_of(image, "[vdso]", vdso.build_id), "clock_gettime", NULL));
    }
    retread_image_destroy(image);
}

static void an_elf_file_is_mapped_at_its_base(void **state)
{
    const uint64_t base = 0x7f0000000000;
    struct retread_image *image = create_image(NULL, NULL);
    uint64_t address;
    (void)state;

    assert_ok(retread_image_map_elf(image, 1, 0, SAMPLE, base, &error));
    struct retread_binary *binary = retread_image_binary_at(image, 0);
    const struct retread_symbol *symbol = retread_binary_find_symbol(binary, "main", NULL);
    assert_true(retread_binary_link_address(binary, symbol->offset, &address));
    uint64_t view = retread_image_view(image, 1, 0).id;
    const struct retread_mapping *mapping = retread_image_find(image, view, base + address);
    assert_int_equal(mapping->offset + (base + address - mapping->start), symbol->offset);

    assert_int_equal(retread_image_map_elf(image, 1, 0, SAMPLE, UINT64_MAX - 9, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_image_map_elf(image, 1, 0, test_file("raw", "\x90", 1), 0, NULL),
                     RETREAD_ERR_FORMAT);
    retread_image_destroy(image);
}

/* Asks everything, and checks that each answer lies in the file. Returns the number of symbols. */
static size_t interrogate(const uint8_t *original, size_t size)
{
    struct retread_image *image = create_image(NULL, NULL);
    struct retread_section *file;
    struct retread_binary *binary;
    const struct retread_symbol *symbols;
    const struct retread_line_row *rows;
    size_t symbol_count, row_count;

    assert_ok(retread_section_open_memory(memcpy(malloc(size + 1), original, size), size, free, "x", &file,
                                          &error));
    assert_ok(retread_image_add_binary(image, "x", file, &binary, &error));
    retread_section_release(file);
    assert_ok(retread_binary_symbols(binary, &symbols, &symbol_count, &error));
    for (size_t i = 0; i < symbol_count; i++) {
        assert_true(symbols[i].offset + symbols[i].size <= size);
        assert_ptr_equal(retread_binary_symbol(binary, symbols[i].offset), &symbols[i]);
        assert_in_range(strlen(retread_symbol_name(binary, &symbols[i])), 0, size);
    }
    assert_ok(retread_binary_lines(binary, &rows, &row_count, &error));
    for (size_t i = 0; i < row_count; i++) {
        struct retread_line line;
        assert_true(rows[i].offset + rows[i].size <= size);
        assert_true(!retread_binary_line(binary, rows[i].offset, &line) || line.end > rows[i].offset);
        const struct retread_inline *call = retread_binary_inline(binary, rows[i].offset);
        assert_true(!call || strlen(call->name) <= size);
    }
    retread_image_destroy(image);
    return symbol_count;
}

static void damaged_files_give_answers_within_the_file(void **state)
{
    static uint8_t original[1 << 16], damaged[sizeof original];
    FILE *stream = fopen(SAMPLE, "rb");
    size_t size = fread(original, 1, sizeof original, stream), survivors = 0;
    uint64_t seed = 1;
    (void)state;

    fclose(stream);
    assert_in_range(interrogate(original, size), 10, 40);
    for (size_t cut = 0; cut < size; cut += 1 + cut / 16)
        interrogate(original, cut);
    for (int round = 0; round < 2000; round++) {
        memcpy(damaged, original, size);
        for (int flips = 0; flips < 12; flips++) {
            /* The middle of the file is mostly padding. */
            size_t place = flips % 4 ? size - 1 - test_below(&seed, size / 3) : test_below(&seed, 2048);
            damaged[place] = flips % 3 ? damaged[place] ^ 1 << test_below(&seed, 8) : 0xff;
        }
        survivors += interrogate(damaged, size) > 0;
    }
    assert_in_range(survivors, 1500, 2000);
}

/* A function of std::pair<T, T> nested `depth` times, in which each level refers to the one before. */
static const char *nested_pairs(const char *wrapper, int depth)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    static char name[1024];
    char *end = name + sprintf(name, "_Z1f%s1pI", wrapper);
    for (int level = 1; level < depth; level++)
        end = stpcpy(end, "S_I");
    end = stpcpy(end, "iiE");
    for (int level = 0; level < depth - 1; level++)
        end += level < 36 ? sprintf(end, "S%c_E", digits[level]) : sprintf(end, "S1%c_E", digits[level - 36]);
    return name;
}

static void names_that_explode_are_left_alone(void **state)
{
    static struct rt_demangled result;
    static char deep[8000] = "_Z1f";
    (void)state;

    assert_true(rt_demangle(nested_pairs("", 2), true, &result));
    assert_string_equal(result.text, "f(p<p<int, int>, p<int, int> >)");
    assert_false(rt_demangle(nested_pairs("", 70), true, &result));
    assert_false(rt_demangle(nested_pairs("Dp", 70), true, &result));
    assert_false(rt_demangle("_RINvC1a1fFGzzzzzzzzzz_EuE", true, &result));
    assert_false(rt_demangle("_RNvC1a1fINvC1a1fFGzzzzzzzzzz_EuE", true, &result));
    assert_false(rt_demangle("_RNvMINvC1a1fFGzzzzzzzzzz_EuEu1f", true, &result));
    assert_true(rt_demangle("_RNvCsDGabcd_1a9CFGVALUES", true, &result));
    assert_string_equal(result.text, "a::CFGVALUES");
    assert_false(rt_demangle("_RNvB_1a", true, &result));
    memset(deep + 4, 'P', sizeof deep - 5);
    assert_false(rt_demangle(deep, true, &result));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_callback_is_asked_first_and_once),
        cmocka_unit_test(the_local_vdso_serves_only_by_its_build_id),
        cmocka_unit_test(an_elf_file_is_mapped_at_its_base),
        cmocka_unit_test(damaged_files_give_answers_within_the_file),
        cmocka_unit_test(names_that_explode_are_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
