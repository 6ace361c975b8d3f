/* Builds and takes down the program's signal frames, as the kernel does. */
#include "hooks.h"
#include "leave.h"
#include "signals.h"
#include "trace.h"

enum { RED_ZONE = 128, FXSAVE_SIZE = 512, FORMAT_OFFSET = 464, XSAVE_HEADER = 64, MXCSR_OFFSET = 24 };
enum { FEATURE_KEY_RIGHTS = 1 << 9, TRAP_BREAKPOINT = 3 };
enum { CONTEXT_HAS_XSAVE = 1, CONTEXT_HAS_SS = 2, CONTEXT_RESTORES_SS = 4 };

/* The kernel's ucontext, which is shorter than the C library's. */
struct frame_context {
    uint64_t flags, link;
    stack_t stack;
    mcontext_t machine;
    uint64_t mask;
};

struct signal_frame {
    uint64_t return_address;
    struct frame_context context;
    siginfo_t info;
};

struct state_format state_format_of(const void *state)
{
    struct state_format format = { 0 };

    if (!copy_checked(&format, (const uint8_t *)state + FORMAT_OFFSET, sizeof format) ||
        format.magic != FP_XSTATE_MAGIC1)
        return (struct state_format){ .extended_size = FXSAVE_SIZE };
    return format;
}

static bool save_state(const struct thread *thread, uint8_t *state)
{
    static const uint8_t empty_header[XSAVE_HEADER];
    const struct state_format *format = &thread->state_format;
    const uint32_t end_mark = FP_XSTATE_MAGIC2;

    if (!format->features)
        return save_vector_state(state, 0);
    if (!copy_checked(state + FXSAVE_SIZE, empty_header, sizeof empty_header) ||
        !save_vector_state(state, format->features) ||
        !copy_checked(state + FORMAT_OFFSET, format, sizeof *format) ||
        !copy_checked(state + format->size, &end_mark, sizeof end_mark))
        return false;
    state[FXSAVE_SIZE] |= 3; /* so that a handler's changes to the x87 and SSE registers count */
    return true;
}

/* A handler starts with the floating-point state of a new program. */
static void reset_state(const struct thread *thread)
{
    static const struct {
        _Alignas(64) uint16_t x87_control;
        uint8_t unused[MXCSR_OFFSET - 2];
        uint32_t mxcsr;
        uint8_t rest[FXSAVE_SIZE + XSAVE_HEADER - MXCSR_OFFSET - 4];
    } initial = { .x87_control = 0x37f, .mxcsr = 0x1f80 };
    uint64_t features = thread->state_format.features;

    load_vector_state(&initial, features & ~(uint64_t)FEATURE_KEY_RIGHTS);
    if (features & FEATURE_KEY_RIGHTS)
        __asm__ volatile("wrpkru" : : "a"(thread->handler_key_rights), "c"(0), "d"(0) : "memory");
}

static struct frame_context describe_context(const struct thread *thread, const struct caught_signal *caught)
{
    struct frame_context context = {
        .flags =
            (thread->state_format.features ? CONTEXT_HAS_XSAVE : 0) | CONTEXT_HAS_SS | CONTEXT_RESTORES_SS,
        .stack = thread->signal_stack,
        .mask = thread->signal_mask,
    };
    greg_t *registers = context.machine.gregs;
    uint64_t code_segment, stack_segment;

    __asm__("mov %%cs, %0; mov %%ss, %1" : "=r"(code_segment), "=r"(stack_segment));
    registers_to_context(registers, &thread->registers);
    registers[REG_CSGSFS] = (greg_t)(code_segment | stack_segment << 48);
    registers[REG_ERR] = (greg_t)caught->error_code;
    registers[REG_TRAPNO] = (greg_t)caught->trap_number;
    registers[REG_CR2] = (greg_t)caught->fault_address;
    registers[REG_OLDMASK] = (greg_t)thread->signal_mask;
    return context;
}

/* Returns the frame's address, or 0 if it does not fit. */
static uint64_t write_frame(struct thread *thread, const struct caught_signal *caught,
                            const struct signal_action *action)
{
    const stack_t *stack = &thread->signal_stack;
    uint64_t top = thread->registers.general[RSP] - RED_ZONE, bottom = 0;

    if (is_on_signal_stack(thread, thread->registers.general[RSP]))
        bottom = (uint64_t)stack->ss_sp;
    if (action->flags & SA_ONSTACK && stack->ss_size && !is_on_signal_stack(thread, top)) {
        bottom = (uint64_t)stack->ss_sp;
        top = bottom + stack->ss_size;
    }
    uint64_t state = (top - thread->state_format.extended_size) & -64ULL;
    uint64_t address = ((state - sizeof(struct signal_frame)) & -16ULL) - sizeof(uint64_t);
    struct signal_frame frame = { action->restorer, describe_context(thread, caught), caught->info };

    frame.context.machine.fpregs = (fpregset_t)state;
    bool fits = address > bottom && action->flags & ACTION_HAS_RESTORER &&
                save_state(thread, (uint8_t *)state) && copy_checked((void *)address, &frame, sizeof frame);
    return fits ? address : 0;
}

