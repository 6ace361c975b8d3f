/* Chooses the thread that ended the program, and puts its signal, its stack and its history together. */
#include "views/crash/crash.h"

#include "base/error.h"
#include "flow/flow.h"
#include "x86/decode.h"

#include <signal.h>
#include <sys/syscall.h>

enum {
    DEFAULT_LAST = 16,
    INSTRUCTIONS_SEARCHED = 1 << 20, /* for the last branches, of which a tight loop makes only one */
    LONGEST_INSTRUCTION_TEXT = 256
};

/* How much a thread's end says of the program's. */
enum rank { GOES_ON, EXITED, KILLED, STOPPED, STOPPED_IN_NO_CODE, CRASHED };

struct finder {
    struct retread_crash *crash;
    struct retread_flow *flow;
    const struct retread_crash_options *options;
    struct rt_thread_ends ends;
    struct rt_map exited_pids;
};

/* The name of the frame's function. It is empty if there is none, or without memory, which shows later. */
static const char *function_at(struct finder *finder, const struct rt_thread_end *end, size_t index)
{
    struct rt_functions *functions = &finder->crash->places.functions;
    const struct retread_location *at = index < end->frames.count ? &end->frames.items[index].at : NULL;
    const struct rt_extent *extent = at ? rt_functions_find(functions, at->binary, at->offset) : NULL;

    return extent ? functions->by_id.items[extent->function]->linker_name : "";
}

/* Where the recording names no system calls, the C library's functions stand for them. */
static bool ends_process(struct finder *finder, const struct rt_thread_end *end)
{
    const char *function = function_at(finder, end, 0);

    return finder->ends.has_signals
               ? end->syscall == SYS_exit_group + 1
               : !end->is_stopped && (!strcmp(function, "_exit") || !strcmp(function, "_Exit"));
}

static bool has_exited(struct finder *finder, const struct rt_thread_end *end)
{
    const char *function = function_at(finder, end, 0);

    return finder->ends.has_signals
               ? end->syscall == SYS_exit + 1
               : !strcmp(function, "start_thread") || !strcmp(function, "__pthread_exit");
}

static bool is_aborting(struct finder *finder, const struct rt_thread_end *end)
{
    enum { MOST_FRAMES_WITHIN_ABORT = 6 };

    for (size_t i = 0; i < MOST_FRAMES_WITHIN_ABORT; i++)
        if (!strcmp(function_at(finder, end, i), "abort"))
            return true;
    return false;
}

static struct retread_location locate(const struct finder *finder, const struct rt_thread_end *end,
                                      uint64_t address)
{
    const struct retread_image *image = retread_recording_image(finder->flow->recording);
    uint64_t time = retread_flow_is_timed(finder->flow) ? end->time : UINT64_MAX - 1;
    const struct retread_mapping *mapping =
        retread_image_find(image, retread_image_view(image, end->pid, time).id, address);

    return mapping
               ? (struct retread_location){ mapping->binary, mapping->offset + (address - mapping->start) }
               : (struct retread_location){ NULL, address };
}

static int fatal_signal_of(const struct rt_thread_end *end)
{
    return end->is_stopped ? end->stop.number : 0;
}

/* The thread is still in the handler of a fault, or came back from it only to die of the same signal there.
 */
static bool ends_by_caught_fault(const struct rt_thread_end *end)
{
    return end->fault_handler || (end->fault.number && end->fault.number == fatal_signal_of(end) &&
                                  end->fault.address == end->stop.address);
}

static enum rank rank_of(struct finder *finder, const struct rt_thread_end *end)
{
    int signal = fatal_signal_of(end);

    if (ends_by_caught_fault(end) || (signal && end->stop.is_fault) || signal == SIGABRT ||
        signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGTRAP ||
        signal == SIGSYS)
        return CRASHED;
    if (signal)
        return KILLED;
    if (ends_process(finder, end))
        return EXITED;
    if (finder->ends.has_signals || rt_map_find(&finder->exited_pids, (uint32_t)end->pid))
        return GOES_ON;
    if (is_aborting(finder, end))
        return CRASHED;
    return !end->is_stopped                                ? GOES_ON
           : locate(finder, end, end->stop.address).binary ? STOPPED
                                                           : STOPPED_IN_NO_CODE;
}

/* The other threads of a process stop a little after the one that crashed. */
static struct rt_thread_end *choose_thread(struct finder *finder, enum rank *best)
{
    struct rt_thread_end *first = finder->ends.threads.items, *chosen = first;

    *best = GOES_ON;
    RT_EACH (end, &finder->ends.threads) {
        enum rank rank = rank_of(finder, end);
        if (rank == EXITED && end->pid != first->pid)
            continue;
        if (rank > *best || (rank == *best && rank > EXITED && end->time < chosen->time)) {
            *best = rank;
            chosen = end;
        }
    }
    return chosen;
}

