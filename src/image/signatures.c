/*
 * Which parameter of a function arrives in which integer register. Optimised code says so, in the locations
 * of its parameters. Otherwise it follows from their types, by the rules of the x86-64 System V ABI.
 */
#include "image/units.h"

#include <dwarf.h>

enum {
    WORD = 8,
    LARGEST_IN_REGISTERS = 2 * WORD,
    VECTOR_REGISTERS = 8,
    MOST_MEMBERS = 256,
    MOST_PARAMETERS = 256
};

/* The class of each word of a value. Where members share a word, the greater class wins. */
enum class { NO_CLASS, VECTOR, INTEGER, IN_MEMORY, UNKNOWN };

struct passing {
    enum class words[LARGEST_IN_REGISTERS / WORD];
    uint64_t size;
    unsigned members_left; /* bounds the work on a damaged type */
    bool is_scalar;
};

static uint64_t number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) == 0 ? number : 0;
}

/* Without typedefs and qualifiers. False for void, and for a type that cannot be read. */
static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) &&
           dwarf_peel_type(type, type) == 0;
}

static bool is_pointer(int tag)
{
    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
           tag == DW_TAG_rvalue_reference_type || tag == DW_TAG_unspecified_type;
}

static bool is_record(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* 0 if it is not known. */
static uint64_t size_of(Dwarf_Die *type)
{
    Dwarf_Word size;
    return is_pointer(dwarf_tag(type)) ? WORD : dwarf_aggregate_size(type, &size) == 0 ? size : 0;
}

static void mark(struct passing *passing, uint64_t offset, uint64_t size, enum class class)
{
    for (size_t i = 0; i < RT_COUNT(passing->words); i++)
        if (class >= IN_MEMORY || (offset < (i + 1) * WORD && offset + size > i * WORD))
            passing->words[i] = RT_MAX(passing->words[i], class);
}

static void classify_at(struct passing *passing, Dwarf_Die *type, uint64_t offset, uint64_t size);

/* C++ passes a class by address if it has its own copy constructor or destructor. gcc does not say which do.
 */
static bool may_go_by_address(Dwarf_Die *record)
{
    Dwarf_Die child;
    unsigned left = MOST_MEMBERS;

    if (dwarf_hasattr(record, DW_AT_calling_convention))
        return false;
    for (int status = dwarf_child(record, &child); !status && left--;
         status = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_subprogram || dwarf_tag(&child) == DW_TAG_inheritance)
            return true;
    return false;
}

static void classify_members(struct passing *passing, Dwarf_Die *record, uint64_t offset)
{
    Dwarf_Die child, type;

    for (int status = dwarf_child(record, &child); !status && passing->words[0] != UNKNOWN;
         status = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if (!passing->members_left--)
            mark(passing, 0, 0, UNKNOWN);
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || dwarf_hasattr(&child, DW_AT_declaration))
            continue;
        uint64_t place = offset + number_of(&child, DW_AT_data_member_location);
        if (dwarf_hasattr(&child, DW_AT_bit_size))
            mark(passing, place + number_of(&child, DW_AT_data_bit_offset) / 8, 1, INTEGER);
        else if (type_of(&child, &type))
            classify_at(passing, &type, place, size_of(&type));
        else
            mark(passing, 0, 0, UNKNOWN);
    }
}

/* `size` is larger than the type's own for the elements of an array. */
static void classify_at(struct passing *passing, Dwarf_Die *type, uint64_t offset, uint64_t size)
{
    int tag = dwarf_tag(type);
    uint64_t encoding = number_of(type, DW_AT_encoding), own_size = size_of(type);
    bool is_float = tag == DW_TAG_base_type && (encoding == DW_ATE_float || encoding == DW_ATE_complex_float);
    bool is_integer =
        is_pointer(tag) || tag == DW_TAG_enumeration_type || (tag == DW_TAG_base_type && !is_float);
    Dwarf_Die element;

    if (passing->words[0] == UNKNOWN || !passing->members_left-- || !own_size) {
        mark(passing, 0, 0, UNKNOWN);
        return;
    }
    if (is_float && own_size > WORD && encoding == DW_ATE_float) /* long double */
        mark(passing, 0, 0, IN_MEMORY);
    else if (is_float || is_integer)
        mark(passing, offset, size, offset % RT_MIN(own_size, 4U) ? IN_MEMORY : is_float ? VECTOR : INTEGER);
    else if (tag == DW_TAG_array_type && !dwarf_hasattr(type, DW_AT_GNU_vector) && type_of(type, &element))
        classify_at(passing, &element, offset, size);
    else if (is_record(tag) && size == own_size && !may_go_by_address(type))
        classify_members(passing, type, offset);
    else
        mark(passing, 0, 0, UNKNOWN);
}

