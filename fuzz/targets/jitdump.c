/* The jitdump of one process of a fixed recording, and at once the perf map of another. */
#include "views.h"

#include "fuzz.h"

void fuzz_one(const uint8_t *bytes, size_t size)
{
    fuzz_view_with_file(FUZZ_FIXTURES "/jit.data", "*.@(dump|map)", bytes, size);
}
