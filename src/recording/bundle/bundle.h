/*
 * A bundle is a tar archive whose first member is an index of the others. Members are read in place, by the
 * offsets in the index: nothing is extracted, and no name in it is ever opened. See docs/bundles.md.
 */
#ifndef RT_RECORDING_BUNDLE_BUNDLE_H
#define RT_RECORDING_BUNDLE_BUNDLE_H

#include "image/build_id.h"
#include "recording/bundle/tar.h"
#include "recording/recording.h"

#define RT_BUNDLE_INDEX_NAME "retread-bundle.json"

enum { RT_BUNDLE_VERSION = 1, RT_BUNDLE_LARGEST_INDEX = 32 << 20 };

enum rt_member_role { RT_MEMBER_RECORDS, RT_MEMBER_CODE, RT_MEMBER_DEBUG };

/* An entry of the index. Several may share their bytes. */
struct rt_member {
    enum rt_member_role role;
    const char *path; /* with the build id, what the image asks for */
    struct rt_build_id_text build_id;
    uint64_t offset, size; /* from the first block after the index */
    uint32_t checksum;
    bool is_damaged;
};

struct rt_members {
    RT_ARRAY(struct rt_member) all;
};

/* Free the result. NULL when memory runs out. */
char *rt_bundle_format_index(const struct rt_members *members);
/* Paths go into the arena. `name` is the bundle's. */
enum retread_status rt_bundle_parse_index(const char *text, size_t size, const char *name,
                                          struct rt_arena *arena, struct rt_members *members,
                                          struct retread_error *error);
enum retread_status rt_bundle_refuse_index(const char *name, const char *cause, struct retread_error *error);

/* Moves the recording's start from the bundle to the perf.data in it, and gives the image its files. */
enum retread_status rt_bundle_open(struct retread_recording *recording,
                                   const struct retread_image_options *image, struct retread_error *error);
void rt_bundle_close(struct rt_bundle *bundle);

#endif