/* For a parameter, or for a function's result. */
static struct passing passing_of(Dwarf_Die *die, bool is_result)
{
    struct passing passing = { .members_left = MOST_MEMBERS };
    Dwarf_Die type;

    if (!type_of(die, &type))
        return (struct passing){ { dwarf_hasattr_integrate(die, DW_AT_type) || !is_result ? UNKNOWN
                                                                                          : NO_CLASS } };
    bool in_record = is_record(dwarf_tag(&type));
    passing.size = size_of(&type);
    passing.is_scalar = !in_record && passing.size <= WORD;
    if (in_record && number_of(&type, DW_AT_calling_convention) == DW_CC_pass_by_reference)
        passing.words[0] = is_result ? IN_MEMORY : INTEGER;
    else if (in_record && passing.size > LARGEST_IN_REGISTERS)
        passing.words[0] = !is_result && may_go_by_address(&type) ? UNKNOWN : IN_MEMORY;
    else
        classify_at(&passing, &type, 0, passing.size);
    return passing;
}

static struct retread_argument argument_of(Dwarf_Die *parameter, const struct passing *passing)
{
    Dwarf_Attribute attribute;
    return (
        struct retread_argument){ dwarf_formstring(dwarf_attr_integrate(parameter, DW_AT_name, &attribute)),
                                  passing->is_scalar ? passing->size : 0 };
}

static unsigned count_words(const struct passing *passing, enum class class)
{
    return (passing->words[0] == class) + (passing->words[1] == class);
}

/* The registers that the parameters so far have taken. */
struct assignment {
    unsigned integers, vectors;
    bool is_lost; /* a parameter's type did not say how it is passed, so later ones are not known either */
};

static void assign_by_type(struct assignment *taken, Dwarf_Die *parameter,
                           struct retread_signature *signature)
{
    struct passing passing = passing_of(parameter, false);
    unsigned integers = count_words(&passing, INTEGER), vectors = count_words(&passing, VECTOR);

    taken->is_lost |= passing.words[0] == UNKNOWN;
    if (taken->is_lost || taken->integers + integers > RETREAD_ARGUMENT_REGISTERS ||
        taken->vectors + vectors > VECTOR_REGISTERS)
        return;
    taken->vectors += vectors;
    while (integers--)
        signature->arguments[taken->integers++] = argument_of(parameter, &passing);
}

static void assign_by_location(Dwarf_Die *parameter, uint64_t entry_address,
                               struct retread_signature *signature)
{
    static const uint8_t registers[RETREAD_ARGUMENT_REGISTERS] = { DW_OP_reg5, DW_OP_reg4, DW_OP_reg1,
                                                                   DW_OP_reg2, DW_OP_reg8, DW_OP_reg9 };
    struct passing passing = passing_of(parameter, false);
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;

    if (!dwarf_attr(parameter, DW_AT_location, &attribute) ||
        dwarf_getlocation_addr(&attribute, entry_address, &operations, &count, 1) != 1)
        return;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *found = memchr(registers, operations[i].atom, sizeof registers);
        if (found)
            signature->arguments[found - registers] = argument_of(parameter, &passing);
    }
}

