/* Encodes the few instructions that the translator adds. Each function returns the end of what it wrote. */
#ifndef TRANSLATOR_EMIT_H
#define TRANSLATOR_EMIT_H

#include "cache.h"

#define EMIT(at, ...)                                                                                        \
    emit_bytes(at, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

enum { JUMP_LENGTH = 5, ADVANCE_LENGTH = 4 };
enum { OPCODE_CMP = 0x3b, OPCODE_STORE = 0x89, OPCODE_LOAD = 0x8b, OPCODE_LEA = 0x8d };
enum { OPCODE_CALL = 0xe8, OPCODE_JUMP = 0xe9 };
enum { CONDITION_NOT_BELOW = 3, CONDITION_NOT_EQUAL = 5 };

RT_INLINE uint8_t *emit_bytes(uint8_t *at, const void *bytes, size_t size)
{
    __builtin_memcpy(at, bytes, size);
    return at + size;
}

RT_INLINE uint8_t *emit_32(uint8_t *at, uint32_t value)
{
    return emit_bytes(at, &value, sizeof value);
}

RT_INLINE uint8_t *emit_64(uint8_t *at, uint64_t value)
{
    return emit_bytes(at, &value, sizeof value);
}

RT_INLINE uint8_t *emit_displacement(uint8_t *at, const uint8_t *target)
{
    return emit_32(at, (uint32_t)(target - (at + 4)));
}

RT_INLINE uint8_t *emit_jump(uint8_t *at, const uint8_t *target)
{
    return emit_displacement(EMIT(at, OPCODE_JUMP), target);
}

RT_INLINE uint8_t *emit_jump_if(uint8_t *at, unsigned condition, const uint8_t *target)
{
    return emit_displacement(EMIT(at, 0x0f, 0x80 | condition), target);
}

/* jmp [rip + 2], and the address. That is aligned, since the alignment check may be on. */
RT_INLINE uint8_t *emit_far_jump(uint8_t *at, uint64_t target)
{
    return emit_64(EMIT(at, 0xff, 0x25, 2, 0, 0, 0, 0, 0), target);
}

/* mov REGISTER, VALUE */
RT_INLINE uint8_t *emit_constant(uint8_t *at, unsigned number, uint64_t value)
{
    if (value >> 32)
        return emit_64(EMIT(at, 0x48 | number >> 3, 0xb8 | (number & 7)), value);
    if (number >= R8)
        at = EMIT(at, 0x41);
    return emit_32(EMIT(at, 0xb8 | (number & 7)), (uint32_t)value);
}

/* OPCODE REGISTER, gs:[OFFSET] */
RT_INLINE uint8_t *emit_thread_access(uint8_t *at, uint8_t opcode, unsigned number, uint32_t offset)
{
    return emit_32(EMIT(at, 0x65, 0x48 | (number >> 3) << 2, opcode, (number & 7) << 3 | 4, 0x25), offset);
}

RT_INLINE uint8_t *emit_save(uint8_t *at, unsigned number)
{
    return emit_thread_access(at, OPCODE_STORE, number, THREAD_REGISTERS + 8 * number);
}

RT_INLINE uint8_t *emit_restore(uint8_t *at, unsigned number)
{
    return emit_thread_access(at, OPCODE_LOAD, number, THREAD_REGISTERS + 8 * number);
}

/* OPCODE REGISTER, [r11 + OFFSET] */
RT_INLINE uint8_t *emit_cursor_access(uint8_t *at, uint8_t opcode, unsigned number, uint8_t offset)
{
    return EMIT(at, 0x49 | (number >> 3) << 2, opcode, 0x43 | (number & 7) << 3, offset);
}

/* OPCODE REGISTER, [rsp] */
RT_INLINE uint8_t *emit_stack_access(uint8_t *at, uint8_t opcode, unsigned number)
{
    return EMIT(at, 0x48 | (number >> 3) << 2, opcode, 0x04 | (number & 7) << 3, 0x24);
}

/* mov r10, rcx. JRCXZ is the only conditional jump that needs no flag. */
RT_INLINE uint8_t *emit_borrow_rcx(uint8_t *at)
{
    return EMIT(at, 0x49, OPCODE_STORE, 0xca);
}

/* mov rcx, r10 */
RT_INLINE uint8_t *emit_return_rcx(uint8_t *at)
{
    return EMIT(at, 0x4c, OPCODE_STORE, 0xd1);
}

/* mov r10, rax */
RT_INLINE uint8_t *emit_borrow_rax(uint8_t *at)
{
    return EMIT(at, 0x49, OPCODE_STORE, 0xc2);
}

/* mov rax, r10 */
RT_INLINE uint8_t *emit_return_rax(uint8_t *at)
{
    return EMIT(at, 0x4c, OPCODE_STORE, 0xd0);
}

/* mov byte [r11], TAG */
RT_INLINE uint8_t *emit_tag(uint8_t *at, uint8_t tag)
{
    return EMIT(at, 0x41, 0xc6, 0x03, tag);
}

/* lea r11, [r11 + SIZE] */
RT_INLINE uint8_t *emit_advance(uint8_t *at, uint8_t size)
{
    return EMIT(at, 0x4d, 0x8d, 0x5b, size);
}

RT_INLINE uint8_t *emit_take_program_r11(uint8_t *at)
{
    return emit_restore(emit_thread_access(at, OPCODE_STORE, R11, THREAD_CURSOR), R11);
}

RT_INLINE uint8_t *emit_take_cursor(uint8_t *at)
{
    return emit_thread_access(emit_save(at, R11), OPCODE_LOAD, R11, THREAD_CURSOR);
}

/* mov dword gs:[THREAD_EXIT], EXIT, and a jump to the translator */
RT_INLINE uint8_t *emit_enter(uint8_t *at, uint32_t exit)
{
    at = emit_32(emit_32(EMIT(at, 0x65, 0xc7, 0x04, 0x25), THREAD_EXIT), exit);
    return emit_jump(at, cache.start + THUNK_ENTER);
}

/* The same, followed by the struct exit. */
RT_INLINE uint8_t *emit_exit(uint8_t *at, enum exit_reason reason, uint64_t address, uint32_t detail)
{
    enum { ENTER_LENGTH = 12 + JUMP_LENGTH };
    struct exit exit = { address, detail, reason };

    return emit_bytes(emit_enter(at, 2 * (cache_offset(at) + ENTER_LENGTH)), &exit, sizeof exit);
}

/* One NOP of up to eight bytes. */
RT_INLINE uint8_t *emit_padding(uint8_t *at, unsigned size)
{
    static const uint64_t nops[] = { 0,          0x90,         0x9066,   0x001f0f, 0x401f0f,
                                     0x00441f0f, 0x00441f0f66, 0x801f0f, 0x841f0f };
    emit_64(at, nops[size]);
    return at + size;
}

/* A jump, call or conditional jump to an entry. Its displacement is kept within one cache line. */
RT_INLINE uint8_t *emit_linked(uint8_t *at, const uint8_t *opcode, unsigned opcode_size, uint64_t address,
                               enum arrival arrival, unsigned skipped)
{
    unsigned left = -(uint64_t)(at + opcode_size) & 63;

    at = emit_bytes(emit_padding(at, left < 4 ? left : 0), opcode, opcode_size);
    cache_link(at, address, arrival, skipped);
    return at + 4;
}

RT_INLINE uint8_t *emit_linked_jump(uint8_t *at, uint64_t address, enum arrival arrival)
{
    return emit_linked(at, (const uint8_t[]){ OPCODE_JUMP }, 1, address, arrival, 0);
}

#endif
