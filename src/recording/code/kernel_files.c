#include "recording/code/kernel_files.h"

#include "base/text.h"

#include <limits.h>
#include <stdio.h>

/* perf appends the name of a symbol to the kernel's path, and gives its address as the offset. */
static void read_kernel_mapping(const struct rt_scan *scan, struct rt_kernel *kernel,
                                struct rt_scanned_mapping mapping)
{
    const char *symbol = mapping.path + strlen(RT_KERNEL_PATH);
    kernel->start = mapping.range.start;
    kernel->end = mapping.range.end;
    kernel->anchor =
        (struct rt_kernel_anchor){ *symbol ? symbol : "_text", mapping.range.offset ?: kernel->start };

    mapping.path = RT_KERNEL_PATH;
    const struct rt_build_id *id = rt_scan_build_id_of(scan, &mapping);
    /* If perf had a vmlinux, it lists the id under that path. */
    RT_EACH (listed, &scan->build_ids)
        if (!id->size && strstr(listed->path, "vmlinux"))
            id = &listed->id;
    kernel->build_id = *id;
}

/* A file of `perf record --kcore`, or what a bundle has under that name. */
static enum retread_status find_copy(struct rt_scan *scan, const char *name, const char *file_name,
                                     struct retread_binary **binary)
{
    char path[PATH_MAX];
    struct retread_error problem;

    snprintf(path, sizeof path, "%s/kcore_dir/%s", scan->recording->name, file_name);
    RT_TRY(retread_image_binary(scan->recording->image, name, NULL, 0, binary, scan->error));
    enum retread_status status = rt_binary_set_path(*binary, path, &problem);
    if (status == RETREAD_OK || status == RETREAD_ERR_NOT_FOUND)
        return RETREAD_OK;
    return rt_recording_keep_warning(scan->recording, &problem, scan->error);
}

static enum retread_status find_kallsyms(struct rt_scan *scan, struct rt_kernel *kernel)
{
    const char *cache = scan->recording->image->finder.build_id_cache;
    struct rt_build_id_text id = rt_build_id_text(&kernel->build_id);
    struct retread_section *file;
    char path[PATH_MAX];

    RT_TRY(find_copy(scan, "[kallsyms]", "kallsyms", &kernel->kallsyms));
    if (scan->recording->kallsyms)
        RT_TRY(rt_binary_set_path(kernel->kallsyms, scan->recording->kallsyms, scan->error));
    if (retread_binary_section(kernel->kallsyms, &file, NULL) && cache && kernel->build_id.size) {
        snprintf(path, sizeof path, "%s/.build-id/%.2s/%s/kallsyms", cache, id.hex, id.hex + 2);
        rt_binary_set_path(kernel->kallsyms, path, NULL);
    }
    rt_binary_read_as_kallsyms(kernel->kallsyms, &kernel->anchor);

    const struct retread_symbol *symbols;
    size_t count;
    if (scan->recording->kallsyms) {
        RT_TRY(retread_binary_symbols(kernel->kallsyms, &symbols, &count, scan->error));
        if (!count)
            return rt_fail(scan->error, RETREAD_ERR_FORMAT,
                           "%s lists no function with an address: copy /proc/kallsyms as root",
                           scan->recording->kallsyms);
    }
    return RETREAD_OK;
}

static enum retread_status find_kcore(struct rt_scan *scan, struct rt_kernel *kernel)
{
    struct retread_error problem;
    const struct rt_elf *elf;

    RT_TRY(find_copy(scan, "[kcore]", "kcore", &kernel->kcore));
    enum retread_status status = rt_binary_elf(kernel->kcore, &elf, &problem);
    if (status != RETREAD_OK)
        kernel->kcore = NULL;
    if (status == RETREAD_OK || status == RETREAD_ERR_NOT_FOUND)
        return RETREAD_OK;
    return rt_recording_keep_warning(scan->recording, &problem, scan->error);
}

