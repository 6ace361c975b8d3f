#include "unwind/stubs.h"

#include "unwind/cfi.h"

#include <sys/ucontext.h>

#define SAVED(name)                                                                                          \
    {                                                                                                        \
        RETREAD_SFRAME_AT_REGISTER, RT_CFI_SP, offsetof(ucontext_t, uc_mcontext.gregs[name])                 \
    }

const struct retread_sframe_rule rt_sigreturn_rule = { SAVED(REG_RSP), SAVED(REG_RBP), SAVED(REG_RIP),
                                                       RETREAD_SFRAME_SIGNAL_FRAME };

/* '?' stands for any byte. */
#define ENDBR "\xf3\x0f\x1e\xfa"
#define BND "\xf2"
#define PUSH_NUMBER "\x68????"
#define PUSH_SLOT "\xff\x35????"
#define JUMP "\xe9????"
#define JUMP_SLOT "\xff\x25????"
#define LOAD_SIGRETURN "\x48\xc7\xc0\x0f\0\0\0"
#define SYSCALL "\x0f\x05"
#define AROUND(before, after) before after, sizeof(before) - 1, sizeof(before after) - 1

/* The bytes around an address, and the size of the frame there; 0 stands for the signal frame. */
static const struct stub {
    const char *bytes;
    uint8_t before, size, frame_size;
} stubs[] = {
    { AROUND("", LOAD_SIGRETURN SYSCALL), 0 },
    { AROUND(LOAD_SIGRETURN, SYSCALL), 0 },
    /* The first entry of a PLT, which the others reach after a push. */
    { AROUND("", PUSH_SLOT JUMP_SLOT), 16 },
    { AROUND("", PUSH_SLOT BND JUMP_SLOT), 16 },
    { AROUND(PUSH_SLOT, JUMP_SLOT), 24 },
    { AROUND(PUSH_SLOT, BND JUMP_SLOT), 24 },
    /* The way to the dynamic loader, on a function's first call. */
    { AROUND(JUMP_SLOT, PUSH_NUMBER JUMP), 8 },
    { AROUND(JUMP_SLOT PUSH_NUMBER, JUMP), 16 },
    { AROUND("", ENDBR PUSH_NUMBER), 8 },
    { AROUND(ENDBR, PUSH_NUMBER), 8 },
    { AROUND(ENDBR PUSH_NUMBER, JUMP), 16 },
    { AROUND(ENDBR PUSH_NUMBER, BND JUMP), 16 },
    /* The jump to the function. */
    { AROUND("", JUMP_SLOT), 8 },
    { AROUND("", BND JUMP_SLOT), 8 },
    { AROUND("", ENDBR JUMP_SLOT), 8 },
    { AROUND("", ENDBR BND JUMP_SLOT), 8 },
};

static bool matches(const struct stub *stub, const uint8_t *code, uint64_t size, uint64_t offset)
{
    if (offset < stub->before || offset - stub->before + stub->size > size)
        return false;
    for (size_t i = 0; i < stub->size; i++)
        if (stub->bytes[i] != '?' && (uint8_t)stub->bytes[i] != code[offset - stub->before + i])
            return false;
    return true;
}

bool rt_stub_rule(const uint8_t *code, uint64_t size, uint64_t offset, bool is_return,
                  struct retread_sframe_rule *rule)
{
    for (const struct stub *stub = stubs; stub < stubs + RT_COUNT(stubs); stub++) {
        /* A PLT entry calls nothing, so no return address is in one. */
        if ((is_return && stub->frame_size) || !matches(stub, code, size, offset))
            continue;
        *rule = !stub->frame_size ? rt_sigreturn_rule
                                  : (struct retread_sframe_rule){
                                        .cfa = { RETREAD_SFRAME_REGISTER, RT_CFI_SP, stub->frame_size },
                                        .ra = { RETREAD_SFRAME_AT_CFA, 0, -8 },
                                    };
        return true;
    }
    return false;
}
