/*
 * What a binary's exception tables say about its functions: their bounds, which survive stripping, and their
 * landing pads. Addresses are the ELF file's own. Damaged tables say nothing.
 */
#ifndef RT_SYMBOLIZE_UNWIND_INFO_H
#define RT_SYMBOLIZE_UNWIND_INFO_H

#include "image/elf.h"
#include "unwind/cfi.h"

struct rt_unwind_info {
    const struct rt_elf *elf;
    struct rt_cfi cfi;
};

struct rt_unwind_range {
    uint64_t start, end;
    uint64_t call_sites; /* the address of its language-specific data, or 0 */
    bool continues;      /* it starts with a frame already built, so it is a part of another function */
};

/* `info` starts zeroed. False when memory runs out. */
bool rt_unwind_info_open(struct rt_unwind_info *info, const struct rt_elf *elf);
void rt_unwind_info_release(struct rt_unwind_info *info);

/* If no range holds the address, gives false and sets only `end`: where the next one starts. */
bool rt_unwind_info_range(const struct rt_unwind_info *info, uint64_t address, struct rt_unwind_range *range);

#define RT_ANY_CALL UINT64_MAX

/* Whether an exception that passes through the instruction at `call` lands at `pad`, within this range. */
bool rt_unwind_info_lands(const struct rt_unwind_info *info, const struct rt_unwind_range *range,
                          uint64_t call, uint64_t pad);

#endif
