/* The emulator back end: starts QEMU with the plugin, and serves its threads until the program ends. */
#include "base/clock.h"
#include "base/error.h"
#include "record/emulator/emulation.h"
#include "record/emulator/launch.h"
#include "record/emulator/tools.h"
#include "record/emulator/trigger.h"
#include "record/process.h"

#include <errno.h>
#include <paths.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/wait.h>

enum { STREAMING_RING = 1 << 20, PSB_PERIOD = 16 << 10, PSBS_IN_RING = 16 };
/* The rings of threads that have ended must not take every slot. */
enum { MOST_THREADS = 8192, FEWEST_THREADS = 2 * RT_ENDED_RINGS };

#define MOST_RING_BYTES (1ULL << 40) /* of address space: only what is written takes memory */

/* Under 'ulimit -v', most of the addresses are left to QEMU and the program. */
static uint64_t room_for_rings(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) ? MOST_RING_BYTES : RT_MIN(limit.rlim_cur / 8, MOST_RING_BYTES);
}

static void choose_sizes(const struct retread_recorder_options *options, struct rt_area_setup *setup)
{
    uint64_t kept = options->snapshot_size;

    setup->overwrite = kept;
    setup->ring_size = kept ? RT_RING_SLACK : STREAMING_RING;
    while (setup->ring_size < kept + RT_RING_SLACK)
        setup->ring_size *= 2;
    setup->psb_period = kept ? RT_MIN(kept / PSBS_IN_RING, PSB_PERIOD) : PSB_PERIOD;
    setup->slot_count = RT_MIN(room_for_rings() / setup->ring_size, MOST_THREADS);
    setup->slot_count = RT_MAX(setup->slot_count, FEWEST_THREADS);
    setup->timing = options->timing;
    setup->exact_faults = options->flags & RETREAD_RECORDER_EXACT_FAULTS;
}

/* Marked for removal at once, so it goes with its last user. Linux still lets others attach to it. */
static enum retread_status create_area(struct rt_emulation *emulation, int *id, struct retread_error *error)
{
    *id = shmget(IPC_PRIVATE, rt_area_size(&emulation->setup), IPC_CREAT | SHM_NORESERVE | 0600);
    struct rt_area *area = *id < 0 ? MAP_FAILED : shmat(*id, NULL, 0);
    int cause = errno;

    if (*id >= 0)
        shmctl(*id, IPC_RMID, NULL);
    if (area == MAP_FAILED)
        return rt_fail(
            error, RETREAD_ERR_MEMORY,
            "cannot reserve %zu MB of addresses for the trace, as System V shared memory (%s); raise "
            "'ulimit -v' or kernel.shmmax",
            rt_area_size(&emulation->setup) >> 20, strerror(cause));
    area->magic = RT_AREA_MAGIC;
    area->setup = emulation->setup;
    area->clock = 1000000000;
    emulation->area = area;
    RT_STORE(emulation->recorder->area, area);
    return RETREAD_OK;
}

static enum retread_status explain_launch(const struct rt_launch *launch, const char *path, int failure,
                                          struct retread_error *error)
{
    if (failure == ENOEXEC)
        return rt_fail(
            error, RETREAD_ERR_FORMAT,
            "cannot run %s: it is neither an ELF program nor a script that starts with #!; put its "
            "interpreter before it",
            launch->program);
    if (failure == ELIBBAD)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "cannot run %s: the emulator records only x86-64 programs", launch->program);
    if (failure == EACCES && !eaccess(launch->program, X_OK) && eaccess(launch->program, R_OK))
        return rt_fail(error, RETREAD_ERR_PERMISSION, "cannot run %s: the emulator must be able to read it",
                       launch->program);
    errno = failure;
    if (launch->program == path)
        return rt_fail_errno(error, "cannot run %s", path);
    return rt_fail_errno(error, "cannot run %s, the interpreter of %s%s", launch->program, path,
                         strchr(launch->program, '\r') ? " (whose CRLF line ends must be LF)" : "");
}

/* As with execvp(), text that names no interpreter goes to the shell. */
static int prepare_launch(struct rt_launch *launch, const struct rt_emulation *emulation, int area_id)
{
    char *program = emulation->recorder->program;
    char *const *command = emulation->recorder->options.command;
    int failure = rt_launch_prepare(launch, &emulation->setup, area_id, program, command, environ);
    size_t count = 0;

    if (failure != ENOEXEC || !launch->is_text || launch->program != program)
        return failure;
    while (command[count])
        count++;
    RT_AUTO_FREE char **words = calloc(count + 2, sizeof *words);
    if (!words)
        return ENOMEM;
    memcpy(words + 1, command, count * sizeof *words);
    words[0] = _PATH_BSHELL;
    words[1] = program;
    rt_launch_release(launch);
    return rt_launch_prepare(launch, &emulation->setup, area_id, words[0], words, environ);
}

