#include "sample.h"

#include "packet/packet.h"
#include "support/testing.h"

/* Each has the same length in 32-bit and in 64-bit code. A form that is listed twice is twice as common. */
static const struct form {
    uint8_t kind, length, bytes[6];
} forms[] = {
    { INDIRECT_JUMP, 2, { 0xff, 0xe0 } },
    { PLAIN, 1, { 0x90 } },
    { PLAIN, 1, { 0x50 } },
    { PLAIN, 2, { 0x31, 0xc0 } },
    { PLAIN, 3, { 0x0f, 0x1f, 0x00 } },
    { PLAIN, 5, { 0xb8, 1, 2, 3, 4 } },
    { PLAIN, 6, { 0x81, 0xc1, 1, 2, 3, 4 } },
    { CONDITIONAL, 6, { 0x0f, 0x84 } },
    { CONDITIONAL, 6, { 0x0f, 0x85 } },
    { CONDITIONAL, 6, { 0x0f, 0x8c } },
    { JUMP, 5, { 0xe9 } },
    { CALL, 5, { 0xe8 } },
    { CALL, 5, { 0xe8 } },
    { CALL_NEXT, 5, { 0xe8 } },
    { RETURN, 1, { 0xc3 } },
    { RETURN, 3, { 0xc2, 8, 0 } },
    { INDIRECT_CALL, 2, { 0xff, 0xd0 } },
    { FAR, 2, { 0x0f, 0x05 } },
    { FAR, 1, { 0xcf } },
    { FAR, 2, { 0xff, 0x28 } },
    { MOV_CR3, 3, { 0x0f, 0x22, 0xd8 } },
    { VMPTRLD, 3, { 0x0f, 0xc7, 0x30 } },
    { PTWRITE, 4, { 0xf3, 0x0f, 0xae, 0xe0 } },
};

enum {
    SAMPLE_ADDRESS = 0x400000,
    INSTRUCTIONS = 120,
    STEPS = 200,
    STACK = 64,
    UNTRACED = SAMPLE_ADDRESS + SAMPLE_MOST_CODE
};

struct machine {
    struct sample *sample;
    uint64_t random;
    struct {
        const struct form *form;
        unsigned target;
        uint64_t address;
    } program[INSTRUCTIONS];
    unsigned at, stack[STACK], depth;
    uint64_t bits, deferred[8], last_ip, tsc;
    unsigned bit_count, deferred_count, ctc;
    enum sample_kind last_kind;
    bool tracing, is_32_bit, in_transaction;
    bool wrote_cr3; /* since the last address: a TIP.PGD without one would seem to belong to that */
    bool has_time, has_mtc, has_cyc, defers, has_long_tnt;
};

static uint64_t below(struct machine *m, uint64_t bound)
{
    return test_below(&m->random, bound);
}

static bool one_in(struct machine *m, unsigned odds)
{
    return !below(m, odds);
}

/* Direct jumps and calls go forward, and the last instruction is indirect, so no loop runs without the trace.
 */
static void write_program(struct machine *m)
{
    uint64_t address = SAMPLE_ADDRESS;

    for (unsigned i = 0; i < INSTRUCTIONS; i++) {
        const struct form *form = &forms[i + 2 < INSTRUCTIONS ? below(m, RT_COUNT(forms)) : 0];
        m->program[i].form = form;
        m->program[i].address = address;
        m->program[i].target = form->kind == JUMP || form->kind == CALL
                                   ? i + 2 + below(m, INSTRUCTIONS - i - 2)
                               : form->kind == CALL_NEXT ? i + 1
                                                         : below(m, INSTRUCTIONS);
        address += form->length;
    }
    m->sample->code_size = address - SAMPLE_ADDRESS;
    for (unsigned i = 0; i < INSTRUCTIONS; i++) {
        const struct form *form = m->program[i].form;
        uint8_t *bytes =
            memcpy(m->sample->code + m->program[i].address - SAMPLE_ADDRESS, form->bytes, form->length);
        int32_t displacement =
            m->program[m->program[i].target].address - m->program[i].address - form->length;
        m->sample->kinds[m->program[i].address - SAMPLE_ADDRESS] = form->kind;
        if (form->kind >= CONDITIONAL && form->kind <= CALL_NEXT)
            memcpy(bytes + form->length - sizeof displacement, &displacement, sizeof displacement);
    }
}

