#include "unwind/walk.h"

#include "sframe/words.h"
#include "unwind/stubs.h"

enum { FP = RETREAD_UNWIND_RBP, SP = RETREAD_UNWIND_RSP, PC = RETREAD_UNWIND_RIP, WORD = 8 };

/*
 * A cache entry, from its low bits up: the CFA's offset, the frame pointer's slot in words below the return
 * address (0 if it is not saved), whether the CFA is based on it, the kind, and the high bits of the key.
 */
enum { OFFSET_BITS = 21, SLOT_BITS = 8, FROM_FP = 1 << 29, KIND_SHIFT = 30, TAG_SHIFT = 32 };
enum entry_kind { PLAIN, OUTERMOST, SIGRETURN };

static _Atomic uint64_t *entry_of(struct rt_walk_cache *cache, uint64_t key)
{
    return &cache->words[key % RT_COUNT(cache->words)];
}

static _Atomic uint64_t *displaced_entry_of(struct rt_walk_cache *cache, uint64_t key)
{
    return &cache->displaced[key % RT_COUNT(cache->displaced)];
}

static uint32_t entry_offset(uint64_t entry)
{
    return entry % (1 << OFFSET_BITS);
}

static uint32_t entry_slot(uint64_t entry)
{
    return (entry >> OFFSET_BITS) % (1 << SLOT_BITS);
}

static struct retread_sframe_rule unpack(uint32_t entry)
{
    switch (entry >> KIND_SHIFT) {
    case OUTERMOST: return (struct retread_sframe_rule){ .flags = RETREAD_SFRAME_OUTERMOST };
    case SIGRETURN: return rt_sigreturn_rule;
    default:
        return (struct retread_sframe_rule){
            .cfa = { RETREAD_SFRAME_REGISTER, entry & FROM_FP ? FP : SP, entry_offset(entry) },
            .fp = entry_slot(entry) ? rt_sframe_at_cfa(-WORD - WORD * entry_slot(entry))
                                    : (struct retread_sframe_value){ 0 },
            .ra = rt_sframe_at_cfa(-WORD),
        };
    }
}

/* Keeps a rule only if it survives the packing. */
static void remember(struct rt_walk_cache *cache, uint64_t key, const struct retread_sframe_rule *rule)
{
    uint32_t slot = rule->fp.kind ? -(uint32_t)rule->fp.offset / WORD - 1 : 0;
    uint32_t entry = entry_offset(rule->cfa.offset) | slot % (1 << SLOT_BITS) << OFFSET_BITS |
                     (rule->cfa.reg == FP ? FROM_FP : 0);
    uint64_t tag = key >> RT_WALK_CACHE_BITS;

    if (rule->flags)
        entry = (uint32_t)(rule->flags & RETREAD_SFRAME_OUTERMOST ? OUTERMOST : SIGRETURN) << KIND_SHIFT;
    struct retread_sframe_rule unpacked = unpack(entry);
    if (tag > UINT32_MAX || memcmp(&unpacked, rule, sizeof *rule) != 0)
        return;
    uint64_t old =
        atomic_exchange_explicit(entry_of(cache, key), tag << TAG_SHIFT | entry, memory_order_relaxed);
    if (old && old >> TAG_SHIFT != tag)
        atomic_store_explicit(displaced_entry_of(cache, key), old, memory_order_relaxed);
}

bool rt_walk_end(struct rt_unwind_walk *walk, enum retread_unwind_reason reason, uint64_t position,
                 const char *cause)
{
    static const char *const causes[] = {
        [RETREAD_UNWIND_COMPLETE] = "the outermost frame",
        [RETREAD_UNWIND_STACK_ENDS] = "the caller's frame is outside the readable stack",
        [RETREAD_UNWIND_NOT_MAPPED] = "no code is mapped at the address",
        [RETREAD_UNWIND_NO_FILE] = "the file cannot be read",
        [RETREAD_UNWIND_NO_RULE] = "neither .sframe nor .eh_frame has a rule for the address",
        [RETREAD_UNWIND_NO_REGISTER] = "the rule needs a register whose value is not known",
        [RETREAD_UNWIND_BAD_TABLE] = "the table is damaged",
        [RETREAD_UNWIND_NO_PROGRESS] = "the stack pointer does not advance",
        [RETREAD_UNWIND_TOO_DEEP] = "there is no room for more frames",
    };
    walk->end = (struct retread_unwind_end){ reason, position, cause ?: causes[reason] };
    return false;
}

