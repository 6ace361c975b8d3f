#include "probe/user.h"

#include "base/error.h"
#include "image/binary.h"
#include "image/symbols.h"
#include "probe/suggest.h"
#include "symbolize/identity.h"
#include "x86/decode.h"

#include <inttypes.h>

static enum retread_status refuse_unknown(const struct retread_probe *probe, struct retread_binary *binary,
                                          struct retread_error *error)
{
    struct rt_suggestions suggestions = { .wanted = probe->symbol };
    const struct retread_symbol *symbols;
    struct rt_demangled demangled;
    size_t count, length = strlen(probe->symbol);
    const char *path = retread_binary_path(binary);

    RT_TRY(retread_binary_symbols(binary, &symbols, &count, error));
    for (size_t i = 0; i < count; i++) {
        const char *name = symbols[i].linker_name;
        if (rt_demangle(name, strchr(probe->symbol, '('), &demangled))
            name = demangled.text;
        if (strncmp(name, probe->symbol, length) == 0 && strcmp(name + length, "@plt") == 0)
            return rt_fail(
                error, RETREAD_ERR_NOT_FOUND,
                "%s takes '%s' from a library: name that, as in libc.so.6:%s, or write %s:%s@plt for "
                "this file's calls alone",
                path, probe->symbol, probe->symbol, probe->file ?: "", probe->symbol);
        rt_suggestions_offer(&suggestions, name);
    }
    struct rt_name_list near = rt_suggestions_list(&suggestions);
    return rt_fail(error, RETREAD_ERR_NOT_FOUND, "%s has no function '%.200s': %s%s", path, probe->symbol,
                   near.count ? "near matches are "
                              : "if it is inlined, name a caller; if the file is stripped, install its debug "
                                "file or write FILE:ADDRESS",
                   near.text);
}

static enum retread_status add_site(const struct retread_probe *probe, const struct retread_binary *binary,
                                    const struct retread_symbol *symbol, struct rt_probe_sites *sites,
                                    struct retread_error *error)
{
    for (size_t i = 0; i < sites->count; i++)
        if (sites->offsets[i] == symbol->offset + probe->number)
            return RETREAD_OK;
    if (symbol->flags & RETREAD_SYMBOL_IFUNC)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "'%s' in %s only chooses an implementation as the program loads (an IFUNC): name "
                       "that implementation, or a caller's stub, as in :%s@plt",
                       probe->symbol, retread_binary_path(binary), probe->symbol);
    if (probe->number && probe->number >= symbol->size)
        return rt_fail(error, RETREAD_ERR_ARGUMENT,
                       "'%s' is past the end of the function: give an offset below 0x%" PRIx64, probe->text,
                       symbol->size);
    if (sites->count == RT_MOST_SITES)
        return rt_fail(error, RETREAD_ERR_LIMIT,
                       "'%s' names more than %d functions: add its parameters, or write FILE:ADDRESS",
                       probe->text, RT_MOST_SITES);
    sites->offsets[sites->count++] = symbol->offset + probe->number;
    return RETREAD_OK;
}

/* RT_NAME_DIFFERS for a piece of a function, at which no call begins. */
static enum rt_name_match match_symbol(struct retread_binary *binary, const struct retread_symbol *symbol,
                                       const char *wanted, const char **matched)
{
    const struct rt_identity *identity = rt_identity_of(binary, symbol);

    if (!identity || rt_is_function_piece(symbol->linker_name))
        return RT_NAME_DIFFERS;
    return rt_match_function(binary, identity, wanted, matched);
}

/* All that the name fits must be overloads, instances or copies of one function. */
static enum retread_status find_by_last_name(const struct retread_probe *probe, struct retread_binary *binary,
                                             struct rt_probe_sites *sites, struct retread_error *error)
{
    struct rt_demangled first, other;
    const char *matched;

    RT_EACH (symbol, &binary->symbols->functions) {
        if (symbol->flags & RETREAD_SYMBOL_PLT || !match_symbol(binary, symbol, probe->symbol, &matched))
            continue;
        rt_common_name(matched, sites->count ? &other : &first);
        if (sites->count && strcmp(first.text, other.text) != 0)
            return rt_fail(
                error, RETREAD_ERR_MISMATCH,
                "'%.200s' ends the names of several functions in %s, among them '%.150s' and '%.150s': "
                "give more of the name",
                probe->symbol, retread_binary_path(binary), first.text, other.text);
        RT_TRY(add_site(probe, binary, symbol, sites, error));
    }
    return RETREAD_OK;
}

static const struct rt_segment *code_at(const struct rt_elf *elf, uint64_t address)
{
    const struct rt_segment *segment = rt_elf_segment_at_address(elf, address);
    return segment && segment->executable ? segment : NULL;
}