#define PUT(m, kind, ...) put(m, &(struct retread_packet){ RETREAD_PACKET_##kind, __VA_ARGS__ })

static void put(struct machine *m, const struct retread_packet *packet)
{
    struct sample *sample = m->sample;
    size_t size = rt_packet_encode(packet, sample->trace + sample->trace_size);

    assert_true(size);
    sample->trace_size += size;
    assert_true(sample->trace_size + 2 * RETREAD_PACKET_MAX_SIZE < SAMPLE_MOST_TRACE);
}

static void put_tsc(struct machine *m)
{
    PUT(m, TSC, .value = m->tsc += 5000 + below(m, 5000));
    if (m->has_mtc) {
        m->ctc += below(m, 300);
        PUT(m, TMA, .tma = { m->ctc, below(m, 8) });
    }
}

static void pass_time(struct machine *m)
{
    unsigned period = m->sample->config.mtc_freq;

    if (one_in(m, 12))
        PUT(m, PAD);
    if (m->has_cyc && one_in(m, 2))
        PUT(m, CYC, .value = 1 + below(m, 200));
    if (m->has_mtc && one_in(m, 4)) {
        m->ctc = ((m->ctc >> period) + 1 + one_in(m, 8)) << period;
        PUT(m, MTC, .value = m->ctc >> period & 0xff);
    }
    if (m->has_time && one_in(m, 40))
        put_tsc(m);
}

static void put_ip(struct machine *m, enum retread_packet_type type, uint64_t address)
{
    static const uint8_t compressions[] = { RETREAD_IP_LOW16, RETREAD_IP_LOW32, RETREAD_IP_SIGNED48,
                                            RETREAD_IP_LOW48, RETREAD_IP_FULL };
    struct retread_packet packet = { type };

    if (address) {
        packet.ip.compression =
            m->last_ip && !one_in(m, 4) ? RETREAD_IP_LOW16 : compressions[1 + below(m, 4)];
        packet.ip.bits = packet.ip.compression == RETREAD_IP_LOW16 ? address & 0xffff : address;
        m->last_ip = address;
        m->wrote_cr3 = false;
    }
    put(m, &packet);
}

static uint64_t here(const struct machine *m)
{
    return m->program[m->at].address;
}

static void flush(struct machine *m)
{
    pass_time(m);
    if (m->bit_count)
        put(m, &(struct retread_packet){ m->bit_count > 6 ? RETREAD_PACKET_TNT64 : RETREAD_PACKET_TNT8,
                                         .tnt = { m->bits, m->bit_count } });
    for (unsigned i = 0; i < m->deferred_count; i++)
        put_ip(m, RETREAD_PACKET_TIP, m->deferred[i]);
    m->bits = m->bit_count = m->deferred_count = 0;
    pass_time(m);
}

static void put_outcome(struct machine *m, bool taken)
{
    m->bits = m->bits << 1 | taken;
    if (++m->bit_count == (m->has_long_tnt ? 47 : 6))
        flush(m);
}

static void put_mode(struct machine *m)
{
    PUT(m, MODE_EXEC, .exec = { .cs_l = !m->is_32_bit, .cs_d = m->is_32_bit });
}

static void put_paging(struct machine *m)
{
    PUT(m, PIP, .pip = { (1 + below(m, 3)) << 12, one_in(m, 4) });
}

static void put_vmcs(struct machine *m)
{
    PUT(m, VMCS, .value = (1 + below(m, 3)) << 12);
}

static void put_psb(struct machine *m)
{
    flush(m);
    PUT(m, PSB);
    m->last_ip = m->depth = 0;
    if (m->has_time)
        put_tsc(m);
    if (one_in(m, 3))
        put_paging(m);
    if (one_in(m, 6))
        put_vmcs(m);
    if (!one_in(m, 3))
        PUT(m, CBR, .value = 20 + below(m, 3));
    if (one_in(m, 10))
        PUT(m, MNT, .value = m->random);
    put_mode(m);
    if (m->in_transaction || one_in(m, 3))
        PUT(m, MODE_TSX, .tsx.in_transaction = m->in_transaction);
    if (m->tracing)
        put_ip(m, RETREAD_PACKET_FUP, here(m));
    PUT(m, PSBEND);
}

