#include "views.h"

#include "fuzz.h"

#include <retread/replay.h>

#include <sys/mman.h>

static uint8_t checksum_of(const uint8_t *bytes, const uint8_t *end)
{
    uint8_t sum = 0;

    while (bytes < end)
        sum += *bytes++;
    return sum;
}

static void write_packets(int fd, const uint8_t *bytes, size_t size)
{
    if (size && *bytes == '$') {
        REQUIRE(write(fd, bytes, size) == (ssize_t)size);
        return;
    }
    for (size_t at = 0; at < size;) {
        const uint8_t *line = bytes + at,
                      *end = (const uint8_t *)memchr(line, '\n', size - at) ?: bytes + size;
        REQUIRE(write(fd, "$", 1) == 1 && write(fd, line, end - line) == end - line);
        dprintf(fd, "#%02x", checksum_of(line, end));
        at += end - line + 1;
    }
}

/* There must be nothing but acknowledgements and sound packets. */
static void check_replies(int fd)
{
    size_t size = lseek(fd, 0, SEEK_END);
    RT_AUTO_FREE uint8_t *bytes = calloc(size + 3, 1);

    REQUIRE(pread(fd, bytes, size, 0) == (ssize_t)size);
    for (const uint8_t *at = bytes; at < bytes + size; at++) {
        if (*at == '+' || *at == '-')
            continue;
        const uint8_t *end = memchr(at, '#', bytes + size - at);
        char checksum[3];
        REQUIRE(*at == '$' && end && !memchr(at + 1, '$', end - at));
        snprintf(checksum, sizeof checksum, "%02x", checksum_of(at + 1, end));
        REQUIRE(!memcmp(end + 1, checksum, 2));
        at = end + 2;
    }
}

bool fuzz_replay(struct retread_flow *flow, const void *packets, size_t size)
{
    RT_AUTO_CLOSE int input = memfd_create("packets", 0);
    RT_AUTO_CLOSE int output = memfd_create("replies", 0);
    struct retread_replay *replay;

    if (!WORKS(retread_replay_open(flow, NULL, &replay, &error)))
        return false;
    write_packets(input, packets, size);
    lseek(input, 0, SEEK_SET);
    MUST(retread_replay_serve(replay, input, output, &error));
    check_replies(output);
    retread_replay_close(replay);
    return true;
}
