#include "views/report/kept_calls.h"

#include "base/search.h"

enum { GROUP = 64 };

void rt_kept_calls_release(struct rt_kept_calls *kept)
{
    RT_EACH (thread, &kept->threads) {
        RT_RELEASE(&thread->calls);
        RT_RELEASE(&thread->group_ranks);
    }
    RT_RELEASE(&kept->threads);
    kept->stored = 0;
    memset(&kept->cutoff, 0, sizeof kept->cutoff);
}

static unsigned rank_of(const struct rt_kept_calls *kept, const struct rt_kept_call *call)
{
    return rt_call_rank(kept->rule, call->start, call->end);
}

void rt_kept_calls_settle(struct rt_kept_calls *kept)
{
    if (kept->stored == kept->cutoff.kept)
        return;
    RT_EACH (thread, &kept->threads) {
        size_t count = 0;
        RT_EACH (call, &thread->calls) {
            thread->calls.items[count] = *call;
            count += rank_of(kept, call) >= kept->cutoff.least;
        }
        thread->calls.count = count;
        thread->group_ranks.count = 0;

        /* Otherwise each thread that was once busy would hold on to room for all the calls. */
        struct rt_kept_call *fewer = count < thread->calls.capacity / 4 && thread->calls.capacity > 1024
                                         ? realloc(thread->calls.items, (count + 1) * sizeof *fewer)
                                         : NULL;
        thread->calls.items = fewer ?: thread->calls.items;
        thread->calls.capacity = fewer ? count + 1 : thread->calls.capacity;
    }
    kept->stored = kept->cutoff.kept;
}

bool rt_kept_calls_append(struct rt_kept_calls *kept, uint32_t thread, const struct rt_kept_call *call)
{
    kept->stored++;
    return RT_EXTEND(&kept->threads, (size_t)thread + 1) &&
           RT_PUSH(&kept->threads.items[thread].calls, *call);
}

bool rt_kept_calls_add(struct rt_kept_calls *kept, uint32_t thread, const struct rt_kept_call *call)
{
    struct rt_cutoff *cutoff = &kept->cutoff;
    unsigned rank = rank_of(kept, call);
    bool is_fine = cutoff->least < kept->fine_rank;

    if (rank < cutoff->least)
        return true;
    if (kept->stored > kept->room + kept->room / 4)
        rt_kept_calls_settle(kept);
    rt_cutoff_add(cutoff, rank, is_fine ? kept->fine_room : kept->room,
                  is_fine ? kept->fine_rank : RT_CUTOFF_RANKS);
    return rt_kept_calls_append(kept, thread, call);
}

static size_t ended_before(const struct rt_thread_calls *own, uint64_t time)
{
    return time ? RT_COUNT_UP_TO(own->calls.items, own->calls.count, end, time - 1) : 0;
}

size_t rt_kept_calls_ending(const struct rt_kept_calls *kept, uint32_t thread, uint64_t from, uint64_t to)
{
    if (thread >= kept->threads.count)
        return 0;
    return ended_before(&kept->threads.items[thread], to + 1) -
           ended_before(&kept->threads.items[thread], from);
}

static bool rank_groups(const struct rt_kept_calls *kept, struct rt_thread_calls *own)
{
    for (size_t group = own->group_ranks.count; group < own->calls.count / GROUP; group++) {
        unsigned highest = 0;
        for (size_t i = 0; i < GROUP; i++)
            highest = RT_MAX(highest, rank_of(kept, &own->calls.items[group * GROUP + i]));
        if (!RT_PUSH(&own->group_ranks, highest))
            return false;
    }
    return true;
}

bool rt_kept_calls_search(struct rt_kept_calls *kept, const struct rt_call_search *search)
{
    if (search->thread >= kept->threads.count)
        return true;
    struct rt_thread_calls *own = &kept->threads.items[search->thread];
    unsigned least = RT_MAX(search->least_rank, kept->cutoff.least);

    if (!rank_groups(kept, own))
        return false;
    for (size_t i = ended_before(own, search->from); i < own->calls.count; i++) {
        const struct rt_kept_call *call = &own->calls.items[i];
        /* The further past the span a call ends, the higher it must rank to have begun within it. */
        if (call->end > search->to)
            least = RT_MAX(least, rt_call_rank(RT_KEEP_SAMPLE, search->to, call->end));
        if (i / GROUP < own->group_ranks.count && own->group_ranks.items[i / GROUP] < least)
            i |= GROUP - 1;
        else if (call->start <= search->to && rank_of(kept, call) >= least &&
                 !search->visit(search->context, search->thread, call))
            return false;
    }
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRITE_CALLS(key, value)                                                                              \
    do {                                                                                                     \
        rt_column_begin(output, key);                                                                        \
        RT_EACH (thread, &kept->threads)                                                                     \
            RT_EACH (call, &thread->calls)                                                                   \
                rt_column_add(output, value);                                                                \
        rt_column_end(output);                                                                               \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

void rt_kept_calls_write(const struct rt_kept_calls *kept, uint64_t origin, struct rt_report_output *output)
{
    unsigned least = kept->cutoff.least;

    if (least && kept->rule == RT_KEEP_LONGEST) {
        rt_json_unsigned(&output->json, "least", rt_log_rank_start(least, RT_CUTOFF_BITS));
    } else if (least) {
        rt_json_unsigned(&output->json, "step", rt_sample_step(least));
        rt_json_unsigned(&output->json, "phase", -origin & (rt_sample_step(least) - 1));
    }
    WRITE_CALLS("thread", thread - kept->threads.items);
    WRITE_CALLS("depth", call->depth);
    WRITE_CALLS("function", call->function);
    WRITE_CALLS("end", call->end - (call == thread->calls.items ? origin : call[-1].end));
    WRITE_CALLS("duration", call->end - call->start);
    WRITE_CALLS("instructions", call->instructions);
    WRITE_CALLS("flags", call->flags);
}