static void record_signal(struct thread *thread, const struct caught_signal *caught, bool is_fatal)
{
    if (caught->is_fault && caught->trap_number == TRAP_BREAKPOINT && thread->is_running) {
        thread->registers.ip--;
        trace_syscall(thread, RT_RAW_NO_SYSCALL);
        thread->registers.ip++;
    }
    trace_stop(thread);

    struct rt_raw_signal *event = trace_begin(thread, RT_RAW_SIGNAL, sizeof *event);
    event->number = caught->info.si_signo;
    event->code = caught->info.si_code;
    event->is_fault = caught->is_fault;
    event->is_fatal = is_fatal;
    event->fault_address = caught->is_fault ? (uint64_t)caught->info.si_addr : 0;
    event->registers = caught->is_fault || is_fatal ? thread->registers : (struct rt_thread_registers){ 0 };
    trace_publish(thread);
    hook_signal(thread, caught->info.si_signo);
}

static _Noreturn void die_of(struct thread *thread, const struct caught_signal *caught)
{
    set_real_mask(~FAULT_SIGNALS);
    record_signal(thread, caught, true);
    die(thread, &caught->info);
}

static void enter_handler(struct thread *thread, int signal, const struct signal_action *action,
                          uint64_t frame)
{
    uint64_t *general = thread->registers.general;

    general[RDI] = signal;
    general[RSI] = frame + offsetof(struct signal_frame, info);
    general[RDX] = frame + offsetof(struct signal_frame, context);
    general[RAX] = 0;
    general[RSP] = frame;
    thread->registers.ip = action->handler;
    thread->registers.flags &= ~(uint64_t)(TRAP_FLAG | DIRECTION_FLAG | RESUME_FLAG);
    reset_state(thread);
    if (thread->signal_stack.ss_flags & STACK_AUTODISARM)
        thread->signal_stack = (stack_t){ .ss_flags = SS_DISABLE };
}

static struct signal_action take_action(struct thread *thread, int signal)
{
    struct signal_action *action = &thread->process->actions[signal];

    lock_space(thread);
    struct signal_action taken = *action;
    if (taken.handler > HANDLER_IGNORE && taken.flags & SA_RESETHAND) {
        action->handler = HANDLER_DEFAULT;
        install_action(thread->process, signal);
    }
    unlock_space();
    return taken;
}

/* What the kernel sends when it cannot use a signal frame. */
static struct caught_signal bad_frame(void)
{
    return (struct caught_signal){ .info = { .si_signo = SIGSEGV, .si_code = SI_KERNEL }, .is_fault = true };
}

/* Returns false if the frame does not fit. */
static bool deliver(struct thread *thread, const struct caught_signal *caught)
{
    int signal = caught->info.si_signo;
    uint64_t mask = thread->has_wait_mask ? thread->wait_mask : thread->signal_mask, bit = SIGNAL_BIT(signal);

    if (mask & bit && caught->is_fault)
        die_of(thread, caught);
    if (mask & bit || !is_caught(thread->process, signal)) { /* that has changed since it was caught */
        thread->held_signals |= bit & FAULT_SIGNALS;
        set_real_mask(~FAULT_SIGNALS | thread->held_signals);
        return_signal(thread, &caught->info);
        return true;
    }

    struct signal_action action = take_action(thread, signal);
    if (action.handler <= HANDLER_IGNORE) {
        if (caught->is_fault || (action.handler == HANDLER_DEFAULT && thread->process->pid != 1))
            die_of(thread, caught);
        return true;
    }
    uint64_t frame = write_frame(thread, caught, &action);
    if (!frame && signal == SIGSEGV)
        die_of(thread, caught);
    if (!frame)
        return false;
    record_signal(thread, caught, false);
    enter_handler(thread, signal, &action, frame);
    thread->signal_mask = mask | action.mask | (action.flags & SA_NODEFER ? 0 : bit);
    thread->has_wait_mask = false;
    return true;
}

static void deliver_bad_frame(struct thread *thread)
{
    struct caught_signal caught = bad_frame();
    deliver(thread, &caught);
}

/* A trap belongs to the instruction that has just run, so it goes first. */
static void deliver_caught(struct thread *thread)
{
    for (int wants_faults = 1; wants_faults >= 0; wants_faults--) {
        for (uint32_t i = 0; i < LOAD(thread->caught_count); i++) {
            struct caught_signal *caught = &thread->caught[i];
            if (!caught->info.si_signo || caught->is_fault != wants_faults)
                continue;
            if (!deliver(thread, caught))
                deliver_bad_frame(thread);
            caught->info.si_signo = 0;
        }
    }
}

/* A signal can be caught at any point in here, above all when the mask is lifted. */
void deliver_signals(struct thread *thread)
{
    while (LOAD(thread->interrupted)) {
        STORE(thread->interrupted, 0);

        uint32_t count = LOAD(thread->caught_count);
        deliver_caught(thread);
        __sync_bool_compare_and_swap(&thread->caught_count, count, 0);
        thread->has_wait_mask = false;
        install_mask(thread);
    }
}

void sigreturn_syscall(struct thread *thread)
{
    struct frame_context context;

    if (!copy_checked(&context, (const void *)thread->registers.general[RSP], sizeof context)) {
        deliver_bad_frame(thread);
        install_mask(thread);
        return;
    }
    const void *state = context.machine.fpregs;
    thread->signal_mask = context.mask & ~UNBLOCKABLE_SIGNALS;
    registers_from_context(&thread->registers, context.machine.gregs);
    change_signal_stack(thread, context.stack);
    if (!state)
        reset_state(thread);
    else if (!load_vector_state(state, state_format_of(state).features))
        deliver_bad_frame(thread);
    if (thread->registers.flags & TRAP_FLAG)
        request_leave(thread, RT_NATIVE_INSTRUCTION);
    install_mask(thread);
}
