/*
 * usage: bench_bitmap FOLDER [BYTES]
 * Fills a fuzzer's bitmap from the folder's trace.pt, with the code that its maps.txt names. With BYTES, each
 * run has only that much trace, from one PSB on. After one pass to warm the decoder, it prints the CPU
 * seconds of the fastest of three, the bytes and edges of a pass, and a hash of its bitmaps.
 */
#include <retread/bitmap.h>

#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BITMAP_SIZE = 1 << 16, PASSES = 3 };

static const char PSB[] = "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82";
static struct retread_error error;

struct pass {
    double seconds;
    uint64_t bytes, edges, hash;
};

static void check(enum retread_status status)
{
    if (status != RETREAD_OK)
        errx(1, "%s", error.message);
}

static struct retread_image *read_maps(void)
{
    FILE *maps = fopen("maps.txt", "re");
    struct retread_image *image;
    char line[PATH_MAX], path[PATH_MAX + sizeof "root"];

    if (!maps)
        err(1, "maps.txt");
    check(retread_image_create(NULL, &image, &error));
    for (char *rest; (rest = fgets(line, sizeof line, maps));) {
        struct retread_mapping mapping = { strtoull(rest, &rest, 16) };
        struct retread_section *section;
        mapping.end = mapping.start + strtoull(rest, &rest, 16);
        mapping.offset = strtoull(rest, &rest, 16);
        snprintf(path, sizeof path, "root%.*s", (int)strcspn(rest + 1, "\n"), rest + 1);
        check(retread_section_open(path, NULL, &section, &error));
        check(retread_image_add_binary(image, path, section, &mapping.binary, &error));
        retread_section_release(section);
        check(retread_image_map(image, RETREAD_ALL_PROCESSES, 0, &mapping, &error));
    }
    fclose(maps);
    return image;
}

static double cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct pass run_pass(struct retread_bitmap_decoder *decoder, uint64_t view, const uint8_t *trace,
                            const uint8_t *end, size_t run_size)
{
    static uint64_t bitmap[BITMAP_SIZE / sizeof(uint64_t)];
    struct pass pass = { 0 };

    while ((trace = memmem(trace, end - trace, PSB, strlen(PSB)))) {
        size_t size = run_size < (size_t)(end - trace) ? run_size : (size_t)(end - trace);
        struct retread_bitmap_run run = { sizeof run, trace, size, view, (uint8_t *)bitmap, sizeof bitmap };
        struct retread_bitmap_result result;
        memset(bitmap, 0, sizeof bitmap);
        pass.seconds -= cpu_seconds();
        check(retread_bitmap_add(decoder, &run, &result, &error));
        pass.seconds += cpu_seconds();
        pass.bytes += size;
        pass.edges += result.edges;
        for (size_t i = 0; i < sizeof bitmap / sizeof *bitmap; i++)
            pass.hash = (pass.hash << 1 | pass.hash >> 63) + bitmap[i];
        trace += size;
    }
    return pass;
}

int main(int argc, char **argv)
{
    struct retread_bitmap_decoder *decoder;
    struct retread_section *section;
    const uint8_t *trace;
    uint64_t size;

    if (argc < 2 || argc > 3 || chdir(argv[1]))
        errx(2, "usage: bench_bitmap FOLDER [BYTES]");
    struct retread_image *image = read_maps();
    uint64_t view = retread_image_view(image, RETREAD_ALL_PROCESSES, 0).id;
    check(retread_section_open("trace.pt", NULL, &section, &error));
    check(retread_section_map(section, &trace, &size, &error));
    check(retread_bitmap_decoder_create(image, NULL, &decoder, &error));

    size_t run_size = argc == 3 ? strtoull(argv[2], NULL, 0) : size;
    struct pass best = run_pass(decoder, view, trace, trace + size, run_size);
    for (int i = 0; i < PASSES; i++) {
        struct pass pass = run_pass(decoder, view, trace, trace + size, run_size);
        if (pass.edges != best.edges || pass.hash != best.hash)
            errx(1, "two passes gave different bitmaps");
        best = pass.seconds < best.seconds ? pass : best;
    }
    printf("%.6f %lu %lu %016lx\n", best.seconds, best.bytes, best.edges, best.hash);
    retread_bitmap_decoder_destroy(decoder);
    check(retread_section_unmap(section, &error));
    retread_section_release(section);
    retread_image_destroy(image);
    return 0;
}
