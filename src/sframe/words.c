#include "sframe/words.h"

/* The control word of a flexible row's value. */
enum { FROM_REGISTER = 1, FROM_MEMORY = 2, REGISTER_SHIFT = 3 };

/* s390x has two extras in plain rows: a filler for the return address and, in version 2, registers. */
static bool has_filler(const struct rt_sframe_header *header)
{
    return header->abi == RT_SFRAME_ABI_S390X;
}

static bool odd_words_are_registers(const struct rt_sframe_header *header)
{
    return header->abi == RT_SFRAME_ABI_S390X && header->version == 2;
}

static struct retread_sframe_value fixed_value(int8_t offset)
{
    return offset ? rt_sframe_at_cfa(offset) : (struct retread_sframe_value){ 0 };
}

static const char *read_plain_value(const struct rt_sframe_header *header, int32_t word,
                                    struct retread_sframe_value *value)
{
    if (!odd_words_are_registers(header) || !(word & 1))
        *value = rt_sframe_at_cfa(word);
    else if (word > 0 && word >> 1 <= UINT16_MAX)
        *value = (struct retread_sframe_value){ RETREAD_SFRAME_REGISTER, word >> 1 };
    else
        return "a row names a register that does not exist";
    return NULL;
}

static const char *read_plain(const struct rt_sframe_header *header, const struct rt_sframe_machine *machine,
                              const struct rt_sframe_words *row, struct retread_sframe_rule *rule)
{
    const int32_t *word = row->words, *end = word + rt_sframe_word_count(row->info);
    const char *problem = NULL;

    rule->cfa.kind = RETREAD_SFRAME_REGISTER;
    rule->cfa.reg = row->info & RT_SFRAME_FROM_SP ? machine->sp : machine->fp;
    rule->cfa.offset = *word++;
    if (word < end && !header->fixed_ra) {
        if (*word || !has_filler(header))
            problem = read_plain_value(header, *word, &rule->ra);
        word++;
    }
    if (word < end && !header->fixed_fp && !problem)
        problem = read_plain_value(header, *word++, &rule->fp);
    return problem ?: word < end ? "a row has too many words" : NULL;
}

static const char *read_flexible(const struct rt_sframe_words *row, struct retread_sframe_rule *rule)
{
    struct retread_sframe_value *values[] = { &rule->cfa, &rule->ra, &rule->fp };
    const int32_t *word = row->words, *end = word + rt_sframe_word_count(row->info);
    uint32_t unsigned_bits = UINT32_MAX >> (32 - 8 * rt_sframe_word_size(row->info));

    for (size_t i = 0; i < RT_COUNT(values) && word < end; i++) {
        uint32_t control = *word++ & unsigned_bits, reg = control >> REGISTER_SHIFT;
        if (!control)
            continue;
        if (word == end || reg > UINT16_MAX || !(control & (FROM_REGISTER | FROM_MEMORY)))
            return "a flexible row has a malformed rule";
        if (!(control & FROM_REGISTER))
            *values[i] = rt_sframe_at_cfa(*word++);
        else
            *values[i] = (struct retread_sframe_value){ control & FROM_MEMORY ? RETREAD_SFRAME_AT_REGISTER
                                                                              : RETREAD_SFRAME_REGISTER,
                                                        reg, *word++ };
    }
    if (rule->cfa.kind != RETREAD_SFRAME_REGISTER && rule->cfa.kind != RETREAD_SFRAME_AT_REGISTER)
        return "a flexible row bases the CFA on no register";
    return word < end ? "a row has too many words" : NULL;
}

const char *rt_sframe_rule_of_words(const struct rt_sframe_header *header, enum rt_sframe_row_type type,
                                    const struct rt_sframe_words *row, struct retread_sframe_rule *rule)
{
    const struct rt_sframe_machine *machine = rt_sframe_machine_of_abi(header->abi);

    if (!rt_sframe_word_count(row->info)) {
        *rule = (struct retread_sframe_rule){ .flags = RETREAD_SFRAME_OUTERMOST };
        return header->version == 1 ? "a row has no words" : NULL;
    }
    *rule = (struct retread_sframe_rule){
        .fp = fixed_value(header->fixed_fp),
        .ra = fixed_value(header->fixed_ra),
        .flags = row->info & RT_SFRAME_IS_MANGLED ? RETREAD_SFRAME_MANGLED_RA : 0,
    };
    const char *problem =
        type == RT_SFRAME_FLEXIBLE ? read_flexible(row, rule) : read_plain(header, machine, row, rule);
    if (problem)
        return problem;
    int64_t offset = (int64_t)rule->cfa.offset * machine->cfa_scale + machine->cfa_bias;
    rule->cfa.offset = offset;
    return rule->cfa.offset == offset ? NULL : "a row's CFA offset does not fit in 32 bits";
}

struct word_list {
    struct rt_sframe_words *row;
    unsigned count, width; /* the code of the narrowest width that holds them all */
};

