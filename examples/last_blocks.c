/* Prints the last blocks that a recording ran, each with its function. */
#include <retread/flow.h>
#include <retread/output.h>

#include <inttypes.h>
#include <stdio.h>

enum { KEPT = 10 };

struct ran {
    const struct retread_block *block;
    uint64_t address;
};

static enum retread_status print_last_blocks(struct retread_flow *flow, struct retread_error *error)
{
    struct ran last[KEPT];
    const struct retread_record *record;
    size_t count, seen = 0;
    enum retread_status status;

    while ((status = retread_flow_next(flow, &record, &count, error)) == RETREAD_OK)
        for (; count--; record++)
            for (size_t i = 0; record->kind == RETREAD_RECORD_BLOCKS && i < record->count; i++)
                last[seen++ % KEPT] =
                    (struct ran){ record->blocks[i], record->bias + record->blocks[i]->offset };

    for (size_t i = seen < KEPT ? 0 : seen - KEPT; i < seen; i++) {
        struct retread_binary *binary = retread_block_binary(last[i % KEPT].block);
        const struct retread_symbol *symbol = retread_binary_symbol(binary, last[i % KEPT].block->offset);
        printf("%" PRIx64 " ", last[i % KEPT].address);
        retread_write_text(stdout, symbol ? retread_symbol_name(binary, symbol) : "?");
        putchar('\n');
    }
    return status == RETREAD_END ? RETREAD_OK : status;
}

int main(int argc, char **argv)
{
    struct retread_recording *recording = NULL;
    struct retread_flow *flow = NULL;
    struct retread_error error;

    bool failed = retread_recording_open(argc > 1 ? argv[1] : "perf.data", NULL, &recording, &error) ||
                  retread_flow_open(recording, NULL, &flow, &error) || print_last_blocks(flow, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    retread_flow_close(flow);
    retread_recording_close(recording);
    return failed;
}
