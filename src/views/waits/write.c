#include "base/durations.h"
#include "base/error.h"
#include "base/writer.h"
#include "flow/flow.h"
#include "views/waits/waits.h"

#include <inttypes.h>

enum { MOST_FRAMES_SHOWN = 16, MOST_HOLDERS_SHOWN = 3 };

static void write_json_stack(struct rt_writer *out, const char *key, const struct retread_wait_stack *stack)
{
    rt_json_begin_array(out, key);
    for (size_t i = 0; i < stack->depth; i++)
        rt_json_string(out, NULL, stack->functions[i]->name);
    rt_json_end_array(out);
}

static void write_json(struct rt_writer *out, const struct retread_wait *wait)
{
    static const char *const kinds[] = { "syscall", "preempted", "other" };

    rt_json_begin_object(out, NULL);
    rt_json_signed(out, "pid", wait->pid);
    rt_json_signed(out, "tid", wait->tid);
    rt_json_unsigned(out, "start_ns", wait->start);
    rt_json_unsigned(out, "duration_ns", wait->end - wait->start);
    rt_json_string(out, "kind", kinds[wait->kind]);
    rt_json_string(out, "syscall", wait->system_call < 0 ? NULL : retread_syscall_name(wait->system_call));
    if (wait->futex)
        rt_json_hex(out, "futex", wait->futex);
    if (wait->never_ends)
        rt_json_bool(out, "never_ends", true);
    if (wait->is_deadlocked)
        rt_json_bool(out, "deadlocked", true);
    if (wait->ended_by_exit)
        rt_json_bool(out, "ended_by_exit", true);
    write_json_stack(out, "stack", wait->stack);
    if (wait->waker.stack) {
        rt_json_signed(out, "waker_tid", wait->waker.tid);
        rt_json_unsigned(out, "wake_ns", wait->waker.time);
        write_json_stack(out, "waker_stack", wait->waker.stack);
        rt_json_signed(out, "holder_tid", wait->holder.tid);
        write_json_stack(out, "holder_stack", wait->holder.stack);
    } else if (wait->holder.tid >= 0) {
        rt_json_signed(out, "holder_tid", wait->holder.tid);
    }
    rt_json_end_object(out);
    rt_json_end_line(out);
}

static void write_stack(struct rt_writer *out, int indent, const struct retread_wait_stack *stack)
{
    size_t shown = RT_MIN(stack->depth, (size_t)MOST_FRAMES_SHOWN);

    for (size_t i = 1; i <= shown; i++) {
        rt_write_spaces(out, indent);
        rt_write_text(out, stack->functions[stack->depth - i]->name);
        rt_write_char(out, '\n');
    }
    if (shown < stack->depth)
        rt_write_format(out, "%*s... and %zu more\n", indent, "", stack->depth - shown);
}

static void write_cause(struct rt_writer *out, const struct retread_wait *wait)
{
    const char *name = wait->system_call < 0 ? NULL : retread_syscall_name(wait->system_call);

    if (wait->kind == RETREAD_WAIT_PREEMPTED)
        rt_write_string(out, "for a CPU");
    else if (wait->kind == RETREAD_WAIT_OTHER)
        rt_write_string(out, "in the kernel");
    else
        rt_write_format(out, "in %s", name ?: "a system call");
}

static void write_thread(struct rt_writer *out, const struct retread_recording *recording, int32_t tid,
                         uint64_t time)
{
    const char *name = retread_recording_thread_name(recording, tid, time);

    if (tid < 0) {
        rt_write_string(out, "the thread");
        return;
    }
    rt_write_format(out, "thread %" PRId32, tid);
    if (name) {
        rt_write_string(out, " (");
        rt_write_text(out, name);
        rt_write_char(out, ')');
    }
}

static void write_last_holder(struct rt_writer *out, const struct retread_recording *recording,
                              const struct retread_wait *wait)
{
    if (wait->holder.stack || wait->holder.tid < 0)
        return;
    rt_write_string(out,
                    wait->is_deadlocked ? "  Deadlock: the mutex is held by " : "  The mutex is held by ");
    write_thread(out, recording, wait->holder.tid, wait->holder.time);
    rt_write_string(out, !wait->is_deadlocked            ? "\n"
                         : wait->holder.tid == wait->tid ? " itself\n"
                                                         : ", which can never unlock it\n");
}

