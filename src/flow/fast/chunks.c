#include "flow/fast/chunks.h"

enum {
    /* Shares shrink towards the end of a range, so that all lanes finish together. */
    SHARES_IN_REST = 16,
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    SMALLEST_SHARE = 256, /* so that small inputs have several */
#else
    SMALLEST_SHARE = 16 << 10,
#endif
    LARGEST_SHARE = 256 << 10,
};

bool rt_shares_init(struct rt_shares *shares, const struct retread_flow *flow, size_t jobs)
{
    *shares = (struct rt_shares){ jobs, flow->stretch_count,
                                  calloc(flow->stretch_count + 1, sizeof *shares->starts),
                                  calloc(jobs, sizeof *shares->ranges) };
    if (!shares->starts || !shares->ranges)
        return false;
    for (size_t i = 0; i < flow->stretch_count; i++)
        shares->starts[i + 1] =
            shares->starts[i] + rt_places_in(retread_recording_stretch(flow->recording, i));

    uint64_t from = flow->shard_plan.from, size = flow->shard_plan.until - from;
    for (size_t job = 0; job < jobs; job++)
        shares->ranges[job] = (struct rt_share_range){ from + rt_shard_start(size, job, jobs),
                                                       from + rt_shard_start(size, job + 1, jobs) };
    return true;
}

void rt_shares_release(struct rt_shares *shares)
{
    free(shares->starts);
    free(shares->ranges);
}

static uint64_t rest_of(const struct rt_share_range *range)
{
    return range->end - range->next;
}

static void steal(struct rt_shares *shares, struct rt_share_range *own)
{
    struct rt_share_range *largest = own;

    for (size_t job = 0; job < shares->jobs; job++)
        if (rest_of(&shares->ranges[job]) > rest_of(largest))
            largest = &shares->ranges[job];
    uint64_t end = largest->end;
    largest->end -= rest_of(largest) > SMALLEST_SHARE ? rest_of(largest) / 2 : rest_of(largest);
    *own = (struct rt_share_range){ largest->end, end };
}

bool rt_shares_take(struct rt_shares *shares, size_t job, struct rt_share *share)
{
    struct rt_share_range *own = &shares->ranges[job];

    if (!rest_of(own))
        steal(shares, own);
    if (!rest_of(own))
        return false;

    size_t stretch = 0;
    for (size_t count = shares->stretch_count; count > 1; count -= count / 2)
        stretch += shares->starts[stretch + count / 2] <= own->next ? count / 2 : 0;
    uint64_t start = shares->starts[stretch], size = shares->starts[stretch + 1] - start - 1;
    uint64_t wanted = RT_MIN(RT_MAX(rest_of(own) / SHARES_IN_REST, SMALLEST_SHARE), LARGEST_SHARE);
    uint64_t end = RT_MIN(own->next + wanted, RT_MIN(own->end, shares->starts[stretch + 1]));

    *share = (struct rt_share){ stretch, own->next - start, RT_MIN(end - start, size) };
    shares->given += share->until - share->from;
    own->next = end;
    return true;
}
