#include "recording/bundle/tar.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static unsigned checksum_of(struct rt_tar_header header)
{
    unsigned sum = 0;
    memset(header.checksum, ' ', sizeof header.checksum);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    return sum;
}

void rt_tar_set_checksum(struct rt_tar_header *header)
{
    snprintf(header->checksum, sizeof header->checksum, "%07o", checksum_of(*header) & 0777777);
}

struct rt_tar_header rt_tar_header_of(const char *name, uint64_t size)
{
    struct rt_tar_header header = {
        .mode = "0000644",
        .uid = "0000000",
        .gid = "0000000",
        .time = "00000000000",
        .type = '0',
        .magic = "ustar",
        .version = { '0', '0' },
    };

    snprintf(header.name, sizeof header.name, "%s", name);
    if (size < 1ULL << 33) {
        snprintf(header.size, sizeof header.size, "%011" PRIo64, size);
    } else {
        /* Too large for the octal digits: the top bit marks a big-endian number. */
        uint64_t big_endian = __builtin_bswap64(size);
        header.size[0] = (char)0x80;
        memcpy(header.size + sizeof header.size - sizeof size, &big_endian, sizeof size);
    }
    rt_tar_set_checksum(&header);
    return header;
}

static uint64_t read_octal(const char *digits, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size && digits[i] >= '0' && digits[i] <= '7'; i++)
        value = value * 8 + (digits[i] - '0');
    return value;
}

bool rt_tar_size(const struct rt_tar_header *header, uint64_t *size)
{
    *size = read_octal(header->size, sizeof header->size);
    return header->size[0] >= '0' &&
           read_octal(header->checksum, sizeof header->checksum) == checksum_of(*header);
}
