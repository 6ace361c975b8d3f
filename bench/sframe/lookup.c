/* usage: bench_sframe_lookup TABLE. Prints the nanoseconds of one lookup: ours, then libsframe's. */
#include "stopwatch.h"

#include <retread/section.h>
#include <retread/sframe.h>

#include <err.h>
#include <sframe-api.h>
#include <stdio.h>

enum { LOOKUPS = 1 << 20, ROUNDS = 5 };

static int32_t addresses[LOOKUPS];

static uint64_t random_below(uint64_t *state, uint64_t bound)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (*state >> 33) % bound;
}

/*
 * Each function is as likely as any other. Spreading them over the bytes would favour the largest functions,
 * which the peer searches row by row. The PLT is left out, because the peer finds few rows in it.
 */
static void choose_addresses(const struct retread_sframe *table)
{
    uint64_t count = 0, state = 1;

    while (retread_sframe_function(table, count))
        count++;
    if (count < 1000)
        errx(1, "the table is too small");
    for (size_t i = 0; i < LOOKUPS;) {
        const struct retread_sframe_function *function =
            retread_sframe_function(table, random_below(&state, count));
        if (function->size && !function->repeat)
            addresses[i++] = function->address + random_below(&state, function->size);
    }
}

static int64_t sum_ours(const struct retread_sframe *table)
{
    int64_t sum = 0;
    for (size_t i = 0; i < LOOKUPS; i++)
        sum += retread_sframe_lookup(table, addresses[i])->cfa.offset;
    return sum;
}

/* Only the check decodes the offset, so that the peer is timed for nothing but its lookup. */
static int64_t sum_theirs(sframe_decoder_ctx *decoder, bool decodes)
{
    sframe_frame_row_entry row;
    int64_t sum = 0;

    for (size_t i = 0; i < LOOKUPS; i++)
        if (!sframe_find_fre(decoder, addresses[i], &row) && decodes)
            sum += sframe_fre_get_cfa_offset(decoder, &row, NULL);
    return sum;
}

int main(int argc, char **argv)
{
    struct retread_error error = { .message = "give a table of version 1" };
    struct retread_section *file;
    struct retread_sframe *table;
    const uint8_t *bytes;
    uint64_t size;
    double ours = INFINITY, theirs = INFINITY;

    if (argc != 2 || retread_section_open(argv[1], NULL, &file, &error) ||
        retread_section_map(file, &bytes, &size, &error) ||
        retread_sframe_open(argv[1], NULL, &table, &error))
        errx(1, "%s", error.message);
    sframe_decoder_ctx *decoder = sframe_decode((const char *)bytes, size, NULL);
    choose_addresses(table);
    if (!decoder || sum_ours(table) != sum_theirs(decoder, true))
        errx(1, "the two libraries disagree");
    for (int round = 0; round < ROUNDS; round++) {
        double start = cpu_nanoseconds();
        sum_ours(table);
        keep_best(&ours, start, LOOKUPS);
        start = cpu_nanoseconds();
        sum_theirs(decoder, false);
        keep_best(&theirs, start, LOOKUPS);
    }
    printf("%f %f\n", ours, theirs);
    return 0;
}
