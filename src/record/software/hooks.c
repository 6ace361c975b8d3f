#include "record/software/hooks.h"

#include <retread/image.h>

#include "base/error.h"
#include "record/attach/event.h"
#include "record/wanted_function.h"

struct rt_hooks {
    char program[PATH_MAX];
    struct rt_wanted_function trigger; /* its probe is NULL without one, and need not be a function */
    struct rt_probe_event kernel_event;
    bool has_too_many;
    size_t value_count;
    struct rt_wanted_function values[];
};

/* Each thread opens the event for itself. Opening it here first turns a refusal into a message. */
static enum retread_status prepare_kernel_probe(struct rt_hooks *hooks, struct rt_shared_setup *setup,
                                                struct retread_error *error)
{
    RT_AUTO_CLOSE int fd = -1;

    RT_TRY(rt_probe_event_create(hooks->trigger.probe, &hooks->kernel_event, error));
    RT_TRY(rt_probe_event_open(&hooks->kernel_event, 0, -1, &fd, error));
    setup->probe = hooks->kernel_event.attr;
    setup->probe.sample_period = 1;
    return RETREAD_OK;
}

static enum retread_status open_trigger(struct rt_software *software, struct retread_error *error)
{
    const struct retread_recorder_options *options = &software->recorder->options;
    struct rt_wanted_function *trigger = &software->hooks->trigger;
    struct rt_shared_setup *setup = &software->setup;

    RT_TRY(retread_probe_parse(options->trigger, &trigger->probe, error));
    trigger->text = retread_probe_text(trigger->probe);
    setup->trigger = rt_probe_is_user(trigger->probe)     ? RT_HIT_FUNCTION
                     : rt_probe_is_kernel(trigger->probe) ? RT_HIT_KERNEL
                                                          : RT_HIT_SIGNAL;
    setup->signal = retread_probe_signal(trigger->probe);
    setup->skip = options->skip;
    setup->count = options->count;
    if (options->slower_than)
        setup->slower_than = RT_MAX(rt_tsc_clock_ticks(&software->clock, options->slower_than), 1);
    return setup->trigger == RT_HIT_KERNEL ? prepare_kernel_probe(software->hooks, setup, error) : RETREAD_OK;
}

enum retread_status rt_hooks_open(struct rt_software *software, struct retread_error *error)
{
    const struct retread_recorder_options *options = &software->recorder->options;

    if (!options->trigger && !options->value_count)
        return RETREAD_OK;
    struct rt_hooks *hooks = software->hooks =
        calloc(1, sizeof *hooks + options->value_count * sizeof *hooks->values);
    if (!hooks)
        return rt_fail_memory(error);
    hooks->value_count = options->value_count;
    for (size_t i = 0; i < hooks->value_count; i++)
        RT_TRY(rt_wanted_function_parse(options->values[i], &hooks->values[i], error));
    return options->trigger ? open_trigger(software, error) : RETREAD_OK;
}

void rt_hooks_close(struct rt_software *software)
{
    struct rt_hooks *hooks = software->hooks;

    if (!hooks)
        return;
    rt_probe_event_release(&hooks->kernel_event);
    rt_wanted_function_release(&hooks->trigger);
    for (size_t i = 0; i < hooks->value_count; i++)
        rt_wanted_function_release(&hooks->values[i]);
    free(hooks);
}

enum retread_status rt_hooks_check(struct rt_software *software, int32_t pid, struct retread_error *error)
{
    struct rt_hooks *hooks = software->hooks;
    char link[32];

    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    if (!hooks || readlink(link, hooks->program, sizeof hooks->program - 1) < 0)
        return RETREAD_OK;
    if (software->setup.trigger == RT_HIT_FUNCTION)
        RT_TRY(rt_wanted_function_check(&hooks->trigger, link, hooks->program, error));
    for (size_t i = 0; i < hooks->value_count; i++)
        RT_TRY(rt_wanted_function_check(&hooks->values[i], link, hooks->program, error));
    return RETREAD_OK;
}

static void add_hook(struct rt_software *software, struct rt_mapped_file *file, struct rt_hook added)
{
    RT_EACH (hook, &file->hooks) {
        if (hook->address == added.address) {
            hook->flags |= added.flags;
            return;
        }
    }
    if (file->hooks.count == RT_HOOKS_PER_MAPPING)
        software->hooks->has_too_many = true;
    else
        rt_has_memory(software, RT_PUSH(&file->hooks, added));
}

static void find_function(struct rt_software *software, struct rt_mapped_file *file,
                          struct retread_binary *binary, struct rt_wanted_function *function, uint64_t flags)
{
    struct rt_probe_sites sites;

