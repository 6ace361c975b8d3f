/*
 * LTTng's form of a kernel location: packed, in the host's byte order.
 *   symbol:   u8 0, u32 the name's size with its NUL, u64 offset, the name
 *   address:  u8 1, u64 address
 */
#include "base/error.h"
#include "base/reader.h"
#include "probe/location.h"

enum { WIRE_SYMBOL, WIRE_ADDRESS };
enum { NAME_SIZE_POSITION = 1, NAME_POSITION = 13, ADDRESS_FORM_SIZE = 9 };

enum retread_status retread_probe_encode(const struct retread_probe *probe, void *buffer, size_t capacity,
                                         size_t *size, struct retread_error *error)
{
    RT_REQUIRE(probe && buffer && size, error);
    if (!rt_probe_is_kernel(probe))
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "'%s' has no wire form: only a kernel location, SYMBOL[+OFFSET] or ADDRESS, has one",
                       probe->text);
    if (probe->symbol && !*probe->symbol)
        return rt_fail(error, RETREAD_ERR_FORMAT, "a symbol with an empty name cannot be encoded");

    uint32_t name_size = probe->symbol ? strlen(probe->symbol) + 1 : 0;
    *size = probe->symbol ? NAME_POSITION + name_size : ADDRESS_FORM_SIZE;
    if (capacity < *size)
        return rt_fail(error, RETREAD_ERR_LIMIT, "'%s' takes %zu bytes, and the buffer has %zu", probe->text,
                       *size, capacity);

    uint8_t *next = buffer;
    *next++ = probe->symbol ? WIRE_SYMBOL : WIRE_ADDRESS;
    if (probe->symbol)
        next = mempcpy(next, &name_size, sizeof name_size);
    next = mempcpy(next, &probe->number, sizeof probe->number);
    if (probe->symbol)
        memcpy(next, probe->symbol, name_size);
    return RETREAD_OK;
}

#define refuse(error, code, position, format, ...)                                                           \
    rt_fail_at(error, code, position, "probe location, byte %zu: " format, (size_t)(position), ##__VA_ARGS__)

static enum retread_status cut_short(const struct rt_reader *reader, const char *part,
                                     struct retread_error *error)
{
    return refuse(error, RETREAD_ERR_TRUNCATED, reader->position,
                  "the input ends after %zu bytes, before the end of %s: give the whole location",
                  reader->size, part);
}

static enum retread_status read_symbol(struct rt_reader *reader, struct retread_probe *model,
                                       struct retread_error *error)
{
    uint32_t name_size = rt_read_u32(reader);
    model->number = rt_read_u64(reader);
    if (reader->failed)
        return cut_short(reader, "the symbol's header", error);
    if (!name_size || name_size > RETREAD_PROBE_LONGEST_KERNEL_NAME + 1)
        return refuse(error, RETREAD_ERR_FORMAT, NAME_SIZE_POSITION,
                      "the name's size is %u: with its NUL it must be from 1 to %d", name_size,
                      RETREAD_PROBE_LONGEST_KERNEL_NAME + 1);

    model->symbol = (const char *)rt_read_bytes(reader, name_size);
    if (!model->symbol)
        return cut_short(reader, "the name", error);
    size_t length = strnlen(model->symbol, name_size);
    if (length == name_size)
        return refuse(error, RETREAD_ERR_FORMAT, reader->position - 1, "the name must end with a NUL");
    if (length + 1 < name_size)
        return refuse(error, RETREAD_ERR_FORMAT, NAME_POSITION + length,
                      "a NUL ends the name before its stated size of %u", name_size);
    return RETREAD_OK;
}

enum retread_status retread_probe_decode(const void *bytes, size_t size, struct retread_probe **probe,
                                         size_t *used, struct retread_error *error)
{
    RT_REQUIRE(bytes && probe && used, error);
    struct rt_reader reader = rt_reader_of(bytes, size);
    struct retread_probe model = { RETREAD_PROBE_KERNEL_SYMBOL };

    uint8_t type = rt_read_u8(&reader);
    if (reader.failed)
        return cut_short(&reader, "the type", error);
    if (type == WIRE_SYMBOL) {
        RT_TRY(read_symbol(&reader, &model, error));
    } else if (type == WIRE_ADDRESS) {
        model = (struct retread_probe){ RETREAD_PROBE_KERNEL_ADDRESS, .number = rt_read_u64(&reader) };
        if (reader.failed)
            return cut_short(&reader, "the address", error);
    } else {
        return refuse(error, RETREAD_ERR_FORMAT, 0, "the type is %d: it must be 0 (symbol) or 1 (address)",
                      (int8_t)type);
    }
    RT_TRY(rt_probe_create(&model, probe, error));
    *used = reader.position;
    return RETREAD_OK;
}
