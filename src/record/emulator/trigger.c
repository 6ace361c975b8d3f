#include "record/emulator/trigger.h"

#include "base/error.h"
#include "probe/user.h"
#include "record/attach/event.h"

struct rt_emulated_trigger {
    struct retread_probe *probe;

    char program[PATH_MAX];
    bool placed;                 /* some process has mapped the function */
    struct retread_error missed; /* why a file of the right name did not have it */

    struct rt_probe_event event;
    bool program_death_counted;
};

static enum rt_trigger_kind kind_of(const struct rt_emulation *emulation)
{
    return emulation->setup.trigger.kind;
}

/* Each thread opens the event for itself. Opening it here first turns a refusal into a message. */
static enum retread_status prepare_kernel_probe(struct rt_emulated_trigger *trigger,
                                                struct rt_trigger_setup *setup, struct retread_error *error)
{
    RT_AUTO_CLOSE int fd = -1;
    RT_TRY(rt_probe_event_create(trigger->probe, &trigger->event, error));
    RT_TRY(rt_probe_event_open(&trigger->event, 0, -1, &fd, error));
    setup->probe = trigger->event.attr;
    setup->probe.sample_period = 1;
    return RETREAD_OK;
}

enum retread_status rt_trigger_open(struct rt_emulation *emulation, struct retread_error *error)
{
    const struct retread_recorder_options *options = &emulation->recorder->options;
    struct rt_trigger_setup *setup = &emulation->setup.trigger;

    if (!options->trigger)
        return RETREAD_OK;
    struct rt_emulated_trigger *trigger = emulation->trigger = calloc(1, sizeof *trigger);
    if (!trigger)
        return rt_fail_memory(error);
    RT_TRY(retread_probe_parse(options->trigger, &trigger->probe, error));
    *setup = (struct rt_trigger_setup){
        .kind = rt_probe_is_user(trigger->probe)     ? RT_TRIGGER_FUNCTION
                : rt_probe_is_kernel(trigger->probe) ? RT_TRIGGER_KERNEL
                                                     : RT_TRIGGER_SIGNAL,
        .signal = retread_probe_signal(trigger->probe),
        .skip = options->skip,
        .count = options->count,
        .slower_than = options->slower_than,
    };
    return setup->kind == RT_TRIGGER_KERNEL ? prepare_kernel_probe(trigger, setup, error) : RETREAD_OK;
}

void rt_trigger_close(struct rt_emulation *emulation)
{
    struct rt_emulated_trigger *trigger = emulation->trigger;

    if (!trigger)
        return;
    for (uint32_t i = 0; emulation->area && i < rt_slots_used(emulation); i++)
        if (emulation->traced[i].watched)
            close(emulation->traced[i].watch);
    rt_probe_event_release(&trigger->event);
    retread_probe_destroy(trigger->probe);
    free(trigger);
}

static bool is_in(const struct rt_emulated_trigger *trigger, const char *path)
{
    return retread_probe_file(trigger->probe) ? rt_probe_names_file(trigger->probe, path)
                                              : !strcmp(path, trigger->program);
}

enum retread_status rt_trigger_aim(struct rt_emulation *emulation, const char *program,
                                   struct retread_error *error)
{
    struct rt_emulated_trigger *trigger = emulation->trigger;
    struct retread_binary *binary;
    struct rt_probe_sites sites;
    char path[PATH_MAX];

    if (kind_of(emulation) != RT_TRIGGER_FUNCTION)
        return RETREAD_OK;
    if (!realpath(program, trigger->program))
        return rt_fail_errno(error, "cannot run %s", program);

    /* A file that is not to be found yet may still be built or loaded later. */
    if (is_in(trigger, trigger->program))
        strcpy(path, trigger->program);
    else if (rt_probe_find_file(retread_probe_file(trigger->probe), path, NULL) != RETREAD_OK)
        return RETREAD_OK;
    RT_TRY(retread_image_binary(emulation->image, path, NULL, 0, &binary, error));
    return rt_probe_sites(trigger->probe, binary, &sites, error);
}

void rt_trigger_find_in(struct rt_emulation *emulation, const struct rt_written_mapping *mapping,
                        struct rt_request *request)
{
    struct rt_emulated_trigger *trigger = emulation->trigger;
    struct rt_probe_sites sites;

