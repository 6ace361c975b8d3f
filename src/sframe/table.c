#include "sframe/table.h"

#include "base/pages.h"
#include "base/util.h"

/* Keeps the numbers of functions, rules and ranges below RT_TABLE_REPEATING. */
enum { MOST_ITEMS = 1 << 29 };

bool rt_table_add_function(struct retread_sframe *table, struct retread_sframe_function function)
{
    function.row_count = 0;
    return table->functions.count < MOST_ITEMS &&
           RT_PUSH(&table->functions, (struct rt_table_function){ function, table->rows.count });
}

bool rt_table_add_row(struct retread_sframe *table, uint32_t start, struct retread_sframe_rule rule)
{
    struct retread_sframe_function *function = &table->functions.items[table->functions.count - 1].public;

    rule.flags |= function->flags;
    uint64_t *known = rt_map_insert(&table->rule_by_hash, rt_hash_bytes(&rule, sizeof rule));
    if (!known)
        return false;
    if (!*known || memcmp(&table->rules.items[*known - 1], &rule, sizeof rule) != 0) {
        if (!RT_PUSH(&table->rules, rule))
            return false;
        *known = table->rules.count;
    }
    if (table->rows.count >= MOST_ITEMS || !RT_PUSH(&table->rows, (struct rt_table_row){ start, *known - 1 }))
        return false;
    function->row_count++;
    return true;
}

void rt_table_truncate(struct retread_sframe *table, size_t count)
{
    if (count < table->functions.count) {
        table->rows.count = table->functions.items[count].first_row;
        table->functions.count = count;
    }
}

void retread_sframe_close(struct retread_sframe *table)
{
    if (!table)
        return;
    RT_RELEASE(&table->functions);
    RT_RELEASE(&table->rows);
    RT_RELEASE(&table->rules);
    RT_RELEASE(&table->omissions);
    RT_RELEASE(&table->object_code);
    rt_map_release(&table->rule_by_hash);
    rt_pages_free(table->index.ranges, table->index.size);
    free(table);
}

const struct retread_sframe_format *retread_sframe_format(const struct retread_sframe *table)
{
    return table ? &table->format : NULL;
}

const struct retread_sframe_function *retread_sframe_function(const struct retread_sframe *table,
                                                              size_t index)
{
    return table && index < table->functions.count ? &table->functions.items[index].public : NULL;
}

bool retread_sframe_row(const struct retread_sframe *table, size_t function, size_t index,
                        struct retread_sframe_row *row)
{
    const struct retread_sframe_function *owner = retread_sframe_function(table, function);
    if (!owner || !row || index >= owner->row_count)
        return false;
    struct rt_table_row stored = table->rows.items[table->functions.items[function].first_row + index];
    *row = (struct retread_sframe_row){ stored.start, table->rules.items[stored.rule] };
    return true;
}

static int against_section(const void *key, const void *item)
{
    const struct rt_sframe_section *section = item;
    uint64_t address = *(const uint64_t *)key;
    return address < section->address ? -1 : address - section->address >= section->size;
}

bool retread_sframe_object_offset(const struct retread_sframe *table, uint64_t address, uint64_t *offset)
{
    if (!table || !offset || !table->object_code.count)
        return false;
    const struct rt_sframe_section *section = bsearch(
        &address, table->object_code.items, table->object_code.count, sizeof *section, against_section);
    if (section)
        *offset = section->position + (address - section->address);
    return section != NULL;
}

const struct retread_sframe_omission *retread_sframe_omission(const struct retread_sframe *table,
                                                              size_t index)
{
    return table && index < table->omissions.count ? &table->omissions.items[index] : NULL;
}
