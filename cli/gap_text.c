#include "gap_text.h"
#include "cli.h"

enum { GAP_LINES = 20 };

struct report {
    size_t groups;
    uint64_t gaps, unlisted;
};

/* There are few causes, but there may be thousands of files. */
static bool gets_a_line(struct report *report, uint64_t count, bool is_in_file)
{
    bool is_listed = report->groups++ < GAP_LINES || !is_in_file;

    report->gaps += count;
    report->unlisted += is_listed ? 0 : count;
    return is_listed;
}

static void note_group(uint64_t count, const char *recording, const char *first)
{
    if (count == 1)
        cli_note("%s%s1 gap at %s", recording ?: "", recording ? ": " : "", first);
    else
        cli_note("%lu gaps, the first %s%s%sat %s", count, recording ? "in " : "", recording ?: "",
                 recording ? " " : "", first);
}

static uint64_t finish(const struct report *report)
{
    if (report->unlisted)
        cli_note("%lu more gaps are in other files whose code is missing; 'retread stats' lists them",
                 report->unlisted);
    return report->gaps;
}

uint64_t cli_report_gaps(struct retread_flow *flow)
{
    const struct retread_gap_group *group;
    struct report report = { 0 };
    char text[RETREAD_GAP_TEXT_SIZE];

    for (size_t i = 0; (group = retread_flow_gaps(flow, i)); i++) {
        if (!gets_a_line(&report, group->count, group->first.binary))
            continue;
        retread_gap_describe(&group->first, text, sizeof text);
        note_group(group->count, NULL, text);
    }
    return finish(&report);
}

uint64_t cli_report_merged_gaps(const struct retread_merged *merged)
{
    struct report report = { 0 };

    for (size_t i = 0; i < merged->gap_count; i++) {
        const struct retread_merged_gaps *group = &merged->gaps[i];
        if (gets_a_line(&report, group->count, group->file))
            note_group(group->count, merged->recording_count > 1 ? group->recording : NULL, group->first);
    }
    return finish(&report);
}
