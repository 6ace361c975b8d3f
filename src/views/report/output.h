/*
 * The data of a report, or of one answer: a JSON object with long columns of numbers. In an answer a column
 * is an array. In a page it is a part of its own, of varints, which is quicker to write and packs better.
 */
#ifndef RT_VIEWS_REPORT_OUTPUT_H
#define RT_VIEWS_REPORT_OUTPUT_H

#include "base/array.h"
#include "base/varint.h"
#include "base/writer.h"

/* Zero it, then perhaps set `is_for_page`. Everything is written to memory. */
struct rt_report_output {
    struct rt_writer json;
    bool is_for_page;
    RT_ARRAY(struct rt_writer) parts;
    struct rt_writer column; /* the part that is being written */
    size_t column_count;
};

void rt_report_output_release(struct rt_report_output *output);
#define RT_AUTO_REPORT_OUTPUT __attribute__((cleanup(rt_report_output_release)))

/* Adds members that were written to another writer, if there are any, to the open object. */
void rt_report_add_members(struct rt_writer *json, const struct rt_writer *members);

void rt_column_begin(struct rt_report_output *output, const char *key);
void rt_column_end(struct rt_report_output *output);

static inline void rt_column_add(struct rt_report_output *output, uint64_t value)
{
    char *at = rt_writer_room(&output->column, RT_LONGEST_NUMBER + 1);
    if (!at)
        return;
    if (!output->is_for_page && output->column_count)
        *at++ = ',';
    output->column.next = output->is_for_page ? rt_put_varint(at, value) : rt_put_decimal(at, value);
    output->column_count++;
}

/* A column of `count` values, each an expression of `index`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `index` is a declarator */
#define RT_WRITE_COLUMN(output, key, index, count, value)                                                    \
    do {                                                                                                     \
        rt_column_begin(output, key);                                                                        \
        for (size_t index = 0; index < (count); index++)                                                     \
            rt_column_add(output, value);                                                                    \
        rt_column_end(output);                                                                               \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A column with one field of each item of an array, under the field's name. */
#define RT_WRITE_FIELD(output, array, field)                                                                 \
    RT_WRITE_COLUMN(output, #field, item_, (array)->count, (array)->items[item_].field)

/* Writes some members of the data's object. */
typedef void rt_section_writer(void *context, struct rt_report_output *output);

/*
 * Writes the page. The sections of its data are written and packed on up to `jobs` threads, but the last one
 * is begun only when the others have been written. With no sections, the page asks a server.
 */
enum retread_status rt_report_write_page(rt_section_writer *const *writers, size_t count, void *context,
                                         size_t jobs, FILE *stream, struct retread_error *error);

#endif
