#include "flow/machine.h"

#include "packet/packet.h"
#include "support/testing.h"

enum { HARDWARE_STACK = 64, DEEPEST_CALL = 90 };
const uint64_t machine_bases[MODULES] = { 0x40fff0, 0x7f12fffff000, 0x7f12fffff000 };

struct place {
    unsigned module, instruction;
};

struct machine {
    struct machine_run *run;
    uint64_t random;
    bool compresses, keeps_stack_at_psb, long_tnt, timed, cyc, overflows, swaps;
    size_t psb_period, last_psb;

    struct place at;
    unsigned library;
    RT_ARRAY(struct place) callers;
    uint64_t returns[HARDWARE_STACK];
    unsigned returns_top, returns_depth;

    uint64_t tsc, cyc_tsc, last_mtc, last_ip;
    uint64_t outcomes, deferred[2];
    unsigned outcome_count, deferred_count;
};

static bool one_in(struct machine *m, unsigned odds)
{
    return !test_below(&m->random, odds);
}

static uint64_t address_of(const struct machine *m, struct place place)
{
    return machine_bases[place.module] +
           m->run->modules[place.module].instructions.items[place.instruction].offset;
}

static void put(struct machine *m, struct retread_packet packet)
{
    size_t size;
    assert_true(RT_RESERVE(&m->run->trace, m->run->trace.count + RETREAD_PACKET_MAX_SIZE));
    size = rt_packet_encode(&packet, m->run->trace.items + m->run->trace.count);
    assert_true(size);
    m->run->trace.count += size;
}

static void put_value(struct machine *m, enum retread_packet_type type, uint64_t value)
{
    put(m, (struct retread_packet){ type, .reserved = { value } });
}

static void put_cyc(struct machine *m)
{
    if (m->cyc && m->tsc > m->cyc_tsc)
        put_value(m, RETREAD_PACKET_CYC, m->tsc - m->cyc_tsc);
    m->cyc_tsc = m->tsc;
}

static void put_ip(struct machine *m, enum retread_packet_type type, uint64_t ip)
{
    static const enum retread_ip_compression wide[] = { RETREAD_IP_SIGNED48, RETREAD_IP_LOW48,
                                                        RETREAD_IP_FULL };
    uint64_t changed = one_in(m, 50) ? UINT64_MAX : ip ^ m->last_ip;
    enum retread_ip_compression compression = changed >> 32   ? wide[test_below(&m->random, RT_COUNT(wide))]
                                              : changed >> 16 ? RETREAD_IP_LOW32
                                                              : RETREAD_IP_LOW16;

    put(m, (struct retread_packet){ type, .ip = { rt_load(&ip, rt_ip_bytes(compression)), compression } });
    m->last_ip = ip;
    while (one_in(m, 3))
        put_value(m, RETREAD_PACKET_PAD, 0);
}

static void flush_branches(struct machine *m)
{
    if (m->outcome_count) {
        put_cyc(m);
        put(m, (struct retread_packet){ m->outcome_count > 6 ? RETREAD_PACKET_TNT64 : RETREAD_PACKET_TNT8,
                                        .tnt = { m->outcomes, m->outcome_count } });
    }
    m->outcomes = m->outcome_count = 0;
    for (unsigned i = 0; i < m->deferred_count; i++) {
        put_cyc(m);
        put_ip(m, RETREAD_PACKET_TIP, m->deferred[i]);
    }
    m->deferred_count = 0;
}

static void put_outcome(struct machine *m, bool taken)
{
    m->outcomes = m->outcomes << 1 | taken;
    if (++m->outcome_count == (m->long_tnt ? 47 : 6))
        flush_branches(m);
}

static void put_target(struct machine *m, bool may_defer)
{
    if (!may_defer || !m->run->defers || m->deferred_count == RT_COUNT(m->deferred))
        flush_branches(m);
    m->deferred[m->deferred_count++] = address_of(m, m->at);
    if (!m->outcome_count)
        flush_branches(m);
}

static void put_time(struct machine *m)
{
    if (!m->timed)
        return;
    put_value(m, RETREAD_PACKET_TSC, m->cyc_tsc = m->tsc);
    put(m,
        (struct retread_packet){ RETREAD_PACKET_TMA, .tma = { m->tsc / TSC_PER_CTC, m->tsc % TSC_PER_CTC } });
    m->last_mtc = m->tsc / TSC_PER_CTC >> MTC_PERIOD;
}

