/*
 * What gdb sends, for a fixed recording. If the input starts with "$", it is sent as it is. Otherwise each of
 * its lines becomes a packet with the right checksum.
 */
#include "views.h"

#include "fuzz.h"

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct retread_flow_options options = { sizeof options, .jobs = 1 };
    struct retread_recording *recording = fuzz_open(FUZZ_FIXTURES "/threads.data");
    struct retread_flow *flow;

    MUST(retread_flow_open(recording, &options, &flow, &error));
    REQUIRE(fuzz_replay(flow, bytes, size));
    retread_flow_close(flow);
    retread_recording_close(recording);
}
