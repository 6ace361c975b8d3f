#include "base/error.h"
#include "flow/fast/count.h"

/* A thread's last block. Where its branch went shows only in what the thread does next. */
struct open_exit {
    const struct retread_block *block;
    uint64_t end;
};

struct counter {
    struct retread_flow *flow;
    struct rt_tally *tally;
    RT_ARRAY(struct open_exit) exits;
    struct rt_map places; /* a thread, to the index of its exit plus one */
};

/* `next` is NULL if it is not known where the branch went. */
static void close_exit(struct counter *counter, struct open_exit *exit, const struct retread_record *record,
                       const uint64_t *next)
{
    const struct retread_block *block = RT_TAKE(exit->block);
    if (!block)
        return;

    bool taken = block->branch == RETREAD_BRANCH_CONDITIONAL && next && *next != exit->end;
    rt_tally_add(counter->tally, rt_exit_of(block, taken), 1);
    if (next && block->branch > RETREAD_BRANCH_RETURN && counter->flow->options.flags & RETREAD_FLOW_EDGES) {
        const struct retread_image *image = retread_recording_image(counter->flow->recording);
        rt_count_edge(counter->flow, counter->tally, block,
                      retread_image_view(image, record->pid, record->time).id, *next);
    }
}

static bool count_record(struct counter *counter, const struct retread_record *record)
{
    const struct retread_event *event = record->kind == RETREAD_RECORD_EVENT ? record->event : NULL;
    uint64_t *place = rt_map_insert(&counter->places, (uint32_t)record->tid);
    if (!place || (!*place && !RT_PUSH(&counter->exits, (struct open_exit){ 0 })))
        return false;
    *place = *place ?: counter->exits.count;

    struct open_exit *exit = &counter->exits.items[*place - 1];
    if (event ? rt_event_shows_thread(event) : record->kind != RETREAD_RECORD_SNAPSHOT)
        rt_tally_add_thread(counter->tally, record->tid);
    if (record->kind == RETREAD_RECORD_BLOCKS) {
        for (size_t i = 0; i < record->count; i++) {
            uint64_t address = record->bias + record->blocks[i]->offset;
            close_exit(counter, exit, record, &address);
            *exit = (struct open_exit){ record->blocks[i], address + record->blocks[i]->size };
        }
    } else if (!event || event->type == RETREAD_EVENT_DISABLE || event->type == RETREAD_EVENT_INTERRUPT) {
        close_exit(counter, exit, record,
                   event && event->flags & RETREAD_EVENT_ASYNCHRONOUS ? &event->address : NULL);
    }
    return true;
}

enum retread_status rt_count_records(struct retread_flow *flow, struct rt_tally *tally,
                                     struct retread_error *error)
{
    struct counter counter = { flow, tally };
    const struct retread_record *records;
    size_t count;
    enum retread_status status = RETREAD_END;

    while (!tally->out_of_memory && (status = retread_flow_next(flow, &records, &count, error)) == RETREAD_OK)
        for (size_t i = 0; i < count; i++)
            tally->out_of_memory |= !count_record(&counter, &records[i]);
    RT_EACH (exit, &counter.exits)
        close_exit(&counter, exit, NULL, NULL);
    RT_RELEASE(&counter.exits);
    rt_map_release(&counter.places);
    tally->gaps = flow->gaps;
    flow->gaps = (struct rt_gap_groups){ 0 };
    return tally->out_of_memory || status == RETREAD_END ? RETREAD_OK : status;
}
