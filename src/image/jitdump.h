/* The jitdump files in which JIT compilers log their code. As a binary, a dump has a symbol for each load. */
#ifndef RT_IMAGE_JITDUMP_H
#define RT_IMAGE_JITDUMP_H

#include "base/reader.h"
#include "image/binary.h"

struct rt_jitdump {
    int32_t pid;
    uint64_t created;
    bool counts_tsc; /* its times are TSC values */

    uint64_t line_bias;           /* by which the addresses of its lines are too high */
    struct retread_section *file; /* mapped while this is open */
    struct rt_reader records;
};

enum rt_jit_record_kind { RT_JIT_LOAD, RT_JIT_MOVE, RT_JIT_LINES };

struct rt_jit_record {
    enum rt_jit_record_kind kind;
    uint64_t time, address;
    uint64_t size, index; /* of a load or a move */
    uint64_t offset;      /* of a load's code, in the file */
    const char *name;     /* of a load */
    uint64_t line_count;
    struct rt_reader lines;
};

/* A failed one is safe to close. */
enum retread_status rt_jitdump_open(struct rt_jitdump *dump, struct retread_binary *binary,
                                    struct retread_error *error);
void rt_jitdump_close(struct rt_jitdump *dump);

#define RT_AUTO_JITDUMP __attribute__((cleanup(rt_jitdump_close)))

/* Skips records of other kinds. RETREAD_END after the last. */
enum retread_status rt_jitdump_next(struct rt_jitdump *dump, struct rt_jit_record *record,
                                    struct retread_error *error);

void rt_binary_read_as_jitdump(struct retread_binary *binary);

#endif
