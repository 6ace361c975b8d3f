/* What kind of file an input is. */
#include "base/error.h"
#include "packet/packet.h"
#include "recording/bundle/bundle.h"

#define UNPACK_IT "unpack it first"
#define GIVE_A_RECORDING "give a perf.data or a raw PT stream"

enum { HEAD_SIZE = 512 };

/* These may well hold the bytes of a PSB, so they must not pass for raw streams. */
static const struct {
    size_t offset;
    const char *magic, *kind, *remedy;
} foreign[] = {
    { 0, "2ELIFREP", "a big-endian perf.data", "Intel PT is recorded only on x86" },
    { 0, "PERFFILE", "a perf.data of version 1", "record it again with a newer perf" },
    { 0, "\177ELF", "an ELF file", "give a recording of the program: see 'retread record'" },
    { 0, "\x1f\x8b\x08", "a gzip file", UNPACK_IT },
    { 0, "\x28\xb5\x2f\xfd", "a zstd file", UNPACK_IT },
    { 0, "\3757zXZ", "an xz file", UNPACK_IT },
    { 4, "1AY&SY", "a bzip2 file", UNPACK_IT },
    { 0, "PK\3\4", "a zip archive", UNPACK_IT },
    { 257, "ustar", "a tar archive", UNPACK_IT },
    { 0, "retread-shard", "a shard", "give it to 'retread merge'" },
    { 0, "!<arch>\n", "an ar archive", GIVE_A_RECORDING },
};

static bool holds(const uint8_t *head, size_t offset, const char *magic)
{
    return !memcmp(head + offset, magic, strlen(magic));
}

static size_t matching_bytes(const uint8_t *head, const char *magic)
{
    size_t count = 0;
    for (size_t i = 0; magic[i]; i++)
        count += head[i] == (uint8_t)magic[i];
    return count;
}

static bool is_text(const uint8_t *head, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (head[i] < ' ' && (head[i] < '\t' || head[i] > '\r'))
            return false;
    return true;
}

static enum retread_status find_psb(const struct rt_store *store, uint64_t start, bool *found,
                                    struct retread_error *error)
{
    enum { STEP = 16 << 10 };
    uint64_t size = RT_MIN(rt_store_file(store, start)->size, (uint64_t)RT_IDENTIFY_SIZE);
    uint8_t bytes[STEP];

    *found = false;
    for (uint64_t at = 0; at < size && !*found; at += STEP - RT_PSB_SIZE) {
        size_t count = RT_MIN(size - at, sizeof bytes);
        RT_TRY(rt_store_read(store, start + at, bytes, count, error));
        *found = rt_psb_next(bytes, count, 0) < count;
    }
    return RETREAD_OK;
}

enum retread_status rt_identify(const struct rt_store *store, uint64_t start, enum rt_input_kind *kind,
                                struct retread_error *error)
{
    enum { MAGIC_SIZE = sizeof RT_PERF_MAGIC - 1, MOST_DAMAGED = 2 };
    const struct rt_stored_file *file = rt_store_file(store, start);
    size_t size = RT_MIN(file->size, (uint64_t)HEAD_SIZE);
    uint8_t head[HEAD_SIZE] = { 0 };
    bool has_psb;

    if (!size)
        return rt_fail(error, RETREAD_ERR_FORMAT, "%s: it is empty; " GIVE_A_RECORDING, file->name);
    RT_TRY(rt_store_read(store, start, head, size, error));
    *kind = holds(head, 0, RT_BUNDLE_INDEX_NAME) ? RT_INPUT_BUNDLE : RT_INPUT_PERF;
    if (*kind == RT_INPUT_BUNDLE || holds(head, 0, RT_PERF_MAGIC))
        return RETREAD_OK;
    for (size_t i = 0; i < RT_COUNT(foreign); i++)
        if (holds(head, foreign[i].offset, foreign[i].magic))
            return rt_fail_at(error, RETREAD_ERR_FORMAT, 0, "%s: this is %s, which is not a PT recording; %s",
                              file->name, foreign[i].kind, foreign[i].remedy);
    if (matching_bytes(head, RT_PERF_MAGIC) >= MAGIC_SIZE - MOST_DAMAGED)
        return rt_fail_at(error, RETREAD_ERR_FORMAT, 0,
                          "%s: offset 0x0: it starts almost, but not quite, as a perf.data does: it is "
                          "damaged, or of a newer version; copy or record it again",
                          file->name);

    *kind = RT_INPUT_RAW;
    RT_TRY(find_psb(store, start, &has_psb, error));
    if (has_psb)
        return RETREAD_OK;
    if (is_text(head, size))
        return rt_fail_at(error, RETREAD_ERR_FORMAT, 0,
                          "%s: this is text, which is not a PT recording; " GIVE_A_RECORDING, file->name);
    return rt_fail_at(
        error, RETREAD_ERR_FORMAT, 0,
        "%s: it has no perf.data header, and no PSB packet to start decoding at%s; " GIVE_A_RECORDING,
        file->name, file->size >= RT_IDENTIFY_SIZE ? " in its first 64 MB" : "");
}