/* Compilers change the parameters of their own copies of a function, and other languages have other rules. */
static bool follows_abi(struct rt_dwarf *dwarf, Dwarf_Die *unit_die, Dwarf_Die *die, uint64_t entry)
{
    const struct retread_symbol *symbol = retread_binary_symbol(dwarf->binary, entry);
    uint64_t language = number_of(unit_die, DW_AT_language);

    return language != DW_LANG_Go && language != DW_LANG_Rust && language != DW_LANG_Mips_Assembler &&
           number_of(die, DW_AT_calling_convention) <= DW_CC_normal &&
           !(symbol && strchr(symbol->linker_name, '.'));
}

/* The same entry, through a handle that has the sections of locations. False when memory runs out. */
static bool reopen_with_locations(struct rt_dwarf *dwarf, Dwarf_Die *die)
{
    struct rt_dwarf_handle *handle = &dwarf->with_locations;
    Dwarf_Die reopened;

    if (!handle->headers) {
        free(RT_TAKE(dwarf->main.sections.buffers[RT_DEBUG_LOC]));
        free(RT_TAKE(dwarf->main.sections.buffers[RT_DEBUG_LOCLISTS]));
        if (!rt_debug_sections_read(&dwarf->main.sections, dwarf->main_elf, RT_DEBUG_LOC,
                                    RT_DEBUG_LOCLISTS) ||
            !rt_dwarf_handle_open(handle, &dwarf->main.sections))
            return false;
        if (handle->dwarf && dwarf->shared.handle.dwarf)
            dwarf_setalt(handle->dwarf, dwarf->shared.handle.dwarf);
    }
    if (dwarf_offdie(handle->dwarf, dwarf_dieoffset(die), &reopened))
        *die = reopened;
    return true;
}

/* The entry of the function as the source has it, which lists all parameters in their order. */
static Dwarf_Die origin_of(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    return dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin) ? origin : *die;
}

static void assign_all_by_type(Dwarf_Die *die, struct retread_signature *signature)
{
    struct passing result = passing_of(die, true);
    struct assignment taken = { .is_lost = result.words[0] == UNKNOWN };
    Dwarf_Die origin = origin_of(die), child;
    unsigned left = MOST_PARAMETERS;

    taken.integers = result.words[0] == IN_MEMORY && !result.is_scalar && result.size != LARGEST_IN_REGISTERS;
    taken.is_lost |= result.words[0] == IN_MEMORY && result.size == LARGEST_IN_REGISTERS; /* or long double */
    for (int status = dwarf_child(&origin, &child); !status && left--;
         status = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_formal_parameter)
            assign_by_type(&taken, &child, signature);
        taken.is_lost |= tag == DW_TAG_unspecified_parameters || tag == DW_TAG_GNU_formal_parameter_pack;
    }
    if (!taken.is_lost)
        signature->argument_count = taken.integers;
    signature->has_result = result.words[0] >= INTEGER || result.words[1] == INTEGER;
    signature->result_size = result.is_scalar && signature->has_result ? result.size : 0;
}

/* Below -g2, and in assembly, a function has no types at all, and must not pass for one without parameters.
 */
static bool has_types(Dwarf_Die *die)
{
    Dwarf_Die origin = origin_of(die), child;
    unsigned left = MOST_PARAMETERS;

    for (int status = dwarf_child(&origin, &child); !status && left--;
         status = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_formal_parameter)
            return true;
    return dwarf_hasattr_integrate(die, DW_AT_type) || dwarf_hasattr_integrate(die, DW_AT_prototyped);
}

bool rt_read_signature(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit,
                       const struct rt_subprogram *subprogram, struct retread_signature *signature)
{
    Dwarf_Die die = subprogram->die, child;
    unsigned left = MOST_PARAMETERS;
    uint64_t address;

    if (follows_abi(dwarf, unit->split ? &unit->split->die : &unit->die, &die, subprogram->entry) &&
        has_types(&die))
        assign_all_by_type(&die, signature);
    if (signature->argument_count < RETREAD_ARGUMENT_REGISTERS || unit->split ||
        !retread_binary_link_address(dwarf->binary, subprogram->entry, &address))
        return true;
    if (!reopen_with_locations(dwarf, &die))
        return false;
    for (int status = dwarf_child(&die, &child); !status && left--; status = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_formal_parameter)
            assign_by_location(&child, address, signature);
    return true;
}
