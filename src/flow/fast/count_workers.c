#include "base/error.h"
#include "base/pages.h"
#include "base/threads.h"
#include "flow/fast/chunks.h"
#include "flow/fast/count.h"
#include "flow/fast/lane.h"

#include <pthread.h>

enum {
    BUFFER_SIZE = 64 << 10,
    TRACE_FOR_A_JOB = 128 << 10,
};

struct team {
    struct retread_flow *flow;
    pthread_mutex_t lock;
    struct rt_shares shares;
    enum retread_status status;
    struct retread_error error;
};

struct worker {
    struct rt_lanes lanes;
    struct team *team;
    struct rt_image_fetcher *fetcher;
    struct rt_tally tally;
    int32_t last_tid;
    size_t job; /* 0 runs on the caller's thread */
    pthread_t thread;
    struct rt_lane lane[RT_LANES];
};

static const size_t WORKER_SIZE = (sizeof(struct worker) + RT_HUGE_PAGE - 1) / RT_HUGE_PAGE * RT_HUGE_PAGE;

static void stop_all(struct team *team, const struct retread_error *error)
{
    pthread_mutex_lock(&team->lock);
    if (team->status == RETREAD_OK) {
        team->status = error ? error->code : rt_fail_memory(&team->error);
        team->error = error ? *error : team->error;
    }
    pthread_mutex_unlock(&team->lock);
}

static bool take_share(struct worker *worker, struct rt_share *share)
{
    struct team *team = worker->team;

    pthread_mutex_lock(&team->lock);
    uint64_t given = team->shares.given;
    bool found = team->status == RETREAD_OK && rt_shares_take(&team->shares, worker->job, share);
    pthread_mutex_unlock(&team->lock);
    if (!worker->job)
        rt_flow_report_progress(team->flow, given, team->flow->shard_plan.bytes);
    return found;
}

static bool start_share(struct worker *worker, struct rt_lane *lane)
{
    for (struct rt_share share; take_share(worker, &share);) {
        lane->cursor =
            lane->cursor ?: rt_cursor_create(worker->team->flow, &worker->fetcher->fetcher, BUFFER_SIZE);
        if (!lane->cursor)
            stop_all(worker->team, NULL);
        else if (rt_cursor_start(lane->cursor, share.stretch, share.from, share.until))
            return true;
    }
    return false;
}

static void count_thread(struct worker *worker, const struct rt_cursor *cursor)
{
    if (cursor->turn.tid != worker->last_tid || !worker->tally.tids.count)
        rt_tally_add_thread(&worker->tally, worker->last_tid = cursor->turn.tid);
}

static bool next_outcome(struct rt_stepper *stepper)
{
    if (stepper->bit_count)
        return stepper->bits >> (stepper->bit_count - 1) & 1;
    const struct rt_trace_event *item = rt_events_peek(&stepper->events);
    return item->kind == RT_TRACE_TNT && item->tnt.bits >> (item->tnt.count - 1);
}

static void count_move(struct worker *worker, struct rt_cursor *cursor, enum rt_move move)
{
    if (move == RT_MOVE_BLOCK) {
        const struct retread_block *block = &cursor->step.place.block->shown;
        bool taken = block->branch == RETREAD_BRANCH_CONDITIONAL && next_outcome(&cursor->stepper);
        rt_tally_add(&worker->tally, rt_exit_of(block, taken), 1);
    } else if (move == RT_MOVE_GAP) {
        worker->tally.out_of_memory |= !rt_gap_groups_add(&worker->tally.gaps, &cursor->gap, 1);
    } else if (move != RT_MOVE_EVENT || !rt_event_shows_thread(&cursor->step.item->event)) {
        return;
    }
    count_thread(worker, cursor);
}

/* `kept` is from before the branch, since the thread may change with it. */
static void count_jump(struct worker *worker, struct rt_cursor *cursor, bool kept)
{
    const struct rt_block *from = RT_TAKE(cursor->stepper.last_jump.from);
    if (!from || !kept || !worker->lanes.counts_edges)
        return;

    /* The cursor's view may be of a moment just before or after the jump. */
    const struct retread_flow *flow = cursor->flow;
    struct retread_view view = cursor->view;
    uint64_t time = retread_time_of_tsc(flow->processor, cursor->stepper.last_jump.coarse_tsc);
    if (flow->timed && cursor->stepper.has_tsc && (time < view.from || time >= view.until))
        view = retread_image_view(retread_recording_image(flow->recording), cursor->turn.pid, time);
    rt_count_edge(flow, &worker->tally, &from->shown, view.id, cursor->stepper.last_jump.to);
}

