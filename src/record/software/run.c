/* The software back end: starts the program with the translator, and serves its threads until it ends. */
#include <retread/unwind.h>

#include "base/clock.h"
#include "base/error.h"
#include "packet/notes.h"
#include "record/process.h"
#include "record/software/check.h"
#include "record/software/hooks.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    RAW_RING = 2 << 20,
    SMALLEST_RAW_RING = 4 * RT_RAW_CHUNK,
    MOST_THREADS = 8192,
    FEWEST_THREADS = 16,
    /* Under a limit on addresses, the rings shrink before there are fewer threads than this. */
    USUAL_THREADS = 256,
};

/* In nanoseconds. */
enum {
    TIME_PERIOD = 1000,
    COARSE_TIME_PERIOD = 16 * TIME_PERIOD,
    FLUSH_PERIOD = 50 * 1000 * 1000,
    /* A program that ends sooner does not have to wait for the kernel to prepare switch records. */
    FIRST_FLUSH = 25 * 1000 * 1000,
};

enum { NEW_QUESTION = 1 };

/* Under 'ulimit -v', most of the addresses are left to the program. */
static void choose_sizes(struct rt_shared_setup *setup)
{
    struct rlimit limit;
    uint64_t room = getrlimit(RLIMIT_AS, &limit) ? UINT64_MAX : limit.rlim_cur / 8;

    setup->ring_size = RAW_RING;
    while (setup->ring_size > SMALLEST_RAW_RING && room / setup->ring_size < USUAL_THREADS)
        setup->ring_size /= 2;
    setup->slot_count =
        RT_MAX(RT_MIN(room / (setup->ring_size + RT_SIDEBAND_QUEUE), MOST_THREADS), FEWEST_THREADS);
}

/* A PSB can go only where the raw trace has a time, and a small ring needs many. */
static void choose_setup(struct rt_software *software)
{
    enum { SMALL_RING = 256 << 10 };
    const struct retread_recorder_options *options = &software->recorder->options;
    bool has_small_ring = options->snapshot_size && options->snapshot_size < SMALL_RING;
    bool is_coarse = options->timing == RETREAD_TIMING_COARSE && !has_small_ring;

    choose_sizes(&software->setup);
    software->setup.snapshots = options->snapshot_size;
    software->setup.time_calls = options->timing == RETREAD_TIMING_FINE;
    software->setup.time_period =
        rt_tsc_clock_ticks(&software->clock, is_coarse ? COARSE_TIME_PERIOD : TIME_PERIOD);
}

static bool is_complete(const struct rt_software *software)
{
    const struct retread_recorder *recorder = software->recorder;
    return rt_write_queue_failure(&software->writer.queue) || software->lacked_memory ||
           recorder->trigger_snapshots >= recorder->options.count;
}

static void set_frozen(struct rt_software *software, bool frozen)
{
    uint32_t *attention = &software->area->attention;

    if (frozen)
        __atomic_fetch_or(attention, RT_ATTENTION_FROZEN, __ATOMIC_SEQ_CST);
    else if (__atomic_fetch_and(attention, ~(uint32_t)RT_ATTENTION_FROZEN, __ATOMIC_SEQ_CST) &
             RT_ATTENTION_FROZEN)
        rt_wake_all(attention);
}

static void answer_for_thread(struct rt_software *software, struct rt_recorded_thread *thread,
                              struct rt_question *question)
{
    switch (question->type) {
    case RT_ASK_MAPPING: rt_mappings_answer(software, thread, question); break;
    case RT_ASK_WATCH_END: rt_trigger_watch_last_call(software, thread); break;
    case RT_ASK_SNAPSHOT:
    case RT_ASK_TRIGGER:
        if (software->setup.snapshots && question->type == RT_ASK_TRIGGER)
            rt_trigger_take_snapshot(software, thread);
        else if (software->setup.snapshots)
            rt_write_snapshot(software, RT_WITH_CALLERS, thread);
        /* After the last snapshot, the threads are to wake up to a recording that is over. */
        if (!is_complete(software))
            set_frozen(software, false);
        break;
    default: break;
    }
}

static void answer(struct rt_software *software, uint32_t index)
{
    struct rt_thread_slot *slot = &software->area->slots[index];
    struct rt_recorded_thread *thread = software->threads[index];
    struct rt_question question = slot->question;

    question.name[RT_THREAD_NAME_SIZE - 1] = '\0';
    if (thread && question.type == RT_ASK_EXEC) {
        rt_launcher_follow_exec(software->launcher, index, thread->tid);
        return;
    }
    if (thread)
        answer_for_thread(software, thread, &question);
    else if (question.type <= RT_ASK_START_ATTACHED && !rt_thread_begin(software, index, &question))
        return; /* closing the area wakes it */
    if (question.type == RT_ASK_MAPPING)
        slot->question = question;
    RT_STORE(slot->asking, 0);
    rt_wake_all(&slot->asking);
}

