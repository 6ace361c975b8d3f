/* Which modules and functions of two profiles are the same, though they were built or named differently. */
#include "views/diff/diff.h"

#include "base/util.h"
#include "views/modules/modules.h"

#include <fnmatch.h>

/* A file, as one side knows it. */
struct module {
    const char *name, *build_id;
    struct module *counterpart;
    size_t own_functions; /* those with a name that not every program has */
    size_t shared;        /* of those, with its counterpart */
    bool has_main, is_program;
};

struct matcher {
    struct retread_diff *diff;
    struct rt_diff_side *sides;
    RT_ARRAY(struct module *) modules[RETREAD_SIDES];
    RT_ARRAY(struct module *) module_of[RETREAD_SIDES]; /* by item */
    struct rt_map by_path[RETREAD_SIDES];
    struct rt_interner functions[RETREAD_SIDES]; /* of struct named_function */
};

struct named_function {
    struct module *module;
    const char *name;
};

static const char *keep(struct matcher *matcher, const char *text, size_t length)
{
    return rt_intern_text(&matcher->diff->texts, text, length);
}

/* Without what the compiler appends to a clone, and without the address that tells namesakes apart. */
static size_t stable_length(const char *name)
{
    static const char *const marks[] = { " [clone ",   ".constprop.", ".isra.",        ".part.", ".llvm.",
                                         ".lto_priv.", ".__uniq.",    ".specialized.", ":0x",    "@0x" };
    size_t length = strlen(name);

    for (size_t i = 0; i < RT_COUNT(marks); i++) {
        const char *mark = strstr(name, marks[i]);
        if (mark && mark != name)
            length = RT_MIN(length, (size_t)(mark - name));
    }
    return length;
}

/* The "+0xADDRESS" of code without a symbol, else NULL. */
static const char *address_in_name(const struct retread_profile_row *row)
{
    size_t length = strlen(row->module);
    return !strncmp(row->name, row->module, length) && row->name[length] == '+' ? row->name + length : NULL;
}

static bool is_own_function(const struct retread_profile_row *row)
{
    static const char *const everywhere[] = { "main",         "_start",      "_init",
                                              "_fini",        "frame_dummy", "*_tm_clones",
                                              "__do_global*", "*[.@]plt*",   "__libc_csu_*" };

    if (address_in_name(row) || !strcmp(row->name, RT_UNKNOWN_NAME) || row->inlined || !*row->linker_name)
        return false;
    for (size_t i = 0; i < RT_COUNT(everywhere); i++)
        if (!fnmatch(everywhere[i], row->name, 0))
            return false;
    return true;
}

static struct module *module_of_row(struct matcher *matcher, int side, const struct retread_profile_row *row)
{
    /* A profile keeps each text once, so the pointers identify the file. */
    uint64_t *known =
        rt_map_insert(&matcher->by_path[side], (uintptr_t)(*row->build_id ? row->build_id : row->path));

    if (!known || *known)
        return known ? (struct module *)*known : NULL;
    struct module *module = rt_arena_alloc(&matcher->diff->texts.arena, sizeof *module);
    if (!module || !(module->name = keep(matcher, row->module, strlen(row->module))) ||
        !RT_PUSH(&matcher->modules[side], module))
        return NULL;
    module->build_id = row->build_id;
    module->is_program = rt_module_is_program(row->path);
    *known = (uintptr_t)module;
    return module;
}

static bool add_row(struct matcher *matcher, int side, const struct retread_profile_row *row, uint32_t index)
{
    const char *file = rt_module_name(row->file);
    struct module *module = module_of_row(matcher, side, row);
    struct rt_diff_item item = { row,
                                 NULL,
                                 keep(matcher, row->name, stable_length(row->name)),
                                 keep(matcher, file, strlen(file)),
                                 row->line,
                                 index };
    size_t known = matcher->functions[side].keys.count;
    uint32_t id;

    if (!module || !item.name || !item.file || !RT_PUSH(&matcher->sides[side].items, item) ||
        !RT_PUSH(&matcher->module_of[side], module))
        return false;
    module->has_main |= !strcmp(row->name, "main");
    if (!is_own_function(row))
        return true;
    if (!rt_intern(&matcher->functions[side], &(struct named_function){ module, item.name },
                   sizeof(struct named_function), &id))
        return false;
    module->own_functions += id == known;
    return true;
}

