/* Where binaries and their debug files are looked for. */
#ifndef RT_IMAGE_FINDER_H
#define RT_IMAGE_FINDER_H

#include "image/elf.h"

#include <retread/image.h>

#include <stdatomic.h>
#include <time.h>

#define RT_KERNEL_PATH "[kernel.kallsyms]"

struct rt_finder {
    char *symfs, *build_id_cache; /* either may be NULL */
    bool use_debuginfod;
    bool is_sealed;    /* only `find` supplies files, as for a bundle */
    bool has_own_vdso; /* the recording was made under the running kernel, so its vdso needs no build id */
    struct timespec recorded_at; /* when the recording was last written to; zero if that is not known */
    retread_find_file *find;
    void *find_context;
    struct retread_section_cache *sections;
    atomic_bool lacked_memory; /* see retread_image_check() */
};

/* Remembers a lack of memory, for a lookup that cannot report it. Gives the status back. */
static inline enum retread_status rt_finder_note(const struct rt_finder *finder, enum retread_status status)
{
    if (status == RETREAD_ERR_MEMORY)
        ((struct rt_finder *)finder)->lacked_memory = true;
    return status;
}

/* Release the finder even after a failure. */
enum retread_status rt_finder_init(struct rt_finder *finder, const struct retread_image_options *options,
                                   struct retread_error *error);
void rt_finder_release(struct rt_finder *finder);

/* Whether a recorded path stands for memory that no file holds, where JIT code lives. */
bool rt_is_anonymous(const char *path);

/* Whether it is a kernel module's, compressed or not. */
bool rt_is_kernel_module(const char *path);
bool rt_is_vdso(const char *path);

/* The vdso of the kernel that is running. */
enum retread_status rt_open_own_vdso(struct retread_section **file);

/* The id may be empty. */
enum retread_status rt_find_code(const struct rt_finder *finder, const char *path,
                                 const struct rt_build_id *id, struct retread_section **file,
                                 struct retread_error *error);

/* `code` is the ELF file that was found for `path`. NULL if there is no debug file. */
struct retread_section *rt_find_debug_file(const struct rt_finder *finder, const char *path,
                                           const struct rt_elf *code);

struct rt_shared_debug_link {
    const char *path;
    struct rt_build_id id;
};

/* The file in which dwz put what several debug files share, or NULL. `found` becomes what `user` calls it. */
struct retread_section *rt_find_shared_debug_file(const struct rt_finder *finder, const struct rt_elf *user,
                                                  struct rt_shared_debug_link *found);

enum { RT_SPLIT_FILE_PLACES = 4 };

/*
 * What is at one of the places where a .dwo or .dwp file of `user` may be, or NULL. Only its contents can
 * tell whether it is the right file, so the caller tries each place in turn.
 */
struct retread_section *rt_find_split_file(const struct rt_finder *finder, const char *path,
                                           const struct rt_elf *user, unsigned place);

#endif
