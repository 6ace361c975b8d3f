/* Which shards have been added, of which recordings, and whether they belong together. A zeroed one is empty.
 */
#ifndef RT_SHARD_SHARD_SET_H
#define RT_SHARD_SHARD_SET_H

#include "shard/found_files.h"
#include "shard/label.h"

struct rt_sharded_recording {
    struct rt_shard_label label; /* of its first shard */
    const char *file;            /* of that shard */
    struct rt_map files;         /* from a shard's number to its file's name */
    /* For the caller to fill. */
    struct rt_map tids;
    struct rt_found_files found_files;
};

struct rt_shard_set {
    RT_ARRAY(struct rt_sharded_recording) recordings;
    struct rt_map places; /* from a recording's digest to its index plus one */
    struct rt_arena names;
};

/* Gives the shard's recording, which stays where it is until the next call. */
enum retread_status rt_shard_set_add(struct rt_shard_set *set, const char *file,
                                     const struct rt_shard_label *label,
                                     struct rt_sharded_recording **recording, struct retread_error *error);

/* The lasting name of a shard's file. NULL if that shard has not been added. */
const char *rt_shard_file_name(const struct rt_sharded_recording *recording, uint32_t shard);

/* Fails unless every recording has all of its shards. */
enum retread_status rt_shard_set_check_complete(const struct rt_shard_set *set, struct retread_error *error);

void rt_shard_set_release(struct rt_shard_set *set);

#endif
