#include "base/lock.h"
#include "base/util.h"
#include "image/symbols.h"
#include "image/units.h"

#include <dwarf.h>

enum { DEEPEST_ENTRY = 512 };

struct walk {
    struct rt_dwarf *dwarf;
    struct rt_dwarf_unit *unit;
    Dwarf_Files *files;
    struct rt_die_ranges ranges;
    Dwarf_Off reached; /* a damaged sibling link must not lead to an entry twice */
};

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool number_of(Dwarf_Die *die, unsigned name, Dwarf_Word *number)
{
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), number) == 0;
}

/* The file's number is one of the unit that holds the attribute, which LTO and dwz make another unit. */
static void read_static_declaration(Dwarf_Die *die, struct retread_inline *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;
    Dwarf_Die unit;

    if (dwarf_hasattr_integrate(die, DW_AT_external) ||
        dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_line, &attribute), &line) || line > UINT32_MAX ||
        dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &attribute), &file) ||
        !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL))
        return;
    call->static_file = dwarf_filesrc(files, file, NULL, NULL);
    call->static_line = call->static_file ? line : 0;
}

/* Its name is demangled when it is first asked for. */
static struct retread_inline *add_inline(struct walk *walk, Dwarf_Die *die,
                                         const struct retread_inline *caller)
{
    struct retread_inline *call = rt_arena_alloc(&walk->dwarf->binary->arena, sizeof *call);
    Dwarf_Word number;
    if (!call)
        return NULL;
    call->caller = caller;
    call->linker_name = text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name);
    call->linker_name = call->linker_name ?: text_of(die, DW_AT_name) ?: "[unknown]";
    read_static_declaration(die, call);
    if (number_of(die, DW_AT_call_line, &number) && number <= UINT32_MAX)
        call->call_line = number;
    if (number_of(die, DW_AT_call_file, &number)) {
        const char *name = dwarf_filesrc(walk->files, number, NULL, NULL);
        call->call_file = name ? rt_unit_path(walk->dwarf, walk->unit, name) : NULL;
        if (name && !call->call_file)
            return NULL;
    }
    return rt_die_ranges_add(&walk->ranges, walk->dwarf, die, call) ? call : NULL;
}

static bool visit_children(struct walk *walk, Dwarf_Die *parent, const struct retread_inline *caller,
                           unsigned depth)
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
        if (tag == DW_TAG_inlined_subroutine) {
            inner = add_inline(walk, &die, caller);
            if (!inner)
                return false;
        }
        if (!visit_children(walk, &die, inner, depth + 1))
            return false;
    } while (dwarf_siblingof(&die, &die) == 0);
    return true;
}

static void read_inlines(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit)
{
    struct walk walk = { dwarf, unit };
    if (dwarf_getsrcfiles(&unit->die, &walk.files, NULL) != 0)
        walk.files = NULL;
    unit->has_inlines =
        visit_children(&walk, &unit->die, NULL, 0) && rt_die_ranges_flatten(&walk.ranges, &unit->inlines);
    if (!unit->has_inlines) {
        rt_finder_note(dwarf->binary->finder, RETREAD_ERR_MEMORY);
        rt_spans_release(&unit->inlines);
    }
    RT_RELEASE(&walk.ranges.all);
}

const struct retread_inline *retread_binary_inline(struct retread_binary *binary, uint64_t offset)
{
    struct rt_dwarf *dwarf = NULL;
    if (!binary || rt_binary_dwarf(binary, &dwarf, NULL) != RETREAD_OK)
        return NULL;

    RT_LOCK(&dwarf->binary->lock);
    struct rt_dwarf_unit *unit = (struct rt_dwarf_unit *)rt_spans_find(&dwarf->unit_spans, offset, NULL);
    if (!unit)
        return NULL;
    if (!unit->has_inlines)
        read_inlines(dwarf, unit);
    const struct retread_inline *innermost = rt_spans_find(&unit->inlines, offset, NULL);
    for (const struct retread_inline *call = innermost; call && !call->name; call = call->caller)
        ((struct retread_inline *)call)->name = rt_binary_demangle(dwarf->binary, call->linker_name);
    return innermost;
}
