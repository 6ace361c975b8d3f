#include "flow/gap_summary.h"

#include "base/util.h"
#include "flow/flow.h"
#include "image/binary.h"

static bool keep(struct rt_gap_summary *summary, const char **text)
{
    return !*text || (*text = rt_intern_text(&summary->texts, *text, strlen(*text)));
}

static int compare_groups(const void *left, const void *right)
{
    const struct rt_summed_gaps *a = left, *b = right;
    int by_place = RT_ORDER(a->stream, b->stream) ?: RT_ORDER(a->offset, b->offset);
    int by_cause = RT_ORDER(a->cause, b->cause) ?: RT_ORDER(a->address, b->address);
    int by_file = strcmp(a->file ?: "", b->file ?: "") ?: strcmp(a->build_id ?: "", b->build_id ?: "");
    return by_place ?: by_cause ?: by_file ?: strcmp(a->recording, b->recording);
}

bool rt_gap_summary_add(struct rt_gap_summary *summary, struct rt_summed_gaps gaps)
{
    if (!keep(summary, &gaps.file) || !keep(summary, &gaps.build_id) || !keep(summary, &gaps.recording) ||
        !keep(summary, &gaps.text))
        return false;

    uintptr_t key[] = { (uintptr_t)gaps.file, gaps.file ? (uintptr_t)gaps.build_id : gaps.cause };
    if (!rt_intern(&summary->keys, key, sizeof key, &gaps.key))
        return false;
    if (gaps.key == summary->groups.count)
        return RT_PUSH(&summary->places, gaps.key) && RT_PUSH(&summary->groups, gaps);

    struct rt_summed_gaps *known = &summary->groups.items[summary->places.items[gaps.key]];
    gaps.count = known->count += gaps.count;
    if (compare_groups(&gaps, known) < 0)
        *known = gaps;
    return true;
}

bool rt_gap_summary_add_flow(struct rt_gap_summary *summary, struct retread_flow *flow)
{
    const struct retread_gap_group *group;

    for (size_t i = 0; (group = retread_flow_gaps(flow, i)); i++) {
        const struct retread_gap *first = &group->first;
        struct rt_build_id_text id_text = rt_binary_build_id_text(first->binary);
        char text[RETREAD_GAP_TEXT_SIZE];

        retread_gap_describe(first, text, sizeof text);
        if (!rt_gap_summary_add(
                summary, (struct rt_summed_gaps){
                             group->count, first->binary ? retread_binary_path(first->binary) : NULL,
                             first->binary ? id_text.hex : NULL, first->cause, first->stream, first->offset,
                             first->address, retread_recording_name(flow->recording), text }))
            return false;
    }
    rt_gap_summary_sort(summary);
    return true;
}

void rt_gap_summary_sort(struct rt_gap_summary *summary)
{
    RT_SORT(&summary->groups, compare_groups);
    for (size_t i = 0; i < summary->groups.count; i++)
        summary->places.items[summary->groups.items[i].key] = i;
}

void rt_gap_summary_release(struct rt_gap_summary *summary)
{
    RT_RELEASE(&summary->groups);
    RT_RELEASE(&summary->places);
    rt_interner_release(&summary->texts);
    rt_interner_release(&summary->keys);
}
