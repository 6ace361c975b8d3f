/* The files that processes have mapped as code. */
#ifndef RT_RECORD_SOFTWARE_FILES_H
#define RT_RECORD_SOFTWARE_FILES_H

#include "record/maps.h"
#include "record/software/software.h"

typedef RT_ARRAY(struct rt_hook) rt_hook_list;

struct rt_mapped_file {
    struct rt_written_mapping name; /* its path and build id, as MMAP2 records give them */
    bool is_at_path;                /* the recorder finds it there, so a reader will */
    bool is_examined;               /* code has run from it, and the rest is filled in */
    bool has_code;                  /* it is an ELF file, which is at its path or stored in the recording */
    rt_hook_list hooks;             /* their addresses are offsets in the file */
    char path[];
};

/*
 * The file of one of a thread's mappings; NULL for anonymous memory, or when memory runs out. With
 * `will_run`, it is examined, and stored in the recording if a reader could not find it.
 */
const struct rt_mapped_file *rt_mapped_file_of(struct rt_software *software, int32_t tid,
                                               const struct rt_maps_entry *entry, bool will_run);
void rt_mapped_files_release(struct rt_software *software);

#endif
