/* Binaries for code that no ELF file describes as it ran: the kernel's, and that of JIT compilers. */
#ifndef RT_IMAGE_DERIVED_H
#define RT_IMAGE_DERIVED_H

#include "image/binary.h"
#include "image/image.h"

/* Code at fixed addresses. Everything that it points to must last as long as the image. */
struct rt_code_area {
    const char *path;
    struct rt_build_id build_id;
    uint64_t start, end;

    struct retread_binary *holder; /* has its bytes, from `holder_offset` on; may be NULL */
    uint64_t holder_offset;
    struct retread_binary *module; /* or else a kernel module's file, whose text it is; may be NULL */
    const char *absence;           /* the cause of missing bytes, and the remedy */

    struct retread_binary *names; /* a list, as below; may be NULL */
    bool is_function;             /* all of it is one, named by `path` */
};

/* Makes a binary whose offsets count from the area's start, and gives the mapping of all of it. */
enum retread_status rt_image_add_area(struct retread_image *image, const struct rt_code_area *area,
                                      struct retread_mapping *mapping, struct retread_error *error);

/* The name of the function at an address. NULL if there is none, or the binary is NULL or no area. */
const char *rt_area_function(struct retread_binary *binary, uint64_t address);

/* A range of a binary, whose true bytes are in another. */
struct rt_patch {
    uint64_t offset, size;
    struct retread_binary *holder;
    uint64_t holder_offset;
};

/* These two give a copy with the original's names and lines, and bytes in that range. NULL without memory. */
struct retread_binary *rt_image_add_patch(struct retread_image *image, struct retread_binary *original,
                                          const struct rt_patch *patch);
struct retread_binary *rt_image_add_poke(struct retread_image *image, struct retread_binary *poked,
                                         uint64_t offset, const uint8_t *bytes, size_t size);

/* These two make a binary read its file as a list of symbols, whose offsets are then addresses. */
void rt_binary_read_as_perf_map(struct retread_binary *binary);

/* Where the recorded kernel had one of its symbols. It is 0 if that is not known. */
struct rt_kernel_anchor {
    const char *name;
    uint64_t address;
};

/* A list from another boot is moved to the anchor, which must outlive the image, and loses its modules. */
void rt_binary_read_as_kallsyms(struct retread_binary *binary, struct rt_kernel_anchor *anchor);

/* A vmlinux without symbols, as one unpacked from a vmlinuz is, takes those of such a list. */
void rt_binary_read_as_vmlinux(struct retread_binary *binary, struct retread_binary *kallsyms);

#endif