static bool describe_signal(struct finder *finder, struct retread_location at, enum retread_mode mode,
                            enum retread_branch *branch)
{
    struct retread_crash_signal *signal = &finder->crash->result.signal;
    uint8_t bytes[RT_X86_LOOKAHEAD] = { 0 };
    char text[LONGEST_INSTRUCTION_TEXT];
    struct retread_section *section;
    struct rt_x86_instruction decoded;
    size_t size;

    if (!rt_place_find(&finder->crash->places, at.binary, at.offset, &signal->place))
        return false;
    if (!at.binary || !signal->is_exact || retread_binary_section(at.binary, &section, NULL) ||
        retread_section_read(section, at.offset, bytes, RETREAD_INSTRUCTION_MAX_SIZE, &size, NULL) ||
        retread_disassemble(bytes, size, signal->place.address, mode, finder->options->syntax, text,
                            sizeof text, NULL))
        return true;
    *branch = rt_x86_decode(bytes, mode, &decoded) ? decoded.branch : RETREAD_BRANCH_NONE;
    return (signal->text = rt_arena_text(&finder->crash->arena, text, strlen(text)));
}

static uint32_t function_id(struct finder *finder, struct retread_location at)
{
    const struct rt_extent *extent =
        rt_functions_find(&finder->crash->places.functions, at.binary, at.offset);
    return extent && extent->kind != RT_EXTENT_PLT ? extent->function : 0;
}

/*
 * Moves the frames, now outermost first, on to the instruction before which the thread stopped. Since that
 * never ran, they may not yet show the effect of the last branch.
 */
static bool step_to(struct finder *finder, struct rt_thread_end *end, struct rt_ran last,
                    struct retread_location next)
{
    __auto_type frames = &end->frames;
    struct retread_location top = frames->count ? frames->items[frames->count - 1].at : next;
    bool is_pending = frames->count && top.binary == last.at.binary && top.offset == last.at.offset;
    struct rt_unnamed_frame frame = { next, true };

    if (is_pending && (last.branch == RETREAD_BRANCH_CALL || last.branch == RETREAD_BRANCH_INDIRECT_CALL))
        return RT_PUSH(frames, frame);
    if (is_pending && last.branch == RETREAD_BRANCH_RETURN) {
        while (frames->count && frames->items[--frames->count].flags & RETREAD_FRAME_TAIL)
            continue;
    } else if (function_id(finder, top) && function_id(finder, top) != function_id(finder, next)) {
        frame.flags = is_pending ? RETREAD_FRAME_TAIL : 0;
        return RT_PUSH(frames, frame);
    }
    frame.flags = frames->count ? frames->items[--frames->count].flags : 0;
    return RT_PUSH(frames, frame);
}

static void reverse_frames(struct rt_thread_end *end)
{
    for (size_t low = 0, high = end->frames.count; low + 1 < high; low++) {
        struct rt_unnamed_frame frame = end->frames.items[low];
        end->frames.items[low] = end->frames.items[--high];
        end->frames.items[high] = frame;
    }
}

static bool add_thread(struct finder *finder, const struct rt_thread_end *end,
                       struct retread_crash_thread *threads)
{
    struct retread_crash *crash = finder->crash;
    struct retread_crash_thread *thread = &threads[crash->result.thread_count++];

    *thread = (struct retread_crash_thread){
        end->pid,
        end->tid,
        retread_recording_thread_name(finder->flow->recording, end->tid, end->time ?: UINT64_MAX),
        end->syscall ? retread_syscall_name(end->syscall - 1) : NULL,
        end->time,
    };
    crash->result.threads = threads;
    return rt_traced_stack_make(end->frames.items, end->frames.count, &crash->places, &crash->arena,
                                &thread->stack);
}

static bool add_threads(struct finder *finder, const struct rt_thread_end *chosen)
{
    __attribute__((cleanup(rt_map_release))) struct rt_map killed = { 0 };
    struct retread_crash_thread *threads =
        rt_arena_alloc(&finder->crash->arena, finder->ends.threads.count * sizeof *threads);
    bool fits = threads && add_thread(finder, chosen, threads);

    RT_EACH (end, &finder->ends.threads) {
        if (end->pid != chosen->pid && fatal_signal_of(end))
            fits = fits && rt_map_insert(&killed, (uint32_t)end->pid);
        if (end == chosen || end->pid != chosen->pid)
            continue;
        if (!finder->crash->result.fatal_signal)
            finder->crash->result.fatal_signal = fatal_signal_of(end);
        if (!has_exited(finder, end)) {
            reverse_frames(end);
            fits = fits && add_thread(finder, end, threads);
        }
    }
    finder->crash->result.other_killed = killed.count;
    return fits;
}

/* Adds the last branches and calls before `next`, which may be NULL, and moves the stack on to there. */
static enum retread_status add_history(struct finder *finder, struct rt_thread_end *end,
                                       struct retread_flow *flow, const struct retread_location *next,
                                       struct rt_ran *last, struct retread_error *error)
{
    struct rt_pending_call pending = { .depth = end->frames.count };