void rt_walk_start(struct rt_unwind_walk *walk)
{
    const struct retread_unwind_registers *registers = &walk->full.registers;

    walk->pc = registers->values[PC];
    walk->sp = registers->values[SP];
    walk->fp = registers->known >> FP & 1 ? registers->values[FP] : 0;
    walk->is_return = walk->full.is_return = false;
    walk->depth = walk->full.depth = 0;
    walk->region.size = walk->region.start = 0;
}

static bool enter(struct rt_unwind_walk *walk, uint64_t address)
{
    return address - walk->region.start < walk->region.size || walk->enter(walk, address);
}

bool rt_find_cfi_row(const struct rt_container *container, uint64_t link_address,
                     struct rt_cfi_function *function, struct rt_cfi_run *run)
{
    const struct rt_cfi *cfi = &container->cfi;

    if (!rt_cfi_find_function(cfi, link_address, function, &run->problem)) {
        cfi = &container->debug_cfi;
        if (run->problem.cause || !rt_cfi_find_function(cfi, link_address, function, &run->problem))
            return false;
    }
    rt_cfi_start(run, cfi, function);
    while (rt_cfi_next_row(run))
        if (run->until > link_address - function->address)
            return true;
    return false;
}

/* The dynamic loader's entry code has no rules. The ABI marks such a frame with a frame pointer of 0. */
static bool is_entry_code(const struct rt_walk_region *region, const struct rt_walk_frame *frame)
{
    enum { LONGEST_ENTRY_CODE = 128 };
    uint64_t entry = region->module->container.elf.header.e_entry;

    return entry && frame->registers.values[PC] + region->to_link - entry < LONGEST_ENTRY_CODE &&
           !frame->registers.values[FP];
}

static bool step_without_table(struct rt_unwind_walk *walk, struct rt_walk_frame *frame,
                               const struct rt_cfi_problem *problem)
{
    const struct rt_walk_region *region = &walk->region;
    uint64_t pc = frame->registers.values[PC];
    struct retread_sframe_rule rule;

    if (region->code && rt_stub_rule(region->code, region->size, pc - region->start, frame->is_return, &rule))
        return rt_step_by_rule(walk, &rule, frame);
    if (is_entry_code(region, frame))
        return rt_walk_end(walk, RETREAD_UNWIND_COMPLETE, pc, NULL);
    if (!problem->cause)
        problem = &region->module->damage;
    return problem->damaged ? rt_walk_end(walk, RETREAD_UNWIND_BAD_TABLE, problem->position, problem->cause)
                            : rt_walk_end(walk, RETREAD_UNWIND_NO_RULE, pc, problem->cause);
}

static bool is_plain(const struct retread_sframe_rule *rule)
{
    return !rule->flags && rule->cfa.kind == RETREAD_SFRAME_REGISTER &&
           (rule->cfa.reg == SP || rule->cfa.reg == FP) && rule->fp.kind <= RETREAD_SFRAME_AT_CFA &&
           rt_sframe_same_value(rule->ra, rt_sframe_at_cfa(-WORD));
}

/*
 * How far the rule of .sframe is to be believed. Every GNU linker gets some PLT rows wrong, and before
 * version 3 the assembler writes plain rows for frames that are not.
 */
enum trust { TRUST_NONE, TRUST_IF_PLAIN, TRUST_ALL };

static enum trust trust_in(const struct retread_sframe *table, uint64_t link_address)
{
    uint32_t period;

