#include "base/error.h"
#include "probe/kallsyms.h"
#include "probe/suggest.h"
#include "probe/user.h"

#include <retread/image.h>
#include <retread/place.h>

#include <inttypes.h>
#include <signal.h>

static enum retread_status resolve_kernel(const struct retread_probe *probe, const char *kallsyms,
                                          uint64_t *address, struct retread_error *error)
{
    struct rt_kernel_symbol symbol;
    RT_TRY(rt_kallsyms_find(kallsyms, probe->symbol, &symbol, error));
    if (!symbol.address)
        return rt_fail(error, RETREAD_ERR_PERMISSION,
                       "the kernel has '%s', but hides its address: run as root, with the sysctl "
                       "kernel.kptr_restrict at 0 or 1",
                       probe->symbol);
    if (__builtin_add_overflow(symbol.address, probe->number, address))
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "'%s' is past the last address: give a smaller offset",
                       probe->text);
    return RETREAD_OK;
}

static enum retread_status resolve_in(const struct retread_probe *probe, struct retread_image *image,
                                      const char *path, uint64_t *address, struct retread_error *error)
{
    struct retread_binary *binary;
    struct rt_probe_sites sites;
    struct rt_name_list places = { 0 };

    RT_TRY(retread_image_binary(image, path, NULL, 0, &binary, error));
    RT_TRY(rt_probe_sites(probe, binary, &sites, error));
    sites.count = sites.exact_count ?: sites.count;
    for (size_t i = 0; i < sites.count; i++) {
        if (!retread_binary_link_address(binary, sites.offsets[i], address))
            return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                           "%s is not linked, so its code has no address: name a program or a library", path);
        struct retread_place place;
        retread_place_at(binary, sites.offsets[i], 0, &place);
        rt_name_list_add(&places, "0x%" PRIx64 " %s", *address, place.symbol ?: "");
    }
    if (sites.count > 1)
        return rt_fail(error, RETREAD_ERR_MISMATCH, "'%.200s' is ambiguous: %zu functions have that name: %s",
                       probe->text, sites.count, places.text);
    return RETREAD_OK;
}

static enum retread_status resolve_user(const struct retread_probe *probe, const char *program,
                                        uint64_t *address, struct retread_error *error)
{
    struct retread_image *image;
    char path[PATH_MAX];

    if (!probe->file && !program)
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "'%s' is in a program, but none is named: write FILE%s",
                       probe->text, probe->text);
    RT_TRY(rt_probe_find_file(probe->file ?: program, path, error));
    RT_TRY(retread_image_create(NULL, &image, error));
    enum retread_status status = resolve_in(probe, image, path, address, error);
    retread_image_destroy(image);
    return status;
}

static enum retread_status check_name(const struct retread_probe *probe, const char *kallsyms,
                                      const char *program, struct retread_error *error)
{
    struct retread_probe in_program = *probe;
    struct rt_kernel_symbol symbol = { 0 };
    uint64_t address;

    enum retread_status status = rt_kallsyms_find(kallsyms, probe->symbol, &symbol, NULL);
    if (status == RETREAD_ERR_MEMORY)
        return rt_fail_memory(error);
    if (status == RETREAD_OK || symbol.is_code)
        return RETREAD_OK;

    in_program.kind = RETREAD_PROBE_USER_SYMBOL;
    in_program.number = 0;
    status = resolve_user(&in_program, program, &address, NULL);
    if (status == RETREAD_ERR_MEMORY)
        return rt_fail_memory(error);
    if (status != RETREAD_OK && status != RETREAD_ERR_MISMATCH)
        return RETREAD_OK;
    return rt_fail(
        error, RETREAD_ERR_NOT_FOUND,
        "the kernel has no symbol '%s', and a name without a colon is the kernel's. For the function of "
        "%s, write :%s",
        probe->symbol, program, probe->number ? probe->text : probe->symbol);
}

enum retread_status rt_probe_check_kernel_place(const struct retread_probe *probe, const char *program,
                                                struct retread_error *error)
{
    if (probe->kind == RETREAD_PROBE_KERNEL_ADDRESS && probe->number && probe->number < NSIG)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "a number alone is an address in the kernel. For the signal, write signal:%" PRIu64,
                       probe->number);
    if (probe->kind == RETREAD_PROBE_KERNEL_ADDRESS && (int64_t)probe->number > 0)
        return rt_fail(
            error, RETREAD_ERR_NOT_FOUND,
            "a number alone is an address in the kernel, and %s is none. For one in the program, write a "
            "colon before it",
            probe->text);
    return probe->kind == RETREAD_PROBE_KERNEL_SYMBOL && program ? check_name(probe, NULL, program, error)
                                                                 : RETREAD_OK;
}

enum retread_status retread_probe_resolve(const struct retread_probe *probe,
                                          const struct retread_resolve_options *options, uint64_t *address,
                                          struct retread_error *error)
{
    struct retread_resolve_options chosen;
    RT_REQUIRE(probe && address, error);
    RT_TRY(rt_copy_options(&chosen, sizeof chosen, options, error));

    switch (probe->kind) {
    case RETREAD_PROBE_KERNEL_SYMBOL:
        if (chosen.program)
            RT_TRY(check_name(probe, chosen.kallsyms, chosen.program, error));
        return resolve_kernel(probe, chosen.kallsyms, address, error);
    case RETREAD_PROBE_KERNEL_ADDRESS: *address = probe->number; return RETREAD_OK;
    case RETREAD_PROBE_SIGNAL:
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED, "'%s' is a signal, which has no address", probe->text);
    default: return resolve_user(probe, chosen.program, address, error);
    }
}