static void append(struct word_list *list, int32_t word, unsigned width)
{
    list->row->words[list->count++] = word;
    list->width = RT_MAX(list->width, width);
}

static void append_signed(struct word_list *list, int32_t word)
{
    append(list, word, (word != (int8_t)word) + (word != (int16_t)word));
}

static bool append_plain_value(struct word_list *list, const struct rt_sframe_header *header,
                               struct retread_sframe_value value)
{
    bool odd_is_register = odd_words_are_registers(header);

    if (value.kind == RETREAD_SFRAME_AT_CFA && !(odd_is_register && value.offset & 1))
        append_signed(list, value.offset);
    else if (value.kind == RETREAD_SFRAME_REGISTER && !value.offset && odd_is_register)
        append_signed(list, value.reg << 1 | 1);
    else
        return false;
    return true;
}

static const char *append_plain(struct word_list *list, const struct rt_sframe_header *header,
                                const struct rt_sframe_machine *machine,
                                const struct retread_sframe_rule *rule)
{
    static const char odd_ra[] = "the return address is not in its usual place, which needs version 3";
    bool saves_fp = rule->fp.kind != RETREAD_SFRAME_NOT_SAVED;

    if (rule->cfa.kind != RETREAD_SFRAME_REGISTER)
        return "the CFA is loaded from memory, which needs version 3";
    if (rule->cfa.reg != machine->sp && rule->cfa.reg != machine->fp)
        return "the CFA is based on neither the stack nor the frame pointer, which needs version 3";
    list->row->info |= rule->cfa.reg == machine->sp ? RT_SFRAME_FROM_SP : 0;
    append_signed(list, rule->cfa.offset);

    if (header->fixed_ra) {
        if (!rt_sframe_same_value(rule->ra, fixed_value(header->fixed_ra)))
            return odd_ra;
    } else if (rule->ra.kind != RETREAD_SFRAME_NOT_SAVED) {
        bool reads_as_filler = has_filler(header) && rt_sframe_same_value(rule->ra, rt_sframe_at_cfa(0));
        if (reads_as_filler || !append_plain_value(list, header, rule->ra))
            return odd_ra;
    } else if (saves_fp) {
        if (!has_filler(header))
            return "the frame pointer is saved and the return address is not, which needs version 3";
        append_signed(list, 0);
    }
    if (saves_fp && !append_plain_value(list, header, rule->fp))
        return "the frame pointer is not saved at an offset from the CFA, which needs version 3";
    return NULL;
}

static void append_flexible_value(struct word_list *list, struct retread_sframe_value value)
{
    uint32_t control = value.kind == RETREAD_SFRAME_REGISTER ? 0 : FROM_MEMORY;
    if (value.kind != RETREAD_SFRAME_AT_CFA)
        control |= FROM_REGISTER | value.reg << REGISTER_SHIFT;
    append(list, control, (control > UINT8_MAX) + (control > UINT16_MAX));
    append_signed(list, value.offset);
}

static const char *append_flexible(struct word_list *list, const struct rt_sframe_header *header,
                                   const struct retread_sframe_rule *rule)
{
    bool saves_fp = rule->fp.kind != RETREAD_SFRAME_NOT_SAVED;

    append_flexible_value(list, rule->cfa);
    if (rt_sframe_same_value(rule->ra, fixed_value(header->fixed_ra))) {
        if (saves_fp)
            append(list, 0, 0);
    } else if (rule->ra.kind == RETREAD_SFRAME_NOT_SAVED) {
        return "the return address is not saved, and this machine has no register for it";
    } else {
        append_flexible_value(list, rule->ra);
    }
    if (saves_fp)
        append_flexible_value(list, rule->fp);
    return NULL;
}

const char *rt_sframe_words_of_rule(const struct rt_sframe_header *header, enum rt_sframe_row_type type,
                                    const struct retread_sframe_rule *rule, struct rt_sframe_words *row)
{
    const struct rt_sframe_machine *machine = rt_sframe_machine_of_abi(header->abi);
    struct word_list list = { row };

    row->info = 0;
    /* Version 2 allows a row with no words, but the releases of binutils that write it misread one. */
    if (rule->flags & RETREAD_SFRAME_OUTERMOST)
        return header->version < 3 ? "it is an outermost frame, which needs version 3" : NULL;

    struct retread_sframe_rule stored = *rule;
    int64_t unbiased = (int64_t)rule->cfa.offset - machine->cfa_bias;
    if (unbiased % machine->cfa_scale)
        return "the CFA offset is not a multiple of 8";
    stored.cfa.offset = unbiased / machine->cfa_scale;

    const char *problem = type == RT_SFRAME_FLEXIBLE ? append_flexible(&list, header, &stored)
                                                     : append_plain(&list, header, machine, &stored);
    row->info |= list.count << 1 | list.width << 5;
    row->info |= rule->flags & RETREAD_SFRAME_MANGLED_RA ? RT_SFRAME_IS_MANGLED : 0;
    return problem;
}
