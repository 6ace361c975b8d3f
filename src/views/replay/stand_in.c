#include "views/replay/stand_in.h"

#include "base/util.h"
#include "image/binary.h"
#include "unwind/walk.h"

enum {
    WORD = 8,
    /* For a frame whose size the unwind rules do not give. No variable of it may lie over another frame's
       slot. */
    LARGE_FRAME = 1 << 26,
    /* The kernel's signal frame, with the interrupted code's red zone. The registers start at the offset. */
    SIGNAL_FRAME = 4096,
    SIGNAL_REGISTERS_OFFSET = 40,
    RET = 0xc3,
};

static const uint8_t restorer_code[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 }; /* rt_sigreturn */

struct rt_frame_rule {
    const struct rt_cfi *cfi; /* that holds its expressions */
    struct rt_cfi_row row;
};

/* The frames are laid out from the outside in. */
struct layout {
    struct rt_stand_in_stack *stack;
    struct rt_register_set caller, frame;
    uint32_t chosen; /* the frame's registers that it has given values of its own */
    bool has_loaded, out_of_memory;
    uint64_t loaded_address;
};

static bool has_code(const struct rt_stand_in_stack *stack, uint64_t address, const void *code, size_t size)
{
    uint8_t bytes[sizeof restorer_code];
    return rt_read_constant_memory(&stack->memory, address, bytes, size) == size &&
           !memcmp(bytes, code, size);
}

/* False when memory runs out. Tables that cannot be read stay empty. */
static bool open_tables(struct rt_loaded_object *object)
{
    const struct rt_elf *debug;

    if (object->has_tried_tables)
        return true;
    object->has_tried_tables = true;
    enum retread_status status = rt_container_open(&object->tables, object->elf->file, NULL);
    if (status)
        return status != RETREAD_ERR_MEMORY;
    return rt_cfi_prepare_search(&object->tables.cfi) &&
           (object->tables.debug_cfi.frames.size || rt_binary_debug_elf(object->binary, &debug, NULL) ||
            rt_container_read_debug_frame(&object->tables, debug));
}

/* Without call frame information, gdb looks only for "push %rbp; mov %rsp, %rbp" at the function's start. */
static struct rt_cfi_row guess_row(const struct rt_stand_in_stack *stack,
                                   const struct rt_loaded_object *object, uint64_t address)
{
    struct rt_cfi_row row = { { RT_CFI_REGISTER, RT_RSP },
                              WORD,
                              .columns[RT_CFI_RA] = { RT_CFI_AT_CFA, -WORD } };
    uint64_t offset;
    const struct retread_symbol *symbol =
        object && retread_binary_offset(object->binary, address - object->bias, &offset)
            ? retread_binary_symbol(object->binary, offset)
            : NULL;
    if (!symbol)
        return row;
    uint64_t push = address - (offset - symbol->offset);
    push += has_code(stack, push, "\xf3\x0f\x1e\xfa", 4) ? 4 : 0;
    if (address <= push || !has_code(stack, push, "\x55", 1))
        return row;
    row.cfa_offset = 2 * WORD;
    row.columns[RT_RBP] = (struct rt_cfi_column){ RT_CFI_AT_CFA, -2 * WORD };
    if (address > push + 1 &&
        (has_code(stack, push + 1, "\x48\x89\xe5", 3) || has_code(stack, push + 1, "\x48\x8b\xec", 3)))
        row.cfa.value = RT_RBP;
    return row;
}

/* NULL when memory runs out. */
static const struct rt_frame_rule *rule_at(struct rt_stand_in_stack *stack, uint64_t address)
{
    uint64_t *number = rt_map_insert(&stack->rule_numbers, address);

    if (!number || *number)
        return number ? &stack->rules.items[*number - 1] : NULL;

    struct rt_loaded_object *object = rt_object_at(stack->memory.list, address);
    struct rt_cfi_function function;
    struct rt_cfi_run run;
    if (object && !open_tables(object))
        return NULL;
    struct rt_frame_rule rule =
        object && rt_find_cfi_row(&object->tables, address - object->bias, &function, &run)
            ? (struct rt_frame_rule){ run.cfi, run.row }
            : (struct rt_frame_rule){ NULL, guess_row(stack, object, address) };
    if (!RT_PUSH(&stack->rules, rule))
        return NULL;
    *number = stack->rules.count;
    return &stack->rules.items[*number - 1];
}

static void store(struct layout *layout, uint64_t address, uint64_t value)
{
    __auto_type slots = &layout->stack->slots;
    size_t i = slots->count;

    if (!RT_EXTEND(slots, i + 1)) {
        layout->out_of_memory = true;
        return;
    }
    /* Only a damaged rule names a place beyond the last few slots. */
    for (; i && slots->items[i - 1].address < address && slots->count - i < 2 * RT_REGISTERS; i--)
        slots->items[i] = slots->items[i - 1];
    slots->items[i] = (struct rt_stack_slot){ address, value };
}