static enum retread_status start_program(struct rt_emulation *emulation, int area_id,
                                         struct retread_error *error)
{
    struct retread_recorder *recorder = emulation->recorder;
    struct rt_launch launch;
    int failure = prepare_launch(&launch, emulation, area_id);
    enum retread_status status = failure ? explain_launch(&launch, recorder->program, failure, error)
                                         : rt_trigger_aim(emulation, launch.program, error);

    if (status == RETREAD_OK) {
        errno = posix_spawn(&recorder->child, emulation->setup.emulator, NULL, NULL, launch.arguments.items,
                            launch.environment.items);
        if (errno)
            status = rt_fail_errno(error, "cannot run %s", emulation->setup.emulator);
        else if (launch.privileged)
            rt_recorder_warn(recorder, "%s ran without its set-user-ID or set-group-ID rights",
                             launch.program);
    }
    rt_launch_release(&launch);
    return status;
}

/* Leaves the child to be reaped, so that its id stays its own. */
static void *await_program(void *context)
{
    struct rt_emulation *emulation = context;
    siginfo_t ended = { 0 };

    while (waitid(P_PID, emulation->recorder->child, &ended, WEXITED | WNOWAIT) && errno == EINTR) {
    }
    emulation->fatal_signal = ended.si_code == CLD_EXITED ? 0 : ended.si_status;
    RT_STORE(emulation->program_ended, 1);
    rt_area_ring_doorbell(emulation->area);
    return NULL;
}

static bool is_complete(const struct rt_emulation *emulation)
{
    return emulation->writer.failure || emulation->trigger_snapshots >= emulation->recorder->options.count;
}

/* A request is answered only after every death that came before it has been seen. */
static void serve_threads(struct rt_emulation *emulation, uint64_t least_to_drain)
{
    struct rt_slot *slots = emulation->area->slots;
    uint32_t used = rt_slots_used(emulation);
    bool asking[MOST_THREADS];

    for (uint32_t i = 0; i < used; i++)
        asking[i] = RT_LOAD(slots[i].state) == RT_SLOT_LIVE && RT_LOAD(slots[i].asking);
    for (uint32_t i = 0; i < used; i++) {
        if (RT_LOAD(slots[i].state) == RT_SLOT_LIVE && rt_life_ended(&slots[i].alive)) {
            asking[i] = false;
            rt_thread_end(emulation, i);
        }
    }
    for (uint32_t i = 0; i < used && !is_complete(emulation); i++) {
        if (RT_LOAD(slots[i].state) != RT_SLOT_LIVE)
            continue;
        if (asking[i] && RT_LOAD(slots[i].asking))
            rt_answer_request(emulation, i);
        if (!emulation->setup.overwrite)
            rt_thread_drain(emulation, i, least_to_drain);
    }
}

static void serve(struct rt_emulation *emulation)
{
    struct rt_area *area = emulation->area;
    uint64_t next_flush = rt_monotonic_time() + RT_WAIT_NANOSECONDS;

    for (;;) {
        uint32_t doorbell = RT_LOAD(area->doorbell);
        bool ended = RT_LOAD(emulation->program_ended), flush = rt_monotonic_time() >= next_flush;

        if (flush) {
            next_flush = rt_monotonic_time() + RT_WAIT_NANOSECONDS;
            RT_STORE(area->frozen, 0); /* in case a thread was killed before it could ask for its snapshot */
        }
        serve_threads(emulation, flush ? 1 : emulation->setup.ring_size / 8);
        if (ended || is_complete(emulation))
            return;
        if (rt_recorder_take_wishes(emulation->recorder))
            rt_take_snapshot(emulation, RT_SNAPSHOT_TRACE, RT_NO_SLOT);
        rt_futex_wait(&area->doorbell, doorbell);
    }
}

/* Whatever still runs goes on unrecorded. */
static void finish_recording(struct rt_emulation *emulation)
{
    struct rt_area *area = emulation->area;

    if (!emulation->setup.overwrite)
        for (uint32_t i = 0; i < rt_slots_used(emulation); i++)
            rt_thread_save(emulation, i);
    else if (!is_complete(emulation))
        rt_trigger_last_snapshot(emulation);
    RT_STORE(area->closed, 1);
    for (uint32_t i = 0; i < rt_slots_used(emulation); i++) {
        rt_futex_wake(&area->slots[i].asking);
        rt_futex_wake(&area->slots[i].drains);
    }
    rt_perf_writer_finish(&emulation->writer);
}