static void put_psb(struct machine *m, bool tracing)
{
    flush_branches(m);
    m->last_psb = m->run->trace.count;
    m->last_ip = 0;
    m->returns_depth = m->keeps_stack_at_psb ? m->returns_depth : 0;
    put_value(m, RETREAD_PACKET_PSB, 0);
    put_time(m);
    put_value(m, RETREAD_PACKET_CBR, NOMINAL_RATIO);
    put(m, (struct retread_packet){ RETREAD_PACKET_MODE_EXEC, .exec.cs_l = true });
    if (tracing)
        put_ip(m, RETREAD_PACKET_FUP, address_of(m, m->at));
    put_value(m, RETREAD_PACKET_PSBEND, 0);
}

static bool library_is_in_use(const struct machine *m)
{
    RT_EACH (caller, &m->callers)
        if (caller->module != PROGRAM)
            return true;
    return m->at.module != PROGRAM;
}

/* As another thread might do it, between two calls. */
static void swap_library(struct machine *m)
{
    flush_branches(m);
    m->library = LIBRARY + OTHER_LIBRARY - m->library;
    m->tsc += TSC_PER_CTC << MTC_PERIOD;
    assert_true(RT_PUSH(&m->run->library_changes, m->tsc / TSC_PER_CTC >> MTC_PERIOD << MTC_PERIOD));
}

static void visit_kernel(struct machine *m)
{
    put_value(m, RETREAD_PACKET_TIP_PGD, 0);
    m->tsc += test_below(&m->random, 100000);
    if (one_in(m, 20))
        put_psb(m, false);
    put_time(m);
    put_ip(m, RETREAD_PACKET_TIP_PGE, address_of(m, m->at));
}

static void push(struct machine *m, struct place next)
{
    assert_true(RT_PUSH(&m->callers, next));
    m->returns[m->returns_top++ % HARDWARE_STACK] = address_of(m, next);
    m->returns_depth += m->returns_depth < HARDWARE_STACK;
}

static struct place any_function(struct machine *m, bool leaf)
{
    unsigned module = one_in(m, 3) ? m->library : PROGRAM;
    size_t count = m->run->modules[module].functions.count;
    size_t function = leaf ? count - 1 - test_below(&m->random, 2) : test_below(&m->random, count);
    return (struct place){ module, m->run->modules[module].functions.items[function] };
}

static void run_return(struct machine *m)
{
    /* Now and then, it leaves a frame out, as longjmp does. */
    m->callers.count -= m->callers.count && one_in(m, 200);
    m->at = m->callers.count ? m->callers.items[--m->callers.count] : any_function(m, false);

    bool predicted = false;
    if (m->returns_depth) {
        m->returns_depth--;
        predicted = m->returns[--m->returns_top % HARDWARE_STACK] == address_of(m, m->at);
    }
    if (predicted && m->compresses)
        put_outcome(m, true);
    else
        put_target(m, false);
}

static void run_instruction(struct machine *m)
{
    const struct module *module = &m->run->modules[m->at.module];
    const struct instruction *instruction = &module->instructions.items[m->at.instruction];
    uint64_t address = address_of(m, m->at);
    bool taken = true;

    assert_true(RT_PUSH(&m->run->addresses, address));
    m->at.instruction++;
    switch (instruction->branch) {
    case RETREAD_BRANCH_CONDITIONAL:
        put_outcome(m, taken = test_below(&m->random, 100) < instruction->taken_percent);
        /* fall through */
    case RETREAD_BRANCH_JUMP: m->at.instruction = taken ? instruction->target : m->at.instruction; break;
    case RETREAD_BRANCH_CALL:
        push(m, m->at);
        m->at.instruction = instruction->target;
        break;
    case RETREAD_BRANCH_INDIRECT_CALL:
        push(m, m->at);
        m->at = any_function(m, m->callers.count > DEEPEST_CALL);
        m->callers.count = m->callers.count > 4UL * DEEPEST_CALL ? 0 : m->callers.count;
        put_target(m, true);
        break;
    case RETREAD_BRANCH_INDIRECT_JUMP:
        m->at.instruction += instruction[1].branch != RETREAD_BRANCH_RETURN && one_in(m, 2);
        put_target(m, true);
        break;
    case RETREAD_BRANCH_RETURN: run_return(m); break;
    case RETREAD_BRANCH_FAR_CALL:
        flush_branches(m);
        visit_kernel(m);
        break;
    default: break;
    }
    if (instruction->is_ptwrite) {
        bool with_fup = one_in(m, 2);
        flush_branches(m);
        put(m, (struct retread_packet){ RETREAD_PACKET_PTW, .fup_follows = with_fup, .ptw = { 7, 4 } });
        if (with_fup)
            put_ip(m, RETREAD_PACKET_FUP, address);
    }
}