enum slot_news { NO_NEWS, HAS_ENDED, IS_ASKING };

static enum slot_news news_of(const struct rt_software *software, uint32_t index)
{
    const struct rt_thread_slot *slot = &software->area->slots[index];
    const struct rt_recorded_thread *thread = software->threads[index];
    uint32_t state = RT_LOAD(slot->state);

    if (state == RT_THREAD_ENDED || (thread && thread->process->has_died))
        return HAS_ENDED;
    return state == RT_THREAD_LIVE && RT_LOAD(slot->asking) == NEW_QUESTION ? IS_ASKING : NO_NEWS;
}

/* Ends and questions are noted first, so that all the trace that came before them is drained. */
static void serve_threads(struct rt_software *software, bool thoroughly)
{
    uint32_t used = rt_slots_in_use(software);
    uint8_t news[MOST_THREADS];
    bool has_news = false;

    rt_tsc_clock_adjust(&software->clock);
    rt_processes_find_deaths(software, thoroughly);
    for (uint32_t i = 0; i < used; i++) {
        news[i] = news_of(software, i);
        has_news |= news[i];
    }
    rt_drain(software, thoroughly || has_news ? 1 : software->setup.ring_size / 16);
    for (uint32_t i = 0; i < used && has_news && !is_complete(software); i++) {
        if (news[i] == HAS_ENDED && software->threads[i])
            rt_thread_finish(software, software->threads[i]);
        else if (news[i] == HAS_ENDED)
            rt_slot_free(software, i);
    }
    for (uint32_t i = 0; i < used && has_news && !is_complete(software); i++)
        if (news[i] == IS_ASKING && news_of(software, i) == IS_ASKING)
            answer(software, i);
}

static void collect_preemptions(struct rt_software *software)
{
    for (uint32_t i = 0; i < rt_slots_in_use(software); i++) {
        struct rt_recorded_thread *thread = software->threads[i];
        if (!thread || thread->tail == thread->tail_at_preemptions)
            continue;
        thread->tail_at_preemptions = thread->tail;
        rt_preemptions_collect(&thread->preemptions, &software->preemptions, thread->tid);
        if (!software->setup.snapshots)
            rt_preemptions_write(&thread->preemptions, &software->writer, rt_stamp_of(thread, 0));
    }
}

static void wait_for_news(struct rt_software *software, uint32_t doorbell, uint64_t until)
{
    struct rt_shared *area = software->area;
    uint64_t now = rt_monotonic_time();

    if (now >= until || RT_LOAD(area->doorbell) != doorbell)
        return;
    __atomic_store_n(&area->recorder_sleeps, 1, __ATOMIC_SEQ_CST);
    rt_wait_on(&area->doorbell, doorbell, (long)(until - now));
    RT_STORE(area->recorder_sleeps, 0);
}

static void take_wished_snapshot(struct rt_software *software)
{
    set_frozen(software, true);
    rt_drain(software, 1);
    rt_write_snapshot(software, RT_WITH_CALLERS, NULL);
    set_frozen(software, false);
}

static void serve(struct rt_software *software, const struct rt_recorded_process *program)
{
    struct retread_recorder *recorder = software->recorder;
    uint64_t next_flush = rt_monotonic_time() + FIRST_FLUSH;

    for (;;) {
        uint32_t doorbell = RT_LOAD(software->area->doorbell);
        bool flushes = rt_monotonic_time() >= next_flush;
        bool was_frozen = RT_LOAD(software->area->attention) & RT_ATTENTION_FROZEN;

        serve_threads(software, flushes);
        if (program->has_died || is_complete(software) ||
            (recorder->options.pid && RT_LOAD(recorder->stop_wanted)))
            return;
        rt_processes_remove_dead(software);
        collect_preemptions(software);
        if (rt_recorder_take_wishes(recorder))
            take_wished_snapshot(software);
        if (flushes) {
            next_flush = rt_monotonic_time() + FLUSH_PERIOD;
            rt_preemptions_prepare(&software->preemptions);
            rt_write_queue_flush(&software->writer.queue);
            if (was_frozen) /* a thread may have been killed before it could ask for its snapshot */
                set_frozen(software, false);
        }
        wait_for_news(software, doorbell, next_flush);
    }
}

