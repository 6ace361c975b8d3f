#include <retread/replay.h>

#include "base/error.h"
#include "base/writer.h"
#include "flow/flow.h"
#include "image/candidates.h"
#include "views/replay/gdb_files.h"
#include "views/replay/stub.h"

#include <ctype.h>

struct retread_replay {
    struct rt_target target;
    struct retread_replay_summary summary;
    struct rt_gdb_files files;
    struct rt_writer command_text; /* each command ends with a zero */
    RT_ARRAY(const char *) commands;
};

static enum retread_status open_replay(struct retread_replay *replay, struct retread_flow *flow, int32_t pid,
                                       struct retread_error *error)
{
    const struct rt_target *target = &replay->target;

    RT_TRY(rt_target_open(&replay->target, flow, pid, error));
    RT_TRY(retread_image_check(target->execution.image, error));

    const struct rt_loaded_object *program = rt_target_memory(target).list->program;
    if (program && program->elf->header.e_ident[EI_CLASS] != ELFCLASS64)
        return rt_fail(
            error, RETREAD_ERR_UNSUPPORTED,
            "%s: %s is a 32-bit program, which cannot be replayed; 'retread insns' lists what it ran",
            retread_recording_name(flow->recording), program->path);
    replay->summary = (struct retread_replay_summary){
        target->thread->pid,
        target->thread->tid,
        target->thread->stop.signal,
        target->execution.threads.count,
        target->execution.other_processes,
        program ? program->path : NULL,
    };
    return RETREAD_OK;
}

enum retread_status retread_replay_open(struct retread_flow *flow,
                                        const struct retread_replay_options *options,
                                        struct retread_replay **replay, struct retread_error *error)
{
    struct retread_replay_options wanted;

    RT_REQUIRE(flow && replay, error);
    if (flow->options.tid_count || rt_flow_has_time_filter(flow) || flow->options.shard_count > 1)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "a replay needs a flow that keeps all threads and all of the time");
    RT_TRY(rt_copy_options(&wanted, sizeof wanted, options, error));
    if (!(*replay = calloc(1, sizeof **replay)))
        return rt_fail_memory(error);

    enum retread_status status = open_replay(*replay, flow, wanted.pid, error);
    if (status)
        retread_replay_close(RT_TAKE(*replay));
    return status;
}

void retread_replay_close(struct retread_replay *replay)
{
    if (!replay)
        return;
    rt_gdb_files_remove(&replay->files);
    rt_writer_release(&replay->command_text);
    RT_RELEASE(&replay->commands);
    rt_target_release(&replay->target);
    free(replay);
}

const struct retread_replay_summary *retread_replay_summary(const struct retread_replay *replay)
{
    return replay ? &replay->summary : NULL;
}

static void write_commands(struct rt_writer *out, const struct retread_replay *replay, const char *connection)
{
    static const char *const settings[] = {
        "sysroot", /* the paths are those of local files */
        "remotetimeout 3600",
        "stack-cache off", /* it would read whole lines, of which most is unavailable */
        "may-call-functions off",
        "print thread-events off",
        "print frame-arguments none", /* else each would be an error message */
        "print entry-values no",
        "print finish off", /* setup.py turns it on again, once it is safe */
    };
    const struct rt_loaded_object *program = rt_target_memory(&replay->target).list->program;

    for (size_t i = 0; i < RT_COUNT(settings); i++)
        rt_write_format(out, "set %s%c", settings[i], 0);
    /* Some libraries are not loaded at the end. */
    if (replay->target.objects.lists.count > 1)
        rt_write_format(out, "set breakpoint pending on%c", 0);
    if (replay->files.has_debug_files)
        rt_write_format(out, "set debug-file-directory %s:" RT_DEBUG_ROOT "%c",
                        replay->files.created.items[0], 0);
    if (program) {
        rt_write_string(out, "file ");
        for (const char *letter = program->path; *letter; letter++)
            rt_write_format(out, isalnum((uint8_t)*letter) || strchr("/.-_", *letter) ? "%c" : "\\%c",
                            *letter);
        rt_write_char(out, 0);
    }
    rt_write_format(out, "source %s%c", replay->files.script, 0);
    rt_write_format(out, "target remote %s%c", connection, 0);
    /* Only then does gdb say which thread is to step backward. */
    rt_write_format(out, "set scheduler-locking step%c", 0);
}

enum retread_status retread_replay_prepare(struct retread_replay *replay, const char *connection,
                                           const char *const **commands, struct retread_error *error)
{
    RT_REQUIRE(replay && connection && commands && !replay->files.created.count, error);
    RT_TRY(rt_gdb_files_write(&replay->files, &replay->target.objects, error));
    RT_TRY(retread_image_check(replay->target.execution.image, error));

    struct rt_writer *text = &replay->command_text;
    write_commands(text, replay, connection);
    bool fits = !text->failure;
    for (const char *command = text->start; fits && command < text->next; command += strlen(command) + 1)
        fits = RT_PUSH(&replay->commands, command);
    if (!fits || !RT_PUSH(&replay->commands, NULL))
        return rt_fail_memory(error);
    *commands = replay->commands.items;
    return RETREAD_OK;
}

enum retread_status retread_replay_serve(struct retread_replay *replay, int input, int output,
                                         struct retread_error *error)
{
    RT_REQUIRE(replay && input >= 0 && output >= 0, error);
    return rt_gdb_serve(&replay->target, input, output, error);
}
