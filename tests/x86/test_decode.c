/* The length decoder, against Zydis and, for what Zydis 4.0 does not know, against Intel's manuals. */
#include "support/testing.h"

#include "base/util.h"
#include "x86/decode.h"

#include <Zydis/Zydis.h>
#include <link.h>
#include <stdio.h>

static const enum retread_mode modes[] = { RETREAD_MODE_16, RETREAD_MODE_32, RETREAD_MODE_64 };

static bool ask_zydis(const uint8_t *bytes, enum retread_mode mode, ZydisDecodedInstruction *instruction)
{
    static const ZydisMachineMode machines[] = { ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_MACHINE_MODE_LEGACY_32,
                                                 ZYDIS_MACHINE_MODE_LONG_64 };
    static const ZydisStackWidth widths[] = { ZYDIS_STACK_WIDTH_16, ZYDIS_STACK_WIDTH_32,
                                              ZYDIS_STACK_WIDTH_64 };
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, machines[mode - RETREAD_MODE_16], widths[mode - RETREAD_MODE_16]);
    return ZYAN_SUCCESS(
               ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, RT_X86_LOOKAHEAD, instruction)) &&
           instruction->meta.isa_ext != ZYDIS_ISA_EXT_KNC &&
           instruction->meta.isa_ext != ZYDIS_ISA_EXT_KNCE &&
           instruction->meta.isa_ext != ZYDIS_ISA_EXT_KNCV; /* Knights Corner has no PT */
}

static enum retread_branch branch_of(const ZydisDecodedInstruction *instruction)
{
    bool far = instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR,
         direct = instruction->raw.imm[0].is_relative;

    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return far ? RETREAD_BRANCH_FAR_JUMP : direct ? RETREAD_BRANCH_JUMP : RETREAD_BRANCH_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        if (!direct)
            return far ? RETREAD_BRANCH_FAR_CALL : RETREAD_BRANCH_INDIRECT_CALL;
        return instruction->raw.imm[0].value.s ? RETREAD_BRANCH_CALL : RETREAD_BRANCH_CALL_NEXT;
    case ZYDIS_MNEMONIC_RET: return far ? RETREAD_BRANCH_FAR_RETURN : RETREAD_BRANCH_RETURN;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_INTO:
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_VMCALL: return RETREAD_BRANCH_FAR_CALL;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_UIRET:
    case ZYDIS_MNEMONIC_SYSRET:
    case ZYDIS_MNEMONIC_SYSEXIT:
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME: return RETREAD_BRANCH_FAR_RETURN;
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_XEND: return RETREAD_BRANCH_NONE;
    default:
        return instruction->meta.category == ZYDIS_CATEGORY_COND_BR ? RETREAD_BRANCH_CONDITIONAL
                                                                    : RETREAD_BRANCH_NONE;
    }
}

static enum rt_x86_role role_of(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_PTWRITE: /* the processor refuses it after an operand-size prefix */
        return instruction->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE ? RT_X86_ORDINARY : RT_X86_PTWRITE;
    case ZYDIS_MNEMONIC_VMPTRLD: return RT_X86_VMPTRLD;
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME: return RT_X86_VM_ENTRY;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ: return RT_X86_INTERRUPT_RETURN;
    case ZYDIS_MNEMONIC_UIRET: return RT_X86_UIRET;
    case ZYDIS_MNEMONIC_MOV:
        return instruction->opcode == 0x22 && instruction->raw.modrm.reg == 3 ? RT_X86_MOV_CR3
                                                                              : RT_X86_ORDINARY;
    default: return RT_X86_ORDINARY;
    }
}

