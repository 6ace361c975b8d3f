/* Checking one table against another. */
#include "sframe/table.h"
#include "sframe/words.h"

/* Versions 1 and 2 have no mark for a signal frame, so its absence there is no difference. */
static bool marks_signal_frames(const struct retread_sframe *table)
{
    return table->format.version != 1 && table->format.version != 2;
}

static bool same_rule(const struct retread_sframe_rule *a, const struct retread_sframe_rule *b,
                      uint32_t ignored_flags)
{
    return rt_sframe_same_value(a->cfa, b->cfa) && rt_sframe_same_value(a->fp, b->fp) &&
           rt_sframe_same_value(a->ra, b->ra) && !((a->flags ^ b->flags) & ~ignored_flags);
}

enum retread_status retread_sframe_compare(const struct retread_sframe *table, size_t function,
                                           const struct retread_sframe *reference, uint64_t *address)
{
    if (!retread_sframe_function(table, function) || !reference || !address)
        return RETREAD_ERR_ARGUMENT;
    bool both_mark = marks_signal_frames(table) && marks_signal_frames(reference);
    uint64_t start = table->functions.items[function].public.address;
    uint64_t end = rt_table_function_end(table, function);
    bool checked = start == end;

    for (uint64_t from = start, until; from < end; from = until) {
        uint32_t period, reference_period;
        uint64_t own_end = rt_table_range_end(table, from, &period);
        uint64_t reference_end = rt_table_range_end(reference, from, &reference_period);
        until = RT_MIN(own_end, reference_end);

        /* Both ranges repeat their rules, so it is enough to compare them for one common period. */
        for (uint64_t at = from; at < until && at - from < (uint64_t)period * reference_period; at++) {
            const struct retread_sframe_rule *ours = retread_sframe_lookup(table, at);
            const struct retread_sframe_rule *theirs = retread_sframe_lookup(reference, at);
            checked |= theirs != NULL;
            if (theirs && !(ours && same_rule(ours, theirs, both_mark ? 0 : RETREAD_SFRAME_SIGNAL_FRAME))) {
                *address = at;
                return RETREAD_ERR_MISMATCH;
            }
        }
    }
    *address = start;
    return checked ? RETREAD_OK : RETREAD_ERR_NOT_FOUND;
}