/* Ends a far branch or an interrupt, which may leave what is traced. */
static void go_far(struct machine *m)
{
    if (one_in(m, 8))
        put_vmcs(m);
    if (one_in(m, 4))
        put_paging(m);
    if (one_in(m, 3)) {
        m->tracing = false;
        put_ip(m, RETREAD_PACKET_TIP_PGD, one_in(m, 2) && !m->wrote_cr3 ? 0 : UNTRACED);
        return;
    }
    /* The system's library would change the mode early, if the way here led through the target. */
    unsigned target = below(m, INSTRUCTIONS);
    if (target > m->at && one_in(m, 2)) {
        m->is_32_bit ^= m->sample->changes_mode;
        put_mode(m);
    }
    m->at = target;
    pass_time(m);
    put_ip(m, RETREAD_PACKET_TIP, here(m));
}

static void go_indirect(struct machine *m, bool may_defer)
{
    m->at = below(m, INSTRUCTIONS);
    if (may_defer && m->defers && m->bit_count && m->deferred_count < RT_COUNT(m->deferred)) {
        m->deferred[m->deferred_count++] = here(m);
    } else {
        flush(m);
        put_ip(m, RETREAD_PACKET_TIP, here(m));
    }
}

static void push(struct machine *m)
{
    if (m->depth == STACK)
        memmove(m->stack, m->stack + 1, --m->depth * sizeof *m->stack);
    m->stack[m->depth++] = m->at;
}

static void execute(struct machine *m)
{
    unsigned target = m->program[m->at].target;
    uint64_t address = here(m);
    enum sample_kind kind = m->program[m->at++].form->kind;
    bool taken = kind != CONDITIONAL || one_in(m, 2);

    if (kind >= CONDITIONAL && kind <= INDIRECT_CALL && kind != CALL_NEXT && one_in(m, 40)) {
        flush(m);
        put_ip(m, RETREAD_PACKET_TIP_PGD,
               kind == JUMP || kind == CALL ? m->program[target].address : UNTRACED);
        m->tracing = false;
        m->depth = 0;
        m->at %= INSTRUCTIONS;
        return;
    }
    if (kind == CALL || kind == INDIRECT_CALL)
        push(m);
    if (kind >= FAR)
        flush(m);
    switch (kind) {
    case PLAIN: break;
    case CONDITIONAL: put_outcome(m, taken); /* fall through */
    case JUMP:
    case CALL:
    case CALL_NEXT: m->at = taken ? target : m->at; break;
    case RETURN:
        if (m->depth) {
            put_outcome(m, true);
            m->at = m->stack[--m->depth];
            break;
        }
        /* fall through */
    case INDIRECT_JUMP:
    case INDIRECT_CALL: go_indirect(m, kind != RETURN); break;
    case FAR: go_far(m); break;
    case MOV_CR3:
        put_paging(m);
        m->wrote_cr3 = true;
        break;
    case VMPTRLD: put_vmcs(m); break;
    case PTWRITE: {
        /* With a FUP, the system's library would add it to a block that end_on_call or end_on_jump has ended.
         */
        bool has_fup = one_in(m, 2) && (m->last_kind < JUMP || m->last_kind > CALL_NEXT);
        PUT(m, PTW, .fup_follows = has_fup, .ptw = { (uint32_t)m->random, one_in(m, 2) ? 4 : 8 });
        if (has_fup)
            put_ip(m, RETREAD_PACKET_FUP, address);
    }
    }
    m->last_kind = kind;
}

static void sleep_and_wake(struct machine *m)
{
    if (m->tracing && one_in(m, 2))
        PUT(m, MWAIT, .mwait = { below(m, 256), below(m, 2) });
    PUT(m, PWRE, .pwre = { below(m, 16), below(m, 16), one_in(m, 2) });
    PUT(m, EXSTOP, .fup_follows = m->tracing);
    if (m->tracing)
        put_ip(m, RETREAD_PACKET_FUP, here(m));
    pass_time(m);
    PUT(m, PWRX, .pwrx = { below(m, 16), below(m, 16), RETREAD_WAKE_INTERRUPT });
}

