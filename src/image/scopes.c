/* The functions of a unit's DWARF entries, and the places where others were inlined into them. */
#include "base/lock.h"
#include "base/util.h"
#include "image/symbols.h"
#include "image/units.h"

#include <dwarf.h>

enum { DEEPEST_ENTRY = 512, AT_GNU_DISCRIMINATOR = 0x2136 };

struct walk {
    struct rt_dwarf *dwarf;
    struct rt_dwarf_unit *unit;
    struct rt_die_ranges inlines, subprograms;
    Dwarf_Off reached; /* a damaged sibling link must not lead to an entry twice */
};

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

/* NULL if the name is in a file that is missing. */
static const char *linker_name_of(Dwarf_Die *die)
{
    return text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name) ?: text_of(die, DW_AT_name);
}

/* 0 if there is no attribute. */
static uint32_t number_in(Dwarf_Attribute *attribute)
{
    Dwarf_Word number;
    return dwarf_formudata(attribute, &number) == 0 && number <= UINT32_MAX ? number : 0;
}

/* A file's number is one of the unit that holds the attribute, which LTO and dwz make another unit. */
static const char *file_in(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit, Dwarf_Attribute *attribute)
{
    Dwarf_Die holder = unit->die;

    if (!attribute ||
        (!unit->split && !dwarf_cu_die(attribute->cu, &holder, NULL, NULL, NULL, NULL, NULL, NULL)))
        return NULL;
    return rt_unit_file(dwarf, &holder, number_in(attribute));
}

/* Its name is demangled when it is first asked for. NULL when memory runs out. */
static struct retread_inline *add_inline(struct walk *walk, Dwarf_Die *die,
                                         const struct retread_inline *caller)
{
    struct retread_inline *call = rt_arena_alloc(&walk->dwarf->binary->arena, sizeof *call);
    Dwarf_Attribute attribute;

    if (!call)
        return NULL;
    call->caller = caller;
    call->linker_name = linker_name_of(die);
    call->call_file = file_in(walk->dwarf, walk->unit, dwarf_attr(die, DW_AT_call_file, &attribute));
    call->call_line = number_in(dwarf_attr(die, DW_AT_call_line, &attribute));
    call->call_discriminator = number_in(dwarf_attr(die, AT_GNU_DISCRIMINATOR, &attribute));
    call->declaration_file =
        file_in(walk->dwarf, walk->unit, dwarf_attr_integrate(die, DW_AT_decl_file, &attribute));
    call->declaration_line = number_in(dwarf_attr_integrate(die, DW_AT_decl_line, &attribute));
    call->is_static = !dwarf_hasattr_integrate(die, DW_AT_external);
    return rt_die_ranges_add(&walk->inlines, walk->dwarf, walk->unit->split, die, call) ? call : NULL;
}

/* Sets `*is_discarded` if the function had code and the linker dropped it. False when memory runs out. */
static bool add_subprogram(struct walk *walk, Dwarf_Die *die, bool *is_discarded)
{
    __auto_type ranges = &walk->subprograms.all;
    size_t first = ranges->count;

    if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges))
        return true;
    struct rt_subprogram *subprogram = rt_arena_alloc(&walk->dwarf->binary->arena, sizeof *subprogram);
    if (!subprogram ||
        !rt_die_ranges_add(&walk->subprograms, walk->dwarf, walk->unit->split, die, subprogram))
        return false;
    *is_discarded = ranges->count == first;
    subprogram->die = *die;
    subprogram->entry = *is_discarded ? 0 : ranges->items[first].start;
    return true;
}

static bool visit_children(struct walk *walk, Dwarf_Die *parent, const struct retread_inline *caller,
                           bool in_discarded, unsigned depth)
{
    Dwarf_Die die;
    if (depth == DEEPEST_ENTRY || dwarf_child(parent, &die) != 0)
        return true;
    do {
        if (dwarf_dieoffset(&die) <= walk->reached)
            break;
        walk->reached = dwarf_dieoffset(&die);
        int tag = dwarf_tag(&die);
        const struct retread_inline *inner = tag == DW_TAG_subprogram ? NULL : caller;
        bool is_discarded = in_discarded;
        if (tag == DW_TAG_subprogram && !add_subprogram(walk, &die, &is_discarded))
            return false;
        /* Within a discarded function, addresses count from 0 and may fall on live code. */
        if (tag == DW_TAG_inlined_subroutine && !is_discarded && linker_name_of(&die) &&
            !(inner = add_inline(walk, &die, caller)))
            return false;
        if (!visit_children(walk, &die, inner, is_discarded, depth + 1))
            return false;
    } while (dwarf_siblingof(&die, &die) == 0);
    return true;
}

