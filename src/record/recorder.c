#include "record/recorder.h"

#include "base/error.h"
#include "probe/user.h"
#include "record/hardware/machine.h"
#include "record/process.h"
#include "record/software/deaths.h"
#include "record/wanted_function.h"

#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    SMALLEST_RING = 4 << 10,
    LARGEST_RING = 1 << 30,
    TRIGGER_RING = 1 << 20,
    KNOWN_FLAGS = RETREAD_RECORDER_KERNEL | RETREAD_RECORDER_NO_USER,
};

static enum retread_status settle_options(struct retread_recorder_options *options,
                                          struct retread_error *error)
{
    RT_REQUIRE(options->backend <= RETREAD_BACKEND_EMULATOR && options->timing <= RETREAD_TIMING_FINE, error);
    RT_REQUIRE(!(options->flags & ~KNOWN_FLAGS) && options->pid >= 0, error);
    if ((options->command && options->command[0]) == (options->pid > 0))
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "give either a command to run or a process to record");
    if (options->flags & RETREAD_RECORDER_NO_USER && !(options->flags & RETREAD_RECORDER_KERNEL))
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "nothing to trace: neither user nor kernel code");
    if (!options->trigger && (options->skip || options->count || options->slower_than))
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "--skip, --count and --slower-than need a --trigger");
    if (options->snapshot_size &&
        (options->snapshot_size < SMALLEST_RING || options->snapshot_size > LARGEST_RING))
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "a snapshot of %lu bytes: give a size from 4K to 1G",
                       options->snapshot_size);
    if (!options->output)
        options->output = "perf.data";
    if (options->trigger && !options->snapshot_size)
        options->snapshot_size = TRIGGER_RING;
    options->count = RT_MAX(options->count, 1);
    return RETREAD_OK;
}

static enum retread_status check_trigger(const struct retread_recorder_options *options, const char *program,
                                         struct retread_error *error)
{
    struct retread_probe *probe;
    struct retread_error cause;

    enum retread_status status = retread_probe_parse(options->trigger, &probe, &cause);
    if (status)
        return rt_fail(error, status == RETREAD_ERR_MEMORY ? status : RETREAD_ERR_ARGUMENT, "%s",
                       cause.message);
    bool is_function = rt_probe_is_user(probe) && !retread_probe_offset(probe);
    char running[sizeof "/proc/2147483647/exe"];
    snprintf(running, sizeof running, "/proc/%d/exe", options->pid);
    status = rt_probe_check_kernel_place(probe, options->pid ? running : program, error);
    retread_probe_destroy(probe);
    RT_TRY(status);
    if (options->slower_than && !is_function)
        return rt_fail(
            error, RETREAD_ERR_ARGUMENT,
            "only the calls of a program's function can be timed: write FILE:SYMBOL, with no offset");
    return RETREAD_OK;
}

static enum retread_status check_values(const struct retread_recorder_options *options,
                                        struct retread_error *error)
{
    RT_REQUIRE(options->values || !options->value_count, error);
    for (size_t i = 0; i < options->value_count; i++) {
        struct rt_wanted_function function;
        RT_REQUIRE(options->values[i], error);
        enum retread_status status = rt_wanted_function_parse(options->values[i], &function, error);
        rt_wanted_function_release(&function);
        RT_TRY(status);
    }
    return RETREAD_OK;
}

/* The first thing asked for that the emulator cannot do, or NULL. */
static const char *hardware_only_wish(const struct retread_recorder_options *options)
{
    if (options->flags & RETREAD_RECORDER_KERNEL)
        return "tracing the kernel";
    return options->filter ? "an address filter" : NULL;
}

static enum retread_status choose_backend(struct retread_recorder *recorder, struct retread_error *error)
{
    struct retread_recorder_options *options = &recorder->options;
    const char *wish = hardware_only_wish(options);
    struct retread_error obstacle;