static void change_transaction(struct machine *m)
{
    bool aborts = m->in_transaction && one_in(m, 2);

    m->in_transaction = !m->in_transaction;
    PUT(m, MODE_TSX, .tsx = { m->in_transaction, aborts });
    if (!m->tracing)
        return;
    put_ip(m, RETREAD_PACKET_FUP, here(m));
    if (aborts)
        go_far(m);
}

static void overflow(struct machine *m)
{
    PUT(m, OVF);
    m->in_transaction = false;
    m->last_ip = m->depth = 0;
    m->at = below(m, INSTRUCTIONS);
    m->tracing = one_in(m, 2);
    pass_time(m);
    if (m->tracing)
        put_ip(m, RETREAD_PACKET_FUP, here(m));
}

static void enable(struct machine *m)
{
    if (one_in(m, 6))
        put_paging(m);
    if (one_in(m, 3)) {
        m->is_32_bit = m->sample->changes_mode && one_in(m, 4);
        put_mode(m);
    }
    m->at = one_in(m, 2) ? m->at : below(m, INSTRUCTIONS);
    put_ip(m, RETREAD_PACKET_TIP_PGE, here(m));
    m->tracing = true;
}

static void happen(struct machine *m)
{
    flush(m);
    switch (below(m, 9)) {
    case 0: put_psb(m); break;
    case 1: sleep_and_wake(m); break;
    case 2:
    case 3: change_transaction(m); break;
    case 4: overflow(m); break;
    case 5: PUT(m, CBR, .value = 10 + below(m, 30)); break;
    case 6: PUT(m, MNT, .value = m->random); break;
    default:
        if (m->tracing) {
            put_ip(m, RETREAD_PACKET_FUP, here(m));
            pass_time(m);
            go_far(m);
        } else if (one_in(m, 4)) {
            PUT(m, STOP);
        }
    }
}

static void configure(struct machine *m)
{
    struct pt_config *config = &m->sample->config;

    m->has_time = !one_in(m, 4);
    m->has_mtc = m->has_time && !one_in(m, 3);
    m->has_cyc = m->has_time && one_in(m, 2);
    m->sample->changes_mode = one_in(m, 3);
    m->defers = one_in(m, 3);
    m->has_long_tnt = one_in(m, 6);
    m->tracing = one_in(m, 2);
    pt_config_init(config);
    config->mtc_freq = below(m, 10);
    config->nom_freq = one_in(m, 3) ? 0 : 24;
    config->cpuid_0x15_eax = one_in(m, 6) ? 0 : 2;
    config->cpuid_0x15_ebx = 50 + below(m, 100);
}

void sample_make(struct sample *sample, uint64_t seed)
{
    struct machine machine = { .sample = sample, .random = seed }, *m = &machine;

    *sample = (struct sample){ .seed = seed, .address = SAMPLE_ADDRESS };
    configure(m);
    write_program(m);
    put_psb(m);
    for (unsigned step = 0; step < STEPS; step++) {
        if (one_in(m, 50))
            put_psb(m);
        else if (one_in(m, m->tracing ? 15 : 3))
            happen(m);
        else if (m->tracing)
            execute(m);
        else
            enable(m);
    }
    flush(m);
}

void sample_damage(struct sample *sample)
{
    uint64_t random = ~sample->seed;
    size_t at = test_below(&random, sample->trace_size), after = sample->trace_size - at;
    size_t count = 1 + test_below(&random, RT_MIN(after, 4));
    uint8_t *place = sample->trace + at;

    switch (test_below(&random, 5)) {
    case 0: sample->trace_size = at; break;
    case 1: *place ^= 1 << test_below(&random, 8); break;
    case 2:
        memmove(place, place + count, after - count);
        sample->trace_size -= count;
        break;
    case 3:
        memmove(place + count, place, after);
        sample->trace_size += count;
        /* fall through */
    default:
        while (count--)
            place[count] = test_random(&random);
    }
}