    rt_table_range_end(table, link_address, &period);
    return period > 1 ? TRUST_NONE : table->format.version < 3 ? TRUST_IF_PLAIN : TRUST_ALL;
}

/* Takes the rule of .sframe where there is one, unless all registers are wanted: only .eh_frame has them. */
static bool step_by_tables(struct rt_unwind_walk *walk, struct rt_walk_frame *frame, bool wants_registers)
{
    uint64_t address = frame->registers.values[PC] - frame->is_return;
    struct rt_cfi_function function;
    struct retread_sframe_rule converted;
    struct rt_cfi_run run;

    if (!enter(walk, address))
        return false;
    const struct rt_module *module = walk->region.module;
    uint64_t link_address = address + walk->region.to_link;
    const struct retread_sframe_rule *rule = retread_sframe_lookup(module->table, link_address);
    enum trust trust = rule && !wants_registers ? trust_in(module->table, link_address) : TRUST_NONE;

    if (trust != TRUST_ALL && rt_find_cfi_row(&module->container, link_address, &function, &run)) {
        if (wants_registers || rt_cfi_rule(&run, link_address, &converted))
            return rt_step_by_cfi(walk, &run, frame);
        rule = trust == TRUST_IF_PLAIN && is_plain(&converted) ? rule : &converted;
    }
    if (!rule)
        return step_without_table(walk, frame, &run.problem);
    remember(walk->cache, address + walk->keys.to_key, rule);
    return rt_step_by_rule(walk, rule, frame);
}

/* Brings the cursor with all the registers to the current frame, and takes the step with it. */
static bool step_with_all_registers(struct rt_unwind_walk *walk)
{
    struct rt_walk_frame *full = &walk->full;

    while (full->depth < walk->depth && step_by_tables(walk, full, true))
        continue;
    if (full->depth != walk->depth || full->registers.values[PC] != walk->pc ||
        full->registers.values[SP] != walk->sp)
        return rt_walk_end(walk, RETREAD_UNWIND_NO_REGISTER, walk->pc, NULL);
    return step_by_tables(walk, full, true);
}

/* `entry` is NULL if the cache lacks the frame's rule. */
__attribute__((noinline)) static bool step_slowly(struct rt_unwind_walk *walk, const uint32_t *entry)
{
    struct rt_walk_frame frame = { .is_return = walk->is_return };
    struct retread_unwind_registers *registers = &frame.registers;
    bool has_stepped;

    registers->values[PC] = walk->pc;
    registers->values[SP] = walk->sp;
    registers->values[FP] = walk->fp;
    registers->known = 1 << PC | 1 << SP | (walk->fp ? 1 << FP : 0);
    if (entry) {
        struct retread_sframe_rule rule = unpack(*entry);
        has_stepped = rt_step_by_rule(walk, &rule, &frame);
    } else {
        has_stepped = step_by_tables(walk, &frame, false);
    }
    if (!has_stepped) {
        if (walk->end.reason != RETREAD_UNWIND_NO_REGISTER || !step_with_all_registers(walk))
            return false;
        frame = walk->full;
    }
    walk->pc = registers->values[PC];
    walk->sp = registers->values[SP];
    walk->fp = registers->known >> FP & 1 ? registers->values[FP] : 0;
    walk->is_return = frame.is_return;
    walk->depth++;
    return true;
}

RT_INLINE bool holds(const struct rt_walk_window *window, uint64_t address)
{
    return address - window->start < window->size;
}

RT_INLINE uint64_t load(const struct rt_walk_window *window, uint64_t address)
{
    return rt_load((const void *)(address + window->to_host), WORD);
}

