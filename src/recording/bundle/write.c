/* Packing. The index comes first, so every file is read twice: for its checksum, and to be copied. */
#include <retread/bundle.h>

#include "base/error.h"
#include "base/text.h"
#include "image/units.h"
#include "recording/bundle/bundle.h"
#include "recording/bundle/privacy.h"

#include <ctype.h>
#include <zlib.h>

/* The bytes of one member of the archive: a section, or else a file of the recording's store. */
struct source {
    char name[RT_TAR_NAME_SIZE];
    struct retread_section *section;
    uint64_t place, offset, size;
    uint32_t checksum;
};

struct packer {
    const struct retread_recording *recording;
    struct retread_bundle_options options;
    struct retread_error *error;
    struct rt_members members;
    RT_ARRAY(struct source) sources;
    struct rt_map source_of_content; /* from a hash of the name, size and checksum */
    uint64_t end;
    FILE *stream;
    uint8_t buffer[RT_STORE_WINDOW_SIZE];
};

static enum retread_status read_source(struct packer *packer, const struct source *source, uint64_t offset,
                                       size_t *count)
{
    *count = RT_MIN(source->size - offset, sizeof packer->buffer);
    if (source->section)
        return retread_section_read(source->section, offset, packer->buffer, *count, count, packer->error);
    return rt_store_read(&packer->recording->store, source->place + offset, packer->buffer, *count,
                         packer->error);
}

static enum retread_status compute_checksum(struct packer *packer, struct source *source)
{
    size_t count;
    for (uint64_t done = 0; done < source->size; done += count) {
        RT_TRY(read_source(packer, source, done, &count));
        source->checksum = crc32_z(source->checksum, packer->buffer, count);
    }
    return RETREAD_OK;
}

static enum retread_status add_source(struct packer *packer, struct source *source)
{
    source->offset = packer->end + RT_TAR_BLOCK;
    if (!RT_PUSH(&packer->sources, *source))
        return rt_fail_memory(packer->error);
    packer->end = source->offset + rt_tar_padded(source->size);
    if (source->section)
        retread_section_retain(source->section);
    if (source->section && packer->options.packed)
        packer->options.packed(packer->options.context, retread_section_name(source->section), source->size);
    return RETREAD_OK;
}

static enum retread_status add_member(struct packer *packer, struct rt_member member,
                                      const struct source *source)
{
    member.offset = source->offset;
    member.size = source->size;
    member.checksum = source->checksum;
    return RT_PUSH(&packer->members.all, member) ? RETREAD_OK : rt_fail_memory(packer->error);
}

static enum retread_status add_records(struct packer *packer, size_t part)
{
    struct source source = { "recording/data", .place = packer->recording->start + rt_place(part, 0) };

    if (part)
        snprintf(source.name, sizeof source.name, "recording/data.%zu", part - 1);
    source.size = rt_store_file(&packer->recording->store, source.place)->size;
    RT_TRY(compute_checksum(packer, &source));
    RT_TRY(add_source(packer, &source));
    return add_member(packer, (struct rt_member){ RT_MEMBER_RECORDS, part ? "data.N" : "perf.data" },
                      &source);
}

/* The name only helps people who list the archive, and keeps nothing of the path that could mislead tar. */
static void name_source(struct source *source, size_t number, const struct rt_member *member)
{
    int start = snprintf(source->name, sizeof source->name, "files/%zu-", number);
    snprintf(source->name + start, sizeof source->name - start, "%.60s%s", basename(member->path),
             member->role == RT_MEMBER_DEBUG ? ".debug" : "");
    for (char *letter = source->name + start; *letter; letter++)
        if (!isascii(*letter) || (!isalnum((unsigned char)*letter) && !strchr(".+-", *letter)))
            *letter = '_';
}

static enum retread_status add_file(struct packer *packer, enum rt_member_role role, const char *path,
                                    const struct rt_build_id *id, struct retread_section *section)
{
    struct rt_member member = { role, path, rt_build_id_text(id) };
    struct source source = { .section = section, .size = retread_section_size(section) };
    const char *name = retread_section_name(section);

    RT_TRY(compute_checksum(packer, &source));
    uint64_t *number = rt_map_insert(&packer->source_of_content, rt_hash_bytes(name, strlen(name)) ^
                                                                     rt_hash(source.size) ^ source.checksum);
    if (!number)
        return rt_fail_memory(packer->error);
    if (!*number) {
        name_source(&source, packer->sources.count, &member);
        RT_TRY(add_source(packer, &source));
        *number = packer->sources.count;
    }
    return add_member(packer, member, &packer->sources.items[*number - 1]);
}

/* dwz moves what several debug files have in common to one more file. */
static enum retread_status add_shared_debug_file(struct packer *packer, const struct retread_binary *binary,
                                                 const struct rt_elf *user)
{
    struct rt_shared_debug_link link;
    struct retread_section *file = rt_find_shared_debug_file(binary->finder, user, &link);
    enum retread_status status =
        file ? add_file(packer, RT_MEMBER_DEBUG, link.path, &link.id, file) : RETREAD_OK;
    retread_section_release(file);
    return status;
}

static enum retread_status add_split_file(void *packer, const char *path, struct retread_section *file)
{
    return add_file(packer, RT_MEMBER_DEBUG, path, &(struct rt_build_id){ 0 }, file);
}

static enum retread_status add_debug_files(struct packer *packer, struct retread_binary *binary)
{
    const struct rt_elf *code, *debug;

