#ifndef RT_IMAGE_BUILD_ID_H
#define RT_IMAGE_BUILD_ID_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* perf keeps at most 20 bytes of an id, and old versions pad a shorter one to that with zeros. */
enum { RT_BUILD_ID_MAX = 64, RT_PADDED_BUILD_ID_SIZE = 20 };

struct rt_build_id {
    size_t size;
    uint8_t bytes[RT_BUILD_ID_MAX]; /* zero past `size` */
};

struct rt_build_id_text {
    char hex[2 * RT_BUILD_ID_MAX + 1];
};

struct rt_build_id rt_build_id_of(const void *bytes, size_t size);
struct rt_build_id_text rt_build_id_text(const struct rt_build_id *id);
bool rt_build_id_matches(const struct rt_build_id *recorded, const struct rt_build_id *actual);

#endif