/* Steps, from share to share, until the lane can run or all is done. */
static void refill(struct worker *worker, struct rt_lane *lane)
{
    for (struct rt_cursor *cursor = lane->cursor;;) {
        bool kept = cursor->kept;
        enum rt_move move = rt_cursor_move(cursor);
        count_jump(worker, cursor, kept);
        if (move == RT_MOVE_FAILED)
            stop_all(worker->team, &cursor->error);
        if (move >= RT_MOVE_END) {
            if (!start_share(worker, lane))
                return;
            continue;
        }
        kept = cursor->kept;
        if (kept)
            count_move(worker, cursor, move);

        bool can_hurry = rt_cursor_allows_fast_path(cursor);
        count_jump(worker, cursor, kept);
        if (can_hurry && !cursor->kept) {
            rt_cursor_pass_over(cursor, UINT64_MAX);
        } else if (can_hurry && rt_lanes_enter(&worker->lanes, lane)) {
            count_thread(worker, cursor);
            return;
        }
    }
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct retread_flow *flow = worker->team->flow;
    struct rt_lanes *lanes = &worker->lanes;

    lanes->portable = flow->options.flags & RETREAD_FLOW_PORTABLE || !rt_unpack_avx2_pays();
    lanes->counts_edges = flow->options.flags & RETREAD_FLOW_EDGES;
    worker->fetcher = rt_image_fetcher_create(flow->regions);
    if (!worker->fetcher || !rt_memo_init(&lanes->memo, &worker->fetcher->fetcher.writer, &worker->tally,
                                          rt_flow_is_large(flow))) {
        stop_all(worker->team, NULL);
    } else {
        for (size_t i = 0; i < RT_LANES && start_share(worker, &worker->lane[i]); i++)
            refill(worker, &worker->lane[i]);
        while (lanes->running)
            refill(worker, rt_lanes_run(lanes));
        rt_lanes_flush(lanes);
        worker->tally.out_of_memory |= worker->fetcher->fetcher.writer.out_of_memory;
    }
    for (size_t i = 0; i < RT_LANES; i++)
        rt_cursor_destroy(worker->lane[i].cursor);
    rt_memo_release(&lanes->memo);
    free(worker->fetcher);
    return NULL;
}

static struct worker *create_worker(struct team *team, size_t job)
{
    struct worker *worker = rt_pages_alloc(WORKER_SIZE, rt_flow_is_large(team->flow));
    if (worker) {
        worker->team = team;
        worker->job = job;
    }
    return worker;
}

static bool run_team(struct team *team, struct worker **workers, struct rt_tally *tally)
{
    size_t started = 1;

    workers[0] = create_worker(team, 0);
    if (!workers[0])
        return false;
    /* A thread that cannot be had leaves its part to the others. */
    for (; started < team->shares.jobs && (workers[started] = create_worker(team, started)); started++) {
        if (!rt_start_helper(&workers[started]->thread, started, work, workers[started])) {
            rt_pages_free(workers[started], WORKER_SIZE);
            break;
        }
    }
    work(workers[0]);

    *tally = workers[0]->tally;
    for (size_t i = 0; i < started; i++) {
        if (i) {
            pthread_join(workers[i]->thread, NULL);
            rt_tally_absorb(tally, &workers[i]->tally);
            rt_tally_release(&workers[i]->tally);
        }
        rt_pages_free(workers[i], WORKER_SIZE);
    }
    return true;
}

enum retread_status rt_count_in_parallel(struct retread_flow *flow, struct rt_tally *tally,
                                         struct retread_error *error)
{
    struct team team = { flow, PTHREAD_MUTEX_INITIALIZER };
    size_t jobs = RT_MIN(flow->options.jobs, 1 + flow->shard_plan.bytes / TRACE_FOR_A_JOB);
    RT_AUTO_FREE struct worker **workers = calloc(jobs, sizeof *workers);

    if (!rt_shares_init(&team.shares, flow, jobs) || !workers || !run_team(&team, workers, tally))
        stop_all(&team, NULL);
    rt_shares_release(&team.shares);
    if (team.status != RETREAD_OK && error)
        *error = team.error;
    return team.status;
}
