#include "recording/bundle/privacy.h"

#include "base/error.h"
#include "base/proc_lines.h"
#include "base/text.h"
#include "base/util.h"
#include "image/binary.h"

#include <elf.h>
#include <limits.h>
#include <sys/stat.h>

/* The classes of users to whom the file gives no access that the recording's file withholds. */
static mode_t allowed_by(const struct rt_stored_file *recorded, const struct stat *bundle)
{
    struct stat file;

    if (recorded->memory || fstat(recorded->fd, &file))
        return S_IRWXU;
    bool group_reads = file.st_mode & S_IRGRP, all_read = group_reads && file.st_mode & S_IROTH;
    return all_read ? ACCESSPERMS : S_IRWXU | (group_reads && file.st_gid == bundle->st_gid ? S_IRWXG : 0);
}

enum retread_status rt_bundle_restrict_access(const struct retread_recording *recording, FILE *stream,
                                              struct retread_error *error)
{
    struct stat bundle;
    int fd = fileno(stream);

    if (fd < 0 || fstat(fd, &bundle) || !S_ISREG(bundle.st_mode))
        return RETREAD_OK;
    mode_t mode = bundle.st_mode & ACCESSPERMS;
    for (size_t part = 0; part <= recording->part_count; part++)
        mode &= allowed_by(rt_store_file(&recording->store, recording->start + rt_place(part, 0)), &bundle);
    /* A file system such as FAT has no permissions to set, and refuses even the file's owner. */
    if (mode != (bundle.st_mode & ACCESSPERMS) && fchmod(fd, mode) && bundle.st_uid != geteuid())
        return rt_fail_errno(error, "cannot make the bundle as private as %s; write it to a file of your own",
                             recording->name);
    return RETREAD_OK;
}

enum retread_status rt_bundle_check_included(const char *const *included, struct retread_error *error)
{
    for (; included && *included; included++)
        if (access(*included, F_OK))
            return rt_fail_errno(error, "cannot include %s", *included);
    return RETREAD_OK;
}

/* Links are resolved first, so that one in a named folder brings in nothing from outside it. */
static bool is_included(const char *path, const char *const *included)
{
    char file[PATH_MAX], named[PATH_MAX];

    if (!included || !*included || !realpath(path, file))
        return false;
    for (; *included; included++) {
        if (!realpath(*included, named) || !rt_starts_with(file, named))
            continue;
        char next = file[strlen(named)];
        if (!next || next == '/' || !strcmp(named, "/"))
            return true;
    }
    return false;
}

/* A core dump is an ELF file too, but it holds a program's data. perf's kcore has only the kernel's code. */
static bool is_elf_code(const struct retread_binary *binary, const char *start)
{
    if (memcmp(start, ELFMAG, SELFMAG) != 0)
        return false;
    return rt_load(start + offsetof(Elf64_Ehdr, e_type), sizeof(Elf64_Half)) != ET_CORE ||
           !strcmp(binary->path, "[kcore]");
}

/* Whether the first line is one of kallsyms, or "ADDRESS SIZE NAME" as in a perf map. */
static bool starts_symbol_list(const char *start)
{
    start += strspn(start, "\r\n");
    struct rt_slice line = rt_slice_trim((struct rt_slice){ start, start + strcspn(start, "\n") });
    struct rt_kallsyms_entry entry;
    uint64_t address, size;

    return rt_parse_kallsyms_line(line, &entry) ||
           (rt_take_hex(&line, &address) && rt_take_hex(&line, &size) && !rt_slice_is_empty(line));
}

enum retread_status rt_bundle_admit_file(const struct retread_binary *binary, struct retread_section *file,
                                         const char *const *included, struct retread_error *error)
{
    static const char jitdump_magic[] = "DTiJ";
    const char *name = retread_section_name(file);
    char start[256] = "";
    size_t count = 0;

    /* What comes out of a bundle is not a file of this machine. */
    if (binary->finder->is_sealed || is_included(name, included) || !retread_section_size(file))
        return RETREAD_OK;
    RT_TRY(retread_section_read(file, 0, start, RT_MIN(retread_section_size(file), sizeof start - 1), &count,
                                error));
    if (is_elf_code(binary, start) || rt_starts_with(start, jitdump_magic) ||
        (binary->kind.gather_symbols && starts_symbol_list(start + rt_byte_order_mark_size(start, count))))
        return RETREAD_OK;
    return rt_fail(error, RETREAD_ERR_FORMAT,
                   "%s is not a program, a library or a jitdump, and may be private; if it is code, name it "
                   "with --include",
                   name);
}
