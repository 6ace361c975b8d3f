#include "shard/shard_set.h"

#include "base/error.h"

#include <stdio.h>

enum { MISSING_LISTED = 16 };

static const char *const commands[] = {
    [RT_RESULT_STATS] = "stats",
    [RT_RESULT_PROFILE] = "profile",
    [RT_RESULT_COVERAGE] = "coverage",
    [RT_RESULT_PGO] = "profile --format llvm|gcc|bolt",
};

static struct rt_sharded_recording *recording_of(struct rt_shard_set *set, const char *file,
                                                 struct rt_shard_label label)
{
    uint64_t *place = rt_map_insert(&set->places, label.recording);

    if (place && !*place) {
        label.name = rt_arena_text(&set->names, label.name, strlen(label.name));
        if (!label.name || !RT_PUSH(&set->recordings, (struct rt_sharded_recording){ label, file }))
            return NULL;
        *place = set->recordings.count;
    }
    return place ? &set->recordings.items[*place - 1] : NULL;
}

const char *rt_shard_file_name(const struct rt_sharded_recording *recording, uint32_t shard)
{
    const uint64_t *name = rt_map_find(&recording->files, shard);
    return name ? (const char *)*name : NULL;
}

static enum retread_status check_fit(const struct rt_sharded_recording *first,
                                     const struct rt_sharded_recording *own, const char *file,
                                     const struct rt_shard_label *label, struct retread_error *error)
{
    const struct rt_shard_label *other = &own->label;
    const char *twin = rt_shard_file_name(own, label->shard);

    if (label->kind != first->label.kind)
        return rt_fail(
            error, RETREAD_ERR_MISMATCH,
            "%s: mismatched: it is from 'retread %s', but %s is from 'retread %s'; merge them apart", file,
            commands[label->kind], first->file, commands[first->label.kind]);
    if (label->shard_count != other->shard_count)
        return rt_fail(
            error, RETREAD_ERR_MISMATCH,
            "%s: mismatched: it is shard %u/%u of %s, but %s is shard %u/%u of the same recording; make all "
            "its shards with one N",
            file, label->shard, label->shard_count, label->name, own->file, other->shard, other->shard_count);
    if (label->selection != other->selection)
        return rt_fail(error, RETREAD_ERR_MISMATCH,
                       "%s: mismatched: it differs from %s in --tid, --time, the processor, or where code is "
                       "mapped; make all shards of %s with the same options and files",
                       file, own->file, label->name);
    if (label->rules != other->rules && label->shard_count > 1)
        return rt_fail(error, RETREAD_ERR_MISMATCH,
                       "%s: mismatched: it and %s are from versions of retread that divide a recording "
                       "differently, or differ in --flat or --weight; make all shards of %s with one version "
                       "and the same options",
                       file, own->file, label->name);
    if (twin)
        return rt_fail(error, RETREAD_ERR_MISMATCH,
                       "%s: repeated: shard %u/%u of %s was already given as %s; give each once", file,
                       label->shard, label->shard_count, label->name, twin);
    return RETREAD_OK;
}

enum retread_status rt_shard_set_add(struct rt_shard_set *set, const char *file,
                                     const struct rt_shard_label *label,
                                     struct rt_sharded_recording **recording, struct retread_error *error)
{
    file = rt_arena_text(&set->names, file, strlen(file));
    *recording = file ? recording_of(set, file, *label) : NULL;
    if (!*recording)
        return rt_fail_memory(error);
    RT_TRY(check_fit(set->recordings.items, *recording, file, label, error));

    uint64_t *name = rt_map_insert(&(*recording)->files, label->shard);
    if (!name)
        return rt_fail_memory(error);
    *name = (uintptr_t)file;
    return RETREAD_OK;
}

static bool lacks(const struct rt_sharded_recording *recording, uint32_t shard)
{
    return shard < recording->label.shard_count && !rt_shard_file_name(recording, shard);
}

/* Such as "1/9, 4/9 to 7/9". */
static void list_missing(const struct rt_sharded_recording *recording, char *text)
{
    uint32_t count = recording->label.shard_count, listed = 0;

    for (uint32_t shard = 0; shard < count; shard++) {
        uint32_t first = shard;
        if (!lacks(recording, shard))
            continue;
        if (listed == MISSING_LISTED) {
            stpcpy(text, ", ...");
            return;
        }
        text += sprintf(text, "%s%u/%u", listed++ ? ", " : "", first, count);
        if (!lacks(recording, shard + 1) || !lacks(recording, shard + 2))
            continue;
        while (lacks(recording, shard + 1))
            shard++;
        text += sprintf(text, " to %u/%u", shard, count);
    }
}

static bool is_whole(const struct rt_sharded_recording *recording)
{
    return recording->files.count == recording->label.shard_count;
}

static enum retread_status fail_missing(const struct rt_sharded_recording *recording,
                                        const struct rt_sharded_recording *stranger,
                                        struct retread_error *error)
{
    char missing[(MISSING_LISTED + 1) * sizeof ", 999999/1000000 to 999999/1000000"];
    bool is_one = recording->files.count + 1 == recording->label.shard_count;
    const char *shards = is_one ? "shard" : "shards", *are = is_one ? "is" : "are";

    list_missing(recording, missing);
    if (!stranger)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "%s %s of %s %s missing, to go with %s; make %s with --shard, and merge again", shards,
                       missing, recording->label.name, are, recording->file, is_one ? "it" : "them");
    return rt_fail(
        error, RETREAD_ERR_NOT_FOUND,
        "%s %s of %s %s missing, to go with %s, and %s is mismatched: it is of another recording (%s); give "
        "every shard of each recording",
        shards, missing, recording->label.name, are, recording->file, stranger->file, stranger->label.name);
}

enum retread_status rt_shard_set_check_complete(const struct rt_shard_set *set, struct retread_error *error)
{
    const struct rt_sharded_recording *fullest = NULL, *emptiest = NULL;

    RT_EACH (recording, &set->recordings) {
        if (is_whole(recording))
            continue;
        fullest = fullest && fullest->files.count >= recording->files.count ? fullest : recording;
        emptiest = emptiest && emptiest->files.count < recording->files.count ? emptiest : recording;
    }
    return fullest ? fail_missing(fullest, emptiest == fullest ? NULL : emptiest, error) : RETREAD_OK;
}

void rt_shard_set_release(struct rt_shard_set *set)
{
    RT_EACH (recording, &set->recordings) {
        rt_map_release(&recording->files);
        rt_map_release(&recording->tids);
        rt_found_files_release(&recording->found_files);
    }
    RT_RELEASE(&set->recordings);
    rt_map_release(&set->places);
    rt_arena_release(&set->names);
}
