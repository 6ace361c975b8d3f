#include "views/waits/waits.h"

#include "base/error.h"
#include "flow/flow.h"

enum { WAITS_A_PAGE = 8192, PAGE_BYTES = WAITS_A_PAGE * sizeof(struct rt_wait) };

static enum retread_status store_page(struct retread_waits *waits, struct retread_error *error)
{
    if (!waits->store.files.count)
        RT_TRY(rt_store_add_spool(&waits->store, "the list of waits", &waits->spool, error));
    RT_TRY(rt_store_append(&waits->store, waits->spool, waits->latest.items, PAGE_BYTES, error));
    waits->stored_count += WAITS_A_PAGE;
    waits->latest.count = 0;
    return RETREAD_OK;
}

void rt_waits_add(struct retread_waits *waits, const struct rt_wait *wait)
{
    if (waits->failure.code || (waits->latest.count == WAITS_A_PAGE && store_page(waits, &waits->failure)))
        return;
    if (!(wait->never_ends ? RT_PUSH(&waits->never_ending, *wait) : RT_PUSH(&waits->latest, *wait))) {
        rt_fail_memory(&waits->failure);
        return;
    }
    if (!wait->never_ends) {
        waits->summary.count++;
        waits->summary.total += wait->end - wait->start;
    }
}

static enum retread_status find_wait(struct retread_waits *waits, uint64_t index, const struct rt_wait **wait,
                                     struct retread_error *error)
{
    if (index < waits->never_ending.count) {
        *wait = &waits->never_ending.items[index];
        return RETREAD_OK;
    }
    index -= waits->never_ending.count;
    if (index >= waits->stored_count) {
        *wait = &waits->latest.items[index - waits->stored_count];
        return RETREAD_OK;
    }
    if (index - waits->page_start >= waits->page.count) {
        if (!RT_RESERVE(&waits->page, WAITS_A_PAGE))
            return rt_fail_memory(error);
        waits->page.count = 0;
        waits->page_start = index - index % WAITS_A_PAGE;
        RT_TRY(rt_store_read(&waits->store, waits->spool + waits->page_start * sizeof **wait,
                             waits->page.items, PAGE_BYTES, error));
        waits->page.count = WAITS_A_PAGE;
    }
    *wait = &waits->page.items[index - waits->page_start];
    return RETREAD_OK;
}

static struct retread_waker shown_waker(const struct retread_waits *waits, struct rt_waker waker)
{
    return (struct retread_waker){ rt_captured_stack(&waits->stacks, waker.capture), waker.time,
                                   waker.capture ? waker.tid : waker.tid ?: -1 };
}

enum retread_status retread_waits_get(struct retread_waits *waits, uint64_t index, struct retread_wait *wait,
                                      struct retread_error *error)
{
    const struct rt_wait *kept;

    RT_REQUIRE(waits && wait, error);
    if (index >= waits->summary.count)
        return RETREAD_END;
    RT_TRY(find_wait(waits, index, &kept, error));
    *wait = (struct retread_wait){
        .pid = kept->pid,
        .tid = kept->tid,
        .start = kept->start,
        .end = kept->end,
        .stack = rt_captured_stack(&waits->stacks, kept->capture),
        .kind = kept->kind,
        .system_call = kept->system_call,
        .futex = kept->futex,
        .never_ends = kept->never_ends,
        .ended_by_exit = kept->ended_by_exit,
        .is_deadlocked = kept->is_deadlocked,
        .waker = shown_waker(waits, kept->waker),
        .holder = shown_waker(waits, kept->holder),
    };
    return RETREAD_OK;
}

struct grouped_holder {
    size_t group;
    struct retread_wait_holder holder;
};

/* The maps give an index + 1. */
struct grouping {
    struct rt_map group_indexes, holder_indexes;
    RT_ARRAY(struct grouped_holder) holders;
};

static bool add_to_group(struct retread_waits *waits, struct grouping *grouping,
                         const struct retread_wait *wait)
{
    uint64_t duration = wait->end - wait->start;
    uint64_t key = (uint64_t)wait->stack->id << 32 | wait->ended_by_exit << 24 | wait->kind << 16 |
                   (uint16_t)wait->system_call;
    uint64_t *index = rt_map_insert(&grouping->group_indexes, key);

    if (!index || (!*index && !RT_PUSH(&waits->groups, (struct retread_wait_group){ *wait })))
        return false;
    *index = *index ?: waits->groups.count;
    size_t number = *index - 1;
    struct retread_wait_group *group = &waits->groups.items[number];
    group->count++;
    group->total += duration;
    if (duration > group->longest.end - group->longest.start)
        group->longest = *wait;
    if (!wait->holder.stack)
        return true;

    index = rt_map_insert(&grouping->holder_indexes, (uint64_t)number << 32 | wait->holder.stack->id);
    if (!index ||
        (!*index && !RT_PUSH(&grouping->holders, (struct grouped_holder){ number, { wait->holder.stack } })))
        return false;
    *index = *index ?: grouping->holders.count;
    grouping->holders.items[*index - 1].holder.count++;
    grouping->holders.items[*index - 1].holder.total += duration;
    return true;
}

static int compare_holders(const void *left, const void *right)
{
    const struct grouped_holder *a = left, *b = right;
    return RT_ORDER(a->group, b->group) ?: RT_ORDER(b->holder.total, a->holder.total) ?: RT_ORDER(a->holder.stack->id, b->holder.stack->id);
}

