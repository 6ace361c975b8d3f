/* Sealing a table into ranges of addresses, and finding the rule for one. */
#include "base/util.h"
#include "sframe/table.h"

/* A lookup compares this many starts at once, with no branch to mispredict. */
enum { SCAN = 6 };

static int by_address(const void *left, const void *right)
{
    const struct rt_table_function *a = left, *b = right;
    return RT_ORDER(a->public.address, b->public.address)
               ?: RT_ORDER(a->public.size, b->public.size) ?: RT_ORDER(a->first_row, b->first_row);
}

uint64_t rt_table_function_end(const struct retread_sframe *table, size_t function)
{
    const struct retread_sframe_function *own = &table->functions.items[function].public, *next;
    uint64_t end = own->address + RT_MIN((uint64_t)own->size, UINT64_MAX - own->address);

    while ((next = retread_sframe_function(table, ++function)) && next->address < end)
        if (next->size)
            return next->address;
    return end;
}

/* Replaces a range that would be empty. The room is reserved. */
static void add_range(struct rt_table_index *index, uint64_t start, uint32_t answer)
{
    size_t at = index->starts.count;
    if (at && index->starts.items[at - 1] == start)
        at--;
    index->starts.items[at] = start;
    index->answers.items[at] = answer;
    index->starts.count = index->answers.count = at + 1;
}

static void add_ranges(struct retread_sframe *table, size_t number)
{
    const struct rt_table_function *function = &table->functions.items[number];
    uint64_t address = function->public.address, end = rt_table_function_end(table, number);

    if (end == address)
        return;
    if (function->public.repeat)
        add_range(&table->index, address, RT_TABLE_REPEATING | number);
    for (size_t i = 0; i < function->public.row_count && !function->public.repeat; i++) {
        struct rt_table_row row = table->rows.items[function->first_row + i];
        if (row.start < end - address)
            add_range(&table->index, address + row.start, row.rule);
    }
    add_range(&table->index, end, RT_TABLE_NOTHING);
}

static bool fill_buckets(struct rt_table_index *index)
{
    size_t count = index->starts.count;
    const uint64_t *starts = index->starts.items;

    index->low = starts[0];
    index->span = starts[count - 1] - starts[0];
    while (index->span >> index->shift > count)
        index->shift++;
    size_t last = index->span >> index->shift;
    index->buckets = malloc((last + 2) * sizeof *index->buckets);
    if (!index->buckets)
        return false;
    for (size_t bucket = 0, range = 0; bucket <= last; bucket++) {
        while (range + 1 < count && starts[range + 1] - index->low <= (uint64_t)bucket << index->shift)
            range++;
        index->buckets[bucket] = range;
    }
    index->buckets[last + 1] = count - 1;
    return true;
}

bool rt_table_seal(struct retread_sframe *table)
{
    struct rt_table_index *index = &table->index;
    size_t most = table->rows.count + 2 * table->functions.count + SCAN;

    rt_map_release(&table->rule_by_hash);
    RT_SORT(&table->functions, by_address);
    if (!RT_RESERVE(&index->starts, most) || !RT_RESERVE(&index->answers, most))
        return false;
    for (size_t i = 0; i < table->functions.count; i++)
        add_ranges(table, i);
    for (size_t i = 0; i < SCAN; i++)
        index->starts.items[index->starts.count + i] = UINT64_MAX;
    return !index->starts.count || fill_buckets(index);
}

/* The address is within the index's span. */
RT_INLINE size_t find_range(const struct rt_table_index *index, uint64_t address)
{
    const uint32_t *bucket = &index->buckets[(address - index->low) >> index->shift];
    const uint64_t *starts = index->starts.items;
    size_t first = bucket[0], last = bucket[1];

    while (RT_UNLIKELY(last - first > SCAN)) {
        size_t middle = first + (last - first + 1) / 2;
        bool is_before = starts[middle] <= address;
        first = is_before ? middle : first;
        last = is_before ? last : middle - 1;
    }
    size_t range = first;
#pragma GCC unroll 8
    for (size_t i = 1; i <= SCAN; i++)
        range += starts[first + i] <= address;
    return range;
}

static const struct retread_sframe_rule *
repeating_rule(const struct retread_sframe *table, const struct rt_table_function *function, uint64_t address)
{
    uint32_t offset = (address - function->public.address) % function->public.repeat;
    size_t first = function->first_row, end = first + function->public.row_count;

    while (first < end) {
        size_t middle = first + (end - first) / 2;
        if (table->rows.items[middle].start <= offset)
            first = middle + 1;
        else
            end = middle;
    }
    return first > function->first_row ? &table->rules.items[table->rows.items[first - 1].rule] : NULL;
}

const struct retread_sframe_rule *retread_sframe_lookup(const struct retread_sframe *table, uint64_t address)
{
    if (!table || address - table->index.low >= table->index.span)
        return NULL;
    uint32_t answer = table->index.answers.items[find_range(&table->index, address)];
    if (RT_LIKELY(answer < RT_TABLE_REPEATING))
        return &table->rules.items[answer];
    if (answer == RT_TABLE_NOTHING)
        return NULL;
    return repeating_rule(table, &table->functions.items[answer - RT_TABLE_REPEATING], address);
}

uint64_t rt_table_range_end(const struct retread_sframe *table, uint64_t address, uint32_t *period)
{
    const struct rt_table_index *index = &table->index;

    *period = 1;
    if (address - index->low >= index->span)
        return address < index->low ? index->low : UINT64_MAX;
    size_t range = find_range(index, address);
    uint32_t answer = index->answers.items[range];
    if (answer >= RT_TABLE_REPEATING && answer != RT_TABLE_NOTHING)
        *period = table->functions.items[answer - RT_TABLE_REPEATING].public.repeat;
    return index->starts.items[range + 1];
}