static void read_scopes(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit)
{
    struct walk walk = { dwarf, unit };

    unit->has_scopes = true;
    if (!rt_find_split_unit(dwarf, unit) ||
        !visit_children(&walk, unit->split ? &unit->split->die : &unit->die, NULL, false, 0) ||
        !rt_die_ranges_flatten(&walk.inlines, &unit->inlines) ||
        !rt_die_ranges_flatten(&walk.subprograms, &unit->subprograms) || dwarf->out_of_memory) {
        rt_finder_note(dwarf->binary->finder, RETREAD_ERR_MEMORY);
        rt_spans_release(&unit->inlines);
        rt_spans_release(&unit->subprograms);
    }
    RT_RELEASE(&walk.inlines.all);
    RT_RELEASE(&walk.subprograms.all);
}

/* With its scopes read. NULL if no unit holds the offset. */
static struct rt_dwarf_unit *unit_at(struct rt_dwarf *dwarf, uint64_t offset)
{
    struct rt_dwarf_unit *unit = (struct rt_dwarf_unit *)rt_spans_find(&dwarf->unit_spans, offset, NULL);

    if (unit && !unit->has_scopes)
        read_scopes(dwarf, unit);
    return unit;
}

const struct retread_inline *retread_binary_inline(struct retread_binary *binary, uint64_t offset)
{
    struct rt_dwarf *dwarf = NULL;
    if (!binary || rt_binary_dwarf(binary, &dwarf, NULL) != RETREAD_OK)
        return NULL;

    RT_LOCK(&dwarf->binary->lock);
    struct rt_dwarf_unit *unit = unit_at(dwarf, offset);
    const struct retread_inline *innermost = unit ? rt_spans_find(&unit->inlines, offset, NULL) : NULL;
    for (const struct retread_inline *call = innermost; call && !call->name; call = call->caller)
        ((struct retread_inline *)call)->name = rt_binary_demangle(dwarf->binary, call->linker_name);
    return innermost;
}

const struct retread_subprogram *retread_binary_subprogram(struct retread_binary *binary, uint64_t offset)
{
    struct rt_dwarf *dwarf = NULL;
    if (!binary || rt_binary_dwarf(binary, &dwarf, NULL) != RETREAD_OK)
        return NULL;

    RT_LOCK(&dwarf->binary->lock);
    struct rt_dwarf_unit *unit = unit_at(dwarf, offset);
    struct rt_subprogram *found =
        unit ? (struct rt_subprogram *)rt_spans_find(&unit->subprograms, offset, NULL) : NULL;
    if (found && !found->public.linker_name) {
        Dwarf_Attribute attribute;
        found->public.linker_name = linker_name_of(&found->die) ?: "[unknown]";
        found->public.file =
            file_in(dwarf, unit, dwarf_attr_integrate(&found->die, DW_AT_decl_file, &attribute));
        found->public.line = number_in(dwarf_attr_integrate(&found->die, DW_AT_decl_line, &attribute));
        if (dwarf->out_of_memory)
            rt_finder_note(dwarf->binary->finder, RETREAD_ERR_MEMORY);
    }
    return found ? &found->public : NULL;
}

bool retread_binary_signature(struct retread_binary *binary, uint64_t offset,
                              struct retread_signature *signature)
{
    const struct rt_subprogram *subprogram =
        (const struct rt_subprogram *)retread_binary_subprogram(binary, offset);

    if (!signature)
        return false;
    *signature =
        (struct retread_signature){ .argument_count = RETREAD_ARGUMENT_REGISTERS, .has_result = true };
    binary = rt_binary_original(binary);
    if (!subprogram || binary->elf.header.e_machine != EM_X86_64)
        return false;

    RT_LOCK(&binary->lock);
    if (rt_read_signature(binary->dwarf, unit_at(binary->dwarf, offset), subprogram, signature))
        return true;
    rt_finder_note(binary->finder, RETREAD_ERR_MEMORY);
    return false;
}