static bool is_same_build(const struct module *a, const struct module *b)
{
    return *a->build_id && !strcmp(a->build_id, b->build_id);
}

static bool has_same_name(const struct module *a, const struct module *b)
{
    return a->name == b->name;
}

static bool is_program(const struct module *module)
{
    return module->has_main || module->is_program;
}

/* "libz.so.1.2" and "libz.so.1.3". */
static bool is_same_library(const struct module *a, const struct module *b)
{
    const char *suffix = strstr(a->name, ".so");
    return suffix && !strncmp(a->name, b->name, suffix + strlen(".so") - a->name);
}

static bool both_have_main(const struct module *a, const struct module *b)
{
    return a->has_main && b->has_main;
}

static void pair(struct module *a, struct module *b)
{
    a->counterpart = b;
    b->counterpart = a;
}

static void pair_by(struct matcher *matcher, bool (*fit)(const struct module *, const struct module *))
{
    RT_EACH (before, &matcher->modules[RETREAD_BEFORE])
        RT_EACH (after, &matcher->modules[RETREAD_AFTER])
            if (!(*before)->counterpart && !(*after)->counterpart && fit(*before, *after))
                pair(*before, *after);
}

static const struct named_function *function_at(const struct matcher *matcher, int side, size_t index)
{
    return (const void *)matcher->functions[side].keys.items[index].bytes;
}

/* Pairs the modules that are left with those of which they share most functions. */
static bool pair_by_functions(struct matcher *matcher)
{
    __attribute__((cleanup(rt_map_release))) struct rt_map holders = { 0 }, votes = { 0 };

    for (size_t i = 0; i < matcher->functions[RETREAD_AFTER].keys.count; i++) {
        const struct named_function *function = function_at(matcher, RETREAD_AFTER, i);
        if (function->module->counterpart)
            continue;
        uint64_t *holder = rt_map_insert(&holders, (uintptr_t)function->name);
        if (!holder)
            return false;
        *holder = (uintptr_t)function->module;
    }
    for (size_t i = 0; i < matcher->functions[RETREAD_BEFORE].keys.count; i++) {
        const struct named_function *function = function_at(matcher, RETREAD_BEFORE, i);
        const uint64_t *holder = rt_map_find(&holders, (uintptr_t)function->name);
        struct module *before = function->module, *after = holder ? (struct module *)*holder : NULL;
        if (!after || before->counterpart || after->counterpart)
            continue;
        uint64_t *count = rt_map_insert(&votes, rt_hash((uintptr_t)before) ^ (uintptr_t)after);
        if (!count)
            return false;
        if (2 * ++*count >= RT_MIN(before->own_functions, after->own_functions))
            pair(before, after);
    }
    return true;
}

static bool count_shared_functions(struct matcher *matcher)
{
    struct rt_interner *after = &matcher->functions[RETREAD_AFTER];
    size_t known = after->keys.count;

    for (size_t i = 0; i < matcher->functions[RETREAD_BEFORE].keys.count; i++) {
        const struct named_function *function = function_at(matcher, RETREAD_BEFORE, i);
        uint32_t id;
        if (!rt_intern(after, &(struct named_function){ function->module->counterpart, function->name },
                       sizeof *function, &id))
            return false;
        function->module->shared += id < known;
    }
    return true;
}

enum relation { UNRELATED, DOUBTFUL, RELATED };

static enum relation relation_of(const struct module *before)
{
    const struct module *after = before->counterpart;

