/* Which instructions to annotate: those of the named function that ran, and those between that did not. */
#include "views/annotate/annotate.h"

#include "base/error.h"
#include "image/binary.h"
#include "image/demangle.h"
#include "symbolize/selection.h"
#include "x86/decode.h"

struct chooser {
    struct retread_annotation *annotation;
    const struct retread_annotation_options *options;
    struct rt_counted_instructions *chosen;
    struct rt_selection selection;
    bool wants_inlined;
    const char *inlined_name;
    struct rt_map inlined_verdicts; /* by the linker's name: 1 for no, 2 for yes */
    bool module_ran, out_of_memory;
};

static bool is_wanted_name(const char *wanted, const struct retread_inline *call)
{
    struct rt_demangled plain;

    return !strcmp(call->name, wanted) || !strcmp(call->linker_name, wanted) ||
           (rt_demangle(call->linker_name, false, &plain) && !strcmp(plain.text, wanted));
}

static bool is_inlined_copy(struct chooser *chooser, struct retread_binary *binary, uint64_t offset)
{
    for (const struct retread_inline *call = retread_binary_inline(binary, offset); call;
         call = call->caller) {
        uint64_t *verdict = rt_map_insert(&chooser->inlined_verdicts, (uintptr_t)call->linker_name);
        chooser->out_of_memory |= !verdict;
        if (verdict && !*verdict)
            *verdict = 1 + is_wanted_name(chooser->options->function, call);
        if (verdict && *verdict == 2) {
            chooser->inlined_name = call->name;
            return true;
        }
    }
    return false;
}

static bool add_block(struct chooser *chooser, const struct retread_block_count *count)
{
    struct rt_functions *functions = &chooser->annotation->places.functions;
    const struct retread_block *block = count->block;
    struct retread_binary *binary = retread_block_binary(block);

    for (unsigned i = 0, within = 0; i < block->instructions; within += block->lengths[i++]) {
        uint64_t offset = block->offset + within;
        const struct rt_extent *extent = rt_functions_find(functions, binary, offset);
        const struct retread_function *function =
            extent ? rt_function_shown(functions, extent->function) : NULL;
        if (!function)
            return false;
        if (chooser->wants_inlined ? !is_inlined_copy(chooser, binary, offset)
                                   : !rt_selection_has(&chooser->selection, function)) {
            if (!chooser->wants_inlined && block->offset + block->size <= extent->end)
                break;
            continue;
        }
        struct rt_counted_instruction instruction = { rt_binary_original(binary),
                                                      offset,
                                                      count->runs,
                                                      .bytes = retread_block_code(block) + within,
                                                      .function = extent->function,
                                                      .length = block->lengths[i],
                                                      .mode = block->mode };
        if (i + 1 == block->instructions) {
            instruction.branch = block->branch;
            instruction.taken = count->taken;
            instruction.displacement = retread_block_displacement(block);
        }
        if (!RT_PUSH(&chooser->chosen->all, instruction))
            return false;
    }
    return true;
}

static bool add_blocks(struct chooser *chooser, const struct retread_counts *counts)
{
    const char *module = chooser->options->module;

    for (size_t i = 0; i < counts->block_count; i++) {
        const char *path = retread_binary_path(retread_block_binary(counts->blocks[i].block));
        if (module && strcmp(path, module) != 0 && strcmp(rt_module_name(path), module) != 0)
            continue;
        chooser->module_ran = true;
        if (!add_block(chooser, &counts->blocks[i]))
            return false;
    }
    return !chooser->out_of_memory && !chooser->selection.out_of_memory;
}

static int compare_instructions(const void *left, const void *right)
{
    const struct rt_counted_instruction *a = left, *b = right;
    return RT_ORDER(a->function, b->function)
        ?: RT_ORDER(a->offset, b->offset)
        ?: RT_ORDER(a->length, b->length)
        ?: memcmp(a->bytes, b->bytes, a->length);
}

/* Blocks overlap, so one instruction may come from several. */
static void sort_and_join(struct rt_counted_instructions *chosen)
{
    struct rt_counted_instruction *items = chosen->all.items;
    size_t kept = 0;

    RT_SORT(&chosen->all, compare_instructions);
    RT_EACH (item, &chosen->all) {
        if (kept && !compare_instructions(&items[kept - 1], item)) {
            items[kept - 1].runs += item->runs;
            items[kept - 1].taken += item->taken;
        } else {
            items[kept++] = *item;
        }
    }
    chosen->all.count = kept;
}

