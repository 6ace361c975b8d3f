/* JIT code. A runtime that writes a jitdump maps it, so that the recording holds its path. */
#include "base/text.h"
#include "image/derived.h"
#include "image/jitdump.h"
#include "recording/scan.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>

/* The lower half of the address space, with five levels of page tables. */
#define USER_END (1ULL << 56)

/* Two clocks that seem to be closer than this are taken to be the same one. */
enum { SAME_CLOCK_NS = 1000000 };

struct jit {
    struct rt_scan *scan;
    struct rt_map marker_of_dump; /* from a binary to the index + 1 of the change that maps it */
    struct rt_map dumping_pids;
    struct rt_map area_of_pid;
    struct rt_space *files; /* the addresses at which any process ever had one */
    struct rt_arena arena;  /* of the spaces */
};

/* One dump being read. */
struct replay {
    struct jit *jit;
    struct rt_change marker;
    bool has_exact_times;
    uint64_t clock_shift;
    struct rt_map offset_of_index;
    struct rt_space *loaded; /* so far; kept only if the times are not exact */
    bool has_code, reuses_addresses;
};

/* Whether the file is called PREFIX, digits and dashes, then SUFFIX. */
static bool is_named(const char *path, const char *prefix, const char *suffix)
{
    const char *name = basename(path);
    if (!rt_starts_with(name, prefix))
        return false;
    name += strlen(prefix);
    size_t digits = strspn(name, "0123456789-");
    return digits && strcmp(name + digits, suffix) == 0;
}

/* People copy these files along with the recording, so they are also looked for in and beside it. */
static enum retread_status find_file(struct rt_scan *scan, struct retread_binary *binary,
                                     struct retread_error *error)
{
    const char *recording = scan->recording->name, *name = basename(binary->path);
    struct retread_section *file;
    char inside[PATH_MAX], beside[PATH_MAX];

    enum retread_status status = retread_binary_section(binary, &file, error);
    snprintf(inside, sizeof inside, "%s/%s", recording, name);
    snprintf(beside, sizeof beside, "%.*s%s", (int)(basename(recording) - recording), recording, name);
    if (status == RETREAD_ERR_NOT_FOUND && !binary->finder->is_sealed &&
        (!rt_binary_set_path(binary, inside, NULL) || !rt_binary_set_path(binary, beside, NULL)))
        return RETREAD_OK;
    return status;
}

/* A child that inherits the mapping of a dump did not write it. */
static enum retread_status note_marker(struct jit *jit, const struct rt_change *change)
{
    RT_TRY(rt_scan_look_up(jit->scan, change->mapping));
    uint64_t *number = rt_map_insert(&jit->marker_of_dump, (uintptr_t)change->mapping->range.binary);
    RT_TRY(rt_scan_check(jit->scan, number));

    const struct rt_change *all = jit->scan->changes.items;
    long writer = strtol(basename(change->mapping->path) + strlen("jit-"), NULL, 10);
    if (!*number || (change->pid == writer && all[*number - 1].pid != writer))
        *number = change - all + 1;
    return RETREAD_OK;
}

/* The spaces here are never copied, so one stamp serves. */
static enum retread_status note_range(struct jit *jit, struct rt_space **space,
                                      const struct retread_mapping *range)
{
    return rt_scan_check(jit->scan, rt_space_map(space, range, 1, &jit->arena));
}

/* Code at addresses that nothing else had can be there from the start, whatever its clock says. */
static enum retread_status estimate_time(struct replay *replay, const struct retread_mapping *range,
                                         uint64_t *time)
{
    bool reuses = rt_space_effect_of(replay->loaded, range) == RT_SPACE_REPLACES;
    bool is_first = !reuses && rt_space_effect_of(replay->jit->files, range) != RT_SPACE_REPLACES;

    replay->reuses_addresses |= reuses;
    *time = is_first ? 0 : *time + replay->clock_shift;
    return note_range(replay->jit, &replay->loaded, range);
}

