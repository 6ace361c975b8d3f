/* What a thread asks of the recorder. It waits for the answer, so its process is there to be looked at. */
#include "record/emulator/emulation.h"
#include "record/emulator/trigger.h"

/* An exec ends all threads of the process. The kernel does not always release their mutexes under the old id.
 */
static void end_earlier_program(struct rt_emulation *emulation, int32_t pid)
{
    for (uint32_t i = 0; i < rt_slots_used(emulation); i++) {
        const struct rt_traced *traced = &emulation->traced[i];
        if (traced->announced && !traced->ended && traced->pid == pid)
            rt_thread_end(emulation, i);
    }
}

static void answer_start(struct rt_emulation *emulation, uint32_t index, struct rt_request *request)
{
    const struct rt_slot *slot = &emulation->area->slots[index];
    struct rt_stamp stamp = { slot->pid, slot->tid, request->time };

    if (request->type == RT_REQUEST_EXEC) {
        end_earlier_program(emulation, stamp.pid);
        stamp.time = request->time = rt_area_advance(emulation->area, request->time) + 1;
        rt_write_name(&emulation->writer, stamp, request->name, true);
    } else {
        rt_write_fork(&emulation->writer, stamp, request->parent_pid, request->parent_tid);
    }
    rt_write_trace_start(&emulation->writer, stamp);
    rt_thread_announce(emulation, index);
}

static void answer_mapping(struct rt_emulation *emulation, const struct rt_traced *traced,
                           struct rt_request *request)
{
    struct rt_written_mapping mapping;
    char path[PATH_MAX];

    request->trigger_count = 0;
    request->generated = true;
    if (!rt_find_mapping(traced->tid, request->address, &mapping, path)) {
        request->start = request->address & ~0xfffULL;
        request->end = request->start + 0x1000;
        return;
    }
    request->start = mapping.start;
    request->end = mapping.end;
    request->generated = !strcmp(path, RT_ANONYMOUS);
    rt_write_mapping(&emulation->writer, (struct rt_stamp){ traced->pid, traced->pid, request->time },
                     &mapping);
    rt_trigger_find_in(emulation, &mapping, request);
}

static void answer(struct rt_emulation *emulation, uint32_t index, struct rt_request *request)
{
    const struct rt_traced *traced = &emulation->traced[index];

    switch (request->type) {
    case RT_REQUEST_EXEC:
    case RT_REQUEST_FORK: answer_start(emulation, index, request); break;
    case RT_REQUEST_NAME:
        rt_write_name(&emulation->writer, (struct rt_stamp){ traced->pid, traced->tid, request->time },
                      request->name, false);
        break;
    case RT_REQUEST_MAPPING: answer_mapping(emulation, traced, request); break;
    case RT_REQUEST_FUNCTION: rt_find_function(emulation, traced, request); break;
    case RT_REQUEST_SNAPSHOT: rt_take_snapshot(emulation, RT_SNAPSHOT_WITH_CALLERS, (int)index); break;
    case RT_REQUEST_TRIGGER: rt_trigger_fire(emulation, (int)index); break;
    case RT_REQUEST_WATCH_END: rt_trigger_watch_end(emulation, index); break;
    default: break;
    }
}

void rt_answer_request(struct rt_emulation *emulation, uint32_t index)
{
    struct rt_slot *slot = &emulation->area->slots[index];
    struct rt_request request = slot->request;

    request.name[RT_NAME_SIZE - 1] = '\0';
    answer(emulation, index, &request);
    slot->request = request;
    RT_STORE(slot->asking, 0);
    rt_futex_wake(&slot->asking);
}