static int compare_groups(const void *left, const void *right)
{
    const struct retread_wait_group *a = left, *b = right;
    return RT_ORDER(a->longest.ended_by_exit, b->longest.ended_by_exit) ?: RT_ORDER(b->total, a->total) ?: RT_ORDER(a->longest.start, b->longest.start) ?: RT_ORDER(a->longest.tid, b->longest.tid);
}

static enum retread_status make_groups(struct retread_waits *waits, struct grouping *grouping,
                                       struct retread_error *error)
{
    for (uint64_t i = waits->never_ending.count; i < waits->summary.count; i++) {
        struct retread_wait wait;
        RT_TRY(retread_waits_get(waits, i, &wait, error));
        if (!add_to_group(waits, grouping, &wait))
            return rt_fail_memory(error);
    }
    RT_SORT(&grouping->holders, compare_holders);
    if (!RT_RESERVE(&waits->holders, grouping->holders.count))
        return rt_fail_memory(error);
    RT_EACH (entry, &grouping->holders) {
        struct retread_wait_group *group = &waits->groups.items[entry->group];
        group->holders = group->holders ?: &waits->holders.items[waits->holders.count];
        group->holder_count++;
        waits->holders.items[waits->holders.count++] = entry->holder;
    }
    RT_SORT(&waits->groups, compare_groups);
    waits->summary.group_count = waits->groups.count;
    return RETREAD_OK;
}

static enum retread_status check_failure(const struct retread_waits *waits, struct retread_error *error)
{
    return waits->failure.code ? rt_fail(error, waits->failure.code, "%s", waits->failure.message)
                               : RETREAD_OK;
}

static enum retread_status take_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    struct retread_waits *waits = context;

    (void)result;
    return rt_wait_collector_take(waits->collector, replay, batch, error) ?: check_failure(waits, error);
}

static void forget_waits(void *context)
{
    struct retread_waits *waits = context;

    if (waits->collector)
        rt_wait_collector_flush(waits->collector);
    rt_captured_stacks_release(&waits->stacks);
    RT_RELEASE(&waits->never_ending);
    RT_RELEASE(&waits->latest);
    rt_store_release(&waits->store);
    waits->summary = (struct retread_waits_summary){ 0 };
    waits->stored_count = 0;
}

enum retread_status rt_waits_begin(struct retread_flow *flow, uint64_t min_duration,
                                   struct retread_waits **waits, struct rt_view *view,
                                   struct retread_error *error)
{
    *waits = calloc(1, sizeof **waits);
    if (!*waits || !((*waits)->collector = rt_wait_collector_create(*waits, flow)))
        return rt_fail_memory(error);
    (*waits)->flow = flow;
    (*waits)->min_duration = min_duration;
    *view = (struct rt_view){ *waits, .take = take_batch, .start_over = forget_waits };
    return RETREAD_OK;
}

enum retread_status rt_waits_end(struct retread_waits *waits, struct retread_error *error)
{
    struct rt_functions *functions = rt_pass_functions(waits->flow);
    struct grouping grouping = { 0 };

    if (!rt_wait_collector_flush(waits->collector) || !functions ||
        !rt_captured_stacks_finish(&waits->stacks, functions) || !rt_waits_sort_open(waits))
        return rt_fail_memory(error);
    RT_TRY(check_failure(waits, error));

    enum retread_status status = make_groups(waits, &grouping, error);
    rt_map_release(&grouping.group_indexes);
    rt_map_release(&grouping.holder_indexes);
    RT_RELEASE(&grouping.holders);
    return status;
}

enum retread_status retread_waits_create(struct retread_flow *flow,
                                         const struct retread_waits_options *options,
                                         struct retread_waits **waits, struct retread_error *error)
{
    struct retread_waits_options wanted;
    struct rt_view view;

    RT_REQUIRE(flow && waits, error);
    *waits = NULL;
    RT_TRY(rt_copy_options(&wanted, sizeof wanted, options, error));
    if (!retread_flow_is_timed(flow))
        return rt_fail(
            error, RETREAD_ERR_UNSUPPORTED,
            "the trace has no timing packets, so it cannot show waits; record it again with timing");

    struct rt_pass_options pass = { wanted.calls, .needs_time = true, .orders_records = true };
    enum retread_status status = rt_waits_begin(flow, wanted.min_duration, waits, &view, error);
    status = status ?: rt_pass_run(flow, &pass, &view, 1, error) ?: rt_waits_end(*waits, error);
    status = status ?: retread_image_check(retread_recording_image(flow->recording), error);
    if (status != RETREAD_OK)
        retread_waits_destroy(RT_TAKE(*waits));
    return status;
}

void retread_waits_destroy(struct retread_waits *waits)
{
    if (!waits)
        return;
    forget_waits(waits);
    free(waits->collector);
    RT_RELEASE(&waits->page);
    RT_RELEASE(&waits->groups);
    RT_RELEASE(&waits->holders);
    free(waits);
}

const struct retread_waits_summary *retread_waits_summary(const struct retread_waits *waits)
{
    return waits ? &waits->summary : NULL;
}

const struct retread_wait_group *retread_waits_group(const struct retread_waits *waits, size_t index)
{
    return waits && index < waits->groups.count ? &waits->groups.items[index] : NULL;
}
