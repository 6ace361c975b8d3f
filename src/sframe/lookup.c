/* Indexing a table by ranges of addresses, and found the rule for one. */
#include "base/pages.h"
#include "base/search.h"
#include "base/util.h"
#include "sframe/table.h"

/* A lookup chooses among twice this many ranges with no branch to mispredict. */
enum { SCAN = 4 };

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
    if (index->count && index->ranges[index->count - 1].start == start)
        index->count--;
    index->ranges[index->count++] = (struct rt_table_range){ start, answer };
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

static void fill_buckets(struct rt_table_index *index)
{
    const struct rt_table_range *ranges = index->ranges;

    index->low = ranges[0].start;
    index->span = ranges[index->count - 1].start - index->low;
    while (index->span >> index->shift > index->count)
        index->shift++;
    size_t last = index->span >> index->shift;
    for (size_t bucket = 0, range = 0; bucket <= last; bucket++) {
        while (range + 1 < index->count && ranges[range + 1].start - index->low <= (uint64_t)bucket
                                                                                       << index->shift)
            range++;
        index->buckets[bucket] = range;
    }
    index->buckets[last + 1] = index->count - 1;
}

bool rt_table_build_index(struct retread_sframe *table)
{
    struct rt_table_index *index = &table->index;
    size_t most = table->rows.count + 2 * table->functions.count + SCAN;
    size_t size = most * (sizeof *index->ranges + sizeof *index->buckets);
    bool is_huge = size >= RT_HUGE_PAGE / 2;

    rt_map_release(&table->rule_by_hash);
    RT_SORT(&table->functions, by_address);
    index->size = size + (is_huge ? -size % RT_HUGE_PAGE : 0);
    index->ranges = rt_pages_alloc(index->size, is_huge);
    if (!index->ranges)
        return false;
    for (size_t i = 0; i < table->functions.count; i++)
        add_ranges(table, i);
    for (size_t i = 0; i < SCAN; i++)
        index->ranges[index->count + i].start = UINT64_MAX;
    index->buckets = (void *)&index->ranges[index->count + SCAN];
    if (index->count)
        fill_buckets(index);
    return true;
}

/* The address is within the index's span. */
RT_INLINE const struct rt_table_range *find_range(const struct rt_table_index *index, uint64_t address)
{
    const uint32_t *bucket = &index->buckets[(address - index->low) >> index->shift];
    const struct rt_table_range *ranges = index->ranges;
    size_t first = bucket[0], last = bucket[1];

    while (RT_UNLIKELY(last - first > 2 * SCAN)) {
        size_t middle = first + (last - first + 1) / 2;
        bool is_before = ranges[middle].start <= address;
        first = is_before ? middle : first;
        last = is_before ? last : middle - 1;
    }
    first += SCAN * (ranges[first + SCAN].start <= address);
    size_t range = first;
#pragma GCC unroll 4
    for (size_t i = 1; i <= SCAN; i++)
        range += ranges[first + i].start <= address;
    return &ranges[range];
}

static const struct retread_sframe_rule *
repeating_rule(const struct retread_sframe *table, const struct rt_table_function *function, uint64_t address)
{
    uint32_t offset = (address - function->public.address) % function->public.repeat;
    size_t first = function->first_row;
    size_t begun = RT_COUNT_UP_TO(table->rows.items + first, function->public.row_count, start, offset);

    return begun ? &table->rules.items[table->rows.items[first + begun - 1].rule] : NULL;
}

const struct retread_sframe_rule *retread_sframe_lookup(const struct retread_sframe *table, uint64_t address)
{
    if (!table || address - table->index.low >= table->index.span)
        return NULL;
    uint32_t answer = find_range(&table->index, address)->answer;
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
    const struct rt_table_range *range = find_range(index, address);
    uint32_t answer = range->answer;
    if (answer >= RT_TABLE_REPEATING && answer != RT_TABLE_NOTHING)
        *period = table->functions.items[answer - RT_TABLE_REPEATING].public.repeat;
    return range[1].start;
}