/* Follows cached plain rules for as long as the code stays within the keys, and the stack in the window. */
RT_INLINE uint64_t *run_quickly(struct rt_unwind_walk *walk, uint64_t *restrict next, const uint64_t *end,
                                uint64_t *restrict stack_pointers)
{
    const struct rt_walk_window window = walk->window;
    const struct rt_walk_keys keys = walk->keys;
    struct rt_walk_cache *cache = walk->cache;
    uint64_t address = walk->pc - walk->is_return, sp = walk->sp, fp = walk->fp;
    const uint64_t *first = next;

    while (next < end && address - keys.start < keys.size) {
        uint64_t key = address + keys.to_key;
        uint64_t entry = atomic_load_explicit(entry_of(cache, key), memory_order_relaxed);
        if (entry >> KIND_SHIFT != key >> RT_WALK_CACHE_BITS << (TAG_SHIFT - KIND_SHIFT))
            break;
        uint64_t cfa = (entry & FROM_FP ? fp : sp) + entry_offset(entry), ra_at = cfa - WORD;
        if (cfa <= sp || !holds(&window, ra_at) || !load(&window, ra_at))
            break;
        if (entry_slot(entry)) {
            uint64_t fp_at = ra_at - WORD * entry_slot(entry);
            if (!holds(&window, fp_at))
                break;
            fp = load(&window, fp_at);
        }
        sp = cfa;
        if (stack_pointers)
            *stack_pointers++ = sp;
        address = (*next++ = load(&window, ra_at)) - 1;
    }
    if (next > first) {
        walk->pc = address + 1;
        walk->sp = sp;
        walk->fp = fp;
        walk->is_return = true;
        walk->depth += next - first;
    }
    return next;
}

size_t rt_walk_run_quickly(struct rt_unwind_walk *walk, uint64_t *addresses, uint64_t *stack_pointers,
                           size_t capacity)
{
    return run_quickly(walk, addresses, addresses + capacity, stack_pointers) - addresses;
}

/* A profiler crosses a signal frame in every walk. False if that needs the slow step. */
RT_INLINE bool cross_signal_frame(struct rt_unwind_walk *walk)
{
    const struct rt_walk_window *window = &walk->window;
    uint64_t sp_at = walk->sp + rt_sigreturn_rule.cfa.offset, fp_at = walk->sp + rt_sigreturn_rule.fp.offset;
    uint64_t pc_at = walk->sp + rt_sigreturn_rule.ra.offset;

    if (!holds(window, sp_at) || !holds(window, fp_at) || !holds(window, pc_at) ||
        load(window, sp_at) == walk->sp)
        return false;
    walk->pc = load(window, pc_at);
    walk->sp = load(window, sp_at);
    walk->fp = load(window, fp_at);
    walk->is_return = false;
    walk->depth++;
    return true;
}

RT_INLINE bool step_otherwise(struct rt_unwind_walk *walk, uint64_t key)
{
    uint64_t entry = atomic_load_explicit(entry_of(walk->cache, key), memory_order_relaxed);

    if (entry >> TAG_SHIFT != key >> RT_WALK_CACHE_BITS)
        entry = atomic_load_explicit(displaced_entry_of(walk->cache, key), memory_order_relaxed);
    if (entry >> TAG_SHIFT != key >> RT_WALK_CACHE_BITS)
        return step_slowly(walk, NULL);

    enum entry_kind kind = (uint32_t)entry >> KIND_SHIFT;
    if (kind == OUTERMOST)
        return rt_walk_end(walk, RETREAD_UNWIND_COMPLETE, walk->pc, NULL);
    return (kind == SIGRETURN && cross_signal_frame(walk)) || step_slowly(walk, &(uint32_t){ entry });
}

size_t rt_walk_run(struct rt_unwind_walk *walk, uint64_t *addresses, size_t capacity)
{
    uint64_t *next = addresses, *end = addresses + capacity;

    while ((next = run_quickly(walk, next, end, NULL)) < end) {
        uint64_t address = walk->pc - walk->is_return;

        if (address - walk->keys.start >= walk->keys.size) {
            if (!walk->enter(walk, address))
                break;
        } else if (step_otherwise(walk, address + walk->keys.to_key)) {
            *next++ = walk->pc;
        } else {
            break;
        }
    }
    return next - addresses;
}