/* Returns the length, or 0 if Zydis sees no instruction. */
static unsigned compare(const uint8_t *bytes, enum retread_mode mode)
{
    ZydisDecodedInstruction theirs;
    struct rt_x86_instruction ours;
    bool valid = rt_x86_decode(bytes, mode, &ours);

    if (!ask_zydis(bytes, mode, &theirs))
        return 0;
    enum retread_branch branch = branch_of(&theirs);
    bool direct = branch != RETREAD_BRANCH_NONE && branch <= RETREAD_BRANCH_CONDITIONAL;
    if (!valid || ours.length != theirs.length || ours.branch != branch || ours.role != role_of(&theirs) ||
        ours.displacement != (direct ? theirs.raw.imm[0].value.s : 0))
        fail_msg("%d-bit %s, %016lx%016lx: length %u for %u, branch %u for %u, role %u", 8 << mode,
                 ZydisMnemonicGetString(theirs.mnemonic), __builtin_bswap64(rt_load(bytes, 8)),
                 __builtin_bswap64(rt_load(bytes + 8, 8)), ours.length, theirs.length, ours.branch, branch,
                 ours.role);
    return theirs.length;
}

/* Uniform bytes would seldom have prefixes, or come to the later opcode maps. */
static void invent(uint64_t *seed, uint8_t bytes[static RT_X86_LOOKAHEAD])
{
    static const uint8_t prefixes[] = {
        0x66, 0x66, 0x67, 0xf2, 0xf3, 0xf0, 0x2e, 0x64, 0x41, 0x44, 0x48, 0x4f
    };
    static const char *const escapes[] = { "",
                                           "",
                                           "\x0f",
                                           "\x0f",
                                           "\x0f\x01",
                                           "\x0f\x38",
                                           "\x0f\x3a",
                                           "\xc5",
                                           "\xc4\xe1",
                                           "\xc4\xe2",
                                           "\xc4\xe3",
                                           "\x8f\xe8",
                                           "\x8f\xe9",
                                           "\x8f\xea",
                                           "\x62\xf1\x7c",
                                           "\x62\xf2\x7d",
                                           "\x62\xf3\xfd",
                                           "\x62\xf5\x7c",
                                           "\x62\xf6\x7d" };
    size_t count = test_below(seed, 2) ? 0 : test_below(seed, test_below(seed, 8) ? 3 : 17);
    const char *escape = escapes[test_below(seed, RT_COUNT(escapes))];

    for (size_t i = 0; i < RT_X86_LOOKAHEAD; i += sizeof(uint64_t))
        memcpy(bytes + i, &(uint64_t){ test_random(seed) }, sizeof(uint64_t));
    for (size_t i = 0; i < count; i++)
        bytes[i] = prefixes[test_below(seed, RT_COUNT(prefixes))];
    for (size_t i = 0; escape[i]; i++)
        bytes[count + i] = escape[i];
}

static void random_instructions_agree_in_every_mode(void **state)
{
    enum { ROUNDS = 1000000 };
    uint64_t seed = 1;
    uint8_t bytes[RT_X86_LOOKAHEAD];
    (void)state;

    for (size_t mode = 0; mode < RT_COUNT(modes); mode++) {
        unsigned known = 0;
        for (unsigned round = 0; round < ROUNDS; round++) {
            invent(&seed, bytes);
            known += compare(bytes, modes[mode]) != 0;
        }
        assert_true(known > ROUNDS / 10);
    }
}

static int sweep_object(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        const uint8_t *code = (const uint8_t *)(object->dlpi_addr + part->p_vaddr);
        if (part->p_type == PT_LOAD && part->p_flags & PF_X)
            for (size_t at = 0; at + RT_X86_LOOKAHEAD <= part->p_filesz; ++*(size_t *)count)
                at += compare(code + at, RETREAD_MODE_64) ?: 1;
    }
    return 0;
}

/* The C library brings its hand-written vector code. */
static void this_program_and_its_libraries_agree(void **state)
{
    size_t count = 0;
    (void)state;
    dl_iterate_phdr(sweep_object, &count);
    assert_true(count > 100000);
}