static enum retread_status check_vmlinux(struct retread_binary *vmlinux, const struct rt_kernel *kernel,
                                         uint64_t *linked, struct retread_error *error)
{
    const struct rt_elf *elf;
    RT_TRY(rt_binary_elf(vmlinux, &elf, error));
    const char *name = retread_section_name(elf->file);
    struct rt_build_id_text actual = rt_build_id_text(&elf->build_id),
                            wanted = rt_build_id_text(&kernel->build_id);
    if (kernel->build_id.size && !rt_build_id_matches(&kernel->build_id, &elf->build_id))
        return rt_fail(error, RETREAD_ERR_MISMATCH,
                       "%s has build id %s, but the recording needs %s: give the vmlinux of the kernel that "
                       "was recorded",
                       name, elf->build_id.size ? actual.hex : "none", wanted.hex);

    const struct rt_segment *text = NULL;
    RT_EACH (segment, &elf->segments)
        if (!text && segment->executable && segment->size)
            text = segment;
    if (!text)
        return rt_fail(error, RETREAD_ERR_FORMAT, "%s holds no code: give the kernel's whole vmlinux", name);
    /* Without symbols, the anchor can only be the start of the text, as it nearly always is. */
    const struct retread_symbol *anchor = retread_binary_find_symbol(vmlinux, kernel->anchor.name, NULL);
    if (!anchor || !retread_binary_link_address(vmlinux, anchor->offset, linked))
        *linked = text->address;
    return RETREAD_OK;
}

static enum retread_status warn_of_rewriting(struct rt_scan *scan, const struct rt_kernel *kernel)
{
    const struct rt_elf *elf = &kernel->vmlinux->elf;
    struct retread_error warning;

    if (kernel->kcore || !(scan->recording->flags & RETREAD_RECORDING_KERNEL) ||
        !rt_elf_section(elf, ".altinstructions"))
        return RETREAD_OK;
    rt_describe(&warning, RETREAD_ERR_MISMATCH, RETREAD_NO_POSITION,
                "%s is not quite the code that ran, because the kernel rewrites itself when it boots: for "
                "exact results, record with `perf record --kcore`",
                retread_section_name(elf->file));
    return rt_recording_keep_warning(scan->recording, &warning, scan->error);
}

static enum retread_status find_vmlinux(struct rt_scan *scan, struct rt_kernel *kernel)
{
    struct retread_recording *recording = scan->recording;
    struct retread_binary *vmlinux;
    struct retread_error problem;
    uint64_t linked = 0;

    RT_TRY(retread_image_binary(recording->image, RT_KERNEL_PATH, kernel->build_id.bytes,
                                kernel->build_id.size, &vmlinux, scan->error));
    vmlinux->is_optional = kernel->kcore;
    rt_binary_read_as_vmlinux(vmlinux, kernel->kallsyms);
    if (recording->vmlinux)
        RT_TRY(rt_binary_set_path(vmlinux, recording->vmlinux, scan->error));
    enum retread_status status = check_vmlinux(vmlinux, kernel, &linked, &problem);
    if (status == RETREAD_OK) {
        kernel->vmlinux = vmlinux;
        kernel->slide = kernel->anchor.address ? kernel->anchor.address - linked : 0;
        return warn_of_rewriting(scan, kernel);
    }
    if (recording->vmlinux || status == RETREAD_ERR_MEMORY)
        return rt_fail(scan->error, status, "%s", problem.message);
    kernel->absence = rt_arena_text(&recording->arena, problem.message, strlen(problem.message));
    return rt_scan_check(scan, kernel->absence);
}

static bool sees_kernel(const struct retread_recording *recording)
{
    RT_EACH (attr, &recording->attrs.list)
        if (!attr->exclude_kernel)
            return true;
    return recording->vmlinux || recording->kallsyms;
}

enum retread_status rt_scan_find_kernel(struct rt_scan *scan)
{
    struct rt_kernel *kernel = rt_arena_alloc(&scan->recording->arena, sizeof *kernel);
    RT_TRY(rt_scan_check(scan, kernel));
    RT_TRY(find_kcore(scan, kernel));
    if (!kernel->kcore && !sees_kernel(scan->recording))
        return RETREAD_OK;

    scan->kernel = kernel;
    RT_EACH (change, &scan->changes)
        if (change->kind == RT_CHANGE_KERNEL && rt_starts_with(change->mapping->path, RT_KERNEL_PATH))
            read_kernel_mapping(scan, kernel, *change->mapping);
    RT_TRY(find_kallsyms(scan, kernel));
    return find_vmlinux(scan, kernel);
}
