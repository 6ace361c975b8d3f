/* The files that describe the recorded kernel. This machine's own /proc is never one of them. */
#ifndef RT_RECORDING_CODE_KERNEL_FILES_H
#define RT_RECORDING_CODE_KERNEL_FILES_H

#include "image/derived.h"
#include "recording/scan.h"

struct rt_kernel {
    uint64_t start, end; /* of its own text; 0 if the recording does not say */
    struct rt_kernel_anchor anchor;
    struct rt_build_id build_id;

    struct retread_binary *kallsyms;        /* its file may be missing */
    struct retread_binary *kcore, *vmlinux; /* either may be NULL */
    uint64_t slide;                         /* how far KASLR moved it from vmlinux's addresses */
    const char *absence;                    /* why there is no vmlinux */
};

/* Sets scan->kernel, unless the recording needs no kernel code. */
enum retread_status rt_scan_find_kernel(struct rt_scan *scan);

#endif
