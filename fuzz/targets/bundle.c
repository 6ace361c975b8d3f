/* A bundle. Its members' checksums are 0 when they are right: see confine.c. */
#include "fuzz.h"

#include "recording/tar.h"
#include "views.h"

/* Any checksum that starts with a zero is put right. */
static void mend_checksum(struct rt_tar_header *header)
{
    unsigned sum = 0;

    if (header->checksum[0] != '0')
        return;
    memset(header->checksum, ' ', sizeof header->checksum);
    for (size_t i = 0; i < sizeof *header; i++)
        sum += ((const uint8_t *)header)[i];
    snprintf(header->checksum, sizeof header->checksum, "%07o", sum & 0777777);
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    RT_AUTO_FREE char *bundle = fuzz_text(bytes, size);
    struct retread_recording *recording;

    if (size >= sizeof(struct rt_tar_header))
        mend_checksum((struct rt_tar_header *)bundle);
    if (WORKS(retread_recording_open(fuzz_file("input.bundle", bundle, size), NULL, &recording, &error)))
        fuzz_view_and_close(recording, bytes, size);
}
