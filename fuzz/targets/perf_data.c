/* A perf.data file, whose code is among the fixtures. */
#include "fuzz.h"

#include "views.h"

void fuzz_one(const uint8_t *bytes, size_t size)
{
    fuzz_view_and_close(fuzz_open(fuzz_file("perf.data", bytes, size)), bytes, size);
}