static void write_never_ending(struct rt_writer *out, const struct retread_recording *recording,
                               const struct retread_wait *wait)
{
    rt_write_string(out, "\nNever ends: ");
    write_thread(out, recording, wait->tid, wait->start);
    rt_write_format(out, " has waited %s ", rt_duration_text(wait->end - wait->start).text);
    write_cause(out, wait);
    if (wait->futex)
        rt_write_format(out, " on 0x%" PRIx64, wait->futex);
    rt_write_format(out, ", since %s\n", rt_moment_text(wait->start).text);
    write_stack(out, 4, wait->stack);
    write_last_holder(out, recording, wait);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void write_group(struct rt_writer *out, const struct retread_recording *recording,
                        const struct retread_wait_group *group)
{
    const struct retread_wait *longest = &group->longest;

    rt_write_format(out, "\n%s%s in %" PRIu64 " wait%s ",
                    longest->ended_by_exit ? "Until the process exited: " : "",
                    rt_duration_text(group->total).text, group->count, plural(group->count));
    write_cause(out, longest);
    if (group->count > 1)
        rt_write_format(out, "; the longest took %s", rt_duration_text(longest->end - longest->start).text);
    rt_write_string(out, ", by ");
    write_thread(out, recording, longest->tid, longest->start);
    rt_write_format(out, " at %s\n", rt_moment_text(longest->start).text);
    write_stack(out, 4, longest->stack);
    write_last_holder(out, recording, longest);

    for (size_t i = 0; i < RT_MIN(group->holder_count, (size_t)MOST_HOLDERS_SHOWN); i++) {
        const struct retread_wait_holder *holder = &group->holders[i];
        rt_write_format(out, "  %s of it, in %" PRIu64 " wait%s, was for a wake from\n",
                        rt_duration_text(holder->total).text, holder->count, plural(holder->count));
        write_stack(out, 6, holder->stack);
    }
    if (group->holder_count > MOST_HOLDERS_SHOWN)
        rt_write_format(out, "  ... and from %zu other stack%s\n", group->holder_count - MOST_HOLDERS_SHOWN,
                        plural(group->holder_count - MOST_HOLDERS_SHOWN));
}

static void write_heading(struct rt_writer *out, const struct retread_waits *waits)
{
    const struct retread_waits_summary *summary = &waits->summary;

    if (retread_recording_flags(waits->flow->recording) & RETREAD_RECORDING_EMULATED)
        rt_write_string(out, "[" RETREAD_EMULATED_NOTE "]\n");
    if (!summary->count) {
        rt_write_string(out, "No thread waited.\n");
        return;
    }
    rt_write_format(out, "%" PRIu64 " wait%s, %s in all", summary->count, plural(summary->count),
                    rt_duration_text(summary->total).text);
    if (summary->never_ending_count)
        rt_write_format(out, "; %" PRIu64 " never end%s", summary->never_ending_count,
                        summary->never_ending_count == 1 ? "s" : "");
    if (summary->ended_by_exit_count)
        rt_write_format(out, "; %" PRIu64 " lasted until the process exited", summary->ended_by_exit_count);
    rt_write_string(out, ". Stacks are innermost first.\n");
}

enum retread_status retread_waits_write(struct retread_waits *waits, enum retread_calls_format format,
                                        size_t most_groups, FILE *stream, struct retread_error *error)
{
    RT_REQUIRE(waits && format <= RETREAD_CALLS_JSON && stream, error);
    RT_AUTO_WRITER struct rt_writer out = { stream };
    const struct retread_recording *recording = waits->flow->recording;
    bool is_json = format == RETREAD_CALLS_JSON;
    size_t groups = is_json ? 0 : RT_MIN(waits->groups.count, most_groups ?: SIZE_MAX);

    if (!is_json)
        write_heading(&out, waits);
    for (uint64_t i = 0; i < (is_json ? waits->summary.count : waits->never_ending.count) && !out.failure;
         i++) {
        struct retread_wait wait;
        RT_TRY(retread_waits_get(waits, i, &wait, error));
        if (is_json)
            write_json(&out, &wait);
        else
            write_never_ending(&out, recording, &wait);
    }
    for (size_t i = 0; i < groups; i++)
        write_group(&out, recording, &waits->groups.items[i]);
    if (!is_json && groups < waits->groups.count)
        rt_write_format(&out, "\n... and %zu more group%s; --top 0 shows all\n", waits->groups.count - groups,
                        plural(waits->groups.count - groups));
    return rt_writer_finish(&out, "the waits", error);
}