static void choose(struct layout *layout, unsigned number, uint64_t value)
{
    rt_set_register(&layout->frame, number, value);
    layout->chosen |= 1U << number;
}

/* A register that an expression reads gets a value in the middle of the frame, unless it has one. */
static bool get_register(void *context, uint64_t number, uint64_t *value)
{
    struct layout *layout = context;

    if (number > RT_RIP)
        return false;
    if (!(layout->chosen >> number & 1))
        choose(layout, number, layout->caller.values[RT_RSP] - LARGE_FRAME / 2);
    *value = layout->frame.values[number];
    return true;
}

static bool load_zero(void *context, uint64_t address, uint64_t *value)
{
    struct layout *layout = context;

    layout->has_loaded = true;
    layout->loaded_address = address;
    *value = 0;
    return true;
}

static bool evaluate(struct layout *layout, const struct rt_frame_rule *rule, int32_t place,
                     const uint64_t *cfa, uint64_t *result)
{
    layout->has_loaded = false;
    return !rt_cfi_evaluate(rt_cfi_expression(rule->cfi, place),
                            &(struct rt_cfi_frame){ get_register, load_zero, layout }, cfa, result);
}

/* Makes the rule's CFA come out as the caller's stack pointer. An expression adds a constant to a register or
 * a load. */
static void solve_cfa(struct layout *layout, const struct rt_frame_rule *rule)
{
    const struct rt_cfi_row *row = &rule->row;
    uint64_t cfa = layout->caller.values[RT_RSP], trial;

    if (row->cfa.kind == RT_CFI_REGISTER && (uint32_t)row->cfa.value < RT_RIP) {
        choose(layout, row->cfa.value, cfa - row->cfa_offset);
    } else if (row->cfa.kind == RT_CFI_EXPRESSION && evaluate(layout, rule, row->cfa.value, NULL, &trial)) {
        if (layout->has_loaded)
            store(layout, layout->loaded_address, cfa - trial);
        for (unsigned i = 0; i < RT_RIP && !layout->has_loaded; i++)
            layout->frame.values[i] += layout->chosen >> i & 1 ? cfa - trial : 0;
    }
    if (!(layout->chosen >> RT_RSP & 1))
        choose(layout, RT_RSP, cfa - LARGE_FRAME);
}

/* Puts one of the caller's registers where the rule says that it is kept. */
static void save_register(struct layout *layout, const struct rt_frame_rule *rule, unsigned number)
{
    struct rt_cfi_column column = rule->row.columns[number];
    uint64_t value = layout->caller.values[number], cfa = layout->caller.values[RT_RSP], address;

    if (column.kind == RT_CFI_SAME && !(layout->chosen >> number & 1))
        rt_set_register(&layout->frame, number, value);
    else if (column.kind == RT_CFI_AT_CFA)
        store(layout, cfa + column.value, value);
    else if (column.kind == RT_CFI_REGISTER && (uint32_t)column.value < RT_RIP)
        choose(layout, column.value, value);
    else if (column.kind == RT_CFI_AT_EXPRESSION && evaluate(layout, rule, column.value, &cfa, &address))
        store(layout, address, value);
}

static void begin_frame(struct layout *layout, uint64_t pc)
{
    layout->caller = layout->frame;
    layout->frame.known = layout->chosen = 0;
    choose(layout, RT_RIP, pc);
}

/* A caller is looked up at its call, which lies before the address that it goes on at. */
static void add_frame(struct layout *layout, uint64_t pc, bool is_caller)
{
    const struct rt_frame_rule *rule = rule_at(layout->stack, pc - is_caller);

    layout->out_of_memory |= !rule;
    if (!rule)
        return;
    begin_frame(layout, pc);
    solve_cfa(layout, rule);
    for (uint32_t left = layout->caller.known & ~(1U << RT_RSP); left; left &= left - 1)
        save_register(layout, rule, __builtin_ctz(left));

    /* At a return, gdb may ignore the tables. */
    if (!is_caller && has_code(layout->stack, pc, &(uint8_t){ RET }, 1)) {
        layout->frame = layout->caller;
        layout->frame.values[RT_RSP] -= WORD;
        rt_set_register(&layout->frame, RT_RIP, pc);
    }
}

static void add_signal_frame(struct layout *layout, uint64_t pc)
{
    /* The order of struct sigcontext. */
    static const uint8_t saved[] = { 8,      9,      10,     11,     12,     13,     14,     15,    RT_RDI,
                                     RT_RSI, RT_RBP, RT_RBX, RT_RDX, RT_RAX, RT_RCX, RT_RSP, RT_RIP };

    begin_frame(layout, pc);
    choose(layout, RT_RSP, layout->caller.values[RT_RSP] - SIGNAL_FRAME);
    for (size_t i = 0; i < RT_COUNT(saved); i++)
        if (rt_knows_register(&layout->caller, saved[i]))
            store(layout, layout->frame.values[RT_RSP] + SIGNAL_REGISTERS_OFFSET + i * WORD,
                  layout->caller.values[saved[i]]);
}

