#include "views/report/output.h"

#include "base/error.h"
#include "base/threads.h"
#include "report_page.h"

#include <libdeflate.h>
#include <stdatomic.h>

enum { MOST_PACKERS = 4, FASTEST_LEVEL = 1 };

void rt_report_output_release(struct rt_report_output *output)
{
    rt_writer_release(&output->json);
    rt_writer_release(&output->column);
    RT_EACH (part, &output->parts)
        rt_writer_release(part);
    RT_RELEASE(&output->parts);
}

void rt_report_add_members(struct rt_writer *json, const struct rt_writer *members)
{
    if (!rt_writer_require(json, !members->failure) || !rt_writer_size(members))
        return;
    rt_json_key(json, NULL);
    rt_write(json, members->start, rt_writer_size(members));
}

void rt_column_begin(struct rt_report_output *output, const char *key)
{
    if (output->is_for_page)
        rt_json_begin_object(&output->json, key);
    else
        rt_json_begin_array(&output->json, key);
    output->column.next = output->column.start;
    output->column_count = 0;
}

void rt_column_end(struct rt_report_output *output)
{
    struct rt_writer *json = &output->json;

    if (!rt_writer_require(json, !output->column.failure))
        return;
    if (!output->is_for_page) {
        rt_write(json, output->column.start, rt_writer_size(&output->column));
        rt_json_end_array(json);
    } else if (rt_writer_require(json, RT_PUSH(&output->parts, output->column))) {
        output->column = (struct rt_writer){ 0 };
        rt_json_unsigned(json, "part", output->parts.count);
        rt_json_unsigned(json, "count", output->column_count);
        rt_json_end_object(json);
    }
}

static void write_base64(struct rt_writer *text, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    enum { LINE_BYTES = 3 * 1024 };
    char *end = rt_writer_room(text, size / 3 * 4 + size / LINE_BYTES + 8);

    for (size_t at = 0; end && at < size; at += 3) {
        size_t count = RT_MIN(size - at, 3);
        uint32_t group =
            bytes[at] << 16 | (count > 1 ? bytes[at + 1] << 8 : 0) | (count > 2 ? bytes[at + 2] : 0);
        if (at % LINE_BYTES == 0 && at)
            *end++ = '\n';
        *end++ = digits[group >> 18];
        *end++ = digits[group >> 12 & 63];
        *end++ = (char)(count > 1 ? digits[group >> 6 & 63] : '=');
        *end++ = (char)(count > 2 ? digits[group & 63] : '=');
    }
    text->next = end ?: text->next;
}

/* Deflated and in base64, data is small and never markup. */
static void pack(const struct rt_writer *part, struct rt_writer *text)
{
    struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(FASTEST_LEVEL);
    size_t room = libdeflate_zlib_compress_bound(deflater, rt_writer_size(part));
    RT_AUTO_FREE uint8_t *deflated = malloc(room);

    if (rt_writer_require(text, deflater && deflated))
        write_base64(
            text, deflated,
            libdeflate_zlib_compress(deflater, part->start ?: "", rt_writer_size(part), deflated, room));
    libdeflate_free_compressor(deflater);
}

/* A section's JSON is packed at once. Its columns wait for a thread that has no section left to write. */
struct section {
    struct rt_report_output output;
    struct rt_writer text;
    struct rt_writer *column_texts; /* one for each of the output's parts */
    atomic_size_t next_column;
    atomic_bool is_written;
};

struct packing {
    rt_section_writer *const *writers;
    struct section *sections;
    size_t count;
    void *context;
    atomic_size_t next;
};

static void write_section(struct packing *packing, size_t index)
{
    struct section *section = &packing->sections[index];
    struct rt_report_output *output = &section->output;

    output->is_for_page = true;
    rt_json_begin_object(&output->json, NULL);
    packing->writers[index](packing->context, output);
    rt_json_end_object(&output->json);
    section->column_texts = calloc(output->parts.count + 1, sizeof *section->column_texts);
    if (!rt_writer_require(&section->text, section->column_texts && !output->json.failure))
        return;
    section->is_written = true;
    pack(&output->json, &section->text);
}

static void pack_columns(const struct packing *packing)
{
    for (struct section *section = packing->sections; section < packing->sections + packing->count;
         section++) {
        for (size_t i; section->is_written && (i = section->next_column++) < section->output.parts.count;) {
            pack(&section->output.parts.items[i], &section->column_texts[i]);
            rt_writer_release(&section->output.parts.items[i]);
        }
    }
}

static void *pack_sections(void *context)
{
    struct packing *packing = context;

    for (size_t index; (index = packing->next++) + 1 < packing->count;)
        write_section(packing, index);
    pack_columns(packing);
    return NULL;
}

static bool has_failed(const struct section *section)
{
    for (size_t i = 0; section->is_written && i < section->output.parts.count; i++)
        if (section->column_texts[i].failure)
            return true;
    return section->text.failure;
}

/* Its JSON and then its columns, with commas between them. It also releases the section. */
static void move_to_page(struct section *section, struct rt_writer *page)
{
    rt_write(page, section->text.start, rt_writer_size(&section->text));
    for (size_t i = 0; section->is_written && i < section->output.parts.count; i++) {
        rt_write_string(page, ",\n");
        rt_write(page, section->column_texts[i].start, rt_writer_size(&section->column_texts[i]));
        rt_writer_release(&section->column_texts[i]);
    }
    free(section->column_texts);
    rt_writer_release(&section->text);
    rt_report_output_release(&section->output);
}

enum retread_status rt_report_write_page(rt_section_writer *const *writers, size_t count, void *context,
                                         size_t jobs, FILE *stream, struct retread_error *error)
{
    RT_AUTO_FREE struct section *sections = calloc(count + 1, sizeof *sections);
    struct packing packing = { writers, sections, count, context };
    struct rt_writer page = { stream };
    pthread_t helpers[MOST_PACKERS];
    size_t started = 0;

    if (!sections)
        return rt_fail_memory(error);
    while (started + 1 < RT_MIN(jobs, MOST_PACKERS) &&
           rt_start_helper(&helpers[started], started + 1, pack_sections, &packing))
        started++;
    pack_sections(&packing);
    while (started)
        pthread_join(helpers[--started], NULL);
    if (count)
        write_section(&packing, count - 1);
    pack_columns(&packing);

    for (size_t i = 0; i < count; i++)
        rt_writer_require(&page, !has_failed(&sections[i]));
    rt_write(&page, page_before_data, sizeof page_before_data);
    for (size_t i = 0; i < count; i++) {
        rt_write_string(&page, i ? ";\n" : "");
        move_to_page(&sections[i], &page);
    }
    rt_write(&page, page_after_data, sizeof page_after_data);
    return rt_writer_finish(&page, "the report", error);
}
