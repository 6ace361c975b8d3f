/* Which shards have been added, of which recordings, and whether they belong together. A zeroed one is empty.
 */
#ifndef RT_SHARD_ROLL_H
#define RT_SHARD_ROLL_H

#include "shard/findings.h"
#include "shard/label.h"

struct rt_roll_recording {
    struct rt_shard_label label; /* of its first shard */
    const char *file;            /* of that shard */
    struct rt_map files;         /* from a shard's number to its file's name */
    /* For the caller to fill. */
    struct rt_map tids;
    struct rt_findings findings;
};

struct rt_roll {
    RT_ARRAY(struct rt_roll_recording) recordings;
    struct rt_map places; /* from a recording's digest to its index plus one */
    struct rt_arena names;
};

/* Gives the shard's recording, which stays where it is until the next call. */
enum retread_status rt_roll_enter(struct rt_roll *roll, const char *file, const struct rt_shard_label *label,
                                  struct rt_roll_recording **recording, struct retread_error *error);

/* The lasting name of a shard's file. NULL if that shard has not been entered. */
const char *rt_roll_file(const struct rt_roll_recording *recording, uint32_t shard);

/* Fails unless every recording has all of its shards. */
enum retread_status rt_roll_call(const struct rt_roll *roll, struct retread_error *error);

void rt_roll_release(struct rt_roll *roll);

#endif
