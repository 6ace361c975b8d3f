/* A fuzzer's feedback: says of each recording in turn how many edges it took that no earlier one did. */
#include <retread/bitmap.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BITMAP_SIZE = 1 << 20 };

static uint8_t bitmap[BITMAP_SIZE], seen[BITMAP_SIZE];

/* A fuzzer on PT hardware would pass the processor's buffer, and keep one decoder for all of its runs. */
static enum retread_status add_stretch(struct retread_bitmap_decoder *decoder,
                                       const struct retread_recording *recording, size_t stretch,
                                       struct retread_error *error)
{
    size_t size = retread_recording_stretch(recording, stretch)->size;
    uint64_t time = retread_recording_untimed(recording, stretch);
    int32_t pid = retread_recording_turn(recording, stretch, time).pid;
    void *trace = malloc(size);
    struct retread_bitmap_run run = {
        .size = sizeof run,
        .trace = trace,
        .trace_size = size,
        .view = retread_image_view(retread_recording_image(recording), pid, time).id,
        .bitmap = bitmap,
        .bitmap_size = sizeof bitmap,
    };

    enum retread_status status = retread_recording_read(recording, stretch, 0, trace, size, error);
    if (status == RETREAD_OK)
        status = retread_bitmap_add(decoder, &run, NULL, error);
    free(trace);
    return status;
}

static bool fill_bitmap(const char *path, struct retread_error *error)
{
    struct retread_recording *recording = NULL;
    struct retread_bitmap_decoder *decoder = NULL;

    memset(bitmap, 0, sizeof bitmap);
    bool failed = retread_recording_open(path, NULL, &recording, error) ||
                  retread_bitmap_decoder_create(retread_recording_image(recording),
                                                retread_recording_processor(recording), &decoder, error);
    for (size_t i = 0; !failed && retread_recording_stretch(recording, i); i++)
        failed = add_stretch(decoder, recording, i, error);
    retread_bitmap_decoder_destroy(decoder);
    retread_recording_close(recording);
    return !failed;
}

int main(int argc, char **argv)
{
    struct retread_error error;

    for (int i = 1; i < argc; i++) {
        size_t new_edges = 0;

        if (!fill_bitmap(argv[i], &error)) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
        for (size_t at = 0; at < BITMAP_SIZE; at++) {
            new_edges += bitmap[at] && !seen[at];
            seen[at] |= bitmap[at];
        }
        printf("%s: %s, %zu new edges\n", argv[i], new_edges ? "keep" : "drop", new_edges);
    }
    return 0;
}