/* objdump prints an address such as a1b0, which reads as a name. One without a digit is more likely a word.
 */
static void try_as_address(const struct retread_probe *probe, const struct rt_elf *elf,
                           struct rt_probe_sites *sites)
{
    char *end;
    uint64_t address = strtoull(probe->symbol, &end, 16);
    const struct rt_segment *segment = code_at(elf, address);

    if (segment && !*end && !probe->number && strpbrk(probe->symbol, "0123456789") &&
        address >= rt_elf_first_code_address(elf))
        sites->offsets[sites->count++] = address - segment->address + segment->offset;
}

static enum retread_status find_symbols(const struct retread_probe *probe, struct retread_binary *binary,
                                        struct rt_probe_sites *sites, struct retread_error *error)
{
    const struct retread_symbol *symbol = NULL, *symbols;
    const char *matched;
    bool is_imported = false;
    size_t count, length = strlen(probe->symbol);

    while ((symbol = retread_binary_find_symbol(binary, probe->symbol, symbol)))
        if (!rt_is_function_piece(symbol->linker_name) || rt_is_function_piece(probe->symbol))
            RT_TRY(add_site(probe, binary, symbol, sites, error));
    sites->exact_count = sites->count;
    if (sites->count && probe->number) /* an offset means nothing in a copy */
        return RETREAD_OK;

    RT_TRY(retread_binary_symbols(binary, &symbols, &count, error));
    for (size_t i = 0; i < count; i++) {
        const char *name = symbols[i].linker_name;
        is_imported |= !strncmp(name, probe->symbol, length) && !strcmp(name + length, "@plt");
        if (match_symbol(binary, &symbols[i], probe->symbol, &matched) == RT_NAME_MATCHES)
            RT_TRY(add_site(probe, binary, &symbols[i], sites, error));
    }
    if (!sites->count && !is_imported)
        RT_TRY(find_by_last_name(probe, rt_binary_original(binary), sites, error));
    if (!sites->count)
        try_as_address(probe, &binary->elf, sites);
    return sites->count ? RETREAD_OK : refuse_unknown(probe, binary, error);
}

/* Inside an instruction, a breakpoint would never fire, and a uprobe would damage the code. */
static enum retread_status check_boundary(const struct retread_probe *probe, struct retread_binary *binary,
                                          const struct rt_elf *elf, uint64_t offset,
                                          struct retread_error *error)
{
    const struct retread_symbol *function = retread_binary_symbol(binary, offset);
    enum retread_mode mode = elf->header.e_machine == EM_386 ? RETREAD_MODE_32 : RETREAD_MODE_64;
    struct rt_x86_instruction instruction;

    for (uint64_t start = function ? function->offset : offset; start < offset && start < elf->size;
         start += instruction.length) {
        uint8_t bytes[RT_X86_LOOKAHEAD] = { 0 };
        memcpy(bytes, elf->bytes + start, RT_MIN(sizeof bytes, elf->size - start));
        if (!rt_x86_decode(bytes, mode, &instruction))
            break;
        if (start + instruction.length > offset)
            return rt_fail(error, RETREAD_ERR_ARGUMENT,
                           "'%s' is inside an instruction: the nearest ones start at +0x%" PRIx64
                           " and +0x%" PRIx64 " in %s",
                           probe->text, start - function->offset,
                           start + instruction.length - function->offset,
                           rt_symbol_shown_name(binary, function));
    }
    return RETREAD_OK;
}

enum retread_status rt_probe_sites(const struct retread_probe *probe, struct retread_binary *binary,
                                   struct rt_probe_sites *sites, struct retread_error *error)
{
    const struct rt_elf *elf;
    sites->count = sites->exact_count = 0;
    RT_TRY(rt_binary_elf(binary, &elf, error));
    if (probe->symbol) {
        RT_TRY(find_symbols(probe, binary, sites, error));
    } else {
        const struct rt_segment *segment = code_at(elf, probe->number);
        if (!segment)
            return rt_fail(error, RETREAD_ERR_NOT_MAPPED,
                           "%s has no code at 0x%" PRIx64
                           ": give the address in hexadecimal, as nm or objdump shows it, and not that in a "
                           "running process",
                           retread_binary_path(binary), probe->number);
        sites->offsets[sites->count++] = probe->number - segment->address + segment->offset;
    }
    for (size_t i = 0; i < sites->count; i++)
        RT_TRY(check_boundary(probe, binary, elf, sites->offsets[i], error));
    return binary->finder->lacked_memory ? rt_fail_memory(error) : RETREAD_OK;
}
