/* Adds a flow's counts, and looks up the function, the inlined calls and the line of each instruction. */
#include "views/pgo/pgo.h"

#include "base/error.h"
#include "flow/flow.h"
#include "image/binary.h"
#include "image/demangle.h"
#include "symbolize/identity.h"
#include "symbolize/quoted_place.h"
#include "views/instructions/instructions.h"
#include "views/modules/modules.h"

#include <strings.h>

enum { MOST_LINES_OF_HEAD = 16 };

struct adder {
    struct retread_pgo *pgo;
    const char *wanted;
    struct retread_error *error;
    enum retread_status status;
    struct rt_places places;
    struct rt_map scope_of_inline;
    /* Of the function whose instructions are being added. */
    uint32_t scope, declaration_line;
    uint64_t entry_offset;
    uint8_t flags, entry_flags;
};

static enum retread_status find_program(const struct retread_recording *recording, const char **path,
                                        struct retread_error *error)
{
    struct retread_binary *binary;

    for (size_t i = 0; (binary = retread_image_binary_at(retread_recording_image(recording), i)); i++) {
        const char *candidate = retread_binary_path(binary);
        if (rt_binary_is_derived(binary) || !rt_module_is_program(candidate))
            continue;
        if (*path && strcmp(*path, candidate) != 0)
            return rt_fail(
                error, RETREAD_ERR_ARGUMENT,
                "the recording holds several programs, such as %s and %s; choose one with --module", *path,
                candidate);
        *path = candidate;
    }
    return *path ? RETREAD_OK
                 : rt_fail(error, RETREAD_ERR_NOT_FOUND, "the recording names no program; give --module");
}

/* Each compiler leaves a text such as "GCC: (Debian 12.2.0-14) 12.2.0" in the section .comment. */
static uint32_t gcc_version_of(const struct rt_elf *elf)
{
    const struct rt_elf_section *comment = rt_elf_section(elf, ".comment");
    const char *text = comment ? (const char *)comment->bytes : NULL, *end;
    uint32_t highest = 0;

    for (size_t left = comment ? comment->header.sh_size : 0; left && (end = memchr(text, 0, left));
         left -= end + 1 - text, text = end + 1) {
        const char *version = rt_starts_with(text, "GCC: (") ? strstr(text, ") ") : NULL;
        uint32_t major = version ? strtoul(version + 1, NULL, 10) : 0;
        highest = RT_MAX(highest, major);
    }
    return highest;
}

static enum retread_status take_module(struct retread_pgo *pgo, struct retread_binary *binary,
                                       struct retread_error *error)
{
    const struct rt_elf *elf;
    enum retread_status status = rt_binary_elf(binary, &elf, error);

    if (status != RETREAD_OK)
        return status == RETREAD_ERR_MEMORY
                   ? status
                   : rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                             "%s is no ELF file, so no optimizer can use its profile",
                             retread_binary_path(binary));
    pgo->base = elf->header.e_type == ET_DYN && elf->segments.count ? elf->segments.items[0].address : 0;
    pgo->gcc_version = gcc_version_of(elf);
    return rt_pgo_set_module(pgo, retread_binary_path(binary), rt_binary_build_id_text(binary).hex, error);
}

static bool is_ours(const struct adder *adder, const struct retread_binary *binary)
{
    return binary && rt_module_is_called(retread_binary_path(binary), adder->wanted);
}

static bool wants_binary(void *context, struct retread_binary *binary)
{
    struct adder *adder = context;

    return is_ours(adder, binary) && !adder->status &&
           !(adder->status = take_module(adder->pgo, binary, adder->error));
}

static uint64_t address_of(struct retread_binary *binary, uint64_t offset)
{
    uint64_t address;
    return retread_binary_link_address(binary, offset, &address) ? address : offset;
}

/*
 * clang's -gline-tables-only leaves out where a function is declared. Its first row is at its opening brace,
 * and the source tells how far above that its name stands.
 */
static bool guess_declaration(struct adder *adder, const char *linker_name, const struct retread_line *first)
{
    struct rt_demangled plain;
    const char *name = rt_demangle(linker_name, false, &plain) ? plain.text : linker_name, *text;

    name = strrchr(name, ':') ? strrchr(name, ':') + 1 : name;
    adder->pgo->lacks_declarations = true;
    adder->declaration_line = first->number;
    for (uint32_t line = first->number; line && first->number - line < MOST_LINES_OF_HEAD; line--) {
        if (!rt_source_line(&adder->places.sources, first->file, line, &text))
            return false;
        if (text && strstr(text, name)) {
            adder->declaration_line = line;
            break;
        }
    }
    return true;
}

/* BOLT cannot follow two functions of the C runtime that every program has, and would count them as
 * mismatches. */
static bool is_stub(const struct retread_symbol *symbol)
{
    return !symbol || symbol->flags & RETREAD_SYMBOL_PLT ||
           !strcmp(symbol->linker_name, "register_tm_clones") ||
           !strcmp(symbol->linker_name, "deregister_tm_clones");
}

static bool is_assembly(const char *file)
{
    const char *ending = strrchr(file, '.') ?: "";
    return !strcasecmp(ending, ".s") || !strcasecmp(ending, ".asm");
}

