#include "image/build_id.h"

#include "base/util.h"

struct rt_build_id rt_build_id_of(const void *bytes, size_t size)
{
    struct rt_build_id id = { .size = RT_MIN(size, (size_t)RT_BUILD_ID_MAX) };
    if (size)
        memcpy(id.bytes, bytes, id.size);
    return id;
}

struct rt_build_id_text rt_build_id_text(const struct rt_build_id *id)
{
    static const char digits[] = "0123456789abcdef";
    struct rt_build_id_text text = { 0 };
    for (size_t i = 0; i < id->size; i++) {
        text.hex[2 * i] = digits[id->bytes[i] >> 4];
        text.hex[2 * i + 1] = digits[id->bytes[i] & 15];
    }
    return text;
}

bool rt_build_id_matches(const struct rt_build_id *recorded, const struct rt_build_id *actual)
{
    bool comparable = recorded->size == actual->size || recorded->size == RT_PADDED_BUILD_ID_SIZE;
    return actual->size && comparable && memcmp(recorded->bytes, actual->bytes, recorded->size) == 0;
}
