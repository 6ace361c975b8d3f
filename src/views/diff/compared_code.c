#include "views/diff/compared_code.h"

#include "image/binary.h"
#include "views/modules/modules.h"

#include <fnmatch.h>

static const char *name_of(const struct retread_binary *binary)
{
    return rt_module_name(retread_binary_path(binary));
}

static bool is_system_code(struct retread_binary *binary)
{
    static const char libraries[] =
        "@(ld-*|lib@(c|m|mvec|dl|rt|pthread|gcc_s|stdc++|c++|c++abi|unwind|?san|?*malloc*)?([-.][0-9s]*))";

    return rt_binary_is_derived(binary) || *retread_binary_path(binary) == '[' ||
           (rt_module_is_library(name_of(binary)) && !fnmatch(libraries, name_of(binary), FNM_EXTMATCH));
}

static bool is_wanted(const struct retread_divergence_options *options, struct retread_binary *binary)
{
    for (size_t i = 0; i < options->module_count; i++)
        if (rt_module_is_called(retread_binary_path(binary), options->modules[i]))
            return true;
    return !options->module_count && !is_system_code(binary);
}

static bool is_static_with_lines(struct retread_binary *binary)
{
    const struct retread_symbol *main = retread_binary_find_symbol(binary, "main", NULL);
    const struct retread_symbol *start = retread_binary_find_symbol(binary, "__libc_start_main", NULL);
    struct retread_line line;

    return main && start && !(start->flags & RETREAD_SYMBOL_PLT) &&
           retread_binary_line(binary, main->offset, &line);
}

static bool add_binary(struct rt_compared_code *code, int side, struct retread_binary *binary)
{
    struct rt_build_id_text build_id = rt_binary_build_id_text(binary);
    const char *identity = *build_id.hex ? build_id.hex : name_of(binary);
    uint64_t *known = rt_map_insert(&code->by_binary, (uintptr_t)binary);
    uint32_t id;

    if (!known || !rt_intern(&code->identities, identity, strlen(identity), &id) ||
        !RT_EXTEND(&code->modules, (size_t)id + 1))
        return false;
    *known = id + 1;

    struct rt_compared_module *module = &code->modules.items[id];
    if (!module->binary)
        *module = (struct rt_compared_module){ binary, .needs_lines = !code->options->module_count &&
                                                                      is_static_with_lines(binary) };
    module->ran[side] = true;
    return true;
}

static const struct rt_compared_module *only_in(const struct rt_compared_code *code, int side,
                                                const char *name)
{
    RT_EACH (module, &code->modules)
        if (module->ran[side] && !module->ran[!side] && (!name || !strcmp(name_of(module->binary), name)))
            return module;
    return NULL;
}

static enum retread_status check_names(const struct rt_compared_code *code, struct retread_error *error)
{
    for (size_t i = 0; i < code->options->module_count; i++) {
        bool ran = false;
        RT_EACH (module, &code->modules)
            ran |= rt_module_is_called(retread_binary_path(module->binary), code->options->modules[i]);
        if (!ran)
            return rt_fail_no_module(error, code->options->modules[i]);
    }
    return RETREAD_OK;
}

static enum retread_status check_builds(const struct rt_compared_code *code, struct retread_error *error)
{
    const struct rt_compared_module *before = only_in(code, RETREAD_BEFORE, NULL);
    const struct rt_compared_module *after = only_in(code, RETREAD_AFTER, NULL);
    bool shares_any = false, shares_program = false;

    RT_EACH (module, &code->modules) {
        bool is_shared = module->ran[RETREAD_BEFORE] && module->ran[RETREAD_AFTER];
        shares_any |= is_shared;
        shares_program |= is_shared && rt_module_is_program(name_of(module->binary));
        if (!is_shared && module->ran[RETREAD_BEFORE] &&
            only_in(code, RETREAD_AFTER, name_of(module->binary)))
            return rt_fail(
                error, RETREAD_ERR_MISMATCH,
                "the recordings are of different builds of '%s', and only runs of one build can be "
                "compared instruction by instruction; leave out --first to compare their functions",
                name_of(module->binary));
    }
    if (before && after && !shares_program && (!shares_any || rt_module_is_program(name_of(before->binary))))
        return rt_fail(
            error, RETREAD_ERR_MISMATCH,
            "the recordings are unrelated, or of different builds: one ran '%s' and the other '%s'. "
            "--first needs two runs of one build",
            name_of(before->binary), name_of(after->binary));
    if (!shares_any)
        return rt_fail(
            error, RETREAD_ERR_MISMATCH,
            "no code of a program or its own libraries ran in both recordings; name the modules to "
            "compare with --module");
    return RETREAD_OK;
}

enum retread_status rt_compared_code_choose(struct rt_compared_code *code,
                                            const struct retread_counts *const counts[RETREAD_SIDES],
                                            struct retread_error *error)
{
    for (int side = 0; side < RETREAD_SIDES; side++) {
        struct retread_binary *last = NULL;
        for (size_t i = 0; i < counts[side]->block_count; i++) {
            struct retread_binary *binary =
                rt_binary_original(retread_block_binary(counts[side]->blocks[i].block));
            if (binary != last && is_wanted(code->options, binary) && !add_binary(code, side, binary))
                return rt_fail_memory(error);
            last = binary;
        }
    }
    return check_names(code, error) ?: check_builds(code, error);
}

uint32_t rt_compared_module_of(const struct rt_compared_code *code, const struct retread_block *block)
{
    struct retread_binary *binary = rt_binary_original(retread_block_binary(block));
    const uint64_t *known = rt_map_find(&code->by_binary, (uintptr_t)binary);
    const struct retread_symbol *symbol = known ? retread_binary_symbol(binary, block->offset) : NULL;
    struct retread_line line;

    /* Which thread binds a symbol, and so runs the rest of its stub, is a matter of chance. */
    if (!known || (symbol && symbol->flags & RETREAD_SYMBOL_PLT))
        return 0;
    if (code->modules.items[*known - 1].needs_lines && !retread_binary_line(binary, block->offset, &line))
        return 0;
    return *known;
}

void rt_compared_code_release(struct rt_compared_code *code)
{
    rt_interner_release(&code->identities);
    RT_RELEASE(&code->modules);
    rt_map_release(&code->by_binary);
}