static void newer_instructions_have_their_lengths(void **state)
{
#define CODE(text) text, sizeof(text) - 1
    static const struct {
        uint8_t bytes[RT_X86_LOOKAHEAD];
        uint8_t length, branch, role;
    } cases[] = {
        { CODE("\xd5\x00\xa1\1\2\3\4\5\6\7\7"), RETREAD_BRANCH_INDIRECT_JUMP }, /* jmpabs */
        { CODE("\xd5\x10\xff\xd0"), RETREAD_BRANCH_INDIRECT_CALL },             /* call r16 */
        { CODE("\xd5\x18\xb8\1\2\3\4\5\6\7\7") },                               /* mov r16, imm64 */
        { CODE("\xd5\x98\xaf\x44\x24\x08") },                                   /* imul, in map 1 */
        { CODE("\xd5\x08\x50") },                                               /* pushp */
        { CODE("\x62\xf4\x7c\x18\x81\xc3\1\2\3\4") },                           /* add eax, ebx, imm32 */
        { CODE("\x62\xf4\x7d\x18\x81\xc3\1\2") },                               /* add ax, bx, imm16 */
        { CODE("\x62\xf4\x64\x18\xff\xf0") },                                   /* push2 */
        { CODE("\xf3\x0f\x01\xca"), RETREAD_BRANCH_FAR_RETURN, RT_X86_INTERRUPT_RETURN }, /* eretu */
        { CODE("\xf2\x0f\x01\xca"), RETREAD_BRANCH_FAR_RETURN, RT_X86_INTERRUPT_RETURN }, /* erets */
        { CODE("\xf2\x0f\x00\xf0") },                                                     /* lkgs */
        { CODE("\x0f\x01\xc6") },                                                         /* wrmsrns */
        { CODE("\xc4\xe2\x69\xe4\x08") },                                                 /* cmpzxadd */
        { CODE("\xc4\xe2\xf1\xb4\xc2") },                                                 /* vpmadd52luq */
        { CODE("\xc4\xe2\x7f\xcc\xc1") },                                                 /* vsha512msg1 */
        { CODE("\xc4\xe7\x7b\xf8\xc0\1\2\3\4") },                                         /* urdmsr */
    };
    (void)state;

    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        struct rt_x86_instruction found;
        char text[128];
        assert_true(rt_x86_decode(cases[i].bytes, RETREAD_MODE_64, &found));
        assert_int_equal(found.length, cases[i].length);
        assert_int_equal(found.branch, cases[i].branch);
        assert_int_equal(found.role, cases[i].role);
        assert_ok(retread_disassemble(cases[i].bytes, found.length, 0, RETREAD_MODE_64, RETREAD_SYNTAX_INTEL,
                                      text, sizeof text, &error));
        assert_true(*text);
    }
}

static void a_run_is_its_instructions_one_by_one(void **state)
{
    enum { MOST = 15, SIZE = 64 };
    uint64_t seed = 2;
    (void)state;

    for (unsigned round = 0; round < 100000; round++) {
        uint8_t bytes[SIZE + RT_X86_LOOKAHEAD], lengths[MOST];
        enum retread_mode mode = modes[round % RT_COUNT(modes)];
        size_t available = test_below(&seed, SIZE + 1), size, used = 0;
        struct rt_x86_instruction last, next, expected = { 0 };
        unsigned count = 0;

        for (size_t at = 0; at < sizeof bytes; at += RT_X86_LOOKAHEAD)
            invent(&seed, bytes + at);
        unsigned found = rt_x86_decode_run(bytes, available, mode, lengths, MOST, &size, &last);
        while (count < MOST && !(expected.branch | expected.role) &&
               rt_x86_decode(bytes + used, mode, &next) && used + next.length <= available) {
            assert_true(count < found);
            assert_int_equal(lengths[count++], next.length);
            used += next.length;
            expected = next;
        }
        assert_int_equal(found, count);
        assert_int_equal(size, used);
        assert_true(last.branch == expected.branch && last.role == expected.role &&
                    last.displacement == expected.displacement && last.wraps16 == expected.wraps16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_instructions_agree_in_every_mode),
        cmocka_unit_test(this_program_and_its_libraries_agree),
        cmocka_unit_test(newer_instructions_have_their_lengths),
        cmocka_unit_test(a_run_is_its_instructions_one_by_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