static bool begin_function(struct adder *adder, const struct rt_counted_instruction *first)
{
    struct retread_binary *binary = first->binary;
    const struct retread_symbol *symbol = retread_binary_symbol(binary, first->offset);
    const struct rt_identity *identity = symbol ? rt_identity_of(binary, symbol) : NULL;
    struct retread_line line;

    adder->scope = adder->entry_flags = 0;
    adder->flags = is_stub(symbol) ? RT_PGO_STUB : 0;
    if (adder->flags || !identity)
        return adder->flags;
    /* A part that gcc split off is entered from the rest of its function. */
    adder->entry_flags = rt_is_function_piece(identity->linker_name) ? 0 : RT_PGO_ENTRY;
    adder->entry_offset = identity->entry->offset;

    const struct retread_subprogram *subprogram = retread_binary_subprogram(binary, adder->entry_offset);
    bool is_declared = subprogram && subprogram->line;
    const char *name = is_declared ? subprogram->linker_name : identity->linker_name;
    if (is_declared)
        adder->declaration_line = subprogram->line;
    else if (!retread_binary_line(binary, adder->entry_offset, &line) || is_assembly(line.file))
        return true;
    else if (!guess_declaration(adder, name, &line))
        return false;
    adder->scope =
        rt_pgo_add_scope(adder->pgo, (struct rt_pgo_scope){ name, address_of(binary, adder->entry_offset) });
    return adder->scope;
}

/* Code from above its function's declaration, as from an included file, wraps around, as it does in
 * compilers. */
static uint16_t line_within(const struct adder *adder, const struct retread_inline *call, uint32_t line)
{
    return line - (call ? call->declaration_line : adder->declaration_line);
}

static bool is_usable(const struct retread_inline *call)
{
    for (unsigned depth = 1; call; call = call->caller, depth++)
        if (!call->declaration_line || depth >= RT_PGO_DEEPEST_INLINING)
            return false;
    return true;
}

/* 0 when memory runs out. */
static uint32_t scope_of(struct adder *adder, const struct retread_inline *call)
{
    if (!call)
        return adder->scope;

    uint64_t key = (uintptr_t)call ^ rt_hash(adder->scope),
             *known = rt_map_find(&adder->scope_of_inline, key);
    if (known)
        return *known;

    struct rt_pgo_scope like = { call->linker_name, .caller = scope_of(adder, call->caller),
                                 line_within(adder, call->caller, call->call_line),
                                 call->call_discriminator };
    uint32_t scope = like.caller ? rt_pgo_add_scope(adder->pgo, like) : 0;
    known = scope ? rt_map_insert(&adder->scope_of_inline, key) : NULL;
    return known ? *known = scope : 0;
}

static bool add_instruction(struct adder *adder, const struct rt_counted_instruction *counted)
{
    struct rt_pgo_instruction instruction = {
        address_of(counted->binary, counted->offset),
        counted->runs,
        counted->taken,
        counted->displacement,
        adder->scope,
        .length = counted->length,
        .branch = counted->branch,
        .flags =
            adder->flags | RT_PGO_NO_LINE | (counted->offset == adder->entry_offset ? adder->entry_flags : 0),
    };
    struct retread_line line;

    if (adder->scope && retread_binary_line(counted->binary, counted->offset, &line)) {
        const struct retread_inline *call = retread_binary_inline(counted->binary, counted->offset);
        if (is_usable(call)) {
            instruction.flags &= ~RT_PGO_NO_LINE;
            instruction.line = line_within(adder, call, line.number);
            instruction.discriminator = line.discriminator;
            if (!(instruction.scope = scope_of(adder, call)))
                return false;
        }
    }
    return RT_PUSH(&adder->pgo->instructions, instruction);
}

static bool add_instructions(struct adder *adder, const struct retread_counts *counts)
{
    struct rt_instructions list = { &adder->places.functions, wants_binary, .context = adder };
    bool fits = rt_instructions_list(&list, counts);

    RT_EACH (counted, &list.all)
        fits = fits &&
               ((counted > list.all.items && counted[-1].function == counted->function) ||
                begin_function(adder, counted)) &&
               add_instruction(adder, counted);
    RT_RELEASE(&list.all);
    return fits;
}

static bool add_edges(struct adder *adder, const struct retread_counts *counts)
{
    for (size_t i = 0; i < counts->edge_count; i++) {
        const struct retread_edge_count *counted = &counts->edges[i];
        struct retread_binary *from = retread_block_binary(counted->from);
        struct rt_pgo_edge edge = {
            is_ours(adder, from) ? address_of(from, rt_last_instruction(counted->from)) : RT_PGO_OUTSIDE,
            is_ours(adder, counted->binary) ? address_of(counted->binary, counted->offset) : RT_PGO_OUTSIDE,
            counted->runs,
        };
        if ((edge.from != RT_PGO_OUTSIDE || edge.to != RT_PGO_OUTSIDE) && !RT_PUSH(&adder->pgo->edges, edge))
            return false;
    }
    return true;
}

enum retread_status retread_pgo_add_flow(struct retread_pgo *pgo, struct retread_flow *flow,
                                         struct retread_error *error)
{
    const struct retread_counts *counts;

    RT_REQUIRE(pgo && flow, error);
    if ((flow->options.flags & (RETREAD_FLOW_EDGES | RETREAD_FLOW_TOTALS_ONLY)) != RETREAD_FLOW_EDGES)
        return rt_fail(error, RETREAD_ERR_ARGUMENT,
                       "a profile for optimizers needs a flow with RETREAD_FLOW_EDGES, and with its blocks");

    struct adder adder = { pgo, pgo->wanted, error };
    if (!adder.wanted)
        RT_TRY(find_program(flow->recording, &adder.wanted, error));
    RT_TRY(retread_flow_count(flow, &counts, error));

    bool fits = add_instructions(&adder, counts) && add_edges(&adder, counts);
    rt_places_release(&adder.places);
    rt_map_release(&adder.scope_of_inline);
    rt_pgo_settle(pgo);
    return fits ? retread_image_check(retread_recording_image(flow->recording), error) ?: adder.status
                : rt_fail_memory(error);
}
