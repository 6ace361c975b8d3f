/* The passages between translated code, the translator's C code and the kernel. */
#include "layout.h"

#include <asm/unistd.h>

#define SAVED(number) %gs:(THREAD_REGISTERS + 8 * (number))

.macro symbol name
    .globl \name
    .hidden \name
\name:
.endm

/* Applies a macro to every general register but RAX, RSP, R10 and R11. */
.macro for_registers action
    \action 1, %rcx
    \action 2, %rdx
    \action 3, %rbx
    \action 5, %rbp
    \action 6, %rsi
    \action 7, %rdi
    .irp number, 8, 9, 12, 13, 14, 15
    \action \number, %r\number
    .endr
.endm

.macro save number, register
    mov \register, (THREAD_REGISTERS + 8 * \number)(%rax)
.endm

.macro load number, register
    mov (THREAD_REGISTERS + 8 * \number)(%rax), \register
.endm

/* Restores all registers but R10 and R11. POPF is slow, and only the direction and arithmetic flags can differ. */
.macro load_program
    mov %gs:THREAD_SELF, %rax
    mov THREAD_FLAGS(%rax), %ecx
    test $DIRECTION_FLAG, %ecx
    jz 1f
    std
1:  mov %ecx, %eax
    shl $8, %eax
    and $0x800, %ecx
    shl $20, %ecx
    add %ecx, %ecx /* sets the overflow flag */
    sahf
    mov %gs:THREAD_SELF, %rax
    for_registers load
    load 4, %rsp
    load 0, %rax
.endm

    .text
symbol start
    mov %rsp, %rdi
    cld
    call boot

symbol missed_return
    movl $EXIT_MISSED_RETURN, %gs:THREAD_EXIT
    jmp enter_translator
symbol missed_jump
    movl $EXIT_MISSED_JUMP, %gs:THREAD_EXIT
    jmp enter_translator
symbol missed_call
    movl $EXIT_MISSED_CALL, %gs:THREAD_EXIT
    jmp enter_translator

/* The translator uses no vector register, so those need no saving. Its stack ends where the thread starts. */
    .balign 64
symbol enter_translator
    mov %rax, SAVED(0)
    mov %gs:THREAD_SELF, %rax
    for_registers save
    save 4, %rsp
    mov %r10, THREAD_SCRATCH(%rax)
    mov %r11, THREAD_CURSOR(%rax)
    mov %rax, %rsp
    pushf
    pop %rcx
    mov %rcx, THREAD_FLAGS(%rax)
    test $(DIRECTION_FLAG | ALIGNMENT_FLAG), %ecx
    jz 1f
    and $~(DIRECTION_FLAG | ALIGNMENT_FLAG), %rcx
    push %rcx
    popf
1:  mov %rax, %rdi
    call handle_exit
    mov %rax, %rdi
run_translated:
    mov %rdi, %gs:THREAD_NEXT_CODE
    mov %gs:THREAD_SCRATCH, %r10
    mov %gs:THREAD_CURSOR, %r11
    load_program
    jmp *%gs:THREAD_NEXT_CODE

symbol continue_on_own_stack
    mov %gs:THREAD_SELF, %rsp
    mov %rsp, %rdi
    call continue_program
    mov %rax, %rdi
    jmp run_translated

symbol jump_to_fault
    mov SAVED(10), %r10
    mov SAVED(11), %r11
    load_program
    jmp *%gs:THREAD_IP

symbol run_natively
    mov %rdi, %rax
    mov %ss, %ecx
    push %rcx
    push (THREAD_REGISTERS + 8 * 4)(%rax)
    push THREAD_FLAGS(%rax)
    mov %cs, %ecx
    push %rcx
    push THREAD_IP(%rax)
    for_registers load
    load 10, %r10
    load 11, %r11
    load 0, %rax
    iretq

.macro load_syscall
    mov %rdi, %rax
    mov (%rsi), %rdi
    mov 16(%rsi), %rdx
    mov 24(%rsi), %r10
    mov 32(%rsi), %r8
    mov 40(%rsi), %r9
    mov 8(%rsi), %rsi
.endm

/*
 * long program_syscall(long number, const uint64_t arguments[6])
 *
 * The signal handler moves a thread that is between the test and the SYSCALL to syscall_repeat, so a call
 * never blocks while a caught signal waits. The kernel moves it back there too, to restart a call.
 */
symbol program_syscall
    load_syscall
symbol syscall_test
    cmpl $0, %gs:THREAD_INTERRUPTED
    jne syscall_repeat
    syscall
symbol syscall_done
    ret
symbol syscall_repeat
    mov $SYSCALL_REPEAT, %rax
    ret

/* long clone_syscall(long number, const uint64_t arguments[6], struct thread *child) */
symbol clone_syscall
    push %rbx
    push %rbp
    mov %rdx, %rbx
    mov %rsp, %rbp
    load_syscall
    syscall
    test %rax, %rax
    jz 1f
    pop %rbp
    pop %rbx
    ret
1:  cmp %rsp, %rbp
    je 2f
    mov %rsp, (THREAD_REGISTERS + 8 * 4)(%rbx) /* the program gave the child a stack */
2:  mov %rbx, %rsp
    mov %rbx, %rdi
    call start_child

/* void exit_thread(int status, uint32_t *is_free): the stack is not used once the flag is set. */
symbol exit_thread
    mov $__NR_exit, %eax
    movl $1, (%rsi)
    syscall

/* The signal handler moves a thread that faults between these two labels to the second. */
symbol checked_start
symbol copy_checked
    mov %rdx, %rcx
    rep movsb
    mov $1, %eax
    ret

/* bool save_vector_state(void *area, uint64_t features), with FXSAVE if there are no features. */
symbol save_vector_state
    mov %esi, %eax
    mov %rsi, %rdx
    shr $32, %rdx
    test %rsi, %rsi
    jz 1f
    xsave64 (%rdi)
    jmp 2f
1:  fxsave64 (%rdi)
2:  mov $1, %eax
    ret

symbol load_vector_state
    mov %esi, %eax
    mov %rsi, %rdx
    shr $32, %rdx
    test %rsi, %rsi
    jz 1f
    xrstor64 (%rdi)
    jmp 2f
1:  fxrstor64 (%rdi)
2:  mov $1, %eax
    ret
symbol checked_failure
    xor %eax, %eax
    ret

/* Faults, so that the signal handler gets a frame through which the kernel sets all state at once. */
symbol enter_handler_to_leave
    ud2

symbol return_from_handler
    mov $__NR_rt_sigreturn, %eax
    syscall

    .section .note.GNU-stack, "", @progbits
