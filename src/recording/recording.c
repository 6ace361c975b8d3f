/* The questions that an open recording answers. */
#include "recording/recording.h"

#include "base/error.h"
#include "base/search.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { MOST_WARNINGS = 16 };

enum retread_status rt_recording_warn(struct retread_recording *recording, struct retread_error *error,
                                      enum retread_status code, uint64_t place, const char *format, ...)
{
    struct retread_error warning;
    char cause[sizeof warning.message];
    va_list arguments;

    if (recording->warnings.count > MOST_WARNINGS)
        return RETREAD_OK;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    rt_describe(&warning, code, rt_place_offset(place), "%s: offset 0x%" PRIx64 ": %s",
                rt_store_file(&recording->store, place)->name, rt_place_offset(place),
                recording->warnings.count < MOST_WARNINGS ? cause : "more damage, which is not listed");
    return RT_PUSH(&recording->warnings, warning) ? RETREAD_OK : rt_fail_memory(error);
}

enum retread_status rt_recording_keep_warning(struct retread_recording *recording,
                                              const struct retread_error *warning,
                                              struct retread_error *error)
{
    bool kept = recording->warnings.count >= MOST_WARNINGS || RT_PUSH(&recording->warnings, *warning);
    return kept && warning->code != RETREAD_ERR_MEMORY ? RETREAD_OK : rt_fail_memory(error);
}

uint64_t rt_tsc_of_time(const struct retread_processor *processor, uint64_t time)
{
    int64_t since_zero = (int64_t)(time - processor->time_zero);

    if (!time || !processor->time_mult || since_zero < 0)
        return 0;
    return (uint64_t)((((unsigned __int128)since_zero << (processor->time_shift & 63)) +
                       processor->time_mult - 1) /
                      processor->time_mult);
}

const struct retread_error *retread_recording_warning(const struct retread_recording *recording, size_t index)
{
    return recording && index < recording->warnings.count ? &recording->warnings.items[index] : NULL;
}

const char *retread_recording_name(const struct retread_recording *recording)
{
    return recording ? recording->name : NULL;
}

const struct retread_processor *retread_recording_processor(const struct retread_recording *recording)
{
    return recording ? &recording->processor : NULL;
}

struct retread_image *retread_recording_image(const struct retread_recording *recording)
{
    return recording ? recording->image : NULL;
}

uint32_t retread_recording_flags(const struct retread_recording *recording)
{
    return recording ? recording->flags : 0;
}

static const struct rt_stretch *stretch_at(const struct retread_recording *recording, size_t index)
{
    return recording && index < recording->stretches.count ? &recording->stretches.items[index] : NULL;
}

const struct retread_stretch *retread_recording_stretch(const struct retread_recording *recording,
                                                        size_t index)
{
    const struct rt_stretch *stretch = stretch_at(recording, index);
    return stretch ? &stretch->public : NULL;
}

enum retread_status retread_recording_read(const struct retread_recording *recording, size_t stretch,
                                           uint64_t offset, void *buffer, size_t size,
                                           struct retread_error *error)
{
    const struct rt_stretch *from = stretch_at(recording, stretch);
    RT_REQUIRE(from && buffer && offset <= from->public.size && size <= from->public.size - offset, error);
    if (!size)
        return RETREAD_OK;

    const struct rt_stored_extent *extents = &recording->extents.items[from->first_extent];
    for (size_t i = RT_LAST_AT_MOST(extents, from->extent_count, offset, offset); size; i++) {
        uint64_t end = i + 1 < from->extent_count ? extents[i + 1].offset : from->public.size;
        size_t count = RT_MIN(size, end - offset);
        RT_TRY(rt_store_read(&recording->store, extents[i].place + (offset - extents[i].offset), buffer,
                             count, error));
        buffer = (char *)buffer + count;
        offset += count;
        size -= count;
    }
    return RETREAD_OK;
}

struct retread_turn retread_recording_turn(const struct retread_recording *recording, size_t stretch,
                                           uint64_t time)
{
    const struct rt_stretch *in = stretch_at(recording, stretch);
    if (in && in->turns)
        return rt_cpu_turn(in->turns, time);
    return (struct retread_turn){ .pid = in ? in->pid : -1, .tid = in ? in->tid : -1, .until = UINT64_MAX };
}

uint64_t retread_recording_untimed(const struct retread_recording *recording, size_t stretch)
{
    const struct rt_stretch *in = stretch_at(recording, stretch);
    return in ? in->untimed : 0;
}

const char *retread_recording_thread_name(const struct retread_recording *recording, int32_t tid,
                                          uint64_t time)
{
    const struct rt_thread_state *state = recording ? rt_threads_state(&recording->threads, tid, time) : NULL;
    return state ? state->name : NULL;
}
