#include "record/hardware/trigger.h"

#include "base/error.h"
#include "base/util.h"
#include "image/binary.h"
#include "record/attach/clock.h"
#include "recording/perf/append.h"
#include "recording/perf/format.h"

#include <inttypes.h>
#include <linux/hw_breakpoint.h>
#include <stdio.h>

/* A record has less than 64 KiB. The kernel counts its ids up from 1, and never comes near this one. */
enum { LARGEST_STACK = 63 << 10 };
#define SAMPLE_ID RT_PERF_TRIGGER_CONFIG

static const struct perf_event_attr sample_attr = {
    .type = PERF_TYPE_BREAKPOINT, /* perf script would not show where a dummy event's samples are */
    .bp_type = HW_BREAKPOINT_X,
    .config1 = RT_PERF_TRIGGER_CONFIG,
    .sample_period = 1,
    .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                   PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
    .exclude_kernel = 1,
    .sample_id_all = 1,
    .sample_regs_user = RT_HIT_REGISTER_MASK,
    .sample_stack_user = LARGEST_STACK,
};

/* The stack follows and then, unless that is empty, its size again. */
struct sample_head {
    struct perf_event_header header;
    uint64_t id, ip;
    int32_t pid, tid;
    uint64_t time;
    uint64_t abi, registers[RT_HIT_REGISTERS];
    uint64_t stack_size;
};

static bool keep_sample(struct rt_hardware_trigger *trigger, const struct rt_hit *hit, uint64_t time)
{
    uint64_t stack_size = hit->stack_size - hit->stack_size % sizeof stack_size;
    struct sample_head head = {
        .header = { PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_EXACT_IP,
                    sizeof head + (stack_size ? stack_size + sizeof stack_size : 0) },
        .id = SAMPLE_ID,
        .ip = hit->registers[RT_HIT_IP],
        .pid = hit->pid,
        .tid = hit->tid,
        .time = time,
        .abi = PERF_SAMPLE_REGS_ABI_64,
        .stack_size = stack_size,
    };

    memcpy(head.registers, hit->registers, sizeof head.registers);
    if (!RT_RESERVE(&trigger->samples, trigger->samples.count + head.header.size))
        return false;
    uint8_t *next = mempcpy(trigger->samples.items + trigger->samples.count, &head, sizeof head);
    if (stack_size)
        memcpy(mempcpy(next, hit->stack, stack_size), &stack_size, sizeof stack_size);
    trigger->samples.count += head.header.size;
    return true;
}

static enum retread_status take_hit(void *context, const struct rt_hit *hit, struct retread_error *error)
{
    struct rt_hardware_trigger *trigger = context;
    const struct retread_recorder_options *options = &trigger->recorder->options;
    uint64_t time = hit->time;

    if (hit->kind != RT_HIT_PLACE)
        return rt_hardware_values_keep(&trigger->values, hit, error);
    if (hit->number && hit->number - options->skip == options->count)
        rt_perf_tool_disable(trigger->perf);
    else
        rt_perf_tool_snapshot(trigger->perf);
    trigger->recorder->trigger_snapshots += hit->number != 0;
    if (hit->held)
        RT_TRY(rt_read_perf_clock(&time, NULL, error));
    return keep_sample(trigger, hit, time) ? RETREAD_OK : rt_fail_memory(error);
}

/* Whether the program defines or imports retread_snapshot(). One that does not is not put under ptrace. */
static bool asks_for_snapshots(struct retread_image *image, const char *program)
{
    struct retread_binary *binary;
    const struct rt_elf *elf;

    if (retread_image_binary(image, program, NULL, 0, &binary, NULL) || rt_binary_elf(binary, &elf, NULL))
        return false;
    RT_EACH (section, &elf->sections)
        if (section->header.sh_type == SHT_STRTAB && section->bytes &&
            memmem(section->bytes, section->header.sh_size, "retread_snapshot", sizeof "retread_snapshot"))
            return true;
    return false;
}

