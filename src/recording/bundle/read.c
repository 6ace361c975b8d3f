#include "base/error.h"
#include "image/image.h"
#include "recording/bundle/bundle.h"

#include <stdio.h>
#include <zlib.h>

struct rt_bundle {
    struct rt_members members;
    struct retread_section *whole;
    uint64_t first_member; /* an offset */
    retread_find_file *next_find;
    void *next_context;
};

static int compare_keys(const void *left, const void *right)
{
    const struct rt_member *a = left, *b = right;
    return RT_ORDER(a->role, b->role) ?: strcmp(a->path, b->path) ?: strcmp(a->build_id.hex, b->build_id.hex);
}

static enum retread_status find_member(void *context, enum retread_file_role role, const char *path,
                                       const uint8_t *build_id, size_t build_id_size,
                                       struct retread_section **section, struct retread_error *error)
{
    const struct rt_bundle *bundle = context;
    struct rt_build_id id = rt_build_id_of(build_id, build_id_size);
    struct rt_member key = { role == RETREAD_FILE_DEBUG ? RT_MEMBER_DEBUG : RT_MEMBER_CODE, path,
                             rt_build_id_text(&id) };
    const struct rt_member *member =
        bsearch(&key, bundle->members.all.items, bundle->members.all.count, sizeof key, compare_keys);

    if (member && member->is_damaged)
        return rt_fail(
            error, RETREAD_ERR_MISMATCH,
            "%s: its copy in the bundle is damaged; copy the bundle again, or give the file with --symfs",
            path);
    if (member)
        return retread_section_slice(bundle->whole, bundle->first_member + member->offset, member->size,
                                     section, error);
    if (!bundle->next_find)
        return RETREAD_ERR_NOT_FOUND;
    return bundle->next_find(bundle->next_context, role, path, build_id, build_id_size, section, error);
}

static enum retread_status read_index(struct retread_recording *recording, struct retread_error *error)
{
    struct rt_tar_header header;
    uint64_t size;

    RT_TRY(rt_store_read(&recording->store, recording->start, &header, sizeof header, error));
    if (!rt_tar_size(&header, &size) || !size || size > RT_BUNDLE_LARGEST_INDEX)
        return rt_bundle_refuse_index(recording->name, "its header gives no size up to 32 MB", error);

    RT_AUTO_FREE char *text = malloc(size);
    if (!text)
        return rt_fail_memory(error);
    RT_TRY(rt_store_read(&recording->store, recording->start + sizeof header, text, size, error));
    recording->bundle->first_member = sizeof header + rt_tar_padded(size);
    return rt_bundle_parse_index(text, size, recording->name, &recording->arena, &recording->bundle->members,
                                 error);
}

static enum retread_status compute_checksum(const struct rt_store *store, uint64_t place, uint64_t size,
                                            uint32_t *checksum, struct retread_error *error)
{
    uint8_t bytes[RT_STORE_WINDOW_SIZE];

    *checksum = 0;
    for (uint64_t done = 0; done < size; done += sizeof bytes) {
        size_t count = RT_MIN(size - done, sizeof bytes);
        RT_TRY(rt_store_read(store, place + done, bytes, count, error));
        *checksum = crc32_z(*checksum, bytes, count);
    }
    return RETREAD_OK;
}

static enum retread_status check_member(struct retread_recording *recording, struct rt_member *member,
                                        struct retread_error *error)
{
    uint64_t file_size = rt_store_file(&recording->store, recording->start)->size;
    uint64_t offset = recording->bundle->first_member + member->offset;
    const char *effect =
        member->role == RT_MEMBER_RECORDS ? "so the results may be wrong or incomplete" : "and is not used";
    const char *kind = member->role == RT_MEMBER_DEBUG ? "debug file for" : "copy of";
    uint32_t checksum;

