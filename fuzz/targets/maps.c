/* A list in the form of /proc/PID/maps, for a fixed raw trace. */
#include "views.h"

#include "fuzz.h"

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct retread_recording *recording = fuzz_open(FUZZ_FIXTURES "/tiny.pt");

    REQUIRE(recording);
    if (WORKS(retread_recording_add_maps(recording, fuzz_file("maps", bytes, size), &error)))
        fuzz_view_and_close(recording, bytes, size);
    else
        retread_recording_close(recording);
}
