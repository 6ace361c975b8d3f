/*
 * A rank is found in rounds. A sample of the candidates cuts them into parts, a count shows which part holds
 * the rank, and that part's calls are the next candidates, until the sample is all of them.
 */
#include "views/slowest/call_ranking.h"

#include "base/error.h"
#include "base/search.h"
#include "base/util.h"

enum { CALLS_A_PAGE = 16384, SAMPLE_SIZE = 16384, PAGE_SIZE = CALLS_A_PAGE * sizeof(struct rt_whole_call) };

struct search {
    const struct rt_call_ranking *ranking;
    struct rt_whole_call *page;
    uint64_t rank, candidate_count;
    struct rt_whole_call lowest, beyond; /* the candidates are from the one up to the other */
    uint64_t seen;
    RT_ARRAY(struct rt_whole_call) sample;
    RT_ARRAY(uint64_t) part_sizes; /* part N ends just before the sample's call N */
};

/* Gives false when memory runs out. */
typedef bool candidate_taker(struct search *search, const struct rt_whole_call *call);

static int compare_calls(const void *left, const void *right)
{
    const struct rt_whole_call *a = left, *b = right;
    return RT_ORDER(a->cost, b->cost) ?: RT_ORDER(a->instructions, b->instructions) ?: RT_ORDER(b->ordinal, a->ordinal);
}

enum retread_status rt_call_ranking_add(struct rt_call_ranking *ranking, struct rt_whole_call call,
                                        struct retread_error *error)
{
    if (ranking->latest.count == CALLS_A_PAGE) {
        if (!ranking->store.files.count)
            RT_TRY(rt_store_add_spool(&ranking->store, "the list of calls", &ranking->spool, error));
        RT_TRY(rt_store_append(&ranking->store, ranking->spool, ranking->latest.items, PAGE_SIZE, error));
        ranking->latest.count = 0;
    }
    if (!ranking->count++ || compare_calls(&call, &ranking->costliest) > 0)
        ranking->costliest = call;
    return RT_PUSH(&ranking->latest, call) ? RETREAD_OK : rt_fail_memory(error);
}

static enum retread_status offer(struct search *search, const struct rt_whole_call *calls, size_t count,
                                 candidate_taker *take, struct retread_error *error)
{
    for (const struct rt_whole_call *call = calls; call < calls + count; call++)
        if (compare_calls(call, &search->lowest) >= 0 && compare_calls(call, &search->beyond) < 0 &&
            !take(search, call))
            return rt_fail_memory(error);
    return RETREAD_OK;
}

static enum retread_status offer_all(struct search *search, candidate_taker *take,
                                     struct retread_error *error)
{
    const struct rt_call_ranking *ranking = search->ranking;

    for (uint64_t page = 0; page < (ranking->count - ranking->latest.count) / CALLS_A_PAGE; page++) {
        RT_TRY(rt_store_read(&ranking->store, ranking->spool + page * PAGE_SIZE, search->page, PAGE_SIZE,
                             error));
        RT_TRY(offer(search, search->page, CALLS_A_PAGE, take, error));
    }
    return offer(search, ranking->latest.items, ranking->latest.count, take, error);
}

/* By a hash, because a program's calls may well repeat with any fixed step. */
static bool take_sample(struct search *search, const struct rt_whole_call *call)
{
    uint64_t step = search->candidate_count / SAMPLE_SIZE + 1;
    return rt_hash(search->seen++) > UINT64_MAX / step || RT_PUSH(&search->sample, *call);
}

static bool count_in_part(struct search *search, const struct rt_whole_call *call)
{
    size_t part = RT_COUNT_UP_TO_KEY(search->sample.items, search->sample.count, call, compare_calls);
    search->part_sizes.items[part]++;
    return true;
}

static enum retread_status narrow(struct search *search, struct retread_error *error)
{
    size_t part = 0;

    search->part_sizes.count = 0;
    if (!RT_EXTEND(&search->part_sizes, search->sample.count + 1))
        return rt_fail_memory(error);
    RT_TRY(offer_all(search, count_in_part, error));
    while (search->rank >= search->part_sizes.items[part])
        search->rank -= search->part_sizes.items[part++];
    search->candidate_count = search->part_sizes.items[part];
    if (part)
        search->lowest = search->sample.items[part - 1];
    if (part < search->sample.count)
        search->beyond = search->sample.items[part];
    return RETREAD_OK;
}

static enum retread_status find(struct search *search, struct rt_whole_call *call,
                                struct retread_error *error)
{
    for (;;) {
        search->seen = search->sample.count = 0;
        RT_TRY(offer_all(search, take_sample, error));
        RT_SORT(&search->sample, compare_calls);
        if (search->sample.count == search->candidate_count && search->rank < search->sample.count) {
            *call = search->sample.items[search->rank];
            return RETREAD_OK;
        }
        RT_TRY(narrow(search, error));
    }
}

enum retread_status rt_call_ranking_find(const struct rt_call_ranking *ranking, uint64_t rank,
                                         struct rt_whole_call *call, struct retread_error *error)
{
    RT_REQUIRE(rank < ranking->count, error);
    RT_AUTO_FREE struct rt_whole_call *page = malloc(PAGE_SIZE);
    struct search search = {
        .ranking = ranking,
        .page = page,
        .rank = rank,
        .candidate_count = ranking->count,
        .lowest.ordinal = UINT64_MAX,
        .beyond = { .cost = UINT64_MAX, .instructions = UINT64_MAX },
    };
    enum retread_status status = page ? find(&search, call, error) : rt_fail_memory(error);

    RT_RELEASE(&search.sample);
    RT_RELEASE(&search.part_sizes);
    return status;
}

void rt_call_ranking_release(struct rt_call_ranking *ranking)
{
    RT_RELEASE(&ranking->latest);
    rt_store_release(&ranking->store);
}