    if (rt_wanted_function_may_be_in(function, file->path, software->hooks->program) &&
        rt_wanted_function_find(function, binary, &sites))
        for (size_t i = 0; i < sites.count; i++)
            add_hook(software, file, (struct rt_hook){ sites.offsets[i], flags });
}

void rt_hooks_find(struct rt_software *software, struct rt_mapped_file *file, struct retread_section *section)
{
    struct rt_hooks *hooks = software->hooks;
    struct retread_image *image;
    struct retread_binary *binary;

    if (!hooks || !rt_has_memory(software, !retread_image_create(NULL, &image, NULL)))
        return;
    if (rt_has_memory(software, !retread_image_add_binary(image, file->path, section, &binary, NULL))) {
        if (software->setup.trigger == RT_HIT_FUNCTION)
            find_function(software, file, binary, &hooks->trigger, RT_HOOK_TRIGGER);
        for (size_t i = 0; i < hooks->value_count; i++)
            find_function(software, file, binary, &hooks->values[i], RT_HOOK_VALUES);
    }
    rt_has_memory(software, !retread_image_check(image, NULL));
    retread_image_destroy(image);
}

static void explain_missing_hits(struct rt_software *software)
{
    const struct rt_wanted_function *trigger = &software->hooks->trigger;
    struct retread_recorder *recorder = software->recorder;
    const char *instead = recorder->options.pid ? "the snapshot shows the recording's end"
                                                : "the snapshot shows the program's end";
    uint64_t hits = RT_LOAD(software->area->hits);

    if (recorder->trigger_snapshots)
        rt_recorder_warn(recorder, "the trigger '%s' took only %lu of %lu snapshots before the program ended",
                         trigger->text, recorder->trigger_snapshots, software->setup.count);
    else if (hits)
        rt_recorder_warn(recorder, "--skip passed over all %lu hits of the trigger '%s'; %s", hits,
                         trigger->text, instead);
    else if (software->setup.trigger == RT_HIT_FUNCTION && !trigger->was_found)
        rt_recorder_warn(recorder, "the trigger '%s' was never hit: %s; %s", trigger->text,
                         rt_wanted_function_absence(trigger), instead);
    else
        rt_recorder_warn(recorder, "the trigger '%s' was never hit%s; %s", trigger->text,
                         software->setup.slower_than ? " by a call that was slow enough" : "", instead);
}

void rt_hooks_warn(struct rt_software *software)
{
    const struct rt_hooks *hooks = software->hooks;

    if (!hooks)
        return;
    for (const struct rt_wanted_function *function = hooks->values;
         function < hooks->values + hooks->value_count; function++)
        if (!function->was_found || function->miss.code)
            rt_recorder_warn(software->recorder, "%s values of '%s' were recorded: %s",
                             function->was_found ? "not all" : "no", function->text,
                             rt_wanted_function_absence(function));
    if (hooks->has_too_many)
        rt_recorder_warn(software->recorder,
                         "--values names more than %d functions in one file; the rest were left out",
                         RT_HOOKS_PER_MAPPING);
    if (hooks->trigger.probe && software->recorder->trigger_snapshots < software->setup.count)
        explain_missing_hits(software);
}

bool rt_trigger_count_hits(struct rt_software *software, uint64_t hits)
{
    const struct rt_shared_setup *setup = &software->setup;

    if (!hits)
        return false;
    uint64_t earlier = __atomic_fetch_add(&software->area->hits, hits, __ATOMIC_SEQ_CST);
    return earlier + hits > setup->skip && RT_MAX(earlier, setup->skip) - setup->skip < setup->count;
}

void rt_trigger_take_snapshot(struct rt_software *software, const struct rt_recorded_thread *hit)
{
    rt_write_snapshot(software, RT_WITH_CALLERS, hit);
    software->recorder->trigger_snapshots++;
}

void rt_trigger_watch_last_call(struct rt_software *software, struct rt_recorded_thread *thread)
{
    if (software->setup.trigger != RT_HIT_KERNEL)
        return;
    rt_close_at(&thread->probe);
    if (rt_probe_event_open(&software->hooks->kernel_event, thread->tid, -1, &thread->probe, NULL))
        thread->probe = -1;
}

uint64_t rt_trigger_last_hits(const struct rt_software *software, const struct rt_recorded_thread *thread)
{
    uint64_t hits = 0;
    bool was_in_call = thread->probe >= 0 && RT_LOAD(software->area->slots[thread->slot].in_last_call);

    return was_in_call && read(thread->probe, &hits, sizeof hits) == sizeof hits ? hits : 0;
}
