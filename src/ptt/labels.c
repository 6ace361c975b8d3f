#include "ptt/labels.h"

#include "base/util.h"

#include <stdio.h>

enum { LONGEST_SECTION_NAME = 255 };

struct label {
    const struct label *next; /* with the same hash */
    struct rt_text_span name;
    uint64_t value;
};

bool rt_label_find(const struct rt_labels *labels, struct rt_text_span name, uint64_t *value)
{
    const uint64_t *first = rt_map_find(&labels->by_hash, rt_hash_bytes(name.start, name.length));

    for (const struct label *label = first ? (const struct label *)*first : NULL; label;
         label = label->next) {
        if (label->name.length == name.length && !memcmp(label->name.start, name.start, name.length)) {
            *value = label->value;
            return true;
        }
    }
    return false;
}

bool rt_label_set(struct rt_labels *labels, struct rt_text_span name, uint64_t value)
{
    struct label *label = rt_arena_alloc(&labels->arena, sizeof *label);
    const char *copy = rt_arena_text(&labels->arena, name.start, name.length);
    uint64_t *first = rt_map_insert(&labels->by_hash, rt_hash_bytes(name.start, name.length));

    if (!label || !copy || !first)
        return false;
    *label = (struct label){ (const struct label *)*first, { copy, name.length }, value };
    *first = (uintptr_t)label;
    return true;
}

void rt_labels_release(struct rt_labels *labels)
{
    rt_map_release(&labels->by_hash);
    rt_arena_release(&labels->arena);
}

struct section_label {
    char text[LONGEST_SECTION_NAME + sizeof "section__vstart"];
};

static struct rt_text_span section_label(struct section_label *label, struct rt_text_span section,
                                         const char *property)
{
    int shown = RT_MIN(section.length, LONGEST_SECTION_NAME);
    int length = snprintf(label->text, sizeof label->text, "section_%.*s_%s", shown, section.start, property);
    return (struct rt_text_span){ label->text, length };
}

bool rt_label_set_section(struct rt_labels *labels, const char *name, struct rt_ptt_section section)
{
    struct rt_text_span span = { name, strlen(name) };
    struct section_label label;

    return rt_label_set(labels, section_label(&label, span, "start"), section.start) &&
           rt_label_set(labels, section_label(&label, span, "vstart"), section.vstart) &&
           rt_label_set(labels, section_label(&label, span, "length"), section.length);
}

struct rt_ptt_section rt_scan_section(struct rt_scanner *scanner, const struct rt_labels *labels)
{
    struct rt_text_span name = rt_scan_word(scanner, "_.");
    struct rt_ptt_section section = { 0 };
    struct section_label label;

    if (!rt_label_find(labels, section_label(&label, name, "start"), &section.start) ||
        !rt_label_find(labels, section_label(&label, name, "vstart"), &section.vstart) ||
        !rt_label_find(labels, section_label(&label, name, "length"), &section.length))
        rt_scan_fail(scanner, name.start, "unknown section '%.*s': start one with 'section NAME'",
                     RT_SPAN_ARGUMENTS(name));
    return section;
}

uint64_t rt_scan_label(struct rt_scanner *scanner, const struct rt_labels *labels)
{
    struct rt_text_span name = rt_scan_word(scanner, "_.");
    uint64_t value = 0;

    /* Periods belong to local labels (outer.inner), but one may also follow a name. */
    for (struct rt_text_span tried = name; tried.length;) {
        if (rt_label_find(labels, tried, &value)) {
            scanner->at = tried.start + tried.length;
            return value;
        }
        const char *period = memrchr(tried.start, '.', tried.length);
        tried.length = period && period[1] <= '9' ? period - tried.start : 0;
    }
    if (!name.length)
        rt_scan_fail(scanner, name.start, "no label: put its name after the %%");
    rt_scan_fail(scanner, name.start,
                 "unknown label '%.*s': neither the code nor an earlier directive has it",
                 RT_SPAN_ARGUMENTS(name));
    return 0;
}

uint64_t rt_scan_value(struct rt_scanner *scanner, const struct rt_labels *labels, unsigned bits,
                       const char *what)
{
    const char *place = rt_scan_place(scanner);
    if (!rt_scan_accept(scanner, '%'))
        return rt_scan_integer(scanner, bits, what);

    uint64_t value = rt_scan_label(scanner, labels);
    if (bits < 64 && value >> bits)
        rt_scan_fail(scanner, place, "integer too big: %s has %u bits, and 0x%lx needs more", what, bits,
                     value);
    return value;
}