    RT_TRY(rt_find_last_branches(finder->crash, flow, next, finder->options->last, last, error));
    if (next && next->binary) {
        pending.at = *next;
        if (!step_to(finder, end, *last, *next))
            return rt_fail_memory(error);
    }
    return rt_find_last_calls(finder->crash, flow, end->frames.count > pending.depth ? &pending : NULL,
                              finder->options->last, error);
}

/* The history of a fault that was caught ends at the fault, so the handler's frames are set aside meanwhile.
 */
static enum retread_status follow_thread(struct finder *finder, struct rt_thread_end *end,
                                         const struct retread_location *next, struct rt_ran *last,
                                         struct retread_error *error)
{
    struct retread_flow_options options = rt_options_for_thread(finder->flow, &end->tid);
    RT_AUTO_FREE struct rt_unnamed_frame *handler = calloc(end->fault_handler + 1, sizeof *handler);
    struct retread_flow *flow = NULL;

    if (!handler)
        return rt_fail_memory(error);
    for (size_t i = 0; i < end->fault_handler; i++)
        handler[i] = end->frames.items[i];
    reverse_frames(end);
    end->frames.count -= end->fault_handler;
    options.last_instructions = INSTRUCTIONS_SEARCHED;
    options.until = ends_by_caught_fault(end) ? end->fault_time + 1 : options.until;

    enum retread_status status = retread_flow_share(finder->flow, &options, &flow, error)
                                     ?: add_history(finder, end, flow, next, last, error);
    retread_flow_close(flow);
    for (size_t i = end->fault_handler; status == RETREAD_OK && i--;)
        if (!RT_PUSH(&end->frames, handler[i]))
            status = rt_fail_memory(error);
    return status;
}

static enum retread_status explain(struct finder *finder, struct rt_thread_end *end, enum rank rank,
                                   struct retread_error *error)
{
    struct retread_crash_result *result = &finder->crash->result;
    bool has_place = ends_by_caught_fault(end) || (end->is_stopped && rank > EXITED);
    enum retread_branch branch = RETREAD_BRANCH_NONE;
    struct rt_ran last;

    result->fatal_signal = fatal_signal_of(end);
    result->ending = result->fatal_signal        ? RETREAD_ENDING_SIGNAL
                     : ends_process(finder, end) ? RETREAD_ENDING_EXIT
                     : rank > EXITED             ? RETREAD_ENDING_INTERRUPTED
                                                 : RETREAD_ENDING_UNKNOWN;
    result->was_handled = ends_by_caught_fault(end);
    if (has_place)
        result->signal = result->was_handled ? end->fault : end->stop;

    struct retread_location at = locate(finder, end, result->signal.address);
    RT_TRY(follow_thread(finder, end, has_place ? &at : NULL, &last, error));
    if ((has_place && !describe_signal(finder, at, last.mode ?: RETREAD_MODE_64, &branch)) ||
        !add_threads(finder, end))
        return rt_fail_memory(error);
    rt_diagnose(result, branch, finder->ends.given);
    return RETREAD_OK;
}

static enum retread_status find(struct finder *finder, struct retread_error *error)
{
    enum rank rank;

    RT_TRY(rt_find_thread_ends(finder->flow, &finder->ends, error));
    if (!finder->ends.threads.count)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "%s: no code ran in the trace, or in the part that is selected",
                       retread_recording_name(finder->flow->recording));
    finder->crash->has_signals = finder->ends.has_signals;
    RT_EACH (end, &finder->ends.threads)
        if (ends_process(finder, end) && !rt_map_insert(&finder->exited_pids, (uint32_t)end->pid))
            return rt_fail_memory(error);

    struct rt_thread_end *chosen = choose_thread(finder, &rank);
    return explain(finder, chosen, rank, error);
}

enum retread_status retread_crash_find(struct retread_flow *flow, const struct retread_crash_options *options,
                                       struct retread_crash **crash, struct retread_error *error)
{
    struct retread_crash_options ours;

    RT_REQUIRE(flow && crash, error);
    *crash = NULL;
    RT_TRY(rt_copy_options(&ours, sizeof ours, options, error));
    RT_REQUIRE(ours.last <= RETREAD_CRASH_MOST_LAST && ours.syntax <= RETREAD_SYNTAX_ATT, error);
    ours.last = ours.last ?: DEFAULT_LAST;

    struct finder finder = { calloc(1, sizeof *finder.crash), flow, &ours };
    if (!finder.crash)
        return rt_fail_memory(error);
    finder.crash->places.sources.folder = ours.source_folder;

    enum retread_status status = find(&finder, error);
    status = retread_image_check(retread_recording_image(flow->recording), error) ?: status;
    rt_thread_ends_release(&finder.ends);
    rt_map_release(&finder.exited_pids);
    if (status == RETREAD_OK)
        *crash = finder.crash;
    else
        retread_crash_destroy(finder.crash);
    return status;
}

void retread_crash_destroy(struct retread_crash *crash)
{
    if (!crash)
        return;
    rt_places_release(&crash->places);
    rt_arena_release(&crash->arena);
    free(crash);
}

const struct retread_crash_result *retread_crash_result(const struct retread_crash *crash)
{
    return crash ? &crash->result : NULL;
}