    if (packer->options.flags & RETREAD_BUNDLE_NO_DEBUG_FILES || rt_binary_elf(binary, &code, NULL))
        return RETREAD_OK;
    RT_TRY(add_shared_debug_file(packer, binary, code));
    RT_TRY(rt_visit_split_files(binary, add_split_file, packer, packer->error));
    if (rt_binary_debug_elf(binary, &debug, NULL))
        return RETREAD_OK;
    RT_TRY(add_file(packer, RT_MEMBER_DEBUG, binary->path, &code->build_id, debug->file));
    return add_shared_debug_file(packer, binary, debug);
}

/*
 * perf lists the kernel's modules, and memory that no file holds, whether or not they were traced. The
 * software recorder stores the vdso if any of it ran.
 */
static bool is_missed(const struct packer *packer, const char *path)
{
    if (rt_starts_with(path, "[kernel") || rt_is_kernel_module(path))
        return packer->recording->flags & RETREAD_RECORDING_KERNEL;
    if (rt_is_vdso(path))
        return !(packer->recording->flags & RETREAD_RECORDING_EMULATED);
    return !rt_is_anonymous(path) && *path != '[';
}

static enum retread_status add_binary(struct packer *packer, struct retread_binary *binary)
{
    struct retread_section *file;
    struct retread_error cause;

    if (rt_binary_is_derived(binary))
        return RETREAD_OK;
    enum retread_status status = retread_binary_section(binary, &file, &cause)
                                     ?: rt_bundle_admit_file(binary, file, packer->options.include, &cause);
    if (status == RETREAD_ERR_MEMORY)
        return rt_fail_memory(packer->error);
    if (status && packer->options.missing && !binary->is_optional && is_missed(packer, binary->path))
        packer->options.missing(packer->options.context, &cause);
    if (status)
        return RETREAD_OK;
    RT_TRY(add_file(packer, RT_MEMBER_CODE, binary->path, &binary->recorded_id, file));
    return add_debug_files(packer, binary);
}

static enum retread_status write_bytes(struct packer *packer, const void *bytes, size_t size)
{
    if (fwrite(bytes, 1, size, packer->stream) == size)
        return RETREAD_OK;
    return rt_fail_errno(packer->error, "cannot write the bundle");
}

static enum retread_status write_zeros(struct packer *packer, size_t size)
{
    return write_bytes(packer, memset(packer->buffer, 0, size), size);
}

static enum retread_status write_header(struct packer *packer, const char *name, uint64_t size)
{
    struct rt_tar_header header = rt_tar_header_of(name, size);
    return write_bytes(packer, &header, sizeof header);
}

static enum retread_status write_source(struct packer *packer, const struct source *source)
{
    size_t count;

    RT_TRY(write_header(packer, source->name, source->size));
    for (uint64_t done = 0; done < source->size; done += count) {
        RT_TRY(read_source(packer, source, done, &count));
        RT_TRY(write_bytes(packer, packer->buffer, count));
        if (packer->options.progress)
            packer->options.progress(packer->options.context, source->offset + done, packer->end);
    }
    return write_zeros(packer, rt_tar_padded(source->size) - source->size);
}

static enum retread_status write_archive(struct packer *packer)
{
    RT_AUTO_FREE char *index = rt_bundle_format_index(&packer->members);
    if (!index)
        return rt_fail_memory(packer->error);

    size_t size = strlen(index);
    if (size > RT_BUNDLE_LARGEST_INDEX)
        return rt_fail(
            packer->error, RETREAD_ERR_LIMIT,
            "%s: it names too many files for a bundle, whose index has at most 32 MB; record fewer "
            "programs",
            packer->recording->name);
    RT_TRY(write_header(packer, RT_BUNDLE_INDEX_NAME, size));
    RT_TRY(write_bytes(packer, index, size));
    RT_TRY(write_zeros(packer, rt_tar_padded(size) - size));
    RT_EACH (source, &packer->sources)
        RT_TRY(write_source(packer, source));
    return write_zeros(packer, 2 * RT_TAR_BLOCK);
}

static enum retread_status pack(struct packer *packer, const struct retread_bundle_options *options)
{
    const struct retread_recording *recording = packer->recording;
    struct retread_binary *binary;

    RT_TRY(rt_copy_options(&packer->options, sizeof packer->options, options, packer->error));
    RT_TRY(rt_bundle_check_included(packer->options.include, packer->error));
    RT_TRY(rt_bundle_restrict_access(recording, packer->stream, packer->error));
    for (size_t part = 0; part <= recording->part_count; part++)
        RT_TRY(add_records(packer, part));
    for (size_t i = 0; (binary = retread_image_binary_at(recording->image, i)); i++)
        RT_TRY(add_binary(packer, binary));
    return write_archive(packer);
}

enum retread_status retread_bundle_write(const struct retread_recording *recording,
                                         const struct retread_bundle_options *options, FILE *stream,
                                         struct retread_error *error)
{
    RT_REQUIRE(recording && stream, error);
    if (recording->flags & RETREAD_RECORDING_RAW)
        return rt_fail(
            error, RETREAD_ERR_UNSUPPORTED,
            "%s: a raw stream does not say what code it needs, so it cannot be packed; send it with its "
            "files and options",
            recording->name);

    RT_AUTO_FREE struct packer *packer = calloc(1, sizeof *packer);
    if (!packer)
        return rt_fail_memory(error);
    packer->recording = recording;
    packer->error = error;
    packer->stream = stream;

    enum retread_status status = pack(packer, options);
    RT_EACH (source, &packer->sources)
        retread_section_release(source->section);
    RT_RELEASE(&packer->sources);
    RT_RELEASE(&packer->members.all);
    rt_map_release(&packer->source_of_content);
    return status ?: retread_image_check(recording->image, error);
}