static enum retread_status add_code(struct replay *replay, const struct rt_jitdump *dump,
                                    const struct rt_jit_record *record)
{
    struct rt_scan *scan = replay->jit->scan;
    uint64_t *offset = rt_map_insert(&replay->offset_of_index, record->index);
    struct rt_change change = replay->marker;

    change.mapping = rt_arena_alloc(&scan->recording->arena, sizeof *change.mapping);
    RT_TRY(rt_scan_check(scan, offset && change.mapping));
    if (record->kind == RT_JIT_LOAD)
        *offset = record->offset;
    if (!*offset)
        return RETREAD_OK;
    replay->has_code = true;
    *change.mapping = *replay->marker.mapping;
    change.mapping->range.start = record->address;
    change.mapping->range.end = record->address + record->size;
    change.mapping->range.offset = *offset;

    uint64_t time = record->time;
    if (!replay->has_exact_times)
        RT_TRY(estimate_time(replay, &change.mapping->range, &time));
    else if (dump->counts_tsc)
        time = retread_time_of_tsc(&scan->recording->processor, time);
    change.time = RT_MAX(change.time, time);
    change.order = scan->changes.count;
    change.tid = -1; /* a time on another clock says nothing about a thread's life */
    return rt_scan_check(scan, RT_PUSH(&scan->changes, change));
}

/* A dump counts TSC ticks, or else CLOCK_MONOTONIC, which is the clock of some recordings too. */
static bool has_exact_times(const struct retread_recording *recording, const struct rt_jitdump *dump)
{
    const struct perf_event_attr *first = recording->attrs.list.items;

    if (dump->counts_tsc && recording->flags & RETREAD_RECORDING_EMULATED)
        return false; /* its TSC packets hold nanoseconds */
    return dump->counts_tsc || (first && first->use_clockid && first->clockid == CLOCK_MONOTONIC);
}

/* A dump is mapped just after it is created, which relates a clock of its own to the recording's. */
static uint64_t clock_shift(const struct rt_jitdump *dump, uint64_t mapped)
{
    uint64_t distance = RT_MAX(mapped, dump->created) - RT_MIN(mapped, dump->created);
    return mapped && dump->created && distance > SAME_CLOCK_NS ? mapped - dump->created : 0;
}

static enum retread_status read_dump(struct replay *replay, struct retread_error *problem)
{
    struct rt_scan *scan = replay->jit->scan;
    struct retread_binary *binary = replay->marker.mapping->range.binary;
    RT_AUTO_JITDUMP struct rt_jitdump dump = { 0 };
    struct rt_jit_record record;
    enum retread_status status;

    RT_TRY(find_file(scan, binary, problem));
    RT_TRY(rt_jitdump_open(&dump, binary, problem));
    rt_binary_read_as_jitdump(binary);
    replay->has_exact_times = has_exact_times(scan->recording, &dump);
    replay->clock_shift = clock_shift(&dump, replay->marker.time);
    while ((status = rt_jitdump_next(&dump, &record, problem)) == RETREAD_OK)
        if (record.kind != RT_JIT_LINES && record.size)
            RT_TRY(add_code(replay, &dump, &record));

    if (status == RETREAD_END && replay->reuses_addresses && !scan->has_stored_code)
        return rt_fail(problem, RETREAD_ERR_UNSUPPORTED,
                       "%s reuses addresses, but its clock is not the recording's, so code may be mistaken "
                       "for its neighbour in time: %s",
                       binary->path,
                       scan->recording->flags & RETREAD_RECORDING_EMULATED
                           ? "record with Intel PT, or give the runtime more room for code"
                           : "set JITDUMP_USE_ARCH_TIMESTAMP=1 if the runtime knows it (V8 does not), or "
                             "give the runtime more room for code");
    return status == RETREAD_END ? RETREAD_OK : status;
}

static enum retread_status add_dump(struct jit *jit, struct rt_change marker)
{
    struct rt_scan *scan = jit->scan;
    struct replay replay = { jit, marker };
    struct retread_error problem;

    enum retread_status status = read_dump(&replay, &problem);
    rt_map_release(&replay.offset_of_index);
    RT_TRY(rt_scan_check(scan, status != RETREAD_ERR_MEMORY));
    RT_TRY(rt_scan_check(scan, !replay.has_code || rt_map_insert(&jit->dumping_pids, (uint32_t)marker.pid)));
    return status == RETREAD_OK ? RETREAD_OK
                                : rt_recording_keep_warning(scan->recording, &problem, scan->error);
}

enum retread_status rt_scan_perf_map(struct rt_scan *scan, int32_t pid, struct retread_binary **binary)
{
    struct rt_code_area area = {
        .end = USER_END,
        .absence = "a perf map names JIT code, but holds none of its bytes: have the runtime write "
                   "a jitdump file while recording"
    };
    struct retread_mapping mapping;
    char path[32];