    member->is_damaged = offset + member->size > file_size;
    if (member->is_damaged)
        return rt_recording_warn(recording, error, RETREAD_ERR_TRUNCATED, recording->start + file_size,
                                 "the bundle is cut short: its %s %s is incomplete, %s; copy it again", kind,
                                 member->path, effect);
    RT_TRY(compute_checksum(&recording->store, recording->start + offset, member->size, &checksum, error));
    member->is_damaged = checksum != member->checksum;
    if (!member->is_damaged)
        return RETREAD_OK;
    return rt_recording_warn(recording, error, RETREAD_ERR_FORMAT, recording->start + offset,
                             "the bundle is damaged: its %s %s has the wrong checksum, %s; copy it again",
                             kind, member->path, effect);
}

static int compare_places(const void *left, const void *right)
{
    const struct rt_member *a = left, *b = right;
    return RT_ORDER(a->offset, b->offset) ?: RT_ORDER(a->size, b->size);
}

/* Each byte is read once, however many entries name it. */
static enum retread_status check_members(struct retread_recording *recording, struct retread_error *error)
{
    const struct rt_member *previous = NULL;

    RT_SORT(&recording->bundle->members.all, compare_places);
    RT_EACH (member, &recording->bundle->members.all) {
        if (previous && !compare_places(previous, member) && member->role != RT_MEMBER_RECORDS)
            member->is_damaged = previous->is_damaged;
        else if (previous && member->offset < previous->offset + previous->size)
            return rt_bundle_refuse_index(recording->name, "two members overlap", error);
        else
            RT_TRY(check_member(recording, member, error));
        previous = member;
    }
    return RETREAD_OK;
}

/* Adds the members that hold records to the store, as far as the file has them. */
static enum retread_status add_records(struct retread_recording *recording, struct retread_error *error)
{
    struct rt_stored_file whole = *rt_store_file(&recording->store, recording->start);
    size_t count = 0;

    RT_EACH (member, &recording->bundle->members.all) {
        if (member->role != RT_MEMBER_RECORDS)
            continue;
        char name[sizeof error->message];
        snprintf(name, sizeof name, "%s(%s)", recording->name, member->path);

        uint64_t place, offset = RT_MIN(recording->bundle->first_member + member->offset, whole.size);
        struct rt_stored_file file = {
            .name = rt_arena_text(&recording->arena, name, strlen(name)),
            .fd = whole.fd,
            .base = whole.base + offset,
            .size = RT_MIN(member->size, whole.size - offset),
            .borrowed = true,
        };
        RT_TRY(file.name ? rt_store_add(&recording->store, file, &place, error) : rt_fail_memory(error));
        if (!count++)
            recording->start = place;
    }
    recording->part_count = count - 1;
    return count ? RETREAD_OK : rt_bundle_refuse_index(recording->name, "it lists no recording", error);
}

static enum retread_status serve_image(struct retread_recording *recording,
                                       const struct retread_image_options *given, struct retread_error *error)
{
    const struct rt_stored_file *file = rt_store_file(&recording->store, recording->start);
    struct rt_finder *finder = &recording->image->finder;
    struct rt_bundle *bundle = recording->bundle;
    struct retread_section_options range = { sizeof range, file->base, file->size, finder->sections };
    struct retread_image_options options;

    RT_TRY(rt_copy_options(&options, sizeof options, given, error));
    RT_TRY(retread_section_open_fd(file->fd, recording->name, &range, &bundle->whole, error));
    bundle->next_find = finder->find;
    bundle->next_context = finder->find_context;
    finder->find = find_member;
    finder->find_context = bundle;
    finder->is_sealed = !options.symfs && !options.build_id_cache;
    finder->use_debuginfod &= !finder->is_sealed;
    return RETREAD_OK;
}

enum retread_status rt_bundle_open(struct retread_recording *recording,
                                   const struct retread_image_options *image, struct retread_error *error)
{
    recording->bundle = calloc(1, sizeof *recording->bundle);
    if (!recording->bundle)
        return rt_fail_memory(error);
    RT_TRY(read_index(recording, error));
    RT_TRY(check_members(recording, error));
    RT_TRY(serve_image(recording, image, error));
    RT_TRY(add_records(recording, error));
    RT_SORT(&recording->bundle->members.all, compare_keys);
    return RETREAD_OK;
}

void rt_bundle_close(struct rt_bundle *bundle)
{
    if (!bundle)
        return;
    retread_section_release(bundle->whole);
    RT_RELEASE(&bundle->members.all);
    free(bundle);
}
