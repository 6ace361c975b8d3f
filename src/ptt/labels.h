/* The names of a .ptt file: code labels, sections and directives, in one space. A zeroed table is empty. */
#ifndef RT_PTT_LABELS_H
#define RT_PTT_LABELS_H

#include "base/arena.h"
#include "base/map.h"
#include "ptt/scanner.h"

struct rt_labels {
    struct rt_map by_hash;
    struct rt_arena arena;
};

bool rt_label_find(const struct rt_labels *labels, struct rt_text_span name, uint64_t *value);
/* Replaces a label of the same name. False when memory runs out. */
bool rt_label_set(struct rt_labels *labels, struct rt_text_span name, uint64_t value);
void rt_labels_release(struct rt_labels *labels);

/* The labels section_NAME_start, _vstart and _length. */
struct rt_ptt_section {
    uint64_t start, vstart, length;
};

bool rt_label_set_section(struct rt_labels *labels, const char *name, struct rt_ptt_section section);

/* These read a name, and fail the scanner if it is unknown. */
uint64_t rt_scan_label(struct rt_scanner *scanner, const struct rt_labels *labels);
struct rt_ptt_section rt_scan_section(struct rt_scanner *scanner, const struct rt_labels *labels);

/* An integer or %LABEL. */
uint64_t rt_scan_value(struct rt_scanner *scanner, const struct rt_labels *labels, unsigned bits,
                       const char *what);

#endif