static int fatal_signal_of_child(const struct rt_software *software)
{
    siginfo_t ended = { 0 };

    if (!software->recorder->child ||
        waitid(P_PID, software->recorder->child, &ended, WEXITED | WNOWAIT | WNOHANG))
        return 0;
    return ended.si_code == CLD_KILLED || ended.si_code == CLD_DUMPED ? ended.si_status : 0;
}

static void take_last_snapshot(struct rt_software *software)
{
    int signal = fatal_signal_of_child(software);
    bool is_cut_short = (signal && signal != SIGKILL) || software->recorder->options.pid;

    /* No process sees its own SIGKILL. */
    if (software->setup.trigger == RT_HIT_SIGNAL && signal == SIGKILL && software->setup.signal == signal &&
        rt_trigger_count_hits(software, 1))
        rt_trigger_take_snapshot(software, NULL);
    if (!software->recorder->trigger_snapshots)
        rt_write_snapshot(software, is_cut_short ? RT_WITH_CALLERS : RT_WITH_CALLERS_OF_CRASHES, NULL);
}

/* Whatever still runs goes on unrecorded. Returns how many threads do. */
static uint32_t finish_recording(struct rt_software *software)
{
    uint32_t left_running = 0;

    rt_drain(software, 1);
    rt_launcher_close(software->launcher);
    collect_preemptions(software);
    for (uint32_t i = 0; i < rt_slots_in_use(software); i++) {
        struct rt_recorded_thread *thread = software->threads[i];
        if (thread && !software->setup.snapshots) {
            rt_drain_ending(software, thread);
            rt_write_attached_callers(software, thread);
            rt_write_blocked_until_now(software, thread);
        }
        software->saw_damage |= thread && thread->converter.is_damaged;
        left_running += thread != NULL;
    }
    if (software->setup.snapshots && !is_complete(software))
        take_last_snapshot(software);
    rt_perf_writer_finish(&software->writer);
    return left_running;
}

static void warn_of_omissions(struct rt_software *software, uint32_t left_running)
{
    struct retread_recorder *recorder = software->recorder;
    uint32_t unprobed = RT_LOAD(software->area->unprobed_threads);

    if (left_running && !recorder->options.pid)
        rt_recorder_warn(recorder, "the recording ends with the program; its children run on (%u thread%s)",
                         left_running, left_running == 1 ? "" : "s");
    if (unprobed)
        rt_recorder_warn(
            recorder,
            "the kernel probe did not cover %u threads: each needs the right to set it, and 8 KB "
            "of locked memory",
            unprobed);
    for (unsigned cause = RT_NATIVE_CLOSED + 1; cause < RT_NATIVE_CAUSES; cause++) {
        uint32_t count = RT_LOAD(software->area->native_processes[cause]);
        if (count)
            rt_recorder_warn(recorder, "%u process%s went on natively, and unrecorded: %s", count,
                             count == 1 ? "" : "es", rt_native_cause_text(cause));
    }
    if (software->saw_damage)
        rt_recorder_warn(recorder,
                         "the program wrote over memory that holds its trace, so some of that is lost");
    rt_hooks_warn(software);
}

/* The child is reaped only once it has died, since a wait for it would also take the launcher's stops. */
static void await_child(struct rt_software *software, const struct rt_recorded_process *child)
{
    for (uint32_t doorbell;
         doorbell = RT_LOAD(software->area->doorbell), !rt_process_is_dead(child->pid, child->pidfd);) {
        rt_recorder_take_wishes(software->recorder);
        rt_wait_on(&software->area->doorbell, doorbell, FLUSH_PERIOD);
    }
    software->recorder->wait_status = rt_wait_for(child->pid);
}

static enum retread_status check_outcome(const struct rt_software *software, struct retread_error *error)
{
    errno = rt_write_queue_failure(&software->writer.queue);
    if (errno)
        return rt_fail_errno(error, "cannot write %s past byte %lu",
                             software->recorder->destination.working_path, software->writer.queue.written);
    return software->lacked_memory ? rt_fail_memory(error) : RETREAD_OK;
}

static enum retread_status start_program(struct rt_software *software, struct rt_recorded_process **program,
                                         struct retread_error *error)
{
    struct retread_recorder *recorder = software->recorder;
    pid_t child;

    RT_TRY(rt_check_program(recorder->program, error));
    RT_TRY(
        rt_launcher_start(software->launcher, recorder->program, recorder->options.command, &child, error));
    enum retread_status status = rt_hooks_check(software, child, error);
    if (!status && !(*program = rt_process_add(software, child)))
        status = rt_fail_memory(error);
    if (status) {
        kill(child, SIGKILL);
        rt_wait_for(child);
        return status;
    }
    recorder->child = child;
    return RETREAD_OK;
}

