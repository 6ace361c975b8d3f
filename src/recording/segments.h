/*
 * A segment is the trace from one PSB to the next. The TSC packets of the PSBs rise through a stretch, so a
 * damaged one shows against its neighbours, and the next one bounds every time within a segment. The answers
 * here depend only on the recording, and not on where decoding began.
 */
#ifndef RT_RECORDING_SEGMENTS_H
#define RT_RECORDING_SEGMENTS_H

#include "packet/clock.h"
#include "recording/recording.h"

/* A neighbouring PSB is looked for this far away. Without one, only the stretch's own bounds apply. */
enum { RT_SEGMENT_LONGEST_SEARCH = 2 << 20 };

/* A failed read gives "not found": whoever decodes those bytes reports it. */
struct rt_timed_psb {
    bool exists;
    bool is_tracing;
    uint64_t offset, tsc;
};

/* The PSB+ that starts at `bytes`. It does not exist unless it has a TSC packet. */
struct rt_timed_psb rt_timed_psb_parse(const struct rt_stretch *stretch, uint64_t offset,
                                       const uint8_t *bytes, size_t size);

/* The first that starts at or after `from`, and the last that starts before `before`. */
struct rt_timed_psb rt_timed_psb_next(const struct retread_recording *recording, size_t stretch,
                                      uint64_t from);
struct rt_timed_psb rt_timed_psb_previous(const struct retread_recording *recording, size_t stretch,
                                          uint64_t before);

struct rt_segment_time {
    uint64_t tsc;     /* at its start: the PSB's own, or an estimate if that is damaged */
    uint64_t ceiling; /* no time in it is later; UINT64_MAX if that is not known */
    bool is_damaged;
};

/* It reads the trace only if the three PSBs are out of order. */
struct rt_segment_time rt_segment_time(const struct retread_recording *recording, size_t stretch,
                                       struct rt_timed_psb previous, struct rt_timed_psb own,
                                       struct rt_timed_psb next);

/* The same, and it finds the neighbours itself. */
struct rt_segment_time rt_segment_time_at(const struct retread_recording *recording, size_t stretch,
                                          struct rt_timed_psb own);

/* The clock at the end of the segment at `offset`, after all of its timing packets. */
struct rt_clock rt_segment_final_clock(const struct retread_recording *recording, size_t stretch,
                                       uint64_t offset, struct rt_segment_time time);

#endif
