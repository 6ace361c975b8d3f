#include "record/hardware/values.h"

#include <retread/sample.h>

#include "base/clock.h"
#include "base/error.h"
#include "record/attach/clock.h"
#include "recording/perf/append.h"

#include <linux/hw_breakpoint.h>

/* Within so many nanoseconds, the two clocks drift apart by far less than a breakpoint takes. */
enum { MOST_SAMPLES = 4 << 20, CLOCK_LIFE = 2 * 1000 * 1000 };

/* In a hit's registers, R8 follows SS. */
enum { HIT_R8 = 12 };

static const struct perf_event_attr sample_attr = {
    .type = PERF_TYPE_BREAKPOINT,
    .bp_type = HW_BREAKPOINT_X,
    .config1 = RT_PERF_VALUES_CONFIG,
    .sample_period = 1,
    .sample_type =
        PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
    .exclude_kernel = 1,
    .sample_id_all = 1,
};

enum retread_status rt_hardware_values_open(struct rt_hardware_values *values,
                                            struct retread_recorder *recorder, struct retread_error *error)
{
    const struct retread_recorder_options *options = &recorder->options;

    values->recorder = recorder;
    if (options->value_count > RT_MOST_HARDWARE_VALUES)
        return rt_fail(
            error, RETREAD_ERR_LIMIT,
            "hardware breakpoints can take the values of at most %d functions: name fewer, or record "
            "with --backend emu",
            RT_MOST_HARDWARE_VALUES);
    for (size_t i = 0; i < options->value_count; i++)
        RT_TRY(rt_wanted_function_parse(options->values[i], &values->functions[i], error));
    return RETREAD_OK;
}

/* Reading perf's clock takes longer than all the rest of a hit. */
static enum retread_status read_clock(struct rt_hardware_values *values, uint64_t *time,
                                      struct retread_error *error)
{
    if (rt_monotonic_time() - values->clock_read_at < CLOCK_LIFE) {
        *time = rt_monotonic_time() + values->clock_offset;
        return RETREAD_OK;
    }
    RT_TRY(rt_read_perf_clock(time, &values->clock_read_at, error));
    values->clock_offset = *time - values->clock_read_at;
    return RETREAD_OK;
}

/* A ring needs only the latest. */
static bool has_room(struct rt_hardware_values *values)
{
    __auto_type samples = &values->samples;

    if (samples->count == MOST_SAMPLES && values->recorder->options.snapshot_size) {
        samples->count /= 2;
        memcpy(samples->items, samples->items + samples->count, samples->count * sizeof *samples->items);
    }
    values->has_overflowed |= samples->count == MOST_SAMPLES;
    return !values->has_overflowed;
}

enum retread_status rt_hardware_values_keep(struct rt_hardware_values *values, const struct rt_hit *hit,
                                            struct retread_error *error)
{
    const uint64_t *r = hit->registers;
    struct rt_value_sample sample = {
        .header = { PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_EXACT_IP, sizeof sample },
        .id = RT_PERF_VALUES_CONFIG,
        .ip = r[RT_HIT_IP],
        .pid = hit->pid,
        .tid = hit->tid,
        .raw_size = sizeof sample.raw,
        .raw = { false,
                 { r[RETREAD_SAMPLE_DI], r[RETREAD_SAMPLE_SI], r[RETREAD_SAMPLE_DX], r[RETREAD_SAMPLE_CX],
                   r[HIT_R8], r[HIT_R8 + 1] } },
    };

    if (!has_room(values))
        return RETREAD_OK;
    if (hit->kind == RT_HIT_RESULT)
        sample.raw = (struct rt_perf_values){ true, { hit->function, r[RETREAD_SAMPLE_AX] } };
    /* The hits of one stop share their time. */
    if (hit->time != values->last_hit_time || !values->samples.count)
        RT_TRY(read_clock(values, &values->last_time, error));
    values->last_hit_time = hit->time;
    sample.time = values->last_time;
    return RT_PUSH(&values->samples, sample) ? RETREAD_OK : rt_fail_memory(error);
}

void rt_hardware_values_warn(const struct rt_hardware_values *values, const struct rt_hit_counts *counts)
{
    struct retread_recorder *recorder = values->recorder;

    for (size_t i = 0; i < recorder->options.value_count; i++)
        if (!(counts->found_values >> i & 1))
            rt_recorder_warn(recorder, "no values of '%s' were recorded: %s", values->functions[i].text,
                             rt_wanted_function_absence(&values->functions[i]));
    if (values->has_overflowed)
        rt_recorder_warn(recorder, "only the values of the first %d calls were kept", MOST_SAMPLES / 2);
}

enum retread_status rt_hardware_values_save(const struct rt_hardware_values *values,
                                            struct retread_error *error)
{
    const struct rt_destination *destination = &values->recorder->destination;

    if (!values->samples.count || !destination->is_ours)
        return RETREAD_OK;
    return rt_perf_append_event(destination->fd, destination->working_path, &sample_attr,
                                RT_PERF_VALUES_CONFIG, values->samples.items,
                                values->samples.count * sizeof *values->samples.items, error);
}

void rt_hardware_values_release(struct rt_hardware_values *values)
{
    for (size_t i = 0; i < RT_MOST_HARDWARE_VALUES; i++)
        rt_wanted_function_release(&values->functions[i]);
    RT_RELEASE(&values->samples);
}
