/* What the two back ends share. */
#ifndef RT_RECORD_RECORDER_H
#define RT_RECORD_RECORDER_H

#include <retread/record.h>

#include "base/array.h"
#include "base/util.h"
#include "record/destination.h"

#define RT_LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define RT_STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)

struct retread_recorder {
    struct retread_recorder_options options; /* with the defaults filled in */
    char reason[sizeof(((struct retread_error *)0)->message) + 64];
    char program[PATH_MAX]; /* the command's file */
    RT_ARRAY(char *) warnings;
    bool has_run;
    bool has_default_ring; /* its size was not given, so it may shrink to fit */
    bool may_fall_back;    /* to software, if perf does not start */
    bool perf_has_started;

    struct rt_destination destination;
    pid_t child;
    int wait_status;
    uint64_t trigger_snapshots; /* the back end counts those that the trigger took */
    struct retread_recorder_summary summary;

    /* Signal handlers set these. */
    uint32_t snapshot_wanted, stop_wanted, signal_wanted;
    uint32_t *doorbell;      /* the futex on which the software back end waits, or NULL */
    uint32_t doorbell_users; /* how many are about to ring it */
};

void rt_recorder_warn(struct retread_recorder *recorder, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns when nobody uses the doorbell any more. */
void rt_recorder_remove_doorbell(struct retread_recorder *recorder);

/* Passes on a signal for the command, and says whether a snapshot is wanted. */
bool rt_recorder_take_wishes(struct retread_recorder *recorder);

/* These record into the destination, wait for the command, and say in the destination what it then holds. */
enum retread_status rt_record_with_hardware(struct retread_recorder *recorder, struct retread_error *error);
enum retread_status rt_record_with_software(struct retread_recorder *recorder, struct retread_error *error);

#endif
