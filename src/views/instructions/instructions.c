#include "views/instructions/instructions.h"

#include "base/util.h"
#include "image/binary.h"
#include "symbolize/identity.h"
#include "x86/decode.h"

struct lister {
    struct rt_instructions *list;
    RT_ARRAY(uint8_t) mode_of; /* by function; 0 unless it is listed */
    struct rt_map listed_parts, binaries;
};

static bool wants_instruction(const struct rt_instructions *list, struct retread_binary *binary,
                              uint64_t offset)
{
    return !list->wants_instruction || list->wants_instruction(list->context, binary, offset);
}

static bool add_block(struct rt_instructions *list, const struct retread_block_count *count)
{
    const struct retread_block *block = count->block;
    struct retread_binary *binary = retread_block_binary(block);

    for (unsigned i = 0, within = 0; i < block->instructions; within += block->lengths[i++]) {
        uint64_t offset = block->offset + within;
        const struct rt_extent *extent = rt_functions_find(list->functions, binary, offset);
        if (!extent)
            return false;
        if (list->wants_function) {
            const struct retread_function *function = rt_function_shown(list->functions, extent->function);
            if (!function)
                return false;
            if (!list->wants_function(list->context, function)) {
                if (block->offset + block->size <= extent->end)
                    break;
                continue;
            }
        }
        if (!wants_instruction(list, binary, offset))
            continue;

        struct rt_counted_instruction instruction = { rt_binary_original(binary),
                                                      offset,
                                                      count->runs,
                                                      .function = extent->function,
                                                      .length = block->lengths[i],
                                                      .mode = block->mode };
        memcpy(instruction.bytes, retread_block_code(block) + within, instruction.length);
        if (i + 1 == block->instructions) {
            instruction.branch = block->branch;
            instruction.taken = count->taken;
            instruction.displacement = retread_block_displacement(block);
        }
        if (!RT_PUSH(&list->all, instruction))
            return false;
    }
    return true;
}

