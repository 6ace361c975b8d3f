/* The program of a fixed recording: its segments, symbols, stubs, lines and exception tables. */
#include "views.h"

#include "fuzz.h"

void fuzz_one(const uint8_t *bytes, size_t size)
{
    fuzz_view_with_file(FUZZ_FIXTURES "/tiny.data", "/tiny", bytes, size);
}