/* A handler that never returns does not show its return address, so the code is looked for in the files. */
static uint64_t find_restorer(const struct rt_object_list *list)
{
    uint64_t found = 0;

    RT_EACH (object, &list->objects) {
        const struct rt_elf *elf = (*object)->elf;
        RT_EACH (segment, &elf->segments) {
            if (!segment->executable || segment->offset > elf->size)
                continue;
            const uint8_t *start = elf->bytes + segment->offset;
            const uint8_t *code = memmem(start, RT_MIN(segment->size, elf->size - segment->offset),
                                         restorer_code, sizeof restorer_code);
            /* The C library comes after the dynamic linker, which has a copy that handlers do not use. */
            if (code)
                found = (*object)->bias + segment->address + (code - start);
        }
    }
    return found;
}

static bool is_in_restorer(const struct rt_stand_in_stack *stack, uint64_t pc)
{
    enum { SYSCALL_OFFSET = sizeof restorer_code - 2 };
    return has_code(stack, pc, restorer_code, sizeof restorer_code) ||
           has_code(stack, pc - SYSCALL_OFFSET, restorer_code, sizeof restorer_code);
}

/* False if it lies in a file that gdb does not know. */
static bool find_address(const struct rt_object_list *list, const struct rt_caller *caller, uint64_t *address)
{
    *address = caller->address;
    if (!caller->binary)
        return true;
    RT_EACH (object, &list->objects) {
        if ((*object)->binary == caller->binary &&
            retread_binary_link_address(caller->binary, caller->address - 1, address)) {
            *address += (*object)->bias + 1;
            return true;
        }
    }
    return false;
}

static void add_frames(struct layout *layout, const struct rt_thread_position *state)
{
    struct rt_stand_in_stack *stack = layout->stack;
    uint64_t pc = state->registers.values[RT_RIP], address;

    for (size_t i = state->callers.count; i--;) {
        const struct rt_caller *caller = &state->callers.items[i];
        if (!find_address(stack->memory.list, caller, &address)) {
            layout->frame.known = 1U << RT_RSP; /* gdb's backtrace ends here */
            continue;
        }
        if (caller->is_interrupted && !stack->has_sought_restorer)
            stack->restorer = find_restorer(stack->memory.list);
        stack->has_sought_restorer |= caller->is_interrupted;

        bool has_signal_frame = caller->is_interrupted && stack->restorer;
        add_frame(layout, address, !has_signal_frame);
        if (has_signal_frame && !i && is_in_restorer(stack, pc)) {
            add_signal_frame(layout, pc);
            return;
        }
        if (has_signal_frame)
            add_signal_frame(layout, stack->restorer);
    }
    add_frame(layout, pc, false);
}

bool rt_stand_in_build(struct rt_stand_in_stack *stack, const struct rt_process_memory *memory,
                       const struct rt_thread_position *state)
{
    struct layout layout = { stack };

    if (memory->list != stack->memory.list) {
        rt_map_release(&stack->rule_numbers);
        stack->rules.count = 0;
        stack->has_sought_restorer = false;
    }
    stack->memory = *memory;
    stack->slots.count = 0;
    rt_set_register(&layout.frame, RT_RSP, RT_STAND_IN_STACK);
    add_frames(&layout, state);

    stack->registers = layout.frame;
    for (unsigned i = 0; i < RT_REGISTERS; i++)
        if (rt_knows_register(&state->registers, i) && !rt_knows_register(&layout.frame, i))
            rt_set_register(&stack->registers, i, state->registers.values[i]);
    return !layout.out_of_memory;
}

static int compare_with_slot(const void *address, const void *slot)
{
    uint64_t wanted = *(const uint64_t *)address, first = ((const struct rt_stack_slot *)slot)->address;
    return wanted - first < WORD ? 0 : RT_ORDER(first, wanted);
}

size_t rt_stand_in_read(const struct rt_stand_in_stack *stack, uint64_t address, uint8_t *bytes, size_t size)
{
    size_t done = 0;

    for (; done < size && stack->slots.count; done++, address++) {
        const struct rt_stack_slot *slot =
            bsearch(&address, stack->slots.items, stack->slots.count, sizeof *slot, compare_with_slot);
        if (!slot)
            break;
        bytes[done] = slot->value >> 8 * (address - slot->address);
    }
    return done;
}

void rt_stand_in_release(struct rt_stand_in_stack *stack)
{
    RT_RELEASE(&stack->slots);
    RT_RELEASE(&stack->rules);
    rt_map_release(&stack->rule_numbers);
}