    if (kind_of(emulation) != RT_TRIGGER_FUNCTION || !is_in(trigger, mapping->path))
        return;
    struct retread_binary *binary = rt_binary_of(emulation, mapping);
    if (!binary || rt_probe_sites(trigger->probe, binary, &sites, &trigger->missed) != RETREAD_OK)
        return;
    trigger->placed = true;
    for (size_t i = 0; i < sites.count && i < RT_TRIGGERS_PER_MAPPING; i++)
        request->triggers[request->trigger_count++] = mapping->start + (sites.offsets[i] - mapping->offset);
}

void rt_trigger_fire(struct rt_emulation *emulation, int slot)
{
    rt_take_snapshot(emulation, RT_SNAPSHOT_WITH_CALLERS, slot);
    emulation->trigger_snapshots++;
}

void rt_trigger_watch_end(struct rt_emulation *emulation, uint32_t index)
{
    struct rt_traced *traced = &emulation->traced[index];

    if (kind_of(emulation) != RT_TRIGGER_KERNEL)
        return;
    if (traced->watched)
        close(traced->watch);
    traced->watched =
        rt_probe_event_open(&emulation->trigger->event, traced->tid, -1, &traced->watch, NULL) == RETREAD_OK;
}

static uint64_t hits_at_end(struct rt_emulation *emulation, uint32_t index)
{
    struct rt_traced *traced = &emulation->traced[index];
    const struct rt_slot *slot = &emulation->area->slots[index];
    uint64_t hits = 0;

    if (kind_of(emulation) == RT_TRIGGER_SIGNAL && slot->signal == emulation->setup.trigger.signal) {
        emulation->trigger->program_death_counted |= traced->pid == emulation->recorder->child;
        return 1;
    }
    if (!traced->watched)
        return 0;
    traced->watched = false;
    RT_AUTO_CLOSE int watch = traced->watch;
    return slot->in_last_call && read(watch, &hits, sizeof hits) == sizeof hits ? hits : 0;
}

void rt_trigger_thread_ended(struct rt_emulation *emulation, uint32_t index)
{
    for (uint64_t hits = hits_at_end(emulation, index); hits; hits--)
        if (rt_area_count_hit(emulation->area))
            rt_trigger_fire(emulation, (int)index);
}

static void explain_missing_hits(struct rt_emulation *emulation)
{
    const struct rt_emulated_trigger *trigger = emulation->trigger;
    const char *text = retread_probe_text(trigger->probe), *instead = "the snapshot shows the program's end";
    struct retread_recorder *recorder = emulation->recorder;
    uint64_t hits = RT_LOAD(emulation->area->hits);

    if (emulation->trigger_snapshots)
        rt_recorder_warn(recorder, "the trigger '%s' took only %lu of %lu snapshots before the program ended",
                         text, emulation->trigger_snapshots, emulation->setup.trigger.count);
    else if (hits)
        rt_recorder_warn(recorder, "--skip passed over all %lu hits of the trigger '%s'; %s", hits, text,
                         instead);
    else if (kind_of(emulation) == RT_TRIGGER_FUNCTION && !trigger->placed)
        rt_recorder_warn(recorder, "the trigger '%s' was never hit: %s; %s", text,
                         trigger->missed.code ? trigger->missed.message : "no code ran from such a file",
                         instead);
    else
        rt_recorder_warn(recorder, "the trigger '%s' was never hit%s; %s", text,
                         emulation->setup.trigger.slower_than ? " by a call that was slow enough" : "",
                         instead);
}

void rt_trigger_last_snapshot(struct rt_emulation *emulation)
{
    /* The plugin does not see SIGKILL, nor a fault that QEMU raises and then fails to dump core for. */
    if (kind_of(emulation) == RT_TRIGGER_SIGNAL &&
        emulation->fatal_signal == emulation->setup.trigger.signal &&
        !emulation->trigger->program_death_counted && rt_area_count_hit(emulation->area))
        rt_trigger_fire(emulation, RT_NO_SLOT);
    if (!emulation->trigger_snapshots)
        rt_take_snapshot(emulation, RT_SNAPSHOT_TRACE, RT_NO_SLOT);
    if (emulation->trigger && emulation->trigger_snapshots < emulation->setup.trigger.count)
        explain_missing_hits(emulation);
}