    snprintf(path, sizeof path, "/tmp/perf-%" PRId32 ".map", pid);
    RT_TRY(retread_image_binary(scan->recording->image, path, NULL, 0, &area.names, scan->error));
    area.names->is_optional = true;
    if (find_file(scan, area.names, NULL) != RETREAD_OK)
        return RETREAD_OK;
    rt_binary_read_as_perf_map(area.names);
    area.path = area.names->path;
    RT_TRY(rt_image_add_area(scan->recording->image, &area, &mapping, scan->error));
    *binary = mapping.binary;
    return RETREAD_OK;
}

static enum retread_status name_anonymous(struct jit *jit, struct rt_change *change)
{
    bool is_new = !rt_map_find(&jit->area_of_pid, (uint32_t)change->pid);
    uint64_t *area = rt_map_insert(&jit->area_of_pid, (uint32_t)change->pid);
    RT_TRY(rt_scan_check(jit->scan, area));

    struct retread_mapping *range = &change->mapping->range;
    range->binary = (struct retread_binary *)*area;
    if (is_new)
        RT_TRY(rt_scan_perf_map(jit->scan, change->pid, &range->binary));
    *area = (uintptr_t)range->binary;
    if (range->binary)
        range->offset = range->start;
    if (jit->scan->has_stored_code || rt_map_find(&jit->dumping_pids, (uint32_t)change->pid))
        change->kind = RT_CHANGE_ANONYMOUS;
    return RETREAD_OK;
}

static enum retread_status add_dumps(struct jit *jit)
{
    struct rt_scan *scan = jit->scan;

    RT_EACH (change, &scan->changes)
        if (change->kind == RT_CHANGE_MAP && !rt_is_anonymous(change->mapping->path))
            RT_TRY(note_range(jit, &jit->files, &change->mapping->range));
    for (size_t i = 0, recorded = scan->changes.count; i < recorded; i++) {
        struct rt_change change = scan->changes.items[i];
        const uint64_t *number =
            change.kind == RT_CHANGE_MAP
                ? rt_map_find(&jit->marker_of_dump, (uintptr_t)change.mapping->range.binary)
                : NULL;
        if (number && *number == i + 1)
            RT_TRY(add_dump(jit, change));
    }
    return RETREAD_OK;
}

static enum retread_status add_all(struct jit *jit)
{
    struct rt_scan *scan = jit->scan;
    bool injected = false; /* `perf inject --jit` has made a file of each function */

    RT_EACH (change, &scan->changes) {
        injected |= change->kind == RT_CHANGE_MAP && is_named(change->mapping->path, "jitted-", ".so");
        if (change->kind == RT_CHANGE_MAP && is_named(change->mapping->path, "jit-", ".dump"))
            RT_TRY(note_marker(jit, change));
    }
    if (jit->marker_of_dump.count && !injected)
        RT_TRY(add_dumps(jit));
    RT_EACH (change, &scan->changes)
        if (change->kind == RT_CHANGE_MAP && rt_is_anonymous(change->mapping->path) &&
            !change->mapping->build_id.size)
            RT_TRY(name_anonymous(jit, change));
    return RETREAD_OK;
}

enum retread_status rt_scan_add_jit_code(struct rt_scan *scan)
{
    struct jit jit = { scan };
    enum retread_status status = add_all(&jit);
    rt_map_release(&jit.marker_of_dump);
    rt_map_release(&jit.dumping_pids);
    rt_map_release(&jit.area_of_pid);
    rt_arena_release(&jit.arena);
    return status;
}

static bool is_ordinary_file(const struct retread_mapping *mapping)
{
    const struct retread_binary *binary = mapping ? rt_binary_original(mapping->binary) : NULL;

    return binary && !binary->kind.gather_symbols &&
           (!rt_is_anonymous(binary->path) || binary->recorded_id.size);
}

/* Each mprotect() of JIT code is recorded as a new mapping, which must not hide that code. */
enum retread_status rt_scan_map_anonymous(struct rt_scan *scan, const struct rt_change *change)
{
    struct retread_image *image = scan->recording->image;
    const struct retread_mapping *range = &change->mapping->range;

    RT_TRY(rt_scan_look_up(scan, change->mapping));
    if (is_ordinary_file(rt_image_latest(image, change->pid, range->start)) ||
        is_ordinary_file(rt_image_latest(image, change->pid, range->end - 1)))
        return retread_image_map(image, change->pid, change->time, range, scan->error);
    return rt_image_map_backdrop(image, change->pid, range, scan->error);
}