    strcpy(recorder->reason, "it was asked for");
    if (options->backend == RETREAD_BACKEND_EMULATOR)
        return wish ? rt_fail(error, RETREAD_ERR_UNSUPPORTED, "%s needs PT hardware, not the emulator", wish)
                    : RETREAD_OK;
    struct retread_recorder_options fitted = *options;
    if (recorder->has_default_ring)
        fitted.snapshot_size = rt_fitting_ring_size(options->snapshot_size);
    if (rt_check_hardware(&fitted, &obstacle) == RETREAD_OK) {
        options->snapshot_size = fitted.snapshot_size;
        recorder->may_fall_back = options->backend == RETREAD_BACKEND_AUTO && !wish;
        if (options->backend == RETREAD_BACKEND_AUTO)
            strcpy(recorder->reason, "this processor has Intel PT, and you may use it");
        options->backend = RETREAD_BACKEND_HARDWARE;
        return RETREAD_OK;
    }
    if (wish)
        return rt_fail(error, obstacle.code, "%s needs PT hardware, but %s", wish, obstacle.message);
    /* A ring that is too large is no reason to give up hardware that would work with a smaller one. */
    bool ring_is_too_large =
        obstacle.code == RETREAD_ERR_LIMIT && options->snapshot_size && !recorder->has_default_ring;
    if (options->backend == RETREAD_BACKEND_HARDWARE || ring_is_too_large)
        return rt_fail(error, obstacle.code, "%s", obstacle.message);
    options->backend = RETREAD_BACKEND_EMULATOR;
    /* The cause without its remedy. */
    snprintf(recorder->reason, sizeof recorder->reason, "%.*s", (int)strcspn(obstacle.message, ";"),
             obstacle.message);
    return RETREAD_OK;
}

static enum retread_status prepare(struct retread_recorder *recorder,
                                   const struct retread_recorder_options *options,
                                   struct retread_error *error)
{
    RT_TRY(rt_copy_options(&recorder->options, sizeof recorder->options, options, error));
    recorder->has_default_ring = recorder->options.trigger && !recorder->options.snapshot_size;
    RT_TRY(settle_options(&recorder->options, error));
    RT_TRY(check_values(&recorder->options, error));
    if (!recorder->options.pid)
        RT_TRY(rt_find_command(recorder->options.command[0], recorder->program, error));
    if (recorder->options.trigger)
        RT_TRY(check_trigger(&recorder->options, recorder->program, error));
    if (rt_is_same_file(recorder->program, recorder->options.output))
        return rt_fail(error, RETREAD_ERR_ARGUMENT,
                       "the recording would replace the program %s: give -o another name", recorder->program);
    return choose_backend(recorder, error);
}

enum retread_status retread_recorder_open(const struct retread_recorder_options *options,
                                          struct retread_recorder **recorder, struct retread_error *error)
{
    RT_REQUIRE(options && recorder, error);
    RT_AUTO_FREE struct retread_recorder *opened = calloc(1, sizeof *opened);
    if (!opened)
        return rt_fail_memory(error);
    RT_TRY(prepare(opened, options, error));
    *recorder = RT_TAKE(opened);
    return RETREAD_OK;
}

void retread_recorder_close(struct retread_recorder *recorder)
{
    if (!recorder)
        return;
    RT_EACH (warning, &recorder->warnings)
        free(*warning);
    RT_RELEASE(&recorder->warnings);
    free(recorder);
}

enum retread_backend retread_recorder_backend(const struct retread_recorder *recorder, const char **reason)
{
    if (reason)
        *reason = recorder ? recorder->reason : NULL;
    return recorder ? recorder->options.backend : RETREAD_BACKEND_AUTO;
}

/* Until perf has started, the command has not run, so the other back end can still take over. */
static enum retread_status record_with_hardware(struct retread_recorder *recorder,
                                                struct retread_error *error)
{
    struct retread_error failure;
    enum retread_status status = rt_record_with_hardware(recorder, &failure);