enum retread_status rt_hardware_trigger_attach(struct rt_hardware_trigger *trigger,
                                               struct retread_recorder *recorder, struct rt_perf_tool *perf,
                                               struct retread_error *error)
{
    const struct retread_recorder_options *options = &recorder->options;

    *trigger = (struct rt_hardware_trigger){ recorder, perf };
    RT_TRY(rt_hardware_values_open(&trigger->values, recorder, error));
    if (!options->snapshot_size && !options->value_count)
        return RETREAD_OK;
    if (options->trigger)
        RT_TRY(retread_probe_parse(options->trigger, &trigger->probe, error));
    RT_TRY(rt_live_image_create(&trigger->image, error));
    if (options->pid)
        snprintf(recorder->program, sizeof recorder->program, "/proc/%d/exe", options->pid);

    struct rt_watcher_options watch = {
        .pid = options->pid ?: recorder->child,
        .starting = !options->pid,
        .probe = trigger->probe,
        .snapshot_calls = options->snapshot_size && asks_for_snapshots(trigger->image, recorder->program),
        .needs_perf_clock = true,
        .skip = options->skip,
        .count = options->count,
        .slower_than = options->slower_than,
        .values = trigger->values.functions,
        .value_count = options->value_count,
        .stack_limit = LARGEST_STACK,
        .image = trigger->image,
        .handle = take_hit,
        .context = trigger,
    };
    return watch.probe || watch.snapshot_calls || watch.value_count
               ? rt_watcher_start(&watch, &trigger->watcher, error)
               : RETREAD_OK;
}

static void explain_missing_hits(struct retread_recorder *recorder, const char *location,
                                 const struct rt_hit_counts *counts)
{
    const struct retread_recorder_options *options = &recorder->options;
    const char *reason = !counts->placed        ? ": no process loaded its file"
                         : options->slower_than ? " by a call that was slow enough"
                                                : "";

    if (!counts->hits)
        rt_recorder_warn(recorder, "the trigger '%s' was never hit%s; the snapshot shows the recording's end",
                         location, reason);
    else if (counts->hits <= options->skip || counts->hits - options->skip < options->count)
        rt_recorder_warn(recorder,
                         "the trigger '%s' had only %" PRIu64 " hits, too few for --skip and --count; "
                         "the last snapshot shows the recording's end",
                         location, counts->hits);
    if (counts->lost)
        rt_recorder_warn(recorder, "%" PRIu64 " hits of '%s' came too fast, and were not counted",
                         counts->lost, location);
}

enum retread_status rt_hardware_trigger_detach(struct rt_hardware_trigger *trigger,
                                               struct retread_error *error)
{
    struct rt_hit_counts counts;

    if (!trigger->watcher)
        return RETREAD_OK;
    RT_TRY(rt_watcher_finish(RT_TAKE(trigger->watcher), &counts, error));
    rt_hardware_values_warn(&trigger->values, &counts);
    if (trigger->probe)
        explain_missing_hits(trigger->recorder, retread_probe_text(trigger->probe), &counts);
    return RETREAD_OK;
}

enum retread_status rt_hardware_trigger_save(const struct rt_hardware_trigger *trigger,
                                             struct retread_error *error)
{
    const struct rt_destination *destination = &trigger->recorder->destination;

    RT_TRY(rt_hardware_values_save(&trigger->values, error));
    if (!trigger->samples.count || !destination->is_ours)
        return RETREAD_OK;
    return rt_perf_append_event(destination->fd, destination->working_path, &sample_attr, SAMPLE_ID,
                                trigger->samples.items, trigger->samples.count, error);
}

void rt_hardware_trigger_release(struct rt_hardware_trigger *trigger)
{
    retread_image_destroy(trigger->image);
    retread_probe_destroy(trigger->probe);
    RT_RELEASE(&trigger->samples);
    rt_hardware_values_release(&trigger->values);
}
