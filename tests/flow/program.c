#include "flow/program.h"

#include "base/util.h"
#include "support/testing.h"

struct encoding {
    const char *bytes;
    uint8_t length, branch, displacement_bytes;
};

#define FORM(text, ...)                                                                                      \
    {                                                                                                        \
        text, sizeof(text) - 1, __VA_ARGS__                                                                  \
    }

static const struct encoding ordinary[] = {
    FORM("\x90"),
    FORM("\x48\x89\xe5"),
    FORM("\x48\x8d\x84\x24\x00\x01\x00\x00"),
    FORM("\x66\x81\x00\xc3\xe8"),
    FORM("\x49\xb8\xe8\xe8\xe8\xe8\xc3\xc3\xc3\xc3"),
    FORM("\xc5\xfd\x70\xc1\x74"),
    FORM("\xf3\xaa"),
};

static const struct encoding conditional = FORM("\x0f\x85\0\0\0\0", RETREAD_BRANCH_CONDITIONAL, 4),
                             jump = FORM("\xe9\0\0\0\0", RETREAD_BRANCH_JUMP, 4),
                             call = FORM("\xe8\0\0\0\0", RETREAD_BRANCH_CALL, 4),
                             call_next = FORM("\xe8\0\0\0\0", RETREAD_BRANCH_CALL_NEXT, 4),
                             indirect_jump = FORM("\xff\xe0", RETREAD_BRANCH_INDIRECT_JUMP),
                             indirect_call = FORM("\xff\x50\x08", RETREAD_BRANCH_INDIRECT_CALL),
                             system_call = FORM("\x0f\x05", RETREAD_BRANCH_FAR_CALL),
                             near_return = FORM("\xc3", RETREAD_BRANCH_RETURN),
                             ptwrite = FORM("\xf3\x0f\xae\xe0");

static void add(struct module *module, const struct encoding *encoding, uint32_t target,
                uint8_t taken_percent)
{
    assert_true(RT_PUSH(&module->instructions,
                        (struct instruction){ module->code.count, target, module->functions.count - 1,
                                              encoding->length, encoding->branch, taken_percent,
                                              encoding == &ptwrite }));
    for (size_t i = 0; i < encoding->length; i++)
        assert_true(RT_PUSH(&module->code, (uint8_t)encoding->bytes[i]));
}

static void add_function(struct module *module, uint64_t *random, unsigned functions_after)
{
    static const uint8_t biases[] = { 2, 10, 50, 50, 80 };
    uint32_t first = module->instructions.count,
             last = first + 1 + test_below(random, test_below(random, 8) ? 12 : 90);
    /* Some functions only call on, so that many calls come with no packet between them. */
    bool is_wrapper = !test_below(random, 3), is_straight = !test_below(random, 8);

    assert_true(RT_PUSH(&module->functions, first));
    for (uint32_t at = first; at < last; at++) {
        unsigned kind = is_wrapper && at == first ? 30 : is_straight ? 999 : test_below(random, 100);
        if (kind < 25)
            add(module, &conditional, first + test_below(random, last - first + 1),
                biases[test_below(random, RT_COUNT(biases))]);
        else if (kind < 34 && functions_after)
            add(module, &call, module->functions.count + test_below(random, RT_MIN(functions_after, 4)), 0);
        else if (kind < 38)
            add(module, &jump, at + 1 + test_below(random, last - at), 0);
        else if (kind < 44)
            add(module, kind & 1 ? &indirect_call : &indirect_jump, 0, 0);
        else if (kind == 44)
            add(module, &call_next, at + 1, 0);
        else if (kind == 45 && !test_below(random, 8))
            add(module, test_below(random, 2) ? &system_call : &ptwrite, 0, 0);
        else
            add(module, &ordinary[test_below(random, RT_COUNT(ordinary))], 0, 0);
    }
    add(module, &near_return, 0, 0);
}

void module_generate(struct module *module, uint64_t *random, unsigned function_count)
{
    *module = (struct module){ 0 };
    for (unsigned i = 0; i < function_count; i++)
        add_function(module, random, function_count - 1 - i);
    RT_EACH (instruction, &module->instructions) {
        if (instruction->branch == RETREAD_BRANCH_NONE || instruction->branch > RETREAD_BRANCH_CONDITIONAL)
            continue;
        if (instruction->branch == RETREAD_BRANCH_CALL)
            instruction->target = module->functions.items[instruction->target];
        uint32_t end = instruction->offset + instruction->length;
        uint32_t displacement = module->instructions.items[instruction->target].offset - end;
        memcpy(module->code.items + end - sizeof displacement, &displacement, sizeof displacement);
    }
}

void module_release(struct module *module)
{
    RT_RELEASE(&module->instructions);
    RT_RELEASE(&module->functions);
    RT_RELEASE(&module->code);
}