    if (status == RETREAD_ERR_TOOL && recorder->may_fall_back && !recorder->perf_has_started) {
        rt_recorder_warn(recorder, "the recording was made in software after all, because %s",
                         failure.message);
        snprintf(recorder->reason, sizeof recorder->reason, "%s", failure.message);
        recorder->options.backend = RETREAD_BACKEND_EMULATOR;
        recorder->options.snapshot_size =
            recorder->has_default_ring ? TRIGGER_RING : recorder->options.snapshot_size;
        recorder->wait_status = 0;
        return rt_destination_reset(&recorder->destination, error);
    }
    if (status != RETREAD_OK && error)
        *error = failure;
    if (status == RETREAD_OK && recorder->has_default_ring && recorder->options.snapshot_size < TRIGGER_RING)
        rt_recorder_warn(recorder,
                         "the ring held %lu KB on each CPU, which is all that the locked-memory limit "
                         "allows; raise 'ulimit -l' for more",
                         recorder->options.snapshot_size >> 10);
    return status;
}

enum retread_status retread_recorder_run(struct retread_recorder *recorder, int *wait_status,
                                         struct retread_error *error)
{
    RT_REQUIRE(recorder && wait_status && !recorder->has_run, error);
    const struct retread_recorder_options *options = &recorder->options;

    recorder->has_run = true;
    RT_TRY(rt_destination_open(&recorder->destination, options->output,
                               options->flags & RETREAD_RECORDER_KERNEL, error));
    enum retread_status status =
        options->backend == RETREAD_BACKEND_HARDWARE ? record_with_hardware(recorder, error) : RETREAD_OK;
    if (status == RETREAD_OK && options->backend != RETREAD_BACKEND_HARDWARE)
        status = rt_record_with_software(recorder, error);
    *wait_status = recorder->wait_status;
    RT_TRY(rt_destination_close(&recorder->destination, status, error));

    const struct rt_destination *written = &recorder->destination;
    if (written->is_elsewhere)
        rt_recorder_warn(
            recorder, "something else took the place of %s while the program ran, so the recording is in %s",
            options->output, written->path);
    recorder->summary =
        (struct retread_recorder_summary){ written->is_elsewhere ? written->path : options->output,
                                           written->size, recorder->trigger_snapshots };
    return RETREAD_OK;
}

const struct retread_recorder_summary *retread_recorder_summary(const struct retread_recorder *recorder)
{
    return recorder && recorder->summary.path ? &recorder->summary : NULL;
}

void rt_recorder_warn(struct retread_recorder *recorder, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) >= 0 && !RT_PUSH(&recorder->warnings, text))
        free(text);
    va_end(arguments);
}

const char *retread_recorder_warning(const struct retread_recorder *recorder, size_t index)
{
    return recorder && index < recorder->warnings.count ? recorder->warnings.items[index] : NULL;
}

static void wake(struct retread_recorder *recorder)
{
    __atomic_fetch_add(&recorder->doorbell_users, 1, __ATOMIC_SEQ_CST);
    uint32_t *doorbell = __atomic_load_n(&recorder->doorbell, __ATOMIC_SEQ_CST);
    if (doorbell)
        rt_ring_doorbell(doorbell);
    __atomic_fetch_sub(&recorder->doorbell_users, 1, __ATOMIC_SEQ_CST);
}

void rt_recorder_remove_doorbell(struct retread_recorder *recorder)
{
    __atomic_store_n(&recorder->doorbell, NULL, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&recorder->doorbell_users, __ATOMIC_SEQ_CST))
        sched_yield();
}

void retread_recorder_snapshot(struct retread_recorder *recorder)
{
    if (!recorder)
        return;
    RT_STORE(recorder->snapshot_wanted, 1);
    wake(recorder);
}

void retread_recorder_interrupt(struct retread_recorder *recorder, int signal)
{
    if (!recorder)
        return;
    if (signal)
        RT_STORE(recorder->signal_wanted, signal);
    RT_STORE(recorder->stop_wanted, 1);
    wake(recorder);
}

bool rt_recorder_take_wishes(struct retread_recorder *recorder)
{
    int signal = (int)__atomic_exchange_n(&recorder->signal_wanted, 0, __ATOMIC_ACQ_REL);
    if (signal && recorder->child > 0)
        kill(recorder->child, signal);
    return __atomic_exchange_n(&recorder->snapshot_wanted, 0, __ATOMIC_ACQ_REL) &&
           recorder->options.snapshot_size;
}
