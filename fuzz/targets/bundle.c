/* A bundle. Its members' checksums are 0 when they are right: see confine.c. */
#include "fuzz.h"

#include "recording/bundle/tar.h"
#include "views.h"

/* Any checksum that starts with a zero is put right. */
static void mend_checksum(struct rt_tar_header *header)
{
    if (header->checksum[0] == '0')
        rt_tar_set_checksum(header);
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
