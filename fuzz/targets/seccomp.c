/* A system call and a seccomp filter, for the translator's interpreter. libpcap's says what is right. */
#include "fuzz.h"

#include <arpa/inet.h>
#include <pcap/pcap.h>

#undef BPF_JUMP
#undef BPF_STMT
#include "translator/seccomp.h"

enum { MOST_STEPS = 256 };

/*
 * The instructions that the kernel accepts in such a filter, but for shifts by X: libpcap gives 0 for a
 * count above 31, where the kernel takes the count's low bits.
 */
#define BY_BOTH(code) (code) | BPF_K, (code) | BPF_X
static const uint16_t codes[] = {
    BPF_LD | BPF_ABS,
    BPF_LD | BPF_LEN,
    BPF_LD | BPF_IMM,
    BPF_LD | BPF_MEM,
    BPF_LDX | BPF_LEN,
    BPF_LDX | BPF_IMM,
    BPF_LDX | BPF_MEM,
    BPF_ST,
    BPF_STX,
    BPF_MISC | BPF_TAX,
    BPF_MISC | BPF_TXA,
    BPF_RET | BPF_K,
    BPF_RET | BPF_A,
    BY_BOTH(BPF_ALU | BPF_ADD),
    BY_BOTH(BPF_ALU | BPF_SUB),
    BY_BOTH(BPF_ALU | BPF_MUL),
    BY_BOTH(BPF_ALU | BPF_DIV),
    BY_BOTH(BPF_ALU | BPF_AND),
    BY_BOTH(BPF_ALU | BPF_OR),
    BY_BOTH(BPF_ALU | BPF_XOR),
    BPF_ALU | BPF_LSH,
    BPF_ALU | BPF_RSH,
    BPF_ALU | BPF_NEG,
    BPF_JMP | BPF_JA,
    BY_BOTH(BPF_JMP | BPF_JEQ),
    BY_BOTH(BPF_JMP | BPF_JGT),
    BY_BOTH(BPF_JMP | BPF_JGE),
    BY_BOTH(BPF_JMP | BPF_JSET),
};

bool copy_checked(void *to, const void *from, size_t size)
{
    return memcpy(to, from, size);
}

/* `following` is the number of instructions after it. */
static struct sock_filter make_valid(struct sock_filter step, unsigned following)
{
    const uint32_t address_at = offsetof(struct seccomp_data, instruction_pointer);

    step = (struct sock_filter){ codes[step.code % RT_COUNT(codes)], step.jt % following, step.jf % following,
                                 step.k };
    switch (step.code) {
    case BPF_LD | BPF_ABS:
        step.k = step.k % sizeof(struct seccomp_data) & -4;
        step.k = step.k / 8 == address_at / 8 ? 0 : step.k;
        break;
    case BPF_LD | BPF_MEM:
    case BPF_LDX | BPF_MEM:
    case BPF_ST:
    case BPF_STX: step.k %= BPF_MEMWORDS; break;
    case BPF_ALU | BPF_LSH:
    case BPF_ALU | BPF_RSH: step.k %= 32; break;
    case BPF_ALU | BPF_DIV: step.k = step.k ?: 1; break;
    case BPF_JMP | BPF_JA: step.k %= following; break;
    default: break;
    }
    return step;
}

static void compare(struct sock_filter *steps, unsigned count, const struct seccomp_data *call,
                    uint32_t *result)
{
    uint32_t packet[sizeof *call / 4];

    /* libpcap reads words in the network's byte order. */
    for (size_t i = 0; i < RT_COUNT(packet); i++)
        packet[i] = htonl(rt_load((const uint8_t *)call + 4 * i, 4));
    *result =
        bpf_filter((const struct bpf_insn *)steps, (const u_char *)packet, sizeof packet, sizeof packet);

    uint32_t action = *result & SECCOMP_RET_ACTION_FULL;
    REQUIRE(filter_allows(&(struct sock_fprog){ count, steps }, call) ==
            (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG));
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    struct sock_filter given[MOST_STEPS], steps[BPF_MEMWORDS + MOST_STEPS + 3];
    struct seccomp_data call;
    unsigned count = 0;
    uint32_t result;

    if (size < sizeof call || size - sizeof call > sizeof given)
        return;
    unsigned given_count = (size - sizeof call) / sizeof *given;
    memcpy(&call, bytes, sizeof call);
    memcpy(given, bytes + sizeof call, size - sizeof call);

    /* The translator sees a filter before the kernel has checked it. */
    filter_allows_translator((uint64_t) & (struct sock_fprog){ given_count, given });

    for (; count < BPF_MEMWORDS; count++)
        steps[count] = (struct sock_filter)BPF_STMT(BPF_ST, count);
    for (unsigned i = 0; i < given_count; i++)
        steps[count++] = make_valid(given[i], given_count - i);
    steps[count] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_A, 0);
    compare(steps, count + 1, &call, &result);

    /* Again, with an end that allows the call only for this very result. */
    steps[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, result, 0, 1);
    steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_TRAP);
    compare(steps, count, &call, &result);
}
