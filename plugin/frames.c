/*
 * QEMU before 9.1 starts a signal handler with the stack 8 bytes off its alignment. That kills any handler
 * that keeps a vector on the stack, as printf and pthread_cancel do, so the frame is moved to its right
 * place.
 *
 * Plugins are not given the registers. But QEMU's generated code keeps their address in RBP, and between
 * blocks all of them are there. Nothing is changed unless they look just as they do at a handler's start.
 */
#include "plugin.h"

#include <signal.h>
#include <ucontext.h>

enum { RDX = 2, RSP = 4, RSI = 6, RDI = 7, STACK_ALIGNMENT = 16, LARGEST_FRAME = 1024 };

void on_system_block(unsigned cpu, void *data)
{
    (void)cpu, (void)data;
    current_thread()->registers = *(uint64_t **)__builtin_frame_address(0);
}

void align_signal_frame(const struct thread *thread, int signal)
{
    uint64_t *registers = thread->registers;

    if (!is_readable((uint64_t)registers) || registers[RDI] != (uint64_t)signal)
        return;
    /* The return address, the context and the siginfo. The context points to the rest, which stays. */
    uint64_t frame = registers[RSP], step = sizeof frame;
    if (frame % STACK_ALIGNMENT || registers[RDX] != frame + step || !is_readable(frame))
        return;
    const ucontext_t *context = (const ucontext_t *)registers[RDX];
    uint64_t size = (uint64_t)context->uc_mcontext.fpregs - frame;
    if (size > LARGEST_FRAME)
        return;
    memmove((void *)(frame - step), (const void *)frame, size);
    registers[RSP] -= step;
    registers[RSI] -= step;
    registers[RDX] -= step;
}