    if (!after)
        return UNRELATED;
    if (is_same_build(before, after) || before->shared)
        return RELATED;
    /* Small functions come and go with inlining, so a few prove nothing. */
    if (RT_MIN(before->own_functions, after->own_functions) > 1)
        return UNRELATED;
    return has_same_name(before, after) ? RELATED : DOUBTFUL;
}

static const struct module *first_program(const struct matcher *matcher, int side)
{
    RT_EACH (module, &matcher->modules[side])
        if (is_program(*module))
            return *module;
    return NULL;
}

/* Every program runs the same libraries, so only the programs themselves count. */
static enum retread_status check_relation(struct matcher *matcher, struct retread_error *error)
{
    const struct module *before = first_program(matcher, RETREAD_BEFORE);
    const struct module *after = first_program(matcher, RETREAD_AFTER);
    enum relation best = before && after ? UNRELATED : RELATED;

    RT_EACH (module, &matcher->modules[RETREAD_BEFORE])
        if (is_program(*module))
            best = RT_MAX(best, relation_of(*module));
    if (best == DOUBTFUL)
        matcher->diff->result.warning =
            "the recordings may be unrelated: their programs have different names, "
            "and share no function but main";
    if (best != UNRELATED)
        return RETREAD_OK;
    return rt_fail(
        error, RETREAD_ERR_MISMATCH,
        "the recordings are unrelated: one is of the program '%s' and the other of '%s', and those "
        "have no function in common. Compare two runs of one program, or give --force",
        before->name, after->name);
}

/* An address means the same only within one build. */
static bool name_items(struct matcher *matcher, int side)
{
    RT_EACH (item, &matcher->sides[side].items) {
        const struct module *module = matcher->module_of[side].items[item->index];
        const struct module *other = module->counterpart;
        const char *address = address_in_name(item->row), *name = NULL;
        bool is_rebuilt = other && !is_same_build(module, other) && (*module->build_id || *other->build_id);

        item->module = side == RETREAD_BEFORE && other ? other->name : module->name;
        if (matcher->diff->options.by == RETREAD_BY_MODULE)
            name = item->module;
        else if (address && is_rebuilt)
            name = RT_UNKNOWN_NAME;
        else if (!is_rebuilt)
            name = address ?: item->row->name;
        if (name && !(item->name = keep(matcher, name, strlen(name))))
            return false;
    }
    return true;
}

static enum retread_status match(struct matcher *matcher,
                                 struct retread_profile *const profiles[RETREAD_SIDES], bool may_be_unrelated,
                                 struct retread_error *error)
{
    for (int side = 0; side < RETREAD_SIDES; side++) {
        const struct retread_profile_row *rows;
        size_t count;
        RT_TRY(retread_profile_rows(profiles[side], &rows, &count, error));
        for (size_t i = 0; i < count; i++)
            if (!add_row(matcher, side, &rows[i], i))
                return rt_fail_memory(error);
    }
    pair_by(matcher, is_same_build);
    pair_by(matcher, has_same_name);
    pair_by(matcher, is_same_library);
    if (!pair_by_functions(matcher))
        return rt_fail_memory(error);
    pair_by(matcher, both_have_main);
    if (!count_shared_functions(matcher) || !name_items(matcher, RETREAD_BEFORE) ||
        !name_items(matcher, RETREAD_AFTER))
        return rt_fail_memory(error);
    return may_be_unrelated ? RETREAD_OK : check_relation(matcher, error);
}

enum retread_status rt_match_names(struct retread_diff *diff,
                                   struct retread_profile *const profiles[RETREAD_SIDES],
                                   bool may_be_unrelated, struct rt_diff_side sides[RETREAD_SIDES],
                                   struct retread_error *error)
{
    struct matcher matcher = { diff, sides };
    enum retread_status status = match(&matcher, profiles, may_be_unrelated, error);

    for (int side = 0; side < RETREAD_SIDES; side++) {
        RT_RELEASE(&matcher.modules[side]);
        RT_RELEASE(&matcher.module_of[side]);
        rt_map_release(&matcher.by_path[side]);
        rt_interner_release(&matcher.functions[side]);
    }
    return status;
}