static int compare_instructions(const void *left, const void *right)
{
    const struct rt_counted_instruction *a = left, *b = right;
    return RT_ORDER(a->function, b->function)
        ?: RT_ORDER(a->offset, b->offset)
        ?: memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

/* Blocks overlap, so one instruction may come from several. */
static void sort_and_join(struct rt_instructions *list)
{
    struct rt_counted_instruction *items = list->all.items;
    size_t kept = 0;

    RT_SORT(&list->all, compare_instructions);
    RT_EACH (item, &list->all) {
        if (kept && !compare_instructions(&items[kept - 1], item)) {
            items[kept - 1].runs += item->runs;
            items[kept - 1].taken += item->taken;
        } else {
            items[kept++] = *item;
        }
    }
    list->all.count = kept;
}

/* Decodes the part's bytes from `offset` up to `end`. It stops at what is no instruction, such as a table. */
static bool add_unexecuted(struct lister *lister, const struct rt_extent *part, uint64_t offset, uint64_t end)
{
    enum retread_mode mode = lister->mode_of.items[part->function];
    struct retread_section *section;
    struct rt_x86_instruction decoded;
    enum retread_status status = retread_binary_section(part->binary, &section, NULL);

    for (; status == RETREAD_OK && offset < end; offset += decoded.length) {
        uint8_t bytes[RT_X86_LOOKAHEAD] = { 0 };
        size_t size;
        status = retread_section_read(section, offset, bytes, RETREAD_INSTRUCTION_MAX_SIZE, &size, NULL);
        if (status || !rt_x86_decode(bytes, mode, &decoded) || decoded.length > RT_MIN(size, end - offset))
            break;

        struct rt_counted_instruction instruction = {
            part->binary,   offset, .displacement = decoded.displacement, part->function, decoded.length,
            decoded.branch, mode
        };
        memcpy(instruction.bytes, bytes, decoded.length);
        if (wants_instruction(lister->list, part->binary, offset) &&
            !RT_PUSH(&lister->list->all, instruction))
            return false;
    }
    return status != RETREAD_ERR_MEMORY;
}

static uint64_t key_of_part(const struct rt_extent *part)
{
    return rt_hash(part->function) ^ part->start;
}

/* Fills the holes around the executed instructions of one part, from *next on. */
static bool fill_part(struct lister *lister, size_t *next, size_t executed)
{
    __auto_type all = &lister->list->all;
    const struct rt_counted_instruction first = all->items[*next];
    const struct rt_extent *found = rt_functions_search(lister->list->functions, first.binary, first.offset);

    if (!found || !RT_EXTEND(&lister->mode_of, (size_t)found->function + 1) ||
        !rt_map_insert(&lister->binaries, (uintptr_t)first.binary))
        return false;
    if (found->kind == RT_EXTENT_UNBOUNDED) {
        ++*next;
        return true;
    }
    const struct rt_extent part = *found;
    /* A symbol may go on after one that lies within it. */
    uint64_t done = rt_map_find(&lister->listed_parts, key_of_part(&part)) ? first.offset : part.start;
    lister->mode_of.items[part.function] = first.mode;
    do {
        uint64_t offset = all->items[*next].offset, end = offset + all->items[*next].length;
        if (!add_unexecuted(lister, &part, done, offset))
            return false;
        done = RT_MAX(done, end);
    } while (++*next < executed && all->items[*next].function == first.function &&
             all->items[*next].offset < part.end);
    return rt_map_insert(&lister->listed_parts, key_of_part(&part)) &&
           add_unexecuted(lister, &part, done, part.end);
}

static bool add_part(struct lister *lister, struct retread_binary *binary,
                     const struct retread_symbol *symbol)
{
    const struct rt_extent *found = rt_functions_search(lister->list->functions, binary, symbol->offset);

    if (!found || found->function >= lister->mode_of.count || !lister->mode_of.items[found->function] ||
        rt_map_find(&lister->listed_parts, key_of_part(found)))
        return found;

    const struct rt_extent part = *found;
    return rt_map_insert(&lister->listed_parts, key_of_part(&part)) &&
           add_unexecuted(lister, &part, part.start, part.end);
}

/* Of a function with a cold part, either part may be the only one that ran. */
static bool add_idle_parts(struct lister *lister, struct retread_binary *binary)
{
    const struct retread_symbol *symbols;
    size_t count = 0;

    if (retread_binary_symbols(binary, &symbols, &count, NULL) == RETREAD_ERR_MEMORY)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!rt_is_cold_part(binary, &symbols[i]))
            continue;
        const struct rt_identity *identity = rt_identity_of(binary, &symbols[i]);
        if (!identity || !add_part(lister, binary, &symbols[i]) || !add_part(lister, binary, identity->entry))
            return false;
    }
    return true;
}

static bool add_all_unexecuted(struct lister *lister)
{
    const struct rt_map_entry *entry;

    for (size_t next = 0, executed = lister->list->all.count; next < executed;)
        if (!fill_part(lister, &next, executed))
            return false;
    for (size_t cursor = 0; (entry = rt_map_next(&lister->binaries, &cursor));)
        if (!add_idle_parts(lister, (struct retread_binary *)entry->key))
            return false;
    return true;
}

bool rt_instructions_list(struct rt_instructions *list, const struct retread_counts *counts)
{
    struct lister lister = { list };
    struct retread_binary *last = NULL;
    bool fits = true, is_wanted = false;

    for (size_t i = 0; fits && i < counts->block_count; i++) {
        struct retread_binary *binary = rt_binary_original(retread_block_binary(counts->blocks[i].block));
        if (binary != last)
            is_wanted = !list->wants_binary || list->wants_binary(list->context, binary);
        last = binary;
        fits = !is_wanted || add_block(list, &counts->blocks[i]);
    }
    sort_and_join(list);
    fits = fits && add_all_unexecuted(&lister);
    sort_and_join(list);
    RT_RELEASE(&lister.mode_of);
    rt_map_release(&lister.listed_parts);
    rt_map_release(&lister.binaries);
    return fits;
}
