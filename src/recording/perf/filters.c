/*
 * Address filters, from the text that perf gave the kernel: "filter 0x1130/0x40@/usr/bin/ls", with commas
 * between several. With a path the numbers are file offsets, and without one, kernel addresses.
 */
#include "base/text.h"
#include "recording/scan.h"

#define KEYWORD "filter"

struct filter {
    uint64_t start, size;
    const char *path;
    size_t path_length;
};

/* False if the processor has no room for it. */
static bool add_range(struct retread_processor *processor, uint64_t first, uint64_t size)
{
    struct retread_address_range range = { first, first + size - 1 };

    for (size_t i = 0; i < processor->filter_count; i++)
        if (!memcmp(&processor->filters[i], &range, sizeof range))
            return true;
    if (processor->filter_count == RETREAD_MAX_FILTERS)
        return false;
    processor->filters[processor->filter_count++] = range;
    return true;
}

static bool add_filter(struct rt_scan *scan, const struct filter *filter)
{
    struct retread_processor *processor = &scan->recording->processor;

    if (!filter->path)
        return add_range(processor, filter->start, filter->size);
    RT_EACH (change, &scan->changes) {
        if (change->kind != RT_CHANGE_MAP || strlen(change->mapping->path) != filter->path_length ||
            memcmp(change->mapping->path, filter->path, filter->path_length) != 0)
            continue;

        const struct retread_mapping *range = &change->mapping->range;
        uint64_t first = RT_MAX(filter->start, range->offset);
        uint64_t end = RT_MIN(filter->start + filter->size, range->offset + (range->end - range->start));
        if (first < end && !add_range(processor, range->start + (first - range->offset), end - first))
            return false;
    }
    return true;
}

/* Reads the entry at *text and moves past it. False for one that stops tracing, or is malformed. */
static bool read_filter(const char **text, struct filter *filter)
{
    const char *entry = *text + strspn(*text, " ");
    const char *end = entry + strcspn(entry, ",");
    char *rest;

    *text = *end ? end + 1 : end;
    if (!rt_starts_with(entry, KEYWORD))
        return false;
    *filter = (struct filter){ .start = strtoull(entry + strlen(KEYWORD), &rest, 0) };
    if (*rest != '/')
        return false;
    filter->size = strtoull(rest + 1, &rest, 0);
    if (*rest == '@') {
        filter->path = rest + 1;
        filter->path_length = end - filter->path;
    }
    return filter->size;
}

enum retread_status rt_scan_resolve_filters(struct rt_scan *scan)
{
    /* Ranges that the caller gave take the place of the file's. */
    const char *text = scan->filter && !scan->recording->processor.filter_count ? scan->filter : "";

    for (size_t count = 0; *text;) {
        struct filter filter;
        if (read_filter(&text, &filter) && (++count > RETREAD_MAX_FILTERS || !add_filter(scan, &filter)))
            return rt_fail(
                scan->error, RETREAD_ERR_LIMIT,
                "%s: its address filters come to more than %d ranges over all processes; record with "
                "fewer filters or with fixed addresses (setarch -R), or give the ranges with --filter",
                scan->recording->name, RETREAD_MAX_FILTERS);
    }
    return RETREAD_OK;
}