static enum retread_status attach_to_program(struct rt_software *software,
                                             struct rt_recorded_process **program,
                                             struct retread_error *error)
{
    int32_t pid = software->recorder->options.pid;

    RT_TRY(rt_hooks_check(software, pid, error));
    *program = rt_process_add(software, pid);
    return *program ? rt_launcher_attach(software->launcher, pid, error) : rt_fail_memory(error);
}

static enum retread_status explain_empty_recording(const struct rt_software *software,
                                                   struct retread_error *error)
{
    const struct retread_recorder *recorder = software->recorder;

    for (unsigned cause = RT_NATIVE_CLOSED + 1; cause < RT_NATIVE_CAUSES; cause++)
        if (RT_LOAD(software->area->native_processes[cause]))
            return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                           "the program ran natively, and nothing was recorded: %s",
                           rt_native_cause_text(cause));
    if (WIFSIGNALED(recorder->wait_status))
        return rt_fail(error, RETREAD_ERR_TOOL, "the program was killed by signal %d before it began",
                       WTERMSIG(recorder->wait_status));
    return rt_fail(error, RETREAD_ERR_TOOL, "the recording ended before the program had run any code");
}

static enum retread_status follow_program(struct rt_software *software, struct retread_error *error)
{
    struct retread_recorder *recorder = software->recorder;
    struct rt_recorded_process *program = NULL;

    RT_TRY(recorder->options.pid ? attach_to_program(software, &program, error)
                                 : start_program(software, &program, error));
    serve(software, program);
    bool was_complete = is_complete(software);
    uint32_t left_running = finish_recording(software);
    if (software->streams)
        warn_of_omissions(software, was_complete ? 0 : left_running);
    if (recorder->child)
        await_child(software, program);
    RT_TRY(check_outcome(software, error));
    return software->streams ? RETREAD_OK : explain_empty_recording(software, error);
}

static enum retread_status set_up_and_follow(struct rt_software *software, struct retread_error *error)
{
    struct retread_recorder *recorder = software->recorder;
    struct rt_perf_writer_setup format = {
        .mtc = recorder->options.timing != RETREAD_TIMING_COARSE,
        .cyc = recorder->options.timing == RETREAD_TIMING_FINE,
        .snapshots = recorder->options.snapshot_size,
        .mtc_period = RT_ENCODER_MTC_PERIOD,
        .tsc_per_ctc = RT_ENCODER_TSC_PER_CTC,
        .bus_ratio = RT_ENCODER_BUS_RATIO,
    };

    RT_TRY(rt_check_proc(error));
    rt_tsc_clock_start(&software->clock);
    rt_perf_writer_start(&software->writer, recorder->destination.fd, &format);
    RT_TRY(check_outcome(software, error));
    rt_tsc_clock_adjust(&software->clock);
    choose_setup(software);
    RT_TRY(rt_hooks_open(software, error));
    software->threads = calloc(software->setup.slot_count, sizeof *software->threads);
    if (!software->threads)
        return rt_fail_memory(error);
    RT_TRY(rt_launcher_create(&software->setup, &software->launcher, error));
    software->area = rt_launcher_area(software->launcher);
    RT_STORE(recorder->doorbell, &software->area->doorbell);
    RT_TRY(rt_death_watch_start(&software->deaths, &software->area->doorbell, error));
    return follow_program(software, error);
}

enum retread_status rt_record_with_software(struct retread_recorder *recorder, struct retread_error *error)
{
    RT_AUTO_FREE struct rt_software *software = calloc(1, sizeof *software);

    if (!software)
        return rt_fail_memory(error);
    software->recorder = recorder;
    pthread_mutex_init(&software->writer_lock, NULL);
    enum retread_status status = set_up_and_follow(software, error);

    recorder->child = 0;
    rt_write_queue_wait(&software->writer.queue);
    rt_recorder_remove_doorbell(recorder);
    rt_death_watch_stop(&software->deaths);
    rt_launcher_destroy(software->launcher);
    rt_threads_destroy_all(software);
    rt_preemptions_release(&software->preemptions);
    rt_mapped_files_release(software);
    rt_hooks_close(software);
    retread_unwinder_destroy(software->attached_unwinder);
    retread_image_destroy(software->attached_image);
    for (size_t i = 0; i < RT_MOST_CONVERTERS; i++) {
        free(software->buffers[i]);
        free(software->repeats[i]);
    }
    pthread_mutex_destroy(&software->writer_lock);
    return status;
}