static void warn_of_omissions(struct rt_emulation *emulation)
{
    const struct rt_area *area = emulation->area;
    uint32_t threads = RT_LOAD(area->untraced_threads), programs = RT_LOAD(area->untraced_programs);
    uint32_t unprobed = RT_LOAD(area->unprobed_threads), left_running = 0;

    for (uint32_t i = 0; i < rt_slots_used(emulation) && !is_complete(emulation); i++)
        left_running += emulation->traced[i].announced && !emulation->traced[i].ended;
    if (left_running)
        rt_recorder_warn(emulation->recorder,
                         "the recording ends with the program; its children run on (%u thread%s)",
                         left_running, left_running == 1 ? "" : "s");
    if (unprobed)
        rt_recorder_warn(emulation->recorder,
                         "the kernel probe did not cover %u threads: each needs the right to set it, and 8 "
                         "KB of locked memory",
                         unprobed);
    if (threads)
        rt_recorder_warn(emulation->recorder, "%u threads were not recorded: at most %u can be at one time",
                         threads, emulation->setup.slot_count);
    if (programs)
        rt_recorder_warn(
            emulation->recorder,
            "%u of the programs that were started ran outside the emulator and were not recorded: "
            "it cannot run set-user-ID, 32-bit, unreadable or deleted ones, or follow a change of user or "
            "root",
            programs);
}

static enum retread_status follow_program(struct rt_emulation *emulation, struct retread_error *error)
{
    struct retread_recorder *recorder = emulation->recorder;
    struct rt_area *area = emulation->area;
    pthread_t waiter;
    int failure = pthread_create(&waiter, NULL, await_program, emulation);

    if (failure) {
        kill(recorder->child, SIGKILL);
        rt_wait_for(recorder->child);
        return rt_fail(error, RETREAD_ERR_MEMORY, "cannot start a thread: %s", strerror(failure));
    }
    serve(emulation);
    warn_of_omissions(emulation);
    finish_recording(emulation);
    for (uint32_t doorbell; doorbell = RT_LOAD(area->doorbell), !RT_LOAD(emulation->program_ended);) {
        rt_recorder_take_wishes(recorder);
        rt_futex_wait(&area->doorbell, doorbell);
    }
    pthread_join(waiter, NULL);
    recorder->wait_status = rt_wait_for(recorder->child);
    return RETREAD_OK;
}

static enum retread_status check_writer(const struct rt_emulation *emulation, struct retread_error *error)
{
    errno = emulation->writer.failure;
    return errno ? rt_fail_errno(error, "cannot write %s past byte %lu",
                                 emulation->recorder->destination.working_path, emulation->writer.size)
                 : RETREAD_OK;
}

static enum retread_status run(struct rt_emulation *emulation, int area_id, struct retread_error *error)
{
    const struct rt_area_setup *setup = &emulation->setup;
    struct rt_perf_writer_setup format = {
        .mtc = setup->timing != RETREAD_TIMING_COARSE,
        .cyc = setup->timing == RETREAD_TIMING_FINE,
        .snapshots = setup->overwrite,
        .mtc_period = RT_MTC_PERIOD,
        .tsc_per_ctc = RT_TSC_PER_CTC,
        .bus_ratio = RT_BUS_RATIO,
    };

    rt_perf_writer_start(&emulation->writer, emulation->recorder->destination.fd, &format);
    RT_TRY(check_writer(emulation, error));
    RT_TRY(start_program(emulation, area_id, error));
    RT_TRY(follow_program(emulation, error));
    if (!emulation->streams && WIFSIGNALED(emulation->recorder->wait_status))
        return rt_fail(error, RETREAD_ERR_TOOL,
                       "the emulator was killed by signal %d before the program began",
                       WTERMSIG(emulation->recorder->wait_status));
    if (!RT_LOAD(emulation->area->plugin_loaded))
        return rt_fail_emulator_version(setup->emulator, error);
    if (!emulation->streams)
        return rt_fail(error, RETREAD_ERR_TOOL, "the emulator could not load %s",
                       emulation->recorder->program);
    return check_writer(emulation, error);
}

static enum retread_status set_up_and_run(struct rt_emulation *emulation, struct retread_error *error)
{
    int area_id;

    choose_sizes(&emulation->recorder->options, &emulation->setup);
    RT_TRY(rt_find_emulator(&emulation->setup, error));
    if (emulation->setup.overwrite)
        RT_TRY(retread_image_create(NULL, &emulation->image, error));
    RT_TRY(rt_trigger_open(emulation, error));
    emulation->traced = calloc(emulation->setup.slot_count, sizeof *emulation->traced);
    emulation->piece = malloc(emulation->setup.ring_size + RT_ENDING_BYTES);
    if (!emulation->traced || !emulation->piece)
        return rt_fail_memory(error);
    RT_TRY(create_area(emulation, &area_id, error));

    rt_life_begin(&emulation->area->recorder_alive);
    enum retread_status status = run(emulation, area_id, error);
    pthread_mutex_unlock(&emulation->area->recorder_alive);
    return status;
}

enum retread_status rt_record_with_emulator(struct retread_recorder *recorder, struct retread_error *error)
{
    struct rt_emulation emulation = { .recorder = recorder };
    enum retread_status status = set_up_and_run(&emulation, error);

    recorder->child = 0;
    recorder->trigger_snapshots = emulation.trigger_snapshots;
    rt_trigger_close(&emulation);
    rt_functions_release(&emulation.functions);
    retread_image_destroy(emulation.image);
    free(emulation.traced);
    free(emulation.piece);
    return status;
}