/* Decodes the file's bytes from `offset` up to `end`. It stops at what is no instruction, such as a table. */
static bool add_unexecuted(struct chooser *chooser, struct rt_counted_instruction like, uint64_t offset,
                           uint64_t end)
{
    struct retread_section *section;
    struct rt_x86_instruction decoded;
    enum retread_status status = retread_binary_section(like.binary, &section, NULL);

    for (; status == RETREAD_OK && offset < end; offset += decoded.length) {
        uint8_t bytes[RT_X86_LOOKAHEAD] = { 0 };
        size_t size;
        status = retread_section_read(section, offset, bytes, RETREAD_INSTRUCTION_MAX_SIZE, &size, NULL);
        if (status || !rt_x86_decode(bytes, like.mode, &decoded) ||
            decoded.length > RT_MIN(size, end - offset))
            break;
        if (chooser->wants_inlined && !is_inlined_copy(chooser, like.binary, offset))
            continue;

        struct rt_counted_instruction instruction = {
            like.binary,
            offset,
            .bytes = rt_annotation_keep(chooser->annotation, bytes, decoded.length),
            .displacement = decoded.displacement,
            .function = like.function,
            .length = decoded.length,
            .branch = decoded.branch,
            .mode = like.mode,
        };
        if (!instruction.bytes || !RT_PUSH(&chooser->chosen->all, instruction))
            return false;
    }
    return status != RETREAD_ERR_MEMORY;
}

/* Fills the holes around the executed instructions, from `first` up to `last`, in each part that has one. */
static bool fill_holes(struct chooser *chooser, size_t first, size_t last, struct rt_map *seen_parts)
{
    for (size_t i = first; i < last;) {
        const struct rt_counted_instruction like = chooser->chosen->all.items[i];
        const struct rt_extent *found =
            rt_functions_search(&chooser->annotation->places.functions, like.binary, like.offset);
        if (!found)
            return false;
        if (found->kind == RT_EXTENT_UNBOUNDED) {
            i++;
            continue;
        }
        const struct rt_extent part = *found;
        uint64_t done = rt_map_find(seen_parts, part.start) ? like.offset : part.start;
        if (!rt_map_insert(seen_parts, part.start))
            return false;
        do {
            const struct rt_counted_instruction next = chooser->chosen->all.items[i];
            if (!add_unexecuted(chooser, like, done, next.offset))
                return false;
            done = RT_MAX(done, next.offset + next.length);
        } while (++i < last && chooser->chosen->all.items[i].offset < part.end);
        if (!add_unexecuted(chooser, like, done, part.end))
            return false;
    }
    return true;
}

/* Adds the cold parts in which nothing ran. */
static bool add_cold_parts(struct chooser *chooser, struct rt_counted_instruction like,
                           const struct rt_map *seen_parts)
{
    struct rt_functions *functions = &chooser->annotation->places.functions;
    const char *name = functions->by_id.items[like.function]->linker_name;
    const struct retread_symbol *symbols;
    size_t count = 0, length = strlen(name);

    if (retread_binary_symbols(like.binary, &symbols, &count, NULL) == RETREAD_ERR_MEMORY)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(symbols[i].linker_name, name, length) != 0 || symbols[i].linker_name[length] != '.' ||
            rt_map_find(seen_parts, symbols[i].offset))
            continue;
        const struct rt_extent *part = rt_functions_search(functions, like.binary, symbols[i].offset);
        if (!part || (part->function == like.function && part->kind == RT_EXTENT_COLD &&
                      !add_unexecuted(chooser, like, part->start, part->end)))
            return false;
    }
    return true;
}

static bool add_all_unexecuted(struct chooser *chooser)
{
    __auto_type all = &chooser->chosen->all;

    for (size_t first = 0, last = 0, executed = all->count; first < executed; first = last) {
        __attribute__((cleanup(rt_map_release))) struct rt_map seen_parts = { 0 };
        while (last < executed && all->items[last].function == all->items[first].function)
            last++;
        if (!fill_holes(chooser, first, last, &seen_parts) ||
            (!chooser->wants_inlined && !add_cold_parts(chooser, all->items[first], &seen_parts)))
            return false;
    }
    return !chooser->out_of_memory;
}

static enum retread_status choose(struct chooser *chooser, const struct retread_counts *counts,
                                  struct retread_error *error)
{
    if (!add_blocks(chooser, counts))
        return rt_fail_memory(error);
    if (chooser->options->module && !chooser->module_ran)
        return rt_fail(
            error, RETREAD_ERR_NOT_FOUND,
            "no code ran in a module called '%s'; 'retread profile --flat --by module' lists those "
            "that ran",
            chooser->options->module);
    chooser->wants_inlined = !chooser->chosen->all.count;
    if (chooser->wants_inlined && !add_blocks(chooser, counts))
        return rt_fail_memory(error);
    if (!chooser->inlined_name)
        RT_TRY(rt_selection_check(&chooser->selection, error));
    sort_and_join(chooser->chosen);
    if (!add_all_unexecuted(chooser))
        return rt_fail_memory(error);
    sort_and_join(chooser->chosen);
    return RETREAD_OK;
}

enum retread_status rt_choose_instructions(struct retread_annotation *annotation,
                                           const struct retread_counts *counts,
                                           const struct retread_annotation_options *options,
                                           struct rt_counted_instructions *chosen, const char **inlined_name,
                                           struct retread_error *error)
{
    struct chooser chooser = { annotation, options, chosen, .selection.name = options->function };
    enum retread_status status = choose(&chooser, counts, error);

    *inlined_name = chooser.inlined_name;
    rt_selection_release(&chooser.selection);
    rt_map_release(&chooser.inlined_verdicts);
    return status;
}
