#include "shard/file.h"

#include "base/error.h"

#include <inttypes.h>
#include <zlib.h>

#define MAGIC "retread-shard\0\0"
#define REMEDY "copy it again, or run that shard again"

enum { FIRST_READ = 1 << 16 };

static const uint64_t LARGEST_BODY = 4ULL << 30;

struct header {
    char magic[sizeof MAGIC];
    uint32_t version, checksum;
    uint64_t size;
};

_Static_assert(sizeof(struct header) == RT_SHARD_HEADER_SIZE, "the header has no padding");

enum retread_status rt_shard_file_write(const struct rt_encoder *body, FILE *stream,
                                        struct retread_error *error)
{
    size_t size = body->bytes.count;

    if (body->out_of_memory)
        return rt_fail_memory(error);
    if (size > LARGEST_BODY)
        return rt_fail(error, RETREAD_ERR_LIMIT,
                       "the shard would be larger than the limit of 4 GB; use more shards, or give --format");
    struct header header = { MAGIC, RT_SHARD_VERSION, crc32_z(0, body->bytes.items, size), size };
    if (!fwrite(&header, sizeof header, 1, stream) || !fwrite(body->bytes.items, size, 1, stream))
        return rt_fail_errno(error, "cannot write the shard");
    return RETREAD_OK;
}

static enum retread_status fail_short(FILE *stream, const char *name, uint64_t offset,
                                      struct retread_error *error)
{
    if (ferror(stream))
        return rt_fail_errno(error, "%s: cannot read it", name);
    return rt_fail_at(error, RETREAD_ERR_TRUNCATED, offset,
                      "%s: offset 0x%" PRIx64 ": the shard is %s; " REMEDY, name, offset,
                      offset ? "cut short" : "empty");
}

static enum retread_status read_header(FILE *stream, const char *name, struct header *header,
                                       struct retread_error *error)
{
    size_t size = fread(header, 1, sizeof *header, stream);

    if (memcmp(header->magic, MAGIC, RT_MIN(size, sizeof MAGIC)) != 0)
        return rt_fail_at(error, RETREAD_ERR_FORMAT, 0,
                          "%s: offset 0x0: this is not a shard; make one with 'retread stats', 'profile' or "
                          "'coverage', and --shard I/N -o FILE",
                          name);
    if (size < sizeof *header)
        return fail_short(stream, name, size, error);
    if (!header->version || header->version > RT_SHARD_VERSION)
        return rt_fail_at(error, RETREAD_ERR_UNSUPPORTED, offsetof(struct header, version),
                          "%s: offset 0x%zx: the shard has version %" PRIu32
                          ", and this retread reads versions 1 to %d; upgrade retread",
                          name, offsetof(struct header, version), header->version, RT_SHARD_VERSION);
    if (header->size > LARGEST_BODY)
        return rt_fail_at(
            error, RETREAD_ERR_LIMIT, offsetof(struct header, size),
            "%s: offset 0x%zx: the shard's size is past the limit of 4 GB, so it is damaged; " REMEDY, name,
            offsetof(struct header, size));
    return RETREAD_OK;
}

enum retread_status rt_shard_file_read(FILE *stream, const char *name, uint8_t **body, size_t *size,
                                       uint32_t *version, struct retread_error *error)
{
    struct header header;

    RT_TRY(read_header(stream, name, &header, error));
    *version = header.version;
    /* Memory follows what is there, not what the header claims. */
    for (*size = 0; *size < header.size;) {
        size_t wanted = RT_MIN(header.size, 2 * *size + FIRST_READ);
        uint8_t *grown = realloc(*body, wanted);
        if (!grown)
            return rt_fail_memory(error);
        *body = grown;
        *size += fread(grown + *size, 1, wanted - *size, stream);
        if (*size < wanted)
            return fail_short(stream, name, sizeof header + *size, error);
    }
    if (crc32_z(0, *body, *size) != header.checksum)
        return rt_fail_at(error, RETREAD_ERR_FORMAT, offsetof(struct header, checksum),
                          "%s: offset 0x%zx: the checksum does not match, so the shard is damaged; " REMEDY,
                          name, offsetof(struct header, checksum));
    if (getc(stream) != EOF)
        return rt_fail_at(
            error, RETREAD_ERR_FORMAT, sizeof header + *size,
            "%s: offset 0x%zx: more follows the end of the shard; give each shard as a file of its own", name,
            sizeof header + *size);
    return RETREAD_OK;
}
