/* From a path, a folder, a pipe or memory to an open recording. */
#include "base/error.h"
#include "base/text.h"
#include "recording/bundle/bundle.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#define LARGEST_PIPE (256ULL << 30)

enum retread_status rt_recording_override_processor(struct retread_recording *recording,
                                                    struct retread_error *error)
{
    struct retread_processor *processor = &recording->processor, other;

    RT_TRY(rt_copy_options(&other, sizeof other, RT_TAKE(recording->given_processor), error));
    RT_REQUIRE(other.filter_count <= RETREAD_MAX_FILTERS, error);
    if (other.family) {
        processor->family = other.family;
        processor->model = other.model;
        processor->stepping = other.stepping;
        processor->errata = retread_errata_of(other.family, other.model);
    }
    processor->errata = other.errata ?: processor->errata;
    processor->tsc_ctc_numerator = other.tsc_ctc_numerator ?: processor->tsc_ctc_numerator;
    processor->tsc_ctc_denominator = other.tsc_ctc_denominator ?: processor->tsc_ctc_denominator;
    processor->mtc_period = other.mtc_period ?: processor->mtc_period;
    processor->nominal_ratio = other.nominal_ratio ?: processor->nominal_ratio;
    processor->time_zero = other.time_zero ?: processor->time_zero;
    processor->time_mult = other.time_mult ?: processor->time_mult;
    processor->time_shift = other.time_shift ?: processor->time_shift;
    if (other.filter_count) {
        memcpy(processor->filters, other.filters, sizeof other.filters);
        processor->filter_count = other.filter_count;
    }
    return RETREAD_OK;
}

static enum retread_status load_raw(struct retread_recording *recording, uint64_t start,
                                    struct retread_error *error)
{
    struct rt_stretch stretch = {
        .public = { .cpu = -1, .size = rt_store_file(&recording->store, start)->size },
        .extent_count = 1,
        .pid = -1,
        .tid = -1,
    };
    recording->flags = RETREAD_RECORDING_RAW;
    if (!RT_PUSH(&recording->extents, (struct rt_stored_extent){ 0, start }) ||
        !RT_PUSH(&recording->stretches, stretch))
        return rt_fail_memory(error);
    RT_TRY(rt_recording_override_processor(recording, error));
    recording->counts_cycles = recording->processor.nominal_ratio;
    return RETREAD_OK;
}

/* Copies from the pipe until it ends or the spool holds `size` bytes. */
static enum retread_status drain(struct rt_store *store, int fd, uint64_t spool, uint64_t size,
                                 struct retread_error *error)
{
    enum { STEP = 64 << 10 };
    const struct rt_stored_file *file = rt_store_file(store, spool);
    RT_AUTO_FREE uint8_t *bytes = malloc(STEP);

    if (!bytes)
        return rt_fail_memory(error);
    for (ssize_t count; file->size < size && (count = read(fd, bytes, STEP));) {
        if (count < 0 && errno != EINTR)
            return rt_fail_errno(error, "cannot read %s", file->name);
        RT_TRY(rt_store_append(store, spool, bytes, RT_MAX(count, 0), error));
    }
    return RETREAD_OK;
}

static enum retread_status add_pipe(struct rt_store *store, int fd, const char *name, uint64_t *start,
                                    struct retread_error *error)
{
    enum rt_input_kind kind;

    if (isatty(fd))
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "%s is a terminal; pipe a recording in, or name its file",
                       name);
    RT_TRY(rt_store_add_spool(store, name, start, error));
    RT_TRY(drain(store, fd, *start, RT_IDENTIFY_SIZE, error));
    if (rt_store_file(store, *start)->size < RT_IDENTIFY_SIZE)
        return RETREAD_OK;
    RT_TRY(rt_identify(store, *start, &kind, error));
    RT_TRY(drain(store, fd, *start, LARGEST_PIPE, error));
    if (rt_store_file(store, *start)->size < LARGEST_PIPE)
        return RETREAD_OK;
    return rt_fail(error, RETREAD_ERR_LIMIT, "%s: a pipe may bring at most %llu GB; save it to a file first",
                   name, LARGEST_PIPE >> 30);
}

