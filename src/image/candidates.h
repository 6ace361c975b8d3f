/* One search for a file: each try does nothing once an earlier one has found it. */
#ifndef RT_IMAGE_CANDIDATES_H
#define RT_IMAGE_CANDIDATES_H

#include "image/finder.h"

#define RT_DEBUG_ROOT "/usr/lib/debug"

struct rt_search {
    const struct rt_finder *finder;
    struct rt_build_id id; /* if it is not empty, the file must have it... */
    const uint32_t *crc;   /* ...or else this checksum, unless NULL */
    bool needs_debug_data; /* a stripped file will not do */
    struct retread_section *found;
    struct retread_error refusal; /* the first failure other than absence; RETREAD_OK if there was none */
};

/* Takes over the caller's reference. */
void rt_search_try_section(struct rt_search *search, struct retread_section *file);
void rt_search_try_path(struct rt_search *search, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void rt_search_try_callback(struct rt_search *search, enum retread_file_role role, const char *path);
/* Tries FOLDER/.build-id/XX/REST, followed by the suffix. */
void rt_search_try_id(struct rt_search *search, const char *root, const char *folder, const char *suffix);
/* The same in each of perf's caches. */
void rt_search_try_caches(struct rt_search *search, const char *suffix);

#endif
