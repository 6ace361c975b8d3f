#include "flow/gaps.h"

#include "base/util.h"
#include "image/derived.h"

#include <stdio.h>

static const struct {
    const char *name, *cause, *remedy;
} causes[] = {
    [RETREAD_GAP_OVERFLOW] = { "overflow", "the processor's buffer overflowed and packets were lost",
                               "record with --timing coarse, or with an address --filter" },
    [RETREAD_GAP_LOST] = { "lost", "the recorder did not keep up and trace was lost",
                           "record with --timing coarse, or keep only a ring with --snapshot" },
    [RETREAD_GAP_DAMAGE] = { "damage", "the trace is damaged",
                             "decoding went on at the next PSB; copy or record the file again" },
    [RETREAD_GAP_NO_MAPPING] = { "no-mapping", "no file is known for the code",
                                 "give a raw stream its code with --elf, --raw or --maps (a perf.data "
                                 "lacks the mmap record, or its trace is damaged)" },
    [RETREAD_GAP_NO_CODE] = { "no-code", "the file ends before the code that ran",
                              "point --symfs at a copy of the recorded file" },
    [RETREAD_GAP_BAD_INSTRUCTION] = { "bad-instruction", "the code is not a valid instruction",
                                      "check that the binaries are those that were recorded" },
    [RETREAD_GAP_MISMATCH] = { "mismatch", "the trace and the code disagree",
                               "check that the binaries are those that were recorded, that the code did not "
                               "change itself, and that the file is intact" },
    [RETREAD_GAP_UNKNOWN_CALLER] = { "unknown-caller",
                                     "a compressed return belongs to a call that was not seen",
                                     "mend the gap before it; if that one's file is gone for good, "
                                     "run 'retread record' again, and keep the code with 'retread pack'" },
    [RETREAD_GAP_ENDLESS_LOOP] = { "endless-loop", "the code loops without a branch that the trace records",
                                   "the number of rounds cannot be known" },
    [RETREAD_GAP_NATIVE] = { "native", "the thread went on natively, and unrecorded",
                             "only Intel PT can record the rest" },
};

const char *retread_gap_name(enum retread_gap_cause cause)
{
    return (size_t)cause < RT_COUNT(causes) ? causes[cause].name : NULL;
}

void retread_gap_describe(const struct retread_gap *gap, char *text, size_t capacity)
{
    if (!text || !capacity)
        return;
    *text = '\0';
    if (!gap || !retread_gap_name(gap->cause))
        return;

    char place[384];
    int used = snprintf(place, sizeof place, "stream %u, offset 0x%lx", gap->stream, gap->offset);
    if (gap->address)
        used += snprintf(place + used, sizeof place - used, ", address 0x%lx", gap->address);
    const char *function = rt_area_function(gap->binary, gap->address);
    if (function)
        snprintf(place + used, sizeof place - used, " in %s", function);

    struct retread_section *section;
    struct retread_error error;
    const char *subject = gap->binary ? retread_binary_path(gap->binary) : gap->detail;
    if (gap->binary && retread_binary_section(gap->binary, &section, &error) != RETREAD_OK)
        snprintf(text, capacity, "%s: %s", place, error.message);
    else if (gap->cause == RETREAD_GAP_LOST && gap->detail)
        snprintf(text, capacity, "%s: %s", place, gap->detail);
    else
        snprintf(text, capacity, "%s: %s%s%s%s; %s", place, causes[gap->cause].cause, subject ? " (" : "",
                 subject ?: "", subject ? ")" : "", causes[gap->cause].remedy);
}

static uint64_t key_of(const struct retread_gap *gap)
{
    return gap->binary ? (uintptr_t)gap->binary : gap->cause;
}

static int compare_gaps(const void *first, const void *second)
{
    const struct retread_gap *a = first, *b = second;
    return RT_ORDER(a->stream, b->stream) ?: RT_ORDER(a->offset, b->offset) ?: RT_ORDER(a->cause, b->cause)
                                                                            ?: RT_ORDER(a->address, b->address);
}

bool rt_gap_groups_add(struct rt_gap_groups *gaps, const struct retread_gap *gap, uint64_t count)
{
    uint64_t *place = rt_map_insert(&gaps->places, key_of(gap));
    if (!place || (!*place && !RT_PUSH(&gaps->groups, (struct retread_gap_group){ *gap })))
        return false;
    *place = *place ?: gaps->groups.count;

    struct retread_gap_group *group = &gaps->groups.items[*place - 1];
    group->count += count;
    if (compare_gaps(gap, &group->first) < 0)
        group->first = *gap;
    gaps->sorted = false;
    return true;
}

const struct retread_gap_group *rt_gap_groups_at(struct rt_gap_groups *gaps, size_t index)
{
    if (!gaps->sorted) {
        RT_SORT(&gaps->groups, compare_gaps);
        for (size_t i = 0; i < gaps->groups.count; i++)
            *rt_map_find(&gaps->places, key_of(&gaps->groups.items[i].first)) = i + 1;
        gaps->sorted = true;
    }
    return index < gaps->groups.count ? &gaps->groups.items[index] : NULL;
}

void rt_gap_groups_release(struct rt_gap_groups *gaps)
{
    RT_RELEASE(&gaps->groups);
    rt_map_release(&gaps->places);
}