/* What happens between two instructions. `uses_trace` is about the one before. */
static void run_events(struct machine *m, bool uses_trace)
{
    if (uses_trace && m->swaps && one_in(m, 300) && !library_is_in_use(m))
        swap_library(m);
    uint64_t tick = ++m->tsc / TSC_PER_CTC >> MTC_PERIOD;
    if (m->timed && tick != m->last_mtc) {
        if (m->cyc)
            flush_branches(m);
        put_cyc(m);
        put_value(m, RETREAD_PACKET_MTC, (m->last_mtc = tick) & 0xff);
    }
    if (m->run->trace.count - m->last_psb > m->psb_period && one_in(m, 4)) {
        put_psb(m, true);
    } else if (one_in(m, 20000)) {
        flush_branches(m);
        put_ip(m, RETREAD_PACKET_FUP, address_of(m, m->at));
        visit_kernel(m);
    } else if (uses_trace && m->overflows && one_in(m, 5000)) {
        flush_branches(m);
        m->run->overflows++;
        m->returns_depth = 0;
        m->at = any_function(m, false);
        put_value(m, RETREAD_PACKET_OVF, 0);
        put(m, (struct retread_packet){ RETREAD_PACKET_FUP,
                                        .ip = { m->last_ip = address_of(m, m->at), RETREAD_IP_FULL } });
    }
}

void machine_run(struct machine_run *run, uint64_t seed, size_t trace_size)
{
    struct machine *m = &(struct machine){ run, seed, .library = LIBRARY, .tsc = 1000000 };

    *run = (struct machine_run){ .defers = one_in(m, 3) };
    m->compresses = !one_in(m, 4);
    m->keeps_stack_at_psb = one_in(m, 4);
    m->long_tnt = one_in(m, 6);
    m->timed = !one_in(m, 4);
    m->cyc = m->timed && one_in(m, 2);
    m->swaps = m->timed && one_in(m, 2);
    m->overflows = one_in(m, 4);
    m->psb_period = 64 << test_below(&m->random, 11);
    for (size_t i = 0; i < MODULES; i++)
        module_generate(&run->modules[i], &m->random, 4 + test_below(&m->random, 120));

    put_psb(m, true);
    while (run->trace.count < trace_size) {
        const struct instruction *next = &run->modules[m->at.module].instructions.items[m->at.instruction];
        run_instruction(m);
        run_events(m, next->branch >= RETREAD_BRANCH_CONDITIONAL);
    }
    flush_branches(m);
    put_ip(m, RETREAD_PACKET_FUP, address_of(m, m->at));
    put_value(m, RETREAD_PACKET_TIP_PGD, 0);
    RT_RELEASE(&m->callers);
}

void machine_release(struct machine_run *run)
{
    for (size_t i = 0; i < MODULES; i++)
        module_release(&run->modules[i]);
    RT_RELEASE(&run->trace);
    RT_RELEASE(&run->addresses);
    RT_RELEASE(&run->library_changes);
}

bool machine_is_in_library(uint64_t address)
{
    return address >= machine_bases[LIBRARY];
}

struct retread_recording *machine_recording(const struct machine_run *run, bool with_libraries)
{
    static const char *const names[MODULES] = { "program", "library", "other library" };
    struct retread_processor processor = { sizeof processor, .tsc_ctc_numerator = TSC_PER_CTC,
                                           .tsc_ctc_denominator = 1, .mtc_period = MTC_PERIOD,
                                           .nominal_ratio = NOMINAL_RATIO };
    struct retread_recording_options options = { sizeof options, .processor = &processor };
    struct retread_recording *recording;
    struct retread_mapping mappings[MODULES];

    assert_ok(
        retread_recording_open_memory(run->trace.items, run->trace.count, &options, &recording, &error));
    struct retread_image *image = retread_recording_image(recording);
    for (size_t i = 0; i < MODULES; i++) {
        const struct module *module = &run->modules[i];
        struct retread_section *section;
        mappings[i] = (struct retread_mapping){ machine_bases[i], machine_bases[i] + 0x100000 };
        assert_ok(retread_section_open_memory(module->code.items, module->code.count, NULL, names[i],
                                              &section, &error));
        assert_ok(retread_image_add_binary(image, names[i], section, &mappings[i].binary, &error));
        retread_section_release(section);
    }
    assert_ok(retread_image_map(image, RETREAD_ALL_PROCESSES, 0, &mappings[PROGRAM], &error));
    for (size_t i = 0; with_libraries && i <= run->library_changes.count; i++)
        assert_ok(retread_image_map(image, RETREAD_ALL_PROCESSES,
                                    i ? run->library_changes.items[i - 1] * TSC_PER_CTC : 0,
                                    &mappings[LIBRARY + i % 2], &error));
    return recording;
}