/* A file is read from the descriptor's present offset on, as a pipe would be. */
static enum retread_status add_input(struct retread_recording *recording, int fd, const char *name,
                                     uint64_t *start, struct retread_error *error)
{
    struct rt_stored_file file = { .name = rt_arena_text(&recording->arena, name, strlen(name)) };
    struct stat status;

    if (!file.name)
        return rt_fail_memory(error);
    if (fstat(fd, &status))
        return rt_fail_errno(error, "cannot read %s", name);
    if (!S_ISREG(status.st_mode))
        return add_pipe(&recording->store, fd, file.name, start, error);

    off_t offset = lseek(fd, 0, SEEK_CUR);
    if (offset < 0 || (file.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return rt_fail_errno(error, "cannot read %s", name);
    file.base = RT_MIN(offset, status.st_size);
    file.size = status.st_size - file.base;
    return rt_store_add(&recording->store, file, start, error);
}

/* RETREAD_ERR_NOT_FOUND if the folder has no such file. */
static enum retread_status add_from_folder(struct retread_recording *recording, int folder, const char *name,
                                           uint64_t *start, struct retread_error *error)
{
    char path[PATH_MAX + NAME_MAX];
    RT_AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    snprintf(path, sizeof path, "%s/%s", recording->name, name);
    if (fd < 0)
        return rt_fail_errno(error, "cannot open %s", path);
    return add_input(recording, fd, path, start, error);
}

static int is_part(const struct dirent *entry)
{
    static const char prefix[] = "data.";
    const char *number = entry->d_name + strlen(prefix);
    return rt_starts_with(entry->d_name, prefix) && *number && !number[strspn(number, "0123456789")];
}

/* perf record --kcore writes `data`; with --threads, the records are in data.0, data.1 and so on. */
static enum retread_status add_folder(struct retread_recording *recording, int folder,
                                      struct retread_error *error)
{
    enum retread_status status = add_from_folder(recording, folder, "data", &recording->start, error);
    struct dirent **parts;

    if (status == RETREAD_ERR_NOT_FOUND)
        return rt_fail(error, RETREAD_ERR_FORMAT,
                       "%s: this folder has no file named 'data', so perf did not write it; name the "
                       "recording's own file",
                       recording->name);
    RT_TRY(status);
    int count = scandirat(folder, ".", &parts, is_part, versionsort);
    if (count < 0)
        return rt_fail_errno(error, "cannot list %s", recording->name);
    for (int i = 0; i < count; i++) {
        uint64_t part;
        status = status ?: add_from_folder(recording, folder, parts[i]->d_name, &part, error);
        free(parts[i]);
    }
    free(parts);
    recording->part_count = count;
    return status;
}

static enum retread_status load_path(struct retread_recording *recording, const char *path,
                                     const struct retread_image_options *image, struct retread_error *error)
{
    bool is_standard_input = !strcmp(path, "-");
    RT_AUTO_CLOSE int fd =
        is_standard_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    enum rt_input_kind kind;

    recording->name =
        is_standard_input ? "standard input" : rt_arena_text(&recording->arena, path, strlen(path));
    if (!recording->name)
        return rt_fail_memory(error);
    if (fd < 0 || fstat(fd, &status))
        return rt_fail_errno(error, "cannot open %s", recording->name);
    RT_TRY(S_ISDIR(status.st_mode) ? add_folder(recording, fd, error)
                                   : add_input(recording, fd, recording->name, &recording->start, error));
    RT_TRY(rt_identify(&recording->store, recording->start, &kind, error));
    if (kind == RT_INPUT_RAW)
        return load_raw(recording, recording->start, error);
    if (kind == RT_INPUT_BUNDLE)
        RT_TRY(rt_bundle_open(recording, image, error));
    return rt_perf_load(recording, error);
}

static enum retread_status load_memory(struct retread_recording *recording, const void *trace, size_t size,
                                       struct retread_error *error)
{
    uint64_t start;
    recording->name = "trace in memory";
    RT_TRY(rt_store_add(&recording->store,
                        (struct rt_stored_file){ .name = recording->name, .memory = trace, .size = size },
                        &start, error));
    return load_raw(recording, start, error);
}

/* Opens the path, or without one, the memory. */
static enum retread_status open_recording(const char *path, const void *trace, size_t size,
                                          const struct retread_recording_options *given, bool skips_switches,
                                          struct retread_recording **result, struct retread_error *error)
{
    struct retread_recording_options options;
    RT_TRY(rt_copy_options(&options, sizeof options, given, error));

    struct retread_recording *recording = calloc(1, sizeof *recording);
    if (!recording)
        return rt_fail_memory(error);
    recording->vmlinux = options.vmlinux;
    recording->kallsyms = options.kallsyms;
    recording->given_processor = options.processor;
    recording->skips_switches = skips_switches;
    recording->processor.size = sizeof recording->processor;

    enum retread_status status = retread_image_create(options.image, &recording->image, error);
    if (!status)
        status = path ? load_path(recording, path, options.image, error)
                      : load_memory(recording, trace, size, error);
    /* A refusal may be only the result of a search that ran out of memory. */
    if (recording->image)
        status = retread_image_check(recording->image, error) ?: status;
    if (status)
        retread_recording_close(recording);
    else
        *result = recording;
    return status;
}

enum retread_status retread_recording_open(const char *path, const struct retread_recording_options *options,
                                           struct retread_recording **recording, struct retread_error *error)
{
    RT_REQUIRE(path && recording, error);
    return open_recording(path, NULL, 0, options, false, recording, error);
}

enum retread_status rt_recording_open_without_switches(const char *path, struct retread_recording **recording,
                                                       struct retread_error *error)
{
    return open_recording(path, NULL, 0, NULL, true, recording, error);
}

enum retread_status retread_recording_open_memory(const void *trace, size_t size,
                                                  const struct retread_recording_options *options,
                                                  struct retread_recording **recording,
                                                  struct retread_error *error)
{
    RT_REQUIRE(trace && recording, error);
    return open_recording(NULL, trace, size, options, false, recording, error);
}

void retread_recording_close(struct retread_recording *recording)
{
    if (!recording)
        return;
    retread_image_destroy(recording->image);
    rt_bundle_close(recording->bundle);
    rt_store_release(&recording->store);
    rt_threads_release(&recording->threads);
    rt_attrs_release(&recording->attrs);
    RT_RELEASE(&recording->stretches);
    RT_RELEASE(&recording->extents);
    RT_RELEASE(&recording->samples);
    RT_RELEASE(&recording->values);
    rt_file_span_release(&recording->last_span);
    RT_RELEASE(&recording->sample_traces);
    RT_RELEASE(&recording->snapshot_ends);
    RT_RELEASE(&recording->warnings);
    rt_arena_release(&recording->arena);
    free(recording);
}
